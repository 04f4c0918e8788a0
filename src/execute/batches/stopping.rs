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

use crate::interrupt::Interrupter;

/// Runs `future` as a part of the statement that `interrupter` belongs to.
pub(crate) async fn within<T>(interrupter: Interrupter, future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    poll_fn(|context| {
        let _entered = interrupter.enter();
        future.as_mut().poll(context)
    })
    .await
}
