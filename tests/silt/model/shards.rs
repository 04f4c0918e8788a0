//! A sharded table gives the answers of an unsharded one, in this process and through workers.

use fastrand::Rng;

use super::search::{check_text, rebuild_index};
use super::twins::{KEYS, Pair, Twins};
use crate::library::{Sql, setting};

const SPECS: [&str; 3] = ["bucket(4, id)", "identity(region), bucket(2, id)", "identity(region)"];

fn check(pair: &Pair, random: &mut Rng) {
    let (table, body, filter) = (pair.table, pair.body, Twins::filter(random));
    let sql = match random.u8(..9) {
        0 => return pair.agree_on_all_rows(),
        1 => return check_text(pair, random),
        2 => format!("SELECT count(*), min(id), max(id) FROM {table}"),
        3 => format!("SELECT n, count({body}), sum(id) FROM {table} GROUP BY n ORDER BY n"),
        4 => format!("SELECT * FROM {table} ORDER BY n DESC, id LIMIT 7"),
        5 => format!("SELECT id FROM {table} ORDER BY id LIMIT 5 OFFSET 3"),
        6 => format!(
            "SELECT a.id, b.{body} FROM {table} a JOIN {table} b ON a.n = b.id ORDER BY a.id"
        ),
        _ => format!("SELECT * FROM {table} WHERE {filter} ORDER BY id"),
    };
    pair.agree(&sql);
}

/// Writes one key, and so one shard, and reads all of them meanwhile.
fn transact(twins: &mut Twins) {
    let id = twins.random.i64(0..KEYS);
    twins.toggle_transaction();
    twins.upsert(vec![id]);
    if twins.random.bool() {
        twins.on_both(&format!("DELETE FROM {} WHERE id = {id}", twins.now.table));
    }
    check(&twins.now, &mut twins.random);
    twins.toggle_transaction();
}

/// Rows that are already in the shards must take the default, and then lose the column.
fn toggle_column(twins: &mut Twins, exists: &mut bool) {
    let action = if *exists { "DROP COLUMN extra" } else { "ADD COLUMN extra INTEGER DEFAULT 7" };
    twins.on_both(&format!("ALTER TABLE {} {action}", twins.now.table));
    *exists ^= true;
}

/// Calls `inspect` at the end of each seed's run.
fn run_seeds(steps: usize, greeting: &str, inspect: impl Fn(&Pair)) {
    let first = setting("SILT_SEED", 0);
    for seed in first..first + setting("SILT_SEEDS", SPECS.len() as u64) {
        let options = format!("WITH (shard_by = '{}')", SPECS[seed as usize % SPECS.len()]);
        let (mut twins, mut has_extra) = (Twins::new(seed, &options, greeting), false);
        twins.upsert((0..KEYS / 2).collect());
        for _ in 0..steps {
            match twins.random.u8(..20) {
                0 => rebuild_index(&mut twins),
                1 | 2 => twins.rename(),
                3 => toggle_column(&mut twins, &mut has_extra),
                4 | 5 => transact(&mut twins),
                6..9 => twins.disturb(),
                9 => {
                    if let Some(old) = twins.older_readers() {
                        old.agree_on_all_rows();
                    }
                }
                _ => twins.write(),
            }
            check(&twins.now, &mut twins.random);
        }
        twins.finish();
        inspect(&twins.now);
    }
}

#[test]
fn a_sharded_table_agrees_with_its_twin() {
    run_seeds(60, "", |pair| {
        let sql = format!("SELECT count(*) FROM silt.shards WHERE table_name = '{}'", pair.table);
        assert!(pair.subject.number(&sql) >= 3);
    });
}

#[cfg(feature = "distributed")]
#[test]
fn a_sharded_table_agrees_with_its_twin_through_workers() {
    use crate::workers::{Worker, ran_with_token};

    if ran_with_token("model::shards::a_sharded_table_agrees_with_its_twin_through_workers") {
        return;
    }
    let (one, other) = (Worker::start(), Worker::start());
    run_seeds(30, &format!("SET workers = '{},{}'", one.address, other.address), |pair| {
        let sql = format!("EXPLAIN SELECT n, count(*) FROM {} GROUP BY n", pair.table);
        crate::program::assert_has(&pair.subject.text(&sql), &["Stage"]);
    });
}
