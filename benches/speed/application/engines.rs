//! One interface to the databases, so that each is sent the same SQL and the same rows.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use rusqlite::types::ValueRef;
use siltdb::Value;
use siltdb::blocking::{Builder, Connection, Database, Statement};

use crate::Result;
pub use crate::stores::Durability;

pub type Row = Vec<Value>;
/// A statement's rows. One that returns none gives one row, with the number that it changed.
pub type Answer = Vec<Row>;
pub type Prepared<'a> = Box<dyn FnMut(&[Value]) -> Result<Answer> + 'a>;

/// A connection. Parameters are written `$1`, and are integers, text or null.
pub trait Engine {
    fn name(&self) -> &'static str;
    fn script(&self, sql: &str) -> Result<()>;
    fn text(&self, sql: &str) -> Result<Answer>;
    fn prepare(&self, sql: &str) -> Result<Prepared<'_>>;
    /// Creates a table and fills it, by the fastest path. `columns` is its definition.
    fn load(&self, table: &str, columns: &str, rows: &mut dyn Iterator<Item = Row>) -> Result<()>;
    /// Does what the engine's manual advises after a bulk load.
    fn settle(&self) -> Result<()>;
}

pub fn returns_rows(sql: &str) -> bool {
    sql.starts_with("SELECT") || sql.contains(" RETURNING ")
}

/// Puts the parameters in as literals. The last goes first, since `$1` also starts `$10`.
pub fn with_literals(sql: &str, parameters: &[Value]) -> String {
    parameters.iter().enumerate().rev().fold(sql.into(), |sql: String, (position, value)| {
        let literal = match value {
            Value::Text(text) => format!("'{}'", text.replace('\'', "''")),
            other => other.to_string(),
        };
        sql.replace(&format!("${}", position + 1), &literal)
    })
}

/// Each row as text, in which the engines agree although their types differ.
pub fn printed(answer: &Answer) -> Vec<String> {
    let cell = |value: &Value| match value {
        Value::Boolean(value) => u8::from(*value).to_string(),
        other => other.to_string(),
    };
    answer.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join("|")).collect()
}

/// Loads through `COPY`. No value may need quotes.
pub fn load_csv(
    engine: &dyn Engine,
    path: &Path,
    table: &str,
    rows: &mut dyn Iterator<Item = Row>,
) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for row in rows {
        for (position, value) in row.iter().enumerate() {
            let separator = if position + 1 == row.len() { '\n' } else { ',' };
            match value {
                Value::Null => write!(file, "{separator}")?,
                value => write!(file, "{value}{separator}")?,
            }
        }
    }
    file.flush()?;
    let options = "FORMAT csv, HEADER false, DELIMITER ','";
    engine.script(&format!("COPY {table} FROM '{}' ({options})", path.display()))?;
    Ok(std::fs::remove_file(path)?)
}

pub struct Silt {
    pub connection: Connection,
    database: Database,
    csv: PathBuf,
}

impl Silt {
    pub fn open(folder: &Path, durability: Durability) -> Result<Self> {
        Self::open_with(Database::builder(), folder, durability)
    }

    pub fn open_with(builder: Builder, folder: &Path, durability: Durability) -> Result<Self> {
        // An `INSERT` must look for its key, as it does in the peers.
        let builder = builder.set("durability", durability.in_silt()).set("on_conflict", "error");
        let database = builder.open(folder.join("silt"))?;
        Ok(Self { connection: database.connect(), database, csv: folder.join("silt.csv") })
    }

    pub fn close(self) -> Result<()> {
        drop(self.connection);
        Ok(self.database.close()?)
    }

    fn collect(rows: siltdb::blocking::Rows) -> Result<Answer> {
        rows.map(|row| Ok(row?.into_values())).collect()
    }
}

fn changed(count: u64) -> Answer {
    vec![vec![Value::Integer(count as i64)]]
}

