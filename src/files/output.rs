//! Where an export goes, and how it appears there all at once.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::Allowance;
use super::objects::Object;
use crate::{Error, Result};

pub(super) struct Output {
    name: String,
    target: Target,
}

enum Target {
    /// A file beside `path` that will be renamed to it.
    File { draft: NamedTempFile, path: PathBuf },
    /// A pipe or a device, which is written as it is and must not be replaced.
    Stream,
    /// A temporary file that will be uploaded.
    Object { draft: File, object: Object, allowance: Allowance },
}

impl Output {
    /// Also returns the file to write to.
    pub fn create(name: &str, allowance: &Allowance) -> Result<(Self, File)> {
        let created = match name.contains("://") {
            true => remote(Object::at(name)?, allowance.clone()),
            false => local(Path::new(name)),
        };
        let (target, file) = created.map_err(|error| Error::io("write", name, error))?;
        Ok((Self { name: name.to_owned(), target }, file))
    }

    pub fn publish(self) -> Result<()> {
        let failed = |error| Error::io("write", &self.name, error);
        match self.target {
            Target::Stream => Ok(()),
            Target::Object { mut draft, object, allowance } => {
                draft.rewind().map_err(failed)?;
                object.upload(&draft, &allowance)
            }
            Target::File { draft, path } => {
                draft.as_file().sync_all().map_err(failed)?;
                draft.persist(path).map(drop).map_err(|error| failed(error.error))
            }
        }
    }

    pub fn failed(&self, error: io::Error) -> Error {
        Error::io("write", &self.name, error)
    }
}

fn remote(object: Object, allowance: Allowance) -> io::Result<(Target, File)> {
    let file = tempfile::tempfile()?;
    Ok((Target::Object { draft: file.try_clone()?, object, allowance }, file))
}

fn local(path: &Path) -> io::Result<(Target, File)> {
    let old = fs::metadata(path).ok();
    // Standard output may lead to a plain file, which the caller's shell has open.
    if old.as_ref().is_some_and(|old| !old.is_file()) || path == Path::new("/dev/stdout") {
        return Ok((Target::Stream, File::options().append(true).open(path)?));
    }
    // Follow a link, so that its file is replaced and not the link itself.
    let path = if old.is_some() { path.canonicalize()? } else { std::path::absolute(path)? };
    let folder = path.parent().unwrap_or(&path);
    // `make_in` leaves the permissions to the umask, where a temporary file's would be private.
    let draft =
        tempfile::Builder::new().prefix(".silt-").make_in(folder, |p| File::create_new(p))?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions())?;
    }
    let file = draft.as_file().try_clone()?;
    Ok((Target::File { draft, path }, file))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// Linux cannot sync `/proc`, which shows that it was asked.
    #[test]
    fn a_file_that_cannot_be_synced_does_not_appear() {
        let folder = tempfile::tempdir().unwrap();
        let (name, path) =
            (NamedTempFile::new_in(&folder).unwrap().into_temp_path(), folder.path().join("out"));
        let draft = NamedTempFile::from_parts(File::open("/proc/self/status").unwrap(), name);
        Output { name: "out".into(), target: Target::File { draft, path } }.publish().unwrap_err();
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
