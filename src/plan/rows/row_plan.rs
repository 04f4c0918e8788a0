//! A whole plan for the row executor.
//!
//! It holds no snapshot and no value of a parameter, so it can be kept for as long as the catalog
//! stays the same.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::DataType;

use super::operator::Operator;
use super::scalar::{Comparison, Scalar, Slot};
use crate::catalog::Table;
use crate::error::Result;
use crate::plan::row_expr::RowExpr;
use crate::table::{Layer, LayerStack};
use crate::txn::Reader;
use crate::value::array::{build, value_at};
use crate::value::{Type, Value};

/// The units in which work is estimated and counted. One is about a tenth of a microsecond.
pub(crate) mod cost {
    /// Reading the next row in key order.
    pub const ROW: u32 = 1;
    /// Reading the next row of an index, whose values lie elsewhere.
    pub const INDEXED_ROW: u32 = 3;
    /// Opening a cursor, or looking up one key.
    pub const SEEK: u32 = 4;
    /// Calling a kernel for one row.
    pub const KERNEL: u32 = 8;
    /// Starting any query on the batch executor.
    pub const BATCH_START: u32 = 4096;
    /// A scan on the batch executor gets through this many rows for one unit.
    pub const BATCH_ROWS: u64 = 128;
    /// A join on the batch executor that has no equality to go by tests this many pairs for one unit.
    pub const BATCH_PAIRS: f64 = 8.0;
    /// Binding and optimizing one part of an expression for the batch executor.
    pub const BATCH_EXPRESSION: u32 = 16;
    /// The most that a scan on the batch executor is taken to cost. It may well skip most of a table.
    pub const MAX_BATCH_SCAN: u32 = 5 * BATCH_START;
}

pub(crate) struct RowPlan {
    pub root: Operator,
    pub outputs: Vec<Output>,
    pub subqueries: Vec<Subquery>,
    pub kernels: Vec<Kernel>,
    /// What is computed once, before any row is read. Each may use those before it.
    pub derived: Vec<Scalar>,
    /// The tables that it reads, each with the number of rows that it stored when this was planned.
    pub tables: Vec<(Arc<Table>, u64)>,
    pub slot_names: Vec<String>,
    pub estimated_cost: f64,
    /// The work after which a run gives up, since the batch executor would have been quicker.
    pub budget: u64,
}

/// A column of the result.
pub(crate) struct Output {
    pub slot: Slot,
    /// Whether nothing reads the slot again before it is next written, so that it need not be copied.
    pub can_move: bool,
}

pub(crate) struct Subquery {
    pub root: Operator,
    pub kind: SubqueryKind,
    /// If it is not, it runs at most once.
    pub is_correlated: bool,
    pub estimated_rows: f64,
    pub estimated_cost: f64,
    /// The rows that the batch executor would pair with each outer row.
    pub estimated_pairs: f64,
}

#[derive(Clone, Copy)]
pub(crate) enum SubqueryKind {
    /// The value in this slot for its only row, or null.
    Value(Slot),
    Exists,
    /// Whether the comparison holds between an operand and this slot, for any row.
    Any(Comparison, Slot),
}

/// An expression that runs on the batch executor's code, over arrays of one row.
pub(crate) struct Kernel {
    pub code: RowExpr,
    /// The SQL type of each argument, and the Arrow type in which the code wants it.
    pub inputs: Vec<(Type, DataType)>,
    pub description: String,
}

impl Kernel {
    pub fn call(&self, args: &[Value]) -> Result<Value> {
        let mut columns: Vec<ArrayRef> = Vec::with_capacity(args.len());
        for (value, (ty, arrow_type)) in args.iter().zip(&self.inputs) {
            let column = match value {
                Value::Null => new_null_array(arrow_type, 1),
                value => build(ty, [value])?,
            };
            columns.push(match column.data_type() == arrow_type {
                true => column,
                false => arrow::compute::cast(&column, arrow_type)?,
            });
        }
        Ok(value_at(&self.code.evaluate(&columns, 1)?, 0, self.code.ty()))
    }
}

/// How many rows `stack` stores, dead ones included.
pub(super) fn stored_rows(stack: &LayerStack) -> u64 {
    stack.layers.iter().map(Layer::rows).sum()
}

impl RowPlan {
    /// Whether a table has grown or shrunk so much that another plan may now be better.
    pub fn is_outdated(&self, reader: &Reader) -> bool {
        self.tables.iter().filter(|(table, _)| table.sharding.is_none()).any(|(table, then)| {
            let now = stored_rows(&reader.stack(table));
            now.max(*then) > 16 + 3 * now.min(*then)
        })
    }
}