impl Engine for Silt {
    fn name(&self) -> &'static str {
        "Silt"
    }

    fn script(&self, sql: &str) -> Result<()> {
        Ok(self.connection.execute_batch(sql)?)
    }

    fn text(&self, sql: &str) -> Result<Answer> {
        if returns_rows(sql) {
            return Self::collect(self.connection.query(sql, &[])?);
        }
        Ok(changed(self.connection.execute(sql, &[])?))
    }

    fn prepare(&self, sql: &str) -> Result<Prepared<'_>> {
        let statement: Statement = self.connection.prepare(sql)?;
        if returns_rows(sql) {
            return Ok(Box::new(move |values| Self::collect(statement.query(values)?)));
        }
        Ok(Box::new(move |values| Ok(changed(statement.execute(values)?))))
    }

    fn load(&self, table: &str, columns: &str, rows: &mut dyn Iterator<Item = Row>) -> Result<()> {
        self.script(&format!("CREATE TABLE {table} ({columns})"))?;
        load_csv(self, &self.csv, table, rows)
    }

    fn settle(&self) -> Result<()> {
        self.script("COMPACT")
    }
}

pub struct Sqlite(rusqlite::Connection);

impl Sqlite {
    pub fn open(folder: &Path, durability: Durability) -> Result<Self> {
        let connection = rusqlite::Connection::open(folder.join("sqlite"))?;
        let synchronous = durability.in_sqlite();
        // Only a `LIKE` that minds case, as Silt's does, can use an ordinary index.
        connection.execute_batch(&format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = {synchronous};
             PRAGMA cache_size = -2000000; PRAGMA temp_store = MEMORY;
             PRAGMA case_sensitive_like = ON"
        ))?;
        Ok(Self(connection))
    }

    fn run(statement: &mut rusqlite::Statement, parameters: &[Value]) -> Result<Answer> {
        for (position, value) in parameters.iter().enumerate() {
            let value = match value {
                Value::Null => ValueRef::Null,
                Value::Integer(number) => ValueRef::Integer(*number),
                Value::Text(text) => ValueRef::Text(text.as_bytes()),
                other => return Err(format!("{other:?} is not an integer or text").into()),
            };
            statement.raw_bind_parameter(position + 1, value)?;
        }
        let width = statement.column_count();
        if width == 0 {
            return Ok(changed(statement.raw_execute()? as u64));
        }
        let (mut rows, mut answer) = (statement.raw_query(), Vec::new());
        while let Some(row) = rows.next()? {
            let mut values = Vec::with_capacity(width);
            for position in 0..width {
                values.push(match row.get_ref(position)? {
                    ValueRef::Null => Value::Null,
                    ValueRef::Integer(number) => Value::Integer(number),
                    ValueRef::Real(number) => Value::Double(number),
                    ValueRef::Text(text) => Value::Text(std::str::from_utf8(text)?.into()),
                    ValueRef::Blob(bytes) => Value::Bytes(bytes.into()),
                });
            }
            answer.push(values);
        }
        Ok(answer)
    }
}

impl Engine for Sqlite {
    fn name(&self) -> &'static str {
        "SQLite"
    }

    fn script(&self, sql: &str) -> Result<()> {
        Ok(self.0.execute_batch(sql)?)
    }

    fn text(&self, sql: &str) -> Result<Answer> {
        Self::run(&mut self.0.prepare(sql)?, &[])
    }

    fn prepare(&self, sql: &str) -> Result<Prepared<'_>> {
        let mut statement = self.0.prepare(&sql.replace('$', "?"))?;
        Ok(Box::new(move |values| Self::run(&mut statement, values)))
    }

    /// Rows are stored in the order of their key, as in Silt.
    fn load(&self, table: &str, columns: &str, rows: &mut dyn Iterator<Item = Row>) -> Result<()> {
        let options = if columns.contains("PRIMARY KEY (") { "WITHOUT ROWID" } else { "" };
        let columns = columns.replace("BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY");
        self.script(&format!("BEGIN; CREATE TABLE {table} ({columns}) {options}"))?;
        let width = self.0.prepare(&format!("SELECT * FROM {table}"))?.column_count();
        let marks = vec!["?"; width].join(", ");
        let mut insert = self.prepare(&format!("INSERT INTO {table} VALUES ({marks})"))?;
        for row in rows {
            insert(&row)?;
        }
        self.script("COMMIT")
    }

    fn settle(&self) -> Result<()> {
        self.script("ANALYZE; PRAGMA wal_checkpoint(TRUNCATE)")
    }
}
