//! The statements that applications send, beside SQLite with the same indexes and durability.
//!
//! `SILT_BENCH_SCALE` multiplies the rows: 10 for the large run, 0.1 for a quick one.

pub mod cold;
mod duckdb;
mod engines;
mod measure;
pub mod shapes;
pub mod tpcc;

use crate::Result;

#[derive(Clone, Copy)]
pub struct Scale(f64);

impl Scale {
    fn from_environment() -> Result<Self> {
        match std::env::var("SILT_BENCH_SCALE").map_or(Ok(1.0), |text| text.parse()) {
            Ok(factor) if factor >= 0.01 => Ok(Self(factor)),
            _ => Err("SILT_BENCH_SCALE must be a number, 0.01 or more".into()),
        }
    }

    fn of(self, rows: i64) -> i64 {
        (rows as f64 * self.0).round() as i64
    }
}

/// Values for a row or for parameters. Unlike `params!` it gives a vector.
macro_rules! row {
    ($($value:expr),* $(,)?) => {
        Vec::from([$(siltdb::ToValue::to_value(&$value)),*])
    };
}
use row;

/// A time so many seconds into 2024, as the text that every engine reads and prints.
fn timestamp(seconds: i64) -> String {
    siltdb::Value::Timestamp((1_704_067_200 + seconds) * 1_000_000).to_string()
}

fn letters(count: usize, random: &mut fastrand::Rng) -> String {
    (0..count).map(|_| random.lowercase()).collect()
}
