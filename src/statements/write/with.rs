//! A statement with writes in its `WITH`.
//!
//! The writes run one after another, but all read the database as the statement found it. Foreign
//! keys take their actions, and constraints are checked, only after the last. Where triggers
//! are involved, each write has its actions before the next begins.

use std::collections::HashMap;

use super::returning::padded;
use super::write_rows;
use super::writer::{Writer, take_actions};
use crate::error::Result;
use crate::plan::statement::{Destination, Writes};
use crate::statements::context::Context;
use crate::statements::output::Output;
use crate::statements::run::Runnable;
use crate::txn::{KeyMoves, Txn};

pub(super) fn run(
    cx: &Context<'_>,
    txn: &mut Txn,
    runnable: &Runnable<'_>,
    Writes { writes, query }: &Writes,
) -> Result<Output> {
    let (queries, start) = (runnable.queries(cx), txn.savepoint());
    let (mut result, mut moves, mut touched) = (Output::default(), KeyMoves::new(), HashMap::new());
    let has_triggers = writes.iter().any(|(write, _)| !write.table.triggers.is_empty());
    let mut acted = start.clone();
    for (write, destination) in writes {
        let mut writer = Writer::new(cx, txn, &write.table)?;
        // A row that one of them has changed is left alone by the others.
        writer.is_one_of_several =
            writes.iter().filter(|(other, _)| other.table.id == write.table.id).count() > 1;
        writer.touched = touched.remove(&write.table.id).unwrap_or_default();
        let output = write_rows(&queries, &mut writer, write, &[])?;
        touched.insert(write.table.id, std::mem::take(&mut writer.touched));
        let count = writer.pause(&mut moves)?;
        if has_triggers {
            if write.table.triggers.is_empty() {
                take_actions(cx, txn, &acted, std::mem::take(&mut moves))?;
            }
            acted = txn.savepoint();
        }
        match destination {
            Destination::With(source) => match output.batches {
                None => source.supply(&padded(output.rows, &output.columns)?)?,
                Some(batches) => {
                    source.spool(&cx.connection.instance.engine(cx.settings())?.serial, batches)?;
                }
            },
            Destination::Result => result = Output { changed: Some(count), ..output },
            Destination::Nowhere => {}
        }
    }
    take_actions(cx, txn, &acted, moves)?;
    txn.check_statement(&start, &|| cx.check())?;
    query.map_or(Ok(result), |query| runnable.result_of(cx, query))
}
