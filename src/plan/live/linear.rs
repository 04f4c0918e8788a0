//! A stage's input for some rows of one table.
//!
//! If each row of the input comes from one row of a table, the input's change is the input for that
//! table's new rows, less the input for its old ones. Both are plain queries, which can run in columns.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{JoinType, LogicalPlan};

use super::{bound, reads, with_inputs};
use crate::catalog::Table;
use crate::error::Result;
use crate::plan::node;
use crate::plan::query::BoundQuery;
use crate::plan::source::TableSource;

/// Gives the rows that stand in for those of a table, with the same columns.
type Rows<'a> = &'a dyn Fn(&TableSource) -> Result<Arc<dyn TableProvider>>;

/// The rows of `input` that come from `rows` of `table`. `None` if a row of `input` may depend on
/// several rows of the table, or on the absence of one.
pub(crate) fn over_rows(
    input: &BoundQuery,
    table: &Table,
    rows: Rows<'_>,
) -> Result<Option<BoundQuery>> {
    let height = input.logical.height;
    height.run(|| {
        let plan = replace(&input.logical.tree, table, rows)?;
        plan.map(|plan| bound(plan, height)).transpose()
    })
}

/// `plan` reads `table`.
fn replace(plan: &LogicalPlan, table: &Table, rows: Rows<'_>) -> Result<Option<LogicalPlan>> {
    let is_linear = match plan {
        LogicalPlan::TableScan(scan) => {
            let provider = node::provider(plan);
            let source = provider.as_ref().and_then(|provider| provider.downcast_ref());
            return source
                .map(|source| node::scan(scan.table_name.clone(), rows(source)?))
                .transpose();
        }
        LogicalPlan::Join(join) if reads(&join.right, table) => {
            join.join_type == JoinType::Inner && !reads(&join.left, table)
        }
        _ => true,
    };
    let mut inputs = Vec::new();
    for input in plan.inputs() {
        if reads(input, table) {
            let Some(input) = replace(input, table, rows)?.filter(|_| is_linear) else {
                return Ok(None);
            };
            inputs.push(input);
        } else if !matches!(plan, LogicalPlan::Union(_)) {
            inputs.push(input.clone());
        }
    }
    with_inputs(plan, inputs).map(Some)
}
