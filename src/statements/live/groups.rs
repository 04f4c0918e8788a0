//! The changes of a stage that groups: first to the groups' states, and then to the stage's rows.

use std::cmp::Ordering;
use std::collections::HashMap;

use ahash::RandomState;

use super::bag::{ENTRY_BYTES, removed_twice, sorted};
use super::compiled::CompiledStage;
use super::keys;
use super::totals::{CallState, Total};
use crate::catalog::Table;
use crate::catalog::key::{Direction, Key};
use crate::catalog::row::{exact_bytes, size_of_value};
use crate::error::{Error, Result};
use crate::execute::rows::{self, Inputs};
use crate::interrupt::Pace;
use crate::plan::live::{Call, Grouping};
use crate::plan::rows::operator::AggregateFunction;
use crate::plan::rows::{Declined, RowPlan};
use crate::statements::context::Context;
use crate::table::LayerStack;
use crate::txn::ShardTxn;
use crate::value::{Value, order};

/// A group, or a change to one.
struct Group {
    keys: Vec<Value>,
    rows: i64,
    calls: Vec<CallState>,
}

/// Values by their bytes, each with how often it has come or gone.
type ValueChanges = HashMap<Key, (Value, i64), RandomState>;

pub(super) struct GroupChanges<'a> {
    grouping: &'a Grouping,
    /// With the changes to each counted column.
    groups: HashMap<Key, (Group, Vec<ValueChanges>), RandomState>,
    pub bytes: usize,
}

fn integer(value: &Value) -> i64 {
    if let Value::Integer(number) = value { *number } else { 0 }
}

impl Group {
    fn empty(grouping: &Grouping, keys: &[Value]) -> Self {
        let calls = grouping.calls.iter().map(CallState::empty).collect();
        Self { keys: keys.to_vec(), rows: 0, calls }
    }

    /// From the columns of a row of the table of states.
    fn stored(grouping: &Grouping, mut keys: Vec<Value>) -> Self {
        let mut rest = keys.drain(grouping.keys..);
        let mut next = || rest.next().unwrap_or_default();
        let rows = integer(&next());
        let calls =
            grouping.calls.iter().map(|call| CallState::stored(call, integer(&next()), next()));
        let calls = calls.collect();
        drop(rest);
        Self { keys, rows, calls }
    }

    fn to_row(&self, key: Value) -> Result<Vec<Value>> {
        let mut row = Vec::with_capacity(2 + self.keys.len() + 2 * self.calls.len());
        row.push(key);
        row.extend_from_slice(&self.keys);
        row.push(Value::Integer(self.rows));
        for call in &self.calls {
            row.extend(call.to_values()?);
        }
        Ok(row)
    }
}

impl<'a> GroupChanges<'a> {
    pub fn new(grouping: &'a Grouping) -> Self {
        Self { grouping, groups: HashMap::default(), bytes: 0 }
    }

    /// Has the one group of a query without keys be written, even if it has no row.
    pub fn touch_only_group(&mut self) {
        if self.grouping.keys == 0 {
            self.group(&[]);
        }
    }

    fn group(&mut self, keys: &[Value]) -> &mut (Group, Vec<ValueChanges>) {
        self.groups.entry(keys::shortened(keys::comparable(keys))).or_insert_with(|| {
            let values = keys.iter().map(size_of_value).sum::<usize>();
            self.bytes += ENTRY_BYTES * (2 + self.grouping.calls.len()) + values;
            let counted = vec![ValueChanges::default(); self.grouping.counted.len()];
            (Group::empty(self.grouping, keys), counted)
        })
    }

