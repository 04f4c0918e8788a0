//! `MERGE`, as one join of its source and its target.
//!
//! The join keeps the unmatched rows of a side only if a clause wants them. Each row then gets the
//! number of the first clause that takes it, and the values of that clause alone are computed:
//!
//! ```text
//! clause    CASE WHEN matched THEN CASE WHEN s.gone THEN 0 ELSE 1 END WHEN not_matched THEN 2 END
//! value     CASE WHEN clause = 1 THEN t.n + s.n END
//! ```

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator, lit};
use sqlparser::ast::{self, MergeAction, MergeClauseKind, MergeInsertKind};

use super::Target;
use super::change::source_columns;
use super::insert::inserted_positions;
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::plan::bind::scope::Scope;
use crate::plan::bind::{Binder, place, typing};
use crate::plan::node;
use crate::plan::statement::{Action, Change, ChangeKind, Clause};
use crate::syntax::parse::{does_nothing, refuse};

/// Which rows of the join a clause is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Both,
    SourceOnly,
    TargetOnly,
}

/// The join, with the columns that a clause for each side can name.
struct Joined {
    plan: LogicalPlan,
    sides: [(Side, Expr, Scope); 3],
    /// The value of each of the target's fields.
    fields: Vec<Expr>,
}

fn side_of(clause: &ast::MergeClause) -> Side {
    match clause.clause_kind {
        MergeClauseKind::Matched => Side::Both,
        MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => Side::SourceOnly,
        MergeClauseKind::NotMatchedBySource => Side::TargetOnly,
    }
}

