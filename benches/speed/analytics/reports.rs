//! Groupings, windows, joins and text filters on five million rows.

use std::path::Path;

use super::{Pair, sales};
use crate::Result;

const OTHER_TABLES: &str = "
CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT, segment INTEGER);
INSERT INTO customer SELECT i, 'customer ' || i, i % 7 FROM generate_series(0, 999999) s (i);
CREATE TABLE band (low BIGINT, high BIGINT, rate INTEGER);
INSERT INTO band SELECT i * 10, i * 10 + 9, i % 13 FROM generate_series(0, 9999) s (i);
CHECKPOINT";

const REPORTS: [(&str, &str); 16] = [
    ("50 groups", "SELECT region, count(*), sum(cents), avg(quantity) FROM sale GROUP BY 1 ORDER BY 1"),
    (
        "10,000 groups",
        "SELECT product, sum(cents), max(day) FROM sale GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    ),
    (
        "a million groups",
        "SELECT customer, sum(cents) FROM sale GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    ),
    (
        "two distinct counts",
        "SELECT region, count(DISTINCT customer), count(DISTINCT product) FROM sale GROUP BY 1 ORDER BY 1",
    ),
    (
        "rollup",
        "SELECT count(*), sum(n), sum(total) FROM (SELECT count(*) AS n, sum(cents) AS total
         FROM sale GROUP BY ROLLUP (region, quantity, extract(year FROM day))) t",
    ),
    (
        "the top two of a million groups",
        "SELECT count(*), sum(cents) FROM (SELECT cents, row_number() OVER (PARTITION BY customer
         ORDER BY cents DESC) AS n FROM sale) t WHERE n <= 2",
    ),
    (
        "lag by group",
        "SELECT sum(abs(step)) FROM (SELECT cents - lag(cents) OVER (PARTITION BY product
         ORDER BY id) AS step FROM sale) t",
    ),
    (
        "running and moving sums",
        "SELECT max(running), max(moving) FROM (SELECT sum(cents) OVER w AS running, sum(cents) OVER
         (w ROWS 6 PRECEDING) AS moving FROM sale WINDOW w AS (PARTITION BY region ORDER BY id)) t",
    ),
    (
        "share of a group's total",
        "SELECT count(*) FROM (SELECT cents, sum(cents) OVER (PARTITION BY product) AS total
         FROM sale) t WHERE cents * 300 > total",
    ),
    (
        "join with a million rows",
        "SELECT segment, sum(cents) FROM sale JOIN customer c ON c.id = customer GROUP BY 1 ORDER BY 1",
    ),
    (
        "anti join",
        "SELECT count(*) FROM customer c
         WHERE NOT EXISTS (SELECT 1 FROM sale WHERE customer = c.id AND quantity > 15)",
    ),
    ("LIKE", "SELECT count(*), sum(cents) FROM sale WHERE note LIKE '%1234%'"),
    ("text functions", "SELECT count(*) FROM sale WHERE upper(substr(note, 3, 5)) = 'TE 77'"),
    ("sort", "SELECT id FROM sale ORDER BY day, cents, id LIMIT 3 OFFSET 4000000"),
    (
        "range join, 400,000 rows",
        "SELECT count(*), sum(rate) FROM sale JOIN band ON cents BETWEEN low AND high WHERE id <= 400000",
    ),
    (
        "ASOF join, 400,000 rows",
        "SELECT count(*), sum(rate) FROM (SELECT cents FROM sale WHERE id <= 400000) s
         ASOF JOIN band ON cents >= low",
    ),
];

pub fn five_million_rows(folder: &Path) -> Result<()> {
    let mut pair = Pair::open(folder)?;
    pair.prepare(&format!("{}; {OTHER_TABLES}", sales(5_000_000)))?;
    for (work, sql) in REPORTS {
        pair.time(work, |pair| pair.ask(work, sql))?;
    }
    pair.print_summary();
    Ok(())
}
