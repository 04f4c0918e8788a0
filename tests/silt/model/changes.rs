//! Schema changes at any depth, each done to the table and to the model.

use siltdb::{ErrorKind, Value};

use super::Run;
use super::shape::{NAMES, Shape, edit_at, fields_of, value_at};
use crate::library::Sql;

/// A field of some struct, or a column.
struct Place {
    parent: Vec<String>,
    at: usize,
    fields: Vec<(String, Shape)>,
}

impl Place {
    fn name(&self) -> &String {
        &self.fields[self.at].0
    }

    fn path_to(&self, name: &str) -> Vec<String> {
        [&self.parent[..], &[name.to_owned()]].concat()
    }

    fn sql(&self) -> String {
        self.path_to(self.name()).join(".")
    }
}

fn literal(value: &Value) -> String {
    if let Value::Text(text) = value { format!("'{text}'") } else { value.to_string() }
}

impl Run {
    pub(super) fn change_schema(&mut self) {
        let structs =
            self.table.shape.parts().into_iter().filter_map(|(path, shape)| match shape {
                Shape::Struct(fields) => Some((path, fields)),
                _ => None,
            });
        let mut structs: Vec<_> = structs.collect();
        structs.truncate(if self.random.bool() { 1 } else { usize::MAX });
        let (parent, fields) = self.random.choice(structs).unwrap();
        let free: Vec<_> =
            NAMES.iter().filter(|name| fields.iter().all(|f| f.0 != **name)).collect();
        let place = Place { parent, at: self.random.usize(..fields.len()), fields };
        match (self.random.u8(..14), self.random.choice(free)) {
            (0..3, Some(name)) => self.add(&place, name),
            (3..6, Some(name)) => self.rename(&place, name),
            (0..8, _) if place.fields.len() > 1 => self.drop_field(&place),
            (8 | 9, _) => self.change_type(&place),
            (10, _) => self.change_key_or_name(),
            (11, _) if place.parent.is_empty() => self.change_rules(&place),
            _ if place.parent.is_empty() => self.change_index(&place),
            _ => self.change_type(&place),
        }
    }

    fn alter(&mut self, action: String) {
        self.execute(format!("ALTER TABLE {} {action}", self.table.name));
        self.table.alterations += 1;
    }

    fn edit(&mut self, path: &[String], edit: impl Fn(&mut Value)) {
        self.table.rows.values_mut().for_each(|row| edit_at(row, path, &edit));
    }

    fn fields(&mut self, place: &Place) -> &mut Vec<(String, Shape)> {
        let Shape::Struct(fields) = self.table.shape.at(&place.parent) else { unreachable!() };
        fields
    }

    fn add(&mut self, place: &Place, name: &str) {
        let shape = Shape::random(&mut self.random, 2usize.saturating_sub(place.parent.len()));
        let is_scalar = matches!(shape, Shape::Integer(_) | Shape::Text);
        let default = match is_scalar && place.parent.is_empty() {
            true => shape.value(&mut self.random),
            false => Value::Null,
        };
        let mut action = format!("ADD COLUMN {} {}", place.path_to(name).join("."), shape.sql());
        if !default.is_null() {
            action += &format!(" DEFAULT {}", literal(&default));
            self.table.defaults.insert(name.into(), default.clone());
        }
        self.alter(action);
        self.fields(place).push((name.into(), shape));
        self.edit(&place.parent, |value| fields_of(value).push((name.into(), default.clone())));
    }

    fn drop_field(&mut self, place: &Place) {
        self.alter(format!("DROP COLUMN {}", place.sql()));
        self.fields(place).remove(place.at);
        self.edit(&place.parent, |value| drop(fields_of(value).remove(place.at)));
        if place.parent.is_empty() {
            self.table.defaults.remove(place.name());
        }
    }

