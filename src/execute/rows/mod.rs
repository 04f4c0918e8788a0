//! The row executor: runs a [`RowPlan`] on the caller's thread, over cursors.
//!
//! Rows are pushed. An operator writes a row's values into its slots and calls the *sink* that it
//! was given, which is the work of the operators above it. The sink can tell it to stop, which is
//! how a `LIMIT` ends a scan.
//!
//! A run counts its work, and gives up once the batch executor would have been quicker. It returns
//! all of its rows at once, so that nobody has seen any by then.

/// Returns from the function if the sink wants no more rows.
macro_rules! emit {
    ($flow:expr) => {
        if $flow?.is_break() {
            return $crate::execute::rows::ENOUGH;
        }
    };
}

mod aggregate;
pub(crate) mod delta;
mod evaluate;
mod operators;
mod scan;
mod subquery;

use std::ops::ControlFlow;
use std::rc::Rc;

use smallvec::SmallVec;

use self::subquery::Outcome;
use crate::catalog::Table;
use crate::catalog::row::size_of_value;
use crate::interrupt::Interrupter;
use crate::plan::rows::{Attempt, Declined, Output, RowPlan};
use crate::table::LayerStack;
use crate::txn::Reader;
use crate::value::Value;

/// Rows are held all at once, so more bytes than this are left to the batch executor, which streams.
const MAX_BYTES: usize = 16 << 20;
/// The units of work between two looks at whether the statement was cancelled.
const WORK_PER_CHECK: u64 = 256;
/// What is added to the budget for each row that the statement supplies.
const WORK_PER_SUPPLIED_ROW: u64 = 256;

/// What one run of a plan is given.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub reader: &'a Reader,
    pub params: &'a [Value],
    pub supplied: &'a [Vec<Value>],
    pub interrupter: &'a Interrupter,
}

/// Whether more rows are wanted.
type Flow = ControlFlow<()>;
const MORE: Attempt<Flow> = Ok(ControlFlow::Continue(()));
const ENOUGH: Attempt<Flow> = Ok(ControlFlow::Break(()));

type Sink<'s, 'a> = &'s mut dyn FnMut(&mut Run<'a>) -> Attempt<Flow>;

struct Run<'a> {
    plan: &'a RowPlan,
    inputs: Inputs<'a>,
    /// The rows of each of the plan's tables that is not sharded.
    stacks: &'a [LayerStack],
    slots: Vec<Value>,
    derived: Vec<Value>,
    /// The outcome of each subquery that runs only once, if it has run.
    outcomes: Vec<Option<Rc<Outcome>>>,
    work: u64,
    next_check: u64,
    budget: u64,
    bytes: usize,
}

/// The rows of `plan`. A `NUMERIC` in them has its padding zeros.
pub(crate) fn run(plan: &RowPlan, inputs: Inputs<'_>) -> Attempt<Vec<Vec<Value>>> {
    let stack = |table: &Table| match table.sharding {
        None => inputs.reader.stack(table),
        Some(_) => LayerStack::default(),
    };
    let stacks: SmallVec<[_; 2]> = plan.tables.iter().map(|(table, _)| stack(table)).collect();
    let budget = plan.budget.saturating_add(inputs.supplied.len() as u64 * WORK_PER_SUPPLIED_ROW);
    let mut run = Run::start(plan, inputs, &stacks, budget)?;
    let mut rows = Vec::new();
    run.all_rows(&plan.root, &mut |run| {
        let mut take = |output: &Output| match output.can_move {
            true => std::mem::take(&mut run.slots[output.slot]),
            false => run.slots[output.slot].clone(),
        };
        let row: Vec<_> = plan.outputs.iter().map(&mut take).collect();
        run.hold(&row)?;
        rows.push(row);
        MORE
    })?;
    Ok(rows)
}

impl<'a> Run<'a> {
    #[inline]
    fn start(
        plan: &'a RowPlan,
        inputs: Inputs<'a>,
        stacks: &'a [LayerStack],
        budget: u64,
    ) -> Attempt<Self> {
        let mut run = Self {
            plan,
            inputs,
            stacks,
            slots: vec![Value::Null; plan.slot_names.len()],
            derived: Vec::with_capacity(plan.derived.len()),
            outcomes: vec![None; plan.subqueries.len()],
            work: 0,
            next_check: WORK_PER_CHECK,
            budget,
            bytes: 0,
        };
        for scalar in &plan.derived {
            let value = run.value(scalar)?;
            run.derived.push(value);
        }
        Ok(run)
    }

    #[inline]
    fn spend(&mut self, work: u32) -> Attempt<()> {
        self.work += u64::from(work);
        if self.work < self.next_check {
            return Ok(());
        }
        self.next_check = self.work + WORK_PER_CHECK;
        self.inputs.interrupter.check()?;
        if self.work > self.budget { Err(Declined::TooLarge) } else { Ok(()) }
    }

    /// Counts `values` as kept in memory until the run ends.
    fn hold(&mut self, values: &[Value]) -> Attempt<()> {
        self.bytes += values.iter().map(size_of_value).sum::<usize>();
        let is_bounded = self.budget < u64::MAX;
        if self.bytes > MAX_BYTES && is_bounded { Err(Declined::TooLarge) } else { Ok(()) }
    }
}
