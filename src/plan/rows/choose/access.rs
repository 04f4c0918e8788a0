//! Choosing how a scan reaches its rows: by the key, by an index, or by several for an `OR`.

use super::restrictions::{Analysis, Kind, Restriction, probe_of};
use super::{Chooser, Costed, Goal};
use crate::catalog::Table;
use crate::catalog::key::KeyKind;
use crate::plan::rows::declined::{Attempt, Declined};
use crate::plan::rows::operator::{Operator, Scan, SortKey, Step};
use crate::plan::rows::path::{Choices, Extent, Path, Probe};
use crate::plan::rows::row_plan::cost;
use crate::plan::rows::scalar::{Scalar, Slot};
use crate::table::Direction;
use crate::value::Field;

/// The key or an index, as a scan sees it.
struct Order {
    /// A path through it that has no probe yet.
    path: Path,
    slots: Vec<Option<Slot>>,
}

struct Candidate {
    paths: Vec<Path>,
    /// The positions of the conditions that hold for every row on those paths.
    implied: Vec<usize>,
}

impl Order {
    fn with(&self, probes: Vec<Probe>) -> Path {
        Path { probes, ..self.path.clone() }
    }
}

impl Chooser<'_> {
    pub(super) fn scan(
        &mut self,
        node: &Operator,
        scan: &Scan,
        conditions: Vec<Scalar>,
        goal: &Goal,
    ) -> Attempt<Costed> {
        let table = self.tables[scan.table].0.clone();
        let analysis = Analysis { slots: &node.slots, subqueries: &self.subqueries };
        let mut restrictions = analysis.restrictions(&conditions);
        let disjunctions: Vec<_> =
            conditions.iter().filter_map(|condition| analysis.alternatives(condition)).collect();
        let orders = orders_of(&table, scan)?;
        // A key has no encoding for null.
        let is_null_key = |restriction: &Restriction| {
            matches!(restriction.kind, Kind::Equal(Choices::Null))
                && orders[0].slots.contains(&Some(restriction.column))
        };
        restrictions.retain(|restriction| !is_null_key(restriction));
        let shard = shard_of(&table, scan, &restrictions)?;

        let mut candidates: Vec<_> = orders.iter().map(|o| candidate(o, &restrictions)).collect();
        if let Some(lookup) = candidates.iter().position(is_single_lookup) {
            candidates = vec![candidates.swap_remove(lookup)];
        } else {
            for mut alternatives in disjunctions {
                for alternative in &mut alternatives {
                    alternative.retain(|restriction| !is_null_key(restriction));
                }
                self.add_unions(scan, &orders, &alternatives, &restrictions, &mut candidates)?;
            }
        }

        let (mut plans, mut narrowest) = (Vec::new(), (f64::MAX, Vec::new()));
        for Candidate { paths, implied } in candidates {
            let direction = match &paths[..] {
                _ if goal.order.is_empty() => Some(Direction::Forward),
                [path] => direction_for(&goal.order, path, &table, scan, &restrictions),
                _ => None,
            };
            let is_whole_index = paths[0].index().is_some() && paths[0].is_whole();
            if is_whole_index && (goal.order.is_empty() || direction.is_none()) {
                continue;
            }
            let (rows, cost) = self.estimate(scan.table, &paths)?;
            if !paths[0].is_whole() && rows < narrowest.0 {
                narrowest = (rows, paths.clone());
            }
            let pairs = self.pairs_spared(scan.table, &paths[0])?;
            let chosen = Scan {
                paths,
                direction: direction.unwrap_or(Direction::Forward),
                shard: shard.clone(),
                ..scan.clone()
            };
            let operator = Operator { slots: node.slots.clone(), step: Step::Scan(chosen.into()) };
            let startup = cost.min(cost::SEEK.into());
            let scanned =
                Costed { operator, rows, cost, startup, pairs, is_ordered: direction.is_some() };
            let others = conditions.iter().enumerate().filter(|(i, _)| !implied.contains(i));
            plans.push(self.filter(scanned, others.map(|(_, c)| c.clone()).collect()));
        }
        // Every plan gives the same rows, but one that filters has only guessed how many. The lowest
        // estimate comes from the index that counted the most conditions, so it serves for all.
        let rows = plans.iter().map(|plan| plan.rows).fold(f64::MAX, f64::min);
        plans.iter_mut().for_each(|plan| plan.rows = rows);
        let best = plans.into_iter().min_by(|a, b| a.cost_for(goal).total_cmp(&b.cost_for(goal)));
        let mut best = best.ok_or(Declined::Unsupported)?;
        if let Some(scan) = best.operator.as_scan().filter(|scan| scan.paths[0].is_whole()) {
            scan.narrower = narrowest.1;
        }
        Ok(best)
    }

    /// The rows on `paths`, and the cost of reading them.
    fn estimate(&mut self, table: usize, paths: &[Path]) -> Attempt<(f64, f64)> {
        let (mut rows, mut total) = (0.0, 0.0);
        for path in paths {
            let own = self.rows_on(table, path)?;
            let row_cost = if path.index().is_some() { cost::INDEXED_ROW } else { cost::ROW };
            rows += own;
            total += self.ranges_on(path) * f64::from(cost::SEEK) + own * f64::from(row_cost);
        }
        Ok((rows, total))
    }

    /// If `path` has a bound that comes from an outer row, the rows that it would have without.
    fn pairs_spared(&mut self, table: usize, path: &Path) -> Attempt<f64> {
        let [Probe { equal, next: Extent::Between(low, high) }] = &path.probes[..] else {
            return Ok(0.0);
        };
        if !low.iter().chain(high).any(|bound| bound.value.reads_any_slot()) {
            return Ok(0.0);
        }
        let probes = vec![Probe { equal: equal.clone(), next: Extent::Any }];
        self.rows_on(table, &Path { probes, ..path.clone() })
    }

    /// Adds the ways to read a probe for each of the `alternatives` of an `OR`: all from one order,
    /// and each from the order that suits it best. The `common` restrictions hold for all of them.
    fn add_unions(
        &mut self,
        scan: &Scan,
        orders: &[Order],
        alternatives: &[Vec<Restriction>],
        common: &[Restriction],
        candidates: &mut Vec<Candidate>,
    ) -> Attempt<()> {
        let probe = |order: &Order, alternative: &Vec<Restriction>| {
            let probe = probe_of(&order.slots, alternative.iter().chain(common)).0;
            (probe != Probe::default()).then_some(probe)
        };
        for order in orders {
            let probes = alternatives.iter().map(|alternative| probe(order, alternative));
            if let Some(probes) = probes.collect::<Option<_>>() {
                candidates.push(Candidate { paths: vec![order.with(probes)], implied: Vec::new() });
            }
        }
        let mut probes = vec![Vec::new(); orders.len()];
        for alternative in alternatives {
            let mut best: Option<(f64, usize, Probe)> = None;
            for (number, order) in orders.iter().enumerate() {
                let Some(probe) = probe(order, alternative) else { continue };
                let (_, cost) = self.estimate(scan.table, &[order.with(vec![probe.clone()])])?;
                if best.as_ref().is_none_or(|(least, ..)| cost < *least) {
                    best = Some((cost, number, probe));
                }
            }
            let Some((_, number, probe)) = best else { return Ok(()) };
            probes[number].push(probe);
        }
        let used = orders.iter().zip(probes).filter(|(_, probes)| !probes.is_empty());
        let paths: Vec<_> = used.map(|(order, probes)| order.with(probes)).collect();
        if paths.len() > 1 {
            candidates.push(Candidate { paths, implied: Vec::new() });
        }
        Ok(())
    }
}

