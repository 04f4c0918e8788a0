//! Writers of shards on an object store that is far away: one process and four, and one of many shards.
//!
//! The store is MinIO on loopback, behind a proxy that holds each request back.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use siltdb::blocking::Database;
use siltdb::object_store::ObjectStore;
use siltdb::object_store::aws::{AmazonS3, AmazonS3Builder};
use siltdb::params;

use crate::Result;
use crate::process::Process;
use crate::report::{agree, compare, median, time};

const DELAY: Duration = Duration::from_millis(20);
const WRITERS: usize = 4;
/// By each writer, after the one that claims its shard.
const COMMITS: usize = 200;
const KEY: &str = "key-of-the-benchmark";
const SECRET: &str = "secret-of-the-benchmark";

pub fn one_and_four(folder: &Path) -> Result<()> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let (_minio, store) = start_minio(folder, address)?;
    let proxy = start_proxy(address)?;
    let one = time_commits(&store, proxy, "one", 1)?;
    let four = time_commits(&store, proxy, "four", WRITERS)?;
    compare("one-row commit, 20 ms added to each request", ("4 writers", four), ("1 writer", one));
    let (one, four) = (one.as_secs_f64().recip(), four.as_secs_f64().recip());
    println!(
        "  commits a second: {one:.0} by one, {four:.0} by four, {:.2} times as many",
        four / one
    );
    across_shards(proxy)
}

/// What claims and commits take, in round trips.
fn across_shards(proxy: SocketAddr) -> Result<()> {
    let mut shell = start_shell(proxy, "across")?;
    let mut run = |sql: &str| {
        time(|| {
            shell.send(&format!("{sql};\n.print done\n"))?;
            agree("the reply", shell.line()?.as_str(), "done")
        })
    };
    let insert = |shards: u32| {
        let rows: Vec<_> = (0..shards).map(|id| format!("({id}, 1)")).collect();
        format!("INSERT INTO t VALUES {}", rows.join(", "))
    };
    run("CREATE TABLE home (id BIGINT PRIMARY KEY)")?;
    run("CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT) WITH (shard_by = 'identity(id)')")?;
    println!("  making and claiming 64 shards, and a commit to them: {:.2?}", run(&insert(64))?);
    let mut typical =
        |sql: &str| Result::Ok(median((0..51).map(|_| run(sql)).collect::<Result<_>>()?));
    let put = typical("INSERT INTO home VALUES (1)")?;
    for shards in [1, 16] {
        compare(
            &format!("a statement on {shards} of them"),
            ("Silt", typical(&insert(shards))?),
            ("one put", put),
        );
    }
    Ok(())
}

/// The time of all writers' commits over their number, in a new database under `prefix`.
fn time_commits(
    store: &Arc<AmazonS3>,
    proxy: SocketAddr,
    prefix: &str,
    writers: usize,
) -> Result<Duration> {
    let open = || Database::builder().object_store(store.clone()).open(prefix);
    let database = open()?;
    database.connect().execute_batch(&format!(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, note TEXT) WITH (shard_by = 'bucket({WRITERS}, id)')"
    ))?;
    let mut shards = std::collections::BTreeMap::<_, Vec<i64>>::new();
    for id in 0..(2 * WRITERS * COMMITS) as i64 {
        shards.entry(database.shard_of("t", params![id])?).or_default().push(id);
    }
    database.close()?;

    let (mut work, mut sum) = (Vec::new(), 0);
    for keys in shards.values().take(writers) {
        let mut shell = start_shell(proxy, prefix)?;
        insert(&mut shell, &keys[..1])?;
        work.push((shell, &keys[1..=COMMITS]));
        sum += keys[..=COMMITS].iter().sum::<i64>();
    }
    let all = time(|| {
        std::thread::scope(|scope| {
            let threads: Vec<_> = work
                .iter_mut()
                .map(|(shell, keys)| scope.spawn(move || insert(shell, keys)))
                .collect();
            threads.into_iter().try_for_each(|t| t.join().map_err(|_| "a thread panicked")?)
        })
    })?;
    drop(work);

    let row = open()?.connect().query_row("SELECT count(*), sum(id) FROM t", &[])?;
    let stored = (row.get::<usize>(0)?, row.get::<i64>(1)?);
    agree("the rows", stored, (writers * (COMMITS + 1), sum))?;
    Ok(all / (writers * COMMITS) as u32)
}

