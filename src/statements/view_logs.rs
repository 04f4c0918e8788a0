//! Append-only materialized views: which queries can be one, and computing their rows.
//!
//! Such a query is a filter and expressions over one table, so each of its rows follows from one
//! row of that. Just before a commit, the transaction's upserts go through those expressions, and
//! the results become part of the same commit.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::filter;
use parking_lot::Mutex;
use sqlparser::ast::{self, CreateTableOptions, Expr, SelectItem, SetExpr};

use super::context::Context;
use super::expression::inputs;
use super::scope::Scope;
use super::{ddl, settings, views};
use crate::catalog::reconcile::keeps_keys;
use crate::catalog::{Object, ObjectId, StorageId, Table, View, ViewLogSpec};
use crate::error::{Error, Result};
use crate::execute::batches::plan::Plan;
use crate::plan::row_expr::RowExpr;
use crate::session::{Call, Session};
use crate::syntax::parse::at;
use crate::syntax::{parse, tree};
use crate::table::TableView;
use crate::table::view_log::SegmentWriter;
use crate::txn::Txn;
use crate::value::array::value_at;
use crate::value::cast::{Cast, cast_column};
use crate::value::{Field, FieldId, Type, same_name, text};

/// A connection's compiled views, each for the latest definitions that it wrote under.
#[derive(Default)]
pub(crate) struct Recipes(Mutex<HashMap<ObjectId, Arc<Recipe>>>);

struct Recipe {
    view: Arc<View>,
    table: Arc<Table>,
    /// The table's columns under the names that the view knows, and which of them it reads.
    fields: Vec<Field>,
    used: Vec<usize>,
    filter: Option<RowExpr>,
    columns: Vec<RowExpr>,
}

fn refusal(reason: impl std::fmt::Display) -> Error {
    Error::unsupported(format!(
        "an append-only view cannot have {reason}: its rows must each follow from one row of one table"
    ))
}

/// The log of `view`, whose query is `plan`.
pub(crate) fn spec(
    txn: &mut Txn,
    view: &View,
    plan: &Plan,
    options: &CreateTableOptions,
) -> Result<ViewLogSpec> {
    let mut fields = Vec::<Field>::new();
    for (name, column) in view.columns.iter().zip(plan.columns()) {
        if fields.iter().any(|other| same_name(&other.name, name)) {
            return Err(Error::syntax(format!(
                "view \"{}\" has column \"{name}\" twice",
                view.name
            )));
        }
        ddl::require_shallow(&column.ty, 0)?;
        fields.push(Field {
            id: FieldId(fields.len() as u32 + 1),
            ..Field::new(name, column.ty.clone())
        });
    }
    let mut spec = ViewLogSpec {
        storage: StorageId(txn.allocate_id()),
        fields,
        event_time: None,
        retention: None,
    };
    let mut is_append_only = false;
    for (name, value) in tree::options("CREATE MATERIALIZED VIEW", options)? {
        let invalid = |error: Error| at(name)(error.context(format!("invalid value for {name}")));
        match name.value.to_lowercase().as_str() {
            "append_only" => is_append_only = settings::boolean(&value).map_err(invalid)?,
            "event_time" => {
                spec.event_time = Some(time_column(&spec.fields, &value).map_err(invalid)?)
            }
            "retention" => spec.retention = Some(retention(&value).map_err(invalid)?),
            _ => {
                let problem = format!(
                    "a materialized view has no option {name}; it has append_only, event_time and retention"
                );
                return Err(at(name)(Error::unsupported(problem)));
            }
        }
    }
    match spec {
        _ if !is_append_only => {
            Err(Error::unsupported("a materialized view needs WITH (append_only = true)"))
        }
        ViewLogSpec { retention: Some(_), event_time: None, .. } => {
            Err(Error::invalid("retention needs event_time"))
        }
        spec => Ok(spec),
    }
}

fn time_column(fields: &[Field], name: &str) -> Result<usize> {
    let position =
        fields.iter().position(|field| same_name(&field.name, name)).ok_or_else(|| {
            Error::unknown_name(
                format!("the view has no column \"{name}\""),
                name,
                fields.iter().map(|f| f.name.as_str()),
            )
        })?;
    match &fields[position].ty {
        Type::Timestamp | Type::TimestampTz | Type::Date => Ok(position),
        other => Err(Error::invalid(format!("\"{name}\" is {other}, not a timestamp or a date"))),
    }
}

