//! What a driver for another language needs beyond what a Rust program does.

use arrow::array::{RecordBatch, RecordBatchReader};

use super::{BatchWrite, Connection, Database, Rows, Statement};
use crate::api::connection::Link;
use crate::error::Result;
use crate::interrupt::Cancellations;
use crate::value::Value;

/// How much of a stream is held in memory, and written, at a time.
const GROUP_BYTES: usize = 128 << 20;

impl Database {
    /// Like [`connect`](Self::connect). While a statement works or waits, each thread that serves it
    /// often calls `should_cancel`, which must be quick and must not use the database.
    pub fn connect_interruptible(&self, should_cancel: fn() -> bool) -> Connection {
        Connection { link: Link::new(&self.0.instance, Cancellations::asking(should_cancel)) }
    }
}

impl Connection {
    /// Does what `SET name = 'value'` does.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        self.link.call(|router, stop| router.session.set_by_name(name, value, stop))
    }

    /// With autocommit off, a write outside a transaction begins one, which lasts until `COMMIT` or
    /// `ROLLBACK`. So does a query, unless the level is `READ COMMITTED`.
    pub fn set_autocommit(&self, autocommit: bool) -> Result<()> {
        self.link.call(|router, _| {
            router.session.autocommit = autocommit;
            Ok(())
        })
    }

    /// Writes all rows of `stream` or none, and gives their number. Columns match as for
    /// [`append`](Self::append). Only a part of a long stream is in memory at a time.
    pub fn write_stream(
        &self,
        table: &str,
        how: BatchWrite,
        stream: impl RecordBatchReader,
    ) -> Result<u64> {
        let empty = RecordBatch::new_empty(stream.schema());
        let mut stream = stream.peekable();
        let mut next_group = || -> Result<_> {
            let (mut group, mut bytes) = (Vec::new(), 0);
            while bytes < GROUP_BYTES
                && let Some(batch) = stream.next().transpose()?
            {
                bytes += slice_bytes(&batch)?;
                group.push(batch);
            }
            Ok((group, stream.peek().is_some()))
        };
        match next_group()? {
            (group, false) if group.is_empty() => self.write_group(table, how, &[empty]),
            (group, false) => self.write_group(table, how, &group),
            (mut group, mut has_more) => self.atomically(|| {
                let mut count = 0;
                loop {
                    count += self.write_group(table, how, &std::mem::take(&mut group))?;
                    if !has_more {
                        return Ok(count);
                    }
                    (group, has_more) = next_group()?;
                }
            }),
        }
    }

    /// Runs `work`, and undoes what it did on this connection if it fails.
    pub fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let autocommit = self.link.call(|router, _| Ok(router.session.autocommit))?;
        let (begin, keep, undo) = match autocommit && !self.in_transaction() {
            // At this level the commit cannot conflict, so `work` need not run twice.
            true => ("BEGIN ISOLATION LEVEL READ COMMITTED", "COMMIT", "ROLLBACK"),
            false => (
                "SAVEPOINT atomically",
                "RELEASE atomically",
                "ROLLBACK TO atomically; RELEASE atomically",
            ),
        };
        self.execute(begin, &[])?;
        let outcome = work().and_then(|value| self.execute(keep, &[]).map(|_| value));
        if outcome.is_err() && self.in_transaction() {
            self.execute_batch(undo)?;
        }
        outcome
    }

    /// Reads all of `stream`, and lets this connection's queries read its rows as a table called
    /// `name`. No table or view may have that name, and one that gets it later comes first.
    pub fn register(&self, name: &str, stream: impl RecordBatchReader) -> Result<()> {
        let (schema, batches) = (stream.schema(), stream.collect::<Result<Vec<_>, _>>()?);
        self.link.call(|router, stop| router.session.register(name, &schema, &batches, stop))
    }

    /// Forgets what was registered as `name`, and says whether anything was.
    pub fn unregister(&self, name: &str) -> Result<bool> {
        self.link.call(|router, _| Ok(router.session.state.frames.remove(name)))
    }
}

/// The bytes of `batch` alone, where it is a slice of a larger one.
fn slice_bytes(batch: &RecordBatch) -> Result<usize> {
    batch.columns().iter().map(|column| Ok(column.to_data().get_slice_memory_size()?)).sum()
}

impl Statement {
    /// The name of each parameter that is written `:name`, in the statement's order.
    pub fn parameter_names(&self) -> &[Option<String>] {
        &self.prepared.parsed.parameters
    }

    /// Runs it for each of `sets` of parameters, as far as the first error, and gives the number of
    /// rows that were written. The rows of a plain `INSERT` go in together, which is faster.
    pub fn execute_each(&self, sets: &[Vec<Value>]) -> Result<u64> {
        self.link.call(|router, stop| router.run_each(&self.prepared, sets, stop))
    }
}

impl Rows {
    /// Whether the statement is of a kind that returns rows.
    pub fn has_columns(&self) -> bool {
        self.0.has_columns()
    }

    /// Whether `next` would return without waiting.
    pub fn is_ready(&self) -> bool {
        self.0.is_ready()
    }

    /// Waits until `next` would return at once, or the query fails.
    pub fn wait(&mut self) -> Result<()> {
        self.0.wait()
    }
}