/// Commits each row by itself, and waits until it is acknowledged.
fn insert(shell: &mut Process, keys: &[i64]) -> Result<()> {
    keys.iter().try_for_each(|id| {
        shell.send(&format!("INSERT INTO t VALUES ({id}, 'a note');\n.print done\n"))?;
        agree("the reply", shell.line()?.as_str(), "done")
    })
}

fn start_shell(proxy: SocketAddr, prefix: &str) -> Result<Process> {
    let endpoint = format!("http://{proxy}");
    let mut shell = Command::new(crate::shell::program());
    shell.arg(format!("s3://bucket/{prefix}")).arg("--bail").env_clear();
    shell.env("AWS_ENDPOINT_URL", &endpoint).env("AWS_METADATA_ENDPOINT", &endpoint);
    shell.env("AWS_ACCESS_KEY_ID", KEY).env("AWS_SECRET_ACCESS_KEY", SECRET);
    Process::start(shell.env("AWS_ALLOW_HTTP", "true"))
}

/// The server, and a client of its empty bucket that does not go through the proxy.
fn start_minio(folder: &Path, address: SocketAddr) -> Result<(Process, Arc<AmazonS3>)> {
    let data = folder.join("minio");
    std::fs::create_dir_all(data.join("bucket"))?;
    let mut minio = Command::new(std::env::var("SILT_MINIO").unwrap_or_else(|_| "minio".into()));
    minio.args(["server", "--quiet", "--address", &address.to_string()]).arg(data);
    minio.env("MINIO_ROOT_USER", KEY).env("MINIO_ROOT_PASSWORD", SECRET);
    minio.env("MINIO_BROWSER", "off").env("MINIO_UPDATE", "off").env("HOME", folder);
    let minio = Process::start(&mut minio)?;

    let builder = AmazonS3Builder::new().with_endpoint(format!("http://{address}"));
    let builder = builder.with_access_key_id(KEY).with_secret_access_key(SECRET);
    // A pooled connection would not outlive the runtime of the database that opened it.
    let options = siltdb::object_store::ClientOptions::new().with_pool_max_idle_per_host(0);
    let builder = builder.with_client_options(options.with_allow_http(true));
    let store = builder.with_bucket_name("bucket").build()?;
    let (runtime, started) = (tokio::runtime::Runtime::new()?, Instant::now());
    while let Err(error) = runtime.block_on(store.list_with_delimiter(None)) {
        if started.elapsed() > Duration::from_secs(60) {
            return Err(format!("MinIO did not start: {error}").into());
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok((minio, Arc::new(store)))
}

/// Gives its address. It runs until the benchmark ends.
fn start_proxy(server: SocketAddr) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || {
        for client in listener.incoming().map_while(io::Result::ok) {
            std::thread::spawn(move || relay(&client, server));
        }
    });
    Ok(address)
}

/// In HTTP/1.1 the two sides take turns, so the first bytes after an answer begin a request.
fn relay(client: &TcpStream, server: SocketAddr) -> io::Result<()> {
    let (server, answered) = (TcpStream::connect(server)?, AtomicBool::new(true));
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    std::thread::scope(|scope| {
        scope.spawn(|| forward(&server, client, || answered.store(true, Ordering::SeqCst)));
        forward(client, &server, || {
            if answered.swap(false, Ordering::SeqCst) {
                std::thread::sleep(DELAY);
            }
        })
    })
}

fn forward(mut from: &TcpStream, mut to: &TcpStream, before_each: impl Fn()) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        before_each();
        to.write_all(&buffer[..length])?;
    }
    to.shutdown(Shutdown::Both)
}
