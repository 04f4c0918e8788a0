//! Queries through `silt worker` processes on loopback, and what a worker refuses.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use siltdb::ErrorKind;
use siltdb::blocking::{Connection, Database};

use crate::durability::{rows, text};
use crate::program::{Desk, Ran, assert_has, run};

pub const TOKEN: &str = "SILT_WORKER_TOKEN";
const LISTEN: [&str; 3] = ["worker", "--listen", "127.0.0.1:0"];

/// Rows in the base, in a generation and in the log, with some replaced or deleted in each.
const TABLES: &str = "SET auto_compact = false;
    CREATE TABLE t (id BIGINT PRIMARY KEY, kind INTEGER, n BIGINT, note TEXT)
      WITH (shard_by = 'bucket(4, id)');
    CREATE TABLE kinds (kind INTEGER PRIMARY KEY, name TEXT);
    INSERT INTO kinds VALUES (0, 'none'), (1, 'one'), (2, 'two');
    INSERT INTO t SELECT i, i % 3, i, 'note ' || i FROM generate_series(1, 60) s(i); COMPACT;
    UPDATE t SET n = n + 100 WHERE id <= 20; DELETE FROM t WHERE id > 55; FLUSH t;
    UPDATE t SET n = n + 1000 WHERE id <= 10; DELETE FROM t WHERE id > 50";
const SUM: &str = "SELECT sum(n) FROM t";
const TOTAL: &str = "13275";

