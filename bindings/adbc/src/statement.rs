//! A statement: SQL with the parameters that were bound to it, or an ingestion.

use std::sync::Arc;

use adbc_core::error::{Result, Status};
use adbc_core::options::{OptionStatement, OptionValue};
use adbc_core::{CancelHandle, Optionable, PartitionedResult, Statement};
use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use siltdb::{Value, blocking};

use crate::catalog;
use crate::error::{error, guarded, unsupported};
use crate::ingest::Ingest;
use crate::options::{self, only_strings};
use crate::results::{self, Reader};

const BIND_BY_NAME: &str = "adbc.statement.bind_by_name";

pub struct Canceller(pub siltdb::CancelHandle);

impl CancelHandle for Canceller {
    fn try_cancel(&self) -> Result<()> {
        self.0.cancel();
        Ok(())
    }
}

pub struct SiltStatement {
    connection: Arc<blocking::Connection>,
    /// Setting SQL clears the table to ingest into, and the other way round.
    prepared: Option<blocking::Statement>,
    ingest: Ingest,
    /// A row for each set of parameters, or the rows to ingest. Executing uses them up.
    bound: Option<Reader>,
    binds_by_name: bool,
}

impl SiltStatement {
    pub fn new(connection: Arc<blocking::Connection>) -> Self {
        Self {
            connection,
            prepared: None,
            ingest: Ingest::default(),
            bound: None,
            binds_by_name: false,
        }
    }

    fn prepared(&self) -> Result<&blocking::Statement> {
        self.prepared
            .as_ref()
            .ok_or_else(|| error(Status::InvalidState, "the statement has no SQL"))
    }

    /// The sets of parameters in each batch of `bound`. With nothing bound there is one empty set.
    fn parameters(
        &self,
        statement: &blocking::Statement,
        bound: Option<Reader>,
    ) -> impl Iterator<Item = siltdb::Result<Vec<Vec<Value>>>> {
        let unbound = bound.is_none().then(|| Ok(vec![Vec::new()]));
        let batches = bound.into_iter().flatten();
        batches.map(move |batch| self.sets_of(statement, &batch?)).chain(unbound)
    }

    fn sets_of(
        &self,
        statement: &blocking::Statement,
        batch: &RecordBatch,
    ) -> siltdb::Result<Vec<Vec<Value>>> {
        let mut sets = vec![Vec::with_capacity(batch.num_columns()); batch.num_rows()];
        for column in batch.columns() {
            sets.iter_mut()
                .zip(Value::from_arrow(column)?)
                .for_each(|(set, value)| set.push(value));
        }
        if !self.binds_by_name || statement.parameter_names().contains(&None) {
            return Ok(sets);
        }
        let names = || batch.schema_ref().fields().iter().map(|field| field.name().as_str());
        sets.into_iter().map(|set| statement.named(&names().zip(set).collect::<Vec<_>>())).collect()
    }

    /// The rows for all sets of parameters, one after the other.
    fn query(
        &self,
        statement: &blocking::Statement,
        bound: Option<Reader>,
    ) -> siltdb::Result<Reader> {
        let sets = self.parameters(statement, bound).collect::<siltdb::Result<Vec<_>>>()?.concat();
        if let [params] = &sets[..] {
            let mut rows = statement.query(params)?;
            rows.wait()?;
            return Ok(results::stream(results::schema_of(rows.columns()), rows.batches()));
        }
        // All run now, since the caller need not read the result of a write.
        let (mut schema, mut batches) = (None, Vec::new());
        for params in &sets {
            let rows = statement.query(params)?;
            if schema.is_none() && !params.iter().any(Value::is_null) {
                schema = Some(results::schema_of(rows.columns()));
            }
            batches.extend(rows.batches().collect::<siltdb::Result<Vec<_>>>()?);
        }
        let schema = match schema {
            Some(schema) => schema,
            None => results::schema_of(&statement.columns()?),
        };
        Ok(results::stream(schema, batches.into_iter().map(Ok)))
    }
}