/// The key, and then each ordered index.
fn orders_of(table: &Table, scan: &Scan) -> Attempt<Vec<Order>> {
    let order = |kind, columns: Vec<Field>, is_unique| Order {
        slots: columns.iter().map(|field| scan.slot_of(field)).collect(),
        path: Path { kind, columns, is_unique, probes: Vec::new() },
    };
    let mut orders =
        vec![order(KeyKind::Primary, table.schema.key_fields().cloned().collect(), true)];
    for columns in table.indexed_fields()? {
        let ids = || columns.iter().map(|field| &field.id);
        let is_unique = table.indexes.iter().any(|index| index.unique && ids().eq(&index.fields));
        orders.push(order(KeyKind::Entry, columns, is_unique));
    }
    Ok(orders)
}

fn candidate(order: &Order, restrictions: &[Restriction]) -> Candidate {
    let (probe, used) = probe_of(&order.slots, restrictions.iter());
    let implied = used.into_iter().filter_map(|restriction| restriction.condition).collect();
    Candidate { paths: vec![order.with(vec![probe])], implied }
}

/// Whether it finds at most one row, so that nothing can be better.
fn is_single_lookup(candidate: &Candidate) -> bool {
    let path = &candidate.paths[0];
    path.is_lookup() && path.probes[0].equal.iter().all(Choices::is_single)
}

/// The value of each column that decides a row's shard. A scan of several shards is left to the
/// batch executor, which reads them side by side.
fn shard_of(
    table: &Table,
    scan: &Scan,
    restrictions: &[Restriction],
) -> Attempt<Vec<(Field, Scalar)>> {
    let value = |(_, position): (_, usize)| {
        let field = &table.schema.fields[position];
        let mut own = restrictions.iter().filter(|r| Some(r.column) == scan.slot_of(field));
        Some((field.clone(), own.find_map(Restriction::only_value)?.clone()))
    };
    table.shard_fields().map(value).collect::<Option<_>>().ok_or(Declined::TooLarge)
}

/// The direction in which `path` gives its rows in the `wanted` order, if there is one.
fn direction_for(
    wanted: &[SortKey],
    path: &Path,
    table: &Table,
    scan: &Scan,
    restrictions: &[Restriction],
) -> Option<Direction> {
    let on = |slot: Slot| restrictions.iter().filter(move |r| r.column == slot);
    let is_null = |r: &Restriction| matches!(r.kind, Kind::Equal(Choices::Null));
    let is_fixed = |slot: Slot| on(slot).any(|r| r.only_value().is_some() || is_null(r));
    let mut wanted = wanted.iter().filter(|key| !is_fixed(key.slot)).peekable();
    let is_descending = wanted.peek().is_some_and(|key| key.is_descending);
    // Rows with equal entries in an index come in the order of their keys.
    let mut passed = Vec::new();
    for field in path.columns.iter().chain(table.schema.key_fields()) {
        let Some(key) = wanted.peek() else { break };
        let slot = scan.slot_of(field)?;
        if is_fixed(slot) || passed.contains(&slot) {
            continue;
        }
        // Nulls are stored after all values.
        let has_no_nulls = !field.nullable || on(slot).next().is_some();
        let nulls_agree = has_no_nulls || key.nulls_first == is_descending;
        if key.slot != slot || key.is_descending != is_descending || !nulls_agree {
            return None;
        }
        passed.push(slot);
        wanted.next();
    }
    // Once the whole key is in order no rows tie, and further sort keys change nothing.
    Some(if is_descending { Direction::Backward } else { Direction::Forward })
}
