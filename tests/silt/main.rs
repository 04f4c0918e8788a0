//! Every integration test, in one binary because linking is slow.

mod api;
mod column_types;
mod concurrency;
mod definitions;
mod differential;
mod durability;
mod errors;
mod format;
mod history;
mod indexed;
mod inputs;
mod isolation;
mod layering;
mod library;
mod long_statements;
mod manual;
mod memory;
mod model;
mod peers;
mod plans;
mod program;
mod query_limits;
mod repl;
mod routines;
mod scans;
mod scripts;
mod search;
mod settings;
mod shards;
mod shell;
mod slt_runner;
mod stopping;
mod values;
#[cfg(feature = "distributed")]
mod workers;
