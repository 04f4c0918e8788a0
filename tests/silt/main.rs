//! Every integration test, in one binary because linking is slow.

mod differential;
mod durability;
mod program;
mod repl;
mod shell;
mod slt_runner;
