//! Loading a dump of SQLite or PostgreSQL, which is known by its first two statements.
//!
//! The library gives each statement its meaning. The shell sets the dump's settings until it ends,
//! keeps each table's rows together, and without `--bail` lists at the end what could not be made.
//! SQLite's dump ends with its transaction, and PostgreSQL's with its last comment.

mod left_out;
mod subject;

use siltdb::script::{DumpSource, Part};

use self::left_out::LeftOut;
use self::subject::{Action, Subject};
use crate::shell::failure::{Failure, Result};
use crate::shell::session::{Bail, Scope, Session};
use crate::shell::sql::{quote_text, starts_with_any};

const POSTGRES_START: &str = "-- PostgreSQL database dump";
const POSTGRES_END: &str = "-- PostgreSQL database dump complete";
/// The library's warning about something that it goes on without has this inside.
const LEFT_OUT: &str = " was left out: ";
/// The tables in which a virtual table keeps its index. Its text is in one that ends in `_content`.
const SHADOW_ENDINGS: [&str; 10] =
    ["config", "data", "docsize", "idx", "node", "parent", "rowid", "segdir", "segments", "stat"];
/// A longer statement cannot be one of the first two of a dump.
const MAX_OPENING: usize = 1 << 10;

/// How far one script has come as a dump.
#[derive(Default)]
pub struct Dump {
    /// The script's first statements, until there are two.
    opening: Vec<String>,
    /// Whether it began with `pg_dump`'s comment, and so must end with one.
    awaits_end: bool,
    loading: Option<Loading>,
    /// A dump of SQLite does not turn foreign keys back on by itself.
    turned_keys_off: bool,
}

struct Loading {
    source: DumpSource,
    /// The SQL that restores the settings that were changed for it.
    restore: String,
    rows: Option<TableRows>,
    left_out: LeftOut,
}

/// The `INSERT`s of one table, which a transaction or a savepoint keeps together.
struct TableRows {
    table: String,
    /// The SQL that takes them back.
    undo: &'static str,
    /// The SQL that keeps them.
    end: &'static str,
}