impl Binder<'_> {
    pub(super) fn merge(&mut self, merge: &ast::Merge) -> Result<(Target, Action)> {
        if merge.output.as_ref().is_some_and(|o| !matches!(o, ast::OutputClause::Returning { .. }))
        {
            return Err(Error::unsupported("MERGE does not support OUTPUT; write RETURNING"));
        }
        let mut target = self.target_of(&merge.table, None)?;
        let Joined { plan, sides, fields } = self.join_source(&target, merge)?;

        let mut choice = [self.clause_number(&merge.clauses, &sides)?];
        let plan = self.join_subqueries(plan, &mut choice)?;
        let (plan, mut choice) = node::extend(plan, choice.into(), &mut self.names)?;
        let choice = choice.swap_remove(0);
        let plan = node::filter(plan, vec![choice.clone().is_not_null()])?;

        let (mut clauses, mut values) = (Vec::new(), vec![choice.clone()]);
        for (number, clause) in (0_i32..).zip(&merge.clauses) {
            let mut scopes = sides.iter().filter(|(side, ..)| *side == side_of(clause));
            let scope = scopes.next().map(|(.., scope)| scope.clone()).unwrap_or_default();
            let first = values.len();
            clauses.push(self.merge_action(&target.table, &clause.action, scope, &mut values)?);
            for value in values[first..].iter_mut().filter(|v| node::as_column(v).is_none()) {
                let applies = choice.clone().eq(lit(number));
                *value = typing::only_if(applies, std::mem::take(value), "MERGE")?;
            }
        }
        let returning = match &merge.output {
            Some(ast::OutputClause::Returning { select_items, .. }) => Some(select_items),
            _ => None,
        };
        let (returns, (.., both)) = (returning.is_some(), &sides[0]);
        let carried = target.carry(both, returning, &mut values)?;
        let (old, outputs) = source_columns(&target.table, &fields, &mut clauses, values, returns);
        let source = self.add_query(plan, outputs, None)?;
        Ok((
            target,
            Action::Change(Change {
                source,
                old,
                clauses,
                kind: ChangeKind::Merge,
                carried,
                again: None,
            }),
        ))
    }

    fn join_source(&mut self, target: &Target, merge: &ast::Merge) -> Result<Joined> {
        let wants = |side| merge.clauses.iter().any(|clause| side_of(clause) == side);
        let (rows, fields) = self.target_rows(target)?;
        let source = self.table_factor(&merge.source)?;
        let mut both = rows.scope.clone();
        both.append(source.scope.clone()).map_err(|error| place(error, &merge.source))?;
        let (on, both) = self.scalar_in(both, "ON", |binder| binder.condition(&merge.on, "ON"))?;

        // A key is never null, but any column of the source may be.
        let has_target = fields[target.table.schema.key[0]].clone().is_not_null();
        let (source_rows, has_source) = match wants(Side::TargetOnly) {
            true => {
                let (plan, mut marker) =
                    node::extend(source.plan, vec![lit(true)], &mut self.names)?;
                (plan, marker.swap_remove(0).is_not_null())
            }
            false => (source.plan, lit(true)),
        };
        let (left, right, kind) = match (wants(Side::SourceOnly), wants(Side::TargetOnly)) {
            (true, true) => (source_rows, rows.plan, JoinType::Full),
            (true, false) => (source_rows, rows.plan, JoinType::Left),
            (false, true) => (rows.plan, source_rows, JoinType::Left),
            (false, false) => (source_rows, rows.plan, JoinType::Inner),
        };
        let plan = self.lateral_join(left, right, kind, node::split(Operator::And, on))?;
        let sides = [
            (Side::Both, has_target.clone().and(has_source.clone()), both),
            (Side::SourceOnly, !has_target, source.scope),
            (Side::TargetOnly, !has_source, rows.scope),
        ];
        Ok(Joined { plan, sides, fields })
    }

    /// The position of the first of `clauses` that takes a row, or null if none does.
    fn clause_number(
        &mut self,
        clauses: &[ast::MergeClause],
        sides: &[(Side, Expr, Scope)],
    ) -> Result<Expr> {
        let mut by_side = Vec::new();
        for (side, is_of_side, scope) in sides {
            let (mut branches, mut otherwise) = (Vec::new(), None);
            for (number, clause) in (0_i32..).zip(clauses).filter(|(_, c)| side_of(c) == *side) {
                if otherwise.is_some() {
                    return Err(Error::syntax(
                        "a WHEN clause of MERGE follows one that takes all its rows",
                    ));
                }
                match &clause.predicate {
                    None => otherwise = Some(lit(number)),
                    Some(written) => {
                        let bind = |binder: &mut Self| binder.condition(written, "WHEN");
                        branches
                            .push((self.scalar_in(scope.clone(), "WHEN", bind)?.0, lit(number)));
                    }
                }
            }
            let number =
                if branches.is_empty() { otherwise } else { Some(node::case(branches, otherwise)) };
            if let Some(number) = number {
                by_side.push((is_of_side.clone(), number));
            }
        }
        if by_side.is_empty() {
            return Err(Error::syntax("MERGE needs a WHEN clause"));
        }
        Ok(node::case(by_side, None))
    }

    fn merge_action(
        &mut self,
        table: &Table,
        action: &MergeAction,
        scope: Scope,
        outputs: &mut Vec<Expr>,
    ) -> Result<Clause> {
        match action {
            _ if does_nothing(action) => Ok(Clause::Nothing),
            MergeAction::Delete { .. } => Ok(Clause::Delete),
            MergeAction::Update(update) => {
                let has_where =
                    update.update_predicate.is_some() || update.delete_predicate.is_some();
                refuse("MERGE", &[(has_where, "WHERE; write WHEN MATCHED AND")])?;
                self.assignments(table, &update.assignments, scope, outputs).map(Clause::Update)
            }
            MergeAction::Insert(insert) => {
                let has_where = insert.insert_predicate.is_some();
                refuse("MERGE", &[(has_where, "WHERE; write WHEN NOT MATCHED AND")])?;
                let values = match &insert.kind {
                    MergeInsertKind::Values(values) if let [row] = &values.rows[..] => &row.content,
                    _ => {
                        return Err(Error::unsupported(
                            "the INSERT of a MERGE takes one row of VALUES",
                        ));
                    }
                };
                let positions = inserted_positions(table, &insert.columns, values.len())?;
                self.cells(table, positions, values.iter().collect(), (scope, "VALUES"), outputs)
                    .map(Clause::Insert)
            }
        }
    }
}
