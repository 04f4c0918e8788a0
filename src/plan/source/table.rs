//! One table in one snapshot, as the binder and the optimizer see it.
//!
//! A [`TableSource`] has the table's columns, its key and estimates of its size, and notes what the
//! optimizer has decided: which shards are read, and whether an index ranks the rows. It reads no
//! row. That is left to the executor, which supplies a [`ScanPlanner`].

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Constraint, Constraints, Result as DfResult, Statistics, internal_err};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::{conditions, hidden, statistics};
use crate::catalog::{ROW_ID, SearchIndex, Table};
use crate::error::Result;
use crate::functions::text_search::Corpus;
use crate::shard::Shard;
use crate::table::read::{DeadRowFinder, PlacedPiece};
use crate::table::search::Effort;
use crate::table::{Access, Layer, LayerStack, Sample};
use crate::txn::Reader;
use crate::value::Field;

/// Makes the operator that reads some columns of an opened table, for the rows that pass filters.
/// The executor puts one among the extensions of its DataFusion session.
pub(crate) struct ScanPlanner(pub Box<PlanScan>);

type PlanScan = dyn Fn(TableSource, &dyn Session, Vec<usize>, &[Expr]) -> Result<Arc<dyn ExecutionPlan>>
    + Send
    + Sync;

/// One table in one snapshot.
#[derive(Clone)]
pub(crate) struct TableSource {
    pub table: Arc<Table>,
    /// The columns that the query may name. For a view, as they were when it was created.
    pub fields: Arc<[Field]>,
    pub schema: SchemaRef,
    constraints: Constraints,
    /// The shards that are read. A sharded table's are opened only once its filters are known.
    pub shards: Option<Arc<[ShardRows]>>,
    /// What opens the shards. A worker has none, since it is told which shards to read.
    reader: Option<Reader>,
    pub effort: Effort,
    /// Set if the query keeps only the first rows in an order that an index can give.
    pub ranking: Option<Ranking>,
}

/// A shard, and the layers that it has of the table.
type ShardRows = (Arc<Shard>, Arc<DeadRowFinder>);

impl TableSource {
    pub fn new(
        reader: &Reader,
        table: &Arc<Table>,
        fields: Vec<Field>,
        effort: Effort,
    ) -> Result<Self> {
        let source = Self { reader: Some(reader.clone()), effort, ..Self::unopened(table, fields) };
        if table.sharding.is_some() { Ok(source) } else { source.opened(&[]) }
    }

    pub fn unopened(table: &Arc<Table>, fields: Vec<Field>) -> Self {
        let position = |key: &Field| fields.iter().position(|field| field.id == key.id);
        let key = table.schema.key_fields().map(position).collect::<Option<_>>();
        Self {
            table: table.clone(),
            schema: Arc::new(Schema::new(fields.iter().map(to_arrow).collect::<Vec<_>>())),
            constraints: Constraints::new_unverified(
                key.map(Constraint::PrimaryKey).into_iter().collect(),
            ),
            fields: fields.into(),
            shards: None,
            reader: None,
            effort: Effort::default(),
            ranking: None,
        }
    }

    /// The same columns of other `rows`, which are in `shard`.
    pub fn over(&self, shard: &Arc<Shard>, rows: LayerStack) -> Self {
        let shards = [(shard.clone(), Arc::new(DeadRowFinder::new(rows)))];
        Self { shards: Some(shards.into()), reader: None, ..self.clone() }
    }

    /// Whether both read the same moment of the database.
    pub fn is_as_of(&self, other: &Self) -> bool {
        self.reader.as_ref().zip(other.reader.as_ref()).is_some_and(|(a, b)| a.is_same_moment(b))
    }

    pub fn is_open(&self) -> bool {
        self.shards.is_some()
    }

