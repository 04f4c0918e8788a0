//! One statement's writes to one table, from rows of values to upserts and tombstones.

mod in_columns;
mod row_by_row;

use std::sync::Arc;

use smallvec::SmallVec;

pub(super) use self::in_columns::values_at;
use super::returning::ReturnedRows;
use super::rules::{Rules, fit};
use super::triggers::Triggers;
use crate::catalog::{KeySet, Lifetime, Table};
use crate::error::{Error, Result};
use crate::plan::bind::write::{is_identity, require_writable};
use crate::statements::context::Context;
use crate::syntax::parse::{self, Overriding};
use crate::table::LayerStack;
use crate::txn::{BulkWrite, KeyMoves, OnKey, SavepointState, Txn, WriteSet, duplicate, key_of};
use crate::value::Value;
use crate::value::cast::needs_no_cast;

/// What an insert does about a row that has its key: as the table's option says, or else the setting.
pub(crate) fn usual_on_key(cx: &Context<'_>, table: &Table) -> OnKey {
    if table.replaces.unwrap_or(cx.settings().replaces) { OnKey::Replace } else { OnKey::Fail }
}

pub(crate) struct Writer<'a> {
    cx: &'a Context<'a>,
    pub txn: &'a mut Txn,
    pub table: &'a Arc<Table>,
    pub rules: Arc<Rules>,
    triggers: Option<Arc<Triggers>>,
    /// Whether a row that replaces another is an insert to triggers, as for SQLite's `REPLACE`.
    pub(super) replaces_as_insert: bool,
    count: u64,
    /// The key of the last row that was inserted by itself, if the key is one integer.
    pub(super) last_key: Option<i64>,
    /// Takes the visible columns of the rows written, if `RETURNING` wants them.
    pub(super) returned: Option<Box<ReturnedRows<'a>>>,
    /// The rows that are upserted, updated or deleted in columns.
    bulk: Option<Box<BulkWrite<'a>>>,
    /// Rows that go in last, once every key that the statement vacates is free: those whose key an
    /// update changed, and those that a `MERGE` inserts under a key that is still taken.
    postponed: WriteSet,
    /// A key in the shard that holds the files of those rows, if they outgrow memory.
    postponed_beside: Option<Vec<Value>>,
    moves: KeyMoves,
    /// The keys of rows that must not be written twice.
    pub(super) touched: KeySet,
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
        table.require_no_query("be written")?;
        let rules = Rules::of(cx, txn, table)?;
        Ok(Self {
            triggers: Triggers::of(cx, table)?,
            replaces_as_insert: false,
            cx,
            txn,
            table,
            rules,
            count: 0,
            last_key: None,
            returned: None,
            bulk: None,
            postponed: WriteSet::default(),
            moves: KeyMoves::new(),
            postponed_beside: None,
            touched: KeySet::default(),
            is_one_of_several: false,
            carried: Vec::new(),
            overriding: None,
        })
    }

    /// Says whether this is the first time that the statement touches the row with `key`.
    pub fn touch(&mut self, key: &[u8]) -> bool {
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
            rows.push([&row[self.table.schema.visible()], &self.carried].concat())?;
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
        let fields = &self.table.schema.fields;
        let mut row = Vec::from_iter(fields.iter().map(|_| Value::Null));
        let mut is_given = SmallVec::<[bool; 32]>::from_elem(false, fields.len());
        for (position, value) in given {
            is_given[position] = value.is_some();
            row[position] = value.unwrap_or_default();
        }
        let mut may_have_taken_key = false;
        for (position, (field, value)) in fields.iter().zip(&mut row).enumerate() {
            let overriding = self.overriding.filter(|_| is_identity(self.table, position));
            if !is_given[position] || overriding == Some(Overriding::User) {
                may_have_taken_key |= self.rules.may_draw_taken_key(position);
                *value = self.rules.default(self.cx, self.txn, position)?;
                continue;
            }
            if overriding.is_none() {
                require_writable(self.table, position)?;
            }
            if !needs_no_cast(value, &field.ty) {
                *value = fit(self.cx, self.table, field, std::mem::take(value))?;
            }
        }
        self.rules.complete(self.cx, &mut row, &|_| true)?;
        Ok((row, may_have_taken_key))
    }

    /// Inserts a whole row for a `MERGE`. A row that has its key is one that `ON` did not match, so
    /// that is an error unless the statement also deletes or moves that row.
    pub fn insert_unmatched(&mut self, row: Vec<Value>) -> Result<()> {
        if self.has_triggers() {
            return if self.may_insert(&row)? { self.insert(row, OnKey::Fail) } else { Ok(()) };
        }
        self.rules.check(self.cx, &row)?;
        self.record(&row)?;
        if self.clashes(&row)? { self.postpone(row) } else { self.put(row) }
    }

    /// Inserts a whole row, once [`may_insert`](Self::may_insert) has allowed that.
    pub fn insert(&mut self, row: Vec<Value>, on_key: OnKey) -> Result<()> {
        let schema = &self.table.schema;
        if let Some(Value::Integer(key)) = schema.lone_integer_key().map(|position| &row[position])
        {
            self.last_key = (!schema.has_row_id()).then_some(*key);
        }
        if self.has_triggers() {
            return self.insert_with_triggers(row, on_key);
        }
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

    /// Replaces the whole row `old` with one that has `changes`, each a position and its value.
    pub fn update(
        &mut self,
        mut row: Vec<Value>,
        changes: impl IntoIterator<Item = (usize, Option<Value>)>,
    ) -> Result<()> {
        if self.has_triggers() {
            let fit = |(position, value)| Ok((position, self.value_for(position, value)?));
            let changes = changes.into_iter().map(fit).collect::<Result<_>>()?;
            return self.update_with_triggers(row, changes);
        }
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

    /// Deletes `row`, of which only the key's columns need values unless rows are returned.
    pub fn delete(&mut self, row: &[Value]) -> Result<()> {
        if self.has_triggers() {
            return self.delete_with_triggers(row);
        }
        self.record(row)?;
        let key = self.key_values(row);
        self.txn.for_row(self.table, row)?.delete(self.table, &key)
    }

    /// Ends the statement, with its foreign keys' actions and its constraints. Gives its row count.
    pub fn finish(mut self) -> Result<u64> {
        let mut moves = KeyMoves::new();
        let count = self.pause(&mut moves)?;
        let (cx, start) = (self.cx, &self.cx.reader.holding(self.table.id).savepoint);
        // With triggers, each row has had its actions already.
        if !self.has_triggers() {
            take_actions(cx, self.txn, start, moves)?;
        }
        if cx.nesting == 0 {
            self.txn.check_statement(start, &|| cx.check())?;
        }
        Ok(count)
    }

    /// Ends its part of a statement, adds the keys that it moved to `moves`, and gives its row count.
    pub(super) fn pause(&mut self, moves: &mut KeyMoves) -> Result<u64> {
        self.flush_columns()?;
        if !self.postponed.layers().is_empty() {
            self.insert_postponed()?;
        }
        if !self.moves.is_empty() {
            moves.extend(self.moves.drain());
        }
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

/// Takes the actions of foreign keys for all that was written since `start`.
pub(super) fn take_actions(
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
    for cascade in txn.take_actions(start, moves, &finish_row, &|| cx.check())? {
        let (cx, table) =
            (cx.nested(txn.reader())?, txn.catalog().table_by_id(cascade.table)?.clone());
        // A chain of rows may lead from one cascade to the next, so the stack must be able to grow.
        parse::with_stack_for("", || Writer::new(&cx, txn, &table)?.cascade(cascade))?;
    }
    Ok(())
}

/// Deletes each row of each of `tables`, as one statement.
pub(crate) fn delete_all(cx: &Context<'_>, txn: &mut Txn, tables: &[&Arc<Table>]) -> Result<()> {
    let start = txn.savepoint();
    for table in tables {
        let cx = cx.nested(txn.reader())?;
        let shards = txn.all_rows_in_shards(table)?;
        let (fields, mut writer) = (&table.schema.fields, Writer::new(&cx, txn, table)?);
        for rows in shards {
            rows.visit_rows(fields, &|| cx.check(), &mut |row| writer.delete(&row))?;
        }
        writer.finish()?;
    }
    txn.check_statement(&start, &|| cx.check())
}
