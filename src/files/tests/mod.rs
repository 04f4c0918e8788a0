//! The import rules, each on a small file and where it matters on a long one.

mod doubts;
mod parquet;
mod workbooks;

use std::io::Write;

use arrow::array::ArrayRef;
use proptest::prelude::*;
use tempfile::TempDir;

use super::*;
use crate::value::{Field, Type, Value, array};

const MONEY: Type = Type::Decimal { precision: 10, scale: 2 };
const PARCELS: [&str; 2] = ["1|Käthe|2023-02-01|2500.75", "2|Noor|2023-02-28|-3.10"];

fn parcels() -> Vec<Field> {
    let columns = [("no", Type::Integer), ("to", Type::Text), ("sent", Type::Date), ("fee", MONEY)];
    columns.into_iter().map(|(name, ty)| Field::new(name, ty)).collect()
}

fn options(pairs: &[(&str, &str)]) -> Options {
    let pairs: Vec<_> = pairs.iter().map(|(k, v)| (k.to_string(), Some(v.to_string()))).collect();
    Options::parse(&pairs).unwrap()
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

fn lines(columns: &[ArrayRef], fields: &[&Field]) -> Vec<String> {
    let line = |row| {
        let cells = columns.iter().zip(fields).map(|(c, f)| array::value_at(c, row, &f.ty));
        cells.map(|value| value.to_string()).collect::<Vec<_>>().join("|")
    };
    (0..columns[0].len()).map(line).collect()
}

fn copy_path(path: &str, given: &[(&str, &str)], table: &[Field]) -> Result<Vec<String>> {
    let import = read_into(path, &options(given), table)?;
    let fields: Vec<_> = import.columns.iter().map(|i| &table[*i]).collect();
    let batches = import.batches.map(|batch| Ok(lines(&batch?, &fields)));
    Ok(batches.collect::<Result<Vec<_>>>()?.concat())
}

fn copy(content: impl AsRef<[u8]>, given: &[(&str, &str)]) -> Result<Vec<String>> {
    copy_path(&Folder::new().put("in.csv", content), given, &parcels())
}

/// The columns with their types, then the rows.
fn infer_path(path: &str) -> Result<Vec<String>> {
    infer_with(path, &Options::default())
}

fn infer_with(path: &str, options: &Options) -> Result<Vec<String>> {
    let table = FileTable::open(path, options)?;
    let fields: Vec<_> = table.fields().iter().collect();
    let columns: Vec<_> = fields.iter().map(|f| format!("{} {}", f.name, f.ty)).collect();
    let mut result = vec![columns.join("|")];
    let schema = arrow::datatypes::Schema::new(Vec::from_iter(fields.iter().map(|f| f.to_arrow())));
    for batch in table.read(&(0..fields.len()).collect::<Vec<_>>(), schema.into()) {
        result.extend(lines(batch?.columns(), &fields));
    }
    Ok(result)
}

/// What inference gives, and its warnings as one text.
fn warned(path: &str, given: &[(&str, &str)]) -> (Vec<String>, String) {
    let mut options = options(given);
    let rows = infer_with(path, &options).unwrap();
    (rows, options.warnings.take().join("\n"))
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} not all in: {message}");
}

fn infer(name: &str, content: &str) -> Vec<String> {
    infer_path(&Folder::new().put(name, content)).unwrap()
}

#[track_caller]
fn assert_refused(result: Result<Vec<String>>, parts: &[&str]) {
    assert_says(&result.unwrap_err().to_string(), parts);
}

#[test]
fn every_mix_of_forms_gives_the_same_rows() {
    let dates =
        [["2023-02-01", "2023-02-28"], ["1.2.2023", "28.2.2023"], ["2/1/2023", "2/28/2023"]];
    let fees = [["2500.75", "-3.1"], ["2,500.75", "-3.10"], ["2.500,75", "-3,10"]];
    for mix in 0..4 * 3 * 3 * 3 * 2 {
        let delimiter = [",", ";", "\t", "|"][mix % 4];
        let line_end = ["\n", "\r\n", "\r"][mix / 4 % 3];
        let (sent, fee) = (dates[mix / 12 % 3], fees[mix / 36 % 3]);
        let titles = [["Parcels; all of them", "", "", ""], ["", "", "", ""]];
        let rows = [
            ["no", " To", "SENT", "fee"],
            ["1", "Käthe", sent[0], fee[0]],
            [" ", "", "", ""],
            ["2", "Noor", sent[1], fee[1]],
        ];
        let quote = |c: &str| if c.contains(delimiter) { format!("\"{c}\"") } else { c.into() };
        let rows = titles.iter().take(mix / 108 * 2).chain(&rows);
        let text: String = rows.map(|row| row.map(quote).join(delimiter) + line_end).collect();
        assert_eq!(copy(&text, &[]).unwrap(), PARCELS, "{text}");
        let inferred = infer("in.csv", &text);
        assert_eq!(inferred[0], "no BIGINT|To TEXT|SENT DATE|fee DECIMAL(18,2)", "{text}");
        assert_eq!(inferred[1..], PARCELS, "{text}");
    }
}

