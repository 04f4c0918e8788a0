//! Writing rows a batch at a time, so that a large change stays in columns from its scan to its files.

use arrow::array::{ArrayRef, BooleanArray};

use super::Writer;
use crate::catalog::key::KeyKind;
use crate::catalog::{Schema, Table};
use crate::error::Result;
use crate::plan::statement::{Assignments, Cell};
use crate::statements::context::Context;
use crate::statements::write::returning::ReturnedRows;
use crate::statements::write::rules::{Rules, fit, fit_array, fits_as_array};
use crate::txn::{BulkWrite, OnKey, Txn};
use crate::value::array::{repeat, value_at};
use crate::value::{Field, Type, Value};

/// For fewer rows than this, `RETURNING` is quicker on rows of values.
const MANY_RETURNED: usize = 1024;

/// The columns of other tables that `RETURNING` gets beside the written rows, with their types.
pub(in crate::statements::write) type Carried<'a> = (&'a [ArrayRef], &'a [Field]);

impl Writer<'_> {
    /// Inserts batches that give the fields at `positions`. The others take their defaults.
    pub fn insert_batches(
        &mut self,
        positions: &[usize],
        mut on_key: OnKey,
        next: &mut dyn FnMut() -> Result<Option<Vec<ArrayRef>>>,
    ) -> Result<()> {
        let (cx, table, rules) = (self.cx, self.table, self.rules.clone());
        let fields = &table.schema.fields;
        if (0..fields.len()).any(|at| !positions.contains(&at) && rules.may_draw_taken_key(at)) {
            on_key = OnKey::Fail;
        }
        if !self.has_triggers() {
            let on_key = if table.schema.has_row_id() { OnKey::Replace } else { on_key };
            return self.txn.put_batches(table, on_key, &mut |txn| {
                let Some(given) = next()? else { return Ok(None) };
                let columns = with_defaults(cx, txn, (table, &rules), positions, &given)?;
                let visible = &columns[table.schema.visible()];
                rules.check_columns(cx, visible)?;
                self.count += columns[0].len() as u64;
                if let Some(returned) = &mut self.returned {
                    hand_over(returned, &table.schema, visible, (&[], &[]))?;
                }
                Ok(Some(columns))
            });
        }
        while let Some(given) = next()? {
            let columns = self.complete_columns(positions, &given)?;
            for row in 0..columns[0].len() {
                let row = values_at(&columns, fields.iter().map(|field| &field.ty), row);
                if self.may_insert(&row)? {
                    self.insert(row, on_key)?;
                }
            }
        }
        Ok(())
    }

    /// A column for each field, from those that a statement has `given` for `positions`.
    pub fn complete_columns(
        &mut self,
        positions: &[usize],
        given: &[ArrayRef],
    ) -> Result<Vec<ArrayRef>> {
        with_defaults(self.cx, self.txn, (self.table, &self.rules), positions, given)
    }

    /// Whether nothing needs to see the rows that are updated or deleted one by one.
    pub fn can_change_columns(&self) -> bool {
        !self.has_triggers() && self.table.sharding.is_none()
    }

    /// Whether [`update_columns`](Self::update_columns) can apply `set`, whose query has `columns`.
    pub fn can_assign_columns(&self, set: &Assignments, columns: &[Field]) -> bool {
        let (table, schema) = (self.table, &self.table.schema);
        let is_plain = |(position, cell): &(usize, Cell)| match cell {
            _ if schema.key.contains(position) => false,
            Cell::Column(i) => fits_as_array(&columns[*i].ty, &schema.fields[*position].ty),
            _ => true,
        };
        // A generated key may change with any column.
        !schema.key.iter().any(|&position| table.is_generated(position)) && set.iter().all(is_plain)
    }

    /// Which rows the statement touches for the first time. `key` has a column for each of its fields.
    pub fn touch_all(&mut self, key: &[ArrayRef]) -> Result<BooleanArray> {
        let typed: Vec<_> = key.iter().zip(self.table.schema.key_fields().map(|f| &f.ty)).collect();
        let keys = KeyKind::Primary.encode_columns(&typed)?;
        Ok(keys.iter().flatten().map(|key| self.touch(key)).collect::<Vec<_>>().into())
    }

    /// Applies `set`, whose query has `computed` its values, to rows whose fields `old` gives.
    pub fn update_columns(
        &mut self,
        old: &dyn Fn(usize) -> Result<ArrayRef>,
        (set, computed): (&Assignments, &[ArrayRef]),
        carried: Carried<'_>,
    ) -> Result<()> {
        let (cx, table) = (self.cx, self.table);
        let count = old(table.schema.key[0])?.len();
        let mut columns = Vec::new();
        for (position, field) in table.schema.fields.iter().enumerate() {
            let constant =
                |value: &Value| repeat(&field.ty, &fit(cx, table, field, value.clone())?, count);
            columns.push(match set.iter().find(|(assigned, _)| *assigned == position) {
                None => old(position)?,
                Some((_, Cell::Column(column))) => fit_array(cx, table, field, &computed[*column])?,
                Some((_, Cell::Constant(value))) => constant(value)?,
                Some((_, Cell::Parameter(number))) => constant(&cx.params[*number])?,
                Some((_, Cell::Default)) => {
                    self.rules.defaults(cx, self.txn, &[position], count)?.remove(0)
                }
            });
        }
        let is_assigned = |position| set.iter().any(|(assigned, _)| *assigned == position);
        self.rules.complete_columns(cx, &mut columns, &is_assigned)?;
        self.put_columns(columns, carried)
    }

    /// Writes whole rows, which replace any that have their keys.
    pub fn put_columns(&mut self, columns: Vec<ArrayRef>, carried: Carried<'_>) -> Result<()> {
        let visible = &columns[self.table.schema.visible()];
        self.rules.check_columns(self.cx, visible)?;
        self.count += columns[0].len() as u64;
        if let Some(returned) = &mut self.returned {
            hand_over(returned, &self.table.schema, visible, carried)?;
        }
        let home = &mut self.txn.home;
        let bulk = self
            .bulk
            .get_or_insert_with(|| Box::new(BulkWrite::new(home, self.table, OnKey::Replace)));
        bulk.push(home, columns)
    }

    /// Deletes the rows whose fields `old` gives. It needs only the key, unless rows are returned.
    pub fn delete_columns(
        &mut self,
        old: &dyn Fn(usize) -> Result<ArrayRef>,
        carried: Carried<'_>,
    ) -> Result<()> {
        let schema = &self.table.schema;
        let key = schema.key.iter().map(|&position| old(position)).collect::<Result<Vec<_>>>()?;
        self.count += key[0].len() as u64;
        if let Some(returned) = &mut self.returned {
            let visible = schema.visible().map(old).collect::<Result<Vec<_>>>()?;
            hand_over(returned, schema, &visible, carried)?;
        }
        let home = &mut self.txn.home;
        let bulk = self
            .bulk
            .get_or_insert_with(|| Box::new(BulkWrite::new(home, self.table, OnKey::Replace)));
        bulk.push_deletes(home, &key)
    }

    /// Makes the rows that were written in columns visible to the statement's own lookups.
    pub fn flush_columns(&mut self) -> Result<()> {
        self.bulk.as_mut().map_or(Ok(()), |bulk| bulk.flush(&mut self.txn.home))
    }
}

