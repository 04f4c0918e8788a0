//! Timeouts that tell a slow link from a dead one.
//!
//! The S3 client's own timeout covers a whole request, so on a slow link a large file can never be
//! sent. Here a reply may take as long as it keeps coming, and an upload as long as its size needs.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};

/// How long a server may be silent. It is shorter than the time for retries, so that a request that
/// times out is retried.
const SILENCE: Duration = Duration::from_secs(20);
/// The client does not show how far an upload has come, so one gets the time that this rate needs.
const SLOWEST_BYTES_PER_SECOND: u64 = 16 << 10;

#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client =
            ReqwestConnector::default().connect(&options.clone().with_timeout_disabled())?;
        Ok(HttpClient::new(Transport(client)))
    }
}

#[derive(Debug)]
struct Transport(HttpClient);

impl Transport {
    /// Reads the whole reply, so that a connection that breaks during it is retried like any other.
    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let sending = request.body().content_length() as u64 / SLOWEST_BYTES_PER_SECOND;
        let patience = SILENCE + Duration::from_secs(sending);
        let (head, body) = within(patience, self.0.execute(request)).await??.into_parts();
        let (mut chunks, mut whole) = (body.bytes_stream(), Vec::new());
        while let Some(chunk) = within(SILENCE, chunks.next()).await? {
            whole.push(chunk?);
        }
        Ok(HttpResponse::from_parts(head, Bytes::from(whole.concat()).into()))
    }
}

async fn within<T>(time: Duration, work: impl Future<Output = T>) -> Result<T, HttpError> {
    let finished = tokio::time::timeout(time, work).await;
    finished.map_err(|elapsed| HttpError::new(HttpErrorKind::Timeout, elapsed))
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // The client repeats a request that may have arrived only if it knows that to be harmless.
        // All of Silt's are: a create that then finds its slot taken reads back whose it is.
        self.exchange(request).await.map_err(|error| match error.kind() {
            HttpErrorKind::Timeout | HttpErrorKind::Interrupted | HttpErrorKind::Decode => {
                HttpError::new(HttpErrorKind::Request, error)
            }
            _ => error,
        })
    }
}
