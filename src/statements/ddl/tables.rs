//! `CREATE TABLE` and `ALTER TABLE`, as series of the same steps.

use std::sync::Arc;

use sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use sqlparser::ast::{self, CreateTableOptions, TableConstraint};

use super::{DropBehavior, TableEditor};
use crate::catalog::name::TEMPORARY;
use crate::catalog::{Object, ObjectId, QualifiedName, Schema, StorageId, Table, View};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::statements::output::Output;
use crate::statements::resolver::Resolver;
use crate::statements::settings;
use crate::statements::views::{self, BrokenViews};
use crate::statements::write::{Writer, usual_on_key};
use crate::syntax::carried;
use crate::syntax::names::{at_name, name_within, qualify};
use crate::syntax::parse::{self, AlterAction, AlterTable, at, refuse};
use crate::syntax::tree;
use crate::txn::Txn;
use crate::value::Field;

fn refuse_other_clauses(create: &ast::CreateTable) -> Result<()> {
    refuse(
        "CREATE TABLE",
        &[
            (create.like.is_some(), "LIKE outside brackets"),
            (create.inherits.is_some(), "INHERITS"),
            (create.partition_by.is_some() || create.partition_of.is_some(), "partitions"),
            (
                create.query.is_some()
                    && !create.constraints.is_empty()
                    && create.columns.is_empty(),
                "constraints without columns",
            ),
        ],
    )?;
    // `STRICT` and `WITHOUT ROWID` are true of every table. Without those and the clauses that are
    // supported, the statement must equal one that has no clause at all.
    let plain = CreateTableBuilder::new(create.name.clone()).build();
    let rest = ast::CreateTable {
        or_replace: false,
        on_commit: None,
        if_not_exists: false,
        without_rowid: false,
        strict: false,
        columns: Vec::new(),
        constraints: Vec::new(),
        table_options: CreateTableOptions::None,
        query: None,
        hive_formats: create
            .hive_formats
            .clone()
            .filter(|formats| *formats != ast::HiveFormat::default()),
        ..create.clone()
    };
    if rest == plain {
        Ok(())
    } else {
        Err(Error::unsupported(format!("a clause is not supported in: {rest}")))
    }
}

pub(super) fn create(cx: &Context<'_>, txn: &mut Txn, create: &ast::CreateTable) -> Result<Output> {
    refuse_other_clauses(create)?;
    let name = qualify(&create.name)?;
    let namespace = txn.catalog().schema_for(name).map_err(at_name(&create.name))?;
    refuse(
        "a permanent table",
        &[(create.on_commit.is_some() && namespace != TEMPORARY, "ON COMMIT")],
    )?;
    match txn.catalog().find(QualifiedName::new(&namespace, name.name)).cloned() {
        Some(_) if create.if_not_exists => return Ok(Output::default()),
        Some(old) if create.or_replace && old.kind() == "table" => {
            super::drop::remove(txn, &[old], DropBehavior::Restrict)?
        }
        _ => {}
    }
    let table = Table::new(
        ObjectId(txn.allocate_id()?),
        name.name.into(),
        StorageId(txn.allocate_id()?),
        Schema::keyless(),
    );
    let table =
        txn.catalog_mut().put_table(Table { namespace, ..table }).map_err(at_name(&create.name))?;
    let mut editor = TableEditor { is_new: true, ..TableEditor::new(cx, txn, table.id)? };

    let plan =
        create.query.as_ref().map(|query| Resolver::new(cx).plan((**query).clone())).transpose()?;
    // In `CREATE TABLE t (a, b) AS …` the columns are only names for the first of the query's.
    let are_names = plan.is_some()
        && create.columns.iter().all(|column| column.data_type == ast::DataType::Unspecified);
    let (mut constraints, mut models) = (Vec::new(), Vec::new());
    for column in create.columns.iter().filter(|_| !are_names) {
        match carried::like_clause(column) {
            Some((model, options)) => models.extend(editor.add_columns_like(model, options)?),
            None => constraints.extend(editor.add_column(&[], column)?),
        }
    }
    editor.check_generated()?;
    models.iter().try_for_each(|model| editor.add_indexes_like(model))?;
    match &plan {
        Some(plan) if are_names && create.columns.len() <= plan.columns().len() => {
            let mut names = create.columns.iter().map(|column| &column.name.value);
            for column in plan.columns() {
                editor.add_field(
                    &[],
                    Field::new(names.next().unwrap_or(&column.name), column.ty.clone()),
                )?;
            }
        }
        Some(plan) if plan.columns().len() != editor.table.given_columns().len() => {
            return Err(Error::syntax(format!(
                "the table has {} columns, and its query {}",
                editor.table.given_columns().len(),
                plan.columns().len()
            )));
        }
        None if create.columns.is_empty() => {
            return Err(Error::syntax("a table needs at least one column"));
        }
        _ => {}
    }
    constraints.extend(create.constraints.iter().cloned());
    editor.add_constraints(constraints)?;
    for (name, value) in tree::options("CREATE TABLE", &create.table_options)? {
        editor.set_option(name, Some(&value))?;
    }
    editor.check_sharding()?;
    if plan.is_some() {
        editor.table.require_unsharded("CREATE TABLE AS; create it, then INSERT")?;
    }

    let (Some(plan), table) = (plan, editor.table) else { return Ok(Output::default()) };
    let (mut batches, mut writer) = (cx.start(plan)?, Writer::new(cx, txn, &table)?);
    let positions = table.given_columns();
    writer.insert_batches(&positions, usual_on_key(cx, &table), &mut || {
        Ok(batches.next().transpose()?.map(|batch| batch.columns().to_vec()))
    })?;
    writer.finish().map(Output::changed)
}

