//! `FLUSH`, `COMPACT`, `VACUUM` and snapshots, over the shards that each covers.

use std::sync::Arc;

use sqlparser::ast::ObjectName;

use super::context::{Call, ConnectionState, Context, Intent};
use crate::catalog::{StorageId, Table, Version};
use crate::database::adopt_table;
use crate::error::Result;
use crate::shard::{Maintenance, Shard, Snapshot, State, snapshot_exists};
use crate::syntax::names::{at_name, qualify};
use crate::syntax::parse::{MaintenanceCommand, at};
use crate::txn::Txn;

/// What to do about a member shard that this process does not write.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OthersShards {
    Claim,
    Skip,
}

/// The statement's keywords, for messages.
pub(crate) fn keywords(maintenance: &MaintenanceCommand) -> &'static str {
    match maintenance {
        MaintenanceCommand::Flush(_) => "FLUSH",
        MaintenanceCommand::Compact(_) => "COMPACT",
        MaintenanceCommand::Vacuum => "VACUUM",
        MaintenanceCommand::CreateSnapshot { .. } => "CREATE SNAPSHOT",
        MaintenanceCommand::DropSnapshot { .. } => "DROP SNAPSHOT",
    }
}

/// Runs the statement. None of these is part of a transaction.
pub(crate) fn run(
    connection: &ConnectionState,
    maintenance: &MaintenanceCommand,
    call: Call<'_>,
) -> Result<()> {
    let database = &connection.instance.database;
    match maintenance {
        // Flushing another writer's shard would take it from that writer, for no gain.
        MaintenanceCommand::Flush(table) => {
            each_shard(connection, table.as_ref(), OthersShards::Skip, call, &|shard, only| {
                Maintenance::of(shard)?.flush(only)
            })
        }
        MaintenanceCommand::Compact(table) => {
            each_shard(connection, table.as_ref(), OthersShards::Claim, call, &|shard, only| {
                Maintenance::of(shard)?.compact(only)
            })
        }
        MaintenanceCommand::Vacuum => {
            each_shard(connection, None, OthersShards::Claim, call, &|shard, _| {
                if shard.id() != database.home.id() {
                    database.drop_stray_parts(shard)?;
                }
                Maintenance::of(shard)?.vacuum()
            })?;
            database.remove_dead_members()?;
            database.delete_old_decisions()
        }
        MaintenanceCommand::CreateSnapshot { name, if_not_exists } => {
            match database.newest_manifest()?.named_snapshot(&name.value) {
                Ok(_) if *if_not_exists => Ok(()),
                Ok(_) => Err(at(name)(snapshot_exists(&name.value))),
                Err(_) => database.create_snapshot(&name.value).map_err(at(name)),
            }
        }
        MaintenanceCommand::DropSnapshot { name, if_exists } => {
            match database.newest_manifest()?.named_snapshot(&name.value) {
                Ok(image) => database.drop_snapshot(image).map_err(at(name)),
                Err(_) if *if_exists => Ok(()),
                Err(error) => Err(at(name)(error)),
            }
        }
    }
}

/// Waits until a new index has its parts, in the shards that this process writes.
///
/// The index is committed and gives right answers without them, so the statement cannot fail now.
/// What is left falls to the background job, which reports its own errors.
pub(crate) fn finish_index(connection: &ConnectionState, table: &ObjectName, call: Call<'_>) {
    let finish = |shard: &Arc<Shard>, only| match shard.is_writer() {
        true => Maintenance::of(shard)?.finish_indexes(only),
        false => Ok(()),
    };
    if let Err(error) = each_shard(connection, Some(table), OthersShards::Skip, call, &finish) {
        tracing::warn!(%error, "a new index has not caught up");
    }
}

type Job<'a> = &'a dyn Fn(&Arc<Shard>, Option<StorageId>) -> Result<()>;

/// Does `job` in each shard of `table`, or of the database.
fn each_shard(
    connection: &ConnectionState,
    table: Option<&ObjectName>,
    others: OthersShards,
    call: Call<'_>,
    job: Job<'_>,
) -> Result<()> {
    let database = &connection.instance.database;
    let home = &database.home;
    home.look_for_commits()?;
    if table.is_none() {
        home.claim()?;
    }
    let cx = Context::new(connection, Txn::read_only(database)?.reader(), call, Intent::Read);
    let tables: Vec<Arc<Table>> = match table {
        Some(name) => {
            let catalog = cx.reader.catalog().combined(None, &connection.settings.search_path);
            vec![catalog.table(qualify(name)?).map_err(at_name(name))?.clone()]
        }
        None => cx.reader.catalog().tables().filter(|t| t.sharding.is_some()).cloned().collect(),
    };
    let catalog = cx.reader.snapshot.state.catalog.clone();
    let definitions = Snapshot::unpinned(
        Arc::new(State { catalog, ..State::default() }),
        cx.reader.snapshot.version,
    );
    // Its snapshot would keep the files that the job replaces from being deleted.
    drop(cx);
    match (table, &tables[..]) {
        (None, _) => job(home, None)?,
        (_, [only]) if only.sharding.is_none() => return job(home, Some(only.storage)),
        _ => {}
    }
    for table in &tables {
        let mut members = database.members_of(table, &[])?;
        members.retain(|member| others == OthersShards::Claim || member.is_writer());
        // A shard that a failed statement left without a commit stays so, and does not count
        // towards its table's limit of shards.
        let adopt_if_used = |member: &Arc<Shard>| {
            let has_any = member.snapshot()?.version > Version(0) || member.has_undecided();
            has_any.then(|| adopt_table(member, &definitions)).transpose()
        };
        let adopted = database.store().for_each(&members, adopt_if_used)?;
        let mut used = members.iter().zip(adopted).filter(|(_, adopted)| adopted.is_some());
        used.try_for_each(|(member, _)| job(member, None))?;
    }
    Ok(())
}
