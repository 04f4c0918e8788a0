//! One simulated process: its clock, and what becomes of each call that it makes to its store.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Medium;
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

/// What a test makes happen at one chosen call.
#[derive(Clone, Copy)]
pub enum Fault {
    /// The call reports an error, though it may have had its effect.
    Error,
    /// The process dies before the call.
    Death,
}

/// Stops a process before each request to an object store, until the test grants it a turn.
pub struct Turns {
    pub one_at_a_time: Semaphore,
    pub asks: mpsc::Sender<Option<String>>,
    pub granted: Arc<Semaphore>,
}

impl Turns {
    pub async fn wait(&self, request: String) -> SemaphorePermit<'_> {
        let turn = self.one_at_a_time.acquire().await.unwrap();
        // Once a test has failed, nobody listens.
        if self.asks.send(Some(request)).is_ok() {
            self.granted.acquire().await.unwrap().forget();
        }
        turn
    }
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
    /// The fault that comes after so many more changes.
    pub breaks: Option<(u32, Fault)>,
    /// After so many more changes, all calls fail until `dead` is cleared. The first of them has
    /// this fate.
    pub outage: Option<(u32, Fate)>,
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
        if let Some(hook) = self.before_call.get()
            && !self.is_dead()
        {
            hook(self);
        }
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
        if let Some(copies) = &mut state.copies {
            copies.push(medium.copy());
        }
        match state.outage.take() {
            Some((0, fate)) => {
                state.dead = true;
                return fate;
            }
            later => state.outage = later.map(|(changes, fate)| (changes - 1, fate)),
        }
        match state.breaks.take() {
            Some((0, Fault::Death)) => state.dead = true,
            Some((0, Fault::Error)) => return Fate::Unclear,
            later => state.breaks = later.map(|(changes, fault)| (changes - 1, fault)),
        }
        drop(state);
        self.fate()
    }

    pub fn kill(&self) {
        let mut state = self.state.lock();
        (state.dead, state.copies) = (true, None);
    }
}
