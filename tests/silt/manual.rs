//! The manual's examples, run as they are printed. Those in Rust are doctests.

use std::path::Path;
use std::process::Command;

use crate::durability::server::Server;
use crate::library::required;
use crate::program::{Desk, assert_has, run};

const ORDERS: &str = "Id;Customer;Ordered;Amount\n1;Käthe Brandt;14.02.2024;2.500,75\n\
                      2;Noor Haddad;28.02.2024;19,90\n3;Käthe Brandt;05.03.2024;410,00\n";

/// The page's code blocks in `language`. There must be one at least.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    let found: Vec<_> = fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(String::from)
        .collect();
    assert!(!found.is_empty(), "{page} has no {language}");
    found
}

#[track_caller]
fn succeed(command: Command, input: &str) -> String {
    let ran = run(command, input.as_bytes());
    assert_eq!((ran.status, &*ran.err), (0, ""), "{input}");
    ran.out
}

/// Runs shell commands on `desk`, with `silt` on the path and `server` for its S3.
#[track_caller]
fn sh(desk: &Desk, server: &Server, script: &str) -> String {
    let (silt, mut shell) = (server.silt(), Command::new("sh"));
    let programs = Path::new(silt.get_program()).parent().unwrap().display();
    shell.arg("-e").current_dir(desk.path(""));
    shell.envs(silt.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
    succeed(shell, script)
}

#[test]
fn the_readmes_session_prints_what_it_shows() {
    let (desk, session) = (Desk::new(), blocks("README.md", "text").concat());
    desk.write("orders.csv", ORDERS);
    for step in session.split("silt> ").skip(1) {
        let (typed, shown) = step.split_once('\n').unwrap();
        let ran = desk.run(&["shop.db", "-c", typed], "");
        // Only a terminal gets the count of rows.
        let lines: Vec<_> = shown.lines().filter(|line| !line.ends_with(" rows")).collect();
        assert_has(&(ran.out + &ran.err), &lines);
    }
}

#[test]
fn each_function_gives_what_its_comment_says() {
    let script = blocks("docs/functions.md", "sql").concat();
    let printed = Desk::new().csv(":memory:", &script).replace('"', "");
    let said: Vec<_> = script.lines().map(|line| line.rsplit_once("-- ").unwrap().1).collect();
    assert_eq!(printed.lines().collect::<Vec<_>>(), said);
}

#[test]
fn each_example_of_the_reference_gives_its_result() {
    let connection = siltdb::blocking::Database::open(":memory:").unwrap().connect();
    connection.execute_batch(&blocks("docs/function-reference.md", "sql").concat()).unwrap();
    let lines = include_str!("../../docs/function-reference.md").lines();
    let examples: Vec<_> = lines.filter(|line| line.starts_with("| `")).collect();
    assert!(examples.len() > 100);
    for line in examples {
        let cells: Vec<_> = line.rsplit('`').collect();
        let rows = connection.query(&format!("SELECT {}", cells[3]), &[]).unwrap();
        let values: Vec<_> = rows.map(|row| row.unwrap().values()[0].to_string()).collect();
        assert_eq!(values.join("; "), cells[1], "{line}");
    }
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    let desk = Desk::new();
    desk.write("loans.csv", blocks("docs/tutorial.md", "csv").concat());
    let printed = desk.csv("library.db", &blocks("docs/tutorial.md", "sql").concat());
    let tables = blocks("docs/tutorial.md", "text").concat();
    let rows = tables
        .lines()
        .filter(|line| line.starts_with('│'))
        .map(|line| line.trim_matches('│').split('│').map(str::trim).collect::<Vec<_>>().join(","));
    assert_eq!(printed.lines().collect::<Vec<_>>(), rows.collect::<Vec<_>>());
}

#[test]
fn the_page_of_types_gives_what_its_comments_say() {
    let script = blocks("docs/types.md", "sql").concat();
    let said = script.lines().filter_map(|line| line.rsplit_once("-- "));
    let said: Vec<_> = said.flat_map(|(_, values)| values.split(", ")).collect();
    assert_eq!(Desk::new().csv(":memory:", &script).lines().collect::<Vec<_>>(), said);
}

#[test]
fn the_history_page_restores_its_rows() {
    let desk = Desk::new();
    let printed = desk.csv("db", &blocks("docs/history.md", "sql").concat());
    assert_has(
        &printed,
        &["4,upsert,3\n", "2,2025-03-09 00:00:00,300\n", "2,2025-03-09 00:00:00,350\n"],
    );
    assert_eq!(desk.csv("db", "SELECT * FROM account ORDER BY id"), "2,Omar,250\n3,Wen Li,75\n");
}

#[test]
fn the_history_page_shows_its_error() {
    let script = &blocks("docs/history.md", "sql")[0];
    let ran = Desk::new()
        .run(&["db", "-c", script, "-c", "SELECT * FROM account AT (VERSION => 99)"], "");
    assert_has(
        &ran.err,
        &[blocks("docs/history.md", "text")[0].trim().trim_start_matches("error: ")],
    );
}

#[test]
fn the_index_page_finds_its_notes() {
    let printed = Desk::new().csv("db", &blocks("docs/indexes.md", "sql").concat());
    let ids: Vec<_> = printed.lines().take(6).map(|line| &line[..1]).collect();
    assert_eq!(ids, ["1", "2", "1", "2", "1", "3"]);
    assert_has(&printed, &[blocks("docs/indexes.md", "text").last().unwrap().trim()]);
}

#[test]
fn the_file_examples_load_and_save() {
    let (desk, server) = (Desk::new(), Server::start());
    desk.write("orders.csv", ORDERS);
    desk.write("late.txt", "id;amount\n9;1,50\n");
    desk.write("dates.csv", "day\n01/02/2024\n");
    desk.write("page.sql", blocks("docs/import-export.md", "sql").concat());
    let script = "mkdir exports
        silt -c \"COPY (SELECT * FROM 'orders.csv') TO 'exports/a.csv.gz'\"
        silt -c \"COPY (SELECT * FROM 'orders.csv') TO 's3://bucket/2024/a.parquet'\"
        silt db --bail -f page.sql";
    assert_has(&sh(&desk, &server, script), &["2024-01-02"]);
    assert_eq!(desk.csv("db", "SELECT count(*) FROM orders"), "7\n");
    assert_eq!(desk.csv("db", "SELECT count(*) FROM 'large.parquet'"), "4\n");
}

#[test]
fn the_shell_examples_load_save_verify_and_back_up() {
    let (desk, server) = (Desk::new(), Server::start());
    desk.write("orders.csv", ORDERS);
    desk.write(
        "schema.sql",
        "CREATE TABLE orders (id INTEGER, customer TEXT, ordered DATE, amount DECIMAL(8,2))",
    );
    sh(&desk, &server, &blocks("docs/shell.md", "sh").concat());
    assert_has(&desk.read("orders.csv"), &["1,Käthe Brandt,2024-02-14,2500.75"]);
    assert_has(&sh(&desk, &server, &blocks("docs/durability.md", "sh").concat()), &["ok"]);
    let restored = "silt s3://bucket/monday --format csv -c 'SELECT sum(amount) FROM orders'";
    assert_eq!(sh(&desk, &server, restored), "sum\n2930.65\n");
}

#[test]
fn the_rebuilt_table_keeps_its_foreign_key() {
    let rows = "INSERT INTO author VALUES (1, 'Ada'); INSERT INTO book VALUES (1);
        DELETE FROM author; SELECT count(*) FROM book";
    assert_eq!(Desk::new().csv("db", &(blocks("docs/dumps.md", "sql").concat() + rows)), "0\n");
}

/// Needs `sqlite3`, and the PostgreSQL that `SILT_POSTGRES` names, where it makes and drops `shop`.
#[test]
#[ignore = "needs SILT_POSTGRES"]
fn the_dump_examples_load_and_save() {
    let postgres = required("SILT_POSTGRES");
    let (desk, server) = (Desk::new(), Server::start());
    desk.write("postgres", postgres);
    let prepare = r#"
        sqlite3 old.db "CREATE TABLE a (n INTEGER PRIMARY KEY); INSERT INTO a VALUES (1)"
        postgres="$(cat postgres)"
        pg_dump() { command pg_dump "$postgres dbname=$1"; }
        psql -Xq "$postgres" -c 'CREATE DATABASE shop'
        trap 'psql -Xq "$postgres" -c "DROP DATABASE shop"' EXIT
        psql -Xq "$postgres dbname=shop" -c 'CREATE TABLE b AS SELECT 2 AS n'
    "#;
    sh(&desk, &server, &(prepare.to_owned() + &blocks("docs/dumps.md", "sh").concat()));
    let restore = desk.read("backup.sql") + "SELECT * FROM a, b";
    assert_eq!(desk.csv("restored.db", &restore), "1,2\n");
}

#[test]
fn the_conformance_command_runs_a_folder() {
    let desk = Desk::new();
    desk.write("FOLDER/a.test", "onlyif postgresql\nquery I nosort\nSELECT 1\n----\n1\n");
    let printed =
        sh(&desk, &Server::start(), &format!("exec 2>&1\n{}", blocks("docs/sql.md", "sh")[0]));
    assert_has(&printed, &["1 passed"]);
}

#[cfg(feature = "distributed")]
#[test]
fn the_scaling_page_shards_and_spreads() {
    use crate::workers::{Worker, ran_with_token};

    if ran_with_token("manual::the_scaling_page_shards_and_spreads") {
        return;
    }
    let desk = Desk::new();
    let start = |line: &str| {
        let words = line.split_whitespace().skip(1).take_while(|word| *word != "&");
        // The printed ports may be taken.
        let words = words.map(|word| word.replace(":7001", ":0").replace(":7002", ":0"));
        Worker::spawn(desk.command(&[]).args(words))
    };
    let workers: Vec<_> = blocks("docs/scaling.md", "sh")[1]
        .lines()
        .filter(|line| line.starts_with("silt "))
        .map(start)
        .collect();
    let [first, second] = &workers[..] else { panic!("two workers") };
    let [sharding, spreading] = &blocks("docs/scaling.md", "sql")[..] else { panic!("two blocks") };
    let printed = desk.csv("shop.db", sharding);
    assert_has(&printed, &["shards=2"]);
    assert_has(
        &printed,
        &sharding.lines().filter_map(|line| line.strip_prefix("-- ")).collect::<Vec<_>>(),
    );
    sh(&desk, &Server::start(), &format!("{}wait $!", blocks("docs/scaling.md", "sh")[0]));
    let spreading = spreading
        .replace("127.0.0.1:7001", &first.address)
        .replace("127.0.0.1:7002", &second.address);
    assert_has(&desk.csv("shop.db", &spreading), &["sale,1800", "Stage 1 ── tasks=2"]);
}
