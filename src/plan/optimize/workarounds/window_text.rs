//! Passing text through a window as plain strings, not as `Utf8View`.
//!
//! A window appends each batch to the rows that it still needs. Appending `Utf8View` arrays keeps
//! the buffers of both sides, used or not, so it would hold all the text of a partition until that
//! ends.
//!
//! Case: `a_window_lets_go_of_the_text_that_has_passed` in `tests/silt/memory.rs`.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::{Cast, Expr, LogicalPlan, Window};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::plan::node;

#[derive(Debug)]
pub(crate) struct CopyWindowText;

impl OptimizerRule for CopyWindowText {
    fn name(&self) -> &str {
        "copy_window_text"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        plan.transform_up(|plan| match plan {
            LogicalPlan::Window(window) if takes_text(&window.input) => {
                Ok(Transformed::yes(over_plain_text(window)?))
            }
            other => Ok(Transformed::no(other)),
        })
    }
}

fn takes_text(input: &LogicalPlan) -> bool {
    input.schema().fields().iter().any(|field| plain(field) != *field)
}

/// `field` with plain strings for `Utf8View`, at any depth.
fn plain(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8View => DataType::LargeUtf8,
        DataType::List(element) => DataType::List(plain(element)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain).collect()),
        DataType::Map(entries, sorted) => DataType::Map(plain(entries), *sorted),
        _ => return Arc::clone(field),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// `column` as `target`, from `field` or from its plain form.
fn convert(column: &Column, field: &FieldRef, target: FieldRef) -> Expr {
    let column = Expr::Column(column.clone());
    if plain(field) == *field {
        return column;
    }
    Expr::Cast(Cast::new_from_field(Box::new(column), target))
}

fn over_plain_text(window: Window) -> crate::error::Result<LogicalPlan> {
    let Window { input, window_expr, schema } = window;
    let (columns, width) = (schema.columns(), input.schema().fields().len());
    let (passed, computed) = columns.split_at(width);
    let convert_passed = |target: fn(&FieldRef) -> FieldRef| {
        let fields = passed.iter().zip(schema.fields());
        fields
            .map(move |(column, field)| node::named(convert(column, field, target(field)), column))
    };
    let calls = window_expr.into_iter().zip(computed);
    let calls =
        calls.map(|(call, column)| Ok(node::named(on_original_text(call, &schema)?, column)));
    let input = node::project(Arc::unwrap_or_clone(input), convert_passed(plain).collect())?;
    let window = node::window(input, calls.collect::<crate::error::Result<_>>()?)?;
    let results = computed.iter().cloned().map(Expr::Column);
    node::project(window, convert_passed(Arc::clone).chain(results).collect())
}

/// `call` with its columns as `schema` has them. A key that is just a column sorts the same plain.
fn on_original_text(call: Expr, schema: &DFSchema) -> crate::error::Result<Expr> {
    let Expr::WindowFunction(mut call) = call.unalias_nested().data else {
        return Err(crate::error::Error::internal("a window computes something else than a call"));
    };
    let params = &mut call.params;
    let keys = params.order_by.iter_mut().map(|key| &mut key.expr).chain(&mut params.partition_by);
    let keys = keys.filter(|key| !matches!(key, Expr::Column(_)));
    for expr in keys.chain(&mut params.args).chain(params.filter.as_deref_mut()) {
        *expr = node::replace(std::mem::take(expr), |part| {
            let Expr::Column(column) = part else { return Ok(None) };
            let (_, field) = schema.qualified_field_from_column(column)?;
            Ok(Some(convert(column, field, Arc::clone(field))))
        })?;
    }
    Ok(Expr::WindowFunction(call))
}
