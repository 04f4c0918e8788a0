//! Append-only views of sharded tables, whose logs have a partition in each shard.
//!
//! Retention goes by one frontier for the whole view, so that a shard which is behind does not lose
//! its rows to one that is ahead. Each commit works that out, and stores it with its rows:
//!
//! ```text
//! partition    greatest event time    last written
//! A            12:00                  now
//! B            11:40                  now
//! C            09:00                  an hour ago, so idle        the view's frontier is 11:40
//! ```
//!
//! Readers take the greatest that any partition has stored, so it never goes back.

use std::sync::Arc;

use super::{ShardTxn, Txn};
use crate::catalog::{Table, ViewLogSpec};
use crate::error::{Error, Result};
use crate::manifest::MAX_SEGMENTS;
use crate::proto::ViewProgress;
use crate::table::LayerStack;

/// However many shards share the bound on segments, each may have so many.
const MIN_SHARE: usize = 128;

impl Txn {
    pub fn members_mut(&mut self) -> &mut [ShardTxn] {
        &mut self.members
    }

    /// The table's rows in all its shards, for a change of definition that must see them all. The
    /// commit takes each shard along, and fails if another has written to the table meanwhile.
    pub fn all_rows_in_shards(&mut self, table: &Arc<Table>) -> Result<Vec<LayerStack>> {
        if table.sharding.is_none() {
            self.home.rely_on(table);
            return Ok(vec![self.home.stack(table)]);
        }
        self.member_snapshots.rely_on(table);
        let mut stacks = Vec::new();
        for shard in self.reader().shard_stacks(table, &[])? {
            let member = self.for_shard(table, shard.shard.shard_values().to_vec())?;
            member.rely_on(table);
            stacks.push(member.stack(table));
        }
        Ok(stacks)
    }

    /// Computes the view's frontier, and stores it in the segments that this commit adds.
    pub fn note_progress(&mut self, table: &Table, spec: &ViewLogSpec) -> Result<()> {
        let now = self.home.shard.folder.store.clock().now();
        let is_active = |at: i64| spec.idle_timeout.is_none_or(|timeout| now - at < timeout);
        let shards = match spec.retention {
            Some(_) => self.database().members_of(table, &[])?,
            None => self.database().open_members_of(table),
        };
        let (mut known, mut frontiers) = (None, Vec::new());
        for shard in &shards {
            let own = self.members.iter().find(|member| member.shard.id() == shard.id());
            let added =
                own.and_then(|own| own.view_segments(spec.storage).map(|s| s.info.max_time).max());
            let snapshot =
                if spec.retention.is_some() { shard.snapshot()? } else { shard.last_snapshot() };
            let log = snapshot.state.view_logs.get(&spec.storage);
            let share = (MAX_SEGMENTS / shards.len()).max(MIN_SHARE);
            if added.is_some() && log.is_some_and(|log| log.most_segments() > share) {
                return Err(Error::limit(format!(
                    "each shard may have at most {share} segments of the view; run COMPACT"
                )));
            }
            let Some(log) = log.filter(|_| spec.retention.is_some()) else {
                frontiers.extend(added.flatten());
                continue;
            };
            let (frontier, progress) = log.reached(snapshot.version);
            known = known.max(progress.as_ref().and_then(|own| own.view_frontier));
            if added.is_some() || progress.is_some_and(|own| is_active(own.written_at)) {
                frontiers.extend(frontier.max(added.flatten()));
            }
        }
        let view_frontier =
            known.max(frontiers.into_iter().min()).filter(|_| spec.retention.is_some());
        for member in &mut self.members {
            let partition = member.shard.id().as_bytes().to_vec();
            let progress = ViewProgress { partition, written_at: now, view_frontier };
            let segments =
                member.view_segments(spec.storage).map(|own| own.with_progress(&progress));
            member.set_view_rows(spec.storage, segments.collect());
        }
        Ok(())
    }
}
