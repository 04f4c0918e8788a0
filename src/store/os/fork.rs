//! Keeping a forked child away from its parent's databases.
//!
//! A child gets a copy of every handle, but none of the threads behind them, and it shares the
//! parent's file locks. So it lets go of the locks at once, refuses to use the handles, and never
//! runs their destructors, which would close the parent's database or wait for those threads.
//!
//! It also gets the process's statics as they are. One that another thread was initializing stays
//! locked for ever, so a fork waits for work that [holds it off](hold_off_forks).

use std::fs::File;
use std::io;
use std::os::fd::RawFd;
use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use memmap2::{MmapOptions, MmapRaw};

use crate::error::{Error, Result};

/// How many forks lie between the first process and this one.
static FORKS: AtomicU64 = AtomicU64::new(0);

/// How many threads hold off forks, and how many wait to fork.
static HOLDING_OFF: AtomicU64 = AtomicU64::new(0);
static FORKING: AtomicU64 = AtomicU64::new(0);
/// A fork goes ahead after this long, since the work may be waiting for the thread that forks.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_micros(100);

/// A bit for each descriptor that may hold a lock. The child reads it, and so it has no mutex.
static LOCKING: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];

fn watch_for_forks() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the child's handler makes only calls that are allowed between `fork` and `exec`.
        let status = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        if status != 0 {
            tracing::error!(status, "a forked child would keep this process's locks");
        }
    });
}

extern "C" fn before() {
    FORKING.fetch_add(1, SeqCst);
    let started = Instant::now();
    while HOLDING_OFF.load(SeqCst) > 0 && started.elapsed() < LONGEST_WAIT {
        std::thread::sleep(PAUSE);
    }
}

extern "C" fn in_parent() {
    FORKING.fetch_sub(1, SeqCst);
}

extern "C" fn in_child() {
    FORKING.store(0, SeqCst);
    HOLDING_OFF.store(0, SeqCst);
    FORKS.fetch_add(1, SeqCst);
    for (first, word) in (0..).step_by(64).zip(&LOCKING).filter(|(_, word)| word.load(Relaxed) != 0)
    {
        let bits = word.swap(0, Relaxed);
        for descriptor in (0..64).filter(|bit| bits >> bit & 1 == 1).map(|bit| first + bit) {
            // The number stays taken, since a `File` in the child's memory still names it.
            // SAFETY: these calls touch no memory but the path, which is a constant.
            unsafe {
                let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY);
                if libc::dup2(null, descriptor) < 0 {
                    libc::close(descriptor);
                }
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
                libc::close(null);
            }
        }
    }
}

/// Does `work`, which must be short, at a time when no thread forks.
pub(crate) fn hold_off_forks<T>(work: impl FnOnce() -> T) -> T {
    struct Hold;
    impl Drop for Hold {
        fn drop(&mut self) {
            HOLDING_OFF.fetch_sub(1, SeqCst);
        }
    }
    watch_for_forks();
    loop {
        HOLDING_OFF.fetch_add(1, SeqCst);
        let hold = Hold;
        if FORKING.load(SeqCst) == 0 {
            return work();
        }
        drop(hold);
        std::thread::sleep(PAUSE);
    }
}

fn bit_of(descriptor: RawFd) -> Option<(&'static AtomicU64, u64)> {
    Some((LOCKING.get(descriptor as usize / 64)?, 1 << (descriptor % 64)))
}

/// From now on a child does not keep this descriptor's file open.
pub(super) fn withhold(descriptor: RawFd) {
    watch_for_forks();
    if let Some((word, bit)) = bit_of(descriptor) {
        word.fetch_or(bit, SeqCst);
    }
}

/// Undoes [`withhold`], before the descriptor is closed.
pub(super) fn stop_withholding(descriptor: RawFd) {
    if let Some((word, bit)) = bit_of(descriptor) {
        word.fetch_and(!bit, SeqCst);
    }
}

/// A mapping of `file` that nobody reads, and that a child does not inherit.
pub(super) fn map_for_this_process(file: &File) -> io::Result<MmapRaw> {
    let mapping = MmapOptions::new().len(1).map_raw_read_only(file)?;
    #[cfg(target_os = "linux")]
    mapping.advise(memmap2::Advice::DontFork)?;
    Ok(mapping)
}

/// The process in which something was made.
#[derive(Clone, Copy)]
pub(crate) struct Origin(u64);

impl Origin {
    pub fn here() -> Self {
        watch_for_forks();
        Self(FORKS.load(SeqCst))
    }

    pub fn is_inherited(self) -> bool {
        self.0 != FORKS.load(Relaxed)
    }

    /// Fails in a forked child.
    pub fn check(self) -> Result<()> {
        match self.is_inherited() {
            false => Ok(()),
            true => Err(Error::wrong_state(
                "the database was opened before this process was forked; open it again here",
            )),
        }
    }
}

/// A value that a forked child can neither reach nor drop.
pub(crate) struct ProcessBound<T> {
    origin: Origin,
    /// `None` only while it is dropped.
    value: Option<T>,
}

impl<T> ProcessBound<T> {
    pub fn new(value: T) -> Self {
        Self { origin: Origin::here(), value: Some(value) }
    }

    pub fn get(&self) -> Result<&T> {
        self.origin.check()?;
        self.value.as_ref().ok_or_else(|| Error::internal("a dropped value was used"))
    }

    pub fn get_mut(&mut self) -> Result<&mut T> {
        self.origin.check()?;
        self.value.as_mut().ok_or_else(|| Error::internal("a dropped value was used"))
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        if self.origin.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_child_finds_the_work_that_held_off_its_fork_done() {
        let (is_done, (sender, begun)) = (AtomicBool::new(false), channel());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                hold_off_forks(|| {
                    sender.send(()).unwrap();
                    std::thread::sleep(Duration::from_millis(50));
                    is_done.store(true, SeqCst);
                })
            });
            begun.recv().unwrap();
            let mut status = -1;
            // SAFETY: the child only reads an atomic and ends, and `status` outlives the call.
            unsafe {
                match libc::fork() {
                    0 => libc::_exit(i32::from(!is_done.load(SeqCst))),
                    child => libc::waitpid(child, &mut status, 0),
                };
            }
            assert_eq!(status, 0);
        });
    }
}
