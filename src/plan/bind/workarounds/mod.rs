pub(crate) mod deep_expressions;
pub(crate) mod range_key;
