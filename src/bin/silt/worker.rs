//! `silt worker`.

use std::io::{self, Write};
use std::net::SocketAddr;

use siltdb::Worker;

use crate::failure::{Failure, Result};

pub fn run(address: SocketAddr, allowed: &[String]) -> Result<bool> {
    let worker =
        Worker::bind(address, std::env::var("SILT_WORKER_TOKEN").ok().as_deref(), allowed)?;
    let written = writeln!(io::stdout(), "listening on {}", worker.address()?);
    written.map_err(|error| Failure::io("write", "standard output", error))?;
    worker.serve()?;
    Ok(true)
}
