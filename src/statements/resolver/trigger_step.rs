//! Checking one statement of a trigger, and learning what its names mean.

use sqlparser::ast::Statement;

use super::{Reference, Resolver};
use crate::catalog::{Lifetime, Table, Trigger};
use crate::error::Result;
use crate::plan::statement::{Action, Body};
use crate::statements::context::{Context, Firing};
use crate::statements::stored::triggers::parse_step;
use crate::syntax::parse::refuse;
use crate::syntax::tree;
use crate::value::Value;

/// What the names in `sql` mean, as a step of `trigger` on `table`.
pub(crate) fn bind_step(
    cx: &Context<'_>,
    table: &Table,
    trigger: &Trigger,
    sql: &str,
) -> Result<Vec<Reference>> {
    let params = &vec![Value::Null; 2 * table.schema.fields.len()];
    let firing = Firing { table, trigger, outer: None };
    let cx = Context { params, firing: Some(&firing), ..cx.at(cx.reader.clone()) };
    let (resolver, parsed) = (Resolver::describing(&cx), parse_step(sql)?);
    let statement = parsed.standard()?;
    let is_allowed = match statement {
        Statement::Query(query) => !tree::writes(query),
        other => {
            matches!(other, Statement::Insert(_) | Statement::Update(_) | Statement::Delete(_))
        }
    };
    refuse(
        "a trigger",
        &[
            (!is_allowed, "statements other than a plain SELECT, INSERT, UPDATE or DELETE"),
            (tree::returning(statement).is_some(), "RETURNING"),
        ],
    )?;
    let bound = parsed.with_stack(|| resolver.planner().statement(statement.clone()))?;
    let mut references = resolver.references.take();
    let is_temporary = |id| Lifetime::of(id) == Lifetime::Temporary;
    let mut mixes =
        !is_temporary(table.id) && references.iter().any(|found| is_temporary(found.object));
    if let Body::Write(write) = &bound.body {
        write.table.require_unsharded("a write from a trigger")?;
        mixes |= is_temporary(write.table.id) != is_temporary(table.id);
        let positions =
            if let Action::Insert(insert) = &write.action { &insert.positions[..] } else { &[] };
        let fields = positions.iter().map(|&at| Some(write.table.schema.fields[at].id));
        references.extend(fields.chain([None]).map(|field| Reference {
            place: None,
            object: write.table.id,
            field,
        }));
    }
    refuse(
        "a trigger",
        &[(mixes, "both temporary and permanent tables, but for reading permanent ones")],
    )?;
    Ok(references)
}
