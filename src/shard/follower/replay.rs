//! Rebuilding the state from a manifest and the commits in the log after it.
//!
//! The log may start before what the manifest's files hold, because tables are flushed at different
//! times. So each table's flushed version says which of its writes are skipped.

use std::collections::HashMap;
use std::sync::Arc;

use crate::catalog::{Catalog, Schema, StorageId, Version, decode_schema};
use crate::error::{Error, Result};
use crate::proto::{Commit, Manifest, TableWrite};
use crate::shard::Shard;
use crate::shard::state::{Changes, Layers, LoggedRef, State, Write};
use crate::table::view_log::{Segment, ViewLog};
use crate::table::{DataFile, Files};
use crate::wal::{Position, Reader};

/// A replay, with the place in the log that it has reached.
pub(crate) struct LogTail {
    pub reader: Reader,
    pub replay: Replay,
}

pub(crate) struct Replay {
    pub manifest: Arc<Manifest>,
    pub state: Arc<State>,
    /// The latest epoch that the manifest or any commit has.
    pub epoch: u64,
    /// When the version that the replay has reached was committed.
    pub time: i64,
    /// The files that the replayed commits name.
    pub logged: Vec<LoggedRef>,
    /// Whether it replays the past, which must leave the shard's counters alone.
    pub is_past: bool,
    /// The version of the last commit that was read, if any was.
    last_read: Option<Version>,
    /// Each table's flushed version, and the schemas that its rows in the log may have.
    flushed: HashMap<StorageId, (Version, Vec<Arc<Schema>>)>,
}

impl LogTail {
    /// At manifest `number`, before any of the log.
    pub fn start(shard: &Shard, number: u64) -> Result<Self> {
        let name = || shard.folder.store.locate(&shard.folder.manifests.path(number));
        let manifest = shard.folder.manifests.require(number)?;
        if number == 0 {
            shard.folder.require_never_written()?;
        }
        let reader = Reader::new(shard.folder.segments.clone(), manifest.replay.into());
        let replay =
            Replay::new(shard, manifest).map_err(|problem| Error::corrupt(name(), problem))?;
        Ok(Self { reader, replay })
    }

    pub fn read_all(mut self, shard: &Shard) -> Result<Self> {
        self.read_to(shard, self.reader.position()).map(|()| self)
    }

    /// Replays the rest of the log, which must reach `known_end` and what the manifest has seen.
    pub fn read_to(&mut self, shard: &Shard, known_end: Position) -> Result<()> {
        let Self { reader, replay } = self;
        let known_end = known_end.max(replay.manifest.log_end.into());
        reader.read_all(known_end, &mut |at, record| replay.apply(shard, at, record))
    }
}

impl Replay {
    pub fn new(shard: &Shard, manifest: Manifest) -> Result<Self> {
        let catalog =
            Catalog::default().with_changes(&manifest.catalog.clone().unwrap_or_default())?;
        let mut state = State { catalog: Arc::new(catalog), ..State::default() };
        let mut flushed = HashMap::new();
        for storage in &manifest.storages {
            let id = StorageId(storage.id);
            state.tables.insert(id, Arc::new(Layers::decode(&shard.folder.files, storage)));
            let schemas =
                storage.schemas.iter().map(|schema| decode_schema(Some(schema)).map(Arc::new));
            flushed.insert(id, (Version(storage.flushed_version), schemas.collect::<Result<_>>()?));
        }
        for log in &manifest.view_logs {
            let id = StorageId(log.storage);
            state.view_logs.insert(id, Arc::new(ViewLog::decode(&shard.folder.files, log)));
            flushed.insert(id, (Version(log.flushed_version), Vec::new()));
        }
        Ok(Self {
            epoch: manifest.epoch,
            time: manifest.time,
            logged: Vec::new(),
            is_past: false,
            manifest: Arc::new(manifest),
            state: Arc::new(state),
            last_read: None,
            flushed,
        })
    }

    pub fn version(&self) -> Version {
        self.last_read.unwrap_or_default().max(Version(self.manifest.version))
    }