impl Optionable for SiltStatement {
    type Option = OptionStatement;

    fn set_option(&mut self, key: OptionStatement, value: OptionValue) -> Result<()> {
        match key {
            OptionStatement::TargetTable => {
                (self.ingest.table, self.prepared) = (Some(options::text(value)?), None);
            }
            OptionStatement::TargetDbSchema => self.ingest.schema = Some(options::text(value)?),
            OptionStatement::TargetCatalog => catalog::require(Some(&options::text(value)?))?,
            OptionStatement::Temporary => self.ingest.is_temporary = value.try_into()?,
            OptionStatement::IngestMode => self.ingest.mode = (&value).try_into()?,
            key if key.as_ref() == BIND_BY_NAME => self.binds_by_name = value.try_into()?,
            key => return Err(options::unknown(key.as_ref())),
        }
        Ok(())
    }

    fn get_option_string(&self, key: OptionStatement) -> Result<String> {
        let value = match key {
            OptionStatement::TargetTable => self.ingest.table.clone(),
            OptionStatement::TargetDbSchema => self.ingest.schema.clone(),
            OptionStatement::Temporary => Some(self.ingest.is_temporary.to_string()),
            OptionStatement::IngestMode => Some(self.ingest.mode.into()),
            _ => None,
        };
        value.ok_or_else(|| options::unset(key.as_ref()))
    }

    only_strings!();
}

impl Statement for SiltStatement {
    fn bind(&mut self, batch: RecordBatch) -> Result<()> {
        self.bind_stream(results::of_batch(batch))
    }

    fn bind_stream(&mut self, reader: Reader) -> Result<()> {
        self.bound = Some(reader);
        Ok(())
    }

    fn execute(&mut self) -> Result<Reader> {
        if self.ingest.table.is_some() {
            self.execute_update()?;
            return Ok(results::stream(Schema::empty(), std::iter::empty()));
        }
        let bound = self.bound.take();
        let statement = self.prepared()?;
        guarded(|| self.query(statement, bound))
    }

    fn execute_update(&mut self) -> Result<Option<i64>> {
        let bound = self.bound.take();
        let count = if let Some(table) = &self.ingest.table {
            let rows = bound.ok_or_else(|| error(Status::InvalidState, "no rows were bound"))?;
            guarded(|| self.ingest.run(&self.connection, table, rows))?
        } else {
            let statement = self.prepared()?;
            let batches = self.parameters(statement, bound);
            guarded(|| batches.map(|sets| statement.execute_each(&sets?)).sum())?
        };
        Ok(count.try_into().ok())
    }

    fn execute_schema(&mut self) -> Result<Schema> {
        let statement = self.prepared()?;
        guarded(|| Ok(results::schema_of(&statement.columns()?)))
    }

    fn execute_partitions(&mut self) -> Result<PartitionedResult> {
        Err(unsupported("partitioned results"))
    }

    fn get_parameter_schema(&self) -> Result<Schema> {
        let statement = self.prepared()?;
        let types = guarded(|| statement.parameter_types())?;
        let fields = statement.parameter_names().iter().zip(types).map(|(name, ty)| {
            results::portable(&Field::new(name.as_deref().unwrap_or(""), ty.to_arrow(), true))
        });
        Ok(Schema::new(fields.collect::<Vec<_>>()))
    }

    fn prepare(&mut self) -> Result<()> {
        self.prepared().map(drop)
    }

    fn set_sql_query(&mut self, sql: impl AsRef<str>) -> Result<()> {
        (self.prepared, self.ingest.table) = (None, None);
        self.prepared = Some(guarded(|| self.connection.prepare(sql.as_ref()))?);
        Ok(())
    }

    fn set_substrait_plan(&mut self, _: impl AsRef<[u8]>) -> Result<()> {
        Err(unsupported("Substrait"))
    }

    fn get_cancel_handle(&self) -> Box<dyn CancelHandle> {
        Box::new(Canceller(self.connection.cancel_handle()))
    }
}
