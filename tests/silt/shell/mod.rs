//! The shell as scripts use it.

mod dumps;
mod file_cases;
mod imports;
mod objects;
mod schemas;
mod stopping;

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::program::{Desk, assert_has};

const ODD_ROWS: &str =
    "SELECT * FROM (VALUES (1, 'a,\"b\"'), (20, ''), (3, NULL), (4, 'x|\ny')) v(n, t)";

#[test]
fn semicolons_end_statements_only_in_code() {
    let script = "\u{feff}SELECT 'a;
.print b'; SELECT 1 AS \"c;\" -- d;
;;/* e; /* f; */ g; */ SELECT $x$h;$$;$x$, E'i\\';', 'j'';';
-- a comment before a command
.print k;
SELECT 2
.5";
    let ran = Desk::new().run(&["--format", "csv", "-c", ".headers off", "-f", "-"], script);
    assert_eq!(ran.out, "\"a;\n.print b\"\n1\nh;$$;,i';,j';\nk;\n");
    assert_has(&ran.err, &["error: ", "standard input, line 7"]);
}

#[test]
fn a_faulty_trigger_is_refused_whole() {
    let script = ".bail off
        CREATE TABLE t (a INT); BEGIN; INSERT INTO t VALUES (1);
        CREATE TRIGGER wipe AFTER INSERT ON t BEGIN SELECT CASE WHEN old.a THEN 1 END; DELETE FROM t; END;
        SELECT count(*) AS n FROM t; ROLLBACK; SELECT count(*) AS n FROM t;";
    let ran = Desk::new().run(&["--format", "jsonl"], script);
    assert_eq!(ran.out, "{\"n\":1}\n{\"n\":0}\n");
    assert_eq!(ran.err.matches("error: ").count(), 1);
    assert_has(&ran.err, &["wipe"]);
}

#[test]
fn every_format_keeps_awkward_text_intact() {
    let print = |format| Desk::new().run(&["--format", format, "-c", ODD_ROWS], "").out;
    assert_eq!(print("csv"), "n,t\n1,\"a,\"\"b\"\"\"\n20,\"\"\n3,\n4,\"x|\ny\"\n");
    assert_eq!(print("tsv"), "n\tt\n1\t\"a,\"\"b\"\"\"\n20\t\"\"\n3\t\n4\t\"x|\ny\"\n");
    let rows = serde_json::json!([
        {"n": 1, "t": "a,\"b\""}, {"n": 20, "t": ""}, {"n": 3, "t": null}, {"n": 4, "t": "x|\ny"}
    ]);
    assert_eq!(print("json").parse::<serde_json::Value>().unwrap(), rows);
    let lines: Vec<serde_json::Value> =
        print("jsonl").lines().map(|l| l.parse().unwrap()).collect();
    assert_eq!(serde_json::Value::from(lines), rows);
    assert_has(&print("markdown"), &["| n | t |\n| ---: | --- |\n", "| 4 | x\\|<br>y |\n"]);
    assert_has(&print("line"), &["n = 3\nt = NULL\n\nn = 4\nt = x|\\ny\n"]);
    assert_has(&print("table"), &["│ a,\"b\" │\n", "  20 │       │\n", "│ y     │\n", "4 rows\n"]);
}

#[test]
fn a_table_lines_up_wide_characters_and_shows_control_characters() {
    let ran =
        Desk::new().run(&["-c", "VALUES ('日本語'), ('a\x1b')", "-c", "SELECT 1 WHERE false"], "");
    assert_has(&ran.out, &["│ 日本語  │\n", "│ a\\u001b │\n"]);
    assert!(ran.out.ends_with("2 rows\n"), "{}", ran.out);
}

#[test]
fn a_script_goes_on_after_an_error_unless_it_bails() {
    let desk = Desk::new();
    desk.write("s.sql", b".print one\nSELECT 1,\n  2 +* 3;\nSELECT '\xe9';\n.tabels\n.print two\n");
    let ran = desk.run(&["-c", ".print zero", "-f", "s.sql", "-c", ".print three"], "");
    assert_eq!((ran.status, &*ran.out), (1, "zero\none\ntwo\nthree\n"));
    let caret = "s.sql, line 3\n    2 +* 3\n       ^\n";
    assert_has(&ran.err, &[caret, "line 4 is not valid UTF-8", "did you mean .tables?"]);
    for bail in [["--bail", "-c", ""], ["-c", ".bail on", "-c "]] {
        let ran = desk.run(&[&bail[..], &["-c", ".read s.sql", "-c", ".print three"]].concat(), "");
        assert_eq!((ran.status, &*ran.out), (1, "one\n"));
    }
}

