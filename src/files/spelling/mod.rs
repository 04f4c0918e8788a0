//! Numbers and dates as people in different countries write them.
//!
//! These look at one value alone. Where it reads two ways, as `1,234` and `03/04/2024` do, they
//! give both readings, and leave the choice to a caller that knows the whole column.

pub(super) mod dates;
pub(super) mod numbers;
