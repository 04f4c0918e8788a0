//! The branches of `UNION ALL` come in turn, wherever their order can show.
//!
//! SQL promises no order, but other databases keep this one and scripts rely on it, as for a report
//! with a heading and a total, or for a fallback row before `LIMIT 1`. DataFusion runs the branches
//! side by side and takes rows as they come. It still does so beneath an operator that ignores the
//! order of its input, such as a sort or a `sum`.
//!
//! Case: `slt/query/row-order.slt`.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::{Distribution, EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::execute::batches::Physical;
use crate::functions::aggregates::LISTING_AGGREGATES;

#[derive(Clone, Copy, PartialEq)]
enum RowOrder {
    Shows,
    Ignored,
}

pub(crate) fn keep_branches_in_turn(plan: Physical, config: &ConfigOptions) -> Result<Physical> {
    Ok(arrange(plan, RowOrder::Shows, config)?.data)
}

/// `order` is what becomes of the order of `plan`'s rows.
fn arrange(
    plan: Physical,
    order: RowOrder,
    config: &ConfigOptions,
) -> Result<Transformed<Physical>> {
    let below = order_of_inputs(&plan, order);
    let arranged = plan.map_children(|input| arrange(input, below, config))?;
    if order == RowOrder::Ignored || !arranged.data.is::<UnionExec>() {
        return Ok(arranged);
    }
    // DataFusion would drop a branch's own `ORDER BY`, which no operator above requires.
    let keep_sort =
        |branch| OutputRequirements::new_add_mode().optimize(Arc::clone(branch), config);
    let branches = arranged.data.children().into_iter().map(keep_sort).collect::<Result<_>>()?;
    SequentialUnion::of(branches).map(Transformed::yes)
}

fn order_of_inputs(operator: &Physical, own: RowOrder) -> RowOrder {
    let is_window = operator.is::<WindowAggExec>() || operator.is::<BoundedWindowAggExec>();
    let sorts =
        operator.is::<SortExec>() || operator.required_input_ordering().iter().any(Option::is_some);
    let is_join = operator.is::<HashJoinExec>()
        || operator.is::<NestedLoopJoinExec>()
        || operator.is::<CrossJoinExec>();
    let lists_as_given = |call: &Arc<AggregateFunctionExpr>| {
        LISTING_AGGREGATES.contains(&call.fun().name()) && call.order_bys().is_empty()
    };
    match operator.downcast_ref::<AggregateExec>() {
        Some(aggregate) if aggregate.aggr_expr().iter().any(lists_as_given) => RowOrder::Shows,
        Some(_) => RowOrder::Ignored,
        None if sorts || is_join => RowOrder::Ignored,
        None if is_window || operator.fetch().is_some() || operator.is::<GlobalLimitExec>() => {
            RowOrder::Shows
        }
        None => own,
    }
}

/// A union that starts each branch when the one before it has ended. A branch can still use all
/// cores.
#[derive(Debug)]
struct SequentialUnion {
    branches: Vec<Physical>,
    /// Has a partition for each branch, all with one schema.
    union: Physical,
    properties: Arc<PlanProperties>,
}

impl SequentialUnion {
    fn of(branches: Vec<Physical>) -> Result<Physical> {
        let union = UnionExec::try_new(branches.clone())?;
        let properties = PlanProperties::new(
            EquivalenceProperties::new(union.schema()),
            Partitioning::UnknownPartitioning(1),
            union.pipeline_behavior(),
            union.boundedness(),
        );
        Ok(Arc::new(Self { branches, union, properties: Arc::new(properties) }))
    }
}

impl DisplayAs for SequentialUnion {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for SequentialUnion {
    fn name(&self) -> &str {
        "UnionInTurn"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Physical> {
        self.branches.iter().collect()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::SinglePartition; self.branches.len()])
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Physical>) -> Result<Physical> {
        Self::of(children)
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let union = Arc::clone(&self.union);
        let partitions = stream::iter(0..union.output_partitioning().partition_count());
        let branches = partitions.map(move |branch| union.execute(branch, Arc::clone(&context)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), branches.try_flatten())))
    }
}
