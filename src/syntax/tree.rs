//! Building and inspecting pieces of syntax.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use sqlparser::ast::{
    self, CreateTableOptions, Expr, Ident, ObjectName, SelectItem, SetExpr, SqlOption, Statement,
    TableFactor, TableWithJoins, Visit,
};

use super::names::last_part;
use super::{parse, walk};
use crate::catalog::QualifiedName;
use crate::error::{Error, Result};
use crate::value::{Value, same_name, text};

/// The functions that search text.
pub(crate) const TEXT_SEARCHES: [&str; 2] = ["matches", "bm25"];

/// `name` as an identifier in SQL text. It is quoted unless that is plainly needless.
pub(crate) fn quote(name: &str) -> String {
    let plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    let harmless = matches!(
        name,
        "id" | "name" | "status" | "type" | "text" | "date" | "data" | "value" | "comment"
    );
    if plain
        && (harmless
            || sqlparser::keywords::ALL_KEYWORDS
                .binary_search(&name.to_uppercase().as_str())
                .is_err())
    {
        return name.into();
    }
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `name` as an identifier that prints as [`quote`] writes it.
pub(crate) fn ident(name: &str) -> Ident {
    if quote(name) == name { Ident::new(name) } else { Ident::with_quote('"', name) }
}

pub(crate) fn alias(name: Ident) -> ast::TableAlias {
    ast::TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}

/// The names of the `WITH` queries anywhere in `tree`.
pub(crate) fn with_names(tree: &mut impl ast::VisitMut) -> Vec<String> {
    let mut names = Vec::new();
    let _ = walk::parts_mut(tree, |part| {
        if let walk::PartMut::Query(ast::Query { with: Some(with), .. }) = part {
            names.extend(with.cte_tables.iter().map(|cte| cte.alias.name.value.clone()));
        }
        ControlFlow::<()>::Continue(())
    });
    names
}

/// `name` as SQL text, with its schema unless that is `public`.
pub(crate) fn quote_qualified(name: QualifiedName<'_>) -> String {
    match name.notable_schema() {
        Some(schema) => format!("{}.{}", quote(schema), quote(name.name)),
        None => quote(name.name),
    }
}

pub(crate) fn column(table: &str, name: &str) -> Expr {
    Expr::CompoundIdentifier(vec![Ident::with_quote('"', table), Ident::with_quote('"', name)])
}

/// The table called `name`, for a `FROM`.
pub(crate) fn table(name: ObjectName) -> TableWithJoins {
    let relation = TableFactor::Table {
        name,
        alias: None,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    };
    TableWithJoins { relation, joins: Vec::new() }
}

/// The name and the alias, if `factor` is a table with nothing more to it.
pub(crate) fn plain_table(factor: &TableFactor) -> Option<(&ObjectName, Option<&Ident>)> {
    let TableFactor::Table {
        name,
        alias,
        args: None,
        version: None,
        with_ordinality: false,
        json_path: None,
        sample: None,
        with_hints,
        partitions,
        index_hints,
    } = factor
    else {
        return None;
    };
    let bare = with_hints.is_empty() && partitions.is_empty() && index_hints.is_empty();
    (bare && alias.as_ref().is_none_or(|alias| alias.columns.is_empty() && alias.at.is_none()))
        .then(|| (name, alias.as_ref().map(|alias| &alias.name)))
}

pub(crate) fn select(
    items: Vec<SelectItem>,
    from: Vec<TableWithJoins>,
    condition: Option<Expr>,
) -> Result<ast::Query> {
    static TEMPLATE: LazyLock<Result<ast::Query>> = LazyLock::new(|| parse::query("SELECT 1"));
    let mut query = TEMPLATE.clone()?;
    let SetExpr::Select(select) = &mut *query.body else {
        return Err(Error::internal("SELECT 1 is not a SELECT"));
    };
    (select.projection, select.from, select.selection) = (items, from, condition);
    Ok(query)
}

/// Whether the query has nothing around its body but, maybe, `ORDER BY` and `LIMIT`.
pub(crate) fn is_bare(query: &ast::Query) -> bool {
    let ast::Query { with, fetch, for_clause, settings, format_clause, .. } = query;
    let has_foreign_clause = for_clause.is_some() || settings.is_some() || format_clause.is_some();
    with.is_none()
        && fetch.is_none()
        && !has_foreign_clause
        && query.locks.is_empty()
        && query.pipe_operators.is_empty()
}

/// Whether the query has nothing around its body but, maybe, a `WITH`.
pub(crate) fn has_only_with(query: &ast::Query) -> bool {
    let ast::Query { order_by, limit_clause, fetch, for_clause, settings, format_clause, .. } =
        query;
    let has_ending = order_by.is_some() || limit_clause.is_some() || fetch.is_some();
    let has_foreign_clause = for_clause.is_some() || settings.is_some() || format_clause.is_some();
    !has_ending && !has_foreign_clause && query.locks.is_empty() && query.pipe_operators.is_empty()
}

/// The statement in `WITH … INSERT` and its like.
pub(crate) fn write_inside(query: &ast::Query) -> Option<&Statement> {
    match &*query.body {
        SetExpr::Insert(inner)
        | SetExpr::Update(inner)
        | SetExpr::Delete(inner)
        | SetExpr::Merge(inner) => Some(inner),
        _ => None,
    }
}

/// The writes in the `WITH` of `query`, each as the query that it is the body of.
pub(crate) fn writes_in_with(query: &ast::Query) -> impl Iterator<Item = &ast::Query> {
    let named = query.with.iter().flat_map(|with| &with.cte_tables);
    named.map(|cte| &*cte.query).filter(|query| write_inside(query).is_some())
}

/// Whether `query` is a write, or has one in its `WITH`.
pub(crate) fn writes(query: &ast::Query) -> bool {
    write_inside(query).is_some() || writes_in_with(query).next().is_some()
}

/// The name of a table that `statement` writes, if it is a write and names a plain table.
pub(crate) fn written_table(statement: &Statement) -> Option<&ObjectName> {
    let factor = match statement {
        Statement::Query(query) => {
            return written_table(
                [&**query].into_iter().chain(writes_in_with(query)).find_map(write_inside)?,
            );
        }
        Statement::Insert(ast::Insert { table: ast::TableObject::TableName(name), .. }) => {
            return Some(name);
        }
        Statement::Update(update) => &update.table.relation,
        Statement::Delete(delete) => {
            let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) =
                &delete.from;
            &from.first()?.relation
        }
        Statement::Merge(merge) => &merge.table,
        _ => return None,
    };
    plain_table(factor).map(|(name, _)| name)
}

