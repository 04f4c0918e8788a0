//! A table as DataFusion sees it, and the node that scans one.
//!
//! Planning narrows the work: a few keys or index entries are simply looked up, and otherwise
//! blocks are pruned by key range and statistics ([`prune`]). The node then reads the remaining
//! blocks of every layer side by side, each minus its dead rows ([`read`]).

mod conditions;
mod node;
mod prune;
mod read;
mod statistics;

use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Constraint, Constraints, Result as DfResult, Statistics};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::HIDDEN_KEY;
use crate::Result;
use crate::catalog::{ROW_ID, Table};
use crate::table::dead::Shadows;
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
    shadows: Arc<Shadows>,
    _reader: Reader,
}

impl TableSource {
    pub fn new(reader: &Reader, table: &Arc<Table>, fields: Vec<Field>) -> Self {
        let column = |field: &Field| match field.id {
            ROW_ID => field.to_arrow().with_metadata([(HIDDEN_KEY.into(), String::new())].into()),
            _ => field.to_arrow(),
        };
        let position = |key: &Field| fields.iter().position(|field| field.id == key.id);
        let key = table.schema.key_fields().map(position).collect::<Option<_>>();
        Self {
            table: table.clone(),
            schema: Arc::new(Schema::new(fields.iter().map(column).collect::<Vec<_>>())),
            constraints: Constraints::new_unverified(
                key.map(Constraint::PrimaryKey).into_iter().collect(),
            ),
            fields: fields.into(),
            shadows: Arc::new(Shadows::new(reader.view(table))),
            _reader: reader.clone(),
        }
    }

    fn view(&self) -> &TableView {
        self.shadows.view()
    }

    fn plan(
        &self,
        state: &dyn Session,
        projection: Vec<usize>,
        filters: &[Expr],
    ) -> Result<node::ScanNode> {
        let conjuncts = filters.iter().map(|filter| read::Conjunct::compile(self, state, filter));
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
        let work = prune::blocks(self, ranges.as_deref(), &conjuncts)?;
        node::ScanNode::new(
            self.clone(),
            projection,
            conjuncts,
            work,
            state.config().target_partitions(),
        )
    }

    fn look_up(&self, access: &Access<'_>, mut needed: Vec<usize>) -> Result<Option<Work>> {
        let Some(found) = access.fetch(self.view())? else { return Ok(None) };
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
            .find(|index| Some(&index.fields) == ids.as_ref())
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
        Some(statistics::of_table(self))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let projection = projection.cloned().unwrap_or_else(|| (0..self.fields.len()).collect());
        Ok(Arc::new(self.plan(state, projection, filters)?))
    }
}
