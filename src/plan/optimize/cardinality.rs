//! Estimates of how many rows a plan gives, from the tables' statistics.
//!
//! Values are taken to be spread evenly and columns to be independent.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::{Column, ColumnStatistics, Constraint, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, JoinType, LogicalPlan, Operator, TableScan};

use super::join_keys;
use crate::plan::node;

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
#[derive(Clone, Copy, Default)]
struct ColumnEstimate {
    /// How many distinct values its table has, before any filter.
    distinct: Option<f64>,
    range: Option<(f64, f64)>,
}

pub(crate) fn estimated_rows(plan: &LogicalPlan) -> f64 {
    fn estimate(plan: &LogicalPlan) -> Estimate {
        Estimate::of(plan, plan.inputs().into_iter().map(estimate).collect())
    }
    estimate(plan).rows
}

impl Estimate {
    /// The estimate for `plan`, given those for its inputs.
    pub fn of(plan: &LogicalPlan, mut inputs: Vec<Self>) -> Self {
        let total = inputs.iter().map(|input| input.rows).sum();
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
                    last.columns.entry(key.clone()).or_default().distinct.get_or_insert(last.rows);
                }
            }
            LogicalPlan::Limit(limit) => {
                last.rows =
                    node::limit_counts(limit).1.map_or(last.rows, |n| last.rows.min(n as f64));
            }
            LogicalPlan::Union(_) => last = Self { rows: total, ..Self::default() },
            LogicalPlan::Values(values) => last.rows = values.values.len() as f64,
            LogicalPlan::EmptyRelation(_) => last.rows = 1.0,
            LogicalPlan::Unnest(_) => last.rows *= 10.0,
            LogicalPlan::RecursiveQuery(_) => last.rows = total.max(UNKNOWN_ROWS),
            _ => {}
        }
        last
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
            let mut spread = ColumnEstimate::of(statistics, field.data_type(), rows);
            if constraints.contains(&Constraint::PrimaryKey(vec![position])) {
                spread.distinct = Some(rows);
            }
            (Column::new(Some(scan.table_name.clone()), field.name()), spread)
        });
        Self { rows, columns: columns.collect() }
    }

    fn spread(&self, expr: &Expr) -> ColumnEstimate {
        match expr {
            Expr::Column(column) => self.columns.get(column).copied().unwrap_or_default(),
            Expr::Alias(alias) => self.spread(&alias.expr),
            Expr::Cast(cast) => ColumnEstimate { range: None, ..self.spread(&cast.expr) },
            _ => ColumnEstimate::default(),
        }
    }

    fn distinct(&self, expr: &Expr) -> Option<f64> {
        self.spread(expr).distinct.map(|distinct| distinct.min(self.rows))
    }

    /// How many values a join key is drawn from.
    pub fn domain(&self, key: &Expr) -> Option<f64> {
        self.spread(key).distinct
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

impl ColumnEstimate {
    fn of(statistics: &ColumnStatistics, data_type: &DataType, rows: f64) -> Self {
        let end = |end: Option<&ScalarValue>| number(end?);
        let range =
            end(statistics.min_value.get_value()).zip(end(statistics.max_value.get_value()));
        let is_discrete = data_type.is_integer() || *data_type == DataType::Date32;
        let span = range.filter(|_| is_discrete).map(|(min, max)| max - min + 1.0);
        let counted = statistics.distinct_count.get_value().map(|count| *count as f64);
        Self { distinct: counted.or(span).map(|distinct| distinct.min(rows)), range }
    }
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
