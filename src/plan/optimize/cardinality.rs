//! Estimates of how many rows a plan gives, from the tables' statistics.
//!
//! Values are taken to be spread evenly and columns to be independent.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::rc::Rc;

use arrow::datatypes::DataType;
use datafusion::common::stats::Precision;
use datafusion::common::{Column, ColumnStatistics, Constraint, DFSchema, ScalarValue, Statistics};
use datafusion::logical_expr::{BinaryExpr, Expr, JoinType, LogicalPlan, Operator, TableScan};

use super::join_keys;
use crate::plan::node;
use crate::plan::source::TableSource;

const UNKNOWN_ROWS: f64 = 1_000.0;
/// The share of rows that pass a test about which nothing is known.
const UNKNOWN_SHARE: f64 = 0.3;
const EQUAL_SHARE: f64 = 0.1;
/// A test of an aggregate mostly looks for the few groups that stand out.
const HAVING_SHARE: f64 = 0.1;

#[derive(Clone, Default)]
pub(super) struct Estimate {
    pub rows: f64,
    columns: HashMap<Column, ColumnEstimate>,
}

/// What is known of the values of a column.
#[derive(Clone, Default)]
struct ColumnEstimate {
    /// How many distinct values its table has, before any filter.
    distinct: Option<Count>,
    range: Option<(f64, f64)>,
}

/// A number that may take a sample of a table to find, and so is found only if it is asked for.
type Count = Rc<LazyCell<Option<f64>, Box<dyn FnOnce() -> Option<f64>>>>;

fn count(find: impl FnOnce() -> Option<f64> + 'static) -> Option<Count> {
    Some(Rc::new(LazyCell::new(Box::new(find))))
}

impl Estimate {
    pub fn of_all(plan: &LogicalPlan) -> Self {
        Self::of(plan, plan.inputs().into_iter().map(Self::of_all).collect())
    }

    /// What a table with these rows, and with the columns of `schema`, tells of itself.
    pub fn to_statistics(&self, schema: &DFSchema) -> Statistics {
        let column = |column| {
            let distinct = self.distinct(&Expr::Column(column)).map(|count| count as usize);
            let distinct_count = distinct.map_or(Precision::Absent, Precision::Inexact);
            ColumnStatistics { distinct_count, ..ColumnStatistics::new_unknown() }
        };
        Statistics {
            num_rows: Precision::Inexact(self.rows as usize),
            total_byte_size: Precision::Absent,
            column_statistics: schema.columns().into_iter().map(column).collect(),
        }
    }

    /// The estimate for `plan`, given those for its inputs.
    pub fn of(plan: &LogicalPlan, mut inputs: Vec<Self>) -> Self {
        let total = inputs.iter().map(|input| input.rows).sum();
        if let LogicalPlan::Union(_) = plan {
            return Self::of_union(plan, &inputs, total);
        }
        let mut last = inputs.pop().unwrap_or_default();
        match plan {
            LogicalPlan::TableScan(scan) => {
                return Self::of_table(plan, scan).filtered(&scan.filters);
            }
            LogicalPlan::Filter(filter) if matches!(*filter.input, LogicalPlan::Aggregate(_)) => {
                last.rows = (last.rows * HAVING_SHARE).max(1.0);
            }
            LogicalPlan::Filter(filter) => {
                return last.filtered(&node::split(Operator::And, filter.predicate.clone()));
            }
            LogicalPlan::Join(join) => {
                let conditions = join_keys::conditions(join);
                return inputs.pop().unwrap_or_default().joined(last, join.join_type, &conditions);
            }
            LogicalPlan::Projection(projection) => {
                let pairs = plan.schema().columns().into_iter().zip(&projection.expr);
                last.columns = pairs.map(|(column, expr)| (column, last.spread(expr))).collect();
            }
            LogicalPlan::Aggregate(aggregate) => {
                let groups = aggregate
                    .group_expr
                    .iter()
                    .map(|key| last.distinct(key).unwrap_or(last.rows / 10.0).max(1.0));
                last.rows = groups.product::<f64>().min(last.rows.max(1.0));
                if let [Expr::Column(key)] = aggregate.group_expr.as_slice() {
                    let (groups, known) = (last.rows, last.domain(&aggregate.group_expr[0]));
                    last.columns.entry(key.clone()).or_default().distinct =
                        count(move || known.or(Some(groups)));
                }
            }
            LogicalPlan::Limit(limit) => {
                last.rows =
                    node::limit_counts(limit).1.map_or(last.rows, |n| last.rows.min(n as f64));
            }
            LogicalPlan::Values(values) => last.rows = values.values.len() as f64,
            LogicalPlan::EmptyRelation(_) => last.rows = 1.0,
            LogicalPlan::Unnest(_) => last.rows *= 10.0,
            LogicalPlan::RecursiveQuery(_) => last.rows = total.max(UNKNOWN_ROWS),
            _ => {}
        }
        last
    }

