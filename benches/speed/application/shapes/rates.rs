//! The latest rate before each sale: a lookup for each of many outer rows.

use std::time::Duration;

use fastrand::Rng;

use crate::Result;
use crate::application::measure::{Budget, Form, Pair};
use crate::application::{Scale, row, timestamp};
use crate::report::compare_rounds;

pub const NAME: &str = "latest-rate";

const RATE: &str = "since TIMESTAMP, rate BIGINT NOT NULL, PRIMARY KEY (since)";
const SALE: &str = "id BIGINT PRIMARY KEY, sold_at TIMESTAMP NOT NULL, amount BIGINT NOT NULL";
const QUERY: &str = "SELECT s.id, s.amount * (SELECT r.rate FROM rate r WHERE r.since <= s.sold_at \
                     ORDER BY r.since DESC LIMIT 1) FROM sale s ORDER BY s.id";

pub fn latest_before_each_sale(pair: &Pair, scale: Scale) -> Result<()> {
    let (sales, rates) = (scale.of(7_000), scale.of(10_000));
    for engine in pair.engines() {
        let mut random = Rng::with_seed(0);
        let rate = |hour: i64| row![timestamp(hour * 3600), random.i64(900..1100)];
        engine.load("rate", RATE, &mut (0..rates).map(rate))?;
        let sale = |id: i64| row![id, timestamp(random.i64(0..rates * 3600)), random.i64(1..1000)];
        engine.load("sale", SALE, &mut (0..sales).map(sale))?;
        engine.settle()?;
    }
    let budget = Budget { time: Duration::from_millis(300), calls: 30 };
    let times = pair.measure(QUERY, Form::Text, budget, &mut Vec::new)?;
    let work = format!("the latest rate, {sales} by {rates} rows");
    compare_rounds(&work, "SQLite", &times);
    Ok(())
}
