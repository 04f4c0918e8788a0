//! Which errors stop a script.

use crate::library::Sql;
use crate::program::{Desk, assert_has};

const TABLES: &str = "CREATE TABLE live (id INTEGER PRIMARY KEY); INSERT INTO live VALUES (1), (2);
    CREATE TABLE archive (id INTEGER PRIMARY KEY CHECK (id < 2));
    CREATE TABLE child (id INTEGER REFERENCES archive DEFERRABLE INITIALLY DEFERRED);";

#[test]
fn an_error_in_a_transaction_or_a_failed_begin_stops_all_that_follows() {
    let starts = [
        "BEGIN; INSERT INTO archive SELECT * FROM live;",
        "BEGIN; INSRT INTO archive VALUES (1);",
        "BEGIN;\n.import nosuch.csv archive",
        "BEGIN;\n.read failing.sql",
        "BEGIN; INSERT INTO child VALUES (7); COMMIT;",
        "BEGIN ISOLATION LEVEL NONSENSE;",
        "SAVEPOINT outermost;",
        "-- a comment\nSTART TRANSACTION SIDEWAYS;",
    ];
    for start in starts {
        let desk = Desk::new();
        desk.csv("db", TABLES);
        desk.write("failing.sql", "SELECT 1 / 0;");
        let script = format!("{start}\nDELETE FROM live; COMMIT;");
        let ran = desk.run(&["db", "-f", "-", "-c", "DROP TABLE live"], script);
        assert_eq!(
            (ran.status, ran.err.lines().filter(|line| line.starts_with("error: ")).count()),
            (1, 1),
            "{start}: {ran:?}"
        );
        assert_has(&ran.err, &["stopped", ".bail off"]);
        assert_eq!(desk.csv("db", "SELECT count(*) FROM live"), "2\n", "{start}");
    }
}

#[test]
fn a_script_that_says_bail_off_goes_on() {
    let desk = Desk::new();
    desk.csv("db", TABLES);
    let script = ".bail off\nBEGIN; INSERT INTO archive VALUES (2); DELETE FROM live; COMMIT;";
    assert_eq!(desk.run(&["db"], script).status, 1);
    assert_eq!(desk.csv("db", "SELECT count(*) FROM live"), "0\n");
}

#[test]
fn a_dump_does_without_a_trigger_but_not_without_a_row() {
    let dump = |line: &str| {
        format!(
            "-- saved on Monday\n.print loading\nPRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;
             CREATE TABLE [t] (id INTEGER PRIMARY KEY); INSERT INTO t VALUES(1); {line}; COMMIT;"
        )
    };
    let tables = |line: &str, flags: &[&str]| {
        let desk = Desk::new();
        assert_eq!(desk.run(&[&["db"], flags].concat(), dump(line)).status, 1);
        desk.csv("db", ".tables")
    };
    let trigger = "CREATE TRIGGER g AFTER INSERT ON t BEGIN DELETE FROM nosuch; END";
    assert_eq!(tables(trigger, &[]), "t\n");
    assert_eq!(tables("CREATE INDEX i ON t (nosuch)", &[]), "t\n");
    assert_eq!(tables(trigger, &["--bail"]), "");
    assert_eq!(tables("INSERT INTO t VALUES(1)", &[]), "");
}

#[test]
fn what_a_dump_sets_ends_with_it() {
    let dump = "PRAGMA foreign_keys=OFF; BEGIN TRANSACTION;
        CREATE TABLE [c] (p INTEGER REFERENCES p ON DELETE CASCADE); INSERT INTO c VALUES(1);
        CREATE TABLE [p] (id INTEGER PRIMARY KEY); INSERT INTO p VALUES(1); COMMIT;";
    let after = "SHOW dialect; SHOW on_conflict; DELETE FROM p; SELECT count(*) FROM c";
    let desk = Desk::new();
    desk.write("dump.sql", dump);
    assert_eq!(desk.csv(":memory:", &format!(".read dump.sql\n{after}")), "silt\nreplace\n0\n");

    let connection = siltdb::blocking::Database::open(":memory:").unwrap().connect();
    connection.run(dump);
    connection.run("DELETE FROM p");
    assert_eq!(connection.text("SHOW dialect"), "silt");
    assert_eq!(connection.number("SELECT count(*) FROM c"), 0);
}
