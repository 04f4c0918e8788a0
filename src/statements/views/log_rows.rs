//! Computing the rows of append-only views.
//!
//! Such a view is a filter and expressions over one table, so each of its rows follows from one
//! row of that. Just before a commit, the transaction's upserts go through those expressions, and
//! the results become part of the same commit. Each shard of a sharded table has its own *partition*
//! of the view's log. The rows that a view starts with are in the home shard's.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::filter;
use sqlparser::ast::{Expr, SelectItem};

use crate::catalog::{Object, Table, View, ViewLogSpec};
use crate::error::{Error, Result};
use crate::plan::row_expr::RowExpr;
use crate::statements::context::{Call, ConnectionState, Context, Intent};
use crate::statements::expression::inputs;
use crate::statements::resolver::Resolver;
use crate::statements::stored::row_query::{plain_select, refusal};
use crate::statements::stored::{editions, renames};
use crate::syntax::{parse, tree};
use crate::table::LayerStack;
use crate::table::view_log::SegmentWriter;
use crate::txn::{ShardTxn, Txn};
use crate::value::Field;
use crate::value::array::value_at;
use crate::value::cast::{Cast, cast_column};

/// The filter and the expressions of an append-only view, for one definition of it and its table.
struct CompiledView {
    view: Arc<View>,
    table: Arc<Table>,
    /// The table's columns under the names that the view knows, and which of them it reads.
    fields: Vec<Field>,
    used: Vec<usize>,
    filter: Option<RowExpr>,
    columns: Vec<RowExpr>,
}

/// Gives `view`, if it is materialized, the rows that its query has now.
pub(super) fn fill(cx: &Context<'_>, txn: &mut Txn, view: &Arc<View>) -> Result<()> {
    let Some(spec) = &view.log else { return Ok(()) };
    let compiled = CompiledView::of(cx, txn, view)?;
    let stacks = txn.all_rows_in_shards(&compiled.table)?;
    compiled.run(cx, &mut txn.home, spec, &stacks)
}

/// Makes the rows of `table` the first rows of `view`, in place of those that its query gives. This
/// is how a dump brings back rows whose sources have since been changed or deleted.
pub(crate) fn set_initial_rows(
    cx: &Context<'_>,
    txn: &mut Txn,
    view: &View,
    table: &Table,
) -> Result<()> {
    let is_new = txn.home.snapshot.state.catalog.get(view.id).is_none();
    let Some(spec) = view.log.as_ref().filter(|_| is_new) else {
        return Err(Error::invalid(format!(
            "\"{}\" can be given rows only if it is append-only, and this transaction created it",
            view.name
        )));
    };
    if table.columns().len() != spec.fields.len() {
        let problem = format!("\"{}\" must have the columns of \"{}\"", table.name, view.name);
        return Err(Error::invalid(problem));
    }
    let mut next = txn.home.all_rows(table, "append-only views")?.batches(table.columns().to_vec());
    write_log(cx, &mut txn.home, spec, &mut || {
        let Some(block) = next()? else { return Ok(None) };
        let types = table.columns().iter().zip(&spec.fields);
        let cast = |(array, (from, to)): (&ArrayRef, (&Field, &Field))| {
            cast_column(array, &from.ty, &to.ty, Cast::Assignment)
        };
        block.iter().zip(types).map(cast).collect::<Result<_>>().map(Some)
    })?;
    txn.home.keep_view_rows(spec.storage);
    Ok(())
}

/// Sets the blocks that `next` gives as what `txn` adds to a view's log.
fn write_log(
    cx: &Context<'_>,
    txn: &mut ShardTxn,
    spec: &ViewLogSpec,
    next: &mut dyn FnMut() -> Result<Option<Vec<ArrayRef>>>,
) -> Result<()> {
    let shard = txn.shard.clone();
    // The writer spills to a file once it has many rows, and only the shard's writer may make one.
    shard.claim()?;
    let (mut writer, mut values) = (SegmentWriter::new(shard.files(), spec), Vec::new());
    while let Some(columns) = next()? {
        cx.check()?;
        for row in 0..columns.first().map_or(0, |first| first.len()) {
            values.clear();
            let cells = columns.iter().zip(&spec.fields);
            values.extend(cells.map(|(array, field)| value_at(array, row, &field.ty)));
            writer.push(&values)?;
        }
    }
    txn.set_view_rows(spec.storage, writer.finish(shard.tuning().flush_bytes() / 4)?);
    Ok(())
}

