//! Syntax that DataFusion lacks or misreads, turned into calls, casts and operators.

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{
    self, BinaryOperator, CaseWhen, CastKind, DataType, DateTimeField, Expr, FunctionArg,
    FunctionArgExpr, FunctionArguments, Ident, ObjectName, ObjectNamePart, UnaryOperator,
    ValueWithSpan,
};

use super::offered::{HELPER_SCHEMA, is_helper};
use crate::error::{Error, Result};
use crate::syntax::dialect;
use crate::value::calendar::{HOUR, MINUTE};
use crate::value::cast::parse_text;
use crate::value::{Type, Value};

/// Rewrites one node, whose operands have been rewritten already.
pub(crate) fn rewrite_syntax(expr: &mut Expr) -> Result<()> {
    *expr = match expr {
        Expr::Interval(interval) => interval_literal(interval)?,
        Expr::AtTimeZone { timestamp, time_zone } => {
            call("timezone", vec![take(time_zone), take(timestamp)])
        }
        Expr::Cast {
            data_type:
                DataType::Timestamp(places, _) | DataType::Time(places, _) | DataType::Datetime(places),
            ..
        }
        | Expr::TypedString(ast::TypedString {
            data_type:
                DataType::Timestamp(places, _) | DataType::Time(places, _) | DataType::Datetime(places),
            ..
        }) => match places.take() {
            Some(places) => call("round_seconds", vec![take(expr), number(places)]),
            None => return Ok(()),
        },
        Expr::BinaryOp { left, op: BinaryOperator::Overlaps, right } => overlaps(left, right)?,
        Expr::BinaryOp { op: op @ BinaryOperator::PGCustomBinaryOperator(_), .. } => {
            if let Some(plain) = built_in_operator(op) {
                *op = plain;
            }
            return Ok(());
        }
        // DataFusion knows no escape character but the backslash.
        Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } => {
            if let Some(escape) = escape_char.take() {
                **pattern = call("like_escape", vec![take(pattern), Expr::Value(escape)]);
            }
            return Ok(());
        }
        Expr::SimilarTo { negated, expr, pattern, escape_char } => {
            similar_to(take(expr), *negated, take(pattern), escape_char.take())
        }
        Expr::UnaryOp { op, expr } => match op {
            UnaryOperator::BitwiseNot => call("bit_not", vec![take(expr)]),
            UnaryOperator::PGAbs => call("abs", vec![take(expr)]),
            UnaryOperator::PGSquareRoot => call("sqrt", vec![take(expr)]),
            UnaryOperator::PGCubeRoot => call("cbrt", vec![take(expr)]),
            _ => return Ok(()),
        },
        Expr::Function(function)
            if function.name.to_string().eq_ignore_ascii_case("make_interval") =>
        {
            return place_interval_parts(function);
        }
        Expr::Function(function) => match shorthand(function) {
            Some(meaning) => meaning,
            None => return Ok(()),
        },
        _ => return Ok(()),
    };
    Ok(())
}

/// The operator that `OPERATOR(pg_catalog.||)` or its like names.
fn built_in_operator(op: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::*;
    let PGCustomBinaryOperator(parts) = op else { return None };
    let symbol = match &parts[..] {
        [schema, symbol] if schema.eq_ignore_ascii_case("pg_catalog") => symbol,
        [symbol] => symbol,
        _ => return None,
    };
    let known = [
        Eq,
        NotEq,
        Lt,
        LtEq,
        Gt,
        GtEq,
        Plus,
        Minus,
        Multiply,
        Divide,
        Modulo,
        StringConcat,
        PGRegexMatch,
    ];
    known.into_iter().find(|known| known.to_string() == *symbol)
}

/// What a call stands for, if it is only another way to write something else.
fn shorthand(function: &mut ast::Function) -> Option<Expr> {
    let ([name], FunctionArguments::List(list)) = (function.name.0.as_slice(), &mut function.args)
    else {
        return None;
    };
    let is_plain = list.duplicate_treatment.is_none()
        && list.clauses.is_empty()
        && function.filter.is_none()
        && function.over.is_none()
        && function.null_treatment.is_none()
        && function.within_group.is_empty();
    let args = list.args.iter_mut().map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) if is_plain => Some(expr),
        _ => None,
    });
    let mut args = args.collect::<Option<Vec<_>>>()?;
    let name = name.as_ident()?.value.to_ascii_lowercase();
    Some(match (name.as_str(), args.as_mut_slice()) {
        ("current_timestamp" | "current_time" | "localtimestamp" | "localtime", [places]) => {
            call("round_seconds", vec![call(&name, Vec::new()), take(places)])
        }
        ("ifnull" | "nvl", [value, fallback]) => {
            call("coalesce", vec![take(value), take(fallback)])
        }
        ("iif", [condition, yes, no]) => Expr::Case {
            case_token: AttachedToken::empty(),
            end_token: AttachedToken::empty(),
            operand: None,
            conditions: vec![CaseWhen { condition: take(condition), result: take(yes) }],
            else_result: Some(Box::new(take(no))),
        },
        ("age", [at]) => call(
            "age",
            vec![
                cast(
                    call("current_date", Vec::new()),
                    DataType::Timestamp(None, ast::TimezoneInfo::None),
                ),
                take(at),
            ],
        ),
        ("mod", [a, b]) => binary(take(a), BinaryOperator::Modulo, take(b)),
        ("date", [value]) => cast(take(value), DataType::Date),
        _ => return None,
    })
}

