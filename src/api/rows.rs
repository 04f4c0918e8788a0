//! A statement's result, as typed rows or as Arrow batches.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::Stream;

use super::{FromValue, Type};
use crate::error::{Error, Result};
use crate::statements::output::{Batches, Output};
use crate::value::array::{batch_of, row_of, schema_of};
use crate::value::calendar::Zone;
use crate::value::cast::shown_in;
use crate::value::{Field, Value, same_name};

/// How many of the rows that are already in memory go into one Arrow batch.
const BATCH_ROWS: usize = 8192;

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    name: String,
    data_type: Type,
    type_name: String,
}

impl Column {
    pub(super) fn new(field: &Field) -> Self {
        let (name, type_name) = (field.name.clone(), field.ty.to_string());
        Self { name, data_type: Type::from_internal(&field.ty), type_name }
    }

    /// Its name. Several columns of a result may share one.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its SQL type.
    pub fn data_type(&self) -> &Type {
        &self.data_type
    }

    /// The field that it has in Arrow batches.
    pub fn to_arrow(&self) -> arrow::datatypes::Field {
        Field::new(&self.name, self.data_type.to_internal()).to_arrow()
    }

    /// Its type as SQL writes it, such as `DECIMAL(10,2)`.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }
}

/// One row of a result.
#[derive(Clone)]
pub struct Row {
    columns: Arc<[Field]>,
    values: Vec<Value>,
    zone: Option<Zone>,
}

/// A column's position, from 0, or its name.
pub trait ColumnIndex: sealed::Locate {}

impl ColumnIndex for usize {}
impl ColumnIndex for &str {}

mod sealed {
    pub trait Locate {
        fn locate(&self, row: &super::Row) -> crate::error::Result<usize>;
    }
}

impl sealed::Locate for usize {
    fn locate(&self, row: &Row) -> Result<usize> {
        let count = row.values.len();
        (*self < count).then_some(*self).ok_or_else(|| {
            Error::not_found(format!("there is no column {self} in a row of {count}"))
        })
    }
}

impl sealed::Locate for &str {
    fn locate(&self, row: &Row) -> Result<usize> {
        let missing = || {
            Error::unknown_column(
                format!("column \"{self}\" not found in the result"),
                self,
                row.names(),
            )
        };
        row.names().position(|name| same_name(name, self)).ok_or_else(missing)
    }
}

impl Row {
    pub(super) fn new(columns: Arc<[Field]>, mut values: Vec<Value>) -> Self {
        for (value, column) in values.iter_mut().zip(columns.iter()) {
            value.unpad(&column.ty);
        }
        Self { columns, values, zone: None }
    }

    /// The value in a column, given by position or by name, as a Rust type.
    pub fn get<T: FromValue>(&self, column: impl ColumnIndex) -> Result<T> {
        let at = column.locate(self)?;
        T::from_value(&self.values[at])
            .map_err(|error| error.context(format!("column \"{}\"", self.columns[at].name)))
    }

    /// The columns' names, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// All values, in the columns' order.
    pub fn values(&self) -> &[Value] {
        &self.values
    }

    /// The row for showing to a person. If the connection's time zone is not UTC, each `TIMESTAMPTZ`
    /// becomes its text in that zone.
    pub fn into_local(mut self) -> Result<Self> {
        if let Some(zone) = self.zone {
            self.values = self
                .values
                .into_iter()
                .map(|value| shown_in(value, zone))
                .collect::<Result<_>>()?;
        }
        Ok(self)
    }

    /// Like [`values`](Self::values), without a copy.
    pub fn into_values(self) -> Vec<Value> {
        self.values
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(self.columns.iter().map(|column| &column.name).zip(&self.values))
            .finish()
    }
}

/// The result of a statement. As a [`Stream`] it gives rows; [`batches`](Self::batches) gives Arrow.
///
/// A query runs as its result is read, on the snapshot at which it began, so an error can come
/// after some rows. The connection is free meanwhile. Dropping the result stops the query.
pub struct Rows {
    fields: Arc<[Field]>,
    columns: std::sync::OnceLock<Vec<Column>>,
    changed: Option<u64>,
    last_key: Option<i64>,
    warnings: Vec<String>,
    zone: Option<Zone>,
    ready: std::vec::IntoIter<Vec<Value>>,
    /// The batch that is being read row by row, and its next row.
    open: Option<(RecordBatch, usize)>,
    batches: Option<Box<Batches>>,
}

