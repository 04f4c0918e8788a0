//! Sends rounds of transactions to one engine, and keeps their times and answers.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use fastrand::Rng;
use siltdb::{FromValue, Value};

use super::data::Size;
use super::transactions::{Inputs, MIX};
use crate::Result;
use crate::application::engines::{Answer, Engine, Prepared, printed};
use crate::report::{agree, time};

pub struct Round {
    /// The time of all transactions of each kind in `MIX`.
    pub by_kind: [Duration; MIX.len()],
    pub reports: Duration,
    answers: Vec<(&'static str, Answer)>,
}

impl Round {
    pub fn transactions(&self) -> Duration {
        self.by_kind.iter().sum()
    }

    pub fn agree_with(&self, other: &Self) -> Result<()> {
        for ((sql, ours), (_, theirs)) in self.answers.iter().zip(&other.answers) {
            agree(sql, printed(ours), printed(theirs))?;
        }
        agree("the number of queries", self.answers.len(), other.answers.len())
    }
}

pub struct Client<'a> {
    engine: &'a dyn Engine,
    /// Each statement is prepared once, and found by the address of its text.
    statements: HashMap<*const str, Prepared<'a>>,
    answers: Vec<(&'static str, Answer)>,
    /// Every client's inputs come in the same sequence.
    inputs: Inputs,
}

impl<'a> Client<'a> {
    pub fn new(engine: &'a dyn Engine, size: Size) -> Self {
        let inputs = Inputs { size, random: Rng::with_seed(1), clock: 0 };
        Self { engine, statements: HashMap::new(), answers: Vec::new(), inputs }
    }

    /// Runs the mix in a random order, and then the reports.
    pub fn round(&mut self, reports: &[&'static str]) -> Result<Round> {
        let repeated = |kind: usize| vec![kind; MIX[kind].in_a_round as usize];
        let mut kinds: Vec<_> = (0..MIX.len()).flat_map(repeated).collect();
        self.inputs.random.shuffle(&mut kinds);
        let mut by_kind = [Duration::ZERO; MIX.len()];
        for kind in kinds {
            let mut inputs = self.inputs.next_transaction();
            by_kind[kind] += time(|| (MIX[kind].run)(self, &mut inputs))?;
        }
        let reports = time(|| reports.iter().try_for_each(|sql| self.query(sql, &[]).map(drop)))?;
        Ok(Round { by_kind, reports, answers: std::mem::take(&mut self.answers) })
    }

    fn call(&mut self, sql: &'static str, parameters: &[Value]) -> Result<Answer> {
        let statement = match self.statements.entry(std::ptr::from_ref(sql)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.engine.prepare(sql)?),
        };
        statement(parameters).map_err(|error| format!("{sql}: {error}").into())
    }

    pub fn execute(&mut self, sql: &'static str, parameters: &[Value]) -> Result<()> {
        self.call(sql, parameters).map(drop)
    }

    pub fn query(&mut self, sql: &'static str, parameters: &[Value]) -> Result<&Answer> {
        let answer = self.call(sql, parameters)?;
        self.answers.push((sql, answer));
        Ok(&self.answers[self.answers.len() - 1].1)
    }

    /// The first value of the first row, if there is a row.
    pub fn number(&mut self, sql: &'static str, parameters: &[Value]) -> Result<Option<i64>> {
        let first = self.query(sql, parameters)?.first();
        Ok(first.map(|row| i64::from_value(&row[0])).transpose()?)
    }

    /// The first value of a query that must find a row.
    pub fn required(&mut self, sql: &'static str, parameters: &[Value]) -> Result<i64> {
        self.number(sql, parameters)?
            .ok_or_else(|| format!("{sql}: no row for {parameters:?}").into())
    }
}
