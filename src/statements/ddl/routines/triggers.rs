//! `CREATE TRIGGER` and `DROP TRIGGER`, and what makes a trigger valid.

use std::ops::ControlFlow;

use sqlparser::ast::{BinaryOperator, Expr, Ident, ObjectName, Statement};

use crate::catalog::{Object, QualifiedName, Table, Timing, Trigger};
use crate::error::{Error, Result};
use crate::plan::bind::write::positions_of;
use crate::plan::relations::ROW_ID_NAME;
use crate::statements::context::Context;
use crate::statements::output::Output;
use crate::statements::resolver::{Reference, Resolver, bind_step};
use crate::statements::stored::triggers::{
    OldNames, parse_step, respell_tables, steps_of, with_steps,
};
use crate::syntax::names::{at_name, qualify};
use crate::syntax::parse::{CreateTrigger, TriggerStatement, overriding, refuse};
use crate::syntax::{tree, walk};
use crate::txn::Txn;
use crate::value::{FieldId, same_name};

pub(crate) fn run(cx: &Context<'_>, txn: &mut Txn, statement: &TriggerStatement) -> Result<Output> {
    match statement {
        TriggerStatement::Create(definition) => create(cx, txn, definition),
        TriggerStatement::Drop { name, table, if_exists, .. } => {
            match owner(txn, name, table.as_ref())? {
                Some(on) => put(txn, &on, qualify(name)?.name, None)?,
                None if *if_exists => {}
                None => {
                    let missing = format!("trigger \"{}\" not found", qualify(name)?);
                    return Err(at_name(name)(Error::not_found(missing)));
                }
            }
            Ok(Output::default())
        }
    }
}

/// The table or view that has the trigger called `name`. It must be `table`, if that is given.
fn owner(txn: &Txn, name: &ObjectName, table: Option<&ObjectName>) -> Result<Option<Object>> {
    let (catalog, name) = (txn.catalog(), qualify(name)?);
    let has_it = |on: &&Object| on.triggers().iter().any(|own| same_name(&own.name, name.name));
    Ok(match table {
        Some(table) => catalog.find(qualify(table)?).filter(has_it).cloned(),
        None => catalog.with_trigger(name).cloned(),
    })
}

/// Puts `new`, or nothing, in the place of the trigger of `on` that is called `name`.
pub(super) fn put(txn: &mut Txn, on: &Object, name: &str, new: Option<Trigger>) -> Result<()> {
    let on = txn.catalog().get(on.id()).unwrap_or(on);
    let mut triggers = on.triggers().to_vec();
    match triggers.iter().position(|own| same_name(&own.name, name)) {
        Some(at) => drop(triggers.splice(at..=at, new)),
        None => triggers.extend(new),
    }
    let changed = on.with_triggers(triggers);
    txn.catalog_mut().put(changed)
}

fn create(cx: &Context<'_>, txn: &mut Txn, create: &CreateTrigger) -> Result<Output> {
    let (catalog, name) = (txn.catalog().clone(), qualify(&create.name)?);
    let on = catalog.require("table", qualify(&create.table)?).map_err(at_name(&create.table))?;
    if name.schema.is_some_and(|schema| catalog.schema(schema) != Some(on.namespace())) {
        return Err(at_name(&create.name)(Error::unsupported(format!(
            "a trigger is in the schema of its {on}, and is temporary only if that is"
        ))));
    }
    match catalog.with_trigger(QualifiedName::new(on.namespace(), name.name)) {
        Some(_) if create.if_not_exists => return Ok(Output::default()),
        Some(other) if !(create.or_replace && other.id() == on.id()) => {
            let problem = format!("trigger \"{}\" already exists", name.name);
            return Err(at_name(&create.name)(Error::duplicate_object(problem)));
        }
        _ => {}
    }
    // `OVERRIDING` would be lost when the statement is stored as text.
    let overrides =
        |step: &Statement| matches!(step, Statement::Insert(own) if overriding(own).is_some());
    // `RAISE(IGNORE)` inside a write would leave that write half done.
    let stops_write = |step: &Statement| {
        tree::written_table(step).is_some() && raised(step, &["IGNORE"]).is_some()
    };
    refuse(
        "a trigger",
        &[
            (create.body.iter().any(overrides), "OVERRIDING"),
            (create.body.iter().any(stops_write), "RAISE(IGNORE) in a write; put it in a SELECT"),
        ],
    )?;
    let table = Resolver::new(cx).as_table(on)?;
    let listed = positions_of(&table, &create.columns)?;
    let trigger = Trigger {
        name: name.name.into(),
        timing: create.timing.into(),
        event: create.event.into(),
        fields: listed.into_iter().map(|at| table.schema.fields[at].id.0).collect(),
        condition: create.condition.as_ref().map(ToString::to_string),
        body: create.body.iter().map(ToString::to_string).collect(),
    };
    let settle = |sql: String| {
        let mut statement = parse_step(&sql)?.standard()?.clone();
        let written =
            tree::written_table(&statement).and_then(|name| catalog.find(qualify(name).ok()?));
        let writes_own = written.is_some_and(|written| written.id() == on.id());
        replace_row_ids(&mut statement, &table, writes_own.then_some(&*table));
        respell_tables(&mut statement, &|name| catalog.find(name), OldNames::Dropped);
        Ok(statement.to_string())
    };
    let stored = steps_of(&trigger).map(settle).collect::<Result<_>>().and_then(|steps| {
        let trigger = with_steps(&trigger, steps);
        put(txn, on, name.name, Some(trigger.clone()))?;
        references(&cx.at(txn.reader()), on, &trigger)
    });
    stored.map_err(|error| error.without_position().in_trigger(name.name))?;
    Ok(Output { warnings: Vec::from_iter(weaker_raise(create)), ..Output::default() })
}

