//! The parts of a key or an index that a scan reads.
//!
//! A [`Probe`] is planned once, and says in terms of expressions where to look:
//!
//! ```text
//! index (a, b, c)     WHERE a = $1 AND b IN (1, 2) AND c > o.x
//!                           equal      equal           low
//! ```
//!
//! Each time that the scan starts, it turns that into ranges of encoded keys; here two.

use smallvec::{SmallVec, smallvec};

use super::declined::{Attempt, Declined};
use super::scalar::{Function, Scalar, split_pattern};
use crate::catalog::key::{Key, KeyKind, KeyRange};
use crate::value::decimal::{MAX_PRECISION, power_of_ten};
use crate::value::order::as_decimal;
use crate::value::{Decimal, Field, Type, Value, calendar};

/// Lists of values on several columns multiply.
const MAX_RANGES: usize = 1 << 17;

pub(crate) type Ranges = SmallVec<[KeyRange; 1]>;

/// Gives the value that an expression has at the moment.
pub(crate) type Evaluate<'a> = &'a mut dyn FnMut(&Scalar) -> Attempt<Value>;

/// A way into a table: its key or one index, and where to look there.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Path {
    pub kind: KeyKind,
    pub columns: Vec<Field>,
    /// Whether no two rows have the same values in `columns`, nulls aside.
    pub is_unique: bool,
    /// They may overlap.
    pub probes: Vec<Probe>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Probe {
    /// The values of the first columns.
    pub equal: Vec<Choices>,
    /// What is known of the column after those.
    pub next: Extent,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Choices {
    Null,
    /// One that evaluates to a list stands for each of its items.
    Values(Vec<Scalar>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Extent {
    #[default]
    Any,
    NotNull,
    Between(Option<Bound>, Option<Bound>),
    /// It starts as this `LIKE` pattern does.
    Prefix(Scalar),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Bound {
    pub value: Scalar,
    pub is_inclusive: bool,
}

impl Choices {
    /// Whether it allows just one value.
    pub fn is_single(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Values(values) => {
                values.len() == 1 && !matches!(values[0], Scalar::Call(Function::Items(_), _))
            }
        }
    }
}

impl Path {
    /// The indexed columns, or `None` for the key.
    pub fn index(&self) -> Option<&[Field]> {
        (self.kind == KeyKind::Entry).then_some(&self.columns)
    }

    /// Whether it leads to every row.
    pub fn is_whole(&self) -> bool {
        self.probes == [Probe::default()]
    }

    /// Whether each of its ranges has at most one row.
    pub fn is_lookup(&self) -> bool {
        let fixes_all_columns = |probe: &Probe| {
            probe.equal.len() == self.columns.len() && !probe.equal.contains(&Choices::Null)
        };
        self.is_unique && self.probes.iter().all(fixes_all_columns)
    }

    /// The ranges to read: in order, and apart from each other.
    pub fn ranges(&self, evaluate: Evaluate<'_>) -> Attempt<Ranges> {
        let mut ranges = Ranges::new();
        for probe in &self.probes {
            let prefixes = self.prefixes(probe, evaluate)?;
            match self.columns.get(probe.equal.len()) {
                None => ranges.extend(prefixes.into_iter().map(KeyRange::point)),
                Some(next) => self.extend(&prefixes, &probe.next, next, evaluate, &mut ranges)?,
            }
        }
        if ranges.len() > 1 {
            ranges.sort_unstable();
            ranges.dedup_by(|next, kept| kept.absorb(next));
        }
        Ok(ranges)
    }

    /// Each combination of the values that the probe's first columns may have, encoded.
    fn prefixes(&self, probe: &Probe, evaluate: Evaluate<'_>) -> Attempt<SmallVec<[Key; 1]>> {
        let mut prefixes: SmallVec<[Key; 1]> = smallvec![Key::new()];
        for (choices, column) in probe.equal.iter().zip(&self.columns) {
            let mut values: SmallVec<[Value; 1]> = SmallVec::new();
            match choices {
                Choices::Null => values.push(Value::Null),
                Choices::Values(scalars) => {
                    for scalar in scalars {
                        match evaluate(scalar)? {
                            Value::List(items) => {
                                for item in items {
                                    values.extend(exactly(item, &column.ty)?);
                                }
                            }
                            value => values.extend(exactly(value, &column.ty)?),
                        }
                    }
                }
            }
            if let [only] = &values[..] {
                prefixes.iter_mut().for_each(|prefix| self.kind.push(only, prefix));
                continue;
            }
            if prefixes.len() * values.len() > MAX_RANGES {
                return Err(Declined::TooLarge);
            }
            let with_each =
                |prefix| values.iter().map(move |value| self.followed_by(prefix, value));
            prefixes = prefixes.iter().flat_map(with_each).collect();
        }
        Ok(prefixes)
    }

    fn followed_by(&self, prefix: &Key, value: &Value) -> Key {
        let mut key = prefix.clone();
        self.kind.push(value, &mut key);
        key
    }

    /// Adds a range for each of `prefixes`, in which the next `column` is within `extent`.
    fn extend(
        &self,
        prefixes: &[Key],
        extent: &Extent,
        column: &Field,
        evaluate: Evaluate<'_>,
        ranges: &mut Ranges,
    ) -> Attempt<()> {
        let prefixes = prefixes.iter();
        match extent {
            Extent::NotNull if self.kind == KeyKind::Entry => {
                ranges.extend(prefixes.map(|prefix| {
                    KeyRange::between(prefix.clone(), self.followed_by(prefix, &Value::Null))
                }))
            }
            Extent::Any | Extent::NotNull => ranges.extend(prefixes.cloned().map(KeyRange::prefix)),
            Extent::Between(low, high) => {
                let mut ends = [None, None];
                for (is_high, bound) in [(false, low), (true, high)] {
                    let Some(bound) = bound else { continue };
                    let Some((value, is_exact)) = floor(evaluate(&bound.value)?, &column.ty)?
                    else {
                        return Ok(());
                    };
                    // For integers, `> 1.5` is `> 1`, and `< 1.5` is `<= 1`.
                    let is_inclusive = if is_exact { bound.is_inclusive } else { is_high };
                    ends[usize::from(is_high)] = Some((value, is_inclusive));
                }
                let [low, high] =
                    ends.each_ref().map(|end| end.as_ref().map(|(value, flag)| (value, *flag)));
                ranges.extend(prefixes.map(|prefix| self.kind.range(prefix, low, high)));
            }
            Extent::Prefix(pattern) => {
                let Value::Text(pattern) = evaluate(pattern)? else { return Ok(()) };
                let start = Value::Text(split_pattern(&pattern).0.into());
                ranges.extend(prefixes.map(|prefix| {
                    let mut key = self.followed_by(prefix, &start);
                    // Without the two bytes that end it, the text is a prefix of longer ones.
                    key.truncate(key.len() - 2);
                    KeyRange::prefix(key)
                }));
            }
        }
        ranges.retain(|range| range.reaches(&range.start));
        Ok(())
    }

    /// Calls `visit` with each expression that the ranges depend on.
    pub fn visit_scalars(&self, visit: &mut impl FnMut(&Scalar)) {
        for probe in &self.probes {
            for choices in &probe.equal {
                if let Choices::Values(values) = choices {
                    values.iter().for_each(&mut *visit);
                }
            }
            match &probe.next {
                Extent::Any | Extent::NotNull => {}
                Extent::Between(low, high) => low.iter().chain(high).for_each(|b| visit(&b.value)),
                Extent::Prefix(pattern) => visit(pattern),
            }
        }
    }
}

/// The value of type `ty` that equals `value`, if there is one.
pub(crate) fn exactly(value: Value, ty: &Type) -> Attempt<Option<Value>> {
    Ok(floor(value, ty)?.and_then(|(value, is_exact)| is_exact.then_some(value)))
}

/// The greatest value of type `ty` that is not above `value`, and whether the two are equal.
/// `None` for a null.
fn floor(value: Value, ty: &Type) -> Attempt<Option<(Value, bool)>> {
    let same = match (value, ty.base()) {
        (Value::Null, _) => return Ok(None),
        (value @ Value::Integer(_), ty) if ty.is_integer() => value,
        (value @ (Value::Integer(_) | Value::Decimal(_)), ty) => {
            return floor_of_number(&value, ty).ok_or(Declined::Unsupported).map(Some);
        }
        (Value::Timestamp(at) | Value::TimestampTz(at), Type::Date) => {
            let day = calendar::day_of(at);
            return Ok(Some((Value::Date(day), calendar::midnight(day) == Some(at))));
        }
        (Value::Date(day), Type::Timestamp | Type::TimestampTz) => {
            let at = calendar::midnight(day).ok_or(Declined::Unsupported)?;
            return floor(Value::Timestamp(at), ty);
        }
        (Value::Timestamp(at) | Value::TimestampTz(at), Type::Timestamp) => Value::Timestamp(at),
        (Value::Timestamp(at) | Value::TimestampTz(at), Type::TimestampTz) => {
            Value::TimestampTz(at)
        }
        (value @ Value::Text(_), Type::Text | Type::Varchar(_))
        | (value @ (Value::Real(_) | Value::Double(_)), Type::Real | Type::Double)
        | (value @ Value::Boolean(_), Type::Boolean)
        | (value @ Value::Bytes(_), Type::Bytes)
        | (value @ Value::Date(_), Type::Date)
        | (value @ Value::Time(_), Type::Time)
        | (value @ Value::Interval(_), Type::Interval)
        | (value @ Value::Uuid(_), Type::Uuid) => value,
        _ => return Err(Declined::Unsupported),
    };
    Ok(Some((same, true)))
}

/// `None` if the result is too large to be a key.
fn floor_of_number(value: &Value, ty: &Type) -> Option<(Value, bool)> {
    let (number, (_, scale)) = (as_decimal(value)?, ty.digits()?);
    let (digits, is_exact) = if number.scale <= scale {
        (number.digits_as(MAX_PRECISION, scale)?, true)
    } else {
        let unit = power_of_ten(number.scale - scale);
        (number.digits.div_euclid(unit), number.digits % unit == 0)
    };
    let value = match ty.is_integer() {
        true => Value::Integer(digits.try_into().ok()?),
        false => Value::Decimal(Decimal { digits, scale }),
    };
    Some((value, is_exact))
}
