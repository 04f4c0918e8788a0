//! Reading the database as a transaction saw it at one moment.

use std::sync::Arc;

use super::member_snapshots::{MemberSnapshots, Purpose};
use super::savepoint::SavepointState;
use super::shard_txn::{ReadSet, Uncommitted};
use crate::catalog::{Catalog, Lifetime, ObjectId, Schema, Table, ViewLogSpec, reconcile};
use crate::error::Result;
use crate::shard::{Shard, Snapshot};
use crate::store::in_parallel;
use crate::table::view_log::Segment;
use crate::table::{Condition, LayerStack};
use crate::value::{Field, FieldId};

/// One moment of a transaction. The stacks that it gives stay whole for as long as it is kept.
#[derive(Clone)]
pub(crate) struct Reader {
    /// The home shard's.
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

    pub fn home(&self) -> &Arc<Shard> {
        &self.member_snapshots.database.home
    }

    /// Notes that a statement shows which objects there are, or their definitions.
    pub fn note_catalog(&self) {
        self.reads.iter().for_each(|reads| reads.note_catalog());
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
        let database = &self.member_snapshots.database;
        let home = self.holding(table.id).home();
        if table.sharding.is_none() {
            return Ok(vec![ShardStack { shard: home.clone(), rows: self.stack(table) }]);
        }
        if self.member_snapshots.purpose == Purpose::Past {
            table.require_unsharded("AT")?;
        }
        let members = database.members_of(table, conditions)?;
        if database.store().is_object_store() {
            let followed: Vec<_> = members.iter().filter(|member| !member.is_writer()).collect();
            in_parallel(&followed, |member| self.member_snapshots.of(member))?;
        }
        let stack = |shard: Arc<Shard>| {
            let snapshot = self.member_snapshots.of(&shard)?.snapshot;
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
        members.into_iter().map(stack).collect()
    }

    /// The segments of a view log, oldest first, and its frontier.
    pub fn view_log(&self, spec: &ViewLogSpec) -> (Vec<Arc<Segment>>, Option<i64>) {
        let feeds_it = |table: &&Arc<Table>| {
            self.catalog().view_logs_of(table.id).any(|(_, log)| log.storage == spec.storage)
        };
        if let Some(reads) = &self.reads {
            self.catalog()
                .tables()
                .filter(feeds_it)
                .for_each(|table| reads.note_table(table.storage));
        }
        let log = self.snapshot.state.view_logs.get(&spec.storage);
        let mut segments = log.map_or(Vec::new(), |log| log.segments(self.snapshot.version));
        let own = self.savepoint.home.view_rows.iter().filter(|(id, _)| *id == spec.storage);
        segments.extend(own.map(|(_, segment)| segment.clone()));
        let newest = segments.iter().filter_map(|segment| segment.info.max_time).max();
        (segments, newest.max(log.and_then(|log| log.frontier)))
    }

    pub fn is_same_moment(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.member_snapshots, &other.member_snapshots)
    }

    /// The database as it was at `snapshot`.
    pub fn at(&self, snapshot: Snapshot) -> Self {
        let home = Uncommitted::empty(snapshot.state.catalog.clone());
        let members = MemberSnapshots::new(&self.member_snapshots.database, Purpose::Past);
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
