//! Reading the database as a transaction saw it at one moment.

use std::sync::Arc;

use super::member_snapshots::{MemberSnapshot, MemberSnapshots, Purpose};
use super::savepoint::SavepointState;
use super::shard_txn::{ReadSet, Uncommitted};
use crate::catalog::{Catalog, Lifetime, ObjectId, Schema, Table, ViewLogSpec, reconcile};
use crate::error::Result;
use crate::proto::{Image, ViewProgress};
use crate::shard::{Shard, Snapshot};
use crate::table::view_log::Segment;
use crate::table::{Condition, LayerStack};
use crate::value::{Field, FieldId};

/// One moment of a transaction. The stacks that it gives stay whole for as long as it is kept.
#[derive(Clone)]
pub(crate) struct Reader {
    /// The snapshot of the home shard.
    pub snapshot: Snapshot,
    pub savepoint: SavepointState,
    /// Where a query must note what it reads, if a commit will check that.
    pub reads: Option<Arc<ReadSet>>,
    pub(super) member_snapshots: Arc<MemberSnapshots>,
    pub(super) combined: Option<Arc<Combined>>,
}

/// The catalog as a connection sees it, and what reads the connection's temporary tables.
pub(super) struct Combined {
    catalog: Arc<Catalog>,
    temporary: Option<Reader>,
}

/// A table's rows in one shard.
pub(crate) struct ShardStack {
    pub shard: Arc<Shard>,
    pub rows: LayerStack,
}

impl Reader {
    pub fn catalog(&self) -> &Arc<Catalog> {
        self.combined.as_ref().map_or(&self.savepoint.home.catalog, |combined| &combined.catalog)
    }

    /// The same moment, with a [combined](Catalog::combined) catalog and its temporary tables.
    pub fn with(self, catalog: Arc<Catalog>, temporary: Option<Self>) -> Self {
        Self { combined: Some(Arc::new(Combined { catalog, temporary })), ..self }
    }

    pub fn temporary(&self) -> Option<&Self> {
        self.combined.as_ref()?.temporary.as_ref()
    }

    /// The reader of the database that has `object`.
    pub fn holding(&self, object: ObjectId) -> &Self {
        self.temporary().filter(|_| Lifetime::of(object) == Lifetime::Temporary).unwrap_or(self)
    }

    pub fn has_sharded_tables(&self) -> bool {
        self.catalog().has_sharded_tables()
    }

    pub fn home(&self) -> &Arc<Shard> {
        &self.member_snapshots.database.home
    }

    /// Notes that a statement shows which objects there are, or their definitions.
    pub fn note_catalog(&self) {
        if let Some(reads) = &self.reads {
            reads.note_catalog();
        }
    }

    /// The rows of a table that is not sharded. [`shard_stacks`](Self::shard_stacks) serves any.
    pub fn stack(&self, table: &Table) -> LayerStack {
        let holder = self.holding(table.id);
        holder.savepoint.home.stack(&holder.snapshot, table.storage)
    }

    /// The table's rows in each shard that may hold some that meet `conditions`.
    pub fn shard_stacks(
        &self,
        table: &Table,
        conditions: &[(FieldId, Condition)],
    ) -> Result<Vec<ShardStack>> {
        let home = self.holding(table.id).home();
        if table.sharding.is_none() {
            return Ok(vec![ShardStack { shard: home.clone(), rows: self.stack(table) }]);
        }
        let stack = |MemberSnapshot { shard, snapshot, .. }| {
            if !snapshot.state.catalog.tables().all(|own| still_has(&own.schema, &table.schema)) {
                home.expire()?;
                return Err(table.changed_elsewhere());
            }
            let rows = match self.savepoint.members.iter().find(|(id, _)| *id == shard.id()) {
                Some((_, uncommitted)) => uncommitted.stack(&snapshot, table.storage),
                None => snapshot.table(table.storage),
            };
            Ok(ShardStack { shard, rows })
        };
        self.members(table, conditions)?.into_iter().map(stack).collect()
    }