#[test]
fn of_two_delimiters_that_fit_the_one_that_leaves_tidy_cells_wins() {
    for (text, first_row) in [
        ("1,5;2\n3,5;4\n", "1.5|2"),
        ("Ann;1,5\nBob;2,5\n", "Ann|1.5"),
        ("1,a;b\n2,c;d\n", "1|a;b"),
        ("Lee, Ann\t5\nKim, Bo\t6\n", "Lee, Ann|5"),
    ] {
        assert_eq!(infer("in.csv", text)[1], first_row, "{text}");
    }
}

#[test]
fn encodings_are_marked_or_named_and_never_guessed() {
    let text = "\u{feff}no,to,sent,fee\n1,Käthe,2023-02-01,2500.75\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(copy(text, &[]).unwrap(), PARCELS[..1]);
    assert_eq!(copy(&utf16, &[]).unwrap(), PARCELS[..1]);
    assert_refused(copy(&utf16[..utf16.len() - 1], &[]), &["line 2", "UTF-16"]);
    let latin = b"no,to,sent,fee\n1,K\xe4the,2023-02-01,2500.75\n";
    assert_refused(copy(latin, &[]), &["in.csv, line 2", "ENCODING"]);
    assert_eq!(copy(latin, &[("encoding", "latin1")]).unwrap(), PARCELS[..1]);
}

#[test]
fn the_last_row_of_a_long_file_settles_the_first() {
    let open = "no,to,sent,fee\n".to_owned() + &"1,\"a\r\nb\",01/02/2023,1.500\n".repeat(60_000);
    let rows = copy(format!("{open}2,c,28/02/2023,\"0,5\""), &[]).unwrap();
    assert_eq!((rows.len(), &*rows[0]), (60_001, "1|a\r\nb|2023-02-01|1500.00"));
    assert_eq!(copy(format!("{open}2,c,2/28/2023,1"), &[]).unwrap()[0], "1|a\r\nb|2023-01-02|1.50");
    assert_refused(copy(&open, &[]), &["line 2,", "sent", "01/02/2023", "DATEFORMAT"]);
    let both = format!("{open}2,c,28/02/2023,1\n3,d,02/28/2023,1");
    assert_refused(copy(&both, &[]), &["line 120003", "02/28/2023", "line 120002"]);
    assert!(infer("in.csv", &both)[0].contains("sent TEXT"));
    let bad = format!("{open}2,c,28/02/2023,1O");
    assert_refused(copy(&bad, &[]), &["line 120002", "fee", "1O"]);
    assert_eq!(infer("in.csv", &bad)[1], "1|a\r\nb|2023-02-01|1.500");
}

#[test]
fn an_open_decimal_mark_is_asked_for() {
    assert_refused(copy("no;fee\n1;1.500", &[]), &["line 2", "fee", "1.500", "DECIMAL_SEPARATOR"]);
    assert_refused(copy("no,fee\n1,\"1,500\"", &[]), &["DECIMAL_SEPARATOR"]);
    assert_refused(copy("no;fee\n1;2.5\n2;2,5", &[]), &["line 3", "2,5", "line 2"]);
    assert_eq!(copy("no;fee\n1;1.500", &[("decimal_separator", ",")]).unwrap(), ["1|1500.00"]);
    assert_eq!(infer("in.csv", "no;fee\n1;1.500"), ["no BIGINT|fee TEXT", "1|1.500"]);
}

