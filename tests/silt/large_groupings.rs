//! Groupings and windows of so many rows that they take another way, beside the same on the usual one.

use crate::library::{Sql, database};

#[test]
fn groups_in_an_array_are_those_in_a_hash_table() {
    let connection = database(
        "CREATE TABLE t AS SELECT i, nullif(i % 11, 0) / 4.0 AS x FROM generate_series(1, 40000) s (i)",
    )
    .connect();
    connection.run("SET threads = 2");
    for keys in [
        &["nullif(i % 50, 3) - 20"][..],
        &["(i / 7)::SMALLINT", "i % 2 = 0"],
        &["-i / 3", "nullif('k' || i / 9000, 'k1')"],
        &["DATE '2024-01-01' + (i % 400)::INTEGER", "CASE WHEN i > 30000 THEN i % 3 END"],
        // These outgrow the array midway.
        &["CASE WHEN i < 33000 THEN i % 9 ELSE i % 9 * 100000000::BIGINT END"],
        &["'k' || i / 100"],
        &["repeat('long', i / 10000 + 1)"],
        &["CASE i % 3 WHEN 0 THEN 9223372036854775807 ELSE 9223372036854775807 - i / 900 END"],
        &["CASE WHEN i > 33000 THEN -9223372036854775807 - 1 ELSE 9223372036854775807 - i % 2 END"],
    ] {
        let query = |hashed: &str| {
            let keys = keys.join(", ");
            format!(
                "SELECT {keys}, count(*), sum(x), avg(i), min(i) FILTER (WHERE x > 1) FROM t
                 GROUP BY {keys}{hashed} ORDER BY min(i)"
            )
        };
        // No array takes a float as a key.
        assert!(
            connection.values(&query("")) == connection.values(&query(", 0::DOUBLE * i")),
            "{keys:?}"
        );
    }
}

#[test]
fn a_total_of_whole_partitions_is_the_same_with_a_sort_and_without() {
    let connection = database(
        "CREATE TABLE t AS SELECT i, nullif(i % 50, 3) AS g, 'k' || i % 2 AS k, nullif(i % 11, 0) / 4.0 AS x
         FROM generate_series(1, 30000) s (i)",
    )
    .connect();
    let query = |from: &str| {
        format!(
            "SELECT i, sum(x) OVER w, avg(i) OVER w, count(x) FILTER (WHERE i > 99) OVER w, min(k) OVER w
             FROM {from} WINDOW w AS (PARTITION BY g, k) ORDER BY i"
        )
    };
    let (joined, sorted) = (query("t"), query("(TABLE t LIMIT 30000) t"));
    let has_window = |sql: &str| connection.text(&format!("EXPLAIN {sql}")).contains("Window");
    assert!(!has_window(&joined) && has_window(&sorted));
    assert!(connection.values(&joined) == connection.values(&sorted));
}
