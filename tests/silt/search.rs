//! Vector recall, and the stored parts of search indexes. Text answers are in `model` and `slt/`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use fastrand::Rng;
use futures::stream::BoxStream;
use siltdb::blocking::{Connection, Database};
use siltdb::object_store::memory::InMemory;
use siltdb::object_store::path::Path as ObjectPath;
use siltdb::object_store::{
    self, CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult,
};
use siltdb::{ErrorKind, params};
use tempfile::TempDir;
use tokio::sync::Semaphore;

use crate::library::{Sql, database, files, read_only};
use crate::program::assert_has;

const DIMENSIONS: usize = 8;
const HNSW: &str = "hnsw (v) WITH (m = 12, ef_construction = 48, metric = ";
const IVF_PQ: &str = "ivf_pq (v) WITH (lists = 32, subvectors = 4, metric = ";

/// The table `point`, and beside it the vectors that it should hold.
struct Points {
    random: Rng,
    centres: Vec<Vec<f32>>,
    live: BTreeMap<i64, Vec<f32>>,
}

/// A `WHERE` clause, and whether a key passes it.
type Filter = (&'static str, fn(i64) -> bool);

const FILTERS: [Filter; 4] = [
    ("", |_| true),
    ("WHERE shelf < 5", |id| id % 10 < 5),
    ("WHERE shelf = 3 AND id < 600", |id| id % 10 == 3 && id < 600),
    // Fewer rows than the limit.
    ("WHERE id % 500 = 7", |id| id % 500 == 7),
];

impl Points {
    fn create(connection: &Connection, rows: i64) -> Self {
        let mut random = Rng::with_seed(9);
        let centre = |_| (0..DIMENSIONS).map(|_| random.f32() * 2.0 - 1.0).collect();
        let centres = (0..24).map(centre).collect();
        let mut points = Self { random, centres, live: BTreeMap::new() };
        connection.run(&format!(
            "CREATE TABLE point (id INTEGER PRIMARY KEY, shelf INTEGER, v FLOAT[{DIMENSIONS}])"
        ));
        points.upsert(connection, 0..rows);
        connection.run("COMPACT");
        points
    }

    fn vector(&mut self) -> Vec<f32> {
        let centre = &self.centres[self.random.usize(..self.centres.len())];
        centre.iter().map(|at| at + self.random.f32() * 0.6 - 0.3).collect()
    }

    fn upsert(&mut self, connection: &Connection, ids: impl Iterator<Item = i64>) {
        let insert = connection.prepare("INSERT INTO point VALUES (?, ?, ?)").unwrap();
        connection.run("BEGIN");
        for id in ids {
            let vector = self.vector();
            insert.execute(params![id, id % 10, vector]).unwrap();
            self.live.insert(id, vector);
        }
        connection.run("COMMIT");
    }

    /// The share of the true ten nearest that searches find. Each must fill its limit, in order.
    fn recall(&mut self, connection: &Connection, metric: &str, (filter, passes): Filter) -> f64 {
        let sql =
            format!("SELECT id FROM point {filter} ORDER BY {metric}_distance(v, $1) LIMIT 10");
        let (mut hits, mut wanted) = (0, 0);
        for _ in 0..8 {
            let target = self.vector();
            let passing = self.live.iter().filter(|(id, _)| passes(**id));
            let distances: BTreeMap<_, _> =
                passing.map(|(id, vector)| (*id, distance(metric, vector, &target))).collect();
            let mut nearest: Vec<_> = distances.keys().copied().collect();
            nearest.sort_by(|a, b| distances[a].total_cmp(&distances[b]));
            nearest.truncate(10);

            let rows = connection.query(&sql, params![target]).unwrap();
            let found: Vec<i64> = rows.map(|row| row.unwrap().get("id").unwrap()).collect();
            let context = format!("{sql}: {found:?}, and not {nearest:?}");
            assert_eq!(found.len(), nearest.len(), "{context}");
            assert_eq!(found.iter().collect::<BTreeSet<_>>().len(), found.len(), "{context}");
            assert!(found.iter().all(|id| distances.contains_key(id)), "{context}");
            assert!(found.is_sorted_by(|a, b| distances[a] <= distances[b] + 1e-4), "{context}");
            hits += found.iter().filter(|id| nearest.contains(id)).count();
            wanted += nearest.len();
        }
        hits as f64 / wanted as f64
    }
}

/// Something that sorts as the metric does.
fn distance(metric: &str, a: &[f32], b: &[f32]) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    match metric {
        "l2" => a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum(),
        "cosine" => -dot(a, b) / (dot(a, a) * dot(b, b)).sqrt(),
        _ => -dot(a, b),
    }
}

