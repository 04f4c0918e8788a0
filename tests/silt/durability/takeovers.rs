//! Who takes S3 from whom, and what the one that was replaced may still say.

use std::time::Duration;

use super::run_with;
use super::s3::{DB, assert_verifies, shell};
use super::server::Server;
use crate::program::assert_has;

const SHARDED: &str = "CREATE TABLE s (id BIGINT PRIMARY KEY) WITH (shard_by = 'identity(id)')";

#[test]
fn a_replaced_writer_acknowledges_no_write_that_found_nothing_to_change() {
    let server = Server::start();
    shell(&server).run("CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT)");
    let statements = [
        "DELETE FROM t WHERE id = 2",
        "DELETE FROM t WHERE n + 1 = 3",
        "UPDATE t SET n = 5 WHERE id = 2",
        "INSERT INTO t VALUES (1, 9) ON CONFLICT DO NOTHING",
        "INSERT OR ABORT INTO t VALUES (1, 9)",
        "BEGIN; DELETE FROM t WHERE id = 2; COMMIT",
        "DROP TABLE IF EXISTS later",
        "FLUSH t",
    ];
    for statement in statements {
        let mut old = shell(&server);
        old.run("TRUNCATE t; INSERT INTO t VALUES (1, 1); FLUSH");
        shell(&server).run("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (2, 2)");
        assert_has(&old.fail(statement), &["another writer has taken over"]);
    }
}

#[test]
fn a_replaced_writer_reads_as_a_follower_and_never_writes_again() {
    let server = Server::start();
    let (mut old, mut new) = (shell(&server), shell(&server));
    old.run("CREATE TABLE t (id BIGINT PRIMARY KEY); INSERT INTO t VALUES (1); FLUSH");
    for id in ["2", "3"] {
        new.run(&format!("TRUNCATE t; INSERT INTO t VALUES ({id}); VACUUM"));
        std::thread::sleep(Duration::from_secs(2));
        assert_eq!(old.run("SELECT id FROM t"), [id]);
        assert_has(&old.fail("INSERT INTO t VALUES (9)"), &["another writer has taken over"]);
    }
    assert_verifies(&server, DB);
}

#[test]
fn rows_never_go_to_a_sharded_table_that_was_truncated_before() {
    let server = Server::start();
    let (mut creator, mut follower, mut other) = (shell(&server), shell(&server), shell(&server));
    creator.run(&format!("{SHARDED}; INSERT INTO s VALUES (1)"));
    follower.run("INSERT INTO s VALUES (2)");
    other.run("TRUNCATE s");
    creator.run("INSERT INTO s VALUES (1)");
    follower.run("INSERT INTO s VALUES (2)");
    assert_eq!(shell(&server).run("SELECT id FROM s ORDER BY id"), ["1", "2"]);

    follower.run("BEGIN; INSERT INTO s VALUES (3)");
    other.run("TRUNCATE s");
    assert_has(&follower.fail("COMMIT"), &["altered meanwhile"]);
}

#[test]
fn the_replaced_writer_of_a_member_shard_acknowledges_nothing_on_its_old_rows() {
    let server = Server::start();
    shell(&server).run(SHARDED);
    for statement in ["DELETE FROM s WHERE id = 1", "BEGIN; DELETE FROM s WHERE id = 1; COMMIT"] {
        let mut old = shell(&server);
        old.run("INSERT INTO s VALUES (1); DELETE FROM s WHERE id = 1");
        shell(&server).run("INSERT INTO s VALUES (1)");
        assert_has(&old.fail(statement), &["another writer has taken over"]);
    }
}

#[test]
fn a_statement_that_writes_nothing_leaves_the_writer_alone() {
    let server = Server::start();
    let (mut writer, mut other) = (shell(&server), shell(&server));
    writer.run("CREATE TABLE t (id BIGINT PRIMARY KEY CHECK (id > 0)); INSERT INTO t VALUES (1)");
    let failing = [
        "INSERT INTO nosuch VALUES (1)",
        "INSERT INTO t VALUES (-1)",
        "UPDATE t SET nosuch = 1",
        "COPY t FROM 'nosuch.csv'",
        "CREATE TABLE t (a INTEGER)",
        "ALTER TABLE nosuch ADD COLUMN a INTEGER",
        "SELECT nextval('nosuch')",
        "DROP SNAPSHOT nosuch",
        "FLUSH nosuch",
        "BEGIN; DELETE FROM nosuch; ROLLBACK",
    ];
    failing.iter().for_each(|sql| drop(other.fail(sql)));
    other.run(
        "SELECT 1 AS nextval; DELETE FROM t WHERE id = 7; CREATE TABLE IF NOT EXISTS t (a INTEGER);
         SET history = '0'; DROP TABLE IF EXISTS nosuch; DROP SNAPSHOT IF EXISTS nosuch;
         BEGIN; UPDATE t SET id = 8 WHERE id = 7; COMMIT",
    );
    writer.run("INSERT INTO t VALUES (2)");
    // It has just looked, and must look again before it says that there is nothing to delete.
    other.run("DELETE FROM t WHERE id = 2");
    assert_eq!(shell(&server).run("SELECT id FROM t"), ["1"]);
}

#[test]
fn vacuum_leaves_no_deleted_key_in_the_manifests_that_takeovers_keep() {
    let server = Server::start();
    shell(&server)
        .run("CREATE TABLE t (k TEXT PRIMARY KEY); INSERT INTO t VALUES ('hunter2'); FLUSH");
    let mut second = shell(&server);
    second.run("DELETE FROM t; VACUUM");
    for key in server.list("db") {
        assert!(memchr::memmem::find(&server.get(&key), b"hunter2").is_none(), "{key}");
    }
    assert_verifies(&server, DB);
}

#[test]
fn a_copy_restored_under_an_open_writer_is_left_as_it_is() {
    for last_statement in ["INSERT INTO t VALUES (3)", "VACUUM"] {
        let server = Server::start();
        let backup = |from, to| assert_eq!(run_with(server.silt(), &["backup", from, to]).err, "");
        let mut old = shell(&server);
        old.run("CREATE TABLE t (id BIGINT PRIMARY KEY); INSERT INTO t VALUES (1); VACUUM");
        backup(DB, "s3://bucket/copy");
        old.run("INSERT INTO t VALUES (2)");
        server.list("db").iter().for_each(|key| server.delete(key));
        backup("s3://bucket/copy", DB);
        std::thread::sleep(Duration::from_secs(2));
        assert_has(&old.fail(last_statement), &["another writer has taken over"]);
        assert_eq!(old.talk.say(".quit\n"), None);
        assert_eq!(shell(&server).run("TABLE t"), ["1"]);
        assert_verifies(&server, DB);
    }
}

#[test]
fn a_writer_that_outlives_its_sharded_table_leaves_nothing_that_looks_lost() {
    let server = Server::start();
    let (mut owner, mut idle) = (shell(&server), shell(&server));
    owner.run(&SHARDED.replace("TABLE s", "TABLE other"));
    owner.run(SHARDED);
    idle.run("INSERT INTO s VALUES (1)");
    // With its leases gone, nothing keeps the shard of the truncated table.
    owner.run("TRUNCATE s");
    server
        .list("db")
        .iter()
        .filter(|key| key.contains("/pins/"))
        .for_each(|key| server.delete(key));
    owner.run("VACUUM");
    idle.quit();
    owner.run("VACUUM; TABLE other");
    assert_verifies(&server, DB);
}
