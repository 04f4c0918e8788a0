//! Generated queries must give the same rows in Silt as in another database.
//!
//! By default that is SQLite, and the queries keep to what the two dialects agree on. With
//! `SILT_POSTGRES` set to a connection string for `psql` it is PostgreSQL, and they use more.
//! `SILT_QUERIES` and `SILT_SEED` make the run longer or different.

mod expressions;
mod peer;
mod queries;
mod tables;

use siltdb::Value;
use siltdb::blocking::{Connection, Database};

pub use self::peer::normalize;
use self::peer::{Answer, Peer};
use self::queries::Generator;
use crate::library::setting;

const QUERIES_PER_DATABASE: u64 = 50;

#[test]
fn generated_queries_agree_with_a_peer() {
    let peer = std::env::var("SILT_POSTGRES").map_or(Peer::Sqlite, Peer::Postgres);
    let is_postgres = matches!(peer, Peer::Postgres(_));
    let (first, total) = (setting("SILT_SEED", 1), setting("SILT_QUERIES", 150));
    let (mut compared, mut with_rows, mut differences) = (0, 0, 0);
    for seed in first..first + total.div_ceil(QUERIES_PER_DATABASE) {
        let mut random = fastrand::Rng::with_seed(seed);
        let scripts = tables::scripts(&mut random, is_postgres);
        let mut generator = Generator::new(random, is_postgres);
        let queries: Vec<_> = (0..QUERIES_PER_DATABASE).map(|_| generator.statement()).collect();
        let texts: Vec<_> = queries.iter().map(|query| query.sql.as_str()).collect();
        let database = Database::open(":memory:").unwrap();
        let mut silt = database.connect();
        for statement in &scripts.layered {
            silt.execute(statement, &[]).expect(statement);
        }
        let before = differences;
        for (query, expected) in queries.iter().zip(peer.answers(&scripts.plain, &texts)) {
            // Each peer refuses some queries that have a meaning, such as certain full joins.
            let Ok(mut expected) = expected else { continue };
            let mut found = answer(&mut silt, &query.sql);
            if !query.ordered {
                expected.sort();
                if let Ok(rows) = &mut found {
                    rows.sort();
                }
            }
            compared += 1;
            with_rows += u64::from(!expected.is_empty());
            if found.as_ref() != Ok(&expected) {
                differences += 1;
                eprintln!("seed {seed}: {}\n  expected {expected:?}\n  found {found:?}", query.sql);
            }
        }
        if differences > before {
            eprintln!("tables of seed {seed}: {}", scripts.plain.replace('\n', " "));
        }
    }
    eprintln!("compared {compared} queries, {with_rows} with rows: {differences} differ");
    assert_eq!(differences, 0);
    assert!(compared * 10 >= total * 9, "the peer answered only {compared} of {total} queries");
    assert!(with_rows * 3 >= compared, "only {with_rows} of {compared} queries gave any rows");
}

fn answer(silt: &mut Connection, sql: &str) -> Answer {
    let cell = |value: &Value| match value {
        Value::Boolean(value) => u8::from(*value).to_string(),
        other => normalize(&other.to_string()),
    };
    let rows = silt.query(sql, &[]).and_then(|rows| {
        rows.map(|row| Ok(row?.values().iter().map(cell).collect::<Vec<_>>().join("|"))).collect()
    });
    rows.map_err(|error| error.to_string())
}
