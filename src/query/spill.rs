//! The temporary files that queries spill to.
//!
//! DataFusion's own stay open until they are deleted, and a query may have thousands waiting. These
//! are open only while they are written or read.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::stream::{self, BoxStream, StreamExt};
use tempfile::{NamedTempFile, TempPath};

const READ_BYTES: usize = 128 << 10;

pub(super) struct Files;

impl TempFileFactory for Files {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(Closed(NamedTempFile::with_prefix("silt-spill-")?.into_temp_path())))
    }
}

struct Closed(TempPath);

impl SpillFile for Closed {
    fn size(&self) -> Option<u64> {
        self.0.metadata().ok().map(|metadata| metadata.len())
    }

    fn read_stream(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        let file = File::open(&self.0)?;
        let next = move || {
            let mut bytes = Vec::with_capacity(READ_BYTES);
            let count = (&file).take(READ_BYTES as u64).read_to_end(&mut bytes)?;
            Ok((count > 0).then(|| bytes.into()))
        };
        let reads = stream::iter(std::iter::from_fn(move || next().transpose()));
        // Giving way now and then lets a long merge be cancelled.
        Ok(reads.then(|bytes| tokio::task::coop::cooperative(std::future::ready(bytes))).boxed())
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Writer(File::options().append(true).open(&self.0)?)))
    }
}

struct Writer(File);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl SpillWriter for Writer {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
