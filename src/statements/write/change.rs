//! `UPDATE`, `DELETE` and `MERGE`: applying a clause to each row of the source.

use super::value_of;
use super::writer::Writer;
use crate::error::{Error, Result};
use crate::plan::statement::{Assignments, Change, ChangeKind, Clause, QueryId};
use crate::statements::context::Context;
use crate::statements::run::Queries;
use crate::txn::{describe, key_of};
use crate::value::Value;

pub(super) fn run(
    cx: &Context<'_>,
    queries: &Queries<'_>,
    writer: &mut Writer<'_>,
    change: &Change,
) -> Result<()> {
    let width = writer.table.schema.fields.len();
    let (columns, found) = queries.start(change.source, &[])?;
    found.for_each(&columns, |mut source| {
        let mut old = vec![Value::Null; width];
        for (&position, value) in change.old.iter().zip(&mut source) {
            old[position] = std::mem::take(value);
        }
        writer.carried = source.split_off(source.len() - change.carried);
        source.iter_mut().zip(&*columns).for_each(|(value, column)| value.unpad(&column.ty));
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
    })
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
    let may_repeat = kind != ChangeKind::Plain || writer.is_one_of_several;
    if !may_repeat || table.is_view() || writer.touch(key_of(table, old)) {
        return Ok(true);
    }
    if kind != ChangeKind::Merge {
        return Ok(false);
    }
    let key = describe(table.schema.key_fields(), table.schema.key.iter().map(|&i| &old[i]));
    Err(Error::written_twice(format!(
        "MERGE matches {key} in \"{}\" with more than one source row",
        table.name
    )))
}
