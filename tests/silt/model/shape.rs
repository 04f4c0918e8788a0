//! The model's types and values. They know nothing of field ids: a change edits every row at once.

use fastrand::Rng;
use siltdb::Value;

/// So few that names are reused all the time.
pub const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const INTEGERS: [&str; 3] = ["SMALLINT", "INTEGER", "BIGINT"];

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// A place in `INTEGERS`.
    Integer(usize),
    Text,
    Struct(Vec<(String, Shape)>),
    List(Box<Shape>),
    Map(Box<Shape>),
}

impl Shape {
    pub fn random(random: &mut Rng, depth: usize) -> Self {
        match random.u8(..if depth == 0 { 4 } else { 8 }) {
            0..3 => Self::Integer(random.usize(..2)),
            3 => Self::Text,
            4 => Self::List(Box::new(Self::random_struct(random, depth - 1))),
            5 => Self::Map(Box::new(Self::random_struct(random, depth - 1))),
            _ => Self::random_struct(random, depth - 1),
        }
    }

    pub fn random_struct(random: &mut Rng, depth: usize) -> Self {
        let names = &NAMES[..random.usize(2..4)];
        Self::Struct(
            names.iter().map(|name| (name.to_string(), Self::random(random, depth))).collect(),
        )
    }

    pub fn widened(&self) -> Option<Self> {
        let Self::Integer(width @ ..2) = self else { return None };
        Some(Self::Integer(width + 1))
    }

    pub fn sql(&self) -> String {
        match self {
            Self::Integer(width) => INTEGERS[*width].into(),
            Self::Text => "TEXT".into(),
            Self::Struct(fields) => {
                format!(
                    "STRUCT({})",
                    list(fields.iter().map(|(n, shape)| format!("{n} {}", shape.sql())))
                )
            }
            Self::List(element) => format!("{}[]", element.sql()),
            Self::Map(value) => format!("MAP(TEXT, {})", value.sql()),
        }
    }

    pub fn value(&self, random: &mut Rng) -> Value {
        if random.u8(..8) == 0 {
            return Value::Null;
        }
        match self {
            // Some values need the width, to show that it was really widened.
            Self::Integer(width) if random.u8(..8) == 0 => Value::Integer(1 << (16 * width + 6)),
            Self::Integer(_) => Value::Integer(random.i64(-3..12)),
            Self::Text => Value::Text("x".repeat(random.usize(..3) * 9)),
            Self::Struct(fields) => Value::Struct(
                fields.iter().map(|(n, shape)| (n.clone(), shape.value(random))).collect(),
            ),
            Self::List(element) => {
                Value::List((0..random.u8(..3)).map(|_| element.value(random)).collect())
            }
            Self::Map(value) => {
                let keys = (0..random.u8(..3)).map(|key| Value::Text(key.to_string()));
                Value::Map(keys.map(|key| (key, value.value(random))).collect())
            }
        }
    }

    fn children(&mut self) -> Vec<(&str, &mut Self)> {
        match self {
            Self::Struct(fields) => {
                fields.iter_mut().map(|(name, shape)| (&**name, shape)).collect()
            }
            Self::List(element) => vec![("element", element)],
            Self::Map(value) => vec![("value", value)],
            _ => Vec::new(),
        }
    }

    /// Itself and everything inside it, each with its path.
    pub fn parts(&self) -> Vec<(Vec<String>, Self)> {
        let mut parts = vec![(Vec::new(), self.clone())];
        for (name, child) in self.clone().children() {
            let inner = child.parts().into_iter();
            parts.extend(inner.map(|(path, shape)| ([vec![name.into()], path].concat(), shape)));
        }
        parts
    }

    pub fn at(&mut self, path: &[String]) -> &mut Self {
        let Some((first, rest)) = path.split_first() else { return self };
        self.children().into_iter().find(|(name, _)| name == first).unwrap().1.at(rest)
    }
}

/// Calls `edit` with each value at `path` inside `value` that is not null.
pub fn edit_at(value: &mut Value, path: &[String], edit: &dyn Fn(&mut Value)) {
    match (path.split_first(), value) {
        (_, Value::Null) => {}
        (None, value) => edit(value),
        (Some((name, rest)), Value::Struct(fields)) => {
            edit_at(&mut fields.iter_mut().find(|field| field.0 == *name).unwrap().1, rest, edit)
        }
        (Some((_, rest)), Value::List(items)) => {
            items.iter_mut().for_each(|v| edit_at(v, rest, edit))
        }
        (Some((_, rest)), Value::Map(pairs)) => {
            pairs.iter_mut().for_each(|pair| edit_at(&mut pair.1, rest, edit))
        }
        (_, other) => panic!("{other:?} has no {path:?}"),
    }
}

/// The value at a path through structs.
pub fn value_at<'a>(value: &'a Value, path: &[String]) -> &'a Value {
    match (path.split_first(), value) {
        (Some((name, rest)), Value::Struct(fields)) => {
            value_at(&fields.iter().find(|field| field.0 == *name).unwrap().1, rest)
        }
        _ => value,
    }
}

pub fn fields_of(value: &mut Value) -> &mut Vec<(String, Value)> {
    let Value::Struct(fields) = value else { panic!("{value:?} is no struct") };
    fields
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
