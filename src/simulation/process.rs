//! One simulated process: its clock, and what becomes of each call that it makes to its store.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;

use super::Medium;
use super::takeovers::Turns;
use crate::store::Clock;

/// Moves only when somebody sleeps.
pub struct StillClock {
    start: Instant,
    micros: AtomicU64,
}

impl StillClock {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { start: Instant::now(), micros: AtomicU64::new(0) })
    }
}

impl Clock for StillClock {
    fn now(&self) -> i64 {
        self.micros.load(Ordering::SeqCst) as i64
    }

    fn instant(&self) -> Instant {
        self.start + Duration::from_micros(self.now() as u64)
    }

    fn sleep(&self, time: Duration) {
        self.micros.fetch_add(time.as_micros() as u64, Ordering::SeqCst);
    }

    fn is_running(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Succeeds,
    /// Reports an error, and has had no effect.
    Fails,
    /// Reports an error, but has had some or all of its effect.
    Unclear,
}

pub struct Process {
    pub clock: Arc<StillClock>,
    /// Set if it shares an object store with others that run at the same time.
    pub turns: Option<Turns>,
    /// Runs before each call, for as long as the process lives.
    pub before_call: OnceLock<Hook>,
    pub state: Mutex<State>,
}

type Hook = Box<dyn Fn(&Process) + Send + Sync>;

pub struct State {
    pub rng: Rng,
    pub dead: bool,
    /// One call in this many fails. Zero for none.
    pub fails_one_in: u32,
    pub spares_reads: bool,
    /// After so many more changes, one fails, or with `true`, the process dies.
    pub breaks: Option<(u32, bool)>,
    /// After so many more changes, all calls fail until `dead` is cleared. With `true`, the first of
    /// them has its effect.
    pub outage: Option<(u32, bool)>,
    pub failures: u32,
    /// If wanted, a copy of the medium from before each call that changes it. Reads need none: a
    /// crash at a read leaves what a crash at the next change does.
    pub copies: Option<Vec<Arc<dyn Medium>>>,
}

impl Process {
    pub fn new(clock: &Arc<StillClock>, rng: Rng, turns: Option<Turns>) -> Arc<Self> {
        let state = State {
            rng,
            dead: false,
            fails_one_in: 0,
            spares_reads: false,
            breaks: None,
            outage: None,
            failures: 0,
            copies: None,
        };
        Arc::new(Self {
            clock: clock.clone(),
            turns,
            before_call: OnceLock::new(),
            state: Mutex::new(state),
        })
    }

    pub fn is_dead(&self) -> bool {
        self.state.lock().dead
    }

    fn run_hook(&self) {
        self.before_call.get().filter(|_| !self.is_dead()).iter().for_each(|hook| hook(self));
    }

    /// Decides the fate of a call that only reads.
    pub fn call(&self) -> Fate {
        self.run_hook();
        if self.state.lock().spares_reads { Fate::Succeeds } else { self.fate() }
    }

    fn fate(&self) -> Fate {
        let state = &mut *self.state.lock();
        if state.dead {
            return Fate::Fails;
        }
        if state.fails_one_in == 0 || state.rng.u32(..state.fails_one_in) > 0 {
            return Fate::Succeeds;
        }
        state.failures += 1;
        if state.rng.bool() { Fate::Fails } else { Fate::Unclear }
    }

    /// Decides the fate of a call that changes `medium`.
    pub fn change(&self, medium: &dyn Medium) -> Fate {
        self.run_hook();
        let mut state = self.state.lock();
        state.copies.iter_mut().for_each(|copies| copies.push(medium.copy()));
        match state.outage.take() {
            Some((0, takes_effect)) => {
                state.dead = true;
                return if takes_effect { Fate::Unclear } else { Fate::Fails };
            }
            later => state.outage = later.map(|(changes, effect)| (changes - 1, effect)),
        }
        match state.breaks.take() {
            Some((0, true)) => state.dead = true,
            Some((0, false)) => return Fate::Unclear,
            later => state.breaks = later.map(|(changes, dies)| (changes - 1, dies)),
        }
        drop(state);
        self.fate()
    }

    pub fn kill(&self) {
        let mut state = self.state.lock();
        (state.dead, state.copies) = (true, None);
    }
}
