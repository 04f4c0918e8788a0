//! The shell on `s3://`, against a real server.

use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use siltdb::blocking::Database;
use siltdb::params;
use tempfile::TempDir;

use super::server::{KEY, Quirk, READER, SECRET, Server};
use super::{Shell, ledger, run_with, silt, text};
use crate::library::{read_only, setting};
use crate::program::assert_has;

pub const DB: &str = "s3://bucket/db";

pub(super) fn shell(server: &Server) -> Shell {
    Shell::start(server.silt(), DB, &[ledger::SMALL])
}

#[track_caller]
pub fn assert_verifies(server: &Server, db: &str) {
    let ran = run_with(server.silt(), &["verify", db]);
    assert_eq!((&*ran.out, &*ran.err), ("ok\n", ""));
}

fn signal(process: u32, name: &str) {
    let kill = format!("kill -{name} {process}");
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

#[test]
fn a_paused_writer_is_fenced_and_no_acknowledged_row_is_lost() {
    let (server, mut rng) = (Server::start(), fastrand::Rng::with_seed(2));
    let mut first = shell(&server);
    first.run("CREATE TABLE t (id BIGINT PRIMARY KEY)");
    first.quit();
    let insert = |id: u64| format!("INSERT INTO t VALUES ({id})");
    let mut acknowledged = Vec::new();
    for base in (1..=setting("SILT_TAKEOVERS", 2)).map(|round| round * 10_000) {
        let mut paused = shell(&server);
        paused.run(&insert(base));
        let (process, talk) = (paused.process.id(), &mut paused.talk);
        let (acks, stored) = std::thread::scope(|scope| {
            let ids = base + 1..base + 5000;
            let writing =
                scope.spawn(move || ids.take_while(|&id| talk.say(&insert(id)).is_some()).last());
            std::thread::sleep(Duration::from_millis(rng.u64(..300)));
            signal(process, "STOP");
            let mut second = shell(&server);
            let ran = [insert(base + 9000), "VACUUM".into(), insert(base + 9001), "VACUUM".into()];
            let ran = second.talk.say(&ran.join(";"));
            let stored =
                second.talk.say(&format!("SELECT max(id) FROM t WHERE id < {}", base + 9000));
            signal(process, "CONT");
            let Some((_, stored)) = ran.zip(stored) else { panic!("{}", second.errors()) };
            second.quit();
            (writing.join().unwrap().unwrap_or(base), stored[0].parse::<u64>().unwrap())
        });
        assert!(acks <= stored, "row {acks} was acknowledged after the takeover");
        assert_has(&paused.errors(), &["another writer has taken over"]);
        acknowledged
            .extend((base..=stored).chain([base + 9000, base + 9001]).map(|id| id.to_string()));
        assert_eq!(shell(&server).run("SELECT id FROM t ORDER BY id"), acknowledged);
    }
    assert_verifies(&server, DB);
    println!("{} rows", acknowledged.len());
}

#[test]
fn a_reader_is_at_most_two_seconds_behind_and_keeps_its_snapshot() {
    let server = Server::start();
    let (mut writer, mut reader) = (shell(&server), shell(&server));
    writer.run(ledger::SCHEMA);
    assert_eq!(ledger::write(&mut writer.talk, 0, 14), 14);
    std::thread::sleep(Duration::from_secs(2));
    reader.run("BEGIN");
    assert_eq!(ledger::write(&mut writer.talk, 14, 18), 18);
    writer.run("VACUUM");
    assert_eq!(ledger::check(|sql| reader.run(sql)), 14);
    reader.run("COMMIT");
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(ledger::read_in(&mut reader), 18);

    reader.quit();
    writer.run("DROP TABLE this; DROP TABLE that; DROP TABLE progress; VACUUM");
    writer.quit();
    let left = server.list("db");
    assert!(left.len() == 3 && left.iter().any(|key| key.ends_with(".manifest")), "{left:?}");
}

#[test]
fn backups_go_to_s3_within_it_and_back() {
    let (server, folder) = (Server::start(), TempDir::new().unwrap());
    let (source, restored) = (folder.path().join("source"), folder.path().join("restored"));
    let mut writer = Shell::start(silt(), text(&source), &[ledger::SMALL]);
    writer.run(ledger::SCHEMA);
    ledger::write(&mut writer.talk, 0, 14);
    let backup = |from, to| {
        let ran = run_with(server.silt(), &["backup", from, to]);
        assert_eq!((ran.status, &*ran.err), (0, ""));
    };
    backup(text(&source), DB);
    let mut writer = shell(&server);
    assert_eq!(ledger::write(&mut writer.talk, 14, 16), 16);
    backup(DB, "s3://bucket/copy");
    backup("s3://bucket/copy", text(&restored));
    assert_eq!(ledger::read(read_only(&restored).unwrap().connect()), 16);
    // A backup is only a reader.
    assert_eq!(ledger::write(&mut writer.talk, 16, 17), 17);
}

#[test]
fn a_large_file_goes_up_in_parts() {
    let server = Server::start();
    let open = || Database::builder().object_store(Arc::new(server.client())).open("db").unwrap();
    let value: Vec<u8> = (0..=250).collect::<Vec<_>>().repeat(36_000);
    let connection = open().connect();
    connection.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, b BYTEA)", &[]).unwrap();
    connection.execute("INSERT INTO t VALUES (1, ?)", params![value.clone()]).unwrap();
    drop(connection);
    let row = open().connect().query_row("SELECT b FROM t WHERE id = 1", &[]).unwrap();
    assert!(row.get::<Vec<u8>>(0).unwrap() == value);
}

