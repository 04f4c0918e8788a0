//! Every type's values come back unchanged from the memtable, the log, a generation and the base.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use siltdb::blocking::{Connection, Database};
use siltdb::{Decimal, Interval, Value, params};

use crate::library::Sql;

type Values = BoxedStrategy<Value>;

const ROWS: usize = 60;
/// 0001-01-01 and 9999-12-31.
const DAYS: (i64, i64) = (-719_162, 2_932_896);
const DAY: i64 = 86_400_000_000;

/// Numbers of the range, and often its ends.
fn between(low: i64, high: i64) -> impl Strategy<Value = i64> {
    prop_oneof![select(vec![low, high, 0]), low..=high]
}

fn doubles() -> impl Strategy<Value = f64> {
    let extremes = vec![f64::NAN, -0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, 5e-324];
    prop_oneof![select(extremes), any::<f64>()]
}

fn texts() -> impl Strategy<Value = String> {
    prop_oneof![select(vec!["", "\0", "a\0b", "'", "\u{10FFFF}"]).prop_map(String::from), ".{0,20}"]
}

fn decimals(precision: u32, scale: u8) -> Values {
    let most = 10i128.pow(precision) - 1;
    let digits = prop_oneof![select(vec![most, -most, 0]), -most..=most];
    digits.prop_map(move |digits| Value::Decimal(Decimal { digits, scale })).boxed()
}

