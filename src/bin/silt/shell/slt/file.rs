//! Running one test file.
//!
//! The sqllogictest crate parses, runs and compares each record. The loop over records is ours,
//! so that a failure does not end the file, skipped records are counted, and a condition applies
//! to the `halt` after it.

use std::collections::HashMap;
use std::future::Ready;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use indicatif::ProgressBar;
use parking_lot::Mutex;
use sqllogictest::{
    Condition, DefaultColumnType, ExpectedError, QueryExpect, RecordOutput, StatementExpect,
};

use super::Arguments;
use super::original::{self, Expectation};
use super::target::{Client, Target, reads_drawn_value};
use crate::shell::failure::{Failure, Result};

type Record = sqllogictest::Record<DefaultColumnType>;
type Runner = sqllogictest::Runner<Client, Box<dyn FnMut() -> Ready<Result<Client>>>>;

const MAX_INCLUDE_DEPTH: usize = 16;

#[derive(Default)]
pub struct Outcome {
    pub name: String,
    pub passed: usize,
    pub skipped: usize,
    /// The failures, each of which starts with its file and line.
    pub failures: Vec<String>,
    pub time: Duration,
}

pub fn run(
    path: &Path,
    db: Option<String>,
    arguments: &Arguments,
    progress: &ProgressBar,
) -> Outcome {
    let started = Instant::now();
    let mut outcome = Outcome { name: path.display().to_string(), ..Outcome::default() };
    let ran = Source::read(path).and_then(|source| {
        if source.records.iter().filter_map(sql_of).any(|sql| arguments.mode.rules_out(sql)) {
            outcome.skipped = source.records.iter().filter_map(sql_of).count();
            return Ok(());
        }
        let mut target = Target::open(db, &arguments.set, arguments.mode)?;
        target.drawn_value_reads =
            source.records.iter().filter_map(sql_of).filter(|sql| reads_drawn_value(sql)).count();
        let target = Arc::new(Mutex::new(target));
        let (shared, mut id) = (target.clone(), 0);
        let connect = move || {
            id += 1;
            std::future::ready(Ok(Client { target: shared.clone(), id }))
        };
        let mut run = Run {
            runner: Runner::new(Box::new(connect)),
            target: &target,
            arguments,
            progress,
            outcome: &mut outcome,
            halted: false,
            hash_threshold: 0,
            labelled: HashMap::new(),
        };
        let ran = run.source(&source, 0);
        ran.and(target.lock().close())
    });
    if let Err(failure) = ran {
        outcome.failures.push(format!("{}: {failure}", path.display()));
    }
    outcome.time = started.elapsed();
    outcome
}

struct Source<'a> {
    path: &'a Path,
    text: String,
    records: Vec<Record>,
    is_original: bool,
}

impl<'a> Source<'a> {
    fn read(path: &'a Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(|e| Failure::io("read", "the file", e))?;
        // The crate takes no comment after a condition, and the original files are full of them.
        let lines = text.trim_start_matches('\u{feff}').lines().map(|line| {
            let is_condition = line.starts_with("skipif ") || line.starts_with("onlyif ");
            line.split_once(" #").filter(|_| is_condition).map_or(line, |(before, _)| before)
        });
        let script = lines.collect::<Vec<_>>().join("\n");
        let records = sqllogictest::parse_with_name(&script, path.display().to_string())
            .map_err(|error| Failure::new(error.to_string()))?;
        Ok(Self { path, is_original: original::is_original(path, &records), text, records })
    }

    /// Replaces whole records, each given with its first line, and leaves every other line alone.
    fn rewrite(&self, changes: &[(usize, &Record, Record)]) -> Result<()> {
        let lines: Vec<_> = self.text.lines().collect();
        let (mut text, mut done) = (String::new(), 0);
        for (line, old, new) in changes {
            lines[done..line - 1].iter().for_each(|line| text.extend([line, "\n"]));
            // An error of several lines may hold an empty line, so only two empty lines end it.
            let gap = |record| if has_long_error(record) { 2 } else { 1 };
            let ends = |at: &usize| lines[*at..].iter().take(gap(old)).all(|line| line.is_empty());
            let end = (*line..lines.len()).find(ends).unwrap_or(lines.len());
            done = (end + gap(old) - 1).min(lines.len());
            text.extend([new.to_string().trim_end(), &"\n".repeat(gap(new))]);
        }
        lines[done..].iter().for_each(|line| text.extend([line, "\n"]));
        let text = if self.text.contains("\r\n") { text.replace('\n', "\r\n") } else { text };
        std::fs::write(self.path, text).map_err(|error| Failure::io("write", "the file", error))
    }
}

struct Run<'a> {
    runner: Runner,
    target: &'a Mutex<Target>,
    arguments: &'a Arguments,
    progress: &'a ProgressBar,
    outcome: &'a mut Outcome,
    halted: bool,
    hash_threshold: usize,
    /// The result that each label stands for.
    labelled: HashMap<String, Vec<String>>,
}

