//! Short ways to use the library in a test.

use std::path::{Path, PathBuf};

use siltdb::blocking::{Connection, Database};
use siltdb::{Error, ErrorKind, Row, Value};

/// A database in memory on which `script` has run.
#[track_caller]
pub fn database(script: &str) -> Database {
    let database = Database::open(":memory:").unwrap();
    database.connect().run(script);
    database
}

pub fn read_only(folder: &Path) -> siltdb::Result<Database> {
    Database::builder().set("access", "read_only").open(folder)
}

/// Every file under `folder` whose name fits `pattern`.
pub fn files(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let folder = glob::Pattern::escape(folder.to_str().unwrap());
    let paths = glob::glob(&format!("{folder}/**/{pattern}")).unwrap();
    paths.map(Result::unwrap).filter(|path| path.is_file()).collect()
}

/// A number from the environment, with which a seeded test is made longer or different.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

pub trait Sql {
    /// Runs statements that must succeed.
    fn run(&self, script: &str);
    fn values(&self, sql: &str) -> Vec<Vec<Value>>;
    /// The result with `,` between values and a space between rows.
    fn text(&self, sql: &str) -> String;
    fn number(&self, sql: &str) -> i64;
    /// Runs a statement that must fail with an error of this kind.
    fn fails(&self, sql: &str, kind: ErrorKind) -> Error;
}

impl Sql for Connection {
    #[track_caller]
    fn run(&self, script: &str) {
        if let Err(error) = self.execute_batch(script) {
            panic!("{script}: {error}");
        }
    }

    #[track_caller]
    fn values(&self, sql: &str) -> Vec<Vec<Value>> {
        match self.query(sql, &[]).and_then(|rows| rows.map(|r| r.map(Row::into_values)).collect())
        {
            Ok(rows) => rows,
            Err(error) => panic!("{sql}: {error}"),
        }
    }

    #[track_caller]
    fn text(&self, sql: &str) -> String {
        let line =
            |row: &Vec<Value>| row.iter().map(Value::to_string).collect::<Vec<_>>().join(",");
        self.values(sql).iter().map(line).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn number(&self, sql: &str) -> i64 {
        self.text(sql).parse().expect(sql)
    }

    #[track_caller]
    fn fails(&self, sql: &str, kind: ErrorKind) -> Error {
        let error = self.execute(sql, &[]).expect_err(sql);
        assert_eq!(error.kind(), kind, "{sql}: {error}");
        error
    }
}

/// An environment variable without which an ignored test cannot run.
#[track_caller]
pub fn required(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("this test needs the variable {name}"))
}
