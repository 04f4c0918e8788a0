//! The change feed: what the log's commits did to one table, as rows.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::retained::RetainedHistory;
use crate::catalog::{Catalog, ObjectId, Schema, Table, Version, reconcile};
use crate::error::{Error, Result};
use crate::proto::{Commit, TableWrite};
use crate::shard::Shard;
use crate::shard::state::Snapshot;
use crate::table::merge::{Merge, Tombstones};
use crate::table::{Layer, Memtable, Run};
use crate::value::cast::{Cast, cast_value};
use crate::value::{Field, Value};
use crate::wal::Reader;

/// How much of the log is read ahead.
const AHEAD_BYTES: usize = 8 << 20;
/// About how much memory a [`Step`] takes beside its rows.
const STEP_BYTES: usize = 256;
/// How often a follower looks for new commits while it waits.
const POLL: Duration = Duration::from_millis(10);

/// What a change did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Inserted the row, or replaced the one with its key.
    Upsert,
    /// Deleted the row with this key, if there was one. The other columns are null, except in a live
    /// view, where they hold the row that went.
    Delete,
    /// Deleted all rows, before its commit's other changes. Every column is null.
    Truncate,
}

pub(crate) struct Change {
    pub version: Version,
    /// When it was committed, in microseconds since 1970. No one commit truncates all shards.
    pub time: Option<i64>,
    pub operation: Operation,
    /// One for each field of the feed's table.
    pub values: Vec<Value>,
    pub ends_commit: bool,
}

/// A commit's version and time.
#[derive(Clone, Copy)]
struct Stamp {
    version: Version,
    time: i64,
}

/// What one commit did to the table, under the schema that it left.
struct Step {
    commit: Stamp,
    schema: Arc<Schema>,
    truncates: bool,
    write: Option<TableWrite>,
}

pub(crate) struct Feed {
    shard: Arc<Shard>,
    /// The table as it is at `until`, which is the last commit that the feed gives for now.
    pub table: Arc<Table>,
    until: Version,
    after: Version,
    _retained: RetainedHistory,
    reader: Reader,
    /// The last commit that was read, and the catalog that it left.
    read: Version,
    catalog: Arc<Catalog>,
    steps: VecDeque<Step>,
    open: Option<(Stamp, Arc<Schema>, Merge)>,
    ready: VecDeque<Change>,
}

impl Feed {
    /// The changes to `table` after version `after`, through `present`.
    pub fn new(
        shard: &Arc<Shard>,
        present: &Snapshot,
        table: &Arc<Table>,
        after: i64,
    ) -> Result<Self> {
        let retained = RetainedHistory::pin(shard, present.version)?;
        let after = retained.available(shard, present, after)?;
        // Only the present version can be older than every image. Its own pin has then kept the log.
        let start = retained.start(shard, |version, _| version <= after.0)?;
        let (read, catalog, from) = match start {
            Some(start) => {
                let catalog =
                    Catalog::default().with_changes(&start.catalog.unwrap_or_default())?;
                (Version(start.version), Arc::new(catalog), start.replay.into())
            }
            None => (after, present.state.catalog.clone(), retained.manifest.log_start()),
        };
        Ok(Self {
            shard: shard.clone(),
            table: table.clone(),
            until: present.version,
            after,
            _retained: retained,
            reader: Reader::new(shard.folder.segments.clone(), from),
            read,
            catalog,
            steps: VecDeque::new(),
            open: None,
            ready: VecDeque::new(),
        })
    }

    /// Waits up to `patience` for later commits, and extends the feed to them. The caller has read
    /// all the changes so far.
    pub fn extend(&mut self, patience: Duration) -> Result<()> {
        let mut current = self.shard.current.lock();
        if current.version <= self.until {
            self.shard.advanced.wait_for(&mut current, patience.min(POLL));
        }
        drop(current);
        let present = self.shard.snapshot()?;
        let dropped =
            |_| Error::no_such_table(format!("table \"{}\" was dropped", self.table.name));
        let table = present.state.catalog.table_by_id(self.table.id).map_err(dropped)?.clone();
        self.extend_to(&present, &table)
    }

    /// Extends the feed through `present`, at which the table is `table`.
    pub fn extend_to(&mut self, present: &Snapshot, table: &Arc<Table>) -> Result<()> {
        let retained = RetainedHistory::pin(&self.shard, present.version)?;
        // Let go of the log that has been read.
        if retained.manifest.version <= self.read.0 {
            let from = retained.manifest.replay.into();
            if self.reader.position() < from {
                self.reader = Reader::new(self.shard.folder.segments.clone(), from);
            }
            self._retained = retained;
        }
        (self.table, self.until) = (table.clone(), present.version.max(self.until));
        Ok(())
    }

