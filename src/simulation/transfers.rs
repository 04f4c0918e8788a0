//! Money that moves between shards, while processes die, calls fail, the power goes, and on an object
//! store rivals take over. A reader also looks between any two calls of a commit.
//!
//! A transfer is a few *legs* that add up to nothing, in a sharded table and in one of the home shard.
//! Whoever reads must find each transfer whole or not at all, and every one that was acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

use super::disk::SimulatedDisk;
use super::objects::SimulatedObjects;
use super::process::{Fault, Process, StillClock};
use super::{Handle, Medium, for_seeds};
use crate::error::{ErrorKind, Result};
use crate::shard::Job;
use crate::statements::settings::Settings;
use crate::store::{Clock, Store};
use crate::value::Value;

const SETUP: [&str; 2] = [
    "CREATE TABLE leg (account BIGINT, tag BIGINT, cents BIGINT, PRIMARY KEY (account, tag))
         WITH (shard_by = 'bucket(3, account)')",
    "CREATE TABLE fee (tag BIGINT PRIMARY KEY, cents BIGINT)",
];
const CRASHES_PER_SEED: u32 = 25;

struct World {
    medium: Arc<dyn Medium>,
    clock: Arc<StillClock>,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    rng: Rng,
    last_tag: i64,
    /// The transfers that were acknowledged, or that a reader has seen.
    certain: BTreeSet<i64>,
    /// Those whose commit has failed with an error that says that it did not happen.
    refused: BTreeSet<i64>,
}

impl World {
    fn process(&self) -> (Arc<Process>, Store) {
        let process = Process::new(&self.clock, self.ledger.lock().rng.fork(), None);
        (process.clone(), self.medium.clone().store(process))
    }

    fn chance(&self, one_in: u32) -> bool {
        self.ledger.lock().rng.u32(..one_in) == 0
    }

    fn transfer(&self, handle: &mut Handle) -> Result<()> {
        let mut ledger = self.ledger.lock();
        ledger.last_tag += 1;
        let (tag, rng) = (ledger.last_tag, &mut ledger.rng);
        let (payer, payee, old) = (rng.i64(0..6), rng.i64(6..12), rng.i64(0..tag));
        let leg = |account, cents| format!("INSERT INTO leg VALUES ({account}, {tag}, {cents})");
        let mut statements = match rng.u8(..3) {
            0 => vec![format!("{}, ({payee}, {tag}, 5)", leg(payer, -5))],
            1 => vec![leg(payer, -5), leg(payee, 5)],
            _ => vec![leg(payer, -5), format!("INSERT INTO fee VALUES ({tag}, 1)"), leg(payee, 4)],
        };
        if rng.u8(..6) == 0 {
            statements.push(format!("UPDATE leg SET account = account + 1000 WHERE tag = {old}"));
        }
        let work = (rng.u8(..4) == 0).then(|| [Job::Sync, Job::Flush, Job::Merge][rng.usize(..3)]);
        drop(ledger);
        let outcome = handle.commit(&statements);
        match outcome.as_ref().map_err(|error| error.kind()) {
            Ok(()) => self.ledger.lock().certain.extend([tag]),
            Err(ErrorKind::Conflict | ErrorKind::Busy) => self.ledger.lock().refused.extend([tag]),
            Err(_) => {}
        }
        outcome?;
        let mut shards = handle.database().open_members();
        shards.push(handle.shard().clone());
        let Some(job) = work else { return Ok(()) };
        shards.iter().try_for_each(|shard| shard.run(job).map(drop))
    }

    /// With `is_fresh`, the handle must show all that is certain by now.
    fn check(&self, handle: &mut Handle, is_fresh: bool) -> Result<()> {
        let expected = self.ledger.lock().certain.clone();
        let mut legs = BTreeMap::<i64, Vec<i64>>::new();
        for row in handle.run("SELECT tag, cents FROM leg UNION ALL SELECT * FROM fee")? {
            let [Value::Integer(tag), Value::Integer(cents)] = row[..] else { panic!("{row:?}") };
            legs.entry(tag).or_default().push(cents);
        }
        let ledger = &mut *self.ledger.lock();
        for (tag, cents) in &mut legs {
            cents.sort_unstable();
            assert!(matches!(cents[..], [-5, 5] | [-5, 1, 4]), "transfer {tag} has {cents:?}");
            assert!(!ledger.refused.contains(tag), "transfer {tag} was refused");
        }
        let lost: Vec<_> =
            expected.iter().filter(|tag| is_fresh && !legs.contains_key(tag)).collect();
        assert!(lost.is_empty(), "transfers {lost:?} are lost");
        // After a failed sync, a disk may show what it will not keep.
        if !self.medium.has_failed_a_sync() {
            ledger.certain.extend(legs.into_keys());
        }
        Ok(())
    }

