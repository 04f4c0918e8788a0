//! `ASOF JOIN`: each row meets the nearest of the rows that an inequality admits.
//!
//! For the row executor that is a lookup for each row, which an index can serve. For batches both
//! sides are sorted together, and each left row counts the right rows before it. That count is the
//! number of its partner, so the rest is a join on equal values:
//!
//! ```text
//! rate 10:00    sale 10:05    rate 11:00    sale 11:00    sale 11:30
//! number 1      count 1       number 2      count 2       count 2
//! ```

use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{
    BinaryExpr, Expr, JoinType, LogicalPlan, Operator, SortExpr, binary_expr, lit,
};

use crate::error::{Error, Result};
use crate::plan::bind::Binder;
use crate::plan::{node, shared, unnest};

/// A comparison of a value of the left side with one of the right.
struct Comparison {
    left: Expr,
    op: Operator,
    right: Expr,
}

fn malformed() -> Error {
    Error::unsupported(
        "ASOF JOIN takes one inequality and any number of equalities, each between its two sides",
    )
}

impl Comparison {
    fn of(condition: Expr, sides: [&LogicalPlan; 2]) -> Result<Self> {
        let reads = |value: &Expr, side: &LogicalPlan| {
            node::contains(value, |part| node::as_column(part).is_some_and(|c| node::has(side, c)))
        };
        let is_refused = unnest::has_subquery(&condition) || condition.is_volatile();
        let (Expr::BinaryExpr(BinaryExpr { left, op, right }), false) = (condition, is_refused)
        else {
            return Err(malformed());
        };
        match [&left, &right].map(|value| sides.map(|side| reads(value, side))) {
            [[true, false], [false, true]] => Ok(Self { left: *left, op, right: *right }),
            [[false, true], [true, false]] => {
                Ok(Self { left: *right, op: op.swap().ok_or_else(malformed)?, right: *left })
            }
            _ => Err(malformed()),
        }
    }

    fn is_equality(&self) -> bool {
        matches!(self.op, Operator::Eq | Operator::IsNotDistinctFrom)
    }

    /// Whether the partner is the greatest of the values that the inequality admits.
    fn looks_back(&self) -> bool {
        matches!(self.op, Operator::Gt | Operator::GtEq)
    }
}

/// A null of the type of `value`, with its mark.
fn null_like(value: &Expr) -> Result<Expr> {
    let field = node::field_of(value)?;
    let mark = (!field.metadata().is_empty()).then(|| FieldMetadata::from(&*field));
    Ok(Expr::Literal(ScalarValue::try_new_null(field.data_type())?, mark))
}

impl Binder<'_> {
    pub(super) fn asof_join(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        conditions: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let comparisons =
            conditions.iter().map(|test| Comparison::of(test.clone(), [&left, &right]));
        let (equal, others): (Vec<_>, Vec<_>) =
            comparisons.collect::<Result<Vec<_>>>()?.into_iter().partition(Comparison::is_equality);
        let Ok([near]) = <[Comparison; 1]>::try_from(others) else { return Err(malformed()) };
        if !matches!(near.op, Operator::Gt | Operator::GtEq | Operator::Lt | Operator::LtEq) {
            return Err(malformed());
        }
        if self.purpose.is_kept() {
            let is_ascending = !near.looks_back();
            let nearest_first = vec![near.right.sort(is_ascending, !is_ascending)];
            let partner = node::sort(node::filter(right, conditions)?, nearest_first)?;
            return node::join(left, node::limit(partner, 0, Some(1)), kind, Vec::new());
        }
        let right = node::filter(right, vec![near.right.clone().is_not_null()])?;
        let right = shared::repeatable(right, &mut self.names)?;
        let (left, count) = self.count_earlier(left, right.clone(), &equal, &near)?;
        let groups = equal.iter().map(|pair| pair.right.clone()).collect();
        let order = vec![near.right.clone().sort(near.looks_back(), true)];
        let (right, number) =
            node::number_rows(right, "row_number", (groups, order), &mut self.names)?;
        let same = equal.into_iter().map(|pair| binary_expr(pair.left, pair.op, pair.right));
        node::join(left, right, kind, same.chain([count.eq(number)]).collect())
    }

    /// The rows of `left`, and for each how many rows of `right` meet all the comparisons.
    fn count_earlier(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        equal: &[Comparison],
        near: &Comparison,
    ) -> Result<(LogicalPlan, Expr)> {
        let (columns, compared) = (left.schema().columns(), || equal.iter().chain([near]));
        let mut own = node::references(&left);
        let mut other = own.iter().map(null_like).collect::<Result<Vec<_>>>()?;
        own.extend(compared().map(|pair| pair.left.clone()).chain([lit(ScalarValue::Int32(None))]));
        other.extend(compared().map(|pair| pair.right.clone()).chain([lit(1_i32)]));
        let both = self.union_of(vec![(left, own), (right, other)])?;

        let mut values = node::references(&both);
        let mut groups = values.split_off(columns.len());
        let (is_right, time) = (groups.pop().unwrap_or_default(), groups.pop().unwrap_or_default());
        // A row whose time is null comes before all partners. Of equal times, the left comes first
        // only if the inequality is strict.
        let is_strict = matches!(near.op, Operator::Gt | Operator::Lt);
        let order: Vec<SortExpr> =
            vec![time.sort(near.looks_back(), true), is_right.clone().sort(true, is_strict)];
        let (both, count) =
            node::running_count(both, is_right.clone(), (groups, order), &mut self.names)?;
        let restored = |(value, column): (Expr, &Column)| node::named(value, column);
        let kept = values.into_iter().zip(&columns).map(restored).chain([count.clone()]).collect();
        Ok((node::project(node::filter(both, vec![is_right.is_null()])?, kept)?, count))
    }
}
