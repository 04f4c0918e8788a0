//! Stopping a statement: by a cancel handle, by dropping its future, or at its timeout.
//!
//! Each thread that works for a statement [enters](Interrupter::enter) the statement's
//! [`Interrupter`]. Code at any depth can then [`check`] whether to go on: a loop inside a function,
//! a wait for a lock, or a request to an object store.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::error::{Error, ErrorKind, Result};

/// How often a thread that waits looks whether its statement was stopped.
pub(crate) const POLL_PERIOD: Duration = Duration::from_millis(10);

thread_local! {
    static CURRENT: RefCell<Option<Interrupter>> = const { RefCell::new(None) };
}

/// Fails if the statement that this thread works for was stopped.
pub(crate) fn check() -> Result<()> {
    CURRENT.with_borrow(|current| current.as_ref().map_or(Ok(()), Interrupter::check))
}

/// The interrupter that this thread has entered, for handing to another thread.
pub(crate) fn current() -> Option<Interrupter> {
    CURRENT.with_borrow(Clone::clone)
}

/// Takes a lock whose holder may be waiting for I/O, unless the statement is stopped first.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    loop {
        match mutex.try_lock_for(POLL_PERIOD) {
            Some(guard) => return Ok(guard),
            None => check()?,
        }
    }
}

/// Counts a connection's cancellations. Each stops the statements that began before it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cancellations(Arc<AtomicU64>);

impl Cancellations {
    pub fn cancel(&self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }

    pub fn begin_statement(&self) -> Interrupter {
        Interrupter {
            cancellations: self.clone(),
            seen: self.0.load(Ordering::SeqCst),
            abandoned: None,
            deadline: None,
        }
    }
}

/// What one statement asks, now and then, whether to go on.
#[derive(Clone)]
pub(crate) struct Interrupter {
    cancellations: Cancellations,
    seen: u64,
    /// Set when nobody waits for the statement any more.
    pub abandoned: Option<Arc<AtomicBool>>,
    deadline: Option<Instant>,
}

impl Interrupter {
    /// Zero means no timeout.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        let deadline = (!timeout.is_zero()).then(|| Instant::now().checked_add(timeout)).flatten();
        Self { deadline, ..self.clone() }
    }

    /// Makes this the thread's current interrupter until the guard is dropped.
    pub fn enter(&self) -> Guard {
        Guard { outer: CURRENT.replace(Some(self.clone())), _same_thread: PhantomData }
    }

    pub fn check(&self) -> Result<()> {
        let abandoned = self.abandoned.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed));
        if abandoned || self.cancellations.0.load(Ordering::Relaxed) != self.seen {
            return Err(Error::new(ErrorKind::Cancelled, "the statement was cancelled"));
        }
        match self.deadline {
            Some(deadline) if Instant::now() >= deadline => Err(Error::new(
                ErrorKind::Cancelled,
                "the statement ran longer than statement_timeout",
            )),
            _ => Ok(()),
        }
    }
}

/// Puts back the interrupter that the thread had before.
#[must_use]
pub(crate) struct Guard {
    outer: Option<Interrupter>,
    _same_thread: PhantomData<*const ()>,
}

impl Drop for Guard {
    fn drop(&mut self) {
        CURRENT.set(self.outer.take());
    }
}
