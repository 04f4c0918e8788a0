//! Telling a table's scan what the plan around it has settled: its shards, and which rows come
//! first.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Float32Type;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, Sort, TableScan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::catalog::{Method, Metric};
use crate::functions::text_search::TextCall;
use crate::functions::without_key;
use crate::plan::node;
use crate::plan::source::{RankOrder, Ranking, TableSource};
use crate::value::Type;
use crate::value::cast::{Cast, cast_array};

/// `plan` with the source that `change` makes, if it is a scan of a table and that makes one.
fn with_source(
    plan: LogicalPlan,
    change: impl FnOnce(&TableSource, &TableScan) -> Option<crate::error::Result<TableSource>>,
) -> Result<Transformed<LogicalPlan>> {
    let provider = node::provider(&plan);
    match (provider.as_ref().and_then(|provider| provider.downcast_ref()), plan) {
        (Some(source), LogicalPlan::TableScan(scan)) => {
            Ok(match change(source, &scan).transpose()? {
                Some(changed) => {
                    let source = provider_as_source(Arc::new(changed));
                    Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan }))
                }
                None => Transformed::no(LogicalPlan::TableScan(scan)),
            })
        }
        (_, plan) => Ok(Transformed::no(plan)),
    }
}

/// Opens the shards that a scan's filters leave, before their sizes are needed to order joins.
#[derive(Debug)]
pub(super) struct OpenShards;

impl OptimizerRule for OpenShards {
    fn name(&self) -> &str {
        "open_shards"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        with_source(plan, |source, scan| (!source.is_open()).then(|| source.opened(&scan.filters)))
    }
}

/// Has a scan under `ORDER BY distance LIMIT n`, or the same with `bm25`, ask an index for its
/// rows.
#[derive(Debug)]
pub(super) struct RankScans;

impl OptimizerRule for RankScans {
    fn name(&self) -> &str {
        "rank_scans"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Sort(sort @ Sort { fetch: Some(_), .. }) = &plan else {
            return Ok(Transformed::no(plan));
        };
        let Some(ranking) = ranking_of(sort) else { return Ok(Transformed::no(plan)) };
        plan.transform_up(|part| {
            with_source(part, |source, _| {
                let mut source = source.clone();
                source.ranking = Some(ranking.clone());
                Some(Ok(source))
            })
        })
    }
}

/// `None` unless nothing but projections lies between `sort` and a scan.
fn ranking_of(sort: &Sort) -> Option<Ranking> {
    let (key, mut input) = (sort.expr.first()?, &*sort.input);
    let mut value = without_key(&key.expr).clone();
    while let LogicalPlan::Projection(projection) = input {
        let defined = |part: &Expr| {
            let position = part
                .try_as_col()
                .and_then(|column| projection.schema.maybe_index_of_column(column));
            Ok(position.map(|position| projection.expr[position].clone().unalias()))
        };
        (value, input) = (node::replace(value, defined).ok()?, &projection.input);
        // Only a call on plain operands can be ranked, and each projection can only make it larger.
        let is_plain = |expr: &Expr| matches!(expr, Expr::Column(_) | Expr::Literal(..));
        if !(is_plain(&value)
            || matches!(&value, Expr::ScalarFunction(call) if call.args.iter().all(is_plain)))
        {
            return None;
        }
    }
    let provider = node::provider(input)?;
    let source = provider.downcast_ref::<TableSource>()?;
    let order = match TextCall::with_constant(&value) {
        Some((call, _, query)) if !key.asc => {
            RankOrder::Relevance(call.corpus.clone()?, query.into())
        }
        None if key.asc && !key.nulls_first => nearest(source, &value)?,
        _ => return None,
    };
    Some(Ranking { order, count: sort.fetch?, has_ties: sort.expr.len() > 1 })
}

/// A target that is no valid vector is left for the function to refuse.
fn nearest(source: &TableSource, distance: &Expr) -> Option<RankOrder> {
    let Expr::ScalarFunction(call) = distance else { return None };
    let metric = Metric::ALL.into_iter().find(|metric| metric.function() == call.name())?;
    let ([Expr::Column(column), Expr::Literal(target, _)]
    | [Expr::Literal(target, _), Expr::Column(column)]) = &call.args[..]
    else {
        return None;
    };
    let field = source.fields.iter().find(|field| field.name == column.name)?;
    let index = source.table.search_indexes().find(|index| {
        index.field.id == field.id
            && index.search.method() != Method::Fts
            && index.search.metric() == metric
    })?;
    let target = vector_of(target, &field.ty).filter(|target| metric.measures(target))?;
    Some(RankOrder::Nearest(index, target))
}

fn vector_of(value: &ScalarValue, ty: &Type) -> Option<Vec<f32>> {
    let vectors = cast_array(&value.to_array().ok()?, ty, Cast::Explicit).ok()?;
    let vectors = vectors.as_fixed_size_list_opt().filter(|vectors| vectors.is_valid(0))?;
    Some(vectors.value(0).as_primitive::<Float32Type>().values().to_vec())
}
