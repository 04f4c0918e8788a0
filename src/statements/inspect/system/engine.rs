//! The tables of the schema `silt`.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{SystemTable, ValueRows, comments, number, objects, text};
use crate::catalog::{Index, Table, Version, ViewIndex};
use crate::error::Result;
use crate::shard::{RetainedHistory, Shard};
use crate::statements::context::Context;
use crate::statements::inspect::definitions;
use crate::statements::settings;
use crate::table::read::DeadRowFinder;
use crate::table::{DataFile, Layer, PartState, Piece};
use crate::value::Type::{BigInt, Boolean, Text, TimestampTz};
use crate::value::Value;

pub(super) const TABLES: &[SystemTable] = &[
    SystemTable {
        name: "layers",
        columns: || {
            vec![
                ("table_name", Text),
                ("kind", Text),
                ("generation", BigInt),
                ("path", Text),
                ("rows", BigInt),
                ("dead_rows", BigInt),
                ("bytes", BigInt),
                ("shard", Text),
                ("schema_name", Text),
            ]
        },
        rows: |cx, _| layers(cx),
    },
    SystemTable {
        name: "shards",
        columns: || {
            vec![
                ("shard", Text),
                ("table_name", Text),
                ("shard_values", Text),
                ("version", BigInt),
                ("is_writer", Boolean),
                ("epoch", BigInt),
            ]
        },
        rows: |cx, _| shards(cx),
    },
    SystemTable {
        name: "indexes",
        columns: || {
            vec![
                ("index_name", Text),
                ("table_name", Text),
                ("kind", Text),
                ("columns", Text),
                ("is_unique", Boolean),
                ("files", BigInt),
                ("files_indexed", BigInt),
                ("indexed_through", BigInt),
                ("files_outdated", BigInt),
                ("live_view", Text),
            ]
        },
        rows: |cx, _| indexes(cx),
    },
    SystemTable {
        name: "view_logs",
        columns: || {
            vec![
                ("view_name", Text),
                ("rows", BigInt),
                ("segments", BigInt),
                ("bytes", BigInt),
                ("objects", BigInt),
                ("unflushed_rows", BigInt),
                ("frontier", TimestampTz),
                ("schema_name", Text),
            ]
        },
        rows: |cx, _| view_logs(cx),
    },
    SystemTable {
        name: "snapshots",
        columns: || vec![("name", Text), ("version", BigInt), ("created_at", TimestampTz)],
        rows: |cx, _| snapshots(cx),
    },
    SystemTable {
        name: "settings",
        columns: || vec![("name", Text), ("value", Text)],
        rows: |cx, _| settings(cx),
    },
    SystemTable {
        name: "metrics",
        columns: || vec![("name", Text), ("value", BigInt)],
        rows: |cx, _| metrics(cx),
    },
    SystemTable {
        name: "objects",
        columns: || {
            vec![
                ("kind", Text),
                ("name", Text),
                ("table_name", Text),
                ("sql", Text),
                ("schema_name", Text),
            ]
        },
        rows: |cx, _| objects::rows(cx),
    },
    SystemTable {
        name: "comments",
        columns: || {
            vec![
                ("kind", Text),
                ("schema_name", Text),
                ("object_name", Text),
                ("part_name", Text),
                ("comment", Text),
            ]
        },
        rows: |cx, _| Ok(comments::rows(cx.reader.catalog())),
    },
];

/// One row for each memtable and file, newest first. Dead rows include tombstones.
fn layers(cx: &Context<'_>) -> Result<ValueRows> {
    let mut rows = ValueRows::new();
    for table in cx.reader.catalog().tables() {
        for stack in cx.reader.shard_stacks(table, &[])? {
            let mut pieces = Arc::new(DeadRowFinder::new(stack.rows)).pieces();
            pieces.sort_by_key(|placed| std::cmp::Reverse(placed.layer));
            for placed in pieces {
                cx.check()?;
                let (path, bytes) = match &placed.piece {
                    Piece::Memtable(own) => (Value::Null, number(own.memtable.bytes())),
                    Piece::File(file) => (text(file.path()), number(file.info.bytes)),
                };
                let generation =
                    placed.generation().map_or(Value::Null, |version| number(version.0));
                let (count, dead) =
                    (number(placed.piece.rows()), number(placed.dead_rows()?.len()));
                rows.push(vec![
                    text(&table.name),
                    text(placed.kind()),
                    generation,
                    path,
                    count,
                    dead,
                    bytes,
                    text(stack.shard.id()),
                    text(&table.namespace),
                ]);
            }
        }
    }
    Ok(rows)
}

