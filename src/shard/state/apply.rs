//! Applying one commit to the state, for the writer and for replay alike.

use std::collections::HashMap;
use std::sync::Arc;

use super::State;
use super::layers::{Layers, UpperLayer};
use crate::catalog::{Catalog, ObjectId, Schema, StorageId, Version};
use crate::error::{Error, Result};
use crate::proto::{Commit, Participant, TableWrite};
use crate::shard::folder::files_of;
use crate::table::view_log::{Entry, Segment};
use crate::table::{DataFile, FileRef, Files, Memtable, Run};
use crate::wal::Position;

/// What one commit does.
#[derive(Default)]
pub(crate) struct Changes {
    pub catalog: Option<Arc<Catalog>>,
    pub writes: Vec<(StorageId, Write)>,
    /// The counters that the commit used, each with the least value that it must now have.
    pub counters: Vec<(ObjectId, i64)>,
    pub view_rows: Vec<(StorageId, Arc<Segment>)>,
    /// The shards that it has written or read, if there are several.
    pub participants: Vec<Participant>,
}

pub(crate) enum Write {
    /// Encoded rows.
    Rows(Arc<Schema>, Vec<u8>),
    Generation(Vec<Arc<DataFile>>),
}

impl Changes {
    /// What a commit from the log does, after one that left the catalog `before`.
    pub fn decode(
        files: &Arc<Files>,
        before: &Catalog,
        commit: Commit,
        stored: &Stored,
    ) -> Result<Self> {
        let (version, mut changes) = (Version(commit.version), Self::default());
        changes.participants = commit.prepared.map_or(Vec::new(), |prepared| prepared.participants);
        if let Some(catalog) = commit.catalog.as_ref().filter(|_| version > stored.version) {
            changes.catalog = Some(Arc::new(before.with_changes(catalog)?));
        }
        let catalog = changes.catalog.as_deref().unwrap_or(before);
        for write in commit.writes {
            let storage = StorageId(write.storage);
            if !stored.has(storage, version) {
                changes
                    .writes
                    .push((storage, decode_write(files, catalog, version, write, stored)?));
            }
        }
        for write in commit.view_writes {
            let storage = StorageId(write.storage);
            if stored.has(storage, version) {
                continue;
            }
            if catalog.view_log_in(storage).is_none() {
                return Err(Error::invalid(format!("commit {} has rows for no view", version.0)));
            }
            let segment = Segment::new(files, &write.segment.unwrap_or_default(), &write.rows);
            changes.view_rows.push((storage, segment));
        }
        Ok(changes)
    }

    /// Whether it does more than add rows to memtables and view logs. Readers cannot be kept from
    /// such a change by their version, so it is shown only once it is durable.
    pub fn is_structural(&self) -> bool {
        let is_bulk = |(_, write): &(StorageId, Write)| matches!(write, Write::Generation(_));
        self.catalog.is_some() || self.writes.iter().any(is_bulk)
    }
}

/// Which commits a manifest reflects already. Tables are flushed at different times, so the log
/// may start before what the files of one hold. The default reflects none.
#[derive(Default)]
pub(crate) struct Stored {
    /// The version through which the manifest's catalog is complete.
    pub version: Version,
    /// Each table's flushed version, and the schemas that its rows in the log may have.
    pub flushed: HashMap<StorageId, (Version, Vec<Arc<Schema>>)>,
}

impl Stored {
    /// Whether the files hold what the commit of `version` wrote to `storage`.
    pub fn has(&self, storage: StorageId, version: Version) -> bool {
        version <= self.flushed.get(&storage).map_or(self.version, |found| found.0)
    }
}

/// What the commit of `version`, which left `catalog`, wrote to one table.
fn decode_write(
    files: &Arc<Files>,
    catalog: &Catalog,
    version: Version,
    write: TableWrite,
    stored: &Stored,
) -> Result<Write> {
    let storage = StorageId(write.storage);
    let table = catalog.table_stored_in(storage);
    if let Some(run) = &write.generation {
        let is_its_own = (run.first_version, run.last_version) == (version.0, version.0);
        if !is_its_own || table.is_none() {
            return Err(Error::invalid(format!("commit {} has a stray generation", version.0)));
        }
        let data_files = run.files.iter().map(|file| DataFile::new(files, file));
        return Ok(Write::Generation(data_files.collect()));
    }
    let earlier = stored.flushed.get(&storage).into_iter().flat_map(|(_, schemas)| schemas);
    let mut schemas = table.map(|table| &table.schema).into_iter().chain(earlier);
    match schemas.find(|schema| schema.version == write.schema_version) {
        Some(schema) => Ok(Write::Rows(schema.clone(), write.rows)),
        None => Err(Error::invalid(format!("commit {} has an unknown schema", version.0))),
    }
}

