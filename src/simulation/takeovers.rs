//! Writers that take an object store from each other, paused at any request for any time.
//!
//! Each process is a thread, but only one runs at a time: it stops before each request until the
//! test gives it a turn.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::objects::SimulatedObjects;
use super::process::{Process, StillClock, Turns};
use super::{Handle, Medium, for_seeds};
use crate::catalog::Version;
use crate::error::{ErrorKind, Result};
use crate::shard::Job;
use crate::statements::settings::Settings;
use crate::store::{Clock, SharedPage, Store};
use crate::value::Value;
use crate::wal::{Claim, Epoch, Log, Position, Reader, Segments, SharedLog};

/// The test's end of a process's [`Turns`].
struct Actor {
    /// The request that it waits to make. `None` once it has ended.
    next: Option<String>,
    asks: mpsc::Receiver<Option<String>>,
    granted: Arc<Semaphore>,
    thread: Option<JoinHandle<()>>,
}

impl Actor {
    fn step(&mut self) {
        self.granted.add_permits(1);
        self.listen();
    }

    fn listen(&mut self) {
        self.next = self.asks.recv().unwrap();
        if self.next.is_none() {
            self.thread.take().unwrap().join().unwrap();
        }
    }

    /// Runs it until it is about to create an object in `folder`.
    fn run_to_create_in(&mut self, folder: &str) {
        let is_there = |next: &String| next.starts_with("create") && next.contains(folder);
        while !is_there(self.next.as_ref().unwrap()) {
            self.step();
        }
    }

    fn finish(&mut self) {
        while self.next.is_some() {
            self.step();
        }
    }
}

/// What the processes have been told.
#[derive(Default)]
struct Ledger {
    next_id: i64,
    /// Each row that was acknowledged as durable, and when.
    acknowledged: Vec<(i64, i64)>,
    /// Of the latest claim that succeeded.
    epoch: u64,
}

#[derive(Clone)]
struct World {
    objects: Arc<SimulatedObjects>,
    clock: Arc<StillClock>,
    ledger: Arc<Mutex<Ledger>>,
}

/// Errors that a fault or a rival explains.
fn tolerate<T>(outcome: Result<T>) -> Option<T> {
    let expected = [ErrorKind::Io, ErrorKind::Busy, ErrorKind::Fenced];
    outcome.inspect_err(|error| assert!(expected.contains(&error.kind()), "{error:?}")).ok()
}

impl World {
    fn new() -> Self {
        let world =
            Self { objects: Arc::default(), clock: StillClock::new(), ledger: Arc::default() };
        let create = |name| format!("CREATE TABLE {name} (id BIGINT PRIMARY KEY)");
        world.claim(world.store()).unwrap().commit(&["a", "b"].map(create)).unwrap();
        world
    }

    /// For a process that nothing interrupts.
    fn store(&self) -> Store {
        self.objects.clone().store(Process::new(&self.clock, Rng::with_seed(0), None))
    }

    fn spawn(
        &self,
        mut rng: Rng,
        fails_one_in: u32,
        work: impl FnOnce(&Self, Store, &mut Rng) + Send + 'static,
    ) -> Actor {
        struct Ends(mpsc::Sender<Option<String>>);
        impl Drop for Ends {
            fn drop(&mut self) {
                self.0.send(None).ok();
            }
        }
        let ((sender, asks), granted) = (mpsc::channel(), Arc::new(Semaphore::new(0)));
        let turns = Turns {
            one_at_a_time: Semaphore::new(1),
            asks: sender.clone(),
            granted: granted.clone(),
        };
        let process = Process::new(&self.clock, rng.fork(), Some(turns));
        process.state.lock().fails_one_in = fails_one_in;
        let world = self.clone();
        let thread = std::thread::spawn(move || {
            let _ends = Ends(sender);
            work(&world, world.objects.clone().store(process), &mut rng);
        });
        let mut actor = Actor { next: None, asks, granted, thread: Some(thread) };
        actor.listen();
        actor
    }

    fn claim(&self, store: Store) -> Result<Handle> {
        let handle = Handle::open(store, &[("memtable_size", "1KB"), ("access", "writer")])?;
        let mut ledger = self.ledger.lock();
        ledger.epoch = ledger.epoch.max(handle.shard().epoch_and_syncs().unwrap().0);
        Ok(handle)
    }

