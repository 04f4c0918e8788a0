//! A crash at every call that changes the store, and again during the recovery from each.
//!
//! A [`Run`] takes a database through several lives of its writer, with a follower beside it. After
//! each step, every state that the store passed through in that step is crashed and recovered by a
//! short run of its own. What that finds must be the model as of some commit, no earlier than the
//! last that was acknowledged as durable or shown to a follower.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::disk::SimulatedDisk;
use super::objects::SimulatedObjects;
use super::process::{Process, StillClock};
use super::workload::Model;
use super::{Handle, Medium, archive, for_seeds};
use crate::error::{ErrorKind, Result};
use crate::shard::Job;
use crate::statements::settings::Settings;
use crate::store::{Clock, Store};

/// What the database may hold after a crash.
#[derive(Clone, Debug)]
struct Expected {
    /// The last state that is surely durable, then each acknowledged one after it.
    acknowledged: Vec<Model>,
    /// What a commit would give that is under way, or that failed.
    doubtful: Vec<Model>,
}

impl Expected {
    fn exactly(model: Model) -> Self {
        Self { acknowledged: vec![model], doubtful: Vec::new() }
    }

    fn latest(&self) -> &Model {
        self.acknowledged.last().unwrap()
    }

    /// Notes that `model`, and so all before it, is durable.
    fn settle(&mut self, model: &Model) {
        let at = self.acknowledged.iter().position(|other| other == model);
        self.acknowledged.drain(..at.unwrap_or(0));
    }

    fn settle_all(&mut self) {
        self.acknowledged.drain(..self.acknowledged.len() - 1);
    }

    #[track_caller]
    fn check(&self, found: &Model) {
        let allowed = self.acknowledged.contains(found) || self.doubtful.contains(found);
        assert!(allowed, "found {found:?}\nbut {self:?}");
    }
}

struct Run<'a> {
    medium: Arc<dyn Medium>,
    clock: Arc<StillClock>,
    rng: Rng,
    expected: Expected,
    /// Whether the operating system still has all that was handed to it.
    cache_is_intact: bool,
    /// How many crashes this run comes after.
    depth: u32,
    durability: &'static str,
    blobs: bool,
    /// Whether the snapshot exists. `None` from an attempt to change that until one succeeds.
    has_snapshot: Option<bool>,
    /// Only one in so many of a seed's crashes is run. With `SILT_SEEDS` set, all are.
    one_in: u64,
    crashes: &'a Cell<u64>,
}

/// One process's time as the writer.
struct Life {
    process: Arc<Process>,
    handle: Handle,
    durable: bool,
    /// Set once it is unknown what it holds, so that the model cannot follow it further.
    is_over: bool,
}

/// A reader in another process. It may be in a transaction, which must see one of some states.
struct Follower {
    handle: Handle,
    began_at: Option<Expected>,
}

