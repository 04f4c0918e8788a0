//! One statement's writes to one table, from rows of values to upserts and tombstones.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use smallvec::SmallVec;

use super::rules::{Rules, fit, fit_array};
use crate::catalog::key::Key;
use crate::catalog::{Lifetime, Table};
use crate::error::{Error, Result};
use crate::plan::bind::write::{is_identity, require_writable};
use crate::plan::statement::OnKey;
use crate::statements::context::Context;
use crate::syntax::parse::Overriding;
use crate::table::LayerStack;
use crate::txn::{
    KeyMoves, SavepointState, Txn, WriteSet, check_not_null, describe, duplicate, key_of,
};
use crate::value::Value;
use crate::value::array::value_at;

/// What an insert does about a row that has its key: as the table's option says, or else the setting.
pub(crate) fn usual_on_key(cx: &Context<'_>, table: &Table) -> OnKey {
    if table.replaces.unwrap_or(cx.settings().replaces) { OnKey::Replace } else { OnKey::Fail }
}

pub(crate) struct Writer<'a> {
    cx: &'a Context<'a>,
    pub txn: &'a mut Txn,
    pub table: &'a Arc<Table>,
    pub rules: Arc<Rules>,
    count: u64,
    /// The visible columns of the rows written, if `RETURNING` wants them.
    pub returned: Option<Vec<Vec<Value>>>,
    /// Rows that go in last, once every key that the statement vacates is free: those whose key an
    /// update changed, and those that a `MERGE` inserts under a key that is still taken.
    postponed: WriteSet,
    /// A key in the shard that holds the files of those rows, if they outgrow memory.
    postponed_beside: Option<Vec<Value>>,
    moves: KeyMoves,
    /// The keys of rows that must not be written twice.
    pub(super) touched: HashSet<Key>,
    /// Whether other parts of the statement write the same table.
    pub(super) is_one_of_several: bool,
    /// The values of other tables that `RETURNING` gets with the row at hand.
    pub(super) carried: Vec<Value>,
    pub(super) overriding: Option<Overriding>,
}

impl<'a> Writer<'a> {
    pub fn new(cx: &'a Context<'a>, txn: &'a mut Txn, table: &'a Arc<Table>) -> Result<Self> {
        if Lifetime::of(table.id) != txn.lifetime() {
            return Err(Error::unsupported(format!(
                "one statement cannot write both temporary and permanent tables, such as \"{}\"",
                table.name
            )));
        }
        let rules = Rules::of(cx, txn, table)?;
        Ok(Self {
            cx,
            txn,
            table,
            rules,
            count: 0,
            returned: None,
            postponed: WriteSet::default(),
            moves: KeyMoves::new(),
            postponed_beside: None,
            touched: HashSet::new(),
            is_one_of_several: false,
            carried: Vec::new(),
            overriding: None,
        })
    }

    /// Says whether this is the first time that the statement touches the row with `key`.
    pub fn touch(&mut self, key: Key) -> bool {
        self.touched.insert(key)
    }

    fn key_values(&self, row: &[Value]) -> Vec<Value> {
        self.table.schema.key.iter().map(|&i| row[i].clone()).collect()
    }

    fn duplicate_key(&self, row: &[Value]) -> Error {
        duplicate(
            self.table,
            &self.table.key_name,
            &self.table.schema.key_ids(),
            &self.key_values(row),
        )
    }

    fn record(&mut self, row: &[Value]) -> Result<()> {
        self.count += 1;
        if let Some(rows) = &mut self.returned {
            rows.push([&row[self.table.schema.visible()], &self.carried].concat());
        }
        if self.count.is_multiple_of(256) { self.cx.check() } else { Ok(()) }
    }

    /// The field at `position`, from a statement's value or, if that is `None`, from its default.
    fn value_for(&mut self, position: usize, given: Option<Value>) -> Result<Value> {
        match given {
            Some(value) => fit(self.cx, self.table, &self.table.schema.fields[position], value),
            None => self.rules.default(self.cx, self.txn, position),
        }
    }

    /// A whole row to insert, from the values that a statement gives some positions. Also says
    /// whether a default drew a key that another row may have, which must then not be replaced.
    pub fn complete(
        &mut self,
        given: impl IntoIterator<Item = (usize, Option<Value>)>,
    ) -> Result<(Vec<Value>, bool)> {
        let mut values = vec![None; self.table.schema.fields.len()];
        given.into_iter().for_each(|(position, value)| values[position] = value);
        let (mut row, mut may_have_taken_key) = (Vec::with_capacity(values.len()), false);
        for (position, mut value) in values.into_iter().enumerate() {
            let overriding = self.overriding.filter(|_| is_identity(self.table, position));
            value.take_if(|_| overriding == Some(Overriding::User));
            match value {
                Some(_) if overriding.is_some() => {}
                Some(_) => require_writable(self.table, position)?,
                None => may_have_taken_key |= self.rules.may_draw_taken_key(position),
            }
            row.push(self.value_for(position, value)?);
        }
        self.rules.complete(self.cx, &mut row, &|_| true)?;
        Ok((row, may_have_taken_key))
    }

