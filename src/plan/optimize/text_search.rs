//! Binding `matches` and `bm25` to the column that they read.
//!
//! That column's index says how words are stemmed, and its rows give a score's statistics. So
//! [`resolve`] follows a call's first argument down the plan to a table.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result as DfResult};
use datafusion::logical_expr::{Expr, LogicalPlan, ScalarUDF};
use parking_lot::Mutex;

use crate::catalog::{SearchIndex, Table};
use crate::error::{Error, Result};
use crate::functions::text_search::{Corpus, PreparedQuery, TextCall, no_column};
use crate::plan::node;
use crate::plan::source::TableSource;
use crate::plan::source::materialized::Materialized;
use crate::table::Piece;
use crate::table::read::PlacedPiece;
use crate::table::read::text_search;
use crate::table::search::{Analyzer, Scorer, Statistics, TextQuery};
use crate::value::Field;

/// A query that differs from row to row has its statistics kept for this many texts.
const PREPARED_QUERIES: usize = 4096;

/// One text column of one table, in a statement's snapshot.
struct ColumnCorpus {
    source: TableSource,
    field: Field,
    index: Option<SearchIndex>,
    prepared: Mutex<HashMap<String, PreparedQuery>>,
}

impl ColumnCorpus {
    fn stemmer(&self) -> &str {
        self.index.as_ref().map_or("", |index| &index.search.stemmer)
    }
}

impl Corpus for ColumnCorpus {
    fn is_of(&self, table: &Arc<Table>, field: &Field) -> bool {
        Arc::ptr_eq(&self.source.table, table) && self.field.id == field.id
    }

    fn prepare(&self, text: &str, known: &[(&PlacedPiece, &Statistics)]) -> Result<PreparedQuery> {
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
            let found = self.index.as_ref().map(|index| text_search::find(&placed, index, &query));
            total += &match found.transpose()?.flatten() {
                Some(found) => found.statistics,
                None => text_search::count_by_scan(&placed, &self.field, &query, &mut analyzer)?,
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

/// Binds each call in `plan` to the column that it reads, and checks its query if that is known.
pub(super) fn resolve(plan: LogicalPlan) -> DfResult<LogicalPlan> {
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
                let bound = bind(call, args, &inputs, &mut corpora)?;
                Ok(Transformed::yes(ScalarUDF::from(bound).call(args.to_vec())))
            })
        })
    });
    Ok(resolved?.data)
}

fn bind(
    call: &TextCall,
    args: &[Expr],
    inputs: &[LogicalPlan],
    known: &mut Vec<Arc<ColumnCorpus>>,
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
                .push_mut(Arc::new(ColumnCorpus {
                    source,
                    field,
                    index,
                    prepared: Mutex::default(),
                }))
                .clone()
        })
    };

    let corpora: Vec<Option<Arc<ColumnCorpus>>> =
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
        _ if !call.scores => Ok(TextCall::matches(stemmer)),
        [Some(first), rest @ ..]
            if rest.iter().all(|other| other.as_ref().is_some_and(|o| Arc::ptr_eq(o, first))) =>
        {
            Ok(TextCall::bm25(stemmer, Some(first.clone())))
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
        _ if let Some(Materialized { plan: inner, .. }) =
            provider.as_deref().and_then(|p| p.downcast_ref()) =>
        {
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
