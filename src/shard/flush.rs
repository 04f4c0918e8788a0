//! Getting rows out of memory: when to flush, when writes must wait for that, and doing it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::background::Job;
use super::claim::Writer;
use super::maintain::STALL_AT;
use super::publish::Edit;
use super::{Interrupt, Shard, Snapshot};
use crate::Result;
use crate::catalog::StorageId;
use crate::table::merge::Merge;
use crate::table::{Layer, Run, view_log};

/// Each change of schema starts a memtable. This many are flushed, however small.
const MAX_MEMTABLES: usize = 8;

impl Shard {
    /// Freezes the memtables that are due, and decides whether writes must wait.
    pub(super) fn review(self: &Arc<Self>, writer: &Writer) {
        let (state, tuning) = (self.state(), self.tuning());
        let size = tuning.flush_bytes();
        let (mut total, mut frozen, mut largest) = (0, 0, None);
        // A quiet table or view must not keep the log from being pruned.
        let holds_log = |at| writer.log.cost_since(at) >= tuning.replay_bytes();
        let view_bytes: usize = state.view_logs.values().map(|log| log.tail_bytes()).sum();
        let mut views = state.view_logs.values().filter_map(|log| log.oldest());
        if view_bytes >= size || views.any(|(_, at)| holds_log(at)) {
            writer.views_due.store(true, Ordering::SeqCst);
            self.wake(Job::Flush);
        }
        let mut stalled = view_bytes > 2 * size;
        for layers in state.tables.values() {
            let bytes: usize = layers.memtables().map(|memtable| memtable.bytes()).sum();
            let active: usize =
                layers.memtables().filter(|m| !m.is_frozen()).map(|m| m.bytes()).sum();
            let oldest =
                layers.memtables().find(|memtable| !memtable.is_frozen()).and_then(|m| m.logged_at);
            if active >= size
                || oldest.is_some_and(holds_log)
                || layers.memtables().count() >= MAX_MEMTABLES
            {
                layers.freeze();
            } else if largest.is_none_or(|(most, _)| active > most) {
                largest = Some((active, layers));
            }
            let waiting = layers.memtables().filter(|memtable| memtable.is_frozen()).count();
            (total, frozen) = (total + bytes, frozen + waiting);
            stalled |= waiting > 2 && bytes > 2 * size;
            stalled |= tuning.auto_compact && layers.flushed().count() >= STALL_AT;
        }
        if let Some((1.., layers)) =
            largest.filter(|_| frozen == 0 && total > tuning.memtable_budget() / 2)
        {
            layers.freeze();
            frozen += 1;
        }
        writer
            .stalled
            .store(stalled || (frozen > 0 && total > tuning.memtable_budget()), Ordering::Relaxed);
        if frozen > 0 {
            self.wake(Job::Flush);
        }
    }

    pub(super) fn flush_frozen(
        self: &Arc<Self>,
        writer: &Writer,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        self.flush_through(writer, false, interrupt).map(drop)
    }

    /// Turns the frozen memtables, or `all`, into generations, and flushes the view logs with them.
    /// Gives the moment at which it began, with those rows in their files.
    pub(super) fn flush_through(
        self: &Arc<Self>,
        writer: &Writer,
        all: bool,
        interrupt: Interrupt<'_>,
    ) -> Result<Snapshot> {
        let _flushing = writer.flushing.lock();
        // Under the gate, since a commit may be adding to a memtable that has just been frozen.
        let head = writer.head.lock();
        let (mut state, version, mut due) = (self.state(), head.version, Vec::new());
        for (&storage, layers) in &state.tables {
            if all {
                layers.freeze();
            }
            due.extend(
                layers.memtables().take_while(|m| m.is_frozen()).map(|m| (storage, m.view_all())),
            );
        }
        let with_views = writer.views_due.load(Ordering::SeqCst) || all || !due.is_empty();
        drop(head);

        let catalog = state.catalog.clone();
        for (storage, view) in due {
            let Some(table) = catalog.table_stored_in(storage) else { continue };
            let (first, last) = view.versions();
            let merge = Merge::new(&[Layer::Memtable(view)], &table.schema, true)?;
            let files = merge.write(self.run_writer(table)?, interrupt)?;
            let edit = Edit::Flush(storage, Arc::new(Run { first, last, files }));
            self.publish(writer, &edit)?;
            edit.apply(&mut state);
            self.metrics.flushes.fetch_add(1, Ordering::Relaxed);
        }
        let logs = state.view_logs.iter().filter(|_| with_views).map(|(&id, log)| (id, &**log));
        let flushes = view_log::flush(&self.files, logs, version)?;
        if with_views {
            // The review that follows the manifest sets it again if more has come.
            writer.views_due.store(false, Ordering::SeqCst);
        }
        if !flushes.is_empty() {
            let edit = Edit::FlushViews(flushes);
            self.publish(writer, &edit)?;
            edit.apply(&mut state);
        }
        let wants_manifest = writer.head.lock().wants_manifest;
        if wants_manifest {
            self.publish(writer, &Edit::Nothing)?;
        }
        Ok(Snapshot { state, version, _pin: None })
    }

    /// `FLUSH`, of one table or all.
    pub fn flush(
        self: &Arc<Self>,
        only: Option<StorageId>,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let writer = self.writer()?;
        writer.log.check()?;
        let state = self.state();
        state
            .tables
            .iter()
            .filter(|(id, _)| only.is_none_or(|only| only == **id))
            .for_each(|(_, l)| l.freeze());
        drop(state);
        writer.views_due.store(true, Ordering::SeqCst);
        self.flush_frozen(writer, interrupt)
    }
}