fn retention(value: &str) -> Result<i64> {
    let micros =
        i64::try_from(text::duration(value)?.as_micros()).ok().filter(|&micros| micros > 0);
    micros.ok_or_else(|| Error::invalid(format!("'{value}' is not a time such as '7 days'")))
}

/// After a change to its table, gives the log of `view` the types that its query now has.
pub(crate) fn follow_types(txn: &mut Txn, view: &View, plan: &Plan) -> Result<()> {
    let Some(mut log) = view.log.clone() else { return Ok(()) };
    for (field, now) in
        log.fields.iter_mut().zip(plan.columns()).filter(|(old, now)| old.ty != now.ty)
    {
        if !keeps_keys(&field.ty, &now.ty) || field.ty == Type::Real {
            return Err(Error::invalid(format!(
                "its column \"{}\" is stored as {}, not {}",
                field.name, field.ty, now.ty
            )));
        }
        field.ty = now.ty.clone();
    }
    txn.catalog_mut().put(Object::View(Arc::new(View { log: Some(log), ..view.clone() })))
}

/// Gives `view`, if it is materialized, the rows that its query has now.
pub(crate) fn fill(cx: &Context<'_>, txn: &mut Txn, view: &Arc<View>) -> Result<()> {
    let Some(spec) = &view.log else { return Ok(()) };
    let recipe = Recipe::of(cx, txn, view)?;
    let rows = txn.all_rows(&recipe.table, "append-only views")?;
    recipe.run(cx, txn, spec, &rows)
}

/// Adds to `txn`, which is about to commit, the rows that its upserts give each view.
pub(crate) fn derive(session: &Session, txn: &mut Txn, call: Call<'_>) -> Result<()> {
    if txn.catalog().view_logs().next().is_none() {
        return Ok(());
    }
    let (catalog, cx) = (txn.catalog().clone(), Context::new(session, txn.reader(), call, true));
    for (view, spec) in catalog.view_logs() {
        let Some(Object::Table(table)) =
            view.sources.first().and_then(|source| catalog.get(source.object))
        else {
            continue;
        };
        let before = &txn.snapshot.state.catalog;
        let (is_new, was_emptied) =
            (before.get(view.id).is_none(), before.table_stored_in(table.storage).is_none());
        let derived = match txn.upserts(table)? {
            None if !(is_new && was_emptied) => continue,
            Some(upserts) if !is_new => {
                Recipe::of(&cx, txn, view).and_then(|recipe| recipe.run(&cx, txn, spec, &upserts))
            }
            // A view starts with the rows that its first commit leaves.
            _ => fill(&cx, txn, view),
        };
        derived.map_err(|error| error.context(format!("in view \"{}\"", view.name)))?;
    }
    Ok(())
}

impl Recipe {
    fn of(cx: &Context<'_>, txn: &Txn, view: &Arc<View>) -> Result<Arc<Self>> {
        let (mut known, catalog) = (cx.session.view_recipes.0.lock(), txn.catalog());
        let is_current = |recipe: &&Arc<Self>| {
            Arc::ptr_eq(&recipe.view, view)
                && catalog
                    .table_by_id(recipe.table.id)
                    .is_ok_and(|now| Arc::ptr_eq(now, &recipe.table))
        };
        if let Some(recipe) = known.get(&view.id).filter(is_current) {
            return Ok(recipe.clone());
        }
        let recipe = Arc::new(parse::with_stack_for(&view.sql, || Self::compile(cx, txn, view))?);
        known.retain(|id, _| catalog.get(*id).is_some());
        known.insert(view.id, recipe.clone());
        Ok(recipe)
    }

