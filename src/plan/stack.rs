//! Room on the stack for queries that nest deeply.
//!
//! Cloning, comparing, evaluating and dropping a tree all recurse, mostly in code that is not ours.
//! So a query's height is measured first, and the work then runs on a stack that fits it.

use futures::stream::BoxStream;
use futures::{SinkExt, StreamExt, stream};
use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};

/// Enough for one level in any pass, in a debug build.
const BYTES_PER_LEVEL: usize = 64 << 10;
const MAX_BYTES: usize = 2 << 30;
/// What the 2 MB stack of an ordinary thread can execute.
const ORDINARY: Height = Height(64);

/// About how many levels a query's trees have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Height(pub usize);

impl Height {
    fn bytes(self) -> usize {
        (self.0 + 4).saturating_mul(BYTES_PER_LEVEL).min(MAX_BYTES)
    }

    /// Calls `work` with enough stack.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        stacker::maybe_grow(self.bytes(), self.bytes(), work)
    }

    /// Opens and drives a stream with enough stack, also for the tasks that it spawns.
    pub async fn stream<T: Send + 'static>(
        self,
        threads: usize,
        open: impl Future<Output = Result<BoxStream<'static, Result<T>>>> + Send + 'static,
    ) -> Result<BoxStream<'static, Result<T>>> {
        if self <= ORDINARY {
            return open.await;
        }
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_stack_size(self.bytes())
            .enable_all()
            .build()
            .map_err(|error| Error::io("start", "threads for a deeply nested query", error))?;
        let (mut sender, receiver) = futures::channel::mpsc::channel(1);
        let task = runtime.spawn(async move {
            let mut items = open.await?;
            while let Some(item) = items.next().await {
                if sender.send(Ok(item?)).await.is_err() {
                    break;
                }
            }
            Ok(())
        });
        let runtime = Detached(Some(runtime));
        let ending = stream::once(async move {
            let _running = runtime;
            task.await.map_err(Error::internal).flatten().err().map(Err)
        });
        Ok(receiver.chain(ending.filter_map(std::future::ready)).boxed())
    }
}

/// A runtime that can be dropped from within another.
struct Detached(Option<Runtime>);

impl Drop for Detached {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// A tree that is dropped with enough stack.
#[derive(Debug)]
pub(crate) struct Tall<T: Default> {
    pub tree: T,
    pub height: Height,
}

impl<T: Default> Drop for Tall<T> {
    fn drop(&mut self) {
        self.height.run(|| drop(std::mem::take(&mut self.tree)));
    }
}
