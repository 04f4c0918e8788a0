//! Lowering conditions and subqueries.
//!
//! A subquery is planned where it stands, since all of the outer row is known whenever it runs.

use datafusion::logical_expr::{Expr, Operator as SqlOperator};

use super::scalars::{are_comparable, comparison};
use super::{Lowered, Lowering};
use crate::plan::node;
use crate::plan::placeholder::{self, Kind};
use crate::plan::rows::choose::{Costed, Goal};
use crate::plan::rows::declined::{Attempt, Declined};
use crate::plan::rows::row_plan::{Subquery, SubqueryKind, cost};
use crate::plan::rows::scalar::{Comparison, Function, Scalar};

impl Lowering<'_> {
    /// The conditions that a row must meet for `predicate` to be true.
    pub(super) fn conditions(&mut self, predicate: &Expr) -> Attempt<Vec<Scalar>> {
        let mut conditions = Vec::new();
        for part in node::split(SqlOperator::And, self.with_references(predicate)?) {
            conditions.push(self.repeating(|this| match placeholder::Subquery::of(&part) {
                Some((subquery, args)) if matches!(subquery.kind, Kind::Any(SqlOperator::Eq)) => {
                    this.membership(subquery, args)
                }
                _ => this.expr(&part),
            })?);
        }
        Ok(conditions)
    }

    pub(super) fn subquery(&mut self, expr: &Expr) -> Attempt<Scalar> {
        let (subquery, args) = placeholder::Subquery::of(expr).ok_or(Declined::Unsupported)?;
        self.repeating(|this| {
            let (operands, outer) = this.arguments(subquery, args)?;
            let Lowered { operator, columns } = this.relation(&subquery.rows)?;
            let (kind, goal) = match (subquery.kind, &columns[..]) {
                (Kind::Exists, _) => (SubqueryKind::Exists, Goal::first_row()),
                (Kind::Scalar, [value]) => (SubqueryKind::Value(*value), Goal::default()),
                (Kind::Any(operator), [item]) => {
                    let comparison = comparison(operator).ok_or(Declined::Unsupported)?;
                    (SubqueryKind::Any(comparison, *item), Goal::default())
                }
                _ => return Err(Declined::Unsupported),
            };
            let planned = this.chooser.plan(&operator, Vec::new(), &goal)?;
            Ok(this.add_subquery(kind, planned, &goal, operands, outer))
        })
    }

    /// `operands IN (subquery)`, where null is as good as false.
    ///
    /// A small subquery that stands alone is run once, and its values may then be looked up in the
    /// outer table. Any other becomes `EXISTS`, and looks up the operands in its own.
    fn membership(&mut self, subquery: &placeholder::Subquery, args: &[Expr]) -> Attempt<Scalar> {
        let (operands, mut outer) = self.arguments(subquery, args)?;
        let Lowered { operator, columns } = self.relation(&subquery.rows)?;
        if let ([item], []) = (&columns[..], &outer[..]) {
            match self.chooser.plan(&operator, Vec::new(), &Goal::default()) {
                Ok(planned) if planned.cost <= f64::from(cost::BATCH_START / 2) => {
                    let kind = SubqueryKind::Any(Comparison::Equal, *item);
                    return Ok(self.add_subquery(kind, planned, &Goal::default(), operands, outer));
                }
                Ok(_) | Err(Declined::TooLarge) => {}
                Err(other) => return Err(other),
            }
        }
        let mut matches = Vec::new();
        for (operand, item) in operands.into_iter().zip(columns) {
            operand.visit(&mut |part| {
                if matches!(part, Scalar::Slot(_)) {
                    outer.push(part.clone());
                }
            });
            let pair = vec![Scalar::Slot(item), operand];
            matches.push(Scalar::Call(Function::Compare(Comparison::Equal), pair));
        }
        let planned = self.chooser.plan(&operator, matches, &Goal::first_row())?;
        Ok(self.add_subquery(SubqueryKind::Exists, planned, &Goal::first_row(), Vec::new(), outer))
    }

    /// A subquery's operands, and the slots of outer queries that it reads.
    fn arguments(
        &mut self,
        subquery: &placeholder::Subquery,
        args: &[Expr],
    ) -> Attempt<(Vec<Scalar>, Vec<Scalar>)> {
        let operands = &args[..subquery.operands];
        let items = node::references(&subquery.rows);
        if !operands.is_empty() && !are_comparable(operands.iter().chain(&items)) {
            return Err(Declined::Unsupported);
        }
        let operands = operands.iter().map(|operand| self.compared(operand));
        let operands = operands.collect::<Attempt<_>>()?;
        let outer = node::free_references(&subquery.rows)?;
        Ok((operands, outer.iter().map(|column| self.expr(column)).collect::<Attempt<_>>()?))
    }

    fn add_subquery(
        &mut self,
        kind: SubqueryKind,
        planned: Costed,
        goal: &Goal,
        operands: Vec<Scalar>,
        outer: Vec<Scalar>,
    ) -> Scalar {
        self.chooser.subqueries.push(Subquery {
            kind,
            is_correlated: !outer.is_empty(),
            estimated_rows: planned.rows,
            estimated_cost: planned.cost_for(goal),
            estimated_pairs: planned.pairs,
            root: planned.operator,
        });
        let function = Function::Subquery(self.chooser.subqueries.len() - 1);
        Scalar::Call(function, [operands, outer].concat())
    }
}
