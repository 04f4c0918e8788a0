//! What foreign keys do when a parent row goes or changes: cascade, set null or the default, or
//! restrict.
//!
//! Actions run in rounds. Each looks at the parent rows that the round before wrote and writes to
//! their children, until a round writes nothing. Only then are the constraints checked.
//!
//! A child that has triggers is not written here. The caller gets a [`Cascade`] for each of its rows.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Txn;
use super::savepoint::SavepointState;
use super::shard_txn::{ConstraintChecker, ForeignKeyCheck, Uncommitted, duplicate, key_of};
use crate::catalog::key::{Key, KeyKind};
use crate::catalog::{Action, ObjectId, StorageId, Table};
use crate::error::Result;
use crate::shard::Interrupt;
use crate::value::Value;
use crate::value::cast::{Cast, cast_value};

/// The new key of each row that an update moved, by its old key. Without this, a foreign key would
/// take such a row for deleted.
pub(crate) type KeyMoves = HashMap<(StorageId, Key), Key>;

/// Finishes a row that an action has changed: gives the fields at some positions their defaults,
/// computes its generated columns, and runs its table's `CHECK`s.
type FinishRow<'a> = &'a dyn Fn(&mut Txn, &Arc<Table>, &mut [Value], &[usize]) -> Result<()>;

/// The new values of the columns of a foreign key, or `None` for their defaults.
type Edit = Option<Vec<Value>>;

/// What an action asks to be done to one row of a table that has triggers.
pub(crate) struct Cascade {
    pub table: ObjectId,
    pub key: Key,
    /// The positions to set, each to a value or to its default. `None` deletes the row.
    pub changes: Option<Vec<(usize, Option<Value>)>>,
}

