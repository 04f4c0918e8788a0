//! Becoming a writer of a shard.
//!
//! On a disk every writer has a shared lock on one file. Whoever can lock it exclusively is alone:
//! it recovers the log, and begins an epoch with the next manifest. Any later writer only joins
//! that epoch. Silt 0.1 keeps the lock exclusively, so it never writes beside a later release.
//!
//! An object store has no locks, and only one writer. A new one takes over: it (1) creates the next
//! manifest with a higher epoch, (2) puts a fence at the log's tip, (3) goes on only if its
//! manifest is still the newest, and (4) replays. The old writer's next manifest and next log
//! segment then find their slots taken.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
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
use crate::shard::follower::{Follower, LogTail, Pinning, Replay};
use crate::shard::sharing::{Sharing, WritersFolder};
use crate::store::{DiskFolder, LockMode, OpenFile, OpenMode, Store};
use crate::wal::{Claim, Epoch, Log};

/// Makes this handle a writer of `shard`, if it is not yet.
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
            Ok(state) => {
                let writer = become_writer(shard, follower, state);
                *slot = None;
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

/// Turns the shard from following to writing. Nothing here can fail.
fn become_writer<'a>(
    shard: &'a Arc<Shard>,
    follower: &mut Follower,
    mut state: WriterState,
) -> Writer<'a> {
    let (folder, sharing) = (&shard.folder, &state.sharing);
    folder.files.begin_epoch(
        state.claim.epoch,
        sharing.last_file.clone(),
        folder.manifests.clone(),
    );
    // A member has no counters to share, since sharded tables have no generated keys.
    if let (Some(peers), None) = (&sharing.peers, &folder.membership) {
        shard.counters.share(peers.folder.clone());
    }
    follower.show(shard);
    sharing.visible.raise(state.claimed_at.0);
    let chain = state.chain.get_mut();
    chain.pins = follower.pins.hand_over();
    chain.show(shard);
    let writer = Writer::new(shard, shard.writer.get_or_init(|| Arc::new(state)));
    shard.resources.writers.fetch_add(1, Ordering::Relaxed);
    writer.review();
    shard.wake(Job::Merge);
    writer.wake_indexing();
    if writer.sharing.peers.is_some() {
        shard.wake(Job::Pins);
    }
    writer
}

fn try_claim(shard: &Shard, follower: &mut Follower) -> Result<WriterState> {
    let marker = &shard.resources.marker;
    // The lock is on the marker, or a member's record. People delete a file that looks like a
    // stale lock, and a second writer would then lock a new one.
    let locked = match &shard.folder.membership {
        None => marker.path.into(),
        Some(membership) => shard.folder.register(membership)?,
    };
    match &shard.folder.store {
        Store::Disk(disk) if disk.is_memory() => begin_epoch(shard, follower),
        Store::Disk(disk) => claim_on_disk(shard, follower, disk, &locked),
        Store::Object(objects) => {
            objects.require_create_only(marker.path, marker.contents.clone().into())?;
            begin_epoch(shard, follower)
        }
    }
}

fn claim_on_disk(
    shard: &Shard,
    follower: &mut Follower,
    disk: &DiskFolder,
    locked: &str,
) -> Result<WriterState> {
    let folder = &shard.folder;
    if folder.manifests.newest_number()? == 0 {
        // Whoever made the marker may have died before syncing its name, which must come first.
        disk.sync_dir("")?;
        folder.create_dirs()?;
    }
    let lock = disk.require(locked, OpenMode::Write)?;
    let note = disk.require(&format!("{}/writer.pid", folder.dir), OpenMode::Create)?;
    let sign = || note.write(format!("{:<10}\n", std::process::id()).as_bytes(), 0);
    let mut state = None;
    if lock.try_lock(LockMode::Exclusive)? {
        sign()?;
        folder.delete_temporaries()?;
        state = Some(begin_epoch(shard, follower)?);
    }
    if !lock.try_lock(LockMode::Shared)? {
        return Err(locked_out(shard, &note)?);
    }
    let mut state = match state {
        // Another process may have had the lock while its mode changed.
        Some(own) if folder.newest_manifest()?.epoch == own.claim.epoch.0 => own,
        Some(_) => return Err(rival()),
        None => sign().and_then(|()| join_epoch(shard, follower, disk))?,
    };
    *state.lock.get_mut() = Some(lock);
    Ok(state)
}

