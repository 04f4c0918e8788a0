//! Batches that are put aside, to be read later in the same order. Those that memory has no room for
//! go to a temporary file.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::spill_file::{SpillFile, SpillWriter};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::trim::trimmed;

/// The bytes that all of a database's queries may hold together.
pub(crate) fn query_bytes(context: &TaskContext) -> usize {
    match context.memory_pool().memory_limit() {
        MemoryLimit::Finite(bytes) => bytes,
        MemoryLimit::Infinite | MemoryLimit::Unknown => usize::MAX,
    }
}

/// A spool while it is written.
pub(crate) struct SpoolWriter {
    spool: Spool,
    /// The most bytes that it keeps in memory.
    room: usize,
    writer: Option<StreamWriter<Box<dyn SpillWriter>>>,
}

/// A finished spool, which can be read any number of times.
pub(crate) struct Spool {
    schema: SchemaRef,
    runtime: Arc<RuntimeEnv>,
    /// The first batches, and the file with the rest.
    held: Vec<RecordBatch>,
    file: Option<Arc<dyn SpillFile>>,
    memory: MemoryReservation,
}

impl SpoolWriter {
    pub fn new(schema: SchemaRef, context: &TaskContext, room: usize) -> Self {
        let memory = MemoryConsumer::new("spool").register(context.memory_pool());
        let runtime = context.runtime_env();
        let spool = Spool { schema, runtime, held: Vec::new(), file: None, memory };
        Self { spool, room, writer: None }
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let (spool, batch) = (&mut self.spool, trimmed(batch)?);
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                let bytes = get_record_batch_memory_size(&batch);
                if spool.memory.size() + bytes < self.room && spool.memory.try_grow(bytes).is_ok() {
                    spool.held.push(batch);
                    return Ok(());
                }
                let file = spool.file.insert(spool.runtime.disk_manager.create_tmp_file("spool")?);
                none.insert(StreamWriter::try_new(file.open_writer()?, &spool.schema)?)
            }
        };
        Ok(writer.write(&batch)?)
    }

    pub fn has_spilled(&self) -> bool {
        self.writer.is_some()
    }

    pub fn finish(self) -> Result<Spool> {
        if let Some(writer) = self.writer {
            writer.into_inner()?.finish()?;
        }
        Ok(self.spool)
    }
}

impl Spool {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.file.is_none()
    }

    pub fn read(&self) -> SendableRecordBatchStream {
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let reader = SpillManager::new(self.runtime.clone(), metrics, self.schema.clone());
        let spilled = stream::iter(self.file.clone())
            .map(move |file| reader.read_spill_as_stream_unbuffered(file, None));
        let batches = stream::iter(self.held.clone()).map(Ok).chain(spilled.try_flatten());
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

impl PartitionStream for Spool {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.read()
    }
}

impl fmt::Debug for Spool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Spool")
    }
}
