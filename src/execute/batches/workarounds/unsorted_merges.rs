//! Sorting the input of a merge that is not known to be sorted.
//!
//! DataFusion leaves a constant out of a sort's keys, and above a union or a join forgets that it
//! was constant. Its own check of the plan then fails, as when a constant column of a grouped
//! subquery is joined and then sorted by.
//!
//! Case: `slt/query/grouping.slt`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use crate::execute::batches::Physical;

pub(crate) fn sort_inputs(plan: Physical) -> Result<Physical> {
    let sorted = plan.transform_up(|part| {
        let Some(merge) = part.downcast_ref::<SortPreservingMergeExec>() else {
            return Ok(Transformed::no(part));
        };
        let (order, input) = (merge.expr().clone(), Arc::clone(merge.input()));
        if input.equivalence_properties().ordering_satisfy(order.clone())? {
            return Ok(Transformed::no(part));
        }
        let sort = SortExec::new(order, input).with_preserve_partitioning(true);
        replace_children_if_necessary(part, vec![Arc::new(sort)]).map(Transformed::yes)
    });
    Ok(sorted?.data)
}
