//! `silt slt`: runs sqllogictest files, in SQLite's original format and in sqllogictest-rs's.

mod file;
mod original;
mod target;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use self::file::Outcome;
use self::target::Mode;
use crate::shell::failure::{Failure, Result};
use crate::shell::output::{Output, count};
use crate::shell::style::Style;
use crate::shell::{Setting, parse_setting};

/// The stack of a thread that runs a file: as much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, or folders to search for *.slt and *.test
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A name that skipif and onlyif match, besides "silt"
    #[arg(long, value_name = "NAME")]
    label: Vec<String>,
    /// The database; several files get one each below it, unless it exists [default: a new one]
    #[arg(long)]
    db: Option<String>,
    /// Files to run at once [default: the cores]
    #[arg(long, short, value_name = "N")]
    jobs: Option<std::num::NonZeroUsize>,
    /// Write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Rewrite the files to expect the actual results
    #[arg(long = "override")]
    rewrite: bool,
    /// What happens between statements
    #[arg(long, value_enum, default_value = "as-written")]
    mode: Mode,
    /// Give a setting a value
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    set: Vec<Setting>,
}

/// Whether some record ran and none failed.
pub fn run(arguments: &Arguments) -> Result<bool> {
    let started = Instant::now();
    let mut files = Vec::new();
    arguments.paths.iter().try_for_each(|path| find_files(path, &mut files))?;
    let outcomes = run_files(arguments, &files)?;
    if let Some(path) = &arguments.junit {
        write_junit(path, &outcomes)
            .map_err(|error| Failure::io("write", path.display(), error))?;
    }
    let total = |part: fn(&Outcome) -> usize| outcomes.iter().map(part).sum::<usize>();
    let (passed, failed) = (total(|o| o.passed), total(|o| o.failures.len()));
    let mut output = Output::new();
    let summary = format!(
        "{passed} passed, {failed} failed, {} skipped in {} ({:.1} s)",
        total(|o| o.skipped),
        count(outcomes.len() as u64, "file"),
        started.elapsed().as_secs_f64()
    );
    unless_closed(output.line(&summary).and_then(|()| output.flush()))?;
    if passed + failed == 0 {
        return Err(Failure::new("no record was run"));
    }
    Ok(failed == 0)
}

/// The exit status must tell how the records fared, even if nobody reads the report.
fn unless_closed(printed: Result<()>) -> Result<()> {
    if matches!(printed, Err(Failure::Stop)) { Ok(()) } else { printed }
}

fn find_files(path: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let failed = |error| Failure::io("read", path.display(), error);
    if !path.metadata().map_err(failed)?.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let entries = path.read_dir().map_err(failed)?.map(|entry| Ok(entry?.path()));
    let mut entries = entries.collect::<io::Result<Vec<_>>>().map_err(failed)?;
    entries.retain(|path| {
        path.is_dir() || path.extension().is_some_and(|e| e == "slt" || e == "test")
    });
    entries.sort();
    entries.iter().try_for_each(|entry| find_files(entry, files))
}

fn run_files(arguments: &Arguments, files: &[PathBuf]) -> Result<Vec<Outcome>> {
    let db = arguments.db.as_deref().filter(|db| *db != ":memory:");
    let exists = |db: &str| Path::new(db).read_dir().is_ok_and(|mut dir| dir.next().is_some());
    let is_shared = db.is_some_and(|db| files.len() == 1 || exists(db));
    let location = |index: usize| {
        let stem = files[index].file_stem().unwrap_or_default().display();
        db.map(|db| match is_shared {
            true => db.to_owned(),
            false => format!("{}/{}-{stem}", db.trim_end_matches('/'), index + 1),
        })
    };
    let jobs = arguments.jobs.or(thread::available_parallelism().ok()).map_or(1, usize::from);
    let jobs = if is_shared { 1 } else { jobs.min(files.len()) };

    let style = ProgressStyle::with_template("{spinner} {pos} records, {msg} ({elapsed})");
    let progress =
        ProgressBar::new_spinner().with_style(style.unwrap_or(ProgressStyle::default_spinner()));
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        let (sender, finished) = mpsc::channel();
        for _ in 0..jobs {
            let (sender, next, progress, location) = (sender.clone(), &next, &progress, &location);
            let work = move || {
                let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                (indexes.take_while(|index| *index < files.len()))
                    .map(|index| file::run(&files[index], location(index), arguments, progress))
                    .all(|outcome| sender.send(outcome).is_ok())
            };
            let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
            worker.map_err(|error| Failure::io("start", "a thread", error))?;
        }
        drop(sender);
        let (mut output, mut outcomes) = (Output::new(), Vec::new());
        progress.set_message(format!("0 of {} files", files.len()));
        for outcome in finished {
            unless_closed(progress.suspend(|| print(&outcome, &mut output)))?;
            outcomes.push(outcome);
            progress.set_message(format!("{} of {} files", outcomes.len(), files.len()));
        }
        progress.finish_and_clear();
        outcomes.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(outcomes)
    })
}

fn print(outcome: &Outcome, output: &mut Output) -> Result<()> {
    for failure in &outcome.failures {
        output.line(&format!("{failure}\n"))?;
    }
    let Outcome { name, passed, skipped, failures, .. } = outcome;
    match (failures.len(), passed) {
        (0, 0) => output.styled("skip", Style::Faint)?,
        (0, _) => output.styled("ok  ", Style::String)?,
        _ => output.styled("FAIL", Style::Error)?,
    }
    let (failed, seconds) = (failures.len(), outcome.time.as_secs_f64());
    output.line(&format!(
        " {name}: {passed} passed, {failed} failed, {skipped} skipped ({seconds:.1} s)"
    ))?;
    output.flush()
}

/// A test case for each file, with its records as assertions.
fn write_junit(path: &Path, outcomes: &[Outcome]) -> io::Result<()> {
    let mut suite = TestSuite::new("slt");
    for outcome in outcomes {
        let mut status = match (outcome.failures.len(), outcome.passed) {
            (0, 0) => TestCaseStatus::skipped(),
            (0, _) => TestCaseStatus::success(),
            _ => TestCaseStatus::non_success(NonSuccessKind::Failure),
        };
        if !outcome.failures.is_empty() {
            status
                .set_message(format!("{} failed", count(outcome.failures.len() as u64, "record")));
            status.set_description(outcome.failures.join("\n\n"));
        }
        let mut case = TestCase::new(&outcome.name, status);
        case.set_time(outcome.time).set_assertions(outcome.passed + outcome.failures.len());
        suite.add_test_case(case);
    }
    let mut report = Report::new("silt slt");
    let xml = report.add_test_suite(suite).to_string().map_err(io::Error::other)?;
    std::fs::File::create(path)?.write_all(xml.as_bytes())
}
