//! Checks against other databases. They are ignored unless asked for, as `.ci/run` does.
//!
//! | Variable        | What it names                           |
//! |-----------------|-----------------------------------------|
//! | `SILT_DUCKDB`   | DuckDB's shell                          |
//! | `SILT_POSTGRES` | A connection string for `psql`          |
//! | `SILT_CHINOOK`  | The file `Chinook_PostgreSql.sql`       |

use std::process::Command;

use crate::library::required;
use crate::program::{self, Desk, assert_has};

#[track_caller]
fn output(program: &str, arguments: &[&str], input: &str) -> String {
    let mut command = Command::new(program);
    command.args(arguments);
    let ran = program::run(command, input.as_bytes());
    assert_eq!(ran.status, 0, "{program}: {}", ran.err);
    ran.out
}

#[test]
#[ignore = "needs SILT_DUCKDB"]
fn duckdb_reads_the_base_files() {
    let duckdb = required("SILT_DUCKDB");
    let (desk, folder) = (Desk::new(), tempfile::tempdir().unwrap());
    let db = folder.path().to_str().unwrap();
    let paths = desk.csv(
        db,
        "SET memtable_size = '256KB';
         CREATE TABLE t (id BIGINT PRIMARY KEY, a BOOLEAN, b TINYINT, c SMALLINT, d INTEGER, e REAL,
           f DOUBLE, g DECIMAL(9,2), h DECIMAL(30,4), i TEXT, j VARCHAR(9), k BYTEA, l DATE, m TIME,
           n TIMESTAMP, o TIMESTAMPTZ, p UUID, q JSON, r INTEGER[], s STRUCT(x INTEGER, y TEXT),
           u MAP(TEXT, INTEGER), v FLOAT[2]);
         INSERT INTO t SELECT x, x % 2 = 0, x % 100, x, -x, x + 0.5, x + 0.25, x * 0.01, x * 1e15, 'é' || x,
           'v', 'ab', DATE '2020-01-01' + x::INTEGER, '12:30:45.5', '2020-02-29 01:02:03.000004',
           '2020-01-01 00:00:00+02', gen_random_uuid(), '[1]', ARRAY[x, NULL], ROW(x, 'y'),
           MAP(ARRAY['k'], ARRAY[x]), ARRAY[0.5, 1.5] FROM generate_series(1, 20000) s(x);
         COMPACT;
         DELETE FROM t WHERE id % 7 = 0;
         INSERT INTO t (id) SELECT id FROM t WHERE id % 11 = 0;
         COMPACT;
         SELECT path FROM silt.layers WHERE kind = 'base';",
    );
    let files: Vec<_> = paths.lines().map(|path| format!("'{db}/{path}'")).collect();
    assert!(files.len() > 1);
    let query = |source: &str| {
        format!(
            "SELECT id, a, b, c, d, e, f, g, h, i, j, CASE WHEN k IS NOT NULL THEN lower(hex(k)) END,
               l, m, n, extract(epoch FROM o)::BIGINT,
               p, q, r[1], r[2], s.x, s.y, u['k'], v[2] FROM {source} ORDER BY id;"
        )
    };
    let source = format!("read_parquet([{}])", files.join(", "));
    let theirs = output(
        &duckdb,
        &["-list", "-noheader", "-separator", ",", "-nullvalue", ""],
        &query(&source),
    );
    let ours = desk.csv(db, &query("t"));
    assert_eq!((ours.lines().count(), theirs.lines().count()), (17_143, 17_143));
    ours.lines().zip(theirs.lines()).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert_eq!(
        output(&duckdb, &["-list"], &format!("FROM {source} LIMIT 1;"))
            .lines()
            .next()
            .unwrap()
            .split('|')
            .count(),
        22
    );
}

const CHINOOK_QUERIES: [&str; 9] = [
    "SELECT g.name, count(*), sum(l.unit_price * l.quantity) FROM invoice_line l
       JOIN track USING (track_id) JOIN genre g USING (genre_id) GROUP BY g.genre_id ORDER BY g.genre_id",
    "SELECT e.last_name, m.last_name, e.hire_date FROM employee e
       LEFT JOIN employee m ON m.employee_id = e.reports_to ORDER BY e.employee_id",
    "SELECT extract(year FROM invoice_date), count(DISTINCT customer_id), round(avg(total), 4)
       FROM invoice GROUP BY 1 ORDER BY 1",
    "SELECT a.artist_id, a.name, count(t.track_id), sum(t.bytes) FROM artist a LEFT JOIN album USING (artist_id)
       LEFT JOIN track t USING (album_id) GROUP BY a.artist_id ORDER BY a.artist_id",
    "SELECT track_id, name, composer FROM track t
       WHERE NOT EXISTS (SELECT 1 FROM invoice_line l WHERE l.track_id = t.track_id) ORDER BY track_id",
    "SELECT customer_id, c.last_name, sum(total), rank() OVER (PARTITION BY c.country ORDER BY sum(total) DESC)
       FROM customer c JOIN invoice USING (customer_id) GROUP BY customer_id, c.last_name, c.country ORDER BY 1",
    "SELECT p.playlist_id, m.name, count(*), max(t.milliseconds) FROM playlist p
       JOIN playlist_track USING (playlist_id) JOIN track t USING (track_id)
       JOIN media_type m USING (media_type_id) GROUP BY 1, m.media_type_id HAVING count(*) > 3
       ORDER BY 1, m.media_type_id",
    "WITH RECURSIVE chain(id, depth) AS (SELECT employee_id, 0 FROM employee WHERE reports_to IS NULL
       UNION ALL SELECT employee_id, depth + 1 FROM employee JOIN chain ON reports_to = id)
       SELECT * FROM chain ORDER BY id",
    "SELECT album_id, title, (SELECT max(milliseconds) FROM track t WHERE t.album_id = a.album_id)
       FROM album a WHERE title LIKE '%Live%' ORDER BY album_id",
];

#[test]
#[ignore = "needs SILT_CHINOOK and SILT_POSTGRES"]
fn chinook_refuses_orphans_and_answers_as_postgresql_does() {
    let (file, server) = (required("SILT_CHINOOK"), required("SILT_POSTGRES"));
    let script = std::fs::read_to_string(file).unwrap();
    let (_about_the_server, script) = script.split_once("\\c chinook;").unwrap();
    let desk = Desk::new();
    desk.csv("db", script);
    for (statement, constraint) in [
        ("INSERT INTO album VALUES (9999, 'x', 9999)", "album_artist_id_fkey"),
        ("DELETE FROM artist WHERE artist_id = 1", "album_artist_id_fkey"),
        ("UPDATE employee SET reports_to = 99 WHERE employee_id = 2", "employee_reports_to_fkey"),
    ] {
        assert_has(&desk.run(&["db", "-c", statement], "").err, &[constraint]);
    }
    let queries = CHINOOK_QUERIES.join(";\n") + ";";
    let session = format!(
        "BEGIN; CREATE SCHEMA chinook; SET search_path = chinook; {script} {queries} ROLLBACK;"
    );
    let theirs = output("psql", &[&server, "-Xqt", "--csv", "-v", "ON_ERROR_STOP=1"], &session);
    let ours = desk.csv("db", &queries);
    assert!(theirs.lines().count() > 1800);
    assert_eq!(ours.lines().count(), theirs.lines().count());
    ours.lines().zip(theirs.lines()).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
}
