//! Fuzzes the readers of the log, manifests and companion files.
//!
//! A run changes one file of a sample database and then repairs its checksums, so that the change
//! reaches the decoders. The database may then hold other rows, but nothing may panic or hang.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use prost::Message;
use sha2::{Digest, Sha256};

use super::disk::SimulatedDisk;
use super::objects::SimulatedObjects;
use super::process::{Process, StillClock};
use super::{Handle, Medium, for_seeds, mutate};
use crate::error::{Error, Result};
use crate::proto::{Commit, Companion, DataFile, Manifest, TypeName};
use crate::shard::Job;
use crate::statements::settings::Settings;
use crate::store::Store;
use crate::wal::reframe;

const SCRIPT: &str = "
    CREATE TABLE p (id SERIAL PRIMARY KEY, name VARCHAR(9) UNIQUE, price DECIMAL(9, 2) DEFAULT 1.5);
    CREATE TABLE t (id BIGINT, k TEXT, p INTEGER REFERENCES p, s STRUCT<a DATE, b DOUBLE[]>,
        m MAP(TEXT, BOOLEAN), v FLOAT[2], PRIMARY KEY (id, k));
    CREATE VIEW w AS SELECT id FROM t;
    ALTER DATABASE SET threads = 1;
    INSERT INTO p (name) VALUES ('a'), ('b'), ('c');
    INSERT INTO t VALUES (1, 'x', 1, ROW(DATE '2020-02-02', ARRAY[1.0]), MAP(ARRAY['k'], ARRAY[true]), ARRAY[1, 2]);
    COMPACT;
    INSERT INTO p VALUES (2, 'd', 2);
    DELETE FROM p WHERE id = 3;
    FLUSH p;
    INSERT INTO t VALUES (2, 'y', 1, ROW(DATE '2020-02-02', ARRAY[1.0]), MAP(ARRAY['k'], ARRAY[true]), ARRAY[1, 2]);
    ALTER TABLE t ADD COLUMN e SMALLINT DEFAULT 3";

/// What only the log will have.
const TAIL: &str = "
    ALTER TABLE p ADD COLUMN at TIMESTAMP;
    INSERT INTO p (name, at) VALUES ('e', '2020-02-02');
    INSERT INTO t (id, k, p) SELECT i, repeat('z', 300), 1 FROM generate_series(5, 20) AS s (i);
    INSERT INTO t VALUES (3, 'y', 2, ROW(DATE '2020-02-02', ARRAY[1.0]), MAP(ARRAY['k'], ARRAY[true]), ARRAY[1, 2], 4);
    DELETE FROM t WHERE id = 1 AND k = 'x'";

/// Search indexes, history, a view log and a sharded table, for between the two scripts above.
const EXTRAS: &str = "
    ALTER DATABASE SET history = '7 days';
    CREATE TABLE d (id INTEGER PRIMARY KEY, ts TIMESTAMP, body TEXT, v FLOAT[2]);
    CREATE INDEX words ON d USING fts (body) WITH (stemmer = 'english');
    CREATE INDEX graph ON d USING hnsw (v) WITH (metric = 'cosine', m = 8);
    CREATE MATERIALIZED VIEW seen WITH (append_only = true, event_time = 'ts', retention = '7 days')
        AS SELECT id, ts, upper(body) AS loud FROM d WHERE id > 0;
    INSERT INTO d VALUES (1, '2020-02-02', 'fine silt', ARRAY[1, 2]), (2, '2020-02-03', 'clay', NULL);
    CREATE SNAPSHOT kept;
    INSERT INTO d VALUES (2, '2020-02-04', 'silt and clay', ARRAY[2, 1]);
    FLUSH d;
    CREATE INDEX CONCURRENTLY cells ON t USING ivf_pq (v) WITH (lists = 2, subvectors = 1);
    CREATE TABLE spread (r TEXT, id INTEGER, PRIMARY KEY (r, id))
        WITH (shard_by = 'identity(r), bucket(2, id)');
    INSERT INTO spread VALUES ('north', 1);
    INSERT INTO d VALUES (3, '2020-02-05', 'sand', ARRAY[0, 1])";

const EXTRA_READS: &str = "
    SELECT id, bm25(body, 'silt') FROM d WHERE matches(body, 'silt');
    SELECT id FROM d ORDER BY cosine_distance(v, ARRAY[1, 1]) LIMIT 1;
    SELECT * FROM seen WHERE ts > TIMESTAMP '2020-02-02';
    SELECT * FROM d AT (SNAPSHOT => 'kept');
    SELECT * FROM d AT (VERSION => 17);
    SELECT * FROM changes('d', 15);
    SELECT * FROM spread";

/// A copy of the sample database.
pub struct Subject {
    store: Store,
    shard: String,
}

pub struct Sample {
    medium: Arc<dyn Medium>,
    /// The folder of the home shard.
    shard: String,
}

/// Whether the sample database has the [`EXTRAS`].
#[derive(Clone, Copy, PartialEq)]
enum Extras {
    With,
    Without,
}

