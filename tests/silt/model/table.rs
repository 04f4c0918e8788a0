//! What the table should hold: a map from the number in its column `k` to the rest of the row.

use std::collections::BTreeMap;

use fastrand::Rng;
use siltdb::Value;

use super::shape::{Shape, list, value_at};

/// Rows have numbers from the negative of this up to it.
pub const KEYS: i64 = 150;

/// The key is `k`, after a column `g` of another type that is worked out from `k`.
#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Integer,
    Text,
    Float,
    Boolean,
    None,
}

impl Key {
    pub const ALL: [Self; 5] = [Self::Integer, Self::Text, Self::Float, Self::Boolean, Self::None];

    /// `g` for the row whose `k` is the SQL expression `k`.
    pub fn lead(self, k: &str) -> String {
        match self {
            Self::Text => format!("'g' || ({k}) / 20"),
            Self::Float => format!("CAST(({k}) / 20 AS DOUBLE) / 4"),
            _ => format!("({k}) % 2 = 0"),
        }
    }

    /// The same as a literal.
    pub fn lead_of(self, k: i64) -> String {
        match self {
            Self::Text => format!("'g{}'", k / 20),
            Self::Float => format!("{:?}", (k / 20) as f64 / 4.0),
            _ => (k % 2 == 0).to_string(),
        }
    }
}

#[derive(Clone)]
pub struct Table {
    pub name: String,
    pub key: Key,
    pub k: Shape,
    /// The other columns, as a struct.
    pub shape: Shape,
    pub defaults: BTreeMap<String, Value>,
    pub rows: BTreeMap<i64, Value>,
    /// The `AT` clause by which queries reach this state, if it is not the present one.
    pub at: String,
    /// How many `ALTER TABLE`s it has been through.
    pub alterations: u32,
    /// How many of those converted its values.
    pub conversions: u32,
}

/// A `WHERE` clause, and the rows that pass it.
pub struct Filter {
    pub sql: String,
    pub passing: Vec<i64>,
}

impl Table {
    pub fn new(key: Key, random: &mut Rng) -> Self {
        let (k, shape) = (Shape::Integer(0), Shape::random_struct(random, 2));
        Self {
            name: "t".into(),
            key,
            k,
            shape,
            defaults: BTreeMap::new(),
            rows: BTreeMap::new(),
            at: String::new(),
            alterations: 0,
            conversions: 0,
        }
    }

    /// What follows `FROM`.
    pub fn source(&self) -> String {
        format!("{}{}", self.name, self.at)
    }

    pub fn columns(&self) -> &[(String, Shape)] {
        let Shape::Struct(columns) = &self.shape else { unreachable!() };
        columns
    }

    pub fn column_names(&self) -> String {
        list(self.columns().iter().map(|(name, _)| name.clone()))
    }

    pub fn create(&self) -> String {
        let columns =
            list(self.columns().iter().map(|(name, shape)| format!("{name} {}", shape.sql())));
        let (lead, key) = match self.key {
            Key::Integer => ("BOOLEAN", ", PRIMARY KEY (k)"),
            Key::Text => ("TEXT", ", PRIMARY KEY (g, k)"),
            Key::Float => ("DOUBLE", ", PRIMARY KEY (g, k)"),
            Key::Boolean => ("BOOLEAN", ", PRIMARY KEY (g, k)"),
            Key::None => ("BOOLEAN", ""),
        };
        format!("CREATE TABLE t (g {lead}, k {}, {columns}{key})", self.k.sql())
    }

    /// The path of some integer that is inside nothing but structs.
    pub fn some_integer(&self, random: &mut Rng) -> Option<Vec<String>> {
        let mut parts = self.shape.parts();
        parts.retain(|(path, shape)| {
            matches!(shape, Shape::Integer(_))
                && !path.iter().any(|p| p == "element" || p == "value")
        });
        random.choice(parts).map(|(path, _)| path)
    }

    pub fn integer(&self, k: i64, path: &[String]) -> Option<i64> {
        if let Value::Integer(n) = value_at(&self.rows[&k], path) { Some(*n) } else { None }
    }

    pub fn some_filter(&self, random: &mut Rng) -> Filter {
        let filter = |sql: String, passes: &dyn Fn(i64) -> bool| Filter {
            sql,
            passing: self.rows.keys().copied().filter(|&k| passes(k)).collect(),
        };
        let live = random.choice(self.rows.keys().copied()).filter(|_| random.bool());
        let (key, n) = (live.unwrap_or(random.i64(-KEYS..KEYS)), random.i64(-3..12));
        let (lead, last) = (self.key.lead_of(key), key + random.i64(0..30));
        let path = self.some_integer(random).filter(|_| random.bool());
        let Some(path) = path else {
            return match random.u8(..4) {
                0 | 1 => filter(format!("g = {lead} AND k = {key}"), &|k| k == key),
                2 => filter(format!("k BETWEEN {key} AND {last}"), &|k| (key..=last).contains(&k)),
                _ => filter(format!("g = {lead} AND k > {key} AND k < {last}"), &|k| {
                    self.key.lead_of(k) == lead && k > key && k < last
                }),
            };
        };
        let (column, value) =
            (format!("{}.{}", self.name, path.join(".")), |k| self.integer(k, &path));
        match random.u8(..5) {
            0 | 1 => filter(format!("{column} = {n}"), &|k| value(k) == Some(n)),
            2 => filter(format!("{column} > {n}"), &|k| value(k) > Some(n)),
            3 => filter(format!("{column} IS NULL AND k < {key}"), &|k| {
                value(k).is_none() && k < key
            }),
            _ => filter(
                format!("k IN (SELECT k FROM {} WHERE {column} IN ({n}, 0))", self.source()),
                &|k| value(k) == Some(n) || value(k) == Some(0),
            ),
        }
    }
}