#[test]
fn the_exit_status_tells_a_wrong_call_from_a_failure() {
    let desk = Desk::new();
    desk.write("papers/letter.txt", "Dear");
    desk.write("loop.sql", ".read loop.sql");
    assert_eq!(desk.run(&["-c", ".quit", "-c", "nonsense"], "").status, 0);
    for wrong in [&["--format", "xml"][..], &["--set", "threads"], &["a", "-c"], &["slt"]] {
        assert_eq!(desk.run(wrong, "").status, 2, "{wrong:?}");
    }
    for failing in [&["papers"][..], &["-f", "none.sql"], &["--set", "a=1"], &["-f", "loop.sql"]] {
        let ran = desk.run(failing, "");
        assert!(ran.status == 1 && ran.err.starts_with("error: "), "{failing:?}: {ran:?}");
    }
    desk.csv("db", "CREATE TABLE t (a INT)");
    assert_eq!(desk.run(&["db", "--read-only"], "INSERT INTO t VALUES (1)").status, 1);
}

#[test]
fn results_arrive_before_the_next_statement_and_a_closed_pipe_is_quiet() {
    let desk = Desk::new();
    let mut command = desk.command(&["--format", "jsonl"]);
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let (mut input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let mut lines = BufReader::new(output).lines();
    writeln!(input, "SELECT 1 AS a;").unwrap();
    assert_eq!(lines.next().unwrap().unwrap(), "{\"a\":1}");
    writeln!(input, "SELECT * FROM generate_series(1, 100000000000) g(a);").unwrap();
    assert!(lines.next().unwrap().unwrap().starts_with("{\"a\":"));
    drop(lines);
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn dot_commands_describe_the_database() {
    let desk = Desk::new();
    desk.csv(
        "db",
        "CREATE TABLE Pets (id INT PRIMARY KEY, name TEXT); CREATE INDEX by_name ON pets (name);
         CREATE VIEW named AS SELECT name FROM pets;
         INSERT INTO pets VALUES (1, 'a'), (2, 'b'), (3, 'c'); COMPACT;
         INSERT INTO pets VALUES (1, 'd'); FLUSH; INSERT INTO pets VALUES (4, 'e');",
    );
    assert_eq!(
        desk.csv("db", ".tables\n.tables p%\n.indexes pets"),
        "named\nPets\nPets\nby_name\n"
    );
    let schema = desk.csv("db", ".schema pets");
    assert!(schema.contains("CREATE INDEX") && !schema.contains("CREATE VIEW"), "{schema}");
    let layers = desk.csv("db", ".layers");
    let kinds: Vec<_> = layers.lines().filter_map(|line| line.split_whitespace().next()).collect();
    assert_eq!(kinds, ["Pets", "memtable", "generation", "base"]);
    assert_has(layers.lines().last().unwrap(), &["3 rows", "1 dead", "█░"]);
}

#[test]
fn dot_commands_steer_the_session() {
    let desk = Desk::new();
    let script = ".open db\nCREATE TABLE t AS SELECT 1 AS a, NULL AS b;\n.nullvalue '?'
        .output \"my rows.txt\"\nSELECT * FROM t;\n.output\n.timer on\n.mode line\nSELECT a FROM t;";
    assert!(desk.csv(":memory:", script).starts_with("a = 1\nTime: "));
    assert_eq!(desk.read("my rows.txt"), "1,?\n");
    assert_eq!(desk.csv("db", ".tables"), "t\n");
}

#[test]
fn import_fills_a_table_or_makes_one() {
    let desk = Desk::new();
    desk.write("it's.csv", "b;a\n1,5;007\n");
    let script = "CREATE TABLE t (a INT, b DOUBLE);\n.import it's.csv T\n.import it's.csv 'x\"; y'
        SELECT * FROM t; SELECT * FROM \"x\"\"; y\";";
    assert_eq!(desk.csv(":memory:", script), "7,1.5\n1.5,007\n");
    desk.write("other", "x,y\n1,2\n");
    let script = "CREATE TABLE t (a INT, b INT);\n.import --csv --skip 1 other t\nTABLE t";
    assert_eq!(desk.csv(":memory:", script), "1,2\n");
}

#[test]
fn copy_streams_through_the_shell() {
    let desk = Desk::new();
    let script = "CREATE TABLE t (a INT, b TEXT);\nCOPY t FROM stdin;\n1\tx;\\ty\n2\t\\N\n\\.
        COPY (SELECT * FROM t ORDER BY a) TO stdout;";
    assert_eq!(desk.csv("db", script), "1\tx;\\ty\n2\t\\N\n");
    assert_eq!(desk.run(&["db", "-c", "COPY t FROM stdin (FORMAT csv)"], "b,a\nz,3\n").status, 0);
    assert_eq!(desk.run(&["db"], "COPY t FROM stdin;\n4\tcut sh").status, 1);
    assert_eq!(desk.run(&["db"], "COPY missing FROM stdin;\nDROP TABLE t;\n\\.\n").status, 1);
    assert_eq!(desk.csv("db", "SELECT sum(a) FROM t"), "6\n");
}

#[test]
fn an_export_to_standard_output_may_be_binary() {
    let desk = Desk::new();
    desk.csv(":memory:", ".output out.parquet\nCOPY (SELECT 7 AS a) TO stdout (FORMAT parquet);");
    assert_eq!(desk.csv(":memory:", "SELECT a FROM 'out.parquet'"), "7\n");
}

#[test]
fn a_failed_export_leaves_no_file() {
    let desk = Desk::new();
    desk.write("old.csv", "kept");
    for name in ["old.csv", "new.parquet"] {
        let sql = format!(
            "COPY (SELECT 1 / (a - 30000) FROM generate_series(1, 40000) g(a)) TO '{name}'"
        );
        assert_has(&desk.run(&["-c", &sql], "").err, &["division by zero"]);
    }
    assert_eq!((desk.files(), desk.read("old.csv")), (vec!["old.csv".to_owned()], "kept".into()));
}

#[test]
fn results_are_whole_and_come_before_the_error_that_follows_them() {
    let desk = Desk::new();
    let file = std::fs::File::create(desk.path("both")).unwrap();
    let mut command = desk.command(&["-c", ".help", "-c", "SELECT repeat('x', 5000); SELEC"]);
    command.stdout(file.try_clone().unwrap()).stderr(file).status().unwrap();
    let both = desk.read("both");
    assert_has(both.split_once("error: ").unwrap().0, &[".nullvalue", &"x".repeat(5000)]);
}

#[test]
fn import_takes_an_encoding_and_a_date_format_must_fit_the_whole_date() {
    let desk = Desk::new();
    desk.write("de.csv", b"Name;Tag\nM\xfcller;01.03.2024\n");
    let twice = ".import --encoding windows-1252 de.csv t\n".repeat(2);
    assert_eq!(desk.csv("db", &(twice + "SELECT * FROM t")), "Müller,2024-03-01\n".repeat(2));
    let copy = "COPY t FROM 'de.csv' (ENCODING 'windows-1252', DATEFORMAT '%d.%m.%y')";
    assert_has(&desk.run(&["db", "-c", copy], "").err, &["01.03.2024", "%d.%m.%y"]);
}

#[test]
fn a_missing_folder_is_created_only_by_a_statement_that_needs_it() {
    let desk = Desk::new();
    let ran = desk.run(&["shpo.db", "SELECT 1", ".tables", "SELECT * FROM orders"], "");
    assert_has(&ran.err, &["\"orders\" not found", "there is no database at shpo.db yet"]);
    assert_eq!((ran.status, desk.files()), (1, Vec::new()));

    assert_eq!(desk.run(&["shop.db", "SELECT 1", "SELECT 7 AS n INTO orders"], "").status, 0);
    assert_eq!(desk.csv("shop.db", "FROM orders; exit; SELECT 2"), "7\n");
}
