//! Spreading a query over worker processes, on datafusion-distributed.
//!
//! That crate cuts a physical plan into stages, sends them out, and moves rows between them. Silt
//! adds what is its own: a scan that carries its snapshot, the functions made for the query, a
//! token and a list of allowed locations. A query that could not give the same rows elsewhere runs
//! here.

mod channel;
mod codec;
mod databases;
mod function_spec;
mod portable;
mod stop_checks;
mod worker;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result as DfResult;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExec, DistributedExt,
    DistributedLeafExec, DistributedMetricsFormat, RouteTasksEvent, RouteTasksEventResponse,
    ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse, SessionStateBuilderExt, WorkerResolver,
    display_plan_ascii, rewrite_distributed_plan_with_metrics,
};
use url::Url;

use self::channel::Channels;
use self::codec::Codec;
pub(crate) use self::databases::canonical;
pub(crate) use self::worker::serve;
use super::engine::Engine;
use super::rules::PhysicalRules;
use super::scan::shipped::{self, ShippedScan};
use super::session::QuerySession;
use super::{Explain, Physical, Workers};
use crate::error::{Error, Result};
use crate::interrupt;

/// The plan that runs `optimized` on `workers`, and its context. `None` if it should run here.
pub(crate) async fn spread(
    engine: &Engine,
    workers: &Workers,
    optimized: &LogicalPlan,
) -> Result<Option<(Physical, Arc<TaskContext>)>> {
    let Some((logical, specs)) = portable::prepare(optimized)? else { return Ok(None) };
    let location = workers.location.clone().ok_or_else(|| {
        Error::unsupported("workers can read only a database in a folder or at an s3:// address")
    })?;
    // With one partition, the planner would assume that a single task sees all of a table's rows.
    let config = engine.parallel.session_config().clone();
    let partitions = config.target_partitions().max(2);
    let mut config = config
        .with_target_partitions(partitions)
        .with_extension(Arc::new(shipped::planner(location)));
    config.options_mut().optimizer.enable_dynamic_filter_pushdown = false;
    let local = TaskContext::default()
        .with_session_config(config.clone())
        .with_runtime(engine.parallel.runtime_env());
    let session =
        QuerySession::on(&Arc::new(local), PhysicalRules { reads_little: false, is_shipped: true });
    let physical = session.lower(&logical).await?;
    let headers = channel::headers(&specs, stop_checks::worker_timeout())?;
    let Some(headers) = headers.filter(|_| portable::can_travel(&physical)) else {
        return Ok(None);
    };

    let mut urls = workers
        .addresses
        .iter()
        .map(|address| channel::url_of(address))
        .collect::<Result<Vec<_>>>()?;
    if let [only] = &urls[..] {
        // A stage of one task would not be sent anywhere.
        urls.push(only.clone());
    }
    let (tasks, routes) = (urls.len(), urls.clone());
    let state = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(engine.parallel.runtime_env())
        .with_query_planner(Arc::new(FixedPlanner(physical)))
        .with_distributed_worker_resolver(WorkerUrls(urls))
        .with_distributed_channel_resolver(Channels::default())
        .with_distributed_user_codec(Codec(None))
        .with_distributed_passthrough_headers(headers)?
        .with_distributed_desired_task_count_handler(move |event: DesiredTaskCountEvent<'_>| {
            let scan = event.plan.downcast_ref::<ShippedScan>()?;
            Some(Ok(DesiredTaskCountEventResponse::desired(if scan.is_sharded() {
                tasks
            } else {
                1
            })))
        })
        .with_distributed_scale_up_leaf_node_handler(share_out)
        // A shard goes to the same worker each time, whose cache has it.
        .with_distributed_route_tasks_handler(move |event: RouteTasksEvent<'_>| {
            Some(Ok(RouteTasksEventResponse::new(
                routes.iter().cycle().take(event.task_count).cloned().collect(),
            )))
        })
        .with_distributed_planner()
        .build();
    let mut staged = state.query_planner().create_physical_plan(&logical, &state).await?;
    if let Some(interrupter) = interrupt::current() {
        staged = stop_checks::add(staged, &interrupter)?;
    }
    Ok(Some((staged, state.task_ctx())))
}

/// Divides the shards of a scan among the tasks of its stage.
fn share_out(event: ScaleUpLeafNodeEvent<'_>) -> Option<DfResult<ScaleUpLeafNodeEventResponse>> {
    let scan = event.plan.downcast_ref::<ShippedScan>()?;
    let shares =
        (0..event.task_count).map(|task| Arc::new(scan.share(task, event.task_count)) as Physical);
    let leaf = DistributedLeafExec::try_new(Arc::clone(event.plan), shares);
    Some(leaf.map(|leaf| ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))))
}

/// The stages of `plan`, if it has any. For `EXPLAIN ANALYZE` it must have run.
pub(super) async fn describe(plan: &Physical, explain: Explain) -> Result<Option<String>> {
    if !plan.is::<DistributedExec>() {
        return Ok(None);
    }
    let mut plan = Arc::clone(plan);
    if explain.analyze {
        let format = DistributedMetricsFormat::Aggregated;
        plan = rewrite_distributed_plan_with_metrics(plan, format).await?;
    }
    Ok(Some(display_plan_ascii(plan.as_ref(), explain.analyze)))
}

/// Hands datafusion-distributed's planner the physical plan that ours has made.
#[derive(Debug)]
struct FixedPlanner(Physical);

#[async_trait]
impl QueryPlanner for FixedPlanner {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> DfResult<Physical> {
        Ok(Arc::clone(&self.0))
    }
}

struct WorkerUrls(Vec<Url>);

impl WorkerResolver for WorkerUrls {
    fn get_urls(&self) -> DfResult<Vec<Url>> {
        Ok(self.0.clone())
    }
}
