//! Features at once: indexes, renames, snapshots and history, on S3, under a follower.

use std::time::{Duration, Instant};

use super::Shell;
use super::s3::{DB, assert_verifies, shell};
use super::server::Server;
use crate::program::assert_has;

const SETUP: &str = "ALTER DATABASE SET history = '1 hour';
    CREATE TABLE note (id INTEGER PRIMARY KEY, author TEXT, body TEXT, v FLOAT[2]);
    CREATE INDEX by_author ON note (author);
    CREATE INDEX by_words ON note USING fts (body);
    CREATE INDEX by_place ON note USING hnsw (v);
    INSERT INTO note SELECT i, 'a' || i % 50, 'word' || i % 40, ARRAY[i, 0] FROM generate_series(1, 100) s(i);
    COMPACT;
    INSERT INTO note VALUES (101, 'a7', 'word7', ARRAY[7.1, 0]);
    CREATE SNAPSHOT before";

/// The two text columns swap names, so that an index which went by name would find nothing.
const CHANGES: &str = "ALTER TABLE note RENAME TO post;
    ALTER TABLE post RENAME author TO other;
    ALTER TABLE post RENAME body TO author;
    ALTER TABLE post RENAME other TO body;
    DELETE FROM post WHERE id = 7;
    VACUUM;
    UPDATE post SET body = 'a7', author = 'word7', v = ARRAY[7, 0] WHERE id = 1";

const OLD: [&str; 3] = ["7 57 101", "7 47 87 101", "7 101"];
const NEW: [&str; 3] = ["1 57 101", "1 47 87 101", "1 101"];

/// The ids that each of the three indexes finds.
fn search(shell: &mut Shell, from: &str, indexed: &str, searched: &str) -> [String; 3] {
    [
        format!("WHERE {indexed} = 'a7' ORDER BY id"),
        format!("WHERE matches({searched}, 'word7') ORDER BY id"),
        "ORDER BY l2_distance(v, ARRAY[7, 0]) LIMIT 2".into(),
    ]
    .map(|clauses| shell.run(&format!("SELECT id FROM {from} {clauses}")).join(" "))
}

#[test]
fn a_follower_on_s3_searches_a_renamed_table_and_its_snapshot() {
    let server = Server::start();
    let follow = || Shell::start(server.silt(), DB, &["access=read_only"]);
    let mut writer = shell(&server);
    writer.run(SETUP);
    let mut follower = follow();
    follower.run("BEGIN");
    assert_eq!(search(&mut follower, "note", "author", "body"), OLD);
    writer.run(CHANGES);
    assert_eq!(search(&mut follower, "note", "author", "body"), OLD);
    follower.run("COMMIT");

    let (version, deadline) =
        ("SELECT current_version()", Instant::now() + Duration::from_secs(60));
    while follower.run(version) != writer.run(version) {
        assert!(Instant::now() < deadline, "the follower never caught up");
        std::thread::sleep(Duration::from_millis(100));
    }
    drop(writer);
    for mut reader in [follower, follow()] {
        assert_eq!(search(&mut reader, "post", "body", "author"), NEW);
        assert_eq!(search(&mut reader, "note AT (SNAPSHOT => 'before')", "author", "body"), OLD);
        let plan = reader.run("EXPLAIN SELECT id FROM post WHERE matches(author, 'word7')");
        assert_has(&plan.concat(), &["by_words"]);
        let since = reader.run("SELECT version FROM silt.snapshots").concat();
        let feed = format!("SELECT _op, id FROM changes('post', {since}) ORDER BY _version");
        assert_eq!(reader.run(&feed), ["delete,7", "upsert,1"]);
    }
    assert_verifies(&server, DB);
}
