//! Where an export goes, and how it appears there all at once.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;

use super::atomic_file::AtomicFile;
use super::objects::Object;
use crate::error::{Error, Result};
use crate::files::Allowance;

pub(crate) struct Destination {
    name: String,
    target: Target,
}

enum Target {
    File(AtomicFile),
    /// A pipe or a device, which is written as it is and must not be replaced.
    Stream,
    /// A temporary file that will be uploaded.
    Object {
        draft: File,
        object: Object,
        allowance: Allowance,
    },
}

impl Destination {
    /// The destination that `name` stands for, and the file to which its bytes must be written.
    pub fn create(name: &str, allowance: &Allowance) -> Result<(Self, File)> {
        let created = match name.contains("://") {
            true => remote(Object::at(name)?, allowance.clone()),
            false => local(Path::new(name)),
        };
        let (target, file) = created.map_err(|error| Error::io("write", name, error))?;
        Ok((Self { name: name.to_owned(), target }, file))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn publish(self) -> Result<()> {
        let failed = |error| Error::io("write", &self.name, error);
        match self.target {
            Target::Stream => Ok(()),
            Target::Object { mut draft, object, allowance } => {
                draft.rewind().map_err(failed)?;
                object.upload(&draft, &allowance)
            }
            Target::File(draft) => draft.publish().map_err(failed),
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
    // A descriptor may lead to a plain file, which its owner goes on using.
    let is_descriptor = path == Path::new("/dev/stdout") || path.starts_with("/dev/fd");
    if is_descriptor || old.as_ref().is_some_and(|old| !old.is_file()) {
        return Ok((Target::Stream, File::options().append(true).open(path)?));
    }
    // Follow a link, so that its file is replaced and not the link itself.
    let path = if old.is_some() { path.canonicalize()? } else { std::path::absolute(path)? };
    let draft = AtomicFile::create(path)?;
    if let Some(old) = old {
        draft.file.set_permissions(old.permissions())?;
    }
    let file = draft.file.try_clone()?;
    Ok((Target::File(draft), file))
}
