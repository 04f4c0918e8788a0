//! `UPDATE` and `DELETE`.
//!
//! Off the short path each is planned as a `SELECT` of the old row and the new values. DataFusion's
//! own hooks for them get no filter for a subquery or a condition that is never true.

use sqlparser::ast::{self, AssignmentTarget, Expr, SelectItem, TableWithJoins};

use super::insert::{column_name, positions_of, require_writable};
use super::{Action, Target, Writer};
use crate::catalog::{ROW_ID, Table};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::statements::expression::{Expression, Inputs, inputs};
use crate::statements::resolver::{ROW_ID_NAME, Resolver};
use crate::statements::short::Lookup;
use crate::syntax::parse::refuse;
use crate::syntax::tree;
use crate::txn::{describe, key_of};
use crate::value::Value;
use crate::value::array::{unpadded_at, value_at};

/// `SET a = …, b = DEFAULT`: for each a field's position, and its new value unless that is the default.
pub(super) struct Assignments(Vec<(usize, Option<(Expr, Expression)>)>);

impl Assignments {
    pub fn new(
        cx: &Context<'_>,
        table: &Table,
        assignments: &[ast::Assignment],
        inputs: &Inputs,
    ) -> Result<Self> {
        let mut pairs = Vec::new();
        for assignment in assignments {
            match (&assignment.target, &assignment.value) {
                (AssignmentTarget::ColumnName(name), value) => {
                    pairs.push((column_name(name)?, value))
                }
                (AssignmentTarget::Tuple(names), Expr::Tuple(values))
                    if names.len() == values.len() =>
                {
                    pairs.extend(
                        names
                            .iter()
                            .map(column_name)
                            .collect::<Result<Vec<_>>>()?
                            .into_iter()
                            .zip(values),
                    );
                }
                _ => {
                    return Err(Error::unsupported(
                        "SET (a, b) = … needs a list with a value for each column",
                    ));
                }
            }
        }
        let assignment =
            |(position, (_, value)): (usize, &(_, &Expr))| match tree::is_default(value) {
                true => Ok((position, None)),
                false => require_writable(table, position).map(|()| {
                    (position, Some(((*value).clone(), Expression::new(cx, value, inputs))))
                }),
            };
        positions_of(table, pairs.iter().map(|(name, _)| *name))?
            .into_iter()
            .zip(&pairs)
            .map(assignment)
            .collect::<Result<_>>()
            .map(Self)
    }

    fn values(&self) -> impl Iterator<Item = &(Expr, Expression)> {
        self.0.iter().filter_map(|(_, value)| value.as_ref())
    }

    pub fn validate(&self, cx: &Context<'_>) -> Result<()> {
        self.values().try_for_each(|(_, expression)| expression.validate(cx))
    }

    pub fn evaluate(&self, cx: &Context<'_>, row: &[Value]) -> Result<Vec<(usize, Option<Value>)>> {
        let value = |value: &Option<(Expr, Expression)>| {
            value.as_ref().map(|(_, expression)| expression.evaluate(cx, row)).transpose()
        };
        self.0.iter().map(|(position, new)| Ok((*position, value(new)?))).collect()
    }
}

pub(super) struct UpdateOrDelete {
    /// `None` for a `DELETE`.
    assignments: Option<Assignments>,
    /// The other tables, of `FROM` or `USING`.
    from: Vec<TableWithJoins>,
    condition: Option<Expr>,
    lookup: Option<Lookup>,
    /// In a `MERGE`, a row that matches twice is an error. Elsewhere the first match counts.
    pub must_match_once: bool,
}

pub(super) fn plan_update(
    cx: &Context<'_>,
    update: &ast::Update,
    with: Option<&ast::With>,
) -> Result<(Target, Action)> {
    refuse(
        "UPDATE",
        &[
            (update.or.is_some(), "OR"),
            (!update.table.joins.is_empty(), "a join before SET; use FROM"),
            (update.output.is_some(), "OUTPUT"),
            (update.limit.is_some() || !update.order_by.is_empty(), "ORDER BY or LIMIT"),
        ],
    )?;
    let target = Target::of_factor(cx, &update.table.relation, with)?;
    let from = match &update.from {
        Some(
            ast::UpdateTableFromKind::BeforeSet(from) | ast::UpdateTableFromKind::AfterSet(from),
        ) => from.clone(),
        None => Vec::new(),
    };
    let change = UpdateOrDelete::new(
        cx,
        &target,
        Some(&update.assignments),
        from,
        update.selection.clone(),
    )?;
    Ok((target, Action::UpdateOrDelete(Box::new(change))))
}

