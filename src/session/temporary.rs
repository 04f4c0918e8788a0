//! A connection's temporary tables, and how its statements come to see them.
//!
//! They are in a database of their own, in memory, so they disturb no other connection and work on
//! a read-only handle. While a transaction is open, one in that database goes along with it: it
//! begins at the first write there, shares the savepoints, and commits just after.

use std::cell::RefCell;
use std::sync::Arc;

use sqlparser::ast::OnCommit;

use super::{Route, Session, Write};
use crate::catalog::name::TEMPORARY;
use crate::catalog::{Catalog, Lifetime, ObjectId, QualifiedName, SearchPath};
use crate::error::Result;
use crate::interrupt::Interrupter;
use crate::shard::Durability;
use crate::statements::context::{Call, Context, Intent};
use crate::statements::ddl::{self, Subject};
use crate::statements::instance::Instance;
use crate::statements::output::Output;
use crate::statements::settings::{MIN_MEMORY_LIMIT, Settings, Values};
use crate::statements::spooled;
use crate::store::Store;
use crate::syntax::parse::Statement;
use crate::txn::{Isolation, Reader, SavepointState, Txn};

#[derive(Default)]
pub(super) struct TemporaryTables {
    /// What the open transaction has done to them.
    txn: Option<Txn>,
    /// For each savepoint of the open transaction, how far `txn` had come.
    savepoints: Vec<Option<SavepointState>>,
    /// The tables that each commit empties or drops.
    on_commit: Vec<(ObjectId, OnCommit)>,
    /// Plans are kept for as long as the catalog is the same one, so this is made only once.
    combined: RefCell<Option<CombinedCatalog>>,
    /// Opened for the first temporary object.
    instance: Option<Arc<Instance>>,
}

struct CombinedCatalog {
    permanent: Arc<Catalog>,
    temporary: Option<Arc<Catalog>>,
    combined: Arc<Catalog>,
}

impl TemporaryTables {
    /// `None` if there is no temporary object.
    fn reader(&self) -> Result<Option<Reader>> {
        let reader = match (&self.txn, &self.instance) {
            (Some(txn), _) => txn.reader(),
            (None, Some(instance)) => Txn::read_only(&instance.database)?.reader(),
            (None, None) => return Ok(None),
        };
        Ok(Some(reader).filter(|reader| reader.catalog().objects().next().is_some()))
    }

    fn combine(
        &self,
        permanent: &Arc<Catalog>,
        temporary: Option<&Arc<Catalog>>,
        path: &SearchPath,
    ) -> Arc<Catalog> {
        let known = &mut *self.combined.borrow_mut();
        known.take_if(|known| {
            !Arc::ptr_eq(&known.permanent, permanent)
                || known.temporary.as_ref().map(Arc::as_ptr) != temporary.map(Arc::as_ptr)
                || known.combined.search_path != *path
        });
        let known = known.get_or_insert_with(|| CombinedCatalog {
            permanent: permanent.clone(),
            temporary: temporary.cloned(),
            combined: Arc::new(permanent.combined(temporary.map(|catalog| &**catalog), path)),
        });
        known.combined.clone()
    }

    /// The transaction that is under way, or else a new one.
    fn take_txn(&mut self, settings: &Settings) -> Result<Txn> {
        if let Some(txn) = self.txn.take() {
            return Ok(txn);
        }
        let instance = match &mut self.instance {
            Some(instance) => instance,
            unopened => {
                let memory = (settings.tuning.memory_limit / 8).max(MIN_MEMORY_LIMIT);
                let values = [("access", "writer".into()), ("memory_limit", format!("{memory}B"))];
                let values = Values::from(values.map(|(name, value)| (name.to_owned(), value)));
                unopened.insert(Instance::open_at(Store::memory(), Values::new(), values, None)?)
            }
        };
        Txn::begin(&instance.database, Isolation::Snapshot)
    }

    /// Notes the open transaction's savepoint number `number`.
    pub fn save(&mut self, number: usize) {
        self.savepoints.truncate(number);
        self.savepoints.push(self.txn.as_ref().map(Txn::savepoint));
    }

    pub fn roll_back_to(&mut self, number: usize) -> Result<()> {
        match (&mut self.txn, self.savepoints.get(number)) {
            (Some(txn), Some(Some(savepoint))) => return txn.roll_back_to(savepoint),
            _ => self.txn = None,
        }
        Ok(())
    }

    /// Forgets what was not committed.
    pub fn end_transaction(&mut self) {
        self.txn = None;
        self.savepoints.clear();
    }

    /// Commits, if `commit_permanent` succeeds. All that could fail here is done before that.
    pub fn commit_after(
        &mut self,
        interrupter: &Interrupter,
        commit_permanent: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(mut txn) = self.txn.take() else { return commit_permanent() };
        let before = txn.savepoint();
        for (table, action) in &self.on_commit {
            ddl::at_commit(&mut txn, *table, *action)?;
        }
        txn.home.seal(&|| interrupter.check())?;
        if let Err(error) = commit_permanent() {
            // A commit that only waited too long leaves the transaction open.
            txn.roll_back_to(&before)?;
            self.txn = Some(txn);
            return Err(error);
        }
        let catalog = txn.catalog().clone();
        txn.commit(Durability::Durable, &|_, _| Ok(()), &|| Ok(()))?;
        self.on_commit.retain(|(table, _)| catalog.get(*table).is_some());
        Ok(())
    }

