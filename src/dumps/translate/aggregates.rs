//! Calls of aggregate and window functions.

use sqlparser::ast::{self, FunctionArgumentClause, FunctionArguments, WindowType};

use super::Translator;
use super::compare::sort_key;
use super::term::{Alternatives, Kind, Term, helper, plain_text, refusal};
use crate::error::Result;

/// What a call has beside its arguments, as SQL.
#[derive(Default)]
struct Clauses {
    distinct: &'static str,
    order: String,
    /// `FILTER` and `OVER`.
    after: String,
}

impl Clauses {
    fn call(&self, name: &str, args: &str) -> String {
        format!("{name}({}{args}{}){}", self.distinct, self.order, self.after)
    }
}

impl Translator<'_> {
    /// `None` if `name` with these arguments is no aggregate or window function.
    pub(super) fn aggregate(
        &mut self,
        name: &str,
        args: &[Term],
        call: &ast::Function,
    ) -> Result<Option<Term>> {
        let clauses = self.clauses(call)?;
        // Values that differ may be equal once they are converted, and the other way round.
        let compares = !clauses.distinct.is_empty() || matches!(name, "min" | "max");
        if let ([value], true) = (args, compares)
            && (value.kind == Kind::Mixed && matches!(name, "min" | "max")
                || value.collation.ignores_case() && !matches!(name, "min" | "max" | "count")
                || value.kind == Kind::Text && matches!(name, "sum" | "total" | "avg"))
        {
            return Err(refusal(call));
        }
        let of = |args: &str, kind| Term::new(clauses.call(name, args), kind);
        Ok(Some(match (name, args) {
            ("count", []) => of("*", Kind::Integer),
            ("count", [value]) => of(&value.output(), Kind::Integer),
            ("sum", [value]) => sum(value, &clauses)?,
            ("avg", [value]) => of(&value.as_real()?, Kind::Real),
            ("total", [value]) => {
                let sum = clauses.call("sum", &value.as_real()?);
                Term::new(format!("coalesce({sum}, 0)"), Kind::Real)
            }
            ("min" | "max", [value]) => match &value.kind {
                Kind::Boolean | Kind::Null => of(&value.as_integer()?, Kind::Integer),
                Kind::Typed(ty, _) if ty.is_json() => of(&value.as_text()?, Kind::Text),
                Kind::Text if value.collation.ignores_case() => {
                    Term::new(plain_text(&clauses.call(name, &value.output())), Kind::Text)
                }
                kind => of(&value.sql, kind.clone()),
            },
            ("group_concat" | "string_agg", [value, separator @ ..]) if separator.len() < 2 => {
                let separator = match separator.first() {
                    Some(given) => format!("coalesce({}, '')", given.as_text()?),
                    None => "','".into(),
                };
                let args = format!("{}, {separator}", value.as_text()?);
                Term::new(clauses.call("string_agg", &args), Kind::Text)
            }
            ("row_number" | "rank" | "dense_rank", []) => of("", Kind::Integer),
            ("percent_rank" | "cume_dist", []) => of("", Kind::Real),
            ("ntile", [count]) => of(&count.as_integer()?, Kind::Integer),
            ("first_value" | "last_value" | "lag" | "lead", [value]) => {
                of(&value.sql, value.kind.clone())
            }
            ("nth_value" | "lag" | "lead", [value, offset]) => {
                of(&format!("{}, {}", value.sql, offset.as_integer()?), value.kind.clone())
            }
            ("lag" | "lead", [value, offset, default]) => {
                let Alternatives { kind, sql, .. } =
                    Alternatives::of(&[value.clone(), default.clone()])?;
                let value = match kind {
                    Kind::Number | Kind::Numeric => format!("CAST({} AS DOUBLE)", sql[0]),
                    _ => sql[0].clone(),
                };
                of(&format!("{value}, {}, {}", offset.as_integer()?, sql[1]), kind)
            }
            _ => return Ok(None),
        }))
    }

    fn clauses(&mut self, call: &ast::Function) -> Result<Clauses> {
        let mut clauses = Clauses::default();
        if call.null_treatment.is_some() || !call.within_group.is_empty() {
            return Err(refusal(call));
        }
        if let FunctionArguments::List(list) = &call.args {
            if list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct) {
                clauses.distinct = "DISTINCT ";
            }
            for clause in &list.clauses {
                let FunctionArgumentClause::OrderBy(keys) = clause else {
                    return Err(refusal(clause));
                };
                clauses.order = format!(" ORDER BY {}", self.sort_keys(keys)?);
            }
        }
        if let Some(filter) = &call.filter {
            clauses.after = format!(" FILTER (WHERE {})", self.condition(filter)?);
        }
        match &call.over {
            Some(WindowType::NamedWindow(name)) => clauses.after += &format!(" OVER {name}"),
            Some(WindowType::WindowSpec(window)) => {
                clauses.after += &format!(" OVER ({})", self.window(window)?);
            }
            None => {}
        }
        Ok(clauses)
    }

    pub(super) fn window(&mut self, window: &ast::WindowSpec) -> Result<String> {
        let mut parts: Vec<_> = window.window_name.iter().map(ToString::to_string).collect();
        if !window.partition_by.is_empty() {
            let keys = self.exprs(&window.partition_by)?;
            let keys = keys.iter().map(sort_key).collect::<Result<Vec<_>>>()?;
            parts.push(format!("PARTITION BY {}", keys.join(", ")));
        }
        if !window.order_by.is_empty() {
            parts.push(format!("ORDER BY {}", self.sort_keys(&window.order_by)?));
        }
        if let Some(ast::WindowFrame { units, start_bound, end_bound }) = &window.window_frame {
            let end = end_bound.as_ref().unwrap_or(&ast::WindowFrameBound::CurrentRow);
            parts.push(format!("{units} BETWEEN {start_bound} AND {end}"));
        }
        Ok(parts.join(" "))
    }
}

/// A sum is an integer if all that it adds are.
fn sum(value: &Term, clauses: &Clauses) -> Result<Term> {
    let number = value.as_number()?;
    let sql = clauses.call("sum", &number.sql);
    // Text that is no number counts as a float here, though not in arithmetic.
    let test = match value.kind {
        Kind::Text | Kind::Mixed | Kind::Blob => {
            let text = value.as_text()?;
            Some(format!(
                "{} AND {}",
                helper("is_number", &[&text]),
                helper("is_integer", &[&text])
            ))
        }
        _ if number.kind == Kind::Integer => {
            return Ok(Term::new(format!("CAST({sql} AS BIGINT)"), Kind::Integer));
        }
        _ if number.kind == Kind::Real => return Ok(Term::new(sql, Kind::Real)),
        _ => number.integer_test(),
    };
    let for_all = |test| format!("bool_and({} IS NULL OR {test}){}", value.sql, clauses.after);
    Ok(Term::new(sql, Kind::Number).with_test(test.map(for_all)))
}
