//! Which processes write a shard on a disk, and what each keeps from the others' clean-up.
//!
//! ```text
//! writers/<epoch>.state                the shared page
//! writers/<epoch>-<page>.counters      pages of sequences' values and generated keys
//! writers/<epoch>-<writer>.pin         locked for as long as that writer lives; holds its WriterPin
//! ```
//!
//! An epoch lasts from the first writer's claim until the last one has gone. None of these files is
//! synced, and the first writer of the next epoch deletes them.

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::manifest::{checked, with_checksum};
use crate::proto::WriterPin;
use crate::store::{DiskFolder, LockMode, OpenFile, OpenMode, SharedPage, Word};
use crate::wal::Epoch;

/// Tells apart the writers of one epoch. It counts from 1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WriterId(pub u32);

/// The files of one epoch's writers.
#[derive(Clone)]
pub(crate) struct WritersFolder {
    pub disk: DiskFolder,
    pub dir: String,
    pub epoch: Epoch,
}

impl WritersFolder {
    pub(super) fn state(&self) -> Result<SharedPage> {
        self.disk.share(&format!("{}/{}.state", self.dir, self.epoch.0))
    }

    pub fn counters(&self, page: u64) -> Result<SharedPage> {
        self.disk.share(&format!("{}/{}-{page}.counters", self.dir, self.epoch.0))
    }

    fn pin_path(&self, writer: WriterId) -> String {
        format!("{}/{}-{}.pin", self.dir, self.epoch.0, writer.0)
    }

    /// The writers that have a pin, alive or not.
    fn listed(&self) -> Result<Vec<WriterId>> {
        let prefix = format!("{}-", self.epoch.0);
        let writer = |name: &String| name.strip_prefix(&prefix)?.strip_suffix(".pin")?.parse().ok();
        Ok(self.disk.list(&self.dir)?.iter().filter_map(writer).map(WriterId).collect())
    }

    /// The writer's pin, if it is alive. A dead one's is deleted.
    fn open_if_alive(&self, writer: WriterId) -> Result<Option<OpenFile>> {
        let path = self.pin_path(writer);
        match self.disk.open(&path, OpenMode::Read)? {
            Some(file) if file.try_lock(LockMode::Shared)? => {
                self.disk.delete(&path).map(|()| None)
            }
            other => Ok(other),
        }
    }

    pub fn has_live_writer(&self) -> Result<bool> {
        for writer in self.listed()? {
            if self.open_if_alive(writer)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Deletes the files of every epoch. No process may be writing the shard.
    pub fn clear(&self) -> Result<()> {
        let names = self.disk.list(&self.dir)?;
        names.iter().try_for_each(|name| self.disk.delete(&format!("{}/{name}", self.dir)))
    }
}

/// One writer's place among the others.
pub(crate) struct Peers {
    pub folder: WritersFolder,
    pub(super) own: WriterId,
    /// Its locked pin, with what was last written there. `None` once it has left.
    pin: Mutex<Option<(OpenFile, Option<WriterPin>)>>,
}

impl Peers {
    /// Its pin starts empty, which keeps everything. `joined` counts the writers of the epoch.
    pub(super) fn join(folder: WritersFolder, joined: &Word) -> Result<Self> {
        loop {
            let own = u32::try_from(joined.increment() + 1).map(WriterId);
            let own =
                own.map_err(|_| Error::limit("too many writers have joined; close them all"))?;
            let path = folder.pin_path(own);
            let file = folder.disk.require(&path, OpenMode::Create)?;
            // Before it is locked, another process may take it for a dead writer's.
            if file.try_lock(LockMode::Exclusive)?
                && folder.disk.open(&path, OpenMode::Read)?.is_some()
            {
                return Ok(Self { folder, own, pin: Mutex::new(Some((file, None))) });
            }
        }
    }

    /// If somebody has deleted the folder, every writer would take the others for dead.
    fn require_own_pin(&self) -> Result<()> {
        self.folder.disk.require(&self.folder.pin_path(self.own), OpenMode::Read).map(drop)
    }

    pub(super) fn is_alive(&self, writer: WriterId) -> Result<bool> {
        let is_alive = self.folder.open_if_alive(writer)?.is_some();
        if is_alive { Ok(true) } else { self.require_own_pin().map(|()| false) }
    }

    /// The pins of the other writers that are alive.
    pub fn pins(&self) -> Result<Vec<WriterPin>> {
        let mut pins = Vec::new();
        for writer in self.folder.listed()?.into_iter().filter(|&writer| writer != self.own) {
            if let Some(file) = self.folder.open_if_alive(writer)? {
                // One that is empty or half written counts as the default, which keeps everything.
                pins.push(checked(&file.read(0, file.size()? as usize)?).unwrap_or_default());
            }
        }
        self.require_own_pin().map(|()| pins)
    }

    pub fn set_pin(&self, pin: WriterPin) -> Result<()> {
        if let Some((file, written)) = &mut *self.pin.lock()
            && written.as_ref() != Some(&pin)
        {
            let bytes = with_checksum(&pin);
            *written = None;
            file.write(&bytes, 0)?;
            file.truncate(bytes.len() as u64)?;
            *written = Some(pin);
        }
        Ok(())
    }

    pub(super) fn leave(&self) -> Result<()> {
        self.pin.lock().take();
        self.folder.disk.delete(&self.folder.pin_path(self.own))
    }
}
