//! Triggers, functions and materialized views, where SQL alone cannot show them.

mod generated;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch};

use crate::library::{Sql, database};
use crate::program::{Desk, assert_has};

const AUDITED: &str = "
    CREATE TABLE t (id INTEGER PRIMARY KEY);
    CREATE TABLE log (n INTEGER PRIMARY KEY, id INTEGER);
    CREATE TRIGGER added AFTER INSERT ON t BEGIN INSERT INTO log (id) VALUES (new.id); END;
    CREATE TRIGGER gone AFTER DELETE ON t BEGIN INSERT INTO log (id) VALUES (-old.id); END;";

#[test]
fn batches_fire_triggers() {
    let conn = database(AUDITED).connect();
    let batch = |ids: Vec<i32>| {
        RecordBatch::try_from_iter([("id", Arc::new(Int32Array::from(ids)) as ArrayRef)]).unwrap()
    };
    conn.append("t", batch(vec![1, 2, 3])).unwrap();
    conn.delete("t", batch(vec![2, 9])).unwrap();
    assert_eq!(conn.text("SELECT id FROM log ORDER BY n"), "1 2 3 -2");
}

#[test]
fn copy_fires_triggers() {
    let desk = Desk::new();
    desk.write("ids.csv", "id\n4\n5\n");
    let script = format!("{AUDITED} COPY t FROM 'ids.csv'; SELECT id FROM log ORDER BY n;");
    assert_eq!(desk.csv(":memory:", &script), "4\n5\n");
}

#[test]
fn a_dump_restores_them_and_fires_nothing() {
    let desk = Desk::new();
    let script = format!(
        "{AUDITED}
         CREATE FUNCTION is_even(integer) RETURNS boolean STRICT RETURN $1 % 2 = 0;
         CREATE DOMAIN even AS integer CHECK (is_even(VALUE));
         CREATE FUNCTION above(least_id even, OUT id integer) RETURNS SETOF integer STABLE
           AS $f$ SELECT id FROM t WHERE id > least_id AND $$;$$ <> '' $f$ LANGUAGE sql;
         CREATE VIEW shown AS SELECT id FROM t;
         CREATE TRIGGER through INSTEAD OF INSERT ON shown WHEN new.id > 0
           BEGIN INSERT INTO t VALUES (new.id); END;
         INSERT INTO shown VALUES (1), (3), (0);
         CREATE MATERIALIZED VIEW high AS SELECT * FROM above(2);
         CREATE UNIQUE INDEX ON high (id);
         CREATE MATERIALIZED VIEW empty AS SELECT * FROM high WITH NO DATA;
         ALTER TABLE log RENAME TO journal;"
    );
    desk.csv("db", &script);
    let dump = desk.csv("db", ".dump");
    assert_has(&dump, &["INSERT INTO journal (id)", "WITH NO DATA"]);
    desk.csv("copy", &dump);
    assert_eq!(desk.csv("copy", ".dump"), dump);
    let check = "INSERT INTO shown VALUES (5); SELECT id FROM journal ORDER BY n; TABLE high;";
    assert_eq!(desk.csv("copy", check), "1\n3\n5\n3\n");
}

#[test]
fn the_manuals_examples_run() {
    let printed =
        Desk::new().csv(":memory:", &crate::manual::blocks("docs/routines.md", "sql").concat());
    assert_eq!(printed, "1,7\n2,0\n1,12.00\npen,3\n");
}
