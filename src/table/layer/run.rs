//! A run: the sorted files of one generation, or of the base.

use std::sync::Arc;

use crate::catalog::Version;
use crate::catalog::key::{KeyRange, compare};
use crate::error::Result;
use crate::proto;
use crate::table::file::{DataFile, Files};

/// Files in key order that do not overlap: a generation, or the base.
#[derive(Clone, Default)]
pub(crate) struct Run {
    /// The commits whose rows it holds. The last is also the generation's number.
    pub first: Version,
    pub last: Version,
    pub files: Vec<Arc<DataFile>>,
}

impl Run {
    pub fn decode(files: &Arc<Files>, run: &proto::Run) -> Arc<Self> {
        let files = run.files.iter().map(|file| DataFile::new(files, file)).collect();
        Arc::new(Self { first: Version(run.first_version), last: Version(run.last_version), files })
    }

    pub fn encode(&self) -> proto::Run {
        let files = self.files.iter().map(|file| file.encode()).collect();
        proto::Run { first_version: self.first.0, last_version: self.last.0, files }
    }

    /// Whether both have the same files for the same versions.
    pub fn is_same(&self, other: &Self) -> bool {
        let id = |file: &Arc<DataFile>| file.id();
        (self.first, self.last) == (other.first, other.last)
            && self.files.iter().map(id).eq(other.files.iter().map(id))
    }

    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| u64::from(file.info.rows)).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.info.bytes).sum()
    }

    /// The files whose key ranges meet `range`.
    pub fn files_in(&self, range: &KeyRange) -> &[Arc<DataFile>] {
        let rest = self.files_from(&range.start);
        &rest[..rest.partition_point(|file| range.reaches(&file.info.first_key))]
    }

    /// The one file whose key range includes `key`.
    pub fn file_for(&self, key: &[u8]) -> Option<&Arc<DataFile>> {
        self.files_from(key).first().filter(|file| compare(&file.info.first_key, key).is_le())
    }

    /// The files that do not end before `key`.
    fn files_from(&self, key: &[u8]) -> &[Arc<DataFile>] {
        &self.files[self.files.partition_point(|file| compare(&file.info.last_key, key).is_lt())..]
    }

    /// Whether any key, a tombstone's included, is in `range`.
    pub fn has_key_in(&self, range: &KeyRange) -> Result<bool> {
        let mut found = false;
        for file in self.files_in(range) {
            file.visit_range(range, |_, _| {
                found = true;
                Ok(false)
            })?;
            if found {
                break;
            }
        }
        Ok(found)
    }
}
