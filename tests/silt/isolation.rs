//! What two transactions can and cannot see of each other, at each level.

use siltdb::ErrorKind::{Conflict, Constraint, NotFound};
use siltdb::blocking::{Connection, Database};
use tempfile::TempDir;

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

const LEVELS: [&str; 3] = ["SERIALIZABLE", "REPEATABLE READ", "READ COMMITTED"];

/// Asserts at which of the [`LEVELS`] `story` sees its anomaly. It gets two open transactions: of one
/// handle, and of two, as two processes have.
#[track_caller]
fn is_possible(at_levels: [bool; 3], story: impl Fn(&Connection, &Connection) -> bool) {
    for (level, expected) in LEVELS.into_iter().zip(at_levels) {
        for (shares_handle, short_path) in [(true, true), (true, false), (false, true)] {
            let folder = TempDir::new().unwrap();
            let open =
                || Database::builder().set("short_path", short_path).open(folder.path()).unwrap();
            let first = open();
            first.connect().run(SCHEMA);
            let (a, b) =
                (first.connect(), if shares_handle { first.connect() } else { open().connect() });
            a.run(&format!("BEGIN ISOLATION LEVEL {level}"));
            b.run(&format!("BEGIN ISOLATION LEVEL {level}"));
            assert_eq!(story(&a, &b), expected, "{level}");
        }
    }
}

/// Says whether `script` and the commit went through. The only error allowed is a conflict.
#[track_caller]
fn commits(connection: &Connection, script: &str) -> bool {
    connection.run(script);
    let outcome = connection.execute("COMMIT", &[]);
    outcome.inspect_err(|error| assert_eq!(error.kind(), Conflict, "{error}")).is_ok()
}

const FIRST: &str = "SELECT cents FROM account WHERE id = 1";

#[test]
fn dirty_read() {
    is_possible([false, false, false], |a, b| {
        a.run("UPDATE account SET cents = 0");
        b.number(FIRST) == 0
    });
}

#[test]
fn non_repeatable_read() {
    is_possible([false, false, true], |a, b| {
        let before = a.number(FIRST);
        assert!(commits(b, "UPDATE account SET cents = 0"));
        a.number(FIRST) != before
    });
}

#[test]
fn read_skew() {
    is_possible([false, false, true], |a, b| {
        let first = a.number(FIRST);
        assert!(commits(b, "UPDATE account SET cents = CASE id WHEN 1 THEN 10 ELSE 90 END"));
        first + a.number("SELECT cents FROM account WHERE id = 2") != 100
    });
}

#[test]
fn phantom() {
    is_possible([false, false, true], |a, b| {
        let count = || a.number("SELECT count(*) FROM account WHERE owner >= 'b'");
        let before = count();
        assert!(commits(b, "INSERT INTO account VALUES (3, 'cy', 0)"));
        count() != before
    });
}

#[test]
fn lost_update_within_a_statement() {
    is_possible([false, false, false], |a, b| {
        let add = "UPDATE account SET cents = cents + 1 WHERE id = 1";
        let committed = [a, b].into_iter().filter(|connection| commits(connection, add)).count();
        a.number(FIRST) != 50 + committed as i64
    });
}

#[test]
fn lost_update_between_a_read_and_a_write() {
    is_possible([false, false, true], |a, b| {
        let add = |connection: &Connection| {
            format!("UPDATE account SET cents = {} WHERE id = 1", connection.number(FIRST) + 1)
        };
        let (by_a, by_b) = (add(a), add(b));
        commits(a, &by_a) && commits(b, &by_b)
    });
}

#[test]
fn write_skew() {
    is_possible([false, true, true], |a, b| {
        assert_eq!(
            [a, b].map(|each| each.number("SELECT sum(cents) FROM account WHERE id IN (1, 2)")),
            [100; 2]
        );
        let withdraw = |id: i32| format!("UPDATE account SET cents = cents - 100 WHERE id = {id}");
        commits(a, &withdraw(1)) && commits(b, &withdraw(2))
    });
}

#[test]
fn write_skew_by_rows_that_were_not_there() {
    for search in ["account = 1", "id BETWEEN 5 AND 9", "id + account > 0"] {
        is_possible([false, true, true], |a, b| {
            assert_eq!(
                [a, b]
                    .map(|each| each.number(&format!("SELECT count(*) FROM card WHERE {search}"))),
                [0; 2]
            );
            commits(a, "INSERT INTO card VALUES (7, 1)")
                && commits(b, "INSERT INTO card VALUES (8, 1)")
        });
    }
}

/// Each of the first two alone could be put in order. The reader's snapshot closes the cycle.
#[test]
fn read_only_anomaly() {
    is_possible([false, true, true], |a, b| {
        assert_eq!(a.number("SELECT sum(cents) FROM account"), 100);
        assert!(commits(b, "UPDATE account SET cents = 70 WHERE id = 2"));
        assert_eq!(b.text("SELECT cents FROM account ORDER BY id"), "50 70");
        commits(a, "UPDATE account SET cents = -61 WHERE id = 1")
    });
}

/// After each of `reads`, `unrelated` lets the reader commit a write and `related` does not.
#[track_caller]
fn conflicts_only_with(related: &str, unrelated: &str, reads: &[&str]) {
    for (read, short_path) in reads.iter().flat_map(|read| [(read, true), (read, false)]) {
        for (change, is_harmless) in [(related, false), (unrelated, true)] {
            with_two(|a, b, maintain| {
                a.run(&format!("SET short_path = {short_path}"));
                a.execute_batch(read).ok();
                assert!(commits(b, change));
                maintain();
                assert_eq!(
                    commits(a, "INSERT INTO card VALUES (1, NULL)"),
                    is_harmless,
                    "{read}; {change}"
                );
            });
        }
    }
}

