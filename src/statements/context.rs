//! What a statement is given: a moment of the database, its parameters, and its connection's state.

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::catalog::{MemTable, TableProvider};
use parking_lot::Mutex;
use sqlparser::ast::ObjectName;

use super::frames::Frames;
use super::instance::Instance;
use super::output::{Batches, Output};
pub(crate) use super::sequences::Intent;
use super::sequences::Sequences;
use super::settings::Settings;
use crate::catalog::{Catalog, Function, ObjectId, Table, Trigger};
use crate::error::{Error, Result};
use crate::execute::batches::{BatchQuery, Explain, Workers};
use crate::files::{Pipes, Warnings};
use crate::functions::StatementTime;
use crate::interrupt::{Cancellations, Interrupter};
use crate::plan::query::BoundQuery;
use crate::syntax::names::{at_name, qualify};
use crate::txn::Reader;
use crate::value::array::batch_of;
use crate::value::{Field, Value};

/// Anything that a query can scan.
pub(crate) type Provider = Arc<dyn TableProvider>;

/// The part of a connection that its statements use. It outlives each of them.
pub(crate) struct ConnectionState {
    pub instance: Arc<Instance>,
    pub settings: Settings,
    pub sequences: Sequences,
    /// What `now()` gives during the running statement.
    pub clock: StatementTime,
    /// What the running statement has read from pipes, so that a retry gets the same input.
    pub pipes: Pipes,
    /// What the running statement has to say about the files that it used.
    pub warnings: Warnings,
    pub compiled: CompiledCache,
    pub frames: Frames,
}

impl ConnectionState {
    pub fn new(instance: Arc<Instance>) -> Self {
        Self {
            sequences: Sequences::new(&instance.database.home),
            instance,
            settings: Settings::default(),
            clock: StatementTime::default(),
            pipes: Pipes::default(),
            warnings: Warnings::default(),
            compiled: CompiledCache::default(),
            frames: Frames::default(),
        }
    }
}

/// What a connection has compiled from the definitions of objects, such as a table's checks.
/// It keeps one value of each type for each object.
#[derive(Default)]
pub(crate) struct CompiledCache(Mutex<BTreeMap<(ObjectId, TypeId), Compiled>>);

/// A value, and the users' functions as they were when it was compiled.
type Compiled = (Arc<dyn Any + Send + Sync>, Arc<Vec<Function>>);

impl CompiledCache {
    /// The value last kept for `object`. The caller must check that its definition is unchanged.
    pub fn get<T: Any + Send + Sync>(&self, catalog: &Catalog, object: ObjectId) -> Option<Arc<T>> {
        let entries = self.0.lock();
        let (value, functions) = entries.get(&(object, TypeId::of::<T>()))?;
        Arc::ptr_eq(functions, &catalog.functions).then(|| value.clone())?.downcast().ok()
    }

    /// Forgets everything, because something else that it was compiled for has changed.
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// Keeps `value` for `object`, and forgets the objects that `catalog` no longer has.
    pub fn put<T: Any + Send + Sync>(&self, catalog: &Catalog, object: ObjectId, value: Arc<T>) {
        let mut entries = self.0.lock();
        entries.retain(|(id, _), _| catalog.get(*id).is_some());
        entries.insert((object, TypeId::of::<T>()), (value, catalog.functions.clone()));
    }
}

/// How deeply triggers and the actions of foreign keys may set each other off.
const MAX_NESTING: usize = 1000;

/// A trigger that is running, and the one whose statement set it off.
pub(crate) struct Firing<'a> {
    pub table: &'a Table,
    pub trigger: &'a Trigger,
    pub outer: Option<&'a Firing<'a>>,
}

/// What a statement is given by its caller.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub params: &'a [Value],
    pub interrupter: &'a Interrupter,
}

