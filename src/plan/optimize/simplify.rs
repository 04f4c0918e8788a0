//! Simplifying expressions without losing nulls.
//!
//! DataFusion's simplifier turns `x IN (1, 2) AND x IN (3, 4)` into false and `s ~ '.*'` into
//! `s IS NOT NULL`, though both are null for a null. Each rewrite here holds for all three
//! outcomes.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, Result, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::{InList, ScalarFunction};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    BinaryExpr, Case, Expr, LogicalPlan, Operator, Volatility, binary_expr, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::constant;
use crate::functions::workarounds::costly_patterns;
use crate::interrupt;
use crate::plan::node;

#[derive(Debug)]
pub(super) struct Simplify;

impl OptimizerRule for Simplify {
    fn name(&self) -> &str {
        "simplify"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        interrupt::check()?;
        let schema = match plan.inputs().as_slice() {
            _ if !node::any_expression(&plan, |expr| !matches!(expr, Expr::Column(_))) => {
                return Ok(Transformed::no(plan));
            }
            [input] => Arc::clone(input.schema()),
            [left, right] => Arc::new(left.schema().join(right.schema())?),
            _ => Arc::new(DFSchema::empty()),
        };
        let (simplifier, names) = (Simplifier::new(schema, config), NamePreserver::new(&plan));
        let is_condition = matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            let expr = simplifier.expr(expr)?.data;
            Ok(Transformed::yes(name.restore(if is_condition { condition(expr) } else { expr })))
        })
    }
}

pub(super) struct Simplifier {
    context: SimplifyContext,
    props: ExecutionProps,
}

impl Simplifier {
    pub fn new(schema: DFSchemaRef, config: &dyn OptimizerConfig) -> Self {
        let started = config.query_execution_start_time();
        let context = SimplifyContext::builder()
            .with_schema(schema)
            .with_config_options(config.options())
            .with_query_execution_start_time(started);
        let mut props = ExecutionProps::new();
        (props.query_execution_start_time, props.config_options) =
            (started, Some(config.options()));
        Self { context: context.build(), props }
    }

    pub fn expr(&self, expr: Expr) -> Result<Transformed<Expr>> {
        expr.transform_up(|part| self.step(part).map(Transformed::yes))
    }

    /// Simplifies `expr`, whose operands are simple already.
    fn step(&self, expr: Expr) -> Result<Expr> {
        let expr = match expr {
            Expr::Literal(..) | Expr::Column(_) => return Ok(expr),
            Expr::ScalarFunction(ScalarFunction { func, args }) => match func
                .simplify(args, &self.context)?
            {
                ExprSimplifyResult::Original(args) => {
                    Expr::ScalarFunction(ScalarFunction { func, args })
                }
                ExprSimplifyResult::Simplified(Expr::ScalarFunction(same)) if same.func == func => {
                    Expr::ScalarFunction(same)
                }
                ExprSimplifyResult::Simplified(other) => return Ok(self.expr(other)?.data),
            },
            Expr::AggregateFunction(call) => match call.func.simplify() {
                Some(simplify) => simplify(call, &self.context)?,
                None => Expr::AggregateFunction(call),
            },
            Expr::WindowFunction(call) => match call.simplify() {
                Some(simplify) => simplify(*call, &self.context)?,
                None => Expr::WindowFunction(call),
            },
            Expr::Not(operand) => negate(*operand),
            Expr::BinaryExpr(binary) => operator(binary),
            Expr::Case(case) if case.expr.is_none() => self.case(case)?,
            Expr::Cast(cast)
                if self.context.get_data_type(&cast.expr)? == *cast.field.data_type()
                    && cast.field.metadata().is_empty()
                    && !matches!(*cast.expr, Expr::Literal(..)) =>
            {
                *cast.expr
            }
            other => other,
        };
        Ok(match costly_patterns::stoppable(expr) {
            Expr::Not(call) if matches!(*call, Expr::ScalarFunction(_)) => negate(self.fold(*call)),
            other => self.fold(other),
        })
    }

    /// An error is left for when the expression is reached, which it may never be.
    fn fold(&self, expr: Expr) -> Expr {
        let operands = expr.apply_children(|operand| match operand {
            Expr::Literal(..) => Ok(TreeNodeRecursion::Continue),
            _ => Ok(TreeNodeRecursion::Stop),
        });
        if matches!(operands, Ok(TreeNodeRecursion::Continue))
            && constant::needs_no_row(&expr, Volatility::Stable)
            && let Ok(value) = constant::compute(&expr, &self.props)
        {
            return constant::literal_for(&expr, value);
        }
        expr
    }

    fn case(&self, mut case: Case) -> Result<Expr> {
        let data_type = self.context.get_data_type(&case.when_then_expr[0].1)?;
        let branches = &mut case.when_then_expr;
        branches
            .retain(|(when, _)| !matches!(**when, Expr::Literal(..)) || truth(when) == Some(true));
        if let Some(certain) = branches.iter().position(|(when, _)| truth(when) == Some(true)) {
            case.else_expr = branches.drain(certain..).next().map(|(_, then)| then);
        }
        Ok(match case.else_expr {
            _ if !branches.is_empty() => Expr::Case(case),
            Some(otherwise) => *otherwise,
            None => node::null_of(&data_type)?,
        })
    }
}

