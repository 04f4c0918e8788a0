//! The same API without `async`. It needs no runtime, and may be called inside one.
//!
//! Statements run on the calling thread. A key read or a small write uses no other thread.
//! Some further calls serve drivers for other languages, such as [`Connection::set_autocommit`].
//!
//! ```
//! use siltdb::{blocking::Database, params};
//!
//! let mut conn = Database::open(":memory:")?.connect();
//! conn.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)", params![])?;
//!
//! let tx = conn.transaction()?;
//! tx.execute("INSERT INTO t VALUES (?, ?)", params![1, "Ada"])?;
//! tx.commit()?;
//!
//! let row = conn.query_row("SELECT name FROM t WHERE id = $1", params![1])?;
//! assert_eq!(row.get::<String>("name")?, "Ada");
//! # Ok::<(), siltdb::Error>(())
//! ```

mod driver;

use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use object_store::ObjectStore;
use uuid::Uuid;

use super::changes::ChangeReader;
use super::connection::{Link, in_parameter_order, no_row};
use super::{CancelHandle, Change, Column, ProgressHandle, Row, Type};
use crate::error::Result;
use crate::interrupt::Cancellations;
use crate::session::Prepared;
use crate::statements::output::Output;
pub use crate::statements::write::arrow_input::BatchWrite;
use crate::value::Value;

/// An open database. See [`crate::api::Database`].
#[derive(Clone, Debug)]
pub struct Database(super::Database);

/// The settings with which a database is opened. See [`crate::api::Builder`].
#[derive(Clone, Debug, Default)]
pub struct Builder(super::Builder);

impl Builder {
    /// Gives a setting, by its name in SQL, a value for every connection. Opening checks both.
    pub fn set(self, name: &str, value: impl ToString) -> Self {
        Self(self.0.set(name, value))
    }

    /// Like [`set`](Self::set), for a value that yields to one that `ALTER DATABASE SET` has stored.
    pub fn set_default(self, name: &str, value: impl ToString) -> Self {
        Self(self.0.set_default(name, value))
    }

    /// Keeps the database in `store`. See [`crate::api::Builder::object_store`].
    pub fn object_store(self, store: Arc<dyn ObjectStore>) -> Self {
        Self(self.0.object_store(store))
    }

    /// Opens the database at `location`, as [`Database::open`] does.
    pub fn open(self, location: impl AsRef<Path>) -> Result<Database> {
        self.0.open_here(location.as_ref()).map(Database)
    }

    /// Checks the database at `location`, as [`Database::verify`] does.
    pub fn verify(self, location: impl AsRef<Path>) -> Result<Vec<crate::error::Error>> {
        self.0.verify_here(location.as_ref())
    }
}

impl Database {
    /// Opens a folder (created if missing), `s3://bucket/prefix`, or `:memory:`.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open(location)
    }

    /// For opening with settings, or on the caller's own object store.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A new connection, with its own transaction and settings. Use one for each thread.
    pub fn connect(&self) -> Connection {
        Connection { link: Link::new(&self.0.instance, Cancellations::default()) }
    }

    /// The changes to `table` after version `after`. See [`crate::api::Database::changes`].
    pub fn changes(&self, table: &str, after: u64) -> Result<Changes> {
        self.changes_from(table, Some(&after.to_string()))
    }

    /// The changes after a position, or from now on. See [`crate::api::Database::changes_from`].
    pub fn changes_from(&self, table: &str, position: Option<&str>) -> Result<Changes> {
        ChangeReader::new(&self.0.instance, table, position).map(Changes)
    }

    /// The shard that the row with this primary key belongs to. See [`crate::api::Database::shard_of`].
    pub fn shard_of(&self, table: &str, key: &[Value]) -> Result<Uuid> {
        self.0.instance.shard_of(table, key)
    }

    /// Checks every file of the database at `location`. See [`crate::api::Database::verify`].
    pub fn verify(location: impl AsRef<Path>) -> Result<Vec<crate::error::Error>> {
        Self::builder().verify(location)
    }

    /// Copies the database as it is now to `destination`. See [`crate::api::Database::backup`].
    pub fn backup(&self, destination: impl AsRef<Path>) -> Result<()> {
        self.0.backup_here(destination.as_ref())
    }

    /// Makes every commit durable and ends background work. See [`crate::api::Database::close`].
    pub fn close(self) -> Result<()> {
        self.0.instance.close()
    }
}

