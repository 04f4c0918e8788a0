//! A thread that watches the running statement: it shows progress, and cancels on Ctrl-C.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use siltdb::CancelHandle;

use crate::shell::failure::{Failure, Result};

const QUIET_FOR: Duration = Duration::from_millis(700);
const TICK: Duration = Duration::from_millis(100);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

pub struct Watch {
    shared: Arc<Shared>,
    /// Whether anybody looks at `shared`. A piped script pays nothing.
    active: bool,
}

#[derive(Default)]
struct Shared {
    interrupted: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    running: Option<CancelHandle>,
    /// When the statement started, for as long as progress may be drawn.
    since: Option<Instant>,
    drawn: bool,
}

impl Watch {
    pub fn new(shows_progress: bool) -> Result<Self> {
        let shared = Arc::new(Shared::default());
        if shows_progress && std::env::var("TERM").is_ok_and(|term| term != "dumb") {
            let shared = shared.clone();
            spawn(move || {
                loop {
                    thread::sleep(TICK);
                    shared.state.lock().draw();
                }
            })?;
        }
        Ok(Self { shared, active: shows_progress })
    }

    /// From now on Ctrl-C cancels the running statement, and no longer ends the process.
    pub fn catch_interrupts(&mut self) -> Result<()> {
        let failed = |error| Failure::io("catch", "Ctrl-C", error);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build();
        let runtime = runtime.map_err(failed)?;
        let shared = self.shared.clone();
        self.active = true;
        #[cfg(unix)]
        let listen = || tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt());
        #[cfg(windows)]
        let listen = tokio::signal::windows::ctrl_c;
        let mut interrupts = runtime.block_on(async { listen() }).map_err(failed)?;
        spawn(move || {
            while runtime.block_on(interrupts.recv()).is_some() {
                shared.interrupted.store(true, Ordering::Relaxed);
                if let Some(statement) = &shared.state.lock().running {
                    statement.cancel();
                }
            }
        })
    }

    pub fn start(&self, handle: impl FnOnce() -> CancelHandle) {
        if self.active {
            let mut state = self.shared.state.lock();
            (state.running, state.since) = (Some(handle()), Some(Instant::now()));
        }
    }

    /// Takes the progress line away for the rest of the statement, to make room for output.
    pub fn stop(&self) {
        if self.active {
            let mut state = self.shared.state.lock();
            state.since = None;
            if std::mem::take(&mut state.drawn) {
                draw_line("");
            }
        }
    }

    /// Makes the scripts that are running stop after their present statement.
    pub fn interrupt(&self) {
        self.shared.interrupted.store(true, Ordering::Relaxed);
    }

    pub fn was_interrupted(&self) -> bool {
        self.shared.interrupted.load(Ordering::Relaxed)
    }

    /// Fails if the user has asked to stop.
    pub fn check(&self) -> Result<()> {
        if self.was_interrupted() {
            Err(Failure::new("the statement was cancelled"))
        } else {
            Ok(())
        }
    }

    /// Back at the prompt: nothing runs, and an earlier Ctrl-C is spent.
    pub fn reset(&self) {
        self.shared.state.lock().running = None;
        self.shared.interrupted.store(false, Ordering::Relaxed);
    }
}

impl State {
    fn draw(&mut self) {
        if let Some(elapsed) = self.since.map(|since| since.elapsed()).filter(|e| *e > QUIET_FOR) {
            let frame = SPINNER[(elapsed.as_millis() / TICK.as_millis()) as usize % SPINNER.len()];
            draw_line(&format!("{frame} {:.1} s (Ctrl-C cancels)", elapsed.as_secs_f64()));
            self.drawn = true;
        }
    }
}

fn draw_line(text: &str) {
    // Progress that cannot be shown is no reason to fail a statement.
    let _ = io::stderr().write_all(format!("\r{text}\x1b[K").as_bytes());
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = thread::Builder::new().name("silt-watch".into()).spawn(work);
    spawned.map(drop).map_err(|error| Failure::io("start", "a thread", error))
}
