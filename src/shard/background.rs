//! The threads that work behind a database's shards.
//!
//! Each kind of [`Job`] has a queue and a few threads of its own, which all shards share. So a long
//! merge never holds up a flush, and a thousand shards need no more threads than twenty. A thread
//! starts when a job is due and all others are busy, and ends when it has been idle for a while.
//!
//! All waiting is on the standard library's locks. parking_lot lists its sleepers in one table for the
//! whole process, where a forked child would find threads that it does not have.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::interrupt::Cancellations;

/// With the sync itself, a buffered commit is durable within 100 ms.
const BUFFERED_DELAY: Duration = Duration::from_millis(50);
const RETRY_DELAY: Duration = Duration::from_secs(1);
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Job {
    /// Syncs buffered commits, and settles those that failed.
    Sync,
    Flush,
    /// Compacts, merges, stores dead rows, and cleans up.
    Merge,
    /// Stores index parts. That can take minutes, which must not hold up merges.
    Index,
    /// Renews and releases a follower's pins, or keeps a writer on a disk up with the others.
    Pins,
}

const JOBS: [Job; 5] = [Job::Sync, Job::Flush, Job::Merge, Job::Index, Job::Pins];

impl Job {
    /// Syncs and pins mostly wait for the store. The others compute, and each of their threads
    /// holds a whole data file in memory.
    fn most_threads(self) -> usize {
        match self {
            Self::Sync => 16,
            Self::Flush | Self::Pins => 8,
            Self::Merge => 4,
            Self::Index => 2,
        }
    }
}

/// What jobs are run for. It is always a shard, whose type this module need not know.
pub(super) trait JobOwner: Send + Sync {
    fn jobs(&self) -> &Jobs;
    /// Says when the job wants to run again unasked.
    fn run_once(self: Arc<Self>, job: Job) -> Result<Option<Duration>>;
    /// Whether running `job` again after a failure could ever help.
    fn may_recover(&self, job: Job) -> bool;
}

/// The state of one shard's jobs.
pub(super) struct Jobs {
    id: u64,
    wanted: [AtomicBool; JOBS.len()],
    /// Why each job's last run failed, if it did.
    failures: Mutex<[Option<Error>; JOBS.len()]>,
    is_stopped: AtomicBool,
    stops: Cancellations,
}

#[derive(Default)]
pub(crate) struct Workers([Arc<Pool>; JOBS.len()]);

#[derive(Default)]
struct Pool {
    queue: Mutex<Queue>,
    /// Signals that a job is due sooner, or that the threads may end.
    has_work: Condvar,
    has_finished: Condvar,
}

#[derive(Default)]
struct Queue {
    /// The shards whose job is waiting, ordered by when it is due and then by their [`Jobs`] id.
    waiting: BTreeMap<(Instant, u64), Arc<dyn JobOwner>>,
    /// Each shard whose job has been wanted and not stopped.
    known: HashMap<u64, JobState>,
    threads: usize,
    busy: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum JobState {
    Idle,
    Due(Instant),
    /// It has failed, and does not run before then even if it is wanted.
    BackingOff(Instant),
    Running,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Default for Jobs {
    fn default() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let (wanted, failures, is_stopped, stops) = Default::default();
        Self { id: COUNT.fetch_add(1, Ordering::Relaxed), wanted, failures, is_stopped, stops }
    }
}

impl Jobs {
    /// Fails if flushes or merges are failing, in which case waiting for them is no use.
    pub fn check(&self) -> Result<()> {
        let failures = lock(&self.failures);
        let failure =
            [Job::Flush, Job::Merge].iter().find_map(|&job| failures[job as usize].clone());
        failure.map_or(Ok(()), |error| {
            Err(error.context("writes wait for background work, which fails"))
        })
    }

    /// Has `job` run soon, and once more if it is running now.
    pub fn wake<E: JobOwner + 'static>(
        &self,
        workers: &Workers,
        job: Job,
        own: impl FnOnce() -> Arc<E>,
    ) {
        if self.wanted[job as usize].swap(true, Ordering::SeqCst) {
            return;
        }
        let pool = &workers.0[job as usize];
        let mut queue = lock(&pool.queue);
        let is_busy =
            matches!(queue.known.get(&self.id), Some(JobState::Running | JobState::BackingOff(_)));
        if is_busy || self.is_stopped.load(Ordering::SeqCst) {
            return;
        }
        queue.schedule(own(), JobState::Due(soon(job)));
        if let Err(error) = pool.add_thread(&mut queue, job) {
            lock(&self.failures)[job as usize] = Some(error);
            self.wanted[job as usize].store(false, Ordering::SeqCst);
        }
    }

