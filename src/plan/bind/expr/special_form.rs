//! Operators and forms such as `SUBSTRING(a FROM b)`, which DataFusion's SQL planner translates.
//!
//! The operands are bound here. The planner sees each as a column of a made-up table, and the
//! bound operands then take the place of those columns.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, TableReference, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, PlannerResult, RawBinaryExpr,
};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use sqlparser::ast::{self, BinaryOperator, VisitorMut};

use crate::error::{Error, Result};
use crate::functions::PLANNERS;
use crate::functions::registry::REGISTRY;
use crate::plan::bind::typing::{describe, known_type};
use crate::plan::bind::{Binder, typing};
use crate::plan::node;
use crate::plan::node::NO_COLUMNS;
use crate::syntax::walk;

impl Binder<'_> {
    pub(crate) fn special_form(&mut self, form: &ast::Expr) -> Result<Expr> {
        let mut template = form.clone();

        let mut operands = Operands { inside: false, taken: Vec::new() };
        let ControlFlow::Continue(()) = walk::with_visitor(&mut template, &mut operands);
        let bound = self.exprs(&operands.taken)?;
        typing::signed(typing::coerce(translate(template, bound)?)?)
    }

    /// `left op right`, for an operator that is neither a comparison nor `AND` or `OR`.
    pub(crate) fn operator(&self, left: Expr, op: &BinaryOperator, right: Expr) -> Result<Expr> {
        let types = (known_type(&left)?, known_type(&right)?);
        let mut raw = RawBinaryExpr { op: op.clone(), left, right };
        for planner in PLANNERS.iter() {
            match planner.plan_binary_op(raw, &NO_COLUMNS)? {
                PlannerResult::Planned(planned) => return typing::coerce(planned.unalias()),
                PlannerResult::Original(original) => raw = original,
            }
        }
        let (left, right) = (Box::new(stand_in(0)), Box::new(stand_in(1)));
        let template = ast::Expr::BinaryOp { left, op: op.clone(), right };
        typing::coerce(translate(template, vec![raw.left, raw.right])?).map_err(|_| {
            let (left, right) = (describe(&types.0), describe(&types.1));
            Error::no_overload(format!("there is no operator {left} {op} {right}; cast an operand"))
        })
    }
}

fn stand_in(position: usize) -> ast::Expr {
    ast::Expr::Identifier(ast::Ident::new(position.to_string()))
}

/// Takes the direct operands out of an expression, but for quoted literals.
struct Operands {
    inside: bool,
    taken: Vec<ast::Expr>,
}

impl VisitorMut for Operands {
    type Break = Infallible;

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Infallible> {
        let is_quoted = matches!(expr, ast::Expr::Value(v) if matches!(v.value, ast::Value::SingleQuotedString(_)));
        if self.inside && !is_quoted {
            self.taken.push(std::mem::replace(expr, stand_in(self.taken.len())));
        }
        self.inside = true;
        ControlFlow::Continue(())
    }
}

fn translate(template: ast::Expr, operands: Vec<Expr>) -> Result<Expr> {
    let field = |(position, operand): (usize, &Expr)| {
        Ok(node::field_of(operand)?.as_ref().clone().with_name(position.to_string()))
    };
    let fields = operands.iter().enumerate().map(field).collect::<Result<Vec<_>>>()?;
    let schema = DFSchema::from_unqualified_fields(fields.into(), HashMap::new())?;
    let planned =
        SqlToRel::new(&Functions).sql_to_expr(template, &schema, &mut PlannerContext::new())?;
    node::replace(planned.unalias(), |part| match part {
        Expr::Column(column) => {
            Ok(column.name.parse().ok().and_then(|position: usize| operands.get(position).cloned()))
        }
        _ => Ok(None),
    })
}

/// What the planner may look up: functions, and no tables.
struct Functions;

impl ContextProvider for Functions {
    fn get_table_source(
        &self,
        name: TableReference,
    ) -> datafusion::common::Result<Arc<dyn TableSource>> {
        internal_err!("table {name} is named inside an operator")
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &PLANNERS
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        REGISTRY.scalar.get(name).cloned()
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, _: &str) -> Option<Arc<AggregateUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        static DEFAULT: LazyLock<ConfigOptions> = LazyLock::new(ConfigOptions::default);
        &DEFAULT
    }

    fn udf_names(&self) -> Vec<String> {
        REGISTRY.scalar.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
