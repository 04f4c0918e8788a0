//! A queue that always holds 100 jobs. Reading it should not slow down as jobs pass through.

use std::time::{Duration, Instant};

use crate::Result;
use crate::application::engines::Engine;
use crate::application::measure::{Budget, Form, Pair, Times};
use crate::application::{Scale, row};
use crate::report::{compare, compare_rounds, print_rounds, time};

pub const NAME: &str = "queue";

const LIVE: i64 = 100;
const COLUMNS: &str = "id BIGINT PRIMARY KEY, state TEXT NOT NULL, payload TEXT NOT NULL";
const PAYLOAD: &str = "send the receipt for an order";
const READS: [(&str, &str); 2] = [
    ("all by index", "SELECT id, payload FROM queue WHERE state = $1"),
    ("the oldest", "SELECT id, payload FROM queue WHERE state = $1 ORDER BY id LIMIT 1"),
];
/// Fewer jobs pass if they take longer than this.
const TIME_FOR_JOBS: Duration = Duration::from_secs(30);

pub fn before_and_after(pair: &Pair, scale: Scale) -> Result<()> {
    for engine in pair.engines() {
        engine.load("queue", COLUMNS, &mut (0..LIVE).map(|id| row![id, "ready", PAYLOAD]))?;
        engine.script("CREATE INDEX queue_state ON queue (state)")?;
    }
    let before = read(pair, "at the start")?;

    let (jobs, started) = (scale.of(1_000_000).min(1_000_000), Instant::now());
    let (mut passed, mut ours, mut theirs) = (0, Duration::ZERO, Duration::ZERO);
    while passed < jobs && started.elapsed() < TIME_FOR_JOBS {
        ours += time(|| pass_jobs(&pair.silt, passed))?;
        theirs += time(|| pass_jobs(&pair.sqlite, passed))?;
        passed += LIVE;
    }
    let each = |total: Duration| total / passed as u32;
    compare("queue: add and delete a job", ("Silt", each(ours)), ("SQLite", each(theirs)));

    let after = read(pair, &format!("after {passed} jobs"))?;
    for (((work, _), after), before) in READS.iter().zip(after).zip(before) {
        let own: Vec<_> =
            after.iter().zip(before).map(|(after, before)| [after[0], before[0]]).collect();
        print_rounds(&format!("queue: {work}, Silt"), ["after", "before"], &own);
    }
    Ok(())
}

fn read(pair: &Pair, when: &str) -> Result<Vec<Vec<Times>>> {
    let (budget, mut all) =
        (Budget { time: Duration::from_millis(200), calls: 30_000 }, Vec::new());
    for (work, sql) in READS {
        let times = pair.measure(sql, Form::Prepared, budget, &mut || row!["ready"])?;
        compare_rounds(&format!("queue: {work}, {when}"), "SQLite", &times);
        all.push(times);
    }
    Ok(all)
}

/// Replaces every live job, in one transaction.
fn pass_jobs(engine: &dyn Engine, oldest: i64) -> Result<()> {
    let mut add = engine.prepare("INSERT INTO queue VALUES ($1, 'ready', $2)")?;
    let mut delete = engine.prepare("DELETE FROM queue WHERE id = $1")?;
    engine.script("BEGIN")?;
    for id in oldest..oldest + LIVE {
        add(&row![id + LIVE, PAYLOAD])?;
        delete(&row![id])?;
    }
    engine.script("COMMIT")
}
