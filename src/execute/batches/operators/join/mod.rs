//! Joins. Each holds one input, its *build* side, in memory, and *probes* that with the other.

mod build_side;
mod inequalities;
mod intervals;
pub(super) mod range;
pub(super) mod spilling;
