//! Reading one block: dead rows first, then each filter on its own columns, then the rest.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, prep_null_mask_filter};
use arrow::datatypes::{Schema, SchemaRef, UInt8Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use super::blocks::Block;
use crate::error::Result;
use crate::plan::source::TableSource;
use crate::table::{Piece, unpack};

/// When fewer than one row in this many is left, a filter sees only those.
const SPARSE: usize = 16;

/// Gives a block's columns at some of the table's positions, still packed.
pub(super) type Columns<'a> = &'a dyn Fn(&[usize]) -> Result<Vec<ArrayRef>>;

/// One of the filters that a row must all pass.
#[derive(Clone)]
pub(super) struct Conjunct {
    pub expr: Arc<dyn PhysicalExpr>,
    /// The table's columns that `expr` reads, and the same as a schema.
    pub columns: Vec<usize>,
    pub schema: SchemaRef,
}

impl Conjunct {
    pub fn compile(source: &TableSource, props: &ExecutionProps, filter: &Expr) -> Result<Self> {
        let unqualified = filter.clone().transform(|expr| match expr {
            Expr::Column(column) => {
                Ok(Transformed::yes(Expr::Column(Column::new_unqualified(column.name))))
            }
            other => Ok(Transformed::no(other)),
        })?;
        let named = unqualified.data.column_refs();
        let is_named = |&i: &usize| named.iter().any(|column| column.name == source.fields[i].name);
        let columns: Vec<_> = (0..source.fields.len()).filter(is_named).collect();
        let schema = storage_schema(source, &columns);
        let expr = create_physical_expr(
            &unqualified.data,
            &DFSchema::try_from(schema.clone())?,
            props,
            &PhysicalPlanningContext::default(),
        )?;
        Ok(Self { expr, columns, schema })
    }

    /// A filter that a join or a top-k above the scan keeps tightening, over the scan's output.
    pub fn dynamic(
        source: &TableSource,
        projection: &[usize],
        expr: Arc<dyn PhysicalExpr>,
    ) -> Result<Self> {
        let mut columns: Vec<_> =
            collect_columns(&expr).iter().map(|c| projection[c.index()]).collect();
        columns.sort_unstable();
        let schema = storage_schema(source, &columns);
        Ok(Self { expr: reassign_expr_columns(expr, &schema)?, columns, schema })
    }

    /// Whether it reads only numbers and their like, which no filter takes long over.
    pub fn is_cheap(&self) -> bool {
        self.schema.fields().iter().all(|field| field.data_type().is_primitive())
    }

    /// The rows of `selected` (all, if `None`) that pass.
    pub fn select(
        &self,
        read: Columns<'_>,
        rows: usize,
        selected: Option<&BooleanArray>,
    ) -> Result<BooleanArray> {
        let columns = read(&self.columns)?;
        let passed = match self.test_dictionary(&columns) {
            Some(passed) => passed,
            None => self.test_rows(columns, rows, selected)?,
        };
        Ok(BooleanArray::new(selected.map_or(passed.clone(), |s| s.values() & &passed), None))
    }

    /// Tests each distinct value once. `None` if that fails, since the value may be a dead row's.
    fn test_dictionary(&self, columns: &[ArrayRef]) -> Option<BooleanBuffer> {
        let [column] = columns else { return None };
        let coded = column.as_dictionary_opt::<UInt8Type>()?;
        let values = coded.values();
        let mut passes = [0u8; 256];
        let passed = self.test_rows(vec![values.clone()], values.len(), None).ok()?;
        passed.set_indices().for_each(|code| passes[code] = 1);
        let byte = |codes: &[u8]| {
            codes.iter().rev().fold(0, |bits, &code| bits << 1 | passes[usize::from(code)])
        };
        let (whole, rest) = coded.keys().values().as_chunks::<8>();
        let bytes: Vec<u8> = whole.iter().map(|codes| byte(codes)).chain([byte(rest)]).collect();
        Some(BooleanBuffer::new(bytes.into(), 0, coded.len()))
    }

    /// Whether each row passes. The answer for a row that is not `selected` is arbitrary.
    fn test_rows(
        &self,
        columns: Vec<ArrayRef>,
        rows: usize,
        selected: Option<&BooleanArray>,
    ) -> Result<BooleanBuffer> {
        let batch = batch(&self.schema, columns, rows)?;
        let passed = match selected {
            None => self.expr.evaluate(&batch)?,
            Some(few) if few.true_count() * SPARSE < rows => {
                self.expr.evaluate_selection(&batch, few)?
            }
            // Trying every row saves a copy, but one that is dead or ruled out must raise no error.
            Some(many) => self
                .expr
                .evaluate(&batch)
                .or_else(|_| self.expr.evaluate_selection(&batch, many))?,
        };
        let passed =
            arrow::compute::cast(&passed.into_array(rows)?, &arrow::datatypes::DataType::Boolean)?;
        let passed = passed.as_boolean();
        let passed =
            if passed.null_count() > 0 { prep_null_mask_filter(passed) } else { passed.clone() };
        Ok(passed.into_parts().0)
    }
}

/// The [`Columns`] of a block of `piece`.
pub(super) fn columns(
    source: &TableSource,
    piece: &Piece,
    block: &Block,
    positions: &[usize],
) -> Result<Vec<ArrayRef>> {
    let fields: Vec<_> = positions.iter().map(|&i| &source.fields[i]).collect();
    piece.read_packed(block.number, block.rows.len(), &fields)
}

/// Until dead rows are gone, any column may hold a tombstone's null.
fn storage_schema(source: &TableSource, columns: &[usize]) -> SchemaRef {
    let fields = columns.iter().map(|&i| source.schema.field(i).clone().with_nullable(true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let columns =
        columns.iter().zip(schema.fields()).map(|(c, field)| unpack(c, field.data_type()));
    let columns = columns.collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// The `selected` rows of `projection`. No column is read if there are none.
pub(super) fn output(
    schema: &SchemaRef,
    projection: &[usize],
    read: Columns<'_>,
    rows: usize,
    selected: Option<&BooleanArray>,
) -> Result<RecordBatch> {
    let Some(selected) = selected.filter(|selected| selected.true_count() < rows) else {
        return batch(schema, read(projection)?, rows);
    };
    if selected.true_count() == 0 {
        return Ok(RecordBatch::new_empty(schema.clone()));
    }
    let filter = FilterBuilder::new(selected);
    let filter = if projection.len() > 1 { filter.optimize() } else { filter }.build();
    let columns = read(projection)?.into_iter().map(|column| Ok(filter.filter(&column)?));
    batch(schema, columns.collect::<Result<_>>()?, filter.count())
}
