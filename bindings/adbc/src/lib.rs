//! Silt's driver for ADBC, the Arrow database interface, through which C, Go, R and Java use it.
//!
//! ADBC's database, connection and statement each wrap their namesake in `siltdb::blocking`.
//! `adbc_ffi` makes C functions of them, and exports those as `AdbcDriverInit`.

mod catalog;
mod connection;
mod database;
mod error;
mod info;
mod ingest;
mod options;
pub mod results;
mod statement;

pub use database::{SiltDriver, with_driver_defaults};

adbc_ffi::export_driver!(AdbcSiltdbAdbcInit, SiltDriver);
