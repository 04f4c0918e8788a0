//! Stopping a statement: by a cancel handle, by dropping its future, or at its timeout.
//!
//! Each thread that works for a statement [enters](Interrupter::enter) the statement's
//! [`Interrupter`]. Code at any depth can then [`check`] whether to go on: a loop inside a function,
//! a wait for a lock, or a request to an object store.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::error::{Error, ErrorKind, Result};
use crate::progress::{Activity, Meter, Stage};

/// How often a thread that waits looks whether its statement was stopped.
pub(crate) const POLL_PERIOD: Duration = Duration::from_millis(10);

/// How long a stopped statement still waits for the store. A store that works answers in this time,
/// and then nobody has to wonder whether a commit happened.
const GRACE: Duration = Duration::from_millis(400);

/// The bytes that one call of a function may always produce, however low `memory_limit` is.
const MIN_ROOM: usize = 16 << 20;

thread_local! {
    static CURRENT: RefCell<Option<Interrupter>> = const { RefCell::new(None) };
    /// When this thread, waiting for the store, first saw that its statement was stopped.
    static STOP_NOTICED: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Fails if the statement that this thread works for was stopped.
pub(crate) fn check() -> Result<()> {
    CURRENT.with_borrow(|current| current.as_ref().map_or(Ok(()), Interrupter::check))
}

/// Fails if one call of a function would make more `bytes` than this thread's statement has room for.
pub(crate) fn check_room(bytes: usize) -> Result<()> {
    if bytes > MIN_ROOM
        && CURRENT.with_borrow(|own| own.as_ref().is_some_and(|own| bytes > own.room))
    {
        return Err(Error::out_of_memory(
            "a function's results need more memory than memory_limit allows; raise the setting",
        ));
    }
    Ok(())
}

/// Like [`check`], for a wait for the store: it fails only once the [`GRACE`] is over.
pub(crate) fn check_after_grace() -> Result<()> {
    let outcome = check();
    let noticed = outcome.is_err().then(|| STOP_NOTICED.get().unwrap_or_else(Instant::now));
    STOP_NOTICED.set(noticed);
    if noticed.is_some_and(|at| at.elapsed() < GRACE) { Ok(()) } else { outcome }
}

/// Runs `work`, which is stopped after `timeout` if its statement is not stopped sooner.
pub(crate) fn within<T>(timeout: Duration, work: impl FnOnce() -> T) -> T {
    let outer = current().unwrap_or_else(|| Cancellations::default().begin_statement());
    let mut inner = outer.with_timeout(timeout);
    inner.deadline = match (inner.deadline, outer.deadline) {
        (Some(own), Some(outer)) => Some(own.min(outer)),
        (own, outer) => own.or(outer),
    };
    let _entered = inner.enter();
    work()
}

/// The interrupter that this thread has entered, for handing to another thread.
pub(crate) fn current() -> Option<Interrupter> {
    CURRENT.with_borrow(Clone::clone)
}

/// Begins a stage of this thread's statement. Nobody watches one that a background job begins.
pub(crate) fn begin_stage(activity: Activity, total: u64) -> Stage {
    let begin = |own: &Interrupter| own.cancellations.meter().begin(activity, total);
    CURRENT.with_borrow(|current| current.as_ref().map(begin).unwrap_or_default())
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

/// What other threads can reach of a connection.
#[derive(Debug, Default)]
struct Signals {
    cancellations: AtomicU64,
    meter: Meter,
}

/// Counts a connection's cancellations. Each stops the statements that began before it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cancellations {
    signals: Arc<Signals>,
    /// Asked at each check whether to cancel, for a program that cannot cancel from another thread.
    is_wanted: Option<fn() -> bool>,
}

impl Cancellations {
    pub fn asking(is_wanted: fn() -> bool) -> Self {
        Self { is_wanted: Some(is_wanted), ..Self::default() }
    }

    pub fn cancel(&self) {
        self.signals.cancellations.fetch_add(1, Ordering::SeqCst);
    }

    pub fn meter(&self) -> &Meter {
        &self.signals.meter
    }

    pub fn begin_statement(&self) -> Interrupter {
        Interrupter {
            cancellations: self.clone(),
            seen: self.signals.cancellations.load(Ordering::SeqCst),
            abandoned: None,
            deadline: None,
            room: usize::MAX,
        }
    }
}

/// What one statement asks, now and then, whether to go on.
#[derive(Clone)]
pub(crate) struct Interrupter {
    cancellations: Cancellations,
    /// The connection's count of cancellations when the statement began.
    seen: u64,
    /// Set when nobody waits for the statement any more.
    pub abandoned: Option<Arc<AtomicBool>>,
    deadline: Option<Instant>,
    /// The most bytes that one call of a function may make.
    pub room: usize,
}

impl Interrupter {
    /// Zero means no timeout.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        let deadline = (!timeout.is_zero()).then(|| Instant::now().checked_add(timeout)).flatten();
        Self { deadline, ..self.clone() }
    }

    /// How long the statement may still run, if it has a timeout.
    #[cfg(feature = "distributed")]
    pub fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Makes this the thread's current interrupter until the guard is dropped.
    pub fn enter(&self) -> Guard {
        let outer = CURRENT.replace(Some(self.clone()));
        if outer.is_none() {
            STOP_NOTICED.set(None);
        }
        Guard { outer, _same_thread: PhantomData }
    }

    pub fn check(&self) -> Result<()> {
        if self.cancellations.is_wanted.is_some_and(|is_wanted| is_wanted()) {
            self.cancellations.cancel();
        }
        let abandoned = self.abandoned.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed));
        if abandoned
            || self.cancellations.signals.cancellations.load(Ordering::Relaxed) != self.seen
        {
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
        CURRENT.with_borrow_mut(|current| std::mem::swap(current, &mut self.outer));
    }
}

/// Counts the work of a loop whose steps are too short to ask after each whether to go on.
#[derive(Debug, Default)]
pub(crate) struct Pace {
    steps: usize,
}

impl Pace {
    const STEPS_BETWEEN_CHECKS: usize = 1 << 16;

    /// Counts `1 + more` steps, each about the work of one byte or one element of a list. Fails soon
    /// after the statement was stopped.
    #[inline]
    pub fn step(&mut self, more: usize) -> Result<()> {
        self.steps += 1 + more;
        if self.steps < Self::STEPS_BETWEEN_CHECKS {
            return Ok(());
        }
        self.steps = 0;
        check()
    }
}