    /// Inserts a whole row for a `MERGE`. A row that has its key is one that `ON` did not match, so
    /// that is an error unless the statement also deletes or moves that row.
    pub fn insert_unmatched(&mut self, row: Vec<Value>) -> Result<()> {
        self.rules.check(self.cx, &row)?;
        self.record(&row)?;
        if self.clashes(&row)? { self.postpone(row) } else { self.put(row) }
    }

    /// Inserts a whole row.
    pub fn insert(&mut self, row: Vec<Value>, on_key: OnKey) -> Result<()> {
        self.rules.check(self.cx, &row)?;
        if on_key == OnKey::Fail && self.clashes(&row)? {
            return Err(self.duplicate_key(&row));
        }
        self.record(&row)?;
        self.put(row)
    }

    fn put(&mut self, row: Vec<Value>) -> Result<()> {
        self.txn.for_row(self.table, &row)?.put(self.table, row)
    }

    /// The rows as they are now, in the shard that `row` belongs to.
    pub fn rows_beside(&mut self, row: &[Value]) -> Result<LayerStack> {
        Ok(self.txn.for_row(self.table, row)?.stack(self.table))
    }

    /// Whether a new row has the key of a live one. A null key is reported when the row is stored.
    fn clashes(&mut self, row: &[Value]) -> Result<bool> {
        let schema = &self.table.schema;
        let has_key = !schema.has_row_id() && schema.key.iter().all(|&i| !row[i].is_null());
        Ok(has_key && self.is_taken(row)?)
    }

    fn is_taken(&mut self, row: &[Value]) -> Result<bool> {
        Ok(self.rows_beside(row)?.find(&key_of(self.table, row))?.is_some())
    }

    /// Inserts batches that give the fields at `positions`. The others take their defaults.
    pub fn insert_batches(
        &mut self,
        positions: &[usize],
        mut on_key: OnKey,
        next: &mut dyn FnMut() -> Result<Option<Vec<ArrayRef>>>,
    ) -> Result<()> {
        let (cx, table, rules) = (self.cx, self.table, self.rules.clone());
        let fields = &table.schema.fields;
        let omitted: Vec<_> = (0..fields.len()).filter(|i| !positions.contains(i)).collect();
        let mut complete = |txn: &mut Txn| -> Result<Option<Vec<ArrayRef>>> {
            cx.check()?;
            let Some(given) = next()? else { return Ok(None) };
            let rows = given.first().map_or(0, |column| column.len());
            let fit = |(&i, column)| fit_array(cx, table, &fields[i], column);
            let mut columns = positions.iter().zip(&given).map(fit).collect::<Result<Vec<_>>>()?;
            columns.extend(rules.defaults(cx, txn, &omitted, rows)?);
            let mut placed: Vec<_> = positions.iter().chain(&omitted).zip(columns).collect();
            placed.sort_by_key(|(position, _)| **position);
            let mut columns: Vec<_> = placed.into_iter().map(|(_, column)| column).collect();
            rules.complete_columns(cx, &mut columns)?;
            Ok(Some(columns))
        };
        if omitted.iter().any(|&i| rules.may_draw_taken_key(i)) {
            on_key = OnKey::Fail;
        }
        if (on_key == OnKey::Replace || table.schema.has_row_id()) && self.returned.is_none() {
            return self.txn.put_batches(table, &mut |txn| {
                let Some(columns) = complete(txn)? else { return Ok(None) };
                rules.check_columns(cx, &columns[table.schema.visible()])?;
                self.count += columns[0].len() as u64;
                Ok(Some(columns))
            });
        }
        while let Some(columns) = complete(self.txn)? {
            for row in 0..columns[0].len() {
                self.insert(
                    columns
                        .iter()
                        .zip(fields)
                        .map(|(column, field)| value_at(column, row, &field.ty))
                        .collect(),
                    on_key,
                )?;
            }
        }
        Ok(())
    }

