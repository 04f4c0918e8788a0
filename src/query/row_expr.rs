//! A scalar expression that is compiled once and evaluated outside any query.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, Volatility};
use datafusion::physical_expr::PhysicalExpr;

use super::bind::RowExpression;
use super::session::Statement;
use super::stack::{Height, Tall};
use super::{Engine, node, optimize};
use crate::Result;
use crate::value::cast::{Cast, cast_array};
use crate::value::{Field, Type};

pub(crate) struct RowExpr {
    engine: Engine,
    code: Tall<Code>,
    inputs: Vec<usize>,
    schema: SchemaRef,
    ty: Type,
    arrow_type: DataType,
}

#[derive(Default)]
struct Code {
    logical: Expr,
    /// `None` if the expression reads the clock, which compiling would stop.
    physical: Option<Arc<dyn PhysicalExpr>>,
}

impl RowExpr {
    pub(super) fn compile(engine: &Engine, bound: RowExpression, height: Height) -> Result<Self> {
        let ty = Field::from_arrow(&*node::field_of(&bound.expr)?)?.ty;
        let schema = Arc::new(Schema::new(bound.fields));
        let reads_clock = bound.expr.exists(|part| {
            Ok(matches!(part, Expr::ScalarFunction(call)
                if call.func.signature().volatility == Volatility::Stable))
        })?;
        let physical = lower(engine, bound.expr.clone(), &schema)?;
        let code = Code { logical: bound.expr, physical: (!reads_clock).then_some(physical) };
        Ok(Self {
            engine: engine.clone(),
            code: Tall { tree: code, height },
            inputs: bound.inputs,
            schema,
            arrow_type: ty.to_arrow(),
            ty,
        })
    }

    /// The type of the result. A lone `NULL` or quoted literal is text.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// The positions of the inputs that the expression reads.
    pub fn inputs_used(&self) -> &[usize] {
        &self.inputs
    }

    /// The value for each of `rows` rows. `columns` are those of [`Self::inputs_used`], in order.
    pub fn evaluate(&self, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let schema = Arc::clone(&self.schema);
        let batch = RecordBatch::try_new_with_options(schema, columns.to_vec(), &options)?;
        let Tall { tree: code, height } = &self.code;
        let value = height.run(|| match &code.physical {
            Some(physical) => Result::<_>::Ok(physical.evaluate(&batch)?),
            None => Ok(lower(&self.engine, code.logical.clone(), &self.schema)?.evaluate(&batch)?),
        })?;
        let array = value.into_array(rows)?;
        if *array.data_type() == self.arrow_type {
            return Ok(array);
        }
        cast_array(&array, &self.ty, Cast::Explicit)
    }
}

/// Takes `expr` through the same rules as a query's expressions.
fn lower(engine: &Engine, expr: Expr, inputs: &SchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
    let schema = Arc::new(DFSchema::try_from(Arc::clone(inputs))?);
    let statement = Statement::start(&engine.serial);
    let row = EmptyRelation { produce_one_row: true, schema: Arc::clone(&schema) };
    let expr =
        optimize::expression(expr, LogicalPlan::EmptyRelation(row), statement.execution_props());
    Ok(statement.create_physical_expr(expr?, &schema)?)
}
