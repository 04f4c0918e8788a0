//! A damaged file gives the right rows or an error that names it, and `verify` finds it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

use fastrand::Rng;
use siltdb::blocking::{Connection, Database};
use siltdb::{ErrorKind, params};
use tempfile::TempDir;

use super::{contents, rows, run_with, silt, text};
use crate::library::setting;
use crate::program::assert_has;

pub type Files = BTreeMap<PathBuf, Vec<u8>>;

const KINDS: [&str; 8] =
    ["SILT", ".manifest", ".log", ".parquet", ".companion", ".dead", ".blob", ".pid"];

/// By scans, by key and through an index.
const QUERIES: [&str; 4] = [
    "SELECT * FROM t ORDER BY id",
    "SELECT * FROM t WHERE id BETWEEN 90 AND 130",
    "SELECT id FROM t WHERE n = 3",
    "SELECT * FROM large WHERE id >= 0",
];

/// A database with every kind of file and layer.
pub struct Sample {
    pub closed: Files,
    /// As a `kill -9` would have left it.
    pub unclosed: Files,
    pub answers: Vec<Vec<String>>,
}

pub static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    let builder = Database::builder().set("auto_compact", false).set("memtable_size", "64KB");
    let open = || builder.clone().open(folder.path()).unwrap();
    let db = open();
    let connection = db.connect();
    let run = |sql: &str| connection.execute_batch(sql).unwrap();
    let upsert = |ids: std::ops::Range<u32>, note: &str| {
        let tuples: Vec<_> = ids.map(|id| format!("({id}, {}, '{note} {id}')", id % 7)).collect();
        run(&format!("INSERT INTO t VALUES {}", tuples.join(", ")));
    };
    run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, note TEXT); CREATE INDEX by_n ON t (n);
         CREATE TABLE large (id INTEGER PRIMARY KEY, body TEXT)",
    );
    upsert(0..200, "base");
    run("COMPACT");
    upsert(50..100, "generation");
    run("DELETE FROM t WHERE id BETWEEN 110 AND 119; FLUSH");
    let deadline = Instant::now() + Duration::from_secs(60);
    while glob::glob(&format!("{}/**/*.dead", text(folder.path()))).unwrap().next().is_none() {
        assert!(Instant::now() < deadline, "dead rows were never stored");
        std::thread::sleep(Duration::from_millis(10));
    }
    // Waits for the background work, and leaves no file or segment that nothing needs.
    db.close().unwrap();
    let db = open();
    let connection = db.connect();
    connection.execute("INSERT INTO large VALUES (1, ?)", params!["silt".repeat(270_000)]).unwrap();
    for id in 0..12 {
        connection
            .execute("INSERT INTO t VALUES (?, 3, ?)", params![id * 20, "log".repeat(700)])
            .unwrap();
    }
    let answers = answers(&connection).unwrap();
    let unclosed = contents(folder.path());
    db.close().unwrap();
    Sample { closed: contents(folder.path()), unclosed, answers }
});

pub fn answers(connection: &Connection) -> siltdb::Result<Vec<Vec<String>>> {
    QUERIES.iter().map(|sql| rows(connection, sql)).collect()
}

pub fn lay_out(files: &Files) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (path, bytes) in files {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    folder
}

pub fn of_kind<'a>(files: &'a Files, kind: &str) -> Vec<&'a PathBuf> {
    let paths: Vec<_> = files.keys().filter(|path| text(path).ends_with(kind)).collect();
    assert!(!paths.is_empty(), "the sample has no {kind} file");
    paths
}

/// Reads the database, and with `rewrite`, writes to it, merges it and reads it again.
fn exercise(db: &Path, rewrite: bool) -> siltdb::Result<()> {
    let connection = Database::open(db)?.connect();
    let mut outcome =
        answers(&connection).map(|found| assert!(found == SAMPLE.answers, "other rows"));
    if rewrite {
        // Also after an error: a merge must not launder what a query refused.
        outcome = outcome.and(connection.execute_batch("CREATE TABLE u (a INTEGER); VACUUM"));
        outcome = outcome.and(answers(&connection).map(|found| assert!(found == SAMPLE.answers)));
    }
    outcome
}