#[test]
fn rows_that_do_not_fit_are_refused() {
    assert_refused(copy("no,to\n1,a\n2", &[]), &["line 3", "cut short"]);
    assert_refused(copy("no,to\n1,a,b\n", &[]), &["line 2", "found 3"]);
    assert_refused(copy("no,to\n1,\"a\n2,b\n", &[]), &["line 2", "never closed"]);
    assert_refused(copy("\"no,to\n1,a\n", &[]), &["line 1", "never closed"]);
    assert_refused(copy("no,to\n1,\"a\"b\n", &[]), &["line 2", "closing quote"]);
    assert_refused(copy("no,fees\n1,2\n", &[]), &["line 1", "fees", "did you mean \"fee\""]);
    assert_refused(copy("no,NO\n1,2\n", &[]), &["twice"]);
    assert_refused(copy("no,to,\n1,a,\n2,b,c\n", &[]), &["line 3", "cell 3"]);
    assert_refused(copy("no,to\n1.5,a\n", &[]), &["line 2", "no", "1.5"]);
    assert_refused(copy("no,sent\n1,1/2/23\n", &[]), &["1/2/23", "DATEFORMAT"]);
}

#[test]
fn commas_in_titles_and_in_quotes_do_not_make_the_delimiter() {
    let quoted = "no\tto\n".to_owned() + &"1\t\"a, b\nc, d\"\n".repeat(3);
    assert_eq!(infer("in.csv", &quoted)[..2], ["no BIGINT|to TEXT", "1|a, b\nc, d"]);
    let titled = "All, so far\t\nParcels\t\nno\tto\n1\ta,b\n2\ta,b\n";
    assert_eq!(infer("in.csv", titled)[..2], ["no BIGINT|to TEXT", "1|a,b"]);
}

#[test]
fn spaces_after_every_delimiter_are_layout() {
    let padded = "no, to, fee\n1, Käthe,  2.5\n2, \"N, r\", \n";
    assert_eq!(copy(padded, &[]).unwrap(), ["1|Käthe|2.50", "2|N, r|NULL"]);
    assert_eq!(copy("no,to\n1, a\n", &[]).unwrap(), ["1| a"]);
    assert_eq!(copy("no, to\n1, a\n2,b\n", &[]).unwrap(), ["1| a", "2|b"]);
}

#[test]
fn an_error_names_the_option_that_helps() {
    assert_refused(copy("no,fee\n1,n/a\n", &[]), &["line 2", "NULL 'n/a'"]);
    assert_refused(copy("a,b,c,d\n", &[]), &["line 1", "HEADER"]);
    assert_refused(copy("{\"fee\": NaN}", &[("format", "json")]), &["line 1", "NaN"]);
}

#[test]
fn a_dump_is_not_rounded_to_fit_a_numeric_with_no_size() {
    let table = [Field::new("n", Type::Decimal { precision: 38, scale: 10 })];
    let load = |text| copy_path(&Folder::new().put("in.copy", text), &[], &table);
    assert_eq!(load("0.500000000000000\n").unwrap(), ["0.5000000000"]);
    assert_refused(load("0.33333333333\n"), &["line 1", "0.33333333333", "10 places"]);
}

#[test]
fn without_names_cells_go_by_position() {
    let rows = "7,,,\n1,Käthe,2023-02-01,2500.75\n";
    assert_eq!(copy(rows, &[]).unwrap(), ["7|NULL|NULL|NULL", PARCELS[0]]);
    let foreign = "a,b,c,d\n1,Käthe,2023-02-01,2500.75\n";
    assert_eq!(copy(foreign, &[("header", "true")]).unwrap(), PARCELS[..1]);
    assert_refused(copy(foreign, &[]), &["line 1"]);
    assert_eq!(infer("in.csv", "1,a\n2,b")[..2], ["column1 BIGINT|column2 TEXT", "1|a"]);
    assert_eq!(infer("in.csv", "note\nsoon\nlate; again")[1..], ["soon", "late; again"]);
}

