//! Keeping deeply nested expressions quick to plan.
//!
//! To find the type of a call, DataFusion spells out every call beneath it, and it does so at each
//! level: planning is cubic in the depth. So a part that grows too deep is compiled at once, and is
//! from then on a single call of the columns that it reads.
//!
//! Case: `expressions_nest_1_000_deep` in `tests/silt/query_limits.rs`, which then takes many times
//! as long.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::physical_expr::PhysicalExpr;

use crate::error::{Error, Result};
use crate::plan::node::Names;
use crate::plan::{node, optimize, unnest};

const MAX_OPEN_DEPTH: usize = 32;
/// `BETWEEN` and others use an operand twice, so nesting them doubles the size at each level.
const MAX_SIZE: usize = 2_000_000;

/// `expr`, as one call if it has become too deep.
pub(crate) fn limit_depth(expr: Expr) -> Result<Expr> {
    let (depth, size) = measure(&expr);
    if size > MAX_SIZE {
        return Err(Error::limit(format!("an expression is limited to {MAX_SIZE} steps")));
    }
    if depth <= MAX_OPEN_DEPTH || is_input(&expr) {
        return Ok(expr);
    }
    let (mut args, mut fields) = (Vec::<Expr>::new(), Vec::<FieldRef>::new());
    let mut names = Names::default();
    let body = node::replace(expr, |part| {
        if !is_input(part) {
            return Ok(None);
        }
        let position = args.iter().position(|arg| arg == part).unwrap_or(args.len());
        if position == args.len() {
            let field = node::field_of(part)?.as_ref().clone();
            fields.push(Arc::new(field.with_name(names.column("input").name).with_nullable(true)));
            args.push(part.clone());
        }
        let field = &fields[position];
        Ok(Some(node::reference(Column::new_unqualified(field.name()), field)))
    })?;
    let volatility = if body.is_volatile() { Volatility::Volatile } else { Volatility::Immutable };
    let inputs = Arc::new(Schema::new(fields));
    let compiled = CompiledExpression {
        code: optimize::compile(body.clone(), &inputs)?,
        result: Arc::new(node::field_of(&body)?.as_ref().clone().with_name("").with_nullable(true)),
        signature: Signature::user_defined(volatility),
        inputs,
        body,
        size,
    };
    Ok(ScalarUDF::from(compiled).call(args))
}

/// Whether `expr` must stay in sight of the planner, which has yet to provide its value.
fn is_input(expr: &Expr) -> bool {
    match expr {
        Expr::OuterReferenceColumn(..)
        | Expr::Placeholder(_)
        | Expr::WindowFunction(_)
        | Expr::Unnest(_) => true,
        Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Stable => {
            true
        }
        other => unnest::is_subquery(other),
    }
}

/// The depth of `expr`, and the steps that evaluating it takes.
fn measure(expr: &Expr) -> (usize, usize) {
    let (mut depth, mut size) = (0, 1);
    if let Expr::ScalarFunction(call) = expr
        && let Some(compiled) = call.func.inner().downcast_ref::<CompiledExpression>()
    {
        size = compiled.size;
    }
    let walked = expr.apply_children(|operand| {
        let below = measure(operand);
        (depth, size) = (depth.max(below.0), size + below.1);
        Ok(TreeNodeRecursion::Continue)
    });
    walked.map_or((0, 0), |_| (depth + 1, size))
}

#[derive(Debug)]
struct CompiledExpression {
    body: Expr,
    size: usize,
    code: Arc<dyn PhysicalExpr>,
    inputs: SchemaRef,
    result: FieldRef,
    signature: Signature,
}

impl PartialEq for CompiledExpression {
    fn eq(&self, other: &Self) -> bool {
        self.size == other.size && self.body == other.body
    }
}

impl Eq for CompiledExpression {}

impl Hash for CompiledExpression {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.size.hash(state);
    }
}

impl ScalarUDFImpl for CompiledExpression {
    fn name(&self) -> &str {
        "nested_expression"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, _: &[DataType]) -> datafusion::common::Result<Vec<DataType>> {
        Ok(self.inputs.fields().iter().map(|field| field.data_type().clone()).collect())
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(self.result.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> datafusion::common::Result<FieldRef> {
        Ok(Arc::clone(&self.result))
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::common::Result<ColumnarValue> {
        let columns = call.args.into_iter().map(|arg| arg.into_array(call.number_rows));
        let columns = columns.collect::<datafusion::common::Result<_>>()?;
        let rows = RecordBatchOptions::new().with_row_count(Some(call.number_rows));
        self.code.evaluate(&RecordBatch::try_new_with_options(
            Arc::clone(&self.inputs),
            columns,
            &rows,
        )?)
    }
}
