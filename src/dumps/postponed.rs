//! Foreign keys and views that name what the dump has yet to create. They wait for its `COMMIT`.

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, ColumnOption, ForeignKeyConstraint, Ident, ObjectName, TableConstraint,
};

use crate::catalog::{Catalog, ObjectId};
use crate::error::{Error, ErrorKind, Result};
use crate::session::{Prepared, Route, Session, TransactionId};
use crate::statements::context::Call;
use crate::statements::ddl;
use crate::statements::output::Output;
use crate::statements::settings::OnViewError;
use crate::syntax::names::qualify;
use crate::syntax::parse::{AlterAction, AlterTable, Statement};
use crate::syntax::walk;

/// The definitions that wait for the commit of one transaction.
#[derive(Default)]
pub(super) struct Postponed {
    /// Once this has ended, by whatever means, the definitions are void.
    transaction: Option<TransactionId>,
    definitions: Vec<Definition>,
}

enum Definition {
    ForeignKey { table: ObjectId, key: Box<ForeignKeyConstraint> },
    View { name: String, create: Box<Prepared> },
}

/// Whether a definition can wait now. A rollback to a savepoint could not take it back.
fn can_postpone(session: &Session) -> bool {
    session.in_transaction() && !session.has_savepoints()
}

impl Postponed {
    /// Whether anything waits for the commit of the transaction that `session` has open.
    pub fn waits_in(&self, session: &Session) -> bool {
        !self.definitions.is_empty() && self.transaction == session.transaction_id()
    }

    fn push(&mut self, session: &Session, definition: Definition) {
        if !self.waits_in(session) {
            *self = Self { transaction: session.transaction_id(), definitions: Vec::new() };
        }
        self.definitions.push(definition);
    }

    /// Creates the table without the foreign keys that must wait. With `foreign_keys=OFF` all of
    /// them do, since even the unique index that one refers to comes after the rows.
    pub fn create_table(
        &mut self,
        session: &mut Session,
        mut create: ast::CreateTable,
        catalog: &Catalog,
        prepare: impl Fn(ast::Statement) -> Prepared,
        call: Call<'_>,
    ) -> Result<Output> {
        let name = create.name.clone();
        let is_missing =
            |name: &ObjectName| qualify(name).is_ok_and(|name| catalog.find(name).is_none());
        let mut keys = Vec::new();
        if can_postpone(session) && is_missing(&name) {
            keys = take_foreign_keys(&mut create, |key| {
                !session.foreign_keys || is_missing(&key.foreign_table)
            });
        }
        let output = session.execute(&prepare(create.into()), call)?;
        for key in keys {
            let table = session.read(call, |cx| Ok(cx.table(&name)?.id))?;
            self.push(session, Definition::ForeignKey { table, key: key.into() });
        }
        Ok(output)
    }

    /// Creates the view, or postpones it if it reads something that does not exist yet.
    pub fn create_view(
        &mut self,
        session: &mut Session,
        create: Prepared,
        catalog: &Catalog,
        call: Call<'_>,
    ) -> Result<Output> {
        match session.execute(&create, call) {
            Err(error)
                if can_postpone(session)
                    && let Some(name) = view_lacking_source(&create, catalog, &error) =>
            {
                self.push(session, Definition::View { name, create: Box::new(create) });
                Ok(Output::default())
            }
            outcome => outcome,
        }
    }

    /// Creates all that waits in the open transaction, and gives a warning for each view that is
    /// left out. Views may read each other, so those that fail are tried again while any succeeds.
    pub fn create_all(&mut self, session: &mut Session, call: Call<'_>) -> Result<Vec<String>> {
        if !self.waits_in(session) {
            return Ok(Vec::new());
        }
        let mut waiting = std::mem::take(&mut self.definitions);
        loop {
            let (tried, mut failed) = (waiting.len(), Vec::new());
            for definition in waiting {
                match definition.create(session, call) {
                    Ok(_) => {}
                    Err(error) if session.in_transaction() && is_in_definition(&error) => {
                        failed.push((definition, error))
                    }
                    Err(error) => return Err(nothing_committed(error)),
                }
            }
            if failed.is_empty() || failed.len() == tried {
                return warnings_for(failed, session.state.settings.on_view_error);
            }
            waiting = failed.into_iter().map(|(definition, _)| definition).collect();
        }
    }
}

/// Whether `error` is a fault of the definition, and not of the store or of the connection.
fn is_in_definition(error: &Error) -> bool {
    use ErrorKind::{Constraint, InvalidValue, Limit, NotFound, Syntax, Unsupported};
    matches!(error.kind(), Syntax | NotFound | InvalidValue | Constraint | Limit | Unsupported)
}

/// Fails unless the dump can do without all that `failed`.
fn warnings_for(
    failed: Vec<(Definition, Error)>,
    on_view_error: OnViewError,
) -> Result<Vec<String>> {
    let warning = |(definition, error): (Definition, Error)| match definition {
        Definition::View { name, .. } if on_view_error == OnViewError::Warn => {
            Ok(format!("view \"{name}\" was left out: {error}"))
        }
        Definition::View { name, .. } => {
            Err(nothing_committed(error.context(format!("view \"{name}\""))))
        }
        Definition::ForeignKey { .. } => Err(nothing_committed(error)),
    };
    failed.into_iter().map(warning).collect()
}

/// The position of `error` is left out, because it is in an earlier statement than the `COMMIT`.
fn nothing_committed(error: Error) -> Error {
    error.without_position().context("nothing was committed")
}

/// Takes the foreign keys that `waits` picks out of `create`.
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

/// The name of the view that `create` defines, if `error` is about a table or a view that it reads
/// and the catalog lacks.
fn view_lacking_source(create: &Prepared, catalog: &Catalog, error: &Error) -> Option<String> {
    let Statement::Standard(statement) = &create.parsed.statement else { return None };
    let ast::Statement::CreateView(view) = &**statement else { return None };
    let is_cause = |missing: Error| missing.to_string() == error.to_string();
    let found = walk::relations(&**statement, |name| match qualify(name) {
        Ok(name) if catalog.require("table", name).is_err_and(is_cause) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    let name = qualify(&view.name).ok()?;
    (error.kind() == ErrorKind::NotFound && found.is_break()).then(|| name.to_string())
}

impl Definition {
    fn create(&self, session: &mut Session, call: Call<'_>) -> Result<Output> {
        let (table, key) = match self {
            Self::View { create, .. } => return session.execute(create, call),
            Self::ForeignKey { table, key } => (*table, key),
        };
        session.write(call, Route::HOME, &|cx, txn| {
            // The table may have been renamed or dropped since.
            let Some(table) = cx.reader.catalog().get(table) else { return Ok(Output::default()) };
            let alter = AlterTable {
                of_view: false,
                name: [table.namespace(), table.name()]
                    .map(|part| Ident::with_quote('"', part))
                    .to_vec()
                    .into(),
                if_exists: false,
                actions: vec![AlterAction::AddConstraint(Box::new((**key).clone().into()))],
            };
            ddl::run(cx, txn, &Statement::AlterTable(alter))
                .map_err(|error| error.context(format_args!("a foreign key of {table}")))
        })
    }
}
