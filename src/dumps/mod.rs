//! Loads other databases' dumps, as a client of a session.
//!
//! During a dump, in SQLite's dialect, and while foreign keys are off, a [`Loader`] stands between
//! the API and the session. It turns a statement into one or more that mean the same here, and has
//! the session run those. Nothing below the parser knows of a dialect.
//!
//! | Module | Its job |
//! |---|---|
//! | [`script`] | Knows a dump by its first statements, and runs it under its settings |
//! | [`sqlite`] | Gives each column a type and each value its meaning, and has definitions translated |
//! | [`translate`] | Writes SQLite's expressions and queries in Silt's SQL |
//! | [`postgres`] | The few spellings of `pg_dump` that only a server's catalog explains |
//! | [`postponed`] | Makes what names a later object wait for the `COMMIT` |
//! | [`rebuild`] | Lets a table be dropped and replaced under its foreign keys and views |

mod client;
mod postgres;
mod postponed;
mod rebuild;
pub(crate) mod script;
mod sqlite;
mod translate;

use sqlparser::ast::{self, ObjectType, Statement as S};

use self::client::Client;
use self::postgres::EarlySequences;
use self::postponed::{Definition, Postponed};
use self::rebuild::Detached;
use self::sqlite::Schema;
use crate::error::{Error, Result};
use crate::session::{Prepared, Session};
use crate::statements::context::Call;
use crate::statements::output::Output;
use crate::statements::settings::DumpMode;
use crate::syntax::parse::{self, Statement, TriggerStatement};
use crate::syntax::{Dialect, tree};

/// What one connection remembers of the dump that it is loading.
#[derive(Default)]
pub(crate) struct Loader {
    schema: Schema,
    postponed: Postponed,
    detached: Detached,
    early_sequences: EarlySequences,
}

impl Loader {
    /// Whether the next statement of `session` must go through [`run`](Self::run).
    pub fn is_needed(&self, session: &Session) -> bool {
        let settings = &session.state.settings;
        settings.dialect == Dialect::Sqlite
            || settings.dump_mode != DumpMode::Off
            || !session.foreign_keys
            || self.postponed.waits_in(session)
            || !self.detached.is_empty()
    }

    /// Forgets what it has seen, since the catalog may now change behind its back.
    pub fn step_aside(&mut self) {
        self.schema.clear();
    }

    /// Has `session` run what `prepared` means. It must be called inside [`Session::guarded`].
    pub fn run(
        &mut self,
        session: &mut Session,
        prepared: &Prepared,
        call: Call<'_>,
    ) -> Result<Output> {
        let client = &mut Client { session, call };
        let output = prepared.parsed.with_stack(|| self.statement(client, prepared))?;
        self.detached.attach_ready(client)?;
        if let Statement::ForeignKeys { on: true } = prepared.parsed.statement
            && !client.session.in_transaction()
        {
            self.detached.attach_all(client)?;
        }
        Ok(output)
    }

    /// Creates what waits for the commit, and commits. Gives a warning for each thing that was left
    /// out. The transaction ends, whether or not this succeeds.
    pub fn commit(&mut self, session: &mut Session, call: Call<'_>) -> Result<Vec<String>> {
        let client = &mut Client { session, call };
        let mut warnings = Vec::new();
        if client.session.in_transaction() {
            let created = self.detached.attach_all(client);
            let created =
                created.and_then(|()| self.postponed.create_all(client, &mut self.schema));
            // A position would be one in an earlier statement than the `COMMIT`.
            warnings = created.map_err(|error| {
                client.session.roll_back();
                error.without_position().context("nothing was committed")
            })?;
        }
        client.run("COMMIT").map(|_| warnings)
    }

    fn statement(&mut self, client: &mut Client<'_>, prepared: &Prepared) -> Result<Output> {
        let settings = &client.session.state.settings;
        let is_sqlite = settings.dialect == Dialect::Sqlite;
        if !is_sqlite && settings.dump_mode != DumpMode::Off {
            postgres::require_functions_of(&prepared.parsed.statement, client)?;
        }
        let statement = match &prepared.parsed.statement {
            Statement::Standard(statement) => &**statement,
            Statement::AlterTable(alter) if is_sqlite => {
                return self.schema.alter_table(client, prepared, alter);
            }
            Statement::Trigger(TriggerStatement::Create(create)) if is_sqlite => {
                let trigger = Definition::Trigger(create.clone());
                return self.postponed.create_or_wait(client, &mut self.schema, trigger);
            }
            Statement::CreateSequence { name, options, .. } => {
                return self.early_sequences.create_sequence(client, prepared, name, options);
            }
            _ => return client.execute(prepared),
        };
        match statement {
            S::Commit { chain: false, .. } => {
                let warnings = self.commit(client.session, client.call)?;
                Ok(Output { warnings, ..Output::default() })
            }
            S::CreateTable(create) => self.create_table(client, prepared, create.clone()),
            S::Drop { object_type: ObjectType::Table, names, cascade: false, .. }
                if !client.session.foreign_keys =>
            {
                self.detached.drop_tables(client, prepared, names)
            }
            S::Drop { object_type: ObjectType::View, names, .. }
                if self.detached.forget_view(names) =>
            {
                Ok(Output::default())
            }
            _ if !is_sqlite => client.execute(prepared),
            S::CreateView(view) if !view.materialized => {
                let view = Definition::View(Box::new(view.clone()));
                self.postponed.create_or_wait(client, &mut self.schema, view)
            }
            S::CreateIndex(create) => self.schema.create_index(client, create),
            S::Insert(insert) => self.schema.insert(client, prepared, insert),
            _ => sqlite::run_other(client, prepared, statement),
        }
    }

    fn create_table(
        &mut self,
        client: &mut Client<'_>,
        prepared: &Prepared,
        mut create: ast::CreateTable,
    ) -> Result<Output> {
        let settings = &client.session.state.settings;
        let (dialect, is_dump) = (settings.dialect, settings.dump_mode != DumpMode::Off);
        // With foreign keys off, a migration tool is most likely rebuilding a table as in SQLite.
        if is_dump || !client.session.foreign_keys {
            refuse_duplicate_keys(&mut create)?;
        }
        if dialect == Dialect::Sqlite || !client.session.foreign_keys {
            rebuild::free_constraint_names(&mut create, &*client.catalog()?);
        }
        if dialect == Dialect::Sqlite {
            return self.postponed.create_table(client, &mut self.schema, create);
        }
        self.schema.clear();
        if is_dump {
            return self.early_sequences.create_table(client, prepared, create);
        }
        client.execute(&Prepared::new(prepared.parsed.with(create.into())))
    }
}

/// The warning that a lenient load goes on without `what`. The shell knows it by these words.
fn left_out(what: &str, cause: &Error) -> String {
    format!("{what} was left out: {cause}")
}

/// Gives the table the option `on_conflict = 'error'`, since its application expects that error.
fn refuse_duplicate_keys(create: &mut ast::CreateTable) -> Result<()> {
    let given = tree::options("CREATE TABLE", &create.table_options)?;
    if given.iter().any(|(name, _)| name.value.eq_ignore_ascii_case("on_conflict")) {
        return Ok(());
    }
    let value = parse::expression("'error'")?;
    let option = ast::SqlOption::KeyValue { key: "on_conflict".into(), value };
    match &mut create.table_options {
        ast::CreateTableOptions::With(options) => options.push(option),
        none => *none = ast::CreateTableOptions::With(vec![option]),
    }
    Ok(())
}
