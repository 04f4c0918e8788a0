//! Several writer processes on one sharded table on `s3://`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use siltdb::blocking::Database;
use siltdb::params;

use super::s3::{DB, assert_verifies, shell};
use super::server::Server;
use super::{Shell, Talk};

/// Creates the table. Gives each of four writers the keys of two shards, which alternate.
fn share_out_keys(server: &Server) -> [Vec<i64>; 4] {
    let db = Database::builder().object_store(Arc::new(server.client())).open("db").unwrap();
    let create =
        "CREATE TABLE t (id BIGINT PRIMARY KEY, note TEXT) WITH (shard_by = 'bucket(8, id)')";
    db.connect().execute_batch(create).unwrap();
    let mut shards = BTreeMap::<_, Vec<i64>>::new();
    for id in 0..2000 {
        shards.entry(db.shard_of("t", params![id]).unwrap()).or_default().push(id);
    }
    db.close().unwrap();
    let shards: Vec<_> = shards.into_values().collect();
    [0, 2, 4, 6]
        .map(|at| shards[at].iter().zip(&shards[at + 1]).flat_map(|(&a, &b)| [a, b]).collect())
}

/// Commits each key by itself until told to `stop`, or the shell ends. Gives those acknowledged.
fn write(talk: &mut Talk, keys: &[i64], stop: &AtomicBool) -> Vec<i64> {
    // Long enough that each shard flushes after a few rows.
    let note = "n".repeat(600);
    let commit = |id: &i64| {
        !stop.load(Ordering::SeqCst)
            && talk.say(&format!("INSERT INTO t VALUES ({id}, '{note}')")).is_some()
    };
    keys.iter().copied().take_while(commit).collect()
}

fn stored(shell: &mut Shell) -> Vec<i64> {
    let ids = shell.run("SELECT id FROM t WHERE length(note) = 600 ORDER BY id");
    ids.iter().map(|id| id.parse().unwrap()).collect()
}

#[test]
fn four_writers_lose_no_row_when_one_is_killed_and_its_shards_are_taken_over() {
    let (server, stop) = (Server::start(), &AtomicBool::new(false));
    let [own, others @ ..] = share_out_keys(&server);
    let (mut victim, mut survivors) = (shell(&server), [(); 3].map(|()| shell(&server)));
    let (mut acknowledged, unanswered) = std::thread::scope(|scope| {
        let mut writing = Vec::new();
        for (survivor, keys) in survivors.iter_mut().zip(&others) {
            // It has both its shards before the kill.
            assert_eq!(write(&mut survivor.talk, &keys[..2], stop), keys[..2]);
            writing.push(scope.spawn(move || {
                [keys[..2].to_vec(), write(&mut survivor.talk, &keys[2..], stop)].concat()
            }));
        }
        let mut keys = write(&mut victim.talk, &own[..20], stop);
        assert_eq!(keys.len(), 20, "{}", victim.errors());
        keys.extend(std::thread::scope(|scope| {
            let dying = scope.spawn(|| write(&mut victim.talk, &own[20..300], stop));
            std::thread::sleep(std::time::Duration::from_millis(30));
            victim.process.kill().unwrap();
            dying.join().unwrap()
        }));

        // The heir repeats no key, or it would put back a row that was lost.
        let (unanswered, rest) = (own[keys.len()], &own[keys.len() + 1..][..20]);
        let mut heir = shell(&server);
        assert_eq!(write(&mut heir.talk, rest, stop), rest, "{}", heir.errors());
        heir.quit();
        stop.store(true, Ordering::SeqCst);
        keys.extend(rest);
        keys.extend(writing.into_iter().flat_map(|thread| thread.join().unwrap()));
        (keys, unanswered)
    });
    // Nobody else was fenced: a shell ends at its first error.
    for mut survivor in survivors {
        survivor.run("SELECT 1");
        survivor.quit();
    }

    let mut last = shell(&server);
    let found = stored(&mut last);
    acknowledged.extend(found.contains(&unanswered).then_some(unanswered));
    acknowledged.sort_unstable();
    assert_eq!(found, acknowledged);
    last.run("VACUUM");
    assert_eq!(stored(&mut last), acknowledged);
    last.quit();
    assert_verifies(&server, DB);
    println!("{} rows", acknowledged.len());
}
