//! The `FROM` clause: tables, views and subqueries.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Column;
use datafusion::logical_expr::JoinType;
use sqlparser::ast::{self, Ident, TableAlias, TableFactor, TableVersion};

use crate::error::{Error, Result};
use crate::plan::bind::scope::{Relation, Scope, ScopeColumn, Visibility};
use crate::plan::bind::{Binder, Output, name_parts, place, place_name, refuse, unsupported};
use crate::plan::node;
use crate::plan::source::view::InlinedView;
use crate::plan::source::{HIDDEN_KEY, TableSource};

impl Binder<'_> {
    pub(crate) fn from(&mut self, items: &[ast::TableWithJoins]) -> Result<Relation> {
        let Some((first, rest)) = items.split_first() else {
            return Ok(Relation { plan: node::one_row(), scope: Scope::default() });
        };
        let first = self.joined_tables(first)?;
        self.cross_join(first, rest)
    }

    /// `first`, followed by the other items of a `FROM` list.
    pub(crate) fn cross_join(
        &mut self,
        first: Relation,
        others: &[ast::TableWithJoins],
    ) -> Result<Relation> {
        others.iter().try_fold(first, |left, item| {
            let lateral =
                is_lateral(&item.relation) || item.joins.iter().any(|j| is_lateral(&j.relation));
            let (right, mut scope) = self.beside(left.scope, lateral, |b| b.joined_tables(item))?;
            scope.append(right.scope).map_err(|error| place(error, item))?;
            let plan = if lateral {
                self.lateral_join(left.plan, right.plan, JoinType::Inner, Vec::new())?
            } else {
                node::join(left.plan, right.plan, JoinType::Inner, Vec::new())?
            };
            Ok(Relation { plan, scope })
        })
    }

    /// Binds what stands to the right of `left`, which it can see only if it is `lateral`.
    pub(crate) fn beside(
        &mut self,
        left: Scope,
        lateral: bool,
        bind: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<(Relation, Scope)> {
        if lateral { self.scalar_in(left, "FROM", bind) } else { Ok((bind(self)?, left)) }
    }

    pub(crate) fn table_factor(&mut self, factor: &TableFactor) -> Result<Relation> {
        let (relation, alias) = self.unaliased(factor).map_err(|error| place(error, factor))?;
        let Some(alias) = alias else { return Ok(relation) };
        let Relation { plan, mut scope } = relation;
        scope.columns.retain(|column| column.visibility != Visibility::Qualified);
        scope.columns.iter_mut().for_each(|column| column.table = Some(alias.name.value.clone()));
        let shown = scope.columns.iter_mut().filter(|c| c.visibility == Visibility::Everywhere);
        rename_columns(shown.map(|column| &mut column.name), alias)?;
        Ok(Relation { plan, scope })
    }

    fn unaliased<'f>(
        &mut self,
        factor: &'f TableFactor,
    ) -> Result<(Relation, Option<&'f TableAlias>)> {
        let (relation, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                refuse(&[
                    (version.is_some() && args.is_some(), "AT on a function"),
                    (sample.is_some(), "TABLESAMPLE"),
                    (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
                    (!partitions.is_empty(), "PARTITION"),
                    (json_path.is_some(), "a JSON path on a table"),
                    (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
                    (*with_ordinality && args.is_none(), "WITH ORDINALITY on a table"),
                ])?;
                if let Some(args) = args
                    && let Some(records) =
                        self.typed_by_alias(name, &args.args, *with_ordinality, alias.as_ref())?
                {
                    return Ok((records, None));
                }
                let relation = match args {
                    Some(args) => {
                        self.table_function(name, &args.args, *with_ordinality, alias.as_ref())?
                    }
                    None => self.table(&name_parts(name)?, version.as_ref(), alias.as_ref())?,
                };
                (relation, alias)
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. } => {
                if let Some(records) =
                    self.typed_by_alias(name, args, *with_ordinality, alias.as_ref())?
                {
                    return Ok((records, None));
                }
                (self.table_function(name, args, *with_ordinality, alias.as_ref())?, alias)
            }
            TableFactor::UNNEST { alias, array_exprs, with_offset, with_ordinality, .. } => {
                refuse(&[(*with_offset, "WITH OFFSET")])?;
                let arg = |list: &ast::Expr| {
                    ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(list.clone()))
                };
                let args: Vec<_> = array_exprs.iter().map(arg).collect();
                (
                    self.table_function(
                        &Ident::new("unnest").into(),
                        &args,
                        *with_ordinality,
                        alias.as_ref(),
                    )?,
                    alias,
                )
            }
            TableFactor::Derived { subquery, alias, sample, .. } => {
                refuse(&[(sample.is_some(), "TABLESAMPLE")])?;
                (self.query(subquery)?.into_relation(None), alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                (self.joined_tables(table_with_joins)?, alias)
            }
            other => return Err(unsupported(format_args!("FROM {other}"))),
        };
        Ok((relation, alias.as_ref()))
    }

    fn table(
        &mut self,
        parts: &[Ident],
        version: Option<&TableVersion>,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let name = parts.last().map_or("", |name| &name.value);
        if let Some(output) = if parts.len() == 1 { self.cte(name)? } else { None } {
            refuse(&[(version.is_some(), "AT on a WITH query")])?;
            return Ok(output.into_relation(Some(name)));
        }
        let written: Vec<String> = parts.iter().map(|part| part.value.clone()).collect();
        let provider = match version {
            Some(version) => {
                let moment = self.moment(version)?;
                self.relations.table_at(&written, &moment)?
            }
            None if self.calls.is_empty() => self.relations.table(&written)?,
            None => self.relations.table_in_function(&written)?,
        };
        self.provided(provider, alias.map_or(name, |alias| &alias.name.value))
    }

    /// The rows of `provider`, known in the query as `name`.
    pub(crate) fn provided(
        &mut self,
        provider: Arc<dyn TableProvider>,
        name: &str,
    ) -> Result<Relation> {
        let schema = provider.schema();
        let plan = match provider.downcast_ref::<InlinedView>() {
            Some(view) => {
                self.tallest_view = self.tallest_view.max(view.plan.height);
                let columns: Vec<Column> =
                    schema.fields().iter().map(|f| self.names.column(f.name())).collect();
                node::rename(view.plan.tree.clone(), &columns)?
            }
            None => {
                let scan = node::scan(self.names.table(name), Arc::clone(&provider))?;
                self.names.disambiguate(scan)?
            }
        };
        let mut scope = Scope::default();
        let table = provider.downcast_ref::<TableSource>();
        let is_for_index =
            |i: usize| table.is_some_and(|t| t.table.schema.is_hidden(t.fields[i].id));
        for (position, (field, value)) in
            schema.fields().iter().zip(node::references(&plan)).enumerate()
        {
            let mut column = ScopeColumn::new(Some(name.to_owned()), field.name(), value);
            column.source = Some((self.mentions.len(), position));
            column.origin = table.map(|source| (source.table.id, source.fields[position].id));
            if field.metadata().contains_key(HIDDEN_KEY) || is_for_index(position) {
                column.visibility = Visibility::Hidden;
            }
            scope.columns.push(column);
        }
        self.mentions.push((provider, BTreeSet::new()));
        Ok(Relation { plan, scope })
    }
}