fn nearest(metric: &str) -> String {
    let target = "ARRAY[1, 0, 1, 0, 1, 0, 1, 0]";
    format!("SELECT id FROM point ORDER BY {metric}_distance(v, {target}) LIMIT 10")
}

#[track_caller]
fn assert_base_is_indexed(connection: &Connection, sql: &str, index: &str) {
    let plan = connection.text(&format!("EXPLAIN {sql}"));
    assert_has(&plan, &[&format!("search=index {index}"), "indexed=[base"]);
}

/// With no `method`, the search has no index and must be exact.
fn check_recall(method: Option<&str>, metric: &str) {
    let connection = database("SET auto_compact = false").connect();
    let mut points = Points::create(&connection, 3000);
    if let Some(method) = method {
        connection.run(&format!("CREATE INDEX near ON point USING {method}'{metric}')"));
        assert_base_is_indexed(&connection, &nearest(metric), "near");
    }
    // The base gets dead rows from a generation and from the memtable.
    points.upsert(&connection, (0..3000).step_by(17));
    connection.run("DELETE FROM point WHERE id % 11 = 0; FLUSH");
    points.live.retain(|id, _| id % 11 != 0);
    points.upsert(&connection, (5..3100).step_by(23));
    connection.run("DELETE FROM point WHERE id % 13 = 1");
    points.live.retain(|id, _| id % 13 != 1);
    for filter in FILTERS {
        let recall = points.recall(&connection, metric, filter);
        let least = if method.is_some() { 0.9 } else { 1.0 };
        assert!(recall >= least, "recall is {recall} for {metric} {}", filter.0);
    }
}

#[test]
fn search_with_no_index_is_exact() {
    for metric in ["l2", "cosine", "dot"] {
        check_recall(None, metric);
    }
}

#[test]
fn hnsw_finds_the_nearest_by_l2() {
    check_recall(Some(HNSW), "l2");
}

#[test]
fn hnsw_finds_the_nearest_by_cosine() {
    check_recall(Some(HNSW), "cosine");
}

#[test]
fn hnsw_finds_the_nearest_by_dot() {
    check_recall(Some(HNSW), "dot");
}

#[test]
fn ivf_pq_finds_the_nearest_by_l2() {
    check_recall(Some(IVF_PQ), "l2");
}

#[test]
fn ivf_pq_finds_the_nearest_by_cosine() {
    check_recall(Some(IVF_PQ), "cosine");
}

#[test]
fn ivf_pq_finds_the_nearest_by_dot() {
    check_recall(Some(IVF_PQ), "dot");
}

