//! A connection's time zone, made part of a plan.
//!
//! Functions and casts go by UTC. While a statement is bound under another zone, each one that would
//! depend on it is given the zone as an argument, so that running the plan needs no setting:
//!
//! ```text
//! date_trunc('day', at)    date_trunc('day', at, ':Asia/Tokyo')
//! extract(hour FROM at)    extract(hour FROM timezone(':Asia/Tokyo', at))
//! at::date                 zoned_cast(at, NULL::date, false, 'Asia/Tokyo')
//! ```
//!
//! Casts are made deep inside every rule of typing. So the zone is not passed down to them, but
//! belongs to the thread for as long as it binds.

use std::cell::Cell;
use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ScalarUDF, lit};

use crate::error::Result;
use crate::functions::batch::Batch;
use crate::functions::operand::{call, field_of, literal, scalar, type_in};
use crate::functions::overload::{Overload, Param, Returns};
use crate::functions::scalar::Function;
use crate::value::calendar::Zone;
use crate::value::cast::{Cast, can_cast, cast_value, depends_on_zone, localize};
use crate::value::{Type, Value};

thread_local! {
    static ZONE: Cell<Option<Zone>> = const { Cell::new(None) };
}

/// Calls `bind`, which makes casts and calls that are meant in `zone`. `None` is UTC.
pub(crate) fn binding_in<T>(zone: Option<Zone>, bind: impl FnOnce() -> T) -> T {
    struct Restore(Option<Zone>);
    impl Drop for Restore {
        fn drop(&mut self) {
            ZONE.set(self.0);
        }
    }
    let _outer = Restore(ZONE.replace(zone));
    bind()
}

/// Whether a cast between the two types can give another result in the current zone than in UTC.
pub(crate) fn matters(from: &Type, to: &Type) -> bool {
    ZONE.get().is_some() && depends_on_zone(from, to) && can_cast(from, to)
}

/// Like [`matters`], for a cast of `value`, which may be a quoted literal.
pub(crate) fn matters_for(value: &Expr, to: &Type) -> bool {
    ZONE.get().is_some() && matters(&type_of(value).unwrap_or(Type::Text), to)
}

pub(in crate::functions) fn current() -> Option<Zone> {
    ZONE.get()
}

pub(in crate::functions) fn type_of(value: &Expr) -> Option<Type> {
    type_in(value, &DFSchema::empty()).ok().flatten()
}

/// The step of a cast of `value` to `to` that needs the zone, if there is such a step.
pub(super) fn cast_step(value: &Expr, to: &Type, on_failure: OnFailure) -> Option<Expr> {
    let zone = ZONE.get().filter(|_| matters_for(value, to))?;
    let model = literal(scalar(&Value::Null, to).ok()?, &field_of("", to));
    Some(call(
        &CAST,
        vec![value.clone(), model, lit(on_failure == OnFailure::Null), lit(zone.to_string())],
    ))
}

/// What becomes of a value that does not convert.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OnFailure {
    Error,
    Null,
}

/// Takes a value, a null of the wanted type, whether a failure gives null, and the zone.
pub(in crate::functions) static CAST: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    const LIKE_SECOND: Returns =
        Returns::Derived(|args| Ok(args[1].ty.clone().unwrap_or(Type::Text)));
    let form =
        Overload::batch(&[Param::Any, Param::Any, Param::Boolean, Param::Text], LIKE_SECOND, cast);
    Function::new("zoned_cast", [form.taking_nulls()]).into_udf()
});

fn cast(batch: &Batch) -> Result<ArrayRef> {
    let zone = batch.constant(3).map(|name| Zone::of_setting(&name.to_string())).transpose()?;
    batch.map_rows(|args| {
        let local = localize(args[0].clone(), &batch.result, zone);
        match local.and_then(|value| cast_value(value, &batch.result, Cast::Explicit)) {
            Err(_) if args[2] == Value::Boolean(true) => Ok(Value::Null),
            outcome => outcome,
        }
    })
}
