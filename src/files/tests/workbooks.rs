//! Workbooks as spreadsheets write them.

use rust_xlsxwriter::{Format as CellFormat, Workbook, Worksheet, XlsxError};

use super::*;

/// Saves a workbook whose first sheet `fill` writes, and that has further sheets named `others`.
fn save(
    folder: &Folder,
    others: &[&str],
    fill: impl FnOnce(&mut Worksheet) -> Result<&mut Worksheet, XlsxError>,
) -> String {
    let mut workbook = Workbook::new();
    fill(workbook.add_worksheet()).unwrap();
    for name in others {
        workbook.add_worksheet().set_name(*name).unwrap().write_column(0, 0, ["in", name]).unwrap();
    }
    workbook.save(folder.path("in.xlsx")).unwrap();
    folder.path("in.xlsx")
}

#[test]
fn titles_totals_and_options_are_as_in_csv() {
    let (folder, date) = (Folder::new(), CellFormat::new().set_num_format("dd/mm/yy"));
    let path = save(&folder, &[], |sheet| {
        sheet.write(0, 1, "Parcels")?.write_row(2, 1, ["to", "no", "sent", "fee"])?;
        sheet.write(3, 1, "Käthe")?.write(3, 2, 1)?.write_with_format(3, 3, 44_958, &date)?;
        sheet.write(5, 1, "Noor")?.write(5, 2, 2)?.write_with_format(5, 3, 44_985, &date)?;
        sheet.write(3, 4, 2500.75)?.write(5, 4, -3.1)?.write(6, 1, "Total")?.write(6, 4, 2497.65)
    });
    let (rows, warnings) = warned(&path, &[]);
    assert_eq!(rows[0], "to TEXT|no BIGINT|sent DATE|fee DECIMAL(18,2)");
    assert_says(&warnings, &["sheet \"Sheet1\", row 3", "row 1 above", "row 7", "FOOTER 1"]);
    assert_eq!(copy_path(&path, &[("footer", "1")], &parcels()).unwrap(), PARCELS);
}

#[test]
fn text_stays_text_unless_its_column_has_another_type() {
    let folder = Folder::new();
    let path = save(&folder, &[], |sheet| {
        sheet.write_row(0, 0, ["no", "to", "sent", "fee"])?;
        sheet.write_row(1, 0, ["1", "007", "28.02.2023", "2.500,75"])
    });
    let (rows, warnings) = warned(&path, &[]);
    assert_eq!(rows, ["no TEXT|to TEXT|sent TEXT|fee TEXT", "1|007|28.02.2023|2.500,75"]);
    assert_says(&warnings, &["row 2, column \"no\"", "column \"sent\""]);
    assert_eq!(copy_path(&path, &[], &parcels()).unwrap(), ["1|007|2023-02-28|2500.75"]);
}

#[test]
fn a_cells_format_says_what_its_number_is() {
    let folder = Folder::new();
    for (number, format, expected) in [
        (1.0, "yyyy-mm-dd", ["v DATE", "1900-01-01"]),
        (61.0, "yyyy-mm-dd", ["v DATE", "1900-03-01"]),
        (60.0, "yyyy-mm-dd", ["v BIGINT", "60"]),
        (45_355.041_666_666_6, "yyyy-mm-dd hh:mm", ["v TIMESTAMP", "2024-03-04 01:00:00"]),
        (0.75, "hh:mm", ["v TIME", "18:00:00"]),
        (1.5, "[h]:mm", ["v TEXT", "36:00:00"]),
        (0.1 + 0.2, "0.00", ["v DOUBLE", "0.30000000000000004"]),
    ] {
        let format = CellFormat::new().set_num_format(format);
        let path = save(&folder, &[], |sheet| {
            sheet.write(0, 0, "v")?.write_with_format(1, 0, number, &format)
        });
        assert_eq!(infer_path(&path).unwrap(), expected);
    }
}

#[test]
fn the_other_sheets_are_named() {
    let folder = Folder::new();
    let path =
        save(&folder, &["May"], |sheet| sheet.write(0, 0, "n")?.write(1, 0, 1)?.write(3, 0, 2));
    let (rows, warnings) = warned(&path, &[]);
    assert_eq!(rows, ["n BIGINT", "1", "NULL", "2"]);
    assert_says(&warnings, &["\"May\"", "SHEET"]);
    assert_eq!(
        warned(&path, &[("sheet", "may")]),
        (vec!["in TEXT".into(), "May".into()], String::new())
    );
    assert_refused(
        infer_with(&path, &options(&[("sheet", "June")])),
        &["no sheet \"June\"", "\"May\""],
    );
}

#[test]
fn a_late_cell_beside_the_table_is_refused() {
    let folder = Folder::new();
    let path = save(&folder, &[], |sheet| {
        sheet.write(0, 0, "no")?.write_column(1, 0, 0..5000)?.write(4500, 2, "x")
    });
    assert_refused(copy_path(&path, &[], &parcels()), &["row 4501, column C", "\"x\""]);
    assert_eq!(
        copy_path(&path, &[("ignore_extra_columns", "true")], &parcels()).unwrap().len(),
        5000
    );
    assert_refused(infer_path(&folder.put("bad.xlsx", "no\n1\n")), &["bad.xlsx as a workbook"]);
}
