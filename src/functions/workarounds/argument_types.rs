//! Arguments that the signatures of DataFusion's functions let through, but that they cannot take.
//!
//! Without this, `reverse` reads bytes as text, `array_sum` of a list of lists is an internal
//! error, and `first_value` ignores a second argument.
//!
//! Case: `slt/functions/edits.slt`.

use arrow::datatypes::DataType;

/// Whether `function` must refuse arguments of these types.
pub(crate) fn must_refuse(function: &str, types: &[DataType]) -> bool {
    let is_never_text = |ty: &DataType| {
        ty.is_nested() || matches!(ty, DataType::Binary | DataType::FixedSizeBinary(_))
    };
    match function {
        "find_in_set" | "left" | "reverse" | "right" | "substr_index" | "substring_index"
        | "translate" => types.iter().any(is_never_text),
        "array_add" | "array_avg" | "array_distance" | "array_normalize" | "array_product"
        | "array_scale" | "array_subtract" | "array_sum" | "dot_product" | "inner_product"
        | "list_add" | "list_avg" | "list_distance" | "list_normalize" | "list_product"
        | "list_scale" | "list_subtract" | "list_sum" => types
            .iter()
            .any(|ty| matches!(ty, DataType::List(item) if item.data_type().is_nested())),
        "first_value" | "last_value" => types.len() != 1,
        "nth_value" => types.len() != 2,
        _ => false,
    }
}