fn truth(expr: &Expr) -> Option<bool> {
    match expr {
        Expr::Literal(ScalarValue::Boolean(value), _) => *value,
        _ => None,
    }
}

fn is_comparison(op: Operator) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq)
}

fn operator(BinaryExpr { left, op, right }: BinaryExpr) -> Expr {
    let is_null = |expr: &Expr| matches!(expr, Expr::Literal(value, _) if value.is_null());
    if is_comparison(op) && (is_null(&left) || is_null(&right)) {
        return lit(ScalarValue::Boolean(None));
    }
    if let Operator::And | Operator::Or = op {
        let decides = op == Operator::Or;
        match (truth(&left), truth(&right)) {
            (Some(value), _) => return if value == decides { *left } else { *right },
            (_, Some(value)) => return if value == decides { *right } else { *left },
            _ => {}
        }
    }
    // Scans look for the column on the left.
    match (&*left, op.swap()) {
        (Expr::Literal(..), Some(swapped)) if is_comparison(op) => {
            binary_expr(*right, swapped, *left)
        }
        _ => Expr::BinaryExpr(BinaryExpr { left, op, right }),
    }
}

fn negate(expr: Expr) -> Expr {
    match expr {
        Expr::Literal(ScalarValue::Boolean(value), _) => {
            lit(ScalarValue::Boolean(value.map(|v| !v)))
        }
        Expr::Not(operand) => *operand,
        Expr::IsNull(operand) => Expr::IsNotNull(operand),
        Expr::IsNotNull(operand) => Expr::IsNull(operand),
        Expr::InList(list) => Expr::InList(InList { negated: !list.negated, ..list }),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (op, op.negate()) {
            (Operator::And, _) => negate(*left).or(negate(*right)),
            (Operator::Or, _) => negate(*left).and(negate(*right)),
            (_, Some(opposite)) if is_comparison(op) => binary_expr(*left, opposite, *right),
            _ => Expr::Not(Box::new(Expr::BinaryExpr(BinaryExpr { left, op, right }))),
        },
        other => Expr::Not(Box::new(other)),
    }
}

/// Reshapes the disjunctions of a filter, so that joins and scans can use them.
fn condition(expr: Expr) -> Expr {
    let parts = node::split(Operator::And, expr).into_iter().flat_map(|part| match &part {
        Expr::BinaryExpr(either) if either.op == Operator::Or && !part.is_volatile() => {
            factor(as_lists(node::split(Operator::Or, part)))
        }
        _ => vec![part],
    });
    let parts: Vec<Expr> = parts.collect();
    // No row passes a part that is null.
    if parts.iter().any(|part| matches!(part, Expr::Literal(value, _) if value.is_null())) {
        return lit(false);
    }
    node::combine(Operator::And, parts)
}

/// Gathers the `alternatives` of the form `column = literal` into a list for each column.
fn as_lists(alternatives: Vec<Expr>) -> Vec<Expr> {
    let (mut lists, mut others) = (Vec::<(Expr, Vec<Expr>)>::new(), Vec::new());
    for alternative in alternatives {
        match alternative {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
                if is_listable(&left, &right) =>
            {
                match lists.iter_mut().find(|(column, _)| *column == *left) {
                    Some((_, items)) => items.push(*right),
                    None => lists.push((*left, vec![*right])),
                }
            }
            other => others.push(other),
        }
    }
    let test = |(column, mut items): (Expr, Vec<Expr>)| match items.len() {
        1 => column.eq(items.swap_remove(0)),
        _ => column.in_list(items, false),
    };
    lists.into_iter().map(test).chain(others).collect()
}

/// Whether `left = right` compares a column with a literal that is not a float.
fn is_listable(left: &Expr, right: &Expr) -> bool {
    let is_exact = |value: &ScalarValue| !value.data_type().is_floating();
    matches!(left, Expr::Column(_)) && right.as_literal().is_some_and(is_exact)
}

/// `(a AND b) OR (a AND c)` as the conjuncts `a` and `b OR c`.
fn factor(alternatives: Vec<Expr>) -> Vec<Expr> {
    let mut alternatives: Vec<_> =
        alternatives.into_iter().map(|a| node::split(Operator::And, a)).collect();
    let mut common = alternatives[0].clone();
    common.retain(|part| alternatives.iter().all(|alternative| alternative.contains(part)));
    alternatives
        .iter_mut()
        .for_each(|alternative| alternative.retain(|part| !common.contains(part)));
    if alternatives.iter().all(|alternative| !alternative.is_empty()) {
        let rest = alternatives.into_iter().map(|parts| node::combine(Operator::And, parts));
        common.push(node::combine(Operator::Or, rest.collect()));
    }
    common
}
