//! Writing a table that has triggers. As in SQLite, each row is finished before the next begins:
//!
//! ```text
//! BEFORE triggers -> checks of the row -> the write -> foreign keys' actions -> AFTER triggers
//! ```
//!
//! `UNIQUE` and foreign keys are still checked only once the outermost statement ends. For a view,
//! its `INSTEAD OF` triggers are all that runs.

use super::{Writer, take_actions};
use crate::catalog::Timing;
use crate::error::Result;
use crate::statements::write::triggers::{RowChange, Verdict};
use crate::txn::{Cascade, KeyMoves, OnKey, key_of};
use crate::value::Value;

impl Writer<'_> {
    pub fn has_triggers(&self) -> bool {
        self.triggers.is_some()
    }

    fn fire(&mut self, timing: Timing, change: RowChange<'_>) -> Result<Verdict> {
        let Some(triggers) = &self.triggers else { return Ok(Verdict::Proceed) };
        triggers.fire(self.cx, self.txn, self.table, (timing, change))
    }

    /// Runs the triggers that come before `change`, and says whether the table is still to be written.
    fn may_write(&mut self, change: RowChange<'_>, row: &[Value]) -> Result<bool> {
        if !self.table.is_view() {
            return Ok(self.fire(Timing::Before, change)? == Verdict::Proceed);
        }
        if self.fire(Timing::InsteadOf, change)? == Verdict::Proceed {
            self.record(row)?;
        }
        Ok(false)
    }

    /// Runs the triggers that come before an insert, and says whether that goes on. They run even
    /// if `row` then turns out to conflict.
    pub fn may_insert(&mut self, row: &[Value]) -> Result<bool> {
        Ok(!self.has_triggers() || self.may_write(RowChange::Insert { new: row }, row)?)
    }

    /// The row that now has the key of `row`, if any has. Triggers may have changed or deleted it.
    pub fn present(&mut self, row: &[Value]) -> Result<Option<Vec<Value>>> {
        if self.table.is_view() {
            return Ok(Some(row.to_vec()));
        }
        if self.table.schema.key.iter().any(|&at| row[at].is_null()) {
            return Ok(None);
        }
        self.rows_beside(row)?.get(&key_of(self.table, row), &self.table.schema.fields)
    }

    /// Carries out `change`, which leaves `row` or deletes it, with all that follows from it.
    fn apply(&mut self, change: RowChange<'_>, row: &[Value]) -> Result<()> {
        let (table, mut moves) = (self.table, KeyMoves::new());
        let is_parent = self.txn.catalog().references_to(table.id).next().is_some();
        let start = is_parent.then(|| self.txn.savepoint());
        self.record(row)?;
        match change {
            RowChange::Delete { .. } => self.txn.home.delete(table, &self.key_values(row))?,
            RowChange::Update { old, .. } if key_of(table, old) != key_of(table, row) => {
                if self.clashes(row)? {
                    return Err(self.duplicate_key(row));
                }
                self.txn.home.delete(table, &self.key_values(old))?;
                moves.insert((table.storage, key_of(table, old)), key_of(table, row));
                self.put(row.to_vec())?;
            }
            _ => self.put(row.to_vec())?,
        }
        if let Some(start) = start {
            take_actions(self.cx, self.txn, &start, moves)?;
        }
        self.fire(Timing::After, change).map(drop)
    }

    pub(super) fn insert_with_triggers(&mut self, row: Vec<Value>, on_key: OnKey) -> Result<()> {
        match self.present(&row)? {
            Some(_) if on_key == OnKey::Fail => {
                self.rules.check(self.cx, &row)?;
                Err(self.duplicate_key(&row))
            }
            Some(old) if !self.replaces_as_insert => {
                self.update_with_triggers(old, row.into_iter().enumerate().collect())
            }
            _ => {
                self.rules.check(self.cx, &row)?;
                self.apply(RowChange::Insert { new: &row }, &row)
            }
        }
    }

    /// `old` is the row as it is now, and `changes` have the types of their fields.
    pub(super) fn update_with_triggers(
        &mut self,
        old: Vec<Value>,
        changes: Vec<(usize, Value)>,
    ) -> Result<()> {
        let assigned = &Vec::from_iter(changes.iter().map(|(position, _)| *position));
        let changed = |writer: &Self, mut row: Vec<Value>| {
            changes.iter().for_each(|(position, value)| row[*position] = value.clone());
            writer.rules.complete(writer.cx, &mut row, &|at| assigned.contains(&at)).map(|()| row)
        };
        let mut new = changed(self, old.clone())?;
        if !self.may_write(RowChange::Update { old: &old, new: &new, assigned }, &new)? {
            return Ok(());
        }
        match self.present(&old)? {
            None => return Ok(()),
            Some(present) if present != old => new = changed(self, present)?,
            Some(_) => {}
        }
        self.rules.check(self.cx, &new)?;
        self.apply(RowChange::Update { old: &old, new: &new, assigned }, &new)
    }

    pub(super) fn delete_with_triggers(&mut self, row: &[Value]) -> Result<()> {
        let Some(old) = self.present(row)? else { return Ok(()) };
        let change = RowChange::Delete { old: &old };
        if self.may_write(change, &old)? && self.is_taken(&old)? {
            self.apply(change, &old)?;
        }
        Ok(())
    }

    /// Does to a row of the table what a foreign key's action asks for.
    pub(super) fn cascade(&mut self, cascade: Cascade) -> Result<()> {
        let found = self.txn.home.stack(self.table).get(&cascade.key, &self.table.schema.fields)?;
        match (found, cascade.changes) {
            (None, _) => Ok(()),
            (Some(row), None) => self.delete(&row),
            (Some(row), Some(changes)) => self.update(row, changes),
        }
    }
}
