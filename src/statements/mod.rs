//! Runs each kind of statement, given a transaction and settings. It never sees the session.
//!
//! A statement gets a [`Context`](context::Context), with which it reads, and a transaction if it
//! writes. It gives back an [`Output`](output::Output). Whether that transaction is the user's or
//! the statement's own, and whether the statement runs again after a conflict, is decided above.
//!
//! ```text
//! ddl  copy  views  maintenance     one kind of statement each
//! write                             writing rows, with their defaults and checks
//! live                              keeping live views equal to their queries
//! generated  expression             the expressions that a table stores
//! run                               binding, kept plans, and the choice of executor
//! resolver                          what the names in a query mean; gives a planner
//! inspect  stored                   the catalog as rows and as SQL; the SQL that it stores
//! spooled                           the large result of a write
//! context  output                   what a statement is given, and what it returns
//! sequences  frames                 what one connection has drawn, and the batches that it has named
//! instance  settings                what the connections of one database share
//! ```

pub(crate) mod context;
pub(crate) mod copy;
pub(crate) mod ddl;
pub(crate) mod expression;
mod frames;
mod generated;
pub(crate) mod inspect;
pub(crate) mod instance;
pub(crate) mod live;
pub(crate) mod maintenance;
pub(crate) mod output;
pub(crate) mod resolver;
pub(crate) mod run;
pub(crate) mod sequences;
pub(crate) mod settings;
pub(crate) mod spooled;
pub(crate) mod stored;
pub(crate) mod views;
pub(crate) mod write;
