//! A database, a connection and an output, and scripts run against them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal, Read, Write};
use std::path::Path;
use std::time::Instant;

use siltdb::Value;
use siltdb::blocking::{Connection, Database};

use crate::failure::{Failure, Origin, Result};
use crate::lexer::starts_with_any;
use crate::output::{Output, Style};
use crate::splitter::{Splitter, Statement};
use crate::sqlite_dump::Dump;
use crate::watch::Watch;
use crate::{Setting, commands, copy_stream};

/// How deep `.read` may nest. A script that reads itself stops here.
const MAX_DEPTH: usize = 32;

/// Lines to run.
pub struct Script {
    /// `None` for what was typed, at the prompt or after `-c`.
    pub name: Option<String>,
    reader: BufReader<Box<dyn Read>>,
    pub lines_read: u64,
}

impl Script {
    fn new(name: Option<String>, reader: impl Read + 'static) -> Self {
        Self { name, reader: BufReader::new(Box::new(reader)), lines_read: 0 }
    }

    pub fn typed(text: String) -> Self {
        Self::new(None, Cursor::new(text))
    }

    pub fn standard_input() -> Self {
        Self::new(Some("standard input".to_owned()), io::stdin())
    }

    pub fn file(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|error| Failure::io("read", path.display(), error))?;
        Ok(Self::new(Some(path.display().to_string()), file))
    }

    /// Replaces `line` with the next one, line end included. False at the end of the script.
    pub fn read_line(&mut self, line: &mut Vec<u8>, output: &mut Output) -> Result<bool> {
        if !self.reader.buffer().contains(&b'\n') {
            // The read may wait, perhaps for someone who is waiting for our results.
            output.flush()?;
        }
        line.clear();
        let name = self.name.as_deref().unwrap_or_default();
        self.reader.read_until(b'\n', line).map_err(|error| Failure::io("read", name, error))?;
        self.lines_read += u64::from(!line.is_empty());
        Ok(!line.is_empty())
    }
}

/// Which errors stop a script.
#[derive(Clone, Copy, PartialEq)]
pub enum Bail {
    Never,
    /// Those after which it would commit part of a transaction, or run it as separate commits.
    InTransaction,
    Always,
}

pub struct Session {
    connection: Connection,
    database: Database,
    settings: Vec<Setting>,
    pub output: Output,
    pub watch: Watch,
    pub bail: Bail,
    pub timer: bool,
    /// Whether a person is at the prompt, whose mistakes neither end the session nor fail it.
    pub interactive: bool,
    failed: bool,
    depth: usize,
    /// Whether `dialect` is `sqlite`, if that has been asked since it last could have changed.
    is_sqlite: Option<bool>,
}

impl Session {
    pub fn open(location: &str, settings: Vec<Setting>) -> Result<Self> {
        let database = crate::open(location, &settings)?;
        Ok(Self {
            connection: database.connect(),
            database,
            settings,
            output: Output::new(),
            watch: Watch::new(io::stderr().is_terminal())?,
            bail: Bail::InTransaction,
            timer: false,
            interactive: false,
            failed: false,
            depth: 0,
            is_sqlite: None,
        })
    }

