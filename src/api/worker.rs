//! A process that runs parts of other processes' queries.

use std::fmt;
use std::net::{SocketAddr, TcpListener};

use crate::error::{Error, Result};
use crate::execute::batches::distributed::{canonical, serve};
use crate::statements::instance::start_runtime;
use crate::statements::settings::Settings;

/// What `silt worker` runs. A connection uses workers after `SET workers = 'host:port, …'`.
///
/// It reads the databases that queries name, with this process's rights and `AWS_*` variables.
/// Its traffic is not encrypted.
pub struct Worker {
    listener: TcpListener,
    token: String,
    allowed: Vec<String>,
}

/// What a [`Worker`] requires of queries. It needs a token and, unless it listens on loopback, an
/// allowed location.
#[derive(Clone, Default)]
pub struct WorkerBuilder {
    token: String,
    allowed: Vec<String>,
}

impl WorkerBuilder {
    /// Runs only the queries of processes that have `token` in `SILT_WORKER_TOKEN`.
    pub fn token(self, token: &str) -> Self {
        Self { token: token.into(), ..self }
    }

    /// Reads only databases inside this folder or `s3://` prefix, or another that is allowed.
    pub fn allow(mut self, location: &str) -> Self {
        self.allowed.push(location.into());
        self
    }

    /// Listens on `address`.
    pub fn bind(self, address: SocketAddr) -> Result<Worker> {
        let Self { token, allowed } = self;
        // Every user of the machine can reach loopback.
        if token.is_empty() {
            return Err(Error::invalid(
                "a worker needs a token: set SILT_WORKER_TOKEN to one secret, here and for whoever sends it queries",
            ));
        }
        if !address.ip().is_loopback() && allowed.is_empty() {
            return Err(Error::invalid(format!(
                "{address} is not a loopback address, so a worker there needs locations in --allow"
            )));
        }
        let allowed = allowed.iter().map(|location| canonical(location)).collect::<Result<_>>()?;
        let listener =
            TcpListener::bind(address).map_err(|error| Error::io("listen on", address, error))?;
        Ok(Worker { listener, token, allowed })
    }
}

impl Worker {
    /// A builder with which to start a worker.
    pub fn builder() -> WorkerBuilder {
        WorkerBuilder::default()
    }

    /// Where it listens, with the port that the system chose if that was 0.
    pub fn address(&self) -> Result<SocketAddr> {
        self.listener.local_addr().map_err(|error| Error::io("read", "the worker's address", error))
    }

    /// Runs queries, on threads of its own. It returns only if listening fails.
    pub fn serve(self) -> Result<()> {
        let runtime =
            start_runtime().map_err(|error| Error::io("start", "the query threads", error))?;
        let Self { listener, token, allowed } = self;
        let serving = runtime.spawn(async move {
            serve(listener, &token, allowed, Settings::default().tuning).await
        });
        let outcome = futures::executor::block_on(serving);
        runtime.shutdown_background();
        outcome.map_err(Error::internal)?
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("listener", &self.listener).finish_non_exhaustive()
    }
}

impl fmt::Debug for WorkerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerBuilder").field("allowed", &self.allowed).finish_non_exhaustive()
    }
}