fn store_on(medium: Arc<dyn Medium>) -> (Arc<Process>, Store) {
    let process = Process::new(&StillClock::new(), Rng::with_seed(0), None);
    (process.clone(), medium.store(process))
}

impl Sample {
    pub fn on<M: Medium + Default + 'static>() -> Self {
        Self::build(Arc::new(M::default()), Extras::Without)
    }

    fn build(medium: Arc<dyn Medium>, extras: Extras) -> Self {
        let (process, store) = store_on(medium.clone());
        let mut handle = Handle::open(store.clone(), &[("memtable_size", "4KB")]).unwrap();
        SCRIPT.split(';').for_each(|sql| drop(handle.run(sql).unwrap()));
        let shard = format!("shards/{}", store.list("shards").unwrap()[0]);
        if extras == Extras::With {
            EXTRAS.split(';').for_each(|sql| drop(handle.run(sql).unwrap()));
        }
        handle.work(Job::Merge).and_then(|()| handle.work(Job::Index)).unwrap();
        TAIL.split(';').for_each(|sql| drop(handle.run(sql).unwrap()));
        process.kill();
        Self { medium, shard }
    }

    pub fn copy(&self) -> Subject {
        Subject { store: store_on(self.medium.copy()).1, shard: self.shard.clone() }
    }
}

impl Subject {
    fn edit(&self, path: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.store.read(path).unwrap().unwrap().to_vec();
        edit(&mut bytes);
        self.store.delete(path).and_then(|()| self.store.put(path, bytes.into())).unwrap();
    }

    fn numbered(&self, folder: &str, extension: &str) -> Vec<(u64, String)> {
        let dir = format!("{}/{folder}", self.shard);
        let numbers = self.store.list_numbered(&dir, extension, 0).unwrap().into_iter();
        numbers.map(|number| (number, crate::store::numbered(&dir, number, extension))).collect()
    }

    pub fn edit_manifest(&self, edit: impl FnOnce(&mut Vec<u8>)) {
        self.edit(&self.numbered("manifests", "manifest").pop().unwrap().1, |bytes| {
            bytes.truncate(bytes.len() - 4);
            edit(bytes);
            bytes.extend(crc32c::crc32c(bytes).to_le_bytes());
        });
    }

    /// `pick` chooses one among so many.
    pub fn edit_companion(
        &self,
        pick: impl FnOnce(usize) -> usize,
        edit: impl FnOnce(&mut Vec<u8>),
    ) {
        self.edit_manifest(|bytes| {
            let mut manifest = Manifest::decode(&bytes[..]).unwrap();
            let runs = manifest
                .storages
                .iter_mut()
                .flat_map(|s| s.base.iter_mut().chain(&mut s.generations));
            let mut digests = Vec::new();
            for DataFile { id, companion_sha256, parts, .. } in runs.flat_map(|run| &mut run.files)
            {
                digests.push((id.unwrap(), companion_sha256));
                let parts = parts.iter_mut().flat_map(|part| &mut part.file);
                digests.extend(parts.map(|part| (part.id.unwrap(), &mut part.companion_sha256)));
            }
            let (id, digest) = digests.swap_remove(pick(digests.len()));
            self.edit(
                &format!("{}/data/{}-{}.companion", self.shard, id.epoch, id.number),
                |bytes| {
                    edit(bytes);
                    *digest = Sha256::digest(bytes).to_vec();
                },
            );
            *bytes = manifest.encode_to_vec();
        });
    }

    /// `edit` gets the header of a segment, then its commits.
    pub fn edit_segment(
        &self,
        pick: impl FnOnce(usize) -> usize,
        edit: impl FnOnce(&mut [Vec<u8>]),
    ) {
        let segments = self.numbered("log", "log");
        let (number, path) = &segments[pick(segments.len())];
        let is_object = matches!(self.store, Store::Object(_));
        self.edit(path, |bytes| *bytes = reframe(bytes, *number, is_object, edit));
    }

    pub fn problems(&self) -> Vec<Error> {
        crate::database::verify(self.store.clone(), Settings::default().tuning).unwrap()
    }

    /// Reads it, and with `thorough`, also scans it, writes to it and merges it.
    pub fn exercise(&self, thorough: bool) {
        fn survives<T>(outcome: Result<T>) -> Option<T> {
            outcome
                .inspect_err(|error| assert!(!error.to_string().contains("panicked"), "{error}"))
                .ok()
        }
        let Some(mut handle) = survives(Handle::open(self.store.clone(), &[])) else { return };
        let reads = "SELECT * FROM p WHERE id > 0; SELECT * FROM t WHERE id < 6; SELECT id FROM p WHERE name = 'd'";
        let more = "SELECT * FROM p, t; SELECT * FROM w; INSERT INTO p (name) VALUES ('f'); ALTER TABLE t ADD COLUMN f INT; VACUUM";
        let more = EXTRA_READS.split(';').chain(more.split(';'));
        for sql in reads.split(';').chain(more.filter(|_| thorough)) {
            survives(handle.run(sql));
        }
        if thorough {
            self.problems();
        }
    }
}

