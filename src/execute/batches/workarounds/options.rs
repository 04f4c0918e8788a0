//! Features of DataFusion that are turned off because they fail or give wrong answers.
//!
//! The comment on each says what goes wrong with it, and names a case that then fails.

use datafusion::config::ConfigOptions;

pub(crate) fn turn_off_faulty_features(options: &mut ConfigOptions) {
    // Field metadata, such as JSON's, does not survive every operator, and need not.
    options.execution.skip_physical_aggregate_schema_check = true;
    // It would interleave a union's inputs, and fail when a later rule changes one of them.
    options.optimizer.prefer_existing_union = true;
    // It sets aside room for as many groups as LIMIT says, however large that is.
    options.optimizer.enable_topk_aggregation = false;
    // For `min(a), max(b + 1)` it drops the rows that cannot lower `a`, and so loses values of `b`.
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
}
