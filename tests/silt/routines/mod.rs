//! Triggers, functions and materialized views, where SQL alone cannot show them.

mod generated;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch};

use siltdb::ErrorKind;
use siltdb::blocking::Database;
use tempfile::TempDir;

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
         CREATE VIEW older AS SELECT id FROM t;
         CREATE VIEW shown AS SELECT id FROM t;
         CREATE TRIGGER through INSTEAD OF INSERT ON shown WHEN new.id > 0
           BEGIN INSERT INTO t VALUES (new.id); END;
         CREATE TRIGGER onward INSTEAD OF INSERT ON older BEGIN INSERT INTO shown VALUES (new.id); END;
         INSERT INTO older VALUES (1), (3), (0);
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
fn triggers_of_several_connections_lose_no_count() {
    let database = database(
        "CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE total AS SELECT 0 AS n;
         CREATE TRIGGER tally AFTER INSERT ON t BEGIN UPDATE total SET n = n + 1; END",
    );
    std::thread::scope(|scope| {
        for first in [0, 100, 200, 300] {
            let conn = database.connect();
            scope.spawn(move || {
                (first..first + 50).for_each(|id| conn.run(&format!("INSERT INTO t VALUES ({id})")))
            });
        }
    });
    assert_eq!(database.connect().number("SELECT n FROM total"), 200);
}

#[test]
fn what_a_trigger_reads_counts_for_its_transaction() {
    let database = database(
        "CREATE TABLE booking (id INTEGER PRIMARY KEY, room INTEGER);
         CREATE TRIGGER free BEFORE INSERT ON booking
           BEGIN SELECT RAISE(ABORT, 'taken') FROM booking WHERE room = new.room; END",
    );
    let (first, second) = (database.connect(), database.connect());
    first.run("BEGIN; INSERT INTO booking VALUES (1, 7)");
    second.run("INSERT INTO booking VALUES (2, 7)");
    first.fails("COMMIT", ErrorKind::Conflict);
    let error = first.fails("INSERT INTO booking VALUES (1, 7)", ErrorKind::Constraint);
    assert_eq!((error.sqlstate(), &*error.to_string()), ("P0001", "taken"));
}

#[test]
fn a_follower_sees_new_functions_and_refreshes() {
    let folder = TempDir::new().unwrap();
    let writer = Database::open(folder.path()).unwrap().connect();
    writer.run(
        "CREATE FUNCTION f() RETURNS integer RETURN 1; CREATE MATERIALIZED VIEW m AS SELECT f()",
    );
    let follower =
        Database::builder().set("access", "read_only").open(folder.path()).unwrap().connect();
    assert_eq!(follower.text("SELECT f(), f FROM m"), "1,1");
    writer.run("CREATE OR REPLACE FUNCTION f() RETURNS integer RETURN 2");
    assert_eq!(follower.text("SELECT f(), f FROM m"), "2,1");
    writer.run("REFRESH MATERIALIZED VIEW m");
    assert_eq!(follower.text("SELECT f(), f FROM m"), "2,2");
}

#[test]
fn the_manuals_examples_run() {
    let printed =
        Desk::new().csv(":memory:", &crate::manual::blocks("docs/routines.md", "sql").concat());
    assert_eq!(printed, "1,7\n2,0\n1,12.00\npen,3\n");
}
