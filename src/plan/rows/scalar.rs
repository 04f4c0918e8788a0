//! Expressions that are evaluated for one row at a time.

use std::cmp::Ordering;
use std::ops::Range;

use crate::error::Result;
use crate::functions::arithmetic::Operator;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Type, Value};

/// The position of a column's value among those that a running plan holds.
pub(crate) type Slot = usize;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Scalar {
    Constant(Value),
    Parameter(usize),
    /// One of the values that each run first derives from its parameters and from the clock.
    Derived(usize),
    Slot(Slot),
    Call(Function, Vec<Scalar>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Function {
    Compare(Comparison),
    IsDistinct,
    IsNull,
    /// `IS TRUE` or `IS FALSE`.
    Is(bool),
    Not,
    And,
    Or,
    /// Whether the first argument equals one of the others.
    In,
    /// Its arguments are the text, the pattern, and the kernel for any pattern but `prefix%`.
    Like,
    /// Its arguments are each condition with its result, and then the result of `ELSE`.
    Case,
    Coalesce,
    Cast {
        from: Type,
        to: Type,
    },
    /// The exact number that a text spells, with as many places as it has.
    ParseNumber,
    /// With the type of its result.
    Arithmetic(Operator, Type),
    /// One of the plan's kernels, which serve for every function that is not listed here.
    Kernel(usize),
    /// One of the plan's subqueries. Its operand, if it has one, comes first. The other arguments
    /// are the slots of outer queries that it reads.
    Subquery(usize),
    /// The values that one of the plan's subqueries gives, as a list.
    Items(usize),
    /// `matches` and `bm25`. Only a ranked search can evaluate them.
    Matches,
    Score,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }

    /// The comparison that says the same with its operands swapped.
    pub fn swapped(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

impl Scalar {
    pub fn not(self) -> Self {
        Self::Call(Function::Not, vec![self])
    }

    /// The condition that it is not null.
    pub fn not_null(self) -> Self {
        Self::Call(Function::IsNull, vec![self]).not()
    }

    /// Calls `visit` with it and with each of its parts.
    pub fn visit(&self, visit: &mut impl FnMut(&Self)) {
        visit(self);
        if let Self::Call(_, args) = self {
            args.iter().for_each(|arg| arg.visit(visit));
        }
    }

    /// Whether `test` holds for it or for one of its parts.
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || matches!(self, Self::Call(_, args) if args.iter().any(|a| a.contains(test)))
    }

    pub fn reads(&self, slots: &Range<Slot>) -> bool {
        self.contains(&|part| matches!(part, Self::Slot(slot) if slots.contains(slot)))
    }

    pub fn reads_any_slot(&self) -> bool {
        self.reads(&(0..Slot::MAX))
    }

    pub fn may_fail(&self) -> bool {
        use Function::{Arithmetic, Cast, Kernel, Subquery};
        self.contains(&|part| {
            matches!(part, Self::Call(Arithmetic(..) | Cast { .. } | Kernel(_) | Subquery(_), _))
        })
    }

    /// Whether it is a condition that cannot be true if all of `slots` are null.
    pub fn rejects_nulls(&self, slots: &Range<Slot>) -> bool {
        let is_one = |operand: &Self| matches!(operand, Self::Slot(slot) if slots.contains(slot));
        let Self::Call(function, args) = self else { return is_one(self) };
        match (function, &args[..]) {
            (Function::Compare(_), _) => args.iter().any(is_one),
            (Function::In | Function::Like | Function::Is(_), [first, ..]) => is_one(first),
            (Function::Not, [Self::Call(Function::IsNull, operand)]) => is_one(&operand[0]),
            (Function::And, _) => args.iter().any(|arg| arg.rejects_nulls(slots)),
            (Function::Or, _) => args.iter().all(|arg| arg.rejects_nulls(slots)),
            _ => false,
        }
    }

    pub fn has_subquery(&self) -> bool {
        self.contains(&|part| matches!(part, Self::Call(Function::Subquery(_), _)))
    }

    /// Reads slot `new` wherever it read `old`. It must have no subquery.
    pub fn replace_slot(&mut self, old: Slot, new: Slot) {
        match self {
            Self::Slot(slot) if *slot == old => *slot = new,
            Self::Call(_, args) => args.iter_mut().for_each(|arg| arg.replace_slot(old, new)),
            _ => {}
        }
    }

    /// The operands of a chain of `AND` or `OR`.
    pub fn split(self, joiner: &Function) -> Vec<Self> {
        match self {
            Self::Call(function, args) if function == *joiner => {
                args.into_iter().flat_map(|arg| arg.split(joiner)).collect()
            }
            other => vec![other],
        }
    }
}

/// `CAST(value AS to)`, for a value that has the type `from`.
pub(crate) fn cast(mut value: Value, from: &Type, to: &Type) -> Result<Value> {
    value.unpad(from);
    cast_value(value, to, Cast::Explicit)
}

/// What every text that matches a `LIKE` pattern starts with, and the rest of the pattern.
pub(crate) fn split_pattern(pattern: &str) -> (&str, &str) {
    pattern.split_at(pattern.find(['%', '_', '\\']).unwrap_or(pattern.len()))
}