/// Says whether the damage gave an error.
fn trial(number: u64) -> bool {
    let mut rng = Rng::with_seed(number);
    let (kind, truncates) = (KINDS[number as usize % KINDS.len()], rng.u8(..3) == 0);
    // Nothing records how long the log of a killed process was.
    let mut files = if truncates || rng.bool() { &SAMPLE.closed } else { &SAMPLE.unclosed }.clone();
    let path = rng.choice(of_kind(&files, kind)).unwrap().clone();
    let bytes = files.get_mut(&path).unwrap();
    let at = rng.usize(..=bytes.iter().rposition(|&byte| byte != 0).unwrap());
    if truncates {
        bytes.truncate(at)
    } else {
        bytes[at] ^= rng.u8(1..)
    }

    let folder = lay_out(&files);
    let name = folder.path().join(&path);
    let names_it = |error: &siltdb::Error| error.to_string().contains(text(&name));
    let problems = Database::verify(folder.path()).unwrap_or_else(|error| vec![error]);
    assert!(problems.iter().all(names_it), "{path:?}: {problems:?}");
    let outcome = exercise(folder.path(), rng.u8(..4) == 0);
    if let Err(error) = &outcome {
        assert!(names_it(error), "{path:?}: {error}");
        assert!(error.kind() == ErrorKind::Corrupt || kind == "SILT", "{error:?}");
    }
    // The log has padding and commits that are flushed, and a manifest may be outdated.
    let must_be_found = outcome.is_err() || ![".log", ".manifest", ".pid"].contains(&kind);
    assert!(!must_be_found || !problems.is_empty(), "verify missed byte {at} of {path:?}");
    outcome.is_err()
}

#[test]
fn flipped_bytes_and_truncations_never_give_other_rows() {
    let mut errors = BTreeMap::new();
    for number in 0..setting("SILT_DAMAGE_TRIALS", 32) {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(trial(number)));
        let outcome = receiver.recv_timeout(Duration::from_secs(120));
        let failed = outcome.unwrap_or_else(|error| panic!("trial {number}: {error}"));
        *errors.entry(KINDS[number as usize % KINDS.len()]).or_insert(0) += u32::from(failed);
    }
    println!("errors by kind of file: {errors:?}");
}

#[test]
fn a_missing_file_is_named() {
    // With nothing left to replay, only the manifest says that the last segment should be there.
    let flushed = lay_out(&SAMPLE.closed);
    Database::open(flushed.path()).unwrap().connect().execute("VACUUM", &[]).unwrap();
    let kinds = [".parquet", ".companion", ".dead", ".blob", ".log"];
    let cases = kinds.map(|kind| (SAMPLE.closed.clone(), kind));
    for (mut files, kind) in cases.into_iter().chain([(contents(flushed.path()), ".log")]) {
        let path = of_kind(&files, kind).pop().unwrap().clone();
        files.remove(&path);
        let folder = lay_out(&files);
        assert_has(
            &format!("{:?}", Database::verify(folder.path()).unwrap()),
            &[text(&path), "missing"],
        );
        if let Err(error) = exercise(folder.path(), true) {
            assert_has(&error.to_string(), &[text(&path), "missing"]);
        }
    }
}

#[test]
fn verify_lists_every_problem() {
    let intact = lay_out(&SAMPLE.closed);
    let ran = run_with(silt(), &["verify", text(intact.path())]);
    assert_eq!((ran.status, &*ran.out, &*ran.err), (0, "ok\n", ""));

    for kinds in
        [&[".parquet", ".dead", ".blob"][..], &[".companion", ".log"], &[".manifest", ".log"]]
    {
        let mut files = SAMPLE.closed.clone();
        let paths: Vec<_> = kinds.iter().flat_map(|kind| of_kind(&SAMPLE.closed, kind)).collect();
        paths.iter().for_each(|path| files.get_mut(*path).unwrap()[20] ^= 1);
        let ran = run_with(silt(), &["verify", text(lay_out(&files).path())]);
        assert_eq!(
            (ran.status, &*ran.out, ran.err.lines().count()),
            (1, "", paths.len()),
            "{}",
            ran.err
        );
        assert_has(&ran.err, &paths.iter().map(|path| text(path)).collect::<Vec<_>>());
    }
}

#[test]
fn a_cut_after_a_close_and_damage_before_the_tail_are_reported() {
    for (mut files, cuts) in [(SAMPLE.closed.clone(), true), (SAMPLE.unclosed.clone(), false)] {
        let path = of_kind(&files, ".log").pop().unwrap().clone();
        let bytes = files.get_mut(&path).unwrap();
        let middle = bytes.iter().rposition(|&byte| byte != 0).unwrap() / 2;
        if cuts {
            bytes.truncate(middle)
        } else {
            bytes[middle] ^= 1
        }
        let error = Database::open(lay_out(&files).path()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
    }
}
