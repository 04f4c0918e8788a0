//! How a query that was cancelled, timed out or dropped ends its work.
//!
//! Nothing can stop a thread from outside, so the work asks [`interrupt::check`] whether to go on.
//! It must do so in every loop that can run for long:
//!
//! | The loop | Who asks |
//! |---|---|
//! | Over batches, in any operator | `optimize/checkpoints.rs` |
//! | Over pairs of rows that a join turns down | `optimize/join_checkpoints.rs` |
//! | Over the rows of a batch, in a function of DataFusion's | `functions/stepwise.rs` |
//! | Over the rows of a window's partition | `functions/frame_values.rs`, `functions/aggregates/replay.rs` |
//! | Over rows, or within one value, in a function or an aggregate of ours | Itself, by a [`Pace`] |
//!
//! The answer comes from the interrupter that the thread has entered. A task moves between threads,
//! so it enters its statement's each time that it is polled.

use std::future::poll_fn;
use std::pin::pin;

use crate::error::Result;
use crate::interrupt::{self, Interrupter};

/// Runs `future` as a part of the statement that `interrupter` belongs to.
pub(crate) async fn within<T>(interrupter: Interrupter, future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    poll_fn(|context| {
        let _entered = interrupter.enter();
        future.as_mut().poll(context)
    })
    .await
}

/// Counts the work of a loop whose steps are too short to ask after each whether to go on.
#[derive(Debug, Default)]
pub(crate) struct Pace {
    steps: usize,
}

impl Pace {
    const STEPS_BETWEEN_CHECKS: usize = 1 << 16;

    /// Notes one step and `more` of them, each about a byte or a list's element. Fails soon after
    /// the statement was stopped.
    #[inline]
    pub fn step(&mut self, more: usize) -> Result<()> {
        self.steps += 1 + more;
        if self.steps < Self::STEPS_BETWEEN_CHECKS {
            return Ok(());
        }
        self.steps = 0;
        interrupt::check()
    }
}
