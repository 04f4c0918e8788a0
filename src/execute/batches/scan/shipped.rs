//! A scan that can travel to a worker.
//!
//! DataFusion's own file scans lose their row selections on the way, and dead rows would come back.
//! This one carries a manifest and a version for each shard, from which a worker rebuilds the very
//! layers that the sender sees. It is planned where it runs, since only there are the files opened.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use datafusion::common::Result as DfResult;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, EmptyRecordBatchStream, ExecutionPlan, Partitioning,
    PlanProperties,
};
use datafusion_proto::bytes::Serializeable;

use super::node::ScanNode;
use super::read::Conjunct;
use crate::catalog::{Catalog, Object, decode_field, encode_field};
use crate::error::{Error, Result};
use crate::plan::source::{ScanPlanner, TableSource};
use crate::proto::worker::{Scan, ShardVersion};
use crate::shard::{RetainedHistory, Shard, Snapshot};
use crate::table::read::DeadRowFinder;

/// Opens a shard of one database on a worker, at the version that the sender saw.
pub(crate) type ShardOpener =
    Arc<dyn Fn(&ShardVersion) -> Result<(Arc<Shard>, Snapshot)> + Send + Sync>;

#[derive(Clone)]
enum Shards {
    /// In the sending process: the manifest that it has pinned for each shard.
    Own(Vec<Arc<RetainedHistory>>),
    Sent(Vec<ShardVersion>, ShardOpener),
}

#[derive(Clone)]
pub(crate) struct ShippedScan {
    location: String,
    source: TableSource,
    shards: Shards,
    projection: Vec<usize>,
    filters: Vec<Expr>,
    conjuncts: Vec<Conjunct>,
    properties: Arc<PlanProperties>,
    planned: OnceLock<Result<ScanNode>>,
}

/// Has each table give a scan that a worker can run, which finds the database at `location`.
pub(crate) fn planner(location: String) -> ScanPlanner {
    ScanPlanner(Box::new(move |mut source, session, projection, filters| {
        let has_rows =
            |rows: &DeadRowFinder| rows.stack().layers.iter().any(|layer| layer.rows() > 0);
        let filled = source.shards().iter().filter(|(_, rows)| has_rows(rows));
        source.shards = Some(filled.cloned().collect());
        let pin = |(shard, rows): &(Arc<Shard>, Arc<DeadRowFinder>)| {
            RetainedHistory::pin(shard, rows.stack().version).map(Arc::new)
        };
        let shards = Shards::Own(source.shards().iter().map(pin).collect::<Result<_>>()?);
        let (location, partitions) = (location.clone(), session.config().target_partitions());
        let scan =
            ShippedScan::new(location, (source, shards), projection, filters.to_vec(), partitions)?;
        Ok(Arc::new(scan))
    }))
}

impl ShippedScan {
    fn new(
        location: String,
        (source, shards): (TableSource, Shards),
        projection: Vec<usize>,
        filters: Vec<Expr>,
        partitions: usize,
    ) -> Result<Self> {
        let schema: SchemaRef = Arc::new(source.schema.project(&projection)?);
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        let conjuncts =
            filters.iter().map(|filter| Conjunct::compile(&source, &ExecutionProps::new(), filter));
        let conjuncts = conjuncts.collect::<Result<_>>()?;
        Ok(Self {
            location,
            source,
            shards,
            projection,
            filters,
            conjuncts,
            properties,
            planned: OnceLock::new(),
        })
    }

    pub fn is_sharded(&self) -> bool {
        self.source.table.sharding.is_some()
    }

    /// The part of the scan that task number `task` reads, when there are `tasks` in all.
    pub fn share(&self, task: usize, tasks: usize) -> Self {
        let mut share = self.clone();
        share.source.shards =
            Some(self.source.shards().iter().skip(task).step_by(tasks).cloned().collect());
        if let Shards::Own(pins) = &mut share.shards {
            *pins = pins.iter().skip(task).step_by(tasks).cloned().collect();
        }
        share
    }

