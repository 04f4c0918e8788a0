//! Order entry after TPC-C, durable and on one thread, alone and with reports between.
//!
//! It has the specification's tables, five transactions, mix and skew, but no terminals and no
//! waits, and money is in whole cents. Its figures are not TPC-C results.

mod client;
mod data;
mod transactions;

use std::path::Path;
use std::time::{Duration, Instant};

use self::client::{Client, Round};
use self::data::Size;
use super::Scale;
use super::duckdb::Duckdb;
use super::engines::{Durability, Engine, Silt, Sqlite, printed};
use crate::Result;
use crate::report::{agree, compare};

/// How many rounds of 250 transactions are run, unless they take longer than `TIME_FOR_EACH`.
const ROUNDS_WITH_REPORTS: u64 = 8;
const ROUNDS_ALONE: u64 = 24;
const TIME_FOR_EACH: Duration = Duration::from_secs(15);

const REPORTS: [&str; 4] = [
    "SELECT ol_number, count(*), sum(ol_quantity), sum(ol_amount) FROM order_line \
     WHERE ol_delivery_d IS NOT NULL GROUP BY ol_number ORDER BY ol_number",
    "SELECT sum(ol_amount) FROM order_line \
     WHERE ol_quantity BETWEEN 2 AND 8 AND ol_amount > 10000",
    "SELECT ol_i_id, sum(ol_amount) AS revenue FROM order_line \
     GROUP BY ol_i_id ORDER BY revenue DESC, ol_i_id LIMIT 10",
    "SELECT o_w_id, o_carrier_id, count(*), sum(ol_amount) FROM orders JOIN order_line \
     ON ol_w_id = o_w_id AND ol_d_id = o_d_id AND ol_o_id = o_id WHERE o_carrier_id <= 5 \
     GROUP BY o_w_id, o_carrier_id ORDER BY o_w_id, o_carrier_id",
];

/// Together they depend on what every kind of transaction has written.
const TOTALS: [&str; 7] = [
    "SELECT sum(w_ytd) FROM warehouse",
    "SELECT sum(d_ytd), sum(d_next_o_id) FROM district",
    "SELECT sum(c_balance), sum(c_payment_cnt), sum(c_delivery_cnt) FROM customer",
    "SELECT count(*), sum(h_amount) FROM history",
    "SELECT count(*), sum(no_o_id) FROM new_order",
    "SELECT count(*), count(ol_delivery_d), sum(ol_amount) FROM order_line",
    "SELECT sum(s_quantity), sum(s_ytd), sum(s_remote_cnt) FROM stock",
];

pub fn order_entry(folder: &Path) -> Result<()> {
    let size = Size::new(Scale::from_environment()?);
    let silt = Silt::open(folder, Durability::Durable)?;
    let sqlite = Sqlite::open(folder, Durability::Durable)?;
    for engine in [&silt as &dyn Engine, &sqlite] {
        data::load(engine, size)?;
        data::warm(engine, size)?;
    }
    let mut clients = [Client::new(&silt, size), Client::new(&sqlite, size)];

    let [ours, theirs] = take_turns(&mut clients, ROUNDS_WITH_REPORTS, &REPORTS)?;
    print_with_reports(&ours, sqlite.name(), &theirs);

    let alone = take_turns(&mut clients, ROUNDS_ALONE, &[])?;
    print_alone(&alone[0], &alone[1]);
    for sql in TOTALS {
        agree(sql, printed(&silt.text(sql)?), printed(&sqlite.text(sql)?))?;
    }

    // DuckDB starts from the same rows, and repeats as many of the first rounds as it has time for.
    let duckdb = Duckdb::open(folder)?;
    data::load(&duckdb, size)?;
    let [theirs] = take_turns(&mut [Client::new(&duckdb, size)], ours.len() as u64, &REPORTS)?;
    ours.iter().zip(&theirs).try_for_each(|(ours, theirs)| ours.agree_with(theirs))?;
    print_with_reports(&ours, duckdb.name(), &theirs);
    Ok(())
}

/// The clients run each round in turn, so that all meet the same noise.
fn take_turns<const N: usize>(
    clients: &mut [Client; N],
    most: u64,
    reports: &[&'static str],
) -> Result<[Vec<Round>; N]> {
    let (mut rounds, started) = ([const { Vec::<Round>::new() }; N], Instant::now());
    for number in 0..most as usize {
        for (client, rounds) in clients.iter_mut().zip(&mut rounds) {
            rounds.push(client.round(reports)?);
        }
        rounds[1..].iter().try_for_each(|theirs| rounds[0][number].agree_with(&theirs[number]))?;
        if started.elapsed() > TIME_FOR_EACH {
            break;
        }
    }
    Ok(rounds)
}

fn mean(rounds: &[Round], time: impl Fn(&Round) -> Duration) -> Duration {
    rounds.iter().map(time).sum::<Duration>() / rounds.len() as u32
}

fn print_with_reports(ours: &[Round], peer: &str, theirs: &[Round]) {
    let line = |work: &str, time: fn(&Round) -> Duration| {
        compare(work, ("Silt", mean(ours, time)), (peer, mean(theirs, time)));
    };
    let work = format!("250 transactions and 4 reports ({} rounds)", theirs.len());
    line(&work, |round| round.transactions() + round.reports);
    line("  the transactions", Round::transactions);
    line("  the reports", |round| round.reports);
}

fn print_alone(ours: &[Round], theirs: &[Round]) {
    let work = format!("250 transactions alone ({} rounds)", ours.len());
    let whole = |rounds| mean(rounds, Round::transactions);
    compare(&work, ("Silt", whole(ours)), ("SQLite", whole(theirs)));
    for (position, kind) in transactions::MIX.iter().enumerate() {
        let each = |rounds| mean(rounds, |round| round.by_kind[position]) / kind.in_a_round;
        compare(&format!("  one {}", kind.name), ("Silt", each(ours)), ("SQLite", each(theirs)));
    }
}
