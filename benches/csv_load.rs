//! Loads a large CSV file into a keyed table, with Silt's shell and with DuckDB's.
//!
//! ```sh
//! pip install duckdb-cli
//! cargo bench --bench csv_load -- [MEGABYTES] [MEMORY_LIMIT] [RUNS]
//! ```
//!
//! The file is TPC-H's `lineitem` with a header, 1,000 MB by default, and is kept in `target/tmp`.
//! Each load is a whole process that creates the table, copies and closes its database.
//! `SILT_DUCKDB` names the peer's program.

use std::error::Error;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tpchgen::csv::LineItemCsv;
use tpchgen::generators::LineItemGenerator;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MEGABYTES_AT_SCALE_1: f64 = 766.0;
const TABLE: &str = "CREATE TABLE lineitem (
    l_orderkey BIGINT, l_partkey BIGINT, l_suppkey BIGINT, l_linenumber INTEGER,
    l_quantity DECIMAL(15,2), l_extendedprice DECIMAL(15,2), l_discount DECIMAL(15,2),
    l_tax DECIMAL(15,2), l_returnflag TEXT, l_linestatus TEXT, l_shipdate DATE, l_commitdate DATE,
    l_receiptdate DATE, l_shipinstruct TEXT, l_shipmode TEXT, l_comment TEXT,
    PRIMARY KEY (l_orderkey, l_linenumber))";
const CHECK: &str =
    "SELECT count(*), sum(l_extendedprice), max(l_shipdate), sum(length(l_comment)) FROM lineitem";

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let megabytes: f64 = arguments.next().map_or(Ok(1000.0), |text| text.parse())?;
    let limit = arguments.next().unwrap_or_else(|| "2GB".to_owned());
    let count: usize = arguments.next().map_or(Ok(3), |text| text.parse())?;
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let csv = folder.join(format!("lineitem-{megabytes}.csv"));
    if !csv.exists() {
        let draft = csv.with_extension("part");
        generate(&draft, megabytes / MEGABYTES_AT_SCALE_1)?;
        std::fs::rename(draft, &csv)?;
    }
    println!(
        "{} MB of CSV, memory_limit {limit}, best of {count}",
        csv.metadata()?.len() / 1_000_000
    );

    let load =
        format!("SET memory_limit = '{limit}'; {TABLE}; COPY lineitem FROM '{}'", csv.display());
    let duckdb = std::env::var("SILT_DUCKDB").unwrap_or_else(|_| "duckdb".to_owned());
    let shells =
        [("Silt", env!("CARGO_BIN_EXE_silt"), "--format=csv"), ("DuckDB", &duckdb, "-csv")];
    let mut answers = Vec::new();
    for (name, program, as_csv) in shells {
        let mut runs = Vec::new();
        for _ in 0..count {
            let home = tempfile::tempdir_in(folder)?;
            let shell = |sql: &str| {
                let mut command = Command::new(program);
                command.arg(home.path().join("db")).args([as_csv, "-c", sql]);
                command
            };
            runs.push(measure(shell(&load)).map_err(|error| format!("{program}: {error}"))?);
            let answer = String::from_utf8(shell(CHECK).output()?.stdout)?;
            answers.push(answer.lines().last().ok_or("the check gave no row")?.to_owned());
        }
        let time = runs.iter().map(|run| run.0).min().unwrap_or_default();
        let peak = runs.iter().map(|run| run.1).max().unwrap_or_default();
        println!("{name:8}{:6.2} s{:7} MB at most", time.as_secs_f64(), peak / 1_000_000);
    }
    answers.dedup();
    if answers.len() == 1 { Ok(()) } else { Err(format!("the tables differ: {answers:?}").into()) }
}

fn generate(path: &Path, scale: f64) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "{}", LineItemCsv::header())?;
    for item in LineItemGenerator::new(scale, 1, 1) {
        writeln!(file, "{}", LineItemCsv::new(item))?;
    }
    Ok(file.into_inner()?.sync_all()?)
}

/// The command's time, and the most resident memory seen in samples 20 ms apart.
fn measure(mut command: Command) -> Result<(Duration, u64)> {
    let started = Instant::now();
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let (pid, mut system, mut peak) =
        (Pid::from_u32(child.id()), System::new().expect("the system is known"), 0);
    loop {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok((started.elapsed(), peak)),
            Some(status) => return Err(status.to_string().into()),
            None => std::thread::sleep(Duration::from_millis(20)),
        }
        let memory = ProcessRefreshKind::nothing().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, memory);
        peak = system.process(pid).map_or(0, sysinfo::Process::memory).max(peak);
    }
}
