//! Silt beside SQLite and DuckDB, on disk, with equal durability. Answers must agree.
//!
//! ```sh
//! pip install duckdb-cli          # and sqlite3's shell from the system's packages
//! cargo bench --bench speed -- [NAME]...
//! ```
//!
//! With no name all parts run, which takes about half an hour. Files go to the folder for
//! temporary files; with `SILT_BENCH_DIR` they go there instead, and are kept.

mod constraints;
mod keyed;
mod limits;
mod orders;
mod report;
mod schema;
mod scripts;
mod shell;
mod stores;
mod tpch;

use std::path::{Path, PathBuf};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
type Part = fn(&Path) -> Result<()>;

const PARTS: [(&str, Part); 13] = [
    ("live", scripts::live_table),
    ("keys", keyed::integer_keys),
    ("uuid", keyed::uuid_keys),
    ("text", scripts::one_row_statements),
    ("start", scripts::start_and_exit),
    ("tpch", tpch::scale_one),
    ("tpch-layers", tpch::across_layers),
    ("alter", schema::alter),
    ("blobs", schema::large_values),
    ("constraints", constraints::insert),
    ("scale", limits::ten_times_the_rows),
    ("memory", limits::small_memory),
    ("steady", limits::steady_writes),
];

fn main() -> Result<()> {
    let names: Vec<_> = std::env::args().skip(1).filter(|name| name != "--bench").collect();
    if let Some(unknown) = names.iter().find(|name| PARTS.iter().all(|part| part.0 != *name)) {
        return Err(
            format!("no part is called {unknown}; try {:?}", PARTS.map(|part| part.0)).into()
        );
    }
    for (name, part) in PARTS {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            println!("\n{name}");
            let temporary = tempfile::tempdir()?;
            let kept = std::env::var_os("SILT_BENCH_DIR").map(|dir| PathBuf::from(dir).join(name));
            kept.iter().try_for_each(std::fs::create_dir)?;
            part(kept.as_deref().unwrap_or(temporary.path()))?;
        }
    }
    Ok(())
}