/// The rows from `copies` on have vectors of their own. The others point the same way, and but for
/// cosine are equal.
fn check_equal_vectors(method: &str, metric: &str, rows: i64, copies: i64) {
    let connection = database("CREATE TABLE point (id INTEGER PRIMARY KEY, v FLOAT[8])").connect();
    let (mut random, mut own) = (Rng::with_seed(4), Vec::new());
    let insert = connection.prepare("INSERT INTO point VALUES (?, ?)").unwrap();
    connection.run("BEGIN");
    for id in 0..rows {
        let length = if metric == "cosine" { 0.1 * (id + 1) as f32 } else { 0.01 };
        let mut vector: Vec<f32> = (1..=DIMENSIONS).map(|i| i as f32 * length).collect();
        if id >= copies {
            vector.fill_with(|| random.f32() * 2.0 - 1.0);
            own.push((id, vector.clone()));
        }
        insert.execute(params![id, vector]).unwrap();
    }
    connection.run(&format!(
        "COMMIT; COMPACT; CREATE INDEX near ON point USING {method} (v) WITH (metric = '{metric}')"
    ));
    assert_base_is_indexed(&connection, &nearest(metric), "near");
    let sql = format!("SELECT id FROM point ORDER BY {metric}_distance(v, $1) LIMIT 1");
    // Each target lies between a row and the equal ones, but nearer to the row.
    let is_found = |(_, vector): &&(i64, Vec<f32>)| {
        let target: Vec<f32> = vector.iter().map(|number| number * 0.6).collect();
        let gap = |row: &&(i64, Vec<f32>)| distance(metric, &row.1, &target);
        let best = own.iter().min_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap().0;
        let mut rows = connection.query(&sql, params![target]).unwrap();
        rows.next().unwrap().unwrap().get::<i64>("id").unwrap() == best
    };
    let found = own.iter().step_by(own.len() / 30).take(30).filter(is_found).count();
    assert!(found >= 27, "{method}, {metric}, {copies} of {rows}: {found} of 30");

    // The row that stands for the equal ones may be dead, or fail the filter.
    connection.run("DELETE FROM point WHERE id < 5");
    let target = "ARRAY[0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08]";
    let equal = format!(
        "SELECT count(DISTINCT id) FROM (SELECT id FROM point WHERE id % 7 > 0
         ORDER BY {metric}_distance(v, {target}) LIMIT 100) WHERE id >= 5 AND id < {copies}"
    );
    assert_eq!(connection.number(&equal), 100);
}

#[test]
fn equal_vectors_hide_no_others_in_a_graph() {
    check_equal_vectors("hnsw", "l2", 3000, 1500);
    check_equal_vectors("hnsw", "cosine", 3000, 1500);
    check_equal_vectors("hnsw", "l2", 3000, 2940);
}

#[test]
fn equal_vectors_hide_no_others_in_lists() {
    check_equal_vectors("ivf_pq", "l2", 20_000, 18_900);
    check_equal_vectors("ivf_pq", "l2", 3000, 2940);
}

#[test]
fn the_limit_is_filled_at_the_lowest_settings_when_most_rows_are_dead() {
    for method in [HNSW, IVF_PQ] {
        let connection = database("SET auto_compact = false").connect();
        let mut points = Points::create(&connection, 1200);
        connection.run(&format!("CREATE INDEX near ON point USING {method}'l2')"));
        connection.run("SET hnsw_ef = 1; SET ivf_probes = 1; SET ivf_refine = 1");
        points.recall(&connection, "l2", FILTERS[2]);
        connection.run("DELETE FROM point WHERE id % 80 > 0");
        points.live.retain(|id, _| id % 80 == 0);
        points.recall(&connection, "l2", FILTERS[0]);
    }
}

const NOTES: &str = "CREATE TABLE note (id INTEGER PRIMARY KEY, body TEXT);
    INSERT INTO note SELECT i, 'river bed ' || i % 50 FROM generate_series(1, 200) s(i); COMPACT";
const INDEX_NOTES: &str = "CREATE INDEX words ON note USING fts (body)";
const FIND_NOTES: &str = "SELECT id FROM note WHERE matches(body, 'bed 7') ORDER BY id";

