//! Which versions of other shards go with each version of this one.
//!
//! A commit over several shards *links* them. A reader that has it in one shard must have it in all
//! that it reads, so it asks each shard what it requires of the others.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::Mutex;
use uuid::Uuid;

use crate::catalog::{StorageId, Version};
use crate::proto::Participant;

/// About this many links are remembered individually. Of older ones, the last to each shard stands
/// for all.
const MOST_LINKS: usize = 1 << 12;

/// Commits add to it in place, as they do to a memtable.
#[derive(Default)]
pub(crate) struct Links(Mutex<Partners>);

#[derive(Default)]
struct Partners {
    all: BTreeMap<Uuid, Partner>,
    /// The number of links, not counting the first of each partner.
    count: usize,
}

struct Partner {
    storage: StorageId,
    /// A version of this shard, and the partner's that goes with it. Both rise. The first may stand
    /// for forgotten ones, and then has version 0 for this shard's.
    links: VecDeque<(Version, Version)>,
}

impl Partner {
    fn required_at(&self, version: Version) -> Option<Version> {
        let count = self.links.partition_point(|(own, _)| *own <= version);
        Some(self.links[count.checked_sub(1)?].1)
    }
}

impl Links {
    /// The links that a manifest lists.
    pub fn decode(stored: &[Participant]) -> Self {
        let links = Self::default();
        links.add(Version(0), stored);
        links
    }

    /// What `version` requires of each shard.
    pub fn at(&self, version: Version) -> Vec<Participant> {
        let required = |(id, partner): (&Uuid, &Partner)| {
            let (shard, version) = (id.as_bytes().to_vec(), partner.required_at(version)?.0);
            Some(Participant { shard, storage: partner.storage.0, version, is_read: false })
        };
        self.0.lock().all.iter().filter_map(required).collect()
    }

    pub fn add(&self, version: Version, others: &[Participant]) {
        let Partners { all, count } = &mut *self.0.lock();
        for other in others {
            let new = || Partner { storage: StorageId(other.storage), links: VecDeque::new() };
            let links = &mut all.entry(other.id()).or_insert_with(new).links;
            if links.back().is_none_or(|(own, theirs)| *own < version && theirs.0 < other.version) {
                *count += usize::from(!links.is_empty());
                links.push_back((version, Version(other.version)));
            }
        }
        if *count > MOST_LINKS {
            for Partner { links, .. } in all.values_mut().filter(|partner| partner.links.len() > 1)
            {
                *count -= links.drain(..links.len() / 2).count();
                links[0].0 = Version(0);
            }
        }
    }

    /// Calls `visit` with each shard that `version` requires something of, its table, and that
    /// version of it. Where links were forgotten, it is one that is surely late enough.
    pub fn visit(&self, version: Version, mut visit: impl FnMut(Uuid, StorageId, Version)) {
        for (id, partner) in &self.0.lock().all {
            if let Some(required) = partner.required_at(version) {
                visit(*id, partner.storage, required);
            }
        }
    }

    /// The latest version through `version` that requires no more of any shard than `available`
    /// gives for it. `None` if that is no longer known.
    pub fn latest_within(
        &self,
        mut version: Version,
        available: &dyn Fn(Uuid) -> Option<Version>,
    ) -> Option<Version> {
        for (id, Partner { links, .. }) in &self.0.lock().all {
            let Some(available) = available(*id) else { continue };
            if let Some((own, _)) = links.get(links.partition_point(|(_, at)| *at <= available)) {
                version = version.min(Version(own.0.checked_sub(1)?));
            }
        }
        Some(version)
    }
}
