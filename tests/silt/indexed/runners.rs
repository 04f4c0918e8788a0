//! Running a script on each database, and comparing what its steps come to.

use std::collections::HashMap;
use std::io::Write;
use std::process::Command;

use siltdb::blocking::{Database, Rows};
use siltdb::{Result, Value};

use super::script::Step;
use super::template::Effect;
use crate::differential::normalize;

pub enum Outcome {
    /// Each row has `|` between its values. They are sorted unless the statement orders them.
    Done {
        rows: Vec<String>,
        changed: u64,
    },
    Failed {
        sqlstate: String,
        message: String,
    },
}

impl Outcome {
    fn done(step: &Step, mut rows: Vec<String>, changed: u64) -> Self {
        if step.effect != Effect::ReadsInOrder {
            rows.sort();
        }
        Self::Done { rows, changed: if step.effect == Effect::Writes { changed } else { 0 } }
    }

    pub fn agrees_with(&self, other: &Self, effect: Effect) -> bool {
        // A write may have several bad rows, and is free to report any of them.
        let is_bad_row = |sqlstate: &str| {
            effect == Effect::Writes && ["21", "22", "23"].contains(&&sqlstate[..2])
        };
        match (self, other) {
            (Self::Done { rows, changed }, Self::Done { rows: theirs, changed: count }) => {
                rows == theirs && changed == count
            }
            (Self::Failed { sqlstate, .. }, Self::Failed { sqlstate: theirs, .. }) => {
                sqlstate == theirs || is_bad_row(sqlstate) && is_bad_row(theirs)
            }
            _ => false,
        }
    }

    /// Describes it, from the first row in which it differs from `other`.
    pub fn beside(&self, other: &Self) -> String {
        match self {
            Self::Failed { sqlstate, message } => format!("error {sqlstate}: {message}"),
            Self::Done { rows, changed } => {
                let theirs = if let Self::Done { rows, .. } = other { &rows[..] } else { &[] };
                let same = rows.iter().zip(theirs).take_while(|(a, b)| a == b).count();
                let (count, rest) = (rows.len(), &rows[same..rows.len().min(same + 20)]);
                format!("{changed} changed, {count} rows; after {same} equal ones {rest:?}")
            }
        }
    }
}

/// Without compaction in the background, the layers are those that the script makes.
fn open(short_path: bool) -> Database {
    let builder = Database::builder().set("auto_compact", false).set("short_path", short_path);
    builder.open(":memory:").unwrap()
}

pub fn with_defaults(steps: &[Step]) -> Vec<Outcome> {
    let database = open(true);
    let connection = database.connect();
    let mut statements = HashMap::new();
    let mut run = |step: &Step| {
        let Some(call) = &step.prepared else { return connection.query(&step.silt, &[]) };
        if !statements.contains_key(&call.sql) {
            statements.insert(call.sql.clone(), connection.prepare(&call.sql)?);
        }
        statements[&call.sql].query(&call.parameters)
    };
    steps.iter().map(|step| outcome(step, run(step))).collect()
}

pub fn without_short_path(steps: &[Step]) -> Vec<Outcome> {
    let database = open(false);
    let connection = database.connect();
    steps.iter().map(|step| outcome(step, connection.query(&step.silt, &[]))).collect()
}

fn outcome(step: &Step, rows: Result<Rows>) -> Outcome {
    let cell = |value: &Value| match value {
        Value::Boolean(value) => u8::from(*value).to_string(),
        other => other.to_string(),
    };
    let read = rows.and_then(|rows| {
        let changed = rows.changed().unwrap_or(0);
        let lines = rows.map(|row| Ok(line(row?.values().iter().map(cell))));
        Ok(Outcome::done(step, lines.collect::<Result<_>>()?, changed))
    });
    read.unwrap_or_else(|error| Outcome::Failed {
        sqlstate: error.sqlstate().into(),
        message: error.to_string(),
    })
}

/// PostgreSQL pads a `CHAR` when it prints it, so spaces at the end are left out.
fn line(cells: impl Iterator<Item = impl AsRef<str>>) -> String {
    cells.map(|cell| normalize(cell.as_ref().trim_end())).collect::<Vec<_>>().join("|")
}

/// `server` is a connection string. Its database must sort text by bytes.
pub fn postgres(server: &str, steps: &[Step]) -> Vec<Outcome> {
    let mut script = tempfile::NamedTempFile::new().unwrap();
    // As in Silt, a statement that fails leaves its transaction usable.
    writeln!(script, "\\set ON_ERROR_ROLLBACK on\nSET jit = off;").unwrap();
    for step in steps {
        writeln!(script, "{};\n\\echo #:SQLSTATE :ROW_COUNT :LAST_ERROR_MESSAGE", step.postgres)
            .unwrap();
    }
    let mut psql = Command::new("psql");
    psql.args(["-XqAt", "-P", "null=NULL", "-d", server, "-f"]).arg(script.path());
    let output = psql.env("PGCLIENTENCODING", "UTF8").output().expect("psql must be installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let (mut outcomes, mut rows) = (Vec::new(), Vec::new());
    for printed in String::from_utf8(output.stdout).unwrap().lines() {
        let Some(status) = printed.strip_prefix('#') else {
            rows.push(line(printed.split('|')));
            continue;
        };
        let (step, rows) = (&steps[outcomes.len()], std::mem::take(&mut rows));
        outcomes.push(match status.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["00000", count, _] => Outcome::done(step, rows, count.parse().unwrap()),
            [sqlstate, _, message] => {
                Outcome::Failed { sqlstate: sqlstate.into(), message: message.into() }
            }
            _ => panic!("psql printed {printed}"),
        });
    }
    assert_eq!(outcomes.len(), steps.len());
    outcomes
}
