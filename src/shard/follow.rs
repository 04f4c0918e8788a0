//! Reading a shard that this handle does not write: the newest manifest, then the log's tail.
//!
//! Recovery is the same thing, done once more by a writer after its claim.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;

use super::Shard;
use super::background::Job;
use super::pin::{Pin, Pins};
use super::state::{Layers, State};
use crate::catalog::{Catalog, Schema, StorageId, Version, decode_schema};
use crate::proto::{Commit, Manifest};
use crate::store::Store;
use crate::table::Run;
use crate::wal::{Position, Reader};
use crate::{Error, Result};

/// How long a follower goes without looking for a newer manifest. On an object store it does not
/// read the log in that time either.
pub(super) const REFRESH: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Follower {
    /// `None` until the first read, and after a failed one.
    pub progress: Option<Progress>,
    pub pins: Pins,
    checked: Option<Instant>,
}

pub(super) struct Progress {
    pub reader: Reader,
    pub replay: Replay,
}

pub(super) struct Replay {
    pub manifest: Manifest,
    pub state: Arc<State>,
    /// Of the last commit that was read, if any was.
    last_read: Option<Version>,
    /// Each table's flushed version, and the schemas that its rows in the log may have.
    flushed: HashMap<StorageId, (Version, Vec<Arc<Schema>>)>,
}

impl Follower {
    /// Brings the shard's current state up to date, and gives the pin that protects its files.
    pub fn refresh(&mut self, shard: &Arc<Shard>) -> Result<Option<Arc<Pin>>> {
        let recent = self.checked.is_some_and(|at| at.elapsed() < REFRESH);
        let pin = self.pins.current();
        match (&mut self.progress, &shard.store) {
            (Some(_), Store::Object(_)) if recent => return Ok(pin),
            // While its manifest is pinned, the log from there on stays, and has every commit.
            (Some(Progress { reader, replay }), _) if recent && pin.is_some() => {
                let before = reader.position();
                let read = reader.read(&mut |at, record| replay.apply(shard, at, record));
                if reader.position() == before {
                    return read.map(|()| pin);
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
            (current.state, current.version) = (replay.state.clone(), replay.version());
        }
    }

    /// Whether no statement has come for `period`.
    pub fn is_idle(&self, period: Duration) -> bool {
        self.checked.is_none_or(|at| at.elapsed() > period)
    }

    /// Reads the newest manifest and all of the log after it.
    pub fn catch_up(&mut self, shard: &Shard, pin: bool) -> Result<&mut Progress> {
        let started = Instant::now();
        let mut number = shard.manifests.newest_number()?;
        let progress = loop {
            if pin {
                self.pins.pin(shard, number)?;
            }
            // The pin came in time only if the manifest is still the newest.
            let mut newest = if pin { shard.manifests.newest_number()? } else { number };
            if newest == number {
                let error = match advance(self.progress.take(), shard, number) {
                    Ok(progress) => break progress,
                    Err(error) => error,
                };
                // Where no pin could be taken, a newer manifest excuses what went missing.
                newest = shard.manifests.newest_number()?;
                if newest == number {
                    return Err(error);
                }
            }
            number = newest;
        };
        self.checked = Some(started);
        Ok(self.progress.insert(progress))
    }
}

/// Moves on to manifest `number` and the end of the log, keeping what it can of `before`.
fn advance(before: Option<Progress>, shard: &Shard, number: u64) -> Result<Progress> {
    let name = || shard.store.locate(&shard.manifests.path(number));
    let before = match before {
        Some(same) if same.replay.manifest.number == number && number > 0 => {
            return same.read_all(shard);
        }
        other => other,
    };
    let manifest =
        shard.manifests.read(number)?.ok_or_else(|| Error::io("read", name(), "it is missing"))?;
    if number == 0
        && !(shard.segments.numbers()?.is_empty() && shard.store.list(&shard.files.dir)?.is_empty())
    {
        return Err(Error::corrupt(
            shard.store.locate(&shard.manifests.dir),
            "it holds no manifest",
        ));
    }
    let start = Position::from(manifest.replay);
    let mut replay =
        Replay::new(shard, manifest).map_err(|problem| Error::corrupt(name(), problem))?;

    if let Some(before) = before.filter(|before| before.reader.position() >= start) {
        let before = before.read_all(shard)?;
        if replay.adopt(&before.replay) {
            return Ok(Progress { reader: before.reader, replay });
        }
    }
    shard.counters.restore(&replay.manifest.counters);
    Progress { reader: Reader::new(shard.segments.clone(), start), replay }.read_all(shard)
}

impl Progress {
    fn read_all(mut self, shard: &Shard) -> Result<Self> {
        self.read_to_end(shard).map(|()| self)
    }

    pub fn read_to_end(&mut self, shard: &Shard) -> Result<()> {
        let Self { reader, replay } = self;
        reader.read_all(replay.manifest.log_end.into(), &mut |at, record| {
            replay.apply(shard, at, record)
        })
    }
}

impl Replay {
    fn new(shard: &Shard, manifest: Manifest) -> Result<Self> {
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
        Ok(Self { manifest, state: Arc::new(state), last_read: None, flushed })
    }

    pub fn version(&self) -> Version {
        self.last_read.unwrap_or_default().max(Version(self.manifest.version))
    }

    /// Takes the unflushed layers of `older`, which has read further, in place of replaying them.
    /// That cannot be done if the manifest's files hold part of one of its memtables.
    fn adopt(&mut self, older: &Self) -> bool {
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
        (self.state, self.last_read) = (state, older.last_read);
        true
    }

    fn apply(&mut self, shard: &Shard, at: Position, record: &[u8]) -> Result<()> {
        let applied = Commit::decode(record).map_err(|error| Error::invalid(error.to_string()));
        let applied = applied.and_then(|commit| self.apply_commit(shard, at, &commit));
        applied.map_err(|problem| shard.segments.damaged(at.segment, problem))
    }

    fn apply_commit(&mut self, shard: &Shard, at: Position, commit: &Commit) -> Result<()> {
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
            shard.counters.restore(&commit.counters);
        }
        for write in &commit.writes {
            let storage = StorageId(write.storage);
            let flushed = self.flushed.get(&storage);
            if version <= flushed.map_or(in_manifest, |(flushed, _)| *flushed) {
                continue;
            }
            if let Some(run) = &write.generation {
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
            self.state.add_rows(&shard.files, (storage, &schema), (version, at), &write.rows)?;
        }
        self.last_read = Some(version);
        Ok(())
    }
}
