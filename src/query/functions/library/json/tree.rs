//! A whole JSON document in memory, as PostgreSQL's `jsonb` holds it: for comparing and editing.

use std::collections::BTreeMap;

use super::position;
use crate::value::Value;
use crate::value::text::json::{Json, quote};
use crate::value::text::number;
use crate::{Error, Result};

/// Bounds the recursion of everything here.
const MAX_DEPTH: usize = 128;

/// `json` in the normal form. With `by_value`, equal numbers such as 1.0 and 1 are spelled alike.
pub(crate) fn normalize(json: &str, by_value: bool) -> Result<String> {
    let mut out = String::new();
    Tree::parse(json)?.write(&mut out, by_value, None);
    Ok(out)
}

pub(super) enum Tree {
    /// `null`, `true`, `false` or a number, as it was written.
    Atom(String),
    String(String),
    Array(Vec<Tree>),
    /// Shorter names come first, so each name is kept with its length.
    Object(BTreeMap<(usize, String), Tree>),
}

pub(super) enum Edit {
    Set { value: Tree, create: bool },
    Delete,
}

impl Tree {
    pub fn parse(json: &str) -> Result<Self> {
        Self::parse_at(json, 0)
    }

    fn parse_at(json: &str, depth: usize) -> Result<Self> {
        if depth > MAX_DEPTH {
            return Err(Error::limit(format!("JSON is nested more than {MAX_DEPTH} deep")));
        }
        let inner = |json| Self::parse_at(json, depth + 1);
        Ok(match Json::parse(json)? {
            Json::Null | Json::Boolean(_) | Json::Number(_) => Self::Atom(json.trim_ascii().into()),
            Json::String(string) => Self::String(string),
            Json::Array(items) => Self::Array(items.into_iter().map(inner).collect::<Result<_>>()?),
            Json::Object(members) => {
                let members =
                    members.into_iter().map(|(name, v)| Ok(((name.len(), name), inner(v)?)));
                Self::Object(members.collect::<Result<_>>()?)
            }
        })
    }

    /// `@>`. At the top, and only there, an array also contains a bare element.
    pub fn contains_document(&self, part: &Self) -> bool {
        match (self, part) {
            (Self::Array(items), Self::Atom(_) | Self::String(_)) => {
                items.iter().any(|v| v.contains(part))
            }
            _ => self.contains(part),
        }
    }

    fn contains(&self, part: &Self) -> bool {
        match (self, part) {
            (Self::Atom(a), Self::Atom(b)) => atom_by_value(a) == atom_by_value(b),
            (Self::String(a), Self::String(b)) => a == b,
            (Self::Array(items), Self::Array(wanted)) => {
                wanted.iter().all(|part| items.iter().any(|item| item.contains(part)))
            }
            (Self::Object(members), Self::Object(wanted)) => wanted
                .iter()
                .all(|(name, part)| members.get(name).is_some_and(|v| v.contains(part))),
            _ => false,
        }
    }

    /// `||`: two objects merge, and anything else joins as arrays.
    pub fn concat(self, other: Self) -> Self {
        let items = |tree| if let Self::Array(items) = tree { items } else { vec![tree] };
        match (self, other) {
            (Self::Object(a), Self::Object(b)) => Self::Object(a.into_iter().chain(b).collect()),
            (a, b) => Self::Array(items(a).into_iter().chain(items(b)).collect()),
        }
    }

    /// Without the members of these names, or without these strings if it is an array.
    pub fn without(mut self, names: &[Value]) -> Result<Self> {
        let is_named = |name: &str| names.iter().any(|v| matches!(v, Value::Text(v) if v == name));
        match &mut self {
            Self::Object(members) => members.retain(|(_, name), _| !is_named(name)),
            Self::Array(items) => {
                items.retain(|item| !matches!(item, Self::String(s) if is_named(s)))
            }
            _ => return Err(Error::invalid("cannot delete from a JSON scalar")),
        }
        Ok(self)
    }

    pub fn strip_nulls(self) -> Self {
        match self {
            Self::Array(items) => Self::Array(items.into_iter().map(Self::strip_nulls).collect()),
            Self::Object(mut members) => {
                members.retain(|_, value| !matches!(value, Self::Atom(atom) if atom == "null"));
                Self::Object(members.into_iter().map(|(name, v)| (name, v.strip_nulls())).collect())
            }
            scalar => scalar,
        }
    }

    /// Changes what `path` leads to. A path that breaks off before its last step changes nothing.
    pub fn edit(&mut self, path: &[String], edit: Edit) -> Result<()> {
        let [step, rest @ ..] = path else { return Ok(()) };
        match self {
            Self::Object(members) => {
                let name = (step.len(), step.clone());
                match (members.get_mut(&name), edit) {
                    (Some(inner), edit) if !rest.is_empty() => inner.edit(rest, edit)?,
                    (Some(_), Edit::Delete) => drop(members.remove(&name)),
                    (Some(old), Edit::Set { value, .. }) => *old = value,
                    (None, Edit::Set { value, create: true }) if rest.is_empty() => {
                        members.insert(name, value);
                    }
                    (None, _) => {}
                }
            }
            Self::Array(items) => {
                let invalid =
                    |_| Error::invalid(format!("\"{step}\" is not an index of a JSON array"));
                let index: i64 = step.parse().map_err(invalid)?;
                match (position(index, items.len()), edit) {
                    (Some(i), edit) if !rest.is_empty() => items[i].edit(rest, edit)?,
                    (Some(i), Edit::Delete) => drop(items.remove(i)),
                    (Some(i), Edit::Set { value, .. }) => items[i] = value,
                    (None, Edit::Set { value, create: true }) if rest.is_empty() => {
                        items.insert(if index < 0 { 0 } else { items.len() }, value);
                    }
                    (None, _) => {}
                }
            }
            Self::Atom(_) | Self::String(_) => {}
        }
        Ok(())
    }

    pub fn pretty(&self) -> String {
        let mut out = String::new();
        self.write(&mut out, false, Some(0));
        out
    }

    /// With a `level`, each element goes on a line of its own.
    fn write(&self, out: &mut String, by_value: bool, level: Option<usize>) {
        let (brackets, children): (_, Vec<_>) = match self {
            Self::Atom(atom) if by_value => return out.push_str(&atom_by_value(atom)),
            Self::Atom(atom) => return out.push_str(atom),
            Self::String(string) => return out.push_str(&quote(string)),
            Self::Array(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
            Self::Object(members) => {
                (['{', '}'], members.iter().map(|(n, v)| (Some(&n.1), v)).collect())
            }
        };
        let line = |level: Option<usize>| level.map(|level| format!("\n{}", "    ".repeat(level)));
        let inner = level.map(|level| level + 1);
        out.push(brackets[0]);
        for (i, (name, child)) in children.into_iter().enumerate() {
            out.push_str(if i == 0 {
                ""
            } else if level.is_some() {
                ","
            } else {
                ", "
            });
            out.extend(line(inner));
            out.extend(name.map(|name| quote(name) + ": "));
            child.write(out, by_value, inner);
        }
        out.extend(line(level));
        out.push(brackets[1]);
    }
}

fn atom_by_value(atom: &str) -> String {
    match number(atom) {
        Ok(Value::Decimal(decimal)) => decimal.trimmed().to_string(),
        _ => atom.into(),
    }
}

impl From<Tree> for Value {
    fn from(tree: Tree) -> Self {
        let mut out = String::new();
        tree.write(&mut out, false, None);
        Self::Json(out)
    }
}
