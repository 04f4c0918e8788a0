//! The turn to write: who takes it, who waits, and for how long.

use std::time::Duration;

use siltdb::ErrorKind::{Busy, Cancelled, Conflict, NotFound};
use siltdb::blocking::{Connection, Database};
use tempfile::TempDir;

use crate::library::Sql;
use crate::program::assert_has;

const ADD: &str = "UPDATE t SET n = n + 1 WHERE id = 1";
const READ: &str = "SELECT n FROM t WHERE id = 1";
const READ_COMMITTED: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

/// Runs `story` with a way to connect: to one handle, and then to a new handle each time, which is
/// what another process has.
fn with_handles(busy_timeout: &str, story: impl Fn(&(dyn Fn() -> Connection + Sync))) {
    for shares_handle in [true, false] {
        let folder = TempDir::new().unwrap();
        let open =
            || Database::builder().set("busy_timeout", busy_timeout).open(folder.path()).unwrap();
        let first = open();
        first
            .connect()
            .run("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO t VALUES (1, 0)");
        story(&|| if shares_handle { first.connect() } else { open().connect() });
    }
}

#[test]
fn a_wait_that_times_out_names_the_holder_and_changes_nothing() {
    let locked = format!("{READ} FOR UPDATE");
    for takes_turn in
        ["BEGIN IMMEDIATE".into(), format!("{READ_COMMITTED}; {ADD}"), format!("BEGIN; {locked}")]
    {
        with_handles("10ms", |connect| {
            let (holder, other) = (connect(), connect());
            holder.run(&takes_turn);
            for waits in [ADD, "BEGIN EXCLUSIVE", "CREATE TABLE u (n INTEGER)", &locked] {
                let error = other.fails(waits, Busy);
                assert_has(
                    &error.to_string(),
                    &[&format!("this process ({})", std::process::id()), "busy_timeout"],
                );
                assert!(!other.in_transaction());
            }
            other.fails("UPDATE nosuch SET n = 1", NotFound);
            other.run(READ_COMMITTED);
            other.fails("UPDATE t SET nosuch = 1", NotFound);
            other.fails(ADD, Busy);
            other.fails("INSERT INTO t SELECT i, 0 FROM generate_series(5, 9000) s(i)", Busy);
            assert_eq!(other.text("SELECT * FROM t"), "1,0");
            other.run("COMMIT; BEGIN; INSERT INTO t VALUES (2, 2)");
            other.fails("COMMIT", Busy);
            holder.run("ROLLBACK");
            other.run("COMMIT");
            assert_eq!(holder.text("SELECT * FROM t ORDER BY id"), "1,0 2,2");
        });
    }
}

#[test]
fn nowait_a_timeout_and_a_cancel_each_end_a_wait() {
    with_handles("1 hour", |connect| {
        let (holder, other) = (connect(), connect());
        holder.run("BEGIN IMMEDIATE");
        other.fails("SELECT * FROM t FOR UPDATE NOWAIT", Busy);
        let cancel = other.cancel_handle();
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| other.fails(ADD, Cancelled));
            while !waiter.is_finished() {
                std::thread::sleep(Duration::from_millis(20));
                cancel.cancel();
            }
        });
        other.run("SET statement_timeout = '30ms'");
        other.fails("BEGIN IMMEDIATE", Cancelled);
        // Those who gave up have left the queue.
        drop(holder);
        other.run("RESET statement_timeout; SELECT * FROM t FOR UPDATE NOWAIT");
    });
}

#[test]
fn a_first_write_that_fails_keeps_no_turn() {
    with_handles("10ms", |connect| {
        let (a, b) = (connect(), connect());
        a.run(READ_COMMITTED);
        assert!(a.execute("UPDATE t SET n = 1 / n WHERE id = 1", &[]).is_err());
        b.run(ADD);
        a.run(&format!("{ADD}; COMMIT"));
        assert_eq!(b.number(READ), 2);
    });
}

#[test]
fn writers_on_one_row_queue_and_none_conflicts() {
    let large = "UPDATE t SET n = n + 1 WHERE id IN (SELECT i FROM generate_series(1, 50000) s(i))";
    let scripts = [
        format!("{READ_COMMITTED}; {ADD}; COMMIT"),
        format!("{READ_COMMITTED}; {large}; COMMIT"),
        format!("{READ_COMMITTED}; {READ} FOR UPDATE SKIP LOCKED; {ADD}; COMMIT"),
        format!("BEGIN IMMEDIATE; {ADD}; COMMIT"),
        ADD.into(),
    ];
    with_handles("1 minute", |connect| {
        std::thread::scope(|scope| {
            for script in &scripts {
                scope.spawn(move || {
                    let connection = connect();
                    (0..20).for_each(|_| connection.run(script));
                });
            }
        });
        assert_eq!(connect().number(READ), 100);
    });
}

