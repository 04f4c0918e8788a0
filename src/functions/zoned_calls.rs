//! What each function's call becomes under a connection's [time zone](super::cast::zone).

use datafusion::logical_expr::{Case, Expr, lit};

use super::cast::zone::{self, type_of};
use super::cast_to;
use super::registry::call_named;
use crate::error::{Error, Result};
use crate::value::Type;
use crate::value::cast::has_instants;

/// Adapts a call of the function `name` to the current zone. Either it converts `args` in place and
/// gives `None`, or it gives an expression to use instead of the call.
pub(crate) fn localize_call(name: &str, args: &mut [Expr]) -> Result<Option<Expr>> {
    let Some(zone) = zone::current().map(|zone| lit(format!(":{zone}"))) else { return Ok(None) };
    let types: Vec<_> = args.iter().map(|arg| type_of(arg).map(|ty| ty.base().clone())).collect();
    let with_zone =
        |name: &str, args: &[Expr]| call_named(name, [args, std::slice::from_ref(&zone)].concat());
    let at_zone = |zone: &Expr, value: Expr| call_named("timezone", vec![zone.clone(), value]);
    let as_local = |made_in_utc| at_zone(&zone, at_zone(&lit("UTC"), made_in_utc)?);
    let instant = |value: &Expr| cast_to(value.clone(), &Type::TimestampTz);
    let has_instant = types.contains(&Some(Type::TimestampTz));
    let (is_forward, is_difference) = (lit(name == "+"), name == "-");
    use Type::{Date, Interval, TimestampTz};
    Ok(Some(match (name, &*args, &types[..]) {
        ("+" | "-", [at, by], [Some(TimestampTz), Some(Interval)]) => {
            with_zone("zoned_shift", &[at.clone(), by.clone(), is_forward])?
        }
        ("+", [by, at], [Some(Interval), Some(TimestampTz)]) => {
            with_zone("zoned_shift", &[at.clone(), by.clone(), is_forward])?
        }
        ("date_trunc", [unit, at], [_, Some(TimestampTz | Date)]) => {
            with_zone(name, &[unit.clone(), instant(at)])?
        }
        ("to_char", [at, form], [Some(TimestampTz | Date), _]) => {
            with_zone("zoned_to_char", &[instant(at), form.clone()])?
        }
        ("generate_series", [first, last, step], [Some(Date), Some(Date), _]) => {
            with_zone("zoned_series", &[instant(first), instant(last), step.clone()])?
        }
        ("generate_series", [first, last, step], _) if has_instant => {
            with_zone("zoned_series", &[instant(first), instant(last), step.clone()])?
        }
        ("extract" | "date_part", [field, at], [_, Some(TimestampTz)]) => {
            let text = field.as_literal().and_then(|field| field.try_as_str().flatten());
            let text = text.ok_or_else(|| {
                Error::unsupported(format!("outside UTC, the field of {name} must be a constant"))
            })?;
            let local = at_zone(&zone, at.clone())?;
            let offset = || call_named("-", vec![local.clone(), at_zone(&lit("UTC"), at.clone())?]);
            match text.trim_matches('\'').to_lowercase().as_str() {
                "epoch" => return Ok(None),
                "timezone" if name == "extract" => cast_to(
                    call_named(name, vec![lit("epoch"), offset()?])?,
                    &Type::Decimal { precision: 10, scale: 0 },
                ),
                "timezone" => call_named(name, vec![lit("epoch"), offset()?])?,
                "timezone_hour" => call_named(name, vec![lit("hour"), offset()?])?,
                "timezone_minute" => call_named(name, vec![lit("minute"), offset()?])?,
                _ => call_named(name, vec![field.clone(), local])?,
            }
        }
        ("strftime", [_, _, modifiers @ ..], _) if modifiers.iter().any(names_a_zone) => {
            return Err(Error::unsupported(
                "outside UTC, strftime has no 'localtime' or 'utc'; use AT TIME ZONE or to_char",
            ));
        }
        ("make_timestamptz", ..) => as_local(call_named(name, args.to_vec())?)?,
        ("to_timestamp", [_, form], _) => {
            let plain = call_named(name, args.to_vec())?;
            let outside_quotes = r#"^([^"]|"[^"]*")*(TZH|tzh|OF|of)"#;
            let has_offset = call_named("regexp_like", vec![form.clone(), lit(outside_quotes)])?;
            Expr::Case(Case::new(
                None,
                vec![(has_offset.into(), plain.clone().into())],
                Some(as_local(plain)?.into()),
            ))
        }
        _ => {
            for (position, (arg, ty)) in args.iter_mut().zip(&types).enumerate() {
                let is_moment = matches!(ty, None | Some(Date | Type::Timestamp | TimestampTz));
                *arg = match name {
                    "date_diff" if position == 0 => continue,
                    "age" | "date_diff" if has_instant && is_moment => {
                        cast_to(instant(arg), &Type::Timestamp)
                    }
                    "date_bin" | "time_bucket" | "overlaps"
                        if has_instant
                            && is_moment
                            && (ty.is_some() || position > 0 || name == "overlaps") =>
                    {
                        instant(arg)
                    }
                    _ if is_difference && has_instant && is_moment => instant(arg),
                    _ if let Some(to) = ty
                        .as_ref()
                        .filter(|ty| has_instants(ty))
                        .and_then(|_| printed_as(name)) =>
                    {
                        cast_to(arg.clone(), &to)
                    }
                    _ => continue,
                };
            }
            return Ok(None);
        }
    }))
}

/// The type to which the function `name` converts arguments of any type.
fn printed_as(name: &str) -> Option<Type> {
    match name.replacen("jsonb", "json", 1).as_str() {
        "concat" | "concat_ws" | "format" | "quote" | "quote_literal" | "quote_nullable"
        | "string_agg" | "group_concat" => Some(Type::Text),
        "array_to_string" => Some(Type::list(Type::Text)),
        "to_json" | "row_to_json" | "array_to_json" | "json_build_array" | "json_build_object"
        | "json_agg" | "json_object_agg" => Some(Type::Json),
        _ => None,
    }
}

fn names_a_zone(modifier: &Expr) -> bool {
    let text = modifier.as_literal().and_then(|text| text.try_as_str().flatten());
    text.is_some_and(|text| ["localtime", "utc"].contains(&text.to_lowercase().as_str()))
}