pub(super) fn plan_delete(
    cx: &Context<'_>,
    delete: &ast::Delete,
    with: Option<&ast::With>,
) -> Result<(Target, Action)> {
    let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) =
        &delete.from;
    refuse(
        "DELETE",
        &[
            (
                from.len() != 1 || !from[0].joins.is_empty() || !delete.tables.is_empty(),
                "several tables; use USING",
            ),
            (delete.output.is_some(), "OUTPUT"),
            (delete.limit.is_some() || !delete.order_by.is_empty(), "ORDER BY or LIMIT"),
        ],
    )?;
    let target = Target::of_factor(cx, &from[0].relation, with)?;
    let change = UpdateOrDelete::new(
        cx,
        &target,
        None,
        delete.using.clone().unwrap_or_default(),
        delete.selection.clone(),
    )?;
    Ok((target, Action::UpdateOrDelete(Box::new(change))))
}

impl UpdateOrDelete {
    pub fn new(
        cx: &Context<'_>,
        target: &Target,
        assignments: Option<&[ast::Assignment]>,
        from: Vec<TableWithJoins>,
        condition: Option<Expr>,
    ) -> Result<Self> {
        let Target { table, alias, .. } = target;
        let assignments = assignments
            .map(|list| Assignments::new(cx, table, list, &inputs(&[(alias, table.columns())])))
            .transpose()?;
        let alone = from.is_empty()
            && !assignments
                .iter()
                .flat_map(Assignments::values)
                .any(|(_, value)| value.has_subquery());
        let lookup = alone.then(|| Lookup::plan(cx, table, alias, condition.as_ref())).flatten();
        Ok(Self { assignments, from, condition, lookup, must_match_once: false })
    }

    pub fn is_quick(&self) -> bool {
        self.lookup.as_ref().is_some_and(Lookup::is_narrow)
    }

    pub fn run(&self, cx: &Context<'_>, target: &Target, writer: &mut Writer<'_>) -> Result<()> {
        let lookup = self
            .lookup
            .as_ref()
            .filter(|_| self.assignments.iter().all(|set| set.validate(cx).is_ok()));
        let Some(rows) = lookup.map(|lookup| lookup.run(cx)).transpose()?.flatten() else {
            return self.run_query(cx, target, writer);
        };
        rows.into_iter().try_for_each(|row| match &self.assignments {
            Some(assignments) => {
                let changes = assignments.evaluate(cx, &row[target.table.schema.visible()])?;
                writer.update(row, changes)
            }
            None => writer.delete(&row),
        })
    }

    fn run_query(&self, cx: &Context<'_>, target: &Target, writer: &mut Writer<'_>) -> Result<()> {
        let (table, fields) = (&target.table, &target.table.schema.fields);
        let overwritten = |i: &usize| {
            self.assignments
                .as_ref()
                .is_some_and(|set| set.0.iter().any(|(position, _)| position == i))
        };
        let needed = |i: &usize| {
            table.schema.key.contains(i)
                || self.assignments.as_ref().map_or(writer.returned.is_some(), |_| !overwritten(i))
        };
        let old: Vec<usize> = (0..fields.len()).filter(needed).collect();

        let name = |i: usize| if fields[i].id == ROW_ID { ROW_ID_NAME } else { &fields[i].name };
        let new =
            self.assignments.iter().flat_map(Assignments::values).map(|(expr, _)| expr.clone());
        let items = old
            .iter()
            .map(|&i| tree::column(&target.alias, name(i)))
            .chain(new)
            .map(SelectItem::UnnamedExpr);
        let from = std::iter::once(target.as_relation()).chain(self.from.iter().cloned());
        let query = target.in_scope(tree::select(
            items.collect(),
            from.collect(),
            self.condition.clone(),
        )?)?;
        let plan = Resolver { show_row_ids: true, ..Resolver::new(cx) }.plan(query)?;
        let columns = plan.columns().to_vec();
        // A query takes unnest() and the like, which give no one value for each row.
        self.assignments
            .iter()
            .filter(|_| self.from.is_empty())
            .try_for_each(|set| set.validate(cx))?;

        for batch in cx.start(plan)? {
            let batch = batch?;
            for at in 0..batch.num_rows() {
                let mut row = vec![Value::Null; fields.len()];
                old.iter()
                    .zip(batch.columns())
                    .for_each(|(&i, column)| row[i] = value_at(column, at, &fields[i].ty));
                if !self.from.is_empty() && !writer.touch(key_of(table, &row)) {
                    if self.must_match_once {
                        let key = describe(
                            table.schema.key_fields(),
                            table.schema.key.iter().map(|&i| &row[i]),
                        );
                        return Err(Error::written_twice(format!(
                            "MERGE matches {key} in \"{}\" with more than one source row",
                            table.name
                        )));
                    }
                    continue;
                }
                let Some(assignments) = &self.assignments else {
                    writer.delete(&row)?;
                    continue;
                };
                let mut new = (old.len()..columns.len())
                    .map(|i| unpadded_at(batch.column(i), at, &columns[i].ty));
                writer.update(
                    row,
                    assignments.0.iter().map(|(position, value)| {
                        (*position, value.as_ref().and_then(|_| new.next()))
                    }),
                )?;
            }
        }
        Ok(())
    }
}
