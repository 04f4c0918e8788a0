//! Keeping live views equal to their queries.
//!
//! After each statement, the keys that it wrote say which rows of the views' sources have changed,
//! whatever changed them. Each [stage](crate::plan::live) turns those into changes of its own table:
//!
//! ```text
//! a few rows                              one by one, with lookups for joins
//! many rows, of a table that is read once as a query of the new rows and one of the old, in columns
//! most of a table, or anything else       the stage is computed again, and what differs is written
//! ```
//!
//! The results are writes of the same transaction, and so part of its commit. [`definition`] updates
//! the views when the catalog changes.

mod bag;
mod compiled;
mod definition;
mod float_sum;
mod groups;
mod keys;
mod stage;
mod totals;
mod verify;

use std::sync::Arc;

use self::compiled::CompiledView;
pub(crate) use self::definition::{require_keepable, zone_of};
use self::stage::StageKeeper;
pub(crate) use self::verify::verify;
use super::context::{Call, ConnectionState, Context, Intent};
use crate::catalog::{Live, Table};
use crate::error::Result;
use crate::interrupt::Interrupter;
use crate::txn::{Baseline, Txn};

/// Brings the live views of `txn` up to date with all that it has done.
pub(crate) fn keep_up(
    connection: &ConnectionState,
    txn: &mut Txn,
    stop: &Interrupter,
) -> Result<()> {
    let has_views = txn.home.catalog().live_views().next().is_some();
    if !has_views && !txn.home.changed_catalog() {
        return Ok(());
    }
    let baseline = txn.home.baseline();
    if !Arc::ptr_eq(baseline.catalog(), txn.home.catalog()) {
        definition::follow(connection, txn, baseline.catalog(), stop)?;
    }
    if has_views {
        keep_all(connection, txn, &|_| &baseline, stop)?;
        txn.home.note_views_kept();
    }
    Ok(())
}

/// What a transaction calls when it has moved on top of others' commits.
pub(crate) fn keeper<'a>(
    connection: &'a ConnectionState,
    stop: &'a Interrupter,
) -> impl Fn(&mut Txn, &Baseline) -> Result<()> + 'a {
    |txn, left| {
        // A view that this transaction has filled lacks the others' changes. Any other lacks its own.
        let newest = txn.home.baseline();
        keep_all(connection, txn, &|view| if newest.has(view) { &newest } else { left }, stop)
    }
}

fn context<'a>(connection: &'a ConnectionState, txn: &Txn, stop: &'a Interrupter) -> Context<'a> {
    let call = Call { params: &[], interrupter: stop };
    Context::new(connection, txn.reader_for_views(), call, Intent::Read)
}

fn is_populated(view: &Table) -> bool {
    view.query.as_ref().is_some_and(|query| query.is_populated)
}

fn keep_all<'b>(
    connection: &ConnectionState,
    txn: &mut Txn,
    baseline_of: &dyn Fn(&Table) -> &'b Baseline,
    stop: &Interrupter,
) -> Result<()> {
    let catalog = txn.home.catalog().clone();
    let mut views: Vec<_> = catalog.live_views().filter(|(view, _)| is_populated(view)).collect();
    views.sort_by_key(|(_, live)| live.depth);
    for (view, live) in views {
        let baseline = baseline_of(view);
        if is_outdated(txn, baseline, view, live)? {
            let kept = keep(&context(connection, txn, stop), txn, baseline, view);
            kept.map_err(|error| error.without_position().context(in_view(view)))?;
        }
    }
    Ok(())
}

fn in_view(view: &Table) -> String {
    format!("in live view \"{}\"", view.name)
}

fn is_outdated(txn: &Txn, baseline: &Baseline, view: &Table, live: &Live) -> Result<bool> {
    for source in &live.sources {
        let source = txn.home.catalog().table_by_id(*source)?;
        if baseline.has_changed(&txn.home, source) || !baseline.has(source) {
            return Ok(true);
        }
    }
    Ok(!baseline.has(view))
}

fn keep(cx: &Context<'_>, txn: &mut Txn, baseline: &Baseline, view: &Arc<Table>) -> Result<()> {
    let compiled = CompiledView::of(cx, view)?;
    (0..compiled.stages.len())
        .try_for_each(|number| StageKeeper::new(cx, &compiled, number).keep(txn, baseline))
}
