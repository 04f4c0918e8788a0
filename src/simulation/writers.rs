//! Several processes that write one disk, each paused or killed at any call.
//!
//! They move money between accounts, and record each move under a generated key. Meanwhile they load
//! rows in bulk, change the schema, flush, merge and clean up. Whatever any of them reads must be
//! whole, and have all that was acknowledged before. So must what a power cut at any call leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

use super::disk::SimulatedDisk;
use super::process::{Process, StillClock};
use super::scheduler::Scheduler;
use super::{Handle, Medium, for_seeds};
use crate::error::{ErrorKind, Result};
use crate::shard::Job;
use crate::statements::settings::Settings;
use crate::store::{Clock, Store};
use crate::value::Value;
use crate::wal::Position;

const SEATS: usize = 3;
const STEPS: usize = 120;
const ACCOUNTS: i64 = 6;
/// More rows than a memtable holds, so a bulk write.
const LOAD_ROWS: i64 = 24;

const SCHEMA: [&str; 5] = [
    "CREATE TABLE account (id BIGINT PRIMARY KEY, cents BIGINT)",
    "INSERT INTO account VALUES (0, 0), (1, 0), (2, 0), (3, 0), (4, 0), (5, 0)",
    "CREATE TABLE entry (id BIGINT PRIMARY KEY, tag BIGINT UNIQUE, payer BIGINT, payee BIGINT)",
    "CREATE TABLE load (id BIGINT PRIMARY KEY, tag BIGINT)",
    "CREATE MATERIALIZED VIEW logged WITH (append_only = true) AS SELECT tag FROM entry",
];

/// What the processes have been told of their moves, each of which has a tag.
#[derive(Clone, Default)]
struct Ledger {
    last_tag: i64,
    /// These outlive their process, and the durable ones a power cut.
    acknowledged: BTreeSet<i64>,
    durable: BTreeSet<i64>,
    refused: BTreeSet<i64>,
}

/// The disk as it was at some call, with the moves that were durable by then.
type PowerCut = (Arc<dyn Medium>, BTreeSet<i64>);

struct World {
    disk: Arc<SimulatedDisk>,
    clock: Arc<StillClock>,
    scheduler: Scheduler,
    ledger: Mutex<Ledger>,
    /// One call in so many fails. Zero for none.
    fails_one_in: u32,
    power_cuts: Mutex<Vec<PowerCut>>,
    crashes: Mutex<u64>,
    /// Where replay starts, by the number of each manifest that a process has seen.
    replays: Mutex<BTreeMap<u64, Position>>,
}

fn integers<const N: usize>(handle: &mut Handle, sql: &str) -> Result<Vec<[i64; N]>> {
    let integer =
        |value: &Value| if let Value::Integer(n) = value { *n } else { panic!("{value:?}") };
    Ok(handle.run(sql)?.iter().map(|row| std::array::from_fn(|i| integer(&row[i]))).collect())
}

/// The tags of the moves that `handle` shows in one snapshot, which must be whole.
fn read_moves(handle: &mut Handle) -> Result<BTreeSet<i64>> {
    handle.run("BEGIN READ ONLY")?;
    let (mut tags, mut balances) = (BTreeSet::new(), [0; ACCOUNTS as usize]);
    for [tag, payer, payee] in integers(handle, "SELECT tag, payer, payee FROM entry")? {
        assert!(tags.insert(tag), "move {tag} is there twice");
        balances[payer as usize] -= tag;
        balances[payee as usize] += tag;
    }
    assert_eq!(integers::<1>(handle, "SELECT cents FROM account ORDER BY id")?.concat(), balances);
    let mut loads = BTreeMap::<_, i64>::new();
    for [tag] in integers(handle, "SELECT tag FROM load")? {
        *loads.entry(tag).or_default() += 1;
    }
    assert!(loads.values().all(|&rows| rows == LOAD_ROWS), "{loads:?}");
    handle.run("COMMIT").map(|_| tags)
}

#[track_caller]
fn assert_includes(found: &BTreeSet<i64>, wanted: &BTreeSet<i64>) {
    assert!(wanted.is_subset(found), "lost {:?}", wanted.difference(found));
}

