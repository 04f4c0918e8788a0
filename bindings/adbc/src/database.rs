//! The driver, and a database that it has opened.

use adbc_core::error::{Result, Status};
use adbc_core::options::{OptionConnection, OptionDatabase, OptionValue};
use adbc_core::{Database, Driver, Optionable};
use siltdb::blocking;

use crate::connection::SiltConnection;
use crate::error::{error, guarded};
use crate::options::{self, only_strings};

/// The defaults that users of other databases' drivers expect.
pub fn with_driver_defaults(builder: blocking::Builder) -> blocking::Builder {
    builder.set_default("isolation", "read committed").set_default("on_conflict", "error")
}

#[derive(Default)]
pub struct SiltDriver;

impl Driver for SiltDriver {
    type DatabaseType = SiltDatabase;

    fn new_database(&mut self) -> Result<SiltDatabase> {
        self.new_database_with_opts([])
    }

    fn new_database_with_opts(
        &mut self,
        given: impl IntoIterator<Item = (OptionDatabase, OptionValue)>,
    ) -> Result<SiltDatabase> {
        let mut builder = with_driver_defaults(blocking::Database::builder());
        let mut location = String::from(":memory:");
        for (key, value) in given {
            match key {
                OptionDatabase::Uri => location = options::text(value)?,
                key => {
                    builder = builder.set(options::setting(key.as_ref())?, options::text(value)?)
                }
            }
        }
        Ok(SiltDatabase { database: guarded(|| builder.open(&location))?, location })
    }
}

pub struct SiltDatabase {
    database: blocking::Database,
    location: String,
}

impl Optionable for SiltDatabase {
    type Option = OptionDatabase;

    fn set_option(&mut self, key: OptionDatabase, _: OptionValue) -> Result<()> {
        let key = key.as_ref();
        Err(error(Status::InvalidState, format!("set \"{key}\" before the database is opened")))
    }

    fn get_option_string(&self, key: OptionDatabase) -> Result<String> {
        match key {
            OptionDatabase::Uri => Ok(self.location.clone()),
            key => Err(options::unset(key.as_ref())),
        }
    }

    only_strings!();
}

impl Database for SiltDatabase {
    type ConnectionType = SiltConnection;

    fn new_connection(&self) -> Result<SiltConnection> {
        self.new_connection_with_opts([])
    }

    fn new_connection_with_opts(
        &self,
        given: impl IntoIterator<Item = (OptionConnection, OptionValue)>,
    ) -> Result<SiltConnection> {
        let mut connection = SiltConnection::new(guarded(|| Ok(self.database.connect()))?);
        given.into_iter().try_for_each(|(key, value)| connection.set_option(key, value))?;
        Ok(connection)
    }
}