    fn members(
        &self,
        table: &Table,
        conditions: &[(FieldId, Condition)],
    ) -> Result<Vec<MemberSnapshot>> {
        self.member_snapshots.of_table(&self.snapshot, table, conditions)
    }

    /// Takes the snapshots of all shards now, so that no later read can find that it is too late.
    pub fn take_all_shards(&self) -> Result<()> {
        let database = &self.member_snapshots.database;
        let sharded = || self.catalog().tables().filter(|table| table.sharding.is_some());
        let members = sharded().map(|table| database.members_of(table, &[]));
        self.member_snapshots.of(&self.snapshot, &members.collect::<Result<Vec<_>>>()?.concat())?;
        sharded().try_for_each(|table| self.members(table, &[]).map(drop))
    }

    /// The segments of a view log, oldest first in each partition, and its frontier.
    pub fn view_log(&self, spec: &ViewLogSpec) -> Result<(Vec<Arc<Segment>>, Option<i64>)> {
        let feeds_it = |table: &&Arc<Table>| {
            self.catalog().view_logs_of(table.id).any(|(_, log)| log.storage == spec.storage)
        };
        let mut snapshots = vec![self.snapshot.clone()];
        for table in self.catalog().tables().filter(feeds_it) {
            if let Some(reads) = &self.reads {
                reads.note_table(table.storage);
            }
            if table.sharding.is_some() {
                snapshots
                    .extend(self.members(table, &[])?.into_iter().map(|member| member.snapshot));
            }
        }
        let (mut segments, mut newest, mut progress) = (Vec::new(), None, None);
        for Snapshot { state, version, .. } in &snapshots {
            let Some(log) = state.view_logs.get(&spec.storage) else { continue };
            let (frontier, reached) = log.reached(*version);
            segments.extend(log.segments(*version));
            newest = newest.max(frontier);
            ViewProgress::include(&mut progress, reached.as_ref());
        }
        for (_, own) in self.savepoint.home.view_rows.iter().filter(|(id, _)| *id == spec.storage) {
            newest = newest.max(own.info.max_time);
            segments.push(own.clone());
        }
        let shared = progress.and_then(|progress| progress.view_frontier);
        Ok((
            segments,
            if spec.idle_timeout.and(spec.retention).is_some() { shared } else { newest },
        ))
    }

    /// Each shard of `table`, as the transaction found it.
    pub fn shard_snapshots(&self, table: &Table) -> Result<Vec<(Arc<Shard>, Snapshot)>> {
        Ok(self.members(table, &[])?.into_iter().map(|own| (own.shard, own.snapshot)).collect())
    }

    pub fn is_same_moment(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.member_snapshots, &other.member_snapshots)
    }

    /// The database as it was at `snapshot`. Its sharded tables can be read only if that is `named`.
    pub fn at(&self, snapshot: Snapshot, named: Option<Image>) -> Self {
        let home = Arc::new(Uncommitted::empty(snapshot.state.catalog.clone()));
        let members = MemberSnapshots::new(
            &self.member_snapshots.database,
            Purpose::Past(named.map(Box::new)),
        );
        let savepoint = SavepointState { home, members: Vec::new() };
        let past = Self {
            snapshot,
            savepoint,
            reads: None,
            member_snapshots: Arc::new(members),
            combined: None,
        };
        match &self.catalog().search_path {
            None => past,
            path => {
                let catalog = Arc::new(past.catalog().combined(None, path));
                past.with(catalog, None)
            }
        }
    }
}

/// Whether rows that were stored under the schema `later` can be read under `earlier`.
fn still_has(later: &Schema, earlier: &Schema) -> bool {
    fn has_all(later: &[Field], earlier: &[Field]) -> bool {
        earlier.iter().all(|old| {
            later.iter().find(|new| new.id == old.id).is_some_and(|new| match old.ty.children() {
                [] => reconcile::widens(&new.ty, &old.ty),
                children => has_all(new.ty.children(), children),
            })
        })
    }
    later.version <= earlier.version || has_all(&later.fields, &earlier.fields)
}
