//! Running several processes so that a seed decides how their calls interleave.
//!
//! Each process is a thread, but only one runs at a time. Before any of its calls it may have to let
//! another run, and now and then it is paused for hundreds of the others' calls.

use fastrand::Rng;
use parking_lot::{Condvar, Mutex, MutexGuard};

pub struct Scheduler {
    state: Mutex<State>,
    /// One for each seat.
    called: Vec<Condvar>,
}

struct State {
    rng: Rng,
    running: usize,
    calls: u64,
    /// For each seat, the call before which it is paused. `None` once its thread has ended.
    paused_until: Vec<Option<u64>>,
}

impl Scheduler {
    pub fn new(seats: usize, rng: Rng) -> Self {
        let state = State { rng, running: 0, calls: 0, paused_until: vec![Some(0); seats] };
        Self { state: Mutex::new(state), called: (0..seats).map(|_| Condvar::new()).collect() }
    }

    /// Runs `work` for each seat, on a thread of its own.
    pub fn run(&self, work: impl Fn(usize) + Sync) {
        struct Leaving<'a>(&'a Scheduler, usize);
        impl Drop for Leaving<'_> {
            fn drop(&mut self) {
                let mut state = self.0.state.lock();
                state.paused_until[self.1] = None;
                self.0.hand_over(&mut state);
            }
        }
        std::thread::scope(|scope| {
            for seat in 0..self.called.len() {
                let work = &work;
                let thread = std::thread::Builder::new().stack_size(16 << 20);
                let run = move || {
                    self.wait(seat, &mut self.state.lock());
                    let _leaving = Leaving(self, seat);
                    work(seat);
                };
                thread.spawn_scoped(scope, run).unwrap();
            }
        });
    }

    /// Returns when `seat` may make its next call.
    pub fn before_call(&self, seat: usize) {
        let mut state = self.state.lock();
        state.calls += 1;
        match state.rng.u8(..) {
            0..=1 => state.paused_until[seat] = Some(state.calls + state.rng.u64(..800)),
            2..=40 => {}
            _ => return,
        }
        self.hand_over(&mut state);
        self.wait(seat, &mut state);
    }

    /// Calls one of the seats that are not paused, or else the one whose pause ends first.
    fn hand_over(&self, state: &mut State) {
        let State { rng, running, calls, paused_until } = state;
        let wakes = |seat: usize| Some((paused_until[seat]?.max(*calls), rng.u32(..), seat));
        if let Some((.., seat)) = (0..self.called.len()).filter_map(wakes).min() {
            *running = seat;
            self.called[seat].notify_one();
        }
    }

    fn wait(&self, seat: usize, state: &mut MutexGuard<'_, State>) {
        self.called[seat].wait_while(state, |state| state.running != seat);
    }
}