/// A connection takes its token from the environment, which a test cannot safely change. So unless
/// this process has one, this runs the test `name` in a process that does, and returns true.
pub fn ran_with_token(name: &str) -> bool {
    if std::env::var(TOKEN).is_ok_and(|token| !token.is_empty()) {
        return false;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", name]).env(TOKEN, uuid::Uuid::new_v4().to_string());
    let ran = run(command, b"");
    assert!(ran.out.contains("ok. 1 passed"), "{}{}", ran.out, ran.err);
    true
}

/// A running worker, which is killed when it is dropped.
pub struct Worker {
    pub address: String,
    process: Child,
}

impl Worker {
    /// On a free port of loopback. Its token is this process's.
    pub fn start() -> Self {
        Self::spawn(Command::new(env!("CARGO_BIN_EXE_silt")).args(LISTEN))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let process = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut worker, mut line) = (Self { address: String::new(), process }, String::new());
        BufReader::new(worker.process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let Some(address) = line.trim_end().strip_prefix("listening on ") else {
            panic!("the worker began with {line:?}")
        };
        worker.address = address.to_owned();
        worker
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// Two connections to one database: the first works alone, and the second through `workers`.
fn connect(desk: &Desk, workers: &[Worker]) -> (Connection, Connection) {
    let db = Database::open(desk.path("db")).unwrap();
    let (alone, spread) = (db.connect(), db.connect());
    alone.execute_batch(TABLES).unwrap();
    use_workers(&spread, workers);
    (alone, spread)
}

fn use_workers(connection: &Connection, workers: &[Worker]) {
    let addresses: Vec<_> = workers.iter().map(|worker| worker.address.as_str()).collect();
    connection.execute_batch(&format!("SET workers = '{}'", addresses.join(","))).unwrap();
}

#[track_caller]
fn assert_has_stages(connection: &Connection, query: &str) {
    assert_has(&rows(connection, &format!("EXPLAIN {query}")).unwrap().join("\n"), &["Stage"]);
}

#[track_caller]
fn assert_same(alone: &Connection, spread: &Connection, query: &str) {
    assert_has_stages(spread, query);
    let expected = rows(alone, query).unwrap();
    assert!(!expected.is_empty(), "{query}");
    assert_eq!(rows(spread, query).unwrap(), expected, "{query}");
}

/// Runs [`SUM`] in a shell that has `token` and uses `worker`.
fn sum_through(desk: &Desk, db: &str, worker: &Worker, token: Option<&str>) -> Ran {
    let script = format!("SET workers = '{}'; {SUM}", worker.address);
    let mut shell = desk.command(&[db, "--format", "csv", "-c", ".headers off", "-c", &script]);
    shell.env_remove(TOKEN).envs(token.map(|token| (TOKEN, token)));
    run(shell, b"")
}

#[track_caller]
fn assert_refused(ran: &Ran, parts: &[&str]) {
    assert!(ran.status != 0 && ran.out.trim().is_empty(), "{ran:?}");
    assert_has(&ran.err.to_lowercase(), parts);
}

#[test]
fn workers_give_the_same_answers_with_unflushed_rows() {
    if ran_with_token("workers::workers_give_the_same_answers_with_unflushed_rows") {
        return;
    }
    let (desk, workers) = (Desk::new(), [Worker::start(), Worker::start()]);
    let (alone, spread) = connect(&desk, &workers);
    assert_eq!(rows(&spread, SUM).unwrap(), [TOTAL]);
    for query in [
        "SELECT * FROM t ORDER BY id",
        "SELECT id FROM t WHERE n > 30 ORDER BY n DESC LIMIT 7",
        "SELECT name, count(*), sum(n) FROM t JOIN kinds USING (kind) GROUP BY name ORDER BY name",
        "SELECT a.id, b.n FROM t a JOIN t b ON a.n = b.id + 5 ORDER BY a.id",
        "SELECT id FROM t WHERE n > (SELECT avg(n) FROM t) ORDER BY id",
    ] {
        assert_same(&alone, &spread, query);
    }
    // The workers have read the shards by now, and must not answer from what they saw then.
    let changes = "ALTER TABLE t RENAME COLUMN n TO m; DELETE FROM t WHERE kind = 1;
        INSERT INTO t VALUES (99, 2, -1, 'fresh')";
    alone.execute_batch(changes).unwrap();
    assert_same(&alone, &spread, "SELECT id, m, note FROM t ORDER BY id");
}

#[test]
fn workers_read_the_snapshot_of_a_transaction() {
    if ran_with_token("workers::workers_read_the_snapshot_of_a_transaction") {
        return;
    }
    let (desk, workers) = (Desk::new(), [Worker::start(), Worker::start()]);
    let (alone, mut spread) = connect(&desk, &workers);
    let transaction = spread.transaction().unwrap();
    assert_has_stages(&transaction, SUM);
    assert_eq!(rows(&transaction, SUM).unwrap(), [TOTAL]);
    alone.execute_batch("UPDATE t SET n = 1; FLUSH").unwrap();
    assert_eq!(rows(&transaction, SUM).unwrap(), [TOTAL]);
    drop(transaction);
    assert_eq!(rows(&spread, SUM).unwrap(), ["50"]);
}

#[test]
fn our_functions_and_checked_arithmetic_work_on_workers() {
    if ran_with_token("workers::our_functions_and_checked_arithmetic_work_on_workers") {
        return;
    }
    let (desk, workers) = (Desk::new(), [Worker::start(), Worker::start()]);
    let (alone, spread) = connect(&desk, &workers);
    for query in [
        "SELECT id, initcap(note), to_char(DATE '2024-01-31' + kind, 'Mon DD'),
           n::DECIMAL(10,2) / 3 FROM t WHERE substr(note, 6)::INTEGER % 2 = 0 ORDER BY id",
        "SELECT id FROM t WHERE l2_distance(ARRAY[kind, id], ARRAY[0, 20]) < 3 ORDER BY id",
        "SELECT kind, avg(n), string_agg(note, ';' ORDER BY id) FROM t GROUP BY kind ORDER BY kind",
    ] {
        assert_same(&alone, &spread, query);
    }
    // A computed JSON value would arrive as text, so this one stays.
    let json = "SELECT json_build_object('n', json_build_array(n)) ->> 'n' FROM t ORDER BY id";
    assert_eq!(rows(&spread, json).unwrap(), rows(&alone, json).unwrap());
    for (expression, message) in [
        ("n * 9223372036854775807", "out of range for type BIGINT"),
        ("n / kind", "division by zero"),
    ] {
        let query = format!("SELECT kind, max({expression}) FROM t GROUP BY kind");
        assert_has_stages(&spread, &query);
        let error = rows(&spread, &query).unwrap_err();
        assert_has(&error.to_string(), &[message]);
        assert_eq!(error.kind(), ErrorKind::InvalidValue);
    }
    assert_eq!(rows(&spread, SUM).unwrap(), [TOTAL]);
}

/// Each query would run for hours, and is started once for each core. So the last one can finish
/// only if the work has let go of a thread, here and on the worker.
#[test]
fn a_timeout_ends_the_work_of_every_stage() {
    if ran_with_token("workers::a_timeout_ends_the_work_of_every_stage") {
        return;
    }
    let (desk, workers) = (Desk::new(), [Worker::start()]);
    let (alone, spread) = connect(&desk, &workers);
    let big = "CREATE TABLE big (k BIGINT PRIMARY KEY) WITH (shard_by = 'bucket(4, k)');
        INSERT INTO big SELECT * FROM generate_series(1, 200000)";
    alone.execute_batch(big).unwrap();
    for query in [
        "SELECT count(*) FROM big a, big b WHERE a.k + b.k = 1",
        "SELECT sum(levenshtein(repeat('a', 2000000), repeat('b', 2000000) || id)) FROM t",
    ] {
        assert_has_stages(&spread, query);
        spread.execute_batch("SET statement_timeout = '1500ms'").unwrap();
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            assert_eq!(rows(&spread, query).unwrap_err().kind(), ErrorKind::Cancelled);
        }
        spread.execute_batch("SET statement_timeout = '1 minute'").unwrap();
        assert_eq!(rows(&spread, SUM).unwrap(), [TOTAL], "the work of this went on: {query}");
    }
}

#[test]
fn a_killed_or_unreachable_worker_is_named() {
    if ran_with_token("workers::a_killed_or_unreachable_worker_is_named") {
        return;
    }
    let (desk, mut workers) = (Desk::new(), vec![Worker::start(), Worker::start()]);
    let (_, spread) = connect(&desk, &workers);
    assert_eq!(rows(&spread, SUM).unwrap(), [TOTAL]);
    let dead = workers.pop().unwrap().address.clone();
    assert_has(&rows(&spread, SUM).unwrap_err().to_string(), &[&dead]);

    // A new process has no connection from before.
    let script = format!("SET workers = '{},{dead}'; {SUM}", workers[0].address);
    let ran = desk.run(&["db", "--format", "csv", "-c", ".headers off", "-c", &script], "");
    assert_refused(&ran, &[&dead]);

    use_workers(&spread, &workers);
    assert_eq!(rows(&spread, SUM).unwrap(), [TOTAL]);
}

#[test]
fn a_worker_with_a_token_serves_only_those_who_have_it() {
    let desk = Desk::new();
    desk.csv("db", TABLES);
    let worker = Worker::spawn(desk.command(&LISTEN).env(TOKEN, "open-sesame"));
    for token in [None, Some("open-barley"), Some("open"), Some("open-sesame-too")] {
        let ran = sum_through(&desk, "db", &worker, token);
        assert_refused(&ran, &["token", &worker.address]);
        assert!(!ran.err.contains("open-"), "{}", ran.err);
    }
    let ran = sum_through(&desk, "db", &worker, Some("open-sesame"));
    assert_eq!((ran.out.trim(), &*ran.err), (TOTAL, ""));
}

#[test]
fn a_worker_reads_only_the_locations_that_it_allows() {
    let desk = Desk::new();
    desk.csv("open/db", TABLES);
    desk.csv("open-not/db", TABLES);
    let mut command = desk.command(&LISTEN);
    let worker = Worker::spawn(command.arg("--allow").arg(desk.path("open")).env(TOKEN, "key"));
    for outside in ["open-not/db", "open/../open-not/db"] {
        assert_refused(
            &sum_through(&desk, text(&desk.path(outside)), &worker, Some("key")),
            &["allow"],
        );
    }
    let ran = sum_through(&desk, text(&desk.path("open/db")), &worker, Some("key"));
    assert_eq!((ran.out.trim(), &*ran.err), (TOTAL, ""));
}

#[test]
fn on_loopback_a_worker_needs_a_token_too() {
    for token in [None, Some("")] {
        let desk = Desk::new();
        let mut command = desk.command(&LISTEN);
        command.env_remove(TOKEN).envs(token.map(|token| (TOKEN, token)));
        let process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut worker, mut line) = (Worker { address: String::new(), process }, String::new());
        BufReader::new(worker.process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "");
        let error = std::io::read_to_string(worker.process.stderr.as_mut().unwrap()).unwrap();
        assert_has(&error, &["error: ", TOKEN]);
    }
}

#[test]
fn beyond_loopback_a_worker_needs_a_token_and_allowed_locations() {
    let desk = Desk::new();
    for (token, allowed, missing) in [
        (None, false, "silt_worker_token"),
        (None, true, "silt_worker_token"),
        (Some(""), true, "silt_worker_token"),
        (Some("open-sesame"), false, "--allow"),
    ] {
        // No machine has this address, which is kept for documentation. So no port opens even if
        // the guard is broken, and the error is then another one.
        let mut command = desk.command(&["worker", "--listen", "192.0.2.1:0"]);
        command.env_remove(TOKEN).envs(token.map(|token| (TOKEN, token)));
        if allowed {
            command.arg("--allow").arg(desk.path(""));
        }
        assert_refused(&run(command, b""), &["error: ", missing]);
    }
}
