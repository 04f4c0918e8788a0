//! Opening and closing a database.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use object_store::ObjectStore;
use uuid::Uuid;

use super::changes::ChangeReader;
use super::{Changes, Connection};
use crate::error::{Error, Result};
use crate::statements::instance::Instance;
use crate::statements::live;
use crate::statements::settings::{Settings, Values};
use crate::store::{ObjectFolder, Store};
use crate::value::Value;

/// An open database. Clones are cheap and share it, across threads and tasks.
///
/// It stays open until [`close`](Self::close), or until the last clone, connection and result is dropped.
///
/// Any number of processes may open and write one folder. A forked child must open it for itself: a
/// handle that it has inherited only gives errors.
#[derive(Clone)]
pub struct Database {
    pub(super) instance: Arc<Instance>,
}

/// The settings with which a database is opened, and where it is stored.
#[derive(Clone, Default)]
pub struct Builder {
    defaults: Values,
    values: Values,
    objects: Option<Arc<dyn ObjectStore>>,
}

/// Leaves out the store, whose own `Debug` may show its credentials.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("settings", &self.values).finish_non_exhaustive()
    }
}

impl Builder {
    /// Gives a setting, by its name in SQL, a value for every connection. Opening checks both.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.values.insert(name.to_lowercase(), value.to_string());
        self
    }

    /// Like [`set`](Self::set), for a value that yields to one that `ALTER DATABASE SET` has stored.
    pub fn set_default(mut self, name: &str, value: impl ToString) -> Self {
        self.defaults.insert(name.to_lowercase(), value.to_string());
        self
    }

    /// Keeps the database in `store`, which must offer create-only puts. The location is then a
    /// prefix inside it.
    pub fn object_store(mut self, store: Arc<dyn ObjectStore>) -> Self {
        self.objects = Some(store);
        self
    }

    /// Opens the database at `location`, as [`Database::open`] does.
    pub async fn open(self, location: impl AsRef<Path>) -> Result<Database> {
        let location = location.as_ref().to_owned();
        on_own_thread(move || self.open_here(&location)).await
    }

    /// Checks the database at `location`, as [`Database::verify`] does.
    pub async fn verify(self, location: impl AsRef<Path>) -> Result<Vec<Error>> {
        let location = location.as_ref().to_owned();
        on_own_thread(move || self.verify_here(&location)).await
    }

    pub(super) fn open_here(self, location: &Path) -> Result<Database> {
        let store = self.store_at(location)?;
        // A worker can open a folder or a bucket by its address, but not memory or the caller's store.
        let address = match &store {
            Store::Disk(folder) if folder.is_memory() => None,
            Store::Disk(_) => {
                std::path::absolute(location).ok().map(|path| path.display().to_string())
            }
            Store::Object(_) => self.objects.is_none().then(|| location.display().to_string()),
        };
        Ok(Database { instance: Instance::open_at(store, self.defaults, self.values, address)? })
    }

    pub(super) fn verify_here(self, location: &Path) -> Result<Vec<Error>> {
        let tuning = Settings::resolve([&self.values])?.tuning;
        let problems = crate::database::verify(self.store_at(location)?, tuning)?;
        if !problems.is_empty() {
            return Ok(problems);
        }
        let (store, mut values) = (self.store_at(location)?, self.values);
        values.insert("access".into(), "read_only".into());
        live::verify(Instance::open_at(store, self.defaults, values, None)?)
    }

    fn store_at(&self, location: &Path) -> Result<Store> {
        match &self.objects {
            None => Store::at(location),
            Some(objects) => {
                let name = location.to_string_lossy();
                let prefix = object_store::path::Path::parse(&name)
                    .map_err(|error| Error::invalid(error.to_string()))?;
                Ok(Store::Object(ObjectFolder::new(objects.clone(), prefix, &name)))
            }
        }
    }
}

/// Runs blocking `work` for which the database has no threads yet, or no longer.
async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().spawn(move || drop(sender.send(work())));
    thread.map_err(|error| Error::io("start", "a thread", error))?;
    receiver.await.map_err(|_| Error::internal("a thread panicked"))?
}

impl Database {
    /// Opens a folder (created if missing), `s3://bucket/prefix`, or `:memory:`.
    ///
    /// A folder that holds anything but a Silt database is refused, and left as it is.
    pub async fn open(location: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open(location).await
    }

    /// For opening with settings, or on the caller's own object store.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A new connection, with its own transaction and settings. Connections are cheap.
    pub fn connect(&self) -> Connection {
        Connection::new(&self.instance)
    }

    /// The changes to `table` after version `after`, and then each new commit's as it comes, also
    /// from another process. They are what `changes()` gives in SQL.
    ///
    /// An earlier version than the current one needs the setting `history`. The stream keeps the log
    /// from where it has read, so drop one that is no longer read.
    pub async fn changes(&self, table: &str, after: u64) -> Result<Changes> {
        self.changes_from(table, Some(&after.to_string())).await
    }

    /// The changes after a [`Change::position`](super::Change::position), or with `None` from now on.
    /// Those of a sharded table are in order within each shard.
    pub async fn changes_from(&self, table: &str, position: Option<&str>) -> Result<Changes> {
        let (instance, table) = (self.instance.clone(), table.to_owned());
        let position = position.map(str::to_owned);
        let open = move || ChangeReader::new(&instance, &table, position.as_deref());
        on_own_thread(open).await.map(Changes::new)
    }

    /// The shard that the row with this primary key belongs to, as `silt.shards` names it. Producers
    /// that send each shard's rows to one process never take shards from each other.
    pub async fn shard_of(&self, table: &str, key: &[Value]) -> Result<Uuid> {
        let (instance, table, key) = (self.instance.clone(), table.to_owned(), key.to_vec());
        let job = self.instance.runtime()?.spawn_blocking(move || instance.shard_of(&table, &key));
        job.await.map_err(Error::internal)?
    }

    /// Reads all of the database at `location`, checks every checksum, order and reference, and
    /// gives each problem that it finds. The database may be in use, or too damaged to open.
    ///
    /// The call itself fails only if there is no database that this version can read.
    pub async fn verify(location: impl AsRef<Path>) -> Result<Vec<Error>> {
        Self::builder().verify(location).await
    }

    /// Copies the database to a new or empty folder or `s3://` prefix, and verifies the copy.
    ///
    /// The copy is a database with every commit that was acknowledged before the call, and only
    /// whole ones. Writers carry on meanwhile. A copy that was interrupted cannot be opened.
    pub async fn backup(&self, destination: impl AsRef<Path>) -> Result<()> {
        let (database, destination) = (self.clone(), destination.as_ref().to_owned());
        on_own_thread(move || database.backup_here(&destination)).await
    }

    pub(super) fn backup_here(&self, destination: &Path) -> Result<()> {
        self.instance.origin.check()?;
        match Store::at(destination)? {
            Store::Disk(folder) if folder.is_memory() => {
                Err(Error::invalid("a backup in :memory: would be gone at once"))
            }
            destination => self.instance.database.back_up(destination),
        }
    }

    /// Makes every commit durable and ends background work. Clones and connections fail from
    /// then on. Dropping the last handle does the same, but cannot report an error.
    pub async fn close(self) -> Result<()> {
        on_own_thread(move || self.instance.close()).await
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database")
            .field("location", &self.instance.database.store().locate(""))
            .finish()
    }
}