    /// Renames the field to `free`, or swaps its name with a neighbour's by way of `free`.
    fn rename(&mut self, place: &Place, free: &str) {
        let (name, other) = (place.name().as_str(), self.random.usize(..place.fields.len()));
        let steps = match &*place.fields[other].0 {
            _ if other == place.at => vec![(place.at, name, free)],
            theirs => vec![(place.at, name, free), (other, theirs, name), (place.at, free, theirs)],
        };
        let action = |(_, from, to): &(_, &str, &str)| {
            format!("RENAME COLUMN {} TO {to}", place.path_to(from).join("."))
        };
        self.alter(super::shape::list(steps.iter().map(action)));
        for (at, from, to) in steps {
            self.fields(place)[at].0 = to.into();
            self.edit(&place.parent, |value| fields_of(value)[at].0 = to.into());
            if place.parent.is_empty()
                && let Some(default) = self.table.defaults.remove(from)
            {
                self.table.defaults.insert(to.into(), default);
            }
        }
    }

    /// Widens, which touches no row, or converts, which rewrites them all.
    fn change_type(&mut self, place: &Place) {
        let (path, column) = (place.path_to(place.name()), place.sql());
        let old = &place.fields[place.at].1;
        let new = match (old, old.widened()) {
            (_, Some(wider)) if self.random.u8(..4) > 0 => {
                self.alter(format!("ALTER COLUMN {column} TYPE {}", wider.sql()));
                wider
            }
            (Shape::Integer(_) | Shape::Text, _) if self.table.defaults.contains_key(&column) => {
                self.table.defaults.remove(&column);
                return self.alter(format!("ALTER COLUMN {column} DROP DEFAULT"));
            }
            (Shape::Integer(_), _) => {
                self.alter(format!("ALTER COLUMN {column} TYPE TEXT"));
                self.edit(&path, |value| *value = Value::Text(value.to_string()));
                self.table.conversions += 1;
                Shape::Text
            }
            (Shape::Text, _) if place.parent.is_empty() => {
                self.alter(format!("ALTER COLUMN {column} TYPE SMALLINT USING length({column})"));
                self.edit(&path, |value| *value = Value::Integer(value.to_string().len() as i64));
                self.table.conversions += 1;
                Shape::Integer(0)
            }
            _ => return,
        };
        *self.table.shape.at(&path) = new;
    }

    fn change_key_or_name(&mut self) {
        if let Some(wider) = self.table.k.widened() {
            self.alter(format!("ALTER COLUMN k TYPE {}", wider.sql()));
            self.table.k = wider;
        } else {
            let name = if self.table.name == "t" { "u" } else { "t" };
            self.alter(format!("RENAME TO {name}"));
            self.table.name = name.into();
        }
    }

    /// Gives the column a default, and tries `NOT NULL`, which only live rows may prevent.
    fn change_rules(&mut self, place: &Place) {
        let (name, shape) = &place.fields[place.at];
        if matches!(shape, Shape::Integer(_) | Shape::Text) {
            let default = shape.value(&mut self.random);
            self.alter(format!("ALTER COLUMN {name} SET DEFAULT {}", literal(&default)));
            self.table.defaults.insert(name.clone(), default);
        }
        let require = format!("ALTER COLUMN {name} SET NOT NULL");
        if self.table.rows.values().any(|row| value_at(row, &place.path_to(name)).is_null()) {
            let sql = format!("ALTER TABLE {} {require}", self.table.name);
            self.connection.fails(&sql, ErrorKind::Constraint);
        } else {
            self.alter(require);
            self.alter(format!("ALTER COLUMN {name} DROP NOT NULL"));
        }
    }

    /// An index changes no answer, so the model has nothing to do.
    fn change_index(&mut self, place: &Place) {
        let (table, index) = (self.table.name.clone(), self.random.u8(..3));
        self.execute(format!("DROP INDEX IF EXISTS i{index}"));
        if let (column, Shape::Integer(_) | Shape::Text) = &place.fields[place.at] {
            let rest = if index == 0 { ", k" } else { "" };
            self.execute(format!("CREATE INDEX i{index} ON {table} ({column}{rest})"));
        }
    }
}
