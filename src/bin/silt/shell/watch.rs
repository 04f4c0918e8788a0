//! A thread that watches the running statement: it shows progress, and cancels on Ctrl-C.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use siltdb::blocking::Connection;
use siltdb::{CancelHandle, ProgressHandle};
use tokio::signal::unix::{SignalKind, signal};

use crate::shell::failure::{Failure, Result};
use crate::shell::progress;

const QUIET_FOR: Duration = Duration::from_millis(700);
const TICK: Duration = Duration::from_millis(100);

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
    /// When the statement started and how far it is, for as long as that may be drawn.
    shown: Option<(Instant, ProgressHandle)>,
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
        let listen = async { signal(SignalKind::interrupt()) };
        let mut interrupts = runtime.block_on(listen).map_err(failed)?;
        spawn(move || {
            while runtime.block_on(interrupts.recv()).is_some() {
                shared.interrupted.store(true, Ordering::Relaxed);
                if let Some(statement) = &shared.state.lock().running {
                    statement.cancel();
                }
            }
        })
    }

    pub fn start(&self, connection: &Connection) {
        if self.active {
            let mut state = self.shared.state.lock();
            state.running = Some(connection.cancel_handle());
            state.shown = Some((Instant::now(), connection.progress_handle()));
        }
    }

    /// Takes the progress line away for the rest of the statement, to make room for output.
    pub fn stop(&self) {
        if self.active {
            let mut state = self.shared.state.lock();
            state.shown = None;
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
        if let Some((since, handle)) = &self.shown
            && since.elapsed() > QUIET_FOR
        {
            // A line that wrapped could not be drawn over.
            let size = terminal_size::terminal_size_of(io::stderr());
            let width = size.map_or(80, |(width, _)| usize::from(width.0));
            let line = progress::line(since.elapsed(), handle.current());
            draw_line(&line.chars().take(width.saturating_sub(1)).collect::<String>());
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
