//! Reports and large changes beside DuckDB, statement by statement, in shells that stay open.

pub mod changes;
pub mod reports;
pub mod tpcds;

use std::path::Path;
use std::time::Duration;

use crate::Result;
use crate::report::{ROUNDS, Spread, agree, compare_rounds, is_chosen};
use crate::shell::{Console, Shell};

/// The columns of the table `sale`, and so many rows for it. Both engines compute the same.
pub fn sales(rows: u64) -> String {
    format!(
        "CREATE TABLE sale (id BIGINT PRIMARY KEY, customer INTEGER, product INTEGER, region TEXT,
             day DATE, quantity INTEGER, cents BIGINT, note TEXT);
         INSERT INTO sale SELECT i, h % 1000000, h % 9973, 'region ' || h % 47 * 7 % 50,
             DATE '2020-01-01' + (h % 1999)::INTEGER, h % 19 + 1, h % 99991, 'note ' || h
         FROM (SELECT i, i::BIGINT * 1000003 % 2147483647 * 48271 % 2147483647 AS h
               FROM generate_series(1, {rows}) s (i)) mixed"
    )
}

/// Silt and DuckDB, and the times of each work so far.
struct Pair {
    consoles: [Console; 2],
    timed: Vec<Vec<[Duration; 2]>>,
}

impl Pair {
    fn open(folder: &Path) -> Result<Self> {
        let consoles = [Shell::silt(folder).open()?, Shell::duckdb(folder).open()?];
        Ok(Self { consoles, timed: Vec::new() })
    }

    fn prepare(&mut self, sql: &str) -> Result<()> {
        self.consoles.iter_mut().try_for_each(|console| console.ask(sql).map(drop))
    }

    /// Runs `sql` in both, and gives their times if their answers agree.
    fn ask(&mut self, work: &str, sql: &str) -> Result<[Duration; 2]> {
        let [ours, theirs] = &mut self.consoles;
        let ((our_time, ours), (their_time, theirs)) = (ours.ask(sql)?, theirs.ask(sql)?);
        agree(&format!("the rows of {work}"), ours.len(), theirs.len())?;
        for (ours, theirs) in ours.iter().zip(&theirs).filter(|(a, b)| !is_same_row(a, b)) {
            agree(work, ours, theirs)?;
        }
        Ok([our_time, their_time])
    }

    /// Times `round` again and again, after once to warm up.
    fn time(
        &mut self,
        work: &str,
        mut round: impl FnMut(&mut Self) -> Result<[Duration; 2]>,
    ) -> Result<()> {
        if !is_chosen(work) {
            return Ok(());
        }
        let rounds = (0..=*ROUNDS).map(|_| round(self)).collect::<Result<Vec<_>>>()?;
        self.timed.push(rounds[1..].to_vec());
        compare_rounds(work, "DuckDB", &rounds[1..]);
        Ok(())
    }

    /// Prints the geometric mean of the ratios so far, and compares the sums of the times.
    fn print_summary(&self) {
        println!("  the geometric mean is {}", Spread::of_means(&self.timed));
        let sum = |round: usize, side: usize| self.timed.iter().map(|work| work[round][side]).sum();
        let sums: Vec<_> = (0..*ROUNDS).map(|round| [sum(round, 0), sum(round, 1)]).collect();
        compare_rounds("all together", "DuckDB", &sums);
    }
}

/// DuckDB divides and averages in floats, and so may round an exact half to the other side.
fn is_same_row(ours: &str, theirs: &str) -> bool {
    let is_same = |(a, b): (&str, &str)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(x), Ok(y)) => {
            let last_place =
                a.split_once('.').map_or(0.0, |(_, digits)| 0.1_f64.powi(digits.len() as i32));
            (x - y).abs() <= last_place + 1e-6 + 1e-12 * x.abs()
        }
        _ => a == b,
    };
    let [ours, theirs] = [ours, theirs].map(|row| row.split('\t').collect::<Vec<_>>());
    ours.len() == theirs.len() && ours.into_iter().zip(theirs).all(is_same)
}