/// The items of a write's `RETURNING`.
pub(crate) fn returning(statement: &Statement) -> Option<&Vec<SelectItem>> {
    match statement {
        Statement::Insert(insert) => insert.returning.as_ref(),
        Statement::Update(update) => update.returning.as_ref(),
        Statement::Delete(delete) => delete.returning.as_ref(),
        Statement::Merge(merge) => match merge.output.as_ref()? {
            ast::OutputClause::Returning { select_items, .. } => Some(select_items),
            ast::OutputClause::Output { .. } => None,
        },
        _ => None,
    }
}

/// Like [`returning`], also for a write after `WITH`.
pub(crate) fn returning_mut(statement: &mut Statement) -> Option<&mut Vec<SelectItem>> {
    match statement {
        Statement::Query(query) => match &mut *query.body {
            SetExpr::Insert(inner)
            | SetExpr::Update(inner)
            | SetExpr::Delete(inner)
            | SetExpr::Merge(inner) => returning_mut(inner),
            _ => None,
        },
        Statement::Insert(insert) => insert.returning.as_mut(),
        Statement::Update(update) => update.returning.as_mut(),
        Statement::Delete(delete) => delete.returning.as_mut(),
        Statement::Merge(merge) => match merge.output.as_mut()? {
            ast::OutputClause::Returning { select_items, .. } => Some(select_items),
            ast::OutputClause::Output { .. } => None,
        },
        _ => None,
    }
}

/// The value of `expr`, if it is a plain literal or a negative number.
pub(crate) fn literal(expr: &Expr) -> Option<Value> {
    use ast::Value::{Boolean, NationalStringLiteral, Null, Number, SingleQuotedString};
    match expr {
        Expr::Value(literal) => match &literal.value {
            SingleQuotedString(text) | NationalStringLiteral(text) => {
                Some(Value::Text(text.clone()))
            }
            Number(digits, _) => text::number(digits).ok(),
            Boolean(flag) => Some(Value::Boolean(*flag)),
            Null => Some(Value::Null),
            _ => None,
        },
        Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr } => match &**expr {
            Expr::Value(ast::ValueWithSpan { value: Number(digits, _), .. }) => {
                text::number(&format!("-{digits}")).ok()
            }
            _ => None,
        },
        _ => None,
    }
}