fn with_defaults(
    cx: &Context<'_>,
    txn: &mut Txn,
    (table, rules): (&Table, &Rules),
    positions: &[usize],
    given: &[ArrayRef],
) -> Result<Vec<ArrayRef>> {
    cx.check()?;
    let (fields, rows) = (&table.schema.fields, given.first().map_or(0, |column| column.len()));
    let omitted: Vec<_> = (0..fields.len()).filter(|at| !positions.contains(at)).collect();
    let fit = |(&at, column)| fit_array(cx, table, &fields[at], column);
    let mut columns = positions.iter().zip(given).map(fit).collect::<Result<Vec<_>>>()?;
    columns.extend(rules.defaults(cx, txn, &omitted, rows)?);
    let mut placed: Vec<_> = positions.iter().chain(&omitted).zip(columns).collect();
    placed.sort_by_key(|(position, _)| **position);
    let mut columns: Vec<_> = placed.into_iter().map(|(_, column)| column).collect();
    rules.complete_columns(cx, &mut columns, &|_| true)?;
    Ok(columns)
}

/// Gives `RETURNING` the `visible` columns of rows that were written.
fn hand_over(
    returned: &mut ReturnedRows<'_>,
    schema: &Schema,
    visible: &[ArrayRef],
    (carried, carried_fields): Carried<'_>,
) -> Result<()> {
    let (columns, count) = ([visible, carried].concat(), visible[0].len());
    if count >= MANY_RETURNED {
        return returned.push_columns(columns);
    }
    let types = || schema.fields[schema.visible()].iter().chain(carried_fields).map(|f| &f.ty);
    (0..count).try_for_each(|row| returned.push(values_at(&columns, types(), row)))
}

pub(in crate::statements::write) fn values_at<'a>(
    columns: &[ArrayRef],
    types: impl Iterator<Item = &'a Type>,
    row: usize,
) -> Vec<Value> {
    columns.iter().zip(types).map(|(column, ty)| value_at(column, row, ty)).collect()
}