    /// Waits for the jobs that are running, and starts none from now on.
    pub fn stop(&self, workers: &Workers) {
        self.is_stopped.store(true, Ordering::SeqCst);
        self.stops.cancel();
        for pool in &workers.0 {
            let is_running =
                |queue: &mut Queue| queue.known.get(&self.id) == Some(&JobState::Running);
            let waited = pool.has_finished.wait_while(lock(&pool.queue), is_running);
            let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
            let _last_reference = queue.forget(self.id);
            if queue.known.is_empty() {
                pool.has_work.notify_all();
            }
        }
    }
}

fn soon(job: Job) -> Instant {
    Instant::now() + if matches!(job, Job::Sync) { BUFFERED_DELAY } else { Duration::ZERO }
}

impl Queue {
    fn forget(&mut self, id: u64) -> Option<Arc<dyn JobOwner>> {
        match self.known.remove(&id)? {
            JobState::Due(at) | JobState::BackingOff(at) => self.waiting.remove(&(at, id)),
            JobState::Idle | JobState::Running => None,
        }
    }

    fn schedule(&mut self, owner: Arc<dyn JobOwner>, state: JobState) {
        let id = owner.jobs().id;
        self.forget(id);
        self.known.insert(id, state);
        if let JobState::Due(at) | JobState::BackingOff(at) = state {
            self.waiting.insert((at, id), owner);
        }
    }
}

impl Pool {
    /// Makes sure that some thread will run the first job that waits.
    fn add_thread(self: &Arc<Self>, queue: &mut Queue, job: Job) -> Result<()> {
        self.has_work.notify_one();
        if queue.waiting.is_empty()
            || queue.threads > queue.busy
            || queue.threads == job.most_threads()
        {
            return Ok(());
        }
        let (pool, name) = (self.clone(), format!("silt-{job:?}").to_lowercase());
        match std::thread::Builder::new()
            .name(name)
            .stack_size(16 << 20)
            .spawn(move || pool.work(job))
        {
            Ok(_) => queue.threads += 1,
            Err(error) if queue.threads == 0 => {
                return Err(Error::io("start", "a background thread", error));
            }
            Err(_) => {}
        }
        Ok(())
    }

    fn work(self: Arc<Self>, job: Job) {
        let (mut queue, mut idle_since) = (lock(&self.queue), Instant::now());
        while !queue.known.is_empty() {
            let (now, first) =
                (Instant::now(), queue.waiting.first_key_value().map(|(key, _)| *key));
            if let Some((_, id)) = first.filter(|(at, _)| *at <= now)
                && let Some(owner) = queue.forget(id)
            {
                queue.schedule(owner.clone(), JobState::Running);
                queue.busy += 1;
                // This thread is there, so a failure to start another is no error.
                self.add_thread(&mut queue, job).ok();
                drop(queue);
                let again = run(&owner, job);
                queue = lock(&self.queue);
                let is_wanted = owner.jobs().wanted[job as usize].load(Ordering::SeqCst);
                let next = match again {
                    _ if owner.jobs().is_stopped.load(Ordering::SeqCst) => JobState::Idle,
                    Ok(_) if is_wanted => JobState::Due(soon(job)),
                    Ok(again) => {
                        again.map_or(JobState::Idle, |pause| JobState::Due(Instant::now() + pause))
                    }
                    Err(_) if owner.may_recover(job) => {
                        JobState::BackingOff(Instant::now() + RETRY_DELAY)
                    }
                    Err(_) => JobState::Idle,
                };
                queue.schedule(owner, next);
                (queue.busy, idle_since) = (queue.busy - 1, Instant::now());
                self.has_finished.notify_all();
                continue;
            }
            let is_needed = first.is_some() && queue.threads == queue.busy + 1;
            if !is_needed && now >= idle_since + IDLE_TIMEOUT {
                break;
            }
            let until = first.map_or(idle_since + IDLE_TIMEOUT, |(at, _)| at);
            let waited = self.has_work.wait_timeout(queue, until.saturating_duration_since(now));
            queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        queue.threads -= 1;
        self.has_work.notify_one();
    }
}

fn run(owner: &Arc<dyn JobOwner>, job: Job) -> Result<Option<Duration>> {
    let jobs = owner.jobs();
    let interrupter = jobs.stops.begin_statement();
    if jobs.is_stopped.load(Ordering::SeqCst) {
        return Ok(None);
    }
    // Syncs and flushes are not interrupted by closing, which would only have to start them again.
    let _entered = (!matches!(job, Job::Sync | Job::Flush)).then(|| interrupter.enter());
    jobs.wanted[job as usize].store(false, Ordering::SeqCst);
    let outcome =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| owner.clone().run_once(job)));
    let outcome = outcome.unwrap_or_else(|_| Err(Error::internal("background work panicked")));
    lock(&jobs.failures)[job as usize] = outcome.as_ref().err().cloned();
    outcome.inspect_err(|error| {
        if !jobs.is_stopped.load(Ordering::SeqCst) {
            tracing::error!(%error, ?job, "background work failed");
        }
    })
}