impl Rows {
    pub(super) fn new(output: Output) -> Self {
        let Output {
            columns: fields,
            rows,
            batches,
            changed,
            last_key,
            warnings,
            zone,
            is_spooled: _,
        } = output;
        Self {
            fields,
            columns: Default::default(),
            changed,
            last_key,
            warnings,
            zone,
            ready: rows.into_iter(),
            open: None,
            batches,
        }
    }

    /// The result's columns. There are none if the statement returns no rows.
    pub fn columns(&self) -> &[Column] {
        self.columns.get_or_init(|| self.fields.iter().map(Column::new).collect())
    }

    /// The schema of its Arrow batches. Text is `Utf8View`.
    pub fn schema(&self) -> SchemaRef {
        schema_of(&self.fields)
    }

    /// How many rows were written, if the statement is of a kind that writes rows.
    pub fn changed(&self) -> Option<u64> {
        self.changed
    }

    /// The primary key of the last row that an `INSERT … VALUES` made, if the key is one integer.
    pub fn last_key(&self) -> Option<i64> {
        self.last_key
    }

    /// What the statement warned of. It succeeded, but perhaps not as its author meant it to.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The next row, or `None` at the end.
    pub async fn next_row(&mut self) -> Result<Option<Row>> {
        futures::StreamExt::next(self).await.transpose()
    }

    /// The rows that are left, as Arrow batches.
    pub fn batches(mut self) -> impl Stream<Item = Result<RecordBatch>> + Send + Unpin {
        futures::stream::poll_fn(move |context| {
            self.next_batch(|batches| batches.poll_next(context))
        })
    }

    pub(super) fn has_columns(&self) -> bool {
        !self.fields.is_empty()
    }

    /// Whether the next row, or the end, has been computed.
    pub(super) fn is_ready(&self) -> bool {
        let has_open_rows =
            self.open.as_ref().is_some_and(|(batch, next)| *next < batch.num_rows());
        self.ready.len() > 0 || has_open_rows || self.batches.is_none()
    }

    /// Blocks until the next row, or the end, has been computed.
    pub(super) fn wait(&mut self) -> Result<()> {
        if !self.is_ready() {
            match self.batches.as_mut().and_then(Iterator::next).transpose()? {
                Some(batch) => self.open = Some((batch, 0)),
                None => (self.open, self.batches) = (None, None),
            }
        }
        Ok(())
    }

    pub(super) fn next_batch(&mut self, mut fetch: impl FnMut(&mut Batches) -> Fetched) -> Fetched {
        if self.ready.len() > 0 {
            return Poll::Ready(Some(batch_of(
                &self.fields,
                &self.ready.by_ref().take(BATCH_ROWS).collect::<Vec<_>>(),
            )));
        }
        let batch = match (self.open.take(), &mut self.batches) {
            (Some((batch, next)), _) if next < batch.num_rows() => {
                Some(Ok(batch.slice(next, batch.num_rows() - next)))
            }
            (_, Some(batches)) => ready!(fetch(batches)),
            _ => None,
        };
        let relabel = |batch: RecordBatch| {
            let options =
                arrow::array::RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(
                self.schema(),
                batch.columns().to_vec(),
                &options,
            )?)
        };
        Poll::Ready(batch.map(|batch| batch.and_then(relabel)))
    }

    pub(super) fn next_row_with(
        &mut self,
        mut fetch: impl FnMut(&mut Batches) -> Fetched,
    ) -> Poll<Option<Result<Row>>> {
        let values = loop {
            if let Some(values) = self.ready.next() {
                break values;
            }
            match (&mut self.open, &mut self.batches) {
                (Some((batch, next)), _) if *next < batch.num_rows() => {
                    break row_of(batch, std::mem::replace(next, *next + 1), &self.fields);
                }
                (_, None) => return Poll::Ready(None),
                (open, Some(batches)) => match ready!(fetch(batches)?) {
                    Some(batch) => *open = Some((batch, 0)),
                    None => return Poll::Ready(None),
                },
            }
        };
        Poll::Ready(Some(Ok(Row { zone: self.zone, ..Row::new(self.fields.clone(), values) })))
    }
}

type Fetched = Poll<Option<Result<RecordBatch>>>;

impl Stream for Rows {
    type Item = Result<Row>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().next_row_with(|batches| batches.poll_next(context))
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("columns", &self.columns()).finish_non_exhaustive()
    }
}
