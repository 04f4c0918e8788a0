//! `INSERT`, `UPDATE`, `DELETE` and `MERGE`.
//!
//! Each finds its rows, on the short path or as a query, and hands them to a [`Writer`], which
//! turns them into upserts and tombstones. All reading is of the database as the statement found
//! it, so a statement never meets its own writes.

pub(crate) mod arrow_input;
mod change;
mod insert;
mod merge;
mod rules;
mod sqlite_values;
mod writer;

use std::sync::Arc;

use sqlparser::ast::{self, Ident, ObjectName, SelectItem, SetExpr, Statement};

pub(crate) use self::insert::positions_of;
pub(crate) use self::rules::{Rules, fit_default};
pub(crate) use self::writer::{OnKey, Writer};

use super::context::{Context, table_of};
use super::expression::{Expression, inputs};
use super::output::Output;
use super::resolver::Resolver;
use super::short::Projection;
use crate::catalog::{QualifiedName, Table};
use crate::error::{Error, Result};
use crate::syntax::names::qualify;
use crate::syntax::parse::{Parsed, refuse};
use crate::syntax::tree;
use crate::txn::Txn;
use crate::value::Value;

/// More rows than this are prepared beside other writers, not under the gate.
pub(crate) const QUICK_ROWS: usize = 256;

/// A statement that has been checked against one catalog, and can run many times.
pub(crate) struct Dml {
    target: Target,
    action: Action,
    returning: Option<Returning>,
}

/// The table that is written.
#[derive(Clone)]
struct Target {
    table: Arc<Table>,
    /// What the statement calls it.
    alias: String,
    /// The `WITH` before the statement.
    with: Option<ast::With>,
}

enum Action {
    Insert(insert::Insert),
    UpdateOrDelete(Box<change::UpdateOrDelete>),
    Merge(merge::Merge),
}

enum Returning {
    Columns(Projection),
    Query(Vec<SelectItem>),
}

/// The statement in `WITH … INSERT` and its like.
pub(crate) fn inside(query: &ast::Query) -> Option<&Statement> {
    match &*query.body {
        SetExpr::Insert(inner)
        | SetExpr::Update(inner)
        | SetExpr::Delete(inner)
        | SetExpr::Merge(inner) => Some(inner),
        _ => None,
    }
}

/// The name of the table that `statement` writes. Empty if planning will refuse it.
pub(crate) fn table_name(statement: &Statement) -> QualifiedName<'_> {
    let factor = match statement {
        Statement::Insert(ast::Insert { table: ast::TableObject::TableName(name), .. }) => {
            return qualify(name).unwrap_or(QualifiedName::unqualified(""));
        }
        Statement::Update(update) => Some(&update.table.relation),
        Statement::Delete(delete) => {
            let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) =
                &delete.from;
            from.first().map(|from| &from.relation)
        }
        Statement::Merge(merge) => Some(&merge.table),
        _ => None,
    };
    let name = factor.and_then(tree::plain_table).and_then(|(name, _)| qualify(name).ok());
    name.unwrap_or(QualifiedName::unqualified(""))
}

pub(crate) fn run_with(cx: &Context<'_>, txn: &mut Txn, query: &ast::Query) -> Result<Output> {
    let bare = tree::is_bare(&ast::Query { with: None, ..query.clone() })
        && query.order_by.is_none()
        && query.limit_clause.is_none();
    let statement = inside(query)
        .filter(|_| bare)
        .ok_or_else(|| Error::unsupported("a write takes no clause of a query but WITH"))?;
    Dml::plan_with(cx, statement, query.with.as_ref())?.run(cx, txn)
}

impl Target {
    /// `clause` sees copies of rows, which no longer show whose words are stemmed.
    fn refuse_stemmed_search(&self, clause: &str, tree: &impl ast::Visit) -> Result<()> {
        let stems = self.table.search_indexes().any(|index| !index.search.stemmer.is_empty());
        refuse(
            clause,
            &[(stems && tree::has_text_search(tree), "a text search on a table with a stemmer")],
        )
    }

    fn new(
        cx: &Context<'_>,
        name: &ObjectName,
        alias: Option<&Ident>,
        with: Option<&ast::With>,
    ) -> Result<Self> {
        let table = cx.table(name)?.clone();
        Ok(Self {
            alias: alias.map_or(&table.name, |alias| &alias.value).clone(),
            table,
            with: with.cloned(),
        })
    }

    fn of_factor(
        cx: &Context<'_>,
        factor: &ast::TableFactor,
        with: Option<&ast::With>,
    ) -> Result<Self> {
        let (name, alias) = tree::plain_table(factor).ok_or_else(|| {
            Error::unsupported(format!("cannot write to {factor}: it is not a plain table"))
        })?;
        Self::new(cx, name, alias, with)
    }

