//! Processes that move money between accounts, and are killed and stopped while they do.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use fastrand::Rng;
use siltdb::ErrorKind;
use siltdb::blocking::{Connection, Database};
use tempfile::TempDir;

use super::{Shell, Talk, assert_verifies, silt, text};
use crate::library::{Sql, setting};

const WORKERS: usize = 4;
const ACCOUNTS: i64 = 20;

#[derive(Default)]
struct Ledger {
    last_tag: AtomicI64,
    acknowledged: Mutex<Vec<i64>>,
    is_over: AtomicBool,
}

fn transfer(tag: i64) -> String {
    let mut rng = Rng::with_seed(tag as u64);
    let (payer, payee, cents) = (rng.i64(0..ACCOUNTS), rng.i64(0..ACCOUNTS), rng.i64(1..50));
    let begin = ["BEGIN IMMEDIATE", "BEGIN ISOLATION LEVEL READ COMMITTED"][rng.usize(..2)];
    format!(
        "{begin};
         UPDATE account SET cents = cents - {cents} WHERE id = {payer};
         UPDATE account SET cents = cents + {cents} WHERE id = {payee};
         INSERT INTO entry (tag, account, cents) VALUES ({tag}, {payer}, -{cents}), (-{tag}, {payee}, {cents});
         COMMIT"
    )
}

/// Until the shell is killed, or the test is over.
fn move_money(talk: &mut Talk, ledger: &Ledger) {
    while !ledger.is_over.load(Ordering::SeqCst) {
        let tag = ledger.last_tag.fetch_add(1, Ordering::SeqCst) + 1;
        if talk.say(&transfer(tag)).is_none() {
            return;
        }
        ledger.acknowledged.lock().unwrap().push(tag);
    }
}

fn signal(process: u32, signal: libc::c_int) {
    // SAFETY: it touches no memory, and the process is a child that has not been waited for.
    assert_eq!(unsafe { libc::kill(process as libc::pid_t, signal) }, 0);
}

fn assert_whole(connection: &Connection, ledger: &Ledger) {
    let latest = ledger.acknowledged.lock().unwrap().last().copied();
    assert_eq!(connection.number("SELECT sum(cents) FROM account"), 1000 * ACCOUNTS);
    if let Some(tag) = latest {
        assert_eq!(
            connection.number(&format!("SELECT count(*) FROM entry WHERE tag IN ({tag}, -{tag})")),
            2
        );
    }
}

#[test]
fn the_total_holds_while_writers_are_killed_and_stopped() {
    let (folder, ledger, mut rng) = (TempDir::new().unwrap(), Ledger::default(), Rng::with_seed(1));
    let observer =
        Database::builder().set("busy_timeout", "50ms").open(folder.path()).unwrap().connect();
    observer.run(&format!(
        "CREATE TABLE account (id BIGINT PRIMARY KEY, cents BIGINT);
         CREATE TABLE entry (id BIGINT PRIMARY KEY, tag BIGINT UNIQUE, account BIGINT, cents BIGINT);
         INSERT INTO account SELECT i, 1000 FROM generate_series(0, {ACCOUNTS} - 1) s(i)"
    ));
    // A worker's process is in its slot only while nobody has waited for it.
    let slots: [Mutex<Option<u32>>; WORKERS] = Default::default();
    let work = |slot: &Mutex<Option<u32>>| {
        while !ledger.is_over.load(Ordering::SeqCst) {
            let mut shell = Shell::start(
                silt(),
                text(folder.path()),
                &["memtable_size=16KB", "busy_timeout=10min"],
            );
            *slot.lock().unwrap() = Some(shell.process.id());
            move_money(&mut shell.talk, &ledger);
            *slot.lock().unwrap() = None;
            shell.process.kill().unwrap();
            assert_eq!(shell.errors(), "");
        }
    };
    let (mut kills, mut stops, mut stops_with_turn) = (0, 0, 0);
    std::thread::scope(|scope| {
        slots.iter().for_each(|slot| drop(scope.spawn(|| work(slot))));
        let mut disturb = || {
            while kills.min(stops) < setting("SILT_KILLS", 12) {
                std::thread::sleep(Duration::from_micros(rng.u64(..80_000)));
                let mut slot = slots[rng.usize(..WORKERS)].lock().unwrap();
                let Some(process) = *slot else { continue };
                if rng.bool() {
                    signal(process, libc::SIGKILL);
                    (*slot, kills) = (None, kills + 1);
                } else {
                    // Others are held up only if the stopped process has the turn, which they then say.
                    signal(process, libc::SIGSTOP);
                    let held_up = observer.execute_batch(&transfer(
                        ledger.last_tag.fetch_add(1, Ordering::SeqCst) + 1,
                    ));
                    let total = observer.query_row("SELECT sum(cents) FROM account", &[]);
                    signal(process, libc::SIGCONT);
                    assert_eq!(total.unwrap().get::<i64>(0).unwrap(), 1000 * ACCOUNTS);
                    if let Err(error) = held_up {
                        assert_eq!(error.kind(), ErrorKind::Busy, "{error}");
                        stops_with_turn +=
                            u64::from(error.to_string().contains(&format!("process {process} ")));
                        observer.execute_batch("ROLLBACK").ok();
                    }
                    stops += 1;
                }
                assert_whole(&observer, &ledger);
            }
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(&mut disturb));
        ledger.is_over.store(true, Ordering::SeqCst);
        outcome.unwrap();
    });
    drop(observer);

    let connection = Database::open(folder.path()).unwrap().connect();
    let stored: std::collections::HashSet<_> =
        connection.text("SELECT tag FROM entry").split(' ').map(String::from).collect();
    let acknowledged = ledger.acknowledged.lock().unwrap();
    assert!(
        !acknowledged.is_empty()
            && acknowledged.iter().all(|tag| stored.contains(&tag.to_string()))
    );
    let unexplained = "SELECT count(*) FROM account a
        WHERE cents <> 1000 + (SELECT coalesce(sum(cents), 0) FROM entry WHERE account = a.id)";
    assert_eq!(connection.number(unexplained), 0);
    assert_verifies(folder.path());
    println!(
        "{} transfers, {kills} kills, {stops} stops, {stops_with_turn} of them with the turn",
        acknowledged.len()
    );
}