    /// Takes a row of the stage's input.
    pub fn add(&mut self, row: &[Value], weight: i64) -> Result<()> {
        let (grouping, mut bytes) = (self.grouping, 0);
        let (group, counted) = self.group(&row[..grouping.keys]);
        group.rows += weight;
        for (call, state) in grouping.calls.iter().zip(&mut group.calls) {
            if !call.needs_values() {
                state.add(&row[call.argument], weight)?;
            }
        }
        for (&column, values) in grouping.counted.iter().zip(counted) {
            if !row[column].is_null() {
                let entry =
                    values.entry(keys::comparable(&row[column..=column])).or_insert_with(|| {
                        bytes += ENTRY_BYTES + 2 * size_of_value(&row[column]);
                        (row[column].clone(), 0)
                    });
                entry.1 += weight;
            }
        }
        self.bytes += bytes;
        Ok(())
    }

    /// Takes a row of the input's [summary](crate::plan::live::summary).
    pub fn add_summary(&mut self, row: &[Value], weight: i64) -> Result<()> {
        let (keys, summary) = row.split_at(self.grouping.keys);
        let (group, _) = self.group(keys);
        group.rows += weight * integer(&summary[0]);
        for (state, [count, total]) in group.calls.iter_mut().zip(summary[1..].as_chunks().0) {
            state.count += weight * integer(count);
            state.add_to_total(total, weight)?;
        }
        Ok(())
    }

    /// Changes the groups' states. Their rows are left to [`write_row`].
    pub fn apply(self, txn: &mut ShardTxn) -> Result<()> {
        let (grouping, mut pace) = (self.grouping, Pace::default());
        let (table, states) = (&grouping.states, txn.stack(&grouping.states));
        let values = grouping.values.as_ref().map(|table| (table, txn.stack(table)));
        for (bytes, (change, counted)) in sorted(self.groups) {
            pace.step(16)?;
            let (key_value, key) = keys::stored(&[&bytes]);
            let old = states.get(&key, table.columns())?;
            let mut group = match old {
                Some(row) => Group::stored(grouping, row),
                None => Group::empty(grouping, &change.keys),
            };
            group.rows += change.rows;
            for (state, change) in group.calls.iter_mut().zip(&change.calls) {
                state.merge(change)?;
            }
            if let Some((table, stored)) = &values {
                for (number, changes) in counted.into_iter().enumerate() {
                    let column = CountedColumn { grouping, table, stored, group: &bytes, number };
                    column.apply(changes, &mut group.calls, txn)?;
                }
            }
            match group.rows {
                ..0 => return Err(removed_twice()),
                0 if grouping.keys > 0 => txn.delete(table, &[key_value])?,
                _ => txn.put(table, group.to_row(key_value)?)?,
            }
        }
        Ok(())
    }
}

/// The values that one group has in one counted column.
struct CountedColumn<'a> {
    grouping: &'a Grouping,
    table: &'a Table,
    /// The table before this change.
    stored: &'a LayerStack,
    group: &'a [u8],
    number: usize,
}

