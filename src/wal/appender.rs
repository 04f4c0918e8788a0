//! What the writer's end of the log asks of a disk or an object store.

use bytes::Bytes;

use super::Position;
use crate::error::Result;

/// Makes what was appended before it durable, and says how far that is. Runs with no lock held.
pub(super) type SyncJob = Box<dyn FnOnce() -> Result<Position> + Send>;

pub(super) trait Appender: Send {
    /// On a disk the record then survives the death of the process, and other processes can read it.
    fn append(&mut self, payload: &[u8]) -> Result<()>;
    /// Like [`append`](Self::append), but the record may stay out of the file until the next sync
    /// begins, and so die with the process. Only a writer that has always been alone may call this.
    fn hold_back(&mut self, payload: &[u8]) -> Result<()> {
        self.append(payload)
    }
    /// Puts the records that were held back into the file.
    fn write_held_back(&mut self) -> Result<()> {
        Ok(())
    }
    /// Has the device begin on what was appended, so that the next sync has less to wait for.
    fn start_writeback(&self) {}
    fn begin_sync(&mut self) -> Result<SyncJob>;
    fn finish_sync(&mut self, synced: Position);
    /// Whether a sync that failed may be begun again. That one then covers the same records.
    fn can_repeat_sync(&self) -> bool;
    /// A position at or before that of the next record.
    fn end(&self) -> Position;
    /// The work of replaying from `from`, in bytes.
    fn cost_since(&self, from: Position) -> u64;
    fn set_capacity(&mut self, capacity: u64);

    /// Moves the end past the next frame that another process has appended, and gives its payload.
    fn read_next(&mut self) -> Result<Option<(Position, Bytes)>> {
        Ok(None)
    }

    /// Makes the end fit for appending, once every frame before it has been read.
    fn take_over_end(&mut self) -> Result<()> {
        Ok(())
    }
}