    /// The branches are taken to draw a column's values from the same domain.
    fn of_union(plan: &LogicalPlan, inputs: &[Self], rows: f64) -> Self {
        let column = |(position, column): (usize, Column)| {
            let of_branch = |(branch, estimate): (&LogicalPlan, &Self)| {
                let own = Column::from(branch.schema().qualified_field(position));
                estimate.columns.get(&own)?.distinct.clone()
            };
            let counts: Vec<_> =
                plan.inputs().into_iter().zip(inputs).filter_map(of_branch).collect();
            let distinct =
                count(move || counts.iter().filter_map(|count| ***count).reduce(f64::max));
            (column, ColumnEstimate { distinct, range: None })
        };
        Self {
            rows,
            columns: plan.schema().columns().into_iter().enumerate().map(column).collect(),
        }
    }

    fn of_table(plan: &LogicalPlan, scan: &TableScan) -> Self {
        let table = node::provider(plan);
        let Some(statistics) = table.as_ref().and_then(|table| table.statistics()) else {
            return Self { rows: UNKNOWN_ROWS, ..Self::default() };
        };
        let rows =
            statistics.num_rows.get_value().map_or(UNKNOWN_ROWS, |rows| *rows as f64).max(1.0);
        let constraints = scan.source.constraints().map_or(&[][..], |constraints| constraints);
        let schema = scan.source.schema();
        let fields = schema.fields().iter().zip(&statistics.column_statistics).enumerate();
        let columns = fields.map(|(position, (field, statistics))| {
            let is_key = constraints.contains(&Constraint::PrimaryKey(vec![position]));
            let (known, range) = known_spread(statistics, field.data_type(), rows);
            let table = table.clone();
            let distinct = count(move || {
                let stored = table.as_deref().and_then(|table| table.downcast_ref::<TableSource>());
                let sampled = || stored?.distinct_values(position);
                if is_key {
                    Some(rows)
                } else {
                    known.into_iter().chain(sampled()).reduce(f64::min)
                }
            });
            let spread = ColumnEstimate { distinct, range };
            (Column::new(Some(scan.table_name.clone()), field.name()), spread)
        });
        Self { rows, columns: columns.collect() }
    }

    fn spread(&self, expr: &Expr) -> ColumnEstimate {
        match expr {
            Expr::Column(column) => self.columns.get(column).cloned().unwrap_or_default(),
            Expr::Alias(alias) => self.spread(&alias.expr),
            Expr::Cast(cast) => ColumnEstimate { range: None, ..self.spread(&cast.expr) },
            _ => ColumnEstimate::default(),
        }
    }

    pub fn distinct(&self, expr: &Expr) -> Option<f64> {
        self.domain(expr).map(|distinct| distinct.min(self.rows))
    }

    /// How many values a join key is drawn from.
    pub fn domain(&self, key: &Expr) -> Option<f64> {
        **self.spread(key).distinct?
    }

    /// An estimate that has the columns of `self` and of `other`, and `rows` rows.
    pub fn beside(mut self, other: Self, rows: f64) -> Self {
        self.columns.extend(other.columns);
        Self { rows, ..self }
    }

    fn filtered(mut self, conditions: &[Expr]) -> Self {
        self.rows = (self.rows * self.share_of_all(conditions)).max(1.0);
        self
    }

    /// The estimate for a join of these rows with `right`.
    pub fn joined(self, right: Self, kind: JoinType, conditions: &[Expr]) -> Self {
        let (left_rows, right_rows) = (self.rows, right.rows);
        let mut both = self.beside(right, left_rows * right_rows);
        let (mut values, mut others) = (1.0, 1.0);
        for condition in conditions {
            match join_keys::equality(condition) {
                Some((a, b, _)) if a.any_column_refs() && b.any_column_refs() => {
                    values *=
                        key_values([(both.domain(a), left_rows), (both.domain(b), right_rows)]);
                }
                _ => others *= both.share(condition),
            }
        }
        let matches = both.rows / values * others;
        both.rows = match kind {
            JoinType::Inner => matches,
            JoinType::Left => matches.max(left_rows),
            JoinType::Right => matches.max(right_rows),
            JoinType::Full => matches.max(left_rows + right_rows),
            JoinType::LeftSemi => matches.min(left_rows),
            _ => left_rows / 2.0,
        }
        .max(1.0);
        both
    }

