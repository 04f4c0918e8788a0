//! Binding `INSERT`, `UPDATE`, `DELETE` and `MERGE`.
//!
//! Each becomes queries, bound like any other, and a description of what to write for their rows.
//! DataFusion's own hooks for writes are not used: they get no filter for a subquery, or for a
//! condition that is never true.

mod change;
mod insert;
mod merge;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{Expr, LogicalPlan};
use sqlparser::ast::{self, AssignmentTarget, Ident, SelectItem, Statement};

use super::scope::{Relation, Scope, ScopeColumn};
use super::{Binder, place_name, typing};
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::plan::node;
use crate::plan::source::supplied::Supplied;
use crate::plan::statement::{Assignments, BoundWrite, Cell, QueryId, Returning};
use crate::syntax::parse::refuse;
use crate::syntax::tree;
use crate::value::Field;

/// The table that a statement writes.
struct Target {
    table: Arc<Table>,
    /// What the statement calls it.
    alias: String,
}

/// The positions of the columns that a statement lists.
pub(crate) fn positions_of<'a>(
    table: &Table,
    names: impl IntoIterator<Item = &'a Ident>,
) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for name in names {
        let position = table.column(&name.value).map_err(|error| place_name(error, name))?;
        if positions.contains(&position) {
            let problem = format!("column \"{}\" is listed twice", name.value);
            return Err(place_name(Error::syntax(problem), name));
        }
        positions.push(position);
    }
    Ok(positions)
}

/// Fails if the field at `position` takes no value from a statement.
pub(crate) fn require_writable(table: &Table, position: usize) -> Result<()> {
    let field = &table.schema.fields[position];
    match table.defaults.get(&field.id) {
        Some(default) if default.always => Err(Error::generated_always(format!(
            "column \"{}\" of \"{}\" is GENERATED ALWAYS; leave it out or write DEFAULT",
            field.name, table.name
        ))),
        _ => Ok(()),
    }
}

/// The name of a column that a statement writes.
fn column_name(name: &ast::ObjectName) -> Result<&Ident> {
    let only = if let [part] = &name.0[..] { part.as_ident() } else { None };
    only.ok_or_else(|| {
        Error::unsupported(format!(
            "cannot write to {name}: name a whole column, without its table"
        ))
    })
}

impl Target {
    /// `clause` sees copies of rows, which no longer show whose words are stemmed.
    fn refuse_stemmed_search(&self, clause: &str, syntax: &impl ast::Visit) -> Result<()> {
        let stems = self.table.search_indexes().any(|index| !index.search.stemmer.is_empty());
        let is_refused = stems && tree::has_text_search(syntax);
        refuse(clause, &[(is_refused, "a text search on a table with a stemmer")])
    }
}

