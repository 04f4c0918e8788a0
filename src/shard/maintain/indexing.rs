//! Catching indexes up: giving each file the parts that it lacks or that are outdated, and no
//! others.
//!
//! A part counts once a manifest lists it with its file. That list is all the record of progress
//! that there is, so a file that a merge has just written is simply not caught up.

use std::sync::{Arc, Weak};

use super::Maintenance;
use crate::catalog::{StorageId, Table};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt;
use crate::progress::Activity;
use crate::shard::sharing::Duty;
use crate::shard::writer::Edit;
use crate::table::{DataFile, PartState, store_part};

impl Maintenance<'_> {
    /// Builds the missing parts of one table or all.
    /// A damaged file holds up no other, and its error comes last.
    pub fn finish_indexes(&self, only: Option<StorageId>) -> Result<()> {
        self.shard.check_open()?;
        self.on_duty(Duty::Indexing, || self.build_parts(only))
    }

    fn build_parts(&self, only: Option<StorageId>) -> Result<()> {
        let (state, mut due) = (self.shard.state(), Vec::new());
        for table in
            state.catalog.stored_tables().filter(|t| only.is_none_or(|only| only == t.storage))
        {
            let Some(layers) = state.tables.get(&table.storage) else { continue };
            let runs = layers.stored();
            due.extend(
                runs.flat_map(|run| &run.files).map(|file| (table.clone(), Arc::downgrade(file))),
            );
        }
        drop(state);
        let rows_of = |file: &Weak<DataFile>| file.upgrade().map_or(0, |f| u64::from(f.info.rows));
        let rows = due.iter().map(|(_, file)| rows_of(file)).sum();
        let stage = interrupt::begin_stage(Activity::Indexing, rows);
        let (mut changed, mut outcome) = (false, Ok(()));
        for (table, file) in due {
            let Some(file) = file.upgrade() else { continue };
            match self.index_file(&table, &file) {
                Ok(changes) => changed |= changes,
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                Err(error) if error.kind() == ErrorKind::Corrupt => outcome = Err(error),
                Err(error) => return Err(error),
            }
            stage.advance(file.info.rows.into(), file.info.rows.into());
        }
        if changed { self.writer.publish(Edit::Nothing).and(outcome) } else { outcome }
    }

    /// Says whether the file's parts changed. Gives up with a conflict once the file is replaced.
    fn index_file(&self, table: &Table, file: &Arc<DataFile>) -> Result<bool> {
        let go_on = || {
            interrupt::check().and_then(|()| self.writer.log.check())?;
            let state = self.shard.state();
            let is_live = state.tables.get(&table.storage).is_some_and(|layers| {
                layers.stored().any(|run| {
                    run.file_for(&file.info.first_key).is_some_and(|own| Arc::ptr_eq(own, file))
                })
            });
            let is_wanted = state
                .catalog
                .table_stored_in(table.storage)
                .is_some_and(|now| now.indexes.len() >= table.indexes.len());
            if is_live && is_wanted {
                Ok(())
            } else {
                Err(Error::conflict("the part is no longer needed"))
            }
        };
        let (ordered, search): (_, Vec<_>) =
            (table.indexed_fields()?, table.search_indexes().collect());
        let mut changed = file.retain_parts(&ordered) | file.retain_search_parts(&search);
        for fields in ordered.iter().filter(|fields| file.needs_part(fields)) {
            go_on().and_then(|()| store_part(file, fields))?;
            changed = true;
        }
        for index in search.iter().filter(|index| file.search_part_state(index) != PartState::Ready)
        {
            file.store_search_part(index, &go_on)?;
            changed = true;
        }
        Ok(changed)
    }
}