pub(crate) struct Context<'a> {
    pub connection: &'a ConnectionState,
    /// The database as the statement found it. A statement does not read its own writes.
    pub reader: Reader,
    pub params: &'a [Value],
    pub interrupter: &'a Interrupter,
    pub intent: Intent,
    /// Set once a call of `nextval` or `setval` is bound, which makes even a query a write.
    pub changes_sequence: Cell<bool>,
    /// The trigger that the statement is part of.
    pub firing: Option<&'a Firing<'a>>,
    /// How many writes it is inside. Only the outermost checks `UNIQUE` and foreign keys.
    pub nesting: usize,
}

impl<'a> Context<'a> {
    pub fn new(
        connection: &'a ConnectionState,
        reader: Reader,
        call: Call<'a>,
        intent: Intent,
    ) -> Self {
        Self {
            connection,
            reader,
            params: call.params,
            interrupter: call.interrupter,
            intent,
            changes_sequence: Cell::new(false),
            firing: None,
            nesting: 0,
        }
    }

    /// The same statement, reading another moment of the database.
    pub fn at(&self, reader: Reader) -> Self {
        Self { reader, changes_sequence: Cell::new(false), ..*self }
    }

    /// For a write that this statement sets off.
    pub fn nested(&self, reader: Reader) -> Result<Self> {
        if self.nesting == MAX_NESTING {
            return Err(Error::limit(format!(
                "triggers and cascades may be nested at most {MAX_NESTING} deep"
            )));
        }
        Ok(Self { nesting: self.nesting + 1, ..self.at(reader) })
    }

    pub fn settings(&self) -> &Settings {
        &self.connection.settings
    }

    /// Fails if the statement was cancelled or has run out of time.
    pub fn check(&self) -> Result<()> {
        self.interrupter.check()
    }

    pub fn table(&self, name: &ObjectName) -> Result<&Arc<Table>> {
        self.reader.catalog().table(qualify(name)?).map_err(at_name(name))
    }

    /// `query`, ready to run on the batch executor.
    fn on_batches(&self, query: BoundQuery) -> Result<BatchQuery> {
        let (instance, settings) = (&self.connection.instance, self.settings());
        // No worker could read a temporary table.
        let is_shared = !settings.workers.is_empty() && self.reader.temporary().is_none();
        let workers = is_shared.then(|| Workers {
            addresses: settings.workers.clone(),
            location: instance.address.clone(),
        });
        Ok(BatchQuery::new(query, instance.engine(settings)?, workers))
    }

    /// Starts `plan` on the database's threads.
    pub fn start(&self, plan: BoundQuery) -> Result<Batches> {
        Batches::start(&self.connection.instance, self.on_batches(plan)?, self.interrupter.clone())
    }

    /// Like [`start`](Self::start), but no part of it runs on a worker.
    pub fn start_here(&self, plan: BoundQuery) -> Result<Batches> {
        let instance = &self.connection.instance;
        let query = BatchQuery::new(plan, instance.engine(self.settings())?, None);
        Batches::start(instance, query, self.interrupter.clone())
    }

    /// Like [`start_here`](Self::start_here), but the statement's timeout and cancel handle do not
    /// stop it. They would make a write that has committed look as if it had failed.
    pub fn start_beyond_statement(&self, plan: BoundQuery) -> Result<Batches> {
        let instance = &self.connection.instance;
        let query = BatchQuery::new(plan, instance.engine(self.settings())?, None);
        Batches::start(instance, query, Cancellations::default().begin_statement())
    }

    /// Makes the description of `plan` the statement's result.
    pub fn explain(&self, plan: BoundQuery, explain: Explain) -> Result<Output> {
        let query = self.on_batches(plan)?.explained(explain);
        let columns = query.columns().into();
        let batches = Batches::start(&self.connection.instance, query, self.interrupter.clone())?;
        Ok(Output { columns, batches: Some(Box::new(batches)), ..Output::default() })
    }
}

/// A table of `rows`, each with a value for each of `columns`.
pub(crate) fn table_of(columns: &[Field], rows: &[Vec<Value>]) -> Result<Provider> {
    let batch = batch_of(columns, rows)?;
    Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
}
