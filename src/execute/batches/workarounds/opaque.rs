//! A node that hides from DataFusion what it knows of its input.
//!
//! It is not a rule itself. `false_constants` and `false_keys` put it into plans, and name its cases.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Constraints, Result, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};

use crate::execute::batches::Physical;

/// The operator that passes on its input's rows, but not what is known of their order and values.
#[derive(Debug)]
pub(crate) struct Opaque {
    input: Physical,
    pub hidden: Hidden,
    properties: Arc<PlanProperties>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Hidden {
    Everything,
    UniqueKeys,
}

impl Opaque {
    pub(crate) fn over(input: Physical) -> Physical {
        Self::hiding(Hidden::Everything, input)
    }

    pub fn hiding(hidden: Hidden, input: Physical) -> Physical {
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

    fn children(&self) -> Vec<&Physical> {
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

    fn with_new_children(self: Arc<Self>, mut children: Vec<Physical>) -> Result<Physical> {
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
