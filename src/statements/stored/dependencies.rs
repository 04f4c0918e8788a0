//! Which views read which objects, and which triggers need others.

use std::sync::Arc;

use sqlparser::ast::Statement;

use super::triggers::parse_step;
use crate::catalog::name::PUBLIC;
use crate::catalog::{Catalog, Event, Object, ObjectId, QualifiedName, Trigger, View};
use crate::error::Result;
use crate::syntax::names::qualify;
use crate::syntax::tree;

/// The views that read `object`, directly or not. Each comes after those that it reads.
pub(crate) fn dependents(catalog: &Catalog, object: ObjectId) -> Vec<Arc<View>> {
    let mut found: Vec<Arc<View>> = Vec::new();
    for view in in_order(catalog) {
        if view
            .sources
            .iter()
            .any(|source| source.object == object || found.iter().any(|v| v.id == source.object))
        {
            found.push(view);
        }
    }
    found
}

/// All views, materialized ones too, each after those that it reads.
pub(crate) fn in_order(catalog: &Catalog) -> Vec<Arc<View>> {
    let materialized = catalog.tables().filter_map(|table| table.view().map(Arc::new));
    let (mut ordered, mut waiting): (Vec<Arc<View>>, Vec<_>) =
        (Vec::new(), catalog.views().cloned().chain(materialized).collect());
    let is_ready = |view: &Arc<View>, waiting: &[Arc<View>]| {
        !view.sources.iter().any(|s| waiting.iter().any(|w| w.id == s.object))
    };
    while let Some(next) = waiting.iter().position(|view| is_ready(view, &waiting)) {
        ordered.push(waiting.remove(next));
    }
    ordered
}

/// All triggers, in an order in which they can be created: one that writes a view comes after a
/// trigger that lets it. Those of one object and event keep their order, since they fire by it.
pub(crate) fn triggers_in_order(catalog: &Catalog) -> Result<Vec<(&Object, &Trigger)>> {
    let mut waiting = Vec::new();
    for (on, trigger) in catalog.triggers() {
        waiting.push((on, trigger, written_views(catalog, trigger)?));
    }
    let mut ordered: Vec<(&Object, &Trigger)> = Vec::new();
    let purpose = |on: &Object, trigger: &Trigger| (on.id(), trigger.event());
    while !waiting.is_empty() {
        let is_ready = |at: &usize| {
            let (on, trigger, needs) = &waiting[*at];
            let own = purpose(on, trigger);
            let is_met = |need| need == own || ordered.iter().any(|(on, t)| purpose(on, t) == need);
            waiting[..*at].iter().all(|(on, older, _)| purpose(on, older) != own)
                && needs.iter().copied().all(is_met)
        };
        let (on, trigger, _) = waiting.remove((0..waiting.len()).find(is_ready).unwrap_or(0));
        ordered.push((on, trigger));
    }
    Ok(ordered)
}

/// The views that the statements of `trigger` write, each with how.
fn written_views(catalog: &Catalog, trigger: &Trigger) -> Result<Vec<(ObjectId, Event)>> {
    let mut views = Vec::new();
    for sql in &trigger.body {
        let parsed = parse_step(sql)?;
        let statement = parsed.standard()?;
        let Some(name) = tree::written_table(statement).map(qualify).transpose()? else { continue };
        let event = match statement {
            Statement::Insert(_) => Event::Insert,
            Statement::Update(_) => Event::Update,
            _ => Event::Delete,
        };
        if let Some(Object::View(view)) =
            catalog.find(QualifiedName::new(name.schema.unwrap_or(PUBLIC), name.name))
        {
            views.push((view.id, event));
        }
    }
    Ok(views)
}