impl Output {
    pub(crate) fn into_relation(self, table: Option<&str>) -> Relation {
        let columns = self.columns.iter().zip(node::references(&self.plan));
        let columns = columns
            .map(|(column, value)| ScopeColumn::new(table.map(Into::into), &column.name, value));
        Relation { scope: Scope { columns: columns.collect(), is_one_row: false }, plan: self.plan }
    }
}

/// Whether `factor` may use the columns to its left. A function always may.
pub(crate) fn is_lateral(factor: &TableFactor) -> bool {
    match factor {
        TableFactor::Derived { lateral, .. } => *lateral,
        TableFactor::Table { args, .. } => args.is_some(),
        TableFactor::Function { .. } | TableFactor::UNNEST { .. } => true,
        TableFactor::NestedJoin { table_with_joins: nested, .. } => {
            is_lateral(&nested.relation)
                || nested.joins.iter().any(|join| is_lateral(&join.relation))
        }
        _ => false,
    }
}

/// Replaces the leading `names` with the column names that `alias` lists.
pub(crate) fn rename_columns<'n>(
    mut names: impl Iterator<Item = &'n mut String>,
    alias: &TableAlias,
) -> Result<()> {
    refuse(&[(alias.at.is_some(), "AT in an alias")])?;
    for column in &alias.columns {
        refuse(&[(column.data_type.is_some(), "a type in an alias")])?;
        let Some(name) = names.next() else {
            let problem =
                format!("\"{}\" is given more names than it has columns", alias.name.value);
            return Err(place_name(Error::syntax(problem), &column.name));
        };
        name.clone_from(&column.name.value);
    }
    Ok(())
}
