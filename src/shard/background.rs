//! The threads that work behind a shard. Each starts when it is first needed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Shard;
use crate::error::{Error, Result};
use crate::interrupt::Cancellations;

/// With the sync itself, a buffered commit is durable within 100 ms.
const BUFFERED_DELAY: Duration = Duration::from_millis(50);
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Job {
    /// Syncs buffered commits, and settles those that failed.
    Sync,
    Flush,
    /// Compacts, merges, stores dead rows, and cleans up.
    Merge,
    /// Stores index parts. That can take minutes, which must not hold up merges.
    Index,
    /// Looks after a follower's pins, or keeps a writer on a disk up with the others.
    Pins,
}

#[derive(Default)]
pub(crate) struct Jobs([Worker; 5]);

/// It waits on the standard library's locks. parking_lot lists its sleepers in one table for the whole
/// process, where a forked child would find threads that it does not have.
#[derive(Default)]
struct Worker {
    wanted: AtomicBool,
    state: Mutex<WorkerState>,
    changed: Condvar,
    stops: Cancellations,
}

#[derive(Default)]
struct WorkerState {
    thread: Option<JoinHandle<()>>,
    stopped: bool,
    /// Why the last run failed, if it did.
    failure: Option<Error>,
}

impl Jobs {
    /// Fails if flushes or merges are failing, in which case waiting for them is no use.
    pub fn check(&self) -> Result<()> {
        let failure = [Job::Flush, Job::Merge]
            .iter()
            .find_map(|&job| self.0[job as usize].state().failure.clone());
        failure.map_or(Ok(()), |error| {
            Err(error.context("writes wait for background work, which fails"))
        })
    }

    /// Ends the threads, and starts none from now on.
    pub fn stop(&self) {
        let signal = |worker: &Worker| {
            let mut state = worker.state();
            state.stopped = true;
            worker.stops.cancel();
            worker.changed.notify_all();
            state.thread.take()
        };
        for thread in self.0.each_ref().map(signal).into_iter().flatten() {
            if thread.join().is_err() {
                tracing::error!("a background thread panicked");
            }
        }
    }
}

impl Worker {
    fn state(&self) -> MutexGuard<'_, WorkerState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until the job is wanted or `timeout` is over. False means that the thread must stop.
    fn wait_until_wanted(&self, timeout: Option<Duration>) -> bool {
        self.wait(timeout, || self.wanted.load(Ordering::SeqCst))
    }

    /// Lets `period` pass, even if the job is wanted. False means that the thread must stop.
    fn pause(&self, period: Duration) -> bool {
        self.wait(Some(period), || false)
    }

    fn wait(&self, timeout: Option<Duration>, is_over: impl Fn() -> bool) -> bool {
        let waiting = |state: &mut WorkerState| !(state.stopped || is_over());
        let waited = self.changed.wait_timeout_while(
            self.state(),
            timeout.unwrap_or(Duration::MAX),
            waiting,
        );
        !waited.unwrap_or_else(PoisonError::into_inner).0.stopped
    }
}

/// Has `job` run soon, and once more if it is running now.
pub(super) fn wake(shard: &Arc<Shard>, job: Job) {
    let worker = &shard.jobs.0[job as usize];
    if worker.wanted.swap(true, Ordering::SeqCst) {
        return;
    }
    let mut state = worker.state();
    worker.changed.notify_all();
    if state.thread.is_none() && !state.stopped {
        let shard = shard.clone();
        let thread = std::thread::Builder::new().name(format!("silt-{job:?}").to_lowercase());
        match thread.stack_size(16 << 20).spawn(move || work(&shard, job)) {
            Ok(thread) => state.thread = Some(thread),
            Err(error) => {
                state.failure = Some(Error::io("start", "a background thread", error));
                worker.wanted.store(false, Ordering::SeqCst);
            }
        }
    }
}

fn work(shard: &Arc<Shard>, job: Job) {
    let worker = &shard.jobs.0[job as usize];
    // Syncs and flushes are not interrupted by closing, which would only have to start them again.
    let interrupter = worker.stops.begin_statement();
    let _entered = (!matches!(job, Job::Sync | Job::Flush)).then(|| interrupter.enter());
    let mut again = None;
    while worker.wait_until_wanted(again) {
        if matches!(job, Job::Sync) && !worker.pause(BUFFERED_DELAY) {
            return;
        }
        worker.wanted.store(false, Ordering::SeqCst);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| shard.run(job)));
        let outcome = outcome.unwrap_or_else(|_| Err(Error::internal("background work panicked")));
        worker.state().failure = outcome.as_ref().err().cloned();
        again = match outcome {
            Ok(again) => again,
            Err(_) if shard.check_open().is_err() => return,
            Err(error) => {
                tracing::error!(%error, ?job, "background work failed");
                let hopeless = !matches!(job, Job::Pins) && shard.check_writable().is_err();
                if hopeless || !worker.pause(RETRY_DELAY) {
                    return;
                }
                Some(Duration::ZERO)
            }
        };
    }
}
