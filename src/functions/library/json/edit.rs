//! Searching and changing a whole JSON document, as PostgreSQL's `jsonb` operators do.

use super::position;
use crate::error::{Error, Result};
use crate::value::Value;
use crate::value::jsonb::Tree;

pub(super) enum Edit {
    Set {
        value: Tree,
        create: bool,
    },
    /// Before an element or after it, or as a member that is new.
    Insert {
        value: Tree,
        after: bool,
    },
    Delete,
}

impl Tree {
    /// `@>`. At the top, and only there, an array also contains a bare element.
    pub(super) fn contains_document(&self, part: &Self) -> bool {
        match (self, part) {
            (Self::Array(items), _) if part.is_scalar() => items.iter().any(|v| v.contains(part)),
            _ => self.contains(part),
        }
    }

    fn contains(&self, part: &Self) -> bool {
        match (self, part) {
            (Self::Null, Self::Null) => true,
            (Self::Boolean(a), Self::Boolean(b)) => a == b,
            (Self::Number(_), Self::Number(_)) => self.sort_key() == part.sort_key(),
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
    pub(super) fn concat(self, other: Self) -> Self {
        let items = |tree| if let Self::Array(items) = tree { items } else { vec![tree] };
        match (self, other) {
            (Self::Object(a), Self::Object(b)) => Self::Object(a.into_iter().chain(b).collect()),
            (a, b) => Self::Array(items(a).into_iter().chain(items(b)).collect()),
        }
    }

    /// Without the members of these names, or without these strings if it is an array.
    pub(super) fn without(mut self, names: &[Value]) -> Result<Self> {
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

    pub(super) fn strip_nulls(self) -> Self {
        match self {
            Self::Array(items) => Self::Array(items.into_iter().map(Self::strip_nulls).collect()),
            Self::Object(mut members) => {
                members.retain(|_, value| !matches!(value, Self::Null));
                Self::Object(members.into_iter().map(|(name, v)| (name, v.strip_nulls())).collect())
            }
            scalar => scalar,
        }
    }

    /// Changes what `path` leads to. A path that breaks off before its last step changes nothing.
    pub(super) fn edit(&mut self, path: &[Value], edit: Edit) -> Result<()> {
        let [step, rest @ ..] = path else { return Ok(()) };
        if step.is_null() {
            return Err(Error::invalid("a step of a JSON path cannot be NULL"));
        }
        let step = step.to_string();
        match self {
            Self::Object(members) => {
                let name = (step.len(), step.clone());
                match (members.get_mut(&name), edit) {
                    (Some(inner), edit) if !rest.is_empty() => inner.edit(rest, edit)?,
                    (Some(_), Edit::Delete) => drop(members.remove(&name)),
                    (Some(old), Edit::Set { value, .. }) => *old = value,
                    (Some(_), Edit::Insert { .. }) => {
                        return Err(Error::invalid(format!(
                            "cannot insert \"{step}\", which the object has already; use jsonb_set"
                        )));
                    }
                    (None, Edit::Set { value, create: true } | Edit::Insert { value, .. })
                        if rest.is_empty() =>
                    {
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
                    (Some(i), Edit::Insert { value, after }) => {
                        items.insert(i + usize::from(after), value)
                    }
                    (None, Edit::Set { value, create: true } | Edit::Insert { value, .. })
                        if rest.is_empty() =>
                    {
                        items.insert(if index < 0 { 0 } else { items.len() }, value);
                    }
                    (None, _) => {}
                }
            }
            _ => {}
        }
        Ok(())
    }
}
