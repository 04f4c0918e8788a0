//! Running a [`DeltaPlan`]: from the changed rows of tables to the changed rows of a query.

use std::collections::BTreeMap;

use super::{Inputs, MORE, Run};
use crate::catalog::key::Key;
use crate::catalog::row::exact_bytes;
use crate::plan::rows::delta::{Delta, DeltaJoin, DeltaPlan};
use crate::plan::rows::operator::Scan;
use crate::plan::rows::{Attempt, cost};
use crate::table::LayerStack;
use crate::value::Value;

/// The state of each of a plan's tables before and after a change.
#[derive(Default)]
pub(crate) struct ChangedTables {
    pub before: Vec<LayerStack>,
    pub after: Vec<LayerStack>,
    /// For each table, the keys whose rows may differ, each once.
    pub keys: Vec<Vec<Key>>,
}

/// Takes the row at hand, and how often it has come or, if that is negative, gone.
type ChangeSink<'s, 'a> = &'s mut dyn FnMut(&mut Run<'a>, i64) -> Attempt<()>;

/// Gives `sink` each changed row of the plan's query, with its weight. Some may cancel each other.
/// It gives up after `budget` units of work.
pub(crate) fn changes(
    plan: &DeltaPlan,
    (inputs, budget): (Inputs<'_>, u64),
    tables: &ChangedTables,
    sink: &mut dyn FnMut(&mut [Value], i64) -> Attempt<()>,
) -> Attempt<()> {
    let mut run = Run::start(&plan.query, inputs, &tables.after, budget)?;
    let mut row = Vec::with_capacity(plan.query.outputs.len());
    run.changes(&plan.root, tables, &mut |run, weight| {
        row.clear();
        row.extend(plan.query.outputs.iter().map(|output| run.slots[output.slot].clone()));
        run.hold(&row)?;
        sink(&mut row, weight)
    })
}

impl<'a> Run<'a> {
    fn changes(
        &mut self,
        delta: &'a Delta,
        tables: &'a ChangedTables,
        sink: ChangeSink<'_, 'a>,
    ) -> Attempt<()> {
        match delta {
            Delta::Scan(scan) => self.changed_rows(scan, tables, sink),
            Delta::Filter(input, conditions) => self.changes(input, tables, &mut |run, weight| {
                for condition in conditions {
                    if run.test(condition)? != Some(true) {
                        return Ok(());
                    }
                }
                sink(run, weight)
            }),
            Delta::Compute(input, values) => self.changes(input, tables, &mut |run, weight| {
                for (slot, value) in values {
                    run.slots[*slot] = run.value(value)?;
                }
                sink(run, weight)
            }),
            Delta::Union(inputs) => {
                inputs.iter().try_for_each(|input| self.changes(input, tables, sink))
            }
            Delta::Join(join) => {
                self.changes_on_left(join, tables, sink)?;
                self.changes_on_right(join, tables, sink)
            }
        }
    }

    fn changed_rows(
        &mut self,
        scan: &Scan,
        tables: &ChangedTables,
        sink: ChangeSink<'_, 'a>,
    ) -> Attempt<()> {
        for key in &tables.keys[scan.table] {
            self.spend(2 * cost::SEEK)?;
            let old = tables.before[scan.table].get(key, &scan.columns)?;
            let new = tables.after[scan.table].get(key, &scan.columns)?;
            if old == new && old.as_deref().map(exact_bytes) == new.as_deref().map(exact_bytes) {
                continue;
            }
            for (row, weight) in [(old, -1), (new, 1)] {
                let Some(row) = row else { continue };
                self.load_key(scan, key);
                scan.slots.iter().zip(row).for_each(|(&slot, value)| self.slots[slot] = value);
                sink(self, weight)?;
            }
        }
        Ok(())
    }

    /// Does `work` with the tables as they are in `stacks`.
    fn seeing<T>(&mut self, stacks: &'a [LayerStack], work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.stacks, stacks);
        let outcome = work(self);
        self.stacks = outer;
        outcome
    }

    fn changes_on_left(
        &mut self,
        join: &'a DeltaJoin,
        tables: &'a ChangedTables,
        sink: ChangeSink<'_, 'a>,
    ) -> Attempt<()> {
        self.changes(&join.left.changes, tables, &mut |run, weight| {
            let mut is_matched = false;
            let mut with_partner = |run: &mut Self| {
                is_matched = true;
                sink(run, weight).and(MORE)
            };
            let partners = &join.left.partners;
            run.seeing(&tables.before, |run| run.rows(partners, &mut with_partner).map(drop))?;
            if is_matched || !join.keeps_left {
                return Ok(());
            }
            run.slots[join.right.slots.clone()].fill(Value::Null);
            sink(run, weight)
        })
    }

    fn changes_on_right(
        &mut self,
        join: &'a DeltaJoin,
        tables: &'a ChangedTables,
        sink: ChangeSink<'_, 'a>,
    ) -> Attempt<()> {
        // The left rows that have gained or lost a partner, each with how often the left side has it.
        let mut touched = BTreeMap::<Key, (Vec<Value>, i64)>::new();
        self.changes(&join.right.changes, tables, &mut |run, weight| {
            let mut met = BTreeMap::<Key, (Vec<Value>, i64)>::new();
            let mut with_partner = |run: &mut Self| {
                if join.keeps_left {
                    let mut left = run.slots[join.left.slots.clone()].to_vec();
                    // A row must have the same bytes each time that it is met.
                    for slot in join.left.branch_slots.iter().cloned().flatten() {
                        left[slot - join.left.slots.start] = Value::Null;
                    }
                    run.hold(&left)?;
                    met.entry(exact_bytes(&left)).or_insert((left, 0)).1 += 1;
                }
                sink(run, weight).and(MORE)
            };
            let partners = &join.right.partners;
            run.seeing(&tables.after, |run| run.rows(partners, &mut with_partner).map(drop))?;
            touched.extend(met);
            Ok(())
        })?;
        for (left, copies) in touched.into_values() {
            self.slots[join.left.slots.clone()].clone_from_slice(&left);
            let had_any = self.seeing(&tables.before, |run| run.has_rows(&join.left.partners))?;
            let has_any = self.seeing(&tables.after, |run| run.has_rows(&join.left.partners))?;
            if had_any != has_any {
                self.slots[join.right.slots.clone()].fill(Value::Null);
                sink(self, if has_any { -copies } else { copies })?;
            }
        }
        Ok(())
    }
}