    /// The table for a `FROM`, qualified so that no `WITH` can hide it.
    fn as_relation(&self) -> ast::TableWithJoins {
        let mut from = tree::table(&self.table.name, &self.alias);
        if let ast::TableFactor::Table { name, .. } = &mut from.relation {
            name.0.insert(
                0,
                ast::ObjectNamePart::Identifier(Ident::new(crate::catalog::name::PUBLIC)),
            );
        }
        from
    }

    /// `query` under the statement's `WITH`.
    fn in_scope(&self, query: ast::Query) -> Result<ast::Query> {
        Ok(match (&self.with, &query.with) {
            (None, _) => query,
            (with, None) => ast::Query { with: with.clone(), ..query },
            (with, Some(_)) => ast::Query {
                with: with.clone(),
                body: Box::new(SetExpr::Query(Box::new(query))),
                ..tree::select(Vec::new(), Vec::new(), None)?
            },
        })
    }
}

impl Dml {
    pub fn plan(cx: &Context<'_>, statement: &Statement) -> Result<Self> {
        Self::plan_with(cx, statement, None)
    }

    fn plan_with(
        cx: &Context<'_>,
        statement: &Statement,
        with: Option<&ast::With>,
    ) -> Result<Self> {
        let ((target, action), returning) = match statement {
            Statement::Insert(insert) => {
                (insert::plan(cx, insert, with)?, insert.returning.as_ref())
            }
            Statement::Update(update) => {
                (change::plan_update(cx, update, with)?, update.returning.as_ref())
            }
            Statement::Delete(delete) => {
                (change::plan_delete(cx, delete, with)?, delete.returning.as_ref())
            }
            Statement::Merge(merge) => (merge::plan(cx, merge, with)?, merge::returning(merge)?),
            _ => return Err(Error::internal("not a statement that writes rows")),
        };
        if let Some(items) = returning {
            target.refuse_stemmed_search("RETURNING", items)?;
        }
        let returning =
            returning.map(|items| match Projection::plan(&target.table, &target.alias, items) {
                Some(columns) => Returning::Columns(columns),
                None => Returning::Query(items.clone()),
            });
        Ok(Self { target, action, returning })
    }

    /// The same with the rows that `parsed` has left as text.
    pub fn with_more_rows(mut self, parsed: &Parsed) -> Self {
        if let Action::Insert(insert) = &mut self.action {
            insert.more_rows.clone_from(&parsed.more_rows);
        }
        self
    }

    /// Whether it is over too soon to be worth running beside other writers.
    pub fn is_quick(&self) -> bool {
        match &self.action {
            Action::Insert(insert) => insert.is_quick(),
            Action::UpdateOrDelete(change) => change.is_quick(),
            Action::Merge(_) => false,
        }
    }

    pub fn run(&self, cx: &Context<'_>, txn: &mut Txn) -> Result<Output> {
        let mut writer = Writer::new(cx, txn, &self.target.table)?;
        writer.returned = self.returning.as_ref().map(|_| Vec::new());
        self.action.run(cx, &self.target, &mut writer)?;
        let rows = writer.returned.take().unwrap_or_default();
        let changed = Some(writer.finish()?);
        let output = match &self.returning {
            None => Output::default(),
            Some(Returning::Columns(projection)) => projection.apply(rows),
            Some(Returning::Query(items)) => self.compute_returning(cx, items, rows)?,
        };
        Ok(Output { changed, ..output })
    }

    fn compute_returning(
        &self,
        cx: &Context<'_>,
        items: &[SelectItem],
        mut rows: Vec<Vec<Value>>,
    ) -> Result<Output> {
        const NAME: &str = "silt.returning";
        let Target { table, alias, .. } = &self.target;
        rows.iter_mut().for_each(|row| drop(row.drain(..table.schema.visible().start)));
        let resolver = Resolver {
            temporary: vec![(NAME.into(), table_of(table.columns(), &rows)?)],
            ..Resolver::new(cx)
        };
        let query = self.target.in_scope(tree::select(
            items.to_vec(),
            vec![tree::table(NAME, alias)],
            None,
        )?)?;
        let plan = resolver.plan(query)?;
        // A query takes aggregates and the like, which give no value for each row.
        let row = inputs(&[(alias, table.columns())]);
        for item in items {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
                Expression::new(cx, expr, &row).validate(cx)?;
            }
        }
        cx.output(plan)
    }
}

impl Action {
    fn run(&self, cx: &Context<'_>, target: &Target, writer: &mut Writer<'_>) -> Result<()> {
        match self {
            Self::Insert(insert) => insert.run(cx, target, writer),
            Self::UpdateOrDelete(change) => change.run(cx, target, writer),
            Self::Merge(merge) => merge.run(cx, target, writer),
        }
    }
}
