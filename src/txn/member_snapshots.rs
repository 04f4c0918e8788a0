//! The snapshots that a transaction has of member shards.
//!
//! It takes those that a read needs when it first needs them, and keeps them. They are made to
//! [agree](crate::database::agree) with each other, with those that it has already and with the
//! home shard's, so it never sees part of a commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

use crate::catalog::key::KeyKind;
use crate::catalog::{ObjectId, Table, Version};
use crate::database::{Candidate, DatabaseHandle, agree, allowed_by};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::proto::Image;
use crate::shard::{Gate, GenerationWatch, Moment, Shard, Snapshot, history};
use crate::table::Condition;
use crate::value::FieldId;

/// An attempt fails only if a shard is flushed just after a commit that must be left out.
const MAX_ATTEMPTS: usize = 4;

/// After so many listings, all of a table's shards are taken.
const MAX_LISTINGS: usize = 64;

/// A transaction shares this with its readers, so that all see the same snapshot of each member.
pub(super) struct MemberSnapshots {
    pub database: Arc<DatabaseHandle>,
    pub purpose: Purpose,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    members: BTreeMap<Uuid, MemberSnapshot>,
    listings: Vec<Listing>,
    /// The tables on whose every row a change of definition relies.
    relied_on: Vec<ObjectId>,
}

/// The transaction has taken every shard of `table` that could meet `conditions`.
struct Listing {
    table: Table,
    conditions: Vec<(FieldId, Condition)>,
}

