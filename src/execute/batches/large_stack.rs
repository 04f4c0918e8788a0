//! Running a deeply nested query on threads whose stacks fit it.

use futures::stream::BoxStream;
use futures::{SinkExt, StreamExt, stream};
use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};
use crate::plan::stack::Height;

/// What the 2 MB stack of an ordinary thread can execute.
const ORDINARY: Height = Height(64);

/// Opens and drives a stream with enough stack, also for the tasks that it spawns.
pub(super) async fn stream<T: Send + 'static>(
    height: Height,
    threads: usize,
    open: impl Future<Output = Result<BoxStream<'static, Result<T>>>> + Send + 'static,
) -> Result<BoxStream<'static, Result<T>>> {
    if height <= ORDINARY {
        return open.await;
    }
    let runtime = Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(height.bytes())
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
    let runtime = DetachedRuntime(Some(runtime));
    let ending = stream::once(async move {
        let _running = runtime;
        task.await.map_err(Error::internal).flatten().err().map(Err)
    });
    Ok(receiver.chain(ending.filter_map(std::future::ready)).boxed())
}

/// A runtime that can be dropped from within another.
struct DetachedRuntime(Option<Runtime>);

impl Drop for DetachedRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
