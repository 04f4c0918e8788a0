//! The short path for a ranked text search, where a plan would cost more than finding a rare word.
//!
//! ```sql
//! SELECT id, bm25(body, $1) AS score FROM t WHERE matches(body, $1) ORDER BY score DESC LIMIT 10
//! ```
//!
//! Like the rest of the short path it takes only what it is sure of, and words no error.

use std::sync::Arc;

use sqlparser::ast::{self, Expr, SelectItem};

use super::context::Context;
use super::expression::Operand;
use super::output::Output;
use super::short::{MAX_BYTES, Projection, Simple, position};
use crate::catalog::row::size_of_value;
use crate::catalog::{SearchIndex, Table};
use crate::error::Result;
use crate::syntax::tree;
use crate::table::read::DeadRowFinder;
use crate::table::read::text_search;
use crate::table::search::{Analyzer, TextQuery};
use crate::value::{Field, Type, Value, same_name};

/// Rows are held all at once.
const MAX_ROWS: i64 = 100;

pub(crate) struct RankedSearch {
    table: Arc<Table>,
    index: SearchIndex,
    /// What each call searches for. All must turn out the same.
    texts: Vec<Operand>,
    limit: Operand,
    columns: Arc<[Field]>,
    /// The fields that are read, and for each of `columns` which it is, or `None` for the score.
    fields: Vec<Field>,
    sources: Vec<Option<usize>>,
}

impl RankedSearch {
    pub fn plan(cx: &Context<'_>, query: &ast::Query) -> Option<Self> {
        let Simple { select, table, alias, limit } = Simple::of(cx, query)?;
        let search = |function: &str, expr: &Expr| match tree::plain_call(expr)? {
            (name, args)
                if name == function
                    && let [column, text] = args[..] =>
            {
                Some((position(table, alias, column)?, Operand::of(text)?))
            }
            _ => None,
        };
        let (column, text) = search("matches", select.selection.as_ref()?)?;
        let index = table.text_index(table.schema.fields[column].id)?;
        let mut texts = vec![text];
        let mut is_score = |expr: &Expr| {
            let found = search("bm25", expr).filter(|(scored, _)| *scored == column);
            found.map(|(_, text)| texts.push(text)).is_some()
        };

        let (mut columns, mut fields, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        for item in &select.projection {
            let name = match item {
                SelectItem::UnnamedExpr(expr) if is_score(expr) => "bm25",
                SelectItem::ExprWithAlias { expr, alias } if is_score(expr) => &alias.value,
                _ => {
                    let plain = Projection::plan(table, alias, std::slice::from_ref(item))?;
                    columns.extend_from_slice(&plain.columns);
                    for field in plain.fields(table) {
                        sources.push(Some(fields.len()));
                        fields.push(field.clone());
                    }
                    continue;
                }
            };
            columns.push(Field::new(name, Type::Double));
            sources.push(None);
        }
        let is_ranked = match sole_descending_key(query.order_by.as_ref()?)? {
            Expr::Identifier(name) => {
                let named =
                    columns.iter().zip(&sources).filter(|(c, _)| same_name(&c.name, &name.value));
                named.map(|(_, source)| source).eq([&None])
            }
            other => is_score(other),
        };
        let (table, limit, columns) = (table.clone(), limit?, columns.into());
        (is_ranked && cx.settings().short_path && table.sharding.is_none()).then_some(Self {
            table,
            index,
            texts,
            limit,
            columns,
            fields,
            sources,
        })
    }

    /// `None` leaves the statement to DataFusion.
    pub fn run(&self, cx: &Context<'_>) -> Result<Option<Output>> {
        let value = |operand| Operand::value(operand, cx.params).ok();
        let (Some(first @ Value::Text(text)), Some(&Value::Integer(count @ 0..=MAX_ROWS))) =
            (value(&self.texts[0]), value(&self.limit))
        else {
            return Ok(None);
        };
        let query = TextQuery::parse(text, &mut Analyzer::new(&self.index.search.stemmer)?);
        let (Ok(query), true) = (query, self.texts.iter().all(|text| value(text) == Some(first)))
        else {
            return Ok(None);
        };
        let pieces = Arc::new(DeadRowFinder::new(cx.reader.stack(&self.table))).pieces();
        let Some(hits) = text_search::best(&pieces, &self.index, &query, count as usize)? else {
            return Ok(None);
        };
        cx.check()?;
        let (mut rows, mut bytes) = (Vec::new(), 0);
        for (score, location) in hits {
            let mut values = location.values(&self.fields)?;
            bytes += values.iter().map(size_of_value).sum::<usize>();
            if bytes > MAX_BYTES {
                return Ok(None);
            }
            let cell = |source: &Option<usize>| {
                source.map_or(Value::Double(score), |i| std::mem::take(&mut values[i]))
            };
            rows.push(self.sources.iter().map(cell).collect());
        }
        Ok(Some(Output::rows(self.columns.clone(), rows)))
    }
}

fn sole_descending_key(order: &ast::OrderBy) -> Option<&Expr> {
    match (&order.kind, &order.interpolate) {
        (ast::OrderByKind::Expressions(keys), None) if let [key] = &keys[..] => {
            (key.options.asc == Some(false) && key.with_fill.is_none()).then_some(&key.expr)
        }
        _ => None,
    }
}
