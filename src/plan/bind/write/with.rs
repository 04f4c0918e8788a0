//! `INSERT`, `UPDATE`, `DELETE` and `MERGE` as the queries of a statement's own `WITH`.
//!
//! Each runs once, to its end, whether or not anything reads it. What it returns is held in memory.

use std::sync::Arc;

use sqlparser::ast::{self, Statement};

use crate::error::{Error, Result};
use crate::plan::bind::{Binder, Output, OutputColumn, refuse};
use crate::plan::node;
use crate::plan::source::supplied::Returned;
use crate::plan::statement::{BoundWrite, Destination, Writes};
use crate::syntax::tree;

/// The writes of a `WITH` while they are bound.
#[derive(Default)]
pub(crate) struct WithWrites {
    /// Those whose rows something reads.
    read: Vec<(BoundWrite, Destination)>,
    /// As in PostgreSQL, the others run after the statement itself.
    unread: Vec<(BoundWrite, Destination)>,
}

impl Binder<'_> {
    /// `statement` is `query`, which has writes in its `WITH`.
    pub fn writes(&mut self, statement: &Statement, query: &ast::Query) -> Result<Writes> {
        refuse(&[(self.purpose.is_kept(), "a kept plan with a write in WITH")])?;
        self.takes_writes = true;
        let (main, query) = match tree::write_inside(query) {
            Some(_) => (Some((self.write(statement)?, Destination::Result)), None),
            None => (None, Some(self.add_result(query)?)),
        };
        let WithWrites { read, unread } = std::mem::take(&mut self.with_writes);
        Ok(Writes { writes: read.into_iter().chain(main).chain(unread).collect(), query })
    }

    /// Binds the write that is the body of `query`, and gives its rows if they are to be read.
    pub(crate) fn write_in_with(
        &mut self,
        query: &ast::Query,
        is_read: bool,
    ) -> Result<Option<Output>> {
        let outer = self.ctes.len();
        let write = self.write_after_with(query)?;
        self.ctes.truncate(outer);
        if !is_read {
            self.with_writes.unread.push((write, Destination::Nowhere));
            return Ok(None);
        }
        if write.returning.is_none() {
            return Err(Error::unsupported("a write in WITH needs RETURNING to be read"));
        }
        let rows = Arc::new(Returned::new(write.columns().iter()));
        let scan = node::scan(self.names.table("returned"), rows.clone())?;
        let values = node::references(&scan).into_iter().zip(write.columns());
        let values =
            values.map(|(value, column)| node::named(value, &self.names.column(&column.name)));
        let plan = node::project(scan, values.collect())?;
        let columns =
            write.columns().iter().map(|column| OutputColumn::new(&column.name)).collect();
        self.with_writes.read.push((write, Destination::With(rows)));
        Ok(Some(Output { plan, columns }))
    }
}
