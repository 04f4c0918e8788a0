//! Where a write goes, which decides when it takes a turn.

use crate::syntax::tree::Locking;

/// Which shards a statement writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    /// The catalog, sequences, or tables that are not sharded.
    Home(Footprint),
    /// The rows of a sharded table. The home shard stays unclaimed.
    Members,
    /// The rows of a temporary table, which are in none of them.
    Temporary,
    /// The statement has `FOR UPDATE`, and so runs under the home shard's turn.
    Locking(Locking),
}

impl Route {
    /// For a write to the home shard of which nothing more is known.
    pub const HOME: Self = Self::Home(Footprint::Large);
}

/// How much work a write is expected to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Footprint {
    /// It is over too soon to be worth running beside other writers.
    Small,
    /// Other writers should not have to wait for it.
    Large,
}
