//! `SET` and `ALTER DATABASE SET`, and keeping a connection's settings up to date.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Route, Session};
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::interrupt::Interrupter;
use crate::statements::context::Call;
use crate::statements::output::Output;
use crate::statements::settings::{self, Access, Settings, Values};

/// What a connection's settings are worked out from, beside the database's and the handle's values.
#[derive(Default)]
pub(super) struct ConnectionSettings {
    /// From `SET`.
    values: Values,
    /// From `SET LOCAL`. `None` is the value that the setting has without any `SET`.
    local: BTreeMap<String, Option<String>>,
    /// The catalog, and the count of changes to the handle's values, when they were last worked out.
    resolved_for: Option<(Arc<Catalog>, u64)>,
}

impl ConnectionSettings {
    /// Forgets what `SET LOCAL` has said.
    pub fn end_transaction(&mut self) {
        if !std::mem::take(&mut self.local).is_empty() {
            self.resolved_for = None;
        }
    }

    /// The catalog that the running statement's settings came from.
    pub fn catalog(&self) -> Option<&Arc<Catalog>> {
        self.resolved_for.as_ref().map(|(catalog, _)| catalog)
    }
}

/// Whom a statement gives a setting's value to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SetFor {
    /// `SET`.
    Connection,
    /// `SET LOCAL`.
    Transaction,
    /// `ALTER DATABASE SET`.
    Database,
}

/// The values that `SET` had given before [`Session::override_settings`].
pub(crate) struct SavedSettings(Values);

fn assign(values: &mut Values, name: &str, value: Option<&str>) {
    match value {
        Some(value) => values.insert(name.into(), value.into()),
        None => values.remove(name),
    };
}

impl Session {
    pub fn current_settings(&mut self) -> Result<&Settings> {
        self.resolve_settings().map(|()| &self.state.settings)
    }

    /// Works the settings out again, if the catalog or the handle's values have changed.
    pub(super) fn resolve_settings(&mut self) -> Result<()> {
        let instance = &self.state.instance;
        let catalog = match &self.open {
            Some(open) => open.txn.catalog().clone(),
            None => instance.database.home.last_catalog(),
        };
        let changes = instance.changes();
        if let Some((seen, count)) = &self.settings.resolved_for
            && Arc::ptr_eq(seen, &catalog)
            && *count == changes
        {
            return Ok(());
        }
        let had_file_access = self.state.settings.file_access;
        let mut own = self.settings.values.clone();
        for (name, value) in &self.settings.local {
            assign(&mut own, name, value.as_deref());
        }
        let settings = instance.settings(&catalog.settings, &own)?;
        if settings.zone != self.state.settings.zone {
            self.state.compiled.clear();
        }
        self.state.settings = settings;
        self.state.settings.file_access &= had_file_access;
        instance.retune()?;
        self.settings.resolved_for = Some((catalog, changes));
        Ok(())
    }

    /// Gives the connection `values`, each with its setting's name, until they are restored.
    pub fn override_settings(&mut self, values: &[(&str, &str)]) -> SavedSettings {
        let saved = SavedSettings(self.settings.values.clone());
        for (name, value) in values {
            assign(&mut self.settings.values, name, Some(value));
        }
        self.settings.resolved_for = None;
        saved
    }

    pub fn restore_settings(&mut self, saved: SavedSettings) {
        (self.settings.values, self.settings.resolved_for) = (saved.0, None);
    }

    /// What `SET name = 'value'` does.
    pub fn set_by_name(&mut self, name: &str, value: &str, stop: &Interrupter) -> Result<()> {
        self.guarded(stop, |session, interrupter| {
            let call = Call { params: &[], interrupter };
            session.set(&name.to_lowercase(), Some(value), SetFor::Connection, call).map(drop)
        })
    }

    /// Takes back every `SET` of the connection's own settings.
    pub(super) fn reset_settings(&mut self) -> Result<()> {
        self.settings = ConnectionSettings::default();
        self.resolve_settings()
    }

