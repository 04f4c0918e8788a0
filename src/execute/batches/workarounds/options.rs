//! Features of DataFusion that are turned off because they fail or give wrong answers.

use datafusion::config::ConfigOptions;

pub(crate) fn turn_off_faulty_features(options: &mut ConfigOptions) {
    // The check fails an aggregate whose logical and physical inputs differ in what may be null, or
    // in the metadata of a field. Neither changes its result.
    // Case: `slt/workarounds/nullability.slt`.
    options.execution.skip_physical_aggregate_schema_check = true;
    // It would interleave a union's inputs, and fail when a later rule changes one of them.
    // No query is known that still fails without this.
    options.optimizer.prefer_existing_union = true;
    // For `min(a), max(b + 1)` it drops the rows that cannot lower `a`, and so loses values of `b`.
    // Case: `slt/workarounds/min-and-max.slt`.
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
}
