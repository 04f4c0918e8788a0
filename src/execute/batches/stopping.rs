//! How a query that was cancelled, timed out or dropped ends its work.
//!
//! Nothing can stop a thread from outside, so the work asks `interrupt::check` whether to go on.
//! It must do so in every loop that can run for long:
//!
//! | The loop | Who asks |
//! |---|---|
//! | Over batches, in any operator | `workarounds/checkpoints.rs` |
//! | Over pairs of rows that a join turns down | `workarounds/join_checkpoints.rs` |
//! | Either of those, in a query that uses workers | `distributed/stop_checks.rs` |
//! | Over the rows of a batch, in DataFusion's functions | `functions/workarounds/stepwise.rs` |
//! | Over the rows of a window's partition | `functions/workarounds/frame_values.rs` |
//! | Over rows, or within one value, in our functions | Each function, by a `Pace` |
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
