//! The table that most parts use. Row number `n` has a key that looks random.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use fastrand::Rng;

use crate::Result;

const STATUSES: [&str; 5] = ["new", "paid", "shipped", "returned", "cancelled"];

pub const REPORT: &str = "SELECT region, count(*), sum(cents) FROM t WHERE status = 'paid' \
                          GROUP BY region ORDER BY region;\n";

pub struct Order {
    pub id: i64,
    pub region: i32,
    pub status: &'static str,
    pub cents: i64,
    pub note: String,
}

pub fn create(key_type: &str) -> String {
    format!(
        "CREATE TABLE t (id {key_type} PRIMARY KEY, region INTEGER, status TEXT, cents BIGINT, note TEXT)"
    )
}

/// Distinct for each `n` below 2^62.
pub fn key(n: u64) -> i64 {
    (n.wrapping_mul(0x9E37_79B9_7F4A_7C15) % (1 << 62)) as i64
}

impl Order {
    pub fn new(n: u64, random: &mut Rng) -> Self {
        Self::with_note(n, 30, random)
    }

    pub fn with_note(n: u64, length: usize, random: &mut Rng) -> Self {
        Self {
            id: key(n),
            region: random.i32(0..20),
            status: STATUSES[random.usize(..STATUSES.len())],
            cents: random.i64(0..1_000_000),
            note: (0..length).map(|_| random.lowercase()).collect(),
        }
    }

    pub fn sql(&self) -> String {
        let Self { id, region, status, cents, note } = self;
        format!("({id}, {region}, '{status}', {cents}, '{note}')")
    }
}

/// The first `rows` rows, the same each time.
pub fn first(rows: u64) -> impl Iterator<Item = Order> {
    let mut random = Rng::with_seed(0);
    (0..rows).map(move |n| Order::new(n, &mut random))
}

pub fn write_csv(path: &Path, orders: impl Iterator<Item = Order>) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "id,region,status,cents,note")?;
    for Order { id, region, status, cents, note } in orders {
        writeln!(file, "{id},{region},{status},{cents},{note}")?;
    }
    Ok(file.into_inner()?.sync_all()?)
}
