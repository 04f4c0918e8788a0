//! The rows of one piece that are nearest to a vector: an index proposes, exact distances decide.

use arrow::buffer::BooleanBuffer;

use crate::catalog::SearchIndex;
use crate::error::Result;
use crate::table::file::DataFile;
use crate::table::index::{Distinct, LoadedPart};
use crate::table::layer::{MemtablePart, Piece};
use crate::table::search::{Allowed, EXACT_ROWS, Effort, vector_at};

/// A file is searched exactly if a filter leaves less than one in this many.
const SPARSE: usize = 32;

/// At least the `count` nearest `allowed` rows, or all of them, each with its exact distance.
/// `None` if the piece must be scanned: it has no part, or too few of its rows have a distance.
pub(crate) fn nearest(
    piece: &Piece,
    index: &SearchIndex,
    (target, count): (&[f32], usize),
    allowed: &BooleanBuffer,
    effort: Effort,
) -> Result<Option<Vec<(f64, u32)>>> {
    let (metric, candidates) = (index.search.metric(), allowed.count_set_bits());
    let (rows, allowed) = (piece.rows() as usize, &Allowed(allowed));
    let found = match piece {
        Piece::Memtable(prefix) => prefix.with_search_part(index, |part| {
            // Estimates are rounded, so a few more than are wanted get their exact distance.
            let count = if candidates < EXACT_ROWS { candidates } else { count.saturating_add(32) };
            Ok(match part {
                MemtablePart::Vectors(vectors) => vectors.search(target, metric, count, allowed),
                MemtablePart::Text(_) => Vec::new(),
            })
        })?,
        _ if candidates < EXACT_ROWS.max(rows / SPARSE) || count > candidates / 4 => {
            return Ok(None);
        }
        Piece::File(file) => {
            let part = file.search_part(index)?;
            let Some(LoadedPart::Vectors(groups, distinct)) = part.as_deref() else {
                return Ok(None);
            };
            let allowed_rows = |first| groups.rows(first).filter(|&row| allowed.has(row));
            let is_allowed = |first| allowed_rows(first).next().is_some();
            let indexed = metric.indexed(target);
            let proposed = match distinct {
                Distinct::Few => groups.firsts().filter(|&first| is_allowed(first)).collect(),
                Distinct::Hnsw(graph) => {
                    let mut found =
                        graph.search(&indexed, count.max(effort.hnsw_ef), is_allowed)?;
                    found.truncate(count);
                    found
                }
                Distinct::IvfPq(lists) => {
                    // The fewer rows pass the filter, the further off are the nearest that do.
                    let probes = effort.ivf_probes * rows / candidates;
                    lists.search(&indexed, metric, (count * effort.ivf_refine, probes), is_allowed)
                }
            };
            let mut measured = measure(file, index, target, proposed)?;
            measured.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            // A group is given whole, since a second key of ORDER BY may choose among its rows.
            let mut found: Vec<(f64, u32)> = Vec::new();
            for (distance, first) in measured {
                if found.len() >= count && found.last().is_none_or(|last| last.0 < distance) {
                    break;
                }
                found.extend(allowed_rows(first).map(|row| (distance, row)));
            }
            found
        }
    };
    Ok((found.len() >= count.min(candidates)).then_some(found))
}

fn measure(
    file: &std::sync::Arc<DataFile>,
    index: &SearchIndex,
    target: &[f32],
    mut positions: Vec<u32>,
) -> Result<Vec<(f64, u32)>> {
    positions.sort_unstable();
    let (layout, piece, mut found) = (file.layout()?, Piece::File(file.clone()), Vec::new());
    for in_block in positions.chunk_by(|&a, &b| layout.place(a).0 == layout.place(b).0) {
        let (block, _) = layout.place(in_block[0]);
        let rows = layout.block_rows(block);
        let column = piece.read(block, rows.len(), &[&index.field])?.remove(0);
        found.extend(in_block.iter().filter_map(|&position| {
            let vector = vector_at(&column, (position - rows.start) as usize)?;
            Some((index.search.metric().distance(vector, target), position))
        }));
    }
    Ok(found)
}