/// The home shard, every member that exists, and the other buckets of a table that has only those.
fn shards(cx: &Context<'_>) -> Result<ValueRows> {
    let home = &cx.connection.instance.database.home;
    let row = |id: uuid::Uuid,
               (table, values): (Value, Value),
               version: Version,
               shard: Option<&Shard>| {
        let epoch = shard.and_then(Shard::epoch_and_syncs).map(|(epoch, _)| number(epoch));
        vec![
            text(id),
            table,
            values,
            number(version.0),
            Value::Boolean(epoch.is_some()),
            epoch.unwrap_or_default(),
        ]
    };
    let mut rows = vec![row(home.id(), Default::default(), cx.reader.snapshot.version, Some(home))];
    for table in cx.reader.catalog().tables().filter(|table| table.sharding.is_some()) {
        let describe = |values: &[Value]| {
            let fields = table.shard_fields().zip(values);
            let fields = fields.map(|((by, i), value)| {
                format!("{}={value}", by.describe(&table.schema.fields[i].name))
            });
            (text(&table.name), text(fields.collect::<Vec<_>>().join(", ")))
        };
        let stacks = cx.reader.shard_stacks(table, &[])?;
        rows.extend(stacks.iter().map(|stack| {
            row(
                stack.shard.id(),
                describe(stack.shard.shard_values()),
                stack.rows.version,
                Some(&stack.shard),
            )
        }));
        let empty = all_buckets(table)
            .into_iter()
            .filter(|values| stacks.iter().all(|stack| stack.shard.shard_values() != values));
        rows.extend(empty.map(|values| {
            row(
                cx.connection.instance.database.member_id(table, &values),
                describe(&values),
                Version(0),
                None,
            )
        }));
    }
    Ok(rows)
}

/// The shard values of every possible member. Empty if a field is an identity, whose values cannot
/// be listed.
fn all_buckets(table: &Table) -> Vec<Vec<Value>> {
    table.shard_fields().fold(vec![Vec::new()], |prefixes, (by, _)| {
        let longer = |prefix: Vec<Value>| {
            (0..by.buckets).map(move |bucket| [&prefix[..], &[number(bucket)]].concat())
        };
        prefixes.into_iter().flat_map(longer).collect()
    })
}

/// `indexed_through` is the newest generation up to which every file has its part, in the shard
/// that is furthest behind.
fn indexes(cx: &Context<'_>) -> Result<ValueRows> {
    let mut rows = ValueRows::new();
    let catalog = cx.reader.catalog();
    for table in catalog.tables().filter(|t| !(t.indexes.is_empty() && t.view_indexes.is_empty())) {
        let stacks = cx.reader.shard_stacks(table, &[])?;
        let of_view = |index: &ViewIndex| {
            let view = &catalog.table_by_id(index.view)?.name;
            let name = format!("{view}.{}", table.name);
            let index = Index { name, fields: index.fields.clone(), ..Index::default() };
            Result::<_>::Ok((index, text(view)))
        };
        let declared = table.indexes.iter().map(|index| Ok((index.clone(), Value::Null)));
        for index in declared.chain(table.view_indexes.iter().map(of_view)) {
            let (index, live_view) = &index?;
            let state = part_state(table, index)?;
            let is_indexed = |file: &DataFile| state(file) != PartState::Missing;
            let (mut files, mut indexed, mut outdated, mut marks) = (0, 0, 0, Vec::new());
            for stack in &stacks {
                let runs =
                    stack.rows.layers.iter().filter_map(|layer| {
                        if let Layer::Run(run) = layer { Some(run) } else { None }
                    });
                for file in runs.clone().flat_map(|run| &run.files) {
                    files += 1_usize;
                    indexed += usize::from(is_indexed(file));
                    outdated += usize::from(state(file) == PartState::Outdated);
                }
                let whole = runs.take_while(|run| run.files.iter().all(|file| is_indexed(file)));
                marks.push(whole.map(|run| run.last.0).max().unwrap_or(0));
            }
            rows.push(vec![
                text(&index.name),
                text(&table.name),
                text(index.kind()),
                text(definitions::column_list(table, index.parts())?),
                Value::Boolean(index.unique),
                number(files),
                number(indexed),
                number(marks.into_iter().min().unwrap_or(0)),
                number(outdated),
                live_view.clone(),
            ]);
        }
    }
    Ok(rows)
}

