//! Work that is larger than `memory_limit` finishes, and the process stays small.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::program::Desk;

/// The one line that `script` prints, and the most megabytes of data that the shell held for it.
fn run(desk: &Desk, limit: &str, script: &str) -> (String, u64) {
    let limit = format!("memory_limit={limit}");
    let mut command = desk.command(&["db", "--bail", "--format", "csv", "--set", &limit]);
    let mut shell = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = shell.stdin.take().unwrap();
    let settings = "SET threads = 2; SET statement_timeout = '10 minutes'";
    writeln!(input, ".headers off\n{settings}; {script};").unwrap();
    let line = BufReader::new(shell.stdout.take().unwrap()).lines().next();
    let line = line.expect("the script failed").unwrap();
    let status = std::fs::read_to_string(format!("/proc/{}/status", shell.id())).unwrap();
    let kilobytes = |name| -> u64 {
        let value = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        value.trim_end_matches("kB").trim().parse().unwrap()
    };
    drop(input);
    assert!(shell.wait().unwrap().success());
    (line, kilobytes("VmHWM:").saturating_sub(kilobytes("RssFile:")) >> 10)
}

/// A database whose table `t` has `rows` different notes of about `bytes` each.
fn notes(rows: usize, bytes: usize) -> Desk {
    let (desk, note) = (Desk::new(), format!("i::BIGINT * 7919 % {rows} || repeat('x', {bytes})"));
    let rows = format!("SELECT i AS id, {note} AS note FROM generate_series(1, {rows}) s (i)");
    run(&desk, "64MB", &format!("CREATE TABLE t AS {rows}; SELECT 1"));
    desk
}

#[test]
fn a_window_lets_go_of_the_text_that_has_passed() {
    let desk = notes(400_000, 1000);
    let query = "SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY note) AS n FROM t)";
    let (answer, megabytes) = run(&desk, "32MB", query);
    assert_eq!(answer, "400000");
    assert!(megabytes < 300, "{megabytes} MB for 400 MB of text");
}

#[test]
fn sorts_and_aggregations_finish_in_little_memory() {
    let desk = notes(100_000, 220);
    for limit in ["16MB", "32MB"] {
        for query in [
            "SELECT count(note) + 1 FROM (SELECT note FROM t ORDER BY note OFFSET 1)",
            "SELECT count(l) + 1 FROM (SELECT ARRAY[note] AS l FROM t ORDER BY -id OFFSET 1)",
            "SELECT count(note) + 1 FROM (SELECT note FROM t GROUP BY note ORDER BY max(id) OFFSET 1)",
            "SELECT sum(n) FROM (SELECT count(*) AS n FROM t GROUP BY note)",
            "SELECT sum(n) FROM (SELECT row_number() OVER (PARTITION BY note) AS n FROM t)",
            "SELECT count(note) * 5000 FROM (SELECT note FROM t GROUP BY note ORDER BY max(id * 7919 % 99991) LIMIT 20)",
        ] {
            assert_eq!(run(&desk, limit, query).0, "100000", "{limit}: {query}");
        }
    }
}

#[test]
fn a_join_on_integers_is_dealt_out_until_its_buckets_fit() {
    let join = "SELECT count(*) FROM t a JOIN t b ON a.id = b.id AND a.note <= b.note";
    assert_eq!(run(&notes(200_000, 1000), "16MB", join).0, "200000");
}

#[test]
fn the_result_of_a_write_waits_on_the_disk() {
    let desk = notes(400_000, 1000);
    let script =
        "\n.output gone.csv\nDELETE FROM t RETURNING note;\n.output\nSELECT count(*) FROM t";
    let (answer, megabytes) = run(&desk, "32MB", script);
    assert_eq!(answer, "0");
    assert!(desk.path("gone.csv").metadata().unwrap().len() > 400_000_000);
    assert!(megabytes < 300, "{megabytes} MB for 400 MB of text");
}

#[test]
fn a_long_insert_is_never_parsed_whole() {
    let insert = format!("INSERT INTO t VALUES {}(1)", "(1),".repeat(600_000));
    let script = format!("CREATE TABLE t (n INTEGER); {insert}; SELECT sum(n) FROM t");
    let (answer, megabytes) = run(&Desk::new(), "256MB", &script);
    assert_eq!(answer, "600001");
    assert!(megabytes < 300, "{megabytes} MB");
}

#[test]
fn joins_windows_and_lists_that_outgrow_memory_give_the_same_answers() {
    let desk = notes(100_000, 220);
    for query in [
        "SELECT count(*) || ' ' || sum(a.id - b.id) FROM t a JOIN t b ON b.note = a.note",
        "SELECT count(a.note) || ' ' || count(b.note) FROM t a FULL JOIN t b ON b.id = 2 * a.id",
        "SELECT count(*) FROM t WHERE note NOT IN (SELECT note FROM t WHERE id % 9 > 0)",
        "SELECT max(note) || sum(s) FROM (SELECT note, sum(id) OVER (PARTITION BY id % 2) AS s FROM t)",
        "SELECT sum(length(s)) FROM (SELECT string_agg(note, ',') AS s FROM t GROUP BY id % 9000)",
        "SELECT count(DISTINCT note) + count(DISTINCT id % 77) FROM t",
    ] {
        assert_eq!(run(&desk, "32MB", query).0, run(&desk, "2GB", query).0, "{query}");
    }
}

#[test]
fn a_function_that_would_outgrow_memory_names_the_setting() {
    let query = "SELECT length(repeat('silt', 20000000 + n)) FROM generate_series(1, 1) s (n)";
    let ran = Desk::new().run(&["--set", "memory_limit=256MB", "-c", query], "");
    assert!(ran.err.contains("memory_limit"), "{}", ran.err);
}
