//! `matches` and `bm25`.
//!
//! Both work on any row's text, with or without an index, but must know which column it is from:
//! that column's index says how words are stemmed, and its rows give a score's statistics. So
//! [`resolve`] follows the first argument down the plan to a table, and binds the call to that.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result as DfResult};
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use parking_lot::Mutex;

use super::{node, shared};
use crate::catalog::{SearchIndex, Table};
use crate::error::{Error, Result};
use crate::execute::batches::scan::TableSource;
use crate::table::Piece;
use crate::table::dead::Placed;
use crate::table::search::{self, Analyzer, Scorer, Statistics, TextQuery};
use crate::value::Field;

/// A query that differs from row to row has its statistics kept for this many texts.
const PREPARED_QUERIES: usize = 4096;

pub(crate) const NAMES: [&str; 2] = ["matches", "bm25"];

/// One text column of one table, in a statement's snapshot.
pub(crate) struct Corpus {
    source: TableSource,
    field: Field,
    index: Option<SearchIndex>,
    prepared: Mutex<HashMap<String, Arc<(TextQuery, Scorer)>>>,
}

impl Corpus {
    pub fn is_of(&self, table: &Arc<Table>, field: &Field) -> bool {
        Arc::ptr_eq(&self.source.table, table) && self.field.id == field.id
    }

    fn stemmer(&self) -> &str {
        self.index.as_ref().map_or("", |index| &index.search.stemmer)
    }

    /// The query `text`, with the statistics of all live rows. Those of some pieces are `known`.
    pub fn prepare(
        &self,
        text: &str,
        known: &[(&Placed, &Statistics)],
    ) -> Result<Arc<(TextQuery, Scorer)>> {
        let mut prepared = self.prepared.lock();
        if let Some(found) = prepared.get(text) {
            return Ok(found.clone());
        }
        let mut analyzer = Analyzer::new(self.stemmer())?;
        let (query, mut total) = (TextQuery::parse(text, &mut analyzer)?, Statistics::default());
        for placed in self.source.opened(&[])?.pieces() {
            if let Some((_, statistics)) =
                known.iter().find(|(other, _)| is_same(&other.piece, &placed.piece))
            {
                total += statistics;
                continue;
            }
            let found = self.index.as_ref().map(|index| search::find(&placed, index, &query));
            total += &match found.transpose()?.flatten() {
                Some(found) => found.statistics,
                None => search::count_by_scan(&placed, &self.field, &query, &mut analyzer)?,
            };
        }
        if prepared.len() >= PREPARED_QUERIES {
            prepared.clear();
        }
        Ok(prepared.entry(text.into()).or_insert(Arc::new((query, Scorer::new(&total)))).clone())
    }
}

fn is_same(a: &Piece, b: &Piece) -> bool {
    match (a, b) {
        (Piece::File(a), Piece::File(b)) => Arc::ptr_eq(a, b),
        (Piece::Memtable(a), Piece::Memtable(b)) => Arc::ptr_eq(&a.memtable, &b.memtable),
        _ => false,
    }
}

pub(crate) struct TextCall {
    pub name: String,
    /// Whether it is `bm25`.
    pub scores: bool,
    pub stemmer: String,
    /// For `bm25`, once it is resolved.
    pub corpus: Option<Arc<Corpus>>,
    signature: Signature,
}

pub(crate) fn functions() -> [Arc<ScalarUDF>; 2] {
    [false, true].map(|scores| Arc::new(TextCall::new(scores, "", None).into()))
}

impl TextCall {
    pub fn new(scores: bool, stemmer: &str, corpus: Option<Arc<Corpus>>) -> Self {
        let (name, signature) =
            (NAMES[usize::from(scores)].into(), Signature::string(2, Volatility::Immutable));
        Self { name, scores, stemmer: stemmer.into(), corpus, signature }
    }

