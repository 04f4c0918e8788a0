//! The shell's commands tell apart objects that have one name in two schemas.

use crate::program::{Desk, assert_has};

const TWO_SCHEMAS: &str = "CREATE SCHEMA s;
    CREATE TABLE t (n INTEGER PRIMARY KEY); CREATE TABLE s.t (n INTEGER PRIMARY KEY);
    CREATE MATERIALIZED VIEW v WITH (append_only = true) AS SELECT n FROM t;
    INSERT INTO t VALUES (1); INSERT INTO s.t VALUES (2), (3);
    CREATE MATERIALIZED VIEW s.v AS SELECT n FROM s.t;";

#[test]
fn a_dump_loads_again() {
    let desk = Desk::new();
    desk.csv("copy", &desk.csv("db", &format!("{TWO_SCHEMAS}\n.dump")));
    let sums = ".headers off\nSELECT (SELECT sum(n) FROM v), (SELECT sum(n) FROM s.v)";
    assert_eq!(desk.csv("copy", sums), "1,5\n");
}

#[test]
fn an_import_and_the_layers_are_of_one_table() {
    let desk = Desk::new();
    desk.write("more.csv", "n\n4\n");
    let layers = desk.csv("db", &format!("{TWO_SCHEMAS}\n.import more.csv s.t\n.layers"));
    assert_has(&layers, &["s.t\n", " 1 row ", " 3 rows "]);
}
