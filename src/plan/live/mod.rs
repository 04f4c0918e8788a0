//! Cutting the query of a live view into stages whose changes can be computed.
//!
//! A *stage* filters, computes, joins and unites the rows of tables, may then group them, and keeps
//! the result in a table. The last stage's table is the view. Most queries are one stage. A grouping
//! inside a query is a stage of its own, whose hidden table the next one reads like any other:
//!
//! ```text
//! SELECT n, count(*) FROM (SELECT count(*) AS n FROM orders GROUP BY customer) GROUP BY n
//!
//! orders -> group by customer -> hidden table -> group by n -> the view
//! ```
//!
//! So is a side of a join whose key is computed, since only a stored key can have an index.

mod grouping;
mod joins;
mod linear;
mod refusal;

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Projection};

pub(crate) use self::grouping::{Call, Grouping, summary};
pub(crate) use self::linear::over_rows;
pub(crate) use self::refusal::refusal;
use super::node::{self, Names};
use super::query::BoundQuery;
use super::source::TableSource;
use super::stack::{DeepTree, Height};
use crate::catalog::Table;
use crate::error::Result;
use crate::table::search::Effort;
use crate::txn::Reader;
use crate::value::Field;

pub(crate) struct Stage {
    /// The rows that it stores, or those that it groups.
    pub input: BoundQuery,
    /// How it groups them, and the query that makes a row of the stage from a group's keys and results.
    pub grouping: Option<(Grouping, BoundQuery)>,
    pub table: Arc<Table>,
}

/// Gives a view's next hidden table, which has these columns.
pub(crate) type HiddenTables<'a> = &'a mut dyn FnMut(Vec<Field>) -> Result<Arc<Table>>;

struct Splitter<'a> {
    reader: &'a Reader,
    hidden: HiddenTables<'a>,
    height: Height,
    names: Names,
    stages: Vec<Stage>,
}

/// The stages of `query`, which is bound for rows, each after those that it reads.
///
/// The hidden tables of stored views must stay what this asks for, or a migration must fill them again.
pub(crate) fn stages<'a>(
    query: &BoundQuery,
    view: &Arc<Table>,
    reader: &'a Reader,
    hidden: HiddenTables<'a>,
) -> Result<Vec<Stage>> {
    let height = Height(query.logical.height.0 + 8);
    height.run(|| {
        refusal::require_keepable(&query.logical.tree)?;
        let names = Names::default();
        let mut splitter = Splitter { reader, hidden, height, names, stages: Vec::new() };
        splitter.add_stage(&query.logical.tree, Some(view.clone()))?;
        Ok(splitter.stages)
    })
}

fn columns_of(plan: &LogicalPlan) -> Result<Vec<Field>> {
    let column = |(position, field): (usize, &Arc<_>)| {
        Ok(Field::new(position.to_string(), Field::from_arrow(field)?.ty))
    };
    plan.schema().fields().iter().enumerate().map(column).collect()
}

fn bound(plan: LogicalPlan, height: Height) -> Result<BoundQuery> {
    let (columns, logical) = (columns_of(&plan)?, DeepTree { tree: plan, height });
    Ok(BoundQuery { logical, columns, supplied: None, mentions: Vec::new() })
}

impl Splitter<'_> {
    /// Adds the stage that keeps the rows of `plan` in `table`, or else in a new hidden one.
    fn add_stage(&mut self, plan: &LogicalPlan, table: Option<Arc<Table>>) -> Result<Arc<Table>> {
        let (input, grouping) = match grouping::beneath_expressions(plan) {
            Some(aggregate) => {
                let rows = self.without_groupings(&aggregate.input)?;
                let (input, grouping, result) = self.grouping(rows, aggregate, plan)?;
                (input, Some((grouping, bound(result, self.height)?)))
            }
            None => (self.without_groupings(plan)?, None),
        };
        let table = match table {
            Some(table) => table,
            None => self.hidden_table_for(plan)?,
        };
        self.push(input, grouping, table)
    }

    /// A new hidden table with the columns of `plan`.
    fn hidden_table_for(&mut self, plan: &LogicalPlan) -> Result<Arc<Table>> {
        (self.hidden)(columns_of(plan)?)
    }

    /// Adds a stage, and gives its table back.
    fn push(
        &mut self,
        input: LogicalPlan,
        grouping: Option<(Grouping, BoundQuery)>,
        table: Arc<Table>,
    ) -> Result<Arc<Table>> {
        let input = bound(input, self.height)?;
        self.stages.push(Stage { input, grouping, table: table.clone() });
        Ok(table)
    }

    /// A scan of `table`, which holds the rows of `plan`, under the names that `plan` has.
    fn scan_for(&mut self, plan: &LogicalPlan, table: &Arc<Table>) -> Result<LogicalPlan> {
        let named =
            |field: &Field| Field { name: self.names.column("<kept>").name, ..field.clone() };
        let fields = table.columns().iter().map(named).collect();
        let source = TableSource::new(self.reader, table, fields, Effort::default())?;
        let scan = node::scan(self.names.table("<kept>"), Arc::new(source))?;
        node::rename(scan, &plan.schema().columns())
    }

    /// `plan` with a scan in the place of each grouping, and with joins that can look up their rows.
    fn without_groupings(&mut self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        match plan {
            LogicalPlan::Aggregate(_) => {
                let table = self.add_stage(plan, None)?;
                self.scan_for(plan, &table)
            }
            LogicalPlan::Join(join) if join.join_type == JoinType::Left => self.left_join(join),
            LogicalPlan::Join(_) => self.inner_joins(plan),
            LogicalPlan::Filter(filter) if node::is_inner_join(&filter.input) => {
                self.inner_joins(plan)
            }
            _ => {
                let inputs = plan.inputs().into_iter().map(|input| self.without_groupings(input));
                with_inputs(plan, inputs.collect::<Result<_>>()?)
            }
        }
    }
}

/// `plan` over other inputs, which have columns of the same names and types.
fn with_inputs(plan: &LogicalPlan, mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    Ok(match plan {
        LogicalPlan::Union(_) => node::union(inputs)?,
        LogicalPlan::Projection(projection) => {
            node::project(inputs.remove(0), projection.expr.clone())?
        }
        LogicalPlan::Filter(filter) => {
            node::filter(inputs.remove(0), vec![filter.predicate.clone()])?
        }
        LogicalPlan::Join(join) => {
            let (right, conditions) = (inputs.remove(1), Vec::from_iter(join.filter.clone()));
            node::join(inputs.remove(0), right, join.join_type, conditions)?
        }
        leaf => leaf.clone(),
    })
}

/// The column of its input that a projection gives as `output`, if it only passes one on.
fn passed_on<'p>(projection: &'p Projection, output: &Column) -> Option<&'p Column> {
    let mut expr = &projection.expr[projection.schema.maybe_index_of_column(output)?];
    while let Expr::Alias(alias) = expr {
        expr = &alias.expr;
    }
    node::as_column(expr)
}

/// Whether `plan` scans `table`.
fn reads(plan: &LogicalPlan, table: &Table) -> bool {
    let is_it = |node: &LogicalPlan| {
        let provider = node::provider(node);
        let source = provider.as_ref().and_then(|provider| provider.downcast_ref::<TableSource>());
        Ok(source.is_some_and(|source| source.table.storage == table.storage))
    };
    matches!(plan.exists(is_it), Ok(true))
}
