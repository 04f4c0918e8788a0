//! Window functions, and the set-returning functions of a select list, which run after them.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, LogicalPlan, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition, lit,
};
use sqlparser::ast::{self, NamedWindowExpr, WindowSpec, WindowType};

use super::arguments::{self, Arguments};
use crate::error::{Error, Result};
use crate::functions::registry::REGISTRY;
use crate::functions::workarounds::frames::exclusion::leave_out;
use crate::plan::bind::workarounds::range_key;
use crate::plan::bind::{Binder, literal, place_name, refuse, typing};
use crate::plan::node;
use crate::syntax::parse::exclusion;
use crate::value::{Type, same_name};

/// Whether `expr` holds something that is computed only after grouping.
pub(crate) fn is_late(expr: &Expr) -> bool {
    node::contains(expr, |part| matches!(part, Expr::WindowFunction(_) | Expr::Unnest(_)))
}

/// Whether `expr` holds a set-returning function.
pub(crate) fn gives_rows(expr: &Expr) -> bool {
    node::contains(expr, |part| matches!(part, Expr::Unnest(_)))
}

impl Binder<'_> {
    pub(crate) fn window_call(
        &mut self,
        name: &str,
        mut args: Arguments,
        over: &WindowType,
    ) -> Result<Expr> {
        if let Some(clause) = self.level()?.scalar_clause {
            return Err(Error::windowing(format!("window functions are not allowed in {clause}")));
        }
        refuse(&[(!args.order.is_empty(), "ORDER BY inside a window function's brackets")])?;
        let function = match (REGISTRY.window.get(name), REGISTRY.aggregate.get(name)) {
            (Some(function), _) => {
                refuse(&[(
                    args.distinct || args.filter.is_some(),
                    "DISTINCT or FILTER on this function",
                )])?;
                WindowFunctionDefinition::WindowUDF(Arc::clone(function))
            }
            (_, Some(function))
                if args.nulls.is_some() && !function.supports_null_handling_clause() =>
            {
                return Err(Error::syntax(format!("{name} takes no NULLS clause")));
            }
            (_, Some(function)) => WindowFunctionDefinition::AggregateUDF(Arc::clone(function)),
            _ if REGISTRY.scalar.contains_key(name) => {
                return Err(Error::syntax(format!(
                    "{name} is a scalar function, so it takes no OVER"
                )));
            }
            _ => return Err(arguments::unknown_function(name)),
        };
        let defined = &self.level()?.windows;
        let mut spec = match over {
            WindowType::NamedWindow(name) => named_window(name, defined)?,
            WindowType::WindowSpec(spec) => inherit(spec, defined)?,
        };
        let excluded = spec.partition_by.iter().find_map(exclusion);
        spec.partition_by.retain(|key| exclusion(key).is_none());
        let partition_by: Vec<_> =
            self.exprs(&spec.partition_by)?.into_iter().map(typing::settle).collect();
        let mut order_by = self.sort_keys(&spec.order_by)?;
        let mut window_frame = match &spec.window_frame {
            Some(frame) => self.frame(frame, &mut order_by)?,
            None => WindowFrame::new((!order_by.is_empty()).then_some(false)),
        };
        window_frame.regularize_order_bys(&mut order_by)?;
        let has_no_offset = |bound: &WindowFrameBound| {
            bound.is_unbounded() || *bound == WindowFrameBound::CurrentRow
        };
        if window_frame.units == WindowFrameUnits::Range
            && has_no_offset(&window_frame.start_bound)
            && has_no_offset(&window_frame.end_bound)
        {
            // It means the same, and DataFusion has ranges only for some types of key.
            let WindowFrame { start_bound, end_bound, .. } = window_frame;
            window_frame =
                WindowFrame::new_bounds(WindowFrameUnits::Groups, start_bound, end_bound);
        }
        let mut values = args.positional(&function.signature())?;
        if let ("lag" | "lead", [value, _, default]) = (name, values.as_mut_slice()) {
            let unified = typing::unify(vec![value.clone(), default.clone()], name)?;
            (*value, *default) = (unified[0].clone(), unified[1].clone());
        }
        if let ("nth_value", [_, position]) = (name, values.as_mut_slice()) {
            let wanted = typing::convert(position.clone(), &DataType::Int64)?;
            *position = match literal::constant(wanted, "the position of nth_value")? {
                ScalarValue::Int64(Some(wanted @ 1..)) => lit(wanted),
                _ => return Err(Error::invalid("the position of nth_value must be above zero")),
            };
        }
        let keys = order_by.iter().map(|key| &key.expr);
        if values.iter().chain(&partition_by).chain(keys).any(is_late) {
            return Err(Error::windowing(
                "a window function cannot hold another, or a set of rows",
            ));
        }
        let call = arguments::resolve(name, values, |values| {
            let params = WindowFunctionParams {
                args: values,
                partition_by: partition_by.clone(),
                order_by: order_by.clone(),
                window_frame: window_frame.clone(),
                filter: args.filter.clone(),
                null_treatment: args.nulls,
                distinct: args.distinct,
            };
            Expr::from(WindowFunction { fun: function.clone(), params })
        })?;
        typing::signed(match excluded {
            Some(rows) => leave_out(call, rows, &node::NO_COLUMNS)?,
            None => call,
        })
    }

    /// A `RANGE` frame with an offset may replace the key of `order`.
    fn frame(&mut self, frame: &ast::WindowFrame, order: &mut [SortExpr]) -> Result<WindowFrame> {
        use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
        let (start, end) = (&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&CurrentRow));
        if let (Following(None), _)
        | (_, Preceding(None))
        | (Following(_), CurrentRow)
        | (CurrentRow | Following(_), Preceding(_)) = (start, end)
        {
            return Err(Error::windowing(format!("a frame cannot run from {start} to {end}")));
        }
        let units = match frame.units {
            ast::WindowFrameUnits::Rows => WindowFrameUnits::Rows,
            ast::WindowFrameUnits::Range => WindowFrameUnits::Range,
            ast::WindowFrameUnits::Groups => WindowFrameUnits::Groups,
        };
        let has_offset = |bound| matches!(bound, &Preceding(Some(_)) | &Following(Some(_)));
        let mut key_type = None;
        if units == WindowFrameUnits::Range && (has_offset(start) || has_offset(end)) {
            let [key] = order else {
                return Err(Error::windowing(
                    "a RANGE frame with an offset needs exactly one ORDER BY key",
                ));
            };
            let ty = typing::type_of_expr(&key.expr)?.base().clone();
            key.expr = range_key::sort_key(std::mem::take(&mut key.expr), ty.clone());
            key_type = Some(ty);
        }
        let mut bound = |bound: &ast::WindowFrameBound| {
            Result::<_>::Ok(match bound {
                CurrentRow => WindowFrameBound::CurrentRow,
                Preceding(offset) => {
                    WindowFrameBound::Preceding(self.offset(offset.as_deref(), key_type.as_ref())?)
                }
                Following(offset) => {
                    WindowFrameBound::Following(self.offset(offset.as_deref(), key_type.as_ref())?)
                }
            })
        };
        Ok(WindowFrame::new_bounds(units, bound(start)?, bound(end)?))
    }

    /// How far a frame reaches: as a distance between keys of `key_type`, or else in rows or groups.
    /// Null means unbounded.
    fn offset(
        &mut self,
        offset: Option<&ast::Expr>,
        key_type: Option<&Type>,
    ) -> Result<ScalarValue> {
        const CLAUSE: &str = "a frame's offset";
        let Some(offset) = offset else { return Ok(ScalarValue::UInt64(None)) };
        let offset = self.expr(offset)?;
        if let Some(key_type) = key_type {
            return range_key::offset(offset, key_type);
        }
        match literal::constant(typing::convert(offset, &DataType::Int64)?, CLAUSE)? {
            ScalarValue::Int64(Some(count @ 0..)) => Ok(ScalarValue::UInt64(Some(count as u64))),
            _ => Err(Error::invalid(format!("{CLAUSE} must not be null or negative"))),
        }
    }

    /// Computes the window functions in `exprs`, and puts their columns in their place.
    pub(crate) fn compute_windows(
        &mut self,
        plan: LogicalPlan,
        exprs: &mut [Expr],
    ) -> Result<LogicalPlan> {
        let mut calls = self.extract(exprs, |part| matches!(part, Expr::WindowFunction(_)))?;
        let mut plan = self.join_subqueries(plan, &mut calls)?;
        let keys = |call: &Expr| match call.clone().unalias() {
            Expr::WindowFunction(call) => Some((call.params.partition_by, call.params.order_by)),
            _ => None,
        };
        while let Some(shared) = calls.first().map(keys) {
            plan = node::window(plan, calls.extract_if(.., |call| keys(call) == shared).collect())?;
        }
        Ok(plan)
    }

    /// Gives each row as many times as the longest set-returning function in `exprs` has values.
    /// Nested calls run level by level, and all calls that hold no other are of the first level.
    pub(crate) fn expand_sets(
        &mut self,
        plan: LogicalPlan,
        exprs: &mut [Expr],
    ) -> Result<LogicalPlan> {
        let is_innermost =
            |part: &Expr| matches!(part, Expr::Unnest(call) if !gives_rows(&call.expr));
        let calls = self.extract(exprs, is_innermost)?;
        let (mut lists, mut columns) = (Vec::new(), Vec::new());
        for call in calls {
            if let Expr::Alias(alias) = call
                && let Expr::Unnest(call) = *alias.expr
            {
                let column = Column::new_unqualified(alias.name);
                lists.push(node::named(*call.expr, &column));
                columns.push(column);
            }
        }
        if lists.is_empty() {
            return Ok(plan);
        }
        let plan = self.join_subqueries(plan, &mut lists)?;
        let all = [node::references(&plan), lists].concat();
        self.expand_sets(node::flatten(node::project(plan, all)?, columns)?, exprs)
    }

    /// Replaces the parts of `exprs` that pass `test` with new columns, and gives them so named.
    fn extract(&mut self, exprs: &mut [Expr], test: fn(&Expr) -> bool) -> Result<Vec<Expr>> {
        let mut found: Vec<(Expr, Column)> = Vec::new();
        for expr in exprs {
            *expr = node::replace(std::mem::take(expr), |part| {
                if !test(part) {
                    return Ok(None);
                }
                let position =
                    found.iter().position(|(other, _)| other == part).unwrap_or_else(|| {
                        found.push((part.clone(), self.names.column("value")));
                        found.len() - 1
                    });
                Ok(Some(node::reference(found[position].1.clone(), &node::field_of(part)?)))
            })?;
        }
        Ok(found.into_iter().map(|(call, column)| node::named(call, &column)).collect())
    }
}

