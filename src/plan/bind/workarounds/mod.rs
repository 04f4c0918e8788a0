//! What the binder does only because of a fault of DataFusion's.
//!
//! Each file says what goes wrong without it, and names a case that then fails.

pub(crate) mod deep_expressions;
pub(crate) mod filtered_arguments;
pub(crate) mod range_key;
