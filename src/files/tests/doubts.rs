//! No filled row is skipped, and no doubtful one read, without a message that names it.

use super::*;

fn read(text: &str, given: &[(&str, &str)]) -> (Vec<String>, String) {
    warned(&Folder::new().put("in.csv", text), given)
}

fn warnings_of_copy(text: &str, given: &[(&str, &str)], table: &[Field]) -> (usize, String) {
    let (folder, mut options) = (Folder::new(), options(given));
    let import = read_into(&folder.put("in.csv", text), &options, table).unwrap();
    let rows = import.batches.map(|batch| batch.unwrap()[0].len()).sum();
    (rows, options.warnings.take().join("\n"))
}

#[test]
fn ordinary_files_have_no_warning() {
    for (text, rows) in [
        (",city\nAda,Oslo\nTom,Bern\n", 2),
        ("name,n\na,10\nb,20\nc,30\n", 3),
        ("n,m\n1,0\n2,0\n3,0\n6,0\n", 4),
        ("1,a\n2,b\n", 2),
        ("name,city\nAda,Oslo\n\nTom,Bern\nEli,\n", 3),
        ("zip,name\n10115,NA\n01067,Bo\n20095,Cy\n", 3),
        ("name,city,\nAda,Oslo,x\nTom,Bern,y\n", 2),
    ] {
        let (read, warnings) = read(text, &[]);
        assert_eq!((read.len() - 1, &*warnings), (rows, ""), "{text}");
    }
}

#[test]
fn skipped_titles_are_named() {
    for (titles, skipped) in [
        ("Stock\n", "line 1 above"),
        ("Stock,March,\n,,\n", "line 1 above"),
        ("# from the till\n# on Monday\n", "lines 1 to 2 above"),
        ("Stock\nAs of,today\n\n", "lines 1 to 2 above"),
    ] {
        let text = format!("{titles}to,no,sent\nAda,,\nTom,,\n");
        let (rows, warnings) = read(&text, &[]);
        assert_eq!(rows, ["to TEXT|no TEXT|sent TEXT", "Ada|NULL|NULL", "Tom|NULL|NULL"], "{text}");
        assert_says(&warnings, &[skipped, "SKIP"]);
        let (rows, warnings) = warnings_of_copy(&text, &[], &parcels());
        assert_eq!(rows, 2);
        assert_says(&warnings, &[skipped]);
    }
    let exact = read("name,\nAda,Oslo\nTom,Bern\n", &[("skip", "0"), ("header", "true")]);
    assert_eq!((exact.0.len(), &*exact.1), (3, ""));
}

#[test]
fn rows_that_may_be_data_are_not_skipped() {
    assert_refused(copy("1,a\n2,b\nno,to\n3,c\n", &[]), &["line 3", "SKIP 2"]);
    let lists = Folder::new();
    let lists = lists.put("in.csv", "tags\nred\nred|blue\ngreen|blue\ntan|red\n");
    assert_refused(infer_path(&lists), &["line 3", "SKIP 2", "DELIMITER"]);
    assert_eq!(warned(&lists, &[("delimiter", ",")]).0.len(), 5);
}

#[test]
fn a_possible_header_that_is_read_as_data_is_named() {
    let years = "region,2023,2024\nNorth,10,12\n";
    assert_says(&read(years, &[]).1, &["line 1", "HEADER"]);
    assert_eq!(read(years, &[("header", "true")]).0[0], "region TEXT|2023 BIGINT|2024 BIGINT");
    let table = [Field::new("name", Type::Text), Field::new("city", Type::Text)];
    assert_says(&warnings_of_copy("Vorname,Ort\nAda,Oslo\n", &[], &table).1, &["line 1", "HEADER"]);
    assert_eq!(warnings_of_copy("Ada,Oslo\n", &[("header", "false")], &table), (1, String::new()));
}

