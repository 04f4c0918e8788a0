//! Defining triggers and functions, and keeping them sound while other definitions change.
//!
//! A trigger is bound when it is created, and again after each change that could concern it: it
//! follows a rename, and a change that would break it is refused. As in PostgreSQL, the body of a
//! function means whatever its names mean when it is called.

pub(super) mod functions;
mod restate;
pub(super) mod triggers;

use sqlparser::ast::Statement as S;

use super::DropBehavior;
use crate::catalog::Object;
use crate::error::Result;
use crate::statements::context::Context;
use crate::syntax::parse::{
    AlterAction, FunctionStatement, SchemaStatement, Statement, TriggerStatement, TypeStatement,
};
use crate::txn::Txn;

/// Brings triggers and functions in line with what `statement` has done since `cx` began.
pub(super) fn follow(cx: &Context<'_>, txn: &mut Txn, statement: &Statement) -> Result<()> {
    let (before, now) = (cx.reader.catalog(), txn.catalog());
    let is_changed = |old: &Object| !now.get(old.id()).is_some_and(|new| new.is(old));
    let has_routines = now.triggers().next().is_some() || !now.functions.is_empty();
    if !has_routines || before.functions == now.functions && !before.objects().any(is_changed) {
        return Ok(());
    }
    let cascades = match statement {
        Statement::Trigger(TriggerStatement::Create(new)) if !new.or_replace => return Ok(()),
        Statement::Materialized(_) => return Ok(()),
        Statement::Standard(statement) => match **statement {
            S::CreateIndex(_) | S::Truncate(_) => return Ok(()),
            S::Drop { cascade, .. } => cascade,
            _ => false,
        },
        Statement::AlterTable(alter) => alter.actions.iter().any(|action| {
            matches!(
                action,
                AlterAction::DropColumn { cascade: true, .. }
                    | AlterAction::DropConstraint { cascade: true, .. }
            )
        }),
        Statement::UserType(ty) => matches!(**ty, TypeStatement::Drop { cascade: true, .. }),
        Statement::Schema(SchemaStatement::Drop { cascade, .. })
        | Statement::Trigger(TriggerStatement::Drop { cascade, .. })
        | Statement::Function(FunctionStatement::Drop { cascade, .. }) => *cascade,
        _ => false,
    };
    let behavior = DropBehavior::written(cascades);
    functions::follow_types(cx, txn, behavior)?;
    let may_rename = match statement {
        Statement::Function(function) => matches!(function, FunctionStatement::Rename { .. }),
        Statement::UserType(ty) => !matches!(**ty, TypeStatement::Drop { .. }),
        _ => false,
    };
    if may_rename {
        functions::require_bodies_unbroken(cx, txn)?;
    }
    restate::all_triggers(cx, txn, behavior)
}