impl CountedColumn<'_> {
    fn is_read_by(&self, call: &Call) -> bool {
        call.needs_values() && call.argument == self.grouping.counted[self.number]
    }

    fn tag(&self) -> [u8; 2] {
        (self.number as u16).to_be_bytes()
    }

    fn apply(
        &self,
        changes: ValueChanges,
        states: &mut [CallState],
        txn: &mut ShardTxn,
    ) -> Result<()> {
        let calls = &self.grouping.calls;
        let is_ordered = calls.iter().any(|call| self.is_read_by(call) && call.is_extreme());
        let (mut has_lost_extreme, mut pace) = (false, Pace::default());
        for (bytes, (value, weight)) in
            sorted(changes).into_iter().filter(|(_, (_, weight))| *weight != 0)
        {
            pace.step(16)?;
            let bytes = if is_ordered { bytes } else { keys::shortened(bytes) };
            let (key_value, key) = keys::stored(&[self.group, &self.tag(), &bytes]);
            let mut row = match self.stored.get(&key, &self.table.schema.fields)? {
                Some(row) => row,
                None => self.new_row(key_value, value),
            };
            let (old, value) = (integer(&row[1]), &row[2 + self.number]);
            let presence = i64::from(old + weight > 0) - i64::from(old > 0);
            for (call, state) in calls.iter().zip(&mut *states) {
                if presence != 0 && self.is_read_by(call) {
                    has_lost_extreme |= follow(call, state, value, presence)?;
                }
            }
            row[1] = Value::Integer(old + weight);
            match old + weight {
                ..0 => return Err(removed_twice()),
                0 => txn.delete(self.table, &row[..1])?,
                _ => txn.put(self.table, row)?,
            }
        }
        if has_lost_extreme { self.find_extremes(states, &txn.stack(self.table)) } else { Ok(()) }
    }

    fn new_row(&self, key: Value, value: Value) -> Vec<Value> {
        let mut row = vec![Value::Null; self.table.schema.fields.len()];
        (row[0], row[2 + self.number]) = (key, value);
        row
    }

    fn find_extremes(&self, states: &mut [CallState], now: &LayerStack) -> Result<()> {
        let range = keys::starting_with(&[self.group, &self.tag()]);
        let column = &self.table.columns()[1 + self.number..][..1];
        for (call, state) in self.grouping.calls.iter().zip(states) {
            if self.is_read_by(call) && call.is_extreme() {
                let is_min = call.function == AggregateFunction::Min;
                let direction = if is_min { Direction::Forward } else { Direction::Backward };
                let first = now.cursor(None, &range, direction)?.advance()?;
                let first = first.map(|row| row.values(column)).transpose()?;
                state.total =
                    Total::Extreme(first.and_then(|mut row| row.pop()).unwrap_or_default());
            }
        }
        Ok(())
    }
}

/// Tells a call that its group has gained `value`, or with a `presence` of -1 lost the last of it.
/// Says whether that was its extreme.
fn follow(call: &Call, state: &mut CallState, value: &Value, presence: i64) -> Result<bool> {
    state.add(value, presence)?;
    let Total::Extreme(extreme) = &mut state.total else { return Ok(false) };
    let better =
        if call.function == AggregateFunction::Min { Ordering::Less } else { Ordering::Greater };
    let order = order::compare(value, extreme);
    if presence > 0 && order.is_none_or(|order| order == better) {
        *extreme = value.clone();
    }
    Ok(presence < 0 && order == Some(Ordering::Equal))
}

/// Makes the stage's row for the group with `key` follow from its state. `states` and `rows` are the
/// two tables as they are.
pub(super) fn write_row(
    cx: &Context<'_>,
    (stage, grouping, plan): (&CompiledStage, &Grouping, &RowPlan),
    (states, rows): (&LayerStack, &LayerStack),
    key: &[u8],
    txn: &mut ShardTxn,
) -> Result<()> {
    let mut new = None;
    if let Some(mut state) = states.get(key, &grouping.states.schema.fields)? {
        let key_value = state.remove(0);
        let Group { keys: mut supplied, calls, .. } = Group::stored(grouping, state);
        for (call, state) in grouping.calls.iter().zip(&calls) {
            supplied.push(state.result(call)?);
        }
        let Context { reader, interrupter, .. } = cx;
        let inputs = Inputs { reader, params: &[], supplied: &[supplied], interrupter };
        let mut values = rows::run(plan, inputs).map_err(|declined| match declined {
            Declined::Failed(error) => error,
            _ => Error::unsupported("an expression cannot be computed for a single group"),
        })?;
        new = values.pop().map(|values| stage.row(cx, key_value, values)).transpose()?;
    }
    match (rows.get(key, &stage.table.schema.fields)?, new) {
        (Some(old), Some(new)) if old == new && exact_bytes(&old) == exact_bytes(&new) => Ok(()),
        (_, Some(new)) => txn.put(&stage.table, new),
        (Some(old), None) => txn.delete_showing(&stage.table, old),
        (None, None) => Ok(()),
    }
}
