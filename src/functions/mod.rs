//! Functions, operators and casts, with PostgreSQL's meaning.
//!
//! DataFusion calls functions on columns of values. This folder supplies them, and knows nothing of
//! how a query is planned or run. A query meets it in three steps:
//!
//! ```text
//! INTERVAL '90' DAY    rewrite_syntax     special syntax becomes plain calls and casts
//! price * 2            binary_operator    each operator and cast becomes a function, by its types
//! ORDER BY ratio       analyzer_rules     the typed plan is made to sort and compare as SQL does
//! ```
//!
//! To add a scalar function, write its forms in [`library`], and list its name in [`offered`] and
//! in the manual. [`registry`] then finds it, in place of any of DataFusion's that has the name.

pub(crate) mod aggregates;
pub(crate) mod arithmetic;
mod batch;
pub(crate) mod cast;
pub(crate) mod error;
mod key;
mod library;
pub(crate) mod offered;
mod operand;
mod operators;
mod overload;
mod power;
pub(crate) mod registry;
mod scalar;
pub(crate) mod syntax;
#[cfg(test)]
mod tests;
pub(crate) mod text_search;
pub(crate) mod workarounds;
mod zoned_calls;

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::optimizer::AnalyzerRule;

pub(crate) use self::cast::{cast_to, try_cast_to, zone};
#[cfg(feature = "distributed")]
pub(crate) use self::key::Extremum;
pub(crate) use self::key::{needs_key, without_key};
pub(crate) use self::library::datetime::{StatementTime, is_statement_time, scale_interval};
pub(crate) use self::library::json::reads_jsonb;
pub(crate) use self::library::{returns_set, sqlite};
pub(crate) use self::operators::binary_operator;
pub(crate) use self::power::decimal_power;
pub(crate) use self::syntax::rewrite_syntax;
pub(crate) use self::workarounds::argument_types::must_refuse;
pub(crate) use self::zoned_calls::localize_call;

use crate::value::Type;

/// Rules to run after type coercion.
pub(crate) fn analyzer_rules() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    vec![Arc::new(workarounds::PostgresMeaning)]
}

/// The text form of `value`, if values of its type can be equal and yet differ.
pub(crate) fn spelling(value: &Expr) -> Option<Expr> {
    let ty = operand::type_in(value, &DFSchema::empty()).ok()??;
    key::needs_key(&ty).then(|| cast_to(value.clone(), &Type::Text))
}