/// The first of `actions` that a `RAISE` in `step` takes.
fn raised(step: &Statement, actions: &[&'static str]) -> Option<&'static str> {
    let found = walk::expressions(step, |expr| {
        let call = tree::plain_call(expr).filter(|(name, _)| name == "raise");
        let word = call.and_then(|(_, args)| Some(args.first()?.to_string()));
        let action =
            actions.iter().find(|action| word.as_ref().is_some_and(|word| same_name(word, action)));
        action.map_or(ControlFlow::Continue(()), |action| ControlFlow::Break(*action))
    });
    found.break_value()
}

/// A warning, if the trigger has a `RAISE` that undoes more or less in SQLite than it does here.
fn weaker_raise(create: &CreateTrigger) -> Option<String> {
    let action = create.body.iter().find_map(|step| raised(step, &["FAIL", "ROLLBACK"]))?;
    let name = &create.name;
    Some(format!(
        "in trigger {name}, RAISE({action}) undoes just its whole statement, as ABORT does"
    ))
}

/// Replaces SQLite's `rowid`, as far as triggers need it. `new.rowid` is the lone integer key of
/// `table`. If that is `written`, then `rowid = new.rowid` compares its key, whatever that is.
fn replace_row_ids(statement: &mut Statement, table: &Table, written: Option<&Table>) {
    let is_row_id = |name: &Ident| {
        ["rowid", "_rowid_", "oid"].iter().any(|known| same_name(known, &name.value))
            && table.schema.find(&name.value).is_none()
    };
    let row_of = |expr: &Expr| match expr {
        Expr::CompoundIdentifier(parts) if let [row, name] = &parts[..] => {
            let is_row = same_name(&row.value, "new") || same_name(&row.value, "old");
            (is_row && is_row_id(name)).then(|| row.clone())
        }
        _ => None,
    };
    let key_name = |at: usize| match table.schema.has_row_id() {
        true => tree::ident(ROW_ID_NAME),
        false => tree::ident(&table.schema.fields[at].name),
    };
    let of_row = |row: &Ident, at| Expr::CompoundIdentifier(vec![row.clone(), key_name(at)]);
    let joined =
        |left, op, right| Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) };
    let _ = walk::parts_mut(statement, |part| {
        let walk::PartMut::Expr(expr) = part else { return ControlFlow::<()>::Continue(()) };
        if let (Expr::BinaryOp { left, op: BinaryOperator::Eq, right }, Some(table)) =
            (&*expr, written)
            && let (Expr::Identifier(name), other) | (other, Expr::Identifier(name)) =
                (&**left, &**right)
            && let Some(row) = row_of(other).filter(|_| is_row_id(name))
        {
            let equal = |&at: &usize| {
                joined(Expr::Identifier(key_name(at)), BinaryOperator::Eq, of_row(&row, at))
            };
            let all =
                table.schema.key.iter().map(equal).reduce(|a, b| joined(a, BinaryOperator::And, b));
            if let Some(all) = all {
                *expr = Expr::Nested(Box::new(all));
            }
        } else if let (Some(row), Some(at)) = (row_of(expr), table.schema.lone_integer_key()) {
            *expr = of_row(&row, at);
        }
        ControlFlow::Continue(())
    });
}

/// For each step of `trigger`, what its names mean. Fails if the trigger could not run.
pub(super) fn references(
    cx: &Context<'_>,
    on: &Object,
    trigger: &Trigger,
) -> Result<Vec<Vec<Reference>>> {
    let is_view = matches!(on, Object::View(_));
    if is_view != (trigger.timing() == Timing::InsteadOf) {
        return Err(Error::wrong_object_type(
            "a view takes only INSTEAD OF triggers, and a table only BEFORE and AFTER triggers",
        ));
    }
    let table = Resolver::new(cx).as_table(on)?;
    table.require_unsharded("triggers")?;
    table.require_no_query("have triggers")?;
    if trigger.fields.iter().any(|id| table.schema.position(FieldId(*id)).is_none()) {
        return Err(Error::not_found("a column of its UPDATE OF is gone"));
    }
    let mut others = cx.reader.catalog().triggers().filter(|(other, _)| other.id() != on.id());
    if others.any(|(other, own)| {
        other.namespace() == on.namespace() && same_name(&own.name, &trigger.name)
    }) {
        return Err(Error::duplicate_object("another trigger of its schema has the same name"));
    }
    steps_of(trigger).map(|sql| bind_step(cx, &table, trigger, &sql)).collect()
}
