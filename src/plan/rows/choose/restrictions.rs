//! What conditions say about single columns of a table, and the probe of an index that follows.

use std::ops::Range;

use crate::plan::rows::path::{Bound, Choices, Extent, Probe};
use crate::plan::rows::row_plan::{Subquery, SubqueryKind};
use crate::plan::rows::scalar::{Comparison, Function, Scalar, Slot};
use crate::value::Value;

/// An `OR` that has more alternatives than this, once those nested in it are multiplied out, is
/// only tested row by row.
const MAX_ALTERNATIVES: usize = 128;

#[derive(Clone)]
pub(super) struct Restriction {
    pub column: Slot,
    pub kind: Kind,
    /// The position of the condition that says just this, and so need not be tested if a probe has it.
    pub condition: Option<usize>,
}

#[derive(Clone)]
pub(super) enum Kind {
    Equal(Choices),
    NotNull,
    Above(Bound),
    Below(Bound),
    Prefix(Scalar),
}

impl Restriction {
    /// The one value that the column can have, if there is only one and it is not null.
    pub fn only_value(&self) -> Option<&Scalar> {
        match &self.kind {
            Kind::Equal(choices @ Choices::Values(values)) if choices.is_single() => values.first(),
            _ => None,
        }
    }
}

/// Reads conditions for a scan, which writes `slots`.
pub(super) struct Analysis<'a> {
    pub slots: &'a Range<Slot>,
    pub subqueries: &'a [Subquery],
}

impl Analysis<'_> {
    pub fn restrictions(&self, conditions: &[Scalar]) -> Vec<Restriction> {
        let restriction = |(position, condition)| {
            let (column, kind) = self.restriction(condition)?;
            let condition = (!matches!(kind, Kind::Prefix(_))).then_some(position);
            Some(Restriction { column, kind, condition })
        };
        conditions.iter().enumerate().filter_map(restriction).collect()
    }

    /// If `condition` is an `OR`, what each of its alternatives says.
    pub fn alternatives(&self, condition: &Scalar) -> Option<Vec<Vec<Restriction>>> {
        matches!(condition, Scalar::Call(Function::Or, _)).then(|| self.expand(condition))?
    }

    fn expand(&self, condition: &Scalar) -> Option<Vec<Vec<Restriction>>> {
        let mut all = Vec::new();
        match condition {
            Scalar::Call(Function::Or, operands) => {
                for operand in operands {
                    all.extend(self.expand(operand)?);
                }
            }
            Scalar::Call(Function::And, operands) => {
                all.push(Vec::new());
                for operand in operands {
                    let own = self.expand(operand)?;
                    if all.len() * own.len() > MAX_ALTERNATIVES {
                        return None;
                    }
                    let with_each = |earlier: &Vec<_>| {
                        Vec::from_iter(own.iter().map(|own| [&earlier[..], own].concat()))
                    };
                    all = all.iter().flat_map(with_each).collect();
                }
            }
            other => {
                let restriction = |(column, kind)| Restriction { column, kind, condition: None };
                all.push(Vec::from_iter(self.restriction(other).map(restriction)));
            }
        }
        (all.len() <= MAX_ALTERNATIVES).then_some(all)
    }

    fn restriction(&self, condition: &Scalar) -> Option<(Slot, Kind)> {
        let one_of = |values: &[Scalar]| Kind::Equal(Choices::Values(values.to_vec()));
        let is = |truth| one_of(&[Scalar::Constant(Value::Boolean(truth))]);
        let (function, args) = match condition {
            Scalar::Slot(_) => return Some((self.column(condition)?, is(true))),
            Scalar::Call(function, args) => (function, &args[..]),
            _ => return None,
        };
        let (column, kind) = match (function, args) {
            (Function::Compare(comparison), [left, right]) => {
                return (self.comparison(left, *comparison, right))
                    .or_else(|| self.comparison(right, comparison.swapped(), left));
            }
            (Function::In, [column, values @ ..]) if values.iter().all(|v| self.is_known(v)) => {
                (column, one_of(values))
            }
            (Function::Like, [column, pattern, _]) if self.is_known(pattern) => {
                (column, Kind::Prefix(pattern.clone()))
            }
            (Function::IsNull, [column]) => (column, Kind::Equal(Choices::Null)),
            (Function::Is(truth), [column]) => (column, is(*truth)),
            (Function::Not, [Scalar::Call(Function::IsNull, column)]) => {
                (&column[0], Kind::NotNull)
            }
            (Function::Not, [column]) => (column, is(false)),
            (Function::Subquery(number), [column]) => match &self.subqueries[*number] {
                Subquery { kind: SubqueryKind::Any(Comparison::Equal, _), .. } => {
                    (column, one_of(&[Scalar::Call(Function::Items(*number), Vec::new())]))
                }
                _ => return None,
            },
            _ => return None,
        };
        Some((self.column(column)?, kind))
    }

    fn comparison(
        &self,
        column: &Scalar,
        comparison: Comparison,
        value: &Scalar,
    ) -> Option<(Slot, Kind)> {
        let column = self.column(column).filter(|_| self.is_known(value))?;
        let bound = |is_inclusive| Bound { value: value.clone(), is_inclusive };
        let kind = match comparison {
            Comparison::Equal => Kind::Equal(Choices::Values(vec![value.clone()])),
            Comparison::Less => Kind::Below(bound(false)),
            Comparison::LessOrEqual => Kind::Below(bound(true)),
            Comparison::Greater => Kind::Above(bound(false)),
            Comparison::GreaterOrEqual => Kind::Above(bound(true)),
            Comparison::NotEqual => return None,
        };
        Some((column, kind))
    }

    fn column(&self, scalar: &Scalar) -> Option<Slot> {
        match scalar {
            Scalar::Slot(slot) if self.slots.contains(slot) => Some(*slot),
            _ => None,
        }
    }

    /// Whether `value` can be computed before the scan starts.
    fn is_known(&self, value: &Scalar) -> bool {
        !value.reads(self.slots)
    }
}

