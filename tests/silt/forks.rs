//! A child that is forked while its parent has a database open.

use std::io::{BufRead, BufReader, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, Stdio};

use siltdb::ErrorKind::{Busy, InvalidValue};
use siltdb::blocking::Database;
use tempfile::TempDir;

use crate::library::Sql;
use crate::program::assert_has;

const FOLDER: &str = "SILT_TEST_FORK_IN";

/// Runs `child` in a forked process, which then ends at once, and gives its id.
fn fork(child: impl FnOnce()) -> libc::pid_t {
    // SAFETY: the only other threads are the database's, whose state is what the test is about.
    match unsafe { libc::fork() } {
        // SAFETY: it ends the process.
        0 => unsafe { libc::_exit(catch_unwind(AssertUnwindSafe(child)).map_or(1, |()| 0)) },
        id => id,
    }
}

/// The parent's part, in a process that runs no other test. It is killed while it has the turn.
fn parent(folder: &str) {
    let open = || Database::builder().set("busy_timeout", "20ms").open(folder).unwrap();
    let database = open();
    let connection = database.connect();
    connection.run("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1); FLUSH");
    let rows = connection.query("SELECT * FROM generate_series(1, 1000000)", &[]).unwrap();
    connection.run("BEGIN IMMEDIATE; INSERT INTO t VALUES (2)");
    let mut inherited = Some((database, connection, rows));
    let child = fork(|| {
        let (database, connection, mut rows) = inherited.take().unwrap();
        assert_has(
            &connection.fails("COMMIT", InvalidValue).to_string(),
            &["forked", "open it again"],
        );
        database.connect().fails("TABLE t", InvalidValue);
        assert!(rows.next().unwrap().is_err());
        assert!(database.close().is_err());
        drop((connection, rows));
        let own = open().connect();
        assert_eq!(own.text("SELECT sum(id) FROM t, generate_series(1, 100000)"), "100000");
        let error = own.fails("INSERT INTO t VALUES (3)", Busy);
        assert_has(
            &error.to_string(),
            &[&format!("process {}", std::os::unix::process::parent_id())],
        );
    });
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
    let (_database, connection, _rows) = inherited.unwrap();
    connection.run("COMMIT; BEGIN IMMEDIATE; INSERT INTO t VALUES (4)");
    // This child outlives its parent, until the test closes their input.
    let wait = || drop(std::io::stdin().read_to_end(&mut Vec::new()));
    fork(wait);
    println!("\nforked");
    wait();
}

#[test]
fn a_child_cannot_use_close_or_keep_locked_its_parents_handle() {
    if let Ok(folder) = std::env::var(FOLDER) {
        return parent(&folder);
    }
    let folder = TempDir::new().unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let name = "forks::a_child_cannot_use_close_or_keep_locked_its_parents_handle";
    command.args(["--exact", name, "--nocapture"]).env(FOLDER, folder.path());
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let _input = process.stdin.take();
    let has_forked = BufReader::new(process.stdout.take().unwrap())
        .lines()
        .any(|line| line.unwrap() == "forked");
    process.kill().and_then(|()| process.wait()).unwrap();
    assert!(has_forked);
    let connection = Database::open(folder.path()).unwrap().connect();
    connection.run("INSERT INTO t VALUES (5)");
    assert_eq!(connection.text("SELECT id FROM t ORDER BY id"), "1 2 5");
}
