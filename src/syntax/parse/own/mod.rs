//! The statements and clauses about connections and named objects that Silt parses itself.

pub(super) mod connection;
pub(super) mod create;
pub(super) mod schema;
pub(super) mod user_types;
