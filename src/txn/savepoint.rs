//! One moment of a transaction's uncommitted work, in all the shards that it has written.

use std::sync::Arc;

use uuid::Uuid;

use super::shard_txn::Uncommitted;

#[derive(Clone)]
pub(crate) struct SavepointState {
    pub(super) home: Arc<Uncommitted>,
    /// In the order in which the transaction came to write them.
    pub(super) members: Vec<(Uuid, Arc<Uncommitted>)>,
}