impl Txn {
    /// Runs the actions of foreign keys for all that was written since `start`, and gives those
    /// that are left to the caller.
    pub fn take_actions(
        &mut self,
        start: &SavepointState,
        mut moves: KeyMoves,
        finish_row: FinishRow<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<Vec<Cascade>> {
        let mut left = Vec::new();
        // Only tables of the home shard can have foreign keys.
        let mut before = Cow::Borrowed(&start.home);
        while !self.home.foreign_keys.are_off
            && self
                .home
                .checker(&before, interrupt)
                .written_tables()
                .any(|t| self.catalog().references_to(t.id).next().is_some())
        {
            let (catalog, snapshot) = (self.catalog().clone(), self.home.snapshot.clone());
            let (after, mut next_moves) = (self.home.uncommitted.clone(), KeyMoves::new());
            let reads = self.home.reads.clone();
            let checker = ConstraintChecker {
                snapshot: &snapshot,
                catalog: &catalog,
                before: &before,
                after: &after,
                reads: reads.as_deref(),
                memory_bytes: self.home.shard.tuning().sort_bytes(),
                interrupt,
            };
            for (child, key) in
                checker.written_tables().flat_map(|parent| catalog.references_to(parent.id))
            {
                if (key.on_delete, key.on_update) == (Action::None, Action::None) {
                    continue;
                }
                let link = ForeignKeyCheck::new(&checker, child, key)?;
                let edits = self.act(&checker, &link, &moves, &mut left)?;
                let positions = child.positions(&key.fields)?;
                if child.triggers.is_empty() {
                    self.edit_children(child, &positions, edits, finish_row, &mut next_moves)?;
                    continue;
                }
                for (key, values) in BTreeMap::from_iter(edits) {
                    let mut values = values.into_iter().flatten();
                    let changes = positions.iter().map(|&at| (at, values.next())).collect();
                    left.push(Cascade { table: child.id, key, changes: Some(changes) });
                }
            }
            (before, moves) = (Cow::Owned(after), next_moves);
        }
        Ok(left)
    }

    /// Checks `UNIQUE` and foreign keys, for a statement that began at `start`.
    pub fn check_statement(&self, start: &SavepointState, interrupt: Interrupt<'_>) -> Result<()> {
        for (i, member) in self.members.iter().enumerate() {
            let nothing = Uncommitted::empty(member.catalog().clone());
            let start = start.members.get(i).map_or(&nothing, |(_, uncommitted)| &**uncommitted);
            member.check_statement(start, interrupt)?;
        }
        self.home.check_statement(&start.home, interrupt)
    }

    /// Takes a foreign key's action: deletes the children that must go, and gives the new values of
    /// those whose columns must change.
    fn act(
        &mut self,
        checker: &ConstraintChecker<'_>,
        link: &ForeignKeyCheck<'_>,
        moves: &KeyMoves,
        left: &mut Vec<Cascade>,
    ) -> Result<HashMap<Key, Edit>> {
        let before = checker.before.stack(checker.snapshot, link.parent.storage);
        let key_fields: Vec<_> = link.child.schema.key_fields().cloned().collect();
        let mut edits = HashMap::new();
        checker.visit_written_keys(link.parent, |key| {
            let Some(old) = before.get(key, &link.parent_fields)? else { return Ok(()) };
            let moved = moves.get(&(link.parent.storage, Key::from_slice(key)));
            let new = link.parents.get(moved.map_or(key, |key| key), &link.parent_fields)?;
            if new
                .as_ref()
                .is_some_and(|new| KeyKind::Entry.encode(new) == KeyKind::Entry.encode(&old))
            {
                return Ok(());
            }
            let values = match (new, link.key.on_update, link.key.on_delete) {
                (Some(_), Action::None, _) | (None, _, Action::None) => return Ok(()),
                // Unlike the default, RESTRICT does not wait for the commit.
                (Some(_), Action::Restrict, _) | (None, _, Action::Restrict) => {
                    return if link.key.deferrable { link.forbid_orphans(&old) } else { Ok(()) };
                }
                (Some(_), Action::SetNull, _) | (None, _, Action::SetNull) => {
                    Some(vec![Value::Null; old.len()])
                }
                (Some(_), Action::SetDefault, _) | (None, _, Action::SetDefault) => None,
                (Some(new), Action::Cascade, _) => Some(new),
                (None, _, Action::Cascade) if !link.child.triggers.is_empty() => {
                    let deletion = |(key, _)| Cascade { table: link.child.id, key, changes: None };
                    left.extend(
                        BTreeMap::from_iter(link.children_of(&old)?).into_iter().map(deletion),
                    );
                    return Ok(());
                }
                (None, _, Action::Cascade) => {
                    let mut children = link.children_of(&old)?.into_iter();
                    return children.try_for_each(|(_, row)| {
                        self.home.delete(link.child, &row.values(&key_fields)?)
                    });
                }
            };
            edits.extend(link.children_of(&old)?.into_iter().map(|(key, _)| (key, values.clone())));
            Ok(())
        })?;
        Ok(edits)
    }

    fn edit_children(
        &mut self,
        table: &Arc<Table>,
        positions: &[usize],
        edits: HashMap<Key, Edit>,
        finish_row: FinishRow<'_>,
        moves: &mut KeyMoves,
    ) -> Result<()> {
        let (stack, mut moved) = (self.home.stack(table), Vec::new());
        let key_values =
            |row: &[Value]| table.schema.key.iter().map(|&i| row[i].clone()).collect::<Vec<_>>();
        for (key, values) in edits {
            // Another foreign key may have deleted it, or moved it, in this round.
            let key = moves.get(&(table.storage, key.clone())).cloned().unwrap_or(key);
            let Some(mut row) = stack.get(&key, &table.schema.fields)? else { continue };
            let old_key = key_values(&row);
            let defaulted = if values.is_none() { positions } else { &[] };
            for (&i, value) in positions.iter().zip(values.into_iter().flatten()) {
                row[i] = cast_value(value, &table.schema.fields[i].ty, Cast::Assignment)?;
            }
            finish_row(self, table, &mut row, defaulted)?;
            if key_of(table, &row) == key {
                self.home.put(table, row)?;
            } else {
                self.home.delete(table, &old_key)?;
                moved.push((key, row));
            }
        }
        for (old_key, row) in moved {
            let key = key_of(table, &row);
            if self.home.stack(table).find(&key)?.is_some() {
                return Err(duplicate(
                    table,
                    &table.key_name,
                    &table.schema.key_ids(),
                    &key_values(&row),
                ));
            }
            moves.insert((table.storage, old_key), key);
            self.home.put(table, row)?;
        }
        Ok(())
    }
}
