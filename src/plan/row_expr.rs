//! A scalar expression that is compiled once and evaluated outside any query.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema, SchemaRef};

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, Volatility};
use datafusion::physical_expr::PhysicalExpr;

use super::bind::RowExpression;

use super::stack::{DeepTree, Height};
use super::{node, optimize};
use crate::error::Result;
use crate::value::cast::{Cast, cast_array};
use crate::value::{Field, Type};

pub(crate) struct RowExpr {
    code: DeepTree<Code>,
    inputs: Vec<usize>,
    schema: SchemaRef,
    ty: Type,
    arrow_type: DataType,
    is_steady: bool,
}

#[derive(Default)]
struct Code {
    logical: Expr,
    /// `None` if the expression reads the clock. Compiling fixes the time, so such an expression is
    /// compiled again for each evaluation.
    physical: Option<Arc<dyn PhysicalExpr>>,
}

impl RowExpr {
    pub(crate) fn compile(bound: RowExpression, height: Height) -> Result<Self> {
        let ty = Field::from_arrow(&*node::field_of(&bound.expr)?)?.ty;
        let schema = Arc::new(Schema::new(bound.fields));
        let reads_clock = bound.expr.exists(|part| {
            Ok(matches!(part, Expr::ScalarFunction(call)
                if call.func.signature().volatility == Volatility::Stable))
        })?;
        let is_steady = !(reads_clock || bound.expr.is_volatile());
        let physical = optimize::compile(bound.expr.clone(), &schema)?;
        let code = Code { logical: bound.expr, physical: (!reads_clock).then_some(physical) };
        Ok(Self {
            code: DeepTree { tree: code, height },
            inputs: bound.inputs,
            schema,
            arrow_type: ty.to_arrow(),
            is_steady,
            ty,
        })
    }

    /// The type of the result. A lone `NULL` or quoted literal is text.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// Whether the same inputs always give the same value.
    pub fn is_steady(&self) -> bool {
        self.is_steady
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
        let DeepTree { tree: code, height } = &self.code;
        let value = height.run(|| match &code.physical {
            Some(physical) => Result::<_>::Ok(physical.evaluate(&batch)?),
            None => Ok(optimize::compile(code.logical.clone(), &self.schema)?.evaluate(&batch)?),
        })?;
        let array = value.into_array(rows)?;
        if *array.data_type() == self.arrow_type {
            return Ok(array);
        }
        cast_array(&array, &self.ty, Cast::Explicit)
    }
}
