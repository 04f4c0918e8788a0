//! `SUMMARIZE`: a row of statistics for each column of a query, from one pass over it.
//!
//! It is bound as one aggregation. Each statistic is a list with an element for each column, and
//! the lists are then unnested side by side.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, SetExpr, TableFactor};

use crate::error::{Error, Result};
use crate::plan::bind::{Binder, Output, prepare, typing};
use crate::plan::node;
use crate::syntax::parse;
use crate::value::Type;

const STATISTICS: [&str; 12] = [
    "column_name",
    "column_type",
    "min",
    "max",
    "approx_unique",
    "avg",
    "std",
    "q25",
    "q50",
    "q75",
    "count",
    "null_percentage",
];

/// The SQL of each statistic, for the column `column`, which users know as `name`.
fn statistics(column: &str, name: &str, ty: &Type) -> [String; 12] {
    let string = |text: &str| format!("'{}'::TEXT", text.replace('\'', "''"));
    let extreme = |function| match ty {
        Type::Boolean | Type::Uuid => format!("{function}({column}::TEXT)"),
        _ if (ty.is_key() || ty.is_text()) && *ty != Type::TsVector => {
            format!("{function}({column})::TEXT")
        }
        _ => "NULL::TEXT".into(),
    };
    let number = format!("{column}::DOUBLE");
    let of_numbers = |sql: String| if ty.is_number() { sql } else { "NULL::DOUBLE".into() };
    let quartile = |fraction| {
        of_numbers(format!(
            "approx_percentile_cont({fraction}) WITHIN GROUP (ORDER BY {number}) \
             FILTER (WHERE abs({number}) < 'Infinity')"
        ))
    };
    let counted = if ty.is_integer() { "BIGINT" } else { "TEXT" };
    [
        string(name),
        string(&ty.to_string()),
        extreme("min"),
        extreme("max"),
        format!("least(approx_distinct({column}::{counted}), count({column}))"),
        of_numbers(format!("avg({number})")),
        of_numbers(format!("stddev({number})")),
        quartile("0.25"),
        quartile("0.5"),
        quartile("0.75"),
        "count(*)".into(),
        format!("(100.0 * (count(*) - count({column})) / nullif(count(*), 0))::DECIMAL(5, 2)"),
    ]
}

impl Binder<'_> {
    /// `args` is the query, as the parser has wrapped it.
    pub(super) fn summarize(&mut self, args: &[FunctionArg]) -> Result<Output> {
        let [FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Subquery(query)))] = args else {
            return Err(Error::syntax("SUMMARIZE takes a table or a query"));
        };
        let Output { plan, columns } = self.query(query)?;
        let (mut names, mut rows) = (Vec::new(), Vec::new());
        for (number, (column, value)) in columns.iter().zip(node::references(&plan)).enumerate() {
            names.push(format!("c{number}"));
            rows.push(statistics(&names[number], &column.name, &typing::type_of_expr(&value)?));
        }
        let item = |(at, statistic): (usize, &&str)| {
            let elements: Vec<_> = rows.iter().map(|row| row[at].as_str()).collect();
            format!("unnest(ARRAY[{}]) AS \"{statistic}\"", elements.join(", "))
        };
        let items: Vec<_> = STATISTICS.iter().enumerate().map(item).collect();
        let mut summary = parse::query(&format!(
            "SELECT {} FROM (SELECT 1) AS s ({})",
            items.join(", "),
            names.join(", ")
        ))?;
        prepare(&mut summary)?;
        if let SetExpr::Select(select) = &mut *summary.body
            && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
        {
            subquery.clone_from(query);
        }
        self.query(&summary).map_err(Error::without_position)
    }
}
