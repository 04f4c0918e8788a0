//! The inequalities between the two sides in a join's condition, as a span for each row.
//!
//! Two rows can match only if their spans overlap:
//!
//! ```text
//! a.first <= b.day AND b.day < a.last       a: first..last    b: day..day
//! a.price < b.price                         a: price..∞       b: -∞..price
//! ```

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, Result, internal_datafusion_err};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::joins::utils::JoinFilter;

use crate::execute::batches::operators::ordinals::{Ordinals, has_ordinals, ordinals};
use crate::execute::batches::operators::substitute::evaluate;
use crate::execute::batches::workarounds::join_checkpoints::unchecked;

/// A value of one side that is at most a value of the other. Each is over its own side's columns.
#[derive(Clone)]
struct Inequality {
    lesser: Arc<dyn PhysicalExpr>,
    greater: Arc<dyn PhysicalExpr>,
}

#[derive(Clone, Default)]
pub(super) struct Inequalities {
    /// One whose lesser value is of the left side, and one whose lesser value is of the right.
    left_lesser: Option<Inequality>,
    right_lesser: Option<Inequality>,
}

impl Inequalities {
    /// `None` if the condition has none.
    pub fn of(condition: &JoinFilter) -> Option<Self> {
        let mut found = Self::default();
        for part in split_conjunction(unchecked(condition.expression())) {
            let Some((side, bound)) = inequality(part, condition) else { continue };
            let first = match side {
                JoinSide::Left => &mut found.left_lesser,
                _ => &mut found.right_lesser,
            };
            first.get_or_insert(bound);
        }
        (found.left_lesser.is_some() || found.right_lesser.is_some()).then_some(found)
    }

    /// The span of each of the `rows` of `side`. A row with a null in it has none.
    pub fn spans(&self, side: JoinSide, rows: &RecordBatch) -> Result<Vec<Option<(i128, i128)>>> {
        let (own, other) = match side {
            JoinSide::Left => (&self.left_lesser, &self.right_lesser),
            _ => (&self.right_lesser, &self.left_lesser),
        };
        let numbers = |expr| {
            let numbers = ordinals(&evaluate([expr], rows)?[0]);
            numbers.ok_or_else(|| internal_datafusion_err!("a bound has changed its type"))
        };
        let starts = own.as_ref().map(|own| numbers(&own.lesser)).transpose()?;
        let ends = other.as_ref().map(|other| numbers(&other.greater)).transpose()?;
        let at = |values: &Option<Ordinals>, row: usize, unbounded: i128| match values {
            Some(values) => values.is_valid(row).then(|| values.value(row)),
            None => Some(unbounded),
        };
        let span = |row| at(&starts, row, i128::MIN).zip(at(&ends, row, i128::MAX));
        Ok((0..rows.num_rows()).map(span).collect())
    }
}

/// `part` as an inequality, with the side of its lesser value.
fn inequality(
    part: &Arc<dyn PhysicalExpr>,
    condition: &JoinFilter,
) -> Option<(JoinSide, Inequality)> {
    let comparison = part.downcast_ref::<BinaryExpr>().filter(|_| !is_volatile(part))?;
    let (lesser, greater) = match comparison.op() {
        Operator::Lt | Operator::LtEq => (comparison.left(), comparison.right()),
        Operator::Gt | Operator::GtEq => (comparison.right(), comparison.left()),
        _ => return None,
    };
    let [data_type, other_type] = [lesser, greater].map(|e| e.data_type(condition.schema()).ok());
    let ((side, lesser), (other_side, greater)) =
        (of_one_side(lesser, condition)?, of_one_side(greater, condition)?);
    (side != other_side && data_type == other_type && has_ordinals(&data_type?))
        .then_some((side, Inequality { lesser, greater }))
}

/// The side whose columns `expr` reads, and `expr` over the rows of that side.
fn of_one_side(
    expr: &Arc<dyn PhysicalExpr>,
    condition: &JoinFilter,
) -> Option<(JoinSide, Arc<dyn PhysicalExpr>)> {
    let origin = |column: &Column| &condition.column_indices()[column.index()];
    let mut sides = collect_columns(expr).into_iter().map(|column| origin(&column).side);
    let side = sides.next()?;
    let moved = expr.clone().transform_up(|part| {
        Ok(match part.downcast_ref::<Column>() {
            Some(column) => {
                Transformed::yes(Arc::new(Column::new(column.name(), origin(column).index)) as _)
            }
            None => Transformed::no(part),
        })
    });
    sides.all(|other| other == side).then_some((side, moved.ok()?.data))
}
