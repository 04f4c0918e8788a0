//! What the writer's end of the log asks of a disk or an object store.

use super::Position;
use crate::error::Result;

/// Makes what was appended before it durable, and says how far that is. Runs with no lock held.
pub(super) type SyncJob = Box<dyn FnOnce() -> Result<Position> + Send>;

pub(super) trait Appender: Send {
    fn append(&mut self, payload: &[u8]) -> Result<()>;
    /// Lets what was appended survive the death of the process, where that is cheap.
    fn hand_over(&mut self) -> Result<()>;
    fn begin_sync(&mut self) -> Result<SyncJob>;
    fn finish_sync(&mut self, synced: Position) -> Result<()>;
    /// Whether a sync that failed may be begun again. That one then covers the same records.
    fn can_repeat_sync(&self) -> bool;
    /// A position at or before that of the next record.
    fn end(&self) -> Position;
    /// The work of replaying from `from`, in bytes.
    fn cost_since(&self, from: Position) -> u64;
    fn set_capacity(&mut self, capacity: u64);
}