fn scalars() -> Vec<(&'static str, Values)> {
    let integers = |high: i64| between(-high - 1, high).prop_map(Value::Integer).boxed();
    let moments = || between(DAYS.0 * DAY, (DAYS.1 + 1) * DAY - 1);
    let part = || between(i32::MIN.into(), i32::MAX.into()).prop_map(|n| n as i32);
    let intervals = (part(), part(), between(i64::MIN / 1000, i64::MAX / 1000));
    let documents = vec!["null", "{}", "[1, 2.50]", r#"{"a": {"b": ["é", true]}}"#, r#""""#];
    vec![
        ("BOOLEAN", any::<bool>().prop_map(Value::Boolean).boxed()),
        ("TINYINT", integers(i8::MAX.into())),
        ("SMALLINT", integers(i16::MAX.into())),
        ("INTEGER", integers(i32::MAX.into())),
        ("BIGINT", integers(i64::MAX)),
        ("REAL", doubles().prop_map(|x| Value::Real(x as f32)).boxed()),
        ("DOUBLE", doubles().prop_map(Value::Double).boxed()),
        ("DECIMAL(5,2)", decimals(5, 2)),
        ("DECIMAL(18,0)", decimals(18, 0)),
        ("DECIMAL(38,10)", decimals(38, 10)),
        ("TEXT", texts().prop_map(Value::Text).boxed()),
        ("VARCHAR(20)", texts().prop_map(Value::Text).boxed()),
        (
            "BYTEA",
            vec(prop_oneof![Just(0), Just(255), any::<u8>()], 0..20).prop_map(Value::Bytes).boxed(),
        ),
        ("DATE", between(DAYS.0, DAYS.1).prop_map(|days| Value::Date(days as i32)).boxed()),
        ("TIME", between(0, DAY - 1).prop_map(Value::Time).boxed()),
        ("TIMESTAMP", moments().prop_map(Value::Timestamp).boxed()),
        ("TIMESTAMPTZ", moments().prop_map(Value::TimestampTz).boxed()),
        (
            "INTERVAL",
            intervals
                .prop_map(|(months, days, micros)| {
                    Value::Interval(Interval { months, days, micros })
                })
                .boxed(),
        ),
        ("UUID", any::<u128>().prop_map(|n| Value::Uuid(uuid::Uuid::from_u128(n))).boxed()),
        ("JSON", select(documents).prop_map(|text| Value::Json(text.into())).boxed()),
    ]
}

fn or_null(values: Values) -> Values {
    prop_oneof![1 => Just(Value::Null), 4 => values].boxed()
}

fn list_of((ty, values): &(String, Values)) -> (String, Values) {
    (format!("{ty}[]"), vec(or_null(values.clone()), 0..3).prop_map(Value::List).boxed())
}

fn struct_of((ty, values): &(String, Values)) -> (String, Values) {
    let pair = (or_null(values.clone()), or_null(values.clone()));
    let structs = pair.prop_map(|(a, b)| Value::Struct(vec![("a".into(), a), ("b".into(), b)]));
    (format!("STRUCT(a {ty}, b {ty})"), structs.boxed())
}

fn map_of((ty, values): &(String, Values)) -> (String, Values) {
    let entries = |values: Vec<Value>| Value::Map((0..).map(Value::Integer).zip(values).collect());
    (format!("MAP(INTEGER, {ty})"), vec(or_null(values.clone()), 0..3).prop_map(entries).boxed())
}

fn draw(values: &Values, runner: &mut TestRunner) -> Vec<Value> {
    vec(values.clone(), ROWS).new_tree(runner).unwrap().current()
}

/// Calls `check` with the rows that `write` wrote in each layer in turn.
fn in_every_layer(write: impl FnOnce(&Connection), check: impl Fn(&Connection, &str)) {
    let folder = tempfile::tempdir().unwrap();
    let open = || Database::builder().set("durability", "buffered").open(folder.path()).unwrap();
    let database = open();
    write(&database.connect());
    check(&database.connect(), "memtable");
    database.close().unwrap();
    for (statement, layer) in [("", "memtable"), ("FLUSH", "generation"), ("COMPACT", "base")] {
        let connection = open().connect();
        connection.run(statement);
        assert_eq!(connection.text("SELECT DISTINCT kind FROM silt.layers"), layer);
        check(&connection, layer);
    }
}

/// `Debug` tells -0.0 from 0.0, and makes NaN equal to itself.
fn exact(value: &Value) -> String {
    format!("{value:?}")
}

#[test]
fn values_of_every_type_survive_every_layer() {
    let mut runner = TestRunner::deterministic();
    let mut types: Vec<_> =
        scalars().into_iter().map(|(ty, values)| (ty.to_owned(), values)).collect();
    for scalar in types.clone() {
        let deep = struct_of(&map_of(&list_of(&list_of(&struct_of(&scalar)))));
        types.extend([list_of(&scalar), struct_of(&scalar), map_of(&scalar), deep]);
    }
    let element = prop_oneof![Just(-0.0), Just(f32::MAX), -1e9..1e9f32].prop_map(Value::Real);
    types.push(("FLOAT[3]".into(), vec(element, 3).prop_map(Value::List).boxed()));
    let columns: Vec<_> =
        types.iter().map(|(_, v)| draw(&or_null(v.clone()), &mut runner)).collect();

    let write = |connection: &Connection| {
        let declared: String =
            types.iter().enumerate().map(|(i, (ty, _))| format!(", c{i} {ty}")).collect();
        connection.run(&format!("CREATE TABLE t (id INTEGER PRIMARY KEY{declared})"));
        let insert = format!("INSERT INTO t VALUES (?{})", ", ?".repeat(types.len()));
        let insert = connection.prepare(&insert).unwrap();
        for id in 0..ROWS {
            let values = columns.iter().map(|column| column[id].clone());
            insert.execute(&[params![id], &values.collect::<Vec<_>>()].concat()).unwrap();
        }
    };
    in_every_layer(write, |connection, layer| {
        let scanned = connection.values("SELECT * FROM t ORDER BY id + 0");
        assert_eq!(scanned.len(), ROWS);
        for (id, scanned) in scanned.iter().enumerate() {
            let looked_up = &connection.values(&format!("SELECT * FROM t WHERE id = {id}"))[0];
            for (i, (ty, _)) in types.iter().enumerate() {
                assert_eq!(exact(&scanned[i + 1]), exact(&columns[i][id]), "{ty} in a {layer}");
                assert_eq!(exact(&looked_up[i + 1]), exact(&columns[i][id]), "{ty} in a {layer}");
            }
        }
    });
}

#[test]
fn every_scalar_type_but_json_is_a_key_that_equals_and_sorts_as_sql_does() {
    let mut runner = TestRunner::deterministic();
    let keys: Vec<_> = scalars()
        .iter()
        .filter(|(ty, _)| *ty != "JSON")
        .map(|(ty, values)| (*ty, draw(values, &mut runner)))
        .collect();
    let write = |connection: &Connection| {
        for (i, (ty, values)) in keys.iter().enumerate() {
            connection.run(&format!("CREATE TABLE keyed{i} (k {ty} PRIMARY KEY, n INTEGER)"));
            connection.run(&format!("CREATE TABLE plain{i} (k {ty}, n INTEGER)"));
            for (n, key) in values.iter().enumerate() {
                for table in ["keyed", "plain"] {
                    let insert = format!("INSERT INTO {table}{i} VALUES (?, ?)");
                    connection.execute(&insert, params![key, n]).expect(ty);
                }
            }
        }
    };
    in_every_layer(write, |connection, layer| {
        for (i, (ty, values)) in keys.iter().enumerate() {
            let last_writes =
                connection.text(&format!("SELECT max(n) FROM plain{i} GROUP BY k ORDER BY k"));
            let stored = connection.values(&format!("SELECT n, k FROM keyed{i} ORDER BY k"));
            let numbers: Vec<_> = stored.iter().map(|row| row[0].to_string()).collect();
            assert_eq!(numbers.join(" "), last_writes, "{ty} in a {layer}");
            let lookup =
                connection.prepare(&format!("SELECT n FROM keyed{i} WHERE k = ?")).unwrap();
            for (row, n) in stored.iter().zip(numbers).step_by(5) {
                let key = &values[n.parse::<usize>().unwrap()];
                assert_eq!(exact(&row[1]), exact(key), "{ty} in a {layer}");
                assert_eq!(
                    lookup.query_row(params![key]).expect(ty).values(),
                    &row[..1],
                    "{ty} in a {layer}"
                );
            }
        }
    });
}

#[test]
fn large_values_survive_every_layer_outside_the_data_files() {
    let mut random = fastrand::Rng::with_seed(1);
    let text: String = (0..1_200_000).map(|_| random.alphanumeric()).collect();
    let row = params![1, text, text.as_bytes(), vec![text.clone()]];
    let write = |connection: &Connection| {
        connection.run("CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT, b BYTEA, c TEXT[])");
        connection
            .execute("INSERT INTO t VALUES (?, ?, ?, ?), (2, 'small', NULL, NULL)", row)
            .unwrap();
    };
    in_every_layer(write, |connection, layer| {
        assert!(connection.values("SELECT * FROM t WHERE id = 1") == [row], "in a {layer}");
        assert!(connection.values("SELECT * FROM t WHERE length(a) > 5") == [row], "in a {layer}");
        assert!(connection.number("SELECT sum(bytes) FROM silt.layers") < 10_000, "in a {layer}");
    });
}
