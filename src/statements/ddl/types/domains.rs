//! The defaults and constraints of domains.

use std::ops::ControlFlow;

use sqlparser::ast::{self, ColumnOption, Expr, Ident};

use super::uses::{is_among, redefine, with_users};
use crate::catalog::{
    Catalog, Check, Commented, Domain, Edition, Lifetime, ObjectId, UserType, require_shallow,
};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::statements::ddl::{TableEditor, unused_name};
use crate::statements::expression::{Expression, Inputs};
use crate::statements::stored::texts::type_names;
use crate::statements::write::{DomainRules, domain_check};
use crate::syntax::parse::{DomainChange, at, refuse};
use crate::syntax::tree::{self, literal};
use crate::syntax::types::{Collation, collation, declared_type};
use crate::syntax::walk;
use crate::txn::Txn;
use crate::value::cast::{Cast, can_cast, cast_value};
use crate::value::{Type, same_name};

/// The type of the values of a domain that is made from `base`, and the rules that it starts with.
pub(super) fn made_from(catalog: &Catalog, base: &ast::DataType) -> Result<(Type, Domain)> {
    let (ty, parent) = declared_type(catalog, base)?;
    require_shallow(&ty, 0)?;
    let default = parent.and_then(|id| catalog.domains_from(id).next()?.1.default.clone());
    Ok((ty, Domain { parent: parent.map(|id| id.0), default, ..Default::default() }))
}

/// Applies a clause of `CREATE DOMAIN`.
pub(super) fn add_option(
    cx: &Context<'_>,
    txn: &mut Txn,
    id: ObjectId,
    written: &ast::ColumnOptionDef,
) -> Result<()> {
    let change = match &written.option {
        ColumnOption::Null => return Ok(()),
        ColumnOption::Collation(name) if collation(name)? == Collation::Binary => return Ok(()),
        ColumnOption::NotNull => DomainChange::NotNull(true),
        ColumnOption::Default(expr) => DomainChange::Default(Some(expr.clone())),
        ColumnOption::Check(check) if check.enforced.is_none() => {
            let (name, expr) = (written.name.clone(), Expr::clone(&check.expr));
            DomainChange::AddCheck { name, expr, not_valid: false }
        }
        other => return Err(Error::unsupported(format!("a domain does not support {other}"))),
    };
    alter(cx, txn, id, &change)
}

pub(super) fn alter(
    cx: &Context<'_>,
    txn: &mut Txn,
    id: ObjectId,
    change: &DomainChange,
) -> Result<()> {
    let now = cx.at(txn.reader());
    let gone = || Error::not_found("the domain no longer exists");
    let (found, old) = now.reader.catalog().domains_from(id).next().ok_or_else(gone)?;
    let mut domain = old.clone();
    let position = |name: &Ident| {
        old.checks.iter().position(|check| same_name(&check.name, &name.value)).ok_or_else(|| {
            let missing = format!("constraint \"{}\" not found in \"{}\"", name.value, found.name);
            at(name)(Error::unknown_name(missing, &name.value, old.checks.iter().map(|c| &*c.name)))
        })
    };
    let free = |name: &Ident| match position(name) {
        Ok(_) => Err(at(name)(Error::duplicate_object(format!(
            "constraint \"{}\" already exists",
            name.value
        )))),
        Err(_) => Ok(name.value.clone()),
    };
    // The check that the values in tables must now be shown to meet.
    let mut to_run = None;
    match change {
        DomainChange::Default(expr) => {
            if let Some(expr) = expr {
                require_default(&now, found, expr)?;
            }
            domain.default = expr.as_ref().map(Expr::to_string);
        }
        DomainChange::NotNull(not_null) => domain.not_null = *not_null,
        DomainChange::AddCheck { name, expr, not_valid } => {
            require_condition(&now, found, expr)?;
            let is_taken = |name: &str| position(&Ident::new(name)).is_ok();
            let made = || Ok(unused_name(format!("{}_check", found.name), is_taken));
            let name = name.as_ref().map_or_else(made, free)?;
            to_run = (!not_valid).then(|| name.clone());
            let (sql, edition) = (expr.to_string(), Edition::Second.into());
            domain.checks.push(Check { name, sql, edition, not_valid: *not_valid });
        }
        DomainChange::DropCheck { name, if_exists: true } if position(name).is_err() => {}
        DomainChange::DropCheck { name, .. } => drop(domain.checks.remove(position(name)?)),
        DomainChange::RenameCheck { name, to } => {
            let to = free(to)?;
            let old = std::mem::replace(&mut domain.checks[position(name)?].name, to.clone());
            let [old, new] = [old, to].map(|name| Commented::Constraint(id, name));
            txn.catalog_mut().comments.rename(old, new);
        }
        DomainChange::ValidateCheck(name) => {
            let check = &mut domain.checks[position(name)?];
            (check.not_valid, to_run) = (false, Some(check.name.clone()));
        }
    }
    redefine(cx, txn, UserType { domain: Some(domain), ..UserType::clone(found) })?;
    match (to_run, change) {
        (Some(name), _) => {
            check_columns(cx, txn, id, &|rules| rules.only_check(&found.name, &name))
        }
        (_, DomainChange::NotNull(true)) => check_columns(cx, txn, id, &DomainRules::only_not_null),
        _ => Ok(()),
    }
}