#[test]
fn a_serializable_transaction_conflicts_only_over_what_it_read() {
    let (on_ann, on_bob) =
        ("UPDATE account SET cents = 0 WHERE id = 1", "UPDATE account SET cents = 0 WHERE id = 2");
    let reads_of_ann = [
        FIRST,
        "SELECT cents FROM account WHERE owner = 'ann'",
        "SELECT cents FROM account WHERE owner < 'b' ORDER BY id LIMIT 1",
        "SELECT max(cents) FROM account WHERE id <= 1",
        "INSERT INTO account VALUES (9, 'ann', 0) ON CONFLICT DO NOTHING",
    ];
    conflicts_only_with(on_ann, on_bob, &reads_of_ann);
    conflicts_only_with(
        "DELETE FROM account WHERE id = 1",
        "DELETE FROM account WHERE id = 2",
        &reads_of_ann,
    );
    let rename = |name: &str| format!("UPDATE account SET owner = '{name}' WHERE id = 2");
    conflicts_only_with(
        &rename("al"),
        &rename("cy"),
        &["SELECT count(*) FROM account WHERE owner < 'b'"],
    );
    let all = ["SELECT count(*) FROM account", "INSERT INTO account VALUES (9, 'bob', 0)"];
    conflicts_only_with(on_bob, "INSERT INTO card VALUES (2, NULL)", &all);
    conflicts_only_with(
        "ALTER TABLE account DROP COLUMN cents",
        "CREATE TABLE other (n INTEGER)",
        &[FIRST],
    );
}

#[test]
fn a_constraint_that_held_counts_as_read_though_its_write_is_gone() {
    let undone = |sql: &str| format!("SAVEPOINT s; {sql}; ROLLBACK TO s");
    let add = |id: i32, owner: &str| format!("INSERT INTO account VALUES ({id}, '{owner}', 0)");
    conflicts_only_with(&add(4, "cy"), &add(4, "di"), &[&undone(&add(3, "cy"))]);
    conflicts_only_with(&add(3, "di"), &add(4, "di"), &[&undone(&add(3, "cy"))]);
    let overwritten = format!("{}; DELETE FROM account WHERE id = 3", add(3, "cy"));
    conflicts_only_with(&add(4, "cy"), &add(4, "di"), &[&overwritten]);
    conflicts_only_with(
        "INSERT INTO card VALUES (5, 2)",
        "INSERT INTO card VALUES (5, 1)",
        &[&undone("DELETE FROM account WHERE id = 2")],
    );
    conflicts_only_with(
        "DELETE FROM account WHERE id = 2",
        "UPDATE account SET cents = 0 WHERE id = 2",
        &[&undone("INSERT INTO card VALUES (5, 2)"), "INSERT INTO card VALUES (5, 2)"],
    );
}

#[test]
fn a_cascade_conflicts_with_a_child_that_it_missed() {
    let database = database(
        "CREATE TABLE cart (id INTEGER PRIMARY KEY); INSERT INTO cart VALUES (1);
         CREATE TABLE item (id INTEGER PRIMARY KEY, cart INTEGER REFERENCES cart ON DELETE CASCADE)",
    );
    let (a, b) = (database.connect(), database.connect());
    a.run("BEGIN; DELETE FROM cart WHERE id = 1");
    b.run("INSERT INTO item VALUES (1, 1)");
    assert!(!commits(&a, "INSERT INTO cart VALUES (1)"));
}

#[test]
fn definitions_that_were_read_must_be_unchanged() {
    let looks = ["SELECT * FROM information_schema.tables", "SHOW TABLES", "SELECT * FROM other"];
    conflicts_only_with(
        "CREATE TABLE other (n INTEGER)",
        "DELETE FROM account WHERE id = 2",
        &looks,
    );

    let database = database("CREATE TABLE t (n INTEGER); CREATE VIEW most AS SELECT 1 AS n");
    let (a, b) = (database.connect(), database.connect());
    a.run("SELECT n FROM most; BEGIN; SELECT n FROM most");
    b.run("CREATE OR REPLACE VIEW most AS SELECT 0 AS n");
    assert!(!commits(&a, "INSERT INTO t VALUES (1)"));
}

#[test]
fn a_transaction_that_only_reads_never_fails() {
    with_two(|a, b, _| {
        assert_eq!(a.number("SELECT sum(cents) FROM account"), 100);
        assert!(commits(b, "DELETE FROM account"));
        assert!(commits(a, "UPDATE account SET cents = 0 WHERE id = 9"));
    });
}

#[test]
fn more_reads_than_are_listed_one_by_one_still_count() {
    let database = database("CREATE TABLE t (id BIGINT PRIMARY KEY)");
    let (a, b) = (database.connect(), database.connect());
    let keys = siltdb::arrow::array::Int64Array::from_iter_values((0..140_000).map(|n| 2 * n));
    let keys =
        siltdb::arrow::array::RecordBatch::try_from_iter([("id", std::sync::Arc::new(keys) as _)])
            .unwrap();
    for (id, is_harmless) in [(-1, true), (4000, false)] {
        a.run("BEGIN");
        assert_eq!(a.delete("t", keys.clone()).unwrap(), 0);
        b.run(&format!("INSERT INTO t VALUES ({id})"));
        assert_eq!(commits(&a, "INSERT INTO t VALUES (-5)"), is_harmless);
    }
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
