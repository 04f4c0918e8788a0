//! The server that runs the stages of other processes' queries. It only reads.

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use datafusion::common::Result as DfResult;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionState;
use datafusion_distributed::{
    DistributedExt, Worker, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse,
    WorkerQueryContext,
};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Status};
use uuid::Uuid;

use super::channel::{self, Channels, RECIPES_HEADER, TOKEN_HEADER, VERSION_HEADER, token_digest};
use super::codec::Codec;
use super::portable::only_reads_silt;
use crate::catalog::Version;
use crate::error::{Error, Result};
use crate::execute::batches::memory;
use crate::execute::batches::scan::shipped::Open;
use crate::functions;
use crate::functions::recipe;
use crate::proto::worker::ShardVersion;
use crate::shard::{Shard, Snapshot, Tuning};
use crate::store::Store;
use crate::table::BlockCache;

/// Each may hold a memtable's worth of rows.
const KEPT_SHARDS: usize = 256;

/// A shard, with the manifest and the snapshot that were last asked of it.
type Kept = (Arc<Shard>, Mutex<Option<(u64, Snapshot)>>);

pub(super) struct Databases {
    /// Empty allows all.
    allowed: Vec<String>,
    tuning: Tuning,
    cache: Arc<BlockCache>,
    /// By location, shard and writer.
    shards: Cache<(String, Uuid, Vec<u8>), Arc<Kept>>,
}

/// A location in a form in which one inside another starts with it.
pub(crate) fn canonical(location: &str) -> Result<String> {
    if location.contains("://") {
        return match location.split('/').any(|part| part == "..") {
            true => Err(Error::invalid(format!("{location} has a part that is not allowed"))),
            false => Ok(location.into()),
        };
    }
    let path =
        std::fs::canonicalize(location).map_err(|error| Error::io("find", location, error))?;
    Ok(path.display().to_string())
}

impl Databases {
    pub fn at(self: &Arc<Self>, location: &str) -> Result<Open> {
        let found = canonical(location);
        let is_inside =
            |root: &String| found.as_ref().is_ok_and(|found| Path::new(found).starts_with(root));
        if !(self.allowed.is_empty() || self.allowed.iter().any(is_inside)) {
            return Err(Error::invalid(format!(
                "{location} is not among the locations that the worker allows"
            )));
        }
        let (databases, location) = (self.clone(), found?);
        Ok(Arc::new(move |sent| databases.open(&location, sent)))
    }

    fn open(&self, location: &str, sent: &ShardVersion) -> Result<(Arc<Shard>, Snapshot)> {
        let id =
            Uuid::from_slice(&sent.shard).map_err(|error| Error::invalid(error.to_string()))?;
        let (manifest, version) = (sent.manifest, Version(sent.version));
        let kept =
            self.shards.get_or_insert_with(&(location.into(), id, sent.writer.clone()), || {
                let store = Store::at(Path::new(location))?;
                let shard = Shard::follower(store, id, true, self.tuning, self.cache.clone());
                Result::<_>::Ok(Arc::new((Arc::new(shard), Mutex::new(None))))
            })?;
        let snapshot = match &mut *kept.1.lock() {
            Some((from, snapshot)) if (*from, snapshot.version) == (manifest, version) => {
                snapshot.clone()
            }
            outdated => outdated.insert((manifest, kept.0.exactly(manifest, version)?)).1.clone(),
        };
        Ok((kept.0.clone(), snapshot))
    }

    fn session(
        self: Arc<Self>,
        WorkerQueryContext { builder, headers }: WorkerQueryContext,
    ) -> DfResult<SessionState> {
        let mut scalar = [functions::scalar(), recipe::hidden_scalar().into()].concat();
        for (number, recipe) in channel::recipes_in(&headers)?.recipes.iter().enumerate() {
            scalar.push(Arc::new(recipe.make(number)?));
        }
        // A stage asks other workers for its input, and so needs the token too.
        let own = [TOKEN_HEADER, VERSION_HEADER, RECIPES_HEADER];
        let passed = headers.iter().filter(|(name, _)| own.contains(&name.as_str()));
        Ok(builder
            .with_scalar_functions(scalar)
            .with_aggregate_functions(
                [functions::aggregate(), recipe::hidden_aggregate().into()].concat(),
            )
            .with_window_functions(functions::window())
            .with_distributed_user_codec(Codec(Some(self)))
            .with_distributed_channel_resolver(Channels::default())
            .with_distributed_passthrough_headers(
                passed.map(|(name, value)| (name.clone(), value.clone())).collect(),
            )?
            .with_distributed_worker_plan_rewrite_handler(vet)
            .build())
    }
}

fn vet(event: WorkerPlanRewriteEvent<'_>) -> DfResult<WorkerPlanRewriteEventResponse> {
    match event.plan.exists(|part| Ok(!only_reads_silt(part)))? {
        true => Err(Error::unsupported("a worker runs only plans that read Silt databases").into()),
        false => Ok(WorkerPlanRewriteEventResponse::new(event.plan)),
    }
}

/// Answers requests on `listener` until that fails. `allowed` are [`canonical`].
pub(crate) async fn serve(
    listener: TcpListener,
    token: &str,
    allowed: Vec<String>,
    tuning: Tuning,
) -> Result<()> {
    let cache = BlockCache::new(tuning.cache_bytes())?;
    let databases = Arc::new(Databases { allowed, tuning, cache, shards: Cache::new(KEPT_SHARDS) });
    let worker = Worker::from_session_builder(move |context| {
        std::future::ready(databases.clone().session(context))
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