    /// Whether `name` means a temporary object, or else a temporary table's index.
    pub fn has(&self, name: QualifiedName<'_>) -> Result<bool> {
        Ok(self.reader()?.is_some_and(|reader| {
            let catalog = reader.catalog();
            catalog.find(name).is_some() || catalog.table_with_index(name).is_some()
        }))
    }
}

impl Session {
    /// `reader` with the connection's temporary tables and its search path.
    pub(super) fn as_seen(&self, reader: Reader) -> Result<Reader> {
        let (temporary, path) = (self.temporary.reader()?, &self.state.settings.search_path);
        if temporary.is_none() && path.is_none() {
            return Ok(reader);
        }
        let combined =
            self.temporary.combine(reader.catalog(), temporary.as_ref().map(Reader::catalog), path);
        Ok(reader.with(combined, temporary))
    }

    /// Runs `work`, which writes permanent objects, with the temporary tables and the search path in
    /// view.
    pub(super) fn run_as_seen(
        &self,
        txn: &mut Txn,
        call: Call<'_>,
        work: Write<'_>,
    ) -> Result<Output> {
        let (temporary, path) = (self.temporary.reader()?, &self.state.settings.search_path);
        if temporary.is_none() && path.is_none() {
            return self.run_to_end(txn, call, work);
        }
        let combined =
            self.temporary.combine(txn.catalog(), temporary.as_ref().map(Reader::catalog), path);
        txn.with_overlay(Lifetime::Permanent, combined, temporary, |txn| {
            self.run_to_end(txn, call, work)
        })
    }

    fn run_to_end(&self, txn: &mut Txn, call: Call<'_>, work: Write<'_>) -> Result<Output> {
        let cx = Context::new(&self.state, txn.reader(), call, Intent::Write);
        spooled::run_to_end(&cx, work(&cx, txn)?)
    }

    /// Runs `work`, which writes temporary objects. If it fails, it alone is undone.
    pub(super) fn write_temporary(&mut self, call: Call<'_>, work: Write<'_>) -> Result<Output> {
        let output = self.write_uncommitted(call, work);
        self.commit_unless_in_transaction(output, call)
    }

    fn write_uncommitted(&mut self, call: Call<'_>, work: Write<'_>) -> Result<Output> {
        let permanent = self.permanent_reader()?;
        let mut txn = self.temporary.take_txn(&self.state.settings)?;
        let (start, path) = (txn.savepoint(), &self.state.settings.search_path);
        let combined = self.temporary.combine(permanent.catalog(), Some(txn.catalog()), path);
        txn.set_foreign_keys(self.foreign_keys);
        let mut outcome = txn.with_overlay(Lifetime::Temporary, combined, Some(permanent), |txn| {
            self.run_to_end(txn, call, work)
        });
        if self.state.sequences.has_used() {
            // Any write has the database log the permanent sequences that were drawn from.
            outcome = outcome.and_then(|output| {
                self.write(call, Route::HOME, &|_, _| Ok(Output::default())).map(|_| output)
            });
        }
        if outcome.is_err() {
            txn.roll_back_to(&start).inspect_err(|_| self.roll_back())?;
        }
        self.temporary.txn = Some(txn);
        outcome
    }

    fn commit_unless_in_transaction(
        &mut self,
        output: Result<Output>,
        call: Call<'_>,
    ) -> Result<Output> {
        if self.in_transaction() {
            return output;
        }
        let committed = output.and_then(|output| {
            self.temporary.commit_after(call.interrupter, || Ok(())).map(|()| output)
        });
        self.temporary.end_transaction();
        committed
    }

    /// Runs a statement that changes definitions, in the database that has its subject.
    pub(super) fn define(&mut self, statement: &Statement, call: Call<'_>) -> Result<Output> {
        let work = |cx: &Context<'_>, txn: &mut Txn| ddl::run(cx, txn, statement);
        match ddl::subject(statement) {
            Some(Subject::Existing(name)) if self.temporary.has(name)? => {
                self.write_temporary(call, &work)
            }
            Some(Subject::Trigger(name))
                if let Some(reader) = self.temporary.reader()?
                    && reader.catalog().with_trigger(name).is_some() =>
            {
                self.write_temporary(call, &work)
            }
            Some(Subject::New(name, on_commit)) if self.is_temporary_schema(name, call)? => {
                let existed = self.temporary.has(name)?;
                let output = self.write_uncommitted(call, &work);
                let table = self.temporary.txn.as_ref().and_then(|txn| txn.catalog().find(name));
                if let (Some(table), Some(action), false) = (table, on_commit, existed) {
                    self.temporary.on_commit.push((table.id(), action));
                }
                self.commit_unless_in_transaction(output, call)
            }
            None if matches!(statement, Statement::SetConstraints { .. })
                && self.temporary.reader()?.is_some() =>
            {
                self.write(call, Route::HOME, &work)?;
                self.write_temporary(call, &work)
            }
            _ => self.write(call, Route::HOME, &work),
        }
    }

    fn is_temporary_schema(&self, name: QualifiedName<'_>, call: Call<'_>) -> Result<bool> {
        let Some(schema) = name.notable_schema() else { return Ok(false) };
        self.read(call, |cx| Ok(cx.reader.catalog().schema(schema) == Some(TEMPORARY)))
    }
}
