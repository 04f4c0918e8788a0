//! `FLUSH`, `COMPACT`, `VACUUM` and snapshots, over the shards that each covers.

use std::sync::Arc;

use sqlparser::ast::ObjectName;

use super::parse::{Upkeep, at};
use super::session::{Call, Session};
use crate::catalog::{StorageId, Table};
use crate::shard::Shard;
use crate::{Error, Result};

pub(super) fn run(session: &Session, upkeep: &Upkeep, call: Call<'_>) -> Result<()> {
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
    let (home, interrupt) = (&session.instance.shard, &|| call.interrupter.check());
    let has_snapshot = |name: &str| {
        home.claim()?;
        Ok::<_, Error>(home.retained(Default::default())?.manifest.snapshot(name).is_ok())
    };
    match upkeep {
        // Flushing another writer's shard would take it from that writer, for no gain.
        Upkeep::Flush(table) => each_shard(session, table.as_ref(), false, call, &|shard, only| {
            shard.flush(only, interrupt)
        }),
        Upkeep::Compact(table) => {
            each_shard(session, table.as_ref(), true, call, &|shard, only| {
                shard.compact(only, interrupt)
            })
        }
        Upkeep::Vacuum => {
            each_shard(session, None, true, call, &|shard, _| shard.vacuum(interrupt))?;
            home.remove_dead_members(interrupt)
        }
        Upkeep::CreateSnapshot { name, if_not_exists: true } if has_snapshot(&name.value)? => {
            Ok(())
        }
        Upkeep::CreateSnapshot { name, .. } => {
            home.create_snapshot(&name.value, interrupt).map_err(at(name))
        }
        Upkeep::DropSnapshot { name, if_exists: true } if !has_snapshot(&name.value)? => Ok(()),
        Upkeep::DropSnapshot { name, .. } => home.drop_snapshot(&name.value).map_err(at(name)),
    }
}

/// Waits until a new index has its parts, in the shards that this process writes.
///
/// The index is committed and gives right answers without them, so the statement cannot fail now.
/// What is left falls to the background job, which reports its own errors.
pub(super) fn finish_index(session: &Session, table: &ObjectName, call: Call<'_>) {
    let finish =
        |shard: &Arc<Shard>, only| shard.finish_indexes(only, &|| call.interrupter.check());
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
    home.expire();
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
        for member in
            home.members_of(table, &[])?.iter().filter(|member| takes_over || member.is_writer())
        {
            member.take_table(Some(table), version)?;
            work(member, None)?;
        }
    }
    Ok(())
}