/// Garbles, cuts and then removes the files that fit `pattern`, in a closed database. Each time
/// `sql` must fail with the name of one, and `verify` must name them all.
pub fn assert_damage_is_named(folder: &Path, pattern: &str, sql: &str) {
    let read = || -> siltdb::Result<()> {
        let connection = read_only(folder)?.connect();
        connection.query(sql, &[])?.try_for_each(|row| row.map(drop))
    };
    read().unwrap();
    let paths = files(folder, pattern);
    assert!(!paths.is_empty(), "there is no {pattern}");
    let names: Vec<_> =
        paths.iter().map(|path| path.file_name().unwrap().to_str().unwrap()).collect();
    let intact: Vec<_> = paths.iter().map(|path| std::fs::read(path).unwrap()).collect();
    for damage in ["garbled", "cut", "removed"] {
        for (path, bytes) in paths.iter().zip(&intact) {
            let (mut bytes, first) = (bytes.clone(), 20.min(bytes.len() / 2));
            match damage {
                "garbled" => bytes.iter_mut().skip(first).step_by(40).for_each(|byte| *byte ^= 1),
                _ => bytes.truncate(bytes.len() / 2),
            }
            match damage {
                "removed" => std::fs::remove_file(path).unwrap(),
                _ => std::fs::write(path, bytes).unwrap(),
            }
        }
        let error = read().expect_err(damage);
        assert!(names.iter().any(|name| error.to_string().contains(*name)), "{damage}: {error}");
        assert!(damage == "removed" || error.kind() == ErrorKind::Corrupt, "{damage}: {error:?}");
        assert_has(&format!("{:?}", Database::verify(folder).unwrap()), &names);
    }
}

#[test]
fn a_damaged_or_missing_part_is_named() {
    for method in [None, Some(HNSW), Some(IVF_PQ)] {
        let folder = TempDir::new().unwrap();
        let database = Database::open(folder.path()).unwrap();
        let connection = database.connect();
        let sql = if let Some(method) = method {
            Points::create(&connection, 1100);
            connection.run(&format!("CREATE INDEX near ON point USING {method}'l2')"));
            nearest("l2")
        } else {
            connection.run(&format!("{NOTES}; {INDEX_NOTES}"));
            FIND_NOTES.to_owned()
        };
        connection.run("VACUUM");
        database.close().unwrap();
        assert_damage_is_named(folder.path(), "*.index", &sql);
    }
}

/// Indexes both kinds of data, then changes rows that the parts cover.
fn fill(connection: &Connection) -> Points {
    connection.run(&format!("SET auto_compact = false; {NOTES}; {INDEX_NOTES}"));
    let mut points = Points::create(connection, 1100);
    connection.run(&format!("CREATE INDEX near ON point USING {HNSW}'l2')"));
    connection.run("DELETE FROM note WHERE id = 57; INSERT INTO note VALUES (8, '7th bed, or 7')");
    points.upsert(connection, 0..50);
    points
}

fn assert_sees_indexes(connection: &Connection, points: &mut Points) {
    assert_eq!(connection.text(FIND_NOTES), "7 8 107 157");
    assert_base_is_indexed(connection, FIND_NOTES, "words");
    assert!(points.recall(connection, "l2", FILTERS[0]) >= 0.9);
    assert_base_is_indexed(connection, &nearest("l2"), "near");
}

#[test]
fn a_follower_and_a_backup_use_the_indexes() {
    let (folder, copy) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let database = Database::builder().set("access", "writer").open(folder.path()).unwrap();
    let follower = read_only(folder.path()).unwrap().connect();
    let mut points = fill(&database.connect());
    // A follower looks for new files about once a second.
    let has_parts = || follower.text("SELECT min(files_indexed) FROM silt.indexes") == "1";
    let mut looks = (0..600).inspect(|_| std::thread::sleep(Duration::from_millis(100)));
    assert!(looks.any(|_| has_parts()));
    assert_sees_indexes(&follower, &mut points);

    database.backup(copy.path()).unwrap();
    assert_eq!(files(copy.path(), "*.index").len(), 2);
    assert_sees_indexes(&read_only(copy.path()).unwrap().connect(), &mut points);
}

#[test]
fn indexes_are_kept_on_an_object_store() {
    let builder = Database::builder().object_store(Arc::new(InMemory::new()));
    let database = builder.clone().open("db").unwrap();
    let mut points = fill(&database.connect());
    database.close().unwrap();
    assert_sees_indexes(&builder.clone().open("db").unwrap().connect(), &mut points);
    let problems = builder.verify("db").unwrap();
    assert!(problems.is_empty(), "{problems:?}");
}

/// Holds back each index part until `gate` is closed, and tells of its arrival.
#[derive(Debug)]
struct SlowParts {
    inner: InMemory,
    arrivals: mpsc::Sender<()>,
    gate: Semaphore,
}

