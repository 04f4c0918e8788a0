//! `CREATE TABLE` and `ALTER TABLE`: the types of the columns, and their defaults and checks.

use std::ops::ControlFlow;

use sqlparser::ast::{self, ColumnDef, ColumnOption, DataType, Expr, TableConstraint};

use super::columns::Observed;
use super::values;
use super::{LoadedTable, Schema};
use crate::catalog::{Catalog, Table};
use crate::dumps::client::Client;
use crate::dumps::translate::{
    Affinity, Relation, Source, Term, Translator, replace, replace_query,
};
use crate::error::{Error, Result};
use crate::session::Prepared;
use crate::statements::output::Output;
use crate::syntax::names::{last_part, qualify};
use crate::syntax::parse::{AlterAction, AlterTable, OpenType, sqlite_literal};
use crate::syntax::tree::quote;
use crate::syntax::types::{Collation, collation, sql_type};
use crate::syntax::walk;
use crate::value::{Field, Type, Value, same_name};

fn data_type(ty: &Type) -> DataType {
    DataType::Custom(ast::Ident::new(ty.to_string()).into(), Vec::new())
}

/// A column as it starts out, before any row.
#[derive(Clone)]
struct Declared {
    field: Field,
    observed: Observed,
}

/// What the expressions of the table `name` can see while it has these `columns`.
fn own_table(name: &str, columns: &[Declared]) -> Vec<Source> {
    let column = |Declared { field, observed }: &Declared| {
        // No row has come yet, so `hinted_type` has had the last word on whether it is text.
        let mut observed = observed.clone();
        if field.ty.is_text() {
            observed.see_type(&field.ty);
        }
        observed.column(field)
    };
    let columns = columns.iter().map(column).collect();
    vec![Source::own_table(name, Relation { columns, ..Relation::default() })]
}

fn default_of(column: &ColumnDef) -> Option<&Expr> {
    column.options.iter().find_map(|definition| match &definition.option {
        ColumnOption::Default(default) => Some(default),
        _ => None,
    })
}

/// The literal that `expr` is, in any number of brackets.
fn constant(expr: &Expr) -> Option<Value> {
    if let Expr::Nested(inner) = expr { constant(inner) } else { sqlite_literal(expr) }
}

/// `table` has the constraints that hint at what a column with no type is for.
fn declare(
    column: &ColumnDef,
    table: Option<&ast::CreateTable>,
    catalog: &Catalog,
    warnings: &mut Vec<String>,
) -> Result<Declared> {
    let open = OpenType::of(&column.data_type);
    let mut ty = match open {
        Some(OpenType::Untyped) => {
            table.and_then(|t| hinted_type(column, t, catalog)).unwrap_or(Type::Text)
        }
        Some(OpenType::Unknown) => Type::Text,
        Some(OpenType::Number) => Type::Numeric,
        None => match sql_type(&column.data_type)? {
            Type::Integer => Type::BigInt,
            // SQLite keeps a time as it was given, whatever the column says.
            Type::Rounded(clock, _) => *clock,
            ty => ty,
        },
    };
    let mut observed = Observed::of_type(&ty);
    observed.is_open = open.is_some() || matches!(ty, Type::Text | Type::Numeric);
    match open {
        Some(OpenType::Untyped) => observed.affinity = Affinity::Blob,
        Some(_) => observed.affinity = Affinity::Numeric,
        None => {}
    }
    let ignores_case = |definition: &ast::ColumnOptionDef| {
        matches!(&definition.option, ColumnOption::Collation(name)
            if collation(name).is_ok_and(|found| found == Collation::NoCase))
    };
    if (ty == Type::Text || open.is_some()) && column.options.iter().any(ignores_case) {
        (ty, observed.is_open) = (Type::NoCase(None), false);
    }
    match default_of(column).and_then(constant) {
        Some(default) if observed.is_open => {
            observed.see(&default);
            ty = observed.wanted_type().unwrap_or(ty);
        }
        // Schemas that began in MySQL have such a default, which no row could be given.
        Some(Value::Text(zero))
            if matches!(ty, Type::Date | Type::Timestamp)
                && (zero.is_empty() || zero.starts_with("0000-00-00")) =>
        {
            let name = &column.name.value;
            let of = table.map_or(String::new(), |table| format!(" of {}", table.name));
            warnings.push(format!(
                "column \"{name}\"{of} is TEXT, since its default '{zero}' is no {ty}"
            ));
            ty = Type::Text;
        }
        _ => {}
    }
    Ok(Declared { field: Field::new(&column.name.value, ty), observed })
}

