//! Queries: `WITH`, select lists, grouping, set operations, `ORDER BY` and `LIMIT`.

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, Expr, GroupByExpr, LimitClause, NamedWindowExpr, OrderByExpr, OrderByKind, Query,
    SelectItem, SelectItemQualifiedWildcardKind, SetExpr, SetQuantifier,
};

use super::Translator;
use super::compare::{direction, sort_key};
use super::scope::{CommonTable, Scope, name_in};
use super::term::{Affinity, Alternatives, Collation, Column, Kind, Term, refusal};
use crate::error::{Error, Result};
use crate::syntax::names::last_part;
use crate::syntax::parse::sqlite_literal;
use crate::syntax::tree::{self, quote};
use crate::syntax::walk;
use crate::value::{Value, same_name};

pub(super) struct Translated {
    pub sql: String,
    pub columns: Vec<Column>,
}

impl Translated {
    pub fn only_column(&self) -> Result<&Column> {
        match &self.columns[..] {
            [only] => Ok(only),
            _ => Err(refusal("subquery of several columns")),
        }
    }

    /// Its columns, as a query that [selects from it](Self::selecting) names them.
    pub fn terms(&self) -> Vec<Term> {
        self.columns.iter().map(|column| column.term(quote(&column.name))).collect()
    }

    /// The query with `outputs` in place of its columns.
    pub fn selecting(&self, outputs: &[String]) -> String {
        if self.columns.iter().zip(outputs).all(|(column, sql)| quote(&column.name) == *sql) {
            return self.sql.clone();
        }
        let named = outputs.iter().zip(&self.columns);
        let named: Vec<_> = named.map(|(sql, c)| format!("{sql} AS {}", quote(&c.name))).collect();
        format!("SELECT {} FROM ({}) AS converted", named.join(", "), self.sql)
    }
}

/// Each query of a chain of set operations, in the written order, with the operator before it.
fn arms<'q>(body: &'q SetExpr, before: String, found: &mut Vec<(String, &'q SetExpr)>) {
    let SetExpr::SetOperation { left, op, set_quantifier, right } = body else {
        return found.push((before, body));
    };
    arms(left, before, found);
    let all = if *set_quantifier == SetQuantifier::All { " ALL" } else { "" };
    arms(right, format!("{op}{all}"), found);
}

fn order_of(query: &Query) -> Result<&[OrderByExpr]> {
    match query.order_by.as_ref().map(|order| &order.kind) {
        None => Ok(&[]),
        Some(OrderByKind::Expressions(keys)) => Ok(keys),
        Some(OrderByKind::All(_)) => Err(refusal("ORDER BY ALL")),
    }
}

/// SQLite tells apart columns of one name as `id`, `id:1` and so on.
fn make_names_unique(outputs: &mut [(Term, String)]) {
    for at in 0..outputs.len() {
        let (base, mut count) = (outputs[at].1.clone(), 0);
        while outputs[..at].iter().any(|(_, name)| same_name(name, &outputs[at].1)) {
            count += 1;
            outputs[at].1 = format!("{base}:{count}");
        }
    }
}

/// The position of the output that an integer in `ORDER BY` or `GROUP BY` stands for.
fn position_in(expr: &Expr, outputs: &[(Term, String)]) -> Result<Option<usize>> {
    let Some(Value::Integer(number)) = sqlite_literal(expr) else { return Ok(None) };
    let at = usize::try_from(number).ok().filter(|number| (1..=outputs.len()).contains(number));
    let at = at.ok_or_else(|| Error::syntax(format!("the select list has no column {number}")))?;
    Ok(Some(at - 1))
}

/// The output's number if `sql` is an output, or else `sql`. A constant sorts and groups nothing.
fn key_among(sql: String, term: &Term, outputs: &[(Term, String)]) -> String {
    match outputs.iter().position(|(output, _)| output.output() == sql) {
        Some(at) => (at + 1).to_string(),
        None if term.literal.is_some() || term.kind == Kind::Null => "CAST(0 AS BIGINT)".into(),
        None => sql,
    }
}

