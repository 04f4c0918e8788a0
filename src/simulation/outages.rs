//! An object store that stops answering at any call of a statement, and later comes back.

use std::sync::Arc;

use fastrand::Rng;

use super::objects::SimulatedObjects;
use super::process::{Fate, Process, StillClock};
use super::{Handle, Medium};
use crate::error::ErrorKind;
use crate::shard::Job;
use crate::statements::settings::Settings;
use crate::value::Value;

const SETUP: [&str; 4] = [
    "CREATE TABLE t (id BIGINT PRIMARY KEY)",
    "INSERT INTO t VALUES (1)",
    "FLUSH",
    "INSERT INTO t VALUES (2)",
];

fn contents(handle: &mut Handle) -> Vec<Vec<Value>> {
    handle.run("SELECT * FROM t WHERE id > 0").unwrap()
}

#[test]
fn a_writer_goes_on_after_an_outage_and_agrees_with_the_store() {
    let bulk = format!(
        "INSERT INTO t VALUES {}",
        Vec::from_iter((3..60).map(|i| format!("({i})"))).join(",")
    );
    let statements = [
        "INSERT INTO t VALUES (3)",
        "ALTER TABLE t ADD COLUMN n BIGINT DEFAULT 7",
        "TRUNCATE t",
        &bulk,
        "VACUUM",
    ];
    let cases = statements.iter().flat_map(|sql| [(sql, Fate::Fails), (sql, Fate::Unclear)]);
    for (statement, fate) in cases {
        for changes in 0.. {
            let (objects, clock) = (Arc::new(SimulatedObjects::default()), StillClock::new());
            let process = || Process::new(&clock, Rng::with_seed(0), None);
            let (own, other) = (process(), || objects.clone().store(process()));
            let settings = [("memtable_size", "1KB")];
            let mut writer = Handle::open(objects.clone().store(own.clone()), &settings).unwrap();
            SETUP.iter().for_each(|sql| drop(writer.run(sql).unwrap()));

            own.state.lock().outage = Some((changes, fate));
            let Err(error) = writer.run(statement) else {
                assert!(changes > 0, "{statement} changed nothing");
                break;
            };
            assert_eq!(error.kind(), ErrorKind::Io, "{error}");
            own.state.lock().dead = false;

            let shown = contents(&mut writer);
            assert_eq!(contents(&mut Handle::open(other(), &[]).unwrap()), shown, "{statement}");
            writer.work(Job::Flush).and_then(|()| writer.work(Job::Merge)).unwrap();
            writer
                .run("INSERT INTO t (id) VALUES (99)")
                .and_then(|_| writer.run("VACUUM"))
                .unwrap();
            let last = contents(&mut writer);
            assert_eq!(last[..last.len() - 1], shown, "{statement}");
            own.kill();
            assert_eq!(contents(&mut Handle::open(other(), &[]).unwrap()), last, "{statement}");
            assert_eq!(
                crate::database::verify(other(), Settings::default().tuning).unwrap().len(),
                0
            );
        }
    }
}
