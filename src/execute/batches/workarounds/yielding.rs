//! A join gives way to other queries between its batches.
//!
//! DataFusion gives way only where rows are read, and a join can make billions of rows from one
//! batch. Without this, such a query keeps its threads until it has made them all, and every later
//! query waits.
//!
//! Case: `a_long_join_lets_other_queries_run` in `tests/silt/stopping.rs`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};

use crate::execute::batches::Physical;

pub(crate) fn after_joins(plan: Physical) -> Result<Physical> {
    let wrap = |node: Physical| {
        let multiplies = node.is::<CrossJoinExec>()
            || node.is::<NestedLoopJoinExec>()
            || node.is::<HashJoinExec>();
        Ok(match multiplies {
            true => Transformed::yes(Arc::new(CooperativeExec::new(node)) as _),
            false => Transformed::no(node),
        })
    };
    plan.transform_up(wrap).data()
}
