//! The cheapest order in which to join a set of inputs.
//!
//! The cost of an order is the number of rows that its joins produce and hold. A few inputs get the
//! best of all orders. While there are more, the pair with the smallest result is joined first.

use std::collections::BTreeSet;

use datafusion::common::{Column, NullEquality, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, JoinType, LogicalPlan};

use super::cardinality::{Estimate, key_values};
use super::join_keys;
use crate::plan::node;

/// The most inputs for which every order is tried. There are 3^n ways to split their subsets.
const EXHAUSTIVE: usize = 9;

/// A plan whose joins are ordered.
#[derive(Clone, Default)]
pub(super) struct EstimatedPlan {
    pub plan: LogicalPlan,
    pub estimate: Estimate,
}

impl EstimatedPlan {
    /// Joins `right`, holding the smaller side in memory.
    pub fn join(self, mut right: Self, kind: JoinType, conditions: Vec<Expr>) -> Result<Self> {
        if matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark) {
            right = right.without_repeats(&conditions, self.estimate.rows)?;
        }
        let keep_sides = self.estimate.rows < right.estimate.rows;
        let estimate = self.estimate.joined(right.estimate, kind, &conditions);
        let plan = if keep_sides {
            join_keys::join(self.plan, right.plan, kind, conditions)?
        } else {
            join_keys::join(right.plan, self.plan, kind.swap(), conditions)?
        };
        Ok(Self { plan, estimate })
    }

    /// Its distinct rows, as far as `conditions` see them, if each comes many times. A semi join with
    /// `other_rows` goes through every pair with an equal key, though the first would do.
    fn without_repeats(self, conditions: &[Expr], other_rows: f64) -> Result<Self> {
        const MANY_TIMES: f64 = 64.0;
        let (schema, rows) = (self.plan.schema(), self.estimate.rows);
        if rows.min(other_rows) < super::FEW_ROWS as f64 || conditions.iter().any(Expr::is_volatile)
        {
            return Ok(self);
        }
        let is_read =
            |column: &Column| conditions.iter().any(|own| own.column_refs().contains(column));
        let read: Vec<_> = schema.columns().into_iter().filter(is_read).map(Expr::Column).collect();
        let values = |column: &Expr| {
            let ty = column.get_type(schema).ok()?;
            self.estimate.distinct(column).filter(|_| !ty.is_floating() && !ty.is_nested())
        };
        let distinct: Option<f64> = read.iter().map(values).product();
        if read.is_empty() || distinct.is_none_or(|distinct| distinct * MANY_TIMES > rows) {
            return Ok(self);
        }
        let plan = node::aggregate(self.plan, read, Vec::new())?;
        Ok(Self { estimate: Estimate::of(&plan, vec![self.estimate]), plan })
    }
}

/// Positions among the original inputs.
type Members = BTreeSet<usize>;

/// Inputs that are joined already.
struct JoinedInputs {
    members: Members,
    planned: EstimatedPlan,
}

/// Expressions, each over one input, that the conditions make equal.
///
/// With `a.x = b.x` and `b.x = c.x`, `a` can be joined to `c`, and the third equality filters
/// nothing.
struct EquivalenceClass {
    keys: Vec<Key>,
}

/// One side of an equality, which reads a single input.
struct Key {
    input: usize,
    expr: Expr,
    /// How many values it takes, if that is known.
    values: Option<f64>,
}

/// A condition that is not an equality between two inputs.
struct Condition {
    expr: Expr,
    members: Members,
    share: f64,
}

struct JoinGraph {
    rows: Vec<f64>,
    classes: Vec<EquivalenceClass>,
    conditions: Vec<Condition>,
}

pub(super) fn join_all(inputs: Vec<EstimatedPlan>, conditions: Vec<Expr>) -> Result<EstimatedPlan> {
    let mut graph = JoinGraph::new(&inputs, conditions);
    let mut parts = Vec::new();
    for (position, planned) in inputs.into_iter().enumerate() {
        parts.push(graph.filter(JoinedInputs { members: Members::from([position]), planned })?);
    }
    while parts.len() > EXHAUSTIVE {
        let (a, b) = graph.smallest_pair(&parts);
        let (b, a) = (parts.swap_remove(b), parts.swap_remove(a));
        parts.push(graph.join(a, b)?);
    }
    let splits = graph.best_splits(&parts);
    let mut parts: Vec<Option<JoinedInputs>> = parts.into_iter().map(Some).collect();
    Ok(graph.build(splits.len() - 1, &splits, &mut parts)?.planned)
}

