//! Whether a plan means the same on a worker.
//!
//! A function travels as its name alone. So each must be the one that a worker knows by that name,
//! or have a spec and get a name of its own.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::Result as DfResult;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, WindowFunctionDefinition as Window};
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
    let (mut is_sharded, mut stays, mut specs) = (false, false, Vec::<FunctionSpec>::new());
    let (scalars, aggregates) = (hidden_scalar(), hidden_aggregate());
    let renamed = plan.clone().transform_up(|part| {
        if let Some(provider) = node::provider(&part) {
            let source = provider.downcast_ref::<TableSource>();
            is_sharded |= source.is_some_and(|source| source.table.sharding.is_some());
            stays |= source.is_none();
        }
        let is_known = |f| REGISTRY.aggregate.values().chain(&aggregates).any(|known| *known == f);
        part.map_expressions(|expr| {
            expr.transform_up(|mut expr| {
                stays |= match &mut expr {
                    Expr::ScalarFunction(call) => match FunctionSpec::of(&call.func) {
                        Some(spec) => {
                            let number = specs
                                .iter()
                                .position(|other| *other == spec)
                                .unwrap_or(specs.len());
                            call.func = Arc::new(spec.make(number)?);
                            specs.extend((number == specs.len()).then_some(spec));
                            false
                        }
                        None => !REGISTRY
                            .scalar
                            .get(call.name())
                            .into_iter()
                            .chain(&scalars)
                            .any(|known| *known == call.func),
                    },
                    Expr::AggregateFunction(call) => !is_known(call.func.clone()),
                    Expr::WindowFunction(call) => match &call.fun {
                        Window::AggregateUDF(function) => !is_known(function.clone()),
                        Window::WindowUDF(function) => {
                            REGISTRY.window.get(function.name()) != Some(function)
                        }
                    },
                    _ => false,
                };
                Ok(Transformed::yes(expr))
            })
        })
    })?;
    Ok((is_sharded && !stays).then_some((renamed.data, FunctionSpecs { specs })))
}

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
