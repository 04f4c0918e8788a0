//! Subqueries inside expressions.

use std::cmp::Ordering;
use std::rc::Rc;

use super::{MORE, Run};
use crate::plan::rows::scalar::{Comparison, Scalar, Slot};
use crate::plan::rows::{Attempt, Declined, Subquery, SubqueryKind};
use crate::value::{Value, order};

/// What one run of a subquery found.
pub(super) enum Outcome {
    Value(Value),
    /// Its values but for nulls, in order, and whether there was a null.
    Items(Vec<Value>, bool),
}

impl<'a> Run<'a> {
    pub(super) fn subquery(&mut self, number: usize, args: &[Scalar]) -> Attempt<Value> {
        match (&*self.outcome(number)?, self.plan.subqueries[number].kind) {
            (Outcome::Value(value), _) => Ok(value.clone()),
            (Outcome::Items(items, has_null), SubqueryKind::Any(comparison, _)) => {
                any(&self.value(&args[0])?, comparison, items, *has_null)
            }
            (Outcome::Items(..), _) => Err(Declined::Unsupported),
        }
    }

    /// The values of a subquery after `IN`, as a list.
    pub(super) fn items(&mut self, number: usize) -> Attempt<Value> {
        match &*self.outcome(number)? {
            Outcome::Items(items, _) => Ok(Value::List(items.clone())),
            Outcome::Value(_) => Err(Declined::Unsupported),
        }
    }

    fn outcome(&mut self, number: usize) -> Attempt<Rc<Outcome>> {
        if let Some(outcome) = &self.outcomes[number] {
            return Ok(outcome.clone());
        }
        let subquery = &self.plan.subqueries[number];
        let outcome = Rc::new(match subquery.kind {
            SubqueryKind::Exists => Outcome::Value(Value::Boolean(self.has_rows(&subquery.root)?)),
            SubqueryKind::Value(slot) => Outcome::Value(self.only_value(subquery, slot)?),
            SubqueryKind::Any(_, slot) => self.all_values(subquery, slot)?,
        });
        if !subquery.is_correlated {
            self.outcomes[number] = Some(outcome.clone());
        }
        Ok(outcome)
    }

    /// A second row is left to the batch executor, which reports it.
    fn only_value(&mut self, subquery: &'a Subquery, slot: Slot) -> Attempt<Value> {
        let mut only = None;
        self.all_rows(&subquery.root, &mut |run| match only.replace(run.slots[slot].clone()) {
            None => MORE,
            Some(_) => Err(Declined::Unsupported),
        })?;
        Ok(only.unwrap_or_default())
    }

    fn all_values(&mut self, subquery: &'a Subquery, slot: Slot) -> Attempt<Outcome> {
        let (mut items, mut has_null) = (Vec::new(), false);
        self.all_rows(&subquery.root, &mut |run| {
            match run.slots[slot].clone() {
                Value::Null => has_null = true,
                item => {
                    run.hold(std::slice::from_ref(&item))?;
                    items.push(item);
                }
            }
            MORE
        })?;
        items.sort_unstable_by(|a, b| order::compare(a, b).unwrap_or(Ordering::Equal));
        Ok(Outcome::Items(items, has_null))
    }
}

/// `operand comparison ANY (items)`, where the items are sorted.
fn any(operand: &Value, comparison: Comparison, items: &[Value], has_null: bool) -> Attempt<Value> {
    let (Some(least), Some(greatest)) = (items.first(), items.last()) else {
        return Ok(if has_null { Value::Null } else { Value::Boolean(false) });
    };
    if operand.is_null() {
        return Ok(Value::Null);
    }
    let order = |item: &Value| order::compare(operand, item).ok_or(Declined::Unsupported);
    let (to_least, to_greatest) = (order(least)?, order(greatest)?);
    let holds = match comparison {
        Comparison::Equal => {
            items.binary_search_by(|item| order(item).map_or(to_least, Ordering::reverse)).is_ok()
        }
        // If any other comparison holds with some item, it holds with one of the ends.
        _ => comparison.holds(to_least) || comparison.holds(to_greatest),
    };
    Ok(if has_null && !holds { Value::Null } else { Value::Boolean(holds) })
}
