//! Decoding on a few threads, with results in order and a bounded number in flight.
//!
//! A worker takes the next job and, in the same turn, queues the slot for its result. So the
//! reader meets the slots in the jobs' order, however the workers overtake each other.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::error::{Error, Result};

/// Cutting a file into jobs is serial, so more workers than this would only wait.
const MAX_WORKERS: usize = 4;

pub(super) type Job<T> = Box<dyn FnOnce() -> Result<T> + Send>;
pub(super) type Jobs<T> = Box<dyn Iterator<Item = Result<Job<T>>> + Send>;

/// Receives one result, or `None` for the end. A slot that is dropped unfilled is a failure.
type Slot<T> = Receiver<Option<Result<T>>>;

/// The jobs' results, up to the first error. Dropping the iterator stops the workers.
pub(super) fn run<T: Send + 'static>(
    jobs: Jobs<T>,
    threads: usize,
) -> impl Iterator<Item = Result<T>> + Send {
    let workers = threads.clamp(1, MAX_WORKERS);
    let (queue, slots) = sync_channel(2 * workers);
    let jobs = Arc::new(Mutex::new(Some(jobs)));
    let started = (0..workers).try_for_each(|_| {
        let (jobs, queue) = (jobs.clone(), queue.clone());
        let builder = thread::Builder::new().name("silt-import".into());
        builder.spawn(move || work(&jobs, &queue)).map(drop)
    });
    let mut slots = Some(started.map(|()| slots).map_err(|e| Error::io("start", "a thread", e)));
    std::iter::from_fn(move || {
        let queue = match slots.take()? {
            Ok(queue) => queue,
            Err(error) => return Some(Err(error)),
        };
        let result = queue.recv().and_then(|slot| slot.recv()).unwrap_or_else(|_| {
            Some(Err(Error::invalid("the file could not be decoded; it may be damaged")))
        })?;
        slots = result.is_ok().then_some(Ok(queue));
        Some(result)
    })
}

fn work<T>(shared: &Mutex<Option<Jobs<T>>>, queue: &SyncSender<Slot<T>>) {
    loop {
        let Ok(mut turn) = shared.lock() else { return };
        let Some(jobs) = turn.as_mut() else { return };
        let (result, slot) = sync_channel(1);
        if queue.send(slot).is_err() {
            return;
        }
        let job = jobs.next();
        if !matches!(job, Some(Ok(_))) {
            *turn = None;
        }
        drop(turn);
        if result.send(job.map(|job| job?())).is_err() {
            return;
        }
    }
}
