//! What every write asks of the catalog, gathered so that none has to look at all of its objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Catalog, ObjectId, StorageId, Table, View};

/// Each list is in the catalog's order, oldest first.
#[derive(Debug, Default)]
pub(super) struct Directory {
    /// The hidden tables of live views too.
    pub by_storage: BTreeMap<StorageId, Arc<Table>>,
    /// For each parent, the tables that have a foreign key to it.
    pub children: BTreeMap<ObjectId, Vec<Arc<Table>>>,
    pub live_views: Vec<Arc<Table>>,
    pub view_logs: Vec<Arc<View>>,
    pub has_sharded_tables: bool,
}

impl Directory {
    pub fn of(catalog: &Catalog) -> Self {
        let mut directory = Self {
            live_views: catalog.tables().filter(|table| table.live().is_some()).cloned().collect(),
            view_logs: catalog.views().filter(|view| view.log.is_some()).cloned().collect(),
            has_sharded_tables: catalog.tables().any(|table| table.sharding.is_some()),
            ..Self::default()
        };
        for table in catalog.stored_tables() {
            directory.by_storage.entry(table.storage).or_insert_with(|| table.clone());
        }
        for table in catalog.tables() {
            for key in &table.foreign_keys {
                let children = directory.children.entry(key.parent).or_default();
                if children.last().is_none_or(|last| last.id != table.id) {
                    children.push(table.clone());
                }
            }
        }
        directory
    }
}
