//! What two transactions can and cannot see of each other, one test for each anomaly.

use siltdb::ErrorKind::{Conflict, Constraint, NotFound};
use siltdb::blocking::Connection;

use crate::library::{Sql, database};
use crate::program::assert_has;

const SCHEMA: &str = "
    CREATE TABLE account (id INTEGER PRIMARY KEY, owner TEXT UNIQUE, cents BIGINT);
    CREATE TABLE card (id INTEGER PRIMARY KEY, account INTEGER REFERENCES account);
    INSERT INTO account VALUES (1, 'ann', 50), (2, 'bob', 50)";

/// Runs `story` with two open transactions, once for each layer to which a third connection can
/// move the committed rows when the story calls its last argument.
fn with_two(story: impl Fn(&Connection, &Connection, &dyn Fn())) {
    for maintenance in ["", "FLUSH", "VACUUM"] {
        let database = database(SCHEMA);
        let (a, b) = (database.connect(), database.connect());
        a.run("BEGIN");
        b.run("BEGIN");
        story(&a, &b, &|| database.connect().run(maintenance));
    }
}

/// Each statement succeeds in its own transaction, and the second to commit conflicts.
#[track_caller]
fn second_loses(first: &str, second: &str, query: &str, result: &str) {
    with_two(|a, b, maintain| {
        a.run(first);
        b.run(second);
        a.run("COMMIT");
        maintain();
        b.fails("COMMIT", Conflict);
        assert!(!b.in_transaction());
        assert_eq!(b.text(query), result);
    });
}

#[test]
fn no_dirty_read() {
    with_two(|a, b, maintain| {
        a.run("UPDATE account SET cents = 0; DELETE FROM account WHERE id = 2; CREATE TABLE n (x INT)");
        maintain();
        assert_eq!(a.text("SELECT count(*), sum(cents) FROM account"), "1,0");
        for _in_and_outside_a_transaction in 0..2 {
            assert_eq!(b.text("SELECT count(*), sum(cents) FROM account"), "2,100");
            assert_eq!(b.text("SELECT cents FROM account WHERE id = 2"), "50");
            b.fails("SELECT * FROM n", NotFound);
            if b.in_transaction() {
                b.run("COMMIT");
            }
        }
    });
}

#[test]
fn no_lost_update() {
    let add = |cents: i32| format!("UPDATE account SET cents = cents + {cents} WHERE id = 1");
    second_loses(&add(1), &add(2), "SELECT cents FROM account WHERE id = 1", "51");
}

#[test]
fn no_update_of_a_row_that_was_deleted_meanwhile() {
    let update = "UPDATE account SET cents = 1 WHERE id = 1";
    second_loses("DELETE FROM account WHERE id = 1", update, "SELECT id FROM account", "2");
}

#[test]
fn no_read_skew() {
    with_two(|a, b, maintain| {
        assert_eq!(a.text("SELECT cents FROM account WHERE id = 1"), "50");
        b.run("UPDATE account SET cents = CASE id WHEN 1 THEN 10 ELSE 90 END; COMMIT");
        maintain();
        assert_eq!(b.text("SELECT max(cents) FROM account"), "90");
        assert_eq!(a.text("SELECT cents FROM account WHERE id = 2"), "50");
        assert_eq!(a.text("SELECT max(cents) FROM account"), "50");
    });
}

#[test]
fn no_phantom() {
    with_two(|a, b, maintain| {
        let queries = ["cents > 0", "id BETWEEN 1 AND 9", "owner >= 'a'"]
            .map(|condition| format!("SELECT id FROM account WHERE {condition} ORDER BY id"));
        b.run("INSERT INTO account VALUES (3, 'cy', 5); DELETE FROM account WHERE id = 1; COMMIT");
        maintain();
        for query in queries {
            assert_eq!((b.text(&query), a.text(&query)), ("2 3".into(), "1 2".into()));
        }
    });
}

#[test]
fn write_skew_is_allowed() {
    with_two(|a, b, maintain| {
        for (connection, id) in [(a, 1), (b, 2)] {
            assert_eq!(connection.text("SELECT sum(cents) FROM account"), "100");
            connection.run(&format!("UPDATE account SET cents = cents - 100 WHERE id = {id}"));
        }
        a.run("COMMIT");
        maintain();
        b.run("COMMIT");
        assert_eq!(b.text("SELECT sum(cents) FROM account"), "-100");
    });
}

#[test]
fn one_of_two_gets_a_unique_value() {
    let insert = |id: i32| format!("INSERT INTO account VALUES ({id}, 'cy', 0)");
    second_loses(&insert(3), &insert(4), "SELECT id FROM account WHERE owner = 'cy'", "3");
}

#[test]
fn a_parents_delete_and_a_childs_insert_do_not_both_commit() {
    let (delete, insert) = ("DELETE FROM account WHERE id = 1", "INSERT INTO card VALUES (7, 1)");
    let counts = "SELECT (SELECT count(*) FROM account), (SELECT count(*) FROM card)";
    second_loses(delete, insert, counts, "1,0");
    second_loses(insert, delete, counts, "2,1");
}

#[test]
fn a_bulk_write_conflicts_like_any_other() {
    let bulk = "INSERT INTO account SELECT i, 'o' || i, 0 FROM generate_series(2, 40000) s(i)";
    let update = "UPDATE account SET cents = 7 WHERE id = 2";
    let query = "SELECT cents FROM account WHERE id = 2";
    let database = database(&format!("{SCHEMA}; SET memtable_size = '1MB'"));
    let (a, b) = (database.connect(), database.connect());
    b.run(&format!("BEGIN; {update}"));
    a.run(bulk);
    assert_eq!(
        a.number("SELECT count(*) FROM silt.layers WHERE kind = 'memtable' AND rows > 2"),
        0
    );
    b.fails("COMMIT", Conflict);
    b.run(&format!("BEGIN; {bulk}"));
    a.run(update);
    b.fails("COMMIT", Conflict);
    assert_eq!(b.text(query), "7");
}

#[test]
fn a_new_constraint_and_a_row_that_breaks_it_do_not_both_commit() {
    let (alter, insert) =
        ("ALTER TABLE account ADD CHECK (cents >= 0)", "INSERT INTO account VALUES (3, 'cy', -1)");
    second_loses(alter, insert, "SELECT min(cents) FROM account", "50");
    second_loses(insert, alter, "SELECT min(cents) FROM account", "-1");
}

#[test]
fn dropping_or_truncating_discards_no_row_that_it_did_not_see() {
    for discard in ["TRUNCATE card", "CREATE TABLE copy AS SELECT * FROM card; DROP TABLE card"] {
        second_loses("INSERT INTO card VALUES (7, 1)", discard, "SELECT id FROM card", "7");
    }
}

#[test]
fn a_transaction_keeps_its_schema() {
    with_two(|a, b, maintain| {
        b.run("ALTER TABLE account DROP COLUMN cents; DROP TABLE card; COMMIT");
        maintain();
        assert_eq!(a.text("SELECT sum(cents), (SELECT count(*) FROM card) FROM account"), "100,0");
    });
}

#[test]
fn a_violation_names_its_cause_and_leaves_the_transaction_usable() {
    with_two(|a, _, _| {
        a.run("INSERT INTO card VALUES (1, 1)");
        let error = a.fails("INSERT INTO card VALUES (2, 2), (3, 99)", Constraint);
        assert_has(&error.to_string(), &["card_account_fkey", "\"card\"", "99"]);
        a.run("COMMIT");
        assert_eq!(a.text("SELECT id FROM card"), "1");
    });
}
