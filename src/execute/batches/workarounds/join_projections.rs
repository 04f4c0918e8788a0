//! Projections are merged, but no part of a join's condition is moved beneath the join.
//!
//! DataFusion's rule does both. It then computes that part for every row of a side, also for those
//! that a `CASE` guards, and a division by zero fails a query that never reaches it.
//!
//! Case: `slt/workarounds/join-projections.slt`.

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_plan::projection::remove_unnecessary_projections;

use crate::execute::batches::Physical;

pub(crate) fn merge_projections(plan: Physical) -> Result<Physical> {
    Ok(plan.transform_down(remove_unnecessary_projections)?.data)
}
