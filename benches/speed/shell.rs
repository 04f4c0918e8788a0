//! Running a script through a database's shell, as a process of its own.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::Result;
use crate::process::Process;

const END_OF_ANSWER: &str = "end-of-answer";

pub struct Shell {
    pub name: &'static str,
    pub database: PathBuf,
    program: &'static str,
    /// They make it print bare rows with tabs, and stop at an error.
    arguments: &'static [&'static str],
    preamble: &'static str,
    variables: Vec<(&'static str, String)>,
}

pub struct Ran {
    pub time: Duration,
    pub output: String,
    /// The most resident memory seen in samples 20 ms apart.
    pub megabytes: u64,
}

impl Shell {
    pub fn silt(folder: &Path) -> Self {
        let (program, arguments) = (program(), &["--bail", "--format=tsv"]);
        Self {
            name: "Silt",
            database: folder.join("silt"),
            program,
            arguments,
            preamble: ".headers off\n",
            variables: Vec::new(),
        }
    }

    pub fn sqlite(folder: &Path) -> Self {
        let (database, preamble) = (folder.join("sqlite"), "PRAGMA cache_size = -2000000;\n");
        Self {
            name: "SQLite",
            database,
            program: "sqlite3",
            arguments: &["-bail", "-tabs"],
            preamble,
            variables: Vec::new(),
        }
    }

    pub fn duckdb(folder: &Path) -> Self {
        let arguments = &["-bail", "-list", "-separator", "\t", "-noheader", "-nullvalue", ""];
        Self {
            name: "DuckDB",
            database: folder.join("duckdb"),
            program: "duckdb",
            arguments,
            preamble: "",
            variables: Vec::new(),
        }
    }

    #[cfg(feature = "distributed")]
    pub fn with_variable(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// Starts a process that stays, so that its caches are warm for each statement.
    pub fn open(&self) -> Result<Console> {
        let mut command = Command::new(self.program);
        let mut process = Process::start(command.args(self.arguments).arg(&self.database))?;
        process.send(self.preamble)?;
        Ok(Console(process))
    }

    pub fn run(&self, script: &str) -> Result<Ran> {
        let (input, output) =
            (self.database.with_extension("sql"), self.database.with_extension("out"));
        std::fs::write(&input, format!("{}{script}\n", self.preamble))?;
        let mut command = Command::new(self.program);
        command.args(self.arguments).arg(&self.database).envs(self.variables.clone());
        command.stdin(File::open(input)?).stdout(File::create(&output)?).stderr(Stdio::piped());

        let started = Instant::now();
        let child = command.spawn().map_err(|error| format!("{}: {error}", self.program))?;
        let (pid, (running, ended)) = (Pid::from_u32(child.id()), mpsc::channel());
        let sampler = std::thread::spawn(move || peak_memory(pid, &ended));
        let (exit, time) = (child.wait_with_output()?, started.elapsed());
        drop(running);
        if !exit.status.success() {
            return Err(format!(
                "{}: {} {}",
                self.name,
                exit.status,
                String::from_utf8(exit.stderr)?
            )
            .into());
        }
        let bytes = sampler.join().map_err(|_| "sampling memory panicked")??;
        Ok(Ran { time, output: std::fs::read_to_string(output)?, megabytes: bytes / 1_000_000 })
    }
}

pub struct Console(Process);

impl Console {
    /// Runs `sql`, and gives its time and the lines that it prints.
    pub fn ask(&mut self, sql: &str) -> Result<(Duration, Vec<String>)> {
        let (started, mut lines) = (Instant::now(), Vec::new());
        self.0.send(&format!("{sql};\n.print {END_OF_ANSWER}\n"))?;
        loop {
            match self.0.line()? {
                line if line == END_OF_ANSWER => return Ok((started.elapsed(), lines)),
                line => lines.push(line),
            }
        }
    }
}

fn peak_memory(pid: Pid, ended: &mpsc::Receiver<()>) -> Result<u64> {
    let mut peak = 0;
    while ended.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
        let (mut system, memory) = (System::new()?, ProcessRefreshKind::nothing().with_memory());
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, memory);
        peak = system.process(pid).map_or(0, sysinfo::Process::memory).max(peak);
    }
    Ok(peak)
}

/// The `silt` that `cargo build --release` has made.
pub fn program() -> &'static str {
    concat!(env!("CARGO_TARGET_TMPDIR"), "/../release/silt")
}
