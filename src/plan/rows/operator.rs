//! The operators of a row plan.

use std::ops::Range;

use super::path::Path;
use super::scalar::{Scalar, Slot};
use crate::catalog::SearchIndex;
use crate::table::Direction;
use crate::value::{Field, Type};

#[derive(Clone, Debug)]
pub(crate) struct Operator {
    /// The slots that it, or an operator beneath it, may write.
    pub slots: Range<Slot>,
    pub step: Step,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// Each row has a value for each of the operator's slots.
    Values(Vec<Vec<Scalar>>),
    /// The rows that the statement supplies to this run.
    Supplied,
    Scan(Box<Scan>),
    RankedSearch(Box<RankedSearch>),
    /// Keeps the rows for which all conditions hold.
    Filter(Box<Operator>, Vec<Scalar>),
    Compute(Box<Operator>, Vec<(Slot, Scalar)>),
    /// Runs the second operator for each row of the first. The join's condition is in the second.
    Join(JoinKind, Box<Operator>, Box<Operator>),
    /// Groups by some slots, and leaves each group's values in those same slots.
    Aggregate(Box<Operator>, Vec<Slot>, Vec<AggregateCall>),
    Sort {
        input: Box<Operator>,
        keys: Vec<SortKey>,
        /// The slots that are saved for each row, and restored in the new order.
        carried: Vec<Slot>,
    },
    /// A count that is null does not apply.
    Limit {
        input: Box<Operator>,
        skip: Scalar,
        fetch: Scalar,
    },
    /// The rows of each input in turn. All of them write the same slots last.
    Union(Vec<Operator>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Semi,
    Anti,
}

#[derive(Clone, Debug)]
pub(crate) struct Scan {
    /// Which of the plan's tables it reads.
    pub table: usize,
    /// The columns that it reads, and the slot for each.
    pub columns: Vec<Field>,
    pub slots: Vec<Slot>,
    /// The slot for a key of one integer, which is taken from the encoded key and not from its column.
    pub key_slot: Option<Slot>,
    /// If there are several, a row that two of them lead to is given once.
    pub paths: Vec<Path>,
    /// If `paths` lead to every row, others that lead to all that the conditions allow, if there are
    /// any. A read set notes those instead, so that conflicts do not depend on the plan.
    pub narrower: Vec<Path>,
    /// Whether a sort and a limit above it are expected to discard most of its rows.
    pub is_mostly_discarded: bool,
    pub direction: Direction,
    /// For a sharded table, the value of each column that decides a row's shard.
    pub shard: Vec<(Field, Scalar)>,
}

/// The rows that match a text query best, best first, found through a full-text index.
#[derive(Clone, Debug)]
pub(crate) struct RankedSearch {
    pub scan: Scan,
    pub index: SearchIndex,
    /// What each call in the query searches for. All must turn out to be the same.
    pub queries: Vec<Scalar>,
    pub count: Scalar,
    pub scores: Vec<Slot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SortKey {
    pub slot: Slot,
    pub is_descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct AggregateCall {
    pub function: AggregateFunction,
    pub argument: Scalar,
    pub is_distinct: bool,
    pub filter: Option<Scalar>,
    pub result: Slot,
    pub ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AggregateFunction {
    Count,
    Sum,
    Avg,
    Min,
    Max,
}

impl Scan {
    pub fn slot_of(&self, field: &Field) -> Option<Slot> {
        self.columns.iter().position(|column| column.id == field.id).map(|i| self.slots[i])
    }
}

impl Operator {
    pub fn inputs(&self) -> Vec<&Self> {
        match &self.step {
            Step::Values(_) | Step::Supplied | Step::Scan(_) | Step::RankedSearch(_) => Vec::new(),
            Step::Filter(input, _)
            | Step::Compute(input, _)
            | Step::Aggregate(input, ..)
            | Step::Sort { input, .. }
            | Step::Limit { input, .. } => vec![input],
            Step::Join(_, outer, inner) => vec![outer, inner],
            Step::Union(inputs) => inputs.iter().collect(),
        }
    }

    pub fn inputs_mut(&mut self) -> Vec<&mut Self> {
        match &mut self.step {
            Step::Values(_) | Step::Supplied | Step::Scan(_) | Step::RankedSearch(_) => Vec::new(),
            Step::Filter(input, _)
            | Step::Compute(input, _)
            | Step::Aggregate(input, ..)
            | Step::Sort { input, .. }
            | Step::Limit { input, .. } => vec![input],
            Step::Join(_, outer, inner) => vec![outer, inner],
            Step::Union(inputs) => inputs.iter_mut().collect(),
        }
    }

    /// Calls `visit` with each expression that it, or an operator beneath it, evaluates.
    pub fn visit_scalars(&self, visit: &mut impl FnMut(&Scalar)) {
        match &self.step {
            Step::Supplied | Step::Join(..) | Step::Union(_) => {}
            Step::Values(rows) => rows.iter().flatten().for_each(&mut *visit),
            Step::Scan(scan) => {
                scan.paths.iter().chain(&scan.narrower).for_each(|path| path.visit_scalars(visit));
                scan.shard.iter().for_each(|(_, value)| visit(value));
            }
            Step::RankedSearch(search) => {
                search.queries.iter().chain([&search.count]).for_each(&mut *visit);
            }
            Step::Filter(_, conditions) => conditions.iter().for_each(&mut *visit),
            Step::Compute(_, values) => values.iter().for_each(|(_, value)| visit(value)),
            Step::Aggregate(_, keys, calls) => {
                keys.iter().for_each(|&key| visit(&Scalar::Slot(key)));
                for call in calls {
                    call.filter.iter().chain([&call.argument]).for_each(&mut *visit);
                }
            }
            Step::Sort { keys, .. } => keys.iter().for_each(|key| visit(&Scalar::Slot(key.slot))),
            Step::Limit { skip, fetch, .. } => [skip, fetch].into_iter().for_each(&mut *visit),
        }
        self.inputs().into_iter().for_each(|input| input.visit_scalars(visit));
    }

    /// The scan that it is, or that it only filters.
    pub fn as_scan(&mut self) -> Option<&mut Scan> {
        match &mut self.step {
            Step::Scan(scan) => Some(scan),
            Step::Filter(input, _) => input.as_scan(),
            _ => None,
        }
    }

    /// The rows of it for which `conditions` hold.
    pub fn filtered(self, conditions: Vec<Scalar>) -> Self {
        if conditions.is_empty() {
            return self;
        }
        Self { slots: self.slots.clone(), step: Step::Filter(Box::new(self), conditions) }
    }
}
