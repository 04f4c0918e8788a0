//! A process that runs parts of other processes' queries.

use std::net::{SocketAddr, TcpListener};

use crate::query::distributed::worker::{canonical, serve};
use crate::sql::settings::Settings;
use crate::sql::start_runtime;
use crate::{Error, Result};

/// What `silt worker` runs. A connection uses workers after `SET workers = 'host:port, …'`.
///
/// It reads the databases that queries name, with this process's rights and `AWS_*` variables.
/// Its traffic is not encrypted.
pub struct Worker {
    listener: TcpListener,
    token: Option<String>,
    allowed: Vec<String>,
}

impl Worker {
    /// Listens on `address`.
    ///
    /// With a `token`, only queries from a process that has it in `SILT_WORKER_TOKEN` are run. With
    /// `allowed` folders or `s3://` prefixes, only databases inside those are read. Any address but
    /// loopback needs both.
    pub fn bind(address: SocketAddr, token: Option<&str>, allowed: &[String]) -> Result<Self> {
        let token = token.filter(|token| !token.is_empty()).map(String::from);
        if !address.ip().is_loopback() && (token.is_none() || allowed.is_empty()) {
            return Err(Error::invalid(format!(
                "{address} is not a loopback address, so a worker there needs a token in SILT_WORKER_TOKEN and locations in --allow"
            )));
        }
        let allowed = allowed.iter().map(|location| canonical(location)).collect::<Result<_>>()?;
        let listener =
            TcpListener::bind(address).map_err(|error| Error::io("listen on", address, error))?;
        Ok(Self { listener, token, allowed })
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
            serve(listener, token.as_deref(), allowed, Settings::default().tuning).await
        });
        let outcome = futures::executor::block_on(serving);
        runtime.shutdown_background();
        outcome.map_err(Error::internal)?
    }
}

impl std::fmt::Debug for Worker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Worker").field("listener", &self.listener).finish_non_exhaustive()
    }
}
