//! From the path that a user typed to bytes that can be read more than once.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::objects::Object;
use super::pattern::{MATCHING, bad_pattern, is_pattern, with_folders_escaped};
use crate::error::{Error, Result};
use crate::files::Allowance;
use crate::progress::Stage;
use crate::store::{Scratch, ScratchFile};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const PIPE_READ_BYTES: usize = 64 << 10;

/// One file to read.
#[derive(Clone)]
pub(crate) struct Input {
    name: String,
    location: Location,
    /// Advanced by each byte that is read.
    stage: Stage,
}

#[derive(Clone)]
enum Location {
    Disk(PathBuf),
    /// A local copy of what cannot cheaply be read twice: a pipe or an object.
    Copy(Arc<ScratchFile>),
}

/// A device and an inode, which tell a pipe under any of its names.
type PipeId = (u64, u64);

/// What one statement has read from pipes. A pipe gives its bytes once, but a statement runs again
/// after a conflict, and may name a pipe twice.
#[derive(Clone, Default)]
pub(crate) struct Pipes(Arc<Mutex<HashMap<PipeId, Result<Arc<ScratchFile>>>>>);

impl Pipes {
    /// Ends the statement. The next one that names a pipe reads it anew.
    pub fn forget(&self) {
        self.0.lock().clear();
    }

    /// A failure is remembered too, since the bytes before it are gone.
    fn copy(
        &self,
        pipe: &Metadata,
        drain: impl FnOnce() -> Result<ScratchFile>,
    ) -> Result<Arc<ScratchFile>> {
        let mut copies = self.0.lock();
        copies.entry((pipe.dev(), pipe.ino())).or_insert_with(|| drain().map(Arc::new)).clone()
    }
}

/// The files that `path` names, sorted. A file or a folder that exists is never taken for a pattern.
pub(crate) fn expand(path: &str, pipes: &Pipes, allowance: &Allowance) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    if path.contains("://") {
        let (named, scratch) = (Object::at(path)?, Scratch::default());
        for object in if is_pattern(path) { named.matching()? } else { vec![named] } {
            let copy = scratch.create().map_err(|error| Error::io("copy", object.url(), error))?;
            object.download(&copy, allowance)?;
            inputs.push(Input::new(object.url().into(), Location::Copy(Arc::new(copy))));
        }
    } else if exists(path) || !is_pattern(path) {
        inputs.push(Input::local(path.into(), pipes, allowance)?);
    } else {
        let pattern = with_folders_escaped(path, exists);
        for found in glob::glob_with(&pattern, MATCHING).map_err(|e| bad_pattern(path, e))? {
            let found = found.map_err(|e| Error::io("read", e.path().display(), e.error()))?;
            if !found.is_dir() {
                inputs.push(Input::local(found, pipes, allowance)?);
            }
        }
    }
    if inputs.is_empty() {
        return Err(Error::no_such_file(format!("no file matches {path}")));
    }
    Ok(inputs)
}

/// A link that leads nowhere exists too.
fn exists(path: &str) -> bool {
    Path::new(path).symlink_metadata().is_ok()
}

impl Input {
    fn new(name: String, location: Location) -> Self {
        Self { name, location, stage: Stage::default() }
    }

    fn local(path: PathBuf, pipes: &Pipes, allowance: &Allowance) -> Result<Self> {
        let name = path.display().to_string();
        let metadata = path.metadata().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::no_such_file(format!("file {name} not found")),
            _ => Error::io("read", &name, error),
        })?;
        if metadata.is_dir() {
            return Err(Error::invalid(format!(
                "{name} is a folder; name its files with a pattern such as {}",
                path.join("*.csv").display()
            )));
        }
        if metadata.is_file() {
            return Ok(Self::new(name, Location::Disk(path)));
        }
        let copy = pipes.copy(&metadata, || drain(&path, allowance))?;
        Ok(Self::new(name, Location::Copy(copy)))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same file, whose reads advance `stage`.
    pub fn metered(&self, stage: &Stage) -> Self {
        Self { stage: stage.clone(), ..self.clone() }
    }

    /// The stored size, for estimates. A file that has gone has none, and fails when it is read.
    pub fn size(&self) -> u64 {
        self.file().map_or(0, |file| file.size)
    }

    /// The bytes as they are stored.
    pub fn file(&self) -> Result<Cursor> {
        let open = |path| {
            let file = File::open(path)?;
            io::Result::Ok((file.metadata()?.len(), Source::Disk(Arc::new(file))))
        };
        let (size, source) = match &self.location {
            Location::Disk(path) => {
                open(path).map_err(|error| Error::io("read", &self.name, error))?
            }
            Location::Copy(copy) => (copy.size(), Source::Copy(copy.clone())),
        };
        Ok(Cursor { source, size, offset: 0, stage: self.stage.clone() })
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

/// Copies all that a pipe gives.
fn drain(path: &Path, allowance: &Allowance) -> Result<ScratchFile> {
    let failed = |action| move |error: io::Error| Error::io(action, path.display(), error);
    let mut pipe =
        BufReader::with_capacity(PIPE_READ_BYTES, File::open(path).map_err(failed("read"))?);
    let copy = Scratch::default().create().map_err(failed("copy"))?;
    loop {
        (allowance.proceed)()?;
        match pipe.fill_buf() {
            Ok([]) => return Ok(copy),
            Ok(bytes) => copy.append(bytes).map_err(failed("copy"))?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(failed("read")(error)),
        }
        pipe.consume(pipe.buffer().len());
    }
}

/// An open input that keeps its own offset, since a descriptor such as `/dev/fd/3` shares its
/// offset with other readers.
pub(crate) struct Cursor {
    source: Source,
    size: u64,
    offset: u64,
    stage: Stage,
}

#[derive(Clone)]
enum Source {
    Disk(Arc<File>),
    Copy(Arc<ScratchFile>),
}

impl Cursor {
    fn at(&self, offset: u64) -> Self {
        Self { source: self.source.clone(), size: self.size, offset, stage: self.stage.clone() }
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &self.source {
            Source::Disk(file) => file.read_at(buffer, self.offset),
            Source::Copy(copy) => copy.read_at(buffer, self.offset),
        }?;
        self.offset += count as u64;
        self.stage.advance(count as u64, 0);
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(step) => self.size.checked_add_signed(step),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

impl Length for Cursor {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Cursor {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if length as u64 > self.size.saturating_sub(start) {
            return Err(ParquetError::EOF(format!(
                "it ends within {length} bytes of byte {start}"
            )));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