#[test]
fn inference_loses_nothing() {
    for (cells, ty) in [
        ("5\n007", "TEXT"),
        ("+4930123", "TEXT"),
        ("192.168.100.200", "TEXT"),
        ("12e4567", "TEXT"),
        ("1\n123456789012345678901234567890", "DECIMAL(38,0)"),
        ("0.1234567890123456789\n5", "DECIMAL(38,19)"),
        ("1e3\nNaN", "DOUBLE"),
        ("1e3\n2.5", "DOUBLE"),
        ("1e+3\n2", "DOUBLE"),
        ("1E3\n10E2", "TEXT"),
        ("1e3\n9007199254740993", "TEXT"),
        ("TRUE\nfalse", "BOOLEAN"),
        ("2023-02-01\n2023-02-01 10:30:00.5", "TIMESTAMP"),
        ("2023-02-01T10:30:00+05:30", "TIMESTAMPTZ"),
        ("2023-02-01T10:30:00Z\n2023-02-01T10:30:00", "TEXT"),
        ("2023-02-01 10:30:00.123456789", "TEXT"),
        ("2023-02-30", "TEXT"),
        ("1 Feb 2023", "DATE"),
        ("10:30:00", "TIME"),
    ] {
        assert_eq!(infer("in.csv", &format!("v\n{cells}"))[0], format!("v {ty}"), "{cells}");
    }
}

#[test]
fn a_delimiter_may_end_every_row_or_only_the_header() {
    for text in ["no,to\n1,a,\n2,b,\n", "no,to,\n1,a\n2,b\n", "no;to;\n1;a;\n2;b;\n"] {
        assert_eq!(copy(text, &[]).unwrap(), ["1|a", "2|b"], "{text}");
        assert_eq!(infer("in.csv", text), ["no BIGINT|to TEXT", "1|a", "2|b"], "{text}");
    }
    assert_refused(copy("no,to,fee\n1,a,2\n2,Lee, Ann,\n", &[]), &["line 3", "found 4"]);
}

#[test]
fn a_number_column_takes_one_currency_sign() {
    let dollars = "no,fee\n1,$12.50\n2,\"$1,199\"\n3,-$4\n4,$-5\n5,0\n";
    assert_eq!(
        copy(dollars, &[]).unwrap(),
        ["1|12.50", "2|1199.00", "3|-4.00", "4|-5.00", "5|0.00"]
    );
    assert_eq!(copy("no;fee\n1;1.234 €\n2;-0,5€\n", &[]).unwrap(), ["1|1234.00", "2|-0.50"]);
    assert_refused(copy("no,fee\n1,1.234 €\n", &[]), &["DECIMAL_SEPARATOR"]);
    assert_refused(copy("no,fee\n1,$1\n2,€2\n", &[]), &["line 3", "€2", "in $"]);
    assert_refused(copy("no,fee\n1,-$-1\n", &[]), &["line 2"]);
}

#[test]
fn in_one_column_an_empty_line_is_a_null() {
    assert_eq!(infer("in.csv", "\nno\n\n4\n\n"), ["no BIGINT", "NULL", "4", "NULL"]);
    let (folder, table) = (Folder::new(), &parcels()[..1]);
    let load =
        |text| copy_path(&folder.put("in.csv", text), &[("header", "false")], table).unwrap();
    assert_eq!(load("\n4\n"), ["NULL", "4"]);
    assert_eq!(load("\n\n"), ["NULL", "NULL"]);
}

#[test]
fn extra_columns_are_left_out_on_request() {
    let ignoring = [("ignore_extra_columns", "true")];
    assert_refused(copy("no,tax\n1,2\n", &[]), &["tax", "IGNORE_EXTRA_COLUMNS"]);
    assert_eq!(copy("tax,no,\n2,1,x\n", &ignoring).unwrap(), ["1"]);
    let json = |text| copy(text, &[ignoring[0], ("format", "json")]);
    assert_eq!(json("{\"tax\": 2, \"no\": 1}\n{\"vat\": 3}").unwrap(), ["1", "NULL"]);
    assert_refused(json("{\"tax\": 2}"), &["no key names a column"]);
}

#[test]
fn keys_that_differ_in_case_are_two_columns_only_if_one_object_has_both() {
    assert_eq!(infer("in.json", "{\"t\": 1}{\"T\": 2}"), ["t BIGINT", "1", "2"]);
    let both = infer("in.json", "{\"t\": 1}{\"T\": 2}{\"T\": 3, \"t\": 4}");
    assert_eq!(both, ["t BIGINT|T_2 BIGINT", "1|NULL", "NULL|2", "4|3"]);
    assert_refused(copy("{\"no\": 1, \"NO\": 2}", &[("format", "json")]), &["twice"]);
}

