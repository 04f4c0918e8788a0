//! Upserts, updates, deletes and bulk writes, each done to the table and to the model.

use siltdb::Value;

use super::Run;
use super::shape::{fields_of, list};
use super::table::{KEYS, Key};

impl Run {
    fn execute_with(&mut self, sql: String, params: &[Value]) -> usize {
        self.script.push(format!("{sql} /* {params:?} */"));
        self.connection.execute(&sql, params).unwrap() as usize
    }

    /// A table with no key replaces nothing by itself.
    fn make_room(&mut self, keys: &[i64]) {
        if self.table.key == Key::None && !keys.is_empty() {
            let keys = list(keys.iter().map(i64::to_string));
            self.execute(format!("DELETE FROM {} WHERE k IN ({keys})", self.table.name));
        }
    }

    pub(super) fn upsert(&mut self) {
        let mut keys: Vec<_> =
            (0..self.random.u8(1..12)).map(|_| self.random.i64(-KEYS..KEYS)).collect();
        if self.table.key == Key::None {
            keys.sort();
            keys.dedup();
        }
        self.make_room(&keys);
        let (mut rows, mut params) = (Vec::new(), Vec::new());
        for k in keys {
            let columns = self.table.columns().iter();
            let row: Vec<_> =
                columns.map(|(n, shape)| (n.clone(), shape.value(&mut self.random))).collect();
            rows.push(format!("({}, {k}{})", self.table.key.lead_of(k), ", ?".repeat(row.len())));
            params.extend(row.iter().map(|(_, value)| value.clone()));
            self.table.rows.insert(k, Value::Struct(row));
        }
        self.execute_with(
            format!("INSERT INTO {} VALUES {}", self.table.name, list(rows)),
            &params,
        );
    }

    pub(super) fn update(&mut self) {
        let filter = self.table.some_filter(&mut self.random);
        let table = self.table.name.clone();
        let moved = |k: &i64| -k - 1;
        let is_free = |k: i64| !self.table.rows.contains_key(&k) || filter.passing.contains(&k);
        let changed = if self.random.bool() && filter.passing.iter().map(moved).all(is_free) {
            let rows =
                filter.passing.iter().map(|k| (moved(k), self.table.rows.remove(k).unwrap()));
            let rows: Vec<_> = rows.collect();
            self.table.rows.extend(rows);
            let lead = self.table.key.lead("-k - 1");
            self.execute(format!("UPDATE {table} SET k = -k - 1, g = {lead} WHERE {}", filter.sql))
        } else {
            let at = self.random.usize(..self.table.columns().len());
            let (name, shape) = self.table.columns()[at].clone();
            let value = shape.value(&mut self.random);
            for k in &filter.passing {
                fields_of(self.table.rows.get_mut(k).unwrap())[at].1 = value.clone();
            }
            self.execute_with(
                format!("UPDATE {table} SET {name} = $1 WHERE {}", filter.sql),
                &[value],
            )
        };
        assert_eq!(changed, filter.passing.len());
    }

    pub(super) fn delete(&mut self) {
        let filter = self.table.some_filter(&mut self.random);
        let changed = self.execute(format!("DELETE FROM {} WHERE {}", self.table.name, filter.sql));
        assert_eq!(changed, filter.passing.len());
        self.table.rows.retain(|k, _| !filter.passing.contains(k));
    }

    pub(super) fn truncate(&mut self) {
        self.execute(format!("TRUNCATE {}", self.table.name));
        self.table.rows.clear();
    }

    /// Fills a range with defaults, or copies the negative keys' rows over positive ones.
    pub(super) fn bulk_write(&mut self) {
        let (table, key) = (self.table.name.clone(), self.table.key);
        let first = self.random.i64(-KEYS..0);
        let (rows, sql): (Vec<_>, _) = if self.random.bool() {
            let default =
                |name: &String| self.table.defaults.get(name).cloned().unwrap_or_default();
            let row = Value::Struct(
                self.table.columns().iter().map(|(n, _)| (n.clone(), default(n))).collect(),
            );
            let last = first + self.random.i64(0..KEYS);
            let source = format!(
                "SELECT {}, i FROM generate_series({last}, {first}, -1) s(i)",
                key.lead("i")
            );
            ((first..=last).map(|k| (k, row.clone())).collect(), format!("(g, k) {source}"))
        } else {
            let (lead, columns) = (key.lead(&format!("k + {KEYS}")), self.table.column_names());
            let rows = self.table.rows.range(first..0).map(|(k, row)| (k + KEYS, row.clone()));
            let sql = format!(
                "SELECT {lead}, k + {KEYS}, {columns} FROM {table} WHERE k BETWEEN {first} AND -1"
            );
            (rows.collect(), sql)
        };
        self.make_room(&rows.iter().map(|row| row.0).collect::<Vec<_>>());
        assert_eq!(self.execute(format!("INSERT INTO {table} {sql}")), rows.len());
        self.table.rows.extend(rows);
    }
}