/// The error for a lock that the process in `note` holds exclusively.
fn locked_out(shard: &Shard, note: &OpenFile) -> Result<Error> {
    let holder = String::from_utf8_lossy(&note.read(0, 10)?).trim().parse::<u32>();
    let holder = holder.map_or("another process".into(), |id| format!("process {id}"));
    let dir = if shard.folder.membership.is_some() { &shard.folder.dir } else { "" };
    let place = shard.folder.store.locate(dir);
    let cause = "it runs Silt 0.1, which writes alone, or was stopped as it opened the database";
    Ok(Error::new(
        ErrorKind::Busy,
        format!("{holder} is writing to {place}, and lets no other in: {cause}"),
    ))
}

fn rival() -> Error {
    Error::new(ErrorKind::Busy, "another writer is claiming the database")
}

fn writers_folder(shard: &Shard, disk: &DiskFolder, epoch: Epoch) -> WritersFolder {
    WritersFolder { disk: disk.clone(), dir: shard.folder.writers_dir(), epoch }
}

/// Becomes a writer beside those that are there. The caller has the shared lock.
fn join_epoch(shard: &Shard, follower: &mut Follower, disk: &DiskFolder) -> Result<WriterState> {
    let claim =
        Claim { epoch: Epoch(shard.folder.newest_manifest()?.epoch), writer: Uuid::new_v4() };
    let writers = writers_folder(shard, disk, claim.epoch);
    // Without a live writer, the shared page may be left over from before a power cut.
    if !writers.has_live_writer()? {
        return Err(rival());
    }
    let sharing = Sharing::join(writers)?;
    let LogTail { reader, replay } = follower.catch_up(shard, Pinning::Unpinned)?;
    let manifest = Manifest::clone(&replay.manifest);
    if manifest.number > sharing.manifest.get() {
        disk.sync_dir(&shard.folder.manifests.dir)?;
    }
    let place = (replay.logged_version(), shard.tuning().segment_bytes());
    let log = Log::join(disk, reader, claim, place, sharing.log.clone())?;
    // A follower's sync proves nothing if another had failed before it.
    log.sync_all()?;
    let tenure = Tenure::since(disk.clock.instant());
    Ok(WriterState::new(shard, (claim, tenure), (log, sharing), replay, manifest))
}

/// Becomes the first writer of a new epoch.
fn begin_epoch(shard: &Shard, follower: &mut Follower) -> Result<WriterState> {
    let tail = follower.catch_up(shard, Pinning::Unpinned)?;
    let before = &tail.replay.manifest;
    let claim = Claim { epoch: Epoch(before.epoch + 1), writer: Uuid::new_v4() };
    // A writer that did not close may only be paused, so its next slots must stay taken.
    let permanent = !before.closed && shard.folder.store.is_object_store();
    let mut manifest = Manifest {
        number: before.number + 1,
        epoch: claim.epoch.0,
        writer: claim.writer.as_bytes().to_vec(),
        closed: false,
        ..Manifest::clone(before)
    };
    if permanent {
        manifest.permanent_manifests.push(manifest.number);
    }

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
    let sharing = match shard.folder.store.shared_disk() {
        Some(disk) => {
            let writers = writers_folder(shard, disk, claim.epoch);
            writers.clear()?;
            shard.folder.store.create_dir(&writers.dir)?;
            Sharing::join(writers)?
        }
        None => Sharing::alone()?,
    };
    let segment_bytes = shard.tuning().segment_bytes();
    let log =
        Log::resume(reader, claim, replay.logged_version(), segment_bytes, sharing.log.clone())?;
    Ok(WriterState::new(shard, (claim, tenure), (log, sharing), replay, manifest))
}

impl WriterState {
    fn new(
        shard: &Shard,
        (claim, tenure): (Claim, Tenure),
        (log, sharing): (Log, Sharing),
        replay: &Replay,
        manifest: Manifest,
    ) -> Self {
        sharing.manifest.raise(manifest.number);
        Self {
            claim,
            claimed_at: replay.version(),
            log,
            head: Mutex::new(Head::new(replay)),
            chain: Mutex::new(ManifestChain::new(&shard.folder.files, manifest)),
            sharing,
            shown: AtomicU64::new(replay.version().0),
            duties: Default::default(),
            views_due: AtomicBool::new(false),
            stalled: AtomicBool::new(false),
            is_coordinating: AtomicBool::new(false),
            unsettled: Unsettled::default(),
            tenure,
            lock: Mutex::new(None),
        }
    }
}