/// Gives `make_interval(days => 3)` its arguments by position, with zero for those left out.
fn place_interval_parts(function: &mut ast::Function) -> Result<()> {
    const PARTS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];
    let FunctionArguments::List(list) = &mut function.args else { return Ok(()) };
    let mut placed = PARTS.map(|_| None);
    for (position, arg) in list.args.drain(..).enumerate() {
        let (position, value) = match arg {
            FunctionArg::Unnamed(value) => (Some(position), value),
            FunctionArg::Named { name, arg, .. } => {
                (PARTS.iter().position(|part| name.value.eq_ignore_ascii_case(part)), arg)
            }
            FunctionArg::ExprNamed { arg, .. } => (None, arg),
        };
        let free = position.and_then(|i| placed.get_mut(i)).filter(|slot| slot.is_none());
        let usage =
            || Error::syntax(format!("make_interval takes {}, each once", PARTS.join(", ")));
        *free.ok_or_else(usage)? = Some(value);
    }
    list.args = placed.map(|part| FunctionArg::Unnamed(part.unwrap_or(number(0).into()))).into();
    Ok(())
}

/// `(start, end) OVERLAPS (start, end)`.
fn overlaps(left: &mut Expr, right: &mut Expr) -> Result<Expr> {
    match (take(left), take(right)) {
        (Expr::Tuple(a), Expr::Tuple(b)) if a.len() == 2 && b.len() == 2 => {
            Ok(call("overlaps", [a, b].concat()))
        }
        _ => Err(Error::syntax("OVERLAPS compares two pairs: (start, end) OVERLAPS (start, end)")),
    }
}

/// DataFusion would take the pattern for a regular expression.
fn similar_to(text: Expr, negated: bool, pattern: Expr, escape: Option<ValueWithSpan>) -> Expr {
    let escape = escape.map_or_else(|| quoted("\\".into()), Expr::Value);
    let op = if negated { BinaryOperator::PGRegexNotMatch } else { BinaryOperator::PGRegexMatch };
    binary(text, op, call("similar_to_escape", vec![pattern, escape]))
}

/// `INTERVAL '90' DAY` as a cast of text. The last field named is the unit of a bare number, and
/// anything finer is cut off.
fn interval_literal(interval: &mut ast::Interval) -> Result<Expr> {
    let ty = DataType::Interval { fields: None, precision: None };
    // On another field, as in `DAY (3)`, a precision only makes room for digits.
    let of_seconds = interval.leading_field == Some(DateTimeField::Second);
    let places =
        interval.fractional_seconds_precision.or(interval.leading_precision.filter(|_| of_seconds));
    let Some(field) = interval.last_field.as_ref().or(interval.leading_field.as_ref()) else {
        return Ok(cast(take(&mut interval.value), ty));
    };
    let written = match interval.value.as_ref() {
        Expr::Value(ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
            Some(digits.clone())
        }
        Expr::Value(value) => value.value.clone().into_string(),
        _ => None,
    };
    let Some(mut written) = written else {
        if places.is_some() {
            return Err(Error::unsupported(
                "an INTERVAL with a precision of seconds needs a literal",
            ));
        }
        let unit = cast(quoted(format!("1 {field}")), ty);
        return Ok(binary(take(&mut interval.value), BinaryOperator::Multiply, unit));
    };
    let words: Vec<_> = written.split_whitespace().collect();
    let is_number = |word: &&str| word.parse::<f64>().is_ok();
    written = match (words.as_slice(), &interval.leading_field, field) {
        // A fraction makes `4:30` minutes and seconds.
        (_, Some(DateTimeField::Minute), DateTimeField::Second) if written.contains(':') => {
            let is_short = |word: &str| word.matches(':').count() == 1 && !word.contains('.');
            let spelled = words
                .iter()
                .map(|word| format!("{word}{}", if is_short(word) { ".0" } else { "" }));
            spelled.collect::<Vec<_>>().join(" ")
        }
        ([days, hours], _, DateTimeField::Hour) if words.iter().all(is_number) => {
            format!("{days} days {hours} hours")
        }
        _ if words.last().is_some_and(is_number) => format!("{written} {field}"),
        _ => written,
    };
    let mut value = parse_text(&written, &Type::Interval)?;
    if let Value::Interval(v) = &mut value {
        match field {
            DateTimeField::Year => (v.months, v.days, v.micros) = (v.months / 12 * 12, 0, 0),
            DateTimeField::Month => (v.days, v.micros) = (0, 0),
            DateTimeField::Day => v.micros = 0,
            DateTimeField::Hour => v.micros -= v.micros % HOUR,
            DateTimeField::Minute => v.micros -= v.micros % MINUTE,
            _ => {
                let unit = 10_i64.pow(6 - places.unwrap_or(6).min(6) as u32);
                v.micros = (v.micros + v.micros.signum() * (unit / 2)) / unit * unit;
            }
        }
    }
    Ok(cast(quoted(value.to_string()), ty))
}

pub(crate) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(ast::Value::Null))
}

fn number(number: u64) -> Expr {
    Expr::value(ast::Value::Number(number.to_string(), false))
}

fn quoted(text: String) -> Expr {
    Expr::value(ast::Value::SingleQuotedString(text))
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

pub(crate) fn cast(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr), data_type, array: false, format: None }
}

pub(crate) fn call(name: &str, args: Vec<Expr>) -> Expr {
    let mut name = ObjectName::from(Ident::new(name));
    qualify_helper(&mut name);
    dialect::call(name, args)
}

/// Puts [`HELPER_SCHEMA`] before `name` if that is a helper's, and says whether it is.
pub(crate) fn qualify_helper(name: &mut ObjectName) -> bool {
    let last = name.0.last().and_then(ObjectNamePart::as_ident);
    let Some(helper) = last.filter(|last| is_helper(&last.value.to_lowercase())) else {
        return false;
    };
    *name = ObjectName::from(vec![Ident::new(HELPER_SCHEMA), helper.clone()]);
    true
}
