//! Files that people import, through the shell.

use std::collections::HashSet;

use parquet::file::metadata::ParquetMetaDataReader;

use crate::library::required;
use crate::program::{Desk, assert_has};

const ORDERS: &str =
    "CREATE TABLE t (id INTEGER PRIMARY KEY, customer TEXT, ordered DATE, amount DECIMAL(10,2));";
const SHOW: &str = "SELECT id, customer, ordered, amount FROM t ORDER BY id;";
const THREE: &str =
    "1,Zoë Müller,2024-03-04,1234.50\n2,Tom Reed,2024-03-25,19.99\n3,Ana Peña,2024-11-02,-5.00\n";

/// What the output has, or else what the error has.
type Outcome = Result<&'static str, &'static [&'static str]>;

/// `SILT_IMPORT_CASES` names a folder that has these files. Each is read into a table, and alone.
#[test]
#[ignore = "needs SILT_IMPORT_CASES"]
fn the_given_files_have_their_stated_results() {
    let folder = required("SILT_IMPORT_CASES");
    let same = |outcome: Outcome| [outcome; 2];
    let plain =
        "bom-crlf utf16-tabs semicolons thousands title-rows blank-rows day-first header-order";
    let plain = plain.split(' ').map(|name| (format!("{name}.csv"), same(Ok(THREE))));
    let others: [(&str, [Outcome; 2]); 8] = [
        ("windows-1252.csv", same(Err(&["line 2", "ENCODING"]))),
        ("ambiguous-dates.csv", [Err(&["ordered", "DATEFORMAT"]), Ok(",03/04/2024,")]),
        ("unknown-column.csv", [Err(&["discount"]), Ok(THREE)]),
        ("leading-zeros.csv", same(Ok("\n2,01067,2024-03-25,19.99\n3,007,"))),
        ("quoted-newline.csv", same(Ok("1,\"Müller, Zoë\nc/o \"\"The Mill\"\"\",2024-03-04,"))),
        ("late-bad-value.csv", [Err(&["line 29", "amount", "12.5O"]), Ok(",12.5O\n")]),
        ("cut-short.csv", same(Err(&["line 4"]))),
        ("keys-vary.jsonl", same(Ok("2,Tom Reed,2024-03-25,19.99\n3,,2024-11-02,-5.00\n"))),
    ];
    for (name, outcomes) in plain.chain(others.map(|(name, both)| (name.to_owned(), both))) {
        for (create, outcome) in [ORDERS, ""].into_iter().zip(outcomes) {
            let (desk, import) = (Desk::new(), format!("{create}\n.import {folder}/{name} t\n"));
            let show =
                if name.starts_with("unknown") { "SELECT * FROM t ORDER BY id" } else { SHOW };
            match outcome {
                Ok(rows) => {
                    let ran = desk.csv_with_warnings("db", &format!("{import}{show}"));
                    assert_has(&ran.out, &[rows]);
                    let is_doubtful =
                        ["title", "ambiguous", "late"].iter().any(|n| name.starts_with(n));
                    assert_eq!(
                        ran.err.starts_with("warning: "),
                        is_doubtful,
                        "{name}: {}",
                        ran.err
                    );
                }
                Err(parts) => {
                    assert_has(&desk.run(&["db"], import).err, &[parts, &[&name]].concat());
                    assert_eq!(desk.run(&["db"], SHOW).out, "");
                }
            }
        }
    }
    let copy = |name: &str, option: &str| {
        Desk::new().csv("db", &format!("{ORDERS} COPY t FROM '{folder}/{name}' ({option}); {SHOW}"))
    };
    assert_eq!(copy("windows-1252.csv", "ENCODING 'windows-1252'"), THREE);
    let dates = copy("ambiguous-dates.csv", "DATEFORMAT '%m/%d/%Y'");
    assert_has(&dates, &["2024-03-04", "2024-03-05", "2024-11-02"]);
}

#[test]
fn a_failure_late_in_a_long_file_stores_nothing() {
    let desk = Desk::new();
    let rows: String = (1..=40_000).map(|id| format!("{id};x;01/02/2024;1.500\r\n")).collect();
    let top = format!("Orders\r\n\r\nID;customer;ordered;amount\r\n{rows}");
    desk.write("bad.csv", format!("{top}0;y;13/02/2024;0,5\r\n;z;;\r\n"));
    desk.write("good.csv", format!("{top}0;y;13/02/2024;0,5\r\n"));
    let ran =
        desk.run(&["db", "--set", "memtable_size=64KB"], format!("{ORDERS}\n.import bad.csv t"));
    assert_has(&ran.err, &["bad.csv, line 40005, column \"id\""]);
    let totals = "SELECT count(*), min(ordered), sum(amount) FROM";
    let script = format!("{totals} t;\n.import good.csv t\n{totals} t; {totals} 'good.csv';");
    let ran = desk.csv_with_warnings("db", &script);
    assert_eq!(ran.out, "0,,\n40001,2024-02-01,60000000.50\n40001,2024-02-01,60000000.5\n");
    assert_eq!(ran.err.matches("warning: good.csv, line 3: the table starts here").count(), 2);
}

#[test]
fn a_file_has_the_same_rows_whichever_columns_are_read() {
    let desk = Desk::new();
    desk.write("notes", "n,note\n1,a\n,\"\"\n");
    let script = "SELECT count(*) FROM './notes'; SELECT count(note) FROM './notes';
        .import notes notes\nSELECT count(*) FROM notes";
    assert_eq!(desk.csv(":memory:", script), "2\n2\n2\n");
}

#[test]
fn formulas_are_escaped_on_the_way_out_and_come_back_as_they_were() {
    let desk = Desk::new();
    let rows = "SELECT * FROM (VALUES ('=1+1', -5), ('''@f(x)', 2), ('+49 30 1', 3)) v(\"=a\", n)";
    let escaped = "'=a,n\n'=1+1,-5\n''@f(x),2\n+49 30 1,3\n";
    let printed = desk.run(&["--format", "csv", "-c", rows], "");
    assert_eq!(printed.out, escaped);
    assert_has(&printed.err, &["warning: 3 cells", "escape_formulas"]);
    assert_has(
        &desk.run(&["-c", &format!("COPY ({rows}) TO 'a.csv'")], "").err,
        &["a.csv: 3 cells"],
    );
    assert_eq!(desk.read("a.csv"), escaped);
    let back = "SELECT * FROM read_csv('a.csv', escape_formulas => true)";
    let back = desk.run(&["--format", "csv", "--set", "escape_formulas=false", "-c", back], "");
    assert_eq!(back.out, "=a,n\n=1+1,-5\n'@f(x),2\n+49 30 1,3\n");
    assert_has(&back.err, &["warning: a.csv: 3 cells", "lost"]);
}

#[test]
fn an_export_can_suit_a_spreadsheet_with_decimal_commas() {
    let desk = Desk::new();
    let script = "COPY (SELECT 1.5 AS n, 0.25::DOUBLE AS d, '2.5' AS t) TO 'a.csv'
        (BOM, DELIMITER ';', DECIMAL_SEPARATOR ',');
        COPY (SELECT 1.5 AS n) TO 'b.csv' (DECIMAL_SEPARATOR ',');
        SELECT a.n + a.d + b.n FROM 'a.csv' a, 'b.csv' b";
    assert_eq!(desk.csv(":memory:", script), "3.25\n");
    assert_eq!(desk.read("a.csv"), "\u{feff}n;d;t\n1,5;0,25;2.5\n");
}

#[test]
fn every_field_of_a_data_file_has_its_own_id() {
    let desk = Desk::new();
    let script = "CREATE TABLE t (id INT PRIMARY KEY, v FLOAT[2], w FLOAT[2][]);
        INSERT INTO t VALUES (1, ARRAY[1, 2], NULL), (2, NULL, NULL); COMPACT;
        DELETE FROM t WHERE id = 2; SET auto_compact = false; FLUSH;
        SELECT path FROM silt.layers WHERE kind = 'generation'";
    let path = desk.path("db").join(desk.csv("db", script).trim());
    let footer = ParquetMetaDataReader::new().parse_and_finish(&std::fs::File::open(path).unwrap());
    let schema = footer.unwrap().file_metadata().schema_descr_ptr();
    let ids = schema.columns().iter().map(|leaf| leaf.self_type().get_basic_info().id());
    assert_eq!(ids.collect::<HashSet<_>>().len(), 5);
}

#[test]
fn a_broken_constraint_names_the_file() {
    let desk = Desk::new();
    desk.write("in.csv", "a\n1\n-7\n");
    let ran = desk.run(&[], "CREATE TABLE t (a INT CHECK (a > 0));\n.import in.csv t\nTABLE t;");
    assert_has(&ran.err, &["in.csv", "t_a_check", "-7"]);
    assert_eq!(ran.out, "");
}

#[test]
fn rows_with_one_filled_cell_are_no_titles_unless_a_table_stands_below_them() {
    let desk = Desk::new();
    desk.write("gaps.csv", "k,\n2,\n3,x\n4,y\n");
    let script = "CREATE TABLE t (id INT, name TEXT); COPY t FROM 'gaps.csv' (HEADER); SELECT sum(id) FROM t;";
    assert_eq!(desk.csv(":memory:", script), "9\n");
    desk.write("names.csv", "name\nAnn\nBob\nSmith, John\nDoe, Jane\n");
    let ran = desk.run(&["--format", "csv", "-c", "SELECT count(*) FROM 'names.csv'"], "");
    assert!(ran.status == 1 || ran.out == "count\n4\n", "{ran:?}");
}

#[test]
fn exporting_a_row_of_nulls_warns() {
    let ran =
        Desk::new().run(&["db"], "COPY (SELECT NULL::INTEGER AS a, NULL::TEXT AS b) TO 'n.csv'");
    assert_has(&ran.err, &["n.csv", "nothing but nulls"]);
}

#[test]
fn rows_in_postgresqls_text_format_end_at_their_marker() {
    let desk = Desk::new();
    desk.write("ends.txt", "a\n\\.\n");
    desk.write("more.txt", "a\n\\.\nb\n");
    let copy = "CREATE TABLE t (s TEXT); COPY t FROM 'ends.txt' (FORMAT text);";
    assert_eq!(desk.csv("db", &format!("{copy}\n.headers off\nTABLE t")), "a\n");
    let ran = desk.run(&["db"], "COPY t FROM 'more.txt' (FORMAT text);");
    assert_has(&ran.err, &["after the end marker"]);
    let ran = desk.run(&["db"], "COPY t FROM 'ends.txt' (FORMAT text, DECIMAL_SEPARATOR ',');");
    assert_has(&ran.err.to_lowercase(), &["decimal_separator"]);
}
