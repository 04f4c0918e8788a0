//! Silt is an embedded SQL database whose tables are LSM trees.

mod error;
mod files;
mod query;
mod sql;
mod value;

pub use arrow;
pub use error::{Error, ErrorKind, Result};
pub use object_store;
pub use value::{Decimal, Interval, Value};
