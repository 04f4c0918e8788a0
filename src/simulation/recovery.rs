//! The narrow cases, which a random workload meets too seldom for its default seeds.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::disk::SimulatedDisk;
use super::objects::SimulatedObjects;
use super::process::{Fault, Process, StillClock};
use super::{Handle, Medium};
use crate::error::ErrorKind;
use crate::manifest::Manifests;
use crate::proto::Manifest;
use crate::shard::Job;
use crate::store::Clock;
use crate::value::Value;

const CREATE: &str = "CREATE TABLE t (id BIGINT PRIMARY KEY, pad TEXT)";
const READ: &str = "SELECT id FROM t WHERE id > 0";

fn insert(id: u32, pad: usize) -> String {
    format!("INSERT INTO t (id, pad) VALUES ({id}, '{}')", "x".repeat(pad))
}

fn open(medium: &Arc<dyn Medium>, durability: &str) -> (Arc<Process>, Handle) {
    let process = Process::new(&StillClock::new(), Rng::with_seed(0), None);
    let settings = [("memtable_size", "1KB"), ("durability", durability)];
    (process.clone(), Handle::open(medium.clone().store(process), &settings).unwrap())
}

/// A writer on a new disk, at version 1.
fn start(durability: &str) -> (Arc<dyn Medium>, Arc<Process>, Handle) {
    let disk: Arc<dyn Medium> = Arc::new(SimulatedDisk::default());
    let (process, mut handle) = open(&disk, durability);
    handle.run(CREATE).unwrap();
    (disk, process, handle)
}

fn version(handle: &Handle) -> u64 {
    handle.shard().snapshot().unwrap().version.0
}

#[track_caller]
fn assert_power_cuts_leave(disk: &Arc<dyn Medium>, versions: RangeInclusive<u64>, rng: &mut Rng) {
    for _ in 0..4 {
        let disk = disk.copy();
        disk.cut_power(rng);
        let found = version(&open(&disk, "durable").1);
        assert!(versions.contains(&found), "version {found} is not in {versions:?}");
    }
}

/// The commits fill a segment, change the schema, and end with a bulk write.
#[test]
fn each_call_of_a_commit_may_fail_or_be_the_last() {
    let mut script: Vec<_> = (1..=4).map(|id| insert(id, 230)).collect();
    script.extend(["ALTER TABLE t ADD COLUMN n BIGINT".into(), insert(5, 1), insert(6, 1100)]);
    let rng = &mut Rng::with_seed(0);
    let cases = [("durable", Fault::Error), ("durable", Fault::Death), ("buffered", Fault::Error)];
    for (durability, fault) in cases {
        for call in 0.. {
            let (disk, process, mut handle) = start(durability);
            process.state.lock().breaks = Some((call, fault));
            let done = 1 + script.iter().take_while(|sql| handle.run(sql).is_ok()).count() as u64;
            if process.state.lock().breaks.take().is_some() {
                assert!(call > 20);
                break;
            }
            assert_eq!(version(&handle), done, "a commit that failed is visible");
            // Clean-up may fail now, but must leave what the log may name.
            handle.work(Job::Merge).ok();
            let all_durable = handle.database().close().is_ok() || durability == "durable";
            assert_power_cuts_leave(&disk, if all_durable { done } else { 1 }..=done + 1, rng);

            let (_, mut next) = open(&disk, "durable");
            next.run(READ).and_then(|_| next.run(&insert(7, 1))).unwrap();
            assert!(version(&next) > done);
            assert_power_cuts_leave(&disk, version(&next)..=version(&next), rng);
        }
    }
}

#[test]
fn a_shard_whose_first_writer_died_at_any_call_keeps_the_commits_of_the_next() {
    let rng = &mut Rng::with_seed(0);
    let rows = |disk: &Arc<dyn Medium>| {
        open(disk, "durable").1.run("SELECT id FROM s WHERE id > 1").unwrap()
    };
    for call in 0.. {
        let (disk, process, mut handle) = start("durable");
        handle
            .run("CREATE TABLE s (id BIGINT PRIMARY KEY) WITH (shard_by = 'bucket(1, id)')")
            .unwrap();
        process.state.lock().breaks = Some((call, Fault::Death));
        if handle.run("INSERT INTO s VALUES (1)").is_ok() {
            assert!(call > 10);
            break;
        }
        drop(handle);
        let (_, mut next) = open(&disk, "durable");
        next.run("INSERT INTO s VALUES (2)")
            .and_then(|_| next.run("INSERT INTO s VALUES (3)"))
            .unwrap();
        for _ in 0..4 {
            let disk = disk.copy();
            disk.cut_power(rng);
            assert_eq!(rows(&disk), [2, 3].map(|id| [Value::Integer(id)]));
        }
    }
}

#[test]
fn a_backup_writes_a_long_log_in_parts() {
    let process = || Process::new(&StillClock::new(), Rng::with_seed(0), None);
    let mut handle =
        Handle::open(Arc::new(SimulatedObjects::default()).store(process()), &[]).unwrap();
    handle.run(CREATE).unwrap();
    (0..20).for_each(|id| drop(handle.run(&insert(id, 500_000)).unwrap()));
    let copy = Arc::new(SimulatedObjects::default()).store(process());
    handle.database().back_up(copy.clone()).unwrap();
    assert_eq!(copy.list(&format!("shards/{}/log", handle.shard().id())).unwrap().len(), 2);
}