/// The type that constraints suggest for a column that declares none. A foreign key takes its parent's
/// type, or `BIGINT` if the parent is still to come. A column that a check compares with numbers is
/// `NUMERIC`.
fn hinted_type(column: &ColumnDef, table: &ast::CreateTable, catalog: &Catalog) -> Option<Type> {
    let is_column = |name: &ast::Ident| same_name(&name.value, &column.name.value);
    let own = column.options.iter().find_map(|definition| match &definition.option {
        ColumnOption::ForeignKey(key) => Some((key, 0)),
        _ => None,
    });
    let listed = table.constraints.iter().find_map(|constraint| {
        let TableConstraint::ForeignKey(key) = constraint else { return None };
        Some((key, key.columns.iter().position(is_column)?))
    });
    if let Some((key, at)) = own.or(listed) {
        let parent_type = || {
            let parent = catalog.table(qualify(&key.foreign_table).ok()?).ok()?;
            let position = match key.referred_columns.get(at) {
                Some(name) => parent.schema.find(&name.value)?,
                None => *parent.schema.key.get(at)?,
            };
            Some(parent.schema.fields[position].ty.clone())
        };
        return parent_type().or(Some(Type::BigInt));
    }
    let is_it = |expr: &Expr| matches!(expr, Expr::Identifier(name) if is_column(name));
    let is_number =
        |expr: &Expr| matches!(constant(expr), Some(Value::Integer(_) | Value::Double(_)));
    let found = walk::expressions(table, |expr| match expr {
        Expr::BinaryOp { left, right: other, .. }
        | Expr::Between { expr: left, low: other, .. }
            if is_it(left) && is_number(other) =>
        {
            ControlFlow::Break(())
        }
        Expr::BinaryOp { left, right, .. } if is_number(left) && is_it(right) => {
            ControlFlow::Break(())
        }
        Expr::InList { expr, list, .. } if is_it(expr) && list.iter().all(is_number) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    found.is_break().then_some(Type::Numeric)
}

/// Quotes the columns of keys, since `user` would be a function here, and takes out each `ON CONFLICT`.
/// Gives a warning if one of those would have kept a statement from failing. The parser carries the
/// action of such a clause as a `COMMENT` option.
fn prepare_keys(create: &mut ast::CreateTable) -> Option<String> {
    let mut lost = None;
    for column in &mut create.columns {
        column.options.retain(|definition| {
            let ColumnOption::Comment(action) = &definition.option else { return true };
            lost = Some(action.clone());
            false
        });
    }
    for constraint in &mut create.constraints {
        let (TableConstraint::PrimaryKey(ast::PrimaryKeyConstraint {
            columns, index_options, ..
        })
        | TableConstraint::Unique(ast::UniqueConstraint { columns, index_options, .. })) =
            constraint
        else {
            continue;
        };
        if let Some(ast::IndexOption::Comment(action)) = index_options.pop() {
            lost = Some(action);
        }
        let _ = walk::expressions_mut(columns, |key| {
            if let Expr::Identifier(name) = key {
                name.quote_style = Some('"');
            }
            ControlFlow::<()>::Continue(())
        });
    }
    let (name, action) = (&create.name, lost?);
    Some(format!(
        "in {name} a conflict is an error, despite ON CONFLICT {action}; write INSERT OR {action}"
    ))
}

/// Whether the primary key is one column whose type is spelled just `INTEGER`.
fn has_row_id(create: &ast::CreateTable) -> bool {
    let listed = create.constraints.iter().find_map(|constraint| match constraint {
        TableConstraint::PrimaryKey(key) if key.columns.len() == 1 => {
            Some(&key.columns[0].column.expr)
        }
        _ => None,
    });
    create.columns.iter().any(|column| {
        let is_listed = match listed {
            Some(Expr::Identifier(name)) => same_name(&name.value, &column.name.value),
            _ => false,
        };
        let is_key = column.options.iter().any(|o| matches!(o.option, ColumnOption::PrimaryKey(_)));
        matches!(column.data_type, DataType::Integer(None)) && (is_key || is_listed)
    })
}

/// A constant is stored as a row's value would be. A bare word is a string.
fn default_sql(translator: &mut Translator<'_>, default: &Expr, ty: &Type) -> Result<String> {
    let word = if let Expr::Identifier(word) = default {
        Some(Value::Text(word.value.clone()))
    } else {
        None
    };
    let Some(value) = constant(default).or(word) else { return translator.stored(default, ty) };
    let value = match value {
        Value::Boolean(flag) => Value::Integer(flag.into()),
        other => other,
    };
    Ok(match values::stored(&value, ty, &mut Observed::of_type(ty))?.unwrap_or(value) {
        Value::Integer(whole) => whole.to_string(),
        mut number @ Value::Decimal(_) => {
            number.unpad(ty);
            number.to_string()
        }
        plain @ (Value::Null | Value::Boolean(_)) => plain.to_string(),
        other => Term::of(Value::Text(other.to_string())).sql,
    })
}

/// Gives `column` the type `ty`, and translates its expressions.
fn translate_column(
    translator: &mut Translator<'_>,
    column: &mut ColumnDef,
    ty: &Type,
) -> Result<()> {
    column.data_type = data_type(ty);
    // A known collation is dropped, since `ty` includes it wherever it matters.
    column.options.retain(|definition| {
        !matches!(&definition.option, ColumnOption::Collation(name) if collation(name).is_ok())
    });
    let translated =
        column.options.iter_mut().try_for_each(|definition| match &mut definition.option {
            ColumnOption::Default(default) => {
                let sql =
                    default_sql(translator, default, ty).map_err(|e| e.context("its default"));
                replace(default, sql)
            }
            ColumnOption::Check(check) => translate_check(translator, check),
            ColumnOption::Generated { generation_expr: Some(expr), .. } => {
                let sql = translator.stored(expr, ty);
                replace(expr, sql)
            }
            _ => Ok(()),
        });
    translated.map_err(|error| error.context(format!("column \"{}\"", column.name.value)))
}

fn translate_check(
    translator: &mut Translator<'_>,
    check: &mut ast::CheckConstraint,
) -> Result<()> {
    let sql = translator.condition(&check.expr).map_err(|error| error.context("a check"));
    replace(&mut check.expr, sql)
}

impl Schema {
    /// `written` is `create` with the foreign keys that have been postponed.
    pub fn create_table(
        &mut self,
        client: &mut Client<'_>,
        mut create: ast::CreateTable,
        written: &ast::CreateTable,
    ) -> Result<Output> {
        let (catalog, mut warnings) = (client.catalog()?, Vec::new());
        if create.if_not_exists && catalog.find(qualify(&create.name)?).is_some() {
            return Ok(Output::default());
        }
        warnings.extend(prepare_keys(&mut create));
        let declared =
            create.columns.iter().map(|c| declare(c, Some(written), &catalog, &mut warnings));
        let mut declared = declared.collect::<Result<Vec<_>>>()?;
        self.type_generated(client, &create, &mut declared, &mut warnings)?;
        let translated = self.translated(client, &create, &declared)?;
        let output = client.run(&translated.to_string())?;
        let table = client.catalog()?.table(qualify(&create.name)?)?.clone();
        let ids = table.columns().iter().map(|field| field.id);
        let columns = ids.zip(declared.into_iter().map(|column| column.observed)).collect();
        let has_row_id = has_row_id(&create);
        self.tables.insert(table.id, LoadedTable { definition: Some(create), columns, has_row_id });
        Ok(Output { warnings, ..output })
    }

    /// Gives each generated column whose type is open the type of what its expression gives.
    fn type_generated(
        &self,
        client: &Client<'_>,
        create: &ast::CreateTable,
        columns: &mut [Declared],
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let name = qualify(&create.name)?.name;
        for (at, column) in create.columns.iter().enumerate() {
            let expression =
                column.options.iter().find_map(|definition| match &definition.option {
                    ColumnOption::Generated { generation_expr, .. } => generation_expr.as_ref(),
                    _ => None,
                });
            let Some(expr) = expression.filter(|_| columns[at].observed.is_open) else { continue };
            let place = format!("column \"{}\" of \"{name}\"", column.name.value);
            let kind = self.translate(client, own_table(name, columns), |t| t.kind(expr));
            let Declared { field, observed } = &mut columns[at];
            observed.see_kind(&kind.map_err(|error| error.context(&place))?);
            field.ty = observed.wanted_type().unwrap_or(field.ty.clone());
            warnings
                .extend(observed.mixture(&field.ty).map(|mixture| format!("{place} {mixture}")));
        }
        Ok(())
    }

    /// `create` in Silt's SQL, with these `columns`.
    fn translated(
        &self,
        client: &Client<'_>,
        create: &ast::CreateTable,
        columns: &[Declared],
    ) -> Result<ast::CreateTable> {
        let (name, mut create) = (qualify(&create.name)?.name, create.clone());
        let outcome = self.translate(client, own_table(name, columns), |translator| {
            for (column, declared) in create.columns.iter_mut().zip(columns) {
                translate_column(translator, column, &declared.field.ty)?;
            }
            for constraint in &mut create.constraints {
                if let TableConstraint::Check(check) = constraint {
                    translate_check(translator, check)?;
                }
            }
            if let Some(query) = &mut create.query {
                let (sql, _) = translator.view(query)?;
                replace_query(query, &sql)?;
            }
            Ok(())
        });
        outcome.map(|()| create).map_err(|error| error.context(format!("table \"{name}\"")))
    }

    /// Gives the open columns of `table` the types that their values now call for. Checks and defaults
    /// were translated for the old types, so they are made again.
    pub(super) fn retype(&self, client: &mut Client<'_>, table: &Table) -> Result<()> {
        let Some(loaded) = self.tables.get(&table.id) else { return Ok(()) };
        // After a rollback, the id may have gone to another connection's table.
        let is_own = |create: &&ast::CreateTable| {
            last_part(&create.name).is_some_and(|name| name.value == table.name)
        };
        let Some(definition) = loaded.definition.as_ref().filter(is_own) else { return Ok(()) };
        let mut actions: Vec<_> = table
            .checks
            .iter()
            .map(|check| format!("DROP CONSTRAINT {}", quote(&check.name)))
            .collect();
        let mut columns = Vec::new();
        for field in table.columns() {
            let observed = loaded.columns.get(&field.id).cloned();
            let observed = observed.ok_or_else(|| Error::internal("a column was not observed"))?;
            let (name, ty) =
                (quote(&field.name), observed.wanted_type().unwrap_or(field.ty.clone()));
            if ty != field.ty {
                let using = match (&field.ty, &ty) {
                    (_, Type::Bytes) => format!("convert_to(CAST({name} AS TEXT), 'UTF8')"),
                    _ => format!("CAST({name} AS {ty})"),
                };
                actions.push(format!(
                    "ALTER {name} DROP DEFAULT, ALTER {name} TYPE {ty} USING {using}"
                ));
            }
            columns.push(Declared { field: Field::new(&field.name, ty), observed });
        }
        let translated = self.translated(client, definition, &columns)?;
        for column in &translated.columns {
            actions.extend(
                default_of(column).map(|sql| format!("ALTER {} SET DEFAULT {sql}", column.name)),
            );
            for ast::ColumnOptionDef { name, option } in &column.options {
                if let ColumnOption::Check(check) = option {
                    let check = ast::CheckConstraint { name: name.clone(), ..check.clone() };
                    actions.push(format!("ADD {check}"));
                }
            }
        }
        let checks =
            translated.constraints.iter().filter(|c| matches!(c, TableConstraint::Check(_)));
        actions.extend(checks.map(|check| format!("ADD {check}")));
        client.run(&format!("ALTER TABLE {} {}", definition.name, actions.join(", "))).map(drop)
    }

    pub fn alter_table(
        &mut self,
        client: &mut Client<'_>,
        prepared: &Prepared,
        alter: &AlterTable,
    ) -> Result<Output> {
        self.settle_all();
        let catalog = client.catalog()?;
        let ([AlterAction::AddColumn { parent, column, if_not_exists: false }], Ok(table)) =
            (&alter.actions[..], catalog.table(qualify(&alter.name)?))
        else {
            return client.execute(prepared);
        };
        let (mut column, mut warnings) = ((**column).clone(), Vec::new());
        let Declared { field, observed } = declare(&column, None, &catalog, &mut warnings)?;
        let mut own = self.relation_of(table);
        own.columns.push(observed.column(&field));
        self.translate(client, vec![Source::own_table(&table.name, own)], |translator| {
            translate_column(translator, &mut column, &field.ty)
        })?;
        let parent: String = parent.iter().map(|name| format!("{name}.")).collect();
        let output =
            client.run(&format!("ALTER TABLE {} ADD COLUMN {parent}{column}", alter.name))?;
        Ok(Output { warnings, ..output })
    }
}
