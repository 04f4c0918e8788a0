//! From the path that a user typed to bytes that can be read more than once.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use tempfile::{NamedTempFile, TempPath};

use super::Allowance;
use super::objects::Object;
use crate::{Error, Result};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// As in a Unix shell.
const MATCHING: glob::MatchOptions = glob::MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// One file to read.
#[derive(Clone)]
pub(super) struct Input {
    name: String,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Disk(PathBuf),
    /// A local copy of what cannot cheaply be read twice: a pipe or an object.
    Copy(Arc<TempPath>),
}

/// The files that `path` names, sorted. A local file that exists is never taken for a pattern.
pub(super) fn expand(path: &str, allowance: &Allowance) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    if path.contains("://") {
        let named = Object::at(path)?;
        for object in if is_pattern(path) { named.matching(MATCHING)? } else { vec![named] } {
            inputs.push(Input::copied(object.url(), |copy| object.download(copy, allowance))?);
        }
    } else if Path::new(path).exists() || !is_pattern(path) {
        inputs.push(Input::local(path.into())?);
    } else {
        for found in glob::glob_with(path, MATCHING).map_err(|error| bad_pattern(path, error))? {
            let found = found.map_err(|e| Error::io("read", e.path().display(), e.error()))?;
            if !found.is_dir() {
                inputs.push(Input::local(found)?);
            }
        }
    }
    if inputs.is_empty() {
        return Err(Error::not_found(format!("no file matches {path}")));
    }
    Ok(inputs)
}

pub(super) fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

pub(super) fn bad_pattern(path: &str, error: glob::PatternError) -> Error {
    Error::invalid(format!("{path} is neither a file nor a pattern: {}", error.msg))
}

impl Input {
    fn local(path: PathBuf) -> Result<Self> {
        let name = path.display().to_string();
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => Error::not_found(format!("file {name} not found")),
            _ => Error::io("read", &name, error),
        };
        let metadata = path.metadata().map_err(failed)?;
        if metadata.is_dir() {
            return Err(Error::invalid(format!(
                "{name} is a folder; name its files with a pattern such as {}",
                path.join("*.csv").display()
            )));
        }
        if metadata.is_file() {
            return Ok(Self { name, place: Place::Disk(path) });
        }
        let mut pipe = File::open(&path).map_err(failed)?;
        Self::copied(&name, |mut copy| io::copy(&mut pipe, &mut copy).map(drop).map_err(failed))
    }

    fn copied(name: &str, fill: impl FnOnce(&File) -> Result<()>) -> Result<Self> {
        let copy = NamedTempFile::new().map_err(|error| Error::io("copy", name, error))?;
        fill(copy.as_file())?;
        Ok(Self { name: name.to_owned(), place: Place::Copy(Arc::new(copy.into_temp_path())) })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The bytes as they are stored.
    pub fn file(&self) -> Result<File> {
        let path: &Path = match &self.place {
            Place::Disk(path) => path,
            Place::Copy(path) => path,
        };
        File::open(path).map_err(|error| Error::io("read", &self.name, error))
    }

    /// The bytes, unpacked if they are gzip.
    pub fn reader(&self) -> Result<Box<dyn Read + Send>> {
        let mut file = BufReader::new(self.file()?);
        let start = file.fill_buf().map_err(|error| Error::io("read", &self.name, error))?;
        if start.starts_with(&GZIP_MAGIC) {
            return Ok(Box::new(MultiGzDecoder::new(file)));
        }
        Ok(Box::new(file))
    }
}