impl Run<'_> {
    fn source(&mut self, source: &Source, depth: usize) -> Result<()> {
        let mut changes = Vec::new();
        let mut applies = true;
        for record in &source.records {
            match record {
                Record::Comment(_) | Record::Newline | Record::Connection(_) => continue,
                Record::Condition(condition) => {
                    applies &= self.meets(condition);
                    continue;
                }
                _ if self.halted || !applies => {
                    self.outcome.skipped += usize::from(sql_of(record).is_some());
                }
                Record::Halt { .. } => self.halted = true,
                Record::Include { filename, .. } => self.include(source.path, filename, depth)?,
                Record::HashThreshold { threshold, .. } if source.is_original => {
                    self.hash_threshold = *threshold as usize;
                }
                _ => {
                    if let Some(new) = self.record(source, record) {
                        changes.push((line_of(record), record, new));
                    }
                }
            }
            applies = true;
        }
        if changes.is_empty() { Ok(()) } else { source.rewrite(&changes) }
    }

    fn meets(&self, condition: &Condition) -> bool {
        let has = |label: &String| label == "silt" || self.arguments.label.contains(label);
        match condition {
            Condition::OnlyIf { label } => has(label),
            Condition::SkipIf { label } => !has(label),
        }
    }

    fn include(&mut self, from: &Path, pattern: &str, depth: usize) -> Result<()> {
        let failed =
            |problem: &dyn std::fmt::Display| Failure::new(format!("{pattern}: {problem}"));
        let paths =
            glob::glob(&from.with_file_name(pattern).to_string_lossy()).map_err(|e| failed(&e))?;
        let paths = paths.collect::<Result<Vec<_>, _>>().map_err(|error| failed(&error))?;
        if paths.is_empty() || depth == MAX_INCLUDE_DEPTH {
            return Err(failed(&"there is no such file, or it includes itself"));
        }
        let read = |path| Source::read(path).map_err(|error| failed(&error));
        paths.iter().try_for_each(|path| self.source(&read(path)?, depth + 1))
    }

    /// Runs a record. With `--override`, returns what it should become, if that differs.
    fn record(&mut self, source: &Source, record: &Record) -> Option<Record> {
        let prepared = self.prepare(record, source.is_original);
        let (mut failure, mut rewritten) = (None, None);
        // Our client never waits, so the runner's futures are ready at once.
        if self.arguments.rewrite && sql_of(record).is_some() {
            let output = match (record, self.runner.apply_record(prepared).now_or_never()?) {
                // The crate leaves a `statement error` alone if its SQL is a query.
                (Record::Statement { .. }, RecordOutput::Query { rows, error, .. }) => {
                    RecordOutput::Statement { count: rows.len() as u64, error }
                }
                (_, output) => output,
            };
            rewritten = sqllogictest::update_record_with_output(
                record,
                &output,
                " ",
                sqllogictest::default_validator,
                sqllogictest::default_normalizer,
                |actual, expected| actual.len() == expected.len(),
            );
        } else if let Err(error) = self.runner.run_async(prepared).now_or_never()? {
            failure = Some(error.kind().to_string());
        }
        let fault = self.target.lock().fault.take().map(|fault| fault.to_string());
        if let Some(failure) = fault.or(failure) {
            let place = format!("{}:{}", source.path.display(), line_of(record));
            self.outcome.failures.push(format!("{place}: {failure}"));
            rewritten = None;
        } else if sql_of(record).is_some() {
            self.outcome.passed += 1;
        }
        self.progress.inc(1);
        rewritten.filter(|new| new != record)
    }

    /// The record as the runner is to see it.
    fn prepare(&mut self, record: &Record, is_original: bool) -> Record {
        let mut record = record.clone();
        let mut expectation = None;
        // We have checked the record's conditions, and the crate would add those of an earlier `halt`.
        if let Record::Statement { conditions, .. }
        | Record::Query { conditions, .. }
        | Record::System { conditions, .. }
        | Record::Let { conditions, .. } = &mut record
        {
            conditions.clear();
        }
        if let Record::Query { expected, .. } = &mut record
            && let QueryExpect::Results { types, sort_mode, label, results, .. } = expected
            && is_original
        {
            if let Some(label) = label.take() {
                let first = self.labelled.entry(label).or_insert_with(|| results.clone());
                if results.is_empty() {
                    results.clone_from(first);
                }
            }
            expectation =
                Some(Expectation::new(types, sort_mode.take(), results, self.hash_threshold));
        }
        self.target.lock().expectation = expectation;
        record
    }
}

fn sql_of(record: &Record) -> Option<&str> {
    match record {
        Record::Statement { sql, .. } | Record::Query { sql, .. } => Some(sql),
        _ => None,
    }
}

fn line_of(record: &Record) -> usize {
    match record {
        Record::Statement { loc, .. }
        | Record::Query { loc, .. }
        | Record::System { loc, .. }
        | Record::Let { loc, .. } => loc.line() as usize,
        _ => 0,
    }
}

fn has_long_error(record: &Record) -> bool {
    matches!(
        record,
        Record::Statement { expected: StatementExpect::Error(ExpectedError::Multiline(_)), .. }
            | Record::Query { expected: QueryExpect::Error(ExpectedError::Multiline(_)), .. }
    )
}
