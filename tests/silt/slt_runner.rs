//! `silt slt` itself: what it counts, what it reports, and that it can fail.

use crate::program::{Desk, assert_has};

const ORIGINAL: &str = "\
onlyif other # not for us
halt

statement ok
CREATE TABLE t (a INTEGER, b TEXT)

statement ok
INSERT INTO t VALUES (10, 'x y'), (9, ''), (8, NULL)

query IRT rowsort label-1
SELECT a + 0.9, a, b FROM t WHERE a > 8
----
10
10.000
x y
9
9.000
(empty)

query I valuesort
SELECT a - 7 FROM t
----
3 values hashing to c0710d6b4f15dfa88f600b0e6b624077

skipif mine # too hard
statement ok
nonsense

onlyif mine
halt

statement ok
nonsense
";

const WRONG: &str = "\
# A comment that stays.
query IT
SELECT 1.5, 'a'
----
1 a

statement error
SELECT 1

statement ok
SELECT 2
";

#[test]
fn the_original_format_runs_with_its_conditions() {
    let desk = Desk::new();
    desk.write("suite/deep/a.test", ORIGINAL.replace('\n', "\r\n"));
    desk.write("suite/b.slt", ORIGINAL);
    let ran = desk.run(&["slt", "suite", "--label", "mine", "--jobs", "2", "--db", "dbs"], "");
    assert_has(&ran.out, &["8 passed, 0 failed, 4 skipped in 2 files"]);
    assert_eq!(ran.status, 0);
    assert_has(&desk.run(&["slt", "suite/b.slt"], "").out, &["4 passed, 2 failed, 0 skipped"]);
    let nothing = desk.run(&["slt", "suite", "--label", "other"], "");
    assert_eq!((nothing.status, &*nothing.err), (1, "error: no record was run\n"));
}

#[test]
fn each_failure_has_its_line_and_can_be_overridden() {
    let desk = Desk::new();
    desk.write("w.slt", WRONG);
    let ran = desk.run(&["slt", "w.slt", "--junit", "report.xml"], "");
    assert_eq!(ran.status, 1);
    assert_has(&ran.out, &["w.slt:2: ", "-   1 a\n+   1.5 a", "w.slt:7: ", "1 passed, 2 failed"]);
    assert_has(&desk.read("report.xml"), &["failures=\"1\"", "w.slt:7"]);
    assert_eq!(desk.run(&["slt", "w.slt", "--override"], "").status, 0);
    assert_eq!(desk.read("w.slt"), WRONG.replace("1 a", "1.5 a").replace("error", "ok"));
    assert_eq!(desk.run(&["slt", "w.slt"], "").status, 0);
}

#[test]
fn modes_flush_or_reopen_and_skip_what_would_notice() {
    let desk = Desk::new();
    let writes = "statement ok\nCREATE TABLE t (a INT)\n\nstatement ok\nBEGIN\n\n\
                  statement ok\nINSERT INTO t VALUES (1)\n\nstatement ok\nCOMMIT\n\n";
    desk.write("writes.slt", writes);
    desk.write("layers.slt", "statement ok\nSELECT * FROM silt.layers\n");
    desk.write("set.slt", "statement ok\nSET short_path = false\n");
    for (mode, skipped) in [("flush", "skip layers.slt"), ("reopen", "skip set.slt")] {
        let ran = desk.run(&["slt", "writes.slt", "layers.slt", "set.slt", "--mode", mode], "");
        assert_has(&ran.out, &[skipped, "5 passed, 0 failed, 1 skipped"]);
    }
    desk.run(&["slt", "writes.slt", "--mode", "flush", "--db", "db"], "");
    assert_eq!(desk.csv("db", "SELECT kind FROM silt.layers WHERE rows > 0"), "generation\n");
}

/// No statement is meant to cause an internal error, so this one's error quotes the words of one.
#[test]
fn an_internal_error_is_no_expected_error() {
    let desk = Desk::new();
    let sql = "SELECT 'internal error: oops'::INTEGER";
    let records = format!("statement error\n{sql}\n\nquery error oops\n{sql}\n");
    desk.write("bug.slt", &records);
    for options in [&["slt", "bug.slt"][..], &["slt", "bug.slt", "--override"]] {
        let ran = desk.run(options, "");
        assert_eq!(ran.status, 1);
        assert_has(&ran.out, &["bug.slt:1: a bug", "bug.slt:4: a bug", "0 passed, 2 failed"]);
    }
    assert_eq!(desk.read("bug.slt"), records);
}
