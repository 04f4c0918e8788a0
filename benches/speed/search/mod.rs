//! Searching by an index, on a table of which a tenth has changed since the index was built.

pub mod lookup;
pub mod text;
pub mod vectors;

use siltdb::blocking::Connection;

use crate::Result;

const ROWS: usize = 200_000;
const CHANGED: usize = ROWS / 10;

/// The row that change number `n` replaces. They are distinct, and spread over the table.
fn changed_row(n: usize) -> usize {
    n * 7919 % ROWS
}

/// Prints which layers `query` searches by an index, and fails if it uses none.
fn show_layers(connection: &Connection, query: &str) -> Result<()> {
    for line in connection.query(&format!("EXPLAIN {query}"), &[])? {
        let line = line?.get::<String>(0)?;
        if let Some((_, layers)) =
            line.split_once("search=index ").or(line.split_once(" by index "))
        {
            println!("  index {layers}");
            return Ok(());
        }
    }
    Err(format!("no index serves {query}").into())
}
