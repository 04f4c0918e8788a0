//! The operating system's file system as a [`Disk`].

mod file;
pub(super) mod fork;
mod mapping;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use self::file::{OpenFiles, OsFile, identity};
use super::disk::{Disk, DiskFile, OpenMode};
use super::shared::SharedPage;
use crate::error::{Error, Result};

pub(super) struct OsDisk {
    /// Absolute, so that the host may change its working directory.
    root: PathBuf,
    anchor: OnceLock<Anchor>,
    open_files: Arc<OpenFiles>,
}

struct Anchor {
    path: PathBuf,
    identity: (u64, u64),
    /// The file is kept open, so that no other file can get its inode.
    _file: File,
}

impl OsDisk {
    pub fn new(root: &Path) -> Result<Self> {
        if root.is_file() {
            return Err(Error::invalid(format!(
                "{} is not a Silt database: it is a file, and a database is a folder",
                root.display()
            )));
        }
        let absolute = std::path::absolute(root);
        let root = absolute.map_err(|e| Error::io("open", format!("{root:?}"), e))?;
        Ok(Self { root, anchor: OnceLock::new(), open_files: Arc::new(OpenFiles::new()) })
    }

    fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        self.check_anchor().map(|()| self.root.join(path))
    }
}

impl Disk for OsDisk {
    fn open(&self, path: &str, mode: OpenMode) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OsFile::open(self.resolve(path)?, mode, &self.open_files)?))
    }

    fn share(&self, path: &str) -> io::Result<SharedPage> {
        mapping::map(&self.resolve(path)?)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let from = tempfile::TempPath::try_from_path(self.resolve(from)?)?;
        from.persist_noclobber(self.root.join(to)).map_err(|e| e.error)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        fs::remove_file(self.resolve(path)?)
    }

    fn list(&self, dir: &str) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.resolve(dir)?)?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create_dir(&self, dir: &str) -> io::Result<()> {
        let missing = self.root.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(self.resolve(dir)?)?;
        let mut above_parent = self.root.ancestors().take(missing + 1).skip(2);
        above_parent.try_for_each(|folder| File::open(folder)?.sync_all())
    }

    fn sync_dir(&self, dir: &str) -> io::Result<()> {
        match File::open(self.resolve(dir)?) {
            // A folder that was handed to us inside one that we may not read is its owner's to sync.
            Err(e) if dir == ".." && e.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            folder => folder?.sync_all(),
        }
    }

    fn remove_dir(&self, dir: &str) -> io::Result<()> {
        fs::remove_dir(self.resolve(dir)?)
    }

    fn anchor(&self, path: &str) -> io::Result<()> {
        let path = self.resolve(path)?;
        let file = File::open(&path)?;
        let identity = identity(file.metadata()?);
        self.anchor.get_or_init(|| Anchor { path, identity, _file: file });
        Ok(())
    }

    fn check_anchor(&self) -> io::Result<()> {
        let Some(anchor) = self.anchor.get() else { return Ok(()) };
        match fs::metadata(&anchor.path).map(identity) {
            Ok(found) if found == anchor.identity => Ok(()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Err(io::Error::other(
                "the database was moved, deleted or replaced while it was open; open it again",
            )),
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// The simulation stops above this layer. Linux cannot sync `/proc`, which shows that it was asked.
    #[test]
    fn syncs_reach_the_operating_system() {
        let disk = OsDisk::new(Path::new("/proc/self")).unwrap();
        let file = disk.open("status", OpenMode::Read).unwrap();
        for synced in [file.sync(), disk.sync_dir(""), disk.sync_dir("..")] {
            assert_eq!(synced.unwrap_err().kind(), io::ErrorKind::InvalidInput);
        }
    }

    /// The root is reached through a missing folder, so all between the two counts as new.
    #[test]
    fn the_folders_above_a_new_root_are_synced() {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/proc", folder.path().join("proc")).unwrap();
        let disk = OsDisk::new(&folder.path().join("new/../proc/self/fd")).unwrap();
        assert_eq!(disk.create_dir("").unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }
}
