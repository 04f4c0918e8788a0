//! `.tables`, `.indexes`, `.describe` and `.schema`.

use crate::shell::failure::{Failure, Result};
use crate::shell::session::Session;
use crate::shell::sql::quote_name;
use crate::shell::style::printable;

/// A row of `silt.objects`.
pub struct Object {
    pub kind: String,
    pub name: String,
    /// The table that an index or a constraint belongs to.
    pub table: String,
    pub sql: String,
    pub schema: String,
}

impl Object {
    /// Its name, after its schema unless that is `public`. Each part is written by `spell`.
    pub fn full_name(&self, spell: fn(&str) -> String) -> String {
        match self.schema.as_str() {
            "public" => spell(&self.name),
            schema => format!("{}.{}", spell(schema), spell(&self.name)),
        }
    }

    /// Whether a pattern fits `name`, which is in its schema, with that schema or without.
    fn is_called(&self, name: &str, patterns: &[&str]) -> bool {
        matches(patterns, name)
            || matches(patterns, &format!("{}.{name}", self.schema))
                && patterns.iter().any(|pattern| pattern.contains('.'))
    }

    pub fn is_relation(&self) -> bool {
        self.kind == "table" || self.kind.ends_with("view")
    }
}

/// The objects that `patterns` name, or that belong to a table that they name, in an order in
/// which they can be created. No patterns means all.
pub fn objects(session: &mut Session, patterns: &[&str]) -> Result<Vec<Object>> {
    let rows =
        session.fetch("SELECT kind, name, table_name, sql, schema_name FROM silt.objects")?;
    let objects = rows.into_iter().filter_map(|row| {
        let [kind, name, table, sql, schema] = row.try_into().ok()?;
        Some(Object { kind, name, table, sql, schema })
    });
    let wanted = |object: &Object| match object.kind.as_str() {
        "setting" => patterns.is_empty(),
        _ => object.is_called(&object.name, patterns) || object.is_called(&object.table, patterns),
    };
    Ok(objects.filter(wanted).collect())
}

/// As `objects`, but a pattern that matches nothing is an error.
pub fn named_objects(session: &mut Session, patterns: &[&str]) -> Result<Vec<Object>> {
    let objects = objects(session, patterns)?;
    match patterns
        .iter()
        .find(|p| !objects.iter().any(|object| object.is_called(&object.name, &[p])))
    {
        Some(pattern) => Err(Failure::new(format!("nothing is named \"{pattern}\"; see .tables"))),
        None => Ok(objects),
    }
}

/// The names of all tables and views.
pub fn relations(session: &mut Session) -> Result<Vec<String>> {
    let objects = objects(session, &[])?.into_iter();
    Ok(objects.filter(Object::is_relation).map(|object| object.full_name(str::to_owned)).collect())
}

pub fn tables(session: &mut Session, patterns: &[&str]) -> Result<()> {
    let names = relations(session)?.into_iter().filter(|name| matches(patterns, name));
    list(session, names.collect())
}

pub fn indexes(session: &mut Session, patterns: &[&str]) -> Result<()> {
    let indexes = objects(session, patterns)?.into_iter().filter(|object| object.kind == "index");
    list(session, indexes.map(|index| index.name).collect())
}

pub fn describe(session: &mut Session, pattern: &str) -> Result<()> {
    let objects = named_objects(session, &[pattern])?;
    if !objects.iter().any(Object::is_relation) {
        return definitions(session, &[pattern]);
    }
    let mut relations = objects.iter().filter(|object| object.is_relation());
    relations
        .try_for_each(|object| session.print(&format!("DESCRIBE {}", object.full_name(quote_name))))
}

pub fn definitions(session: &mut Session, patterns: &[&str]) -> Result<()> {
    let mut objects = named_objects(session, patterns)?;
    objects.retain(|object| !matches!(object.kind.as_str(), "counter" | "setting"));
    objects.iter().try_for_each(|object| session.output.line(&format!("{};", object.sql)))
}

fn list(session: &mut Session, mut names: Vec<String>) -> Result<()> {
    names.sort_by_key(|name| name.to_lowercase());
    names.iter().try_for_each(|name| session.output.line(&printable(name)))
}

pub fn same_name(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

/// Whether any pattern fits `name`, or there is none. `%` and `*` stand for anything.
pub fn matches(patterns: &[&str], name: &str) -> bool {
    let fits = |pattern: &&str| {
        let parts = pattern.trim_end_matches(';').to_lowercase();
        let parts: Vec<_> = parts.split(['%', '*']).collect();
        let name = name.to_lowercase();
        let [first, middle @ .., last] = &parts[..] else { return parts.concat() == name };
        let rest = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        rest.and_then(|rest| {
            middle.iter().try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
    };
    patterns.is_empty() || patterns.iter().any(fits)
}
