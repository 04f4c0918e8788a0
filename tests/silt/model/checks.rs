//! Queries whose answers the model knows: lookups, filters, counts and top-k.

use fastrand::Rng;
use siltdb::Value;
use siltdb::blocking::Connection;

use super::shape::fields_of;
use super::table::Table;
use crate::library::Sql;

pub fn rows(table: &Table, keys: impl IntoIterator<Item = i64>) -> Vec<Vec<Value>> {
    let row = |k: i64| {
        let values = std::mem::take(fields_of(&mut table.rows[&k].clone())).into_iter();
        [Value::Integer(k)].into_iter().chain(values.map(|field| field.1)).collect()
    };
    keys.into_iter().map(row).collect()
}

fn select(table: &Table) -> String {
    format!("SELECT k, {} FROM {}", table.column_names(), table.source())
}

pub fn all_rows(connection: &Connection, table: &Table) {
    let sql = format!("{} ORDER BY k", select(table));
    assert_eq!(connection.values(&sql), rows(table, table.rows.keys().copied()), "{sql}");
}

/// One query of some kind.
pub fn one(connection: &Connection, table: &Table, random: &mut Rng) {
    let (filter, name, from) = (table.some_filter(random), &table.name, table.source());
    let number = |n: Option<i64>| n.map_or(Value::Null, Value::Integer);
    let count = |n: usize| Value::Integer(n as i64);
    let (sql, expected) = match (random.u8(..10), table.some_integer(random)) {
        (0, _) => return all_rows(connection, table),
        (1, _) => (format!("SELECT count(*) FROM {from}"), vec![vec![count(table.rows.len())]]),
        (2, _) => {
            let (passing, sql) = (&filter.passing, &filter.sql);
            let row = vec![count(passing.len()), number(passing.first().copied())];
            (format!("SELECT count(*), min(k) FROM {from} WHERE {sql}"), vec![row])
        }
        (3, Some(path)) => {
            let column = format!("{name}.{}", path.join("."));
            let values = || table.rows.keys().filter_map(|&k| table.integer(k, &path));
            let row = vec![count(values().count()), number(values().min()), number(values().max())];
            (format!("SELECT count({column}), min({column}), max({column}) FROM {from}"), vec![row])
        }
        (4, Some(path)) => {
            let mut keys: Vec<_> = table.rows.keys().copied().collect();
            keys.sort_by_key(|&k| (std::cmp::Reverse(table.integer(k, &path)), k));
            let order = format!("{name}.{} DESC NULLS LAST, k", path.join("."));
            (
                format!("{} ORDER BY {order} LIMIT 5", select(table)),
                rows(table, keys.into_iter().take(5)),
            )
        }
        (5, _) => {
            let last = table.rows.keys().copied().rev().take(3);
            (format!("{} ORDER BY k DESC LIMIT 3", select(table)), rows(table, last))
        }
        _ => {
            let sql = format!("{} WHERE {}", select(table), filter.sql);
            let mut found = connection.values(&sql);
            found.sort_by_key(|row| row[0].to_string().parse::<i64>().unwrap());
            return assert_eq!(found, rows(table, filter.passing), "{sql}");
        }
    };
    assert_eq!(connection.values(&sql), expected, "{sql}");
}