/// A file that only the log names so far, such as a blob or a bulk write's, with its commit.
#[derive(Clone)]
pub(crate) struct LoggedRef {
    pub version: Version,
    pub storage: StorageId,
    pub hold: FileRef,
}

/// What applying a commit leaves for its caller to look after.
#[derive(Default)]
pub(crate) struct Applied {
    /// The files that it names, which must stay until a manifest reflects the commit.
    pub logged: Vec<LoggedRef>,
    /// The generations that its bulk writes added.
    pub generations: Vec<(StorageId, Arc<Run>)>,
    /// The layers of the tables that it dropped or truncated.
    pub dropped: Vec<Arc<Layers>>,
    /// Whether it gave a memtable a blob that is new to it.
    pub adds_blobs: bool,
}

impl State {
    /// Applies the commit of `version`, which replay finds in the log from `logged_at`.
    /// Counters are not part of the state, and are left to the caller.
    pub fn apply(
        self: &mut Arc<Self>,
        files: &Arc<Files>,
        changes: Changes,
        version: Version,
        logged_at: Position,
    ) -> Result<Applied> {
        let mut applied = Applied::default();
        let mut note = |storage, hold| applied.logged.push(LoggedRef { version, storage, hold });
        if !changes.participants.is_empty() {
            self.links.add(version, &changes.participants);
        }
        if let Some(catalog) = changes.catalog {
            applied.dropped = self.set_catalog(catalog);
        }
        for (storage, write) in changes.writes {
            match write {
                Write::Rows(schema, rows) => {
                    let blobs =
                        self.add_rows(files, (storage, &schema), (version, logged_at), &rows)?;
                    applied.adds_blobs |= !blobs.is_empty();
                    blobs.into_iter().for_each(|blob| note(storage, blob));
                }
                Write::Generation(data_files) => {
                    for (id, _) in data_files.iter().flat_map(|file| files_of(&file.encode())) {
                        note(storage, files.hold(id));
                    }
                    let run = Arc::new(Run { first: version, last: version, files: data_files });
                    self.add_generation(storage, run.clone());
                    applied.generations.push((storage, run));
                }
            }
        }
        for (storage, segment) in changes.view_rows {
            if let Some(id) = segment.info.object {
                note(storage, files.hold(id));
            }
            self.add_view_rows(storage, Entry { version, logged_at, segment });
        }
        Ok(applied)
    }

    /// Adds the rows of the commit of `version`, which replay finds from `logged_at`.
    /// Gives the blobs that they name.
    fn add_rows(
        self: &mut Arc<Self>,
        files: &Arc<Files>,
        (storage, schema): (StorageId, &Arc<Schema>),
        (version, logged_at): (Version, Position),
        rows: &[u8],
    ) -> Result<Vec<FileRef>> {
        if let Some(UpperLayer::Memtable(top)) =
            self.tables.get(&storage).and_then(|table| table.upper.last())
            && !top.is_frozen()
            && top.schema.version == schema.version
        {
            let known = top.blob_count();
            return top.append(version, rows).map(|_| top.blobs(known));
        }
        let memtable = Memtable::new(files, schema.clone(), Some(logged_at));
        memtable.append(version, rows)?;
        self.layers_mut(storage).upper.push(UpperLayer::Memtable(memtable.clone()));
        Ok(memtable.blobs(0))
    }

    /// Adds a bulk write. Later rows go above it, so that layers never interleave in time.
    fn add_generation(self: &mut Arc<Self>, storage: StorageId, run: Arc<Run>) {
        let layers = self.layers_mut(storage);
        layers.freeze();
        layers.upper.push(UpperLayer::Generation(run));
    }
}
