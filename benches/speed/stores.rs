//! The same prepared statements on Silt's blocking API and on rusqlite.

use std::borrow::Borrow;
use std::path::Path;
use std::time::Duration;

use siltdb::blocking::{Connection, Database, Statement};
use siltdb::uuid::Uuid;
use siltdb::{Value, params};

use crate::Result;
use crate::orders::{self, Order};

const UPSERT: &str = "INSERT OR REPLACE INTO t VALUES (?, ?, ?, ?, ?)";
const READ: &str = "SELECT * FROM t WHERE id = ?";
const RANGE: &str = "SELECT * FROM t WHERE id BETWEEN ? AND ?";

#[derive(Clone, Copy, PartialEq)]
pub enum Keys {
    Integer,
    Uuid,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    Durable,
    Buffered,
}

impl Durability {
    pub fn in_silt(self) -> &'static str {
        if self == Self::Durable { "durable" } else { "buffered" }
    }

    pub fn in_sqlite(self) -> &'static str {
        if self == Self::Durable { "FULL" } else { "NORMAL" }
    }
}

/// UUIDs sort as the integers do, so that the same ranges hold the same rows.
fn uuid(id: i64) -> Uuid {
    Uuid::from_u64_pair((id as u64) << 2, orders::key(id as u64) as u64)
}

/// One connection.
pub trait Store: Send + Sized {
    const NAME: &str;
    /// Creates the table if the database is new.
    fn open(folder: &Path, keys: Keys) -> Result<Self>;
    fn another(&self) -> Result<Self>;
    fn run(&self, sql: &str) -> Result<()>;
    fn set_durability(&self, durability: Durability) -> Result<()>;
    fn upsert(&self, order: &Order) -> Result<()>;
    /// Reads the whole row at `low`, or those through `high`, and gives a checksum of them.
    fn read(&self, low: i64, high: Option<i64>) -> Result<i64>;

    fn upsert_all(&self, orders: impl IntoIterator<Item = impl Borrow<Order>>) -> Result<()> {
        self.run("BEGIN")?;
        orders.into_iter().try_for_each(|order| self.upsert(order.borrow()))?;
        self.run("COMMIT")
    }
}

pub struct Silt {
    pub connection: Connection,
    database: Database,
    keys: Keys,
    upsert: Statement,
    read: Statement,
    range: Statement,
}

impl Silt {
    fn on(database: Database, keys: Keys) -> Result<Self> {
        let connection = database.connect();
        Ok(Self {
            upsert: connection.prepare(UPSERT)?,
            read: connection.prepare(READ)?,
            range: connection.prepare(RANGE)?,
            connection,
            database,
            keys,
        })
    }

    fn key(&self, id: i64) -> Value {
        if self.keys == Keys::Uuid { Value::Uuid(uuid(id)) } else { Value::Integer(id) }
    }

    pub fn number(&self, query: &str) -> Result<i64> {
        Ok(self.connection.query_row(query, &[])?.get(0)?)
    }
}

impl Store for Silt {
    const NAME: &str = "Silt";

    fn open(folder: &Path, keys: Keys) -> Result<Self> {
        let is_new = !folder.join("silt").exists();
        let store = Self::on(Database::open(folder.join("silt"))?, keys)?;
        if is_new {
            store.run(&orders::create(if keys == Keys::Uuid { "UUID" } else { "BIGINT" }))?;
        }
        Ok(store)
    }

    fn another(&self) -> Result<Self> {
        Self::on(self.database.clone(), self.keys)
    }

    fn run(&self, sql: &str) -> Result<()> {
        Ok(self.connection.execute_batch(sql)?)
    }

    fn set_durability(&self, durability: Durability) -> Result<()> {
        self.run(&format!("SET durability = {}", durability.in_silt()))
    }

    fn upsert(&self, order: &Order) -> Result<()> {
        let values =
            params![self.key(order.id), order.region, order.status, order.cents, order.note];
        Ok(self.upsert.execute(values).map(drop)?)
    }

    fn read(&self, low: i64, high: Option<i64>) -> Result<i64> {
        let rows = match high {
            None => self.read.query(&[self.key(low)])?,
            Some(high) => self.range.query(&[self.key(low), self.key(high)])?,
        };
        let mut sum = 0;
        for row in rows {
            let row = row?;
            let (status, note) = (row.get::<String>(2)?, row.get::<String>(4)?);
            sum += row.get::<i64>(1)? + row.get::<i64>(3)? + (status.len() + note.len()) as i64;
        }
        Ok(sum)
    }
}

pub struct Sqlite {
    pub connection: rusqlite::Connection,
    keys: Keys,
}

impl Sqlite {
    fn at(path: &Path, keys: Keys) -> Result<Self> {
        let connection = rusqlite::Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(600))?;
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA cache_size = -2000000")?;
        Ok(Self { connection, keys })
    }

    fn key(&self, id: i64) -> rusqlite::types::Value {
        if self.keys == Keys::Uuid { uuid(id).as_bytes().to_vec().into() } else { id.into() }
    }
}

impl Store for Sqlite {
    const NAME: &str = "SQLite";

    fn open(folder: &Path, keys: Keys) -> Result<Self> {
        let is_new = !folder.join("sqlite").exists();
        let store = Self::at(&folder.join("sqlite"), keys)?;
        match keys {
            Keys::Integer if is_new => store.run(&orders::create("INTEGER"))?,
            Keys::Uuid if is_new => store.run(&(orders::create("BLOB") + " WITHOUT ROWID"))?,
            _ => {}
        }
        Ok(store)
    }

    fn another(&self) -> Result<Self> {
        Self::at(Path::new(self.connection.path().ok_or("SQLite has no file")?), self.keys)
    }

    fn run(&self, sql: &str) -> Result<()> {
        Ok(self.connection.execute_batch(sql)?)
    }

    fn set_durability(&self, durability: Durability) -> Result<()> {
        self.run(&format!("PRAGMA synchronous = {}", durability.in_sqlite()))
    }

    fn upsert(&self, order: &Order) -> Result<()> {
        let values = (self.key(order.id), order.region, order.status, order.cents, &order.note);
        Ok(self.connection.prepare_cached(UPSERT)?.execute(values).map(drop)?)
    }

    fn read(&self, low: i64, high: Option<i64>) -> Result<i64> {
        let mut statement =
            self.connection.prepare_cached(if high.is_some() { RANGE } else { READ })?;
        let keys = [low].into_iter().chain(high).map(|id| self.key(id));
        let (mut rows, mut sum) = (statement.query(rusqlite::params_from_iter(keys))?, 0);
        while let Some(row) = rows.next()? {
            let (status, note) = (row.get::<_, String>(2)?, row.get::<_, String>(4)?);
            sum +=
                row.get::<_, i64>(1)? + row.get::<_, i64>(3)? + (status.len() + note.len()) as i64;
        }
        Ok(sum)
    }
}
