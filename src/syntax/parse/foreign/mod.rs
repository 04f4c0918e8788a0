//! What other databases' scripts say that Silt's own SQL does not: it is respelled, passed
//! over, or refused.

pub(super) mod left_out;
pub(super) mod postgres;
pub(super) mod refused;
pub(super) mod sqlite;
pub(super) mod tuning;
