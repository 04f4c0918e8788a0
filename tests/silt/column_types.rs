//! `CHAR(n)`, bare `NUMERIC`, `TIMESTAMP(p)` and `JSONB` on the paths that `slt/` cannot reach, and
//! the definitions that Silt 0.1 stored under those names.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use siltdb::{Decimal, ErrorKind, Value, params};

use crate::durability::contents;
use crate::library::{Sql, database};
use crate::program::{Desk, assert_has};

const TABLE: &str = "CREATE TABLE t (code CHAR(3), rate NUMERIC, seen TIMESTAMP(1), doc JSONB, PRIMARY KEY (code, rate))";

#[test]
fn appends_and_parameters_are_brought_to_the_form_of_their_column() {
    let conn = database(TABLE).connect();
    let text = |text| Arc::new(StringArray::from(vec![text])) as ArrayRef;
    let batch = |rate| {
        RecordBatch::try_from_iter([
            ("code", text("a  ")),
            ("rate", Arc::new(Float64Array::from(vec![rate]))),
            ("seen", text("2030-01-01 00:00:00.26")),
            ("doc", text(r#"{"b":1,"a":2}"#)),
        ])
        .unwrap()
    };
    conn.append("t", batch(0.25)).unwrap();
    assert_eq!(conn.append("t", batch(1e-30)).unwrap_err().kind(), ErrorKind::InvalidValue);
    assert_eq!(conn.text("SELECT * FROM t"), r#"a,0.25,2030-01-01 00:00:00.3,{"a": 2, "b": 1}"#);

    let rate = Decimal { digits: 25, scale: 2 };
    for short_path in [true, false] {
        conn.run(&format!("SET short_path = {short_path}"));
        let sql = "SELECT rate FROM t WHERE code = $1 AND rate = $2";
        let rows = conn.query(sql, params!["a ", rate]).unwrap();
        let rows: Vec<_> = rows.map(|row| row.unwrap().into_values()).collect();
        assert_eq!(rows, [[Value::Decimal(rate)]]);
    }
}

#[test]
fn files_and_dumps_keep_the_types_and_their_values() {
    let desk = Desk::new();
    desk.write("in.csv", "code,rate,seen,doc\n\"a \",1.50,2030-01-01 00:00:00.26,\"[1,2]\"\n");
    let row = "a,1.5,2030-01-01 00:00:00.3,\"[1, 2]\"\n";
    assert_eq!(desk.csv("db", &format!("{TABLE}; COPY t FROM 'in.csv'; TABLE t")), row);
    for file in ["out.csv", "out.json", "out.parquet"] {
        let script = format!("COPY t TO '{file}'; DELETE FROM t; COPY t FROM '{file}'; TABLE t");
        assert_eq!(desk.csv("db", &script), row, "{file}");
    }
    assert_eq!(desk.read("out.csv"), format!("code,rate,seen,doc\n{row}"));

    let dump = desk.csv("db", ".dump");
    assert_has(&dump, &["CHAR(3)", "NUMERIC", "TIMESTAMP(1)", "JSONB"]);
    assert_eq!(desk.csv("copy", &format!("{dump}\nTABLE t")), row);

    desk.write("fine.csv", "code,rate\nb,0.0000000000000000001\n");
    let refused = desk.run(&["db", "-c", "COPY t FROM 'fine.csv'"], "");
    assert_has(&refused.err, &["more than the 18 places"]);
}

/// Silt 0.1 gives these answers for the database that it made.
fn assert_first_edition(desk: &Desk, db: &str) {
    let answer = |sql: &str| desk.csv(db, sql).replace('"', "");
    assert_eq!(
        answer("INSERT INTO old (id) VALUES (2); SELECT * FROM old ORDER BY id"),
        "1,a ,1.5000000000,2020-01-01 00:00:00.75,{k:1,k:2}\n2,d ,0.1234567890,,{b:1,a:2}\n"
    );
    assert_eq!(
        answer("TABLE casts"),
        "1,{b:1,a:2},e .,0.5000000000,0.250000000000000,1.50,{10:00:00.5},2020-01-01 00:00:01\n"
    );
    assert_eq!(
        answer("SELECT a, b, pg_typeof(c), d.f2, e, f FROM calls"),
        "1.2100000000000002,1.2100000000000002,json,1,true,2\n"
    );
    assert_eq!(answer("SELECT * FROM logged ORDER BY id"), "1,a  .\n2,d  .\n");
    assert_eq!(answer("INSERT INTO old (id, code) VALUES (99, NULL) RETURNING id"), "99\n");
    let refused = desk.run(&[db, "-c", "INSERT INTO old (id, code) VALUES (3, 'xy')"], "");
    assert_has(&refused.err, &["not_x"]);
}

#[test]
fn definitions_of_the_first_edition_keep_their_meaning_and_so_does_their_dump() {
    let desk = Desk::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/first-edition/db");
    for (path, bytes) in contents(&fixture) {
        desk.write(&format!("db/{}", path.display()), bytes);
    }
    desk.csv("copy", &desk.csv("db", ".dump"));
    assert_first_edition(&desk, "db");
    assert_first_edition(&desk, "copy");
}
