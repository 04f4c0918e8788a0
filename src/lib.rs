//! Silt is an embedded SQL database whose tables are LSM trees: writes cost what they cost in a
//! key-value store, and reports what they cost in a column store, on the same fresh rows.
//!
//! ```
//! use siltdb::{Database, params};
//!
//! # futures::executor::block_on(async {
//! let db = Database::open(":memory:").await?;
//! let conn = db.connect();
//! conn.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)", params![]).await?;
//! conn.execute("INSERT INTO t VALUES ($1, $2)", params![1, "Ada"]).await?;
//!
//! let mut rows = conn.query("SELECT * FROM t WHERE id > $1", params![0]).await?;
//! while let Some(row) = rows.next_row().await? {
//!     assert_eq!(row.get::<String>("name")?, "Ada");
//! }
//! db.close().await
//! # }).unwrap();
//! ```
//!
//! [`blocking`] offers the same without `async`. **`INSERT` on an existing primary key replaces the
//! row**, unless the setting or table option `on_conflict` is `'error'`.
//!
//! Some calls take or give types of [`arrow`] and [`object_store`]. Name those through this crate's
//! re-exports, which are always the versions that it was built with.

#![warn(missing_docs)]

mod api;
mod catalog;
mod database;
mod dumps;
mod error;
mod execute;
mod files;
mod functions;
mod interrupt;
mod manifest;
mod plan;
mod progress;
mod proto;
mod session;
mod shard;
#[cfg(test)]
mod simulation;
mod statements;
mod store;
mod syntax;
mod table;
mod txn;
mod value;
mod wal;

/// Has `cargo test` run the manual's Rust examples.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/rust.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../docs/history.md")]
struct HistoryManual;

pub use api::{
    Builder, CancelHandle, Change, Changes, Column, ColumnIndex, Connection, Database, FromValue,
    ProgressHandle, Row, Rows, Statement, ToValue, Transaction, Type, blocking, script,
};
// These serve `silt worker`, and are not part of the API.
#[cfg(feature = "distributed")]
#[doc(hidden)]
pub use api::{Worker, WorkerBuilder};
pub use arrow;
pub use error::{Error, ErrorKind, Result};
pub use object_store;
pub use progress::{Activity, Progress};
pub use shard::Operation;
pub use syntax::splitter::split;
pub use value::{Decimal, Interval, Value};
pub use {chrono, serde_json, uuid};

/// Makes the parameters of a statement. Each is borrowed, and must be [`ToValue`].
///
/// ```
/// let name = String::from("Ada");
/// assert_eq!(siltdb::params![1, name, None::<f64>].len(), 3);
/// ```
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => {
        &[$($crate::ToValue::to_value(&$value)),*] as &[$crate::Value]
    };
}
