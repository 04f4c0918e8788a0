//! Time, behind a seam, so that a test can let leases expire without waiting for them.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub(crate) trait Clock: Send + Sync {
    /// Microseconds since 1970. Other machines compare it with theirs.
    fn now(&self) -> i64;
    /// The time for measuring periods, which never goes back.
    fn instant(&self) -> Instant;
    fn sleep(&self, time: Duration);
    /// Whether time passes by itself. If not, no thread can wait for it, and whoever moves the
    /// clock also runs the background jobs.
    fn is_running(&self) -> bool;
}

pub(super) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> i64 {
        now()
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }

    fn is_running(&self) -> bool {
        true
    }
}

/// The system's microseconds since 1970.
pub(crate) fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
}
