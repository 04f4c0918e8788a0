//! Stopping a statement: by a cancel handle, by dropping its future, or at its timeout.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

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
