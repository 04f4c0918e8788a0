//! `kill -9` of the shell, at any moment of opening, recovering, committing and merging.

use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::{Shell, assert_verifies, ledger, silt, text};
use crate::library::{read_only, setting};

#[test]
fn a_killed_shell_loses_no_commit() {
    let (folder, mut rng) = (TempDir::new().unwrap(), fastrand::Rng::with_seed(1));
    let started = Instant::now();
    let mut first = Shell::start(silt(), text(folder.path()), &[]);
    first.run(ledger::SCHEMA);
    let time_to_start = started.elapsed();
    drop(first);

    let mut done = 0;
    for round in 0..setting("SILT_KILLS", 12) {
        // The operating system has a buffered commit, so the death of a process cannot lose it.
        let durability = ["durability=durable", "durability=buffered"][round as usize % 2];
        let mut shell = Shell::start(silt(), text(folder.path()), &[ledger::SMALL, durability]);
        let mut delay = time_to_start.mul_f64(2.0 * rng.f64());
        if round % 4 > 0 {
            done = ledger::write(&mut shell.talk, done, done + rng.u64(1..8));
            delay = Duration::from_micros(rng.u64(..40_000));
        }
        let acknowledged = std::thread::scope(|scope| {
            let writer = scope.spawn(|| ledger::write(&mut shell.talk, done, u64::MAX));
            std::thread::sleep(delay);
            shell.process.kill().unwrap();
            writer.join().unwrap()
        });
        assert_eq!(shell.errors(), "");
        drop(shell);

        done = ledger::read(read_only(folder.path()).unwrap().connect());
        assert!((acknowledged..=acknowledged + 1).contains(&done), "{acknowledged} became {done}");
    }
    assert_verifies(folder.path());
    println!("{done} commits");
}
