//! Qualified names, and the one place that says which schema a written name is in.
//!
//! ```text
//! orders                     public.orders
//! main.orders                public.orders      SQLite's name for that schema
//! silt.public.orders         public.orders      every database is called `silt`
//! silt.layers                silt.layers        a system table
//! ```
//!
//! All users' objects are in `public`, so the catalog stores no schema with them.

use std::fmt;

use crate::error::{Error, Result};

/// What SQL calls the database, in a name of three parts and in `information_schema`.
pub(crate) const DATABASE: &str = "silt";

/// The schema of users' objects.
pub(crate) const PUBLIC: &str = "public";
/// The schema of the system tables that show the engine.
pub(crate) const ENGINE_SCHEMA: &str = "silt";
pub(crate) const INFORMATION_SCHEMA: &str = "information_schema";

pub(crate) const SCHEMAS: [&str; 3] = [INFORMATION_SCHEMA, PUBLIC, ENGINE_SCHEMA];

/// The schema that `written` stands for, if there is one.
pub(crate) fn find_schema(written: &str) -> Option<&'static str> {
    if written.eq_ignore_ascii_case("main") {
        return Some(PUBLIC);
    }
    SCHEMAS.into_iter().find(|schema| schema.eq_ignore_ascii_case(written))
}

/// The name of a table, view, sequence or index, with its schema. The object need not exist.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QualifiedName<'a> {
    /// One of [`SCHEMAS`], or else as it was written.
    pub schema: &'a str,
    pub name: &'a str,
}

impl<'a> QualifiedName<'a> {
    /// What `name`, `schema.name` or `database.schema.name` means. `None` for any other list of
    /// parts, and for another database.
    pub fn from_parts(parts: impl DoubleEndedIterator<Item = &'a str>) -> Option<Self> {
        let mut parts = parts.rev();
        let name = parts.next()?;
        let Some(schema) = parts.next() else { return Some(Self::unqualified(name)) };
        let is_here = parts.next().is_none_or(|database| database.eq_ignore_ascii_case(DATABASE));
        let schema = find_schema(schema).unwrap_or(schema);
        (is_here && parts.next().is_none()).then_some(Self { schema, name })
    }

    /// What `name` means where no schema is given, as in the API's calls.
    pub fn unqualified(name: &'a str) -> Self {
        Self { schema: PUBLIC, name }
    }

    /// Whether its schema is one that users' objects can be in.
    pub fn is_in_user_schema(self) -> bool {
        self.schema == PUBLIC
    }

    /// Fails unless `found` is a name that a user's object can have. `written` is for the message.
    pub fn require_user_schema(found: Option<Self>, written: impl fmt::Display) -> Result<Self> {
        found.filter(|name| name.is_in_user_schema()).ok_or_else(|| {
            Error::not_found(format!(
                "cannot use {written}: users' objects are all in the schema \"{PUBLIC}\""
            ))
        })
    }
}

/// The shortest form that means the same.
impl fmt::Display for QualifiedName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.schema {
            PUBLIC => f.write_str(self.name),
            schema => write!(f, "{schema}.{}", self.name),
        }
    }
}
