//! A local file that is being written, and appears under its name only when it is whole.
//!
//! On Linux it has no name until then, so a process that is killed leaves nothing behind. Where the
//! system cannot do that, it has a hidden name beside its own.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

pub(super) struct AtomicFile {
    pub file: File,
    hidden: Option<TempPath>,
    path: PathBuf,
}

impl AtomicFile {
    /// `path` is absolute.
    pub fn create(path: PathBuf) -> io::Result<Self> {
        if let Ok(file) = unnamed::create(folder_of(&path)) {
            return Ok(Self { file, hidden: None, path });
        }
        let (file, hidden) = beside(&path, |name| File::create_new(name))?.into_parts();
        Ok(Self { file, hidden: Some(hidden), path })
    }

    /// Replaces whatever has the name.
    pub fn publish(self) -> io::Result<()> {
        self.file.sync_all()?;
        // A link cannot replace a file, so the file gets a hidden name and is then renamed.
        let hidden = match self.hidden {
            Some(hidden) => hidden,
            None => beside(&self.path, |name| unnamed::link(&self.file, name))?.into_temp_path(),
        };
        hidden.persist(self.path).map_err(|error| error.error)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Has `make` create a file with a new hidden name. That leaves its permissions to the umask, where
/// a temporary file's would be private.
fn beside<T>(
    path: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".silt-").make_in(folder_of(path), make)
}

mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD};

    #[cfg(target_os = "linux")]
    pub fn create(folder: &Path) -> io::Result<File> {
        use rustix::fs::{Mode, OFlags};

        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666))?);
        // Without `/proc` it could never be linked.
        path_of(&file).metadata().map(|_| file)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn create(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, path_of(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn path_of(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// Linux cannot sync `/proc`, which shows that it was asked.
    #[test]
    fn a_file_that_cannot_be_synced_does_not_appear() {
        let folder = tempfile::tempdir().unwrap();
        let hidden = Some(NamedTempFile::new_in(&folder).unwrap().into_temp_path());
        let file = File::open("/proc/self/status").unwrap();
        AtomicFile { file, hidden, path: folder.path().join("out") }.publish().unwrap_err();
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