    /// The share of rows that pass all `conditions`. Bounds on one column count as one range.
    fn share_of_all(&self, conditions: &[Expr]) -> f64 {
        let (mut share, mut ranges) = (1.0, HashMap::<&Expr, f64>::new());
        for condition in conditions {
            match self.bound(condition) {
                Some((column, passing)) => *ranges.entry(column).or_insert(1.0) -= 1.0 - passing,
                None => share *= self.share(condition),
            }
        }
        let least = |column| 1.0 / self.domain(column).unwrap_or(self.rows).max(1.0);
        share
            * ranges
                .into_iter()
                .map(|(column, passing)| passing.max(least(column)))
                .product::<f64>()
    }

    /// For a comparison of a column with a number, the column and the share of its range that
    /// passes.
    fn bound<'e>(&self, condition: &'e Expr) -> Option<(&'e Expr, f64)> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
        let (Expr::Literal(value, _), (min, max)) = (&**right, self.spread(left).range?) else {
            return None;
        };
        let below = ((number(value)? - min) / (max - min)).clamp(0.0, 1.0);
        match op {
            _ if below.is_nan() => None,
            Operator::Lt | Operator::LtEq => Some((left, below)),
            Operator::Gt | Operator::GtEq => Some((left, 1.0 - below)),
            _ => None,
        }
    }

    /// The share of rows that pass `condition`.
    pub fn share(&self, condition: &Expr) -> f64 {
        let one_value =
            |expr| self.domain(expr).map_or(EQUAL_SHARE, |values| 1.0 / values.max(1.0));
        let or_opposite = |share: f64, negated| if negated { 1.0 - share } else { share };
        match condition {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And => self.share_of_all(&node::split(Operator::And, condition.clone())),
                Operator::Or => 1.0 - (1.0 - self.share(left)) * (1.0 - self.share(right)),
                Operator::Eq | Operator::IsNotDistinctFrom => one_value(left),
                Operator::NotEq | Operator::IsDistinctFrom => 1.0 - one_value(left).min(0.5),
                _ => self.bound(condition).map_or(UNKNOWN_SHARE, |(_, share)| share),
            },
            Expr::InList(list) => {
                or_opposite((one_value(&list.expr) * list.list.len() as f64).min(0.9), list.negated)
            }
            Expr::Like(like) => or_opposite(EQUAL_SHARE, like.negated),
            Expr::Not(test) => 1.0 - self.share(test).min(0.9),
            Expr::IsNull(_) => EQUAL_SHARE,
            Expr::IsNotNull(_) | Expr::Literal(ScalarValue::Boolean(Some(true)), _) => 1.0,
            _ => UNKNOWN_SHARE,
        }
    }
}

/// How many values the key of a join takes, given that number, if known, and the rows of each side.
/// With nothing known, the smaller side is taken to have a unique key that the other refers to.
pub(super) fn key_values([(a, a_rows), (b, b_rows)]: [(Option<f64>, f64); 2]) -> f64 {
    match (a, b) {
        (Some(a), Some(b)) => a.max(b),
        (known, None) | (None, known) => known.unwrap_or(a_rows.min(b_rows)),
    }
    .max(1.0)
}

/// The most distinct values that a column can have by its `statistics`, and its range.
fn known_spread(
    statistics: &ColumnStatistics,
    data_type: &DataType,
    rows: f64,
) -> (Option<f64>, Option<(f64, f64)>) {
    let end = |end: Option<&ScalarValue>| number(end?);
    let range = end(statistics.min_value.get_value()).zip(end(statistics.max_value.get_value()));
    let is_discrete = data_type.is_integer() || *data_type == DataType::Date32;
    let span = range.filter(|_| is_discrete).map(|(min, max)| max - min + 1.0);
    let counted = statistics.distinct_count.get_value().map(|count| *count as f64);
    (counted.or(span).map(|distinct| distinct.min(rows)), range)
}

/// `value` as a number that keeps the order and the distances of its type.
fn number(value: &ScalarValue) -> Option<f64> {
    match *value {
        ScalarValue::Int8(n) => n.map(f64::from),
        ScalarValue::Int16(n) => n.map(f64::from),
        ScalarValue::Int32(n) | ScalarValue::Date32(n) => n.map(f64::from),
        ScalarValue::Int64(n) | ScalarValue::TimestampMicrosecond(n, _) => n.map(|n| n as f64),
        ScalarValue::Float32(n) => n.map(f64::from),
        ScalarValue::Float64(n) => n,
        ScalarValue::Decimal128(n, _, scale) => n.map(|n| n as f64 / 10_f64.powi(scale.into())),
        _ => None,
    }
}
