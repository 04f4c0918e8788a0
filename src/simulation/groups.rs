//! A group of commits whose frames its writer holds back, while another process joins.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use fastrand::Rng;
use parking_lot::Mutex;

use super::disk::SimulatedDisk;
use super::process::{Fault, Process, StillClock};
use super::{Handle, Medium};
use crate::error::{ErrorKind, Result};
use crate::session::Session;
use crate::shard::HeldFor;
use crate::statements::settings::Settings;
use crate::value::Value;

/// A writer that is stopped in the sync of row 2, and holds back the commits of rows 3 and 4.
struct Stopped {
    disk: Arc<SimulatedDisk>,
    process: Arc<Process>,
    handle: Handle,
    resume: mpsc::Sender<()>,
    commits: Vec<JoinHandle<Result<()>>>,
}

fn open(disk: &Arc<SimulatedDisk>, process: Arc<Process>) -> Handle {
    Handle::open(disk.clone().store(process), &[("access", "writer")]).unwrap()
}

fn process() -> Arc<Process> {
    Process::new(&StillClock::new(), Rng::with_seed(0), None)
}

fn ids(handle: &mut Handle) -> Vec<i64> {
    let id = |value| if let Value::Integer(id) = value { id } else { panic!("{value:?}") };
    handle.run("SELECT id FROM t ORDER BY id").unwrap().concat().into_iter().map(id).collect()
}

/// The rows that a power cut leaves of a database, which must be sound.
fn ids_after_power_cut(disk: &SimulatedDisk) -> Vec<i64> {
    let disk = disk.copy();
    disk.cut_power(&mut Rng::with_seed(0));
    let problems =
        crate::database::verify(disk.clone().store(process()), Settings::default().tuning);
    assert!(problems.as_ref().unwrap().is_empty(), "{problems:?}");
    ids(&mut Handle::open(disk.store(process()), &[]).unwrap())
}

impl Stopped {
    fn new() -> Self {
        let (disk, process) = (Arc::<SimulatedDisk>::default(), process());
        let mut handle = open(&disk, process.clone());
        handle.run("CREATE TABLE t (id BIGINT PRIMARY KEY, note TEXT)").unwrap();
        handle.run("INSERT INTO t VALUES (1, 'secret')").unwrap();

        // A commit makes two calls before it is acknowledged: a write, and then its sync.
        let ((resume, resumed), (stop, stopped)) = (mpsc::channel(), mpsc::channel());
        let script = Mutex::new(vec![Some(resumed), None]);
        let hook = move |_: &Process| {
            let step = script.lock().pop();
            if let Some(Some(resumed)) = step {
                stop.send(()).unwrap();
                resumed.recv().unwrap();
            }
        };
        assert!(process.before_call.set(Box::new(hook)).is_ok());
        let mut first = Self { disk, process, handle, resume, commits: Vec::new() };
        first.begin_commit(2, "secret", "durable");
        stopped.recv().unwrap();
        first.begin_commit(3, "secret", "durable");
        first.begin_commit(4, "secret", "durable");
        assert_eq!(first.ids_in_file(), [1, 2]);
        first
    }

    /// Adds a row on a thread of its own, and returns once that has appended it.
    fn begin_commit(&mut self, id: i64, note: &str, durability: &str) {
        let logged = || self.handle.shard().gate(HeldFor::Statement).unwrap().snapshot().version;
        let (before, mut handle) =
            (logged(), Handle(Session::new(self.handle.0.state.instance.clone())));
        handle.run(&format!("SET durability = '{durability}'")).unwrap();
        let insert = format!("INSERT INTO t VALUES ({id}, '{note}')");
        let commit = std::thread::spawn(move || handle.commit(&[insert]));
        while logged() == before && !commit.is_finished() {
            std::thread::yield_now();
        }
        self.commits.push(commit);
    }

    /// What a process that only reads would find.
    fn ids_in_file(&self) -> Vec<i64> {
        ids(&mut Handle::open(self.disk.copy().store(process()), &[]).unwrap())
    }