impl Dump {
    /// Takes note of a line of the script that is outside all statements.
    pub fn see_line(&mut self, session: &mut Session, line: &str) -> Result<()> {
        match line.trim_ascii_end() {
            POSTGRES_START if self.opening.is_empty() => self.awaits_end = true,
            POSTGRES_END => {
                self.awaits_end = false;
                self.end(session)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Has `run` run `part`, unless the dump must do without it. Gives its outcome, which is no
    /// failure if it is only to be listed at the end.
    pub fn run(
        &mut self,
        session: &mut Session,
        part: &Part,
        run: impl FnOnce(&mut Session) -> Result<()>,
    ) -> (Result<()>, Scope) {
        let begins = starts_with_any(&part.text, &["begin", "start", "savepoint"]);
        let scope = |session: &Session| if begins { Scope::Transaction } else { session.scope() };
        let Some(loading) = &mut self.loading else {
            let scope = scope(session);
            return (run(session), scope);
        };
        let subject = Subject::of(&part.text);
        let ended = loading.end_rows_before(session, subject.as_ref());
        let scope = scope(session);
        (ended.and_then(|()| loading.run(session, part, subject, run)), scope)
    }

    /// Takes note of `sql`, a statement of the script that has just run.
    pub fn advance(&mut self, session: &mut Session, sql: &str) -> Result<()> {
        if self.opening.len() < 2 {
            // In place of a long statement goes a token with which no dump starts.
            self.opening.push(if sql.len() <= MAX_OPENING {
                format!("{sql}\n;")
            } else {
                "?".into()
            });
            if let Some(source) = DumpSource::of(&self.opening.concat()) {
                self.turned_keys_off = source == DumpSource::Sqlite;
                self.loading = Some(Loading::begin(session, source)?);
            }
        } else if self.turned_keys_off && !session.in_transaction() {
            self.end(session)?;
        }
        Ok(())
    }

    /// Ends the script, which has run to its `outcome`.
    pub fn finish(mut self, session: &mut Session, outcome: Result<()>) -> Result<()> {
        let is_cut_short = self.awaits_end && outcome.is_ok() && !session.watch.was_interrupted();
        if let Some(loading) = &mut self.loading {
            if outcome.is_err() || self.awaits_end || session.watch.was_interrupted() {
                loading.undo_rows(session)?;
            }
            if loading.source == DumpSource::Sqlite {
                // It has not been committed, so nothing was loaded.
                loading.left_out = LeftOut::default();
            } else if is_cut_short {
                let failure = Failure::new("the dump is cut short: its last comment is missing");
                session.report(&failure);
            }
        }
        outcome.and(self.end(session))
    }

    fn end(&mut self, session: &mut Session) -> Result<()> {
        let Some(mut loading) = self.loading.take() else { return Ok(()) };
        let ended = loading.end_rows_before(session, None);
        session.execute_batch(&loading.restore)?;
        if self.turned_keys_off && !session.in_transaction() {
            session.execute_batch("PRAGMA foreign_keys=ON")?;
        }
        if let Some(report) = loading.left_out.report() {
            session.report(&Failure::new(report));
        }
        ended
    }
}

impl Loading {
    fn begin(session: &mut Session, source: DumpSource) -> Result<Self> {
        let mode = if session.bail == Bail::Always { "strict" } else { "lenient" };
        let mut restore = String::new();
        for (name, value) in source.settings().iter().chain(&[("dump_mode", mode)]) {
            let before = session.fetch(&format!("SHOW {name}"))?.concat().concat();
            restore += &format!("SET {name} = {};", quote_text(&before));
            session.execute_batch(&format!("SET {name} = '{value}'"))?;
        }
        Ok(Self { source, restore, rows: None, left_out: LeftOut::default() })
    }

    fn run(
        &mut self,
        session: &mut Session,
        part: &Part,
        subject: Option<Subject>,
        run: impl FnOnce(&mut Session) -> Result<()>,
    ) -> Result<()> {
        let Some(subject) = subject else {
            if self.source == DumpSource::Sqlite && starts_with_any(&part.text, &["commit", "end"])
            {
                let committed = self.noting_warnings(session, run);
                return committed.inspect_err(|_| self.left_out = LeftOut::default());
            }
            if starts_with_any(&part.text, &["rollback"])
                && !part.text.to_lowercase().contains(" to ")
            {
                self.left_out = LeftOut::default();
            }
            return run(session);
        };
        if self.is_skipped(&subject) {
            return Ok(());
        }
        let is_in_transaction =
            session.in_transaction() && self.rows.as_ref().is_none_or(|rows| rows.end != "COMMIT");
        let goes_on = match session.bail {
            Bail::Always => false,
            Bail::Never => true,
            Bail::InTransaction if self.source == DumpSource::Sqlite => subject.is_optional(),
            Bail::InTransaction => !is_in_transaction,
        };
        if subject.action == Action::Insert
            && self.rows.is_none()
            && (goes_on || !is_in_transaction)
        {
            let (begin, undo, end) = match is_in_transaction {
                true => (
                    "SAVEPOINT table_rows",
                    "ROLLBACK TO table_rows; RELEASE table_rows",
                    "RELEASE table_rows",
                ),
                false => ("BEGIN", "ROLLBACK", "COMMIT"),
            };
            session.execute_batch(begin)?;
            self.rows = Some(TableRows { table: subject.name.clone(), undo, end });
        }
        let outcome = self.noting_warnings(session, run);
        if outcome.is_err() {
            self.undo_rows(session)?;
        }
        // Ctrl-C, or a fault of the store that ended the transaction, is not the statement's own.
        let is_own =
            session.in_transaction() == is_in_transaction && !session.watch.was_interrupted();
        match outcome {
            Err(Failure::Error(cause, _)) if goes_on && is_own => {
                self.left_out.add(subject.describe(), &cause, Some(part.line));
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Whether it would add more rows to a table that has lost some, or to a virtual table's index.
    fn is_skipped(&self, subject: &Subject) -> bool {
        let is_shadow = subject.name.rsplit_once('_').is_some_and(|(table, ending)| {
            SHADOW_ENDINGS.contains(&ending)
                && self.left_out.has(&format!("virtual table \"{table}\""))
        });
        match subject.action {
            Action::Insert => is_shadow || self.left_out.has(&subject.describe()),
            Action::Create(_) => is_shadow && !subject.is_optional(),
            Action::Copy | Action::Amend | Action::Comment => false,
        }
    }

    /// Has `run` run a statement, and lists what the library warns that it has left out.
    fn noting_warnings(
        &mut self,
        session: &mut Session,
        run: impl FnOnce(&mut Session) -> Result<()>,
    ) -> Result<()> {
        session.held_warnings = Some(Vec::new());
        let outcome = run(session);
        for warning in session.held_warnings.take().unwrap_or_default() {
            match warning.split_once(LEFT_OUT) {
                Some((what, cause)) => self.left_out.add(what.into(), cause, None),
                None => session.warn(&[warning])?,
            }
        }
        outcome
    }

    /// Ends the rows of a table, unless `next` adds to them.
    fn end_rows_before(&mut self, session: &mut Session, next: Option<&Subject>) -> Result<()> {
        let go_on =
            |table: &str| next.is_some_and(|s| s.action == Action::Insert && s.name == table);
        match self.rows.take_if(|rows| !go_on(&rows.table)) {
            Some(rows) if session.in_transaction() => session.execute_batch(rows.end),
            _ => Ok(()),
        }
    }

    fn undo_rows(&mut self, session: &mut Session) -> Result<()> {
        match self.rows.take() {
            Some(rows) if session.in_transaction() => session.execute_batch(rows.undo),
            _ => Ok(()),
        }
    }
}