#[test]
fn a_store_that_ignores_create_only_is_refused_before_any_commit() {
    let server = Server::with(Quirk::IgnoresCreateOnly);
    let ran = run_with(server.silt(), &[DB, "-c", "CREATE TABLE t (a INTEGER)"]);
    assert_has(&ran.err, &[DB, "lacks create-only puts"]);
    assert_eq!(server.list("db"), ["db/SILT"]);
}

#[test]
fn refused_requests_are_tried_again() {
    let server = Server::with(Quirk::Throttles);
    shell(&server).run("CREATE TABLE t (a INTEGER PRIMARY KEY); INSERT INTO t VALUES (7)");
    assert_eq!(shell(&server).run("SELECT a FROM t WHERE a = 7"), ["7"]);
}

#[test]
fn credentials_that_only_read_are_enough_to_read() {
    let server = Server::with(Quirk::None);
    let mut writer = shell(&server);
    writer.run("CREATE TABLE t (a INTEGER PRIMARY KEY); INSERT INTO t VALUES (7); FLUSH");
    let reader = || {
        let mut command = server.silt();
        command.env("AWS_ACCESS_KEY_ID", READER);
        Shell::start(command, DB, &[])
    };
    // With no pin, its files may go. That is an error, and a new shell can read again.
    let mut unpinned = reader();
    unpinned.run("BEGIN");
    writer.run("INSERT INTO t VALUES (7), (8); VACUUM");
    assert_eq!(unpinned.talk.say("SELECT a FROM t"), None);
    assert_has(&unpinned.errors(), &["is missing", "try again"]);
    assert_eq!(reader().run("SELECT a FROM t ORDER BY a"), ["7", "8"]);
}

#[test]
fn without_credentials_nobody_is_asked_for_any() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let mut command = silt();
    command.env("AWS_ENDPOINT_URL", &endpoint).env("AWS_METADATA_ENDPOINT", &endpoint);
    let ran = run_with(command, &[DB, "-c", "SELECT 1"]);
    assert_has(&ran.err, &["no credentials", "AWS_ACCESS_KEY_ID"]);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn secrets_appear_in_no_log_error_or_setting() {
    const TOKEN: &str = "token-of-the-tests";
    let (server, quoting) = (Server::with(Quirk::None), Server::with(Quirk::QuotesRequests));
    let with_password = server.endpoint.replace("//", &format!("//user:{SECRET}@"));
    let (with_space, bad_port) = (format!("{} ", server.endpoint), format!("{}x", server.endpoint));
    let (in_url, broken_token) = (format!("s3://{KEY}:{SECRET}@bucket/db"), format!("{TOKEN}\n"));
    let script = "CREATE TABLE t (a INTEGER); SELECT * FROM silt.settings";
    let cases = [
        (DB, script, ("AWS_ENDPOINT_URL", &server.endpoint), "durability"),
        (DB, script, ("AWS_ENDPOINT_URL", &quoting.endpoint), "you sent"),
        (
            ":memory:",
            "FROM 's3://bucket/a.csv'",
            ("AWS_ENDPOINT_URL", &quoting.endpoint),
            "error: ",
        ),
        (
            ":memory:",
            "COPY (SELECT 1) TO 's3://bucket/a.csv'",
            ("AWS_ENDPOINT_URL", &quoting.endpoint),
            "you sent",
        ),
        (DB, script, ("AWS_ENDPOINT_URL", &with_password), "holds a password"),
        (DB, script, ("AWS_ENDPOINT_URL_S3", &with_password), "holds a password"),
        (DB, script, ("AWS_ENDPOINT_URL_S3", &with_space), "AWS_ENDPOINT_URL_S3 is malformed"),
        (DB, script, ("AWS_ENDPOINT_URL", &bad_port), "AWS_ENDPOINT_URL is malformed"),
        (DB, script, ("AWS_SESSION_TOKEN", &broken_token), "malformed"),
        (&in_url, script, ("AWS_ENDPOINT_URL", &server.endpoint), "AWS_* variables"),
    ];
    for (db, sql, (name, value), expected) in cases {
        let mut command = server.silt();
        command.env("SILT_LOG", "trace").env("AWS_SESSION_TOKEN", TOKEN).env(name, value);
        let ran = run_with(command, &[db, "-c", sql]);
        let said = ran.out + &ran.err;
        assert_has(&said, &[expected]);
        assert!(![SECRET, TOKEN, KEY].iter().any(|secret| said.contains(secret)), "{said}");
    }
    let builder = Database::builder().object_store(Arc::new(server.client()));
    assert!(!format!("{builder:?} {:?}", builder.clone().open("db").unwrap()).contains(SECRET));
}

#[test]
fn a_buffered_commit_is_stored_with_no_further_call() {
    let server = Server::start();
    let mut writer = Shell::start(server.silt(), DB, &["durability=buffered"]);
    writer.run("CREATE TABLE t (a INTEGER PRIMARY KEY)");
    let segments = || server.list("db").iter().filter(|key| key.ends_with(".log")).count();
    let before = segments();
    writer.run("INSERT INTO t VALUES (7)");
    let stored = (0..1000).any(|_| {
        std::thread::sleep(Duration::from_millis(20));
        segments() > before
    });
    drop(writer);
    assert!(stored);
    assert_eq!(shell(&server).run("SELECT a FROM t WHERE a = 7"), ["7"]);
}
