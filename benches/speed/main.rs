//! Silt beside SQLite, DuckDB and Lance, on disk, with equal durability. Answers must agree.
//!
//! ```sh
//! pip install duckdb-cli pylance  # and sqlite3's shell from the system's packages, and MinIO
//! cargo build --release --all-features  # the shell, which many parts run
//! cargo bench --all-features --bench speed -- [NAME]...
//! ```
//!
//! With no name all parts run, which takes about an hour. Files go to the folder for
//! temporary files; with `SILT_BENCH_DIR` they go there instead, and are kept. `SILT_PYTHON` names
//! the interpreter that has Lance, and `SILT_MINIO` the server, if the path has neither.
//! `SILT_BENCH_SCALE` multiplies the rows of `tpcc`, `shapes` and `cold`, and `SILT_BENCH_SHAPE`
//! names the shapes to run.

mod analytics;
mod application;
mod constraints;
mod contention;
mod csv;
mod history;
mod keyed;
mod limits;
mod live;
mod orders;
mod process;
mod report;
mod schema;
mod scripts;
mod search;
mod shell;
mod stores;
mod tpch;
mod writers;

use std::path::{Path, PathBuf};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
type Part = fn(&Path) -> Result<()>;

const PARTS: &[(&str, Part)] = &[
    ("tpcc", application::tpcc::order_entry),
    ("shapes", application::shapes::beside_sqlite),
    ("cold", application::cold::key_reads),
    ("keys", keyed::integer_keys),
    ("uuid", keyed::uuid_keys),
    ("text", scripts::one_row_statements),
    ("start", scripts::start_and_exit),
    ("tpch", tpch::scale_one),
    ("tpch-layers", tpch::across_layers),
    #[cfg(feature = "distributed")]
    ("tpch-workers", tpch::workers::through_two),
    ("tpch-memory", tpch::in_little_memory),
    ("tpcds", analytics::tpcds::all_queries),
    ("reports", analytics::reports::five_million_rows),
    ("changes", analytics::changes::beside_duckdb),
    ("unique", |folder| report::repeat(folder, analytics::changes::unique_beside_sqlite)),
    ("csv", csv::load),
    ("lookup", search::lookup::beside_sqlite),
    ("fts", |folder| report::repeat(folder, search::text::beside_fts5)),
    ("vectors", search::vectors::beside_lance),
    ("views", |folder| report::repeat(folder, history::commits)),
    ("live", live::ten_million_rows),
    ("contention", contention::beside_sqlite),
    ("writers", writers::one_and_four),
    ("alter", schema::alter),
    ("blobs", schema::large_values),
    ("constraints", constraints::insert),
    ("scale", |folder| report::repeat(folder, limits::ten_times_the_rows)),
    ("memory", limits::small_memory),
    ("greedy", limits::greedy_statements),
    ("steady", limits::steady_writes),
];

fn main() -> Result<()> {
    let names: Vec<_> = std::env::args().skip(1).filter(|name| name != "--bench").collect();
    if let [first, rest @ ..] = &names[..]
        && first == contention::WORKER
    {
        return contention::work(rest);
    }
    if let Some(unknown) = names.iter().find(|name| PARTS.iter().all(|part| part.0 != *name)) {
        let known: Vec<_> = PARTS.iter().map(|part| part.0).collect();
        return Err(format!("no part is called {unknown}; try {known:?}").into());
    }
    for &(name, part) in PARTS {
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