impl Run<'_> {
    fn process(&mut self) -> (Arc<Process>, Store) {
        let process = Process::new(&self.clock, self.rng.fork(), None);
        (process.clone(), self.medium.clone().store(process))
    }

    /// Crashes at the calls that `process` has just made, which gave `outcome`. An error needs a cause.
    #[track_caller]
    fn after<T>(&mut self, process: &Process, outcome: Result<T>) -> Option<T> {
        let (copies, failures) = {
            let mut state = process.state.lock();
            (state.copies.as_mut().map(std::mem::take), state.failures)
        };
        if let Err(error) = &outcome {
            assert!(failures > 0 && error.kind() == ErrorKind::Io, "{error:?}");
        }
        for medium in copies.into_iter().flatten() {
            // Recoveries are many and alike, so between them they crash at every call.
            if self.depth == 0 || self.rng.u8(..12) == 0 {
                self.crash(medium);
            }
        }
        outcome.ok()
    }

    fn crash(&mut self, medium: Arc<dyn Medium>) {
        let mut rng = self.rng.fork();
        if !rng.u64(..).is_multiple_of(self.one_in) && self.depth == 0 {
            return;
        }
        self.crashes.set(self.crashes.get() + 1);
        let (clock, expected) = (self.clock.clone(), self.expected.clone());
        let mut run = Run { medium, clock, rng, expected, depth: self.depth + 1, ..*self };
        run.medium.set_room(None);
        if run.depth > 1 || run.rng.u8(..3) > 0 {
            run.cut_power();
        }
        let Some(mut life) = run.recover(0) else { unreachable!("no call failed") };
        if run.rng.u8(..16) == 0 {
            run.verify();
        }
        if run.depth == 1 && run.rng.u8(..4) == 0 {
            run.commit(&mut life);
            run.crash(run.medium.copy());
        }
        life.process.kill();
    }

    fn cut_power(&mut self) {
        self.medium.cut_power(&mut self.rng);
        self.cache_is_intact = false;
    }

    fn verify(&mut self) {
        let problems =
            crate::database::verify(self.process().1, Settings::default().tuning).unwrap();
        assert!(problems.is_empty(), "{problems:?}");
    }

    /// Opens the database, checks what it holds, and becomes its writer.
    fn recover(&mut self, fails_one_in: u32) -> Option<Life> {
        let (process, store) = self.process();
        process.state.lock().copies = (self.depth < 2).then(Vec::new);
        process.state.lock().fails_one_in = fails_one_in;
        let settings = [("memtable_size", "1KB"), ("durability", self.durability)];
        let mut handle = self.after(&process, Handle::open(store, &settings))?;
        let found = self.after(&process, Model::read(&mut handle, self.depth == 0))?;
        self.expected.check(&found);
        if found.has_archive() {
            let exists = self.after(&process, archive::check_snapshot(&mut handle))?;
            assert_eq!(self.has_snapshot.unwrap_or(exists), exists, "whether the snapshot exists");
        }
        if self.cache_is_intact && self.medium.has_cache() {
            let mut handed_over = self.expected.clone();
            handed_over.settle_all();
            handed_over.check(&found);
        }
        // What a follower has shown is durable. After a failed sync it takes a writer to see to that.
        if !self.medium.has_failed_a_sync() {
            self.expected = Expected::exactly(found.clone());
        } else if found != *self.expected.latest() {
            self.expected.acknowledged.push(found.clone());
        }
        self.cache_is_intact = true;
        self.after(&process, handle.shard().claim())?;
        self.expected = Expected::exactly(found);
        Some(Life { process, handle, durable: self.durability == "durable", is_over: false })
    }

    /// Makes a random commit, and says whether it succeeded.
    fn commit(&mut self, life: &mut Life) -> bool {
        if self.after(&life.process, life.handle.keep_up()).is_none() {
            return false;
        }
        let mut model = self.expected.latest().clone();
        let statements = model.next_commit(&mut self.rng, self.blobs && self.depth == 0);
        self.expected.doubtful.push(model.clone());
        let committed = self.after(&life.process, life.handle.commit(&statements)).is_some();
        if committed && model != *self.expected.latest() {
            self.expected.doubtful.clear();
            self.expected.acknowledged.push(model);
            if life.durable {
                self.expected.settle_all();
            }
        } else if committed {
            self.expected.doubtful.pop();
        } else {
            self.look_for_failed_commit(life);
        }
        committed
    }

    /// On a disk a failed commit must stay invisible. On an object store the first read decides for
    /// good whether it happened.
    fn look_for_failed_commit(&mut self, life: &mut Life) {
        let shown = self.after(&life.process, Self::read_settled(&mut life.handle));
        match shown {
            Some(shown) if shown == *self.expected.latest() => {}
            Some(shown) => {
                assert!(!self.medium.has_cache(), "a commit that failed is visible");
                assert_eq!(Some(&shown), self.expected.doubtful.last());
                self.expected = Expected::exactly(shown);
            }
            None => life.is_over |= !self.medium.has_cache(),
        }
    }

    fn read_settled(handle: &mut Handle) -> Result<Model> {
        handle.shard().snapshot().and_then(|_| Model::read(handle, false))
    }

    /// Creates the snapshot or drops it, and says whether that went well.
    fn toggle_snapshot(&mut self, life: &mut Life) -> bool {
        let Some(exists) = self.after(&life.process, archive::check_snapshot(&mut life.handle))
        else {
            return false;
        };
        self.has_snapshot = None;
        let sql = if exists { "DROP SNAPSHOT kept" } else { "CREATE SNAPSHOT kept" };
        let done = self.after(&life.process, life.handle.run(sql)).is_some();
        self.has_snapshot = done.then_some(!exists);
        // On an object store its manifest may still be created, at any later step.
        life.is_over |= !(done || self.medium.has_cache());
        done
    }

    fn step(&mut self, life: &mut Life, follower: &mut Option<Follower>) -> bool {
        let Life { process, handle, durable, .. } = life;
        let outcome = match self.rng.u8(..44) {
            0 => handle.run("FLUSH").map(drop),
            1 => handle.run("COMPACT").map(drop),
            2 => handle.run("VACUUM").map(drop),
            3..=5 => handle.work(Job::Flush),
            6..=8 => handle.work(Job::Merge),
            9 => {
                let synced = self.after(process, handle.work(Job::Sync)).is_some();
                if synced {
                    self.expected.settle_all();
                }
                return synced;
            }
            10 if self.durability == "buffered" => {
                *durable ^= true;
                let mode = if *durable { "durable" } else { "buffered" };
                handle.run(&format!("SET durability = '{mode}'")).map(drop)
            }
            11..=14 => {
                self.follow(follower);
                Ok(())
            }
            16 | 17 => handle.work(Job::Index),
            18..=20 if self.expected.latest().has_archive() => return self.toggle_snapshot(life),
            _ => return self.commit(life),
        };
        self.after(process, outcome).is_some()
    }

    fn follow(&mut self, follower: &mut Option<Follower>) {
        let follower = follower.get_or_insert_with(|| {
            let handle = Handle::open(self.process().1, &[("access", "read_only")]).unwrap();
            Follower { handle, began_at: None }
        });
        if !self.medium.has_cache() || self.rng.bool() {
            self.clock.sleep(Duration::from_secs(2));
        }
        follower.handle.work(Job::Pins).unwrap();
        let Some(began_at) = follower.began_at.take() else {
            follower.handle.run("BEGIN").unwrap();
            follower.began_at = Some(self.expected.clone());
            return;
        };
        let found = Model::read(&mut follower.handle, self.rng.u8(..4) == 0).unwrap();
        follower.handle.run("COMMIT").unwrap();
        began_at.check(&found);
        if !self.medium.has_failed_a_sync() {
            self.expected.settle(&found);
        }
    }

    fn lives(&mut self, count: u32, has_faults: bool) {
        let mut follower = None;
        for _ in 0..count {
            let fails_one_in = if has_faults { [0, 40, 150, 400][self.rng.usize(..4)] } else { 0 };
            let Some(mut life) = self.recover(fails_one_in) else { continue };
            if has_faults && fails_one_in == 0 {
                self.medium.set_room(Some(self.rng.usize(..10_000)));
            }
            let mut failed_steps = 0;
            for _ in 0..self.rng.u32(5..40) {
                failed_steps += u32::from(!self.step(&mut life, &mut follower));
                if failed_steps == 3 || life.is_over {
                    break;
                }
            }
            if self.rng.bool()
                && self.after(&life.process, life.handle.database().close()).is_some()
            {
                self.expected.settle_all();
            }
            life.process.kill();
            drop(life);
            self.medium.set_room(None);
            self.crash(self.medium.copy());
            if self.rng.u8(..3) == 0 {
                follower = None;
                self.cut_power();
            }
        }
        self.recover(0).unwrap().process.kill();
        self.verify();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Workload {
    /// Plain tables.
    Tables,
    /// Those, and the table of [`archive`] with its feed, views and indexes.
    Archive,
}

/// Gives the number of crashes, and what the database held in the end.
fn simulate(medium: Arc<dyn Medium>, seed: u64, one_in: u64, workload: Workload) -> (u64, Model) {
    let crashes = Cell::new(0);
    let mut run = Run {
        medium,
        clock: StillClock::new(),
        rng: Rng::with_seed(seed),
        expected: Expected::exactly(Model::default()),
        cache_is_intact: true,
        depth: 0,
        durability: ["durable", "buffered"][seed as usize % 2],
        blobs: seed % 16 == 5,
        has_snapshot: Some(false),
        one_in,
        crashes: &crashes,
    };
    if workload == Workload::Archive {
        let (process, store) = run.process();
        let mut handle = Handle::open(store, &[("memtable_size", "1KB")]).unwrap();
        run.expected = Expected::exactly(Model::with_archive(&mut handle).unwrap());
        handle.database().close().unwrap();
        process.kill();
    }
    let has_faults = seed % 4 >= 2;
    run.lives(if has_faults { 8 } else { 3 }, has_faults);
    (crashes.get(), run.expected.latest().clone())
}

fn crash_often<M: Medium + Default + 'static>(quick: std::ops::Range<u64>, workload: Workload) {
    // Reading an archive takes several planned queries.
    let share = if workload == Workload::Archive { 80 } else { 20 };
    let (mut crashes, one_in) = (0, if std::env::var("SILT_SEEDS").is_ok() { 1 } else { share });
    for_seeds(quick, |seed| crashes += simulate(Arc::new(M::default()), seed, one_in, workload).0);
    println!("{crashes} crashes");
}

