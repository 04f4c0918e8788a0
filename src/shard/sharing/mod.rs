//! How the processes that write one shard on a disk work together, with no server.
//!
//! Each keeps its own memtables, and follows the log and the manifests that the others add to. They
//! meet in a page of shared memory, and in the folder `writers/`:
//!
//! ```text
//! turn      who may commit now, and who is next
//! leases    who flushes, who merges, and who builds indexes
//! peers     who is alive, and which files each one needs
//! ```
//!
//! Only the holder of the turn can hold up another process. On an object store and in memory there is
//! one writer, whose threads use the same code on a private page.

mod lease;
mod peers;
mod turn;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use lease::Duty;
pub(crate) use peers::WritersFolder;
pub(crate) use turn::{HeldFor, HeldTurn};

use self::lease::{Lease, Leases};
use self::peers::{Peers, WriterId};
use self::turn::{Turn, Wait};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{Clock, SharedPage, Word};
use crate::wal::SharedLog;

/// Names the order of the words in the page. Releases that differ in it cannot write together.
const LAYOUT: u64 = 2;

pub(crate) struct Sharing {
    /// `None` where there can be no other writer.
    pub peers: Option<Peers>,
    /// The last commit that any process may show.
    pub visible: Word,
    /// The last commit that may not be shown before it is durable.
    pub must_sync_through: Word,
    /// The newest manifest whose name is known to be durable.
    pub manifest: Word,
    /// The next object or storage id, and the last number of a file.
    pub next_id: Word,
    pub last_file: Word,
    pub log: SharedLog,
    /// How many writers have joined, those that have left included.
    joined: Word,
    leases: Leases,
    turn: Arc<Turn>,
}

impl Sharing {
    /// For the only writer.
    pub fn alone() -> Result<Self> {
        Self::new(SharedPage::private(), None)
    }

    /// Makes this handle one of the writers in `folder`.
    pub fn join(folder: WritersFolder) -> Result<Self> {
        Self::new(folder.state()?, Some(folder))
    }

    fn new(page: SharedPage, folder: Option<WritersFolder>) -> Result<Self> {
        let page = &mut page.layout();
        let (layout, joined) = (page.word(), page.word());
        if !layout.replace(0, LAYOUT) && layout.get() != LAYOUT {
            let problem = "another release of Silt is writing to the database; close that first";
            return Err(Error::new(ErrorKind::Busy, problem));
        }
        let peers = folder.map(|folder| Peers::join(folder, &joined)).transpose()?;
        let own = peers.as_ref().map_or(WriterId(1), |peers| peers.own);
        Ok(Self {
            peers,
            visible: page.word(),
            must_sync_through: page.word(),
            manifest: page.word(),
            next_id: page.word(),
            last_file: page.word(),
            log: SharedLog::new(page),
            joined,
            leases: Leases::new(page, own),
            turn: Arc::new(Turn::new(page, own)),
        })
    }

    /// Whether any other process has written the shard since the first of the present ones began.
    pub fn has_had_peers(&self) -> bool {
        self.joined.get() > 1
    }

    fn is_alive(&self, writer: WriterId) -> Result<bool> {
        self.peers.as_ref().map_or(Ok(true), |peers| peers.is_alive(writer))
    }

    /// The turn, if it is free and nobody waits for it.
    pub fn try_take_turn(&self, held_for: HeldFor) -> Option<HeldTurn> {
        self.turn.try_take(held_for)
    }

    /// Waits for the turn, in order of arrival.
    pub fn wait_for_turn(
        &self,
        held_for: HeldFor,
        timeout: Duration,
        clock: &dyn Clock,
    ) -> Result<HeldTurn> {
        self.turn
            .take(held_for, &Wait { timeout, clock, is_alive: &|writer| self.is_alive(writer) })
    }

    /// The lease on `duty`, unless a process that is running has it.
    pub fn try_lease(&self, duty: Duty, clock: &dyn Clock) -> Result<Option<Lease<'_>>> {
        self.leases.try_take(duty, clock, &|writer| self.is_alive(writer))
    }

    pub fn renew_leases(&self, clock: &dyn Clock) {
        self.leases.renew(clock);
    }

    /// Lets the others take the turn, the leases and the files of this process, which is closing.
    pub fn leave(&self) -> Result<()> {
        self.peers.as_ref().map_or(Ok(()), Peers::leave)
    }
}
