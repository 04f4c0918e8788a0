//! The whole engine on a disk and an object store that do the worst that they may.
//!
//! Nothing here depends on real time or on the scheduler: there are no background threads, and the
//! tests run the background jobs themselves. So a seed repeats a run exactly. `SILT_SEEDS=17` runs
//! that seed of a test, and `SILT_SEEDS=0-999` runs more seeds than the default few.

mod archive;
mod crashes;
mod disk;
mod fuzz;
mod groups;
mod mutate;
mod objects;
mod outages;
mod pins;
mod process;
mod recovery;
mod scheduler;
mod takeovers;
mod transfers;
mod workload;
mod writers;

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

use crate::error::Result;
use crate::interrupt::Cancellations;
use crate::session::{Prepared, Session};
use crate::shard::Job;
use crate::statements::context::Call;
use crate::statements::instance::Instance;
use crate::store::Store;
use crate::syntax::parse;
use crate::value::Value;
use process::Process;

/// What outlives a process: a disk or an object store.
trait Medium: Send + Sync {
    /// The way that `process` reaches it.
    fn store(self: Arc<Self>, process: Arc<Process>) -> Store;
    /// As it is now, caches and all, for another run of events.
    fn copy(&self) -> Arc<dyn Medium>;
    /// Loses some of what is not durable.
    fn cut_power(&self, rng: &mut Rng);
    /// Lets it take only so many more bytes.
    fn set_room(&self, bytes: Option<usize>);
    /// Whether a buffered commit survives the death of its process.
    fn has_cache(&self) -> bool;
    /// Whether a sync has ever failed, so that it may show bytes that it will not keep.
    fn has_failed_a_sync(&self) -> bool;
}

/// Runs `test` for each seed, and names the one that fails.
fn for_seeds(quick: Range<u64>, mut test: impl FnMut(u64)) {
    struct Running(u64);
    impl Drop for Running {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("to repeat this failure, set SILT_SEEDS={}", self.0);
            }
        }
    }
    let seeds = std::env::var("SILT_SEEDS").map_or(quick, |text| {
        let (first, last) = text.split_once('-').unwrap_or((&text, &text));
        first.parse().unwrap()..last.parse::<u64>().unwrap() + 1
    });
    seeds.map(Running).for_each(|seed| test(seed.0));
}

/// An open database, with one connection.
struct Handle(Session);

impl Handle {
    fn open(store: Store, settings: &[(&str, &str)]) -> Result<Self> {
        // A write that waits for background work would wait for ever.
        let all = [("statement_timeout", "60s"), ("busy_timeout", "20ms")].iter().chain(settings);
        let values = all.map(|&(name, value)| (name.into(), value.into())).collect();
        Ok(Self(Session::new(Instance::open(store, values)?)))
    }

    fn database(&self) -> &crate::database::DatabaseHandle {
        &self.0.state.instance.database
    }

    fn shard(&self) -> &Arc<crate::shard::Shard> {
        &self.0.state.instance.database.home
    }

    fn run(&mut self, sql: &str) -> Result<Vec<Vec<Value>>> {
        let prepared = Prepared::new(parse::statement(sql)?);
        let output = self
            .0
            .guarded(&Cancellations::default().begin_statement(), |session, interrupter| {
                session.execute(&prepared, Call { params: &[], interrupter })
            })?;
        Ok(output.collected()?.rows)
    }

    /// Runs `statements` as one commit.
    fn commit(&mut self, statements: &[String]) -> Result<()> {
        if let [only] = statements {
            return self.run(only).map(drop);
        }
        self.run("BEGIN")?;
        let ran = statements.iter().try_for_each(|sql| self.run(sql).map(drop));
        ran.inspect_err(|_| self.0.roll_back())?;
        self.run("COMMIT").map(drop)
    }

    fn work(&self, job: Job) -> Result<()> {
        self.shard().run(job).map(drop)
    }

    /// Does the background work that the next write might otherwise wait for.
    fn keep_up(&self) -> Result<()> {
        let state = self.shard().snapshot()?.state;
        let tables = || state.tables.values();
        let view_bytes: usize = state.view_logs.values().map(|log| log.tail_bytes()).sum();
        let flush = tables().any(|layers| layers.memtables().count() > 2)
            || view_bytes > 2 * self.shard().tuning().flush_bytes();
        let merge = tables().any(|layers| layers.upper.len() > 6);
        drop(state);
        if flush || merge {
            self.work(Job::Flush)?;
        }
        if merge { self.work(Job::Merge) } else { Ok(()) }
    }
}