    /// Gives how the commits ended.
    fn resume(&mut self) -> Vec<Result<(), ErrorKind>> {
        self.resume.send(()).unwrap();
        let outcome = |commit: JoinHandle<Result<()>>| commit.join().unwrap().map_err(|e| e.kind());
        self.commits.drain(..).map(outcome).collect()
    }

    /// Another process, which has added row 5.
    fn join(&self) -> Handle {
        let mut other = open(&self.disk, process());
        other.run("INSERT INTO t VALUES (5, 'other')").unwrap();
        other
    }
}

#[test]
fn a_group_is_durable_once_it_is_acknowledged() {
    let mut first = Stopped::new();
    assert_eq!(first.resume(), [Ok(()); 3]);
    assert_eq!(ids_after_power_cut(&first.disk), [1, 2, 3, 4]);
    // This one expects the group again, and so is held back though no sync is under way.
    first.handle.run("INSERT INTO t VALUES (5, 'secret')").unwrap();
    assert_eq!(ids_after_power_cut(&first.disk), [1, 2, 3, 4, 5]);
    assert!(!first.disk.shares(b"secret"));
}

#[test]
fn a_newcomer_does_not_wait_for_a_stopped_writer() {
    let mut first = Stopped::new();
    let mut other = first.join();
    assert_eq!(ids(&mut other), [1, 2, 3, 4, 5]);
    assert_eq!(ids_after_power_cut(&first.disk), [1, 2, 3, 4, 5]);

    assert_eq!(first.resume(), [Ok(()); 3]);
    first.handle.run("INSERT INTO t VALUES (6, 'first')").unwrap();
    assert_eq!(ids(&mut other), [1, 2, 3, 4, 5, 6]);
    assert_eq!(ids_after_power_cut(&first.disk), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_buffered_or_large_commit_writes_those_before_it() {
    for (length, durability) in [(1, "buffered"), (2_000, "durable")] {
        let mut first = Stopped::new();
        first.begin_commit(5, &"x".repeat(length), durability);
        first.begin_commit(6, "secret", "durable");
        assert_eq!(first.ids_in_file(), [1, 2, 3, 4, 5]);
        assert_eq!(first.resume(), [Ok(()); 5]);
        assert_eq!(ids_after_power_cut(&first.disk), [1, 2, 3, 4, 5, 6]);
    }
}

#[test]
fn after_a_failed_sync_or_write_every_process_finds_the_same_commits() {
    // The sync of row 2 fails, or else the write of the group that follows it.
    for (calls, of_row_2) in [(0, Err(ErrorKind::Io)), (1, Ok(()))] {
        let mut first = Stopped::new();
        first.process.state.lock().breaks = Some((calls, Fault::Error));
        assert_eq!(first.resume(), [of_row_2, Err(ErrorKind::Io), Err(ErrorKind::Io)]);
        assert_eq!(first.ids_in_file(), [1, 2, 3, 4]);
        let mut other = first.join();
        assert_eq!(ids(&mut other), [1, 2, 3, 4, 5]);
        assert_eq!(ids(&mut first.handle), [1, 2, 3, 4, 5]);
        assert_eq!(ids_after_power_cut(&first.disk), [1, 2, 3, 4, 5]);
    }
}

#[test]
fn a_newcomer_goes_on_after_a_writer_has_died_with_its_group() {
    let mut first = Stopped::new();
    first.process.kill();
    assert_eq!(first.resume(), [Err(ErrorKind::Io); 3]);
    assert!(first.disk.shares(b"secret"));
    // It has its locks until its handle goes, so the other joins its epoch.
    let mut other = first.join();
    drop(first.handle);
    assert_eq!(ids(&mut other), [1, 2, 3, 4, 5]);
    assert_eq!(ids_after_power_cut(&first.disk), [1, 2, 3, 4, 5]);
    assert!(!first.disk.shares(b"secret"));
}