/// The window that `name` is among those `defined`, each of which may build on an earlier one.
fn named_window(name: &ast::Ident, defined: &[ast::NamedWindowDefinition]) -> Result<WindowSpec> {
    let Some(position) = defined.iter().position(|w| same_name(&w.0.value, &name.value)) else {
        let what = format!("window \"{}\" not found", name.value);
        let known = defined.iter().map(|window| window.0.value.as_str());
        return Err(place_name(Error::unknown_name(what, &name.value, known), name));
    };
    match &defined[position].1 {
        NamedWindowExpr::NamedWindow(other) => named_window(other, &defined[..position]),
        NamedWindowExpr::WindowSpec(spec) => inherit(spec, &defined[..position]),
    }
}

/// `spec`, with the partitions and the order of the window that it builds on.
fn inherit(spec: &WindowSpec, defined: &[ast::NamedWindowDefinition]) -> Result<WindowSpec> {
    let Some(name) = &spec.window_name else { return Ok(spec.clone()) };
    let mut base = named_window(name, defined)?;
    let both_ordered = !spec.order_by.is_empty() && !base.order_by.is_empty();
    let has_keys = spec.partition_by.iter().any(|key| exclusion(key).is_none());
    if has_keys || both_ordered || base.window_frame.is_some() {
        let problem = format!(
            "a window built on \"{}\" can only add an order that it lacks, and a frame if it has none",
            name.value
        );
        return Err(place_name(Error::syntax(problem), name));
    }
    base.partition_by.extend_from_slice(&spec.partition_by);
    base.order_by.extend_from_slice(&spec.order_by);
    base.window_frame.clone_from(&spec.window_frame);
    Ok(base)
}