impl SlowParts {
    async fn hold(&self, location: &ObjectPath) {
        if location.extension() == Some("index") {
            self.arrivals.send(()).ok();
            self.gate.acquire().await.ok();
        }
    }
}

impl fmt::Display for SlowParts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("slow parts")
    }
}

#[async_trait::async_trait]
impl ObjectStore for SlowParts {
    async fn put_opts(
        &self,
        location: &ObjectPath,
        payload: PutPayload,
        options: PutOptions,
    ) -> object_store::Result<PutResult> {
        self.hold(location).await;
        self.inner.put_opts(location, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        location: &ObjectPath,
        options: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        self.hold(location).await;
        self.inner.put_multipart_opts(location, options).await
    }

    async fn get_opts(
        &self,
        location: &ObjectPath,
        options: GetOptions,
    ) -> object_store::Result<GetResult> {
        self.inner.get_opts(location, options).await
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, object_store::Result<ObjectPath>>,
    ) -> BoxStream<'static, object_store::Result<ObjectPath>> {
        self.inner.delete_stream(locations)
    }

    fn list(
        &self,
        prefix: Option<&ObjectPath>,
    ) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(
        &self,
        prefix: Option<&ObjectPath>,
    ) -> object_store::Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(
        &self,
        from: &ObjectPath,
        to: &ObjectPath,
        options: CopyOptions,
    ) -> object_store::Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}

#[test]
fn writers_commit_while_an_index_is_created() {
    let (arrivals, arrived) = mpsc::channel();
    let store = Arc::new(SlowParts { inner: InMemory::new(), arrivals, gate: Semaphore::new(0) });
    let builder = Database::builder().object_store(store.clone()).set("auto_compact", false);
    let database = builder.open("db").unwrap();
    let (writer, creator) = (database.connect(), database.connect());
    writer.run(&format!("{NOTES}; SET statement_timeout = '60s'"));
    let creating = std::thread::spawn(move || creator.run(INDEX_NOTES));
    arrived.recv_timeout(Duration::from_secs(60)).unwrap();

    writer.run("DELETE FROM note WHERE id = 57; INSERT INTO note VALUES (300, 'bed 7')");
    let progress = "SELECT files, files_indexed FROM silt.indexes WHERE index_name = 'words'";
    assert_eq!(writer.text(progress), "1,0");
    assert_eq!(writer.text(FIND_NOTES), "7 107 157 300");
    assert_has(&writer.text(&format!("EXPLAIN {FIND_NOTES}")), &["scanned=[base"]);
    assert!(!creating.is_finished());

    store.gate.close();
    creating.join().unwrap();
    assert_eq!(writer.text(progress), "1,1");
    assert_eq!(writer.text(FIND_NOTES), "7 107 157 300");
    assert_base_is_indexed(&writer, FIND_NOTES, "words");
}

#[test]
fn a_ranked_text_search_reads_only_the_best_rows() {
    let connection = Database::open(":memory:").unwrap().connect();
    connection.run(&format!("{NOTES}; {INDEX_NOTES}"));
    let explain = "EXPLAIN ANALYZE SELECT id FROM note WHERE matches(body, 'bed')
                   ORDER BY bm25(body, 'bed') DESC LIMIT 3";
    assert_has(
        &connection.text(explain),
        &["output_rows=3,", "Ranked search of note by index words"],
    );
    connection.run("SET short_path = false");
    let plan = connection.text(explain);
    assert_has(plan.split_once("SiltScan").unwrap().1, &["output_rows=3,"]);
}

#[test]
fn an_index_may_start_empty_and_search_is_exact_under_1000_rows() {
    for method in [HNSW, IVF_PQ] {
        let connection = database("SET auto_compact = false").connect();
        let mut points = Points::create(&connection, 0);
        connection.run(&format!("CREATE INDEX near ON point USING {method}'l2')"));
        points.upsert(&connection, 0..999);
        connection.run("COMPACT; SET hnsw_ef = 1; SET ivf_probes = 1; SET ivf_refine = 1");
        assert_eq!(points.recall(&connection, "l2", FILTERS[0]), 1.0);
    }
}
