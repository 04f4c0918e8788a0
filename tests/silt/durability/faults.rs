//! S3 behind a proxy that refuses, drops, delays and counts requests.

use std::time::{Duration, Instant};

use super::proxy::{Fate, Proxy};
use super::s3::{DB, assert_verifies, shell};
use super::server::Server;
use super::{Shell, run_with};
use crate::program::assert_has;

const CREATE: &str = "CREATE TABLE t (id BIGINT PRIMARY KEY); INSERT INTO t VALUES (1)";
const IDS: &str = "SELECT id FROM t ORDER BY id";

fn writer(proxy: &Proxy) -> Shell {
    let mut writer = Shell::start(proxy.silt(), DB, &[]);
    writer.run(CREATE);
    writer
}

fn outlasts_eight_seconds_of(fate: Fate) {
    let server = Server::start();
    let proxy = Proxy::before(&server);
    let (mut writer, start) = (writer(&proxy), Instant::now());
    proxy.follow(move |request| match start.elapsed() < Duration::from_secs(8) {
        // A conflict is about a put alone, and the slot is empty all the while.
        true if request.starts_with("PUT") || !matches!(fate, Fate::Refuse(409)) => fate,
        _ => Fate::Pass,
    });
    writer.run("INSERT INTO t VALUES (2); INSERT INTO t VALUES (3); VACUUM");
    writer.quit();
    assert_eq!(shell(&server).run(IDS), ["1", "2", "3"]);
}

#[test]
fn a_writer_outlasts_a_server_that_is_unavailable() {
    outlasts_eight_seconds_of(Fate::Refuse(503));
}

#[test]
fn a_writer_outlasts_conflicts() {
    outlasts_eight_seconds_of(Fate::Refuse(409));
}

#[test]
fn a_writer_outlasts_dropped_requests() {
    outlasts_eight_seconds_of(Fate::DropRequest);
}

#[test]
fn a_writer_outlasts_dropped_replies() {
    outlasts_eight_seconds_of(Fate::DropReply);
}

#[test]
fn a_commit_that_failed_is_settled_once_the_store_is_back() {
    let server = Server::start();
    let proxy = Proxy::before(&server);
    let mut writer = writer(&proxy);
    for statement in ["INSERT INTO t VALUES (2)", "ALTER TABLE t ADD COLUMN n INTEGER DEFAULT 7"] {
        proxy.follow(
            |request| if request.starts_with("PUT") { Fate::Refuse(403) } else { Fate::Pass },
        );
        assert_has(&writer.fail(statement), &["may still take effect"]);
        assert!(!writer.fail("INSERT INTO t (id) VALUES (9)").contains("may still take effect"));
        (0..5).for_each(|_| drop(writer.fail(IDS)));
        proxy.follow(|_| Fate::Pass);
        writer.run("DELETE FROM t WHERE id = 0");
    }
    writer.run("INSERT INTO t VALUES (3, 3); VACUUM");
    assert_eq!(shell(&server).run("SELECT * FROM t ORDER BY id"), ["1,7", "2,7", "3,3"]);
    assert_verifies(&server, DB);
}

#[test]
fn a_timeout_ends_any_wait_for_a_store_that_hangs() {
    let server = Server::start();
    let proxy = Proxy::before(&server);
    writer(&proxy).run("FLUSH");
    let mut reader = Shell::start(proxy.silt(), DB, &[]);
    reader.run("SET statement_timeout = '1s'");

    // The first of these reaches a file, and the others only the manifests or the log.
    proxy.follow(|request| if request.contains("/data/") { Fate::Hang } else { Fate::Pass });
    assert_has(&reader.fail("SELECT sum(id) FROM t"), &["statement_timeout"]);
    proxy.follow(|_| Fate::Hang);
    assert_has(&reader.fail("SELECT * FROM t WHERE id = 1"), &["statement_timeout"]);

    // The writer starts only now, so that none of its background requests is left hanging.
    proxy.follow(|_| Fate::Pass);
    let mut writer = Shell::start(proxy.silt(), DB, &[]);
    writer.run("INSERT INTO t VALUES (2); SET statement_timeout = '1s'");
    let is_commit = |request: &str| request.starts_with("PUT") && request.contains("/log/");
    proxy.follow(move |request| if is_commit(request) { Fate::Hang } else { Fate::Pass });
    let error = writer.fail("INSERT INTO t VALUES (3)");
    assert_has(&error, &["statement_timeout", "may still take effect"]);
    proxy.follow(|_| Fate::Hang);
    for statement in ["INSERT INTO t VALUES (4)", "FLUSH", IDS] {
        assert_has(&writer.fail(statement), &["statement_timeout"]);
    }

    proxy.follow(|_| Fate::Pass);
    writer.run("RESET statement_timeout; INSERT INTO t VALUES (5)");
    assert_eq!(shell(&server).run(IDS), ["1", "2", "3", "5"]);
}

#[test]
#[ignore = "takes 40 s, to outlast the client's usual timeout"]
fn a_file_goes_up_over_a_slow_link() {
    let server = Server::start();
    let proxy = Proxy::before(&server);
    proxy.follow(|request| if request.contains(".blob") { Fate::Slow(56_000) } else { Fate::Pass });
    Shell::start(proxy.silt(), DB, &[]).run("CREATE TABLE t AS SELECT repeat('ab', 1000000) AS a");
    assert_eq!(proxy.take_requests().iter().filter(|request| request.contains(".blob")).count(), 1);
    assert_eq!(shell(&server).run("SELECT length(a) FROM t"), ["2000000"]);
}

#[test]
fn a_follower_lists_only_the_end_of_the_log_and_deletes_go_together() {
    let server = Server::start();
    let proxy = Proxy::before(&server);
    let mut writer = writer(&proxy);
    let inserts: Vec<_> = (2..=40).map(|id| format!("INSERT INTO t VALUES ({id})")).collect();
    writer.run(&inserts.join(";"));
    let mut reader = Shell::start(proxy.silt(), DB, &[]);
    reader.run(IDS);

    proxy.take_requests();
    std::thread::sleep(Duration::from_millis(1100));
    assert_eq!(reader.run("SELECT count(*) FROM t"), ["40"]);
    let mut listings = proxy.take_requests();
    listings.retain(|request| request.contains("list-type") && request.contains("%2Flog%2F"));
    assert!(
        !listings.is_empty() && listings.iter().all(|l| l.contains("0042.log")),
        "{listings:?}"
    );

    reader.quit();
    proxy.take_requests();
    writer.run("VACUUM");
    let deletes =
        proxy.take_requests().iter().filter(|request| request.contains("?delete")).count();
    assert!((1..10).contains(&deletes), "{deletes}");
    assert!(server.list("db").iter().all(|key| !key.ends_with(".log")));
}

#[test]
fn what_consoles_and_file_managers_leave_is_ignored() {
    let server = Server::start();
    server.make_folder("db");
    server.put("db/.DS_Store", vec![0; 8]);
    server.make_folder("copy");
    shell(&server).run(CREATE);
    let ran = run_with(server.silt(), &["backup", DB, "s3://bucket/copy"]);
    assert_eq!((ran.status, &*ran.err), (0, ""));
    assert_eq!(Shell::start(server.silt(), "s3://bucket/copy", &[]).run(IDS), ["1"]);
}
