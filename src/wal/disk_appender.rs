//! One process's end of a log on a disk, to which others append too.
//!
//! Only the holder of the turn appends. It first reads what the others have added, and cuts off what
//! one of them left half written. Any process may sync, with or without the turn.
//!
//! A writer that is alone may *hold back* the frames of a group of commits, and write them
//! together before their sync. They lie in shared memory meanwhile, so a process that joins need not wait
//! for it. That one writes the same bytes to the same place, for which neither needs the turn.
//!
//! After a failed sync the system may show bytes that it will never write, and report success for
//! them. It tells only the descriptors that were open at the time. So a process writes the unsynced
//! frames again before it trusts a sync through a new descriptor, or after anyone's failure.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::appender::{Appender, SyncJob};
use super::disk::{FIRST_FRAME, Segment, write_zeros, written_length};
use super::frame::{self, Frame, HEADER_BYTES};
use super::shared::{HeldBack, SharedLog, SharedPosition};
use super::{Claim, Position, Reader, Segments};
use crate::error::{Error, Result};
use crate::store::{DiskFolder, OpenMode};

/// How far ahead a file is filled with zeros, so that a sync has no size to update.
const ZEROS_AHEAD: Range<u64> = 16 << 10..1 << 20;

pub(super) struct DiskAppender {
    folder: DiskFolder,
    segments: Segments,
    claim: Claim,
    shared: SharedLog,
    /// The size that the next new segment gets.
    capacity: u64,
    segment: Segment,
    /// The last segment that this process has created. Another's name may not be durable yet.
    created: Option<u64>,
    /// The end of the frames that this process has appended or read.
    end: Position,
    /// The last frames before `end`, which this process has appended and not yet written.
    held_back: Vec<u8>,
    /// The bytes from `end` on, as far as they have been read.
    unread: Bytes,
    /// The file's size when it was last looked at.
    file_size: u64,
    /// The count of failures when the unsynced frames were last written again, if they have been.
    rewritten_at: Option<u64>,
}

impl DiskAppender {
    /// At the place that `reader` has reached. Only the first writer may find no segment there.
    pub fn open(
        folder: DiskFolder,
        reader: &Reader,
        claim: Claim,
        capacity: u64,
        shared: SharedLog,
    ) -> Result<Self> {
        let (segments, mut end) = (reader.segments.clone(), reader.position);
        if end.segment >= SharedPosition::LAST_SEGMENT {
            return Err(segments.damaged(end.segment, "it counts impossibly far"));
        }
        let mut segment = match Segment::open(&folder, &segments, end.segment, OpenMode::Write)? {
            Some(segment) => segment,
            None => create(&folder, &segments, end.segment, claim, capacity)?,
        };
        end.offset = end.offset.max(FIRST_FRAME);
        if let Some(read) = &reader.file {
            segment.synced = read.synced.min(end.offset);
        }
        let (held_back, unread, file_size, rewritten_at) = Default::default();
        Ok(Self {
            folder,
            segments,
            claim,
            shared,
            capacity,
            segment,
            created: None,
            end,
            held_back,
            unread,
            file_size,
            rewritten_at,
        })
    }

    /// Cuts off a torn tail, and makes all that is before the end durable.
    pub fn repair(&mut self) -> Result<()> {
        // A writer may have died between creating the segment and syncing its name.
        self.folder.sync_dir(&self.segments.dir)?;
        if written_length(&self.segment.rest(self.end.offset)?) > 0 {
            self.segment.file.truncate(self.end.offset)?;
        }
        self.file_size = 0;
        self.sync_segment()?;
        self.finish_append()
    }

    /// How many bytes of the segment any process knows to be durable.
    fn synced_bytes(&self) -> u64 {
        let shared = self.shared.synced_end.get();
        let by_others = match shared.segment.cmp(&self.end.segment) {
            Ordering::Less => 0,
            Ordering::Equal => shared.offset,
            Ordering::Greater => self.end.offset,
        };
        self.segment.synced.max(by_others)
    }

