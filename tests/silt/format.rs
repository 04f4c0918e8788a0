//! A database of format 1, kept as it was written, must open for good.
//!
//! `tests/fixtures/format-1` has the database, the scripts that made it, and the rows to expect.

use std::path::Path;

use crate::program::Desk;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

fn copy_folder(from: &Path, to: &Path) {
    std::fs::create_dir(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_folder(&from, &to);
        } else {
            std::fs::write(to, std::fs::read(from).unwrap()).unwrap();
        }
    }
}

/// A desk with a copy of the database as `db`.
fn desk() -> Desk {
    let desk = Desk::new();
    copy_folder(&Path::new(FIXTURE).join("db"), &desk.path("db"));
    desk
}

#[track_caller]
fn succeed(desk: &Desk, arguments: &[&str]) {
    let ran = desk.run(arguments, "");
    assert_eq!(ran.status, 0, "{}{}", ran.out, ran.err);
}

#[track_caller]
fn assert_intact(desk: &Desk) {
    succeed(desk, &["verify", "db"]);
    succeed(desk, &["slt", "--db", "db", &format!("{FIXTURE}/rows.slt")]);
}

#[test]
fn format_1_gives_every_row() {
    let desk = desk();
    assert_intact(&desk);
    let layers = "SELECT kind FROM silt.layers WHERE table_name = 'notes' ORDER BY kind;";
    assert_eq!(desk.csv("db", layers), "base\ngeneration\nmemtable\n");
}

#[test]
fn format_1_is_recovered_and_merged_by_a_new_writer() {
    let desk = desk();
    succeed(&desk, &["slt", "--db", "db", &format!("{FIXTURE}/writes.slt")]);
    succeed(&desk, &["db", "-c", "VACUUM"]);
    assert_intact(&desk);
}
