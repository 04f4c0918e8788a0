//! A file that is mapped into memory as a [`SharedPage`].

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use memmap2::MmapRaw;

use crate::store::shared::{PAGE_WORDS, SharedPage};

const PAGE_BYTES: usize = PAGE_WORDS * size_of::<AtomicU64>();

struct Mapping(MmapRaw);

impl AsRef<[AtomicU64]> for Mapping {
    fn as_ref(&self) -> &[AtomicU64] {
        // SAFETY: `map` has checked the length, a mapping is aligned to a page and lasts as long as
        // `self`, any bits are a valid word, and every process reaches them only as atomics.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), PAGE_WORDS) }
    }
}

/// Maps the file at `path`, which is created if it is missing.
pub(super) fn map(path: &Path) -> io::Result<SharedPage> {
    if !path.try_exists()? {
        create(path)?;
    }
    let mapping = MmapRaw::map_raw(&File::options().read(true).write(true).open(path)?)?;
    if mapping.len() != PAGE_BYTES {
        return Err(io::Error::other("it has the wrong size"));
    }
    Ok(SharedPage(Arc::new(Mapping(mapping))))
}

/// The zeros are really written, since a store into a hole of a full disk would end the process.
fn create(path: &Path) -> io::Result<()> {
    let name = path.with_extension(format!("{}.tmp", uuid::Uuid::new_v4().simple()));
    let mut file = File::create_new(&name)?;
    let temporary = tempfile::TempPath::try_from_path(name)?;
    file.write_all(&[0; PAGE_BYTES])?;
    match temporary.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
