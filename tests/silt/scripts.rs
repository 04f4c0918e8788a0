//! The project's SQL files: `slt/` in every mode, and the example scripts in `sql/`.

use crate::library::files;
use crate::program::{Desk, assert_has};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[track_caller]
fn run_slt(options: &[&str]) {
    let folder = format!("{ROOT}/slt");
    let ran = Desk::new().run(&[&["slt", &folder], options].concat(), "");
    assert_eq!(ran.status, 0, "{}{}", ran.out, ran.err);
}

#[test]
fn slt_files_pass_as_written() {
    run_slt(&[]);
}

#[test]
fn slt_files_pass_with_a_flush_after_every_write() {
    run_slt(&["--mode", "flush"]);
}

#[test]
fn slt_files_pass_with_a_reopen_between_statements() {
    run_slt(&["--mode", "reopen"]);
}

#[test]
fn slt_files_pass_without_the_short_path() {
    run_slt(&["--set", "short_path=false"]);
}

/// Without a pattern, a record passes on any error, even on a slip in its own SQL.
#[test]
fn every_expected_error_has_a_pattern() {
    let record = regex::Regex::new(r"^(?:statement|query)\s+error\b(.*)").unwrap();
    let paths = files(format!("{ROOT}/slt").as_ref(), "*.slt");
    assert!(!paths.is_empty());
    let mut bare = Vec::new();
    for file in paths {
        for (number, line) in (1..).zip(std::fs::read_to_string(&file).unwrap().lines()) {
            let Some(found) = record.captures(line) else { continue };
            let pattern = regex::Regex::new(found[1].trim()).unwrap();
            if pattern.is_match("") || pattern.is_match("\u{1}\u{1}\u{1}") {
                bare.push(format!("{}:{number}", file.display()));
            }
        }
    }
    assert!(bare.is_empty(), "these accept any error: {bare:#?}");
}

#[test]
fn the_tour_moves_a_row_through_every_layer() {
    let ran = Desk::new().run(&["--bail", "-f", &format!("{ROOT}/sql/tour.sql")], "");
    assert_eq!((ran.status, &*ran.err), (0, ""));
    assert_has(&ran.out, &["memtable", "generation", "base", "dead_rows=3"]);
}

#[test]
fn the_search_script_finds_by_words_and_by_vectors() {
    let ran = Desk::new().run(&["--bail", "-f", &format!("{ROOT}/sql/search.sql")], "");
    assert_eq!((ran.status, &*ran.err), (0, ""));
    assert_has(&ran.out, &["Leek pie", "search=index recipe_words"]);
}

#[test]
fn the_history_script_undoes_an_update() {
    let ran = Desk::new().run(&["--bail", "-f", &format!("{ROOT}/sql/history.sql")], "");
    assert_eq!((ran.status, &*ran.err), (0, ""));
    assert_has(&ran.out, &["upsert", "delete", "restored: 825"]);
}

#[test]
fn the_live_script_follows_both_sides_of_a_join() {
    let ran = Desk::new().run(&["--bail", "-f", &format!("{ROOT}/sql/live.sql")], "");
    assert_eq!((ran.status, &*ran.err), (0, ""));
    assert_has(&ran.out, &["west", "south: 5000000"]);
}
