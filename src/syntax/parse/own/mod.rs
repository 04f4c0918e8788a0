//! The statements and clauses about connections and named objects that Silt parses itself.

pub(super) mod comment;
pub(super) mod connection;
pub(super) mod create;
pub(super) mod function;
pub(super) mod materialized;
pub(super) mod schema;
pub(super) mod trigger;
pub(super) mod user_types;