    /// Gives the setting `name` a value, or with `None` its default.
    pub(super) fn set(
        &mut self,
        name: &str,
        value: Option<&str>,
        set_for: SetFor,
        call: Call<'_>,
    ) -> Result<Output> {
        let wanted = self.check_setting(name, value, set_for)?;
        let instance = &self.state.instance;
        match (name, set_for) {
            (_, SetFor::Transaction)
                if settings::is_shared(name) || matches!(name, "history" | "file_access") =>
            {
                return Err(Error::unsupported(format!(
                    "SET LOCAL does not support {name}, which outlasts a transaction"
                )));
            }
            (_, SetFor::Transaction) if !self.in_transaction() => {
                return Ok(Output::warning("SET LOCAL has no effect outside a transaction"));
            }
            (_, SetFor::Transaction) => {
                self.settings.local.insert(name.into(), value.map(Into::into));
            }
            ("history", SetFor::Connection) if self.state.settings.access == Access::ReadOnly => {
                instance.database.home.history_period.want(value.map(|_| wanted.history));
            }
            // A writer that did not know of the period would delete the past, so it is stored.
            ("history", SetFor::Connection) if value.is_some() => {
                self.store_setting(name, value, call, |catalog| {
                    Ok(catalog.history()? != wanted.history)
                })?;
            }
            ("history", SetFor::Connection) if !self.state.settings.history.is_zero() => {
                return Ok(Output::warning(
                    "history is stored in the database, and stays; SET history = '0' ends it",
                ));
            }
            (_, SetFor::Database) => self.store_setting(name, value, call, |_| Ok(true))?,
            _ if settings::is_shared(name) => {
                instance.set(name, value.or(instance.opened_with.get(name).map(String::as_str)))?;
            }
            _ => {
                self.settings.local.remove(name);
                assign(&mut self.settings.values, name, value);
            }
        }
        self.settings.resolved_for = None;
        self.resolve_settings().map(|()| Output::default())
    }

    /// The settings as they would be after the change, if SQL may make it.
    fn check_setting(&self, name: &str, value: Option<&str>, set_for: SetFor) -> Result<Settings> {
        let present = &self.state.settings;
        let mut wanted = present.clone();
        match value {
            Some(value) => wanted.set(name, value)?,
            None => wanted.set(name, &Settings::default().get(name)?)?,
        }
        if name == "access" {
            return Err(Error::invalid("access can be set only when the database is opened"));
        }
        if wanted.file_access && !present.file_access {
            return Err(Error::invalid("file_access cannot be turned on again by SQL"));
        }
        let names_workers = name == "workers" && !wanted.workers.is_empty();
        if names_workers && (set_for == SetFor::Database || !present.file_access) {
            return Err(Error::invalid(
                "workers cannot be stored in the database, or set with file_access off",
            ));
        }
        Ok(wanted)
    }

    /// Writes the value to the catalog, unless `is_needed` is false for the catalog as it is.
    fn store_setting(
        &mut self,
        name: &str,
        value: Option<&str>,
        call: Call<'_>,
        is_needed: impl Fn(&Catalog) -> Result<bool>,
    ) -> Result<()> {
        let instance = self.state.instance.clone();
        // A period that the handle was opened with would be stored again over this one.
        let history = instance.database.home.history_period.wanted();
        if name == "history" {
            instance.database.home.history_period.want(None);
        }
        let written = self.write(call, Route::HOME, &|_, txn| {
            if is_needed(txn.catalog())? {
                assign(&mut txn.catalog_mut().settings, name, value);
            }
            Ok(Output::default())
        });
        written.inspect_err(|_| instance.database.home.history_period.want(history))?;
        // The connection's and the handle's values would hide the stored one, so they are cleared.
        // Inside a transaction they stay, since a rollback could not bring them back.
        if !self.in_transaction() {
            self.settings.values.remove(name);
            instance.set(name, None)?;
        }
        Ok(())
    }
}
