//! `matches` and `bm25`.
//!
//! Both work on any row's text, with or without an index. The planner tells each call how its
//! column's words are stemmed, and gives `bm25` the [`Corpus`] that its statistics come from.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array};
use arrow::datatypes::DataType;
use datafusion::common::{Column, Result as DfResult};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::syntax::tree::TEXT_SEARCHES;
use crate::table::read::PlacedPiece;
use crate::table::search::{Analyzer, Scorer, Statistics, TextQuery};
use crate::value::Field;

/// A parsed query, with what scores a text against it.
pub(crate) type PreparedQuery = Arc<(TextQuery, Scorer)>;

/// The texts whose statistics go into a score: one column of one table, in a snapshot.
pub(crate) trait Corpus: Send + Sync {
    fn is_of(&self, table: &Arc<Table>, field: &Field) -> bool;

    /// The query `text`, with the statistics of all live rows. Those of some pieces are `known`.
    fn prepare(&self, text: &str, known: &[(&PlacedPiece, &Statistics)]) -> Result<PreparedQuery>;
}

/// `matches` or `bm25`, with what it knows of the column that it reads.
pub(crate) struct TextCall {
    pub name: String,
    /// Whether it is `bm25`.
    pub scores: bool,
    pub stemmer: String,
    /// For `bm25`, once it is resolved.
    pub corpus: Option<Arc<dyn Corpus>>,
    signature: Signature,
}

pub(super) fn functions() -> [Arc<ScalarUDF>; 2] {
    [TextCall::matches(""), TextCall::bm25("", None)].map(|call| Arc::new(call.into()))
}

impl TextCall {
    pub fn matches(stemmer: &str) -> Self {
        let (name, stemmer) = (TEXT_SEARCHES[0].into(), stemmer.into());
        let signature = Signature::string(2, Volatility::Immutable);
        Self { name, scores: false, stemmer, corpus: None, signature }
    }

    pub fn bm25(stemmer: &str, corpus: Option<Arc<dyn Corpus>>) -> Self {
        Self { name: TEXT_SEARCHES[1].into(), scores: true, corpus, ..Self::matches(stemmer) }
    }

    /// The function and its arguments, if `expr` is a call of one of the two.
    pub fn of(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((call.func.inner().downcast_ref()?, &call.args))
    }

    /// The function, the column and the query, if `expr` is a call with those.
    pub fn with_constant(expr: &Expr) -> Option<(&Self, &Column, &str)> {
        match Self::of(expr)? {
            (call, [Expr::Column(column), Expr::Literal(query, _)]) => {
                Some((call, column, query.try_as_str()??))
            }
            _ => None,
        }
    }

    fn evaluate(&self, texts: &ArrayRef, queries: &ArrayRef) -> Result<ArrayRef> {
        let mut analyzer = Analyzer::new(&self.stemmer)?;
        let (mut last, mut results) = (None, Vec::with_capacity(texts.len()));
        for pair in texts.as_string_view().iter().zip(queries.as_string_view()) {
            let (Some(text), Some(query)) = pair else {
                results.push(None);
                continue;
            };
            let (query, scorer) = &**match &mut last {
                Some((same, prepared)) if *same == query => prepared,
                other => &mut other.insert((query, self.prepare(query, &mut analyzer)?)).1,
            };
            let (length, counts) = query.count(text, &mut analyzer);
            results.push(Some((query.is_met_by(&counts), scorer.score(length, &counts))));
        }
        Ok(match self.scores {
            true => Arc::new(results.iter().map(|row| Some((*row)?.1)).collect::<Float64Array>()),
            false => Arc::new(results.iter().map(|row| Some((*row)?.0)).collect::<BooleanArray>()),
        })
    }

    fn prepare(&self, query: &str, analyzer: &mut Analyzer) -> Result<PreparedQuery> {
        match &self.corpus {
            Some(corpus) => corpus.prepare(query, &[]),
            None if self.scores => Err(no_column()),
            None => Ok(Arc::new((
                TextQuery::parse(query, analyzer)?,
                Scorer::new(&Statistics::default()),
            ))),
        }
    }
}

pub(crate) fn no_column() -> Error {
    Error::invalid("bm25 needs a text column of one table, whose rows give its statistics")
}

impl ScalarUDFImpl for TextCall {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> DfResult<DataType> {
        Ok(if self.scores { DataType::Float64 } else { DataType::Boolean })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        let text = |i: usize| {
            call.args[i].cast_to(&DataType::Utf8View, None)?.into_array(call.number_rows)
        };
        Ok(ColumnarValue::Array(self.evaluate(&text(0)?, &text(1)?)?))
    }
}

impl PartialEq for TextCall {
    fn eq(&self, other: &Self) -> bool {
        let address = |call: &Self| call.corpus.as_ref().map(|c| Arc::as_ptr(c).cast::<()>());
        self.name == other.name && self.stemmer == other.stemmer && address(self) == address(other)
    }
}

impl Eq for TextCall {}

impl Hash for TextCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for TextCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