impl JoinGraph {
    fn new(inputs: &[EstimatedPlan], conditions: Vec<Expr>) -> Self {
        let members_of = |expr: &Expr| -> Members {
            let owner = |column| inputs.iter().position(|input| node::has(&input.plan, column));
            expr.column_refs().into_iter().filter_map(owner).collect()
        };
        let rows = inputs.iter().map(|input| input.estimate.rows).collect();
        let mut graph = Self { rows, classes: Vec::new(), conditions: Vec::new() };
        let mut all = None;
        for expr in conditions {
            let key = |side: &Expr| match Vec::from_iter(members_of(side)).as_slice() {
                &[input] => Some(Key {
                    input,
                    expr: side.clone(),
                    values: inputs[input].estimate.domain(side),
                }),
                _ => None,
            };
            // A condition that varies is tested once for each row of the result.
            let members =
                if expr.is_volatile() { (0..inputs.len()).collect() } else { members_of(&expr) };
            let equality = join_keys::equality(&expr).filter(|_| !expr.is_volatile());
            let keys = equality.and_then(|(a, b, nulls)| Some((key(a)?, key(b)?, nulls)));
            let share = match keys {
                Some((a, b, NullEquality::NullEqualsNothing)) if a.input != b.input => {
                    graph.equate(a, b);
                    continue;
                }
                Some((a, b, _)) if a.input != b.input => {
                    1.0 / key_values([
                        (a.values, graph.rows[a.input]),
                        (b.values, graph.rows[b.input]),
                    ])
                }
                _ => {
                    let merge = |all: Estimate, input: &EstimatedPlan| {
                        all.beside(input.estimate.clone(), f64::MAX)
                    };
                    all.get_or_insert_with(|| inputs.iter().fold(Estimate::default(), merge))
                        .share(&expr)
                }
            };
            graph.conditions.push(Condition { expr, members, share });
        }
        graph
    }

    fn equate(&mut self, a: Key, b: Key) {
        let has_either = |class: &mut EquivalenceClass| {
            class.keys.iter().any(|key| key.expr == a.expr || key.expr == b.expr)
        };
        let mut keys: Vec<_> =
            self.classes.extract_if(.., has_either).flat_map(|class| class.keys).collect();
        for key in [a, b] {
            if keys.iter().all(|other| other.expr != key.expr) {
                keys.push(key);
            }
        }
        self.classes.push(EquivalenceClass { keys });
    }

    /// The rows of the join of `a` and `b`, and whether any condition connects the two.
    fn joined_rows(&self, a: (&Members, f64), b: (&Members, f64)) -> (f64, bool) {
        let (mut values, mut keys, mut tables) = (1.0, 0, (0.0_f64, 0.0_f64));
        for class in &self.classes {
            if let (Some(x), Some(y)) = (class.key_in(a.0), class.key_in(b.0)) {
                values *=
                    key_values([(x.values, self.rows[x.input]), (y.values, self.rows[y.input])]);
                tables = (tables.0.max(self.rows[x.input]), tables.1.max(self.rows[y.input]));
                keys += 1;
            }
        }
        if keys > 1 {
            // The columns of a composite key are far from independent.
            values =
                f64::min(values, tables.0.max(tables.1).max(values.powf(1.0 / f64::from(keys))));
        }
        let (mut rows, mut connected) = (a.1 * b.1 / values, keys > 0);
        for condition in self.conditions.iter().filter(|condition| condition.connects(a.0, b.0)) {
            rows *= condition.share;
            connected = true;
        }
        (rows.max(1.0), connected)
    }

    /// The positions, in order, of the two parts to join next. A cross product is the last resort.
    fn smallest_pair(&self, parts: &[JoinedInputs]) -> (usize, usize) {
        let mut owner = vec![0; self.rows.len()];
        for (position, part) in parts.iter().enumerate() {
            part.members.iter().for_each(|member| owner[*member] = position);
        }
        let classes = self
            .classes
            .iter()
            .map(|class| class.keys.iter().map(|key| owner[key.input]).collect());
        let others =
            self.conditions.iter().map(|c| c.members.iter().map(|member| owner[*member]).collect());
        let mut neighbours: Vec<Members> =
            classes.chain(others.filter(|m: &Members| m.len() == 2)).collect();
        if neighbours.iter().all(|group| group.len() < 2) {
            neighbours = vec![(0..parts.len()).collect()];
        }
        let side =
            |position: usize| (&parts[position].members, parts[position].planned.estimate.rows);
        let mut best = (f64::INFINITY, (0, 1));
        for mut group in neighbours.into_iter().map(Vec::from_iter) {
            // Within a group any pair can be joined, and the smallest part is in the best one.
            group.sort_by(|a, b| side(*a).1.total_cmp(&side(*b).1));
            for &other in group.iter().skip(1) {
                let rows = self.joined_rows(side(group[0]), side(other)).0;
                if rows < best.0 {
                    best = (rows, (group[0].min(other), group[0].max(other)));
                }
            }
        }
        best.1
    }