    /// Moves to another database. If that cannot be opened, the present one stays.
    pub fn switch_to(&mut self, location: &str) -> Result<()> {
        if self.in_transaction() {
            return Err(Failure::new("a transaction is open; COMMIT or ROLLBACK first"));
        }
        let database = crate::open(location, &self.settings)?;
        self.connection = database.connect();
        self.is_sqlite = None;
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

    pub fn is_sqlite(&mut self) -> bool {
        if self.is_sqlite.is_none() {
            // Should this fail, so will the statement that is being read, and it will say why.
            let rows = self.fetch("SELECT value FROM silt.settings WHERE name = 'dialect'", &[]);
            self.is_sqlite = Some(rows.is_ok_and(|rows| rows.concat() == ["sqlite"]));
        }
        self.is_sqlite == Some(true)
    }

    pub fn run_script(&mut self, mut script: Script) -> Result<()> {
        if self.depth == MAX_DEPTH {
            return Err(Failure::new(format!("scripts read each other {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let mut dump = Dump::Starting(0);
        let outcome = self.run_lines(&mut script, &mut dump);
        self.depth -= 1;
        outcome.and(dump.finish(self))
    }

    fn run_lines(&mut self, script: &mut Script, dump: &mut Dump) -> Result<()> {
        let mut splitter = Splitter::default();
        // The last line that was not UTF-8. A statement that touches it must not run.
        let mut garbled = 0;
        loop {
            let mut line = Vec::new();
            let has_more = script.read_line(&mut line, &mut self.output)?;
            let mut text = String::from_utf8(line).unwrap_or_else(|error| {
                garbled = script.lines_read;
                String::from_utf8_lossy(error.as_bytes()).into_owned()
            });
            if script.lines_read == 1 && text.starts_with('\u{feff}') {
                text.remove(0);
            }
            splitter.push(text);
            while let Some(statement) = (splitter.next(|| self.is_sqlite()))
                .or_else(|| if has_more { None } else { splitter.finish() })
            {
                let (lines_before, sql) = (script.lines_read, &statement.text);
                let is_atomic = (self.in_transaction()
                    || starts_with_any(sql, &["begin", "start", "savepoint"]))
                    && !dump.can_do_without(sql);
                let outcome = match garbled >= statement.line.max(1) {
                    true => Err(Failure::new(format!("line {garbled} is not valid UTF-8"))),
                    false => self.run_statement(&statement, script),
                };
                splitter.pass_over(script.lines_read - lines_before);
                let origin = Origin { script: script.name.as_deref(), statement: &statement };
                self.settle(outcome, Some(origin), is_atomic)?;
                if !statement.is_command {
                    dump.advance(self, sql)?;
                }
                if self.watch.was_interrupted() {
                    return Ok(());
                }
            }
            if !has_more {
                return Ok(());
            }
        }
    }

    /// Reports a failure, and decides whether the session goes on. `is_atomic` says that the work
    /// was part of a transaction, or was to begin one.
    pub fn settle(
        &mut self,
        outcome: Result<()>,
        origin: Option<Origin>,
        is_atomic: bool,
    ) -> Result<()> {
        self.watch.stop();
        let failure = match outcome {
            Ok(()) => return self.output.show(),
            Err(Failure::Stop) => return Err(Failure::Stop),
            Err(failure) => failure,
        };
        let flushed = self.output.flush();
        failure.report(origin);
        self.failed |= !self.interactive;
        let stops = self.bail == Bail::Always || (self.bail == Bail::InTransaction && is_atomic);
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

    fn run_statement(&mut self, statement: &Statement, script: &mut Script) -> Result<()> {
        let sql = &statement.text;
        self.watch.start(|| self.connection.cancel_handle());
        if statement.is_command {
            // A position would be one in SQL that the user never saw.
            return commands::run(self, sql).map_err(|failure| match failure {
                Failure::Error(message, _) => Failure::new(message),
                Failure::Stop => failure,
            });
        }
        let started = self.timer.then(Instant::now);
        if starts_with_any(sql, &["copy"]) {
            copy_stream::run(self, sql, script)?;
        } else {
            if starts_with_any(sql, &["set", "reset", "alter"]) {
                self.is_sqlite = None;
            }
            self.print(sql, &[])?;
        }
        if let Some(started) = started {
            self.watch.stop();
            let seconds = started.elapsed().as_secs_f64();
            self.output.styled(&format!("Time: {seconds:.3} s\n"), Style::Faint)?;
        }
        Ok(())
    }

    /// Runs a statement and prints what it gives.
    pub fn print(&mut self, sql: &str, params: &[Value]) -> Result<()> {
        let rows = self.connection.query(sql, params)?;
        self.warn(rows.warnings())?;
        if !rows.columns().is_empty() {
            return self.output.rows(rows, &self.watch);
        }
        let counts = ["insert", "update", "delete", "replace", "copy", "with"];
        if self.depth == 1
            && self.output.is_terminal()
            && self.interactive
            && let Some(count) = rows.changed().filter(|_| starts_with_any(sql, &counts))
        {
            self.watch.stop();
            self.output
                .styled(&format!("{}\n", crate::output::count(count, "row")), Style::Faint)?;
        }
        Ok(())
    }

    /// Prints a statement's warnings to standard error, after the results so far.
    pub fn warn(&mut self, warnings: &[String]) -> Result<()> {
        for warning in warnings {
            self.output.flush()?;
            // With standard error closed there is nobody to warn.
            drop(writeln!(io::stderr(), "warning: {warning}"));
        }
        Ok(())
    }

    /// Runs statements of the shell's own.
    pub fn execute_batch(&mut self, sql: &str) -> Result<()> {
        self.is_sqlite = None;
        Ok(self.connection.execute_batch(sql)?)
    }

    pub fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    /// The rows of one of the shell's own queries, as text. Null is empty.
    pub fn fetch(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Vec<String>>> {
        let text = |value: &Value| if value.is_null() { String::new() } else { value.to_string() };
        let rows = self.connection.query(sql, params)?;
        rows.map(|row| Ok(row?.values().iter().map(text).collect())).collect()
    }
}
