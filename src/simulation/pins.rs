//! A follower that stays in one transaction while the writer replaces its table again and again.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::disk::SimulatedDisk;
use super::objects::SimulatedObjects;
use super::process::{Process, StillClock};
use super::{Handle, Medium};
use crate::shard::Job;
use crate::store::Clock;
use crate::value::Value;

#[test]
fn a_long_transaction_keeps_its_own_files_and_no_later_ones() {
    let media: [Arc<dyn Medium>; 2] =
        [Arc::new(SimulatedDisk::default()), Arc::new(SimulatedObjects::default())];
    for medium in media {
        let clock = StillClock::new();
        let store = || medium.clone().store(Process::new(&clock, Rng::with_seed(0), None));
        let open = || Handle::open(store(), &[("memtable_size", "1KB")]).unwrap();
        let fill = |ids: std::ops::Range<i64>, n: i64| {
            let rows: Vec<_> = ids.map(|id| format!("({id}, {n})")).collect();
            format!("INSERT INTO t VALUES {}", rows.join(", "))
        };
        let mut writer = open();
        writer.run("CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT)").unwrap();
        writer.run(&fill(0..40, 0)).and_then(|_| writer.run("COMPACT")).unwrap();
        // Only the log names the file of this bulk write.
        writer.run(&fill(40..80, 0)).unwrap();
        let mut reader = open();
        reader.run("BEGIN").unwrap();

        let dir = writer.shard().files().dir.clone();
        let mut counts = Vec::new();
        for round in 1..=20 {
            // Each round has a new writer, which knows nothing of when the files were made.
            drop(writer);
            writer = open();
            writer.run(&fill(0..80, round)).and_then(|_| writer.run("VACUUM")).unwrap();
            clock.sleep(Duration::from_secs(40));
            reader.work(Job::Pins).unwrap();
            let log = store().list(&dir.replace("/data", "/log")).unwrap();
            counts.push(store().list(&dir).unwrap().len() + log.len());
        }
        assert!(counts[19] <= counts[9], "{counts:?}");
        let rows = reader.run("SELECT n FROM t WHERE id >= 0").unwrap();
        assert_eq!(rows, vec![[Value::Integer(0)]; 80]);
    }
}
