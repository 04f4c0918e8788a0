//! How many requests things cost on S3. With `--nocapture` it prints them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use futures::stream::BoxStream;
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;
use siltdb::blocking::Database;
use siltdb::params;

use super::rows;
use super::server::Server;

type Counts = BTreeMap<&'static str, u32>;

#[derive(Debug)]
struct Counted(AmazonS3, Mutex<Counts>);

impl Counted {
    fn count(&self, verb: &'static str) -> &AmazonS3 {
        *self.1.lock().entry(verb).or_default() += 1;
        &self.0
    }

    /// The requests from now until `work` is done and background work has settled.
    fn during(&self, label: &str, work: impl FnOnce()) -> Counts {
        self.1.lock().clear();
        work();
        let mut counts = None;
        while counts.replace(self.1.lock().clone()) != counts {
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
        println!("{label}: {:?}", self.1.lock());
        self.1.lock().clone()
    }
}

#[test]
fn commits_cost_one_put_and_warm_reads_no_data() {
    let server = Server::start();
    let store = Arc::new(Counted(server.client(), Mutex::default()));
    let open = |access| {
        Database::builder().object_store(store.clone()).set("access", access).open("db").unwrap()
    };
    let script = "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT, note TEXT);
        INSERT INTO t SELECT i, i % 7, 'note' FROM generate_series(1, 20000) AS s (i); VACUUM";
    open("writer").connect().execute_batch(script).unwrap();

    let mut opened = None;
    store.during("open to read", || opened = Some(open("read_only")));
    let reader = opened.take().unwrap();
    store.during("close a reader", || reader.close().unwrap());
    store.during("open to write", || opened = Some(open("writer")));
    let db = opened.take().unwrap();
    let connection = db.connect();

    let by_key = || assert_eq!(rows(&connection, "SELECT n FROM t WHERE id = 9").unwrap(), ["2"]);
    let cold = store.during("cold key read", by_key);
    assert!(cold["get"] - cold.get("list").unwrap_or(&0) <= 4);
    // Once a second a reading writer asks whether it has been replaced, however often it reads.
    let assert_warm = |label: &str, read: &dyn Fn()| {
        let start = Instant::now();
        let mut counts = store.during(label, || (0..20).for_each(|_| read()));
        let lists = counts.remove("list");
        assert!(u64::from(lists.unwrap_or(0)) <= start.elapsed().as_secs() + 1);
        assert_eq!(counts.remove("get"), lists);
        assert_eq!(counts, Counts::new());
    };
    assert_warm("warm key reads", &by_key);
    let scan = || assert_eq!(rows(&connection, "SELECT sum(n) FROM t").unwrap(), ["59998"]);
    store.during("scan of the other two blocks", scan);
    assert_warm("warm scans", &scan);

    let insert = |id: i64| {
        db.connect().execute("INSERT INTO t VALUES (?, 0, '')", params![-id]).unwrap();
    };
    // The first commit after a pause asks that too.
    insert(0);
    assert_eq!(store.during("lone commit", || insert(0)), Counts::from([("put", 1)]));
    let shared = store.during("64 writers, 10 commits each", || {
        std::thread::scope(|scope| {
            for writer in 0..64 {
                scope.spawn(move || (1..=10).for_each(|i| insert(writer * 10 + i)));
            }
        })
    });
    assert!(shared["put"] < 640 / 2, "{shared:?}");
    store.during("close a writer", || db.close().unwrap());
    assert_eq!(rows(&open("read_only").connect(), "SELECT count(*) FROM t").unwrap(), ["20641"]);
}

#[async_trait::async_trait]
impl ObjectStore for Counted {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.count("put").put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.count("multipart").put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.count("get").get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.count("delete").delete_stream(paths)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.count("list").list_with_offset(prefix, offset)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.count("list").list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.count("list").list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.count("copy").copy_opts(from, to, options).await
    }
}

impl fmt::Display for Counted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}
