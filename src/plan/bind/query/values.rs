//! `VALUES` lists.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, Values, lit};
use sqlparser::ast;

use super::set_operation::align;
use crate::error::Result;
use crate::plan::bind::scope::Scope;
use crate::plan::bind::{Binder, Output, OutputColumn};
use crate::plan::source::generated::GeneratedTable;
use crate::plan::{node, optimize, unnest};

impl Binder<'_> {
    pub(crate) fn values(&mut self, values: &ast::Values) -> Result<Output> {
        let (rows, _) = self.scalar_in(Scope::default(), "VALUES", |binder| {
            values.rows.iter().map(|row| binder.exprs(&row.content)).collect()
        })?;
        self.rows(rows)
    }

    pub(crate) fn rows(&mut self, rows: Vec<Vec<Expr>>) -> Result<Output> {
        let mut rows: Vec<_> = rows.into_iter().map(|row| ((), row)).collect();
        align(&mut rows, "VALUES")?;
        let rows: Vec<Vec<Expr>> = rows
            .into_iter()
            .map(|(_, row)| row.into_iter().map(optimize::fold).collect())
            .collect();
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for (number, value) in (1..).zip(rows.first().into_iter().flatten()) {
            columns.push(OutputColumn::new(format!("column{number}")));
            let field = node::field_of(value)?.as_ref().clone();
            fields.push(field.with_name(self.names.column("column").name).with_nullable(true));
        }
        let needs_input = |part: &Expr| matches!(part, Expr::OuterReferenceColumn(..));
        let cells = || rows.iter().flatten();
        let plan = if cells().all(|cell| matches!(cell, Expr::Literal(..))) {
            self.literal_rows(rows, fields)?
        } else if cells()
            .any(|cell| unnest::has_subquery(cell) || node::contains(cell, needs_input))
        {
            self.computed_rows(rows)?
        } else {
            let schema = Arc::new(DFSchema::try_from(Schema::new(fields))?);
            LogicalPlan::Values(Values { schema, values: rows })
        };
        Ok(Output { plan, columns })
    }

    /// A table in memory, so that the optimizer need not visit every cell.
    fn literal_rows(
        &mut self,
        mut rows: Vec<Vec<Expr>>,
        fields: Vec<Field>,
    ) -> Result<LogicalPlan> {
        let mut arrays = Vec::new();
        for position in 0..fields.len() {
            let cells =
                rows.iter_mut().filter_map(|row| match std::mem::take(&mut row[position]) {
                    Expr::Literal(value, _) => Some(value),
                    _ => None,
                });
            arrays.push(ScalarValue::iter_to_array(cells)?);
        }
        let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?;
        let table = GeneratedTable::rows(batch);
        node::scan(self.names.table("values"), Arc::new(table))
    }

    /// A union of one query for each row, sorted back into the order written.
    fn computed_rows(&mut self, rows: Vec<Vec<Expr>>) -> Result<LogicalPlan> {
        let mut branches = Vec::new();
        for (position, mut row) in (0_i64..).zip(rows) {
            let plan = self.join_subqueries(node::one_row(), &mut row)?;
            row.push(lit(position));
            branches.push((plan, row));
        }
        let union = self.union_of(branches)?;
        let mut columns = node::references(&union);
        let order = columns.pop().map(|position| position.sort(true, false));
        node::project(node::sort(union, Vec::from_iter(order))?, columns)
    }
}
