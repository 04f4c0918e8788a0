//! What the leaves of a plan read.
//!
//! Each is a DataFusion `TableProvider`, which tells the binder its columns and the optimizer its
//! size:
//!
//! | Source | Its rows |
//! |---|---|
//! | [`TableSource`] | A stored table, in one snapshot |
//! | [`view`] | A view's query, which the binder puts in its place |
//! | [`generated`] | A `VALUES` list or a series of integers |
//! | [`materialized`] | A subplan that runs once for all of its readers |
//! | [`supplied`] | Rows that a write hands to its `RETURNING` or `ON CONFLICT` |
//! | [`work_table`] | The last round of a recursive query |
//!
//! A [`spool`] holds batches that were put aside, in memory or in a temporary file. Materialized
//! subplans keep their rows in one, and so do operators that spill.

pub(crate) mod conditions;
pub(crate) mod generated;
pub(crate) mod materialized;
pub(crate) mod spool;
mod statistics;
pub(crate) mod supplied;
mod table;
pub(crate) mod trim;
pub(crate) mod view;
pub(crate) mod work_table;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

pub(crate) use self::table::{RankOrder, Ranking, ScanPlanner, TableSource, to_arrow};

/// A provider's field with this key in its metadata can be named, but is left out of `*`.
pub(crate) const HIDDEN_KEY: &str = "silt.hidden";

/// `field` as a column that `*` leaves out.
pub(crate) fn hidden(field: arrow::datatypes::Field) -> arrow::datatypes::Field {
    field.with_metadata([(HIDDEN_KEY.into(), String::new())].into())
}

/// A scan of the one stream that `source` gives.
fn stream_scan(
    source: Arc<dyn PartitionStream>,
    projection: Option<&Vec<usize>>,
    limit: Option<usize>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = Arc::clone(source.schema());
    Ok(Arc::new(StreamingTableExec::try_new(schema, vec![source], projection, [], false, limit)?))
}
