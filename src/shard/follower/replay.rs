//! Rebuilding the state from a manifest and the commits in the log after it.

use std::collections::HashMap;
use std::sync::Arc;

use crate::catalog::{Catalog, StorageId, Version, decode_schema};
use crate::error::{Error, Result};
use crate::proto::{Commit, Manifest};
use crate::shard::Shard;
use crate::shard::folder::Undecided;
use crate::shard::state::{Changes, Layers, Links, LoggedRef, State, Stored};
use crate::table::view_log::ViewLog;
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
    pub undecided: Option<Undecided>,
    /// The version of the last commit that was applied, if any was.
    last_read: Option<Version>,
    stored: Stored,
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
        reader.read_all(known_end, &mut |at, record| replay.apply(shard, at, record))?;
        self.look_for_decision(shard)
    }

    /// Applies the log's last record, if that is a prepared one that has committed.
    pub fn look_for_decision(&mut self, shard: &Shard) -> Result<()> {
        let Self { reader, replay } = self;
        for is_last_look in [false, true] {
            let Some(held) = &replay.undecided else { break };
            if held.has_committed(&shard.folder.store)? {
                return replay.undecided.take().map_or(Ok(()), |held| {
                    replay.apply_decided(shard, held.at, held.into_commit())
                });
            }
            // A decision is deleted once there is a later record.
            if !is_last_look {
                reader.read(&mut |at, record| replay.apply(shard, at, record))?;
            }
        }
        Ok(())
    }
}

impl Replay {
    pub fn new(shard: &Shard, manifest: Manifest) -> Result<Self> {
        let catalog =
            Catalog::default().with_changes(&manifest.catalog.clone().unwrap_or_default())?;
        let links = Arc::new(Links::decode(&manifest.links));
        let mut state = State { catalog: Arc::new(catalog), links, ..State::default() };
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
            undecided: None,
            stored: Stored { version: Version(manifest.version), flushed },
            manifest: Arc::new(manifest),
            state: Arc::new(state),
            last_read: None,
        })
    }

    pub fn version(&self) -> Version {
        self.last_read.unwrap_or_default().max(Version(self.manifest.version))
    }

    /// The version of the last record, decided or not.
    pub fn logged_version(&self) -> Version {
        let undecided = self.undecided.as_ref().map_or(0, |held| held.commit.version);
        self.version().max(Version(undecided))
    }

    /// Takes the unflushed layers of `older`, which has read further, in place of replaying them.
    /// That cannot be done if the manifest's files hold part of one of its memtables.
    pub fn keep_unflushed(&mut self, older: &Self) -> bool {
        if older.version() < self.version() {
            return false;
        }
        let mut state = self.state.clone();
        state.set_catalog(older.state.catalog.clone());
        Arc::make_mut(&mut state).links = older.state.links.clone();
        for (&storage, layers) in &older.state.tables {
            let flushed =
                self.stored.flushed.get(&storage).map_or(Version(0), |(version, _)| *version);
            for layer in layers.upper.iter().filter(|layer| layer.versions().1 > flushed) {
                if layer.versions().0 <= flushed {
                    return false;
                }
                state.layers_mut(storage).upper.push(layer.clone());
            }
        }
        for (&storage, log) in &older.state.view_logs {
            let unflushed =
                log.tail().into_iter().filter(|entry| !self.stored.has(storage, entry.version));
            unflushed.for_each(|entry| state.add_view_rows(storage, entry));
        }
        let logged =
            older.logged.iter().filter(|file| !self.stored.has(file.storage, file.version));
        (self.logged, self.undecided) = (logged.cloned().collect(), older.undecided.clone());
        (self.state, self.last_read, self.time) = (state, older.last_read, older.time);
        true
    }

    pub fn apply(&mut self, shard: &Shard, at: Position, record: &[u8]) -> Result<()> {
        let commit = shard.folder.read_commit(at, record)?;
        if let Some(held) = self.undecided.take() {
            self.apply_decided(shard, held.at, held.into_commit().resolved_by(&commit))?;
        }
        if commit.prepared.is_none() {
            return self.apply_decided(shard, at, commit);
        }
        self.undecided = Some(Undecided::new(at, commit));
        Ok(())
    }

    fn apply_decided(&mut self, shard: &Shard, at: Position, commit: Commit) -> Result<()> {
        let applied = self.apply_commit(shard, at, commit);
        applied.map_err(|problem| shard.folder.segments.damaged(at.segment, problem))
    }

    pub fn apply_commit(&mut self, shard: &Shard, at: Position, commit: Commit) -> Result<()> {
        let (version, in_manifest) = (Version(commit.version), Version(self.manifest.version));
        let follows =
            self.last_read.map_or(version <= in_manifest.next(), |last| version == last.next());
        if !follows {
            return Err(Error::invalid(format!("commit {} is out of sequence", version.0)));
        }
        if version > in_manifest {
            if !self.is_past {
                shard.counters.restore(&commit.counters);
            }
            self.time = commit.time;
        }
        let (files, epoch) = (&shard.folder.files, commit.epoch);
        let changes = Changes::decode(files, &self.state.catalog, commit, &self.stored)?;
        self.logged.extend(self.state.apply(files, changes, version, at)?.logged);
        (self.last_read, self.epoch) = (Some(version), self.epoch.max(epoch));
        Ok(())
    }
}