    /// For each subset of `parts`, as a bit mask, one side of its cheapest join.
    fn best_splits(&self, parts: &[JoinedInputs]) -> Vec<usize> {
        let size = 1 << parts.len();
        let (mut splits, mut costs) = (vec![0; size], vec![0.0; size]);
        let mut sets = vec![(Members::new(), 1.0); size];
        for set in 1..size {
            let first = &parts[set.trailing_zeros() as usize];
            let rest = set & (set - 1);
            sets[set] = (&sets[rest].0 | &first.members, first.planned.estimate.rows);
            let mut side = rest;
            while side > 0 {
                let (a, b) = (&sets[side], &sets[set ^ side]);
                let inputs = costs[side] + costs[set ^ side];
                if splits[set] == 0 || inputs < costs[set] {
                    let (rows, connected) = self.joined_rows((&a.0, a.1), (&b.0, b.1));
                    // Estimates can make a cross product look better than it turns out.
                    let work = if connected { rows + 2.0 * a.1.min(b.1) } else { 10.0 * rows };
                    if splits[set] == 0 || inputs + work < costs[set] {
                        (splits[set], costs[set], sets[set].1) = (side, inputs + work, rows);
                    }
                }
                side = (side - 1) & rest;
            }
        }
        splits
    }

    fn build(
        &mut self,
        set: usize,
        splits: &[usize],
        parts: &mut [Option<JoinedInputs>],
    ) -> Result<JoinedInputs> {
        if splits[set] == 0 {
            let part = parts[set.trailing_zeros() as usize].take();
            return Ok(
                part.ok_or_else(|| crate::error::Error::internal("an input is joined twice"))?
            );
        }
        let (a, b) = (
            self.build(set ^ splits[set], splits, parts)?,
            self.build(splits[set], splits, parts)?,
        );
        self.join(a, b)
    }

    /// Applies to an original input the conditions that need no other.
    fn filter(&mut self, mut part: JoinedInputs) -> Result<JoinedInputs> {
        let own =
            self.conditions.extract_if(.., |condition| condition.members.is_subset(&part.members));
        let mut conditions: Vec<Expr> = own.map(|condition| condition.expr).collect();
        for class in &self.classes {
            let mut keys = class.keys.iter().filter(|key| part.members.contains(&key.input));
            if let Some(first) = keys.next() {
                conditions.extend(keys.map(|key| first.expr.clone().eq(key.expr.clone())));
            }
        }
        part.planned.plan = node::filter(part.planned.plan, conditions)?;
        Ok(part)
    }

    fn join(&mut self, a: JoinedInputs, b: JoinedInputs) -> Result<JoinedInputs> {
        let (rows, _) = self.joined_rows(
            (&a.members, a.planned.estimate.rows),
            (&b.members, b.planned.estimate.rows),
        );
        let keys = |class: &EquivalenceClass| {
            Some(class.key_in(&a.members)?.expr.clone().eq(class.key_in(&b.members)?.expr.clone()))
        };
        let mut conditions: Vec<Expr> = self.classes.iter().filter_map(keys).collect();
        let others =
            self.conditions.extract_if(.., |condition| condition.connects(&a.members, &b.members));
        conditions.extend(others.map(|condition| condition.expr));
        let mut planned = a.planned.join(b.planned, JoinType::Inner, conditions)?;
        planned.estimate.rows = rows;
        Ok(JoinedInputs { members: &a.members | &b.members, planned })
    }
}

impl EquivalenceClass {
    /// The key among `members` that takes the fewest values.
    fn key_in(&self, members: &Members) -> Option<&Key> {
        let keys = self.keys.iter().filter(|key| members.contains(&key.input));
        keys.min_by(|a, b| a.values.unwrap_or(f64::MAX).total_cmp(&b.values.unwrap_or(f64::MAX)))
    }
}

impl Condition {
    /// Whether the join of `a` and `b` is the first that can test this.
    fn connects(&self, a: &Members, b: &Members) -> bool {
        self.members.iter().all(|member| a.contains(member) || b.contains(member))
            && !self.members.is_subset(a)
            && !self.members.is_subset(b)
    }
}