#[test]
fn a_last_row_of_totals_is_named() {
    let long = "a,1\n".repeat(50_000) + "Grand total:,50000\n";
    for (rows, line) in [
        ("a,1\nTOTAL,1\n", "line 3"),
        ("a,\"1,5\"\nb,2\n,\"3,5\"\n\n", "line 4"),
        ("a,0.1\nb,0.2\nc,4\nYhteensä,4.3\n", "line 5"),
        (&long, "line 50002"),
    ] {
        let text = format!("to,fee\n{rows}");
        let (all, warnings) = read(&text, &[]);
        assert_says(&warnings, &[line, "totals", "FOOTER 1"]);
        assert_says(&warnings_of_copy(&text, &[], &parcels()).1, &[line, "totals"]);
        assert_eq!(read(&text, &[("footer", "0")]), (all.clone(), String::new()));
        assert_eq!(read(&text, &[("footer", "1")]).0.len(), all.len() - 1);
    }
    assert_refused(copy("no,fee\n1,2\nTotal,2\n", &[]), &["line 3", "FOOTER 1"]);
}

#[test]
fn totals_above_other_summaries_are_named() {
    let text = "to,fee\na,1\nb,3\nTotal,4\nMean,2\n\nFrom till 4,\n";
    assert_says(&read(text, &[]).1, &["line 4", "totals", "FOOTER 3"]);
    let (rows, warnings) = read(text, &[("footer", "3")]);
    assert_eq!((rows.len(), &*warnings), (3, ""));
}

#[test]
fn a_header_that_comes_again_is_named() {
    let joined = "name,city\nAda,Oslo\n".repeat(3);
    assert_says(&read(&joined, &[]).1, &["line 3", "repeats the header"]);
    assert_eq!(read("name,city\nname,Oslo\n", &[]).1, "");
}

#[test]
fn a_footer_is_named_or_dropped() {
    let padded = "to,no\na,1\n,\nFrom till 4,\nOn Monday,\n,\n";
    assert_says(&read(padded, &[]).1, &["line 4", "footer", "FOOTER 2"]);
    assert_says(&read(padded, &[("footer", "1")]).1, &["line 4", "FOOTER 2"]);
    assert_eq!(copy(padded, &[("footer", "2")]).unwrap(), ["1|a"]);
    let ragged = "no,to\n1,\"a\nb\"\n\n\"Till\" 4\n";
    assert_eq!(copy(ragged, &[("footer", "1")]).unwrap(), ["1|a\nb"]);
    assert_refused(copy("no,to\n1,a\n\nTill 4\n", &[]), &["line 4", "FOOTER"]);
    assert_eq!(copy("no\n1\n\n2\n\nTill 4\n", &[("footer", "1")]).unwrap(), ["1", "NULL", "2"]);
    assert_eq!(copy("no,to\n1,a\n", &[("footer", "9")]).unwrap(), [""; 0]);
}

#[test]
fn a_file_named_as_another_format_is_taken_for_csv_with_a_warning() {
    let folder = Folder::new();
    let path = folder.put("in.xls", "no\tto\n1\ta\n");
    let (rows, warnings) = warned(&path, &[]);
    assert_eq!(rows, ["no BIGINT|to TEXT", "1|a"]);
    assert_says(&warnings, &[".xls files are not supported", "FORMAT"]);
    assert_eq!(warned(&path, &[("format", "csv")]), (rows, String::new()));
}

#[test]
fn a_column_that_became_text_says_why() {
    let late = "1\n".repeat(100_000) + "NA";
    for (cells, parts) in [
        (&*late, &["line 100002", "column \"v\"", "NULL 'NA'"][..]),
        ("NA\nNA\n2024-01-02", &["line 2", "NULL 'NA'"]),
        ("1\n2\n3O", &["line 4", "\"3O\""]),
        ("$1\n$2", &["line 2", "\"$1\"", "COPY"]),
        ("03/04/2024", &["DATEFORMAT"]),
        ("1E3\n10E2", &["code"]),
        ("2024-03-04\n45356", &["numbers, dates"]),
    ] {
        let text = format!("v\n{cells}");
        let (rows, warnings) = read(&text, &[]);
        assert_eq!(rows[0], "v TEXT");
        assert_says(&warnings, parts);
        assert_eq!(read(&text, &[("all_text", "true")]).1, "");
    }
    assert_eq!(read("v\n1\nNA", &[("null", "NA")]).0, ["v BIGINT", "1", "NULL"]);
}