/// Adds to `txn`, which is about to commit, the rows that its upserts give each view.
pub(crate) fn derive_log_rows(
    connection: &ConnectionState,
    txn: &mut Txn,
    call: Call<'_>,
) -> Result<()> {
    if txn.catalog().view_logs().next().is_none() {
        return Ok(());
    }
    let catalog = txn.catalog().clone();
    let cx = Context::new(connection, txn.reader(), call, Intent::Write);
    for (view, spec) in catalog.view_logs() {
        let Some(Object::Table(table)) =
            view.sources.first().and_then(|source| catalog.get(source.object))
        else {
            continue;
        };
        let before = &txn.home.snapshot.state.catalog;
        let (is_new, was_emptied) =
            (before.get(view.id).is_none(), before.table_stored_in(table.storage).is_none());
        let derived = match txn.home.upserts(table)? {
            _ if txn.home.keeps_view_rows(spec.storage) => continue,
            _ if table.sharding.is_some() && is_new => fill(&cx, txn, view),
            _ if table.sharding.is_some() => derive_in_members(&cx, txn, view, spec),
            None if !(is_new && was_emptied) => continue,
            Some(upserts) if !is_new => CompiledView::of(&cx, txn, view)
                .and_then(|compiled| compiled.run(&cx, &mut txn.home, spec, &[upserts])),
            // A view starts with the rows that its first commit leaves.
            _ => fill(&cx, txn, view),
        };
        derived.map_err(|error| error.context(format!("in view \"{}\"", view.name)))?;
    }
    Ok(())
}

fn derive_in_members(
    cx: &Context<'_>,
    txn: &mut Txn,
    view: &Arc<View>,
    spec: &ViewLogSpec,
) -> Result<()> {
    if !txn.has_written_members() {
        return Ok(());
    }
    let compiled = CompiledView::of(cx, txn, view)?;
    for member in txn.members_mut() {
        if let Some(upserts) = member.upserts(&compiled.table)? {
            compiled.run(cx, member, spec, &[upserts])?;
        }
    }
    txn.note_progress(&compiled.table, spec)
}

impl CompiledView {
    fn of(cx: &Context<'_>, txn: &Txn, view: &Arc<View>) -> Result<Arc<Self>> {
        let (cache, catalog) = (&cx.connection.compiled, txn.catalog());
        let is_current = |compiled: &Arc<Self>| {
            let table = catalog.table_by_id(compiled.table.id);
            Arc::ptr_eq(&compiled.view, view)
                && table.is_ok_and(|table| Arc::ptr_eq(table, &compiled.table))
        };
        if let Some(compiled) = cache.get(catalog, view.id).filter(is_current) {
            return Ok(compiled);
        }
        let compiled = Arc::new(parse::with_stack_for(&view.sql, || Self::compile(cx, txn, view))?);
        cache.put(catalog, view.id, compiled.clone());
        Ok(compiled)
    }

    fn compile(cx: &Context<'_>, txn: &Txn, view: &Arc<View>) -> Result<Self> {
        let query = editions::query(view)?;
        let (select, alias) = plain_select(&query)?;
        let source =
            view.sources.iter().find_map(|source| match txn.catalog().get(source.object) {
                Some(Object::Table(table)) => Some((source, table.clone())),
                _ => None,
            });
        let (source, table) =
            source.ok_or_else(|| refusal("a view, a file or a system table in FROM"))?;
        if table.live().is_some() {
            return Err(refusal("a live view in FROM"));
        }
        let (fields, alias) =
            (renames::as_it_was(&source.fields, table.columns()), alias.unwrap_or(&source.name));
        let (row, resolver) =
            (inputs(alias, &fields), Resolver { is_reused: true, ..Resolver::new(cx) });
        let compile = |expr: &Expr| {
            if tree::has_subquery(expr) {
                return Err(refusal("a subquery or a text search"));
            }
            let compiled = resolver.planner().expression(expr.clone(), &row);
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

    /// Passes `rows` through the view, and sets the result as what `txn` adds to the view's log.
    fn run(
        &self,
        cx: &Context<'_>,
        txn: &mut ShardTxn,
        spec: &ViewLogSpec,
        rows: &[LayerStack],
    ) -> Result<()> {
        // A view that reads no column still needs one, to know how many rows there are.
        let counted = self.table.schema.key_fields().take(usize::from(self.used.is_empty()));
        let fields: Vec<_> =
            self.used.iter().map(|&i| &self.fields[i]).chain(counted).cloned().collect();
        let blocks_of = |rows: &LayerStack| {
            let mut next = rows.batches(fields.clone());
            std::iter::from_fn(move || next().transpose())
        };
        let mut blocks = rows.iter().flat_map(blocks_of);
        let evaluate = |expr: &RowExpr, block: &[ArrayRef]| {
            let inputs = expr
                .inputs_used()
                .iter()
                .map(|i| block[self.used.partition_point(|used| used < i)].clone());
            expr.evaluate(&inputs.collect::<Vec<_>>(), block[0].len())
        };
        write_log(cx, txn, spec, &mut || {
            let Some(mut block) = blocks.next().transpose()? else { return Ok(None) };
            if let Some(condition) = &self.filter {
                let passes = evaluate(condition, &block)?;
                block = block
                    .iter()
                    .map(|column| filter(column, passes.as_boolean()))
                    .collect::<Result<_, _>>()?;
            }
            if block[0].is_empty() {
                return Ok(Some(Vec::new()));
            }
            let column = |(expr, field): (&RowExpr, &Field)| match evaluate(expr, &block)? {
                array if *expr.ty() == field.ty => Ok(array),
                array => cast_column(&array, expr.ty(), &field.ty, Cast::Assignment),
            };
            self.columns.iter().zip(&spec.fields).map(column).collect::<Result<_>>().map(Some)
        })
    }
}
