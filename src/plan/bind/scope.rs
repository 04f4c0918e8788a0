//! What users' names mean at each point of a query.

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};
use sqlparser::ast::{self, Ident};

use super::{Binder, access, last_part, name_parts, place_name};
use crate::catalog::ObjectId;
use crate::catalog::name::find_schema;
use crate::error::{Error, Result};
use crate::plan::node;
use crate::value::{FieldId, same_name};

/// The columns that a `FROM` clause offers, in the order of `*`.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub columns: Vec<ScopeColumn>,
    /// Whether these are the inputs of an expression outside any query. There, a name that several
    /// columns have means the first.
    pub is_one_row: bool,
}

#[derive(Clone)]
pub(crate) struct ScopeColumn {
    pub table: Option<String>,
    pub name: String,
    pub expr: Expr,
    pub visibility: Visibility,
    /// Whether an outer join may fill it with nulls.
    pub is_padded: bool,
    /// For a column of a table or a view: the position of that among the binder's `mentions`, and
    /// the column's position in it.
    pub source: Option<(usize, usize)>,
    /// The table and the field that it is, if it is a stored one.
    pub origin: Option<(ObjectId, FieldId)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Visibility {
    Everywhere,
    /// Left out of `*`.
    Hidden,
    /// One side of a `USING` column, which needs its table's name.
    Qualified,
}

impl ScopeColumn {
    pub fn new(table: Option<String>, name: &str, expr: Expr) -> Self {
        let (name, visibility) = (name.into(), Visibility::Everywhere);
        Self { table, name, expr, visibility, is_padded: false, source: None, origin: None }
    }

    pub fn is_of(&self, table: &str) -> bool {
        self.table.as_ref().is_some_and(|own| same_name(own, table))
    }
}

impl Scope {
    /// The position of the column with this name, if there is exactly one.
    pub fn find(&self, table: Option<&Ident>, name: &Ident) -> Result<Option<usize>> {
        let mut found = self.columns.iter().enumerate().filter(|(_, column)| {
            same_name(&column.name, &name.value)
                && match table {
                    Some(table) => column.is_of(&table.value),
                    None => column.visibility != Visibility::Qualified,
                }
        });
        let first = found.next().map(|(position, _)| position);
        if !self.is_one_row && found.next().is_some() {
            let problem = format!(
                "column \"{}\" is ambiguous; qualify it with its table, or give it an alias",
                name.value
            );
            return Err(place_name(Error::ambiguous_column(problem), name));
        }
        Ok(first)
    }

    pub fn has_table(&self, table: &str) -> bool {
        self.columns.iter().any(|column| column.is_of(table))
    }

    pub fn tables(&self) -> Vec<&str> {
        let mut tables: Vec<&str> =
            self.columns.iter().filter_map(|c| c.table.as_deref()).collect();
        tables.dedup();
        tables
    }

    /// Puts the columns of `right` after these.
    pub fn append(&mut self, right: Self) -> Result<()> {
        if let Some(table) = right.tables().into_iter().find(|table| self.has_table(table)) {
            let problem =
                format!("table name \"{table}\" appears twice in FROM; give one an alias");
            return Err(Error::syntax(problem));
        }
        self.columns.extend(right.columns);
        Ok(())
    }
}

/// A part of a `FROM` clause. The plan may have more columns than the scope shows.
pub(crate) struct Relation {
    pub plan: LogicalPlan,
    pub scope: Scope,
}

/// The state of one `SELECT` while its expressions are bound.
#[derive(Default)]
pub(crate) struct Level {
    pub scope: Scope,
    /// The clause being bound, if it allows neither aggregates nor windows.
    pub scalar_clause: Option<&'static str>,
    /// The select list, for names that match no input column.
    pub outputs: Vec<(String, Expr)>,
    /// The aggregate calls so far, each with the column that stands for it.
    pub aggregates: Vec<(Column, Expr)>,
    /// The calls of `GROUPING()` so far, each as its column and its arguments.
    pub groupings: Vec<(Column, Vec<Expr>)>,
    pub windows: Vec<ast::NamedWindowDefinition>,
    /// With `GROUP BY`, the subqueries so far. One that is written twice is bound only once, so that
    /// the select list's copy equals the grouping key.
    pub subqueries: Option<Vec<(ast::Expr, Expr)>>,
}

impl Binder<'_> {
    /// Calls `bind` inside `level`, and hands that back as it then is.
    pub(super) fn within<T>(
        &mut self,
        level: Level,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Level)> {
        self.levels.push(level);
        let bound = bind(self);
        let level = self.levels.pop().unwrap_or_default();
        Ok((bound?, level))
    }

    /// Calls `bind` with the columns of `scope` in reach, for a clause that has no aggregates.
    pub(super) fn scalar_in<T>(
        &mut self,
        scope: Scope,
        clause: &'static str,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Scope)> {
        let level = Level { scope, scalar_clause: Some(clause), ..Level::default() };
        self.within(level, bind).map(|(bound, level)| (bound, level.scope))
    }

    pub(super) fn level(&mut self) -> Result<&mut Level> {
        self.levels.last_mut().ok_or_else(|| Error::internal("an expression is outside any query"))
    }

    /// The value of a column, noting that the statement depends on it.
    pub(super) fn mention(&mut self, column: &ScopeColumn) -> Expr {
        if let Some((table, position)) = column.source {
            self.mentions[table].1.insert(position);
        }
        column.expr.clone()
    }