/// `SILT_FUZZ_SECONDS` ends a long range of seeds early.
fn fuzz(extras: Extras, damage: impl Fn(&Subject, &mut Rng, &mut dyn FnMut(&mut Vec<u8>))) {
    let media: [Arc<dyn Medium>; 2] =
        [Arc::new(SimulatedDisk::default()), Arc::new(SimulatedObjects::default())];
    let samples = media.map(|medium| Sample::build(medium, extras));
    assert!(samples.iter().all(|sample| sample.copy().problems().is_empty()));
    let seconds = std::env::var("SILT_FUZZ_SECONDS").map_or(u64::MAX, |text| text.parse().unwrap());
    let (started, mut runs) = (Instant::now(), 0);
    for_seeds(0..60, |seed| {
        if started.elapsed() > Duration::from_secs(seconds) {
            return;
        }
        let mut rng = Rng::with_seed(seed);
        let (subject, mut changes) = (samples[usize::from(seed % 8 == 7)].copy(), rng.fork());
        damage(&subject, &mut rng, &mut |bytes| {
            for _ in 0..[1, 1, 2, 4][changes.usize(..4)] {
                let mutate = if changes.u8(..8) == 0 { mutate::bytes } else { mutate::message };
                mutate(bytes, &mut changes);
            }
        });
        subject.exercise(rng.u8(..6) == 0);
        runs += 1;
    });
    println!("{runs} runs");
}

#[test]
fn fuzz_the_log() {
    fuzz(Extras::With, |subject, rng, change| {
        if rng.u8(..6) == 0 {
            // Without repairs, for the framing.
            let (_, path) = rng.choice(subject.numbered("log", "log")).unwrap();
            return subject.edit(&path, change);
        }
        let mut other = rng.fork();
        subject.edit_segment(
            |count| other.usize(..count),
            |records| {
                change(&mut records[rng.usize(..records.len())]);
            },
        );
    });
}

#[test]
fn fuzz_manifests() {
    fuzz(Extras::With, |subject, _, change| subject.edit_manifest(change));
}

#[test]
fn fuzz_companions() {
    fuzz(Extras::Without, |subject, rng, change| {
        subject.edit_companion(|count| rng.usize(..count), change)
    });
}

fn edit<M: Message + Default>(change: impl FnOnce(&mut M)) -> impl FnOnce(&mut Vec<u8>) {
    |bytes| {
        let mut message = M::decode(&bytes[..]).unwrap();
        change(&mut message);
        *bytes = message.encode_to_vec();
    }
}

/// Each case breaks a rule that no checksum guards.
#[test]
fn well_formed_nonsense_is_reported_as_damage() {
    let sample = Sample::on::<SimulatedDisk>();
    let check = |expected: &str, damage: &dyn Fn(&Subject)| {
        let subject = sample.copy();
        damage(&subject);
        let problems = format!("{:?}", subject.problems());
        assert!(
            problems.contains("is damaged") && problems.contains(expected),
            "{expected}: {problems}"
        );
        subject.exercise(true);
    };
    let manifest =
        |expected, change: fn(&mut Manifest)| check(expected, &|s| s.edit_manifest(edit(change)));
    manifest("impossibly far", |m| m.version = u64::MAX);
    manifest("impossibly far", |m| m.catalog.as_mut().unwrap().next_id = u64::MAX);
    manifest("not those in the manifest", |m| {
        m.storages[0].base.as_mut().unwrap().files[0].last_key.push(0)
    });

    manifest("fts needs a text column", |m| {
        let table = &mut m.catalog.as_mut().unwrap().tables[0];
        let search = Some(crate::proto::Search::default());
        table.indexes.push(crate::proto::Index { fields: vec![1], search, ..Default::default() });
    });

    // The first is that of a table's base, and the second that of its index part.
    let companion = |expected, number, change: fn(&mut Companion)| {
        check(expected, &|s| s.edit_companion(|_| number, edit(change)))
    };
    companion("does not lead to every row", 0, |c| c.key_filter.fill(0));
    companion("does not describe", 1, |c| {
        c.schema.as_mut().unwrap().fields[0].set_type(TypeName::Text)
    });

    let bulk_write = |expected, change: fn(&mut crate::proto::Run)| {
        let each = |commit: &mut Commit| {
            commit.writes.iter_mut().flat_map(|w| &mut w.generation).for_each(change)
        };
        check(expected, &|s| {
            s.edit_segment(
                |count| count - 1,
                |records| records[1..].iter_mut().for_each(|record| edit(each)(record)),
            )
        })
    };
    bulk_write("impossible row counts", |run| run.files[0].rows = 0);
    bulk_write("stray generation", |run| run.first_version = 1);
}

#[test]
fn a_commit_of_a_later_release_is_refused_and_not_called_damage() {
    let subject = Sample::on::<SimulatedDisk>().copy();
    let demand = |commit: &mut Commit| commit.requires.push("wings".into());
    subject.edit_segment(|count| count - 1, |records| edit(demand)(records.last_mut().unwrap()));
    let error = Handle::open(subject.store.clone(), &[]).err().unwrap();
    assert_eq!(error.kind(), crate::error::ErrorKind::Unsupported, "{error}");
}
