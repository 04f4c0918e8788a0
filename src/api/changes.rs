//! Following a table's changes.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures::{FutureExt, Stream};
use tokio::task::JoinHandle;

use super::Row;
use crate::catalog::Table;
use crate::database::DatabaseHandle;
use crate::error::{Error, ErrorKind, Result};
use crate::shard::{self, Feed, FeedPosition, Operation, ShardFeeds};
use crate::statements::instance::Instance;
use crate::store::ProcessBound;
use crate::txn::Txn;
use crate::value::Field;

/// How long the async stream occupies a thread before it looks whether anyone still listens.
const WAIT: Duration = Duration::from_millis(100);

/// How often the shards of a sharded table are asked for new commits.
const POLL: Duration = Duration::from_millis(20);

/// One key's last write in one commit.
#[derive(Clone, Debug)]
pub struct Change {
    version: u64,
    operation: Operation,
    row: Row,
    ends_commit: bool,
    /// Where the stream goes on after it. `None` if the table is not sharded, since the position is
    /// then just a version.
    position: Option<Arc<str>>,
}

impl Change {
    /// The version that its commit made. Each shard of a sharded table counts its own.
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

    /// From where [`Database::changes_from`](crate::api::Database::changes_from) goes on after this
    /// change. Unless it ends its commit, that gives the whole commit again.
    pub fn position(&self) -> String {
        let version = self.version - u64::from(!self.ends_commit);
        self.position.as_ref().map_or_else(|| version.to_string(), |position| position.to_string())
    }
}

/// Reads a table's changes from the log, for both the async stream and the blocking iterator.
pub(super) struct ChangeReader {
    source: ProcessBound<Source>,
    columns: Arc<[Field]>,
    /// A stream that has failed may have lost a change, so it gives nothing else.
    failure: Option<Error>,
    instance: Arc<Instance>,
}

enum Source {
    Home(Box<Feed>),
    /// The feeds of a sharded table, and their position as text.
    Shards(ShardFeeds, Arc<str>),
}

impl Source {
    fn table(&self) -> &Arc<Table> {
        match self {
            Self::Home(feed) => &feed.table,
            Self::Shards(feeds, _) => &feeds.table,
        }
    }

    fn next(&mut self) -> Result<Option<(shard::Change, Option<Arc<str>>)>> {
        match self {
            Self::Home(feed) => Ok(feed.next()?.map(|change| (change, None))),
            Self::Shards(feeds, position) => {
                let Some((_, change)) = feeds.next()? else { return Ok(None) };
                if change.ends_commit {
                    *position = feeds.position.to_string().into();
                }
                Ok(Some((change, Some(position.clone()))))
            }
        }
    }

    /// Waits up to `timeout` for later commits.
    fn extend(&mut self, database: &Arc<DatabaseHandle>, timeout: Duration) -> Result<()> {
        let feeds = match self {
            Self::Home(feed) => return feed.extend(timeout),
            Self::Shards(feeds, _) => feeds,
        };
        std::thread::sleep(timeout.min(POLL));
        let reader = Txn::read_only(database)?.reader();
        let dropped =
            |_| Error::no_such_table(format!("table \"{}\" was dropped", feeds.table.name));
        let table = reader.catalog().table_by_id(feeds.table.id).map_err(dropped)?;
        match reader.shard_snapshots(table) {
            // The shards had no moment in common. The next poll tries again.
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(()),
            shards => feeds.extend(&shards?, table),
        }
    }
}

impl ChangeReader {
    /// With no position to start `after`, it starts now.
    pub fn new(instance: &Arc<Instance>, table: &str, after: Option<&str>) -> Result<Self> {
        instance.origin.check()?;
        instance.database.home.expire()?;
        let reader = Txn::read_only(&instance.database)?.reader();
        let table = reader.catalog().table(reader.catalog().spelled(table))?;
        let source = if table.sharding.is_some() {
            let shards = reader.shard_snapshots(table)?;
            let now = || {
                Ok(FeedPosition(
                    shards.iter().map(|(shard, own)| (shard.id(), own.version)).collect(),
                ))
            };
            let feeds = ShardFeeds::new(&shards, table, after.map_or_else(now, str::parse)?)?;
            let position = feeds.position.to_string().into();
            Source::Shards(feeds, position)
        } else {
            let version = after.map_or(Ok(reader.snapshot.version.0), str::parse::<u64>);
            let version = version.map_err(|_| Error::invalid("the position must be a version"))?;
            let after = version.try_into().unwrap_or(i64::MAX);
            Source::Home(Box::new(Feed::new(reader.home(), &reader.snapshot, table, after)?))
        };
        let (source, columns) = (ProcessBound::new(source), table.columns().into());
        Ok(Self { source, columns, failure: None, instance: instance.clone() })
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
        let source = self.source.get_mut()?;
        loop {
            if let Some((change, position)) = source.next()? {
                let shard::Change { version, operation, mut values, ends_commit, .. } = change;
                let visible = source.table().schema.visible();
                values.truncate(visible.end);
                values.drain(..visible.start);
                let row = Row::new(self.columns.clone(), values);
                return Ok(Some(Change {
                    version: version.0,
                    operation,
                    row,
                    ends_commit,
                    position,
                }));
            }
            if is_over {
                return Ok(None);
            }
            let (left, before) =
                (timeout.saturating_sub(started.elapsed()), source.table().clone());
            source.extend(&self.instance.database, left)?;
            is_over = left.is_zero();
            if !Arc::ptr_eq(&before, source.table()) {
                self.columns = source.table().columns().into();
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