    /// Replaces the whole row `old` with one that has `changes`, each a position and its value.
    pub fn update(
        &mut self,
        mut row: Vec<Value>,
        changes: impl IntoIterator<Item = (usize, Option<Value>)>,
    ) -> Result<()> {
        let (old_key, old_values) = (key_of(self.table, &row), self.key_values(&row));
        let mut written = SmallVec::<[usize; 8]>::new();
        for (position, value) in changes {
            row[position] = self.value_for(position, value)?;
            written.push(position);
        }
        self.rules.complete(self.cx, &mut row, &|position| written.contains(&position))?;
        self.rules.check(self.cx, &row)?;
        self.record(&row)?;
        let key = key_of(self.table, &row);
        if key == old_key {
            return self.put(row);
        }
        let mut old = vec![Value::Null; row.len()];
        for (&position, value) in self.table.schema.key.iter().zip(&old_values) {
            old[position] = value.clone();
        }
        self.require_same_shard(&old, &row)?;
        self.txn.for_row(self.table, &old)?.delete(self.table, &old_values)?;
        if self.txn.catalog().references_to(self.table.id).next().is_some() {
            self.moves.insert((self.table.storage, old_key), key);
        }
        self.postponed_beside.get_or_insert(old);
        self.postpone(row)
    }

    fn postpone(&mut self, row: Vec<Value>) -> Result<()> {
        let waiting = LayerStack::uncommitted(self.postponed.layers().to_vec());
        if waiting.find(&key_of(self.table, &row))?.is_some() {
            return Err(self.duplicate_key(&row));
        }
        let beside = self.postponed_beside.get_or_insert_with(|| row.clone());
        let (txn, mut encoded) = (self.txn.for_row(self.table, beside)?, Vec::new());
        let _blobs = txn.encode(self.table, row, &mut encoded)?;
        self.postponed.append(&txn.shard, self.table, &encoded)
    }

    /// Shards commit one by one, so a failure between a delete in one and an insert in another
    /// would lose the row.
    fn require_same_shard(&self, old: &[Value], new: &[Value]) -> Result<()> {
        let table = self.table;
        for (_, position) in table.shard_fields() {
            check_not_null(table, &table.schema.fields[position], &new[position])?;
        }
        if table.shard_values(|i| &old[i]) == table.shard_values(|i| &new[i]) {
            return Ok(());
        }
        Err(Error::unsupported(format!(
            "an update cannot move {} in \"{}\" to another shard; \
             insert the row under its new key, and then delete the old one",
            describe(table.schema.key_fields(), &self.key_values(old)),
            table.name
        )))
    }

    /// Deletes `row`, of which only the key's columns need values unless rows are returned.
    pub fn delete(&mut self, row: &[Value]) -> Result<()> {
        self.record(row)?;
        let key = self.key_values(row);
        self.txn.for_row(self.table, row)?.delete(self.table, &key)
    }

    /// Ends the statement, with its foreign keys' actions and its constraints. Gives its row count.
    pub fn finish(mut self) -> Result<u64> {
        let mut moves = KeyMoves::new();
        let count = self.pause(&mut moves)?;
        finish_statement(
            self.cx,
            self.txn,
            &self.cx.reader.holding(self.table.id).savepoint,
            moves,
        )?;
        Ok(count)
    }

    /// Ends its part of a statement, adds the keys that it moved to `moves`, and gives its row count.
    pub(super) fn pause(&mut self, moves: &mut KeyMoves) -> Result<u64> {
        if !self.postponed.layers().is_empty() {
            self.insert_postponed()?;
        }
        moves.extend(self.moves.drain());
        Ok(self.count)
    }

    fn insert_postponed(&mut self) -> Result<()> {
        let (table, cx) = (self.table, self.cx);
        let rows = LayerStack::uncommitted(self.postponed.layers().to_vec());
        rows.visit_rows(&table.schema.fields, &|| cx.check(), &mut |row| {
            if self.is_taken(&row)? { Err(self.duplicate_key(&row)) } else { self.put(row) }
        })
    }
}

/// Takes the actions of foreign keys for all that was written since `start`, and checks constraints.
pub(super) fn finish_statement(
    cx: &Context<'_>,
    txn: &mut Txn,
    start: &SavepointState,
    moves: KeyMoves,
) -> Result<()> {
    let finish_row = |txn: &mut Txn, table: &Arc<Table>, row: &mut [Value], defaulted: &[usize]| {
        let rules = Rules::of(cx, txn, table)?;
        for &position in defaulted {
            row[position] = rules.default(cx, txn, position)?;
        }
        rules.complete(cx, row, &|_| true)?;
        rules.check(cx, row)
    };
    txn.finish_statement(start, moves, &finish_row, &|| cx.check())
}
