//! Aggregates that are another one with a filter or an order.
//!
//! ```text
//! count_if(paid)          count(*) FILTER (WHERE paid)
//! arg_max(name, price)    first_value(name ORDER BY price DESC) FILTER (WHERE neither is null)
//! ```

use datafusion::logical_expr::{Expr, Operator, lit};
use sqlparser::ast;

use super::arguments::Arguments;
use crate::error::{Error, Result};
use crate::plan::bind::{Binder, access, opaque, typing};
use crate::plan::node;

pub(super) fn is_shorthand(name: &str) -> bool {
    matches!(name, "count_if" | "arg_max" | "arg_min")
}

impl Binder<'_> {
    /// A call of a function that [`is_shorthand`].
    pub(super) fn shorthand(
        &mut self,
        call: &ast::Function,
        name: &str,
        mut args: Arguments,
    ) -> Result<Expr> {
        args.require_unnamed(name)?;
        if args.distinct
            || args.nulls.is_some()
            || !args.order.is_empty()
            || !call.within_group.is_empty()
        {
            return Err(Error::syntax(format!("{name} takes no DISTINCT, ORDER BY or NULLS")));
        }
        let filtered = |values: Vec<Expr>, mut tests: Vec<Expr>| {
            tests.extend(args.filter.as_deref().cloned());
            let filter = Some(Box::new(node::combine(Operator::And, tests)));
            Arguments { values, filter, ..Arguments::default() }
        };
        let (value, key) = match (name, &mut args.values[..]) {
            ("count_if", [test]) => {
                let test = typing::condition(std::mem::take(test), name)?;
                return self.call_with(
                    call,
                    "count".into(),
                    filtered(vec![lit(1_i64)], vec![test]),
                );
            }
            ("arg_max" | "arg_min", [value, key]) => {
                let [value, key] = [value, key].map(|own| typing::settle(std::mem::take(own)));
                (value, opaque::sort_key(key)?)
            }
            ("count_if", _) => return Err(Error::no_overload("count_if takes one condition")),
            _ => {
                return Err(Error::no_overload(format!(
                    "{name} takes a value, and what to compare"
                )));
            }
        };
        let tests = vec![value.clone().is_not_null(), key.clone().is_not_null()];
        if call.over.is_none() {
            let order = vec![key.sort(name == "arg_min", false)];
            let args = Arguments { order, ..filtered(vec![value], tests) };
            return self.call_with(call, "first_value".into(), args);
        }
        // An aggregate over a window takes no order of its own, so it compares pairs.
        let pairs = filtered(vec![access::row(vec![key, value])?], tests);
        let best = self.call_with(call, name.replace("arg_", ""), pairs)?;
        Ok(access::fields(&best)?.swap_remove(1).1)
    }
}
