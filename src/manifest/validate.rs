//! What must hold of a manifest, checked before it is written and again when it is read.

use std::collections::HashSet;

use uuid::Uuid;

use crate::proto::{
    Catalog, Commit, DataFile, FORMAT, FileId, Image, LogPosition, Manifest, Run, Storage,
};

/// Fails with every problem at once.
pub(super) fn check(manifest: &Manifest, shard: Uuid, number: u64) -> Result<(), String> {
    let mut checker = Checker::new(manifest.epoch, manifest.version);
    checker.header(manifest, shard, number);
    checker.catalog(manifest.catalog.as_ref());
    checker.storages(manifest);
    checker.view_logs(manifest);
    checker.images(manifest);
    checker.finish()
}

/// Validates the parts of a commit that a manifest will come to hold.
pub(crate) fn check_commit(commit: &Commit) -> Result<(), String> {
    let mut checker = Checker::new(commit.epoch, commit.version);
    checker.catalog(commit.catalog.as_ref());
    commit.writes.iter().flat_map(|write| &write.generation).for_each(|run| checker.run(run));
    commit.view_writes.iter().for_each(|write| checker.view_write(write));
    checker.finish()
}

/// No database counts this far, and below it adding to a count cannot overflow.
pub(super) const MAX_COUNT: u64 = 1 << 62;

pub(super) struct Checker {
    pub epoch: u64,
    pub version: u64,
    files: HashSet<FileId>,
    pub problems: Vec<String>,
}

macro_rules! require {
    ($checker:expr, $holds:expr, $($problem:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            $checker.problems.push(format!($($problem)*));
        }
    };
}

pub(super) use require;

impl Checker {
    fn new(epoch: u64, version: u64) -> Self {
        Self { epoch, version, files: HashSet::new(), problems: Vec::new() }
    }

    fn finish(self) -> Result<(), String> {
        if self.problems.is_empty() { Ok(()) } else { Err(self.problems.join("; ")) }
    }

    fn header(&mut self, m: &Manifest, shard: Uuid, number: u64) {
        require!(self, m.format == FORMAT, "its format is {}, not {FORMAT}", m.format);
        require!(self, m.shard == shard.as_bytes(), "it belongs to another shard");
        require!(self, m.number == number, "it calls itself number {}", m.number);
        require!(self, (1..=number).contains(&m.epoch), "its epoch {} is impossible", m.epoch);
        let place = |position: Option<LogPosition>| position.map(|p| (p.segment, p.offset));
        require!(self, place(m.replay) <= place(m.log_end), "replay starts past the log's end");
        let end = m.log_end.unwrap_or_default();
        let greatest = number.max(m.version).max(end.segment).max(end.offset);
        require!(self, greatest < MAX_COUNT, "it counts impossibly far");
    }

    fn catalog(&mut self, catalog: Option<&Catalog>) {
        let Some(catalog) = catalog else { return };
        let mut schemas = catalog.tables.iter().flat_map(|table| &table.schema);
        let has_room = schemas.all(|schema| schema.version.max(schema.next_field) < 1 << 31);
        require!(
            self,
            has_room && catalog.next_id < MAX_COUNT,
            "its catalog counts impossibly far"
        );
    }

    fn images(&mut self, manifest: &Manifest) {
        let history = manifest.history.as_ref().map_or(&[][..], |history| &history.images);
        let place = |image: &Image| image.replay.map(|p| (p.segment, p.offset));
        let ordered = history.is_sorted_by(|a, b| a.version < b.version && place(a) <= place(b));
        require!(self, ordered, "its history is out of order");
        let mut names = HashSet::new();
        for Image { name, .. } in &manifest.snapshots {
            require!(self, names.insert(name.to_lowercase()), "snapshot {name} is listed twice");
        }
        for image in history.iter().chain(&manifest.snapshots) {
            let (version, is_stored) =
                (image.version, image.file.is_some() && image.extent.is_some());
            require!(
                self,
                version <= self.version,
                "the image of version {version} is from past the manifest"
            );
            require!(self, is_stored, "the image of version {version} has no file");
        }
    }

    fn storages(&mut self, manifest: &Manifest) {
        let tables = manifest.catalog.iter().flat_map(|catalog| &catalog.tables);
        let mut unseen: HashSet<u64> = HashSet::new();
        for table in tables {
            let live = table.query.iter().flat_map(|query| &query.live);
            let hidden = live.flat_map(|live| &live.tables);
            unseen.extend(hidden.chain([table]).map(|table| table.storage));
        }
        for storage in &manifest.storages {
            let id = storage.id;
            require!(self, unseen.remove(&id), "storage {id} is listed twice or has no table");
            self.storage(storage);
        }
    }

    fn storage(&mut self, storage: &Storage) {
        let (id, flushed) = (storage.id, storage.flushed_version);
        require!(self, flushed <= self.version, "storage {id} is flushed past the manifest");
        let mut covered = 0;
        if let Some(base) = &storage.base {
            let has_tombstones = base.files.iter().any(|file| file.tombstones > 0);
            require!(self, !has_tombstones, "the base of storage {id} holds tombstones");
            covered = base.last_version;
            self.run(base);
        }
        for generation in &storage.generations {
            let (first, last) = (generation.first_version, generation.last_version);
            require!(
                self,
                covered < first && first <= last,
                "generation {last} of storage {id} is out of order"
            );
            covered = last;
            self.run(generation);
        }
        require!(self, covered <= flushed, "storage {id} has files past its flushed version");
    }

    fn run(&mut self, run: &Run) {
        let overlap = run.files.windows(2).any(|pair| pair[0].last_key >= pair[1].first_key);
        require!(self, !overlap, "the files of generation {} overlap", run.last_version);
        for file in &run.files {
            self.file(file);
            for part in &file.parts {
                self.file(part.file.as_ref().unwrap_or(&DataFile::default()));
            }
        }
    }

    fn file(&mut self, file: &DataFile) {
        let id = file.id.unwrap_or_default();
        let name = format_args!("file {}-{}", id.epoch, id.number);
        require!(self, self.files.insert(id), "{name} is listed twice");
        require!(self, (1..=self.epoch).contains(&id.epoch), "{name} has an impossible epoch");
        require!(
            self,
            file.rows > 0 && file.tombstones <= file.rows,
            "{name} has impossible row counts"
        );
        require!(self, file.first_key <= file.last_key, "{name} has a reversed key range");
        require!(self, file.companion_sha256.len() == 32, "{name} has a bad digest");
        let mark = file.dead.as_ref().map_or(0, |dead| dead.mark);
        require!(self, mark <= self.version, "{name} has dead rows from past the manifest");
    }
}
