//! Connections, prepared statements and transactions for async callers.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use parking_lot::Mutex;

use super::router::Router;
use super::rows::Column;
use super::types::Type;
use super::{Row, Rows};
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::{self, Cancellations, Interrupter};
use crate::progress::Progress;
use crate::session::Prepared;
use crate::statements::instance::Instance;
use crate::statements::write::arrow_input::BatchWrite;
use crate::store::ProcessBound;
use crate::value::Value;

/// A connection's session, shared with its prepared statements. Both APIs are built on it.
pub(super) struct Link {
    instance: Arc<Instance>,
    router: ProcessBound<Mutex<Router>>,
    pub cancellations: Cancellations,
    /// Keeps async calls in order, also after the future of one was dropped.
    order: Arc<tokio::sync::Mutex<()>>,
    /// Set when a `Transaction` was dropped while a statement still ran.
    must_roll_back: AtomicBool,
    in_transaction: AtomicBool,
}

impl Link {
    pub fn new(instance: &Arc<Instance>, cancellations: Cancellations) -> Arc<Self> {
        Arc::new(Self {
            instance: instance.clone(),
            router: ProcessBound::new(Mutex::new(Router::new(instance.clone()))),
            cancellations,
            order: Arc::default(),
            must_roll_back: AtomicBool::new(false),
            in_transaction: AtomicBool::new(false),
        })
    }

    /// Runs `work` on this thread.
    pub fn call<T>(&self, work: impl FnOnce(&mut Router, &Interrupter) -> Result<T>) -> Result<T> {
        let outcome = self.call_with(&self.cancellations.begin_statement(), work);
        self.roll_back_if_abandoned();
        outcome
    }

    fn call_with<T>(
        &self,
        interrupter: &Interrupter,
        work: impl FnOnce(&mut Router, &Interrupter) -> Result<T>,
    ) -> Result<T> {
        self.instance.origin.check()?;
        let router = self.router.get()?;
        // Another thread may be running a long statement on this connection.
        let mut router = match router.try_lock() {
            Some(router) => router,
            None => {
                let _entered = interrupter.enter();
                interrupt::lock(router)?
            }
        };
        if self.must_roll_back.swap(false, Ordering::SeqCst) {
            router.session.roll_back();
        }
        let outcome = work(&mut router, interrupter);
        self.in_transaction.store(router.session.in_transaction(), Ordering::SeqCst);
        outcome
    }

    /// Runs `work` on one of the database's threads. Dropping the future cancels it.
    async fn send<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Router, &Interrupter) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        struct Abandon(Option<Arc<AtomicBool>>);
        impl Drop for Abandon {
            fn drop(&mut self) {
                if let Some(flag) = &self.0 {
                    flag.store(true, Ordering::SeqCst);
                }
            }
        }
        let mut interrupter = self.cancellations.begin_statement();
        let mut on_drop = Abandon(Some(interrupter.abandoned.insert(Arc::default()).clone()));
        let runtime = self.instance.runtime()?;
        let (link, in_order) = (self.clone(), self.order.clone().lock_owned().await);
        let job = runtime.spawn_blocking(move || {
            let outcome = interrupter.check().and_then(|()| link.call_with(&interrupter, work));
            drop(in_order);
            link.roll_back_if_abandoned();
            outcome
        });
        let outcome = job.await.map_err(Error::internal);
        on_drop.0 = None;
        outcome?
    }

    pub fn in_transaction(&self) -> bool {
        self.in_transaction.load(Ordering::SeqCst) && !self.must_roll_back.load(Ordering::SeqCst)
    }

    /// Rolls back without waiting: now if no call is under way, or else when that ends.
    pub fn abandon_transaction(&self) {
        self.must_roll_back.store(true, Ordering::SeqCst);
        self.roll_back_if_abandoned();
    }

    /// The rollback cannot be left to the next call, because the transaction may hold the turn and
    /// so block every other writer.
    fn roll_back_if_abandoned(&self) {
        if self.must_roll_back.load(Ordering::SeqCst)
            && let Ok(router) = self.router.get()
            && let (Ok(_in_order), Some(mut router)) = (self.order.try_lock(), router.try_lock())
            && self.must_roll_back.swap(false, Ordering::SeqCst)
        {
            router.session.roll_back();
            self.in_transaction.store(false, Ordering::SeqCst);
        }
    }
}

