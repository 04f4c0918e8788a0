//! `INSERT`, with `ON CONFLICT` and SQLite's spellings of it.

use sqlparser::ast::{self, OnConflictAction, OnInsert, SetExpr, SqliteOnConflict};

use super::{Target, column_name, is_identity, positions_of, require_writable};
use crate::catalog::{Event, Table};
use crate::error::{Error, Result};
use crate::plan::bind::Binder;
use crate::plan::bind::scope::Scope;
use crate::plan::node;
use crate::plan::statement::{
    Action, Assignments, Insert, InsertSource, OnConflict, QueryId, ValuesRow,
};
use crate::syntax::parse::{overriding, refuse};
use crate::syntax::tree;
use crate::txn::OnKey;

impl Binder<'_> {
    pub(super) fn insert(&mut self, insert: &ast::Insert) -> Result<(Target, Action)> {
        let ast::TableObject::TableName(name) = &insert.table else {
            return Err(Error::unsupported("INSERT needs the name of a table"));
        };
        check_supported(insert)?;
        let alias = insert.table_alias.as_ref().map(|alias| &alias.alias);
        let is_plain = insert.on.is_none() && insert.or.is_none() && !insert.replace_into;
        let target = self.target(name, alias, is_plain.then_some(Event::Insert))?;
        let (positions, source) = self.insert_source(&target.table, insert)?;
        let (on_key, mut on_conflict) = match insert.or {
            Some(SqliteOnConflict::Ignore) => (
                None,
                Some(OnConflict { arbiters: self.arbiters(&target.table, None)?, update: None }),
            ),
            Some(SqliteOnConflict::Abort) => (Some(OnKey::Fail), None),
            Some(_) => (Some(OnKey::Replace), None),
            None => (insert.replace_into.then_some(OnKey::Replace), None),
        };
        if let Some(OnInsert::OnConflict(clause)) = &insert.on {
            let update = match &clause.action {
                OnConflictAction::DoNothing => None,
                OnConflictAction::DoUpdate(update) => Some(self.do_update(&target, update)?),
            };
            let arbiters = self.arbiters(&target.table, clause.conflict_target.as_ref())?;
            on_conflict = Some(OnConflict { arbiters, update });
        }
        Ok((
            target,
            Action::Insert(Insert {
                positions,
                source,
                on_key,
                on_conflict,
                overriding: overriding(insert),
            }),
        ))
    }

    /// The positions of the fields that `insert` gives values for, and its rows.
    fn insert_source(
        &mut self,
        table: &Table,
        insert: &ast::Insert,
    ) -> Result<(Vec<usize>, InsertSource)> {
        let listed = &insert.columns;
        let Some(query) = insert.source.as_deref() else {
            let defaults = ValuesRow { cells: Vec::new(), query: None };
            return Ok((
                inserted_positions(table, listed, 0)?,
                InsertSource::Values(vec![defaults]),
            ));
        };
        if let SetExpr::Values(values) = &*query.body
            && query.with.is_none()
            && tree::has_only_with(query)
        {
            let given = values.rows.first().map_or(0, |row| row.content.len());
            let positions = inserted_positions(table, listed, given)?;
            let rows = self.values_rows(table, &positions, values)?;
            return Ok((positions, InsertSource::Values(rows)));
        }
        let plan = self.query(query)?.plan;
        let positions = inserted_positions(table, listed, plan.schema().fields().len())?;
        let is_overridden = |position| overriding(insert).is_some() && is_identity(table, position);
        let mut given = positions.iter().copied().filter(|position| !is_overridden(*position));
        given.try_for_each(|position| require_writable(table, position))?;
        Ok((positions, InsertSource::Query(self.add_plan(plan, None)?)))
    }

    /// Each cell is cast to its own column, so the rows need not agree on types.
    pub fn values_rows(
        &mut self,
        table: &Table,
        positions: &[usize],
        values: &ast::Values,
    ) -> Result<Vec<ValuesRow>> {
        let mut rows = Vec::with_capacity(values.rows.len());
        for row in &values.rows {
            if row.content.len() != positions.len() {
                return Err(Error::syntax("the rows of VALUES must all have the same length"));
            }
            let mut outputs = Vec::new();
            let (cells, _) = self.scalar_in(Scope::default(), "VALUES", |binder| {
                let fields = positions.iter().map(|&position| &table.schema.fields[position]);
                row.content
                    .iter()
                    .zip(fields)
                    .map(|(c, f)| binder.cell(c, f, &mut outputs))
                    .collect()
            })?;
            let query =
                (!outputs.is_empty()).then(|| self.add_query(node::one_row(), outputs, None));
            rows.push(ValuesRow { cells, query: query.transpose()? });
        }
        Ok(rows)
    }

    fn do_update(
        &mut self,
        target: &Target,
        update: &ast::DoUpdate,
    ) -> Result<(QueryId, Assignments)> {
        target.refuse_stemmed_search("ON CONFLICT", update)?;
        let mut rows = self.supplied_rows(target, &[&target.alias, "excluded"])?;
        let mut outputs = Vec::new();
        let assignments =
            self.assignments(&target.table, &update.assignments, rows.scope.clone(), &mut outputs)?;
        if let Some(written) = &update.selection {
            let (condition, _) =
                self.scalar_in(rows.scope, "WHERE", |binder| binder.condition(written, "WHERE"))?;
            rows.plan = self.filter(rows.plan, condition)?;
        }
        outputs.push(rows.position);
        Ok((self.add_query(rows.plan, outputs, Some(rows.source))?, assignments))
    }
}

/// The fields that `given` values go to: those that are `listed`, or else the first ones.
pub(super) fn inserted_positions(
    table: &Table,
    listed: &[ast::ObjectName],
    given: usize,
) -> Result<Vec<usize>> {
    let (positions, wanted) = match listed {
        [] => (table.schema.visible().take(given).collect(), table.columns().len()),
        _ => {
            let names = listed.iter().map(column_name).collect::<Result<Vec<_>>>()?;
            (positions_of(table, names)?, listed.len())
        }
    };
    if positions.len() != given {
        return Err(Error::syntax(format!(
            "INSERT into \"{}\" has {given} values for {wanted} columns",
            table.name
        )));
    }
    Ok(positions)
}

fn check_supported(insert: &ast::Insert) -> Result<()> {
    let stops_early =
        matches!(insert.or, Some(SqliteOnConflict::Fail | SqliteOnConflict::Rollback));
    let is_mysql = insert.on.as_ref().is_some_and(|on| !matches!(on, OnInsert::OnConflict(_)));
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
            (stops_early, "OR FAIL or OR ROLLBACK"),
            (is_mysql, "ON DUPLICATE KEY; write ON CONFLICT"),
        ],
    )
}