#[test]
fn no_crash_loses_a_commit_on_a_disk() {
    crash_often::<SimulatedDisk>(0..8, Workload::Tables);
}

#[test]
fn no_crash_loses_a_commit_on_an_object_store() {
    crash_often::<SimulatedObjects>(0..4, Workload::Tables);
}

#[test]
fn no_crash_loses_or_doubles_a_change_or_a_view_row_on_a_disk() {
    crash_often::<SimulatedDisk>(0..4, Workload::Archive);
}

#[test]
fn no_crash_loses_or_doubles_a_change_or_a_view_row_on_an_object_store() {
    crash_often::<SimulatedObjects>(1..3, Workload::Archive);
}

#[test]
fn a_seed_repeats_its_run() {
    let run = || simulate(Arc::new(SimulatedDisk::default()), 3, 50, Workload::Tables);
    assert_eq!(run(), run());
}

#[test]
fn a_backup_is_whole_or_no_database() {
    let media: [fn() -> Arc<dyn Medium>; 2] =
        [|| Arc::new(SimulatedDisk::default()), || Arc::new(SimulatedObjects::default())];
    for_seeds(0..4, |seed| {
        let (clock, mut rng) = (StillClock::new(), Rng::with_seed(seed));
        let process = || Process::new(&clock, Rng::with_seed(seed), None);
        let (source, destination) = (media[seed as usize % 2](), media[seed as usize / 2 % 2]());
        let settings = [("memtable_size", "1KB"), ("durability", "buffered")];
        let mut handle = Handle::open(source.store(process()), &settings).unwrap();
        let mut model = Model::default();
        for count in 0.. {
            let statements = model.next_commit(&mut rng, false);
            handle.keep_up().and_then(|()| handle.commit(&statements)).unwrap();
            // A small insert comes last, since only that is sure to be still buffered.
            if count > 10
                && matches!(&statements[..], [sql] if sql.starts_with("INSERT") && sql.len() < 300)
            {
                break;
            }
        }
        let copying = process();
        copying.state.lock().copies = Some(Vec::new());
        handle.database().back_up(destination.clone().store(copying.clone())).unwrap();

        let mut read = |medium: Arc<dyn Medium>| {
            medium.cut_power(&mut rng);
            let mut copy = Handle::open(medium.store(process()), &[("access", "read_only")])?;
            Model::read(&mut copy, false)
        };
        for interrupted in copying.state.lock().copies.take().unwrap() {
            match read(interrupted) {
                Ok(found) => assert_eq!(found, model),
                Err(error) => assert!(error.to_string().contains("database"), "{error}"),
            }
        }
        assert_eq!(read(destination).unwrap(), model);
    });
}