#[test]
fn only_one_of_those_who_take_the_turn_books_a_room() {
    let book = "INSERT INTO t SELECT ?, 7 WHERE NOT EXISTS (SELECT FROM t WHERE n = 7)";
    with_handles("1 minute", |connect| {
        std::thread::scope(|scope| {
            for (id, begin) in (2..8).zip(["BEGIN IMMEDIATE", READ_COMMITTED].into_iter().cycle()) {
                scope.spawn(move || {
                    let connection = connect();
                    connection.run(begin);
                    connection.execute(book, siltdb::params![id]).unwrap();
                    connection.run("COMMIT");
                });
            }
        });
        assert_eq!(connect().number("SELECT count(*) FROM t WHERE n = 7"), 1);
    });
}

#[test]
fn for_update_under_an_older_snapshot_conflicts_at_once() {
    for level in ["SERIALIZABLE", "REPEATABLE READ"] {
        with_handles("10ms", |connect| {
            let (a, b) = (connect(), connect());
            a.run(&format!("BEGIN ISOLATION LEVEL {level}"));
            b.run(ADD);
            assert_eq!(a.text("SELECT n FROM t WHERE id = 2 FOR UPDATE"), "");
            a.fails(&format!("{READ} FOR UPDATE"), Conflict);
            assert!(!a.in_transaction());
            b.run(ADD);
        });
    }
}

#[test]
fn a_loop_that_retries_takes_the_turn_after_three_conflicts() {
    with_handles("10ms", |connect| {
        let (a, b) = (connect(), connect());
        let conflict = || {
            a.run(&format!("BEGIN; {ADD}"));
            b.run(ADD);
            a.fails("COMMIT", Conflict);
        };
        (0..3).for_each(|_| conflict());
        a.run(&format!("BEGIN; {ADD}"));
        b.fails(ADD, Busy);
        a.run("COMMIT");
        conflict();
        assert_eq!(a.number(READ), 5);
    });
}

#[test]
fn read_committed_binds_again_after_a_change_of_schema() {
    with_handles("1 minute", |connect| {
        let (a, b) = (connect(), connect());
        a.run(&format!("{READ_COMMITTED}; SAVEPOINT start; {READ}"));
        b.run("BEGIN IMMEDIATE; ALTER TABLE t ADD COLUMN note TEXT DEFAULT 'new'");
        std::thread::scope(|scope| {
            scope.spawn(|| assert_eq!(a.text(&format!("{ADD} RETURNING *")), "1,1,new"));
            std::thread::sleep(Duration::from_millis(50));
            b.run("COMMIT");
        });
        a.run("ROLLBACK TO start; INSERT INTO t VALUES (2, 2); COMMIT");
        assert_eq!(b.text("SELECT * FROM t ORDER BY id"), "1,0,new 2,2,new");
    });
}

#[test]
fn closing_gives_up_the_turn() {
    let folder = TempDir::new().unwrap();
    let [first, second] = [(); 2].map(|()| Database::open(folder.path()).unwrap());
    let (holder, other) = (first.connect(), second.connect());
    other.run("CREATE TABLE t (id INTEGER PRIMARY KEY)");
    holder.run("BEGIN IMMEDIATE; INSERT INTO t VALUES (1)");
    first.close().unwrap();
    other.run("INSERT INTO t VALUES (2)");
    holder.fails("COMMIT", Cancelled);
    assert_eq!(other.text("TABLE t"), "2");
}

#[test]
fn an_insert_that_the_search_path_has_made_invalid_does_not_wait_for_the_turn() {
    with_handles("10ms", |connect| {
        let (holder, other) = (connect(), connect());
        other.run("CREATE SCHEMA elsewhere");
        let insert = other.prepare("INSERT INTO t VALUES (2, 2)").unwrap();
        insert.execute(&[]).unwrap();
        holder.run("BEGIN IMMEDIATE");
        other.run("SET search_path = elsewhere");
        assert_eq!(insert.execute(&[]).unwrap_err().kind(), NotFound);
    });
}
