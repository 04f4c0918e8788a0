//! Becoming a shard's one writer.
//!
//! On a disk, a file lock keeps other writers out. An object store has no locks, so a new writer
//! takes over: it (1) creates the next manifest with a higher epoch, (2) puts a fence at the log's
//! tip, (3) goes on only if its manifest is still the newest, and (4) replays. The old writer's
//! next manifest and next log segment then find their slots taken.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use uuid::Uuid;

use super::head::{Head, Unsettled};
use super::publish::ManifestChain;
use super::tenure::Tenure;
use super::{Writer, WriterState};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt;
use crate::proto::Manifest;
use crate::shard::Shard;
use crate::shard::background::Job;
use crate::shard::follower::{Follower, LogTail, Pinning};
use crate::store::{LockMode, OpenFile, OpenMode, Store};
use crate::wal::{Claim, Epoch, Log};

/// Makes this handle the writer of `shard`, if it is not yet.
pub(crate) fn claim_writer(shard: &Arc<Shard>) -> Result<Writer<'_>> {
    shard.check_open()?;
    if let Some(writer) = Writer::of(shard) {
        return Ok(writer);
    }
    shard.check_writable()?;
    let clock = shard.folder.store.clock();
    let deadline = clock.instant().checked_add(shard.tuning().busy_timeout);
    loop {
        let mut slot = interrupt::lock(&shard.follower)?;
        shard.check_open()?;
        let follower = match (Writer::of(shard), &mut *slot) {
            (Some(writer), _) => return Ok(writer),
            (None, Some(follower)) => follower,
            (None, None) => return Err(Error::internal("neither writer nor follower")),
        };
        match try_claim(shard, follower) {
            Ok(mut state) => {
                follower.show(shard);
                let chain = state.chain.get_mut();
                chain.pins = follower.pins.hand_over();
                chain.show(shard);
                let inner = shard.writer.get_or_init(|| state);
                let writer = Writer { shard, folder: &shard.folder, inner };
                *slot = None;
                shard.resources.writers.fetch_add(1, Ordering::Relaxed);
                writer.review();
                shard.wake(Job::Merge);
                writer.wake_indexing();
                return Ok(writer);
            }
            Err(error)
                if error.kind() == ErrorKind::Busy
                    && deadline.is_none_or(|at| clock.instant() < at) =>
            {
                drop(slot);
                interrupt::check()?;
                clock.sleep(Duration::from_millis(5));
            }
            Err(error) => return Err(error),
        }
    }
}

fn try_claim(shard: &Shard, follower: &mut Follower) -> Result<WriterState> {
    let lock = lock_folder(shard)?;
    let tail = follower.catch_up(shard, Pinning::Unpinned)?;
    let before = &tail.replay.manifest;
    let claim = Claim { epoch: Epoch(before.epoch + 1), writer: Uuid::new_v4() };
    // A writer that did not close may only be paused, so its next slots must stay taken.
    let permanent = !before.closed && lock.is_none();
    let mut manifest = Manifest {
        number: before.number + 1,
        epoch: claim.epoch.0,
        writer: claim.writer.as_bytes().to_vec(),
        closed: false,
        ..Manifest::clone(before)
    };
    manifest.permanent_manifests.extend(permanent.then_some(manifest.number));

    let rival = || Error::new(ErrorKind::Busy, "another writer is claiming the database");
    if !shard.folder.manifests.create(&manifest)? {
        return Err(rival());
    }
    let fence = shard.folder.segments.fence(tail.reader.position(), claim, permanent)?;
    let tenure = Tenure::since(shard.folder.store.clock().instant());
    if shard.folder.manifests.newest_number()? != manifest.number {
        return Err(rival());
    }
    if let Err(error) = tail.read_to(shard, fence) {
        follower.tail = None;
        let overtaken = shard.folder.manifests.newest_number()? != manifest.number;
        return Err(if overtaken { rival() } else { error });
    }
    let LogTail { reader, replay } = tail;
    if reader.epoch > claim.epoch {
        return Err(rival());
    }
    manifest.permanent_segments.extend(&reader.fences);
    manifest.permanent_segments.sort_unstable();
    manifest.permanent_segments.dedup();

    if shard.folder.membership.is_none() {
        shard.folder.record_home()?;
    }
    let log = Log::resume(reader, claim, replay.version(), shard.tuning().segment_bytes())?;
    shard.folder.files.begin_epoch(claim.epoch, shard.folder.manifests.clone());
    Ok(WriterState {
        claim,
        claimed_at: replay.version(),
        log,
        head: Mutex::new(Head::new(replay)),
        chain: Mutex::new(ManifestChain::new(&shard.folder.files, manifest)),
        flushing: Mutex::new(()),
        merging: Mutex::new(()),
        indexing: Mutex::new(()),
        views_due: AtomicBool::new(false),
        stalled: AtomicBool::new(false),
        unsettled: Unsettled::default(),
        tenure,
        lock: Mutex::new(lock),
    })
}

/// On a disk, takes the writer's lock. On an object store, checks that fencing can work.
fn lock_folder(shard: &Shard) -> Result<Option<OpenFile>> {
    let marker = &shard.resources.marker;
    let locked = match &shard.folder.membership {
        None => marker.path.into(),
        Some(membership) => shard.folder.register(membership)?,
    };
    let disk = match &shard.folder.store {
        Store::Disk(disk) => disk,
        Store::Object(objects) => {
            return objects
                .require_create_only(marker.path, marker.contents.clone().into())
                .map(|()| None);
        }
    };
    if shard.folder.manifests.newest_number()? == 0 {
        // Whoever made the marker may have died before syncing its name, which must come first.
        disk.sync_dir("")?;
        shard.folder.create_dirs()?;
    }
    // The lock is on the marker, or a member's record. People delete a file that looks like a
    // stale lock, and a second writer would then lock a new one.
    let lock = disk.require(&locked, OpenMode::Write)?;
    let note = disk.require(&format!("{}/writer.pid", shard.folder.dir), OpenMode::Create)?;
    if !lock.try_lock(LockMode::Exclusive)? {
        let holder = String::from_utf8_lossy(&note.read(0, 10)?).trim().parse::<u32>();
        let holder = holder.map_or("another process".into(), |id| format!("process {id}"));
        let dir = if shard.folder.membership.is_some() { &shard.folder.dir } else { "" };
        let place = shard.folder.store.locate(dir);
        return Err(Error::new(
            ErrorKind::Busy,
            format!("{holder} is writing to {place}; close it, or raise busy_timeout"),
        ));
    }
    note.write(format!("{:<10}\n", std::process::id()).as_bytes(), 0)?;
    shard.folder.delete_temporaries().map(|()| Some(lock))
}
