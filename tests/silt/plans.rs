//! Which executor a statement gets, how it reaches its rows, and what a kept plan may assume.

use siltdb::blocking::Connection;
use siltdb::{ErrorKind, Type, Value, params};

use crate::library::{Sql, database};
use crate::program::assert_has;

/// Tables that are too large to scan row by row, with rows in all layers.
fn shop() -> Connection {
    database(
        "SET auto_compact = false;
         CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT UNIQUE, credit DECIMAL(8,2));
         CREATE TABLE orders (id BIGINT PRIMARY KEY, customer INTEGER, day DATE, state TEXT);
         CREATE TABLE line (orders BIGINT, number INTEGER, cents INTEGER, PRIMARY KEY (orders, number));
         CREATE INDEX ON orders (customer);
         CREATE INDEX ON orders (day, state);
         INSERT INTO customer SELECT n, 'name ' || n, n / 4.0 FROM generate_series(1, 5000) s(n);
         INSERT INTO orders SELECT n, n % 5000 + 1, DATE '2020-01-01' + CAST(n / 20 AS INTEGER), 'paid'
           FROM generate_series(1, 20000) s(n);
         INSERT INTO line SELECT n / 2, n % 2, n FROM generate_series(2, 40001) s(n);
         COMPACT;
         UPDATE orders SET state = 'open' WHERE id IN (10, 19999); FLUSH;
         DELETE FROM orders WHERE id IN (1, 20000)",
    )
    .connect()
}

#[test]
fn a_statement_that_touches_few_rows_seeks_them() {
    let shop = shop();
    for (query, steps, answer) in [
        (
            "SELECT c.name FROM customer c JOIN orders o ON o.customer = c.id WHERE o.id = 7",
            &["Key lookup in orders", "Key lookup in customer"][..],
            "name 8",
        ),
        (
            "SELECT id FROM orders WHERE customer = 8 ORDER BY id DESC LIMIT 2",
            &["Index scan of orders (customer), backward"],
            "15007 10007",
        ),
        (
            "SELECT id FROM orders ORDER BY id DESC LIMIT 2",
            &["Full scan of orders, backward"],
            "19999 19998",
        ),
        ("SELECT min(id), max(id) FROM orders", &["Limit 1", "backward"], "2,19999"),
        (
            "SELECT cents FROM line WHERE (orders, number) > (9, 0) ORDER BY orders, number LIMIT 2",
            &["Key range of line: orders > 9 OR orders = 9 AND number > 0"],
            "19 20",
        ),
        (
            "SELECT count(*) FROM customer WHERE name LIKE 'name 499%'",
            &["Index scan of customer (name): name LIKE"],
            "11",
        ),
        (
            "SELECT count(*) FROM orders WHERE id = 7 OR customer = 8",
            &["Key lookup in orders", "Index scan of orders (customer)"],
            "4",
        ),
        (
            "SELECT sum(l.cents) FROM line l JOIN orders o ON o.id = l.orders WHERE o.customer = 8",
            &["Index scan of orders (customer)", "Key range of line"],
            "120116",
        ),
        (
            "SELECT (SELECT max(id) FROM orders o WHERE o.customer = c.id) FROM customer c WHERE id = 8",
            &["run for each outer row", "Index scan of orders (customer), backward"],
            "15007",
        ),
        (
            "SELECT c.name FROM customer c LEFT JOIN orders o ON o.customer = c.id WHERE o.id = 7",
            &["Key lookup in orders", "Key lookup in customer"],
            "name 8",
        ),
        (
            "SELECT count(*) FROM orders WHERE day > now() - INTERVAL '1 day'",
            &["Index scan of orders (day, state)"],
            "0",
        ),
        (
            "SELECT name FROM customer WHERE id IN (SELECT customer FROM orders WHERE id < 4)",
            &["Key lookup in customer: id = ANY (subquery 1)", "run once"],
            "name 3 name 4",
        ),
        (
            "SELECT o.id FROM customer c, LATERAL (SELECT id FROM orders WHERE customer = c.id
               ORDER BY id LIMIT 1) o WHERE c.id IN (2, 3) ORDER BY c.id",
            &["Nested loop", "Index scan of orders (customer)"],
            "5001 2",
        ),
    ] {
        let plan = shop.text(&format!("EXPLAIN ANALYZE {query}"));
        assert_has(&plan, &["Executor: rows"]);
        assert_has(&plan, steps);
        assert!(!plan.contains("Sort"), "{plan}");
        assert_eq!(shop.text(query), answer, "{query}");
    }
}

