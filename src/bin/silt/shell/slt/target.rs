//! The database that one test file runs against, and the connections that the runner holds to it.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use siltdb::blocking::{Connection, Database, Rows};
use siltdb::{ErrorKind, Row, Value};
use sqllogictest::{DB, DBOutput, DefaultColumnType};
use tempfile::TempDir;

use super::original::Expectation;
use crate::shell::Setting;
use crate::shell::failure::{Failure, Result};
use crate::shell::sql::{starts_with_all, starts_with_any};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// Nothing
    AsWritten,
    /// FLUSH after each write outside a transaction; skips files that read silt.layers
    Flush,
    /// Close and reopen the database outside transactions; skips files that use SET, PREPARE or TEMP
    Reopen,
}

impl Mode {
    /// Whether the mode would change what a file with this statement is entitled to see.
    pub fn rules_out(self, sql: &str) -> bool {
        match self {
            Self::AsWritten => false,
            Self::Flush => sql.to_ascii_lowercase().contains("silt.layers"),
            Self::Reopen => {
                starts_with_any(sql, &["set", "pragma", "prepare"])
                    || ["temp", "temporary"]
                        .iter()
                        .any(|word| starts_with_all(sql, &["create", word]))
            }
        }
    }
}

/// Whether a record asks which value its connection last drew from a sequence.
pub fn reads_drawn_value(sql: &str) -> bool {
    let sql = sql.to_ascii_lowercase();
    starts_with_any(&sql, &["select"]) && (sql.contains("currval(") || sql.contains("lastval("))
}

pub struct Target {
    connections: HashMap<usize, Connection>,
    /// `None` between closing and the next statement.
    database: Option<Database>,
    location: String,
    settings: Vec<Setting>,
    mode: Mode,
    /// How many records are still to come that read a drawn value, which reopening would forget.
    pub drawn_value_reads: usize,
    /// How the next query's rows are to be shown, in a file of the original format.
    pub expectation: Option<Expectation>,
    /// A failure that is not the statement's own, and so must not satisfy `statement error`.
    pub fault: Option<Failure>,
    _folder: Option<TempDir>,
}

impl Target {
    pub fn open(location: Option<String>, settings: &[Setting], mode: Mode) -> Result<Self> {
        let folder = (location.is_none() && mode == Mode::Reopen).then(TempDir::new).transpose();
        let folder = folder.map_err(|error| Failure::io("make", "a temporary folder", error))?;
        let temporary =
            folder.as_ref().map(|folder| folder.path().join("db").display().to_string());
        let location = location.or(temporary).unwrap_or_else(|| ":memory:".to_owned());
        Ok(Self {
            connections: HashMap::new(),
            database: Some(crate::shell::open(&location, settings)?),
            location,
            settings: settings.to_vec(),
            mode,
            drawn_value_reads: 0,
            expectation: None,
            fault: None,
            _folder: folder,
        })
    }

    pub fn close(&mut self) -> Result<()> {
        self.connections.clear();
        Ok(self.database.take().map_or(Ok(()), |database| database.close())?)
    }

    fn connection(&mut self, id: usize) -> Result<&mut Connection> {
        let database = match &mut self.database {
            Some(database) => database,
            closed => closed.insert(crate::shell::open(&self.location, &self.settings)?),
        };
        Ok(self.connections.entry(id).or_insert_with(|| database.connect()))
    }

    /// Runs a record's statements, and gives the last one's result.
    fn run(&mut self, id: usize, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        if reads_drawn_value(sql) {
            self.drawn_value_reads = self.drawn_value_reads.saturating_sub(1);
        }
        let mut output = DBOutput::StatementComplete(0);
        for statement in siltdb::split(sql) {
            let result = catch_unwind(AssertUnwindSafe(|| self.query(id, statement)));
            let result = result.unwrap_or_else(|_| Err(Failure::new("the statement panicked")));
            let may_have_written = !starts_with_any(statement, &["select", "explain", "show"]);
            let result = result.and_then(|result| {
                self.apply_mode(id, may_have_written && result.is_ok())?;
                Ok(result)
            });
            output = result.unwrap_or_else(|fault| {
                self.fault = Some(fault);
                Err(Failure::Stop)
            })?;
        }
        Ok(output)
    }

    /// The outer error is a fault, and the inner one is the statement's.
    fn query(&mut self, id: usize, sql: &str) -> Result<Result<DBOutput<DefaultColumnType>>> {
        let read = |rows: Rows| {
            if rows.columns().is_empty() {
                return Ok(Answer::Changed(rows.changed().unwrap_or(0)));
            }
            let types = rows.columns().iter().map(column_type).collect();
            let rows = rows.map(|row| row?.into_local().map(Row::into_values));
            Ok(Answer::Rows(types, rows.collect::<siltdb::Result<_>>()?))
        };
        match self.connection(id)?.query(sql, &[]).and_then(read) {
            Err(error) if is_bug(&error) => Err(Failure::new(format!("a bug in Silt: {error}"))),
            Err(error) => Ok(Err(error.into())),
            Ok(answer) => Ok(self.output(answer)),
        }
    }

    fn output(&self, answer: Answer) -> Result<DBOutput<DefaultColumnType>> {
        let (types, rows) = match answer {
            Answer::Changed(count) => return Ok(DBOutput::StatementComplete(count)),
            Answer::Rows(types, rows) => (types, rows),
        };
        let rows = match &self.expectation {
            Some(expectation) => expectation.lines(types.len(), &rows)?,
            None => rows.iter().map(|row| row.iter().map(shown).collect()).collect(),
        };
        Ok(DBOutput::Rows { types, rows })
    }

    /// Does what the mode asks for between statements.
    fn apply_mode(&mut self, id: usize, has_written: bool) -> Result<()> {
        let mode = self.mode;
        match mode {
            Mode::Flush if has_written && !self.connection(id)?.in_transaction() => {
                Ok(self.connection(id)?.execute("FLUSH", &[]).map(drop)?)
            }
            Mode::Reopen
                if self.drawn_value_reads == 0
                    && !self.connections.values().any(Connection::in_transaction) =>
            {
                self.close()
            }
            _ => Ok(()),
        }
    }
}

/// What a statement that succeeded gave.
enum Answer {
    Changed(u64),
    Rows(Vec<DefaultColumnType>, Vec<Vec<Value>>),
}

/// Whether `error` tells of a panic or a broken invariant. One that a worker or DataFusion has
/// wrapped in another error has lost its kind, and is known by its words.
fn is_bug(error: &siltdb::Error) -> bool {
    error.kind() == ErrorKind::Internal
        || error.to_string().to_ascii_lowercase().contains("internal error: ")
}

fn column_type(column: &siltdb::Column) -> DefaultColumnType {
    match column.type_name().split('(').next() {
        Some("TINYINT" | "SMALLINT" | "INTEGER" | "BIGINT") => DefaultColumnType::Integer,
        Some("REAL" | "DOUBLE" | "DECIMAL") => DefaultColumnType::FloatingPoint,
        _ => DefaultColumnType::Text,
    }
}

fn shown(value: &Value) -> String {
    let text = value.to_string();
    if text.is_empty() { "(empty)".to_owned() } else { text }
}

/// One of a file's named connections.
pub struct Client {
    pub target: Arc<Mutex<Target>>,
    pub id: usize,
}

impl DB for Client {
    type Error = Failure;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        self.target.lock().run(self.id, sql)
    }
}
