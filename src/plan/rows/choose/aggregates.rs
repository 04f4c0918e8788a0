//! Aggregates, and `min` and `max` from the ends of a key or an index.

use super::{Chooser, Costed, Goal};
use crate::plan::rows::declined::{Attempt, Declined};
use crate::plan::rows::operator::{
    AggregateCall, AggregateFunction, JoinKind, Operator, SortKey, Step,
};
use crate::plan::rows::scalar::{Scalar, Slot};
use crate::value::Value;

impl Chooser<'_> {
    pub(super) fn aggregate(
        &mut self,
        node: &Operator,
        (input, keys, calls): (&Operator, &[Slot], &[AggregateCall]),
        conditions: Vec<Scalar>,
        goal: &Goal,
    ) -> Attempt<Costed> {
        // A condition on the keys alone can be tested before grouping. With no keys there is a row
        // even for no input, so none can.
        let reads_result = |condition: &Scalar| {
            calls.iter().any(|call| condition.reads(&(call.result..call.result + 1)))
        };
        let (late, early) =
            conditions.into_iter().partition(|c: &Scalar| keys.is_empty() || reads_result(c));
        let from_ends = if keys.is_empty() { self.read_ends(node, input, calls)? } else { None };
        let mut planned = match from_ends {
            Some(planned) => planned,
            None => {
                let mut input = self.plan(input, early, &Goal::default())?;
                calls.iter().for_each(|call| self.charge(&mut input, &call.argument));
                input.cost += input.rows * (keys.len() as f64 + calls.len() as f64 / 4.0);
                input.rows = if keys.is_empty() { 1.0 } else { input.rows.powf(0.7) };
                input.under(node, |input| Step::Aggregate(input, keys.to_vec(), calls.to_vec()))
            }
        };
        planned.startup = planned.cost;
        planned.is_ordered = goal.order.is_empty() || keys.is_empty();
        Ok(self.filter(planned, late))
    }

    /// If each call is a `min` or `max` that the first row in some order decides, a plan that reads
    /// just those rows.
    fn read_ends(
        &mut self,
        node: &Operator,
        input: &Operator,
        calls: &[AggregateCall],
    ) -> Attempt<Option<Costed>> {
        let mut all: Option<Costed> = None;
        for call in calls {
            let Some(end) = self.read_end(input, call)? else { return Ok(None) };
            all = Some(match all {
                None => end,
                Some(others) => {
                    let (cost, pairs) = (others.cost + end.cost, others.pairs + end.pairs);
                    let end = Box::new(end.operator);
                    let both =
                        others.under(node, |others| Step::Join(JoinKind::Inner, others, end));
                    Costed { cost, pairs, ..both }
                }
            });
        }
        if let Some(all) = &mut all {
            all.operator.slots = node.slots.clone();
        }
        Ok(all)
    }

    fn read_end(&mut self, input: &Operator, call: &AggregateCall) -> Attempt<Option<Costed>> {
        let (AggregateFunction::Min | AggregateFunction::Max, Scalar::Slot(slot), None) =
            (call.function, &call.argument, &call.filter)
        else {
            return Ok(None);
        };
        if !input.slots.contains(slot) {
            return Ok(None);
        }
        let is_descending = call.function == AggregateFunction::Max;
        let key = SortKey { slot: *slot, is_descending, nulls_first: is_descending };
        let goal = Goal { order: vec![key], limit: Some(1.0) };
        let ordered = match self.plan(input, vec![call.argument.clone().not_null()], &goal) {
            Err(Declined::TooLarge) => return Ok(None),
            Ok(planned) if !planned.is_ordered => return Ok(None),
            planned => planned?,
        };
        let cost = ordered.cost_for(&goal);
        let (skip, fetch) = (Scalar::Constant(Value::Null), Scalar::Constant(Value::Integer(1)));
        let first = ordered.under(input, |input| Step::Limit { input, skip, fetch });
        let mut end =
            first.under(input, |first| Step::Aggregate(first, Vec::new(), vec![call.clone()]));
        end.operator.slots = call.result..call.result + 1;
        Ok(Some(Costed { rows: 1.0, cost, ..end }))
    }
}
