//! Estimating how many rows lie on a path, by looking.
//!
//! Tables keep no histograms. Instead, where the values sought are known, a cursor counts the rows
//! that have them. Where those come from an outer row, it counts the rows that share the values of
//! the first row. Counting stops early, since all large answers lead to the same choice.

use super::Chooser;
use crate::catalog::key::KeyRange;
use crate::functions::arithmetic::apply_to_values;
use crate::plan::rows::declined::{Attempt, Declined};
use crate::plan::rows::path::{Choices, Extent, Path, Probe};
use crate::plan::rows::row_plan::stored_rows;
use crate::plan::rows::scalar::{Function, Scalar, cast};
use crate::table::{Direction, Layer, LayerStack};
use crate::value::{Value, text};

const MAX_COUNTED: usize = 1024;
/// With more ranges than this, a few rows stand for all.
const MAX_SAMPLED_RANGES: usize = 32;
/// The guesses for a sharded table, whose shards are not opened for planning.
const SHARD_ROWS: f64 = 1e6;
const ROWS_PER_VALUE: f64 = 10.0;

impl Chooser<'_> {
    /// The value of `scalar` in the run at hand, if it needs no row and can be computed.
    pub(super) fn known_value(&self, scalar: &Scalar) -> Option<Value> {
        match scalar {
            Scalar::Constant(value) => Some(value.clone()),
            Scalar::Parameter(position) => self.params.get(*position).cloned(),
            Scalar::Derived(number) => self.known_value(&self.derived[*number]),
            Scalar::Call(Function::Cast { from, to }, args) => {
                cast(self.known_value(&args[0])?, from, to).ok()
            }
            Scalar::Call(Function::Arithmetic(operator, ty), args) => {
                let (left, right) = (self.known_value(&args[0])?, self.known_value(&args[1])?);
                apply_to_values(&left, *operator, &right, ty).ok()
            }
            Scalar::Call(Function::Kernel(number), args) => {
                let values = args.iter().map(|arg| self.known_value(arg));
                self.kernels[*number].call(&values.collect::<Option<Vec<_>>>()?).ok()
            }
            Scalar::Call(Function::ParseNumber, args) => match self.known_value(&args[0])? {
                Value::Text(digits) => text::number(digits.trim()).ok(),
                _ => None,
            },
            _ => None,
        }
    }

    /// How many ranges `path` will have.
    pub(super) fn ranges_on(&self, path: &Path) -> f64 {
        path.probes.iter().map(|probe| self.ranges_in(probe)).sum()
    }

    fn ranges_in(&self, probe: &Probe) -> f64 {
        let items = |value: &Scalar| match value {
            Scalar::Call(Function::Items(number), _) => self.subqueries[*number].estimated_rows,
            _ => 1.0,
        };
        let count = |choices: &Choices| match choices {
            Choices::Null => 1.0,
            Choices::Values(values) => values.iter().map(items).sum(),
        };
        probe.equal.iter().map(count).product()
    }

    pub(super) fn rows_on(&mut self, table: usize, path: &Path) -> Attempt<f64> {
        if path.is_lookup() {
            return Ok(self.ranges_on(path));
        }
        if let Some((.., rows)) = self.samples.iter().find(|(t, p, _)| *t == table && p == path) {
            return Ok(*rows);
        }
        let rows = match &self.tables[table].1 {
            Some(stack) => self.sample(stack, path)?,
            None => self.guess(path, SHARD_ROWS, |_| Ok(ROWS_PER_VALUE))?,
        };
        // Other values may find rows where these find none.
        let rows = rows.max(1.0);
        self.samples.push((table, path.clone(), rows));
        Ok(rows)
    }

    fn sample(&self, stack: &LayerStack, path: &Path) -> Attempt<f64> {
        let stored = stored_rows(stack) as f64;
        if path.is_whole() {
            // If most rows are in layers above the base, most of those may be dead.
            let has_churn = stack.layers.first().map_or(0, Layer::rows) as f64 * 2.0 < stored;
            if !has_churn || stored <= MAX_COUNTED as f64 {
                return Ok(stored);
            }
            return Ok(count(stack, path, &[KeyRange::default()])?.unwrap_or(stored));
        }
        let many = (stored / 10.0).max(2.0 * MAX_COUNTED as f64).min(stored);
        match path.ranges(&mut |scalar| self.known_value(scalar).ok_or(Declined::Unsupported)) {
            Ok(ranges) if ranges.len() <= MAX_SAMPLED_RANGES => {
                Ok(count(stack, path, &ranges)?.unwrap_or(many))
            }
            _ => self.guess(path, stored, |columns| {
                Ok(rows_like_first(stack, path, columns)?.unwrap_or(many))
            }),
        }
    }

    /// An estimate that uses no value. `rows_sharing` says how many of the `total` rows have the
    /// same values in so many first columns.
    fn guess(
        &self,
        path: &Path,
        total: f64,
        rows_sharing: impl Fn(usize) -> Attempt<f64>,
    ) -> Attempt<f64> {
        let mut rows = 0.0;
        for probe in &path.probes {
            let group =
                if probe.equal.is_empty() { total } else { rows_sharing(probe.equal.len())? };
            let within = match probe.next {
                Extent::Any | Extent::NotNull => group,
                // A range with two ends is usually a short one.
                Extent::Between(Some(_), Some(_)) | Extent::Prefix(_) => group.sqrt(),
                Extent::Between(..) => group / 3.0,
            };
            rows += self.ranges_in(probe) * within;
        }
        Ok(rows.min(total))
    }
}

/// The live rows in `ranges`, or `None` if they are many.
fn count(stack: &LayerStack, path: &Path, ranges: &[KeyRange]) -> Attempt<Option<f64>> {
    let mut rows = 0;
    for range in ranges {
        let mut cursor = stack.cursor(path.index(), range, Direction::Forward)?;
        while cursor.advance()?.is_some() {
            rows += 1;
            if rows > MAX_COUNTED {
                return Ok(None);
            }
        }
    }
    Ok(Some(rows as f64))
}

/// The live rows that agree with the path's first row in the first `columns`.
fn rows_like_first(stack: &LayerStack, path: &Path, columns: usize) -> Attempt<Option<f64>> {
    let mut cursor = stack.cursor(path.index(), &KeyRange::default(), Direction::Forward)?;
    let Some(first) = cursor.advance()? else { return Ok(Some(0.0)) };
    let prefix = path.kind.encode(&first.values(&path.columns[..columns])?);
    count(stack, path, &[KeyRange::prefix(prefix)])
}
