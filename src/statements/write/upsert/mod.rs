//! `ON CONFLICT`.
//!
//! The new values for a conflicting row come from a query, which is supplied the old row and
//! `excluded`. On the row executor it runs for each conflict. On batches a run is costly, so
//! conflicts that follow each other wait and share one. Many rows that can conflict only on their
//! keys stay [`in_columns`].

mod in_columns;

use std::collections::HashSet;

use super::value_of;
use super::writer::Writer;
use crate::catalog::Table;
use crate::catalog::key::Key;
use crate::error::{Error, Result};
use crate::plan::statement::OnConflict;
use crate::statements::context::Context;
use crate::statements::run::Queries;
use crate::txn::{OnKey, describe, find_equal, key_of};
use crate::value::Value;

const MAX_WAITING: usize = 8192;

pub(super) struct Upserter<'a> {
    cx: &'a Context<'a>,
    queries: &'a Queries<'a>,
    clause: &'a OnConflict,
    /// The old rows whose updates wait, their keys, and the query's input for each.
    old_rows: Vec<Vec<Value>>,
    keys: HashSet<Key>,
    inputs: Vec<Vec<Value>>,
}

impl<'a> Upserter<'a> {
    pub fn new(cx: &'a Context<'a>, queries: &'a Queries<'a>, clause: &'a OnConflict) -> Self {
        Self { cx, queries, clause, old_rows: Vec::new(), keys: HashSet::new(), inputs: Vec::new() }
    }

    pub fn upsert(
        &mut self,
        writer: &mut Writer<'_>,
        row: Vec<Value>,
        on_key: OnKey,
    ) -> Result<()> {
        let table = writer.table;
        let mut old = self.conflicting_row(writer, &row)?;
        // A waiting update may change what this row conflicts with.
        if !self.keys.is_empty()
            && old.as_ref().is_none_or(|old| self.keys.contains(&key_of(table, old)))
        {
            self.flush(writer)?;
            old = self.conflicting_row(writer, &row)?;
        }
        let Some(old) = old else {
            if self.clause.update.is_some() {
                writer.touch(&key_of(table, &row));
            }
            return writer.insert(row, on_key);
        };
        let Some((query, _)) = &self.clause.update else { return Ok(()) };
        let visible = table.schema.visible();
        self.inputs.push([&old[visible.clone()], &row[visible]].concat());
        let waits = !writer.has_triggers()
            && !self.queries.is_on_rows(*query)
            && self.inputs.len() < MAX_WAITING;
        if waits {
            self.keys.insert(key_of(table, &old));
        }
        self.old_rows.push(old);
        if waits { Ok(()) } else { self.flush(writer) }
    }

    /// Carries out the updates that wait.
    pub fn flush(&mut self, writer: &mut Writer<'_>) -> Result<()> {
        let (Some((query, set)), false) = (&self.clause.update, self.inputs.is_empty()) else {
            return Ok(());
        };
        let table = writer.table;
        for (position, mut computed) in self.queries.evaluate(*query, &self.inputs)? {
            let old = std::mem::take(&mut self.old_rows[position]);
            if !writer.touch(&key_of(table, &old)) {
                return Err(written_twice(table, &old));
            }
            let changes =
                set.iter().map(|(i, cell)| (*i, value_of(self.cx.params, cell, &mut computed)));
            writer.update(old, changes)?;
        }
        self.old_rows.clear();
        self.keys.clear();
        self.inputs.clear();
        Ok(())
    }

    /// The live row that `row` conflicts with, if any.
    fn conflicting_row(
        &self,
        writer: &mut Writer<'_>,
        row: &[Value],
    ) -> Result<Option<Vec<Value>>> {
        let (table, stack) = (writer.table, writer.rows_beside(row)?);
        for (index, fields) in &self.clause.arbiters {
            let positions = fields.iter().filter_map(|field| table.schema.position(field.id));
            let values: Vec<_> = positions.map(|position| row[position].clone()).collect();
            let reads = writer.txn.home.reads();
            if let Some((_, found)) =
                find_equal(&stack, table, (index, fields), &values, reads)?.first()
            {
                return found.values(&table.schema.fields).map(Some);
            }
        }
        Ok(None)
    }
}

fn written_twice(table: &Table, old: &[Value]) -> Error {
    let row = describe(table.columns(), &old[table.schema.visible()]);
    Error::written_twice(format!(
        "ON CONFLICT DO UPDATE would write {row} in \"{}\" twice",
        table.name
    ))
}
