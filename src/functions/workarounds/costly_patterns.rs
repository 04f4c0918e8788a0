//! `LIKE` patterns that can take long on one value are matched by code that can be stopped.
//!
//! Arrow's time for a match is up to the length of the text times that of the pattern, in one call.
//! Without this, a `LIKE` between two long values runs on for hours after a cancel. A short,
//! constant pattern stays with Arrow, where it is fastest.
//!
//! Case: `a_costly_expression_on_one_row_stops` in `tests/silt/stopping.rs`.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, BooleanArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, Like, Operator, ScalarUDF, Volatility, create_udf, lit,
};

use crate::interrupt::Pace;

const MAX_ARROW_PATTERN_BYTES: usize = 256;
/// Each `_` after a `%` can double the states of Arrow's automaton.
const MAX_ARROW_UNDERSCORES: usize = 8;

/// `LIKE` and `ILIKE`.
pub(crate) static LIKE_FUNCTIONS: LazyLock<[Arc<ScalarUDF>; 2]> = LazyLock::new(|| {
    [("like", Case::Matters), ("ilike", Case::Ignored)].map(|(name, case)| {
        let body = Arc::new(move |args: &[ColumnarValue]| like_each(args, case));
        let texts = vec![DataType::Utf8View; 2];
        Arc::new(create_udf(name, texts, DataType::Boolean, Volatility::Immutable, body))
    })
});

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Matters,
    Ignored,
}

/// `expr`, or a call in its place if it is a match that Arrow could be slow on.
pub(crate) fn stoppable(expr: Expr) -> Expr {
    use Operator::{ILikeMatch, LikeMatch, NotILikeMatch, NotLikeMatch};
    let like = match expr {
        Expr::Like(like) if !is_short(&like.pattern) => like,
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (LikeMatch | ILikeMatch | NotLikeMatch | NotILikeMatch),
            right,
        }) if !is_short(&right) => {
            let negated = matches!(op, NotLikeMatch | NotILikeMatch);
            Like::new(negated, left, right, None, matches!(op, ILikeMatch | NotILikeMatch))
        }
        other => return other,
    };
    let function = &LIKE_FUNCTIONS[usize::from(like.case_insensitive)];
    let call = function.call(vec![as_text(*like.expr), as_text(*like.pattern)]);
    if like.negated { !call } else { call }
}

fn is_short(pattern: &Expr) -> bool {
    pattern.as_literal().is_some_and(|pattern| {
        let pattern = pattern.try_as_str().flatten().unwrap_or_default();
        pattern.len() <= MAX_ARROW_PATTERN_BYTES
            && pattern.matches('_').count() <= MAX_ARROW_UNDERSCORES
    })
}

fn as_text(operand: Expr) -> Expr {
    match operand {
        Expr::Literal(value, _) => {
            lit(ScalarValue::Utf8View(value.try_as_str().flatten().map(String::from)))
        }
        other => datafusion::logical_expr::cast(other, DataType::Utf8View),
    }
}

fn like_each(args: &[ColumnarValue], case: Case) -> Result<ColumnarValue> {
    let rows = args.iter().find_map(|arg| match arg {
        ColumnarValue::Array(array) => Some(array.len()),
        ColumnarValue::Scalar(_) => None,
    });
    // All rows share one copy of a constant.
    let column = |arg: &ColumnarValue| -> Result<_> {
        Ok(match arg {
            ColumnarValue::Array(array) => cast(array, &DataType::Utf8View)?,
            ColumnarValue::Scalar(value) => {
                take(&value.to_array()?, &UInt32Array::from_value(0, rows.unwrap_or(1)), None)?
            }
        })
    };
    let (texts, patterns, mut pace) = (column(&args[0])?, column(&args[1])?, Pace::default());
    let pairs = texts.as_string_view().iter().zip(patterns.as_string_view());
    let matches = pairs.map(|(text, pattern)| {
        text.zip(pattern).map(|(text, pattern)| like(text, pattern, case, &mut pace)).transpose()
    });
    let matches = matches.collect::<crate::error::Result<BooleanArray>>()?;
    Ok(match rows {
        Some(_) => ColumnarValue::Array(Arc::new(matches)),
        None => ColumnarValue::Scalar(ScalarValue::try_from_array(&matches, 0)?),
    })
}

/// On a mismatch, the last `%` takes one more character. Earlier ones never need to.
fn like(text: &str, pattern: &str, case: Case, pace: &mut Pace) -> crate::error::Result<bool> {
    let same = |a: char, b: char| {
        a == b || (case == Case::Ignored && a.to_lowercase().eq(b.to_lowercase()))
    };
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    let mut after_percent = None;
    loop {
        pace.step(0)?;
        let fits = match pattern.next() {
            Some('%') if pattern.as_str().is_empty() => return Ok(true),
            Some('%') => {
                after_percent = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            Some(written) => {
                let wanted = if written == '\\' { pattern.next().unwrap_or('\\') } else { written };
                text.next().is_some_and(|found| same(found, wanted))
            }
            None if text.as_str().is_empty() => return Ok(true),
            None => false,
        };
        if !fits {
            let Some((text_then, pattern_then)) = &mut after_percent else { return Ok(false) };
            if text_then.next().is_none() {
                return Ok(false);
            }
            (text, pattern) = (text_then.clone(), pattern_then.clone());
        }
    }
}
