//! Which views read which objects.

use std::sync::Arc;

use crate::catalog::{Catalog, ObjectId, View};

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