impl Translator<'_> {
    pub(super) fn query(&mut self, query: &Query) -> Result<Translated> {
        self.query_as(query, None)
    }

    /// A subquery as a value. SQLite takes its first row, which only an `ORDER BY` defines.
    pub(super) fn scalar_query(&mut self, query: &Query) -> Result<Term> {
        let translated = self.query(query)?;
        let is_first = query.order_by.is_some() && query.limit_clause.is_none();
        let sql = format!("({}{})", translated.sql, if is_first { " LIMIT 1" } else { "" });
        Ok(Term { collation: Collation::Unset, ..translated.only_column()?.term(sql) })
    }

    /// `recursive` is the common table that `query` defines, if that reads itself.
    fn query_as(&mut self, query: &Query, recursive: Option<&ast::Cte>) -> Result<Translated> {
        let has_ending = query.order_by.is_some() || query.limit_clause.is_some();
        if !tree::is_bare(&Query { with: None, ..query.clone() }) {
            return Err(refusal(query));
        }
        if recursive.is_some() && has_ending {
            return Err(refusal("ORDER BY or LIMIT in a recursive query"));
        }
        let outer_tables = self.common_tables.len();
        let with = query.with.as_ref().map_or(Ok(String::new()), |with| self.with(with))?;
        let body = match &*query.body {
            SetExpr::Select(select) => self.select(select, order_of(query)?)?,
            body => self.compound(body, order_of(query)?, recursive)?,
        };
        let sql = format!("{with}{}{}", body.sql, self.limit(query.limit_clause.as_ref())?);
        self.common_tables.truncate(outer_tables);
        Ok(Translated { sql, ..body })
    }

    fn with(&mut self, with: &ast::With) -> Result<String> {
        let (mut definitions, mut any_recursive) = (Vec::new(), false);
        for table in &with.cte_tables {
            let name = &table.alias.name.value;
            // SQLite needs no `RECURSIVE`.
            let own_name = walk::relations(&*table.query, |read| match last_part(read) {
                Some(last) if read.0.len() == 1 && same_name(&last.value, name) => {
                    ControlFlow::Break(())
                }
                _ => ControlFlow::Continue(()),
            });
            any_recursive |= own_name.is_break();
            let query = self.query_as(&table.query, own_name.is_break().then_some(table))?;
            let defined = common_table(table, query.columns);
            let names: Vec<_> = defined.columns.iter().map(|column| quote(&column.name)).collect();
            definitions.push(format!("{} ({}) AS ({})", quote(name), names.join(", "), query.sql));
            self.common_tables.push(defined);
        }
        let recursive = if any_recursive { "RECURSIVE " } else { "" };
        Ok(format!("WITH {recursive}{} ", definitions.join(", ")))
    }

    /// A negative `LIMIT` is none.
    fn limit(&mut self, clause: Option<&LimitClause>) -> Result<String> {
        let (limit, offset) = match clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
        };
        let mut sql = String::new();
        for (word, count) in [("LIMIT", limit), ("OFFSET", offset)] {
            match count.map(|count| self.expr(count)).transpose()? {
                None | Some(Term { literal: Some(Value::Integer(..0)), .. }) => {}
                Some(count) => sql += &format!(" {word} {}", count.as_integer()?),
            }
        }
        Ok(sql)
    }

    /// SQLite's set operations all bind alike, from left to right.
    fn compound(
        &mut self,
        body: &SetExpr,
        order: &[OrderByExpr],
        recursive: Option<&ast::Cte>,
    ) -> Result<Translated> {
        let (mut written, mut parts) = (Vec::new(), Vec::<(String, Translated)>::new());
        arms(body, String::new(), &mut written);
        for (operator, arm) in written {
            let mut part = match arm {
                SetExpr::Select(select) => self.select(select, &[])?,
                SetExpr::Values(values) => self.values(values)?,
                other => return Err(refusal(other)),
            };
            if let Some(table) = recursive.filter(|_| parts.is_empty()) {
                part = with_plain_columns(&part)?;
                self.common_tables.push(common_table(table, part.columns.clone()));
            }
            parts.push((operator, part));
        }
        let first_columns = parts[0].1.columns.clone();
        let mut combined = combine(parts)?;
        let kinds = |columns: &[Column]| columns.iter().map(|c| c.kind.clone()).collect::<Vec<_>>();
        if recursive.is_some() && kinds(&combined.columns) != kinds(&first_columns) {
            return Err(refusal("recursive query whose columns change their type"));
        }
        if !order.is_empty() {
            let names = combined.columns.iter().map(|column| column.name.clone());
            let outputs: Vec<_> = combined.terms().into_iter().zip(names).collect();
            self.scopes.push(Scope { aliases: aliases_of(&outputs), ..Scope::default() });
            let order = self.order_by(order, &outputs)?;
            self.scopes.pop();
            combined.sql = format!("SELECT * FROM ({}) AS combined{order}", combined.sql);
        }
        Ok(combined)
    }

    fn values(&mut self, values: &ast::Values) -> Result<Translated> {
        let rows = values.rows.iter().map(|row| self.exprs(row.iter()));
        let (columns, rows) = aligned(&rows.collect::<Result<Vec<_>>>()?)?;
        let name = |(at, column)| Column { name: format!("column{}", at + 1), ..column };
        let columns: Vec<_> = columns.into_iter().enumerate().map(name).collect();
        let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
        let rows: Vec<_> = rows.iter().map(|row| format!("({})", row.join(", "))).collect();
        let sql =
            format!("SELECT * FROM (VALUES {}) AS given ({})", rows.join(", "), names.join(", "));
        Ok(Translated { sql, columns })
    }

    fn select(&mut self, select: &ast::Select, order: &[OrderByExpr]) -> Result<Translated> {
        let groups = require_sqlite_clauses(select)?;
        self.scopes.push(Scope::default());
        let from = self.tables(&select.from)?;
        let mut outputs = self.outputs(&select.projection)?;
        let mut sql = String::from("SELECT ");
        if select.distinct == Some(ast::Distinct::Distinct) {
            sql += "DISTINCT ";
        }
        make_names_unique(&mut outputs);
        let named =
            outputs.iter().map(|(term, name)| format!("{} AS {}", term.output(), quote(name)));
        sql += &named.collect::<Vec<_>>().join(", ");
        if !from.is_empty() {
            sql += &format!(" FROM {from}");
        }
        if let Some(condition) = &select.selection {
            sql += &format!(" WHERE {}", self.condition(condition)?);
        }
        sql += &self.group_by(groups, &outputs)?;
        if let Some(condition) = &select.having {
            sql += &format!(" HAVING {}", self.condition(condition)?);
        }
        for (at, ast::NamedWindowDefinition(name, window)) in select.named_window.iter().enumerate()
        {
            let NamedWindowExpr::WindowSpec(window) = window else { return Err(refusal(name)) };
            let start = if at == 0 { " WINDOW" } else { "," };
            sql += &format!("{start} {name} AS ({})", self.window(window)?);
        }
        sql += &self.order_by(order, &outputs)?;
        self.scopes.pop();
        let columns = outputs.into_iter().map(|(term, name)| term.column(name)).collect();
        Ok(Translated { sql, columns })
    }

    /// The select list with its stars spelled out. Its aliases join the scope.
    fn outputs(&mut self, items: &[SelectItem]) -> Result<Vec<(Term, String)>> {
        let (mut outputs, mut aliased) = (Vec::new(), Vec::new());
        for item in items {
            let table = match item {
                SelectItem::UnnamedExpr(expr) => {
                    outputs.push(match name_in(expr) {
                        Some((table, name)) => self.resolve(table, name)?,
                        None => (self.expr(expr)?, expr.to_string()),
                    });
                    continue;
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    aliased.push((self.expr(expr)?, alias.value.clone()));
                    outputs.extend(aliased.last().cloned());
                    continue;
                }
                SelectItem::Wildcard(_) => None,
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    _,
                ) => last_part(name),
                other => return Err(refusal(other)),
            };
            let before = outputs.len();
            for source in &self.scope()?.sources {
                let is_shown = |column: &&Column| match table {
                    Some(table) => source.is_called(&table.value),
                    None => source.shows(&column.name),
                };
                let shown = source.relation.columns.iter().filter(is_shown);
                outputs.extend(shown.map(|column| (source.term(column), column.name.clone())));
            }
            if outputs.len() == before {
                return Err(Error::not_found(format!("{item} has no columns")));
            }
        }
        self.scope()?.aliases = aliases_of(&aliased);
        Ok(outputs)
    }

    fn group_by(&mut self, groups: &[Expr], outputs: &[(Term, String)]) -> Result<String> {
        let mut keys = Vec::new();
        for group in groups {
            let term = match position_in(group, outputs)? {
                Some(at) => outputs[at].0.clone(),
                None => self.expr(group)?,
            };
            keys.push(key_among(term.output(), &term, outputs));
            // The number 1 and the text '1' are two groups.
            keys.extend(term.test.filter(|_| term.kind == Kind::Mixed));
        }
        Ok(if keys.is_empty() { String::new() } else { format!(" GROUP BY {}", keys.join(", ")) })
    }

    fn order_by(&mut self, order: &[OrderByExpr], outputs: &[(Term, String)]) -> Result<String> {
        let mut keys = Vec::new();
        for key in order {
            let (inner, collated) = match &key.expr {
                Expr::Collate { expr, collation } => {
                    let collation = collation.clone();
                    let null = Box::new(Expr::value(ast::Value::Null));
                    (&**expr, Some(self.expr(&Expr::Collate { expr: null, collation })?.collation))
                }
                other => (other, None),
            };
            // Here an alias comes before a column of the same name.
            let alias = self.scope()?.aliases.iter().find(|(alias, _)| {
                matches!(inner, Expr::Identifier(name) if same_name(alias, &name.value))
            });
            let mut term = match (alias.cloned(), position_in(inner, outputs)?) {
                (Some((_, term)), _) => term,
                (_, Some(at)) => outputs[at].0.clone(),
                _ => self.expr(inner)?,
            };
            term.collation = collated.unwrap_or(term.collation);
            keys.push(format!(
                "{} {}",
                key_among(sort_key(&term)?, &term, outputs),
                direction(key)
            ));
        }
        Ok(if keys.is_empty() { String::new() } else { format!(" ORDER BY {}", keys.join(", ")) })
    }
}

