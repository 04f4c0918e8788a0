//! The scan as a leaf of a physical plan. Its partitions take the surviving blocks in turn.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result as DfResult, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{
    DynamicFilterTracking, EquivalenceProperties, PhysicalExpr, PhysicalSortExpr,
};
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation,
};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};

use super::blocks::{Block, SelectedBlocks};
use super::prune::Pruner;
use super::read::{self, Columns, Conjunct};
use super::{ScanInput, search};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::plan::source::TableSource;
use crate::plan::source::conditions::sorts_as_key;
use crate::table::{Layer, LayerStack, Piece, live_mask};

/// Fewer rows than this are not worth another core.
const ROWS_PER_PARTITION: usize = 1 << 15;
/// A dynamic filter that lets most rows through is tried again only on every so many blocks.
const RETRY_BLOCKS: usize = 16;
/// Up to this many chosen rows of a memtable are decoded one by one, not with their whole block.
const FEW_CHOSEN: usize = 256;

#[derive(Clone)]
pub(super) struct ScanNode {
    scan: Arc<Scan>,
    dynamic: Vec<Conjunct>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

struct Scan {
    source: TableSource,
    projection: Vec<usize>,
    conjuncts: Vec<Conjunct>,
    input: ScanInput,
    /// How many rows are read, dead rows included.
    rows: usize,
}

impl ScanNode {
    pub fn new(
        source: TableSource,
        projection: Vec<usize>,
        conjuncts: Vec<Conjunct>,
        input: ScanInput,
        cores: usize,
    ) -> Result<Self> {
        let (rows, sorted) = match &input {
            ScanInput::Found { rows, .. } => (*rows, true),
            ScanInput::Blocks(selection @ SelectedBlocks { pieces, blocks, .. }) => {
                let ends = blocks.first().zip(blocks.last());
                let one_run = ends.is_some_and(|(first, last)| {
                    let (first, last) = (&pieces[first.piece], &pieces[last.piece]);
                    first.layer == last.layer
                        && Arc::ptr_eq(&first.finder, &last.finder)
                        && matches!(first.piece, Piece::File(_))
                });
                (blocks.iter().map(|block| selection.rows_in(block)).sum(), one_run)
            }
        };
        let schema = Arc::new(source.schema.project(&projection)?);
        let mut equivalences = EquivalenceProperties::new(schema.clone());
        if sorted {
            equivalences.add_ordering(source.table.schema.key_fields().map_while(|key| {
                let at = projection
                    .iter()
                    .position(|&i| source.fields[i].id == key.id)
                    .filter(|_| sorts_as_key(&key.ty))?;
                let column = Arc::new(Column::new(schema.field(at).name(), at));
                Some(PhysicalSortExpr::new_default(column).asc().nulls_last())
            }));
        }
        let partitions =
            Partitioning::UnknownPartitioning(cores.min(rows / ROWS_PER_PARTITION).max(1));
        let properties = PlanProperties::new(
            equivalences,
            partitions,
            EmissionType::Incremental,
            Boundedness::Bounded,
        )
        .with_scheduling_type(SchedulingType::Cooperative);

        Ok(Self {
            scan: Arc::new(Scan { source, projection, conjuncts, input, rows }),
            dynamic: Vec::new(),
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

/// One core's share of a scan.
struct Partition {
    node: ScanNode,
    next: usize,
    blocks_read: usize,
    /// For each dynamic filter, whether it last removed enough rows to be worth its cost.
    useful: Vec<bool>,
    pruned: Option<PrunedPiece>,
    baseline: BaselineMetrics,
    dead_rows: Count,
    skipped: Count,
}

/// The piece whose blocks were last pruned by the dynamic filters.
struct PrunedPiece {
    piece: usize,
    /// A number that changes whenever one of the filters does.
    state: u64,
    /// For each block, whether it may have a row that passes.
    keep: Vec<bool>,
}

impl Partition {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let (scan, timer) = (self.node.scan.clone(), self.baseline.elapsed_compute().clone());
        let _timer = timer.timer();
        let at = self.next;
        self.next += self.node.properties.partitioning.partition_count();
        match &scan.input {
            ScanInput::Found { columns, rows, .. } if at == 0 => {
                let missing = || Error::internal("a column was not looked up");
                self.filter(
                    &|positions| {
                        positions.iter().map(|&i| columns[i].clone().ok_or_else(missing)).collect()
                    },
                    *rows,
                    None,
                    None,
                )
            }
            ScanInput::Blocks(selection) if at < selection.blocks.len() => {
                self.read(&scan, selection, &selection.blocks[at])
            }
            _ => return Ok(None),
        }
        .inspect(|batch| self.baseline.record_output(batch.num_rows()))
        .map(Some)
    }

    fn read(
        &mut self,
        scan: &Scan,
        selection: &SelectedBlocks,
        block: &Block,
    ) -> Result<RecordBatch> {
        let (placed, piece) =
            (&selection.pieces[block.piece], &selection.pieces[block.piece].piece);
        if !self.may_pass(piece, block)? {
            self.skipped.add(1);
            return Ok(RecordBatch::new_empty(self.node.schema()));
        }
        let read = |positions: &[usize]| read::columns(&scan.source, piece, block, positions);
        let Some((chosen, answered)) = selection.chosen(block) else {
            let live = live_mask(&*placed.dead_rows()?, block.rows.clone());
            self.dead_rows.add(live.as_ref().map_or(0, BooleanArray::false_count));
            return self.filter(&read, block.rows.len(), live, None);
        };
        if matches!(piece, Piece::Memtable(_)) && chosen.len() <= FEW_CHOSEN {
            let take = |positions: &[usize]| {
                let fields: Vec<_> =
                    positions.iter().map(|&i| scan.source.fields[i].clone()).collect();
                piece.take(chosen, &fields)
            };
            return self.filter(&take, chosen.len(), None, answered);
        }
        let mask = BooleanArray::new(search::mask(chosen, block.rows.clone()), None);
        self.filter(&read, block.rows.len(), Some(mask), answered)
    }

    /// Whether the block's bounds leave room for a row that the dynamic filters allow.
    fn may_pass(&mut self, piece: &Piece, block: &Block) -> Result<bool> {
        let (Piece::File(file), filters @ [_, ..]) = (piece, &self.node.dynamic[..]) else {
            return Ok(true);
        };
        let state = filters
            .iter()
            .fold(0u64, |sum, filter| sum.wrapping_add(snapshot_generation(&filter.expr)));
        // A top-k's filter changes with most blocks, so it is looked at less and less often.
        let due = self.blocks_read.is_power_of_two();
        let pruned = match &mut self.pruned {
            Some(last) if last.piece == block.piece && (last.state == state || !due) => last,
            outdated => {
                let blocks = piece.blocks()?;
                let mut keep = vec![true; blocks.len()];
                for pruner in filters.iter().filter_map(Pruner::new) {
                    pruner.narrow(&self.node.scan.source, file, &blocks, &mut keep)?;
                }
                outdated.insert(PrunedPiece { piece: block.piece, state, keep })
            }
        };
        Ok(pruned.keep[block.number])
    }

    /// `answered` is the filter that an index has applied already.
    fn filter(
        &mut self,
        read: Columns<'_>,
        rows: usize,
        mut selected: Option<BooleanArray>,
        answered: Option<usize>,
    ) -> Result<RecordBatch> {
        let left = |selected: &Option<BooleanArray>| {
            selected.as_ref().map_or(rows, BooleanArray::true_count)
        };
        let own = &self.node.scan.conjuncts;
        let apply = |conjuncts: Range<usize>, selected: &mut Option<BooleanArray>| {
            for i in conjuncts.filter(|&i| Some(i) != answered) {
                if left(selected) > 0 {
                    *selected = Some(own[i].select(read, rows, selected.as_ref())?);
                }
            }
            Ok::<_, Error>(())
        };
        // The query's own filters keep their order, since one may protect the next from an error.
        let cheap = own.iter().take_while(|c| c.is_cheap()).count();
        apply(0..cheap, &mut selected)?;
        for (filter, useful) in self.node.dynamic.iter().zip(&mut self.useful) {
            let before = left(&selected);
            if before > 0 && (*useful || self.blocks_read.is_multiple_of(RETRY_BLOCKS)) {
                selected = Some(filter.select(read, rows, selected.as_ref())?);
                *useful = left(&selected) * 2 <= before;
            }
        }
        apply(cheap..own.len(), &mut selected)?;
        self.blocks_read += 1;
        read::output(&self.node.schema(), &self.node.scan.projection, read, rows, selected.as_ref())
    }
}

impl ExecutionPlan for ScanNode {
    fn name(&self) -> &str {
        "SiltScan"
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
        for filter in self.dynamic.iter().chain(&self.scan.conjuncts) {
            if f(&filter.expr)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }

    /// Takes dynamic filters as hints. Whoever made them still checks every row.
    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        offered: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> DfResult<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let mut node = self.clone();
        let dynamic = offered
            .parent_filters
            .iter()
            .map(|offer| offer.filter.clone())
            .filter(|filter| DynamicFilterTracking::classify(filter).contains_dynamic_filter());
        for expr in dynamic {
            node.dynamic.push(Conjunct::dynamic(&self.scan.source, &self.scan.projection, expr)?);
        }
        Ok(FilterPushdownPropagation::all_unsupported(offered).with_updated_node(Arc::new(node)))
    }

    fn execute(
        &self,
        partition: usize,
        _: Arc<TaskContext>,
    ) -> DfResult<SendableRecordBatchStream> {
        let counter =
            |name: &'static str| MetricBuilder::new(&self.metrics).counter(name, partition);
        let mut share = Partition {
            node: self.clone(),
            next: partition,
            blocks_read: 0,
            useful: vec![true; self.dynamic.len()],
            pruned: None,
            baseline: BaselineMetrics::new(&self.metrics, partition),
            dead_rows: counter("dead_rows"),
            skipped: counter("blocks_pruned_while_running"),
        };
        let batches = futures::stream::iter(std::iter::from_fn(move || {
            interrupt::check().and_then(|()| share.next()).map_err(Into::into).transpose()
        }));
        let batches =
            make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)));
        let filled = futures::TryStreamExt::try_filter(batches, |batch| {
            std::future::ready(batch.num_rows() > 0)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), filled)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    /// Exact only where no row can be dead. Bounds are never given: they may be a dead row's.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> DfResult<Arc<Statistics>> {
        let Scan { source, conjuncts, rows, .. } = &*self.scan;
        let rows = match args.partition() {
            None if conjuncts.is_empty()
                && self.dynamic.is_empty()
                && source.stacks().all(LayerStack::is_all_live) =>
            {
                Precision::Exact(*rows)
            }
            None => Precision::Inexact(*rows),
            Some(_) => Precision::Inexact(rows / self.properties.partitioning.partition_count()),
        };
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}

impl DisplayAs for ScanNode {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Scan { source, projection, conjuncts, input, .. } = &*self.scan;
        let columns: Vec<_> = projection.iter().map(|&i| source.fields[i].name.as_str()).collect();
        write!(f, "SiltScan: table={}, columns=[{}]", source.table.name, columns.join(", "))?;
        for (label, filters) in [("filters", conjuncts), ("dynamic_filters", &self.dynamic)] {
            if !filters.is_empty() {
                let filters: Vec<_> =
                    filters.iter().map(|filter| filter.expr.to_string()).collect();
                write!(f, ", {label}=[{}]", filters.join(", "))?;
            }
        }
        let (mut memtables, mut generations, mut base_files) = (0, 0, 0);
        let layers =
            source.stacks().flat_map(|stack| stack.layers.iter().zip(0..).map(move |l| (stack, l)));
        for (stack, (layer, number)) in layers.filter(|(_, (layer, _))| layer.rows() > 0) {
            match layer {
                Layer::Memtable(_) => memtables += 1,
                Layer::Run(base) if number == 0 && stack.committed > 0 => {
                    base_files += base.files.len()
                }
                Layer::Run(_) => generations += 1,
            }
        }
        if source.table.sharding.is_some() {
            write!(f, ", shards={}", source.shards().len())?;
        }
        write!(f, ", memtables={memtables}, generations={generations}, base_files={base_files}")?;
        match input {
            ScanInput::Found { through, .. } => write!(f, ", lookup={through}"),
            ScanInput::Blocks(s) => {
                let (files, pruned, left) = (s.files_pruned, s.blocks_pruned, s.blocks.len());
                write!(f, ", files_pruned={files}, blocks_pruned={pruned}, blocks={left}")?;
                match &s.searched {
                    Some(searched) => searched.describe(&s.pieces, f),
                    None => Ok(()),
                }
            }
        }
    }
}

impl fmt::Debug for ScanNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