pub(super) fn alter(cx: &Context<'_>, txn: &mut Txn, alter: &AlterTable) -> Result<()> {
    let name = qualify(&alter.name)?;
    match (txn.catalog().find(name), &alter.actions[..]) {
        (None, _) if alter.if_exists => return Ok(()),
        (Some(Object::Table(table)), actions) if table.query.is_some() => {
            let renames = |action: &AlterAction| {
                matches!(action, AlterAction::RenameTable(_) | AlterAction::RenameColumn { .. })
            };
            if !actions.iter().all(renames) {
                table.require_no_query("be altered but for its names")?;
            }
        }
        (Some(table @ Object::Table(_)), _) if alter.of_view => {
            return Err(at_name(&alter.name)(Error::wrong_object_type(format!(
                "{table} is not a view"
            ))));
        }
        (Some(Object::View(view)), [AlterAction::RenameTable(to)]) => {
            let renamed =
                View { name: name_within(&view.namespace, to)?.into(), ..View::clone(view) };
            return txn.catalog_mut().put(Object::View(Arc::new(renamed)));
        }
        (Some(Object::View(view)), [AlterAction::SetOption { name, value: Some(table) }])
            if name.value.eq_ignore_ascii_case("initial_rows") =>
        {
            let view = view.clone();
            return views::set_initial_rows(cx, txn, &view, cx.table(&parse::name(table)?)?);
        }
        _ => {}
    }
    let mut editor = TableEditor::new(cx, txn, cx.table(&alter.name)?.id)?;
    alter.actions.iter().try_for_each(|action| editor.apply(action))?;
    editor.check_sharding()
}

impl TableEditor<'_> {
    fn apply(&mut self, action: &AlterAction) -> Result<()> {
        match action {
            AlterAction::AddColumn { parent, column, if_not_exists } => {
                if *if_not_exists
                    && self.resolve(&[parent, std::slice::from_ref(&column.name)].concat()).is_ok()
                {
                    return Ok(());
                }
                let constraints = self.add_column(parent, column)?;
                self.add_constraints(constraints)?;
                match parent[..] {
                    [] => Ok(()),
                    _ => views::revalidate(self.cx, self.txn, self.table.id, BrokenViews::Refuse),
                }
            }
            AlterAction::DropColumn { path, if_exists: true, .. }
                if self.resolve(path).is_err() =>
            {
                Ok(())
            }
            AlterAction::DropColumn { path, cascade, .. } => {
                let behavior = DropBehavior::written(*cascade);
                self.drop_column(path, behavior)?;
                views::revalidate(self.cx, self.txn, self.table.id, behavior.for_views())
            }
            AlterAction::RenameColumn { path, to } => self.rename_column(path, to),
            AlterAction::ChangeColumn { path, change } => self.change_column(path, change),
            AlterAction::AddConstraint(constraint) => {
                self.add_constraints(vec![(**constraint).clone()])
            }
            AlterAction::AddUnchecked(constraint) => self.add_unchecked(constraint),
            AlterAction::ValidateConstraint(name) => self.validate_constraint(name),
            AlterAction::DropConstraint { name, if_exists: true, .. }
                if self.require_constraint(name).is_err() =>
            {
                Ok(())
            }
            AlterAction::DropConstraint { name, cascade, .. } => {
                self.drop_constraint(name, DropBehavior::written(*cascade))
            }
            AlterAction::RenameConstraint { name, to } => self.rename_constraint(name, to),
            AlterAction::RenameTable(to) => {
                let name = name_within(&self.table.namespace, to)?;
                self.edit(|table| table.name = name.into()).map_err(at_name(to))
            }
            AlterAction::SetOption { name, value } => self.set_option(name, value.as_deref()),
        }
    }

    /// Adds the primary key first and foreign keys last, since a foreign key may refer to a key or to
    /// a unique constraint of the same table.
    fn add_constraints(&mut self, mut constraints: Vec<TableConstraint>) -> Result<()> {
        constraints.sort_by_key(|constraint| match constraint {
            TableConstraint::PrimaryKey(_) => 0,
            TableConstraint::ForeignKey(_) => 2,
            _ => 1,
        });
        constraints.iter().try_for_each(|constraint| self.add_constraint(constraint))?;
        let adds_key = matches!(constraints.first(), Some(TableConstraint::PrimaryKey(_)));
        if adds_key { self.fold_key() } else { Ok(()) }
    }

    fn set_option(&mut self, name: &ast::Ident, value: Option<&str>) -> Result<()> {
        if name.value.eq_ignore_ascii_case("shard_by") {
            refuse("a temporary table", &[(self.table.namespace == TEMPORARY, "shard_by")])?;
            return self.set_sharding(value).map_err(at(name));
        }
        if !name.value.eq_ignore_ascii_case("on_conflict") {
            return Err(at(name)(Error::unsupported(format!(
                "table option {name} is not supported; there are on_conflict and shard_by"
            ))));
        }
        let replaces = value.map(settings::on_conflict).transpose()?;
        self.edit(|table| table.replaces = replaces)
    }
}
