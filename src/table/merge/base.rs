//! Making a new base: merging generations into it, or purging the values of dropped fields.
//!
//! Only the base files that change are rewritten, and tombstones end here.

use std::sync::Arc;

use super::layers::{Merge, Tombstones};
use super::run_writer::RunWriter;
use crate::catalog::Schema;
use crate::catalog::key::KeyRange;
use crate::error::{Error, Result};
use crate::table::file::DataFile;
use crate::table::layer::{Layer, Run};
use crate::value::Field;

/// How many small files the base may gain by taking generations as they are.
const SMALL_FILES: usize = 4;

/// The base with `generations`, the oldest ones in order, merged into it.
///
/// Files under `small_bytes` are rewritten along with the touched ones, so that they grow together.
pub(crate) fn into_base(
    base: &Run,
    generations: &[Arc<Run>],
    schema: &Arc<Schema>,
    writer: RunWriter,
    small_bytes: u64,
    interrupt: &dyn Fn() -> Result<()>,
) -> Result<Run> {
    let is_small = |file: &&Arc<DataFile>| file.info.bytes < small_bytes;
    let mut files = base.files.clone();
    let mut rest = generations;
    while let Some((oldest, newer)) = rest.split_first() {
        let few_small = files.iter().chain(&oldest.files).filter(is_small).count() <= SMALL_FILES;
        if !(few_small && can_move(oldest, &files)?) {
            break;
        }
        files.extend(oldest.files.iter().cloned());
        files.sort_by(|a, b| a.info.first_key.cmp(&b.info.first_key));
        rest = newer;
    }
    if !rest.is_empty() {
        let (mut touched, mut kept) = (Vec::new(), Vec::new());
        for file in files {
            let range = KeyRange::spanning(&file.info.first_key, &file.info.last_key);
            let shadowed = rest
                .iter()
                .try_fold(false, |any, run| Ok::<_, Error>(any || run.has_key_in(&range)?))?;
            if shadowed || is_small(&&file) { touched.push(file) } else { kept.push(file) }
        }
        let oldest = Arc::new(Run { files: touched, ..Run::default() });
        let layers: Vec<_> =
            std::iter::once(&oldest).chain(rest).cloned().map(Layer::Run).collect();
        files = rewrite_around(&layers, kept, schema, writer, interrupt)?;
    }
    Ok(Run { first: base.first, last: generations.last().map_or(base.last, |run| run.last), files })
}

/// The base without the values of dropped fields, or `None` if it holds none.
pub(crate) fn purge(
    base: &Run,
    schema: &Arc<Schema>,
    writer: RunWriter,
    interrupt: &dyn Fn() -> Result<()>,
) -> Result<Option<Run>> {
    fn lost_any(stored: &[Field], now: &[Field]) -> bool {
        stored.iter().any(|old| {
            let new = now.iter().find(|new| new.id == old.id);
            new.is_none_or(|new| lost_any(old.ty.children(), new.ty.children()))
        })
    }
    let (mut stale, mut kept) = (Vec::new(), Vec::new());
    for file in base.files.iter().cloned() {
        let is_stale = lost_any(&file.layout()?.schema.fields, &schema.fields);
        if is_stale { stale.push(file) } else { kept.push(file) }
    }
    if stale.is_empty() {
        return Ok(None);
    }
    let stale = Layer::Run(Arc::new(Run { files: stale, ..Run::default() }));
    Ok(Some(Run { files: rewrite_around(&[stale], kept, schema, writer, interrupt)?, ..*base }))
}

/// The files of a base: `kept`, and new ones with the live rows of `layers`.
fn rewrite_around(
    layers: &[Layer],
    kept: Vec<Arc<DataFile>>,
    schema: &Arc<Schema>,
    writer: RunWriter,
    interrupt: &dyn Fn() -> Result<()>,
) -> Result<Vec<Arc<DataFile>>> {
    let mut files =
        Merge::new(layers, schema, Tombstones::Drop)?.write_around(&kept, writer, interrupt)?;
    files.extend(kept);
    files.sort_by(|a, b| a.info.first_key.cmp(&b.info.first_key));
    Ok(files)
}

/// Whether the files of `generation` can join `base` unchanged.
fn can_move(generation: &Run, base: &[Arc<DataFile>]) -> Result<bool> {
    for file in &generation.files {
        let range = KeyRange::spanning(&file.info.first_key, &file.info.last_key);
        let needless_extras = file.info.blobs.is_empty() && file.has_extras()?;
        if file.info.tombstones > 0
            || needless_extras
            || base.iter().any(|other| other.overlaps(&range))
        {
            return Ok(false);
        }
    }
    Ok(true)
}
