//! All that a transaction has done in one shard, and not yet committed.

use std::sync::Arc;

use smallvec::SmallVec;

use super::write_set::WriteSet;
use crate::catalog::{Catalog, Index, ObjectId, StorageId};
use crate::shard::Snapshot;
use crate::table::LayerStack;
use crate::table::view_log::Segment;

/// Write sets only grow, so a copy of this is enough to roll back to.
#[derive(Clone)]
pub(crate) struct Uncommitted {
    pub catalog: Arc<Catalog>,
    /// The write set of each table. They are inline, like the counters, so that the copy for each
    /// statement allocates only once.
    pub writes: SmallVec<[(StorageId, WriteSet); 2]>,
    /// Tables whose every row a change of definition relied on.
    pub relied_on: Vec<StorageId>,
    /// The counters used, each with the greatest key that was written against it.
    pub counters: SmallVec<[(ObjectId, i64); 2]>,
    /// Whether it moved a counter by name, which is a change even if no row was written.
    pub moved_counter: bool,
    pub view_rows: Vec<(StorageId, Arc<Segment>)>,
    /// The new view logs whose first rows were given, and are not to be computed.
    pub given_views: Vec<StorageId>,
    /// The storage that a table's rewrite filled, with its write set just after that. Those rows
    /// are only copies, and so not new to a view log.
    pub rewritten: Vec<(StorageId, WriteSet)>,
    /// The unique indexes that it checked against the snapshot's rows.
    pub new_unique: Vec<(ObjectId, Index)>,
    /// What `SET CONSTRAINTS` has said, oldest first: a key's name, or `None` for all, and whether
    /// it is deferred.
    pub deferrals: Vec<(Option<String>, bool)>,
    /// What it had done when its live views were last brought up to date.
    pub views_kept_at: Option<Arc<Self>>,
}

impl Uncommitted {
    pub fn empty(catalog: Arc<Catalog>) -> Self {
        Self {
            catalog,
            writes: SmallVec::new(),
            relied_on: Vec::new(),
            counters: SmallVec::new(),
            moved_counter: false,
            view_rows: Vec::new(),
            given_views: Vec::new(),
            rewritten: Vec::new(),
            new_unique: Vec::new(),
            deferrals: Vec::new(),
            views_kept_at: None,
        }
    }

    pub fn write_set(&self, storage: StorageId) -> Option<&WriteSet> {
        self.writes.iter().find(|(id, _)| *id == storage).map(|(_, own)| own)
    }

    pub fn write_set_mut(&mut self, storage: StorageId) -> &mut WriteSet {
        let at = self.writes.iter().position(|(id, _)| *id == storage).unwrap_or_else(|| {
            self.writes.push((storage, WriteSet::default()));
            self.writes.len() - 1
        });
        &mut self.writes[at].1
    }

    /// A table's layers in `snapshot`, with its write set on top.
    pub fn stack(&self, snapshot: &Snapshot, storage: StorageId) -> LayerStack {
        let mut stack = snapshot.table(storage);
        if let Some(own) = self.write_set(storage) {
            stack.layers.extend_from_slice(own.layers());
        }
        stack
    }
}
