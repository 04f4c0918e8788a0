//! The functions that a planner makes for one query, in a form from which a worker can make them.

use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

use crate::catalog::{decode_field, encode_field};
use crate::error::{Error, Result};
use crate::functions::Extremum;
use crate::functions::aggregates::extreme;
use crate::functions::arithmetic::{Chain, Operator};
use crate::functions::cast::{CastTo, OnFailure};
use crate::functions::text_search::TextCall;
use crate::functions::workarounds::coalesce;
use crate::functions::workarounds::costly_patterns::LIKE_FUNCTIONS;
use crate::plan::unnest;
use crate::proto::worker::FunctionSpec;
use crate::proto::worker::function_spec::Kind;
use crate::value::{Field, Type};

/// The scalar functions that planning uses and SQL cannot name.
pub(super) fn hidden_scalar() -> [Arc<ScalarUDF>; 4] {
    let [like, ilike] = LIKE_FUNCTIONS.clone();
    [Arc::new(coalesce::eager()), Arc::new(unnest::summary::only_row()), like, ilike]
}

pub(super) fn hidden_aggregate() -> [Arc<AggregateUDF>; 2] {
    [Extremum::Least, Extremum::Greatest].map(extreme::function)
}

impl FunctionSpec {
    pub(super) fn of(function: &ScalarUDF) -> Option<Self> {
        let spec = |kind: Kind, text: String, types: Vec<Type>| Self {
            kind: kind.into(),
            text,
            types: types.into_iter().map(|ty| encode_field(&Field::new("", ty))).collect(),
        };
        let function = function.inner();
        if let Some(Chain { steps, .. }) = function.downcast_ref() {
            let types = steps.iter().map(|(_, ty)| ty.clone()).collect();
            return Some(spec(
                Kind::Arithmetic,
                steps.iter().map(|(op, _)| op.symbol()).collect(),
                types,
            ));
        }
        if let Some(CastTo { to, on_failure, .. }) = function.downcast_ref() {
            return Some(spec(
                if *on_failure == OnFailure::Null { Kind::TryCast } else { Kind::Cast },
                String::new(),
                vec![to.clone()],
            ));
        }
        let call = function.downcast_ref::<TextCall>().filter(|call| !call.scores)?;
        Some(spec(Kind::Matches, call.stemmer.clone(), Vec::new()))
    }

    /// The function, under a name that only spec `number` of a query has.
    pub(super) fn make(&self, number: usize) -> Result<ScalarUDF> {
        use Operator::{Add, Divide, Multiply, Remainder, Subtract};
        let types = self
            .types
            .iter()
            .map(|field| Ok(decode_field(field)?.ty))
            .collect::<Result<Vec<_>>>()?;
        let name = |stem: &str| format!("{stem}#{number}");
        match (self.kind(), &types[..]) {
            (Kind::Arithmetic, [_, ..]) if self.text.len() == types.len() => {
                let operator = |symbol| {
                    [Add, Subtract, Multiply, Divide, Remainder]
                        .into_iter()
                        .find(|op| op.symbol().starts_with(symbol))
                };
                let steps = self.text.chars().filter_map(operator).zip(types.iter().cloned());
                Ok(Chain::named(name(&self.text), steps.collect()))
            }
            (Kind::Cast, [to]) => Ok(CastTo::named(name("cast"), to, OnFailure::Error)),
            (Kind::TryCast, [to]) => Ok(CastTo::named(name("cast"), to, OnFailure::Null)),
            (Kind::Matches, []) => {
                let mut call = TextCall::matches(&self.text);
                call.name = name("matches");
                Ok(call.into())
            }
            _ => Err(Error::invalid("a plan has a malformed function")),
        }
    }
}
