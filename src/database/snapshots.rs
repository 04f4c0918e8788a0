//! Named snapshots of all shards at one moment.
//!
//! Each member keeps an image under a name of its own, the *part*. The home shard's image, which has
//! the user's name and lists the members, is made last and dropped first. So a snapshot exists whole
//! or not at all, and `VACUUM` drops the parts that a crash has left.

use std::collections::BTreeSet;
use std::sync::Arc;

use uuid::Uuid;

use super::DatabaseHandle;
use crate::catalog::{StorageId, Version};
use crate::error::{Error, Result};
use crate::proto::{Image, Manifest, Participant};
use crate::shard::{Gate, HeldFor, Maintenance, RetainedHistory, Shard, history};

/// Creating a snapshot starts again if a new shard appears while it takes the gates.
const MAX_ATTEMPTS: usize = 16;

impl DatabaseHandle {
    /// Reads the home shard's newest manifest without claiming it, so that a statement about named
    /// snapshots that turns out to change nothing leaves another writer alone.
    pub fn newest_manifest(&self) -> Result<Arc<Manifest>> {
        self.home.check_writable()?;
        self.home.confirm_tenure()?;
        self.home.expire()?;
        Ok(RetainedHistory::pin(&self.home, Version(0))?.manifest)
    }

    /// The members of all tables, in the order of their gates.
    fn all_members(&self) -> Result<Vec<Arc<Shard>>> {
        let (catalog, mut members) = (self.home.snapshot()?.state.catalog.clone(), Vec::new());
        for table in catalog.tables().filter(|table| table.sharding.is_some()) {
            members.extend(self.members_of(table, &[])?);
        }
        members.sort_by_key(|member| member.id());
        Ok(members)
    }

    pub fn create_snapshot(&self, name: &str) -> Result<()> {
        let named = Image { name: name.into(), ..Image::default() };
        self.home.claim()?;
        for _ in 0..MAX_ATTEMPTS {
            let members = self.all_members()?;
            if members.is_empty() && self.home.last_catalog().tables().all(|t| t.sharding.is_none())
            {
                return history::create_named_snapshot(&self.home, named);
            }
            // Most rows are flushed before the writers are made to wait.
            let all: Vec<_> =
                [self.home.clone()].into_iter().chain(members.iter().cloned()).collect();
            self.store().for_each(&all, |shard| Maintenance::of(shard)?.flush(None))?;
            let gates = all.iter().map(|shard| shard.gate(HeldFor::Statement));
            let gates = gates.collect::<Result<Vec<_>>>()?;
            let is_complete = self.all_members()?.len() == members.len();
            let created =
                is_complete.then(|| self.create_parts(&members, &gates[1..], named.clone()));
            let opened = gates.into_iter().try_for_each(Gate::open);
            match created {
                Some(created) => return created.and(opened),
                None => opened?,
            }
        }
        Err(Error::conflict("shards keep being made; try CREATE SNAPSHOT again"))
    }

    fn create_parts(&self, members: &[Arc<Shard>], gates: &[Gate], named: Image) -> Result<()> {
        let part = Uuid::new_v4().to_string();
        let own = Image { name: part.clone(), ..Image::default() };
        self.store()
            .for_each(members, |member| history::create_named_snapshot(member, own.clone()))?;
        let versions = members.iter().zip(gates);
        let members =
            versions.map(|(member, gate)| member.folder.participant(gate.snapshot().version, true));
        history::create_named_snapshot(
            &self.home,
            Image { members: members.collect(), part, ..named },
        )
    }

    pub fn drop_snapshot(&self, image: &Image) -> Result<()> {
        history::drop_named_snapshot(&self.home, &image.name)?;
        let drop_part = |member: &Participant| match self.open_member(member.id()) {
            Some(open) => history::drop_named_snapshot(&open, &image.part),
            None => {
                let shard = self.member_by_id(StorageId(member.storage), member.id());
                let dropped = history::drop_named_snapshot(&shard, &image.part);
                shard.close().and(dropped)
            }
        };
        self.store().for_each(&image.members, drop_part).map(drop)
    }

    pub(super) fn members_in_snapshots(&self) -> Result<BTreeSet<Uuid>> {
        let manifest = self.newest_manifest()?;
        Ok(manifest.snapshots.iter().flat_map(|image| &image.members).map(|m| m.id()).collect())
    }

    /// Drops the parts in `member` that no snapshot has.
    pub fn drop_stray_parts(&self, member: &Arc<Shard>) -> Result<()> {
        let parts = RetainedHistory::pin(member, Version(0))?.manifest.snapshots.clone();
        if parts.is_empty() {
            return Ok(());
        }
        // A snapshot that is being made holds the gate until the home shard has it.
        member.gate(HeldFor::Statement)?.open()?;
        let home = self.newest_manifest()?;
        let mut strays =
            parts.iter().filter(|own| home.snapshots.iter().all(|s| s.part != own.name));
        strays.try_for_each(|own| history::drop_named_snapshot(member, &own.name))
    }
}
