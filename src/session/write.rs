//! The one way in for a statement that writes.

use sqlparser::ast::TransactionAccessMode;

use super::Session;
use super::route::{Footprint, Route};
use super::transaction::Write;
use crate::catalog::{Catalog, Object, QualifiedName};
use crate::error::{Error, ErrorKind, Result};
use crate::statements::context::Call;
use crate::statements::output::Output;
use crate::statements::settings::Access;

impl Session {
    /// Runs `work` in the open transaction, or else in one of its own, where it may run several times.
    pub fn write(&mut self, call: Call<'_>, route: Route, work: Write<'_>) -> Result<Output> {
        if route == Route::Temporary {
            return self.write_temporary(call, work);
        }
        self.require_writable()?;
        if route != Route::Members {
            self.state.instance.database.home.admit()?;
        }
        match self.open.take() {
            Some(open) => self.write_in_transaction(open, call, route, work),
            None => self.autocommit(call, route, work),
        }
    }

    /// The route of a statement that writes rows to `table`. Its `footprint` is asked for only
    /// where that matters: in the home shard, where it decides when the turn is taken.
    pub fn route(
        &self,
        table: QualifiedName<'_>,
        footprint: impl FnOnce(&Self) -> Footprint,
    ) -> Result<Route> {
        Ok(if self.temporary.has(table)? {
            Route::Temporary
        } else if self.is_sharded(table)? {
            Route::Members
        } else if self.open.as_ref().is_some_and(|open| !open.follows_commits()) {
            Route::HOME
        } else {
            Route::Home(footprint(self))
        })
    }

    fn is_sharded(&self, table: QualifiedName<'_>) -> Result<bool> {
        let is_sharded_in = |catalog: &Catalog| {
            let found = || catalog.find_along(table, &self.state.settings.search_path);
            catalog.has_sharded_tables()
                && matches!(found(), Some(Object::Table(table)) if table.sharding.is_some())
        };
        let shard = &self.state.instance.database.home;
        match (&self.open, self.settings.catalog()) {
            (Some(open), _) => Ok(is_sharded_in(open.txn.catalog())),
            (None, Some(catalog)) if shard.is_writer() || is_sharded_in(catalog) => {
                Ok(is_sharded_in(catalog))
            }
            // A follower may not have seen the table yet, and must not claim the home shard for it.
            (None, _) => {
                shard.look_for_commits()?;
                Ok(is_sharded_in(&shard.snapshot()?.state.catalog))
            }
        }
    }

    fn require_writable(&self) -> Result<()> {
        if self.state.settings.access == Access::ReadOnly {
            return self.state.instance.database.home.check_writable();
        }
        match self.open.as_ref().is_some_and(|open| open.access == TransactionAccessMode::ReadOnly)
        {
            true => Err(Error::new(ErrorKind::ReadOnly, "the transaction is read-only")),
            false => Ok(()),
        }
    }
}
