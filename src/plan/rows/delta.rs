//! Plans that give how a query's rows change when some rows of its tables do.
//!
//! A change is a row with a *weight*: +1 if it comes, and -1 if it goes. Filters, expressions and
//! unions pass changes on as they do rows. A join looks up the partners of each changed row:
//!
//! ```text
//! change(L JOIN R)  =  change(L) JOIN old R  +  new L JOIN change(R)
//! ```
//!
//! Each such lookup is an ordinary operator that goes by a key or an index. Nothing is estimated,
//! so a plan says which indexes it needs before the tables have any rows.

use std::ops::Range;
use std::sync::Arc;

use super::declined::{Attempt, Declined};
use super::operator::{JoinKind, Operator, Scan, Step};
use super::path::{Choices, Path, Probe};
use super::row_plan::RowPlan;
use super::scalar::{Comparison, Function, Scalar, Slot};
use crate::catalog::Table;
use crate::catalog::key::KeyKind;
use crate::value::FieldId;

pub(crate) struct DeltaPlan {
    /// The query as it was written, for its tables, outputs and kernels.
    pub query: RowPlan,
    pub root: Delta,
    /// The indexes that the lookups use, and that their tables do not declare.
    pub missing_indexes: Vec<(Arc<Table>, Vec<FieldId>)>,
}

pub(crate) enum Delta {
    Scan(Scan),
    Filter(Box<Delta>, Vec<Scalar>),
    Compute(Box<Delta>, Vec<(Slot, Scalar)>),
    Join(Box<DeltaJoin>),
    /// Rows that never change are a union of nothing.
    Union(Vec<Delta>),
}

pub(crate) struct DeltaJoin {
    /// Whether a left row without a partner is kept, with nulls.
    pub keeps_left: bool,
    pub left: JoinSide,
    pub right: JoinSide,
}

pub(crate) struct JoinSide {
    pub slots: Range<Slot>,
    /// Those of them within the branches of unions. Most hold what some earlier row has left there.
    pub branch_slots: Vec<Range<Slot>>,
    pub changes: Delta,
    /// The rows of the other side that match the row at hand.
    pub partners: Operator,
}

/// Slots, each with the value that it must have.
type Wanted = Vec<(Slot, Scalar)>;

struct DeltaPlanner<'a> {
    query: &'a RowPlan,
    missing_indexes: Vec<(Arc<Table>, Vec<FieldId>)>,
}

impl DeltaPlan {
    /// `query` has only scans, values, filters, expressions, unions, and joins on equalities.
    pub(super) fn new(query: RowPlan) -> Attempt<Self> {
        let mut planner = DeltaPlanner { query: &query, missing_indexes: Vec::new() };
        let root = planner.changes(&query.root)?;
        let missing_indexes = planner.missing_indexes;
        Ok(Self { query, root, missing_indexes })
    }
}

