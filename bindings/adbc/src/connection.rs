//! A connection: its options, its transaction, and the calls that describe the database.

use std::collections::HashSet;
use std::sync::Arc;

use adbc_core::error::{Result, Status};
use adbc_core::options::{InfoCode, ObjectDepth, OptionConnection, OptionValue};
use adbc_core::{CancelHandle, Connection, Optionable, schemas};
use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use siltdb::blocking;

use crate::catalog::{self, DATABASE, Filter};
use crate::error::{error, guarded, unsupported};
use crate::info;
use crate::options::{self, only_strings};
use crate::results::{self, Reader};
use crate::statement::{Canceller, SiltStatement};

pub struct SiltConnection {
    connection: Arc<blocking::Connection>,
    autocommit: bool,
}

impl SiltConnection {
    pub fn new(connection: blocking::Connection) -> Self {
        Self { connection: Arc::new(connection), autocommit: true }
    }

    fn set(&self, name: &str, value: &str) -> Result<()> {
        guarded(|| self.connection.set(name, value))
    }

    fn end_transaction(&self, sql: &str) -> Result<()> {
        if self.autocommit {
            return Err(error(Status::InvalidState, format!("{sql} needs autocommit to be off")));
        }
        guarded(|| self.connection.execute(sql, &[])).map(drop)
    }

    fn set_autocommit(&mut self, autocommit: bool) -> Result<()> {
        if autocommit && !self.autocommit {
            self.commit()?;
        }
        guarded(|| self.connection.set_autocommit(autocommit))?;
        self.autocommit = autocommit;
        Ok(())
    }
}

/// The value of the setting `isolation` for one of ADBC's levels.
fn isolation(level: &str) -> Result<&'static str> {
    match level.strip_prefix("adbc.connection.transaction.isolation.") {
        Some("default" | "read_uncommitted" | "read_committed") => Ok("read committed"),
        Some("repeatable_read" | "snapshot") => Ok("snapshot"),
        Some("serializable") => Ok("serializable"),
        _ => Err(unsupported(&format!("the isolation level \"{level}\""))),
    }
}

impl Optionable for SiltConnection {
    type Option = OptionConnection;

    fn set_option(&mut self, key: OptionConnection, value: OptionValue) -> Result<()> {
        match key {
            OptionConnection::AutoCommit => self.set_autocommit(value.try_into()?),
            OptionConnection::ReadOnly if bool::try_from(&value)? => {
                Err(unsupported("a read-only connection; set silt.access to read_only"))
            }
            OptionConnection::ReadOnly => Ok(()),
            OptionConnection::CurrentCatalog => catalog::require(Some(&options::text(value)?)),
            OptionConnection::CurrentSchema => self.set("search_path", &options::text(value)?),
            OptionConnection::IsolationLevel => {
                self.set("isolation", isolation(&options::text(value)?)?)
            }
            key => self.set(options::setting(key.as_ref())?, &options::text(value)?),
        }
    }

    fn get_option_string(&self, key: OptionConnection) -> Result<String> {
        match key {
            OptionConnection::AutoCommit => Ok(self.autocommit.to_string()),
            OptionConnection::CurrentCatalog => Ok(DATABASE.into()),
            OptionConnection::CurrentSchema => {
                guarded(|| catalog::current_schema(&self.connection))
            }
            key => {
                let name = options::setting(key.as_ref());
                let params = siltdb::params![name.map_err(|_| options::unset(key.as_ref()))?];
                guarded(|| self.connection.query_row("SELECT current_setting(?)", params)?.get(0))
            }
        }
    }

    only_strings!();
}

impl Connection for SiltConnection {
    type StatementType = SiltStatement;

    fn new_statement(&mut self) -> Result<SiltStatement> {
        Ok(SiltStatement::new(self.connection.clone()))
    }

    fn get_cancel_handle(&self) -> Box<dyn CancelHandle> {
        Box::new(Canceller(self.connection.cancel_handle()))
    }

    fn get_info(&self, codes: Option<HashSet<InfoCode>>) -> Result<Reader> {
        guarded(|| info::batch(codes.as_ref())).map(results::of_batch)
    }

    fn get_objects(
        &self,
        depth: ObjectDepth,
        catalog: Option<&str>,
        schema: Option<&str>,
        table: Option<&str>,
        table_types: Option<Vec<&str>>,
        column: Option<&str>,
    ) -> Result<Reader> {
        let filter = Filter { depth, catalog, schema, table, table_types, column };
        guarded(|| catalog::objects(&self.connection, &filter)).map(results::of_batch)
    }

    fn get_table_schema(
        &self,
        catalog: Option<&str>,
        schema: Option<&str>,
        table: &str,
    ) -> Result<Schema> {
        catalog::require(catalog)?;
        let sql = format!("SELECT * FROM {}", catalog::qualified(schema, table));
        guarded(|| Ok(results::schema_of(&self.connection.prepare(&sql)?.columns()?)))
    }

    fn get_table_types(&self) -> Result<Reader> {
        guarded(catalog::table_types).map(results::of_batch)
    }

    fn get_statistic_names(&self) -> Result<Reader> {
        Ok(results::of_batch(RecordBatch::new_empty(schemas::GET_STATISTIC_NAMES_SCHEMA.clone())))
    }

    fn get_statistics(
        &self,
        _: Option<&str>,
        _: Option<&str>,
        _: Option<&str>,
        _: bool,
    ) -> Result<Reader> {
        Err(unsupported("statistics; use SUMMARIZE"))
    }

    fn commit(&mut self) -> Result<()> {
        self.end_transaction("COMMIT")
    }

    fn rollback(&mut self) -> Result<()> {
        self.end_transaction("ROLLBACK")
    }

    fn read_partition(&self, _: impl AsRef<[u8]>) -> Result<Reader> {
        Err(unsupported("partitioned results"))
    }
}
