//! Hiding from DataFusion what it knows of a column's values, where it would misuse that.
//!
//! It leaves out of a sort any key that it knows to be constant, or equal to another. But:
//!
//! - A column that is constant on one side of an outer join is not so in the result, which also has
//!   nulls. `ORDER BY` on it would be ignored.
//! - It can fail to prove the same again when a window starts, and then stops the query with
//!   "Expects PARTITION BY expression to be ordered".

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Constraints, JoinType, Result, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};

type Operator = Arc<dyn ExecutionPlan>;

pub(super) fn hide_constants(plan: Operator) -> Result<Operator> {
    let hidden = plan.transform_up(|part| {
        let is_window = part.is::<WindowAggExec>() || part.is::<BoundedWindowAggExec>();
        let hash = part.downcast_ref::<HashJoinExec>().map(HashJoinExec::join_type);
        let nested = part.downcast_ref::<NestedLoopJoinExec>().map(NestedLoopJoinExec::join_type);
        let mut padded = match hash.or(nested) {
            Some(JoinType::Left) => [false, true],
            Some(JoinType::Right) => [true, false],
            Some(JoinType::Full) => [true, true],
            _ if is_window => [true, true],
            _ => return Ok(Transformed::no(part)),
        }
        .into_iter();
        part.map_children(|input| {
            let knows_any = |part: &Operator| {
                Ok(!part.properties().equivalence_properties().eq_group().is_empty())
            };
            if padded.next() == Some(true) && input.exists(knows_any)? {
                return Ok(Transformed::yes(Opaque::over(input)));
            }
            Ok(Transformed::no(input))
        })
    });
    Ok(hidden?.data)
}

/// Its input's rows, with fewer claims about their order and values, or none.
#[derive(Debug)]
pub(in crate::query) struct Opaque {
    input: Operator,
    pub hidden: Hidden,
    properties: Arc<PlanProperties>,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::query) enum Hidden {
    Everything,
    UniqueKeys,
}

impl Opaque {
    fn over(input: Operator) -> Operator {
        Self::hiding(Hidden::Everything, input)
    }

    pub fn hiding(hidden: Hidden, input: Operator) -> Operator {
        let known = input.properties().as_ref();
        let claimed = match hidden {
            Hidden::Everything => EquivalenceProperties::new(input.schema()),
            Hidden::UniqueKeys => {
                known.equivalence_properties().clone().with_constraints(Constraints::default())
            }
        };
        let properties = Arc::new(known.clone().with_eq_properties(claimed));
        Arc::new(Self { input, hidden, properties })
    }
}

impl DisplayAs for Opaque {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Opaque {
    fn name(&self) -> &str {
        "Opaque"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Operator> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::new(inputs[0].as_ref().clone().to_inexact()))
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Operator>) -> Result<Operator> {
        Ok(Self::hiding(self.hidden, children.swap_remove(0)))
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        FilterDescription::from_children(filters, &self.children())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