impl World {
    fn store_on(&self, medium: Arc<dyn Medium>) -> Store {
        medium.store(Process::new(&self.clock, Rng::with_seed(0), None))
    }

    /// A process in `seat`, which may be paused or killed before any call.
    fn process(self: &Arc<Self>, seat: usize, rng: &mut Rng) -> Arc<Process> {
        let (process, world) = (Process::new(&self.clock, rng.fork(), None), self.clone());
        process.state.lock().fails_one_in = self.fails_one_in;
        let dies_one_in = [60, 200, 600][rng.usize(..3)];
        let hook = move |process: &Process| {
            world.scheduler.before_call(seat);
            let [dies, cuts_power] =
                [dies_one_in, 300].map(|odds| process.state.lock().rng.u32(..odds) == 0);
            if dies {
                process.kill();
            }
            if cuts_power {
                world
                    .power_cuts
                    .lock()
                    .push((world.disk.copy(), world.ledger.lock().durable.clone()));
            }
            *world.crashes.lock() += u64::from(dies) + u64::from(cuts_power);
        };
        assert!(process.before_call.set(Box::new(hook)).is_ok());
        process
    }

    /// One process after another, until the seat has done its steps.
    fn live(self: &Arc<Self>, seat: usize, mut rng: Rng) {
        let mut steps = 0;
        while steps < STEPS {
            let process = self.process(seat, &mut rng);
            let durability = if rng.u8(..4) == 0 { "buffered" } else { "durable" };
            let settings = [("memtable_size", "1KB"), ("threads", "1"), ("durability", durability)];
            let life = Handle::open(self.disk.clone().store(process.clone()), &settings).and_then(
                |mut handle| {
                    while steps < STEPS && rng.u8(..30) > 0 {
                        steps += 1;
                        match self.step(&mut handle, durability == "durable", &mut rng) {
                            Err(error)
                                if matches!(
                                    error.kind(),
                                    ErrorKind::Busy | ErrorKind::Conflict
                                ) =>
                            {
                                handle.0.roll_back()
                            }
                            outcome => outcome?,
                        }
                    }
                    handle.database().close()
                },
            );
            if let Err(error) = life {
                let has_cause = process.is_dead() || self.fails_one_in > 0;
                assert!(has_cause && error.kind() == ErrorKind::Io, "{error:?}");
            }
            let power_cuts = std::mem::take(&mut *self.power_cuts.lock());
            for (disk, durable) in power_cuts {
                disk.cut_power(&mut rng);
                self.check(disk, &durable, rng.u8(..8) == 0);
            }
        }
    }

    fn step(&self, handle: &mut Handle, is_durable: bool, rng: &mut Rng) -> Result<()> {
        let manifest = handle.shard().folder.newest_manifest()?;
        self.replays.lock().insert(manifest.number, manifest.replay.into());
        let sql = match rng.u8(..40) {
            0..=2 => return handle.work(Job::Flush),
            3..=5 => return handle.work(Job::Merge),
            6 => return handle.work(Job::Index),
            7..=9 => {
                self.clock.sleep(Duration::from_millis(rng.u64(..3000)));
                return handle.work(Job::Pins);
            }
            10..=13 => {
                let before = self.ledger.lock().acknowledged.clone();
                let found = read_moves(handle)?;
                assert_includes(&found, &before);
                assert!(found.is_disjoint(&self.ledger.lock().refused));
                return Ok(());
            }
            14 => "FLUSH".into(),
            15 => ["COMPACT", "VACUUM"][rng.usize(..2)].into(),
            16 => ["CREATE INDEX IF NOT EXISTS paid ON entry (payee)", "DROP INDEX IF EXISTS paid"]
                [rng.usize(..2)]
            .into(),
            17 => [
                "CREATE TABLE IF NOT EXISTS side AS VALUES (1)",
                "DROP TABLE IF EXISTS side",
                "TRUNCATE load",
            ][rng.usize(..3)]
            .into(),
            18..=20 => {
                let (first, tag) = (rng.i64(0..3) * LOAD_ROWS, self.next_tag());
                let rows: Vec<_> =
                    (first..first + LOAD_ROWS).map(|id| format!("({id}, {tag})")).collect();
                format!("INSERT INTO load VALUES {}", rows.join(", "))
            }
            _ => return self.move_money(handle, is_durable, rng),
        };
        handle.run(&sql).map(drop)
    }

