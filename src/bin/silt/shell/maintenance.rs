//! `silt verify` and `silt backup`. Each says whether it succeeded.

use std::io::{self, Write};

use siltdb::blocking::Database;

use crate::shell::failure::{Failure, Result};

pub fn verify(location: &str) -> Result<bool> {
    let problems = Database::verify(location)?;
    for problem in &problems {
        Failure::from(problem.clone()).report(None);
    }
    if problems.is_empty() {
        writeln!(io::stdout(), "ok").map_err(|e| Failure::io("write", "standard output", e))?;
    }
    Ok(problems.is_empty())
}

pub fn backup(location: &str, destination: &str) -> Result<bool> {
    let database = Database::builder().set("access", "read_only").open(location)?;
    database.backup(destination)?;
    database.close()?;
    Ok(true)
}
