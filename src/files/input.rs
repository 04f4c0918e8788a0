//! From the path that a user typed to bytes that can be read more than once.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use tempfile::{NamedTempFile, TempPath};

use crate::{Error, Result};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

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

/// The files that `path` names, sorted. A file that exists is never taken for a pattern.
pub(super) fn expand(path: &str) -> Result<Vec<Input>> {
    if path.contains("://") {
        return Err(Error::unsupported(format!("cannot read {path}: only s3:// URLs work")));
    }
    if Path::new(path).exists() || !is_pattern(path) {
        return Ok(vec![Input::local(path.into())?]);
    }
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let mut inputs = Vec::new();
    for found in glob::glob_with(path, options).map_err(|error| bad_pattern(path, error))? {
        let found = found.map_err(|e| Error::io("read", e.path().display(), e.error()))?;
        if !found.is_dir() {
            inputs.push(Input::local(found)?);
        }
    }
    if inputs.is_empty() {
        return Err(Error::not_found(format!("no file matches {path}")));
    }
    Ok(inputs)
}

fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

fn bad_pattern(path: &str, error: glob::PatternError) -> Error {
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
        let mut copy = NamedTempFile::new().map_err(|error| Error::io("copy", &name, error))?;
        io::copy(&mut File::open(&path).map_err(failed)?, &mut copy).map_err(failed)?;
        Ok(Self { name, place: Place::Copy(Arc::new(copy.into_temp_path())) })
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
