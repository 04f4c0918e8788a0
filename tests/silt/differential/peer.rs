//! The databases that say what a query should give.

use std::io::Write;
use std::process::Command;

use rusqlite::types::ValueRef;

/// A query's rows, each with `|` between its values, or its error.
pub type Answer = Result<Vec<String>, String>;

pub enum Peer {
    Sqlite,
    /// A connection string. Its database must sort text by bytes.
    Postgres(String),
}

impl Peer {
    /// Runs `setup` in an empty database, then each of `queries`.
    pub fn answers(&self, setup: &str, queries: &[&str]) -> Vec<Answer> {
        match self {
            Self::Sqlite => {
                let sqlite = rusqlite::Connection::open_in_memory().unwrap();
                sqlite.execute_batch(setup).unwrap();
                let answer = |sql: &&str| ask_sqlite(&sqlite, sql).map_err(|e| e.to_string());
                queries.iter().map(answer).collect()
            }
            Self::Postgres(connection) => ask_postgres(connection, setup, queries),
        }
    }
}

/// One spelling for values that print differently but mean the same.
pub fn normalize(value: &str) -> String {
    let value = match value {
        "t" => "1",
        "f" => "0",
        decimal if decimal.contains('.') => decimal.trim_end_matches('0').trim_end_matches('.'),
        other => other,
    };
    if value == "-0" { "0" } else { value }.to_owned()
}

fn ask_sqlite(sqlite: &rusqlite::Connection, sql: &str) -> rusqlite::Result<Vec<String>> {
    let mut statement = sqlite.prepare(sql)?;
    let width = statement.column_count();
    let rows = statement.query_map([], |row| {
        let cell = |position| match row.get_ref_unwrap(position) {
            ValueRef::Null => "NULL".to_owned(),
            ValueRef::Integer(value) => value.to_string(),
            ValueRef::Real(value) => normalize(&value.to_string()),
            ValueRef::Text(text) | ValueRef::Blob(text) => String::from_utf8_lossy(text).into(),
        };
        Ok((0..width).map(cell).collect::<Vec<_>>().join("|"))
    })?;
    rows.collect()
}

fn ask_postgres(connection: &str, setup: &str, queries: &[&str]) -> Vec<Answer> {
    let mut script = tempfile::NamedTempFile::new().unwrap();
    // Temporary tables leave the server's database as it was.
    let setup = setup.replace("CREATE TABLE", "CREATE TEMPORARY TABLE");
    writeln!(script, "\\set ON_ERROR_STOP on\nSET jit = off;\n{setup}\n\\set ON_ERROR_STOP off")
        .unwrap();
    for sql in queries {
        writeln!(script, "{sql};\n\\echo #:ERROR").unwrap();
    }
    let mut psql = Command::new("psql");
    psql.args(["-XqAt", "-P", "null=NULL", "-d", connection, "-f"]).arg(script.path());
    let output = psql.output().expect("psql must be installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let (mut answers, mut rows) = (Vec::new(), Vec::new());
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        match line {
            "#false" => answers.push(Ok(std::mem::take(&mut rows))),
            "#true" => answers.push(Err("refused".to_owned())),
            row => rows.push(row.split('|').map(normalize).collect::<Vec<_>>().join("|")),
        }
    }
    assert_eq!(answers.len(), queries.len());
    answers
}
