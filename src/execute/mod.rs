//! The two executors: [`rows`] for a plan that touches few rows, and [`batches`] for any plan.

pub(crate) mod batches;
pub(crate) mod rows;
