//! The temporary files that queries spill to.
//!
//! DataFusion's own have names, so they outlive a process that is killed. Each also holds a
//! descriptor, and a query may have thousands waiting. A [`ScratchFile`] has neither fault.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::stream::{self, BoxStream, StreamExt};

use crate::store::{Scratch, ScratchFile};

const READ_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct SpillFiles(Scratch);

impl TempFileFactory for SpillFiles {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(ScratchSpill(Arc::new(self.0.create()?))))
    }
}

struct ScratchSpill(Arc<ScratchFile>);

impl SpillFile for ScratchSpill {
    fn size(&self) -> Option<u64> {
        Some(self.0.size())
    }

    fn read_stream(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        let (file, mut offset) = (self.0.clone(), 0);
        let mut next = move || {
            let mut bytes = vec![0; READ_BYTES];
            let count = file.read_at(&mut bytes, offset)?;
            offset += count as u64;
            bytes.truncate(count);
            Ok((count > 0).then(|| bytes.into()))
        };
        let reads = stream::iter(std::iter::from_fn(move || next().transpose()));
        // Giving way now and then lets a long merge be cancelled.
        Ok(reads.then(|bytes| tokio::task::coop::cooperative(std::future::ready(bytes))).boxed())
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Self(self.0.clone())))
    }
}

impl Write for ScratchSpill {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.append(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for ScratchSpill {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
