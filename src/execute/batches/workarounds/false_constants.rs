//! Hiding from DataFusion what it knows of a column's values, where it would misuse that.
//!
//! It leaves out of a sort any key that it knows to be constant, or equal to another. But:
//!
//! - A column that is constant on one side of an outer join is not so in the result, which also has
//!   nulls. `ORDER BY` on it would be ignored.
//! - It can fail to prove the same again when a window starts, and then stops the query with
//!   "Expects PARTITION BY expression to be ordered".
//!
//! Case: `slt/workarounds/false-constants.slt`.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::opaque::Opaque;
use crate::execute::batches::Physical;

pub(crate) fn hide_constants(plan: Physical) -> Result<Physical> {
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
            let knows_any = |part: &Physical| {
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