    /// Fails if a worker could not see the same rows, or would not use the same index.
    pub fn encode(&self) -> DfResult<Scan> {
        let Shards::Own(pins) = &self.shards else {
            return Err(Error::internal("a scan was sent on").into());
        };
        let mut shards = Vec::new();
        for ((shard, rows), pin) in self.source.shards().iter().zip(pins) {
            let (stack, manifest) = (rows.stack(), &pin.manifest);
            if stack.layers.len() > stack.committed
                || manifest.version > stack.version.0
                || self.source.ranking.is_some()
            {
                return Err(Error::unsupported("only this process has the scan's rows").into());
            }
            shards.push(ShardVersion {
                shard: shard.id().as_bytes().to_vec(),
                manifest: manifest.number,
                version: stack.version.0,
                writer: manifest.writer.clone(),
            });
        }
        let mut catalog = Catalog::default();
        catalog.put(Object::Table(self.source.table.clone()))?;
        Ok(Scan {
            location: self.location.clone(),
            catalog: Some(catalog.changes_since(&Catalog::default())),
            fields: self.source.fields.iter().map(encode_field).collect(),
            projection: self.projection.iter().map(|&i| i as u32).collect(),
            filters: self
                .filters
                .iter()
                .map(|filter| Ok(filter.to_bytes()?.to_vec()))
                .collect::<DfResult<_>>()?,
            partitions: self.properties.partitioning.partition_count() as u32,
            shards,
        })
    }

    pub fn decode(scan: Scan, open: ShardOpener, context: &TaskContext) -> Result<Self> {
        let catalog = Catalog::default().with_changes(&scan.catalog.unwrap_or_default())?;
        let table = catalog.tables().next().ok_or_else(|| Error::invalid("a scan has no table"))?;
        let source = TableSource::unopened(
            table,
            scan.fields.iter().map(decode_field).collect::<Result<_>>()?,
        );
        let filters = scan.filters.iter().map(|bytes| Expr::from_bytes_with_ctx(bytes, context));
        let projection = scan.projection.iter().map(|&i| i as usize).collect();
        let rows = (source, Shards::Sent(scan.shards, open));
        Self::new(
            scan.location,
            rows,
            projection,
            filters.collect::<DfResult<_>>()?,
            scan.partitions.clamp(1, 1024) as usize,
        )
    }

    fn plan(&self) -> Result<ScanNode> {
        let mut source = self.source.clone();
        if let Shards::Sent(versions, open) = &self.shards {
            let rows = |sent: &ShardVersion| {
                let (shard, snapshot) = open(sent)?;
                Ok((shard, Arc::new(DeadRowFinder::new(snapshot.table(source.table.storage)))))
            };
            source.shards = Some(versions.iter().map(rows).collect::<Result<_>>()?);
        }
        let cores = self.properties.partitioning.partition_count();
        super::plan(&source, &ExecutionProps::new(), cores, self.projection.clone(), &self.filters)
    }
}

impl ExecutionPlan for ShippedScan {
    fn name(&self) -> &str {
        "SiltShippedScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DfResult<TreeNodeRecursion>,
    ) -> DfResult<TreeNodeRecursion> {
        self.conjuncts.iter().try_fold(TreeNodeRecursion::Continue, |state, filter| {
            state.visit_sibling(|| f(&filter.expr))
        })
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DfResult<SendableRecordBatchStream> {
        let node = self.planned.get_or_init(|| self.plan()).as_ref().map_err(Error::clone)?;
        match partition < node.properties().partitioning.partition_count() {
            true => node.execute(partition, context),
            false => Ok(Box::pin(EmptyRecordBatchStream::new(self.schema()))),
        }
    }
}

impl DisplayAs for ShippedScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Debug for ShippedScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<_> =
            self.projection.iter().map(|&i| self.source.fields[i].name.as_str()).collect();
        let filters: Vec<_> = self.conjuncts.iter().map(|filter| filter.expr.to_string()).collect();
        let (table, shards) = (&self.source.table.name, self.source.shards().len());
        write!(
            f,
            "SiltScan: table={table}, columns=[{}], filters=[{}], shards={shards}",
            columns.join(", "),
            filters.join(", ")
        )
    }
}
