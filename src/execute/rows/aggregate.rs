//! Grouping rows, with `count`, `sum`, `avg`, `min` and `max`.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use ahash::RandomState;

use super::evaluate::compare;
use super::{Flow, MORE, Run, Sink};
use crate::catalog::key::{Key, KeyKind};
use crate::functions::arithmetic::{self, apply_to_values};
use crate::plan::rows::operator::{AggregateCall, AggregateFunction, Operator};
use crate::plan::rows::scalar::Slot;
use crate::plan::rows::{Attempt, Declined, cost};
use crate::value::cast::{Cast, cast_value};
use crate::value::order::{as_decimal, as_float};
use crate::value::{Decimal, Value};

struct Group {
    keys: Vec<Value>,
    states: Vec<State>,
}

/// What one call has seen of one group.
#[derive(Default)]
struct State {
    /// How many values were not null.
    count: i64,
    /// Their total or their extreme. A total is a decimal or a double.
    value: Value,
    /// For `DISTINCT`, those values.
    seen: Option<HashSet<Key, RandomState>>,
}

impl<'a> Run<'a> {
    /// Groups come in the order of their first rows.
    pub(super) fn aggregate(
        &mut self,
        input: &'a Operator,
        keys: &[Slot],
        calls: &[AggregateCall],
        sink: Sink<'_, 'a>,
    ) -> Attempt<Flow> {
        let new_group =
            |keys| Group { keys, states: calls.iter().map(|_| State::default()).collect() };
        // With no keys there is one group, even of no rows.
        let mut groups = Vec::from_iter(keys.is_empty().then(|| new_group(Vec::new())));
        let mut numbers = HashMap::<Key, usize, RandomState>::default();
        let mut number = 0;
        self.all_rows(input, &mut |run| {
            if !keys.is_empty() {
                run.spend(cost::ROW)?;
            }
            let values = || keys.iter().map(|&key| &run.slots[key]);
            // The rows of a group often come together, as those of a join for one outer row do.
            if !groups.get(number).is_some_and(|last| values().eq(&last.keys)) {
                number = *numbers.entry(KeyKind::Entry.encode(values())).or_insert(groups.len());
                if number == groups.len() {
                    groups.push(new_group(values().cloned().collect()));
                    run.hold(&groups[number].keys)?;
                }
            }
            for (call, state) in calls.iter().zip(&mut groups[number].states) {
                run.accumulate(call, state)?;
            }
            MORE
        })?;
        for group in groups {
            keys.iter().zip(group.keys).for_each(|(&slot, value)| self.slots[slot] = value);
            for (call, state) in calls.iter().zip(group.states) {
                self.slots[call.result] = result(call, state)?;
            }
            emit!(sink(self));
        }
        MORE
    }

    fn accumulate(&mut self, call: &AggregateCall, state: &mut State) -> Attempt<()> {
        if let Some(filter) = &call.filter
            && self.test(filter)? != Some(true)
        {
            return Ok(());
        }
        let value = self.value(&call.argument)?;
        if value.is_null() {
            return Ok(());
        }
        if call.is_distinct {
            if !state.seen.get_or_insert_default().insert(KeyKind::Primary.encode([&value])) {
                return Ok(());
            }
            self.hold(std::slice::from_ref(&value))?;
        }
        state.count += 1;
        let better = match call.function {
            AggregateFunction::Count => return Ok(()),
            AggregateFunction::Sum | AggregateFunction::Avg => {
                state.value = add(&state.value, &value).ok_or(Declined::Unsupported)?;
                return Ok(());
            }
            AggregateFunction::Min => Ordering::Less,
            AggregateFunction::Max => Ordering::Greater,
        };
        if compare(&value, &state.value)?.is_none_or(|order| order == better) {
            state.value = value;
        }
        Ok(())
    }
}

/// `None` on overflow, and for floats that are not finite, which are left to the batch executor.
fn add(total: &Value, number: &Value) -> Option<Value> {
    if let Some(float) = as_float(number) {
        let sum = as_float(total).unwrap_or(0.0) + float;
        return sum.is_finite().then_some(Value::Double(sum));
    }
    let number = as_decimal(number)?;
    let total = as_decimal(total).unwrap_or(Decimal { digits: 0, ..number });
    let digits = total.digits.checked_add(number.digits).filter(|_| total.scale == number.scale)?;
    Some(Value::Decimal(Decimal { digits, ..total }))
}

fn result(call: &AggregateCall, state: State) -> Attempt<Value> {
    let count = Value::Integer(state.count);
    Ok(match call.function {
        AggregateFunction::Count => count,
        AggregateFunction::Min | AggregateFunction::Max => state.value,
        AggregateFunction::Sum => cast_value(state.value, &call.ty, Cast::Explicit)?,
        AggregateFunction::Avg => {
            apply_to_values(&state.value, arithmetic::Operator::Divide, &count, &call.ty)?
        }
    })
}
