//! Order entry after TPC-C, durable and on one thread, alone and with reports between.
//!
//! It has the specification's tables, five transactions, mix and skew, but no terminals and no
//! waits, and money is in whole cents. Its figures are not TPC-C results.

mod client;
mod data;
mod transactions;

use std::path::Path;
use std::time::Duration;

use self::client::{Client, Round};
use self::data::Size;
use super::Scale;
use super::duckdb::Duckdb;
use super::engines::{Durability, Engine, Silt, Sqlite, printed};
use crate::Result;
use crate::report::{ROUNDS, agree, compare_rounds};

/// Alone, so many rounds of 250 transactions are timed as one.
const ROUNDS_IN_A_RUN: usize = 5;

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
    let duckdb = Duckdb::open(folder)?;
    data::load(&duckdb, size)?;
    for engine in [&silt as &dyn Engine, &sqlite] {
        data::load(engine, size)?;
        data::warm(engine, size)?;
    }
    let mut clients = [&silt as &dyn Engine, &sqlite, &duckdb].map(|own| Client::new(own, size));

    let timed = take_turns(&mut clients, *ROUNDS, &REPORTS)?;
    print_with_reports(&timed[0], sqlite.name(), &timed[1]);
    print_with_reports(&timed[0], duckdb.name(), &timed[2]);

    let alone = take_turns(&mut clients[..2], *ROUNDS * ROUNDS_IN_A_RUN, &[])?;
    print_alone(&alone[0], &alone[1]);
    TOTALS
        .iter()
        .try_for_each(|sql| agree(sql, printed(&silt.text(sql)?), printed(&sqlite.text(sql)?)))
}

/// The clients run each round in turn, so that all meet the same noise. Gives each one's rounds.
fn take_turns(
    clients: &mut [Client],
    count: usize,
    reports: &[&'static str],
) -> Result<Vec<Vec<Round>>> {
    let mut rounds: Vec<_> = clients.iter().map(|_| Vec::new()).collect();
    for number in 0..count {
        for (client, rounds) in clients.iter_mut().zip(&mut rounds) {
            rounds.push(client.round(reports)?);
        }
        rounds[1..].iter().try_for_each(|theirs| rounds[0][number].agree_with(&theirs[number]))?;
    }
    Ok(rounds)
}

/// The mean `time` of both sides, for each run of so many rounds.
fn runs(
    sides: [&[Round]; 2],
    length: usize,
    time: impl Fn(&Round) -> Duration,
) -> Vec<[Duration; 2]> {
    let mean = |run: &[Round]| run.iter().map(&time).sum::<Duration>() / length as u32;
    let pairs = sides[0].chunks(length).zip(sides[1].chunks(length));
    pairs.map(|(ours, theirs)| [mean(ours), mean(theirs)]).collect()
}

fn print_with_reports(ours: &[Round], peer: &str, theirs: &[Round]) {
    let line = |work: &str, time: fn(&Round) -> Duration| {
        compare_rounds(work, peer, &runs([ours, theirs], 1, time));
    };
    line("250 transactions and 4 reports", |round| round.transactions() + round.reports);
    line("  the transactions", Round::transactions);
    line("  the reports", |round| round.reports);
}

fn print_alone(ours: &[Round], theirs: &[Round]) {
    let line = |work: &str, time: &dyn Fn(&Round) -> Duration| {
        compare_rounds(work, "SQLite", &runs([ours, theirs], ROUNDS_IN_A_RUN, time));
    };
    line("250 transactions alone", &Round::transactions);
    for (position, kind) in transactions::MIX.iter().enumerate() {
        line(&format!("  one {}", kind.name), &|round| round.by_kind[position] / kind.in_a_round);
    }
}