/// Runs statements, one at a time. Outside a transaction each commits by itself.
#[derive(Debug)]
pub struct Connection {
    link: Arc<Link>,
}

impl Connection {
    /// Runs one statement, and gives the number of rows that it wrote.
    pub fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        self.link.call(|router, stop| router.run_sql(sql, params, stop))?.finish()
    }

    /// Runs statements that have `;` between them and no parameters, as far as the first error.
    pub fn execute_batch(&self, sql: &str) -> Result<()> {
        self.link.call(|router, stop| router.run_script(sql, stop))
    }

    /// Runs one statement of any kind, and gives its result.
    pub fn query(&self, sql: &str, params: &[Value]) -> Result<Rows> {
        self.link.call(|router, stop| router.run_sql(sql, params, stop)).map(Rows::new)
    }

    /// The first row of a query. If there is none, the error is [`NoRow`](crate::error::ErrorKind::NoRow).
    pub fn query_row(&self, sql: &str, params: &[Value]) -> Result<Row> {
        self.query(sql, params)?.next().ok_or_else(no_row)?
    }

    /// Parses a statement once, to run it many times. It survives changes to the schema.
    pub fn prepare(&self, sql: &str) -> Result<Statement> {
        let prepared = self.link.call(|router, _| router.session.prepare(sql))?;
        Ok(Statement { link: self.link.clone(), prepared: Arc::new(prepared) })
    }

    /// Inserts the rows of `batch`. See [`crate::api::Connection::append`].
    pub fn append(&self, table: &str, batch: RecordBatch) -> Result<u64> {
        self.write_group(table, BatchWrite::Insert, &[batch])
    }

    /// Deletes the rows whose keys are in `keys`. See [`crate::api::Connection::delete`].
    pub fn delete(&self, table: &str, keys: RecordBatch) -> Result<u64> {
        self.write_group(table, BatchWrite::Delete, &[keys])
    }

    fn write_group(&self, table: &str, how: BatchWrite, batches: &[RecordBatch]) -> Result<u64> {
        self.link.call(|router, stop| router.session.write_batches(table, how, batches, stop))
    }

    /// Begins a transaction, which rolls back unless it is committed.
    pub fn transaction(&mut self) -> Result<Transaction<'_>> {
        self.link.call(|router, stop| router.begin(stop))?;
        Ok(Transaction { connection: self })
    }

    /// Whether a transaction is open.
    pub fn in_transaction(&self) -> bool {
        self.link.in_transaction()
    }

    /// A handle that cancels this connection's statements.
    pub fn cancel_handle(&self) -> CancelHandle {
        CancelHandle(self.link.cancellations.clone())
    }

    /// A handle that shows how far this connection's statement has come.
    pub fn progress_handle(&self) -> ProgressHandle {
        ProgressHandle(self.link.cancellations.clone())
    }
}

fn run(link: &Link, prepared: &Prepared, params: &[Value]) -> Result<Output> {
    link.call(|router, stop| router.run(prepared, params, stop))
}

/// A parsed statement. It runs on the connection that prepared it, in that one's transaction.
#[derive(Clone)]
pub struct Statement {
    link: Arc<Link>,
    prepared: Arc<Prepared>,
}

impl Statement {
    /// Runs it, and gives the number of rows that it wrote.
    pub fn execute(&self, params: &[Value]) -> Result<u64> {
        run(&self.link, &self.prepared, params)?.finish()
    }

