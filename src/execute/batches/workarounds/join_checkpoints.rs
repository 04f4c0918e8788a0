//! A join asks whether its statement was stopped each time that it tests a batch of pairs.
//!
//! It pairs one batch with all rows of its other side before it reads the next, and hands nothing
//! on while no pair passes. Its condition is the only code of ours that runs meanwhile. Without
//! this, `WHERE a.k + b.k = 3` over a million rows cannot be stopped for minutes at a time.
//!
//! Case: `joins_that_give_no_rows_stop` in `tests/silt/stopping.rs`.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    HashJoinExec, NestedLoopJoinExec, NestedLoopJoinExecBuilder,
};

use crate::execute::batches::Physical;
use crate::interrupt;

pub(crate) fn in_conditions(plan: Physical) -> Result<Physical> {
    plan.transform_up(in_condition).data()
}

/// `part`, with a check in its condition if it is a join that needs one.
pub(crate) fn in_condition(part: Physical) -> Result<Transformed<Physical>> {
    if let Some(join) = part.downcast_ref::<HashJoinExec>()
        && let filter @ Some(_) = checked(join.filter(), *join.join_type())
    {
        return join.builder().with_filter(filter).build_exec().map(Transformed::yes);
    }
    if let Some(join) = part.downcast_ref::<NestedLoopJoinExec>()
        && let filter @ Some(_) = checked(join.filter(), *join.join_type())
    {
        let join = NestedLoopJoinExecBuilder::from(join).with_filter(filter).build()?;
        return Ok(Transformed::yes(Arc::new(join) as _));
    }
    Ok(Transformed::no(part))
}

/// The condition that replaces `filter`. `None` if the join hands on every pair that it makes.
fn checked(filter: Option<&JoinFilter>, kind: JoinType) -> Option<JoinFilter> {
    let (condition, columns, schema) = match filter {
        Some(filter) => {
            let columns = filter.column_indices().to_vec();
            (Arc::clone(filter.expression()), columns, Arc::clone(filter.schema()))
        }
        None if kind == JoinType::Inner || kind.is_outer() => return None,
        // A semi-join goes through all rows with an equal key, though the first would do.
        None => (lit(true), Vec::new(), Arc::new(Schema::empty())),
    };
    Some(JoinFilter::new(Arc::new(CheckedCondition([condition])), columns, schema))
}

/// A join's `condition` as it was written.
pub(crate) fn unchecked(condition: &Arc<dyn PhysicalExpr>) -> &Arc<dyn PhysicalExpr> {
    condition.downcast_ref::<CheckedCondition>().map_or(condition, |checked| &checked.0[0])
}

/// An expression that fails once its statement was stopped.
#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedCondition([Arc<dyn PhysicalExpr>; 1]);

impl fmt::Display for CheckedCondition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.0[0], f)
    }
}

impl PhysicalExpr for CheckedCondition {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        interrupt::check()?;
        self.0[0].evaluate(batch)
    }

    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        self.0[0].return_field(schema)
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        self.0.iter().collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self([children.swap_remove(0)])))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0[0].fmt_sql(f)
    }
}