/// Runs the `chosen` rules on each column whose domain is `id`, or narrows it.
fn check_columns(
    cx: &Context<'_>,
    txn: &mut Txn,
    id: ObjectId,
    chosen: &dyn Fn(DomainRules) -> DomainRules,
) -> Result<()> {
    let catalog = txn.catalog().clone();
    for table in catalog.tables() {
        for (field, own) in &table.domains {
            if catalog.domains_from(*own).any(|(domain, _)| domain.id == id) {
                let is_temporary = Lifetime::of(table.id) == Lifetime::Temporary;
                refuse(
                    "ALTER DOMAIN",
                    &[(is_temporary, "a new rule while a temporary table uses it")],
                )?;
                let position = table.positions(&[*field])?[0];
                TableEditor::new(cx, txn, table.id)?.check_domain(position, chosen)?;
            }
        }
    }
    Ok(())
}

/// Fails if `expr` casts to a type whose own rules need those of `domain`.
fn require_no_cycle(catalog: &Catalog, domain: &UserType, expr: &Expr) -> Result<()> {
    let (users, mut is_cycle) = (with_users(catalog, domain.id)?, false);
    let _ = walk::parts_mut(&mut expr.clone(), |part| {
        type_names(part, &mut |name| is_cycle |= is_among(catalog, name, &users));
        ControlFlow::<()>::Continue(())
    });
    refuse("a domain", &[(is_cycle, "a cast to itself")])
}

fn require_condition(cx: &Context<'_>, domain: &UserType, expr: &Expr) -> Result<()> {
    require_no_cycle(cx.reader.catalog(), domain, expr)?;
    refuse("a domain", &[(tree::has_subquery(expr), "subqueries or text search")])?;
    match domain_check(&expr.to_string(), &domain.ty)?.ty(cx).map_err(Error::without_position)? {
        Type::Boolean => Ok(()),
        other => Err(Error::type_mismatch(format!("a CHECK must be a boolean, not {other}"))),
    }
}

fn require_default(cx: &Context<'_>, domain: &UserType, expr: &Expr) -> Result<()> {
    require_no_cycle(cx.reader.catalog(), domain, expr)?;
    if let Some(value) = literal(expr) {
        return cast_value(value, &domain.ty, Cast::Assignment).map(drop);
    }
    let ty = Expression::stored(expr.clone(), &Inputs::default()).ty(cx)?;
    if ty.is_scalar() && domain.ty.is_scalar() && !can_cast(&ty, &domain.ty) {
        let problem =
            format!("the default of \"{}\" is a {ty}, which is no {}", domain.name, domain.ty);
        return Err(Error::type_mismatch(problem));
    }
    Ok(())
}
