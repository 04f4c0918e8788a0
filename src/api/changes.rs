//! Following a table's changes.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures::{FutureExt, Stream};
use tokio::task::JoinHandle;

use super::Row;
use crate::error::{Error, Result};
use crate::shard::{Feed, Operation};
use crate::statements::instance::Instance;
use crate::store::ProcessBound;
use crate::value::Field;

/// How long the async stream occupies a thread before it looks whether anyone still listens.
const WAIT: Duration = Duration::from_millis(100);

/// One key's last write in one commit.
#[derive(Clone, Debug)]
pub struct Change {
    version: u64,
    operation: Operation,
    row: Row,
    ends_commit: bool,
}

impl Change {
    /// The version that its commit made.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// What it did.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// The row, in the columns that the table had when the stream last caught up.
    pub fn row(&self) -> &Row {
        &self.row
    }

    /// Whether it is the last change of its commit. Only then is its version safe to resume from.
    pub fn ends_commit(&self) -> bool {
        self.ends_commit
    }
}

/// Reads a table's changes from the log, for both the async stream and the blocking iterator.
pub(super) struct ChangeReader {
    feed: ProcessBound<Feed>,
    columns: Arc<[Field]>,
    /// A stream that has failed may have lost a change, so it gives nothing else.
    failure: Option<Error>,
    instance: Arc<Instance>,
}

impl ChangeReader {
    pub fn new(instance: &Arc<Instance>, table: &str, after: u64) -> Result<Self> {
        instance.origin.check()?;
        let shard = &instance.database.home;
        shard.expire()?;
        let present = shard.snapshot()?;
        let table = present.state.catalog.table(present.state.catalog.spelled(table))?;
        let feed = Feed::new(shard, &present, table, after.try_into().unwrap_or(i64::MAX))?;
        Ok(Self {
            feed: ProcessBound::new(feed),
            columns: table.columns().into(),
            failure: None,
            instance: instance.clone(),
        })
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn next(&mut self, timeout: Duration) -> Result<Option<Change>> {
        let outcome = self.failure.clone().map_or_else(|| self.wait(timeout), Err);
        outcome.inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn wait(&mut self, timeout: Duration) -> Result<Option<Change>> {
        let (started, mut is_over) = (Instant::now(), false);
        let feed = self.feed.get_mut()?;
        loop {
            if let Some(mut change) = feed.next()? {
                let visible = feed.table.schema.visible();
                change.values.truncate(visible.end);
                change.values.drain(..visible.start);
                let (row, version) =
                    (Row::new(self.columns.clone(), change.values), change.version.0);
                return Ok(Some(Change {
                    version,
                    operation: change.operation,
                    row,
                    ends_commit: change.ends_commit,
                }));
            }
            if is_over {
                return Ok(None);
            }
            let (left, before) = (timeout.saturating_sub(started.elapsed()), feed.table.clone());
            feed.extend(left)?;
            is_over = left.is_zero();
            if !Arc::ptr_eq(&before, &feed.table) {
                self.columns = feed.table.columns().into();
            }
        }
    }
}

type Step = (Box<ChangeReader>, Result<Option<Change>>);

/// A table's changes, in the order of their commits. It waits for new ones, and ends only after an
/// error. See [`Database::changes`](crate::api::Database::changes).
pub struct Changes {
    idle: Option<Box<ChangeReader>>,
    waiting: Option<JoinHandle<Step>>,
}

impl Changes {
    pub(super) fn new(reader: ChangeReader) -> Self {
        Self { idle: Some(Box::new(reader)), waiting: None }
    }

    /// Waits for the next change. It is `None` only after an error.
    pub async fn next_change(&mut self) -> Result<Option<Change>> {
        futures::StreamExt::next(self).await.transpose()
    }
}

impl Stream for Changes {
    type Item = Result<Change>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(mut reader) = self.idle.take() {
                let runtime = reader.instance.runtime()?.clone();
                self.waiting = Some(runtime.spawn_blocking(move || {
                    let next = reader.next(WAIT);
                    (reader, next)
                }));
            }
            let Some(waiting) = &mut self.waiting else { return Poll::Ready(None) };
            let step = ready!(waiting.poll_unpin(context));
            self.waiting = None;
            let (reader, next) = step.map_err(Error::internal)?;
            self.idle = (!reader.has_failed()).then_some(reader);
            if let Some(next) = next.transpose() {
                return Poll::Ready(Some(next));
            }
        }
    }
}

impl fmt::Debug for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes").finish_non_exhaustive()
    }
}
