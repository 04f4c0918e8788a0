//! `INSERT`: its values are observed, may change their columns' types, and are then converted.

use std::sync::Arc;

use sqlparser::ast::{self, Expr, SetExpr, Statement};

use super::columns::Observed;
use super::queries::cast_assigned_booleans;
use super::{Schema, values};
use crate::catalog::Table;
use crate::dumps::client::Client;
use crate::error::Result;
use crate::functions::syntax::{cast, take};
use crate::session::Prepared;
use crate::statements::output::Output;
use crate::statements::resolver::Resolver;
use crate::syntax::names::{last_part, qualify};
use crate::syntax::parse::{self, sqlite_literal};
use crate::syntax::tree;
use crate::value::{Field, Type, Value};

/// The table that a statement writes, and the positions of the fields that it gives values for.
struct Target {
    table: Arc<Table>,
    positions: Vec<usize>,
}

impl Target {
    /// `None` if a name is wrong, which the session will explain.
    fn of(client: &Client<'_>, insert: &ast::Insert) -> Result<Option<Self>> {
        let ast::TableObject::TableName(name) = &insert.table else { return Ok(None) };
        let Ok(table) = client.catalog()?.table(qualify(name)?).cloned() else { return Ok(None) };
        let positions = match &insert.columns[..] {
            [] => Some(table.given_columns()),
            names => names.iter().map(|name| table.schema.find(&last_part(name)?.value)).collect(),
        };
        Ok(positions.map(|positions| Self { table, positions }))
    }

    fn fields(&self) -> impl Iterator<Item = &Field> {
        self.positions.iter().map(|&at| &self.table.schema.fields[at])
    }

    fn in_column(&self, field: &Field) -> String {
        format!("column \"{}\" of \"{}\"", field.name, self.table.name)
    }
}

fn values_of(insert: &mut ast::Insert) -> Option<&mut ast::Values> {
    if let SetExpr::Values(values) = &mut *insert.source.as_mut()?.body {
        Some(values)
    } else {
        None
    }
}

/// The value of a literal or a parameter.
fn given(cell: &Expr, params: &[Value]) -> Option<Value> {
    if let Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) = cell {
        return params.get(name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)?).cloned();
    }
    sqlite_literal(cell)
}

impl Schema {
    pub fn insert(
        &mut self,
        client: &mut Client<'_>,
        prepared: &Prepared,
        insert: &ast::Insert,
    ) -> Result<Output> {
        let pieces = prepared.parsed.more_rows.as_deref().unwrap_or_default();
        if pieces.is_empty() {
            return self.insert_rows(client, prepared, insert.clone());
        }
        client.atomically(|client| {
            let mut output = self.insert_rows(client, prepared, insert.clone())?.collected()?;
            for piece in pieces {
                piece.parse(|rows| {
                    let mut insert = insert.clone();
                    if let Some(values) = values_of(&mut insert) {
                        values.clone_from(rows);
                    }
                    let more = self.insert_rows(client, prepared, insert)?.collected()?;
                    output.changed = output.changed.zip(more.changed).map(|(a, b)| a + b);
                    output.rows.extend(more.rows);
                    output.warnings.extend(more.warnings);
                    Ok(())
                })?;
            }
            Ok(output)
        })
    }

    fn insert_rows(
        &mut self,
        client: &mut Client<'_>,
        prepared: &Prepared,
        mut insert: ast::Insert,
    ) -> Result<Output> {
        let Some(mut target) = Target::of(client, &insert)? else {
            return client.execute(prepared);
        };
        // SQLite leaves the generated columns out, where PostgreSQL counts them.
        if insert.columns.is_empty()
            && insert.source.is_some()
            && !target.table.generated.is_empty()
        {
            insert.columns = target.fields().map(|field| tree::ident(&field.name).into()).collect();
        }
        let were_mixed = self.mixtures(&target);
        let query_types = self.observe(client, &target, &mut insert)?;
        if self.must_retype(client, &target)? {
            self.retype(client, &target.table)?;
            target.table = client.catalog()?.table_by_id(target.table.id)?.clone();
        }
        match values_of(&mut insert) {
            Some(values) => self.convert(&target, values, client.call.params)?,
            None => cast_queried_booleans(&target, &mut insert, &query_types)?,
        }
        let mut statement = Statement::Insert(insert);
        cast_assigned_booleans(&mut statement, &*client.catalog()?);
        let mut parsed = prepared.parsed.with(statement);
        parsed.more_rows = None;
        let mut output = client.execute(&Prepared::new(parsed))?;
        let mixtures = self.mixtures(&target).into_iter();
        output.warnings.extend(mixtures.filter(|warning| !were_mixed.contains(warning)));
        Ok(output)
    }

    fn observed(&mut self, table: &Table, field: &Field) -> Option<&mut Observed> {
        self.tables.get_mut(&table.id)?.columns.get_mut(&field.id)
    }

