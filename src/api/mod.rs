//! The public API. [`blocking`] calls the engine on the caller's thread; the async one is the same
//! calls on the database's own threads, so it works under any executor.

pub mod blocking;
mod changes;
mod connection;
mod convert;
mod database;
mod router;
mod rows;
pub mod script;
mod types;
#[cfg(feature = "distributed")]
mod worker;

pub use changes::{Change, Changes};
pub use connection::{CancelHandle, Connection, ProgressHandle, Statement, Transaction};
pub use convert::{FromValue, ToValue};
pub use database::{Builder, Database};
pub use rows::{Column, ColumnIndex, Row, Rows};
pub use types::Type;
#[cfg(feature = "distributed")]
pub use worker::{Worker, WorkerBuilder};