    /// The value of a dotted name: a column, perhaps after its table and before struct fields.
    pub(super) fn name(&mut self, parts: &[Ident]) -> Result<Expr> {
        // A table's name, however far out, comes before that of a struct column.
        let is_table = |level: &Level| parts.len() > 1 && level.scope.has_table(&parts[0].value);
        let table_depth = self.levels.iter().rposition(is_table);
        for depth in (0..self.levels.len()).rev().filter(|d| table_depth.is_none_or(|t| t == *d)) {
            // `table.column`, then `schema.table.column`, then `column`.
            for position in [1_usize, 2, 0] {
                let Some(name) = parts.get(position) else { continue };
                let table = position.checked_sub(1).map(|before| &parts[before]);
                let is_schema =
                    |name| find_schema(name).or(self.relations.catalog().schema(name)).is_some();
                if position == 2 && !is_schema(&parts[0].value) {
                    continue;
                }
                let scope = &self.levels[depth].scope;
                if let Some(found) = scope.find(table, name)? {
                    let column = scope.columns[found].clone();
                    if let Some(origin) = column.origin.filter(|_| self.calls.is_empty()) {
                        self.relations.note_column(name, origin);
                    }
                    let value = self.mention(&column);
                    return parts[position + 1..].iter().try_fold(value, access::field);
                }
            }
        }
        if let Some(value) = self.argument_named(parts)? {
            return Ok(value);
        }
        if let Some(value) = self.trigger_value(parts)? {
            return Ok(value);
        }
        if let [name] = parts {
            let mut outputs = self.level()?.outputs.iter();
            if let Some((_, value)) = outputs.find(|(o, _)| same_name(o, &name.value)) {
                return Ok(value.clone());
            }
            if self.levels.iter().any(|level| level.scope.has_table(&name.value)) {
                return self.whole_row(name);
            }
            if name.quote_style.is_none() && same_name(&name.value, "current_schema") {
                return self.current_schema();
            }
        }
        Err(self.unknown(parts))
    }

    /// A table's row as a struct. It is null where an outer join has filled the row with nulls.
    pub(super) fn whole_row(&mut self, table: &Ident) -> Result<Expr> {
        let columns = self.columns_of(table)?;
        let known = columns.iter().map(|(_, value)| value.clone().is_not_null()).collect();
        let row = access::structure(columns)?;
        let mut in_reach = self.levels.iter().rev().flat_map(|level| &level.scope.columns);
        if !in_reach.find(|column| column.is_of(&table.value)).is_some_and(|c| c.is_padded) {
            return Ok(row);
        }
        Ok(node::case(vec![(node::combine(Operator::Or, known), row)], None))
    }

    /// The names and values of `table.*`.
    pub(super) fn columns_of(&mut self, table: &Ident) -> Result<Vec<(String, Expr)>> {
        let mut scopes = self.levels.iter().rev().map(|level| &level.scope);
        let Some(scope) = scopes.find(|scope| scope.has_table(&table.value)) else {
            return Err(self.unknown_table(table));
        };
        let shown = |c: &&ScopeColumn| c.is_of(&table.value) && c.visibility != Visibility::Hidden;
        let columns: Vec<_> = scope.columns.iter().filter(shown).cloned().collect();
        Ok(columns.into_iter().map(|column| (column.name.clone(), self.mention(&column))).collect())
    }

    /// The names and values of `name.*`: the columns of a table, or else the fields of a struct.
    pub(super) fn qualified_wildcard(
        &mut self,
        name: &ast::ObjectName,
    ) -> Result<Vec<(String, Expr)>> {
        self.columns_of(last_part(name)?).or_else(|error| {
            let value = self.name(&name_parts(name)?);
            value.and_then(|value| access::fields(&value)).map_err(|_| error)
        })
    }

    fn unknown(&self, parts: &[Ident]) -> Error {
        let scopes = || self.levels.iter().rev().map(|level| &level.scope);
        let (table, name) = match parts {
            [.., table, name] if scopes().any(|scope| scope.has_table(&table.value)) => {
                (Some(table.value.as_str()), name)
            }
            [table, name, ..] if scopes().any(|scope| scope.has_table(&table.value)) => {
                (Some(table.value.as_str()), name)
            }
            [table, _, ..] => return self.unknown_table(table),
            [name] => (None, name),
            [] => return Error::internal("a name has no parts"),
        };
        let columns = scopes().flat_map(|scope| &scope.columns).filter(|column| {
            column.visibility != Visibility::Hidden && table.is_none_or(|table| column.is_of(table))
        });
        let innermost = scopes().next().map(Scope::tables).unwrap_or_default();
        let what = match (table, innermost.as_slice()) {
            (Some(table), _) | (None, &[table]) => {
                format!("column \"{}\" not found in \"{table}\"", name.value)
            }
            _ => format!("column \"{}\" not found", name.value),
        };
        let known = columns.map(|column| column.name.as_str());
        place_name(Error::unknown_column(what, &name.value, known), name)
    }

    pub(super) fn unknown_table(&self, table: &Ident) -> Error {
        let what = format!("table \"{}\" not found in FROM", table.value);
        let known = self.levels.iter().flat_map(|level| level.scope.tables());
        place_name(Error::unknown_table(what, &table.value, known), table)
    }
}
