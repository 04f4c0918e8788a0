//! Timing one statement on Silt and SQLite, for a bounded time, and comparing every answer.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::engines::{Answer, Engine, Prepared, Row, Silt, Sqlite, printed, with_literals};
use crate::Result;
use crate::report::{agree, rounds};

/// A statement of Silt's that is still running after this long is cancelled.
const PATIENCE: Duration = Duration::from_secs(30);
/// A statement that takes longer than this is run only once.
const SLOW_CALL: Duration = Duration::from_secs(2);
const MOST_CALLS_IN_A_TURN: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Prepared,
    /// With the constants written into it, so that it differs from call to call.
    Text,
}

/// A round stops at whichever is reached first. The first third of it warms up.
#[derive(Clone, Copy)]
pub struct Budget {
    pub time: Duration,
    pub calls: usize,
}

/// The mean time of one call, on Silt and on SQLite.
pub type Times = [Duration; 2];

pub struct Pair {
    pub silt: Silt,
    pub sqlite: Sqlite,
}

impl Pair {
    pub fn engines(&self) -> [&dyn Engine; 2] {
        [&self.silt, &self.sqlite]
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        self.engines().iter().try_for_each(|engine| engine.script(sql))
    }

    /// The times of each round. Both make the same calls, so their tables stay equal if the
    /// statement writes.
    pub fn measure(
        &self,
        sql: &str,
        form: Form,
        budget: Budget,
        parameters: &mut dyn FnMut() -> Row,
    ) -> Result<Vec<Times>> {
        let (handle, (running, ended)) =
            (self.silt.connection.cancel_handle(), mpsc::channel::<()>());
        std::thread::scope(|scope| {
            scope.spawn(move || {
                if ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                    handle.cancel();
                }
            });
            let times = rounds(|_| self.take_turns(sql, form, budget, parameters));
            drop(running);
            times
        })
    }

    /// The engines take turns, so that both meet the same noise.
    fn take_turns(
        &self,
        sql: &str,
        form: Form,
        budget: Budget,
        parameters: &mut dyn FnMut() -> Row,
    ) -> Result<Times> {
        let (mut silt, mut sqlite) =
            (Side::new(&self.silt, sql, form)?, Side::new(&self.sqlite, sql, form)?);
        let (mut spent, mut made, mut turn) = (Duration::ZERO, 0, 1);
        let (mut total, mut counted) = (Times::default(), 0);
        while spent < budget.time && made < budget.calls {
            let is_warm = spent >= budget.time / 3 || made >= budget.calls / 3;
            let calls: Vec<_> = (0..turn).map(|_| Call::new(sql, form, parameters())).collect();
            let ((ours, found), (theirs, expected)) = (silt.run(&calls)?, sqlite.run(&calls)?);
            for ((call, found), expected) in calls.iter().zip(&found).zip(&expected) {
                check(sql, &call.parameters, found, expected)?;
            }
            // The first call may build what later ones reuse, so it does not use up the budget.
            if made > 0 || ours > SLOW_CALL {
                spent += ours + theirs;
            }
            made += turn;
            // The last turn always counts, even if warming up took the whole budget.
            if is_warm || spent >= budget.time {
                total = [total[0] + ours, total[1] + theirs];
                counted += turn as u32;
            }
            if ours + theirs < budget.time / 20 && turn * 20 < budget.calls {
                turn = (turn * 2).min(MOST_CALLS_IN_A_TURN);
            }
        }
        Ok(total.map(|time| time / counted))
    }
}

fn check(sql: &str, parameters: &Row, found: &Answer, expected: &Answer) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    let (mut found, mut expected) = (printed(found), printed(expected));
    if !sql.contains("ORDER BY") {
        found.sort();
        expected.sort();
    }
    agree(&format!("the answer for {parameters:?}"), found, expected)
}

struct Call {
    parameters: Row,
    /// It is written before the clock starts, and is empty if the statement is prepared.
    text: String,
}

impl Call {
    fn new(sql: &str, form: Form, parameters: Row) -> Self {
        let text = if form == Form::Text { with_literals(sql, &parameters) } else { String::new() };
        Self { parameters, text }
    }
}

struct Side<'a> {
    engine: &'a dyn Engine,
    prepared: Option<Prepared<'a>>,
}

impl<'a> Side<'a> {
    fn new(engine: &'a dyn Engine, sql: &str, form: Form) -> Result<Self> {
        let prepared = (form == Form::Prepared).then(|| engine.prepare(sql)).transpose()?;
        Ok(Self { engine, prepared })
    }

    fn run(&mut self, calls: &[Call]) -> Result<(Duration, Vec<Answer>)> {
        let (mut answers, started) = (Vec::with_capacity(calls.len()), Instant::now());
        for call in calls {
            answers.push(match &mut self.prepared {
                Some(prepared) => prepared(&call.parameters)?,
                None => self.engine.text(&call.text)?,
            });
        }
        Ok((started.elapsed(), answers))
    }
}
