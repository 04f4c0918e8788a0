//! Arrow batches that a program has given a name, so that one connection's queries can read them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use datafusion::catalog::{MemTable, TableProvider};

use crate::error::{Error, Result};
use crate::value::array::{schema_of, slices};
use crate::value::cast::{Cast, cast_array};
use crate::value::{Field, same_name};

#[derive(Default)]
pub(crate) struct Frames(Vec<(String, Arc<dyn TableProvider>)>);

impl Frames {
    pub fn get(&self, name: &str) -> Option<Arc<dyn TableProvider>> {
        self.0.iter().find(|(own, _)| same_name(own, name)).map(|(_, rows)| rows.clone())
    }

    /// Keeps `batches` in Silt's types, in place of any frame that had the name.
    pub fn put(&mut self, name: &str, schema: &Schema, batches: &[RecordBatch]) -> Result<()> {
        let columns = columns_of(schema)?;
        let own_schema = schema_of(&columns);
        let convert = |batch: RecordBatch| {
            crate::interrupt::check()?;
            let cast = |(array, column): (&ArrayRef, &Field)| {
                cast_array(array, &column.ty, Cast::Assignment)
                    .map_err(|error| error.context(format!("column \"{}\"", column.name)))
            };
            let arrays = batch.columns().iter().zip(&columns).map(cast).collect::<Result<_>>()?;
            Ok(RecordBatch::try_new(own_schema.clone(), arrays)?)
        };
        let batches = batches.iter().flat_map(slices).map(convert).collect::<Result<_>>()?;
        let rows = MemTable::try_new(own_schema, vec![batches])?;
        self.remove(name);
        self.0.push((name.into(), Arc::new(rows)));
        Ok(())
    }

    /// Says whether there was a frame of that name.
    pub fn remove(&mut self, name: &str) -> bool {
        self.0.extract_if(.., |(own, _)| same_name(own, name)).count() > 0
    }
}

fn columns_of(schema: &Schema) -> Result<Vec<Field>> {
    let mut columns: Vec<Field> = Vec::new();
    for field in schema.fields() {
        let name = field.name();
        if columns.iter().any(|column| same_name(&column.name, name)) {
            return Err(Error::duplicate_column(format!("column \"{name}\" is given twice")));
        }
        columns
            .push(Field::from_arrow(field).map_err(|e| e.context(format!("column \"{name}\"")))?);
    }
    match columns.is_empty() {
        true => Err(Error::invalid("the batch has no columns")),
        false => Ok(columns),
    }
}
