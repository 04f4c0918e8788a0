//! Manifests: the numbered chain that says which files make up a shard.
//!
//! Each is created once and never changed, so creating the next one is an atomic commit of any
//! change to the files. Only the newest counts. If it is damaged, that is an error: an older one
//! may name files that are gone, and would lose commits in silence.

mod validate;
mod view_logs;

use prost::Message;
use uuid::Uuid;

pub(crate) use validate::check_commit;
pub(crate) use view_logs::{MAX_SEGMENTS, view_objects};

use crate::catalog::features::are_known;
use crate::error::{Error, Result};
use crate::proto::{FORMAT, Manifest};
use crate::store::{Store, numbered};

const EXTENSION: &str = "manifest";

/// A shard's manifests.
#[derive(Clone)]
pub(crate) struct Manifests {
    store: Store,
    shard: Uuid,
    pub dir: String,
}

impl Manifests {
    pub fn new(store: Store, shard: Uuid, shard_dir: &str) -> Self {
        Self { store, shard, dir: format!("{shard_dir}/manifests") }
    }

    pub fn path(&self, number: u64) -> String {
        numbered(&self.dir, number, EXTENSION)
    }

    /// The numbers of those that exist, ascending.
    pub fn numbers(&self) -> Result<Vec<u64>> {
        self.store.list_numbered(&self.dir, EXTENSION, 0)
    }

    /// The number of the newest manifest, or 0 if nothing has been written yet.
    pub fn newest_number(&self) -> Result<u64> {
        Ok(self.numbers()?.pop().unwrap_or(0))
    }

    /// Whether a writer of a later epoch has claimed the shard. Those through number `own` are
    /// known to be of this epoch or earlier.
    pub fn is_epoch_over(&self, epoch: u64, mut own: u64) -> Result<bool> {
        while let Some(newest) = self.store.list_numbered(&self.dir, EXTENSION, own + 1)?.pop() {
            match self.require(newest) {
                Ok(manifest) => return Ok(manifest.epoch > epoch),
                // Clean-up has taken or blanked it since the listing, so there is a later one.
                Err(_) if self.newest_number()? > newest => own = newest,
                Err(error) => return Err(error),
            }
        }
        Ok(false)
    }

    /// Whether `manifest` is what the store has under its number. Only the start is read, which
    /// says who wrote it and at which version.
    pub fn is_stored(&self, manifest: &Manifest) -> Result<bool> {
        let Manifest { format, number, epoch, closed, version, .. } = *manifest;
        let (shard, writer) = (manifest.shard.clone(), manifest.writer.clone());
        let start = Manifest {
            format,
            shard,
            number,
            epoch,
            writer,
            closed,
            version,
            ..Default::default()
        };
        let start = start.encode_to_vec();
        let stored = self.store.read_range(&self.path(number), 0..start.len() as u64)?;
        Ok(stored.is_some_and(|stored| stored == start))
    }

    /// The manifest, which must exist.
    pub fn require(&self, number: u64) -> Result<Manifest> {
        let missing = || Error::io("read", self.store.locate(&self.path(number)), "it is missing");
        self.read(number)?.ok_or_else(missing)
    }

    /// Empties manifests that only keep their slots taken. They hold names and keys of deleted data.
    pub fn blank(&self, numbers: &[u64]) -> Result<()> {
        let Store::Object(folder) = &self.store else { return Ok(()) };
        let blank = |&number: &u64| folder.put(&self.path(number), "superseded".into());
        self.store.for_each(numbers, blank).map(drop)
    }

    /// The manifest, or `None` if clean-up has taken it. Number 0 is that of an empty shard.
    pub fn read(&self, number: u64) -> Result<Option<Manifest>> {
        if number == 0 {
            let shard = self.shard.as_bytes().to_vec();
            return Ok(Some(Manifest {
                format: FORMAT,
                shard,
                closed: true,
                ..Default::default()
            }));
        }
        let path = self.path(number);
        let Some(bytes) = self.store.read(&path)? else { return Ok(None) };
        let name = || self.store.locate(&path);
        let manifest: Manifest =
            checked(&bytes).map_err(|problem| Error::corrupt(name(), problem))?;
        if manifest.format > FORMAT || !are_known(&manifest.requires) {
            return Err(Error::too_new(name()));
        }
        let valid = validate::check(&manifest, self.shard, number);
        valid.map(|()| Some(manifest)).map_err(|problem| Error::corrupt(name(), problem))
    }

    /// Stores `manifest`, unless another writer has taken its number. Says whether it did.
    pub fn create(&self, manifest: &Manifest) -> Result<bool> {
        validate::check(manifest, self.shard, manifest.number).map_err(|problems| {
            Error::internal(format!("a manifest was not written: {problems}"))
        })?;
        self.store.create(&self.path(manifest.number), with_checksum(manifest).into())
    }

    /// The manifest in an image, whose bytes have been checked.
    pub fn decode_image(&self, bytes: &[u8]) -> Result<Manifest, String> {
        let manifest = Manifest::decode(bytes).map_err(|error| error.to_string())?;
        validate::check(&manifest, self.shard, manifest.number).map(|()| manifest)
    }
}

/// `message` with a checksum after it.
pub(crate) fn with_checksum(message: &impl Message) -> Vec<u8> {
    let mut bytes = message.encode_to_vec();
    bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
    bytes
}

pub(crate) fn checked<M: Message + Default>(bytes: &[u8]) -> Result<M, String> {
    let (body, crc) = bytes.split_last_chunk().ok_or("it is cut short")?;
    if crc32c::crc32c(body) != u32::from_le_bytes(*crc) {
        return Err("its checksum does not match".into());
    }
    M::decode(body).map_err(|error| error.to_string())
}
