//! The server that runs the stages of other processes' queries. It only reads.

use std::net::TcpListener;
use std::sync::Arc;

use datafusion::common::Result as DfResult;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionState;
use datafusion_distributed::{
    DistributedExt, Worker, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse,
    WorkerQueryContext,
};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Status};

use super::channel::{
    self, Channels, FUNCTIONS_HEADER, TIMEOUT_HEADER, TOKEN_HEADER, VERSION_HEADER, token_digest,
};
use super::codec::Codec;
use super::databases::Databases;
use super::function_spec;
use super::portable::only_reads_silt;
use super::stop_checks;
use crate::error::{Error, Result};
use crate::execute::batches::memory;
use crate::functions::registry::REGISTRY;
use crate::shard::Tuning;

fn session(
    databases: Arc<Databases>,
    WorkerQueryContext { builder, headers }: WorkerQueryContext,
) -> DfResult<SessionState> {
    let aggregates = REGISTRY.aggregate.values().cloned().chain(function_spec::hidden_aggregate());
    let mut scalar: Vec<_> =
        REGISTRY.scalar.values().cloned().chain(function_spec::hidden_scalar()).collect();
    for (number, spec) in channel::specs_in(&headers)?.specs.iter().enumerate() {
        scalar.push(Arc::new(spec.make(number)?));
    }
    // A stage asks other workers for its input, and so needs the token too.
    let own = [TOKEN_HEADER, VERSION_HEADER, FUNCTIONS_HEADER, TIMEOUT_HEADER];
    let passed = headers.iter().filter(|(name, _)| own.contains(&name.as_str()));
    let interrupter = stop_checks::worker_interrupter(channel::timeout_in(&headers));
    let prepare = move |event: WorkerPlanRewriteEvent<'_>| {
        Ok(WorkerPlanRewriteEventResponse::new(stop_checks::add(vet(event)?.plan, &interrupter)?))
    };
    Ok(builder
        .with_scalar_functions(scalar)
        .with_aggregate_functions(aggregates.collect())
        .with_window_functions(REGISTRY.window.values().cloned().collect())
        .with_distributed_user_codec(Codec(Some(databases)))
        .with_distributed_channel_resolver(Channels::default())
        .with_distributed_passthrough_headers(
            passed.map(|(name, value)| (name.clone(), value.clone())).collect(),
        )?
        .with_distributed_worker_plan_rewrite_handler(prepare)
        .build())
}

/// Refuses a plan that writes, or that reads anything but Silt's tables.
fn vet(event: WorkerPlanRewriteEvent<'_>) -> DfResult<WorkerPlanRewriteEventResponse> {
    match event.plan.exists(|part| Ok(!only_reads_silt(part)))? {
        true => Err(Error::unsupported("a worker runs only plans that read Silt databases").into()),
        false => Ok(WorkerPlanRewriteEventResponse::new(event.plan)),
    }
}

/// Answers requests on `listener` until that fails. The `allowed` locations are
/// [`canonical`](super::canonical).
pub(crate) async fn serve(
    listener: TcpListener,
    token: &str,
    allowed: Vec<String>,
    tuning: Tuning,
) -> Result<()> {
    let databases = Arc::new(Databases::new(allowed, tuning)?);
    let worker = Worker::from_session_builder(move |context| {
        std::future::ready(session(databases.clone(), context))
    })
    .with_runtime_env(memory::runtime(tuning.query_bytes())?);

    // Hashed again, so that how long a comparison takes says nothing about what must be sent.
    let expected = token_digest(&token_digest(token));
    let admit = move |request: Request<()>| {
        let header = |name| {
            request.metadata().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
        };
        if expected != token_digest(header(TOKEN_HEADER)) {
            return Err(Status::unauthenticated("its token is not the one in SILT_WORKER_TOKEN"));
        }
        if header(VERSION_HEADER) != env!("CARGO_PKG_VERSION") {
            return Err(Status::failed_precondition(concat!(
                "it runs Silt ",
                env!("CARGO_PKG_VERSION")
            )));
        }
        Ok(request)
    };
    let failed = |error: &dyn std::fmt::Display| Error::io("serve", "queries", error);
    let listener =
        listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener));
    let incoming =
        TcpIncoming::from(listener.map_err(|error| failed(&error))?).with_nodelay(Some(true));
    let service = InterceptedService::new(worker.into_worker_server(), admit);
    Server::builder().serve_with_incoming(service, incoming).await.map_err(|error| failed(&error))
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::Schema;
    use datafusion::datasource::memory::MemorySourceConfig;
    use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
    use datafusion::physical_plan::empty::EmptyExec;
    use datafusion::prelude::SessionConfig;

    use super::*;
    use crate::execute::batches::distributed::Physical;

    #[test]
    fn a_plan_with_a_source_of_its_own_is_refused() {
        let (schema, session_config) = (Arc::new(Schema::empty()), &SessionConfig::new());
        let is_run = |leaf: Physical| {
            let plan = Arc::new(CoalescePartitionsExec::new(leaf));
            vet(WorkerPlanRewriteEvent { plan, session_config }).is_ok()
        };
        assert!(is_run(Arc::new(EmptyExec::new(schema.clone()))));
        assert!(!is_run(MemorySourceConfig::try_new_exec(&[], schema, None).unwrap()));
    }
}
