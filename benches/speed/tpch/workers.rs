//! TPC-H at scale 1 over sharded tables, through two worker processes on loopback and without.

use std::path::Path;
use std::process::Command;

use super::data;
use super::queries::{self, answers};
use crate::Result;
use crate::process::Process;
use crate::report::{agree, print_rounds, rounds};
use crate::shell::Shell;

const SHARDS: usize = 4;
const TOKEN: &str = "SILT_WORKER_TOKEN";

pub fn through_two(folder: &Path) -> Result<()> {
    let token = siltdb::uuid::Uuid::new_v4().to_string();
    let shell = Shell::silt(folder).with_variable(TOKEN, &token);
    let load = data::generate(folder, 1.0)?;
    let load: Vec<_> = load.split(';').map(sharded).collect();
    println!(
        "  loading {SHARDS} shards of each large table took {:.2?}",
        shell.run(&load.join(";"))?.time
    );

    let workers = [start_worker(&token)?, start_worker(&token)?];
    let setting = format!("SET workers = '{},{}';\n", workers[0].1, workers[1].1);
    let plans = answers(&shell.run(&(setting.clone() + &queries::script_of("EXPLAIN ")?))?.output);
    let has_stages =
        |plan: &[Vec<String>]| plan.iter().flatten().any(|line| line.contains("Stage"));
    let staged = (1..).zip(&plans).filter(|(_, plan)| has_stages(plan)).map(|(number, _)| number);
    agree("the queries with stages", staged.collect::<Vec<u32>>(), (1..=22).collect())?;

    let script = queries::script()?;
    let timed = rounds(|_| {
        let (alone, spread) = (shell.run(&script)?, shell.run(&format!("{setting}{script}"))?);
        queries::compare_with_published(answers(&alone.output))?;
        queries::compare_with_published(answers(&spread.output))?;
        Ok([spread.time, alone.time])
    })?;
    print_rounds("the 22 queries, sharded", ["2 workers", "none"], &timed);
    println!("  all 22 plans have stages, and all answers are the published ones");
    Ok(())
}

/// Has a `CREATE TABLE` shard its table by the first column, unless it is one of the two tiny ones.
fn sharded(statement: &str) -> String {
    match statement.split_whitespace().collect::<Vec<_>>()[..] {
        ["CREATE", "TABLE", table, column, ..] if !matches!(table, "region" | "nation") => {
            let column = column.trim_start_matches('(');
            format!("{statement} WITH (shard_by = 'bucket({SHARDS}, {column})')")
        }
        _ => statement.to_owned(),
    }
}

/// The worker and its address.
fn start_worker(token: &str) -> Result<(Process, String)> {
    let mut command = Command::new(crate::shell::program());
    command.env(TOKEN, token);
    let mut worker = Process::start(command.args(["worker", "--listen", "127.0.0.1:0"]))?;
    let line = worker.line()?;
    let address = line.strip_prefix("listening on ").ok_or("the worker gave no address")?;
    Ok((worker, address.to_owned()))
}
