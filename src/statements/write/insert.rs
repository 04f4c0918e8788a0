//! `INSERT`, with `ON CONFLICT` and SQLite's spellings of it.

use std::sync::Arc;

use arrow::array::ArrayRef;
use sqlparser::ast::{
    self, ConflictTarget, Ident, OnConflictAction, OnInsert, SetExpr, SqliteOnConflict,
};

use super::change::Assignments;
use super::rules::fit;
use super::sqlite_values;
use super::{Action, OnKey, QUICK_ROWS, Target, Writer};
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::statements::expression::{Expression, Inputs, inputs};
use crate::statements::resolver::Resolver;
use crate::syntax::names::qualify;
use crate::syntax::parse::{Piece, at, refuse};
use crate::syntax::{Dialect, tree};
use crate::txn::{describe, find_by, key_of};
use crate::value::array::{build, row_of};
use crate::value::{Field, FieldId, Type, Value, same_name};

pub(super) struct Insert {
    /// The fields that the statement names. `None` is as many as it gives, from the first on.
    positions: Option<Vec<usize>>,
    source: Source,
    /// More of the same `VALUES`.
    pub more_rows: Option<Arc<[Piece]>>,
    /// `None` is whatever the table or the setting says.
    pub on_key: Option<OnKey>,
    on_conflict: Option<OnConflict>,
}

enum Source {
    Values(Rows),
    Query(Box<ast::Query>),
}

/// A cell is `None` where it says `DEFAULT`.
type Rows = Vec<Vec<Option<Expression>>>;

fn rows_of(cx: &Context<'_>, values: &ast::Values) -> Rows {
    let none = Inputs::default();
    let cell = |expr| (!tree::is_default(expr)).then(|| Expression::new(cx, expr, &none));
    values.rows.iter().map(|row| row.content.iter().map(cell).collect()).collect()
}

struct OnConflict {
    /// The key and the unique indexes on which a clash counts.
    arbiters: Vec<Vec<Field>>,
    /// Over the old row and then `excluded`. `None` is `DO NOTHING`.
    update: Option<(Assignments, Option<Expression>)>,
}

/// The positions of the columns that a statement lists.
pub(crate) fn positions_of<'a>(
    table: &Table,
    names: impl IntoIterator<Item = &'a Ident>,
) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for name in names {
        let position = table.column(&name.value).map_err(at(name))?;
        if positions.contains(&position) {
            return Err(at(name)(Error::syntax(format!(
                "column \"{}\" is listed twice",
                name.value
            ))));
        }
        positions.push(position);
    }
    Ok(positions)
}

/// The name of a column that a statement writes.
pub(super) fn column_name(name: &ast::ObjectName) -> Result<&Ident> {
    let only = if let [part] = &name.0[..] { part.as_ident() } else { None };
    only.ok_or_else(|| {
        Error::unsupported(format!(
            "cannot write to {name}: name a whole column, without its table"
        ))
    })
}

/// Fails if the field at `position` takes no value from a statement.
pub(super) fn require_writable(table: &Table, position: usize) -> Result<()> {
    let field = &table.schema.fields[position];
    match table.defaults.get(&field.id) {
        Some(default) if default.always => Err(Error::generated_always(format!(
            "column \"{}\" of \"{}\" is GENERATED ALWAYS; leave it out or write DEFAULT",
            field.name, table.name
        ))),
        _ => Ok(()),
    }
}

