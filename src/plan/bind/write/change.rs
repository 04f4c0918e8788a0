//! `UPDATE` and `DELETE`: a query of each old row and its new values.

use datafusion::logical_expr::{Expr, LogicalPlan};
use sqlparser::ast::{self, TableWithJoins};

use super::Target;
use crate::catalog::{Event, Table};
use crate::error::Result;
use crate::plan::bind::Binder;
use crate::plan::bind::scope::Relation;
use crate::plan::node;
use crate::plan::relations::Purpose;
use crate::plan::statement::{Action, Assignments, Cell, Change, ChangeKind, Clause, QueryId};
use crate::syntax::parse::refuse;

impl Binder<'_> {
    pub(super) fn update(&mut self, update: &ast::Update) -> Result<(Target, Action)> {
        refuse(
            "UPDATE",
            &[
                (update.or.is_some(), "OR"),
                (!update.table.joins.is_empty(), "a join before SET; use FROM"),
                (update.output.is_some(), "OUTPUT"),
                (update.limit.is_some() || !update.order_by.is_empty(), "ORDER BY or LIMIT"),
            ],
        )?;
        let mut target = self.target_of(&update.table.relation, Some(Event::Update))?;
        let from = match &update.from {
            Some(
                ast::UpdateTableFromKind::BeforeSet(from)
                | ast::UpdateTableFromKind::AfterSet(from),
            ) => &from[..],
            None => &[],
        };
        let (rows, fields) = self.chosen_rows(&target, from, update.selection.as_ref())?;
        let mut values = Vec::new();
        let set =
            self.assignments(&target.table, &update.assignments, rows.scope.clone(), &mut values)?;
        let carried = target.carry(&rows.scope, update.returning.as_ref(), &mut values)?;
        let (mut clauses, returns) = (vec![Clause::Update(set)], update.returning.is_some());
        let (old, outputs) = source_columns(&target.table, &fields, &mut clauses, values, returns);
        let source = self.add_source(&target.table, rows.plan, outputs)?;
        let may_change = from.is_empty() && !target.table.triggers.is_empty();
        let again = (may_change && self.purpose != Purpose::Description)
            .then(|| self.assignments_again(&target, &update.assignments))
            .transpose()?;
        Ok((
            target,
            Action::Change(Change { source, old, clauses, kind: kind_with(from), carried, again }),
        ))
    }

    pub(super) fn delete(&mut self, delete: &ast::Delete) -> Result<(Target, Action)> {
        let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) =
            &delete.from;
        let names_several =
            from.len() != 1 || !from[0].joins.is_empty() || !delete.tables.is_empty();
        refuse(
            "DELETE",
            &[
                (names_several, "several tables; use USING"),
                (delete.output.is_some(), "OUTPUT"),
                (delete.limit.is_some() || !delete.order_by.is_empty(), "ORDER BY or LIMIT"),
            ],
        )?;
        let mut target = self.target_of(&from[0].relation, Some(Event::Delete))?;
        let using = delete.using.as_deref().unwrap_or_default();
        let (rows, fields) = self.chosen_rows(&target, using, delete.selection.as_ref())?;
        let (mut clauses, returns) = (vec![Clause::Delete], delete.returning.is_some());
        let mut values = Vec::new();
        let carried = target.carry(&rows.scope, delete.returning.as_ref(), &mut values)?;
        let (old, outputs) = source_columns(&target.table, &fields, &mut clauses, values, returns);
        let source = self.add_source(&target.table, rows.plan, outputs)?;
        Ok((
            target,
            Action::Change(Change {
                source,
                old,
                clauses,
                kind: kind_with(using),
                carried,
                again: None,
            }),
        ))
    }

    /// Adds the query of the rows to change. Triggers see them in the order of the key, whichever
    /// executor finds them.
    fn add_source(
        &mut self,
        table: &Table,
        rows: LogicalPlan,
        outputs: Vec<Expr>,
    ) -> Result<QueryId> {
        let source = self.add_query(rows, outputs, None)?;
        if !table.triggers.is_empty() {
            let (plan, ..) = &mut self.queries[source];
            let old = node::references(plan);
            let keys = table.schema.key.iter().map(|&at| old[at].clone().sort(true, false));
            *plan = node::sort(plan.clone(), keys.collect())?;
        }
        Ok(source)
    }

    /// The same `SET`, over a supplied row. It serves for a row that a trigger has changed meanwhile.
    fn assignments_again(
        &mut self,
        target: &Target,
        written: &Vec<ast::Assignment>,
    ) -> Result<(QueryId, Assignments)> {
        target.refuse_stemmed_search("the UPDATE of a table with triggers", written)?;
        let (rows, mut outputs) = (self.supplied_rows(target, &[&target.alias])?, Vec::new());
        let set = self.assignments(&target.table, written, rows.scope, &mut outputs)?;
        outputs.push(rows.position);
        Ok((self.add_query(rows.plan, outputs, Some(rows.source))?, set))
    }

    /// The rows of `target`, joined with `others`, that meet `condition`. Also gives the value there
    /// of each of the target's fields.
    fn chosen_rows(
        &mut self,
        target: &Target,
        others: &[TableWithJoins],
        condition: Option<&ast::Expr>,
    ) -> Result<(Relation, Vec<Expr>)> {
        let (rows, fields) = self.target_rows(target)?;
        let rows = self.cross_join(rows, others)?;
        Ok((self.where_clause(rows, condition)?.0, fields))
    }
}

fn kind_with(others: &[TableWithJoins]) -> ChangeKind {
    if others.is_empty() { ChangeKind::Plain } else { ChangeKind::Joined }
}

/// The positions of the fields whose old values `clauses` need, and the source's columns: those old
/// values, and then `values`. The clauses, which point into `values`, are made to point there.
pub(super) fn source_columns(
    table: &Table,
    fields: &[Expr],
    clauses: &mut [Clause],
    values: Vec<Expr>,
    has_returning: bool,
) -> (Vec<usize>, Vec<Expr>) {
    let is_needed = |position: &usize| {
        let needs = |clause: &Clause| match clause {
            Clause::Update(set) => set.iter().all(|(assigned, _)| assigned != position),
            Clause::Delete => has_returning,
            Clause::Insert(_) | Clause::Nothing => false,
        };
        !table.triggers.is_empty()
            || table.schema.key.contains(position)
            || clauses.iter().any(needs)
    };
    let old: Vec<usize> = (0..fields.len()).filter(is_needed).collect();
    for clause in clauses {
        let (Clause::Update(cells) | Clause::Insert(cells)) = clause else { continue };
        for (_, cell) in cells {
            if let Cell::Column(column) = cell {
                *column += old.len();
            }
        }
    }
    let outputs = old.iter().map(|&position| fields[position].clone()).chain(values).collect();
    (old, outputs)
}
