//! Connections to workers: what each request carries, and how a failed worker is reported.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::common::{DataFusionError, Result as DfResult};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, SetPlanRequest, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use prost::Message;
use sha2::{Digest, Sha256};
use tonic::codegen::http::{HeaderMap, HeaderValue};
use tonic::transport::{Channel, Endpoint};
use url::Url;

use crate::error::{Error, ErrorKind, Result};
use crate::proto::worker::FunctionSpecs;

pub(super) const TOKEN_HEADER: &str = "silt-token";
pub(super) const VERSION_HEADER: &str = "silt-version";
pub(super) const FUNCTIONS_HEADER: &str = "silt-functions";
/// In milliseconds.
pub(super) const TIMEOUT_HEADER: &str = "silt-timeout";
/// HTTP/2 servers take 16 KB of headers.
const MAX_SPEC_BYTES: usize = 10 << 10;
/// A worker that has not answered a connection or a ping for this long is taken for dead.
const WORKER_SILENCE_LIMIT: Duration = Duration::from_secs(10);

/// The hash that is sent in place of the token. Unlike the token, it is always a valid header value.
pub(super) fn token_digest(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

/// The headers for each request of one query. `None` if its functions do not fit in them.
pub(super) fn headers(specs: &FunctionSpecs, timeout: Duration) -> Result<Option<HeaderMap>> {
    let specs = BASE64_STANDARD.encode(specs.encode_to_vec());
    if specs.len() > MAX_SPEC_BYTES {
        return Ok(None);
    }
    let token = token_digest(&std::env::var("SILT_WORKER_TOKEN").unwrap_or_default());
    let mut headers = HeaderMap::new();
    for (name, value) in [
        (TOKEN_HEADER, &*token),
        (VERSION_HEADER, env!("CARGO_PKG_VERSION")),
        (FUNCTIONS_HEADER, &specs),
        (TIMEOUT_HEADER, &timeout.as_millis().to_string()),
    ] {
        headers.insert(name, HeaderValue::from_str(value).map_err(Error::internal)?);
    }
    Ok(Some(headers))
}

pub(super) fn specs_in(headers: &HeaderMap) -> Result<FunctionSpecs> {
    let bytes = headers.get(FUNCTIONS_HEADER).and_then(|text| BASE64_STANDARD.decode(text).ok());
    let specs = bytes.and_then(|bytes| FunctionSpecs::decode(&bytes[..]).ok());
    specs.ok_or_else(|| Error::invalid("a plan came without its functions"))
}

/// How long the worker may work on a request. Zero means no limit.
pub(super) fn timeout_in(headers: &HeaderMap) -> Duration {
    let millis = headers.get(TIMEOUT_HEADER).and_then(|text| text.to_str().ok()?.parse().ok());
    Duration::from_millis(millis.unwrap_or(0))
}

pub(super) fn url_of(address: &str) -> Result<Url> {
    Url::parse(&format!("http://{address}"))
        .map_err(|error| Error::invalid(format!("worker {address}: {error}")))
}

/// One connection to each worker, for one query.
#[derive(Default)]
pub(super) struct Channels(Mutex<HashMap<Url, Channel>>);

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> DfResult<Box<dyn WorkerChannel>> {
        let endpoint = Endpoint::from_shared(url.to_string()).map_err(Error::internal)?;
        let endpoint = endpoint
            .connect_timeout(WORKER_SILENCE_LIMIT)
            .http2_keep_alive_interval(WORKER_SILENCE_LIMIT / 5)
            .keep_alive_timeout(WORKER_SILENCE_LIMIT);
        let channel =
            self.0.lock().entry(url.clone()).or_insert_with(|| endpoint.connect_lazy()).clone();
        let client = create_worker_client(BoxCloneSyncChannel::new(channel));
        Ok(Box::new(WorkerClient { client, address: url.authority().into() }))
    }
}

struct WorkerClient {
    client: Box<dyn WorkerChannel>,
    address: Arc<str>,
}

impl WorkerClient {
    /// An error of the connection gets the worker's address. One of the query is left as it is.
    fn blame(&self) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
        let address = self.address.clone();
        move |error| {
            let DataFusionError::External(inner) = error.find_root() else { return error };
            let Some(status) = inner.downcast_ref::<tonic::Status>() else { return error };
            let causes =
                std::iter::successors(std::error::Error::source(status), |cause| cause.source());
            let cause = causes.last().map_or(status.message().into(), ToString::to_string);
            Error::new(ErrorKind::Io, format!("worker {address} failed: {cause}")).into()
        }
    }
}

#[async_trait]
impl WorkerChannel for WorkerClient {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> DfResult<BoxStream<'static, DfResult<WorkerToCoordinatorMsg>>> {
        let replies =
            self.client.coordinator_channel(headers, request, messages, metrics, context).await;
        Ok(replies.map_err(self.blame())?.map_err(self.blame()).boxed())
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> DfResult<Vec<BoxStream<'static, DfResult<RecordBatch>>>> {
        let streams = self
            .client
            .execute_task(headers, request, metrics, context)
            .await
            .map_err(self.blame())?;
        Ok(streams.into_iter().map(|stream| stream.map_err(self.blame()).boxed()).collect())
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> DfResult<GetWorkerInfoResponse> {
        self.client.get_worker_info(request).await.map_err(self.blame())
    }
}
