//! The state of one run of the shell: its database, its connection, its output and its options.

use std::io::{self, IsTerminal, Write};

use siltdb::Value;
use siltdb::blocking::{Connection, Database};
use siltdb::script::{Dialect, Part};

use crate::shell::failure::{Failure, Origin, Result};
use crate::shell::output::{Formulas, Output, count};
use crate::shell::sql::starts_with_any;
use crate::shell::style::{Style, printable};
use crate::shell::watch::Watch;
use crate::shell::{Setting, missing};

/// Which errors stop a script.
#[derive(Clone, Copy, PartialEq)]
pub enum Bail {
    Never,
    /// Errors inside a transaction or at its `BEGIN`. Going on would commit only part of the
    /// transaction, or run it as separate commits.
    InTransaction,
    Always,
}

/// Whether a statement stands alone, which decides what its failure costs.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Alone,
    /// It is part of a transaction, or was to begin one.
    Transaction,
}

pub struct Session {
    connection: Connection,
    database: Database,
    /// The folder that has yet to be created, while `database` only stands in for it.
    missing: Option<String>,
    settings: Vec<Setting>,
    pub output: Output,
    pub watch: Watch,
    pub bail: Bail,
    pub timer: bool,
    /// Whether a person is at the prompt, whose mistakes neither end the session nor fail it.
    pub interactive: bool,
    failed: bool,
    /// How many scripts are running, each read by the one before.
    pub depth: usize,
    /// While this is set, warnings are added to it and not printed.
    pub held_warnings: Option<Vec<String>>,
    /// The connection's dialect, if it has been looked up since it last could have changed.
    dialect: Option<Dialect>,
}

impl Session {
    pub fn open(location: &str, settings: Vec<Setting>) -> Result<Self> {
        let (database, missing) = open_or_stand_in(location, &settings)?;
        Ok(Self {
            connection: database.connect(),
            database,
            missing,
            settings,
            output: Output::new(),
            watch: Watch::new(io::stderr().is_terminal())?,
            bail: Bail::InTransaction,
            timer: false,
            interactive: false,
            failed: false,
            depth: 0,
            held_warnings: None,
            dialect: None,
        })
    }

    /// Moves to another database. If that cannot be opened, the present one stays.
    pub fn switch_to(&mut self, location: &str) -> Result<()> {
        if self.in_transaction() {
            return Err(Failure::new("a transaction is open; COMMIT or ROLLBACK first"));
        }
        let (database, missing) = open_or_stand_in(location, &self.settings)?;
        self.adopt(database, missing)
    }

    /// Opens the missing folder, if `part` may need it or another process has created it.
    pub fn prepare_for(&mut self, part: &Part) -> Result<()> {
        let is_still_missing = |location| missing::would_create(location, &self.settings);
        match self.missing.as_deref().is_some_and(is_still_missing) && missing::only_reads(part) {
            true => Ok(()),
            false => self.open_missing(),
        }
    }

    fn open_missing(&mut self) -> Result<()> {
        let Some(location) = &self.missing else { return Ok(()) };
        self.adopt(crate::shell::open(location, &self.settings)?, None)
    }

    fn adopt(&mut self, database: Database, missing: Option<String>) -> Result<()> {
        (self.connection, self.missing, self.dialect) = (database.connect(), missing, None);
        Ok(std::mem::replace(&mut self.database, database).close()?)
    }

    /// Ends the session, whose work came to `outcome`. True if nothing failed.
    pub fn close(mut self, outcome: Result<()>) -> bool {
        let flushed = self.output.flush();
        let outcome = outcome.and_then(|()| self.report_open_transaction());
        drop(self.connection);
        let closed = self.database.close().map_err(Failure::from);
        for failure in [outcome, flushed, closed].into_iter().filter_map(Result::err) {
            self.failed |= !matches!(failure, Failure::Stop);
            failure.report(None);
        }
        !self.failed
    }

    /// A dump that was cut short must not seem to have loaded.
    fn report_open_transaction(&self) -> Result<()> {
        let problem = "the input ended inside a transaction, which was rolled back";
        match self.in_transaction() {
            true if self.bail == Bail::Always && !self.interactive => {
                return Err(Failure::new(problem));
            }
            // With standard error closed there is nobody to warn.
            true => drop(writeln!(io::stderr(), "warning: {problem}")),
            false => {}
        }
        Ok(())
    }

    pub fn in_transaction(&self) -> bool {
        self.connection.in_transaction()
    }

    /// The scope of a statement that does not itself begin a transaction.
    pub fn scope(&self) -> Scope {
        if self.in_transaction() { Scope::Transaction } else { Scope::Alone }
    }

