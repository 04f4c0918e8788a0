//! Running each operator of a plan.

use std::cmp::Ordering;

use super::{ENOUGH, Flow, MORE, Run, Sink};
use crate::plan::rows::operator::{JoinKind, Operator, SortKey, Step};
use crate::plan::rows::scalar::{Scalar, Slot};
use crate::plan::rows::{Attempt, Declined, cost};
use crate::value::{Value, order};

impl<'a> Run<'a> {
    /// Gives the rows of `operator` to `sink`, until that has had enough.
    pub(super) fn all_rows(&mut self, operator: &'a Operator, sink: Sink<'_, 'a>) -> Attempt<()> {
        self.rows(operator, sink).map(drop)
    }

    /// The same, and says whether the sink wants more.
    pub(super) fn rows(&mut self, operator: &'a Operator, sink: Sink<'_, 'a>) -> Attempt<Flow> {
        match &operator.step {
            Step::Scan(scan) => self.scan(scan, 0, sink),
            Step::RankedSearch(search) => self.ranked_search(search, sink),
            Step::Filter(input, conditions) => self.rows(input, &mut |run| {
                for condition in conditions {
                    if run.test(condition)? != Some(true) {
                        return MORE;
                    }
                }
                sink(run)
            }),
            Step::Compute(input, values) => self.rows(input, &mut |run| {
                for (slot, value) in values {
                    run.slots[*slot] = run.value(value)?;
                }
                sink(run)
            }),
            Step::Join(kind, outer, inner) => {
                self.rows(outer, &mut |run| run.join_row(*kind, inner, sink))
            }
            Step::Aggregate(input, keys, calls) => self.aggregate(input, keys, calls, sink),
            Step::Sort { input, keys, carried } => self.sort(input, keys, carried, sink),
            Step::Limit { input, skip, fetch } => self.limit(input, skip, fetch, sink),
            Step::Union(inputs) => {
                for input in inputs {
                    emit!(self.rows(input, sink));
                }
                MORE
            }
            Step::Values(rows) => {
                for row in rows {
                    self.spend(cost::ROW)?;
                    for (slot, cell) in operator.slots.clone().zip(row) {
                        self.slots[slot] = self.value(cell)?;
                    }
                    emit!(sink(self));
                }
                MORE
            }
            Step::Supplied => {
                for (position, row) in (0..).zip(self.inputs.supplied) {
                    self.spend(cost::ROW)?;
                    self.slots[operator.slots.start..][..row.len()].clone_from_slice(row);
                    self.slots[operator.slots.start + row.len()] = Value::Integer(position);
                    emit!(sink(self));
                }
                MORE
            }
        }
    }

    /// Joins the outer row at hand with `inner`.
    fn join_row(
        &mut self,
        kind: JoinKind,
        inner: &'a Operator,
        sink: Sink<'_, 'a>,
    ) -> Attempt<Flow> {
        match kind {
            JoinKind::Inner => self.rows(inner, sink),
            JoinKind::Left => {
                let mut is_matched = false;
                let flow = self.rows(inner, &mut |run| {
                    is_matched = true;
                    sink(run)
                })?;
                if is_matched {
                    return Ok(flow);
                }
                self.slots[inner.slots.clone()].fill(Value::Null);
                sink(self)
            }
            JoinKind::Semi | JoinKind::Anti => {
                if self.has_rows(inner)? == (kind == JoinKind::Semi) { sink(self) } else { MORE }
            }
        }
    }

    pub(super) fn has_rows(&mut self, operator: &'a Operator) -> Attempt<bool> {
        Ok(self.rows(operator, &mut |_| ENOUGH)?.is_break())
    }

    fn limit(
        &mut self,
        input: &'a Operator,
        skip: &'a Scalar,
        fetch: &'a Scalar,
        sink: Sink<'_, 'a>,
    ) -> Attempt<Flow> {
        let mut to_skip = self.row_count(skip)?.unwrap_or(0);
        let mut to_fetch = self.row_count(fetch)?.unwrap_or(usize::MAX);
        let mut flow = Flow::Continue(());
        if to_fetch == 0 {
            return MORE;
        }
        // A scan skips rows itself, and so need not read their columns.
        let scan = if let Step::Scan(scan) = &input.step {
            Some((scan, std::mem::take(&mut to_skip)))
        } else {
            None
        };
        let mut take = |run: &mut Self| {
            if to_skip > 0 {
                to_skip -= 1;
                return MORE;
            }
            to_fetch -= 1;
            flow = sink(run)?;
            if to_fetch == 0 { ENOUGH } else { Ok(flow) }
        };
        match scan {
            Some((scan, offset)) => self.scan(scan, offset, &mut take).map(drop)?,
            None => self.all_rows(input, &mut take)?,
        }
        Ok(flow)
    }

    /// A negative count is left to the batch executor, which reports it.
    pub(super) fn row_count(&mut self, count: &'a Scalar) -> Attempt<Option<usize>> {
        match self.value(count)? {
            Value::Null => Ok(None),
            Value::Integer(count @ 0..) => Ok(Some(usize::try_from(count).unwrap_or(usize::MAX))),
            _ => Err(Declined::Unsupported),
        }
    }

    fn sort(
        &mut self,
        input: &'a Operator,
        keys: &[SortKey],
        carried: &[Slot],
        sink: Sink<'_, 'a>,
    ) -> Attempt<Flow> {
        // The rows lie end to end. Each has a value for each carried slot, and those include the keys.
        let (mut cells, held_before) = (Vec::new(), self.bytes);
        self.all_rows(input, &mut |run| {
            let start = cells.len();
            cells.extend(carried.iter().map(|&slot| run.slots[slot].clone()));
            run.hold(&cells[start..])?;
            run.spend(cost::ROW)?;
            MORE
        })?;
        self.bytes = held_before;
        let offset = |key: &SortKey| carried.partition_point(|&slot| slot < key.slot);
        let keys: Vec<_> = keys.iter().map(|key| (offset(key), key)).collect();
        let mut starts: Vec<usize> = (0..cells.len()).step_by(carried.len()).collect();
        starts.sort_by(|&a, &b| {
            let mut orders =
                keys.iter().map(|(i, key)| order_by(key, &cells[a + i], &cells[b + i]));
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
        for start in starts {
            for (&slot, cell) in carried.iter().zip(&mut cells[start..]) {
                self.slots[slot] = std::mem::take(cell);
            }
            emit!(sink(self));
        }
        MORE
    }
}

fn order_by(key: &SortKey, a: &Value, b: &Value) -> Ordering {
    match order::compare(a, b) {
        Some(order) if key.is_descending => order.reverse(),
        Some(order) => order,
        None if key.nulls_first => b.is_null().cmp(&a.is_null()),
        None => a.is_null().cmp(&b.is_null()),
    }
}
