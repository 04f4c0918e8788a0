//! What one aggregate call remembers of one group, or of a change to one.

use super::float_sum::FloatSum;
use crate::error::{Error, Result};
use crate::functions::arithmetic::{Operator, apply_to_values};
use crate::functions::scale_interval;
use crate::plan::live::Call;
use crate::plan::rows::operator::AggregateFunction;
use crate::value::cast::{Cast, cast_value};
use crate::value::decimal::MAX_PRECISION;
use crate::value::order::{as_decimal, as_float};
use crate::value::{Decimal, Interval, Type, Value};

pub(super) struct CallState {
    /// How many values are not null. With `DISTINCT`, each counts once.
    pub count: i64,
    pub total: Total,
}

pub(super) enum Total {
    Nothing,
    Exact(Decimal),
    Float(FloatSum),
    /// Months, days and microseconds.
    Interval([i128; 3]),
    Extreme(Value),
}

fn out_of_range() -> Error {
    Error::out_of_range("a sum is out of range")
}

fn parts_of(interval: &Interval) -> [i128; 3] {
    [interval.months.into(), interval.days.into(), interval.micros.into()]
}

impl CallState {
    pub fn empty(call: &Call) -> Self {
        Self::stored(call, 0, Value::Null)
    }

    /// From what [`to_values`](Self::to_values) gave.
    pub fn stored(call: &Call, count: i64, value: Value) -> Self {
        let total = match (&call.state, value) {
            (_, value) if call.is_extreme() => Total::Extreme(value),
            (_, Value::List(items)) => Total::Float(FloatSum::from_list(&items)),
            (_, Value::Interval(total)) => Total::Interval(parts_of(&total)),
            (_, Value::Decimal(total)) => Total::Exact(total),
            (Type::List(_), _) => Total::Float(FloatSum::default()),
            (Type::Interval, _) => Total::Interval([0; 3]),
            (&Type::Decimal { scale, .. }, _) => Total::Exact(Decimal { digits: 0, scale }),
            _ => Total::Nothing,
        };
        Self { count, total }
    }

    /// Counts `value` as often as `weight` says, and adds it to a sum.
    pub fn add(&mut self, value: &Value, weight: i64) -> Result<()> {
        if !value.is_null() {
            self.count += weight;
        }
        self.add_to_total(value, weight)
    }

    pub fn add_to_total(&mut self, value: &Value, weight: i64) -> Result<()> {
        match (&mut self.total, value) {
            (Total::Exact(total), _) if let Some(number) = as_decimal(value) => {
                let digits = number.digits_as(MAX_PRECISION, total.scale);
                let sum =
                    digits.and_then(|n| n.checked_mul(weight.into())?.checked_add(total.digits));
                total.digits = sum.ok_or_else(out_of_range)?;
            }
            (Total::Float(total), _) if let Some(number) = as_float(value) => {
                total.add(number, weight)?
            }
            (Total::Interval(total), Value::Interval(interval)) => {
                for (own, part) in total.iter_mut().zip(parts_of(interval)) {
                    *own += part * i128::from(weight);
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn merge(&mut self, change: &Self) -> Result<()> {
        self.count += change.count;
        match (&mut self.total, &change.total) {
            (Total::Exact(total), Total::Exact(more)) => {
                total.digits = total.digits.checked_add(more.digits).ok_or_else(out_of_range)?;
            }
            (Total::Float(total), Total::Float(more)) => total.add_sum(more)?,
            (Total::Interval(total), Total::Interval(more)) => {
                total.iter_mut().zip(more).for_each(|(own, part)| *own += part);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn to_values(&self) -> Result<[Value; 2]> {
        let total = match &self.total {
            Total::Nothing => Value::Null,
            Total::Exact(total) => {
                total.digits_as(MAX_PRECISION, total.scale).ok_or_else(out_of_range)?;
                Value::Decimal(*total)
            }
            Total::Float(total) => total.to_value(),
            &Total::Interval([months, days, micros]) => Value::Interval(Interval {
                months: months.try_into().map_err(|_| out_of_range())?,
                days: days.try_into().map_err(|_| out_of_range())?,
                micros: micros.try_into().map_err(|_| out_of_range())?,
            }),
            Total::Extreme(value) => value.clone(),
        };
        Ok([Value::Integer(self.count), total])
    }

    pub fn result(&self, call: &Call) -> Result<Value> {
        let total = match (call.function, &self.total) {
            (AggregateFunction::Count, _) => return Ok(Value::Integer(self.count)),
            (_, Total::Extreme(value)) => return Ok(value.clone()),
            _ if self.count == 0 => return Ok(Value::Null),
            (_, Total::Float(total)) => Value::Double(total.rounded()),
            _ => std::mem::take(&mut self.to_values()?[1]),
        };
        match (call.function, total) {
            (AggregateFunction::Avg, Value::Interval(total)) => {
                scale_interval(total, |part| part / self.count as f64)
            }
            (AggregateFunction::Avg, total) => {
                apply_to_values(&total, Operator::Divide, &Value::Integer(self.count), &call.result)
            }
            (_, total) => cast_value(total, &call.result, Cast::Explicit),
        }
    }
}