    pub fn next(&mut self) -> Result<Option<Change>> {
        // Two changes are read, because the second shows whether the first ends its commit.
        while self.ready.len() < 2 && self.step()? {}
        let Some(change) = self.ready.pop_front() else { return Ok(None) };
        let ends_commit = self.ready.front().is_none_or(|next| next.version > change.version);
        Ok(Some(Change { ends_commit, ..change }))
    }

    /// Does the next piece of reading. Says whether there was any left.
    fn step(&mut self) -> Result<bool> {
        if let Some((commit, schema, mut rows)) = self.open.take() {
            let Some(batch) = rows.next()? else { return Ok(true) };
            for row in 0..batch.len() {
                let operation =
                    if batch.is_tombstone(row) { Operation::Delete } else { Operation::Upsert };
                self.push(
                    commit,
                    operation,
                    &schema,
                    batch.values(&self.shard.folder.files, &schema, row)?,
                )?;
            }
            self.open = Some((commit, schema, rows));
        } else if let Some(Step { commit, schema, truncates, write }) = self.steps.pop_front() {
            if truncates {
                self.push(commit, Operation::Truncate, &schema, Vec::new())?;
            }
            if let Some(write) = write {
                let layer = self.layer_of(&write, &schema)?;
                self.open = Some((
                    commit,
                    schema.clone(),
                    Merge::new(&[layer], &schema, Tombstones::Keep)?,
                ));
            }
        } else if self.read < self.until {
            self.read_ahead()?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn layer_of(&self, write: &TableWrite, schema: &Arc<Schema>) -> Result<Layer> {
        if let Some(run) = &write.generation {
            return Ok(Layer::Run(Run::decode(&self.shard.folder.files, run)));
        }
        let memtable = Memtable::new(&self.shard.folder.files, schema.clone(), None);
        memtable.append(Version(0), &write.rows)?;
        Ok(Layer::Memtable(memtable.whole()))
    }

    fn read_ahead(&mut self) -> Result<()> {
        let Self { shard, table, until, after, reader, read, catalog, steps, .. } = self;
        let (before, mut bytes) = (*read, 0);
        shard.folder.read_commits(reader, &mut |at, commit| {
            let version = Version(commit.version);
            if version <= *read {
                return Ok(true);
            }
            if version > *until || bytes >= AHEAD_BYTES {
                return Ok(false);
            }
            if version > read.next() {
                return Err(shard
                    .folder
                    .segments
                    .damaged(at.segment, "commits are missing before it"));
            }
            if let Some(step) = step_of(commit, catalog, table.id)?
                && version > *after
            {
                bytes += STEP_BYTES + step.write.as_ref().map_or(0, |write| write.rows.len());
                steps.push_back(step);
            }
            *read = version;
            Ok(true)
        })?;
        if *read > before { Ok(()) } else { Err(shard.folder.log_ends_early(reader)) }
    }

    /// Adds a change whose `stored` values are under `schema`, brought to the table's present one.
    fn push(
        &mut self,
        Stamp { version, time }: Stamp,
        operation: Operation,
        schema: &Schema,
        mut stored: Vec<Value>,
    ) -> Result<()> {
        let value = |field: &Field| {
            let found = schema.position(field.id).filter(|&i| i < stored.len());
            let Some(i) = found else {
                return Ok(if operation == Operation::Upsert {
                    field.initial.clone()
                } else {
                    Value::Null
                });
            };
            let (value, ty) = (std::mem::take(&mut stored[i]), &schema.fields[i].ty);
            if *ty == field.ty || value.is_null() {
                return Ok(value);
            }
            // A conversion rewrote the table later, and what it did to this value is not recorded.
            let converted = reconcile::value(Some((value.clone(), ty)), field);
            converted.or_else(|_| cast_value(value, &field.ty, Cast::Assignment)).map_err(|error| {
                error.context(format!(
                    "column \"{}\" has changed its type since version {}; ask for the changes after a later version",
                    field.name, version.0
                ))
            })
        };
        let values = self.table.schema.fields.iter().map(value).collect::<Result<_>>()?;
        let time = Some(time);
        self.ready.push_back(Change { version, time, operation, values, ends_commit: false });
        Ok(())
    }
}

/// Moves `catalog` past `commit`, and gives what that did to `table`, if anything.
fn step_of(commit: Commit, catalog: &mut Arc<Catalog>, table: ObjectId) -> Result<Option<Step>> {
    let before = catalog.table_by_id(table).ok().map(|table| table.storage);
    if let Some(changes) = &commit.catalog {
        *catalog = Arc::new(catalog.with_changes(changes)?);
    }
    let Ok(table) = catalog.table_by_id(table) else { return Ok(None) };
    let truncates = before.is_some_and(|before| before != table.storage);
    let write = commit.writes.into_iter().find(|write| write.storage == table.storage.0);
    let schema = table.schema.clone();
    let commit = Stamp { version: Version(commit.version), time: commit.time };
    Ok((truncates || write.is_some()).then_some(Step { commit, schema, truncates, write }))
}