    fn compile(cx: &Context<'_>, txn: &Txn, view: &Arc<View>) -> Result<Self> {
        let query = super::editions::query(view)?;
        let (select, alias) = plain_select(&query)?;
        let source =
            view.sources.iter().find_map(|source| match txn.catalog().get(source.object) {
                Some(Object::Table(table)) => Some((source, table.clone())),
                _ => None,
            });
        let (source, table) =
            source.ok_or_else(|| refusal("a view, a file or a system table in FROM"))?;
        let (fields, alias) =
            (views::as_it_was(&source.fields, table.columns()), alias.unwrap_or(&source.name));
        let (row, scope) =
            (inputs(&[(alias, &fields)]), Scope { is_reused: true, ..Scope::new(cx) });
        let compile = |expr: &Expr| {
            if tree::has_subquery(expr) {
                return Err(refusal("a subquery or a text search"));
            }
            let compiled =
                cx.with_planner(&scope, |planner| planner.expression(expr.clone(), &row));
            match compiled.map_err(|_| {
                refusal(format_args!("an aggregate, a window or a set of rows, as in {expr}"))
            })? {
                compiled if compiled.is_steady() => Ok(compiled),
                _ => {
                    Err(refusal(format_args!("{expr}, which may differ from one time to the next")))
                }
            }
        };
        let mut columns = Vec::new();
        for item in &select.projection {
            match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                    columns.push(compile(expr)?)
                }
                _ if tree::plain_wildcard(item, alias) => {
                    for field in &fields {
                        columns.push(compile(&tree::column(alias, &field.name))?);
                    }
                }
                _ => return Err(refusal(format_args!("{item}; list the columns"))),
            }
        }
        let holds = |condition: &Expr| {
            compile(&Expr::IsTrue(Box::new(Expr::Nested(Box::new(condition.clone())))))
        };
        let filter = select.selection.as_ref().map(holds).transpose()?;
        let mut used: Vec<_> =
            filter.iter().chain(&columns).flat_map(RowExpr::inputs_used).copied().collect();
        used.sort_unstable();
        used.dedup();
        Ok(Self { view: view.clone(), table, fields, used, filter, columns })
    }

    /// Makes what `rows` give the transaction's rows for the view.
    fn run(
        &self,
        cx: &Context<'_>,
        txn: &mut Txn,
        spec: &ViewLogSpec,
        rows: &TableView,
    ) -> Result<()> {
        let shard = txn.shard.clone();
        // One column at least, by which to count rows.
        let counted = self.table.schema.key_fields().take(usize::from(self.used.is_empty()));
        let mut next = rows
            .batches(self.used.iter().map(|&i| &self.fields[i]).chain(counted).cloned().collect());
        let evaluate = |expr: &RowExpr, block: &[ArrayRef]| {
            let inputs = expr
                .inputs_used()
                .iter()
                .map(|i| block[self.used.partition_point(|used| used < i)].clone());
            expr.evaluate(&inputs.collect::<Vec<_>>(), block[0].len())
        };
        // Many rows go to a file at once.
        shard.claim()?;
        let (mut writer, mut values) = (SegmentWriter::new(&shard.files, spec), Vec::new());
        while let Some(mut block) = next()? {
            cx.check()?;
            if let Some(condition) = &self.filter {
                let passes = evaluate(condition, &block)?;
                block = block
                    .iter()
                    .map(|column| filter(column, passes.as_boolean()))
                    .collect::<Result<_, _>>()?;
            }
            if block[0].is_empty() {
                continue;
            }
            let column = |(expr, field): (&RowExpr, &Field)| match evaluate(expr, &block)? {
                array if *expr.ty() == field.ty => Ok(array),
                array => cast_column(&array, expr.ty(), &field.ty, Cast::Assignment),
            };
            let columns =
                self.columns.iter().zip(&spec.fields).map(column).collect::<Result<Vec<_>>>()?;
            for row in 0..block[0].len() {
                values.clear();
                values.extend(
                    columns
                        .iter()
                        .zip(&spec.fields)
                        .map(|(array, field)| value_at(array, row, &field.ty)),
                );
                writer.push(&values)?;
            }
        }
        txn.set_view_rows(spec.storage, writer.finish(shard.tuning().flush_bytes() / 4)?);
        Ok(())
    }
}

/// The `SELECT` that `query` is, and its table's alias, if it has nothing but a list and a filter.
pub(crate) fn plain_select(query: &ast::Query) -> Result<(&ast::Select, Option<&String>)> {
    let SetExpr::Select(select) = &*query.body else {
        return Err(refusal("a set operation or VALUES"));
    };
    let is_grouped =
        !matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let reasons = [
        (select.from.len() > 1 || select.from.iter().any(|from| !from.joins.is_empty()), "a join"),
        (is_grouped || select.having.is_some(), "GROUP BY or an aggregate"),
        (select.distinct.is_some(), "DISTINCT"),
        (query.order_by.is_some() || query.limit_clause.is_some(), "ORDER BY or LIMIT"),
        (
            !(tree::is_bare(query) && tree::is_plain(select)),
            "WITH, a window or any clause but WHERE",
        ),
    ];
    if let Some((_, reason)) = reasons.iter().find(|(present, _)| *present) {
        return Err(refusal(reason));
    }
    let table = select.from.first().and_then(|from| tree::plain_table(&from.relation));
    let (_, alias) = table.ok_or_else(|| refusal("anything but one table in FROM"))?;
    Ok((select, alias.map(|alias| &alias.value)))
}