    /// A warning for each column that holds values of other classes than its own.
    fn mixtures(&mut self, target: &Target) -> Vec<String> {
        let warning = |field| {
            let mixture = self.observed(&target.table, field)?.mixture(&field.ty)?;
            Some(format!("{} {mixture}", target.in_column(field)))
        };
        target.fields().filter_map(warning).collect()
    }

    /// Notes the classes of the values. If a query gives them, gives the types of its columns.
    fn observe(
        &mut self,
        client: &Client<'_>,
        target: &Target,
        insert: &mut ast::Insert,
    ) -> Result<Vec<Type>> {
        if let Some(values) = values_of(insert) {
            for (cell, field) in values.rows.iter().flat_map(|row| row.iter().zip(target.fields()))
            {
                if let Some(column) = self.observed(&target.table, field)
                    && let Some(value) = given(cell, client.call.params)
                {
                    column.see(&value);
                }
            }
            return Ok(Vec::new());
        }
        let Some(query) = &insert.source else { return Ok(Vec::new()) };
        let plan =
            client.session.read(client.call, |cx| Resolver::new(cx).plan((**query).clone()))?;
        for (given, field) in plan.columns().iter().zip(target.fields()) {
            // A column of nulls has the type of text, and a real text fits no other type anyway.
            if let Some(column) = self.observed(&target.table, field)
                && column.is_open
                && given.ty != field.ty
                && !given.ty.is_text()
            {
                column.see_type(&given.ty);
            }
        }
        Ok(plan.columns().iter().map(|column| column.ty.clone()).collect())
    }

    /// Whether the values seen so far call for another type in some column. A table on either side
    /// of a foreign key keeps its types.
    fn must_retype(&mut self, client: &Client<'_>, target: &Target) -> Result<bool> {
        let table = &target.table;
        let is_outgrown = |field: &Field| {
            let wanted = self.observed(table, field).and_then(|column| column.wanted_type());
            wanted.is_some_and(|ty| ty != field.ty)
        };
        Ok(target.fields().any(is_outgrown)
            && table.foreign_keys.is_empty()
            && client.catalog()?.references_to(table.id).next().is_none())
    }

    fn convert(
        &mut self,
        target: &Target,
        values: &mut ast::Values,
        params: &[Value],
    ) -> Result<()> {
        let row_id = self.row_id(&target.table);
        for row in &mut values.rows {
            for ((cell, field), &position) in
                row.iter_mut().zip(target.fields()).zip(&target.positions)
            {
                let value = match given(cell, params) {
                    // In SQLite a null in an `INTEGER PRIMARY KEY` asks for a new key.
                    Some(Value::Null) if row_id == Some(position) => {
                        *cell = Expr::Identifier("DEFAULT".into());
                        continue;
                    }
                    Some(Value::Boolean(flag)) if field.ty != Type::Boolean => {
                        *cell = Expr::value(ast::Value::Number(u8::from(flag).to_string(), false));
                        continue;
                    }
                    Some(value) => value,
                    None if field.ty == Type::Boolean && !tree::is_default(cell) => {
                        *cell = cast(take(cell), ast::DataType::Boolean);
                        continue;
                    }
                    None => continue,
                };
                let mut unknown = Observed::of_type(&field.ty);
                let column = self.observed(&target.table, field).unwrap_or(&mut unknown);
                let stored = values::stored(&value, &field.ty, column);
                // A quoted literal takes its column's type, and every value reads back from its text.
                if let Some(stored) =
                    stored.map_err(|error| error.context(target.in_column(field)))?
                {
                    *cell = Expr::value(ast::Value::SingleQuotedString(stored.to_string()));
                }
            }
        }
        Ok(())
    }
}

/// Casts the integers that a query, whose columns have `types`, gives to boolean columns.
fn cast_queried_booleans(target: &Target, insert: &mut ast::Insert, types: &[Type]) -> Result<()> {
    let needs_cast = |(ty, field): (&Type, &Field)| ty.is_integer() && field.ty == Type::Boolean;
    let casts: Vec<_> = types.iter().zip(target.fields()).map(needs_cast).collect();
    let Some(query) = insert.source.as_mut().filter(|_| casts.contains(&true)) else {
        return Ok(());
    };
    let names: Vec<_> = (0..types.len()).map(|at| format!("c{at}")).collect();
    let output = |(at, name): (usize, &String)| match casts.get(at) {
        Some(true) => format!("CAST({name} AS BOOLEAN)"),
        _ => name.clone(),
    };
    let outputs: Vec<_> = names.iter().enumerate().map(output).collect();
    let sql =
        format!("SELECT {} FROM (SELECT 1) AS given ({})", outputs.join(", "), names.join(", "));
    let mut outer = parse::query(&sql)?;
    if let SetExpr::Select(select) = &mut *outer.body
        && let ast::TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
    {
        std::mem::swap(subquery, query);
    }
    **query = outer;
    Ok(())
}