pub(super) fn no_row() -> Error {
    Error::new(ErrorKind::NoRow, "the query returned no row")
}

/// The values of `named` in the order of the statement's parameters.
pub(super) fn in_parameter_order(
    prepared: &Prepared,
    named: &[(&str, Value)],
) -> Result<Vec<Value>> {
    let names = &prepared.parsed.parameters;
    let bare = |name: &str| name.trim_start_matches(':').to_string();
    if let Some((extra, _)) = named.iter().find(|(name, _)| !names.contains(&Some(bare(name)))) {
        return Err(Error::not_found(format!("the statement has no parameter :{}", bare(extra))));
    }
    let value = |name: &Option<String>| {
        let found = named
            .iter()
            .find(|(given, _)| Some(bare(given)) == *name)
            .map(|(_, value)| value.clone());
        found.ok_or_else(|| {
            Error::invalid(format!("parameter :{} has no value", name.as_deref().unwrap_or("?")))
        })
    };
    names.iter().map(value).collect()
}

/// Cancels what a connection is running, from any thread.
#[derive(Clone, Debug)]
pub struct CancelHandle(pub(super) Cancellations);

impl CancelHandle {
    /// Makes the running statement, and results that are still being read, fail with
    /// [`Cancelled`](crate::error::ErrorKind::Cancelled). The statement is undone, and an open transaction
    /// stays open. Later statements are not affected.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

/// Tells any thread how far a connection's long import, compaction or index build has come.
#[derive(Clone, Debug)]
pub struct ProgressHandle(pub(super) Cancellations);

impl ProgressHandle {
    /// The state of the work in hand, or `None` if it is of no kind that is measured.
    pub fn current(&self) -> Option<Progress> {
        self.0.meter().read()
    }
}

/// Runs statements, one at a time. Outside a transaction each commits by itself.
///
/// Dropping a call's future cancels its statement, which is then either undone or, if it was too
/// late for that, committed whole.
pub struct Connection {
    link: Arc<Link>,
}

impl Connection {
    pub(super) fn new(instance: &Arc<Instance>) -> Self {
        Self { link: Link::new(instance, Cancellations::default()) }
    }

    /// Runs one statement, and gives the number of rows that it wrote.
    pub async fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        let (sql, params) = (sql.to_owned(), params.to_vec());
        self.link.send(move |router, stop| router.run_sql(&sql, &params, stop)?.finish()).await
    }

    /// Runs statements that have `;` between them and no parameters, as far as the first error.
    /// All are read in the dialect that is set when it starts, unless they are a dump.
    pub async fn execute_batch(&self, sql: &str) -> Result<()> {
        let sql = sql.to_owned();
        self.link.send(move |router, stop| router.run_script(&sql, stop)).await
    }

    /// Runs one statement of any kind, and gives its result.
    pub async fn query(&self, sql: &str, params: &[Value]) -> Result<Rows> {
        let (sql, params) = (sql.to_owned(), params.to_vec());
        self.link.send(move |router, stop| router.run_sql(&sql, &params, stop).map(Rows::new)).await
    }

    /// The first row of a query. If there is none, the error is [`NoRow`](crate::error::ErrorKind::NoRow).
    pub async fn query_row(&self, sql: &str, params: &[Value]) -> Result<Row> {
        self.query(sql, params).await?.next_row().await?.ok_or_else(no_row)
    }

    /// Parses a statement once, to run it many times. Its names are looked up when it runs, so it
    /// survives changes to the schema.
    pub async fn prepare(&self, sql: &str) -> Result<Statement> {
        let sql = sql.to_owned();
        let prepared = self.link.send(move |router, _| router.session.prepare(&sql)).await?;
        Ok(Statement { link: self.link.clone(), prepared: Arc::new(prepared) })
    }

