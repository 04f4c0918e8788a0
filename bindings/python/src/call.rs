//! Calling the engine without the GIL, so that Ctrl-C still works.
//!
//! Python runs signal handlers only on its main thread, which may be busy in the engine. The engine
//! often asks [`should_cancel`] whether to go on. That runs the handlers now and then, and an
//! exception from one cancels the statement and is raised in its place.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::errors;

const SIGNAL_PERIOD: Duration = Duration::from_millis(50);

/// Where a thread is.
#[derive(Clone, Copy)]
enum Place {
    /// In Python. The engine's own threads always count as outside.
    Outside,
    /// In the engine. It last looked for signals, or first asked whether to go on, at this time.
    InEngine(Option<Instant>),
    /// In a signal handler, which has interrupted the engine.
    InHandler,
}

thread_local! {
    static PLACE: Cell<Place> = const { Cell::new(Place::Outside) };
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

pub fn should_cancel() -> bool {
    match PLACE.get() {
        Place::InEngine(None) => PLACE.set(Place::InEngine(Some(Instant::now()))),
        Place::InEngine(Some(last)) if last.elapsed() >= SIGNAL_PERIOD => {
            PLACE.set(Place::InHandler);
            if let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) {
                RAISED.set(Some(raised));
                PLACE.set(Place::Outside);
                return true;
            }
            PLACE.set(Place::InEngine(Some(Instant::now())));
        }
        _ => {}
    }
    false
}

/// Runs `work` while other Python threads go on.
pub fn engine<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> siltdb::Result<T> + Send,
) -> PyResult<T> {
    let outer = PLACE.get();
    if matches!(outer, Place::InHandler) {
        return Err(errors::misuse("a signal handler cannot use Silt while a statement runs"));
    }
    PLACE.set(Place::InEngine(None));
    let outcome = py.detach(|| catch_unwind(AssertUnwindSafe(work)));
    PLACE.set(outer);
    match (RAISED.take(), outcome) {
        (Some(raised), _) => Err(raised),
        (None, Ok(outcome)) => outcome.map_err(errors::from_silt),
        (None, Err(_)) => Err(errors::panicked()),
    }
}

/// Drops what may have to wait for the engine, as a connection with an open transaction does.
pub fn release<T: Send>(value: T) {
    let mut value = Some(value);
    Python::try_attach(|py| py.detach(|| drop(value.take())));
}