pub(super) fn plan(
    cx: &Context<'_>,
    insert: &ast::Insert,
    with: Option<&ast::With>,
) -> Result<(Target, Action)> {
    let ast::TableObject::TableName(name) = &insert.table else {
        return Err(Error::unsupported("INSERT needs the name of a table"));
    };
    refuse(
        "INSERT",
        &[
            (insert.overwrite, "OVERWRITE"),
            (insert.ignore, "IGNORE; write INSERT OR IGNORE"),
            (!insert.assignments.is_empty(), "SET"),
            (insert.partitioned.is_some() || !insert.after_columns.is_empty(), "PARTITION"),
            (insert.output.is_some(), "OUTPUT"),
            (insert.priority.is_some(), "a priority"),
            (insert.insert_alias.is_some(), "a row alias; use excluded"),
            (insert.settings.is_some() || insert.format_clause.is_some(), "SETTINGS or FORMAT"),
            (insert.multi_table_insert_type.is_some(), "several tables"),
            (
                matches!(insert.or, Some(SqliteOnConflict::Fail | SqliteOnConflict::Rollback)),
                "OR FAIL or OR ROLLBACK",
            ),
            (
                matches!(insert.on, Some(ref on) if !matches!(on, OnInsert::OnConflict(_))),
                "ON DUPLICATE KEY; write ON CONFLICT",
            ),
        ],
    )?;
    let target =
        Target::new(cx, name, insert.table_alias.as_ref().map(|alias| &alias.alias), with)?;
    let mut plan = Insert::new(cx, &target, &insert.columns, insert.source.as_deref())?;
    match insert.or {
        Some(SqliteOnConflict::Ignore) => {
            plan.on_conflict =
                Some(OnConflict { arbiters: arbiters(&target.table, None)?, update: None })
        }
        Some(SqliteOnConflict::Abort) => plan.on_key = Some(OnKey::Fail),
        Some(_) => plan.on_key = Some(OnKey::Replace),
        None => plan.on_key = insert.replace_into.then_some(OnKey::Replace),
    }
    if let Some(OnInsert::OnConflict(clause)) = &insert.on {
        let update = match &clause.action {
            OnConflictAction::DoNothing => None,
            OnConflictAction::DoUpdate(update) => {
                target.refuse_stemmed_search("ON CONFLICT", update)?;
                let both = inputs(&[
                    (&target.alias, target.table.columns()),
                    ("excluded", target.table.columns()),
                ]);
                let condition =
                    update.selection.as_ref().map(|expr| Expression::new(cx, expr, &both));
                Some((Assignments::new(cx, &target.table, &update.assignments, &both)?, condition))
            }
        };
        plan.on_conflict = Some(OnConflict {
            arbiters: arbiters(&target.table, clause.conflict_target.as_ref())?,
            update,
        });
    }
    Ok((target, Action::Insert(plan)))
}

fn arbiters(table: &Table, target: Option<&ConflictTarget>) -> Result<Vec<Vec<Field>>> {
    let key = (!table.schema.has_row_id()).then(|| (&table.key_name, table.schema.key_ids()));
    let unique = table
        .indexes
        .iter()
        .filter(|index| index.unique)
        .map(|index| (&index.name, index.fields.clone()));
    let mut all: Vec<(&String, Vec<FieldId>)> = key.into_iter().chain(unique).collect();
    match target {
        None => {}
        Some(ConflictTarget::OnConstraint(name)) => {
            let name = qualify(name)?;
            all.retain(|(other, _)| same_name(other, name.name));
        }
        Some(ConflictTarget::Columns(names)) => {
            let wanted: Vec<_> = positions_of(table, names)?
                .into_iter()
                .map(|i| table.schema.fields[i].id)
                .collect();
            all.retain(|(_, ids)| {
                ids.len() == wanted.len() && ids.iter().all(|id| wanted.contains(id))
            });
        }
    }
    if let (Some(target), []) = (target, &all[..]) {
        return Err(Error::invalid(format!(
            "ON CONFLICT{target} matches no key or unique constraint of \"{}\"",
            table.name
        )));
    }
    all.iter().map(|(_, ids)| table.fields(ids)).collect()
}

impl Insert {
    /// No `source` is `DEFAULT VALUES`.
    pub fn new(
        cx: &Context<'_>,
        target: &Target,
        columns: &[ast::ObjectName],
        source: Option<&ast::Query>,
    ) -> Result<Self> {
        let names = columns.iter().map(column_name).collect::<Result<Vec<_>>>()?;
        let positions =
            (!names.is_empty()).then(|| positions_of(&target.table, names)).transpose()?;
        let only_values = |query: &ast::Query| {
            target.with.is_none()
                && tree::is_bare(query)
                && query.order_by.is_none()
                && query.limit_clause.is_none()
        };
        let source = match source.map(|query| (query, &*query.body)) {
            None => Source::Values(vec![Vec::new()]),
            Some((query, SetExpr::Values(values))) if only_values(query) => {
                Source::Values(rows_of(cx, values))
            }
            Some((query, _)) => Source::Query(Box::new(target.in_scope(query.clone())?)),
        };
        Ok(Self { positions, source, more_rows: None, on_key: None, on_conflict: None })
    }

