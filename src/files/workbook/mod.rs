//! Excel's `.xlsx` workbooks, a sheet at a time.
//!
//! [`reader`] gives a sheet as the same cells that the text formats give, so titles, headers and
//! types follow the same rules. [`writer`] makes a workbook of one sheet.

mod dates;
pub(super) mod reader;
pub(super) mod writer;

/// The size of Excel's sheet.
const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: u32 = 1 << 14;
/// The significant digits that a spreadsheet keeps of a number.
const DIGITS: usize = 15;

/// The digits of a number in plain notation, without the zeros at either end.
fn significant_digits(number: &str) -> usize {
    number.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count()
}
