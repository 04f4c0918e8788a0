//! Foreign keys and views that name what the dump has yet to create. They wait for its `COMMIT`.

use std::ops::ControlFlow;

use sqlparser::ast::{self, ColumnOption, ForeignKeyConstraint, Ident, TableConstraint};

use crate::catalog::{Catalog, ObjectId};
use crate::error::{Error, ErrorKind, Result};
use crate::session::{Prepared, Session};
use crate::statements::context::Call;
use crate::statements::ddl;
use crate::statements::output::Output;
use crate::syntax::parse::{AlterAction, AlterTable, Statement, object_name};
use crate::syntax::walk;

pub(crate) enum Postponed {
    ForeignKey { table: ObjectId, key: Box<ForeignKeyConstraint> },
    View(Box<Prepared>),
}

fn define(session: &mut Session, statement: &Statement, call: Call<'_>) -> Result<Output> {
    session.write(call, false, &|cx, txn| ddl::run(cx, txn, statement))
}

/// With `foreign_keys=OFF` every foreign key waits, since even the unique index that it refers to
/// comes after the rows.
pub(super) fn create_table(
    session: &mut Session,
    mut create: ast::CreateTable,
    catalog: &Catalog,
    prepare: impl Fn(ast::Statement) -> Prepared,
    call: Call<'_>,
) -> Result<Output> {
    let name = create.name.clone();
    let exists = |name| object_name(name).is_ok_and(|name| catalog.find(&name.value).is_some());
    let all_wait = !session.foreign_keys;
    let mut keys = Vec::new();
    if session.postponed().is_some() && !exists(&name) {
        keys = take_foreign_keys(&mut create, |key| {
            all_wait
                || object_name(&key.foreign_table)
                    .is_ok_and(|parent| catalog.find(&parent.value).is_none())
        });
    }
    let output = define(session, &prepare(create.into()).parsed.statement, call)?;
    let table = session.read(call, |cx| Ok(cx.table(&name).map(|table| table.id)))?;
    if let (Some(postponed), Ok(table)) = (session.postponed(), table) {
        postponed
            .extend(keys.into_iter().map(|key| Postponed::ForeignKey { table, key: key.into() }));
    }
    Ok(output)
}

fn take_foreign_keys(
    create: &mut ast::CreateTable,
    waits: impl Fn(&ForeignKeyConstraint) -> bool,
) -> Vec<ForeignKeyConstraint> {
    let mut keys = Vec::new();
    for ast::ColumnDef { name: column, options, .. } in &mut create.columns {
        options.retain(|ast::ColumnOptionDef { name, option }| match option {
            ColumnOption::ForeignKey(key) if waits(key) => {
                let (name, columns) = (name.clone(), vec![column.clone()]);
                keys.push(ForeignKeyConstraint { name, columns, ..key.clone() });
                false
            }
            _ => true,
        });
    }
    create.constraints.retain(|constraint| match constraint {
        TableConstraint::ForeignKey(key) if waits(key) => {
            keys.push(key.clone());
            false
        }
        _ => true,
    });
    keys
}

pub(super) fn create_view(
    session: &mut Session,
    view: Prepared,
    catalog: &Catalog,
    call: Call<'_>,
) -> Result<Output> {
    match (define(session, &view.parsed.statement, call), session.postponed()) {
        (Err(error), Some(postponed)) if lacks_source(&view, catalog, &error) => {
            postponed.push(Postponed::View(Box::new(view)));
            Ok(Output::default())
        }
        (outcome, _) => outcome,
    }
}

/// Whether `error` is about a table or a view that `view` reads and the catalog lacks.
fn lacks_source(view: &Prepared, catalog: &Catalog, error: &Error) -> bool {
    let Statement::Standard(statement) = &view.parsed.statement else { return false };
    let is_missing = |name: &Ident| {
        catalog.require("table", &name.value).is_err_and(|e| e.to_string() == error.to_string())
    };
    let found = walk::relations(&**statement, |name| match object_name(name) {
        Ok(name) if is_missing(name) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    error.kind() == ErrorKind::NotFound && found.is_break()
}

/// Defines all that waited. Views may read each other, so they are tried until none is left.
pub(crate) fn catch_up(
    session: &mut Session,
    mut waiting: Vec<Postponed>,
    call: Call<'_>,
) -> Result<()> {
    while !waiting.is_empty() {
        let (before, mut failures) = (waiting.len(), Vec::new());
        waiting.retain(|item| item.define(session, call).map_err(|e| failures.push(e)).is_err());
        if waiting.len() == before {
            // Its place is in a statement long past, and would mislead.
            let error = &failures[0];
            return Err(error.clone().without_position().context("nothing was committed"));
        }
    }
    Ok(())
}

impl Postponed {
    fn define(&self, session: &mut Session, call: Call<'_>) -> Result<Output> {
        let (table, key) = match self {
            Self::View(view) => {
                return view.parsed.with_stack(|| define(session, &view.parsed.statement, call));
            }
            Self::ForeignKey { table, key } => (*table, key),
        };
        session.write(call, false, &|cx, txn| {
            // It may have been dropped since.
            let Some(table) = cx.reader.catalog().get(table) else { return Ok(Output::default()) };
            let alter = AlterTable {
                of_view: false,
                name: vec![Ident::with_quote('"', table.name())].into(),
                if_exists: false,
                actions: vec![AlterAction::AddConstraint(Box::new((**key).clone().into()))],
            };
            ddl::run(cx, txn, &Statement::AlterTable(alter))
                .map_err(|error| error.context(format_args!("a foreign key of {table}")))
        })
    }
}