#[test]
fn folders_named_key_and_value_give_columns() {
    let folder = Folder::new();
    for (name, no) in [("fee=2/to=a%2Fb+c", 1), ("fee=10/to=__HIVE_DEFAULT_PARTITION__", 2)] {
        std::fs::create_dir_all(folder.path(name)).unwrap();
        folder.put(&format!("{name}/part.csv"), format!("no\n{no}\n"));
    }
    let (all, one) = (folder.path("*/*/*.csv"), folder.path("fee=2/*/*.csv"));
    assert_eq!(
        infer_path(&all).unwrap(),
        ["no BIGINT|fee BIGINT|to TEXT", "2|10|NULL", "1|2|a/b+c"]
    );
    assert_eq!(infer_path(&one).unwrap()[0], "no BIGINT|to TEXT");
    assert_eq!(copy_path(&one, &[], &parcels()).unwrap(), ["1|a/b+c|2.00"]);
    assert_eq!(copy_path(&all, &[], &parcels()[..1]).unwrap(), ["2", "1"]);
    let table = [Field::new("no", Type::Integer), Field::new("to", Type::Date)];
    assert_refused(copy_path(&one, &[], &table), &["folder to=a%2Fb+c"]);
}

#[test]
fn a_row_past_a_limit_is_refused() {
    let commas = ",".repeat(1 << 20);
    assert_refused(copy(&commas, &[]), &["line 1", "16384 cells"]);
    assert_refused(copy(format!("no,to\n1,a\n{commas}\n"), &[]), &["line 3", "16384 cells"]);
    assert_refused(copy(format!("no,{}\n", "x".repeat(5000)), &[]), &["line 1", "4096 bytes"]);
    let keys = format!("{{{}\"no\": 1}}", "\"no\": 1,".repeat(20_000));
    assert_refused(copy(keys, &[("format", "json")]), &["line 1", "16384 keys"]);
}

#[test]
fn short_rows_of_a_wide_table_come_in_bounded_chunks() {
    let keys: Vec<_> = (0..1500).map(|key| format!("\"k{key}\": 1")).collect();
    let text = format!("[{{{}}}{}]", keys.join(","), ",{}".repeat(2000));
    let table: Vec<_> = (0..1500).map(|key| Field::new(format!("k{key}"), Type::Integer)).collect();
    let folder = Folder::new();
    let import = read_into(&folder.put("in.json", text), &Options::default(), &table).unwrap();
    let rows: Vec<_> = import.batches.map(|batch| batch.unwrap()[0].len()).collect();
    assert_eq!(rows, [700, 700, 601]);
}

#[test]
fn postgresqls_text_has_no_byte_order_mark() {
    let rows = copy_path(&Folder::new().put("in.copy", "\u{feff}a\n"), &[], &parcels()[1..2]);
    assert_eq!(rows.unwrap(), ["\u{feff}a"]);
}

#[test]
fn only_what_a_spreadsheet_would_run_is_a_formula() {
    let is_formula = |text: &str| Value::Text(text.into()).is_formula();
    for text in [
        "=1",
        "''=A1",
        "-SUM(A1)",
        "+LOG10 (2)",
        "@f(x)",
        "\t=g()",
        "-2+cmd|' /C x'!A0",
        "+[b]May!A1",
    ] {
        assert!(is_formula(text), "{text}");
    }
    for text in
        ["", "-5", "-1e3", "+49 (30) 123-4", "@ada", "- milk", "-wow!", "'tis", "f(x)", "a=b"]
    {
        assert!(!is_formula(text), "{text}");
    }
}

#[test]
fn json_comes_as_an_array_or_as_lines() {
    let one = r#"{"no": 1, "to": "K\u00e4the", "sent": "2023-02-01", "fee": 2500.75}"#;
    let two = r#"{"FEE": -3.1, "sent": "2023-02-28", "to": "Noor", "no": 2}"#;
    let json = |text: String| copy(text, &[("format", "json")]);
    assert_eq!(json(format!("{one}\n\n{two}")).unwrap(), PARCELS);
    assert_eq!(json(format!("[\n{}{two}]", format!("{one},\n").repeat(3000))).unwrap().len(), 3001);
    assert_refused(json(format!("[{one},\n{two}")), &["line 2", "cut short"]);
    assert_refused(json(format!("{one}\n{{\"no\": 1.}}")), &["line 2", "malformed"]);
    assert_refused(json(format!("{one}\n{{\"tax\": 1}}")), &["line 2", "tax"]);
    assert_refused(json(format!("{one}\n{{\"no\": 1, \"no\": 2}}")), &["line 2", "twice"]);
    assert_eq!(
        infer("in.jsonl", "{\"a\": \"12\", \"b\": [1]}\n{\"c\": 12345678901234567890.5}"),
        ["a TEXT|b JSON|c DECIMAL(38,1)", "12|[1]|NULL", "NULL|NULL|12345678901234567890.5"]
    );
}