    /// What another process does between two calls of the writer.
    fn interfere(&self, is_object_store: bool) {
        // After so long, it takes a prepared record for abandoned.
        if is_object_store && self.chance(2) {
            self.clock.sleep(Duration::from_secs(11));
        }
        let (process, store) = self.process();
        let mut handle = Handle::open(store, &[("memtable_size", "1KB")]).unwrap();
        if is_object_store
            && self.chance(3)
            && let Err(error) = self.transfer(&mut handle)
        {
            assert!(matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Busy), "{error:?}");
        }
        self.check(&mut handle, true).unwrap();
        process.kill();
    }

    /// One process, from its start to its death.
    fn live(self: &Arc<Self>) {
        let (process, store) = self.process();
        let (world, is_object_store) = (self.clone(), store.is_object_store());
        let mut handle = Handle::open(store, &[("memtable_size", "1KB")]).unwrap();
        self.check(&mut handle, true).unwrap();
        // Claims take many calls, and most deaths should be in commits.
        let warm_up = self.ledger.lock().rng.u8(..4);
        for error in (0..warm_up).filter_map(|_| self.transfer(&mut handle).err()) {
            // A shard that it only reads may still end with a dead writer's prepared record.
            assert!(is_object_store && error.kind() == ErrorKind::Conflict, "{error:?}");
        }
        let changes = self.ledger.lock().rng.u32(..40);
        let fault = if self.chance(4) { Fault::Error } else { Fault::Death };
        process.state.lock().breaks = Some((changes, fault));
        let hook = move |_: &Process| {
            if world.chance(60) {
                world.interfere(is_object_store);
            }
        };
        assert!(process.before_call.set(Box::new(hook)).is_ok());
        let mut errors = 0;
        for _ in 0..20 {
            let outcome = self.transfer(&mut handle);
            let outcome = outcome.and_then(|()| {
                if self.chance(8) { self.check(&mut handle, false) } else { Ok(()) }
            });
            if let Err(error) = outcome {
                let is_expected = matches!(
                    error.kind(),
                    ErrorKind::Io | ErrorKind::Fenced | ErrorKind::Conflict | ErrorKind::Busy
                );
                assert!(is_expected, "{error:?}");
                errors += 1;
            }
            if process.is_dead() || errors == 3 {
                break;
            }
        }
        process.kill();
    }
}

fn crash_often<M: Medium + Default + 'static>() {
    let mut crashes = 0;
    for_seeds(0..3, |seed| {
        let (certain, refused) = Default::default();
        let ledger =
            Mutex::new(Ledger { rng: Rng::with_seed(seed), last_tag: 0, certain, refused });
        let world =
            Arc::new(World { medium: Arc::new(M::default()), clock: StillClock::new(), ledger });
        let mut first = Handle::open(world.process().1, &[]).unwrap();
        SETUP.iter().for_each(|sql| drop(first.run(sql).unwrap()));
        drop(first);
        for _ in 0..CRASHES_PER_SEED {
            world.live();
            if world.chance(2) {
                world.medium.cut_power(&mut world.ledger.lock().rng);
            }
            crashes += 1;
        }
        let mut last = Handle::open(world.process().1, &[]).unwrap();
        last.run("VACUUM").unwrap();
        world.check(&mut last, true).unwrap();
        let problems =
            crate::database::verify(world.process().1, Settings::default().tuning).unwrap();
        assert!(problems.is_empty(), "{problems:?}");
    });
    println!("{crashes} crashes");
}

#[test]
fn every_transfer_is_whole_on_a_disk() {
    crash_often::<SimulatedDisk>();
}

#[test]
fn every_transfer_is_whole_on_an_object_store() {
    crash_often::<SimulatedObjects>();
}
