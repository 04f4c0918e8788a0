//! Which of the functions that users have defined a call means.

use datafusion::logical_expr::Expr;
use sqlparser::ast::{DataType, ObjectName};

use super::arguments::Arguments;
use super::shorthand::is_shorthand;
use crate::catalog::{Catalog, Function, Parameter};
use crate::error::{Error, Result};
use crate::functions::offered::{HELPER_SCHEMA, is_offered};
use crate::plan::bind::{Binder, typing};
use crate::syntax::parse;
use crate::syntax::types::declared_type;
use crate::value::{Type, same_name};

/// A function, and for each of its parameters the argument, or `None` for its default.
pub(crate) struct Overload<'a> {
    pub function: &'a Function,
    pub arguments: Vec<Option<Expr>>,
}

/// The type of a parameter or a column, unless that takes any type.
pub(crate) fn written_type(parameter: &Parameter) -> Result<Option<DataType>> {
    let polymorphic =
        ["anyelement", "anyarray", "anynonarray", "anycompatible", "anycompatiblearray"];
    let is_polymorphic = polymorphic.iter().any(|name| same_name(name, &parameter.r#type));
    (!is_polymorphic).then(|| parse::data_type(&parameter.r#type)).transpose()
}

pub(crate) fn parameter_type(catalog: &Catalog, parameter: &Parameter) -> Result<Option<Type>> {
    written_type(parameter)?.map(|written| Ok(declared_type(catalog, &written)?.0)).transpose()
}

/// The least [`distance`] at which an argument changes its kind, as from an integer to a float.
const CONVERSION: u32 = 10;

/// How far an argument of type `from` is from being a `to`, if it can be converted implicitly.
fn distance(from: &Type, to: &Type) -> Option<u32> {
    use Type::{Date, List, Timestamp, TimestampTz};
    Some(match (from.base(), to.base()) {
        _ if from == to => 0,
        _ if from.is_opaque() || to.is_opaque() => return None,
        (List(from), List(to)) => distance(&from.ty, &to.ty)?,
        (a, b) if a == b || a.is_text() && b.is_text() || a.is_json() && b.is_json() => 1,
        (a, b) if a.is_integer() && b.is_integer() => 2 + u32::from(a.digits() > b.digits()),
        (Type::Decimal { .. }, Type::Decimal { .. }) | (Type::Real, Type::Double) => 1,
        (a, Type::Double) if a.is_number() => CONVERSION,
        (a, Type::Decimal { .. } | Type::Real) if a.digits().is_some() => CONVERSION + 1,
        (Date | Timestamp, TimestampTz) => CONVERSION,
        (Date, Timestamp) => CONVERSION + 1,
        _ => return None,
    })
}

/// The argument for each parameter of `function`, if it has parameters for just those of `args`.
fn arrange(function: &Function, args: &Arguments) -> Option<Vec<Option<Expr>>> {
    let parameters = &function.parameters;
    let mut arranged = vec![None; parameters.len()];
    for (number, (name, value)) in args.names.iter().zip(&args.values).enumerate() {
        let position = match name {
            Some(name) => parameters.iter().position(|own| same_name(&own.name, name))?,
            None => number,
        };
        if arranged.get_mut(position)?.replace(value.clone()).is_some() {
            return None;
        }
    }
    let mut pairs = parameters.iter().zip(&arranged);
    pairs
        .all(|(parameter, given)| given.is_some() || parameter.default.is_some())
        .then_some(arranged)
}

impl Overload<'_> {
    /// The distance of each argument from its parameter, if all of them fit.
    fn distances(&self, catalog: &Catalog) -> Result<Option<Vec<u32>>> {
        let mut distances = Vec::new();
        for (parameter, given) in self.function.parameters.iter().zip(&self.arguments) {
            let Some(given) = given else { continue };
            distances.push(match parameter_type(catalog, parameter)? {
                None => Some(CONVERSION - 1),
                Some(to) if typing::known_type(given)?.is_null() => Some(u32::from(!to.is_text())),
                Some(to) => distance(&typing::type_of_expr(given)?, &to),
            });
        }
        Ok(distances.into_iter().collect())
    }
}

impl<'a> Binder<'a> {
    /// The user's function that fits `args` best, or `None` if the call is of a built-in one.
    ///
    /// Where a built-in function has the name too, the user's needs its schema, or else arguments
    /// that need no conversion. Inside itself, the bare name means the built-in one.
    pub(crate) fn overload(
        &self,
        written: &ObjectName,
        name: &str,
        args: &Arguments,
    ) -> Result<Option<Overload<'a>>> {
        let catalog = self.relations.catalog();
        if catalog.functions_named(name).next().is_none() {
            return Ok(None);
        }
        let schema = written.0.iter().nth_back(1).and_then(|part| part.as_ident());
        let is_built_in = match schema.map(|schema| schema.value.to_lowercase()).as_deref() {
            Some("pg_catalog" | HELPER_SCHEMA) => return Ok(None),
            Some(_) => false,
            None => {
                is_offered(name) || is_shorthand(name) || self.relations.function(name).is_some()
            }
        };
        let mut fitting = Vec::new();
        for function in catalog.functions_named(name) {
            let Some(arguments) = arrange(function, args) else { continue };
            let overload = Overload { function, arguments };
            let Some(distances) = overload.distances(catalog)? else { continue };
            let is_close = distances.iter().all(|distance| *distance < CONVERSION);
            if !is_built_in || is_close && !self.is_inside(function) {
                fitting.push((distances.iter().sum::<u32>(), overload));
            }
        }
        fitting.sort_by_key(|(distance, _)| *distance);
        let problem = match &fitting[..] {
            [] if is_built_in || is_offered(name) => return Ok(None),
            [] => "there is no function",
            [(best, _), (next, _), ..] if best == next => "more than one function fits",
            _ => return Ok(Some(fitting.swap_remove(0).1)),
        };
        let type_name = |value| Ok(typing::describe(&typing::known_type(value)?));
        let types = args.values.iter().map(type_name).collect::<Result<Vec<_>>>()?.join(", ");
        Err(Error::no_overload(format!("{problem} {name}({types}); check its arguments")))
    }
}
