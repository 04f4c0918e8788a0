//! The SQL of triggers, and how it is made to name tables and columns as they are called now.

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, AssignmentTarget, ConflictTarget, Expr, Ident, ObjectName, ObjectNamePart, OnInsert,
    SelectItem, Statement, TableFactor,
};
use sqlparser::tokenizer::Location;

use super::renames;
use crate::catalog::name::PUBLIC;
use crate::catalog::{Object, QualifiedName, Trigger};
use crate::error::{Error, Result};
use crate::syntax::names::{last_part, qualify};
use crate::syntax::parse::{self, Parsed};
use crate::syntax::walk::{self, PartMut};
use crate::syntax::{Dialect, tree};
use crate::value::same_name;

const CONDITION_START: &str = "SELECT 1 WHERE ";

/// The query that has a row if `condition` holds.
pub(crate) fn condition_query(condition: &str) -> String {
    format!("{CONDITION_START}{condition}")
}

/// The statements that `trigger` runs. If it has a `WHEN`, the query for that comes first.
pub(crate) fn steps_of(trigger: &Trigger) -> impl Iterator<Item = String> {
    trigger
        .condition
        .as_deref()
        .map(condition_query)
        .into_iter()
        .chain(trigger.body.iter().cloned())
}

/// `trigger` with other `steps`, of which it has as many.
pub(crate) fn with_steps(trigger: &Trigger, mut steps: Vec<String>) -> Trigger {
    let condition =
        trigger.condition.as_ref().map(|_| steps.remove(0).replacen(CONDITION_START, "", 1));
    Trigger { condition, body: steps, ..trigger.clone() }
}

pub(crate) fn parse_step(sql: &str) -> Result<Parsed> {
    let parsed = parse::single(sql, Dialect::Silt)?;
    if !parsed.parameters.is_empty() {
        return Err(Error::syntax("a trigger cannot have parameters"));
    }
    Ok(parsed)
}

/// What becomes of the other uses of a name that is replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OldNames {
    Dropped,
    /// A table or a column of a subquery gets its old name as an alias.
    KeptAsAliases,
}

/// Has `statement` name the object that `meant` gives for each of its tables. A trigger takes a
/// bare name to be in `public`.
pub(crate) fn respell_tables<'a>(
    statement: &mut Statement,
    meant: &dyn Fn(QualifiedName<'_>) -> Option<&'a Object>,
    old_names: OldNames,
) {
    let with_names = tree::with_names(statement);
    let is_with = |name: &str| with_names.iter().any(|other| same_name(other, name));
    let respelled = |written: &ObjectName| {
        let name = qualify(written).ok().filter(|n| n.schema.is_some() || !is_with(n.name))?;
        let object = meant(name)?;
        if same_name(object.name(), name.name)
            && same_name(object.namespace(), name.schema.unwrap_or(PUBLIC))
        {
            return None;
        }
        let needs_schema = object.namespace() != PUBLIC || is_with(object.name());
        let parts = needs_schema.then(|| object.namespace()).into_iter().chain([object.name()]);
        Some(ObjectName::from(parts.map(tree::ident).collect::<Vec<_>>()))
    };
    let alias_for = |name: &ObjectName| {
        let is_needed = old_names == OldNames::KeptAsAliases && respelled(name).is_some();
        last_part(name).filter(|_| is_needed).cloned()
    };
    if let Statement::Insert(insert) = statement
        && let (ast::TableObject::TableName(name), None) = (&insert.table, &insert.table_alias)
    {
        insert.table_alias =
            alias_for(name).map(|alias| ast::TableAliasWithoutColumns { explicit: true, alias });
    }
    let _ = walk::parts_mut(statement, |part| {
        match part {
            PartMut::Table(TableFactor::Table { name, alias: alias @ None, .. }) => {
                *alias = alias_for(name).map(tree::alias);
            }
            PartMut::Relation(name) if let Some(new) = respelled(name) => *name = new,
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
}

/// Gives the name that starts at each of the `places` its new spelling.
pub(crate) fn respell_columns(
    statement: &mut Statement,
    places: &[(Location, &str)],
    old_names: OldNames,
) {
    let new_name = |name: &Ident| {
        let found = places.iter().find(|(place, _)| *place == name.span.start);
        found.filter(|(_, new)| !same_name(new, &name.value)).map(|(_, new)| tree::ident(new))
    };
    let _ = walk::parts_mut(statement, |part| {
        match part {
            PartMut::Select(select) if old_names == OldNames::KeptAsAliases => {
                for item in &mut select.projection {
                    let SelectItem::UnnamedExpr(expr) = item else { continue };
                    let last = match expr {
                        Expr::Identifier(name) => Some(&*name),
                        Expr::CompoundIdentifier(names) => names.last(),
                        _ => None,
                    };
                    if let Some(alias) = last.filter(|name| new_name(name).is_some()).cloned() {
                        *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
                    }
                }
            }
            PartMut::Expr(expr) => {
                for name in renames::names_in_path(expr) {
                    if let Some(new) = new_name(name) {
                        *name = new;
                    }
                }
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
}

/// The names in `statement` that can only be columns of the table that it writes.
pub(crate) fn written_columns(statement: &mut Statement) -> Vec<&mut Ident> {
    let (mut names, mut listed, mut assignments) = (Vec::new(), Vec::new(), None);
    match statement {
        Statement::Update(update) => assignments = Some(&mut update.assignments),
        Statement::Insert(insert) => {
            listed.extend(&mut insert.columns);
            if let Some(OnInsert::OnConflict(clause)) = &mut insert.on {
                if let Some(ConflictTarget::Columns(columns)) = &mut clause.conflict_target {
                    names.extend(columns);
                }
                if let ast::OnConflictAction::DoUpdate(update) = &mut clause.action {
                    assignments = Some(&mut update.assignments);
                }
            }
        }
        _ => {}
    }
    for assignment in assignments.into_iter().flatten() {
        match &mut assignment.target {
            AssignmentTarget::ColumnName(name) => listed.push(name),
            AssignmentTarget::Tuple(several) => listed.extend(several),
        }
    }
    for name in listed {
        if let [ObjectNamePart::Identifier(only)] = &mut name.0[..] {
            names.push(only);
        }
    }
    names
}
