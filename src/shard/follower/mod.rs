//! Reading a shard that this handle does not write: the newest manifest, then the log's tail.
//!
//! Recovery is the same thing, done once more by a writer after its claim.

mod pins;
mod replay;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

pub(crate) use replay::{LogTail, Replay};

use self::pins::Pins;
use super::Shard;
use super::background::Job;
use super::folder::LogPin;
use crate::error::{ErrorKind, Result};
use crate::interrupt;
use crate::store::Store;

/// How long a follower goes without looking for a newer manifest. On an object store it does not
/// read the log in that time either.
pub(crate) const REFRESH: Duration = Duration::from_secs(1);

/// A lease costs two requests, so it is kept through pauses between statements.
const IDLE_LEASE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Follower {
    /// How far it has read. `None` until the first read, and after a failed one.
    pub tail: Option<LogTail>,
    pub pins: Pins,
    /// When it last looked for a newer manifest.
    pub checked: Option<Instant>,
    /// Whether the next refresh must read the log, even on an object store.
    pub log_is_due: bool,
}

/// Whether catching up pins the manifest that it reads. A claim needs no pin.
#[derive(Clone, Copy)]
pub(crate) enum Pinning {
    PinNewest,
    Unpinned,
}

impl Follower {
    /// Brings the shard's current state up to date, and gives the pin that protects its files.
    pub fn refresh(&mut self, shard: &Arc<Shard>) -> Result<Option<Arc<LogPin>>> {
        let recent = !self.is_idle(shard, REFRESH);
        let (pin, log_is_due) = (self.pins.current(), std::mem::take(&mut self.log_is_due));
        match (&mut self.tail, &shard.folder.store) {
            (Some(_), Store::Object(_)) if recent && !log_is_due => return Ok(pin),
            // While its manifest is pinned, the log from there on stays, and has every commit.
            (Some(tail), _) if recent && pin.is_some() => {
                let LogTail { reader, replay } = tail;
                let before = (reader.position(), replay.version());
                let read = reader.read(&mut |at, record| replay.apply(shard, at, record));
                let read = read.and_then(|()| tail.look_for_decision(shard));
                if read.is_ok() && (tail.reader.position(), tail.replay.version()) == before {
                    return Ok(pin);
                }
                read.inspect_err(|_| self.tail = None)?;
            }
            _ => {
                self.catch_up(shard, Pinning::PinNewest)?;
                if self.pins.current().is_some() {
                    shard.wake(Job::Pins);
                }
            }
        }
        self.show(shard);
        Ok(self.pins.current())
    }

    /// Lets readers see all that it has read.
    pub fn show(&self, shard: &Shard) {
        if let Some(LogTail { replay, .. }) = &self.tail {
            let mut current = shard.current.lock();
            current.replace_state(replay.state.clone());
            current.version = replay.version();
            current.manifest = replay.manifest.clone();
            shard.has_undecided.store(replay.undecided.is_some(), Ordering::SeqCst);
        }
    }

    /// Whether no statement has come for `period`.
    pub fn is_idle(&self, shard: &Shard, period: Duration) -> bool {
        self.checked.is_none_or(|at| shard.folder.store.clock().instant() - at >= period)
    }

    /// Reads the newest manifest and all of the log after it.
    pub fn catch_up(&mut self, shard: &Shard, pinning: Pinning) -> Result<&mut LogTail> {
        let started = shard.folder.store.clock().instant();
        let tail = loop {
            let number = match pinning {
                Pinning::PinNewest => self.pins.pin_newest(&shard.folder)?,
                Pinning::Unpinned => shard.folder.manifests.newest_number()?,
            };
            match advance(self.tail.take(), shard, number) {
                Ok(tail) => break tail,
                // Where no pin could be taken, clean-up may have deleted what was being read. So if
                // there is a newer manifest, the read starts again from that.
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                Err(error) if shard.folder.manifests.newest_number()? == number => {
                    return Err(error);
                }
                Err(_) => {}
            }
        };
        self.checked = Some(started);
        Ok(self.tail.insert(tail))
    }
}

/// Moves on to manifest `number` and the end of the log, keeping what it can of `before`.
fn advance(before: Option<LogTail>, shard: &Shard, number: u64) -> Result<LogTail> {
    let before = match before {
        Some(same) if same.replay.manifest.number == number && number > 0 => {
            return same.read_all(shard);
        }
        other => other,
    };
    let mut fresh = LogTail::start(shard, number)?;
    if number == 0 {
        // Nothing can be pinned yet, so a first writer's commits must wait for the next look.
        return Ok(fresh);
    }
    if let Some(mut before) = before.filter(|b| b.reader.position() >= fresh.reader.position()) {
        before.read_to(shard, fresh.replay.manifest.log_end.into())?;
        if fresh.replay.keep_unflushed(&before.replay) {
            return Ok(LogTail { reader: before.reader, ..fresh });
        }
    }
    shard.counters.restore(&fresh.replay.manifest.counters);
    fresh.read_all(shard)
}

/// Lets go of an idle follower's pin, and renews or narrows those in use. Says when to look again.
pub(super) fn tend_pins(shard: &Shard) -> Result<Option<Duration>> {
    let patience = if shard.folder.store.is_object_store() { IDLE_LEASE } else { REFRESH };
    let in_use = {
        let mut follower = interrupt::lock(&shard.follower)?;
        let Some(follower) = &mut *follower else { return Ok(None) };
        if follower.is_idle(shard, patience) {
            follower.pins.drop_current();
        }
        follower.pins.in_use()
    };
    in_use.iter().try_for_each(|(pin, usage)| pin.tend(&shard.folder, *usage))?;
    Ok((!in_use.is_empty()).then_some(REFRESH / 2))
}

/// Gives the number of the newest manifest and a pin on it, without reading anything.
pub(crate) fn pin_newest(shard: &Arc<Shard>) -> Result<(u64, Option<Arc<LogPin>>)> {
    let mut follower = shard.follower.lock();
    let pins = &mut follower.get_or_insert_default().pins;
    let number = pins.pin_newest(&shard.folder)?;
    shard.wake(Job::Pins);
    Ok((number, pins.current()))
}