#[test]
fn a_pattern_unites_files_packed_or_not() {
    let folder = Folder::new();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(b"fee;no\n2,5;2\n").unwrap();
    let packed = packed.finish().unwrap();
    folder.put("a.csv", "no,fee\n1,4\n");
    folder.put("b.csv.gz", &packed);
    assert_eq!(copy_path(&folder.path("*"), &[], &parcels()).unwrap(), ["1|4.00", "2|2.50"]);
    assert_eq!(infer_path(&folder.path("*")).unwrap()[1..], ["1|4.0", "2|2.5"]);
    folder.put("c.csv", "no,to\n3,x\n");
    assert_refused(copy_path(&folder.path("*"), &[], &parcels()), &["c.csv", "different columns"]);
    assert_refused(infer_path(&folder.put("cut.gz", &packed[..packed.len() - 4])), &["cut.gz"]);
    assert_refused(infer_path(&folder.path("*.json")), &["no file matches"]);
}

#[test]
fn an_unfinished_export_leaves_the_old_file() {
    let folder = Folder::new();
    let path = folder.put("out.csv", "old");
    let mut export = Export::create(&path, &Options::default(), &parcels()[..1]).unwrap();
    export.write(&[array::build(&Type::Integer, &[Value::Integer(1)]).unwrap()]).unwrap();
    drop(export);
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(std::fs::read_dir(folder.0.path()).unwrap().count(), 1);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: proptest::test_runner::RngSeed::Fixed(8),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_text_survives_every_format(
        texts in prop::collection::vec(prop::option::of("[,;|\t\r\n\"\\\\ Né='(-]{0,6}"), 1..8),
    ) {
        let table = &parcels()[..2];
        let numbers: Vec<_> = (0..texts.len() as i64).map(Value::Integer).collect();
        let texts: Vec<_> = texts.into_iter().map(|t| t.map_or(Value::Null, Value::Text)).collect();
        let columns = [array::build(&Type::Integer, &numbers)?, array::build(&Type::Text, &texts)?];
        let folder = Folder::new();
        for format in ["csv", "tsv", "text", "json", "jsonl", "parquet"] {
            let given = [("format", format)];
            let mut export = Export::create(&folder.path("out"), &options(&given), table)?;
            export.write(&columns)?;
            export.finish()?;
            let expected = lines(&columns, &[&table[0], &table[1]]);
            prop_assert_eq!(copy_path(&folder.path("out"), &given, table)?, expected, "{}", format);
        }
    }

    /// Spaces around a cell keep it off the fast path.
    #[test]
    fn the_fast_paths_agree_with_the_general_ones(
        cells in prop_oneof![
            prop::collection::vec("-?[0-2]{0,4}(\\.[0-2]{0,4})?[0-9]", 1..4),
            prop::collection::vec(
                "(1969|2024)-0[12]-[23][09]([ T][012]3:[05]9:[05]9(\\.[09]{1,7})?(Z|\\+00|\\+01)?)?",
                1..3,
            ),
        ],
    ) {
        let file = |pad: &str| cells.iter().fold("v\n".to_owned(), |text, cell| text + cell + pad + "\n");
        let (fast, mut slow) = (infer("in.csv", &file("")), infer("in.csv", &file(" ")));
        slow.iter_mut().for_each(|line| line.truncate(line.trim_end().len()));
        prop_assert_eq!(fast, slow);
    }

    #[test]
    fn what_is_inferred_can_be_read(
        cells in prop::collection::vec("[-0-3.,e/: ]{0,9}|[0-3]{1,2}[./-][0-3]{1,2}[./-]2023", 1..4),
        delimiter in "[,;]",
    ) {
        let rows: String = cells.iter().map(|cell| format!("1{delimiter}\"{cell}\"\n")).collect();
        prop_assert_eq!(infer("in.csv", &format!("n{delimiter}v\n{rows}")).len(), cells.len() + 1);
    }
}