/// Where a file stands with `index`.
fn part_state(table: &Table, index: &Index) -> Result<impl Fn(&DataFile) -> PartState> {
    let search = table.search_indexes().find(|search| search.name == index.name);
    let (fields, leads_key) = (table.fields(&index.fields)?, table.key_starts_with(&index.fields));
    Ok(move |file: &DataFile| match &search {
        Some(search) => file.search_part_state(search),
        None if leads_key || file.has_stored_part(&fields) => PartState::Ready,
        None => PartState::Missing,
    })
}

fn view_logs(cx: &Context<'_>) -> Result<ValueRows> {
    let logs = cx.reader.catalog().view_logs().map(|(view, spec)| {
        let (segments, frontier) = cx.reader.view_log(spec)?;
        let (flushed, tail): (Vec<_>, Vec<_>) =
            segments.iter().map(|s| &s.info).partition(|info| info.last_sequence > 0);
        let [rows, unflushed] =
            [&flushed, &tail].map(|part| part.iter().map(|info| info.rows).sum::<u64>());
        Ok(vec![
            text(&view.name),
            number(rows + unflushed),
            number(flushed.len()),
            number(flushed.iter().map(|info| info.length).sum::<u64>()),
            number(flushed.iter().map(|info| info.object).collect::<HashSet<_>>().len()),
            number(unflushed),
            frontier.map_or(Value::Null, Value::TimestampTz),
            text(&view.namespace),
        ])
    });
    logs.collect()
}

fn snapshots(cx: &Context<'_>) -> Result<ValueRows> {
    let home = &cx.connection.instance.database.home;
    home.expire()?;
    let newest = RetainedHistory::pin(home, Version(0))?.manifest;
    Ok(newest
        .snapshots
        .iter()
        .map(|image| vec![text(&image.name), number(image.version), Value::TimestampTz(image.time)])
        .collect())
}

fn settings(cx: &Context<'_>) -> Result<ValueRows> {
    settings::NAMES
        .iter()
        .map(|name| Ok(vec![text(*name), text(cx.settings().get(name)?)]))
        .collect()
}

fn metrics(cx: &Context<'_>) -> Result<ValueRows> {
    let database = &cx.connection.instance.database;
    let resources = &database.home.resources;
    let shards = [vec![database.home.clone()], database.open_members()].concat();
    let (hits, misses) = resources.cache.hits_and_misses();
    let count = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
    let metrics = [
        ("syncs", shards.iter().filter_map(|shard| Some(shard.epoch_and_syncs()?.1)).sum()),
        ("flushes", count(&resources.metrics.flushes)),
        ("compactions", count(&resources.metrics.compactions)),
        ("merges", count(&resources.metrics.merges)),
        ("stalls", count(&resources.metrics.stalls)),
        ("cache_hits", hits),
        ("cache_misses", misses),
        ("cache_bytes", resources.cache.bytes()),
        ("memtable_bytes", shards.iter().map(|shard| shard.memtable_bytes() as u64).sum()),
    ];
    Ok(metrics.into_iter().map(|(name, value)| vec![text(name), number(value)]).collect())
}
