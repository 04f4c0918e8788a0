//! A window frame with `EXCLUDE`.
//!
//! DataFusion's frames have no holes. So the call becomes one of a window function that is given
//! the whole frame, and computes the original afresh from the rows that remain.
//!
//! Case: `slt/functions/frame-exclusion.slt`.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{concat, filter, partition};
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::{DFSchema, Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::{
    AccumulatorArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs,
};
use datafusion::logical_expr::{
    Expr, ExprSchemable, PartitionEvaluator, Signature, Volatility, WindowFunctionDefinition,
    WindowUDFImpl, lit,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;

use crate::functions::workarounds::extremes::use_sql_order;
use crate::interrupt::Pace;
use crate::syntax::parse::Exclusion;

/// The call of a window function `expr`, with `rows` left out of each frame.
pub(crate) fn leave_out(mut expr: Expr, rows: Exclusion, schema: &DFSchema) -> Result<Expr> {
    let result = expr.to_field(schema)?.1;
    // The aggregate is about to be wrapped, where this rule would not find it later.
    use_sql_order(&mut expr, schema)?;
    let Expr::WindowFunction(call) = &mut expr else {
        return internal_err!("only a window function has a frame");
    };
    let reads_frame = matches!(call.fun, WindowFunctionDefinition::AggregateUDF(_))
        || matches!(call.fun.name(), "first_value" | "last_value" | "nth_value");
    if reads_frame {
        let params = &mut call.params;
        params.args.push(params.filter.take().map_or(lit(true), |filter| *filter));
        let excluding = Excluding {
            function: call.fun.clone(),
            rows,
            is_distinct: std::mem::take(&mut params.distinct),
            result,
            signature: Signature::variadic_any(Volatility::Immutable),
        };
        call.fun = WindowFunctionDefinition::WindowUDF(Arc::new(excluding.into()));
    }
    Ok(expr)
}

/// Takes the arguments of `function`, and then the condition of its `FILTER`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Excluding {
    function: WindowFunctionDefinition,
    rows: Exclusion,
    is_distinct: bool,
    result: FieldRef,
    signature: Signature,
}

impl WindowUDFImpl for Excluding {
    fn name(&self) -> &str {
        "excluding"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(self.result.as_ref().clone().with_name(args.name()).with_nullable(true)))
    }

    fn partition_evaluator(
        &self,
        args: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        let Some((_, fields)) = args.input_fields().split_last() else {
            return internal_err!("a frame with EXCLUDE lacks its filter");
        };
        // A function may need to know that an argument is a constant.
        let argument =
            |(i, expr): (usize, &Arc<dyn PhysicalExpr>)| match collect_columns(expr).is_empty() {
                true => Arc::clone(expr),
                false => Arc::new(Column::new(fields[i].name(), i)),
            };
        Ok(Box::new(Partition {
            call: self.clone(),
            exprs: args.input_exprs()[..fields.len()].iter().enumerate().map(argument).collect(),
            schema: Schema::new(fields.to_vec()),
            ignores_nulls: args.ignore_nulls(),
            row: 0,
            groups: Vec::new(),
            pace: Pace::default(),
        }))
    }
}

/// DataFusion asks for the value of each row of a partition in turn.
#[derive(Debug)]
struct Partition {
    call: Excluding,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    /// The fields of the original arguments.
    schema: Schema,
    ignores_nulls: bool,
    /// The row whose turn it is.
    row: usize,
    /// The runs of rows that are equal in the window's order.
    groups: Vec<Range<usize>>,
    pace: Pace,
}

impl Partition {
    /// The stretches of `frame` that remain for the current row.
    fn remaining(&self, frame: &Range<usize>) -> [Range<usize>; 3] {
        let own = self.row..self.row + 1;
        let group = &self.groups[self.groups.partition_point(|group| group.end <= self.row)];
        let (hole, kept) = match self.call.rows {
            Exclusion::CurrentRow => (&own, 0..0),
            Exclusion::Group => (group, 0..0),
            Exclusion::Ties => (group, own.clone()),
        };
        let end = frame.end.max(frame.start);
        let inside = |row: usize| row.clamp(frame.start, end);
        [0..hole.start, kept, hole.end..end]
            .map(|rows| inside(rows.start)..inside(rows.end.max(rows.start)))
    }

    fn compute(&self, args: &[ArrayRef]) -> Result<ScalarValue> {
        let (fields, rows) = (self.schema.fields(), args.first().map_or(0, |values| values.len()));
        match &self.call.function {
            WindowFunctionDefinition::WindowUDF(function) => {
                let own =
                    PartitionEvaluatorArgs::new(&self.exprs, fields, false, self.ignores_nulls);
                function.partition_evaluator_factory(own)?.evaluate(args, &(0..rows))
            }
            WindowFunctionDefinition::AggregateUDF(function) => {
                let mut accumulator = function.accumulator(AccumulatorArgs {
                    return_field: self.call.result.clone(),
                    schema: &self.schema,
                    ignore_nulls: self.ignores_nulls,
                    order_bys: &[],
                    is_reversed: false,
                    name: function.name(),
                    is_distinct: self.call.is_distinct,
                    exprs: &self.exprs,
                    expr_fields: fields,
                })?;
                if rows > 0 {
                    accumulator.update_batch(args)?;
                }
                accumulator.evaluate()
            }
        }
    }
}

impl PartitionEvaluator for Partition {
    /// `values` has the keys of the window's order after the arguments.
    fn evaluate(&mut self, values: &[ArrayRef], frame: &Range<usize>) -> Result<ScalarValue> {
        self.pace.step(frame.len())?;
        let (args, [condition, keys @ ..]) = values.split_at(self.exprs.len()) else {
            return internal_err!("a frame with EXCLUDE lacks its filter");
        };
        if self.groups.is_empty() {
            self.groups = match keys {
                [] => std::iter::once(0..condition.len()).collect(),
                keys => partition(keys)?.ranges(),
            };
        }
        let stretches = self.remaining(frame);
        self.row += 1;
        let cut = |column: &ArrayRef| {
            let [a, b, c] = stretches.clone().map(|rows| column.slice(rows.start, rows.len()));
            concat(&[&a, &b, &c])
        };
        let wanted = cut(condition)?;
        let args = args.iter().map(|column| Ok(filter(&cut(column)?, wanted.as_boolean())?));
        self.compute(&args.collect::<Result<Vec<_>>>()?)
    }

    fn uses_window_frame(&self) -> bool {
        true
    }
}