    /// Ensures that the next sync either covers every whole frame, or fails.
    fn rewrite_doubtful_frames(&mut self) -> Result<()> {
        let failures = self.shared.failures.get();
        match self.rewritten_at {
            Some(known) if known == failures => return Ok(()),
            // The old descriptor would report that failure once more.
            Some(_) => {
                let path = self.segments.path(self.end.segment);
                self.segment.file = Arc::new(self.folder.require(&path, OpenMode::Write)?);
            }
            None => {}
        }
        let start = Position { offset: self.synced_bytes(), ..self.end };
        let bytes = self.segment.read_written(start.offset)?;
        let frames = Frame::whole_frames(&bytes, start);
        let end = Position { offset: start.offset + frames.len() as u64, ..start };
        if end < self.end {
            return Err(self.segments.unreadable_from(end));
        }
        self.segment.file.write(frames, start.offset)?;
        self.rewritten_at = Some(failures);
        Ok(())
    }

    fn sync_segment(&mut self) -> Result<()> {
        loop {
            self.rewrite_doubtful_frames()?;
            self.segment.file.sync()?;
            if self.rewritten_at == Some(self.shared.failures.get()) {
                self.segment.synced = self.end.offset;
                return Ok(());
            }
        }
    }

    /// Starts the next segment if this one is full, and tells the others where the log ends.
    fn finish_append(&mut self) -> Result<()> {
        if self.segment.ends_by(self.end.offset) {
            // A segment's existence says that the one before is whole.
            self.sync_segment()?;
            let (number, failures) = (self.end.segment + 1, self.shared.failures.get());
            self.enter(create(&self.folder, &self.segments, number, self.claim, self.capacity)?);
            (self.created, self.rewritten_at) = (Some(number), Some(failures));
            self.shared.marked.raise(self.end);
        }
        self.shared.end.raise(self.end);
        self.shared.appending.set(0);
        Ok(())
    }

    fn enter(&mut self, next: Segment) {
        (self.segment, self.end) =
            (next, Position { segment: self.end.segment + 1, offset: FIRST_FRAME });
        (self.unread, self.file_size, self.rewritten_at) = Default::default();
    }

    /// Makes the file reach `end`, with zeros beyond it.
    fn make_room(&mut self, end: u64) -> Result<()> {
        if end > self.file_size {
            self.file_size = self.segment.file.size()?;
        }
        if end > self.file_size {
            let ahead = self.file_size.clamp(ZEROS_AHEAD.start, ZEROS_AHEAD.end);
            self.file_size = (end + ahead).min(self.segment.capacity).max(end);
            write_zeros(&self.segment.file, end..self.file_size)?;
        }
        Ok(())
    }

    /// The size of the first unread frame, if all of it has been read.
    fn unread_frame(&mut self) -> Option<usize> {
        let frame = Frame::read(&self.unread, self.end)?;
        self.segment.synced = self.segment.synced.max(frame.synced);
        Some(frame.size())
    }
}

fn create(
    folder: &DiskFolder,
    segments: &Segments,
    number: u64,
    claim: Claim,
    capacity: u64,
) -> Result<Segment> {
    let path = segments.path(number);
    let header = frame::write_segment_header(&segments.header(claim, capacity), number);
    if !folder.create(&path, &header)? {
        return Err(Error::io("create", folder.locate(&path), "it exists"));
    }
    let file = Arc::new(folder.require(&path, OpenMode::Write)?);
    Ok(Segment { file, capacity, synced: FIRST_FRAME })
}

impl Appender for DiskAppender {
    fn append(&mut self, payload: &[u8]) -> Result<()> {
        self.write_held_back()?;
        // This process has read the whole log, so what another held back is in the file too.
        self.shared.held_back.erase();
        let (start, frame) = (self.end, Frame { synced: self.synced_bytes(), payload });
        let mut bytes = Vec::with_capacity(frame.size());
        frame.write(start, &mut bytes);
        self.unread.clear();
        self.shared.appending.set(1);
        // The zeros go first, so that a full disk fails the commit before it is in the file.
        self.make_room(start.offset + bytes.len() as u64)?;
        self.segment.file.write(&bytes, start.offset)?;
        self.shared.marked.raise(Position { offset: frame.synced, ..start });
        self.end.offset += bytes.len() as u64;
        // After an error the caller does not apply the record, so it is read like another's.
        self.finish_append().inspect_err(|_| self.end = start)
    }

