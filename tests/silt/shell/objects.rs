//! Files at `s3://` URLs, on a real server.

use crate::durability::server::Server;
use crate::program::{Ran, assert_has, run};

fn ask(server: &Server, script: &str) -> Ran {
    let mut command = server.silt();
    command.args(["--format", "csv", "-c", ".headers off", "-f", "-"]);
    run(command, script.as_bytes())
}

#[test]
fn files_go_to_a_bucket_and_come_back_by_pattern() {
    let server = Server::start();
    let script = "
        COPY (SELECT 1 AS n) TO 's3://bucket/in/2024/a b.csv.gz';
        COPY (SELECT 2 AS n) TO 's3://bucket/in/2025/é.parquet';
        COPY (SELECT 4 AS n) TO 's3://bucket/in/2025/deeper/c.csv';
        SELECT n FROM 's3://bucket/in/202[45]/*';
        CREATE TABLE t (n INTEGER);
        COPY t FROM 's3://bucket/in/**/*.csv*';
        .import 's3://bucket/in/2025/é.parquet' t
        SELECT sum(n) FROM t;";
    let ran = ask(&server, script);
    assert_eq!((&*ran.out, &*ran.err), ("1\n2\n7\n", ""));
    let missing = "SELECT * FROM 's3://bucket/none.csv'; SELECT * FROM 's3://bucket/in/*.json'";
    assert_has(&ask(&server, missing).err, &["s3://bucket/none.csv not found", "no file matches"]);
}

#[test]
fn a_large_file_travels_in_parts_and_a_failed_one_not_at_all() {
    let server = Server::start();
    let script = "
        COPY (SELECT n, repeat('x', 9000) AS t FROM generate_series(1, 1000) g(n))
          TO 's3://bucket/out/large.parquet' (COMPRESSION none);
        COPY (SELECT n, repeat('x', 9000) AS t FROM generate_series(1, 1000) g(n))
          TO 's3://bucket/out/large.csv';
        SELECT sum(n), sum(length(t)) FROM 's3://bucket/out/large.*';
        COPY (SELECT 1 / (n - 30000) FROM generate_series(1, 40000) g(n)) TO 's3://bucket/out/bad.csv';";
    let ran = ask(&server, script);
    assert_eq!(ran.out, "1001000,18000000\n");
    assert_has(&ran.err, &["division by zero"]);
    assert_eq!(server.list("out").len(), 2);
}

#[test]
fn an_object_or_a_folder_that_exists_is_no_pattern() {
    let server = Server::start();
    let keys = ["q[3].csv", "q3.csv", "odd[.csv", "run[7]/a.csv", "run7/a.csv", "p4.csv"];
    for (number, key) in (1..).zip(keys) {
        let export = format!("COPY (SELECT {number} AS n) TO 's3://bucket/{key}'");
        assert_eq!(ask(&server, &export).err, "");
    }
    let paths = ["q[3].csv", "odd[.csv", "run[7]/*.csv", "p[4].csv"];
    let ran =
        ask(&server, &paths.map(|path| format!("SELECT n FROM 's3://bucket/{path}';")).concat());
    assert_eq!((&*ran.out, &*ran.err), ("1\n3\n4\n6\n", ""));
}
