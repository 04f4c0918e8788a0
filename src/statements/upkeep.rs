//! `FLUSH`, `COMPACT`, `VACUUM` and snapshots, over the shards that each covers.

use std::sync::Arc;

use sqlparser::ast::ObjectName;

use crate::catalog::{StorageId, Table, Version};
use crate::error::{Error, Result};
use crate::proto::Manifest;
use crate::session::{Call, Session};
use crate::shard::{Shard, snapshot_exists};
use crate::syntax::parse::{Upkeep, at};

pub(crate) fn run(session: &Session, upkeep: &Upkeep, call: Call<'_>) -> Result<()> {
    if session.in_transaction() {
        let name = match upkeep {
            Upkeep::Flush(_) => "FLUSH",
            Upkeep::Compact(_) => "COMPACT",
            Upkeep::Vacuum => "VACUUM",
            Upkeep::CreateSnapshot { .. } => "CREATE SNAPSHOT",
            Upkeep::DropSnapshot { .. } => "DROP SNAPSHOT",
        };
        return Err(Error::invalid(format!("{name} cannot run inside a transaction")));
    }
    let home = &session.instance.shard;
    match upkeep {
        // Flushing another writer's shard would take it from that writer, for no gain.
        Upkeep::Flush(table) => each_shard(session, table.as_ref(), false, call, &Shard::flush),
        Upkeep::Compact(table) => each_shard(session, table.as_ref(), true, call, &Shard::compact),
        Upkeep::Vacuum => {
            each_shard(session, None, true, call, &|shard, _| shard.vacuum())?;
            home.remove_dead_members()
        }
        Upkeep::CreateSnapshot { name, if_not_exists } => {
            match newest_manifest(home)?.snapshot(&name.value) {
                Ok(_) if *if_not_exists => Ok(()),
                Ok(_) => Err(at(name)(snapshot_exists(&name.value))),
                Err(_) => home.create_snapshot(&name.value).map_err(at(name)),
            }
        }
        Upkeep::DropSnapshot { name, if_exists } => {
            match newest_manifest(home)?.snapshot(&name.value) {
                Ok(_) => home.drop_snapshot(&name.value).map_err(at(name)),
                Err(_) if *if_exists => Ok(()),
                Err(error) => Err(at(name)(error)),
            }
        }
    }
}

/// For a statement about snapshots, which claims the shard only if it turns out to change them.
fn newest_manifest(home: &Arc<Shard>) -> Result<Arc<Manifest>> {
    home.check_writable()?;
    home.confirm_tenure()?;
    home.expire()?;
    Ok(home.retained(Version(0))?.manifest)
}

/// Waits until a new index has its parts, in the shards that this process writes.
///
/// The index is committed and gives right answers without them, so the statement cannot fail now.
/// What is left falls to the background job, which reports its own errors.
pub(crate) fn finish_index(session: &Session, table: &ObjectName, call: Call<'_>) {
    let finish = |shard: &Arc<Shard>, only| match shard.is_writer() {
        true => shard.finish_indexes(only),
        false => Ok(()),
    };
    if let Err(error) = each_shard(session, Some(table), false, call, &finish) {
        tracing::warn!(%error, "a new index has not caught up");
    }
}

type Work<'a> = &'a dyn Fn(&Arc<Shard>, Option<StorageId>) -> Result<()>;

/// Does `work` in each shard of `table`, or of the database. Member shards that this process does
/// not write yet are claimed if `takes_over`, and otherwise left out.
fn each_shard(
    session: &Session,
    table: Option<&ObjectName>,
    takes_over: bool,
    call: Call<'_>,
    work: Work<'_>,
) -> Result<()> {
    let home = &session.instance.shard;
    home.look_for_commits()?;
    if table.is_none() {
        home.claim()?;
    }
    let (tables, version) = session.read(call, |cx| {
        let tables: Vec<Arc<Table>> = match table {
            Some(name) => vec![cx.table(name)?.clone()],
            None => {
                cx.reader.catalog().tables().filter(|t| t.sharding.is_some()).cloned().collect()
            }
        };
        Ok((tables, cx.reader.snapshot.version))
    })?;
    match (table, &tables[..]) {
        (None, _) => work(home, None)?,
        (_, [only]) if only.sharding.is_none() => return work(home, Some(only.storage)),
        _ => {}
    }
    for table in &tables {
        for member in &home.members_of(table, &[])? {
            // One that a failed statement left empty stays so, and takes up no room in its table.
            if !(takes_over || member.is_writer()) || member.snapshot()?.version == Version(0) {
                continue;
            }
            member.take_table(Some(table), version)?;
            work(member, None)?;
        }
    }
    Ok(())
}
