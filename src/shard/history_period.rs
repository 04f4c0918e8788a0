//! How long past versions stay: the stored setting, or one that is about to be stored.
//!
//! Opening a database must not disturb its writer. So a period that a handle was opened with is
//! not committed by itself, but rides on that handle's next commit.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::value::cast::parse_duration;

impl Catalog {
    /// The stored period of history.
    pub(crate) fn history(&self) -> Result<Duration> {
        self.settings.get("history").map_or(Ok(Duration::ZERO), |period| parse_duration(period))
    }
}

#[derive(Default)]
pub(crate) struct HistoryPeriod {
    wanted: Mutex<Option<Duration>>,
}

impl HistoryPeriod {
    /// The period that this handle was given, for as long as no commit has stored it.
    pub fn wanted(&self) -> Option<Duration> {
        *self.wanted.lock()
    }

    /// Has the next commit store `period`, so that later writers keep to it too.
    pub fn want(&self, period: Option<Duration>) {
        *self.wanted.lock() = period;
    }

    /// How long versions stay. The stored setting is read here, so that no writer can clean up
    /// before it has learnt of it.
    pub(super) fn in_force(&self, catalog: &Catalog) -> Result<Duration> {
        self.wanted().map_or_else(|| catalog.history(), Ok)
    }

    /// `catalog` with the wanted period in it, unless none is wanted or it is `committed` already.
    pub(super) fn stored_in(
        &self,
        catalog: &Catalog,
        committed: impl FnOnce() -> Arc<Catalog>,
    ) -> Result<Option<Arc<Catalog>>> {
        let Some(wanted) = self.wanted() else { return Ok(None) };
        if wanted == committed().history()? {
            self.want(None);
            return Ok(None);
        }
        let mut catalog = catalog.clone();
        catalog.settings.insert("history".into(), format!("{} microseconds", wanted.as_micros()));
        Ok(Some(Arc::new(catalog)))
    }
}
