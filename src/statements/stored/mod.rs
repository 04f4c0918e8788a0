//! The SQL that the catalog stores: views, defaults, checks, index expressions and triggers.
//!
//! Such text must keep its meaning while the language grows ([`editions`]) and while the tables and
//! columns that it names are renamed ([`renames`]). Nothing here plans or runs it.

pub(crate) mod dependencies;
pub(crate) mod editions;
pub(crate) mod indexes;
pub(crate) mod renames;
pub(crate) mod row_query;
pub(crate) mod texts;
pub(crate) mod triggers;
pub(crate) mod view_sql;
