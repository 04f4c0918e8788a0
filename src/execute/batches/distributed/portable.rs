//! Whether a plan means the same on a worker.
//!
//! A function travels as its name alone. So each must be the one that a worker knows by that name,
//! or have a `FunctionSpec` from which a worker can make it, and get a name of its own.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::Result as DfResult;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{
    AggregateUDF, Expr, LogicalPlan, ScalarUDF, WindowFunctionDefinition as Window,
};
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion_distributed::NetworkBoundaryExt;
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;

use super::Physical;
use super::codec::Codec;
use super::function_spec::{hidden_aggregate, hidden_scalar};
use crate::error::Result;
use crate::execute::batches::scan::shipped::ShippedScan;
use crate::functions::registry::REGISTRY;
use crate::plan::node;
use crate::plan::source::TableSource;
use crate::proto::worker::{FunctionSpec, FunctionSpecs};

/// `plan` with its own functions renamed, and their specs. `None` if it reads no sharded table,
/// reads anything but tables, or has a function that cannot travel.
pub(super) fn prepare(plan: &LogicalPlan) -> Result<Option<(LogicalPlan, FunctionSpecs)>> {
    let (mut is_sharded, mut is_portable, mut specs) = (false, true, Vec::new());
    let renamed = plan.clone().transform_up(|part| {
        if let Some(provider) = node::provider(&part) {
            let source = provider.downcast_ref::<TableSource>();
            is_sharded |= source.is_some_and(|source| source.table.sharding.is_some());
            is_portable &= source.is_some();
        }
        part.map_expressions(|expr| {
            expr.transform_up(|mut expr| {
                if let Expr::ScalarFunction(call) = &mut expr
                    && let Some(spec) = FunctionSpec::of(&call.func)
                {
                    call.func = Arc::new(numbered(spec, &mut specs)?);
                } else {
                    is_portable &= is_known_to_workers(&expr);
                }
                Ok(Transformed::yes(expr))
            })
        })
    })?;
    Ok((is_sharded && is_portable).then_some((renamed.data, FunctionSpecs { specs })))
}

/// The function that `spec` describes, named for its position in `specs`. Adds it there if it is
/// new.
fn numbered(spec: FunctionSpec, specs: &mut Vec<FunctionSpec>) -> Result<ScalarUDF> {
    let number = specs.iter().position(|other| *other == spec).unwrap_or(specs.len());
    if number == specs.len() {
        specs.push(spec);
    }
    specs[number].make(number)
}

/// False if `expr` is a call of a function that a worker lacks, or has another one under its name.
fn is_known_to_workers(expr: &Expr) -> bool {
    let is_known_aggregate = |function: &Arc<AggregateUDF>| {
        REGISTRY.aggregate.get(function.name()) == Some(function)
            || hidden_aggregate().contains(function)
    };
    match expr {
        Expr::ScalarFunction(call) => {
            REGISTRY.scalar.get(call.name()) == Some(&call.func)
                || hidden_scalar().contains(&call.func)
        }
        Expr::AggregateFunction(call) => is_known_aggregate(&call.func),
        Expr::WindowFunction(call) => match &call.fun {
            Window::AggregateUDF(function) => is_known_aggregate(function),
            Window::WindowUDF(function) => REGISTRY.window.get(function.name()) == Some(function),
        },
        _ => true,
    }
}

/// Whether every operator of `plan` can be sent as bytes, and would give the same rows there.
pub(super) fn can_travel(plan: &Physical) -> bool {
    // The mark that tells JSON from text is lost from a computed value.
    let loses_type = |expr: &Arc<dyn PhysicalExpr>| {
        let is_computed = expr.is::<ScalarFunctionExpr>() || expr.is::<Literal>();
        Ok(is_computed && !expr.return_field(&Schema::empty())?.metadata().is_empty())
    };
    let stays = |part: &Physical| -> DfResult<bool> {
        let found = part.apply_expressions(&mut |expr| {
            Ok(if expr.exists(loses_type)? {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        })?;
        Ok(found == TreeNodeRecursion::Stop || !only_reads_silt(part))
    };
    matches!(plan.exists(stays), Ok(false))
        && physical_plan_to_bytes_with_extension_codec(Arc::clone(plan), &Codec(None)).is_ok()
}

/// Whether a worker may run this operator: it writes nothing, and reads no file of its own choice.
pub(super) fn only_reads_silt(part: &Physical) -> bool {
    match part.children().len() {
        0 => {
            part.is::<ShippedScan>()
                || part.is_network_boundary()
                || matches!(part.name(), "EmptyExec" | "PlaceholderRowExec")
        }
        _ => part.name() != "DataSinkExec",
    }
}
