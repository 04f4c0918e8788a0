//! Writing rows a batch at a time, so that a large change stays in columns from its scan to its files.

use arrow::array::{ArrayRef, BooleanArray};

use super::Writer;
use crate::catalog::key::KeyKind;
use crate::error::Result;
use crate::statements::write::rules::fit_array;
use crate::txn::{BulkWrite, OnKey, Txn};
use crate::value::array::value_at;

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
            rules.complete_columns(cx, &mut columns, &|_| true)?;
            Ok(Some(columns))
        };
        if omitted.iter().any(|&i| rules.may_draw_taken_key(i)) {
            on_key = OnKey::Fail;
        }
        if self.returned.is_none() && !self.has_triggers() {
            let on_key = if table.schema.has_row_id() { OnKey::Replace } else { on_key };
            return self.txn.put_batches(table, on_key, &mut |txn| {
                let Some(columns) = complete(txn)? else { return Ok(None) };
                rules.check_columns(cx, &columns[table.schema.visible()])?;
                self.count += columns[0].len() as u64;
                Ok(Some(columns))
            });
        }
        while let Some(columns) = complete(self.txn)? {
            for row in 0..columns[0].len() {
                let cells = columns.iter().zip(fields);
                let row: Vec<_> =
                    cells.map(|(column, field)| value_at(column, row, &field.ty)).collect();
                if self.may_insert(&row)? {
                    self.insert(row, on_key)?;
                }
            }
        }
        Ok(())
    }

    /// Whether nothing needs to see the rows that are updated or deleted one by one.
    pub fn can_change_columns(&self) -> bool {
        !self.has_triggers() && self.returned.is_none() && self.table.sharding.is_none()
    }

    /// Which rows the statement touches for the first time. `key` has a column for each of its fields.
    pub fn touch_all(&mut self, key: &[ArrayRef]) -> Result<BooleanArray> {
        let typed: Vec<_> = key.iter().zip(self.table.schema.key_fields().map(|f| &f.ty)).collect();
        let keys = KeyKind::Primary.encode_columns(&typed)?;
        Ok(keys.iter().flatten().map(|key| self.touch(key)).collect::<Vec<_>>().into())
    }

    /// Replaces rows with `columns`, one for each field, of which those at `written` are new. The
    /// keys are as they were.
    pub fn update_columns(&mut self, mut columns: Vec<ArrayRef>, written: &[usize]) -> Result<()> {
        self.rules.complete_columns(self.cx, &mut columns, &|at| written.contains(&at))?;
        self.rules.check_columns(self.cx, &columns[self.table.schema.visible()])?;
        self.count += columns[0].len() as u64;
        let home = &mut self.txn.home;
        let bulk =
            self.bulk.get_or_insert_with(|| BulkWrite::new(home, self.table, OnKey::Replace));
        bulk.push(home, columns)
    }

    /// Deletes rows. `key` has a column for each of its fields.
    pub fn delete_columns(&mut self, key: &[ArrayRef]) -> Result<()> {
        self.count += key[0].len() as u64;
        let home = &mut self.txn.home;
        let bulk =
            self.bulk.get_or_insert_with(|| BulkWrite::new(home, self.table, OnKey::Replace));
        bulk.push_deletes(home, key)
    }
}