    /// Takes the unflushed layers of `older`, which has read further, in place of replaying them.
    /// That cannot be done if the manifest's files hold part of one of its memtables.
    pub fn keep_unflushed(&mut self, older: &Self) -> bool {
        if older.version() < self.version() {
            return false;
        }
        let mut state = self.state.clone();
        state.set_catalog(older.state.catalog.clone());
        for (&storage, layers) in &older.state.tables {
            let flushed = self.flushed.get(&storage).map_or(Version(0), |(version, _)| *version);
            for layer in layers.upper.iter().filter(|layer| layer.versions().1 > flushed) {
                if layer.versions().0 <= flushed {
                    return false;
                }
                state.layers_mut(storage).upper.push(layer.clone());
            }
        }
        for (&storage, log) in &older.state.view_logs {
            let unflushed =
                log.tail().into_iter().filter(|entry| !self.is_flushed(storage, entry.version));
            unflushed.for_each(|entry| state.add_view_rows(storage, entry));
        }
        let logged =
            older.logged.iter().filter(|file| !self.is_flushed(file.storage, file.version));
        self.logged = logged.cloned().collect();
        (self.state, self.last_read, self.time) = (state, older.last_read, older.time);
        true
    }

    /// Whether the manifest's files hold what the commit of `version` wrote to `storage`.
    fn is_flushed(&self, storage: StorageId, version: Version) -> bool {
        version
            <= self.flushed.get(&storage).map_or(Version(self.manifest.version), |found| found.0)
    }

    pub fn apply(&mut self, shard: &Shard, at: Position, record: &[u8]) -> Result<()> {
        let applied = self.apply_commit(shard, at, shard.folder.read_commit(at, record)?);
        applied.map_err(|problem| shard.folder.segments.damaged(at.segment, problem))
    }

    pub fn apply_commit(&mut self, shard: &Shard, at: Position, commit: Commit) -> Result<()> {
        let (version, in_manifest) = (Version(commit.version), Version(self.manifest.version));
        let follows =
            self.last_read.map_or(version <= in_manifest.next(), |last| version == last.next());
        if !follows {
            return Err(Error::invalid(format!("commit {} is out of sequence", version.0)));
        }
        let (files, mut changes) = (&shard.folder.files, Changes::default());
        if version > in_manifest {
            if let Some(catalog) = &commit.catalog {
                changes.catalog = Some(Arc::new(self.state.catalog.with_changes(catalog)?));
            }
            if !self.is_past {
                shard.counters.restore(&commit.counters);
            }
            self.time = commit.time;
        }
        let catalog = changes.catalog.as_ref().unwrap_or(&self.state.catalog);
        for write in commit.writes {
            let storage = StorageId(write.storage);
            if !self.is_flushed(storage, version) {
                changes.writes.push((storage, self.decode_write(files, catalog, version, write)?));
            }
        }
        for write in commit.view_writes {
            let storage = StorageId(write.storage);
            if self.is_flushed(storage, version) {
                continue;
            }
            if catalog.view_log_in(storage).is_none() {
                return Err(Error::invalid(format!("commit {} has rows for no view", version.0)));
            }
            let segment = Segment::new(files, &write.segment.unwrap_or_default(), &write.rows);
            changes.view_rows.push((storage, segment));
        }
        self.logged.extend(self.state.apply(files, changes, version, at)?.logged);
        (self.last_read, self.epoch) = (Some(version), self.epoch.max(commit.epoch));
        Ok(())
    }

    /// What the commit of `version`, which left `catalog`, wrote to one table.
    fn decode_write(
        &self,
        files: &Arc<Files>,
        catalog: &Catalog,
        version: Version,
        write: TableWrite,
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
        let earlier = self.flushed.get(&storage).into_iter().flat_map(|(_, schemas)| schemas);
        let mut schemas = table.map(|table| &table.schema).into_iter().chain(earlier);
        match schemas.find(|schema| schema.version == write.schema_version) {
            Some(schema) => Ok(Write::Rows(schema.clone(), write.rows)),
            None => Err(Error::invalid(format!("commit {} has an unknown schema", version.0))),
        }
    }
}
