//! `silt worker`.

use std::io::{self, Write};
use std::net::SocketAddr;

use siltdb::Worker;

use crate::shell::failure::{Failure, Result};

pub fn run(address: SocketAddr, allowed: &[String]) -> Result<bool> {
    let builder = Worker::builder().token(&std::env::var("SILT_WORKER_TOKEN").unwrap_or_default());
    let worker =
        allowed.iter().fold(builder, |builder, place| builder.allow(place)).bind(address)?;
    let written = writeln!(io::stdout(), "listening on {}", worker.address()?);
    written.map_err(|error| Failure::io("write", "standard output", error))?;
    worker.serve()?;
    Ok(true)
}