    fn hold_back(&mut self, payload: &[u8]) -> Result<()> {
        let (frame, held) = (Frame { synced: self.synced_bytes(), payload }, self.held_back.len());
        let end = self.end.offset + frame.size() as u64;
        // A frame that needs more room is written now, so that a full disk fails only its own commit.
        let has_room = end < self.file_size.min(self.segment.capacity);
        if !has_room || held + frame.size() > HeldBack::CAPACITY {
            return self.append(payload);
        }
        let start = Position { offset: self.end.offset - held as u64, ..self.end };
        frame.write(self.end, &mut self.held_back);
        self.unread.clear();
        self.shared.appending.set(1);
        self.shared.held_back.share(start, &self.held_back, held);
        self.end.offset = end;
        self.finish_append()
    }

    fn write_held_back(&mut self) -> Result<()> {
        if self.held_back.is_empty() {
            return Ok(());
        }
        let start = self.end.offset - self.held_back.len() as u64;
        // What another process has made durable, it may have erased since.
        let from = self.synced_bytes().clamp(start, self.end.offset);
        self.segment.file.write(&self.held_back[(from - start) as usize..], from)?;
        self.held_back.clear();
        self.shared.held_back.erase();
        Ok(())
    }

    fn start_writeback(&self) {
        self.segment.file.start_writeback();
    }

    fn begin_sync(&mut self) -> Result<SyncJob> {
        self.write_held_back()?;
        self.rewrite_doubtful_frames()?;
        let (folder, file, end) = (self.folder.clone(), self.segment.file.clone(), self.end);
        // The segment's creator may have stopped before syncing its name, and a manifest may name `end`.
        let is_named = self.created == Some(end.segment)
            || self.shared.synced_end.get().segment >= end.segment;
        let unsynced_dir = (!is_named).then(|| self.segments.dir.clone());
        Ok(Box::new(move || {
            // The open file goes wherever its folder is moved, and nobody would look for a commit there.
            // The frames are written, so a move after this check takes them along like any others.
            let anchored = folder.check_anchor();
            file.sync()?;
            anchored?;
            unsynced_dir.map_or(Ok(()), |dir| folder.sync_dir(&dir)).map(|()| end)
        }))
    }

    fn finish_sync(&mut self, synced: Position) {
        self.shared.synced_end.raise(synced);
    }

    fn can_repeat_sync(&self) -> bool {
        false
    }

    fn end(&self) -> Position {
        self.end
    }

    fn cost_since(&self, from: Position) -> u64 {
        let whole_segments = self.end.segment.saturating_sub(from.segment) * self.capacity;
        (whole_segments + self.end.offset).saturating_sub(from.offset)
    }

    fn set_capacity(&mut self, capacity: u64) {
        self.capacity = capacity;
    }

    fn read_next(&mut self) -> Result<Option<(Position, Bytes)>> {
        self.write_held_back()?;
        if self.segment.ends_by(self.end.offset) {
            let number = self.end.segment + 1;
            match Segment::open(&self.folder, &self.segments, number, OpenMode::Write)? {
                Some(next) => self.enter(next),
                None => return Ok(None),
            }
        }
        let mut size = self.unread_frame();
        if size.is_none() {
            // Frames go from shared memory to the file, so looking in this order misses none.
            if let Some((offset, frames)) = self.shared.held_back.frames_from(self.end) {
                self.segment.file.write(&frames, offset)?;
            }
            self.unread = self.segment.read_written(self.end.offset)?.into();
            size = self.unread_frame();
        }
        let Some(size) = size else {
            self.unread = Bytes::new();
            return Ok(None);
        };
        let at = self.end;
        self.end.offset += size as u64;
        Ok(Some((at, self.unread.split_to(size).slice(HEADER_BYTES..))))
    }

    fn take_over_end(&mut self) -> Result<()> {
        if self.end < self.shared.end.get() {
            return Err(self.segments.unreadable_from(self.end));
        }
        if self.shared.appending.get() == 0 { Ok(()) } else { self.repair() }
    }
}