    /// Adds a new row to both tables.
    fn commit(&self, handle: &mut Handle) -> Result<()> {
        let (id, latest_epoch) = {
            let mut ledger = self.ledger.lock();
            ledger.next_id += 1;
            (ledger.next_id, ledger.epoch)
        };
        handle.commit(&["a", "b"].map(|name| format!("INSERT INTO {name} VALUES ({id})")))?;
        let epoch = handle.shard().epoch_and_syncs().unwrap().0;
        assert!(epoch >= latest_epoch, "a fenced writer acknowledged row {id}");
        self.ledger.lock().acknowledged.push((id, self.clock.now()));
        Ok(())
    }

    fn write(&self, store: Store, rng: &mut Rng) -> Result<()> {
        let mut handle = self.claim(store)?;
        for _ in 0..rng.u8(..6) {
            match rng.u8(..8) {
                0 | 1 => handle.run("VACUUM").map(drop),
                2 => handle.run("FLUSH a").and_then(|_| handle.work(Job::Merge)),
                _ => self.commit(&mut handle),
            }?;
        }
        handle.database().close()
    }

    /// Checks that `handle` sees whole commits, and all that are `lag` microseconds old.
    fn read(&self, handle: &mut Handle, lag: i64) -> Result<BTreeSet<i64>> {
        let (due, known) = (self.clock.now() - lag, self.ledger.lock().acknowledged.clone());
        handle.run("BEGIN")?;
        let [a, b] =
            ["a", "b"].map(|name| handle.run(&format!("SELECT id FROM {name} WHERE id > 0")));
        handle.run("ROLLBACK")?;
        let (a, b) = (a?, b?);
        assert_eq!(a, b, "half of a commit is there");
        let id =
            |row: &Vec<Value>| if let Value::Integer(id) = row[0] { id } else { unreachable!() };
        let ids: BTreeSet<_> = a.iter().map(id).collect();
        let lost = known.iter().find(|(id, at)| *at <= due && !ids.contains(id));
        assert_eq!(lost, None, "an acknowledged row is missing");
        Ok(ids)
    }

    fn follow(&self, store: Store) {
        let Some(mut handle) = tolerate(Handle::open(store, &[("access", "read_only")])) else {
            return;
        };
        let mut seen = BTreeSet::new();
        for _ in 0..6 {
            self.clock.sleep(Duration::from_secs(1));
            if let Some(ids) = tolerate(self.read(&mut handle, 2_000_000)) {
                assert!(ids.is_superset(&seen), "a row that a follower showed is gone");
                seen = ids;
            }
        }
    }

    fn check(&self) {
        self.read(&mut self.claim(self.store()).unwrap(), 0).unwrap();
        let problems = crate::database::verify(self.store(), Settings::default().tuning).unwrap();
        assert!(problems.is_empty(), "{problems:?}");
    }
}

#[test]
fn writers_that_take_over_lose_nothing() {
    for_seeds(0..20, |seed| {
        let (world, mut rng) = (World::new(), Rng::with_seed(seed));
        let fails_one_in = [0, 0, 25][seed as usize % 3];
        let writer = |world: &World, store: Store, rng: &mut Rng| {
            for _ in 0..2 {
                tolerate(world.write(store.clone(), rng));
            }
        };
        let mut actors: Vec<_> =
            (0..3).map(|_| world.spawn(rng.fork(), fails_one_in, writer)).collect();
        if seed % 2 == 0 {
            actors
                .push(world.spawn(rng.fork(), fails_one_in, |world, store, _| world.follow(store)));
        }
        while !actors.is_empty() {
            let (chosen, length) = (rng.usize(..actors.len()), [1, 4, 20, 150][rng.usize(..4)]);
            let actor = &mut actors[chosen];
            // Most can go wrong in a pause just before a create.
            let mut steps = 0..rng.u32(1..=length);
            while let Some(next) = &actor.next
                && (steps.next().is_some() || !(next.starts_with("create") || rng.u8(..4) == 0))
            {
                actor.step();
            }
            actors.retain(|actor| actor.next.is_some());
            // Long enough for every lease to expire.
            if rng.u8(..4) == 0 {
                world.clock.sleep(Duration::from_secs(600));
            }
        }
        world.check();
    });
}

