//! `MERGE`, as one `UPDATE … FROM`, `DELETE … USING` or `INSERT … SELECT` for each `WHEN`.
//!
//! All of them read the tables as the statement found them, and each takes only the rows that no
//! earlier clause of its kind took. A source that may differ from one reading to the next is read
//! once, into memory.

use sqlparser::ast::{
    self, Expr, MergeAction, MergeClauseKind as Kind, MergeInsertKind, SelectItem, TableWithJoins,
};

use super::change::UpdateOrDelete;
use super::insert::Insert;
use super::{Action, OnKey, Target, Writer};
use crate::error::{Error, Result};
use crate::statements::context::{Context, table_of};
use crate::statements::resolver::Resolver;
use crate::syntax::names::qualify;
use crate::syntax::parse::refuse;
use crate::syntax::tree;

const HELD_SOURCE: &str = "silt.source";

pub(super) struct Merge {
    /// The source's query, if its rows must be held in memory.
    held: Option<Box<ast::Query>>,
    clauses: Vec<Action>,
}

pub(super) fn returning(merge: &ast::Merge) -> Result<Option<&Vec<SelectItem>>> {
    match &merge.output {
        None => Ok(None),
        Some(ast::OutputClause::Returning { select_items, .. }) => Ok(Some(select_items)),
        Some(_) => Err(Error::unsupported("MERGE does not support OUTPUT; write RETURNING")),
    }
}

pub(super) fn plan(
    cx: &Context<'_>,
    merge: &ast::Merge,
    with: Option<&ast::With>,
) -> Result<(Target, Action)> {
    let target = Target::of_factor(cx, &merge.table, with)?;
    let source = TableWithJoins { relation: merge.source.clone(), joins: Vec::new() };
    let everything = vec![SelectItem::Wildcard(Default::default())];
    let query = target.in_scope(tree::select(everything, vec![source.clone()], None)?)?;
    let (source, held) = match Resolver::new(cx).plan(query.clone())?.varies()? {
        true => (tree::table(HELD_SOURCE, name_of(&merge.source)?), Some(Box::new(query))),
        false => (source, None),
    };
    let unmatched_in = |other: TableWithJoins| {
        let one = SelectItem::UnnamedExpr(Expr::value(ast::Value::Boolean(true)));
        let subquery = Box::new(tree::select(vec![one], vec![other], Some((*merge.on).clone()))?);
        Ok::<_, Error>(Expr::Exists { subquery, negated: true })
    };
    let kind_of = |clause: &ast::MergeClause| {
        if clause.clause_kind == Kind::NotMatchedByTarget {
            Kind::NotMatched
        } else {
            clause.clause_kind
        }
    };

    let mut actions = Vec::new();
    for (number, clause) in merge.clauses.iter().enumerate() {
        let (from, mut conditions) = match kind_of(clause) {
            Kind::Matched => (vec![source.clone()], vec![(*merge.on).clone()]),
            Kind::NotMatchedBySource => (Vec::new(), vec![unmatched_in(source.clone())?]),
            _ => (vec![source.clone()], vec![unmatched_in(target.as_relation())?]),
        };
        for earlier in
            merge.clauses[..number].iter().filter(|earlier| kind_of(earlier) == kind_of(clause))
        {
            let taken = earlier.predicate.clone().ok_or_else(|| {
                Error::syntax("a WHEN clause of MERGE follows one that takes all its rows")
            })?;
            conditions.push(Expr::IsNotTrue(Box::new(Expr::Nested(Box::new(taken)))));
        }
        let condition = tree::all_of(conditions.into_iter().chain(clause.predicate.clone()));
        let assignments = match &clause.action {
            MergeAction::Insert(insert) => {
                actions.push(Action::Insert(plan_insert(cx, &target, insert, from, condition)?));
                continue;
            }
            MergeAction::Update(update) => {
                refuse(
                    "MERGE",
                    &[(
                        update.update_predicate.is_some() || update.delete_predicate.is_some(),
                        "WHERE; write WHEN MATCHED AND",
                    )],
                )?;
                Some(&update.assignments[..])
            }
            MergeAction::Delete { .. } => None,
        };
        let mut change = UpdateOrDelete::new(cx, &target, assignments, from, condition)?;
        change.must_match_once = true;
        actions.push(Action::UpdateOrDelete(Box::new(change)));
    }
    // A row that the statement deletes does not stand in the way of one that it inserts.
    actions.sort_by_key(|action| matches!(action, Action::Insert(_)));
    Ok((target, Action::Merge(Merge { held, clauses: actions })))
}

fn name_of(source: &ast::TableFactor) -> Result<&str> {
    use ast::TableFactor::{Derived, Table};
    match source {
        Table { alias: Some(alias), .. } | Derived { alias: Some(alias), .. } => {
            Ok(&alias.name.value)
        }
        Table { name, .. } => Ok(qualify(name)?.name),
        _ => Err(Error::syntax("the source of this MERGE must be a subquery with an alias")),
    }
}

impl Merge {
    pub fn run(&self, cx: &Context<'_>, target: &Target, writer: &mut Writer<'_>) -> Result<()> {
        let mut cx = cx.at(cx.reader.clone());
        if let Some(query) = &self.held {
            let source = cx.output(Resolver::new(&cx).plan((**query).clone())?)?.collected()?;
            cx.temporary.push((HELD_SOURCE.into(), table_of(&source.columns, &source.rows)?));
        }
        self.clauses.iter().try_for_each(|clause| clause.run(&cx, target, writer))
    }
}

fn plan_insert(
    cx: &Context<'_>,
    target: &Target,
    insert: &ast::MergeInsertExpr,
    from: Vec<TableWithJoins>,
    condition: Option<Expr>,
) -> Result<Insert> {
    refuse("MERGE", &[(insert.insert_predicate.is_some(), "WHERE; write WHEN NOT MATCHED AND")])?;
    let values = match &insert.kind {
        MergeInsertKind::Values(values) if values.rows.len() == 1 => &values.rows[0].content,
        _ => return Err(Error::unsupported("the INSERT of a MERGE takes one row of VALUES")),
    };
    let mut columns = insert.columns.clone();
    if columns.is_empty() {
        columns = target
            .table
            .columns()
            .iter()
            .take(values.len())
            .map(|field| vec![ast::Ident::new(&field.name)].into())
            .collect();
    }
    if columns.len() != values.len() {
        return Err(Error::syntax(format!(
            "the INSERT of MERGE has {} values for {} columns",
            values.len(),
            columns.len()
        )));
    }
    let given = columns.into_iter().zip(values).filter(|(_, value)| !tree::is_default(value));
    let (columns, items): (Vec<_>, Vec<_>) =
        given.map(|(column, value)| (column, SelectItem::UnnamedExpr(value.clone()))).unzip();
    refuse("MERGE", &[(items.is_empty(), "an INSERT of nothing but defaults")])?;
    let mut plan = Insert::new(cx, target, &columns, Some(&tree::select(items, from, condition)?))?;
    // A row that has the key is one that ON did not match, and no clause says to change it.
    plan.on_key = Some(OnKey::Fail);
    Ok(plan)
}
