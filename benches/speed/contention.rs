//! Several writers of one database on a disk, beside SQLite in WAL mode with a busy timeout.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::Result;
use crate::orders::Order;
use crate::process::Process;
use crate::report::{agree, compare, compare_rounds, time};
use crate::stores::{Durability, Keys, Silt, Sqlite, Store};

/// The argument that makes this program one of the writing processes.
pub const WORKER: &str = "--contention-worker";

const PROCESSES: u64 = 4;
const THREADS: u64 = 8;
/// By each process or thread, in each round.
const COMMITS: u64 = 1500;
const ROUNDS: u64 = 5;

const ADD: &str = "UPDATE t SET cents = cents + 1 WHERE id = 1";

pub fn beside_sqlite(folder: &Path) -> Result<()> {
    let (silt, sqlite) = (Silt::open(folder, Keys::Integer)?, Sqlite::open(folder, Keys::Integer)?);
    let number = |query: &str| -> Result<i64> {
        let ours = silt.number(query)?;
        agree(query, ours, sqlite.connection.query_row(query, [], |row| row.get(0))?).map(|()| ours)
    };
    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        rounds.push([
            in_processes(folder, Silt::NAME, round)?,
            in_processes(folder, Sqlite::NAME, round)?,
        ]);
    }
    agree("the rows", number("SELECT count(*) FROM t")?, (ROUNDS * PROCESSES * COMMITS) as i64)?;
    let means: Vec<_> = rounds.iter().map(|round| round.map(|(mean, _)| mean)).collect();
    let worst = |store: usize| rounds.iter().map(|round| round[store].1).max().unwrap_or_default();
    compare_rounds("one-row commit, durable, 4 processes", Sqlite::NAME, &means);
    compare("the slowest of those commits", (Silt::NAME, worst(0)), (Sqlite::NAME, worst(1)));

    let hot_row = "DELETE FROM t; INSERT INTO t VALUES (1, 0, '', 0, '')";
    silt.run(hot_row).and(sqlite.run(hot_row))?;
    let on_silt = |silt: &Silt| {
        let script = ["BEGIN ISOLATION LEVEL READ COMMITTED", ADD, "COMMIT"];
        script.iter().try_for_each(|sql| Ok(silt.connection.execute(sql, &[]).map(drop)?))
    };
    let on_sqlite = |sqlite: &Sqlite| {
        let script = ["BEGIN IMMEDIATE", ADD, "COMMIT"];
        script
            .iter()
            .try_for_each(|sql| Ok(sqlite.connection.prepare_cached(sql)?.execute([]).map(drop)?))
    };
    let round = |_| Ok([in_threads(&silt, on_silt)?, in_threads(&sqlite, on_sqlite)?]);
    let timed = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
    agree("the counter", number("SELECT cents FROM t")?, (ROUNDS * THREADS * COMMITS) as i64)?;
    compare_rounds("one hot row, durable, 8 threads", Sqlite::NAME, &timed);
    Ok(())
}

/// The time of all commits over their number, and the longest that one took.
fn in_processes(folder: &Path, store: &str, round: u64) -> Result<(Duration, Duration)> {
    let mut workers = Vec::new();
    for number in round * PROCESSES..(round + 1) * PROCESSES {
        let mut command = Command::new(std::env::current_exe()?);
        let mut worker =
            Process::start(command.args([WORKER, store, &number.to_string()]).arg(folder))?;
        worker.line()?;
        workers.push(worker);
    }
    let mut slowest = Duration::ZERO;
    let all = time(|| {
        workers.iter_mut().try_for_each(|worker| worker.send("go\n"))?;
        for worker in &mut workers {
            slowest = slowest.max(Duration::from_nanos(worker.line()?.parse()?));
        }
        Ok(())
    })?;
    Ok((all / (PROCESSES * COMMITS) as u32, slowest))
}

/// One of the processes. It is given the store's name, its own number and the folder.
pub fn work(arguments: &[String]) -> Result<()> {
    let [store, number, folder] = arguments else {
        return Err("a worker takes three arguments".into());
    };
    let (number, folder) = (number.parse()?, Path::new(folder));
    if store == Silt::NAME {
        commit_rows::<Silt>(folder, number)
    } else {
        commit_rows::<Sqlite>(folder, number)
    }
}

fn commit_rows<S: Store>(folder: &Path, number: u64) -> Result<()> {
    let store = S::open(folder, Keys::Integer)?;
    store.set_durability(Durability::Durable)?;
    let mut random = fastrand::Rng::with_seed(number);
    println!("ready");
    std::io::stdin().read_line(&mut String::new())?;
    let mut slowest = Duration::ZERO;
    for row in (number * COMMITS..(number + 1) * COMMITS).map(|n| Order::new(n, &mut random)) {
        slowest = slowest.max(time(|| store.upsert(&row))?);
    }
    println!("{}", slowest.as_nanos());
    // It stays open until it is killed, so that closing does not slow the others down.
    Ok(std::io::stdin().read_line(&mut String::new()).map(drop)?)
}

/// The time of all threads' commits over their number. A conflict would be an error.
fn in_threads<S: Store>(store: &S, commit: impl Fn(&S) -> Result<()> + Sync) -> Result<Duration> {
    let connections = (0..THREADS).map(|_| store.another()).collect::<Result<Vec<_>>>()?;
    connections.iter().try_for_each(|connection| connection.set_durability(Durability::Durable))?;
    let commit = &commit;
    let all = time(|| {
        std::thread::scope(|scope| {
            let work = |own: S| scope.spawn(move || (0..COMMITS).try_for_each(|_| commit(&own)));
            let threads: Vec<_> = connections.into_iter().map(work).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().map_err(|_| "a thread panicked")?)
        })
    })?;
    Ok(all / (THREADS * COMMITS) as u32)
}
