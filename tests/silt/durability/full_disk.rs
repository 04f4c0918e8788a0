//! A disk with no room gives errors and loses nothing.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{Shell, assert_verifies, ledger, silt, text};
use crate::library::{read_only, required};
use crate::program::assert_has;

/// Writes on from commit `done` until the shell fails with `cause`. Gives how far it came.
fn write_until_full(mut shell: Shell, db: &Path, done: u64, cause: &str) -> u64 {
    let acknowledged = ledger::write(&mut shell.talk, done, done + 5000);
    assert!(acknowledged < done + 5000, "the disk never filled up");
    assert_has(&shell.errors(), &["error: ", text(db), cause]);
    assert_eq!(shell.process.wait().unwrap().code(), Some(1));
    // The commit that got the error is there, whole, if its record was the last thing to fit.
    let found = ledger::read(read_only(db).unwrap().connect());
    assert!((acknowledged..=acknowledged + 1).contains(&found), "{found} of {acknowledged}");
    found
}

fn write_again(db: &Path, done: u64) -> u64 {
    let mut shell = Shell::start(silt(), text(db), &[ledger::SMALL]);
    assert_eq!(ledger::write(&mut shell.talk, done, done + 5), done + 5);
    assert_eq!(ledger::read_in(&mut shell), done + 5);
    shell.quit();
    assert_verifies(db);
    done + 5
}

#[test]
fn a_limit_on_file_size_loses_nothing() {
    for (blocks, durability) in [(2, "durability=durable"), (6, "durability=buffered")] {
        let folder = TempDir::new().unwrap();
        Shell::start(silt(), text(folder.path()), &[ledger::SMALL]).run(ledger::SCHEMA);
        let mut limited = Command::new("sh");
        let script = format!(r#"trap '' XFSZ; ulimit -f {blocks}; exec "$0" "$@""#);
        limited.args(["-c", &script]).arg(silt().get_program());
        let shell = Shell::start(limited, text(folder.path()), &[ledger::SMALL, durability]);
        write_again(folder.path(), write_until_full(shell, folder.path(), 0, "File too large"));
    }
}

/// `SILT_SMALL_DISK` names a folder on a file system of a few megabytes, which this test fills.
#[test]
#[ignore = "needs SILT_SMALL_DISK"]
fn a_full_disk_loses_nothing() {
    let disk = required("SILT_SMALL_DISK");
    let folder = TempDir::new_in(disk).unwrap();
    let (db, ballast) = (folder.path().join("db"), folder.path().join("ballast"));
    Shell::start(silt(), text(&db), &[ledger::SMALL]).run(ledger::SCHEMA);
    let mut done = 0;
    for pages_left in 0..14 {
        let durability = ["durability=durable", "durability=buffered"][pages_left as usize % 2];
        let mut shell = Shell::start(silt(), text(&db), &[ledger::SMALL, durability]);
        done = ledger::write(&mut shell.talk, done, done + pages_left % 3);
        let mut file = File::create(&ballast).unwrap();
        let full = (0..1 << 14).find_map(|_| file.write_all(&[1; 4096]).err());
        assert_eq!(full.expect("the disk is not small").kind(), ErrorKind::StorageFull);
        file.set_len(file.metadata().unwrap().len() - pages_left * 4096).unwrap();
        done = write_until_full(shell, &db, done, "No space left");
        file.set_len(0).unwrap();
        done = write_again(&db, done);
    }
    println!("{done} commits");
}
