//! Statements: parsing them, and running each kind.
//!
//! A [`Session`] gives each statement a transaction and [`execute`] sends it on: a query to the
//! [`short`] path or to DataFusion, a write to [`dml`], a change of definition to [`ddl`].

mod cgroup;
mod context;
mod copy;
mod ddl;
mod definitions;
pub(crate) mod dialect;
mod dml;
mod dumps;
mod editions;
mod execute;
mod expression;
mod instance;
mod output;
pub(crate) mod parse;
mod scope;
mod sequences;
mod session;
pub(crate) mod settings;
mod short;
mod short_search;
mod show;
mod syntax;
mod system;
mod upkeep;
mod view_logs;
mod views;

pub(crate) use crate::interrupt::{Cancellations, Interrupter};
pub(crate) use instance::Instance;
#[cfg(feature = "distributed")]
pub(crate) use instance::start_runtime;
pub(crate) use output::{Batches, Output};

pub(crate) use session::{Prepared, Session, already_open};
