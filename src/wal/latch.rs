//! A signal that is given once, to all the threads that wait for it.
//!
//! It uses the standard library's condition variable, which wakes them with one system call. That of
//! `parking_lot` has each wake the next, which makes a group commit markedly slower.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

#[derive(Default)]
pub(super) struct Latch {
    is_open: Mutex<bool>,
    opened: Condvar,
}

impl Latch {
    fn is_open(&self) -> MutexGuard<'_, bool> {
        self.is_open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn open(&self) {
        *self.is_open() = true;
        self.opened.notify_all();
    }

    pub fn wait(&self) {
        drop(self.opened.wait_while(self.is_open(), |is_open| !*is_open));
    }

    /// Says whether it opened within `timeout`.
    pub fn wait_for(&self, timeout: Duration) -> bool {
        let waited = self.opened.wait_timeout_while(self.is_open(), timeout, |is_open| !*is_open);
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }
}
