//! Evaluating expressions for the row at hand.

use std::cmp::Ordering;

use super::Run;
use crate::functions::arithmetic::apply_to_values;
use crate::plan::rows::scalar::{Function, Scalar, cast, split_pattern};
use crate::plan::rows::{Attempt, Declined, Kernel, cost};
use crate::value::{Value, order, text};

impl<'a> Run<'a> {
    /// The value of `scalar`, if that is stored somewhere and needs no computing.
    #[inline]
    fn stored<'s>(&'s self, scalar: &'s Scalar) -> Option<&'s Value> {
        match scalar {
            Scalar::Slot(slot) => Some(&self.slots[*slot]),
            Scalar::Constant(value) => Some(value),
            Scalar::Parameter(position) => Some(&self.inputs.params[*position]),
            Scalar::Derived(number) => Some(&self.derived[*number]),
            Scalar::Call(..) => None,
        }
    }

    pub(super) fn value(&mut self, scalar: &Scalar) -> Attempt<Value> {
        let Scalar::Call(function, args) = scalar else {
            return Ok(self.stored(scalar).cloned().unwrap_or_default());
        };
        match function {
            Function::Arithmetic(operator, ty) => {
                self.with_both(args, |a, b| Ok(apply_to_values(a, *operator, b, ty)?))
            }
            Function::Cast { from, to } => Ok(cast(self.value(&args[0])?, from, to)?),
            Function::ParseNumber => match self.value(&args[0])? {
                Value::Text(digits) => Ok(text::number(digits.trim())?),
                other => Ok(other),
            },
            Function::Case => {
                let (arms, otherwise) = args.as_chunks();
                for [condition, result] in arms {
                    if self.test(condition)? == Some(true) {
                        return self.value(result);
                    }
                }
                self.value(&otherwise[0])
            }
            Function::Coalesce => {
                for arg in args {
                    match self.value(arg)? {
                        Value::Null => {}
                        value => return Ok(value),
                    }
                }
                Ok(Value::Null)
            }
            Function::Kernel(number) => self.kernel(&self.plan.kernels[*number], args),
            Function::Subquery(number) => self.subquery(*number, args),
            Function::Items(number) => self.items(*number),
            Function::Matches | Function::Score => Err(Declined::Unsupported),
            Function::Compare(_)
            | Function::IsDistinct
            | Function::IsNull
            | Function::Is(_)
            | Function::Not
            | Function::And
            | Function::Or
            | Function::In
            | Function::Like => Ok(self.test(scalar)?.map_or(Value::Null, Value::Boolean)),
        }
    }

    /// Whether a condition holds. `None` if it is null.
    pub(super) fn test(&mut self, condition: &Scalar) -> Attempt<Option<bool>> {
        let Scalar::Call(function, args) = condition else { return self.truth_of(condition) };
        match function {
            Function::Compare(comparison) => {
                Ok(self.with_both(args, compare)?.map(|order| comparison.holds(order)))
            }
            Function::IsDistinct => self.with_both(args, |a, b| {
                Ok(Some(compare(a, b)?.map_or(a.is_null() != b.is_null(), Ordering::is_ne)))
            }),
            Function::IsNull => Ok(Some(match self.stored(&args[0]) {
                Some(value) => value.is_null(),
                None => self.value(&args[0])?.is_null(),
            })),
            Function::Is(truth) => Ok(Some(self.test(&args[0])? == Some(*truth))),
            Function::Not => Ok(self.test(&args[0])?.map(|holds| !holds)),
            Function::And => self.any_is(false, args),
            Function::Or => self.any_is(true, args),
            Function::In => self.is_in(&args[0], &args[1..]),
            Function::Like => match self.with_both(args, |a, b| Ok(starts_like(a, b)))? {
                Some(holds) => Ok(Some(holds)),
                None => self.test(&args[2]),
            },
            _ => self.truth_of(condition),
        }
    }

    fn truth_of(&mut self, condition: &Scalar) -> Attempt<Option<bool>> {
        match self.value(condition)? {
            Value::Boolean(holds) => Ok(Some(holds)),
            Value::Null => Ok(None),
            _ => Err(Declined::Unsupported),
        }
    }

    /// Calls `apply` with the values of the first two of `args`, copying neither if it can.
    #[inline]
    fn with_both<T>(
        &mut self,
        args: &[Scalar],
        apply: impl FnOnce(&Value, &Value) -> Attempt<T>,
    ) -> Attempt<T> {
        if let (Some(a), Some(b)) = (self.stored(&args[0]), self.stored(&args[1])) {
            return apply(a, b);
        }
        apply(&self.value(&args[0])?, &self.value(&args[1])?)
    }

    /// `OR` if `decisive` is true, and `AND` if it is false.
    fn any_is(&mut self, decisive: bool, conditions: &[Scalar]) -> Attempt<Option<bool>> {
        let mut outcome = Some(!decisive);
        for condition in conditions {
            match self.test(condition)? {
                Some(holds) if holds == decisive => return Ok(Some(decisive)),
                Some(_) => {}
                None => outcome = None,
            }
        }
        Ok(outcome)
    }

    fn is_in(&mut self, value: &Scalar, list: &[Scalar]) -> Attempt<Option<bool>> {
        self.spend(list.len() as u32 / 16)?;
        let (value, mut outcome) = (self.value(value)?, Some(false));
        for item in list {
            let order = match self.stored(item) {
                Some(item) => compare(&value, item)?,
                None => compare(&value, &self.value(item)?)?,
            };
            match order {
                Some(Ordering::Equal) => return Ok(Some(true)),
                Some(_) => {}
                None => outcome = None,
            }
        }
        Ok(outcome)
    }

    fn kernel(&mut self, kernel: &Kernel, args: &[Scalar]) -> Attempt<Value> {
        self.spend(cost::KERNEL)?;
        self.inputs.interrupter.check()?;
        let values = args.iter().map(|arg| self.value(arg)).collect::<Attempt<Vec<_>>>()?;
        Ok(kernel.call(&values)?)
    }
}

/// How two values compare, or `None` if one is null.
#[inline]
pub(super) fn compare(a: &Value, b: &Value) -> Attempt<Option<Ordering>> {
    match order::compare(a, b) {
        None if !(a.is_null() || b.is_null()) => Err(Declined::Unsupported),
        order => Ok(order),
    }
}

/// Whether `text` matches a `LIKE` pattern, if the pattern is a plain text with a `%` after it.
fn starts_like(text: &Value, pattern: &Value) -> Option<bool> {
    let (Value::Text(text), Value::Text(pattern)) = (text, pattern) else { return None };
    let (prefix, rest) = split_pattern(pattern);
    (rest == "%").then(|| text.starts_with(prefix))
}
