//! An open database: what its connections share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use uuid::Uuid;

use super::settings::{Access, Settings, Values};
use crate::catalog::Schema;
use crate::database::DatabaseHandle;
use crate::error::{Error, Result};
use crate::execute::batches::engine::Engine;
use crate::shard::Permission;
use crate::store::{Origin, Store};
use crate::txn::check_not_null;
use crate::value::Value;
use crate::value::cast::{Cast, cast_value};

/// Plans and their streams nest as deep as their SQL. This is address space: a thread takes memory
/// only for the part that it uses.
const THREAD_STACK: usize = 256 << 20;

pub(crate) struct Instance {
    pub database: Arc<DatabaseHandle>,
    /// The process that opened it. A forked child may not use it.
    pub origin: Origin,
    /// Where another process finds the database, if one can.
    pub address: Option<String>,
    /// The settings that the builder was given.
    pub opened_with: Values,
    /// The builder's defaults, which yield to what the database has stored.
    defaults: Values,
    /// The builder's values, as `SET` of a setting that connections share has changed them since.
    values: Mutex<Values>,
    /// Counts changes to `values`, so that connections notice them cheaply.
    changes: AtomicU64,
    /// Built by the first statement that needs it, with the memory and threads it was built for.
    engine: Mutex<Option<((usize, usize), Engine)>>,
    runtime: OnceLock<std::io::Result<Runtime>>,
}

impl Instance {
    #[cfg(test)]
    pub fn open(store: Store, values: Values) -> Result<Arc<Self>> {
        Self::open_at(store, Values::new(), values, None)
    }

    pub fn open_at(
        store: Store,
        defaults: Values,
        mut values: Values,
        address: Option<String>,
    ) -> Result<Arc<Self>> {
        let settings = Settings::resolve([&defaults, &values])?;
        let permission = match settings.access {
            Access::ReadOnly => Permission::ReadOnly,
            _ => Permission::ReadWrite,
        };
        let database = DatabaseHandle::open(store, permission, settings.tuning)?;
        database.home.history_period.want(values.remove("history").map(|_| settings.history));
        let instance = Arc::new(Self {
            database,
            origin: Origin::here(),
            defaults,
            opened_with: values.clone(),
            values: Mutex::new(values),
            address,
            changes: AtomicU64::new(0),
            engine: Mutex::new(None),
            runtime: OnceLock::new(),
        });
        instance.retune()?;
        if settings.access == Access::Writer {
            instance.database.home.claim()?;
        }
        Ok(instance)
    }

    pub fn close(&self) -> Result<()> {
        self.origin.check().and_then(|()| self.database.close())
    }

    pub fn changes(&self) -> u64 {
        self.changes.load(Ordering::Acquire)
    }

    /// The settings of a connection that has `own` values, where `stored` are the database's.
    pub fn settings(&self, stored: &Values, own: &Values) -> Result<Settings> {
        let settings = Settings::resolve([&self.defaults, stored, &*self.values.lock(), own])?;
        Ok(Settings {
            history: self.database.home.history_period.wanted().unwrap_or(settings.history),
            ..settings
        })
    }

    /// Sets or clears a value for all connections.
    pub fn set(&self, name: &str, value: Option<&str>) -> Result<()> {
        // What the program has forbidden stays so, whatever becomes of a stored default.
        if name == "file_access" && !self.settings(&Values::new(), &Values::new())?.file_access {
            return Ok(());
        }
        match value {
            Some(value) => self.values.lock().insert(name.into(), value.into()),
            None => self.values.lock().remove(name),
        };
        self.changes.fetch_add(1, Ordering::Release);
        self.retune()
    }

    /// Tunes the shards and the cache to the committed settings.
    pub fn retune(&self) -> Result<()> {
        let settings =
            self.settings(&self.database.home.last_catalog().settings, &Values::new())?;
        self.database.tune(settings.tuning);
        Ok(())
    }

    pub fn shard_of(&self, table: &str, key: &[Value]) -> Result<Uuid> {
        self.origin.check()?;
        let catalog = self.database.home.snapshot()?.state.catalog.clone();
        let table = catalog.table(catalog.spelled(table))?;
        if table.sharding.is_none() {
            return Ok(self.database.home.id());
        }
        let Schema { fields, key: positions, .. } = &*table.schema;
        if key.len() != positions.len() {
            return Err(Error::invalid(format!(
                "the key of \"{}\" has {} columns, not {}",
                table.name,
                positions.len(),
                key.len()
            )));
        }
        let mut row = vec![Value::Null; fields.len()];
        for (&position, value) in positions.iter().zip(key) {
            row[position] = cast_value(value.clone(), &fields[position].ty, Cast::Assignment)?;
            check_not_null(table, &fields[position], &row[position])?;
        }
        Ok(self.database.member_id(table, &table.shard_values(|position| &row[position])))
    }

    pub fn engine(&self, settings: &Settings) -> Result<Engine> {
        let size = (settings.tuning.query_bytes(), settings.tuning.threads);
        Ok(match &mut *self.engine.lock() {
            Some((built_for, engine)) if *built_for == size => engine.clone(),
            outdated => outdated.insert((size, Engine::new(size.0, size.1)?)).1.clone(),
        })
    }

    /// The threads that run queries, and the async API's blocking calls.
    pub fn runtime(&self) -> Result<&Handle> {
        self.origin.check()?;
        let runtime = self.runtime.get_or_init(start_runtime).as_ref();
        runtime.map(Runtime::handle).map_err(|error| Error::io("start", "the query threads", error))
    }
}

pub(crate) fn start_runtime() -> std::io::Result<Runtime> {
    Builder::new_multi_thread()
        .thread_name("silt-query")
        // Each async call that waits for the turn has a thread, and the holder must still get one.
        .max_blocking_threads(1 << 15)
        .thread_stack_size(THREAD_STACK)
        .enable_all()
        .build()
}

impl Drop for Instance {
    fn drop(&mut self) {
        if self.origin.is_inherited() {
            return std::mem::forget((
                self.database.clone(),
                self.engine.get_mut().take(),
                self.runtime.take(),
            ));
        }
        if let Err(error) = self.close() {
            tracing::error!(%error, "closing failed; call close() to get such errors");
        }
        // Waiting for its threads would panic inside another runtime.
        if let Some(Ok(runtime)) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
