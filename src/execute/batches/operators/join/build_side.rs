//! Reading a join's build side into memory, for as long as it fits.

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use crate::error::Error;
use crate::execute::batches::operators::substitute::{Batches, Task};
use crate::plan::source::spool::query_bytes;
use crate::plan::source::trim::trimmed;

/// What a hash table or a sorted copy of the bounds takes for each row.
const BYTES_PER_ROW: usize = 40;

pub(super) enum BuildSide {
    Fits(Vec<RecordBatch>, MemoryReservation),
    /// All of its rows, those that have been read too.
    TooLarge(Batches),
}

impl BuildSide {
    /// It may take half of the queries' memory if that is free, and `assured` bytes in any case.
    pub async fn read(mut input: Batches, task: &Task, assured: usize) -> Result<Self> {
        let memory = MemoryConsumer::new("Join").register(task.context.memory_pool());
        let (most, mut held) = (query_bytes(&task.context) / 2, Vec::new());
        while let Some(batch) = input.try_next().await? {
            let batch = trimmed(&batch)?;
            // The join copies the batches into one.
            let bytes = 2 * get_record_batch_memory_size(&batch) + batch.num_rows() * BYTES_PER_ROW;
            held.push(batch);
            if memory.size() + bytes <= assured {
                memory.grow(bytes);
            } else if memory.size() + bytes > most || memory.try_grow(bytes).is_err() {
                return Ok(Self::TooLarge(replay(held).chain(input).boxed()));
            }
        }
        Ok(Self::Fits(held, memory))
    }
}

pub(super) fn replay(batches: Vec<RecordBatch>) -> Batches {
    stream::iter(batches).map(Ok).boxed()
}

/// Work that is done once for all partitions of a join, by whichever of them wait for it.
pub(super) type Common<T> = Shared<BoxFuture<'static, crate::error::Result<T>>>;

pub(super) fn common<T: Clone>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Common<T> {
    work.map_err(Error::from).boxed().shared()
}
