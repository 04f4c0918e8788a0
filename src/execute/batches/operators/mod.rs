//! Operators of our own, which take the place of DataFusion's where those are slow or cannot spill.
//!
//! The plan is made and arranged with DataFusion's operators. Last of all, each that has a
//! [`substitute`] is wrapped in one. That gives the same rows in the same order and partitions, and can
//! still hand some of the work to the *stock* operator inside it.
//!
//! | Stock operator | What its substitute gains |
//! |---|---|
//! | Sort | [`sort`] compares integers in place of columns, and sizes its batches by bytes. |
//! | Window | [`window`] computes whole columns in place of single values, and spills. |
//! | Partial aggregation | [`grouping`] finds groups in an array where their keys take few values. |
//! | Hash join | [`join::spilling`] joins piece by piece what does not fit in memory. |
//! | Nested-loop join | [`join::range`] tries only the pairs that its inequalities admit. |
//! | Projection | [`projection`] takes fewer rows at a time when its results are large. |

mod grouping;
mod join;
mod ordinals;
mod projection;
mod sort;
mod substitute;
mod window;

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;

use self::grouping::DenseGrouping;
use self::join::range::RangeJoin;
use self::join::spilling::SpillingJoin;
use self::projection::Projection;
use self::sort::Sort;
use self::substitute::{Operator, Substitute};
use self::window::{PlainCalls, Window};
use super::Physical;

/// `plan`, which was made from `logical`, with our operators in it.
pub(super) fn substitute(plan: Physical, logical: &LogicalPlan) -> Result<Physical> {
    let plain_calls = PlainCalls::of(logical)?;
    // How many recursive queries enclose the operator at hand.
    let depth = Cell::new(0_usize);
    let enter = |part: Physical| {
        depth.set(depth.get() + usize::from(part.is::<RecursiveQueryExec>()));
        Ok(Transformed::no(part))
    };
    let leave = |stock: Physical| {
        // A recursion runs its operators again and again, and ours run once.
        if depth.get() > 0 {
            depth.set(depth.get() - usize::from(stock.is::<RecursiveQueryExec>()));
            return Ok(Transformed::no(stock));
        }
        Ok(match operator_for(&stock, &plain_calls) {
            Some(operator) => Transformed::yes(Substitute::over(stock, operator)),
            None => Transformed::no(stock),
        })
    };
    plan.transform_down_up(enter, leave).data()
}

fn operator_for(stock: &Physical, plain_calls: &PlainCalls) -> Option<Arc<dyn Operator>> {
    fn shared(operator: impl Operator + 'static) -> Arc<dyn Operator> {
        Arc::new(operator)
    }
    Sort::of(stock)
        .map(shared)
        .or_else(|| Window::of(stock, plain_calls).map(shared))
        .or_else(|| DenseGrouping::of(stock).map(shared))
        .or_else(|| SpillingJoin::of(stock).map(shared))
        .or_else(|| RangeJoin::of(stock).map(shared))
        .or_else(|| Projection::of(stock).map(shared))
}