    pub fn is_quick(&self) -> bool {
        self.more_rows.is_none()
            && matches!(&self.source, Source::Values(rows) if rows.len() <= QUICK_ROWS && !rows.iter().flatten().flatten().any(Expression::has_subquery))
    }

    /// The positions that `given` values go to.
    fn positions(&self, table: &Table, given: usize) -> Result<std::borrow::Cow<'_, [usize]>> {
        let (positions, wanted) = match &self.positions {
            Some(named) => (named.into(), named.len()),
            None => (table.schema.visible().take(given).collect(), table.columns().len()),
        };
        let positions: std::borrow::Cow<'_, [usize]> = positions;
        if positions.len() != given {
            return Err(Error::syntax(format!(
                "INSERT into \"{}\" has {given} values for {wanted} columns",
                table.name
            )));
        }
        Ok(positions)
    }

    pub fn run(&self, cx: &Context<'_>, target: &Target, writer: &mut Writer<'_>) -> Result<()> {
        let table = &*target.table;
        if let Some((assignments, condition)) =
            self.on_conflict.as_ref().and_then(|clause| clause.update.as_ref())
        {
            assignments.validate(cx)?;
            condition.iter().try_for_each(|condition| condition.validate(cx))?;
        }
        match &self.source {
            Source::Values(rows) => {
                let positions = self.positions(table, rows.first().map_or(0, Vec::len))?;
                self.insert_values(cx, table, writer, &positions, rows)?;
                self.insert_pieces(cx, table, writer, &positions)
            }
            Source::Query(query) => {
                let plan = Resolver::new(cx).plan((**query).clone())?;
                let (columns, positions) =
                    (plan.columns().to_vec(), self.positions(table, plan.columns().len())?);
                positions.iter().try_for_each(|&position| require_writable(table, position))?;
                let mut batches = cx.start(plan)?;
                // An array does not say that it holds JSON or a `NUMERIC`, and would be cast as plain
                // text or with its padding zeros.
                let needs_types = columns.iter().zip(&*positions).any(|(column, &i)| {
                    let to = &table.schema.fields[i].ty;
                    column.ty.is_json() && !to.is_json()
                        || column.ty == Type::Numeric && !to.is_number()
                });
                if self.on_conflict.is_none() && !needs_types {
                    return writer.insert_batches(&positions, self.on_key(cx, table), &mut || {
                        Ok(batches.next().transpose()?.map(|batch| batch.columns().to_vec()))
                    });
                }
                for batch in batches {
                    let batch = batch?;
                    for row in 0..batch.num_rows() {
                        let cells = row_of(&batch, row, &columns).into_iter();
                        self.insert_row(
                            cx,
                            table,
                            writer,
                            &positions,
                            cells.map(|cell| Ok(Some(cell))),
                        )?;
                    }
                }
                Ok(())
            }
        }
    }

    fn on_key(&self, cx: &Context<'_>, table: &Table) -> OnKey {
        self.on_key.unwrap_or_else(|| OnKey::usual(cx, table))
    }

    fn insert_values(
        &self,
        cx: &Context<'_>,
        table: &Table,
        writer: &mut Writer<'_>,
        positions: &[usize],
        rows: &Rows,
    ) -> Result<()> {
        rows.iter().try_for_each(|cells| {
            if cells.len() != positions.len() {
                return Err(Error::syntax("the rows of VALUES must all have the same length"));
            }
            let evaluate = |cell: &Option<Expression>| {
                cell.as_ref().map(|cell| cell.evaluate(cx, &[])).transpose()
            };
            self.insert_row(cx, table, writer, positions, cells.iter().map(evaluate))
        })
    }

    /// Inserts the rest of a long `VALUES`. As far as it is plain literals, it is one bulk write.
    fn insert_pieces(
        &self,
        cx: &Context<'_>,
        table: &Table,
        writer: &mut Writer<'_>,
        positions: &[usize],
    ) -> Result<()> {
        let Some(pieces) = &self.more_rows else { return Ok(()) };
        // SQLite's dialect gives some literals another meaning, and a prepared statement may have
        // been cut up under another dialect than it runs in.
        let may_skip_parser = cx.settings().short_path && cx.settings().dialect == Dialect::Silt;
        let literals = |piece: &Piece| may_skip_parser.then(|| piece.literals(positions.len()))?;
        let mut pieces = pieces.iter().map(|piece| (piece, literals(piece))).peekable();
        // There is only one, because each leaves a layer that later lookups must search.
        if self.on_conflict.is_none() {
            writer.insert_batches(positions, self.on_key(cx, table), &mut || {
                let cells =
                    pieces.next_if(|(_, cells)| cells.is_some()).and_then(|(_, cells)| cells);
                cells.map(|cells| columns_of(cx, table, positions, cells)).transpose()
            })?;
        }
        pieces.try_for_each(|(piece, cells)| {
            cx.check()?;
            let Some(cells) = cells else {
                return piece.parse(|values| {
                    self.insert_values(cx, table, writer, positions, &rows_of(cx, values))
                });
            };
            let mut cells = cells.into_iter().map(|cell| Ok(Some(cell)));
            while cells.len() > 0 {
                let row = cells.by_ref().take(positions.len());
                self.insert_row(cx, table, writer, positions, row)?;
            }
            Ok(())
        })
    }

    /// `cells` has, for each of `positions`, the statement's value or `None` for the default.
    fn insert_row(
        &self,
        cx: &Context<'_>,
        table: &Table,
        writer: &mut Writer<'_>,
        positions: &[usize],
        cells: impl Iterator<Item = Result<Option<Value>>>,
    ) -> Result<()> {
        let mut given = vec![None; table.schema.fields.len()];
        for (&position, cell) in positions.iter().zip(cells) {
            given[position] = cell?;
        }
        let (mut row, mut on_key) = (Vec::with_capacity(given.len()), self.on_key(cx, table));
        for (position, mut value) in given.into_iter().enumerate() {
            if cx.settings().dialect == Dialect::Sqlite {
                // There NULL asks for a new key.
                value.take_if(|v| v.is_null() && table.schema.lone_integer_key() == Some(position));
                value = value
                    .map(|value| sqlite_values::as_stored(table, position, value))
                    .transpose()?;
            }
            match value {
                Some(_) => require_writable(table, position)?,
                None if writer.rules.may_draw_taken_key(position) => on_key = OnKey::Fail,
                None => {}
            }
            row.push(writer.value_for(position, value)?);
        }
        let Some(clause) = &self.on_conflict else { return writer.insert(row, on_key) };
        let Some(old) = clause.clash(table, writer, &row)? else {
            if clause.update.is_some() {
                writer.touch(key_of(table, &row));
            }
            return writer.insert(row, on_key);
        };
        let Some((assignments, condition)) = &clause.update else { return Ok(()) };
        let both = [&old[table.schema.visible()], &row[table.schema.visible()]].concat();
        if let Some(condition) = condition
            && condition.test(cx, &both)? != Some(true)
        {
            return Ok(());
        }
        if !writer.touch(key_of(table, &old)) {
            let row = describe(table.columns(), &old[table.schema.visible()]);
            return Err(Error::written_twice(format!(
                "ON CONFLICT DO UPDATE would write {row} in \"{}\" twice",
                table.name
            )));
        }
        writer.update(old, assignments.evaluate(cx, &both)?)
    }
}