impl Binder<'_> {
    /// `statement` is a write, or a `WITH` that has one as its body.
    pub fn write(&mut self, statement: &Statement) -> Result<BoundWrite> {
        let (target, action) = match statement {
            Statement::Query(query) if let Some(inner) = tree::write_inside(query) => {
                if !tree::has_only_with(query) {
                    return Err(Error::unsupported("a write takes no clause of a query but WITH"));
                }
                self.with(query)?;
                return self.write(inner);
            }
            Statement::Insert(insert) => self.insert(insert)?,
            Statement::Update(update) => self.update(update)?,
            Statement::Delete(delete) => self.delete(delete)?,
            Statement::Merge(merge) => self.merge(merge)?,
            _ => return Err(Error::internal("not a statement that writes rows")),
        };
        let returning = tree::returning(statement).map(|items| self.returning(&target, items));
        Ok(BoundWrite { returning: returning.transpose()?, table: target.table, action })
    }

    fn target(&self, name: &ast::ObjectName, alias: Option<&Ident>) -> Result<Target> {
        let table = self.relations.target(name)?;
        Ok(Target { alias: alias.map_or(&table.name, |alias| &alias.value).clone(), table })
    }

    fn target_of(&self, factor: &ast::TableFactor) -> Result<Target> {
        let (name, alias) = tree::plain_table(factor).ok_or_else(|| {
            Error::unsupported(format!("cannot write to {factor}: it is not a plain table"))
        })?;
        self.target(name, alias)
    }

    /// The rows of `target`, and the value there of each of its fields.
    fn target_rows(&mut self, target: &Target) -> Result<(Relation, Vec<Expr>)> {
        let relation = self.provided(self.relations.rows_of(&target.table)?, &target.alias)?;
        let fields = node::references(&relation.plan);
        Ok((relation, fields))
    }

    /// The rows that a statement supplies to a query: a row of `target` under each of `names`.
    fn supplied_rows(&mut self, target: &Target, names: &[&str]) -> Result<SuppliedRows> {
        let fields =
            || names.iter().flat_map(|n| target.table.columns().iter().map(move |f| (n, f)));
        let source = Arc::new(Supplied::new(fields().map(|(_, field)| field)));
        let scan =
            node::scan(self.names.table("supplied"), source.clone() as Arc<dyn TableProvider>)?;
        let hints = fields().map(|(_, field)| field.name.as_str()).chain(["position"]);
        let columns: Vec<_> = hints.map(|hint| self.names.column(hint)).collect();
        let plan = node::rename(scan, &columns)?;
        let mut values = node::references(&plan);
        let position = values.pop().unwrap_or_default();
        let column = |((table, field), value): ((&&str, &Field), Expr)| {
            ScopeColumn::new(Some((*table).into()), &field.name, value)
        };
        let scope = Scope { columns: fields().zip(values).map(column).collect(), is_one_row: true };
        Ok(SuppliedRows { source, plan, scope, position })
    }

    /// Adds the query that gives `outputs` for each row of `plan`.
    fn add_query(
        &mut self,
        plan: LogicalPlan,
        mut outputs: Vec<Expr>,
        supplied: Option<Arc<Supplied>>,
    ) -> Result<QueryId> {
        let plan = self.join_subqueries(plan, &mut outputs)?;
        let mut name = |value| node::named(typing::settle(value), &self.names.column("value"));
        let plan = node::project(plan, outputs.into_iter().map(&mut name).collect())?;
        self.add_plan(plan, supplied)
    }

    fn add_plan(&mut self, plan: LogicalPlan, supplied: Option<Arc<Supplied>>) -> Result<QueryId> {
        let columns = plan.schema().fields().iter().map(|field| Field::from_arrow(field));
        let columns = columns.collect::<Result<_>>()?;
        self.queries.push((plan, columns, supplied));
        Ok(self.queries.len() - 1)
    }

    /// The value that `written` gives `field`. If it needs computing, it is added to `outputs`.
    fn cell(
        &mut self,
        written: &ast::Expr,
        field: &Field,
        outputs: &mut Vec<Expr>,
    ) -> Result<Cell> {
        Ok(match written {
            _ if tree::is_default(written) => Cell::Default,
            _ if let Some(value) = tree::literal(written) => Cell::Constant(value),
            ast::Expr::Value(ast::ValueWithSpan {
                value: ast::Value::Placeholder(name), ..
            }) => Cell::Parameter(self.assigned_parameter(name, &field.ty)?),
            _ => {
                outputs.push(self.expr(written)?);
                Cell::Column(outputs.len() - 1)
            }
        })
    }

    /// `SET a = …, (b, c) = (…, DEFAULT)`, with the columns of `scope` in reach.
    fn assignments(
        &mut self,
        table: &Table,
        written: &[ast::Assignment],
        scope: Scope,
        outputs: &mut Vec<Expr>,
    ) -> Result<Assignments> {
        let (mut names, mut values) = (Vec::new(), Vec::new());
        for assignment in written {
            let (own_names, own_values) = match (&assignment.target, &assignment.value) {
                (AssignmentTarget::ColumnName(name), value) => {
                    (std::slice::from_ref(name), std::slice::from_ref(value))
                }
                (AssignmentTarget::Tuple(names), ast::Expr::Tuple(values))
                    if names.len() == values.len() =>
                {
                    (&names[..], &values[..])
                }
                _ => {
                    return Err(Error::unsupported(
                        "SET (a, b) = … needs a list with a value for each column",
                    ));
                }
            };
            names.extend(own_names.iter().map(column_name).collect::<Result<Vec<_>>>()?);
            values.extend(own_values);
        }
        self.cells(table, positions_of(table, names)?, values, (scope, "SET"), outputs)
    }

    /// Binds each of `values`, which stand in `clause`, for the field at its position.
    fn cells(
        &mut self,
        table: &Table,
        positions: Vec<usize>,
        values: Vec<&ast::Expr>,
        (scope, clause): (Scope, &'static str),
        outputs: &mut Vec<Expr>,
    ) -> Result<Assignments> {
        let (cells, _) = self.scalar_in(scope, clause, |binder| {
            let mut cells = Vec::new();
            for (position, value) in positions.into_iter().zip(values) {
                let cell = binder.cell(value, &table.schema.fields[position], outputs)?;
                if !matches!(cell, Cell::Default) {
                    require_writable(table, position)?;
                }
                cells.push((position, cell));
            }
            Ok(cells)
        })?;
        Ok(cells)
    }

    fn returning(&mut self, target: &Target, items: &Vec<SelectItem>) -> Result<Returning> {
        target.refuse_stemmed_search("RETURNING", items)?;
        let rows = self.supplied_rows(target, &[&target.alias])?;
        let (outputs, _) = self.scalar_in(rows.scope, "RETURNING", |binder| {
            items.iter().map(|item| binder.select_item(item)).collect::<Result<Vec<_>>>()
        })?;
        let (names, mut outputs): (Vec<_>, Vec<_>) = outputs.into_iter().flatten().unzip();
        outputs.push(rows.position);
        let query = self.add_query(rows.plan, outputs, Some(rows.source))?;
        let typed = names.into_iter().zip(&self.queries[query].1);
        let columns = typed.map(|(name, column)| Field::new(name, column.ty.clone())).collect();
        Ok(Returning { query, columns })
    }
}

struct SuppliedRows {
    source: Arc<Supplied>,
    plan: LogicalPlan,
    scope: Scope,
    /// Each row's number, which a query over them must give as its last column.
    position: Expr,
}
