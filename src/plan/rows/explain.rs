//! A row plan as text, for `EXPLAIN`.

use super::operator::{AggregateCall, JoinKind, Operator, Scan, SortKey, Step};
use super::path::{Bound, Choices, Extent, Path, Probe};
use super::row_plan::{RowPlan, SubqueryKind};
use super::scalar::{Function, Scalar};
use crate::table::Direction;
use crate::value::text;

impl RowPlan {
    /// A line for each operator, with its inputs indented beneath it.
    pub fn explain(&self) -> Vec<String> {
        let mut lines = Vec::new();
        self.describe(&self.root, 0, &mut lines);
        for (number, subquery) in (1..).zip(&self.subqueries) {
            let how_often = if subquery.is_correlated { "for each outer row" } else { "once" };
            lines.push(format!("Subquery {number}, run {how_often}"));
            self.describe(&subquery.root, 1, &mut lines);
        }
        lines
    }

    fn describe(&self, operator: &Operator, depth: usize, lines: &mut Vec<String>) {
        lines.push(format!("{}{}", "  ".repeat(depth), self.step(&operator.step)));
        operator.inputs().into_iter().for_each(|input| self.describe(input, depth + 1, lines));
    }

    fn step(&self, step: &Step) -> String {
        match step {
            Step::Values(rows) => format!("Values: {}", rows.len()),
            Step::Supplied => "The statement's rows".into(),
            Step::Scan(scan) => join(&scan.paths, "; and ", |path| self.path(scan, path)),
            Step::RankedSearch(search) => format!(
                "Ranked search of {} by index {}: best {}",
                self.tables[search.scan.table].0.name,
                search.index.name,
                self.scalar(&search.count)
            ),
            Step::Filter(_, conditions) => {
                format!("Filter: {}", join(conditions, " AND ", |c| self.scalar(c)))
            }
            Step::Compute(_, values) => {
                format!("Compute: {}", join(values, ", ", |(_, value)| self.scalar(value)))
            }
            Step::Join(kind, ..) => match kind {
                JoinKind::Inner => "Nested loop".into(),
                JoinKind::Left => "Nested loop, left".into(),
                JoinKind::Semi => "Nested loop, semi".into(),
                JoinKind::Anti => "Nested loop, anti".into(),
            },
            Step::Aggregate(_, keys, calls) => {
                let keys = keys.iter().map(|&key| format!("by {}", self.slot_names[key]));
                let parts: Vec<_> = calls.iter().map(|call| self.call(call)).chain(keys).collect();
                format!("Aggregate: {}", parts.join(", "))
            }
            Step::Sort { keys, .. } => format!("Sort: {}", join(keys, ", ", |k| self.sort_key(k))),
            Step::Limit { skip, fetch, .. } => {
                let clause = |word: &str, count: &Scalar| match count {
                    Scalar::Constant(value) if value.is_null() => String::new(),
                    count => format!("{word}{}", self.scalar(count)),
                };
                format!("Limit{}{}", clause(" ", fetch), clause(" offset ", skip))
            }
            Step::Union(_) => "Union".into(),
        }
    }

    fn sort_key(&self, key: &SortKey) -> String {
        format!("{}{}", self.slot_names[key.slot], if key.is_descending { " DESC" } else { "" })
    }

    fn call(&self, call: &AggregateCall) -> String {
        let name = format!("{:?}", call.function).to_lowercase();
        let distinct = if call.is_distinct { "DISTINCT " } else { "" };
        let filter = call.filter.as_ref().map(|test| format!(" FILTER {}", self.scalar(test)));
        format!("{name}({distinct}{}){}", self.scalar(&call.argument), filter.unwrap_or_default())
    }

    fn path(&self, scan: &Scan, path: &Path) -> String {
        let table = &self.tables[scan.table].0.name;
        let probes = join(&path.probes, " OR ", |probe| self.probe(path, probe));
        let mut line = match path.index() {
            Some(columns) => {
                format!("Index scan of {table} ({})", join(columns, ", ", |c| c.name.clone()))
            }
            None if path.is_lookup() => format!("Key lookup in {table}"),
            None if probes.is_empty() => format!("Full scan of {table}"),
            None => format!("Key range of {table}"),
        };
        if scan.direction == Direction::Backward {
            line.push_str(", backward");
        }
        if probes.is_empty() { line } else { format!("{line}: {probes}") }
    }

