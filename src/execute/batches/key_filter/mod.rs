//! Telling the scans beneath a join which keys it can use.
//!
//! ```text
//! HashJoin  part.key = sales.part
//!   CollectKeys ------------------.     the keys of the side that is held in memory
//!     Scan part WHERE size = 7    |
//!   Aggregate BY part             |     pass through joins, groups and projections
//!     Scan sales  <---------------'     and drop rows before any other work is done on them
//! ```
//!
//! DataFusion's own filters look each row up in the join's hash table, which costs as much as the
//! join does, and they reach only one side of a join beneath.

mod collect;
mod key_set;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterPushdownResult, ChildPushdownResult, FilterPushdownPhase,
};
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;

use self::collect::{CollectKeys, Key, Target};
use super::Physical;
use super::workarounds::opaque::Opaque;

/// Connects each hash join in `plan`, which is otherwise final, to the scans that it can help.
pub(crate) fn connect(plan: Physical, config: &ConfigOptions) -> Result<Physical> {
    let connected = plan.transform_up(|part| {
        let Some(join) = part.downcast_ref::<HashJoinExec>() else {
            return Ok(Transformed::no(part));
        };
        if join.mode != PartitionMode::CollectLeft || keeps_unmatched(join, JoinSide::Right) {
            return Ok(Transformed::no(part));
        }
        let (mut probe, mut keys) = (Arc::clone(&join.right), Vec::new());
        for (held, probed) in &join.on {
            let mut targets = Vec::new();
            if let Some(column) = source_column(probed, &probe) {
                probe = reach_scans(probe, column, &mut targets, config)?;
            }
            if !targets.is_empty() {
                keys.push(Key { expr: Arc::clone(held), nulls: join.null_equality, targets });
            }
        }
        let build = CollectKeys::over(Arc::clone(&join.left), keys);
        replace_children_if_necessary(part, vec![build, probe]).map(Transformed::yes)
    });
    Ok(connected?.data)
}

/// `plan` with a filter, noted in `targets`, in each scan that its `column` comes from.
fn reach_scans(
    plan: Physical,
    column: usize,
    targets: &mut Vec<Target>,
    config: &ConfigOptions,
) -> Result<Physical> {
    let mut inputs: Vec<Physical> = plan.children().into_iter().cloned().collect();
    if inputs.is_empty() {
        let target = Target::new(&plan.schema(), column);
        let filter = ChildFilterPushdownResult { filter: target.filter(), child_results: vec![] };
        let offer = ChildPushdownResult { parent_filters: vec![filter], self_filters: Vec::new() };
        let answer = plan.handle_child_pushdown_result(FilterPushdownPhase::Post, offer, config)?;
        let Some(filtered) = answer.updated_node else { return Ok(plan) };
        targets.push(target);
        return Ok(filtered);
    }
    for (input, column) in sources(&plan, column) {
        inputs[input] = reach_scans(Arc::clone(&inputs[input]), column, targets, config)?;
    }
    replace_children_if_necessary(plan, inputs)
}

/// The inputs of `plan`, each with a column, whose rows matter only to rows of `plan` that have
/// the same value in `column`.
fn sources(plan: &Physical, column: usize) -> Vec<(usize, usize)> {
    let inputs = plan.children();
    let of_only_input = |expr| Vec::from_iter(source_column(expr, inputs[0]).map(|c| (0, c)));
    if plan.fetch().is_some() {
        Vec::new()
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        join_sources(join, column)
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        of_only_input(&projection.expr()[column].expr)
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        vec![(0, filter.projection().as_ref().map_or(column, |kept| kept[column]))]
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let key = aggregate.group_expr().expr().get(column);
        let key = key.filter(|_| aggregate.limit_options().is_none());
        key.map_or(Vec::new(), |(expr, _)| of_only_input(expr))
    } else if plan.is::<CoalescePartitionsExec>()
        || plan.is::<RepartitionExec>()
        || plan.is::<UnionExec>()
        || plan.is::<CooperativeExec>()
        || plan.is::<CollectKeys>()
        || plan.is::<Opaque>()
    {
        (0..inputs.len()).map(|input| (input, column)).collect()
    } else {
        Vec::new()
    }
}

/// The side that has the column, and the other too if the column is a key.
fn join_sources(join: &HashJoinExec, column: usize) -> Vec<(usize, usize)> {
    let (_, origins) =
        build_join_schema(&join.left.schema(), &join.right.schema(), &join.join_type);
    let origin = &origins[join.projection.as_ref().map_or(column, |kept| kept[column])];
    let own = match origin.side {
        JoinSide::Left => 0,
        JoinSide::Right => 1,
        JoinSide::None => return Vec::new(),
    };
    // A row of the other side would be padded with nulls in place of the one that was dropped.
    if keeps_unmatched(join, origin.side.negate()) {
        return Vec::new();
    }
    let (inputs, other) = ([&join.left, &join.right], 1 - own);
    let keys = join.on.iter().map(|(left, right)| [left, right]);
    let equal = keys
        .filter(|pair| source_column(pair[own], inputs[own]) == Some(origin.index))
        .filter_map(|pair| Some((other, source_column(pair[other], inputs[other])?)));
    equal.chain([(own, origin.index)]).collect()
}

/// Whether rows of `side` that match nothing are part of the result.
fn keeps_unmatched(join: &HashJoinExec, side: JoinSide) -> bool {
    use JoinType::{Full, Left, LeftAnti, LeftMark, Right, RightAnti, RightMark};
    match side {
        JoinSide::Left => matches!(join.join_type, Full | Left | LeftAnti | LeftMark),
        _ => matches!(join.join_type, Full | Right | RightAnti | RightMark),
    }
}

/// The column of `input` that `expr` is, as it stands or as an integer of another width.
fn source_column(expr: &Arc<dyn PhysicalExpr>, input: &Physical) -> Option<usize> {
    let Some(cast) = expr.downcast_ref::<CastExpr>() else {
        return expr.downcast_ref::<Column>().map(Column::index);
    };
    let column = cast.expr().downcast_ref::<Column>()?.index();
    let from_integer = input.schema().field(column).data_type().is_signed_integer();
    (from_integer && cast.cast_type().is_signed_integer()).then_some(column)
}
