//! No commit is lost: real kills, full disks, damage, S3 and other processes.
//!
//! Crashes at every call are in `src/simulation`. `docs/durability.md` lists the environment
//! variables that make these tests longer.

mod across_shards;
mod backup;
mod cycles;
mod damage;
mod faults;
mod followers;
mod full_disk;
mod growth;
mod kills;
mod ledger;
mod limits;
mod missing;
mod places;
mod proxy;
mod requests;
mod s3;
pub mod server;
mod shards;
mod splitting;
mod takeovers;
mod together;
mod transfers;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use siltdb::blocking::{Connection, Database};

use crate::program::{Ran, run};

/// The program, with no credentials or other settings from the tester's environment.
fn silt() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_silt"));
    command.env_clear();
    command
}

fn run_with(mut command: Command, arguments: &[&str]) -> Ran {
    command.args(arguments);
    run(command, b"")
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[track_caller]
pub fn assert_verifies(path: &Path) {
    let problems = Database::verify(path).unwrap();
    assert!(problems.is_empty(), "{problems:?}");
}

/// Each row as its values with commas between.
pub fn rows(connection: &Connection, sql: &str) -> siltdb::Result<Vec<String>> {
    let line = |row: siltdb::Row| {
        row.values().iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
    };
    connection.query(sql, &[])?.map(|row| row.map(line)).collect()
}

/// The bytes of every file under `folder`, by its path from there.
pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = glob::glob(&format!("{}/**/*", glob::Pattern::escape(text(folder)))).unwrap();
    let read = |path: PathBuf| match std::fs::read(&path) {
        // An open database may have cleaned up meanwhile.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
        bytes => Some((path.strip_prefix(folder).unwrap().into(), bytes.unwrap())),
    };
    paths.map(Result::unwrap).filter(|path| path.is_file()).filter_map(read).collect()
}

/// A running shell that ends at its first error, and is killed when it is dropped.
struct Shell {
    process: Child,
    talk: Talk,
}

/// A shell's input and output, which one thread can use while another kills the process.
struct Talk {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Shell {
    fn start(mut command: Command, db: &str, settings: &[&str]) -> Self {
        command.args([db, "--bail", "--format", "csv", "-c", ".headers off", "-f", "-"]);
        command.args(settings.iter().flat_map(|setting| ["--set", setting]));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let (input, output) = (process.stdin.take().unwrap(), process.stdout.take().unwrap());
        Self { process, talk: Talk { input, output: BufReader::new(output) } }
    }

    /// The lines that `sql` prints. It must succeed.
    #[track_caller]
    fn run(&mut self, sql: &str) -> Vec<String> {
        let Some(lines) = self.talk.say(sql) else { panic!("{}", self.errors()) };
        lines
    }

    /// The error that `sql` gives, after which the shell goes on.
    #[track_caller]
    fn fail(&mut self, sql: &str) -> String {
        const END: &str = "unknown command .end";
        self.run(&format!(".bail off\n{sql};\n.end\n.bail on\n"));
        let errors = BufReader::new(self.process.stderr.as_mut().unwrap()).lines();
        let lines: Vec<_> = errors.map(Result::unwrap).take_while(|l| !l.contains(END)).collect();
        assert!(lines.iter().any(|line| line.starts_with("error: ")), "{sql} succeeded");
        lines.join("\n")
    }

    /// All that it printed to standard error. Waits for its end.
    fn errors(&mut self) -> String {
        std::io::read_to_string(self.process.stderr.take().unwrap()).unwrap()
    }

    fn quit(mut self) {
        writeln!(self.talk.input, ".quit").unwrap();
        assert_eq!(self.errors(), "");
        assert!(self.process.wait().unwrap().success());
    }
}

impl Talk {
    /// The lines that `sql` prints, or `None` if the shell ended before it had acknowledged all.
    fn say(&mut self, sql: &str) -> Option<Vec<String>> {
        self.input.write_all(format!("{sql};\n.print done\n").as_bytes()).ok()?;
        let mut lines = Vec::new();
        loop {
            match (&mut self.output).lines().next()?.unwrap() {
                line if line == "done" => return Some(lines),
                line => lines.push(line),
            }
        }
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
