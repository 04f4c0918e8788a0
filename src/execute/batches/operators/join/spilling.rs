//! A hash join whose build side need not fit in memory: a Grace hash join.
//!
//! If it does fit, the stock join runs as it is. Otherwise the rows of both sides are dealt out to
//! *buckets* on disk by a hash of their keys, so that rows that can match are in the same bucket. The
//! stock join then runs for one bucket after another. A bucket that is still too large is dealt out
//! again, by other bits of the hash.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

use arrow::array::{Array, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{JoinType, NullEquality, Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LimitStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};

use super::build_side::{BuildSide, Common, common, replay};
use crate::error::Error;
use crate::execute::batches::Physical;
use crate::execute::batches::operators::sort::sorted;
use crate::execute::batches::operators::substitute::{
    Batches, Feed, Operator, Task, evaluate, once_started,
};
use crate::plan::source::spool::{Spool, SpoolWriter, query_bytes};
use crate::plan::source::trim::batch_of;

const BUCKETS: usize = 16;
/// Rows that are still too many after so many deals must have the same key.
const MAX_DEALS: u64 = 4;

pub(in crate::execute::batches::operators) struct SpillingJoin(OnceLock<Common<Arc<Built>>>);

enum Built {
    /// The stock join over the rows in memory.
    InMemory { join: Physical, _memory: MemoryReservation },
    /// The buckets of the build side, and those of each partition of the probe side.
    Spilled { build: Vec<Spool>, probe: Vec<Vec<Spool>> },
}

impl SpillingJoin {
    pub fn of(stock: &Physical) -> Option<Self> {
        let join = stock.downcast_ref::<HashJoinExec>()?;
        (join.mode == PartitionMode::CollectLeft && !join.null_aware).then(|| Self(OnceLock::new()))
    }
}

impl Operator for SpillingJoin {
    fn start(self: Arc<Self>, task: Task) -> Result<Batches> {
        let built = self.0.get_or_init(|| common(build(task.clone()))).clone();
        Ok(once_started(async move {
            let built = built.await?;
            match &*built {
                Built::InMemory { join, .. } => run(join, &task, task.partition),
                Built::Spilled { build, probe } => join_buckets(task, build, probe),
            }
        }))
    }
}

fn stock(task: &Task) -> Result<&HashJoinExec> {
    task.stock.downcast_ref().ok_or_else(|| internal_datafusion_err!("a hash join has changed"))
}

async fn build(task: Task) -> Result<Arc<Built>> {
    let join = stock(&task)?;
    let rows = match BuildSide::read(task.input(0, 0)?, &task, 0).await? {
        BuildSide::TooLarge(rows) => rows,
        BuildSide::Fits(batches, _memory) => {
            let of_query = task.clone();
            let probe = Feed::like(&join.right, move |partition| of_query.input(1, partition));
            let inputs = vec![Feed::once(&join.left, replay(batches)), probe];
            let join = join.builder().with_new_children(inputs)?.build_exec()?;
            return Ok(Arc::new(Built::InMemory { join, _memory }));
        }
    };
    let build = deal(rows, Side::build(join), &task, 0).await?;
    // All partitions must be read at once, since the operator beneath may feed them together.
    let deal_partition = |partition| {
        let (task, side) = (task.clone(), Side::probe(join));
        let dealing = async move { deal(task.input(1, partition)?, side, &task, 0).await };
        async { SpawnedTask::spawn(dealing).join_unwind().await.map_err(Error::internal)? }
    };
    let partitions = 0..join.right.output_partitioning().partition_count();
    let probe = try_join_all(partitions.map(deal_partition)).await?;
    Ok(Arc::new(Built::Spilled { build, probe }))
}

/// Runs a stock join, whose memory has been counted already.
fn run(join: &Physical, task: &Task, partition: usize) -> Result<Batches> {
    static UNCOUNTED: LazyLock<Arc<RuntimeEnv>> = LazyLock::new(Arc::default);
    let context = TaskContext::new(
        None,
        String::new(),
        task.context.session_config().clone(),
        HashMap::new(),
        HashMap::new(),
        HashMap::new(),
        HashMap::new(),
        UNCOUNTED.clone(),
    );
    Ok(join.execute(partition, Arc::new(context))?.boxed())
}

/// The rows of the task's partition, in the order and within the limit that the stock join promises.
fn join_buckets(task: Task, build: &[Spool], probe: &[Vec<Spool>]) -> Result<Batches> {
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    let join = stock(&task)?;
    // A row of the probe side must stay in its partition. But a join that must know whether a row of
    // the build side has any match must see all of them, and promises nothing about partitions.
    let keeps_partitions =
        matches!(join.join_type, Inner | Right | RightSemi | RightAnti | RightMark);
    let mut buckets = Vec::new();
    for (number, bucket) in build.iter().enumerate() {
        let probed = if keeps_partitions {
            &probe[task.partition..=task.partition]
        } else if number % probe.len() == task.partition {
            probe
        } else {
            continue;
        };
        let probed = stream::iter(Vec::from_iter(probed.iter().map(|all| all[number].read())));
        buckets.push(join_bucket(bucket.read().boxed(), probed.flatten().boxed(), task.clone(), 1));
    }
    let mut rows = stream::iter(buckets).flatten().boxed();
    if let Some(order) = task.stock.output_ordering() {
        rows = sorted(rows, order.clone(), task.clone());
    }
    let rows = Box::pin(RecordBatchStreamAdapter::new(task.stock.schema(), rows));
    Ok(LimitStream::new(rows, 0, task.stock.fetch(), task.baseline.intermediate()).boxed())
}

/// Joins rows that have been dealt out `deals` times.
fn join_bucket(build: Batches, probe: Batches, task: Task, deals: u64) -> Batches {
    once_started(async move {
        let join = stock(&task)?;
        let threads = task.context.session_config().target_partitions();
        let assured = query_bytes(&task.context) / 4 / threads;
        let build = match BuildSide::read(build, &task, assured).await? {
            BuildSide::Fits(batches, memory) => {
                let inputs = [(&join.left, replay(batches)), (&join.right, probe)];
                let inputs = inputs.map(|(input, rows)| Feed::alone(input.schema(), rows)).into();
                let one =
                    join.builder().reset_state().with_fetch(None).with_new_children(inputs)?;
                let rows = run(&one.recompute_properties().build_exec()?, &task, 0)?;
                let holding = move |batch| {
                    let _memory = &memory;
                    batch
                };
                return Ok(rows.map(holding).boxed());
            }
            BuildSide::TooLarge(_) if deals == MAX_DEALS => {
                let problem = "a join has more rows with one key than memory_limit allows; \
                               raise the setting";
                return Err(Error::out_of_memory(problem).into());
            }
            BuildSide::TooLarge(rows) => deal(rows, Side::build(join), &task, deals).await?,
        };
        let probe = deal(probe, Side::probe(join), &task, deals).await?;
        let buckets = build.into_iter().zip(probe).map(move |(build, probe)| {
            join_bucket(build.read().boxed(), probe.read().boxed(), task.clone(), deals + 1)
        });
        Ok(stream::iter(buckets).flatten().boxed())
    })
}

/// One input of a join.
struct Side {
    schema: SchemaRef,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    nulls: NullEquality,
}

impl Side {
    fn build(join: &HashJoinExec) -> Self {
        let keys = join.on.iter().map(|(key, _)| key.clone()).collect();
        Self { schema: join.left.schema(), keys, nulls: join.null_equality }
    }

    fn probe(join: &HashJoinExec) -> Self {
        let keys = join.on.iter().map(|(_, key)| key.clone()).collect();
        Self { schema: join.right.schema(), keys, nulls: join.null_equality }
    }
}

/// Writes each of `rows`, which have been dealt out `deals` times, to the bucket of its key's hash.
async fn deal(mut rows: Batches, side: Side, task: &Task, deals: u64) -> Result<Vec<Spool>> {
    // Another seed would not do: for integers, the hashes of similar seeds go together.
    let shift = 32 + deals * u64::from(BUCKETS.ilog2());
    task.note_spill();
    let bucket = |_| SpoolWriter::new(side.schema.clone(), &task.context, 0);
    let mut buckets: Vec<_> = (0..BUCKETS).map(bucket).collect();
    while let Some(batch) = rows.try_next().await? {
        crate::interrupt::check()?;
        let (keys, mut hashes) = (evaluate(&side.keys, &batch)?, vec![0; batch.num_rows()]);
        create_hashes(&keys, &RandomState::with_seed(0), &mut hashes)?;
        let mut dealt = vec![Vec::new(); BUCKETS];
        for (row, hash) in hashes.into_iter().enumerate() {
            // Rows that match nothing can go anywhere, and may be too many for one bucket.
            let is_unmatched = side.nulls == NullEquality::NullEqualsNothing
                && keys.iter().any(|key| key.is_null(row));
            let number = if is_unmatched { fastrand::usize(..) } else { (hash >> shift) as usize };
            dealt[number % BUCKETS].push(row as u32);
        }
        for (bucket, own) in buckets.iter_mut().zip(dealt) {
            let own = UInt32Array::from(own);
            let columns = batch.columns().iter().map(|column| take(column, &own, None));
            bucket.push(&batch_of(&side.schema, columns.collect::<Result<_, _>>()?, own.len())?)?;
        }
    }
    buckets.into_iter().map(SpoolWriter::finish).collect()
}