    /// This table with its shards opened: those that may have rows that pass `filters`.
    pub fn opened(&self, filters: &[Expr]) -> Result<Self> {
        let (None, Some(reader)) = (&self.shards, &self.reader) else { return Ok(self.clone()) };
        let stacks = reader.shard_stacks(&self.table, &conditions::of(filters, &self.fields))?;
        let shards =
            stacks.into_iter().map(|stack| (stack.shard, Arc::new(DeadRowFinder::new(stack.rows))));
        Ok(Self { shards: Some(shards.collect()), ..self.clone() })
    }

    /// Notes the ranges that `filters` imply, or else the table, in the transaction's read set.
    fn note_reads(&self, filters: &[Expr]) -> Result<()> {
        let Some(reads) = self.reader.as_ref().and_then(|reader| reader.reads.as_ref()) else {
            return Ok(());
        };
        let (table, indexes) = (&self.table, self.table.indexed_fields()?);
        match Access::choose(
            &table.schema.key_ids(),
            &indexes,
            &conditions::of(filters, &self.fields),
        ) {
            Some(access) => reads.note(table.storage, access.index, &access.ranges),
            None => reads.note_table(table.storage),
        }
        Ok(())
    }

    pub fn shards(&self) -> &[ShardRows] {
        self.shards.as_deref().unwrap_or_default()
    }

    pub fn stacks(&self) -> impl Iterator<Item = &LayerStack> {
        self.shards().iter().map(|(_, finder)| finder.stack())
    }

    /// About how many distinct values the column at `position` has. A file that cannot be read gives
    /// no estimate here, and its error when it is scanned.
    pub fn distinct_values(&self, position: usize) -> Option<f64> {
        let field = &self.fields[position];
        let rows = self.stacks().flat_map(|stack| &stack.layers).map(Layer::rows).sum::<u64>();
        if self.table.indexes.iter().any(|i| i.unique && !i.partial && i.fields == [field.id]) {
            return Some(rows as f64);
        }
        let largest = self.stacks().flat_map(|stack| &stack.layers).max_by_key(|l| l.rows())?;
        Some(Sample::of(largest, field).ok()??.distinct_among(rows))
    }

    pub fn pieces(&self) -> Vec<PlacedPiece> {
        self.shards().iter().flat_map(|(_, finder)| finder.pieces()).collect()
    }
}

/// `ORDER BY … LIMIT count`, straight above a scan.
#[derive(Clone)]
pub(crate) struct Ranking {
    pub order: RankOrder,
    pub count: usize,
    /// Whether more keys follow the first, so that all rows that tie with the last one are needed.
    pub has_ties: bool,
}

#[derive(Clone)]
pub(crate) enum RankOrder {
    Nearest(SearchIndex, Vec<f32>),
    /// By `bm25` of this query, highest first.
    Relevance(Arc<dyn Corpus>, String),
}

/// The hidden row id can be named, but is left out of `*`.
pub(crate) fn to_arrow(field: &Field) -> arrow::datatypes::Field {
    match field.id {
        ROW_ID => hidden(field.to_arrow()),
        _ => field.to_arrow(),
    }
}

impl fmt::Debug for TableSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.table.name)
    }
}

#[async_trait]
impl TableProvider for TableSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn constraints(&self) -> Option<&Constraints> {
        Some(&self.constraints)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DfResult<Vec<TableProviderFilterPushDown>> {
        // The scan may evaluate a filter on dead rows too, or twice.
        let support = |filter: &&Expr| match filter.is_volatile() {
            true => TableProviderFilterPushDown::Unsupported,
            false => TableProviderFilterPushDown::Exact,
        };
        Ok(filters.iter().map(support).collect())
    }

    fn statistics(&self) -> Option<Statistics> {
        self.is_open().then(|| {
            statistics::of_table(&self.table, &self.fields, &Vec::from_iter(self.stacks()))
        })
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let projection = projection.cloned().unwrap_or_else(|| (0..self.fields.len()).collect());
        let Some(planner) = state.config().get_extension::<ScanPlanner>() else {
            return internal_err!("table {} is scanned outside an executor", self.table.name);
        };
        self.note_reads(filters)?;
        Ok((planner.0)(self.opened(filters)?, state, projection, filters)?)
    }
}
