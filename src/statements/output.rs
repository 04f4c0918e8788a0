//! What a statement gives back, and running a plan for a caller that is not async.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use arrow::array::RecordBatch;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;

use super::instance::Instance;
use crate::error::{Error, Result};
use crate::execute::batches::BatchQuery;
use crate::interrupt::{Interrupter, POLL_PERIOD};
use crate::store::ProcessBound;
use crate::value::array::row_of;
use crate::value::calendar::Zone;
use crate::value::{Field, Value};

#[derive(Default)]
pub(crate) struct Output {
    /// Empty if the statement returns no rows.
    pub columns: Arc<[Field]>,
    /// Rows that are here already, and then a query that gives more.
    pub rows: Vec<Vec<Value>>,
    pub batches: Option<Box<Batches>>,
    /// Whether that query only reads back rows that are computed already.
    pub is_spooled: bool,
    /// For a statement that writes rows, how many.
    pub changed: Option<u64>,
    /// The key of the last row that an `INSERT … VALUES` made, if the key is one integer.
    pub last_key: Option<i64>,
    /// What the user should know about a statement that succeeded, each as a whole sentence.
    pub warnings: Vec<String>,
    /// The time zone in which its instants are to be shown, unless that is UTC.
    pub zone: Option<Zone>,
}

impl Output {
    pub fn rows(columns: impl Into<Arc<[Field]>>, rows: Vec<Vec<Value>>) -> Self {
        Self { columns: columns.into(), rows, ..Self::default() }
    }

    pub fn warning(warning: impl Into<String>) -> Self {
        Self { warnings: vec![warning.into()], ..Self::default() }
    }

    pub fn changed(count: u64) -> Self {
        Self { changed: Some(count), ..Self::default() }
    }

    /// Runs the query to its end, and gives the number of rows that were written.
    pub fn finish(self) -> Result<u64> {
        if let Some(mut batches) = self.batches {
            batches.try_for_each(|batch| batch.map(drop))?;
        }
        Ok(self.changed.unwrap_or(0))
    }

    /// Runs the query to its end, and puts all its rows in `rows`.
    pub fn collected(mut self) -> Result<Self> {
        let Some(batches) = self.batches.take() else { return Ok(self) };
        for batch in batches {
            let batch = batch?;
            self.rows.extend((0..batch.num_rows()).map(|row| row_of(&batch, row, &self.columns)));
        }
        Ok(self)
    }
}

/// A query that runs on the database's threads, a little ahead of its reader. Dropping it stops it.
pub(crate) struct Batches {
    receiver: ProcessBound<mpsc::Receiver<Result<Option<RecordBatch>>>>,
    task: ProcessBound<tokio::task::AbortHandle>,
    interrupter: Interrupter,
    /// The first batch, if it has been waited for and not taken.
    first: Option<RecordBatch>,
    ended: bool,
    stop: StopSignal,
    _instance: Arc<Instance>,
}

/// Tells the threads that compute a query to stop. Aborting its tasks is not enough, because a task
/// ends only when it next yields.
#[derive(Clone, Default)]
struct StopSignal {
    abandoned: Arc<AtomicBool>,
}

impl StopSignal {
    fn raise(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }
}

impl Batches {
    pub fn start(
        instance: &Arc<Instance>,
        plan: BatchQuery,
        interrupter: Interrupter,
    ) -> Result<Self> {
        let (sender, receiver) = mpsc::channel(2);
        let (watched, stop) = (interrupter.clone(), StopSignal::default());
        let (mut of_query, stop_at_end) = (interrupter.clone(), stop.clone());
        of_query.abandoned = Some(Arc::clone(&stop.abandoned));
        let task = instance.runtime()?.spawn(async move {
            let produce = std::panic::AssertUnwindSafe(async {
                let mut stream = plan.execute(of_query).await?;
                while let Some(batch) = stream.next().await.transpose()? {
                    if batch.num_rows() > 0 && sender.send(Ok(Some(batch))).await.is_err() {
                        break;
                    }
                }
                Ok(None)
            });
            let watch = async {
                loop {
                    tokio::time::sleep(POLL_PERIOD).await;
                    watched.check()?;
                }
            };
            let end = tokio::select! {
                end = produce.catch_unwind() => end.unwrap_or_else(|_| Err(Error::internal("the query panicked"))),
                end = watch => end,
            };
            // After an error or a `LIMIT`, other partitions may still be at work.
            stop_at_end.raise();
            // If nobody listens any more, nobody needs to know.
            sender.send(end).await.ok();
        });
        Ok(Self {
            receiver: ProcessBound::new(receiver),
            task: ProcessBound::new(task.abort_handle()),
            interrupter,
            first: None,
            ended: false,
            stop,
            _instance: instance.clone(),
        })
    }

    /// Waits for the first batch, so that an error that comes before any row is reported here.
    pub fn wait_for_first(&mut self) -> Result<()> {
        self.first = self.next().transpose()?;
        Ok(())
    }

    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<RecordBatch>>> {
        if let Some(first) = self.first.take() {
            return Poll::Ready(Some(Ok(first)));
        }
        if self.ended {
            return Poll::Ready(None);
        }
        let message = match self.interrupter.check().and_then(|()| self.receiver.get_mut()) {
            // The end is a message of its own, so that a query that died is never taken for complete.
            Ok(receiver) => std::task::ready!(receiver.poll_recv(context))
                .unwrap_or_else(|| Err(Error::internal("the query vanished"))),
            Err(error) => Err(error),
        };
        self.ended = !matches!(message, Ok(Some(_)));
        if self.ended {
            self.stop.raise();
        }
        Poll::Ready(message.transpose())
    }
}

/// Blocks the thread, which may belong to any runtime or to none.
impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        struct Unpark(std::thread::Thread);
        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }
        let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
        // Inside a tokio task the channel would otherwise wait for the task to yield, which it cannot.
        let mut next = pin!(tokio::task::unconstrained(std::future::poll_fn(
            |context| self.poll_next(context)
        )));
        loop {
            match next.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(batch) => return batch,
                Poll::Pending => std::thread::park_timeout(POLL_PERIOD),
            }
        }
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        self.stop.raise();
        if let Ok(task) = self.task.get() {
            task.abort();
        }
    }
}
