//! Making triggers mean after a change of definitions what they meant before it.
//!
//! Binding a statement under the old catalog says which table or column each of its names meant.
//! Those that were renamed are replaced. The new text counts only if, under the new catalog, it
//! refers to just the same tables and columns.

use super::triggers::{put, references};
use crate::catalog::name::PUBLIC;
use crate::catalog::{Catalog, Lifetime, Object, QualifiedName, ROW_ID, Trigger};
use crate::error::{Error, ErrorKind, Result};
use crate::statements::context::Context;
use crate::statements::ddl::DropBehavior;
use crate::statements::resolver::{Reference, Resolver, bind_step};
use crate::statements::stored::triggers::{
    OldNames, parse_step, respell_columns, respell_tables, steps_of, with_steps, written_columns,
};
use crate::syntax::names::qualify;
use crate::syntax::{parse, tree};
use crate::txn::Txn;
use crate::value::same_name;

/// `before` reads the database as the statement found it.
pub(super) fn all_triggers(
    before: &Context<'_>,
    txn: &mut Txn,
    behavior: DropBehavior,
) -> Result<()> {
    // Without its trigger a view cannot be written, which may break further triggers.
    while let Some((on, name)) = restate_until_broken(before, txn, behavior)? {
        put(txn, &on, &name, None)?;
    }
    Ok(())
}

/// Gives the first trigger that `CASCADE` must drop, if there is one. Otherwise stores all anew.
fn restate_until_broken(
    before: &Context<'_>,
    txn: &mut Txn,
    behavior: DropBehavior,
) -> Result<Option<(Object, String)>> {
    let (now, mut changed) = (before.at(txn.reader()), Vec::new());
    let triggers = now.reader.catalog().triggers();
    for (on, trigger) in triggers.filter(|(on, _)| Lifetime::of(on.id()) == txn.lifetime()) {
        match restated(before, &now, on, trigger) {
            Ok(new) if new == *trigger => {}
            Ok(new) => changed.push((on, new)),
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(_) if behavior == DropBehavior::Cascade => {
                return Ok(Some((on.clone(), trigger.name.clone())));
            }
            Err(error) => {
                let name = &trigger.name;
                return Err(Error::still_needed(format!(
                    "trigger \"{name}\" would break ({error}); drop it first"
                )));
            }
        }
    }
    changed.into_iter().try_for_each(|(on, new)| put(txn, on, &new.name.clone(), Some(new)))?;
    Ok(None)
}

fn restated(
    before: &Context<'_>,
    now: &Context<'_>,
    on: &Object,
    trigger: &Trigger,
) -> Result<Trigger> {
    let old = before.reader.catalog().get(on.id()).filter(|old| old.triggers().contains(trigger));
    // The statement has rewritten the trigger itself, as it does for the name of a type.
    let Some(old) = old else { return references(now, on, trigger).map(|_| trigger.clone()) };
    let meant = match references(before, old, trigger) {
        Ok(meant) => meant,
        Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
        // Another statement has broken it, by replacing something that one of its functions reads.
        Err(_) => return Ok(trigger.clone()),
    };
    let table = Resolver::new(now).as_table(on)?;
    let restate = |(sql, meant): (String, Vec<Reference>)| {
        let attempt = |old_names| {
            let catalogs = [before, now].map(|cx| &**cx.reader.catalog());
            let sql = parse::with_stack_for(&sql, || respelled(&sql, &meant, catalogs, old_names))?;
            let target = |found: &Reference| (found.object, found.field);
            match bind_step(now, &table, trigger, &sql)?
                .iter()
                .map(target)
                .eq(meant.iter().map(target))
            {
                true => Ok(sql),
                false => Err(Error::invalid("its names would mean other tables or columns")),
            }
        };
        attempt(OldNames::Dropped).or_else(|_| attempt(OldNames::KeptAsAliases))
    };
    let steps = steps_of(trigger).zip(meant).map(restate).collect::<Result<_>>()?;
    let new = with_steps(trigger, steps);
    references(now, on, &new).map(|_| new)
}

fn respelled(
    sql: &str,
    meant: &[Reference],
    [before, now]: [&Catalog; 2],
    old_names: OldNames,
) -> Result<String> {
    let mut statement = parse_step(sql)?.standard()?.clone();
    let found_before = |name: QualifiedName<'_>| {
        before.find(QualifiedName::new(name.schema.unwrap_or(PUBLIC), name.name))
    };
    let name_now = |object, field| {
        let schema = &now.table_by_id(object).ok()?.schema;
        Some(schema.fields[schema.position(field)?].name.as_str())
    };
    let places = meant.iter().filter_map(|found| {
        let is_row_id = found.field == Some(ROW_ID);
        Some((found.place.filter(|_| !is_row_id)?, name_now(found.object, found.field?)?))
    });
    respell_columns(&mut statement, &places.collect::<Vec<_>>(), old_names);
    let written =
        tree::written_table(&statement).and_then(|name| found_before(qualify(name).ok()?));
    if let Some(Object::Table(table)) = written {
        for name in written_columns(&mut statement) {
            let new = name_now(table.id, table.schema.fields[table.column(&name.value)?].id);
            if let Some(new) = new.filter(|new| !same_name(new, &name.value)) {
                *name = tree::ident(new);
            }
        }
    }
    respell_tables(&mut statement, &|name| now.get(found_before(name)?.id()), old_names);
    Ok(statement.to_string())
}