#[test]
fn large_work_runs_on_batches_even_if_it_looked_small() {
    let shop = shop();
    assert_has(&shop.text("EXPLAIN SELECT sum(cents) FROM line"), &["Executor: batches"]);
    let rare = "SELECT id FROM orders WHERE state = 'open' AND id > 10 ORDER BY id LIMIT 1";
    assert_has(&shop.text(&format!("EXPLAIN {rare}")), &["Executor: rows"]);
    assert_has(&shop.text(&format!("EXPLAIN ANALYZE {rare}")), &["batches", "gave up"]);
    for _ in 0..3 {
        assert_eq!(shop.number(rare), 19999);
    }
    assert_eq!(shop.text(&format!("DELETE FROM orders WHERE id = ({rare}) RETURNING id")), "19999");
}

#[test]
fn a_range_is_sought_for_each_of_many_outer_rows() {
    let shop = shop();
    let latest =
        "SELECT sum((SELECT id FROM orders o WHERE o.id <= c.id * 3 ORDER BY id DESC LIMIT 1))
                  FROM customer c";
    assert_has(
        &shop.text(&format!("EXPLAIN {latest}")),
        &["Executor: rows", "Key range of orders"],
    );
    assert_eq!(shop.number(latest), 3 * 5000 * 5001 / 2);
}

#[test]
fn explain_shows_each_query_of_a_write_and_writes_nothing() {
    let shop = shop();
    let update =
        "UPDATE orders SET state = (SELECT max(cents)::TEXT FROM line) WHERE id = 5 RETURNING id";
    let plan = shop.text(&format!("EXPLAIN {update}"));
    assert_has(&plan, &["Update orders", "Executor: batches", "Returning", "Executor: rows"]);
    let delete = "DELETE FROM orders WHERE id = (SELECT min(id) FROM orders)";
    assert_has(&shop.text(&format!("EXPLAIN {delete}")), &["Delete from orders", "Key lookup"]);
    shop.fails(&format!("EXPLAIN ANALYZE {delete}"), ErrorKind::Unsupported);
    assert_eq!(shop.text("SELECT min(id), count(*) FROM orders WHERE state = 'paid'"), "2,19996");
}

#[test]
fn a_kept_plan_meets_other_types_nulls_and_schemas() {
    let shop = shop();
    let by_credit = shop.prepare("SELECT id, credit * $2 FROM customer WHERE id = $1").unwrap();
    let answer = |id: Value, factor: Value| {
        let rows = by_credit.query(&[id, factor]).unwrap();
        let cells = rows.flat_map(|row| row.unwrap().into_values());
        cells.map(|cell| cell.to_string()).collect::<Vec<_>>().join(",")
    };
    let text = |text: &str| Value::Text(text.into());
    assert_eq!(answer(Value::Integer(6), Value::Integer(2)), "6,3.00");
    assert_eq!(answer(text("7"), text("0.5")), "7,0.875");
    assert_eq!(answer(text("7"), text("0.50")), "7,0.8750");
    assert_eq!(answer(Value::Integer(1 << 40), Value::Integer(2)), "");
    assert_eq!(answer(Value::Null, Value::Integer(2)), "");
    assert_eq!(answer(Value::Double(6.0), Value::Double(0.5)), "6,0.75");
    let error = by_credit.query(params!["seven", 1]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidValue);
    shop.run("ALTER TABLE customer DROP credit, ADD credit INTEGER DEFAULT 9");
    assert_eq!(answer(Value::Integer(6), Value::Integer(2)), "6,18");
}

