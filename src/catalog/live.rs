//! What the catalog knows of live views.
//!
//! A live view is a table that has a query. It may need *hidden* tables too, such as one for its
//! groups' running totals. Those are part of its definition, not objects of the catalog, so no name
//! leads to them and they are dropped with it.

use std::sync::Arc;

use super::{Catalog, ObjectId, ROW_ID, Schema, StorageId, Table};
use crate::value::{Field, Type};

#[derive(Clone, Debug, Default)]
pub(crate) struct Live {
    /// The time zone in which its query is evaluated, whatever the zone of the writing connection.
    pub zone: String,
    /// The tables that it reads, through plain views too.
    pub sources: Vec<ObjectId>,
    /// One more than the depth of the deepest live view among its sources.
    pub depth: u32,
    /// Its hidden tables.
    pub tables: Vec<Arc<Table>>,
}

impl Schema {
    /// No columns yet, and a hidden key of bytes, which a live view derives from each row.
    pub fn of_live_view() -> Self {
        let key = Field { id: ROW_ID, nullable: false, ..Field::new("_rowid", Type::Bytes) };
        Self { fields: vec![key], ..Self::keyless() }
    }
}

impl Table {
    pub fn live(&self) -> Option<&Live> {
        self.query.as_ref()?.live.as_ref()
    }

    pub fn live_mut(&mut self) -> Option<&mut Live> {
        self.query.as_mut()?.live.as_mut()
    }

    /// This table and, if it is a live view, its hidden tables.
    pub fn with_hidden(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::once(self).chain(self.live().map_or(&[][..], |live| &live.tables))
    }
}

impl Catalog {
    /// Every table that has storage, the hidden ones of live views included.
    pub fn stored_tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables().flat_map(Table::with_hidden)
    }

    pub fn live_views(&self) -> impl Iterator<Item = (&Arc<Table>, &Live)> {
        self.directory().live_views.iter().filter_map(|table| Some((table, table.live()?)))
    }

    /// Whether the rows in `storage` follow from those of other tables.
    pub fn is_derived(&self, storage: StorageId) -> bool {
        let mut tables = self.live_views().flat_map(|(view, _)| view.with_hidden());
        tables.any(|table| table.storage == storage)
    }
}
