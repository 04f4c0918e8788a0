//! Reading a shard as it was.
//!
//! The newest manifest lists *images*, which are kept copies of earlier manifests, and the log stays
//! from the oldest of them on ([`retained`]). So the past needs no format of its own:
//!
//! ```text
//! time travel       a follower that starts from an image, and stops early in the log
//! named snapshot    an image that was taken after a flush, so it needs no log
//! change feed       the log's commits to one table, as rows
//! ```

mod feed;
mod named_snapshots;
mod past;
mod retained;
mod shard_feeds;

pub use feed::Operation;
pub(crate) use feed::{Change, Feed};
pub(crate) use named_snapshots::{create_named_snapshot, drop_named_snapshot};
#[cfg(feature = "distributed")]
pub(crate) use past::read_exactly;
pub(crate) use past::{Moment, read_past, replay_from};
pub(crate) use retained::RetainedHistory;
pub(crate) use shard_feeds::{FeedPosition, ShardFeeds};
