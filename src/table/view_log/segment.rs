//! A segment of a view log, and packing several into an object.
//!
//! Its rows are their values one after another, as the log encodes them. So joining segments is
//! joining bytes, and an integer or text column can be widened with no segment rewritten.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::catalog::{ViewLogSpec, row};
use crate::error::{Error, Result};
use crate::proto::{ViewProgress, ViewSegment};
use crate::table::{FileKind, FileRef, Files};
use crate::value::Value;
use crate::value::array::build;

/// The size of a full segment's rows.
pub(super) const SEGMENT_BYTES: usize = 4 << 20;
const MICROS_PER_DAY: i64 = 86_400_000_000;

pub(crate) struct Segment {
    pub info: ViewSegment,
    rows: Contents,
}

#[derive(Clone)]
enum Contents {
    Inline(Bytes),
    Stored(FileRef),
}

/// Microseconds since 1970.
pub(crate) fn event_time(value: &Value) -> Option<i64> {
    match value {
        Value::Timestamp(micros) | Value::TimestampTz(micros) => Some(*micros),
        Value::Date(days) => Some(i64::from(*days).saturating_mul(MICROS_PER_DAY)),
        _ => None,
    }
}

impl ViewProgress {
    /// Raises `own` to `other`.
    pub fn include(own: &mut Option<Self>, other: Option<&Self>) {
        let Some(other) = other else { return };
        let own = own.get_or_insert_with(|| other.clone());
        own.written_at = own.written_at.max(other.written_at);
        own.view_frontier = own.view_frontier.max(other.view_frontier);
    }
}

impl ViewSegment {
    fn include(&mut self, rows: u64, min: Option<i64>, max: Option<i64>) {
        self.rows += rows;
        self.min_time = self.min_time.into_iter().chain(min).min();
        self.max_time = self.max_time.max(max);
    }

    fn push(
        &mut self,
        values: &[Value],
        spec: &ViewLogSpec,
        horizon: Option<i64>,
        out: &mut Vec<u8>,
    ) {
        let time = spec.event_time.and_then(|position| event_time(&values[position]));
        if time >= horizon {
            values.iter().for_each(|value| row::encode_value(value, out));
            self.include(1, time, time);
        }
    }
}

impl Segment {
    /// `inline` are its rows, unless `info` names an object.
    pub fn new(files: &Arc<Files>, info: &ViewSegment, inline: &[u8]) -> Arc<Self> {
        let rows = match info.object {
            Some(id) => Contents::Stored(files.hold(id)),
            None => Contents::Inline(Bytes::copy_from_slice(inline)),
        };
        Arc::new(Self { info: info.clone(), rows })
    }

    /// Its rows, if no object has them.
    pub fn inline(&self) -> &[u8] {
        if let Contents::Inline(bytes) = &self.rows { bytes } else { &[] }
    }

    /// The same rows, as part of a partition that has come this far.
    pub fn with_progress(&self, progress: &ViewProgress) -> Arc<Self> {
        let info = ViewSegment { progress: Some(progress.clone()), ..self.info.clone() };
        Arc::new(Self { info, rows: self.rows.clone() })
    }

    pub(super) fn numbered(&self, first_sequence: u64, last_sequence: u64) -> Arc<Self> {
        let info = ViewSegment { first_sequence, last_sequence, ..self.info.clone() };
        Arc::new(Self { info, rows: self.rows.clone() })
    }

    fn damaged(&self, problem: impl std::fmt::Display) -> Error {
        match &self.rows {
            Contents::Stored(hold) => hold.files.damaged(hold.id, FileKind::ViewSegments, problem),
            Contents::Inline(_) => Error::corrupt("a view's rows in the log", problem),
        }
    }

    fn read(&self) -> Result<Bytes> {
        let hold = match &self.rows {
            Contents::Inline(bytes) => return Ok(bytes.clone()),
            Contents::Stored(hold) => hold,
        };
        let ViewSegment { offset, length, .. } = self.info;
        let range = offset..offset.saturating_add(length);
        let bytes = hold.files.read_range(hold.id, FileKind::ViewSegments, range)?;
        if Sha256::digest(&bytes)[..] != self.info.sha256[..] {
            return Err(self.damaged(format!("the SHA-256 does not match at byte {offset}")));
        }
        let rows = snap::raw::Decoder::new().decompress_vec(&bytes);
        rows.map(Bytes::from).map_err(|error| self.damaged(error))
    }

    fn visit_rows(&self, spec: &ViewLogSpec, mut visit: impl FnMut(&mut [Value])) -> Result<()> {
        let (bytes, mut values, mut rows) = (self.read()?, Vec::new(), 0);
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            values.clear();
            for field in &spec.fields {
                values.push(row::decode_value(&mut rest, &field.ty).map_err(|e| self.damaged(e))?);
            }
            visit(&mut values);
            rows += 1;
        }
        if rows == self.info.rows { Ok(()) } else { Err(self.damaged("a segment lacks rows")) }
    }

    /// Reads every row, and checks the bounds by which scans skip the segment.
    pub fn verify(&self, spec: &ViewLogSpec) -> Result<()> {
        let mut found = ViewSegment::default();
        self.visit_rows(spec, |values| found.push(values, spec, None, &mut Vec::new()))?;
        match (found.min_time, found.max_time) == (self.info.min_time, self.info.max_time) {
            true => Ok(()),
            false => Err(self.damaged("its event times are not those in the manifest")),
        }
    }
}

