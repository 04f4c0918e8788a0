//! `CHECK` constraints, which the catalog keeps as SQL over the columns' current names.

use std::ops::ControlFlow;

use sqlparser::ast;

use super::{OldRows, TableEditor};
use crate::catalog::Check;
use crate::error::{Error, Result};
use crate::statements::stored::editions;
use crate::statements::stored::renames::{Renaming, WholeValues, first_name, remove_qualifiers};
use crate::statements::write::Rules;
use crate::syntax::parse::refuse;
use crate::syntax::types::sql_type;
use crate::syntax::{parse, tree, walk};
use crate::value::array::build;
use crate::value::cast::{Cast, cast_value, localize};
use crate::value::{Field, Type, Value};

impl TableEditor<'_> {
    pub fn add_check(&mut self, check: &ast::CheckConstraint, old_rows: OldRows) -> Result<()> {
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
        let (mut expr, mut columns) = ((*check.expr).clone(), Vec::new());
        remove_qualifiers(&mut expr, &self.table.name, self.table.columns());
        let _ = walk::expressions_mut(&mut expr, |expr| {
            columns.extend(first_name(expr).and_then(|name| self.table.schema.find(name)));
            ControlFlow::<()>::Continue(())
        });
        columns.dedup();
        self.fix_instants(&mut expr);
        let name = self.constraint_name(
            check.name.as_ref(),
            if columns.len() == 1 { &columns } else { &[] },
            "check",
        )?;
        let edition = editions::needed_by(&expr).into();
        let (sql, not_valid) = (expr.to_string(), old_rows == OldRows::Unchecked);
        self.edit(|table| table.checks.push(Check { name, sql, edition, not_valid }))?;
        self.compile_checks()?;
        if not_valid { Ok(()) } else { self.run_checks() }
    }

    /// Gives an offset to each literal that is an instant, so that all connections agree on it.
    fn fix_instants(&self, check: &mut ast::Expr) {
        use ast::Expr as E;
        let (zone, schema) = (self.cx.settings().zone, &self.table.schema);
        let is_instant = |ty: &Type| *ty.base() == Type::TimestampTz;
        let is_column = |expr: &E| {
            let E::Identifier(name) = expr else { return false };
            schema.find(&name.value).is_some_and(|position| is_instant(&schema.fields[position].ty))
        };
        let names_instant = |ty: &ast::DataType| sql_type(ty).is_ok_and(|ty| is_instant(&ty));
        let fix_value = |literal: &mut ast::Value| {
            if let ast::Value::SingleQuotedString(text) = literal
                && text.starts_with(|first: char| first.is_ascii_digit())
                && let Ok(local) = localize(Value::Text(text.clone()), &Type::TimestampTz, zone)
                && let Ok(instant) = cast_value(local, &Type::TimestampTz, Cast::Explicit)
            {
                *text = instant.to_string();
            }
        };
        let fix = |expr: &mut E| {
            if let E::Value(literal) = expr {
                fix_value(&mut literal.value);
            }
        };
        let _ = walk::expressions_mut(check, |expr| {
            match expr {
                E::BinaryOp { left, right, .. } if is_column(left) => fix(right),
                E::BinaryOp { left, right, .. } if is_column(right) => fix(left),
                E::Between { expr, low, high, .. } if is_column(expr) => {
                    [low, high].into_iter().for_each(|bound| fix(bound))
                }
                E::InList { expr, list, .. } if is_column(expr) => list.iter_mut().for_each(fix),
                E::Cast { expr, data_type, .. } if names_instant(data_type) => fix(expr),
                E::TypedString(typed) if names_instant(&typed.data_type) => {
                    fix_value(&mut typed.value.value)
                }
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
    }

    /// Fails unless each check is a valid condition on the columns as they are now.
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
        let checked =
            Rules::of(self.cx, self.txn, &self.table)?.check_columns(&self.now(), &no_rows);
        checked.map_err(|error| error.context(format!("in a CHECK of \"{}\"", self.table.name)))
    }

    /// Runs the checks on every row, except those that are `NOT VALID`.
    pub fn run_checks(&mut self) -> Result<()> {
        if self.is_new || self.table.checks.is_empty() {
            return Ok(());
        }
        let all = self.txn.home.all_rows(&self.table, "adding a CHECK")?;
        let rules = Rules::of(self.cx, self.txn, &self.table)?;
        let mut rows = all.batches(self.table.columns().to_vec());
        while let Some(columns) = rows()? {
            self.cx
                .check()
                .and_then(|()| rules.check_some(self.cx, &columns, &|check| !check.not_valid))?;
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

    /// Restates the checks and the generated fields, which were written for the columns `then`,
    /// after a rename.
    pub fn restate_sql(&mut self, then: &[Field]) -> Result<()> {
        let renaming = Renaming { then, now: self.table.columns() };
        let (mut checks, mut generated) = (self.table.checks.clone(), self.table.generated.clone());
        for sql in checks.iter_mut().map(|check| &mut check.sql).chain(generated.values_mut()) {
            *sql = parse::with_stack_for(sql, || {
                let mut expr = parse::expression(sql)?;
                renaming.restate(&mut expr, WholeValues::TakeNewNames)?;
                Ok::<_, Error>(expr.to_string())
            })?;
        }
        self.edit(|table| (table.checks, table.generated) = (checks, generated))?;
        self.compile_checks()
    }
}
