//! Hiding from DataFusion that the keys of a `GROUP BY` are unique.
//!
//! Rows that are sorted by a unique column are sorted by anything after it too, so it leaves such
//! a sort out. But it remembers the column by its position, also when a projection has put another
//! there. `SELECT rank() OVER (ORDER BY max(b)), a FROM t GROUP BY a ORDER BY 1, 2` would ignore
//! `a`, and a window over those columns would fail with "Expects PARTITION BY expression to be
//! ordered".
//!
//! Case: `slt/query/grouping.slt`.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};

use super::opaque::{Hidden, Opaque};
use crate::execute::batches::Physical;

pub(crate) fn hide_keys(plan: Physical) -> Result<Physical> {
    let hide = |part: Physical| {
        let gives_groups = part.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
            *aggregate.mode() != AggregateMode::Partial && !aggregate.group_expr().is_empty()
        });
        Ok(match gives_groups {
            true => Transformed::yes(Opaque::hiding(Hidden::UniqueKeys, part)),
            false => Transformed::no(part),
        })
    };
    plan.transform_up(hide).data()
}