fn aliases_of(outputs: &[(Term, String)]) -> Vec<(String, Term)> {
    outputs.iter().map(|(term, name)| (name.clone(), term.clone())).collect()
}

/// Fails if `select` has a clause that SQLite lacks. Gives what it groups by.
fn require_sqlite_clauses(select: &ast::Select) -> Result<&[Expr]> {
    let mut rest = select.clone();
    rest.distinct.take_if(|distinct| !matches!(distinct, ast::Distinct::On(_)));
    (rest.having, rest.named_window) = (None, Vec::new());
    rest.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
    match &select.group_by {
        GroupByExpr::Expressions(groups, more) if more.is_empty() && tree::is_plain(&rest) => {
            Ok(groups)
        }
        _ => Err(refusal(select)),
    }
}

fn common_table(table: &ast::Cte, mut columns: Vec<Column>) -> CommonTable {
    for (column, listed) in columns.iter_mut().zip(&table.alias.columns) {
        column.name.clone_from(&listed.name.value);
    }
    CommonTable { name: table.alias.name.value.clone(), columns }
}

/// The first part of a recursive query fixes the types, and the later ones give plain values.
fn with_plain_columns(part: &Translated) -> Result<Translated> {
    let terms = part.terms().iter().map(Term::plain).collect::<Result<Vec<_>>>()?;
    let outputs: Vec<_> = terms.iter().map(Term::output).collect();
    let columns = terms.iter().zip(&part.columns).map(|(term, own)| term.column(own.name.clone()));
    Ok(Translated { sql: part.selecting(&outputs), columns: columns.collect() })
}