    /// The dialect in which the connection will read its next statement.
    pub fn dialect(&mut self) -> Dialect {
        if let Some(known) = self.dialect {
            return known;
        }
        // Should this fail, so will the statement that is being read, and it will say why.
        let rows = self.fetch("SELECT value FROM silt.settings WHERE name = 'dialect'");
        let is_sqlite = rows.is_ok_and(|rows| rows.concat() == ["sqlite"]);
        *self.dialect.insert(if is_sqlite { Dialect::Sqlite } else { Dialect::Silt })
    }

    /// Reports a failure, and decides whether the session goes on.
    pub fn settle(
        &mut self,
        outcome: Result<()>,
        origin: Option<Origin>,
        scope: Scope,
    ) -> Result<()> {
        self.watch.stop();
        let failure = match outcome {
            Ok(()) => return self.output.show(),
            Err(Failure::Stop) => return Err(Failure::Stop),
            Err(failure) => failure,
        };
        let flushed = self.output.flush();
        failure.report(origin);
        if let Some(location) = &self.missing {
            // With standard error closed there is nobody to tell.
            drop(writeln!(io::stderr(), "  there is no database at {} yet", printable(location)));
        }
        self.failed |= !self.interactive;
        let stops = self.bail == Bail::Always
            || (self.bail == Bail::InTransaction && scope == Scope::Transaction);
        if stops && !(self.interactive && self.depth <= 1) {
            if self.in_transaction() {
                self.execute_batch("ROLLBACK")?;
            }
            if self.bail == Bail::InTransaction {
                let note = "the script was stopped, and its transaction rolled back";
                // With standard error closed there is nobody to tell.
                drop(writeln!(io::stderr(), "  {note}; after .bail off it would go on"));
            }
            // At the prompt, bailing out of a script leads back to the prompt.
            if !self.interactive {
                return Err(Failure::Stop);
            }
            self.watch.interrupt();
        }
        flushed
    }

    /// Reports a failure that belongs to no one statement. The session goes on.
    pub fn report(&mut self, failure: &Failure) {
        failure.report(None);
        self.failed |= !self.interactive;
    }

    /// Makes what runs from now on show its progress, and lets Ctrl-C cancel it.
    pub fn start_watching(&self) {
        self.watch.start(&self.connection);
    }

    /// Runs a statement and prints what it gives.
    pub fn print(&mut self, sql: &str) -> Result<()> {
        if starts_with_any(sql, &["set", "reset", "alter"]) {
            self.dialect = None;
        }
        let rows = self.connection.query(sql, &[])?;
        self.warn(rows.warnings())?;
        if !rows.columns().is_empty() {
            let mut formulas = Formulas::new(&self.connection);
            self.output.rows(rows, &self.watch, &mut formulas)?;
            let warning = (formulas.escaped > 0).then(|| {
                format!(
                    "{} that a spreadsheet would run got a leading '; \
                     SET escape_formulas = false leaves text as it is",
                    count(formulas.escaped, "cell")
                )
            });
            return self.warn(warning.as_slice());
        }
        let counts = ["insert", "update", "delete", "replace", "copy", "with"];
        if self.depth == 1
            && self.output.is_terminal()
            && self.interactive
            && let Some(changed) = rows.changed().filter(|_| starts_with_any(sql, &counts))
        {
            self.watch.stop();
            self.output.styled(&format!("{}\n", count(changed, "row")), Style::Faint)?;
        }
        Ok(())
    }

    /// Prints a statement's warnings to standard error, after the results so far.
    pub fn warn(&mut self, warnings: &[String]) -> Result<()> {
        if let Some(held) = &mut self.held_warnings {
            held.extend_from_slice(warnings);
            return Ok(());
        }
        for warning in warnings {
            self.output.flush()?;
            // With standard error closed there is nobody to warn.
            drop(writeln!(io::stderr(), "warning: {}", printable(warning)));
        }
        Ok(())
    }

    /// Runs statements of the shell's own.
    pub fn execute_batch(&mut self, sql: &str) -> Result<()> {
        self.open_missing()?;
        self.dialect = None;
        Ok(self.connection.execute_batch(sql)?)
    }

    pub fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    /// The rows of one of the shell's own queries, as text. Null is empty.
    pub fn fetch(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let text = |value: &Value| if value.is_null() { String::new() } else { value.to_string() };
        let rows = self.connection.query(sql, &[])?;
        rows.map(|row| Ok(row?.values().iter().map(text).collect())).collect()
    }
}

/// The database at `location`, or else an empty one and that location.
fn open_or_stand_in(location: &str, settings: &[Setting]) -> Result<(Database, Option<String>)> {
    Ok(match missing::would_create(location, settings) {
        true => (crate::shell::open(":memory:", settings)?, Some(location.to_owned())),
        false => (crate::shell::open(location, settings)?, None),
    })
}