    fn of(expr: &Expr) -> Option<(&Self, &[Expr])> {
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

    fn prepare(&self, query: &str, analyzer: &mut Analyzer) -> Result<Arc<(TextQuery, Scorer)>> {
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

fn no_column() -> Error {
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
        (&self.name, &self.stemmer) == (&other.name, &other.stemmer)
            && self.corpus.as_ref().map(Arc::as_ptr) == other.corpus.as_ref().map(Arc::as_ptr)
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

/// Binds each call in `plan` to the column that it reads, and checks its query if that is known.
pub(crate) fn resolve(plan: LogicalPlan) -> DfResult<LogicalPlan> {
    let mut corpora = Vec::new();
    let resolved = plan.transform_up(|part| {
        if !node::any_expression(&part, |expr| node::contains(expr, |e| TextCall::of(e).is_some()))
        {
            return Ok(Transformed::no(part));
        }
        let inputs: Vec<LogicalPlan> = part.inputs().into_iter().cloned().collect();
        part.map_expressions(|expr| {
            expr.transform_up(|expr| {
                let Some((call, args)) = TextCall::of(&expr) else {
                    return Ok(Transformed::no(expr));
                };
                let bound = bind(call.scores, args, &inputs, &mut corpora)?;
                Ok(Transformed::yes(ScalarUDF::from(bound).call(args.to_vec())))
            })
        })
    });
    Ok(resolved?.data)
}

fn bind(
    scores: bool,
    args: &[Expr],
    inputs: &[LogicalPlan],
    known: &mut Vec<Arc<Corpus>>,
) -> Result<TextCall> {
    let mut origins = Vec::new();
    trace(&args[0], &inputs.iter().collect::<Vec<_>>(), &mut |origin| origins.push(origin));
    let mut corpus = |(source, field): (TableSource, Field)| {
        let same = known
            .iter()
            .find(|corpus| corpus.is_of(&source.table, &field) && corpus.source.is_as_of(&source));
        same.cloned().unwrap_or_else(|| {
            let index = source.table.text_index(field.id);
            known
                .push_mut(Arc::new(Corpus { source, field, index, prepared: Mutex::default() }))
                .clone()
        })
    };

    let corpora: Vec<Option<Arc<Corpus>>> =
        origins.into_iter().map(|origin| origin.map(&mut corpus)).collect();
    let mut stemmers =
        corpora.iter().map(|corpus| corpus.as_ref().map_or("", |corpus| corpus.stemmer()));
    let stemmer = stemmers.next().unwrap_or_default();
    if stemmers.any(|other| other != stemmer) {
        return Err(Error::invalid(
            "this text is from columns with different stemmers; search each of them apart",
        ));
    }
    if let Some(query) = args[1].as_literal().and_then(|query| query.try_as_str()).flatten() {
        TextQuery::parse(query, &mut Analyzer::new(stemmer)?)?;
    }
    match &corpora[..] {
        _ if !scores => Ok(TextCall::new(false, stemmer, None)),
        [Some(first), rest @ ..]
            if rest.iter().all(|other| other.as_ref().is_some_and(|o| Arc::ptr_eq(o, first))) =>
        {
            Ok(TextCall::new(true, stemmer, Some(first.clone())))
        }
        _ => Err(no_column()),
    }
}

/// Calls `found` with each text column of a table that `expr` is, or `None` for any other value.
fn trace(
    expr: &Expr,
    inputs: &[&LogicalPlan],
    found: &mut dyn FnMut(Option<(TableSource, Field)>),
) {
    let place = |column: &Column| {
        inputs
            .iter()
            .find_map(|input| Some((*input, input.schema().maybe_index_of_column(column)?)))
    };
    match expr {
        Expr::Alias(alias) => trace(&alias.expr, inputs, found),
        // `COALESCE` is one too, as is a column in the `USING` of a full join.
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr);
            results
                .filter(|result| result.as_literal().is_none())
                .for_each(|result| trace(result, inputs, found))
        }
        Expr::Column(column) if let Some((input, position)) = place(column) => {
            trace_output(input, position, found)
        }
        _ => found(None),
    }
}

fn trace_output(
    plan: &LogicalPlan,
    position: usize,
    found: &mut dyn FnMut(Option<(TableSource, Field)>),
) {
    let provider = node::provider(plan);
    if let Some(source) =
        provider.as_ref().and_then(|provider| provider.downcast_ref::<TableSource>())
    {
        let field = source.fields.get(position).filter(|f| f.ty.is_text());
        return found(field.map(|field| (source.clone(), field.clone())));
    }
    stacker::maybe_grow(64 << 10, 1 << 20, || match plan {
        _ if let Some(inner) = provider.as_deref().and_then(shared::plan_of) => {
            trace_output(inner, position, found)
        }
        LogicalPlan::Projection(projection) => {
            trace(&projection.expr[position], &plan.inputs(), found)
        }
        LogicalPlan::Union(union) => {
            union.inputs.iter().for_each(|input| trace_output(input, position, found))
        }
        _ => trace(
            &Expr::Column(plan.schema().qualified_field(position).into()),
            &plan.inputs(),
            found,
        ),
    })
}
