//! Reading a shard that this handle does not write: the newest manifest, then the log's tail.
//!
//! Recovery is the same thing, done once more by a writer after its claim.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;

use super::Shard;
use super::background::Job;
use super::pin::{LogPin, Pins};
use super::retain::Logged;
use super::state::{Layers, State};
use crate::catalog::features::are_known;
use crate::catalog::{Catalog, Schema, StorageId, Version, decode_schema};
use crate::error::{Error, ErrorKind, Result};
use crate::manifest::check_commit;
use crate::proto::{Commit, Manifest};
use crate::store::Store;
use crate::table::Run;
use crate::table::view_log::{Entry, Segment, ViewLog};
use crate::wal::{Position, Reader};

/// How long a follower goes without looking for a newer manifest. On an object store it does not
/// read the log in that time either.
pub(super) const REFRESH: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Follower {
    /// `None` until the first read, and after a failed one.
    pub progress: Option<Progress>,
    pub pins: Pins,
    pub checked: Option<Instant>,
    /// Whether the next refresh must read the log, even on an object store.
    pub log_is_due: bool,
}

pub(super) struct Progress {
    pub reader: Reader,
    pub replay: Replay,
}

pub(super) struct Replay {
    pub manifest: Arc<Manifest>,
    pub state: Arc<State>,
    /// The latest among the manifest's and the commits'.
    pub epoch: u64,
    /// When its version was committed.
    pub time: i64,
    /// The files that the replayed commits name.
    pub logged: Vec<Logged>,
    /// Whether it replays the past, which must leave the shard's counters alone.
    pub is_past: bool,
    /// Of the last commit that was read, if any was.
    last_read: Option<Version>,
    /// Each table's flushed version, and the schemas that its rows in the log may have.
    flushed: HashMap<StorageId, (Version, Vec<Arc<Schema>>)>,
}

pub(super) fn decode_commit(record: &[u8]) -> Result<Commit> {
    let commit = Commit::decode(record).map_err(|error| Error::invalid(error.to_string()))?;
    if are_known(&commit.requires) {
        check_commit(&commit).map_err(Error::invalid)?;
    }
    Ok(commit)
}

/// The commit in `record`, which was read from the log at `at`.
pub(super) fn read_commit(shard: &Shard, at: Position, record: &[u8]) -> Result<Commit> {
    let commit =
        decode_commit(record).map_err(|error| shard.segments.damaged(at.segment, error))?;
    if are_known(&commit.requires) {
        Ok(commit)
    } else {
        Err(Error::too_new(shard.segments.locate(at.segment)))
    }
}

impl Follower {
    /// Brings the shard's current state up to date, and gives the pin that protects its files.
    pub fn refresh(&mut self, shard: &Arc<Shard>) -> Result<Option<Arc<LogPin>>> {
        let recent = !self.is_idle(shard, REFRESH);
        let (pin, log_is_due) = (self.pins.current(), std::mem::take(&mut self.log_is_due));
        match (&mut self.progress, &shard.store) {
            (Some(_), Store::Object(_)) if recent && !log_is_due => return Ok(pin),
            // While its manifest is pinned, the log from there on stays, and has every commit.
            (Some(Progress { reader, replay }), _) if recent && pin.is_some() => {
                let before = reader.position();
                let read = reader.read(&mut |at, record| replay.apply(shard, at, record));
                if read.is_ok() && reader.position() == before {
                    return Ok(pin);
                }
                read.inspect_err(|_| self.progress = None)?;
            }
            _ => {
                self.catch_up(shard, true)?;
                if self.pins.current().is_some() {
                    shard.wake(Job::Pins);
                }
            }
        }
        self.show(shard);
        Ok(self.pins.current())
    }

    pub fn show(&self, shard: &Shard) {
        if let Some(Progress { replay, .. }) = &self.progress {
            let mut current = shard.current.lock();
            current.replace_state(replay.state.clone());
            current.version = replay.version();
            current.manifest = replay.manifest.clone();
        }
    }

    /// Whether no statement has come for `period`.
    pub fn is_idle(&self, shard: &Shard, period: Duration) -> bool {
        self.checked.is_none_or(|at| shard.store.clock().instant() - at >= period)
    }

    /// Reads the newest manifest and all of the log after it.
    pub fn catch_up(&mut self, shard: &Shard, pin: bool) -> Result<&mut Progress> {
        let started = shard.store.clock().instant();
        let progress = loop {
            let number =
                if pin { self.pins.pin_newest(shard)? } else { shard.manifests.newest_number()? };
            match advance(self.progress.take(), shard, number) {
                Ok(progress) => break progress,
                // Where no pin could be taken, a newer manifest excuses what went missing.
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                Err(error) if shard.manifests.newest_number()? == number => return Err(error),
                Err(_) => {}
            }
        };
        self.checked = Some(started);
        Ok(self.progress.insert(progress))
    }
}

