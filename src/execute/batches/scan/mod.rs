//! A table as DataFusion sees it, and the node that scans one.
//!
//! Planning narrows the work: a few keys or index entries are simply looked up, and otherwise
//! blocks are pruned by key range and statistics ([`prune`]). The node then reads the remaining
//! blocks of every layer side by side, each minus its dead rows ([`read`]). A full-text or vector
//! index narrows the blocks further, to single rows ([`search`]).

mod changes;
mod conditions;
mod node;
mod prune;
mod read;
mod rows;
mod search;
#[cfg(feature = "distributed")]
pub(crate) mod shipped;
mod statistics;
mod view_log;

use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Constraint, Constraints, Result as DfResult, Statistics};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

pub(crate) use self::changes::changes;
pub(crate) use self::search::{Order, Ranking};
pub(crate) use self::view_log::view_log;
use crate::catalog::{ROW_ID, Table};
use crate::error::Result;
use crate::plan::planner::HIDDEN_KEY;
use crate::shard::Shard;
use crate::table::dead::{Placed, Shadows};
use crate::table::search::Effort;
use crate::table::{Access, TableView};
use crate::txn::Reader;
use crate::value::array::build;
use crate::value::{Field, FieldId};

/// One table in one snapshot.
#[derive(Clone)]
pub(crate) struct TableSource {
    pub table: Arc<Table>,
    /// The columns that the query may name. For a view, as they were when it was created.
    pub fields: Arc<[Field]>,
    schema: SchemaRef,
    constraints: Constraints,
    /// The shards that are read. A sharded table's are opened only once its filters are known.
    shards: Option<Arc<[ShardRows]>>,
    /// A worker has none.
    reader: Option<Reader>,
    effort: Effort,
    /// The order of which the query keeps only the first rows.
    pub(crate) ranking: Option<Ranking>,
}

type ShardRows = (Arc<Shard>, Arc<Shadows>);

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

    fn unopened(table: &Arc<Table>, fields: Vec<Field>) -> Self {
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

    /// Whether both read the same moment of the database.
    pub(crate) fn is_as_of(&self, other: &Self) -> bool {
        self.reader.as_ref().zip(other.reader.as_ref()).is_some_and(|(a, b)| a.is_same_moment(b))
    }

    pub(crate) fn is_open(&self) -> bool {
        self.shards.is_some()
    }

    /// The same, reading the shards that may have rows that pass `filters`.
    pub(crate) fn opened(&self, filters: &[Expr]) -> Result<Self> {
        let (None, Some(reader)) = (&self.shards, &self.reader) else { return Ok(self.clone()) };
        let views = reader.views(&self.table, &conditions::of(filters, &self.fields))?;
        let shards = views.into_iter().map(|view| (view.shard, Arc::new(Shadows::new(view.rows))));
        Ok(Self { shards: Some(shards.collect()), ..self.clone() })
    }

    fn shards(&self) -> &[ShardRows] {
        self.shards.as_deref().unwrap_or_default()
    }

    fn views(&self) -> impl Iterator<Item = &TableView> {
        self.shards().iter().map(|(_, shadows)| shadows.view())
    }

    pub(crate) fn pieces(&self) -> Vec<Placed> {
        self.shards().iter().flat_map(|(_, shadows)| shadows.pieces()).collect()
    }

    fn plan(
        &self,
        (props, cores): (&ExecutionProps, usize),
        projection: Vec<usize>,
        filters: &[Expr],
    ) -> Result<node::ScanNode> {
        let conjuncts = filters.iter().map(|filter| read::Conjunct::compile(self, props, filter));
        let conjuncts = conjuncts.collect::<Result<Vec<_>>>()?;
        let conditions = conditions::of(filters, &self.fields);
        let (key, indexes) = (self.table.schema.key_ids(), self.table.indexed_fields()?);

        if let Some(access) = Access::choose(&key, &indexes, &conditions) {
            let needed =
                projection.iter().chain(conjuncts.iter().flat_map(|conjunct| &conjunct.columns));
            if let Some(work) = self.look_up(&access, needed.copied().collect())? {
                return node::ScanNode::new(self.clone(), projection, conjuncts, work, 1);
            }
        }
        let ranges = Access::by_key(&key, &conditions).map(|access| access.ranges);
        let mut survivors = prune::blocks(self, ranges.as_deref(), &conjuncts)?;
        search::narrow(self, filters, &conjuncts, &mut survivors)?;
        node::ScanNode::new(self.clone(), projection, conjuncts, Work::Blocks(survivors), cores)
    }

    fn look_up(&self, access: &Access<'_>, mut needed: Vec<usize>) -> Result<Option<Work>> {
        let mut found = Vec::new();
        for view in self.views() {
            let Some(more) = access.fetch(view)? else { return Ok(None) };
            found.extend(more);
        }
        found.sort_by(|a, b| a.0.cmp(&b.0));
        needed.sort_unstable();
        needed.dedup();
        let fields: Vec<_> = needed.iter().map(|&i| self.fields[i].clone()).collect();
        let rows = found.iter().map(|(_, row)| row.values(&fields)).collect::<Result<Vec<_>>>()?;
        let mut columns = vec![None; self.fields.len()];
        for (i, (position, field)) in needed.into_iter().zip(&fields).enumerate() {
            columns[position] = Some(build(&field.ty, rows.iter().map(|row| &row[i]))?);
        }
        let ids: Option<Vec<FieldId>> =
            access.index.map(|fields| fields.iter().map(|field| field.id).collect());
        let index = self
            .table
            .indexes
            .iter()
            .find(|index| index.search.is_none() && Some(&index.fields) == ids.as_ref())
            .map(|i| &i.name);
        let foreign = self
            .table
            .foreign_keys
            .iter()
            .find(|key| Some(&key.fields) == ids.as_ref())
            .map(|k| &k.name);
        let through = index.or(foreign).map_or("key".into(), |name| format!("index {name}"));
        Ok(Some(Work::Found { through, columns, rows: rows.len() }))
    }
}

/// The hidden row id can be named, but is left out of `*`.
fn to_arrow(field: &Field) -> arrow::datatypes::Field {
    match field.id {
        ROW_ID => field.to_arrow().with_metadata([(HIDDEN_KEY.into(), String::new())].into()),
        _ => field.to_arrow(),
    }
}

/// What is left to do once a scan is planned.
enum Work {
    /// Rows that were looked up, with only the columns that are needed.
    Found {
        through: String,
        columns: Vec<Option<ArrayRef>>,
        rows: usize,
    },
    Blocks(prune::Survivors),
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
        self.is_open().then(|| statistics::of_table(self))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let projection = projection.cloned().unwrap_or_else(|| (0..self.fields.len()).collect());
        let (source, cores) = (self.opened(filters)?, state.config().target_partitions());
        #[cfg(feature = "distributed")]
        if let Some(shipping) = state.config().get_extension::<shipped::Shipping>() {
            return Ok(Arc::new(shipping.scan(source, projection, filters, cores)?));
        }
        Ok(Arc::new(source.plan((state.execution_props(), cores), projection, filters)?))
    }
}
