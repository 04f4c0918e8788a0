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
        let commit = |id: i64| {
            let mut handle = Handle(Session::new(handle.0.state.instance.clone()));
            std::thread::spawn(move || {
                handle.commit(&[format!("INSERT INTO t VALUES ({id}, 'secret')")])
            })
        };
        let mut commits = vec![commit(2)];
        stopped.recv().unwrap();
        let logged = || handle.shard().gate(HeldFor::Statement).unwrap().snapshot().version;
        let last = logged().next().next();
        commits.extend([3, 4].map(commit));
        while logged() < last {
            std::thread::yield_now();
        }
        let mut reader = Handle::open(disk.copy().store(self::process()), &[]).unwrap();
        assert_eq!(ids(&mut reader), [1, 2], "the last two are not in the file");
        Self { disk, process, handle, resume, commits }
    }

    /// Gives how the three commits ended.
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
fn a_writer_that_could_not_write_its_group_agrees_with_a_newcomer() {
    let mut first = Stopped::new();
    // The sync goes well. Then the group's write is torn.
    first.process.state.lock().breaks = Some((1, Fault::Error));
    assert_eq!(first.resume(), [Ok(()), Err(ErrorKind::Io), Err(ErrorKind::Io)]);
    let mut other = first.join();
    assert_eq!(ids(&mut other), [1, 2, 3, 4, 5]);
    assert_eq!(ids(&mut first.handle), [1, 2, 3, 4, 5]);
    assert_eq!(ids_after_power_cut(&first.disk), [1, 2, 3, 4, 5]);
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