/// Brings each column of `rows` to one type. Gives those columns, unnamed, and each row's SQL.
fn aligned(rows: &[Vec<Term>]) -> Result<(Vec<Column>, Vec<Vec<String>>)> {
    let width = rows.first().map_or(0, Vec::len);
    if rows.iter().any(|row| row.len() != width) {
        return Err(Error::syntax("the parts of a query must all have the same number of columns"));
    }
    let (mut columns, mut converted) = (Vec::new(), vec![Vec::new(); rows.len()]);
    for at in 0..width {
        let terms: Vec<_> = rows.iter().map(|row| row[at].clone()).collect();
        let Alternatives { kind, sql, .. } = Alternatives::of(&terms)?;
        let first = terms[0].column(String::new());
        let affinity = if first.kind == kind { first.affinity } else { Affinity::None };
        for (row, sql) in converted.iter_mut().zip(sql) {
            row.push(Term { collation: first.collation, ..Term::new(sql, kind.clone()) }.output());
        }
        columns.push(Column { kind, affinity, ..first });
    }
    Ok((columns, converted))
}

/// The set operation of `parts`, each of which has its operator before it.
fn combine(parts: Vec<(String, Translated)>) -> Result<Translated> {
    let (columns, outputs) =
        aligned(&parts.iter().map(|(_, part)| part.terms()).collect::<Vec<_>>())?;
    let named = columns.into_iter().zip(&parts[0].1.columns);
    let columns: Vec<_> =
        named.map(|(c, first)| Column { name: first.name.clone(), ..c }).collect();
    let mut sql = String::new();
    for ((operator, part), outputs) in parts.iter().zip(&outputs) {
        // SQLite would go by the first part that has a collation at all, which is not known here.
        let mut pairs = part.columns.iter().zip(&columns);
        if operator != "UNION ALL" && pairs.any(|(own, all)| own.collation != all.collation) {
            return Err(refusal(format_args!("{operator} of columns with different collations")));
        }
        sql = match operator.as_str() {
            "" => part.selecting(outputs),
            "INTERSECT" => format!("({sql}) INTERSECT {}", part.selecting(outputs)),
            _ => format!("{sql} {operator} {}", part.selecting(outputs)),
        };
    }
    Ok(Translated { sql, columns })
}
