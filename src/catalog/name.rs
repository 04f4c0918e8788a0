//! Qualified names, as statements write them.
//!
//! ```text
//! orders                     the first `orders` along the search path
//! main.orders                public.orders      SQLite's name for that schema
//! silt.sales.orders          sales.orders       every database is called `silt`
//! silt.layers                silt.layers        a system table
//! ```

use std::fmt;

use crate::error::{Error, Result};

/// What SQL calls the database, in a name of three parts and in `information_schema`.
pub(crate) const DATABASE: &str = "silt";
/// The schema for users' objects that every database has.
pub(crate) const PUBLIC: &str = "public";
/// The schema of a connection's temporary objects.
pub(crate) const TEMPORARY: &str = "pg_temp";
/// The schema of the system tables that show the engine.
pub(crate) const ENGINE_SCHEMA: &str = "silt";
pub(crate) const INFORMATION_SCHEMA: &str = "information_schema";
/// The schemas that exist without being created.
pub(crate) const SCHEMAS: [&str; 3] = [INFORMATION_SCHEMA, PUBLIC, ENGINE_SCHEMA];

/// The built-in schema that `written` stands for, if there is one.
pub(crate) fn find_schema(written: &str) -> Option<&'static str> {
    if written.eq_ignore_ascii_case("main") {
        return Some(PUBLIC);
    }
    SCHEMAS.into_iter().chain([TEMPORARY]).find(|schema| schema.eq_ignore_ascii_case(written))
}

/// The name of a table, view, sequence or index. The object need not exist.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QualifiedName<'a> {
    /// `None` leaves it to the search path.
    pub schema: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> QualifiedName<'a> {
    pub fn new(schema: &'a str, name: &'a str) -> Self {
        Self { schema: Some(schema), name }
    }

    /// What `name`, `schema.name` or `database.schema.name` means. `None` for any other list of
    /// parts, and for another database.
    pub fn from_parts(parts: impl DoubleEndedIterator<Item = &'a str>) -> Option<Self> {
        let mut parts = parts.rev();
        let name = parts.next()?;
        let Some(schema) = parts.next() else { return Some(Self::unqualified(name)) };
        let is_here = parts.next().is_none_or(|database| database.eq_ignore_ascii_case(DATABASE));
        let schema = find_schema(schema).unwrap_or(schema);
        (is_here && parts.next().is_none()).then_some(Self::new(schema, name))
    }

    pub fn unqualified(name: &'a str) -> Self {
        Self { schema: None, name }
    }

    /// Whether its schema is one that users' objects can be in.
    pub fn is_in_user_schema(self) -> bool {
        self.schema.is_none_or(|schema| {
            !matches!(schema, ENGINE_SCHEMA | INFORMATION_SCHEMA)
                && !schema.eq_ignore_ascii_case("pg_catalog")
        })
    }

    /// Fails unless `found` is a name that a user's object can have. `written` is for the message.
    pub fn require_user_schema(found: Option<Self>, written: impl fmt::Display) -> Result<Self> {
        found.filter(|name| name.is_in_user_schema()).ok_or_else(|| {
            Error::not_found(format!(
                "cannot use {written}: users' objects are in \"{PUBLIC}\" and in the schemas that they create"
            ))
        })
    }

    /// Its schema, unless that goes without saying.
    pub fn notable_schema(self) -> Option<&'a str> {
        self.schema.filter(|schema| *schema != PUBLIC)
    }
}

impl fmt::Display for QualifiedName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.notable_schema() {
            None => f.write_str(self.name),
            Some(schema) => write!(f, "{schema}.{}", self.name),
        }
    }
}