fn claim_in_vain(_: &World, store: Store, _: &mut Rng) {
    let claimed = Handle::open(store, &[("access", "writer"), ("busy_timeout", "0")]);
    assert_eq!(claimed.err().map(|error| error.kind()), Some(ErrorKind::Busy));
}

/// Takes over, and deletes all that clean-up may.
fn take_over_and_vacuum(world: &World) {
    world.clock.sleep(Duration::from_secs(600));
    let mut handle = world.claim(world.store()).unwrap();
    world.commit(&mut handle).unwrap();
    handle.run("VACUUM").unwrap();
}

#[test]
fn a_paused_writer_finds_its_next_slots_taken_after_any_clean_up() {
    for next_step in ["INSERT INTO a VALUES (-1)", "FLUSH"] {
        let world = World::new();
        let mut paused = world.claim(world.store()).unwrap();
        world.commit(&mut paused).unwrap();
        (0..3).for_each(|_| take_over_and_vacuum(&world));
        assert_eq!(paused.run(next_step).unwrap_err().kind(), ErrorKind::Fenced);
        assert_eq!(world.commit(&mut paused).unwrap_err().kind(), ErrorKind::Fenced);
        world.check();
    }
}

#[test]
fn a_fenced_writer_is_told_so_when_its_files_are_gone() {
    let world = World::new();
    let mut paused = world.claim(world.store()).unwrap();
    world.commit(&mut paused).unwrap();
    paused.run("FLUSH").unwrap();
    let mut second = world.claim(world.store()).unwrap();
    second.run("TRUNCATE a").and_then(|_| second.run("VACUUM")).unwrap();
    assert_eq!(world.read(&mut paused, i64::MAX / 2).unwrap_err().kind(), ErrorKind::Fenced);
}

#[test]
fn the_late_fence_of_a_lost_claim_neither_stops_a_writer_nor_frees_its_slot() {
    for is_taken_over in [false, true] {
        let world = World::new();
        let mut loser = world.spawn(Rng::with_seed(0), 0, claim_in_vain);
        loser.run_to_create_in("/log/");
        let mut writer = world.claim(world.store()).unwrap();
        loser.finish();
        if is_taken_over {
            take_over_and_vacuum(&world);
        }
        let expected = is_taken_over.then_some(ErrorKind::Fenced);
        assert_eq!(world.commit(&mut writer).err().map(|error| error.kind()), expected);
        world.check();
    }
}

#[test]
fn a_claim_that_fills_a_freed_manifest_slot_goes_no_further() {
    let world = World::new();
    let open = || Handle::open(world.store(), &[]).unwrap();
    // This row stays in the log, so all of that stays, and only the manifests tell of the rival.
    world.commit(&mut open()).unwrap();
    let mut slow = world.spawn(Rng::with_seed(0), 0, claim_in_vain);
    slow.run_to_create_in("/manifests/");
    world.clock.sleep(Duration::from_secs(600));
    let mut writer = open();
    writer.run("FLUSH a").and_then(|_| writer.work(Job::Merge)).unwrap();
    slow.finish();
    world.commit(&mut writer).unwrap();
    world.check();
}

#[test]
fn a_claim_that_is_overtaken_before_its_replay_goes_no_further() {
    let world = World::new();
    let mut slow = world.spawn(Rng::with_seed(0), 0, claim_in_vain);
    slow.run_to_create_in("/log/");
    // Its fence, and the listing that shows its manifest to be the newest.
    (0..2).for_each(|_| slow.step());
    let mut writer = world.claim(world.store()).unwrap();
    slow.finish();
    world.commit(&mut writer).unwrap();
    world.check();
}

#[test]
fn a_fence_whose_slot_a_commit_took_goes_in_the_next() {
    let world = World::new();
    let mut old = world.claim(world.store()).unwrap();
    let mut new = world.spawn(Rng::with_seed(0), 0, |world, store, _| {
        let _handle = world.claim(store.clone()).unwrap();
        store.read("claimed").unwrap();
    });
    new.run_to_create_in("/log/");
    world.commit(&mut old).unwrap();
    while !new.next.as_ref().unwrap().contains("claimed") {
        new.step();
    }
    assert_eq!(world.commit(&mut old).unwrap_err().kind(), ErrorKind::Fenced);
    new.finish();
    world.check();
}

