//! `CHECK` constraints, which the catalog keeps as SQL over the columns' current names.

use std::ops::ControlFlow;

use sqlparser::ast::{self, AccessExpr, Expr, Ident};

use super::Editor;
use crate::catalog::Check;
use crate::error::{Error, Result};
use crate::statements::stored::editions;
use crate::statements::write::Rules;
use crate::syntax::parse::refuse;
use crate::syntax::tree::quote;
use crate::syntax::{parse, tree, walk};
use crate::value::array::build;
use crate::value::same_name;

/// The names along `s.a`, `(s).a` or `l[1].a`. A subscript is `None`.
fn steps(expr: &mut Expr) -> Vec<Option<&mut Ident>> {
    match expr {
        Expr::Identifier(name) => vec![Some(name)],
        Expr::CompoundIdentifier(names) => names.iter_mut().map(Some).collect(),
        Expr::Nested(inner) => steps(inner),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let mut found = steps(root);
            if found.is_empty() {
                found.extend([None, None]);
            }
            for access in access_chain {
                match access {
                    AccessExpr::Dot(name) => found.extend(steps(name)),
                    AccessExpr::Subscript(_) => found.push(None),
                }
            }
            found
        }
        _ => Vec::new(),
    }
}

/// Gives the field at `path` the name `to` wherever `expr` refers to it.
fn rename(expr: &mut Expr, path: &[Ident], to: &Ident) {
    struct Renamer<'a> {
        path: &'a [Ident],
        to: &'a Ident,
        /// Where the names are that were looked at as part of a longer chain.
        seen: Vec<sqlparser::tokenizer::Span>,
    }
    impl ast::VisitorMut for Renamer<'_> {
        type Break = ();

        fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            let mut steps = steps(expr);
            let is_new = steps.first().is_some_and(|first| {
                first.as_ref().is_some_and(|name| !self.seen.contains(&name.span))
            });
            self.seen.extend(steps.iter().flatten().map(|name| name.span));
            let fits = |(step, part): (&Option<&mut Ident>, &Ident)| {
                step.as_ref().is_none_or(|name| same_name(&name.value, &part.value))
            };
            if is_new
                && steps.iter().zip(self.path).all(fits)
                && let Some(Some(name)) = steps.get_mut(self.path.len() - 1)
            {
                name.value.clone_from(&self.to.value);
                name.quote_style = (quote(&name.value) != name.value).then_some('"');
            }
            ControlFlow::Continue(())
        }
    }
    let _ = walk::with_visitor(expr, &mut Renamer { path, to, seen: Vec::new() });
}

impl Editor<'_> {
    pub fn add_check(&mut self, check: &ast::CheckConstraint) -> Result<()> {
        refuse(
            "CHECK",
            &[
                (check.enforced == Some(false), "NOT ENFORCED"),
                (!self.cx.params.is_empty(), "parameters"),
                (
                    tree::has_text_search(&*check.expr),
                    "a text search, whose meaning an index can change",
                ),
            ],
        )?;
        // Without the table's name, which may change.
        let (mut expr, mut columns) = ((*check.expr).clone(), Vec::new());
        let _ = walk::expressions_mut(&mut expr, |expr| {
            if let Expr::CompoundIdentifier(names) = expr
                && same_name(&names[0].value, &self.table.name)
                && self.table.schema.find(&names[1].value).is_some()
            {
                names.remove(0);
                if let [only] = &names[..] {
                    *expr = Expr::Identifier(only.clone());
                }
            }
            columns.extend(
                steps(expr)
                    .into_iter()
                    .next()
                    .flatten()
                    .and_then(|name| self.table.schema.find(&name.value)),
            );
            ControlFlow::<()>::Continue(())
        });
        columns.dedup();
        let name = self.constraint_name(
            check.name.as_ref(),
            if columns.len() == 1 { &columns } else { &[] },
            "check",
        )?;
        let edition = editions::needed_by(&expr).into();
        self.edit(|table| table.checks.push(Check { name, sql: expr.to_string(), edition }))?;
        self.compile_checks()?;
        self.run_checks()
    }

    /// Fails if a check is no condition on the columns as they are now.
    pub fn compile_checks(&mut self) -> Result<()> {
        if self.table.checks.is_empty() {
            return Ok(());
        }
        let no_rows = self
            .table
            .columns()
            .iter()
            .map(|field| build(&field.ty, []))
            .collect::<Result<Vec<_>>>()?;
        let checked = Rules::of(self.cx, self.txn, &self.table)?.check_columns(self.cx, &no_rows);
        checked.map_err(|error| error.context(format!("in a CHECK of \"{}\"", self.table.name)))
    }

    /// Runs the checks on every row.
    pub fn run_checks(&mut self) -> Result<()> {
        if self.fresh || self.table.checks.is_empty() {
            return Ok(());
        }
        let all = self.txn.all_rows(&self.table, "adding a CHECK")?;
        let rules = Rules::of(self.cx, self.txn, &self.table)?;
        let mut rows = all.batches(self.table.columns().to_vec());
        while let Some(columns) = rows()? {
            self.cx.check().and_then(|()| rules.check_columns(self.cx, &columns))?;
        }
        Ok(())
    }

    /// Drops the checks that read the column at `position`.
    pub fn drop_checks_on(&mut self, position: usize) -> Result<()> {
        let (rules, column) = (
            Rules::of(self.cx, self.txn, &self.table)?,
            position - self.table.schema.visible().start,
        );
        let reads = (0..self.table.checks.len())
            .map(|number| Ok(rules.checked_columns(self.cx, number)?.contains(&column)));
        let mut reads = reads.collect::<Result<Vec<_>>>()?.into_iter();
        self.edit(|table| table.checks.retain(|_| reads.next() == Some(false)))
    }

    /// Drops the checks that read a nested field that is gone.
    pub fn drop_broken_checks(&mut self) -> Result<()> {
        let (cx, rules) = (self.cx, Rules::of(self.cx, self.txn, &self.table)?);
        let mut numbers = 0..;
        let mut is_sound = || numbers.next().is_some_and(|n| rules.checked_columns(cx, n).is_ok());
        self.edit(|table| table.checks.retain(|_| is_sound()))
    }

    pub fn rename_in_checks(&mut self, path: &[Ident], to: &Ident) -> Result<()> {
        let mut checks = self.table.checks.clone();
        for check in &mut checks {
            check.sql = parse::with_stack_for(&check.sql, || {
                let mut expr = parse::expression(&check.sql)?;
                rename(&mut expr, path, to);
                Ok::<_, Error>(expr.to_string())
            })?;
        }
        self.edit(|table| table.checks = checks)?;
        self.compile_checks()
    }
}