/// The columns at `positions` of the rows at or after `horizon`, and the number of those rows.
pub(crate) fn decode(
    segments: &[Arc<Segment>],
    spec: &ViewLogSpec,
    positions: &[usize],
    horizon: Option<i64>,
) -> Result<(Vec<ArrayRef>, usize)> {
    let (mut columns, mut rows) = (vec![Vec::new(); positions.len()], 0);
    for segment in segments {
        segment.visit_rows(spec, |values| {
            if spec.event_time.and_then(|position| event_time(&values[position])) >= horizon {
                let wanted = positions.iter().map(|&i| std::mem::take(&mut values[i]));
                columns.iter_mut().zip(wanted).for_each(|(column, value)| column.push(value));
                rows += 1;
            }
        })?;
    }
    let arrays =
        positions.iter().zip(&columns).map(|(&i, values)| build(&spec.fields[i].ty, values));
    Ok((arrays.collect::<Result<_>>()?, rows))
}

/// `segments` cut into runs that each fit a segment. One that does not `join` is a run alone.
pub(super) fn in_groups(
    segments: &[Arc<Segment>],
    joins: impl Fn(&Segment) -> bool,
) -> Vec<Range<usize>> {
    let (mut groups, mut room) = (Vec::<Range<usize>>::new(), 0);
    for (i, segment) in segments.iter().enumerate() {
        let bytes = if joins(segment) { segment.info.row_bytes as usize } else { usize::MAX };
        match groups.last_mut() {
            Some(group) if bytes <= room => (group.end, room) = (i + 1, room - bytes),
            _ => {
                groups.push(i..i + 1);
                room = SEGMENT_BYTES.saturating_sub(bytes);
            }
        }
    }
    groups
}

/// Builds one object.
#[derive(Default)]
pub(super) struct Packer {
    object: Vec<u8>,
    segments: Vec<ViewSegment>,
}

impl Packer {
    pub fn bytes(&self) -> usize {
        self.object.len()
    }

    /// Adds the rows of `group` as one segment, without those before a horizon if one is given.
    /// Says whether there were any.
    pub fn add(
        &mut self,
        group: &[Arc<Segment>],
        expiry: Option<(&ViewLogSpec, i64)>,
    ) -> Result<bool> {
        let (mut info, mut rows) = (ViewSegment::default(), Vec::new());
        for segment in group {
            let ViewSegment { min_time, max_time, .. } = segment.info;
            ViewProgress::include(&mut info.progress, segment.info.progress.as_ref());
            match expiry {
                Some((_, horizon)) if max_time < Some(horizon) => {}
                Some((spec, horizon)) if min_time < Some(horizon) => segment
                    .visit_rows(spec, |row| info.push(row, spec, Some(horizon), &mut rows))?,
                _ => {
                    rows.extend_from_slice(&segment.read()?);
                    info.include(segment.info.rows, min_time, max_time);
                }
            }
        }
        if rows.is_empty() {
            return Ok(false);
        }
        let packed = snap::raw::Encoder::new().compress_vec(&rows).map_err(Error::internal)?;
        self.segments.push(ViewSegment {
            row_bytes: rows.len() as u64,
            offset: self.object.len() as u64,
            length: packed.len() as u64,
            sha256: Sha256::digest(&packed).to_vec(),
            ..info
        });
        self.object.extend(packed);
        Ok(true)
    }

    /// Stores the object, if it has any segments, and gives those.
    pub fn finish(self, files: &Arc<Files>) -> Result<Vec<Arc<Segment>>> {
        if self.segments.is_empty() {
            return Ok(Vec::new());
        }
        let (hold, whole) = files.create(FileKind::ViewSegments, self.object)?;
        let place =
            |info| ViewSegment { object: Some(hold.id), object_bytes: whole.length, ..info };
        Ok(self.segments.into_iter().map(|info| Segment::new(files, &place(info), &[])).collect())
    }
}

/// Turns one commit's rows for a view into segments. Full segments are stored at once, and a small
/// remainder goes into the log.
pub(crate) struct SegmentWriter<'a> {
    files: &'a Arc<Files>,
    spec: &'a ViewLogSpec,
    open: (ViewSegment, Vec<u8>),
    stored: Vec<Arc<Segment>>,
}

impl<'a> SegmentWriter<'a> {
    pub fn new(files: &'a Arc<Files>, spec: &'a ViewLogSpec) -> Self {
        Self { files, spec, open: Default::default(), stored: Vec::new() }
    }

    pub fn push(&mut self, values: &[Value]) -> Result<()> {
        // Under retention, a row with no event time would never show.
        let horizon = self.spec.retention.map(|_| i64::MIN);
        self.open.0.push(values, self.spec, horizon, &mut self.open.1);
        if self.open.1.len() >= SEGMENT_BYTES { self.store() } else { Ok(()) }
    }

    fn take(&mut self) -> Arc<Segment> {
        let (info, rows) = std::mem::take(&mut self.open);
        let info = ViewSegment { row_bytes: rows.len() as u64, ..info };
        Arc::new(Segment { info, rows: Contents::Inline(rows.into()) })
    }

    fn store(&mut self) -> Result<()> {
        let mut packer = Packer::default();
        packer.add(&[self.take()], None)?;
        self.stored.extend(packer.finish(self.files)?);
        Ok(())
    }

    /// At most `inline_bytes` are left for the log.
    pub fn finish(mut self, inline_bytes: usize) -> Result<Vec<Arc<Segment>>> {
        if self.open.1.len() > inline_bytes {
            self.store()?;
        }
        let rest = (!self.open.1.is_empty()).then(|| self.take());
        Ok(self.stored.into_iter().chain(rest).collect())
    }
}