#[test]
fn a_commit_behind_a_torn_one_never_comes_back() {
    let (disk, _, mut handle) = start("buffered");
    handle.run(&insert(1, 1)).and_then(|_| handle.run(&insert(2, 1))).unwrap();
    for seed in 0..40 {
        let disk = disk.copy();
        disk.cut_power(&mut Rng::with_seed(seed));
        let (process, mut handle) = open(&disk, "buffered");
        // Its record is as long as the one that it may replace.
        let rows = handle.run(&insert(3, 1)).and_then(|_| handle.run(READ)).unwrap();
        process.kill();
        assert_eq!(open(&disk, "durable").1.run(READ).unwrap(), rows);
    }
}

#[test]
fn the_background_sync_makes_buffered_commits_durable() {
    let (disk, _, mut handle) = start("buffered");
    (1..=4).for_each(|id| drop(handle.run(&insert(id, 1)).unwrap()));
    handle.work(Job::Sync).unwrap();
    assert_power_cuts_leave(&disk, 5..=5, &mut Rng::with_seed(0));
}

#[test]
fn a_pin_keeps_files_for_as_long_as_it_is_renewed() {
    let (disk, objects) =
        (|| Arc::new(SimulatedDisk::default()), || Arc::new(SimulatedObjects::default()));
    let cases: [(Arc<dyn Medium>, _); 3] = [(disk(), true), (objects(), true), (objects(), false)];
    for (medium, renews) in cases {
        let clock = StillClock::new();
        let open = || {
            let process = Process::new(&clock, Rng::with_seed(0), None);
            Handle::open(medium.clone().store(process), &[]).unwrap()
        };
        let mut writer = open();
        [CREATE, &insert(1, 1), "FLUSH"].iter().for_each(|sql| drop(writer.run(sql).unwrap()));
        let mut follower = open();
        follower.run("BEGIN").and_then(|_| writer.run("TRUNCATE t")).unwrap();
        for _ in 0..5 {
            clock.sleep(Duration::from_secs(60));
            if renews {
                follower.work(Job::Pins).unwrap();
            }
            writer.run("VACUUM").unwrap();
        }
        let expected =
            if renews { Ok(vec![vec![Value::Integer(1)]]) } else { Err(ErrorKind::Busy) };
        assert_eq!(follower.run(READ).map_err(|error| error.kind()), expected);
    }
}

#[test]
fn a_database_survives_two_deaths_and_a_power_cut_while_it_is_created() {
    let rng = &mut Rng::with_seed(0);
    for calls in (0..8).flat_map(|first| (0..8).map(move |second| [first, second])) {
        let disk: Arc<dyn Medium> = Arc::new(SimulatedDisk::default());
        for call in calls {
            let process = Process::new(&StillClock::new(), Rng::with_seed(0), None);
            process.state.lock().breaks = Some((call, Fault::Death));
            assert!(Handle::open(disk.clone().store(process), &[("access", "writer")]).is_err());
        }
        (0..4).for_each(|_| assert_power_cuts_leave(&disk, 0..=0, rng));
    }
}

#[test]
fn after_a_failed_write_or_sync_the_handle_refuses_writes() {
    for call in 0..2 {
        let (_, process, mut handle) = start("durable");
        // The first row creates the page of counters, whose failure harms nothing.
        handle.run(&insert(0, 1)).unwrap();
        process.state.lock().breaks = Some((call, Fault::Error));
        handle.run(&insert(1, 1)).unwrap_err();
        let error = handle.run(&insert(2, 1)).unwrap_err();
        assert!(error.to_string().contains("until the database is reopened"), "{error}");
    }
}

#[test]
fn a_quiet_table_does_not_hold_the_log() {
    let (_, _, mut handle) = start("buffered");
    handle.run("CREATE TABLE quiet (id BIGINT PRIMARY KEY)").unwrap();
    handle.run("INSERT INTO quiet VALUES (1)").unwrap();
    for id in 1..400 {
        handle.run(&insert(id, 300)).and_then(|_| handle.keep_up()).unwrap();
    }
    handle.work(Job::Flush).unwrap();
    let held = "SELECT 1 FROM silt.layers WHERE table_name = 'quiet' AND kind = 'memtable'";
    assert!(handle.run(held).unwrap().is_empty());
}

#[test]
fn the_parts_that_constraints_need_are_written_with_their_file() {
    for rule in ["UNIQUE", "REFERENCES t"] {
        let (_, _, mut handle) = start("durable");
        let create = format!("CREATE TABLE c (id BIGINT PRIMARY KEY, n BIGINT {rule})");
        for sql in [create.as_str(), "INSERT INTO c VALUES (1, NULL)", "FLUSH"] {
            handle.run(sql).unwrap();
        }
        let state = handle.shard().snapshot().unwrap().state;
        let run = state.tables.values().flat_map(|layers| layers.flushed()).next().unwrap();
        assert!(run.files[0].has_parts(), "{rule}");
    }
}

#[test]
fn a_manifest_of_a_later_release_is_refused_and_not_called_damage() {
    let (disk, _, handle) = start("durable");
    let (id, store) = (handle.shard().id(), handle.shard().files().store.clone());
    drop(handle);
    let manifests = Manifests::new(store, id, &format!("shards/{id}"));
    let last = manifests.read(manifests.newest_number().unwrap()).unwrap().unwrap();
    let next = Manifest { number: last.number + 1, requires: vec!["wings".into()], ..last };
    assert!(manifests.create(&next).unwrap());
    let process = Process::new(&StillClock::new(), Rng::with_seed(0), None);
    let error = Handle::open(disk.store(process), &[]).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
}
