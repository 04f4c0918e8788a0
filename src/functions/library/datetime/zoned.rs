//! The helpers that calls become under a connection's time zone, which is their last argument.

use super::arithmetic::negated;
use super::{add_interval, write, zone};
use crate::error::{Error, Result};
use crate::functions::overload::{Overload, Param, row};
use crate::functions::scalar::Function;
use crate::interrupt::Pace;
use crate::value::calendar::{self, Zone};
use crate::value::{Interval, Type, Value};

/// A list is built whole, so its length needs a bound.
const MAX_INSTANTS: usize = 20_000_000;

pub(super) fn functions() -> Vec<Function> {
    let shift = row!(
        [TimestampTz(at), Interval(by), Boolean(is_forward), Text(name)],
        Type::TimestampTz,
        {
            let by = if *is_forward { *by } else { negated(*by)? };
            add_in(*at, by, zone(name)?).map(Value::TimestampTz)
        }
    );
    let series = row!(
        [TimestampTz(first), TimestampTz(last), Interval(step), Text(name)],
        Type::list(Type::TimestampTz),
        series(*first, *last, *step, zone(name)?)
    );
    let to_char = Overload::batch(
        &[Param::TimestampTz, Param::Text, Param::Text],
        Type::Text,
        write::to_char,
    );
    vec![
        Function::new("zoned_shift", [shift]),
        Function::new("zoned_series", [series]),
        Function::new("zoned_to_char", [to_char]),
    ]
}

/// Months and days go by the zone's clocks, so a day may have 23 or 25 hours.
fn add_in(mut at: i64, by: Interval, zone: Zone) -> Result<i64> {
    let none = Interval::default();
    for part in [Interval { months: by.months, ..none }, Interval { days: by.days, ..none }] {
        if part != none {
            at = zone.instant(add_interval(zone.local(at)?, part)?)?;
        }
    }
    add_interval(at, Interval { micros: by.micros, ..none })
}

fn series(first: i64, last: i64, step: Interval, zone: Zone) -> Result<Value> {
    let length = step.length_in_micros();
    if length == 0 {
        return Err(Error::invalid("the step of a series cannot be zero"));
    }
    calendar::datetime(first).and(calendar::datetime(last))?;
    let too_long = || Error::limit(format!("a series is limited to {MAX_INSTANTS} timestamps"));
    if (i128::from(last) - i128::from(first)) / length > MAX_INSTANTS as i128 {
        return Err(too_long());
    }
    let (mut items, mut next, mut pace) = (Vec::new(), first, Pace::default());
    while if length > 0 { next <= last } else { next >= last } {
        if items.len() > MAX_INSTANTS {
            return Err(too_long());
        }
        pace.step(0)?;
        items.push(Value::TimestampTz(next));
        next = add_in(next, step, zone)?;
    }
    Ok(Value::List(items))
}
