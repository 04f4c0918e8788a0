//! The arguments of a call, and finding the form of the function that takes them.

use arrow::datatypes::DataType;
use datafusion::logical_expr::arguments::{ArgumentName, resolve_function_arguments};
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{Expr, Signature, SortExpr, TypeSignature};
use sqlparser::ast::{ObjectName, ObjectNamePart};

use crate::error::{Error, Result};
use crate::functions;
use crate::functions::offered::{HELPER_SCHEMA, is_helper};
use crate::functions::registry::REGISTRY;
use crate::plan::bind::last_part;
use crate::plan::bind::typing::{self, describe, known_type};
use crate::plan::node;

/// What stands between a call's brackets, and the clauses after them.
#[derive(Default)]
pub(crate) struct Arguments {
    pub values: Vec<Expr>,
    pub names: Vec<Option<String>>,
    pub distinct: bool,
    pub order: Vec<SortExpr>,
    pub filter: Option<Box<Expr>>,
    pub nulls: Option<NullTreatment>,
}

impl Arguments {
    pub fn require_unnamed(&self, function: &str) -> Result<()> {
        match self.names.iter().all(Option::is_none) {
            true => Ok(()),
            false => Err(Error::unsupported(format!("{function} takes no named arguments"))),
        }
    }

    /// Takes the values, with the named ones in their parameters' places.
    pub fn positional(&mut self, signature: &Signature) -> Result<Vec<Expr>> {
        let values = std::mem::take(&mut self.values);
        if self.names.iter().all(Option::is_none) {
            return Ok(values);
        }
        let Some(parameters) = &signature.parameter_names else {
            return Err(Error::syntax("this function takes no named arguments"));
        };
        let name = |value: String| ArgumentName { value, is_quoted: false };
        let names = self.names.drain(..).map(|written| written.map(name)).collect();
        Ok(resolve_function_arguments(parameters, values, names)?)
    }

    /// Fails if it has a clause that only an aggregate takes.
    pub fn check_plain(&self, function: &str) -> Result<()> {
        if self.distinct || self.filter.is_some() || self.nulls.is_some() || !self.order.is_empty()
        {
            return Err(Error::syntax(format!(
                "{function} is not an aggregate, so it takes no DISTINCT, ORDER BY, FILTER or NULLS"
            )));
        }
        Ok(())
    }
}

/// The call that `build` makes of `values`, with those cast to what the function takes.
///
/// Untyped arguments are first left to the function, then tried as each type that they could have.
pub(crate) fn resolve(
    name: &str,
    values: Vec<Expr>,
    build: impl Fn(Vec<Expr>) -> Expr,
) -> Result<Expr> {
    let attempt = |values| {
        let call = typing::coerce(build(values))?;
        node::field_of(&call).map(|_| call)
    };
    let types = values.iter().map(known_type).collect::<Result<Vec<_>>>()?;
    if functions::must_refuse(name, &types) {
        return Err(no_such_form(name, &types));
    }
    let error = match attempt(values.clone()) {
        Ok(call) => return Ok(call),
        Err(error) => error,
    };
    if types.contains(&DataType::Null) {
        let guesses = [DataType::Int32, DataType::Float64, DataType::Utf8View];
        for guess in types.iter().filter(|ty| !ty.is_null()).chain(&guesses) {
            let typed = values.iter().map(|value| typing::adopt(value.clone(), guess));
            if let Ok(call) = typed.collect::<Result<_>>().and_then(attempt) {
                return Ok(call);
            }
        }
    }
    Err(error.or_in_own_words(|| match argument_count(&build(values)) {
        Some(count) if count != types.len() => {
            let plural = if count == 1 { "" } else { "s" };
            Error::no_overload(format!(
                "{name} takes {count} argument{plural}, not {}",
                types.len()
            ))
        }
        _ => no_such_form(name, &types),
    }))
}

/// How many arguments the function of `call` takes, if it has only one form.
fn argument_count(call: &Expr) -> Option<usize> {
    use TypeSignature::{Any, Coercible, Exact, Nullary, Numeric, String, Uniform};
    let signature = match call {
        Expr::ScalarFunction(call) => call.func.signature(),
        Expr::AggregateFunction(call) => call.func.signature(),
        _ => return None,
    };
    match &signature.type_signature {
        Any(count) | Numeric(count) | String(count) | Uniform(count, _) => Some(*count),
        Exact(types) => Some(types.len()),
        Coercible(types) => Some(types.len()),
        Nullary => Some(0),
        _ => None,
    }
}

fn no_such_form(function: &str, types: &[DataType]) -> Error {
    let types: Vec<String> = types.iter().map(describe).collect();
    Error::no_overload(format!(
        "there is no function {function}({}); check its arguments",
        types.join(", ")
    ))
}

/// The name of the function that a call means, in lower case. Fails for a helper's bare name.
pub(crate) fn function_name(written: &ObjectName) -> Result<String> {
    let name = last_part(written)?.value.to_lowercase();
    let schema = written.0.iter().nth_back(1).and_then(ObjectNamePart::as_ident);
    if is_helper(&name) && schema.is_none_or(|schema| schema.value != HELPER_SCHEMA) {
        return Err(unknown_function(&name));
    }
    Ok(name)
}

pub(crate) fn unknown_function(name: &str) -> Error {
    if REGISTRY.window.contains_key(name) {
        return Error::syntax(format!("{name} is a window function, so it needs OVER"));
    }
    let instead = match name {
        "datetime" => Some("now() - INTERVAL '1 day', or strftime"),
        "json_extract" => Some("doc ->> 'name', or doc #>> '{name,inner}'"),
        "last_insert_rowid" => Some("RETURNING, or lastval()"),
        "to_tsvector" | "to_tsquery" | "plainto_tsquery" => Some("matches(column, 'words')"),
        _ => None,
    };
    if let Some(instead) = instead {
        return Error::no_such_function(format!("function \"{name}\" not found; use {instead}"));
    }
    Error::unknown_function(
        format!("function \"{name}\" not found"),
        name,
        REGISTRY.offered_names(),
    )
}
