//! `UPDATE`, `DELETE` and `MERGE`: applying a clause to each row of the source, or where that is
//! possible to a batch of them.

use arrow::array::{Int64Array, RecordBatch};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::DataType;

use super::value_of;
use super::writer::{Writer, values_at};
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::plan::statement::{Assignments, Change, ChangeKind, Clause, QueryId};
use crate::statements::context::Context;
use crate::statements::run::{Queries, QueryRows};
use crate::txn::{describe, key_of};
use crate::value::array::value_at;
use crate::value::{Field, Value};

pub(super) fn run(
    cx: &Context<'_>,
    queries: &Queries<'_>,
    writer: &mut Writer<'_>,
    change: &Change,
) -> Result<()> {
    let (columns, found) = queries.start(change.source, &[])?;
    let by_rows = |writer: &mut Writer<'_>, rows: QueryRows| {
        rows.for_each(&columns, |source| {
            change_row(cx, queries, writer, change, (&columns, source))
        })
    };
    let batches = match found {
        QueryRows::Batches(batches) if writer.can_change_columns() => batches,
        found => return by_rows(writer, found),
    };
    for batch in batches {
        let batch = batch?;
        for (number, clause) in change.clauses.iter().enumerate() {
            let rows = rows_of_clause(&batch, change, number)?;
            if rows.num_rows() > 0 && !change_columns(writer, (change, clause), (&columns, &rows))?
            {
                let row = |row| values_at(rows.columns(), columns.iter().map(|c| &c.ty), row);
                by_rows(writer, QueryRows::Rows((0..rows.num_rows()).map(row).collect()))?;
            }
        }
    }
    Ok(())
}

/// The rows of `batch` to which clause `number` applies.
fn rows_of_clause(batch: &RecordBatch, change: &Change, number: usize) -> Result<RecordBatch> {
    if change.kind != ChangeKind::Merge {
        return Ok(batch.clone());
    }
    let numbers = cast(batch.column(change.old.len()), &DataType::Int64)?;
    Ok(filter_record_batch(batch, &eq(&numbers, &Int64Array::new_scalar(number as i64))?)?)
}

/// Applies `clause` to all `rows` at once, or says that it cannot. `columns` has their types.
fn change_columns(
    writer: &mut Writer<'_>,
    (change, clause): (&Change, &Clause),
    (columns, rows): (&[Field], &RecordBatch),
) -> Result<bool> {
    let table = writer.table;
    let set = match clause {
        Clause::Nothing => return Ok(true),
        Clause::Delete => None,
        Clause::Update(set) if writer.can_assign_columns(set, columns) => Some(set),
        Clause::Update(_) | Clause::Insert(_) => return Ok(false),
    };
    let old = |rows: &RecordBatch, position: usize| {
        let column = change.old.iter().position(|&old| old == position);
        let column = column.ok_or_else(|| Error::internal("a change lacks an old value"))?;
        Ok(rows.column(column).clone())
    };
    let mut rows = rows.clone();
    if may_repeat(writer, change.kind) {
        let key = table.schema.key.iter().map(|&position| old(&rows, position));
        let key = key.collect::<Result<Vec<_>>>()?;
        let is_first = writer.touch_all(&key)?;
        if let (ChangeKind::Merge, Some(row)) =
            (change.kind, is_first.values().iter().position(|first| !first))
        {
            let values =
                key.iter().zip(table.schema.key_fields()).map(|(c, f)| value_at(c, row, &f.ty));
            return Err(matched_twice(table, &Vec::from_iter(values)));
        }
        rows = filter_record_batch(&rows, &is_first)?;
    }
    let first_carried = columns.len() - change.carried;
    let carried = (&rows.columns()[first_carried..], &columns[first_carried..]);
    let old = |position| old(&rows, position);
    match set {
        Some(set) => writer.update_columns(&old, (set, rows.columns()), carried)?,
        None => writer.delete_columns(&old, carried)?,
    }
    Ok(true)
}

/// Applies its clause to one row of the source, whose types are in `columns`.
fn change_row(
    cx: &Context<'_>,
    queries: &Queries<'_>,
    writer: &mut Writer<'_>,
    change: &Change,
    (columns, mut source): (&[Field], Vec<Value>),
) -> Result<()> {
    let mut old = vec![Value::Null; writer.table.schema.fields.len()];
    for (&position, value) in change.old.iter().zip(&mut source) {
        old[position] = std::mem::take(value);
    }
    writer.carried = source.split_off(source.len() - change.carried);
    source.iter_mut().zip(columns).for_each(|(value, column)| value.unpad(&column.ty));
    let clause = match (change.kind, source.get(change.old.len())) {
        (ChangeKind::Merge, Some(Value::Integer(number))) => &change.clauses[*number as usize],
        _ => &change.clauses[0],
    };
    if matches!(clause, Clause::Update(_) | Clause::Delete)
        && !is_first_match(writer, &old, change.kind)?
    {
        return Ok(());
    }
    if let (Clause::Update(_), true) = (clause, writer.has_triggers()) {
        let Some(present) = writer.present(&old)? else { return Ok(()) };
        if let Some(again) = change.again.as_ref().filter(|_| present != old) {
            return update_again(queries, writer, again, present);
        }
        old = present;
    }
    let mut value =
        |(position, cell): &(usize, _)| (*position, value_of(cx.params, cell, &mut source));
    match clause {
        Clause::Nothing => Ok(()),
        Clause::Delete => writer.delete(&old),
        Clause::Update(set) => writer.update(old, set.iter().map(&mut value)),
        Clause::Insert(cells) => {
            let (row, _) = writer.complete(cells.iter().map(&mut value))?;
            writer.insert_unmatched(row)
        }
    }
}

/// Updates `row`, which the triggers of an earlier one have changed, with values computed anew.
fn update_again(
    queries: &Queries<'_>,
    writer: &mut Writer<'_>,
    (query, set): &(QueryId, Assignments),
    row: Vec<Value>,
) -> Result<()> {
    let supplied = [row[writer.table.schema.visible()].to_vec()];
    let (_, mut computed) = queries.evaluate(*query, &supplied)?.pop().unwrap_or_default();
    writer.update(
        row,
        set.iter().map(|(at, cell)| (*at, value_of(queries.cx.params, cell, &mut computed))),
    )
}

/// Whether the statement meets the row `old` for the first time.
fn is_first_match(writer: &mut Writer<'_>, old: &[Value], kind: ChangeKind) -> Result<bool> {
    let table = writer.table;
    if !may_repeat(writer, kind) || table.is_view() || writer.touch(&key_of(table, old)) {
        return Ok(true);
    }
    if kind != ChangeKind::Merge {
        return Ok(false);
    }
    Err(matched_twice(table, &Vec::from_iter(table.schema.key.iter().map(|&i| old[i].clone()))))
}

fn may_repeat(writer: &Writer<'_>, kind: ChangeKind) -> bool {
    kind != ChangeKind::Plain || writer.is_one_of_several
}

fn matched_twice(table: &Table, key: &[Value]) -> Error {
    let key = describe(table.schema.key_fields(), key);
    Error::written_twice(format!(
        "MERGE matches {key} in \"{}\" with more than one source row",
        table.name
    ))
}
