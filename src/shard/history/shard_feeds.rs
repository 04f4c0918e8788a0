//! The change feed of a sharded table: one feed for each shard, and a position that covers them all.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use uuid::Uuid;

use super::feed::{Change, Feed, Operation};
use crate::catalog::{Table, Version};
use crate::error::{Error, Result};
use crate::shard::Shard;
use crate::shard::state::Snapshot;
use crate::value::Value;

/// How far each shard has been read, as `<shard>:<version>,…`. One that is absent has not been.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FeedPosition(pub BTreeMap<Uuid, Version>);

impl FromStr for FeedPosition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let entry = |entry: &str| {
            let (shard, version) = entry.trim().split_once(':')?;
            Some((shard.parse().ok()?, Version(version.parse().ok()?)))
        };
        let entries = text.split(',').filter(|_| text != "0").map(entry).collect::<Option<_>>();
        entries.map(Self).ok_or_else(|| {
            Error::invalid(format!(
                "a sharded table's changes come after 0 or a value of _position, and '{text}' is neither"
            ))
        })
    }
}

impl fmt::Display for FeedPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> =
            self.0.iter().map(|(shard, version)| format!("{shard}:{}", version.0)).collect();
        f.write_str(&if entries.is_empty() { "0".into() } else { entries.join(",") })
    }
}

pub(crate) struct ShardFeeds {
    pub table: Arc<Table>,
    /// After all commits that it has given whole.
    pub position: FeedPosition,
    /// Those from `current` on may have changes.
    feeds: Vec<(Uuid, Feed)>,
    current: usize,
    /// Whether the position is in the shards that the table had before it was truncated.
    is_truncated: bool,
}

impl ShardFeeds {
    /// The changes to `table` after `position`, through the snapshot of each of its `shards`.
    pub fn new(
        shards: &[(Arc<Shard>, Snapshot)],
        table: &Arc<Table>,
        position: FeedPosition,
    ) -> Result<Self> {
        let mut feeds = Self {
            table: table.clone(),
            position,
            feeds: Vec::new(),
            current: 0,
            is_truncated: false,
        };
        feeds.extend(shards, table).map(|()| feeds)
    }

    /// Goes on to later snapshots. The caller has read all the changes so far.
    pub fn extend(&mut self, shards: &[(Arc<Shard>, Snapshot)], table: &Arc<Table>) -> Result<()> {
        let has = |id: &Uuid| shards.iter().any(|(shard, _)| shard.id() == *id);
        if self.position.0.iter().any(|(id, version)| *version > Version(0) && !has(id)) {
            (self.position, self.is_truncated) = (FeedPosition::default(), true);
        }
        self.feeds.retain(|(id, _)| has(id));
        (self.table, self.current) = (table.clone(), 0);
        for (shard, present) in shards {
            match self.feeds.iter_mut().find(|(id, _)| *id == shard.id()) {
                Some((_, feed)) => feed.extend_to(present, table)?,
                None => {
                    let after =
                        self.position.0.get(&shard.id()).map_or(0, |version| version.0 as i64);
                    let feed = Feed::new(shard, present, table, after);
                    self.feeds.push((
                        shard.id(),
                        feed.map_err(|error| {
                            error.context(format!(
                                "in shard {} (silt.shards has each one's version)",
                                shard.id()
                            ))
                        })?,
                    ));
                }
            }
        }
        Ok(())
    }

    /// The next change and its shard. A truncation has none.
    pub fn next(&mut self) -> Result<Option<(Option<Uuid>, Change)>> {
        if std::mem::take(&mut self.is_truncated) {
            let values = vec![Value::Null; self.table.schema.fields.len()];
            let change = Change {
                version: Version(0),
                time: None,
                operation: Operation::Truncate,
                values,
                ends_commit: true,
            };
            return Ok(Some((None, change)));
        }
        while let Some((id, feed)) = self.feeds.get_mut(self.current) {
            let Some(change) = feed.next()? else {
                self.current += 1;
                continue;
            };
            if change.ends_commit {
                self.position.0.insert(*id, change.version);
            }
            return Ok(Some((Some(*id), change)));
        }
        Ok(None)
    }
}