    fn next_tag(&self) -> i64 {
        let mut ledger = self.ledger.lock();
        ledger.last_tag += 1;
        ledger.last_tag
    }

    fn move_money(&self, handle: &mut Handle, is_durable: bool, rng: &mut Rng) -> Result<()> {
        let (tag, payer, payee) = (self.next_tag(), rng.i64(0..ACCOUNTS), rng.i64(0..ACCOUNTS));
        let begin =
            ["BEGIN", "BEGIN IMMEDIATE", "BEGIN ISOLATION LEVEL READ COMMITTED"][rng.usize(..3)];
        let statements = [
            begin.into(),
            format!("UPDATE account SET cents = cents - {tag} WHERE id = {payer}"),
            format!("INSERT INTO entry (tag, payer, payee) VALUES ({tag}, {payer}, {payee})"),
            format!("UPDATE account SET cents = cents + {tag} WHERE id = {payee}"),
            "COMMIT".into(),
        ];
        let outcome = statements.iter().try_for_each(|sql| handle.run(sql).map(drop));
        let mut ledger = self.ledger.lock();
        match outcome.as_ref().map_err(|error| error.kind()) {
            Ok(()) => {
                ledger.acknowledged.insert(tag);
                ledger.durable.extend(is_durable.then_some(tag));
            }
            Err(ErrorKind::Conflict) if begin != "BEGIN" => {
                panic!("{begin} conflicted: {outcome:?}")
            }
            Err(ErrorKind::Conflict | ErrorKind::Busy) => drop(ledger.refused.insert(tag)),
            Err(_) => {}
        }
        outcome
    }

    /// Recovers `disk`, which must have the moves in `wanted`.
    fn check(&self, disk: Arc<dyn Medium>, wanted: &BTreeSet<i64>, is_thorough: bool) {
        let mut handle =
            Handle::open(self.store_on(disk.clone()), &[("access", "writer")]).unwrap();
        let found = read_moves(&mut handle).unwrap();
        assert_includes(&found, wanted);
        assert!(found.is_disjoint(&self.ledger.lock().refused));
        if is_thorough {
            let logged = integers::<1>(&mut handle, "SELECT tag FROM logged ORDER BY tag").unwrap();
            assert_eq!(logged.concat(), Vec::from_iter(found));
            let problems =
                crate::database::verify(self.store_on(disk), Settings::default().tuning).unwrap();
            assert!(problems.is_empty(), "{problems:?}");
        }
    }
}

/// Gives the numbers of crashes and of acknowledged moves.
fn simulate(seed: u64) -> (u64, usize) {
    let world = Arc::new(World {
        disk: Arc::default(),
        clock: StillClock::new(),
        scheduler: Scheduler::new(SEATS, Rng::with_seed(seed)),
        ledger: Mutex::default(),
        fails_one_in: if seed % 4 == 3 { 400 } else { 0 },
        power_cuts: Mutex::default(),
        crashes: Mutex::default(),
        replays: Mutex::default(),
    });
    let mut handle =
        Handle::open(world.store_on(world.disk.clone()), &[("memtable_size", "1KB")]).unwrap();
    handle.commit(&SCHEMA.map(String::from)).unwrap();
    drop(handle);
    world.scheduler.run(|seat| world.live(seat, Rng::with_seed(seed * SEATS as u64 + seat as u64)));
    assert!(world.replays.lock().values().is_sorted(), "replay went back to log that may be gone");
    let acknowledged = world.ledger.lock().acknowledged.clone();
    world.check(world.disk.clone(), &acknowledged, true);
    (*world.crashes.lock(), acknowledged.len())
}

#[test]
fn no_crash_or_pause_among_several_writers_loses_a_commit() {
    let (mut crashes, mut moves) = (0, 0);
    for_seeds(0..4, |seed| {
        let counts = simulate(seed);
        (crashes, moves) = (crashes + counts.0, moves + counts.1);
    });
    println!("{crashes} crashes, {moves} moves");
    assert!(crashes > 0 && moves > 0);
}
