//! One statement's writes to one table, from rows of values to upserts and tombstones.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::ArrayRef;

use super::rules::{Rules, fit, fit_array};
use crate::catalog::Table;
use crate::catalog::key::Key;
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::table::LayerStack;
use crate::txn::{KeyMoves, Txn, WriteSet, check_not_null, describe, duplicate, key_of};
use crate::value::Value;
use crate::value::array::value_at;

/// What an insert does about a row that has its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnKey {
    Replace,
    Fail,
}

impl OnKey {
    /// What the table's option says, or else the setting.
    pub fn usual(cx: &Context<'_>, table: &Table) -> Self {
        if table.replaces.unwrap_or(cx.settings().replaces) { Self::Replace } else { Self::Fail }
    }
}

pub(crate) struct Writer<'a> {
    cx: &'a Context<'a>,
    pub txn: &'a mut Txn,
    table: &'a Arc<Table>,
    pub rules: Arc<Rules>,
    count: u64,
    /// The rows written, if `RETURNING` wants them.
    pub returned: Option<Vec<Vec<Value>>>,
    /// Rows whose key an update changed. They go in last, once every old key is vacated.
    moved: WriteSet,
    /// The old key of the first such row. If they outgrow memory, its shard holds their files.
    first_moved: Option<Vec<Value>>,
    moves: KeyMoves,
    /// The keys of rows that must not be written twice.
    touched: HashSet<Key>,
}

impl<'a> Writer<'a> {
    pub fn new(cx: &'a Context<'a>, txn: &'a mut Txn, table: &'a Arc<Table>) -> Result<Self> {
        let rules = Rules::of(cx, txn, table)?;
        Ok(Self {
            cx,
            txn,
            table,
            rules,
            count: 0,
            returned: None,
            moved: WriteSet::default(),
            moves: KeyMoves::new(),
            first_moved: None,
            touched: HashSet::new(),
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
        self.returned.iter_mut().for_each(|rows| rows.push(row.to_vec()));
        if self.count.is_multiple_of(256) { self.cx.check() } else { Ok(()) }
    }

    /// The field at `position`, from a statement's value or, if that is `None`, from its default.
    pub fn value_for(&mut self, position: usize, given: Option<Value>) -> Result<Value> {
        match given {
            Some(value) => fit(self.cx, self.table, &self.table.schema.fields[position], value),
            None => self.rules.default(self.cx, self.txn, position),
        }
    }

    /// Inserts a whole row.
    pub fn insert(&mut self, row: Vec<Value>, on_key: OnKey) -> Result<()> {
        self.rules.check(self.cx, &row)?;
        if on_key == OnKey::Fail && !self.table.schema.has_row_id() {
            let has_key = self.table.schema.key.iter().all(|&i| !row[i].is_null());
            if has_key && self.is_taken(&row)? {
                return Err(self.duplicate_key(&row));
            }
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
            Ok(Some(placed.into_iter().map(|(_, column)| column).collect()))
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
        for (position, value) in changes {
            row[position] = self.value_for(position, value)?;
        }
        self.rules.check(self.cx, &row)?;
        self.record(&row)?;
        let key = key_of(self.table, &row);
        if key == old_key {
            return self.put(row);
        }
        let mut old = vec![Value::Null; row.len()];
        self.table
            .schema
            .key
            .iter()
            .zip(&old_values)
            .for_each(|(&i, value)| old[i] = value.clone());
        self.require_same_shard(&old, &row)?;
        self.txn.for_row(self.table, &old)?.delete(self.table, &old_values)?;
        if self.txn.catalog().references_to(self.table.id).next().is_some() {
            self.moves.insert((self.table.storage, old_key), key.clone());
        }
        let txn = self.txn.for_row(self.table, self.first_moved.get_or_insert(old))?;
        let (duplicate, mut encoded): (Vec<_>, _) =
            (self.table.schema.key.iter().map(|&i| row[i].clone()).collect(), Vec::new());
        let _blobs = txn.encode(self.table, row, &mut encoded)?;
        if LayerStack::uncommitted(self.moved.layers().to_vec()).find(&key)?.is_some() {
            return Err(self::duplicate(
                self.table,
                &self.table.key_name,
                &self.table.schema.key_ids(),
                &duplicate,
            ));
        }
        self.moved.append(&txn.shard, self.table, &encoded)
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
        let cx = self.cx;
        if !self.moved.layers().is_empty() {
            self.insert_moved()?;
        }
        let check_row = |txn: &Txn, table: &Arc<Table>, row: &[Value]| {
            Rules::of(cx, txn, table)?.check(cx, row)
        };
        self.txn.finish_statement(&cx.reader.savepoint, self.moves, &check_row, &|| cx.check())?;
        Ok(self.count)
    }

    fn insert_moved(&mut self) -> Result<()> {
        let (table, cx, moved) =
            (self.table, self.cx, LayerStack::uncommitted(self.moved.layers().to_vec()));
        moved.visit_rows(&table.schema.fields, &|| cx.check(), &mut |row| match self
            .is_taken(&row)?
        {
            true => Err(self.duplicate_key(&row)),
            false => self.put(row),
        })
    }
}
