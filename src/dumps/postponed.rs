//! Definitions that name what SQLite's dump has yet to create. They wait for its `COMMIT`.
//!
//! SQLite checks little when something is defined, so its dumps come in an order that Silt would refuse.

use sqlparser::ast::{self, ColumnOption, ForeignKeyConstraint, ObjectName, TableConstraint};

use super::client::Client;
use super::left_out;
use super::sqlite::Schema;
use crate::catalog::ObjectId;
use crate::error::{Error, ErrorKind, Result};
use crate::session::{Session, TransactionId};
use crate::statements::output::Output;
use crate::statements::settings::DumpMode;
use crate::syntax::names::{last_part, qualify};
use crate::syntax::parse::CreateTrigger;
use crate::syntax::tree::quote_qualified;

/// The SQLSTATE of a table or a view that does not exist.
const UNDEFINED_TABLE: &str = "42P01";

/// The definitions that wait for the commit of one transaction.
#[derive(Default)]
pub(super) struct Postponed {
    /// Once this has ended, by whatever means, the definitions are void.
    transaction: Option<TransactionId>,
    definitions: Vec<Definition>,
}

pub(super) enum Definition {
    ForeignKey { table: ObjectId, key: Box<ForeignKeyConstraint> },
    View(Box<ast::CreateView>),
    Trigger(Box<CreateTrigger>),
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
        client: &mut Client<'_>,
        schema: &mut Schema,
        mut create: ast::CreateTable,
    ) -> Result<Output> {
        let (name, catalog, written) = (create.name.clone(), client.catalog()?, create.clone());
        let is_missing =
            |name: &ObjectName| qualify(name).is_ok_and(|name| catalog.find(name).is_none());
        let mut keys = Vec::new();
        if can_postpone(client.session) && is_missing(&name) {
            keys = take_foreign_keys(&mut create, |key| {
                !client.session.foreign_keys || is_missing(&key.foreign_table)
            });
        }
        let output = schema.create_table(client, create, &written)?;
        for key in keys {
            let table = client.session.read(client.call, |cx| Ok(cx.table(&name)?.id))?;
            self.push(client.session, Definition::ForeignKey { table, key: key.into() });
        }
        Ok(output)
    }

    /// Creates a view or a trigger, or postpones it if it names something that does not exist yet.
    pub fn create_or_wait(
        &mut self,
        client: &mut Client<'_>,
        schema: &mut Schema,
        definition: Definition,
    ) -> Result<Output> {
        match definition.create(client, schema) {
            Err(error) if can_postpone(client.session) && error.sqlstate() == UNDEFINED_TABLE => {
                self.push(client.session, definition);
                Ok(Output::default())
            }
            outcome => outcome,
        }
    }

    /// Creates all that waits in the open transaction, and gives a warning for each thing that is
    /// left out. Views may read each other, so those that fail are tried again while any succeeds.
    pub fn create_all(
        &mut self,
        client: &mut Client<'_>,
        schema: &mut Schema,
    ) -> Result<Vec<String>> {
        if !self.waits_in(client.session) {
            return Ok(Vec::new());
        }
        let mut waiting = std::mem::take(&mut self.definitions);
        loop {
            let (tried, mut failed) = (waiting.len(), Vec::new());
            for definition in waiting {
                match definition.create(client, schema) {
                    Ok(_) => {}
                    Err(error)
                        if client.session.in_transaction()
                            && Client::is_definition_error(&error) =>
                    {
                        failed.push((definition, error));
                    }
                    Err(error) => return Err(error),
                }
            }
            if failed.is_empty() || failed.len() == tried {
                return failed.into_iter().map(|(d, error)| d.leave_out(client, error)).collect();
            }
            waiting = failed.into_iter().map(|(definition, _)| definition).collect();
        }
    }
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

impl Definition {
    fn create(&self, client: &mut Client<'_>, schema: &mut Schema) -> Result<Output> {
        match self {
            Self::View(view) => schema.create_view(client, view),
            Self::Trigger(trigger) => schema.create_trigger(client, trigger),
            // The table may have been renamed or dropped since.
            Self::ForeignKey { table, key } => match client.catalog()?.get(*table) {
                Some(table) => {
                    let name = quote_qualified(table.qualified_name());
                    client.run(&format!("ALTER TABLE {name} ADD {key}"))
                }
                None => Ok(Output::default()),
            },
        }
    }

    /// The warning that it failed with `error`, if the dump may do without it. Rows that break a
    /// foreign key are never loaded without it.
    fn leave_out(&self, client: &Client<'_>, error: Error) -> Result<String> {
        let named = |kind: &str, name: &ObjectName| {
            format!("{kind} \"{}\"", last_part(name).map_or("", |name| &name.value))
        };
        let what = match self {
            Self::View(view) => named("view", &view.name),
            Self::Trigger(trigger) => named("trigger", &trigger.name),
            Self::ForeignKey { table, .. } => {
                format!(
                    "a foreign key of table \"{}\"",
                    client.catalog()?.table_by_id(*table)?.name
                )
            }
        };
        match client.session.state.settings.dump_mode {
            DumpMode::Lenient if error.kind() != ErrorKind::Constraint => {
                Ok(left_out(&what, &error))
            }
            _ => Err(error.context(what)),
        }
    }
}
