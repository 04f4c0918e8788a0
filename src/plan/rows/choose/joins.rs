//! The order of nested loops.
//!
//! A group of inner joins is taken apart into its inputs and its conditions. Each input is tried as
//! the outermost, and then the cheapest of the others is added until all are joined. A condition
//! goes to the input with which the last of its columns arrives.

use super::{Chooser, Costed, Goal};
use crate::plan::rows::declined::{Attempt, Declined};
use crate::plan::rows::operator::{JoinKind, Operator, Step};
use crate::plan::rows::row_plan::cost;
use crate::plan::rows::scalar::{Comparison, Function, Scalar};

const MAX_INPUTS: usize = 10;

impl Chooser<'_> {
    /// A left, semi or anti join, whose sides cannot change places.
    pub(super) fn ordered_join(
        &mut self,
        node: &Operator,
        (kind, outer, inner): (JoinKind, &Operator, &Operator),
        conditions: Vec<Scalar>,
        goal: &Goal,
    ) -> Attempt<Costed> {
        // If the rows that a left join fills with nulls are dropped again, it is an inner join.
        if kind == JoinKind::Left && conditions.iter().any(|c| c.rejects_nulls(&inner.slots)) {
            let step = Step::Join(JoinKind::Inner, outer.clone().into(), inner.clone().into());
            return self.inner_join(
                &Operator { slots: node.slots.clone(), step },
                conditions,
                goal,
            );
        }
        let (late, early) = conditions.into_iter().partition(|c: &Scalar| c.reads(&inner.slots));
        let outer = self.plan_towards(outer, early, goal, goal.is_within(&outer.slots))?;
        let inner_goal = if kind == JoinKind::Left { Goal::default() } else { Goal::first_row() };
        let mut inner = self.plan(inner, Vec::new(), &inner_goal)?;
        inner.cost = inner.cost_for(&inner_goal);
        inner.rows = if kind == JoinKind::Left { inner.rows.max(1.0) } else { 1.0 };
        Ok(self.filter(nested_loop(node, kind, outer, inner), late))
    }

    pub(super) fn inner_join(
        &mut self,
        node: &Operator,
        mut conditions: Vec<Scalar>,
        goal: &Goal,
    ) -> Attempt<Costed> {
        let mut inputs = Vec::new();
        flatten(node, &mut inputs, &mut conditions);
        if inputs.len() > MAX_INPUTS {
            return Err(Declined::Unsupported);
        }
        // Unless it may seek a range for each outer row, a costly plan is of no use.
        let mut may_seek_ranges = conditions.iter().any(is_inequality_of_columns);
        node.visit_scalars(&mut |scalar| may_seek_ranges |= is_inequality_of_columns(scalar));
        let cost_limit = if may_seek_ranges { f64::MAX } else { cost::MAX_BATCH_SCAN.into() };
        let mut best: Option<Costed> = None;
        for first in 0..inputs.len() {
            let most = best.as_ref().map_or(cost_limit, |best| best.cost_for(goal));
            let search = Search { waiting: inputs.clone(), conditions: conditions.clone() };
            if let Some(joined) = self.join_from(node, first, search, goal, most)? {
                best = Some(joined);
            }
        }
        best.ok_or(Declined::TooLarge)
    }

    /// The joins that start with input `first`, if they cost less than `most`.
    fn join_from(
        &mut self,
        node: &Operator,
        first: usize,
        mut search: Search<'_>,
        goal: &Goal,
        most: f64,
    ) -> Attempt<Option<Costed>> {
        let Some(mut joined) = self.try_next(&search, first, goal)? else { return Ok(None) };
        search.take(first);
        while joined.cost_for(goal) < most {
            let mut cheapest: Option<(usize, Costed)> = None;
            // Each row that an input gives must be looked up in those after it.
            let burden = |input: &Costed| input.cost + input.rows * f64::from(cost::SEEK);
            for next in 0..search.waiting.len() {
                if let Some(input) = self.try_next(&search, next, &Goal::default())?
                    && cheapest.as_ref().is_none_or(|(_, other)| burden(&input) < burden(other))
                {
                    cheapest = Some((next, input));
                }
            }
            let Some((next, input)) = cheapest else {
                return Ok(search.waiting.is_empty().then_some(joined));
            };
            search.take(next);
            joined = nested_loop(node, JoinKind::Inner, joined, input);
        }
        Ok(None)
    }

    /// The plan of waiting input `next`, if it can come before all other waiting inputs.
    fn try_next(
        &mut self,
        search: &Search<'_>,
        next: usize,
        goal: &Goal,
    ) -> Attempt<Option<Costed>> {
        let (input, mut is_lateral) = (search.waiting[next], false);
        input.visit_scalars(&mut |scalar| is_lateral |= !search.is_ready(scalar, next));
        if is_lateral {
            return Ok(None);
        }
        let ready = search.conditions.iter().filter(|c| search.is_ready(c, next)).cloned();
        match self.plan_towards(input, ready.collect(), goal, goal.is_within(&input.slots)) {
            Err(Declined::TooLarge) => Ok(None),
            planned => planned.map(Some),
        }
    }
}

/// The inputs that are not joined yet, and the conditions that are not applied yet.
struct Search<'a> {
    waiting: Vec<&'a Operator>,
    conditions: Vec<Scalar>,
}

impl Search<'_> {
    /// Whether `scalar` can be evaluated once waiting input `next` is joined.
    fn is_ready(&self, scalar: &Scalar, next: usize) -> bool {
        let mut waiting = self.waiting.iter().enumerate();
        waiting.all(|(other, input)| other == next || !scalar.reads(&input.slots))
    }

    fn take(&mut self, next: usize) {
        let conditions = std::mem::take(&mut self.conditions).into_iter();
        self.conditions = conditions.filter(|condition| !self.is_ready(condition, next)).collect();
        self.waiting.remove(next);
    }
}

fn is_inequality_of_columns(condition: &Scalar) -> bool {
    let Scalar::Call(Function::Compare(comparison), operands) = condition else { return false };
    !matches!(comparison, Comparison::Equal | Comparison::NotEqual)
        && operands.iter().all(Scalar::reads_any_slot)
}

fn flatten<'a>(node: &'a Operator, inputs: &mut Vec<&'a Operator>, conditions: &mut Vec<Scalar>) {
    match &node.step {
        Step::Join(JoinKind::Inner, outer, inner) => {
            flatten(outer, inputs, conditions);
            flatten(inner, inputs, conditions);
        }
        Step::Filter(input, own) => {
            conditions.extend_from_slice(own);
            flatten(input, inputs, conditions);
        }
        _ => inputs.push(node),
    }
}

/// The rows keep the order of `outer`.
fn nested_loop(node: &Operator, kind: JoinKind, outer: Costed, inner: Costed) -> Costed {
    let (rows, cost) = (outer.rows * inner.rows, outer.cost + outer.rows * inner.cost);
    let startup = (outer.startup + inner.startup).min(cost);
    let pairs = outer.pairs + outer.rows * inner.pairs;
    let joined = outer.under(node, |outer| Step::Join(kind, outer, Box::new(inner.operator)));
    Costed { rows, cost, startup, pairs, ..joined }
}