impl DeltaPlanner<'_> {
    fn changes(&mut self, operator: &Operator) -> Attempt<Delta> {
        Ok(match &operator.step {
            Step::Scan(scan) => Delta::Scan(Scan::clone(scan)),
            Step::Values(_) => Delta::Union(Vec::new()),
            Step::Filter(input, tests) => Delta::Filter(self.changes(input)?.into(), tests.clone()),
            Step::Compute(input, values) => {
                Delta::Compute(self.changes(input)?.into(), values.clone())
            }
            Step::Union(inputs) => Delta::Union(
                inputs.iter().map(|input| self.changes(input)).collect::<Attempt<_>>()?,
            ),
            Step::Join(kind, left, matching) => {
                let (right, conditions) = unfiltered(matching)?;
                let mut side = |own: &Operator, other: &Operator| {
                    Attempt::Ok(JoinSide {
                        slots: own.slots.clone(),
                        branch_slots: branch_slots(own),
                        changes: self.changes(own)?,
                        partners: self.partners(other, conditions)?,
                    })
                };
                let (left, right) = (side(left, right)?, side(right, left)?);
                Delta::Join(Box::new(DeltaJoin {
                    keeps_left: *kind == JoinKind::Left,
                    left,
                    right,
                }))
            }
            _ => return Err(Declined::Unsupported),
        })
    }

    /// The rows of one side of a join that meet its `conditions`, given a row of the other side.
    fn partners(&mut self, side: &Operator, conditions: &[Scalar]) -> Attempt<Operator> {
        let mut wanted = Wanted::new();
        for condition in conditions {
            let Scalar::Call(Function::Compare(Comparison::Equal), args) = condition else {
                continue;
            };
            for (column, value) in [(&args[0], &args[1]), (&args[1], &args[0])] {
                if let Scalar::Slot(slot) = column
                    && side.slots.contains(slot)
                    && value.reads_any_slot()
                    && !value.reads(&side.slots)
                {
                    wanted.push((*slot, value.clone()));
                }
            }
        }
        Ok(self.seek(side, wanted)?.filtered(conditions.to_vec()))
    }

    /// Rows of `operator`, among which are all that have the `wanted` values.
    fn seek(&mut self, operator: &Operator, mut wanted: Wanted) -> Attempt<Operator> {
        let step = match &operator.step {
            Step::Scan(scan) => {
                let paths = vec![self.path(scan, &wanted)?];
                Step::Scan(Box::new(Scan { paths, ..Scan::clone(scan) }))
            }
            Step::Values(_) => operator.step.clone(),
            Step::Filter(input, tests) => {
                Step::Filter(self.seek(input, wanted)?.into(), tests.clone())
            }
            Step::Compute(input, values) => {
                for (slot, _) in &mut wanted {
                    if let Some((_, Scalar::Slot(copied))) = values.iter().find(|v| v.0 == *slot) {
                        *slot = *copied;
                    }
                }
                Step::Compute(self.seek(input, wanted)?.into(), values.clone())
            }
            Step::Union(inputs) => {
                let inputs = inputs.iter().map(|input| self.seek(input, wanted.clone()));
                Step::Union(inputs.collect::<Attempt<_>>()?)
            }
            Step::Join(kind, left, matching) => {
                let (right, conditions) = unfiltered(matching)?;
                // A wanted value is never null, so a row that has one on the right has a partner.
                let (kind, first, second) = match wanted.iter().any(|(slot, _)| stores(left, *slot))
                {
                    true => (*kind, &**left, right),
                    false => (JoinKind::Inner, right, &**left),
                };
                let first = self.seek(first, wanted)?;
                Step::Join(kind, first.into(), self.partners(second, conditions)?.into())
            }
            _ => return Err(Declined::Unsupported),
        };
        Ok(Operator { slots: operator.slots.clone(), step })
    }

    /// The key or the index that leads to the `wanted` values of those slots that `scan` has.
    fn path(&mut self, scan: &Scan, wanted: &Wanted) -> Attempt<Path> {
        let table = &self.query.tables[scan.table].0;
        let key = table.schema.key_ids();
        let columns = scan.slots.iter().copied().zip(scan.columns.iter().map(|column| column.id));
        let columns: Vec<_> = columns.chain(scan.key_slot.map(|slot| (slot, key[0]))).collect();
        let value_of = |id: FieldId| {
            wanted.iter().find(|(slot, _)| columns.contains(&(*slot, id))).map(|(_, value)| value)
        };
        let mut given: Vec<_> = columns.iter().map(|(_, id)| *id).collect();
        given.retain(|id| value_of(*id).is_some());
        given.sort_unstable();
        if given.is_empty() {
            return Err(Declined::Unsupported);
        }
        let leading = |ids: &[FieldId]| ids.iter().take_while(|id| given.contains(id)).count();
        let (kind, ids) = if [key.len(), given.len()].contains(&leading(&key)) {
            (KeyKind::Primary, &key[..])
        } else if let Some(ids) = table.declared_indexes().find(|ids| leading(ids) == given.len()) {
            (KeyKind::Entry, ids)
        } else {
            self.missing_indexes.push((table.clone(), given.clone()));
            (KeyKind::Entry, &given[..])
        };
        let equal = ids.iter().map_while(|id| Some(Choices::Values(vec![value_of(*id)?.clone()])));
        let probes = vec![Probe { equal: equal.collect(), ..Probe::default() }];
        Ok(Path { kind, columns: table.fields(ids)?, is_unique: kind == KeyKind::Primary, probes })
    }
}

fn branch_slots(operator: &Operator) -> Vec<Range<Slot>> {
    match &operator.step {
        Step::Union(inputs) => inputs.iter().map(|input| input.slots.clone()).collect(),
        _ => operator.inputs().into_iter().flat_map(branch_slots).collect(),
    }
}

/// The right side of a join, and the join's conditions.
fn unfiltered(matching: &Operator) -> Attempt<(&Operator, &[Scalar])> {
    match &matching.step {
        Step::Filter(right, conditions) => Ok((right, conditions)),
        _ => Err(Declined::Unsupported),
    }
}

/// Whether `operator` takes `slot` from a table or from constant rows, and does not compute it.
fn stores(operator: &Operator, slot: Slot) -> bool {
    match &operator.step {
        Step::Scan(_) | Step::Values(_) => operator.slots.contains(&slot),
        Step::Compute(input, values) => match values.iter().find(|value| value.0 == slot) {
            Some((_, Scalar::Slot(copied))) => stores(input, *copied),
            _ => stores(input, slot),
        },
        Step::Union(inputs) => inputs.iter().all(|input| stores(input, slot)),
        _ => operator.inputs().into_iter().any(|input| stores(input, slot)),
    }
}