    /// Inserts the rows of `batch` as `INSERT` would, and gives their number. Columns match by
    /// name and are cast to the table's types; those that the batch lacks take their defaults.
    pub async fn append(&self, table: &str, batch: RecordBatch) -> Result<u64> {
        self.write_batch(table, BatchWrite::Insert, batch).await
    }

    /// Deletes the rows whose keys are in `keys`, which has the primary key's columns, and gives
    /// their number. Keys that no row has are passed over.
    pub async fn delete(&self, table: &str, keys: RecordBatch) -> Result<u64> {
        self.write_batch(table, BatchWrite::Delete, keys).await
    }

    async fn write_batch(&self, table: &str, how: BatchWrite, batch: RecordBatch) -> Result<u64> {
        let table = table.to_owned();
        let write = move |router: &mut Router, stop: &Interrupter| {
            router.session.write_batches(&table, how, &[batch], stop)
        };
        self.link.send(write).await
    }

    /// Begins a transaction, which rolls back unless it is committed.
    pub async fn transaction(&mut self) -> Result<Transaction<'_>> {
        if self.in_transaction() {
            return Err(crate::session::already_open());
        }
        // Made first, so that dropping this future rolls back too.
        let transaction = Transaction { connection: self };
        transaction.link.send(|router, stop| router.begin(stop)).await?;
        Ok(transaction)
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

/// A parsed statement. It runs on the connection that prepared it, in that one's transaction.
#[derive(Clone)]
pub struct Statement {
    link: Arc<Link>,
    prepared: Arc<Prepared>,
}

impl Statement {
    /// Runs it, and gives the number of rows that it wrote.
    pub async fn execute(&self, params: &[Value]) -> Result<u64> {
        let (prepared, params) = (self.prepared.clone(), params.to_vec());
        self.link.send(move |router, stop| router.run(&prepared, &params, stop)?.finish()).await
    }

    /// Runs it, and gives its result.
    pub async fn query(&self, params: &[Value]) -> Result<Rows> {
        let (prepared, params) = (self.prepared.clone(), params.to_vec());
        self.link
            .send(move |router, stop| router.run(&prepared, &params, stop).map(Rows::new))
            .await
    }

    /// Its first row. If there is none, the error is [`NoRow`](crate::error::ErrorKind::NoRow).
    pub async fn query_row(&self, params: &[Value]) -> Result<Row> {
        self.query(params).await?.next_row().await?.ok_or_else(no_row)
    }

    /// The columns of its result, as the schema is now. There are none if it returns no rows.
    ///
    /// A column that is computed from a parameter has the type that it would have for a value of that
    /// parameter's type in [`parameter_types`](Self::parameter_types).
    pub async fn columns(&self) -> Result<Vec<Column>> {
        let prepared = self.prepared.clone();
        self.link.send(move |router, stop| router.columns(&prepared, stop)).await
    }

    /// The type that each parameter takes from its place: that of the column that it is compared with
    /// or written to, say. Where nothing suggests a type, it is text. A value of another type is
    /// converted as a literal would be.
    pub async fn parameter_types(&self) -> Result<Vec<Type>> {
        let prepared = self.prepared.clone();
        self.link.send(move |router, stop| router.parameter_types(&prepared, stop)).await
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

/// An open transaction, with all the methods of its [`Connection`]. Dropping it rolls it back.
///
/// Its level is that of the setting `isolation`, serializable by default. A failed statement is undone
/// and leaves it usable.
#[derive(Debug)]
pub struct Transaction<'a> {
    connection: &'a mut Connection,
}

impl Transaction<'_> {
    /// Commits. If another transaction has changed what this one read or wrote, the error is
    /// [`Conflict`](crate::error::ErrorKind::Conflict): nothing was written, and it can be run again.
    pub async fn commit(self) -> Result<()> {
        self.link.send(|router, stop| router.commit(stop)).await
    }

    /// Undoes all that it did.
    pub async fn rollback(self) -> Result<()> {
        self.execute("ROLLBACK", &[]).await.map(drop)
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

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("in_transaction", &self.in_transaction())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.link.fmt(f)
    }
}

impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Statement")
            .field("parameters", &self.parameter_count())
            .finish_non_exhaustive()
    }
}