impl Seen {
    /// Whether `shard` has appeared since a listing that would have given it.
    fn has_missed(&self, shard: &Arc<Shard>) -> bool {
        let covers = |Listing { table, conditions }: &Listing| {
            shard.folder.membership.as_ref().is_some_and(|own| own.storage == table.storage)
                && !allowed_by(table, vec![shard.clone()], conditions).is_empty()
        };
        !self.members.contains_key(&shard.id()) && self.listings.iter().any(covers)
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum Purpose {
    Any,
    /// The transaction is about to write, so a follower must refresh before it gives a snapshot.
    Writing,
    /// It reads the past. Members can be read only at a named snapshot, whose image this holds.
    Past(Option<Box<Image>>),
}

#[derive(Clone)]
pub(super) struct MemberSnapshot {
    pub shard: Arc<Shard>,
    pub snapshot: Snapshot,
    /// Without it any later commit is a conflict. There is none while the shard's gate is held.
    pub watch: Option<Arc<GenerationWatch>>,
}

impl MemberSnapshot {
    fn before_any_commit(self) -> Self {
        if self.snapshot.version == Version(0) {
            return self;
        }
        Self { snapshot: Snapshot::unpinned(Arc::default(), Version(0)), watch: None, ..self }
    }
}

fn candidate(snapshot: &Snapshot, is_fixed: bool) -> Candidate {
    Candidate { links: snapshot.state.links.clone(), version: snapshot.version, is_fixed }
}

impl MemberSnapshots {
    pub fn new(database: &Arc<DatabaseHandle>, purpose: Purpose) -> Self {
        Self { database: database.clone(), purpose, seen: Mutex::default() }
    }

    /// For a statement that holds the gate of `shard` from before it takes any other snapshot.
    pub fn add_gated(&self, shard: &Arc<Shard>, gate: &Gate) {
        let seen = MemberSnapshot { shard: shard.clone(), snapshot: gate.snapshot(), watch: None };
        self.seen.lock().members.insert(shard.id(), seen);
    }

    pub fn all(&self) -> Vec<MemberSnapshot> {
        self.seen.lock().members.values().cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        let seen = self.seen.lock();
        seen.members.is_empty() && seen.listings.is_empty()
    }

    /// Notes that a change of definition relies on every row of `table`.
    pub fn rely_on(&self, table: &Table) {
        self.seen.lock().relied_on.push(table.id);
    }

    pub fn is_relied_on(&self, table: ObjectId) -> bool {
        self.seen.lock().relied_on.contains(&table)
    }

    /// The tables in which a new shard could hold rows that were asked for.
    pub fn listed_tables(&self) -> BTreeSet<ObjectId> {
        self.seen.lock().listings.iter().map(|listing| listing.table.id).collect()
    }

    /// The shards of `table` that one of its listings would now give, and that it has not seen.
    pub fn missed_shards(&self, table: &Table) -> Result<Vec<Arc<Shard>>> {
        let mut members = self.database.members_of(table, &[])?;
        let seen = self.seen.lock();
        members.retain(|member| seen.has_missed(member));
        Ok(members)
    }

    /// Counts as read each missed shard that has no commit yet, since reading it would have given nothing.
    pub fn add_empty_shards(&self, table: &Table) -> Result<()> {
        for shard in self.missed_shards(table)? {
            let own = snapshot_of(&shard)?;
            if own.snapshot.version == Version(0) {
                self.seen.lock().members.insert(shard.id(), own);
            }
        }
        Ok(())
    }

    /// The members of `table` that may hold rows that meet `conditions`. `home` is the transaction's
    /// snapshot of the home shard.
    pub fn of_table(
        &self,
        home: &Snapshot,
        table: &Table,
        conditions: &[(FieldId, Condition)],
    ) -> Result<Vec<MemberSnapshot>> {
        let mut shards = self.database.members_of(table, conditions)?;
        if let Purpose::Past(image) = &self.purpose {
            return self.at_named_snapshot(table, image.as_deref(), &shards);
        }
        if DatabaseHandle::only_shard(table, conditions).is_some() {
            return self.of(home, &shards);
        }
        if !conditions.is_empty() && self.seen.lock().listings.len() >= MAX_LISTINGS {
            self.of_table(home, table, &[])?;
        }
        loop {
            let members = self.of(home, &shards)?;
            // A commit that one of them has may have made a shard since they were listed.
            let mut may_lack_one = false;
            for snapshot in self.all().iter().map(|member| &member.snapshot).chain([home]) {
                snapshot.state.links.visit(snapshot.version, |id, storage, _| {
                    may_lack_one |=
                        storage == table.storage && self.database.open_member(id).is_none();
                });
            }
            let again = match may_lack_one {
                true => self.database.members_of(table, conditions)?,
                false => self.database.known_members_of(table, conditions),
            };
            if again.iter().all(|shard| shards.iter().any(|known| Arc::ptr_eq(known, shard))) {
                self.note_listing(table, conditions);
                return Ok(members);
            }
            shards.extend(again);
            shards.sort_by_cached_key(|shard| KeyKind::Primary.encode(shard.shard_values()));
            shards.dedup_by_key(|shard| shard.id());
        }
    }

    fn note_listing(&self, table: &Table, conditions: &[(FieldId, Condition)]) {
        let listings = &mut self.seen.lock().listings;
        let is_for_shards = |id: FieldId| table.shard_fields().any(|(by, _)| by.field == id.0);
        let conditions = conditions.iter().filter(|(id, _)| is_for_shards(*id)).cloned().collect();
        let is_whole =
            |own: &Listing| own.table.storage == table.storage && own.conditions.is_empty();
        if !listings.iter().any(is_whole) {
            listings.push(Listing { table: table.clone(), conditions });
        }
    }

    /// Each of `shards` as it was at the named snapshot `image`.
    fn at_named_snapshot(
        &self,
        table: &Table,
        image: Option<&Image>,
        shards: &[Arc<Shard>],
    ) -> Result<Vec<MemberSnapshot>> {
        let Some(image) = image else {
            return table
                .require_unsharded("AT a version or a time, only AT a snapshot")
                .map(|()| Vec::new());
        };
        let mut shards = shards.to_vec();
        shards.retain(|shard| image.members.iter().any(|member| member.id() == shard.id()));
        let part = Moment::NamedSnapshot(image.part.clone());
        let read = |shard: &Arc<Shard>| {
            let snapshot = history::read_past(shard, &shard.snapshot()?, &part, &interrupt::check)?;
            Ok(MemberSnapshot { shard: shard.clone(), snapshot, watch: None })
        };
        let parts = self.database.store().for_each(&shards, read)?;
        self.seen.lock().members.extend(parts.iter().map(|own| (own.shard.id(), own.clone())));
        Ok(parts)
    }

    /// The snapshot of each of `shards`. Those that the transaction has not seen yet are taken now.
    pub fn of(&self, home: &Snapshot, shards: &[Arc<Shard>]) -> Result<Vec<MemberSnapshot>> {
        let mut seen = self.seen.lock();
        // A shard that an earlier read did not find must stay empty for all later ones.
        for shard in shards {
            if seen.has_missed(shard) {
                seen.members.insert(shard.id(), snapshot_of(shard)?.before_any_commit());
            }
        }
        let seen = &mut seen.members;
        let new: Vec<_> = shards.iter().filter(|shard| !seen.contains_key(&shard.id())).collect();
        let mut attempts = 0..MAX_ATTEMPTS;
        while !new.is_empty() {
            let Some(attempt) = attempts.next() else {
                self.database.home.expire()?;
                return Err(Error::conflict(
                    "a shard has changed too much to be read as of this transaction's other reads; \
                     try again, or use BEGIN READ ONLY, which takes all shards at once",
                ));
            };
            let mut fresh = self.for_each(&new, |shard| {
                if self.purpose == Purpose::Writing || attempt > 0 {
                    shard.expire()?;
                }
                snapshot_of(shard)
            })?;
            let fixed = || seen.values().map(|member| &member.snapshot).chain([home]);
            self.catch_up(&mut fresh, fixed())?;
            let ids = seen.keys().copied().chain([self.database.home.id()]);
            let mut all: BTreeMap<_, _> =
                ids.zip(fixed().map(|own| candidate(own, true))).collect();
            all.extend(fresh.iter().map(|own| (own.shard.id(), candidate(&own.snapshot, false))));
            if !agree(&mut all) {
                continue;
            }
            let agreed = |mut own: MemberSnapshot| {
                let version = all[&own.shard.id()].version;
                if version == Version(0) {
                    own = own.before_any_commit();
                } else if version < own.snapshot.version {
                    own.snapshot = own.snapshot.earlier(version, own.watch.as_deref())?;
                }
                Some((own.shard.id(), own))
            };
            if let Some(agreed) = fresh.into_iter().map(agreed).collect::<Option<Vec<_>>>() {
                seen.extend(agreed);
                break;
            }
        }
        Ok(shards.iter().map(|shard| seen[&shard.id()].clone()).collect())
    }

    /// Takes again each of the `fresh` snapshots that lacks a commit which another shard has.
    fn catch_up<'a>(
        &self,
        fresh: &mut [MemberSnapshot],
        fixed: impl Iterator<Item = &'a Snapshot>,
    ) -> Result<()> {
        let mut required: BTreeMap<_, _> =
            fresh.iter().map(|own| (own.shard.id(), Version(0))).collect();
        let mut note = |snapshot: &Snapshot| {
            snapshot.state.links.visit(snapshot.version, |id, _, version| {
                required.entry(id).and_modify(|most| *most = version.max(*most));
            });
        };
        fixed.for_each(&mut note);
        fresh.iter().for_each(|own| note(&own.snapshot));
        let mut behind: Vec<_> = fresh
            .iter_mut()
            .filter(|own| own.snapshot.version < required[&own.shard.id()])
            .collect();
        let shards: Vec<_> = behind.iter().map(|own| own.shard.clone()).collect();
        let again = self.for_each(&shards.iter().collect::<Vec<_>>(), |shard| {
            shard.look_for_decisions().and_then(|()| snapshot_of(shard))
        })?;
        behind.iter_mut().zip(again).for_each(|(own, again)| **own = again);
        Ok(())
    }

    /// Runs `take` for each shard. It uses threads only if that may wait for an object store.
    fn for_each(
        &self,
        shards: &[&Arc<Shard>],
        take: impl Fn(&Arc<Shard>) -> Result<MemberSnapshot> + Sync,
    ) -> Result<Vec<MemberSnapshot>> {
        let store = self.database.store();
        match store.is_object_store() && shards.iter().any(|shard| !shard.is_writer()) {
            true => store.for_each(shards, |shard| take(shard)),
            false => shards.iter().map(|shard| take(shard)).collect(),
        }
    }
}

fn snapshot_of(shard: &Arc<Shard>) -> Result<MemberSnapshot> {
    let (snapshot, watch) = shard.watched_snapshot()?;
    Ok(MemberSnapshot { shard: shard.clone(), snapshot, watch: Some(watch) })
}
