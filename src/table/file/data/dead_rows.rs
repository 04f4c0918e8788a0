//! The bitmaps of dead rows that a data file remembers, so that scans need not work them out again.

use std::sync::Arc;

use roaring::RoaringBitmap;

use crate::catalog::Version;
use crate::error::Result;
use crate::proto;
use crate::table::file::folder::{FileKind, FileRef, Files};

pub(crate) type Bitmap = Arc<RoaringBitmap>;

/// The bitmaps that a file has: the one in a manifest, and the latest that a scan worked out.
#[derive(Clone)]
pub(crate) struct KnownDead {
    pub stored: Option<Arc<(proto::DeadRows, FileRef)>>,
    pub latest: Option<(Version, Bitmap)>,
    /// The version at which its bitmap was last stored, or found too empty to store.
    pub settled: Version,
}

impl KnownDead {
    pub fn new(files: &Arc<Files>, stored: Option<proto::DeadRows>) -> Self {
        let settled = Version(stored.map_or(0, |dead| dead.mark));
        let stored = stored.map(|dead| Arc::new((dead, files.hold(dead.file.unwrap_or_default()))));
        Self { stored, latest: None, settled }
    }

    /// Takes the bitmap that another process has stored, if that is the more complete.
    pub fn adopt(&mut self, files: &Arc<Files>, stored: Option<proto::DeadRows>) {
        let mark = |dead: Option<proto::DeadRows>| dead.map(|dead| dead.mark);
        if mark(stored) > mark(self.encode()) {
            let theirs = Self::new(files, stored);
            (self.stored, self.settled) = (theirs.stored, theirs.settled.max(self.settled));
        }
    }

    pub fn encode(&self) -> Option<proto::DeadRows> {
        self.stored.as_ref().map(|stored| stored.0)
    }

    /// The most complete bitmap that holds nothing from after `version`, with its mark.
    pub fn at(&self, version: Version) -> Result<Option<(Version, Bitmap)>> {
        if let Some(latest) = self.latest.clone().filter(|(mark, _)| *mark <= version) {
            return Ok(Some(latest));
        }
        let Some((dead, hold)) = self.stored.as_deref().filter(|s| s.0.mark <= version.0) else {
            return Ok(None);
        };
        let bytes = hold.files.read_one(hold.id, FileKind::DeadRows, dead.extent)?;
        let bitmap = RoaringBitmap::deserialize_from(&bytes[..]);
        let bitmap =
            bitmap.map_err(|error| hold.files.damaged(hold.id, FileKind::DeadRows, error))?;
        Ok(Some((Version(dead.mark), Arc::new(bitmap))))
    }
}
