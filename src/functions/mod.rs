//! Functions, operators and casts with PostgreSQL's meaning.
//!
//! A query meets this module in three steps. [`rewrite_syntax`] turns special syntax into calls.
//! [`expr_planners`] and [`cast_to`] choose a function for each operator and cast, by type.
//! [`analyzer_rules`] mend what is left in the typed plan. The registry is DataFusion's, with ours
//! in place of those whose answers differ from PostgreSQL's.

pub(crate) mod aggregates;
pub(crate) mod arithmetic;
mod batch;
pub(crate) mod cast;
pub(crate) mod error;
mod key;
mod library;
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

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::optimizer::AnalyzerRule;

pub(crate) use self::cast::{cast_to, try_cast_to};
pub(crate) use self::key::without_key;
pub(crate) use self::library::datetime::StatementTime;
pub(crate) use self::library::json::reads_jsonb;
pub(crate) use self::library::returns_set;
pub(crate) use self::operators::PLANNERS;
pub(crate) use self::power::decimal_power;
pub(crate) use self::syntax::rewrite_syntax;
pub(crate) use self::workarounds::argument_types::is_misfit;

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