/// The narrowest probe that `restrictions` give an index on `columns`, and the restrictions that it
/// has. A column that the query cannot name has no slot.
pub(super) fn probe_of<'r>(
    columns: &[Option<Slot>],
    restrictions: impl Iterator<Item = &'r Restriction> + Clone,
) -> (Probe, Vec<&'r Restriction>) {
    let (mut probe, mut used) = (Probe::default(), Vec::new());
    for column in columns {
        let own = || restrictions.clone().filter(|r| Some(r.column) == *column);
        let choices = own().filter_map(|restriction| match &restriction.kind {
            Kind::Equal(choices) => Some((restriction, choices)),
            _ => None,
        });
        if let Some((restriction, choices)) = choices.min_by_key(|(_, c)| !c.is_single()) {
            probe.equal.push(choices.clone());
            used.push(restriction);
            continue;
        }
        let (mut low, mut high, mut prefix, mut not_null) = (None, None, None, None);
        for restriction in own() {
            match &restriction.kind {
                Kind::Above(bound) => low = low.or(Some((restriction, bound.clone()))),
                Kind::Below(bound) => high = high.or(Some((restriction, bound.clone()))),
                Kind::Prefix(pattern) => prefix = Some((restriction, pattern.clone())),
                Kind::NotNull => not_null = Some(restriction),
                Kind::Equal(_) => {}
            }
        }
        let ((above, low), (below, high)) = (low.unzip(), high.unzip());
        if let Some((restriction, pattern)) = prefix {
            probe.next = Extent::Prefix(pattern);
            used.push(restriction);
        } else if low.is_some() || high.is_some() {
            probe.next = Extent::Between(low, high);
            used.extend(above.into_iter().chain(below));
        } else if not_null.is_some() {
            probe.next = Extent::NotNull;
        }
        // Neither a prefix nor a bound lets a null through.
        used.extend(not_null);
        break;
    }
    (probe, used)
}