/// The name, in lower case, and the arguments, if `expr` is a call with nothing more to it.
pub(crate) fn plain_call(expr: &Expr) -> Option<(String, Vec<&Expr>)> {
    let Expr::Function(call) = expr else { return None };
    let ast::FunctionArguments::List(list) = &call.args else { return None };
    let args = list.args.iter().map(|arg| match arg {
        ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    let args = args.collect::<Option<Vec<_>>>()?;
    let texts: Vec<_> = args.iter().map(ToString::to_string).collect();
    let is_plain = format!("{}({})", call.name, texts.join(", ")) == expr.to_string();
    is_plain.then(|| (call.name.to_string().to_lowercase(), args))
}

/// Whether `expr` is the word `DEFAULT`.
pub(crate) fn is_default(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

/// What `FOR UPDATE` or `FOR SHARE` says about rows that another transaction has locked.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Locking {
    /// `SKIP LOCKED` waits too, since no other transaction holds a row once this one has the turn.
    Wait,
    NoWait,
}

/// How `statement` locks rows, if any of its queries does.
pub(crate) fn locking(statement: &ast::Statement) -> Option<Locking> {
    let mut strictest = None;
    let _ = walk::parts::<()>(statement, |part| {
        if let walk::Part::Query(query) = part {
            let of_clause = |lock: &ast::LockClause| match lock.nonblock {
                Some(ast::NonBlock::Nowait) => Locking::NoWait,
                _ => Locking::Wait,
            };
            strictest = strictest.max(query.locks.iter().map(of_clause).max());
        }
        ControlFlow::Continue(())
    });
    strictest
}

/// Whether `expr` holds a subquery. A text search counts as one, since it reads its column's
/// index and statistics.
pub(crate) fn has_subquery(expr: &Expr) -> bool {
    let stop = |part: walk::Part<'_>| match part {
        walk::Part::Query(_) => ControlFlow::Break(()),
        walk::Part::Expr(Expr::Function(call)) if is_text_search(&call.name) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    walk::parts(expr, stop).is_break()
}

pub(crate) fn has_text_search(tree: &impl Visit) -> bool {
    let stop = |expr: &Expr| match expr {
        Expr::Function(call) if is_text_search(&call.name) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    walk::expressions(tree, stop).is_break()
}

fn is_text_search(function: &ObjectName) -> bool {
    last_part(function).is_some_and(|name| {
        TEXT_SEARCHES.iter().any(|known| name.value.eq_ignore_ascii_case(known))
    })
}

/// A value in `WITH (name = value)`, as text.
pub(crate) fn option_value(value: &Expr) -> Result<String> {
    let found = match value {
        Expr::Identifier(word) => Some(word.value.clone()),
        _ => literal(value).map(|value| value.to_string()),
    };
    found.ok_or_else(|| {
        Error::syntax(format!("an option takes a string, a word or a number, not {value}"))
    })
}

/// The names and values in the `WITH (…)` of a `statement`.
pub(crate) fn options<'a>(
    statement: &str,
    options: &'a CreateTableOptions,
) -> Result<Vec<(&'a Ident, String)>> {
    let refuse = |what: &dyn std::fmt::Display| {
        Error::unsupported(format!("{statement} does not support {what}"))
    };
    let option = |option: &'a SqlOption| match option {
        SqlOption::KeyValue { key, value } => Ok((key, option_value(value)?)),
        other => Err(refuse(&format_args!("the option {other}"))),
    };
    match options {
        CreateTableOptions::None => Ok(Vec::new()),
        CreateTableOptions::With(options) => options.iter().map(option).collect(),
        other => Err(refuse(other)),
    }
}

/// Whether `item` is `*` or `name.*` with none of the options that some dialects allow.
pub(crate) fn plain_wildcard(item: &SelectItem, name: &str) -> bool {
    let is_named = |table: &ObjectName| match &table.0[..] {
        [part] => part.as_ident().is_some_and(|part| same_name(&part.value, name)),
        _ => false,
    };
    let options = match item {
        SelectItem::Wildcard(options) => options,
        SelectItem::QualifiedWildcard(
            ast::SelectItemQualifiedWildcardKind::ObjectName(table),
            options,
        ) if is_named(table) => options,
        _ => return false,
    };
    *options == ast::WildcardAdditionalOptions::default()
}

/// Whether it has no clause but a select list, `FROM` and `WHERE`.
pub(crate) fn is_plain(select: &ast::Select) -> bool {
    let ast::Select {
        select_token: _,
        projection: _,
        from: _,
        selection: _,
        top_before_distinct: _,
        window_before_qualify: _,
        flavor: ast::SelectFlavor::Standard,
        distinct: None,
        select_modifiers: None,
        top: None,
        exclude: None,
        into: None,
        prewhere: None,
        having: None,
        qualify: None,
        value_table_mode: None,
        group_by: ast::GroupByExpr::Expressions(groups, modifiers),
        optimizer_hints,
        lateral_views,
        connect_by,
        cluster_by,
        distribute_by,
        sort_by,
        named_window,
    } = select
    else {
        return false;
    };
    groups.is_empty()
        && modifiers.is_empty()
        && optimizer_hints.is_empty()
        && lateral_views.is_empty()
        && connect_by.is_empty()
        && cluster_by.is_empty()
        && distribute_by.is_empty()
        && sort_by.is_empty()
        && named_window.is_empty()
}