/// No order of claims leads here. It is the last defence, should a fence ever be lost.
#[test]
fn a_writer_steps_over_no_commit_of_an_earlier_one() {
    let segments = Segments::new(World::new().store(), Uuid::nil(), "other");
    let reader = Reader::new(segments, Position::start_of(1));
    let commit = |epoch| {
        let claim = Claim { epoch: Epoch(epoch), writer: Uuid::new_v4() };
        let unshared = SharedLog::new(&mut SharedPage::private().layout());
        let log = Log::resume(&reader, claim, Version(0), 0, unshared)?;
        log.append(Version(1), b"a commit").and_then(|_| log.sync_all())
    };
    commit(1).unwrap();
    assert_eq!(commit(2).unwrap_err().kind(), ErrorKind::Fenced);
}

#[test]
fn closing_says_that_a_takeover_cost_buffered_commits() {
    for (durability, expected) in [("durable", None), ("buffered", Some(ErrorKind::Fenced))] {
        let world = World::new();
        let mut old = Handle::open(world.store(), &[("durability", durability)]).unwrap();
        old.run("INSERT INTO a VALUES (-1)").unwrap();
        take_over_and_vacuum(&world);
        assert_eq!(old.database().close().err().map(|error| error.kind()), expected);
    }
}

#[test]
fn of_two_claims_to_one_epoch_one_wins() {
    let world = World::new();
    let mut slow = world.spawn(Rng::with_seed(0), 0, claim_in_vain);
    slow.run_to_create_in("/manifests/");
    let mut writer = world.claim(world.store()).unwrap();
    slow.finish();
    world.commit(&mut writer).unwrap();
    world.check();
}

#[test]
fn a_fenced_writer_cleans_up_nothing_of_its_successor() {
    let world = World::new();
    let paused = world.claim(world.store()).unwrap();
    // So soon after its claim it does not ask whether it has been replaced.
    let mut successor = world.claim(world.store()).unwrap();
    world.commit(&mut successor).and_then(|()| successor.run("VACUUM")).unwrap();
    paused.work(Job::Merge).unwrap();
    world.check();
}

#[test]
fn unclear_replies_to_creates_cost_no_commit_and_repeat_none() {
    let world = World::new();
    let process = Process::new(&world.clock, Rng::with_seed(0), None);
    let mut writer = Handle::open(world.objects.clone().store(process.clone()), &[]).unwrap();
    writer.shard().claim().unwrap();
    process.state.lock().fails_one_in = 4;
    process.state.lock().spares_reads = true;
    (0..40).for_each(|_| world.commit(&mut writer).unwrap());
    assert!(process.state.lock().failures > 3);
    process.kill();
    world.check();
}

#[test]
fn no_writer_claims_a_store_that_cannot_fence() {
    let world = World::new();
    world.objects.ignores_create_only.store(true, std::sync::atomic::Ordering::SeqCst);
    assert_eq!(world.claim(world.store()).err().unwrap().kind(), ErrorKind::Unsupported);
}

#[test]
fn a_follower_reads_the_manifest_again_after_its_pin() {
    let world = World::new();
    let mut first = world.claim(world.store()).unwrap();
    for _ in 0..2 {
        world.commit(&mut first).and_then(|()| first.run("FLUSH a")).unwrap();
    }
    // The first has not closed, so this claim's manifest outlives its files.
    let mut writer = world.claim(world.store()).unwrap();
    let mut follower = world.spawn(Rng::with_seed(0), 0, |world, store, _| {
        world.read(&mut Handle::open(store, &[("access", "read_only")]).unwrap(), 0).unwrap();
    });
    while !follower.next.as_ref().unwrap().contains("/pins/") {
        follower.step();
    }
    writer.run("COMPACT a").and_then(|_| writer.work(Job::Merge)).unwrap();
    follower.finish();
}

#[test]
fn a_replaced_writer_leaves_the_sharded_tables_of_its_successor() {
    let world = World::new();
    let first = world.claim(world.store()).unwrap();
    let mut second = world.claim(world.store()).unwrap();
    second.run("CREATE TABLE s (id BIGINT PRIMARY KEY) WITH (shard_by = 'identity(id)')").unwrap();
    second.run("INSERT INTO s VALUES (1)").unwrap();
    drop(second);
    tolerate(first.database().remove_dead_members());
    let mut reader = Handle::open(world.store(), &[]).unwrap();
    assert_eq!(reader.run("SELECT id FROM s WHERE id = 1").unwrap(), [[Value::Integer(1)]]);
}