/// `cells`, which go row after row to the fields at `positions`, as a column for each.
fn columns_of(
    cx: &Context<'_>,
    table: &Table,
    positions: &[usize],
    mut cells: Vec<Value>,
) -> Result<Vec<ArrayRef>> {
    positions.iter().try_for_each(|&position| require_writable(table, position))?;
    let fields = positions.iter().map(|&position| &table.schema.fields[position]);
    for (cell, field) in cells.iter_mut().zip(fields.clone().cycle()) {
        *cell = fit(cx, table, field, std::mem::take(cell))?;
    }
    let column =
        |(i, field): (usize, &Field)| build(&field.ty, cells[i..].iter().step_by(positions.len()));
    fields.enumerate().map(column).collect()
}

impl OnConflict {
    /// The live row that `row` clashes with, if any.
    fn clash(
        &self,
        table: &Table,
        writer: &mut Writer<'_>,
        row: &[Value],
    ) -> Result<Option<Vec<Value>>> {
        let view = writer.rows_beside(row)?;
        for fields in &self.arbiters {
            let values: Vec<_> = fields
                .iter()
                .filter_map(|field| Some(row[table.schema.position(field.id)?].clone()))
                .collect();
            if let Some((_, found)) = find_by(&view, table, fields, &values)?.first() {
                return found.values(&table.schema.fields).map(Some);
            }
        }
        Ok(None)
    }
}
