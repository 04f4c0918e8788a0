//! Choosing versions of several shards that split no commit.
//!
//! Shards are read one after another, so a commit over several may be in some of the versions and
//! not in others. Each shard's [`Links`] show that, and the shard then steps back to before that
//! commit. That can strand a commit that it had with a third shard, so it is repeated until all agree.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;

use crate::catalog::Version;
use crate::shard::Links;

pub(crate) struct Candidate {
    pub links: Arc<Links>,
    pub version: Version,
    /// Whether rows have been read at this version, so that it must stay.
    pub is_fixed: bool,
}

/// Lowers the versions as little as possible. Says whether they now agree.
pub(crate) fn agree(shards: &mut BTreeMap<Uuid, Candidate>) -> bool {
    let ids: Vec<_> = shards.keys().copied().collect();
    loop {
        let mut has_moved = false;
        for id in &ids {
            let own = &shards[id];
            // Two shards that are both fixed are known to agree already.
            let available = |other: Uuid| {
                let shard = shards.get(&other).filter(|_| other != *id)?;
                Some(shard.version).filter(|_| !(own.is_fixed && shard.is_fixed))
            };
            match own.links.latest_within(own.version, &available) {
                Some(version) if version == own.version => {}
                Some(version) if !own.is_fixed => {
                    shards.entry(*id).and_modify(|own| own.version = version);
                    has_moved = true;
                }
                _ => return false,
            }
        }
        if !has_moved {
            return true;
        }
    }
}