/// Moves on to manifest `number` and the end of the log, keeping what it can of `before`.
fn advance(before: Option<Progress>, shard: &Shard, number: u64) -> Result<Progress> {
    let before = match before {
        Some(same) if same.replay.manifest.number == number && number > 0 => {
            return same.read_all(shard);
        }
        other => other,
    };
    let mut fresh = Progress::start(shard, number)?;
    if number == 0 {
        // Nothing can be pinned yet, so a first writer's commits must wait for the next look.
        return Ok(fresh);
    }
    if let Some(mut before) = before.filter(|b| b.reader.position() >= fresh.reader.position()) {
        before.read_to(shard, fresh.replay.manifest.log_end.into())?;
        if fresh.replay.keep_unflushed(&before.replay) {
            return Ok(Progress { reader: before.reader, ..fresh });
        }
    }
    shard.counters.restore(&fresh.replay.manifest.counters);
    fresh.read_all(shard)
}

impl Progress {
    /// At manifest `number`, before any of the log.
    pub fn start(shard: &Shard, number: u64) -> Result<Self> {
        let name = || shard.store.locate(&shard.manifests.path(number));
        let manifest = shard.manifests.require(number)?;
        if number == 0 {
            shard.require_never_written()?;
        }
        let reader = Reader::new(shard.segments.clone(), manifest.replay.into());
        let replay =
            Replay::new(shard, manifest).map_err(|problem| Error::corrupt(name(), problem))?;
        Ok(Self { reader, replay })
    }

    fn read_all(mut self, shard: &Shard) -> Result<Self> {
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
            state.tables.insert(id, Arc::new(Layers::decode(&shard.files, storage)));
            let schemas =
                storage.schemas.iter().map(|schema| decode_schema(Some(schema)).map(Arc::new));
            flushed.insert(id, (Version(storage.flushed_version), schemas.collect::<Result<_>>()?));
        }
        for log in &manifest.view_logs {
            let id = StorageId(log.storage);
            state.view_logs.insert(id, Arc::new(ViewLog::decode(&shard.files, log)));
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
    fn keep_unflushed(&mut self, older: &Self) -> bool {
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
        let applied = self.apply_commit(shard, at, &read_commit(shard, at, record)?);
        applied.map_err(|problem| shard.segments.damaged(at.segment, problem))
    }

    pub fn apply_commit(&mut self, shard: &Shard, at: Position, commit: &Commit) -> Result<()> {
        let (version, in_manifest) = (Version(commit.version), Version(self.manifest.version));
        let follows =
            self.last_read.map_or(version <= in_manifest.next(), |last| version == last.next());
        if !follows {
            return Err(Error::invalid(format!("commit {} is out of sequence", version.0)));
        }
        if version > in_manifest {
            if let Some(changes) = &commit.catalog {
                let catalog = self.state.catalog.with_changes(changes)?;
                self.state.set_catalog(Arc::new(catalog));
            }
            if !self.is_past {
                shard.counters.restore(&commit.counters);
            }
            self.time = commit.time;
        }
        for write in &commit.writes {
            let storage = StorageId(write.storage);
            let flushed = self.flushed.get(&storage);
            if self.is_flushed(storage, version) {
                continue;
            }
            if let Some(run) = &write.generation {
                let is_its_own = (run.first_version, run.last_version) == (version.0, version.0);
                if !is_its_own || self.state.catalog.table_stored_in(storage).is_none() {
                    return Err(Error::invalid(format!(
                        "commit {} has a stray generation",
                        version.0
                    )));
                }
                self.state.add_generation(storage, Run::decode(&shard.files, run));
                continue;
            }
            let latest = self.state.catalog.table_stored_in(storage).map(|table| &table.schema);
            let mut schemas =
                latest.into_iter().chain(flushed.into_iter().flat_map(|(_, schemas)| schemas));
            let schema = schemas.find(|schema| schema.version == write.schema_version).cloned();
            let schema = schema.ok_or_else(|| {
                Error::invalid(format!("commit {} has an unknown schema", version.0))
            })?;
            let blobs = self.state.add_rows(
                &shard.files,
                (storage, &schema),
                (version, at),
                &write.rows,
            )?;
            self.logged.extend(blobs.into_iter().map(|hold| Logged { version, storage, hold }));
        }
        for write in &commit.view_writes {
            let storage = StorageId(write.storage);
            if self.is_flushed(storage, version) {
                continue;
            }
            if self.state.catalog.view_log_in(storage).is_none() {
                return Err(Error::invalid(format!("commit {} has rows for no view", version.0)));
            }
            let segment =
                Segment::new(&shard.files, &write.segment.clone().unwrap_or_default(), &write.rows);
            self.state.add_view_rows(storage, Entry { version, logged_at: at, segment });
        }
        let bulk = Logged::in_commit(&shard.files, commit);
        let bulk: Vec<_> = bulk.filter(|file| !self.is_flushed(file.storage, version)).collect();
        self.logged.extend(bulk);
        (self.last_read, self.epoch) = (Some(version), self.epoch.max(commit.epoch));
        Ok(())
    }
}