#[test]
fn texts_share_a_plan_only_where_their_constants_do_not_shape_it() {
    let shop = shop();
    for (sql, answer) in [
        (
            "SELECT round(credit, 1), id FROM customer WHERE id > 4998 ORDER BY 1",
            "1249.8,4999 1250.0,5000",
        ),
        (
            "SELECT round(credit, 0), id FROM customer WHERE id > 4998 ORDER BY 2",
            "1250,4999 1250,5000",
        ),
        ("SELECT id + 1 FROM customer WHERE id < 3 GROUP BY id + 1 ORDER BY 1", "2 3"),
        ("SELECT id + 2 FROM customer WHERE id < 3 GROUP BY id + 2 ORDER BY 1", "3 4"),
        ("SELECT id - -2 FROM customer WHERE name = 'name 1'", "3"),
        ("SELECT id - -2.50 FROM customer WHERE name = 'name 2'", "4.50"),
        ("SELECT count(*) FROM orders WHERE day = DATE '2020-01-02' AND state <> 'it''s'", "20"),
        ("SELECT count(*) FROM orders WHERE day = DATE '2020-01-01' AND state <> 'paid'", "1"),
    ] {
        assert_eq!(shop.text(sql), answer, "{sql}");
    }
    shop.fails(
        "SELECT id + 1 FROM customer WHERE id < 3 GROUP BY id + 2 ORDER BY 1",
        ErrorKind::Syntax,
    );
    let position = |sql: &str| shop.fails(sql, ErrorKind::NotFound).position();
    assert_eq!(position("SELECT 1 + 1, nme FROM customer"), Some((1, 15)));
    assert_eq!(position("SELECT 1 + 1000, nme FROM customer"), Some((1, 18)));
}

#[test]
fn a_kept_plan_reads_the_clock_at_each_run() {
    let connection = database("").connect();
    let clock = connection.prepare("SELECT now(), now() = now() + INTERVAL '0 s'").unwrap();
    let first = clock.query_row(&[]).unwrap().into_values();
    std::thread::sleep(std::time::Duration::from_millis(2));
    let second = clock.query_row(&[]).unwrap().into_values();
    assert_ne!(first[0], second[0]);
    assert_eq!(second[1], Value::Boolean(true));
}

#[test]
fn a_query_is_a_write_if_its_view_draws_from_a_sequence() {
    let connection =
        database("CREATE SEQUENCE s; CREATE VIEW next AS SELECT nextval('s') AS n").connect();
    assert_eq!([1, 2].map(|_| connection.number("SELECT n FROM next")), [1, 2]);
}

#[test]
fn a_statement_knows_its_columns_and_parameters_before_it_runs() {
    let shop = shop();
    let money = Type::Decimal { precision: 8, scale: 2 };
    for (sql, columns, parameters) in [
        (
            "SELECT c.name, count(*) AS n FROM customer c JOIN orders o ON o.customer = c.id
             WHERE o.day > ? AND c.credit < ? AND c.name LIKE ? GROUP BY 1 LIMIT ?",
            &["name TEXT", "n BIGINT"][..],
            &[Type::Date, money.clone(), Type::Text, Type::BigInt][..],
        ),
        (
            "UPDATE customer SET credit = $2 WHERE id IN (SELECT customer FROM orders WHERE id = $1)
             RETURNING id + $3 AS next",
            &["next INTEGER"],
            &[Type::BigInt, money.clone(), Type::Integer],
        ),
        ("INSERT INTO customer VALUES (?, ?, ?)", &[], &[Type::Integer, Type::Text, money.clone()]),
        ("SELECT $1, CAST($2 AS UUID) AS u", &["?column? TEXT", "u UUID"], &[Type::Text, Type::Uuid]),
        ("EXPLAIN SELECT 1", &["plan TEXT"], &[]),
        ("DROP TABLE line", &[], &[]),
    ] {
        let statement = shop.prepare(sql).unwrap();
        let found = statement.columns().unwrap();
        let found: Vec<_> = found.iter().map(|c| format!("{} {}", c.name(), c.type_name())).collect();
        assert_eq!(found, columns, "{sql}");
        assert_eq!(statement.parameter_types().unwrap(), parameters, "{sql}");
    }
    assert_eq!(shop.number("SELECT count(*) FROM line"), 40000);
    let missing = shop.prepare("SELECT * FROM nowhere").unwrap().columns().unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::NotFound);
}
