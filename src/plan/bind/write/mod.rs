//! Binding `INSERT`, `UPDATE`, `DELETE` and `MERGE`.
//!
//! Each becomes queries, bound like any other, and a description of what to write for their rows.
//! DataFusion's own hooks for writes are not used: they get no filter for a subquery, or for a
//! condition that is never true.

mod arbiters;
mod change;
mod insert;
mod merge;
mod set;
mod with;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{Expr, LogicalPlan};
use sqlparser::ast::{self, Ident, SelectItem, Statement};

pub(crate) use self::with::WithWrites;
use super::scope::{Relation, Scope, ScopeColumn, Visibility};
use super::{Binder, place_name, typing};
use crate::catalog::{DefaultSource, Event, Table};
use crate::error::{Error, Result};
use crate::plan::node;
use crate::plan::relations::Purpose;
use crate::plan::source::supplied::Supplied;
use crate::plan::statement::{Assignments, BoundWrite, Cell, QueryId, Returning};
use crate::syntax::parse::refuse;
use crate::syntax::tree;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Field, Type};

/// The table that a statement writes.
struct Target {
    table: Arc<Table>,
    /// What the statement calls it.
    alias: String,
    /// The columns of other tables that `RETURNING` may name, each with its table.
    carried: Vec<(Option<String>, Field)>,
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

/// Fails if the column at `position` is computed from the others.
pub(crate) fn require_given(table: &Table, position: usize) -> Result<()> {
    let field = &table.schema.fields[position];
    if table.is_generated(position) {
        return Err(Error::generated_always(format!(
            "column \"{}\" of \"{}\" is generated; leave it out or write DEFAULT",
            field.name, table.name
        )));
    }
    Ok(())
}

/// Fails if the field at `position` takes no value from a statement.
pub(crate) fn require_writable(table: &Table, position: usize) -> Result<()> {
    require_given(table, position)?;
    let field = &table.schema.fields[position];
    match table.defaults.get(&field.id) {
        Some(default) if default.always => Err(Error::generated_always(format!(
            "column \"{}\" of \"{}\" is GENERATED ALWAYS; leave it out or write DEFAULT",
            field.name, table.name
        ))),
        _ => Ok(()),
    }
}

/// Whether the field at `position` draws its default from a sequence.
pub(crate) fn is_identity(table: &Table, position: usize) -> bool {
    let default = table.defaults.get(&table.schema.fields[position].id);
    default.is_some_and(|default| matches!(default.source, DefaultSource::Sequence(_)))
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
    /// Adds to `outputs` those columns of other tables in `scope` that `returning` may name, and gives
    /// their number. They travel with each written row.
    fn carry(
        &mut self,
        scope: &Scope,
        returning: Option<&Vec<SelectItem>>,
        outputs: &mut Vec<Expr>,
    ) -> Result<usize> {
        let text: String =
            returning.into_iter().flatten().map(|item| format!("{item} ").to_lowercase()).collect();
        let is_named = |name: &String| text.contains(&name.to_lowercase());
        for column in scope
            .columns
            .iter()
            .filter(|column| !column.is_of(&self.alias) && column.visibility != Visibility::Hidden)
        {
            if is_named(&column.name) || column.table.as_ref().is_some_and(is_named) {
                let value = typing::settle(column.expr.clone());
                self.carried.push((
                    column.table.clone(),
                    Field::new(&column.name, typing::type_of_expr(&value)?),
                ));
                outputs.push(value);
            }
        }
        Ok(self.carried.len())
    }

    /// Refuses a text search in `clause` if the table has an index with a stemmer. The clause sees
    /// copies of rows, which have no link to that index.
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
            Statement::Query(query) => return self.write_after_with(query),
            Statement::Insert(insert) => self.insert(insert)?,
            Statement::Update(update) => self.update(update)?,
            Statement::Delete(delete) => self.delete(delete)?,
            Statement::Merge(merge) => self.merge(merge)?,
            _ => return Err(Error::internal("not a statement that writes rows")),
        };
        let returning = tree::returning(statement).map(|items| self.returning(&target, items));
        Ok(BoundWrite { returning: returning.transpose()?, table: target.table, action })
    }

    fn write_after_with(&mut self, query: &ast::Query) -> Result<BoundWrite> {
        let inner = tree::write_inside(query).filter(|_| tree::has_only_with(query));
        let inner = inner
            .ok_or_else(|| Error::unsupported("a write takes no clause of a query but WITH"))?;
        self.with(query)?;
        self.write(inner)
    }

    /// `event` is `None` for a statement that may do more than one thing to a row.
    fn target(
        &self,
        name: &ast::ObjectName,
        alias: Option<&Ident>,
        event: Option<Event>,
    ) -> Result<Target> {
        let table = self.relations.target(name)?;
        table.require_no_query("be written")?;
        if table.is_view() && !table.triggers.iter().any(|trigger| Some(trigger.event()) == event) {
            return Err(Error::wrong_object_type(format!(
                "view \"{}\" has no INSTEAD OF trigger for {}",
                table.name,
                event.map_or("an upsert or a MERGE", |event| event.as_str_name())
            )));
        }
        Ok(Target {
            alias: alias.map_or(&table.name, |alias| &alias.value).clone(),
            table,
            carried: Vec::new(),
        })
    }

    fn target_of(&self, factor: &ast::TableFactor, event: Option<Event>) -> Result<Target> {
        let (name, alias) = tree::plain_table(factor).ok_or_else(|| {
            Error::unsupported(format!("cannot write to {factor}: it is not a plain table"))
        })?;
        self.target(name, alias, event)
    }

    /// The rows of `target`, and the value there of each of its fields.
    fn target_rows(&mut self, target: &Target) -> Result<(Relation, Vec<Expr>)> {
        let relation = self.provided(self.relations.rows_of(&target.table)?, &target.alias)?;
        let fields = node::references(&relation.plan);
        Ok((relation, fields))
    }

    /// The rows that a statement supplies to a query: a row of `target` under each of `names`, and then
    /// the columns that it carries.
    fn supplied_rows(&mut self, target: &Target, names: &[&str]) -> Result<SuppliedRows> {
        let fields = || {
            let own = names
                .iter()
                .flat_map(|name| target.table.columns().iter().map(|field| (Some(*name), field)));
            own.chain(target.carried.iter().map(|(table, field)| (table.as_deref(), field)))
        };
        let source = Arc::new(Supplied::new(fields().map(|(_, field)| field)));
        let scan =
            node::scan(self.names.table("supplied"), source.clone() as Arc<dyn TableProvider>)?;
        let hints = fields().map(|(_, field)| field.name.as_str()).chain(["position"]);
        let columns: Vec<_> = hints.map(|hint| self.names.column(hint)).collect();
        let plan = node::rename(scan, &columns)?;
        let mut values = node::references(&plan);
        let position = values.pop().unwrap_or_default();
        let column = |((table, field), value): ((Option<&str>, &Field), Expr)| {
            ScopeColumn::new(table.map(Into::into), &field.name, value)
        };
        let mut scope =
            Scope { columns: fields().zip(values).map(column).collect(), is_one_row: true };
        let own = names.iter().flat_map(|_| target.table.columns());
        for (column, field) in scope.columns.iter_mut().zip(own) {
            column.origin = Some((target.table.id, field.id));
        }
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
            _ if let Some(value) = tree::literal(written) => {
                // Failing on an unknown label is how renaming one finds the triggers that use it.
                if self.purpose == Purpose::Description && matches!(field.ty, Type::Enum(_)) {
                    cast_value(value.clone(), &field.ty, Cast::Assignment)?;
                }
                Cell::Constant(value)
            }
            ast::Expr::Value(ast::ValueWithSpan {
                value: ast::Value::Placeholder(name), ..
            }) => Cell::Parameter(self.assigned_parameter(name, &field.ty)?),
            _ => {
                outputs.push(self.expr(written)?);
                Cell::Column(outputs.len() - 1)
            }
        })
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
            // A bare `*` stands for the written table alone.
            let mut item = |item: &SelectItem| match item {
                SelectItem::Wildcard(options) => {
                    let table = ast::SelectItemQualifiedWildcardKind::ObjectName(
                        Ident::new(&target.alias).into(),
                    );
                    binder.select_item(&SelectItem::QualifiedWildcard(table, options.clone()))
                }
                other => binder.select_item(other),
            };
            items.iter().map(&mut item).collect::<Result<Vec<_>>>()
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