    /// Runs it, and gives its result.
    pub fn query(&self, params: &[Value]) -> Result<Rows> {
        run(&self.link, &self.prepared, params).map(Rows::new)
    }

    /// Its first row. If there is none, the error is [`NoRow`](crate::error::ErrorKind::NoRow).
    pub fn query_row(&self, params: &[Value]) -> Result<Row> {
        self.query(params)?.next().ok_or_else(no_row)?
    }

    /// The columns of its result. See [`crate::api::Statement::columns`].
    pub fn columns(&self) -> Result<Vec<Column>> {
        self.link.call(|router, stop| router.columns(&self.prepared, stop))
    }

    /// The type of each parameter. See [`crate::api::Statement::parameter_types`].
    pub fn parameter_types(&self) -> Result<Vec<Type>> {
        self.link.call(|router, stop| router.parameter_types(&self.prepared, stop))
    }

    /// How many parameters it takes.
    pub fn parameter_count(&self) -> usize {
        self.prepared.parsed.parameters.len()
    }

    /// Puts values for `:name` parameters in the statement's order, which is that of first use.
    pub fn named(&self, values: &[(&str, Value)]) -> Result<Vec<Value>> {
        in_parameter_order(&self.prepared, values)
    }
}

impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Statement")
            .field("parameters", &self.parameter_count())
            .finish_non_exhaustive()
    }
}

/// An open transaction, with all the methods of its [`Connection`]. Dropping it rolls it back.
#[derive(Debug)]
pub struct Transaction<'a> {
    connection: &'a mut Connection,
}

impl Transaction<'_> {
    /// Commits. See [`crate::api::Transaction::commit`].
    pub fn commit(self) -> Result<()> {
        self.link.call(|router, stop| router.commit(stop))
    }

    /// Undoes all that it did.
    pub fn rollback(self) -> Result<()> {
        self.execute("ROLLBACK", &[]).map(drop)
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.connection.link.abandon_transaction();
    }
}

/// A table's changes, as an iterator that waits for new ones and ends only after an error.
pub struct Changes(ChangeReader);

impl Changes {
    /// The next change, or `None` if none has come within `timeout`.
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Option<Change>> {
        self.0.next(timeout)
    }
}

impl Iterator for Changes {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.0.has_failed() { None } else { self.0.next(Duration::MAX).transpose() }
    }
}

impl fmt::Debug for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes").finish_non_exhaustive()
    }
}

/// The result of a statement, as an iterator of rows. See [`crate::api::Rows`].
#[derive(Debug)]
pub struct Rows(super::Rows);

impl Rows {
    fn new(output: Output) -> Self {
        Self(super::Rows::new(output))
    }

    /// The result's columns. There are none if the statement returns no rows.
    pub fn columns(&self) -> &[Column] {
        self.0.columns()
    }

    /// The schema of its Arrow batches. Text is `Utf8View`.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    /// How many rows were written, if the statement is of a kind that writes rows.
    pub fn changed(&self) -> Option<u64> {
        self.0.changed()
    }

    /// The primary key of the last row that an `INSERT … VALUES` made, if the key is one integer.
    pub fn last_key(&self) -> Option<i64> {
        self.0.last_key()
    }

    /// What the statement warned of. It succeeded, but perhaps not as its author meant it to.
    pub fn warnings(&self) -> &[String] {
        self.0.warnings()
    }

    /// The rows that are left, as Arrow batches.
    pub fn batches(mut self) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        std::iter::from_fn(move || waited(self.0.next_batch(|batches| Poll::Ready(batches.next()))))
    }
}

/// The outcome of a poll whose every step waits, and so is never pending.
fn waited<T>(poll: Poll<Option<T>>) -> Option<T> {
    if let Poll::Ready(item) = poll { item } else { None }
}

impl Iterator for Rows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        waited(self.0.next_row_with(|batches| Poll::Ready(batches.next())))
    }
}