    fn probe(&self, path: &Path, probe: &Probe) -> String {
        let mut tests: Vec<_> = (probe.equal.iter().zip(&path.columns))
            .map(|(choices, column)| match choices {
                Choices::Null => format!("{} IS NULL", column.name),
                Choices::Values(values) => match &values[..] {
                    [only] => format!("{} = {}", column.name, self.scalar(only)),
                    _ => format!("{} IN ({})", column.name, self.list(values)),
                },
            })
            .collect();
        let name = path.columns.get(probe.equal.len()).map_or("", |column| &column.name);
        let bound = |symbol: &str, bound: &Bound| {
            let equals = if bound.is_inclusive { "=" } else { "" };
            format!("{name} {symbol}{equals} {}", self.scalar(&bound.value))
        };
        match &probe.next {
            Extent::Any => {}
            Extent::NotNull => tests.push(format!("{name} IS NOT NULL")),
            Extent::Between(low, high) => {
                if let Some(low) = low {
                    tests.push(bound(">", low));
                }
                if let Some(high) = high {
                    tests.push(bound("<", high));
                }
            }
            Extent::Prefix(pattern) => tests.push(format!("{name} LIKE {}", self.scalar(pattern))),
        }
        tests.join(" AND ")
    }

    fn list(&self, scalars: &[Scalar]) -> String {
        join(scalars, ", ", |scalar| self.scalar(scalar))
    }

    fn scalar(&self, scalar: &Scalar) -> String {
        let (function, args) = match scalar {
            Scalar::Constant(value) => return text::literal(value),
            Scalar::Parameter(position) => return format!("${}", position + 1),
            Scalar::Derived(number) => return self.scalar(&self.derived[*number]),
            Scalar::Slot(slot) => return self.slot_names[*slot].clone(),
            Scalar::Call(function, args) => (function, args),
        };
        let first = || self.scalar(&args[0]);
        let infix = |word: &str, operands: &[Scalar]| {
            format!("({})", join(operands, &format!(" {word} "), |operand| self.scalar(operand)))
        };
        match function {
            Function::Compare(comparison) => infix(comparison.symbol(), args),
            Function::Arithmetic(operator, _) => infix(operator.symbol(), args),
            Function::IsDistinct => infix("IS DISTINCT FROM", args),
            Function::And => infix("AND", args),
            Function::Or => infix("OR", args),
            Function::Like => infix("LIKE", &args[..2]),
            Function::IsNull => format!("{} IS NULL", first()),
            Function::Is(truth) => format!("{} IS {truth}", first()),
            Function::Not => format!("NOT {}", first()),
            Function::In => format!("{} IN ({})", first(), self.list(&args[1..])),
            Function::Cast { to, .. } => format!("CAST({} AS {to})", first()),
            Function::ParseNumber => first(),
            Function::Case => format!("case({})", self.list(args)),
            Function::Coalesce => format!("coalesce({})", self.list(args)),
            Function::Matches => format!("matches({})", self.list(args)),
            Function::Score => format!("bm25({})", self.list(args)),
            Function::Kernel(number) => {
                let inputs = args.iter().enumerate();
                inputs.fold(self.kernels[*number].description.clone(), |text, (position, arg)| {
                    text.replace(&format!("<input {position}>"), &self.scalar(arg))
                })
            }
            Function::Items(number) => format!("ANY (subquery {})", number + 1),
            Function::Subquery(number) => match self.subqueries[*number].kind {
                SubqueryKind::Value(_) => format!("(subquery {})", number + 1),
                SubqueryKind::Exists => format!("EXISTS (subquery {})", number + 1),
                SubqueryKind::Any(comparison, _) => {
                    format!("{} {} ANY (subquery {})", first(), comparison.symbol(), number + 1)
                }
            },
        }
    }
}

fn join<T>(items: &[T], separator: &str, show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(separator)
}
