//! A shard's files, and what can be read from them without following the shard.
//!
//! ```text
//! shards/<id>/manifests/    the chain of manifests
//! shards/<id>/log/          the log's segments
//! shards/<id>/data/         data files, and images of earlier manifests
//! shards/<id>/pins/         what followers keep from clean-up
//! shards/<id>/writers/      on a disk, what the processes that write it share
//! members/                  the record that the shard exists
//! decisions/                whether each commit over several shards has happened
//! ```

mod commits;
mod decision;
mod image;
mod pin;
mod record;
mod references;

use std::sync::Arc;

use uuid::Uuid;

pub(crate) use commits::decode_commit;
pub(crate) use decision::{DECISION_DIR, Undecided, read_decision};
pub(crate) use pin::{LogPin, Pin, PinUse};
pub(crate) use record::{Membership, RECORD_DIR, record_path};
pub(crate) use references::files_of;

use super::resources::Resources;
use crate::error::Result;
use crate::manifest::Manifests;
use crate::proto::Manifest;
use crate::store::{Store, is_temporary};
use crate::table::Files;
use crate::wal::Segments;

pub(crate) struct ShardFolder {
    pub id: Uuid,
    /// `None` for the home shard.
    pub membership: Option<Membership>,
    pub store: Store,
    pub dir: String,
    pub manifests: Manifests,
    pub segments: Segments,
    pub files: Arc<Files>,
}

impl ShardFolder {
    pub fn new(resources: &Resources, id: Uuid, membership: Option<Membership>) -> Self {
        let (store, dir) = (resources.store.clone(), format!("shards/{id}"));
        Self {
            id,
            membership,
            files: Files::new(store.clone(), &dir, resources.cache.clone()),
            manifests: Manifests::new(store.clone(), id, &dir),
            segments: Segments::new(store.clone(), id, &dir),
            store,
            dir,
        }
    }

    pub fn pin_dir(&self) -> String {
        format!("{}/pins", self.dir)
    }

    pub fn writers_dir(&self) -> String {
        format!("{}/writers", self.dir)
    }

    pub fn create_dirs(&self) -> Result<()> {
        let dirs = [&self.segments.dir, &self.files.dir, &self.manifests.dir];
        dirs.into_iter().try_for_each(|dir| self.store.create_dir(dir))
    }

    /// Deletes the half-made manifests and segments of writers that died.
    /// The caller must be the only writer, so that nobody is making one.
    pub fn delete_temporaries(&self) -> Result<()> {
        for dir in [&self.manifests.dir, &self.segments.dir] {
            let names = self.store.list(dir)?;
            names
                .iter()
                .filter(|name| is_temporary(name))
                .try_for_each(|name| self.store.delete(&format!("{dir}/{name}")))?;
        }
        Ok(())
    }

    /// Reads the newest manifest without a pin, and looks again if clean-up takes it meanwhile.
    pub fn newest_manifest(&self) -> Result<Manifest> {
        loop {
            let number = self.manifests.newest_number()?;
            let manifest = self.manifests.require(number);
            if manifest.is_ok() || self.manifests.newest_number()? == number {
                return manifest;
            }
        }
    }

    pub fn has_files(&self) -> Result<bool> {
        Ok(!(self.segments.numbers()?.is_empty() && self.store.list(&self.files.dir)?.is_empty()))
    }
}
