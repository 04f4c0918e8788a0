//! A sheet as rows of cells. Numbers and dates are spelled as SQL spells them, and a cell's kind
//! keeps text apart from them.
//!
//! Each pass streams the sheet from the file. Only the workbook's table of shared texts is held whole.

use std::borrow::Cow;
use std::io::BufReader;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxCellReader};
use rust_xlsxwriter::utility::column_number_to_name;

use super::dates::{self, Epoch};
use super::{DIGITS, MAX_COLUMNS, MAX_ROWS, significant_digits};
use crate::error::{Error, Result};
use crate::files::Options;
use crate::files::source::input::{Cursor, Input};
use crate::files::text::cells::{Cell, CellKind, Chunk, Chunks, Locator, Row, shown};
use crate::value::same_name;

const CHUNK_ROWS: usize = 4096;
const CHUNK_BYTES: usize = 1 << 20;
/// Excel's limit is this many characters, each of up to three bytes.
const MAX_CELL_BYTES: usize = 3 * 32_767;

type Bytes = BufReader<Cursor>;

#[derive(Clone)]
pub(crate) struct Sheet {
    input: Input,
    options: Options,
    name: String,
    pub locator: Locator,
}

/// A row that has a value.
struct SheetRow<'a> {
    line: u64,
    /// Those that have a value, each with its place.
    cells: Vec<(usize, Cow<'a, str>, CellKind)>,
}

impl Sheet {
    /// The sheet that the options name, or else the first one that is visible.
    pub fn open(input: &Input, options: &Options) -> Result<Self> {
        let sheets = guarded(input, || Ok(workbook(input)?.sheets_metadata().to_vec()))?;
        let sheets = || sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let visible = sheets().filter(|sheet| sheet.visible == SheetVisible::Visible);
        let visible: Vec<_> = visible.map(|sheet| shown(&sheet.name)).collect();
        let sheet = match &options.sheet {
            Some(name) => sheets().find(|sheet| same_name(&sheet.name, name)).ok_or_else(|| {
                let (file, visible) = (input.name(), visible.join(", "));
                Error::not_found(format!("{file} has no sheet \"{name}\"; it has {visible}"))
            })?,
            None => sheets()
                .find(|sheet| sheet.visible == SheetVisible::Visible)
                .ok_or_else(|| unreadable(input, "it has no visible sheet"))?,
        };
        if options.sheet.is_none() && visible.len() > 1 {
            options.warnings.add(format!(
                "{}: only the first of the sheets {} is read; give SHEET to choose one",
                input.name(),
                visible.join(", ")
            ));
        }
        let (name, locator) = (sheet.name.clone(), Locator::of_sheet(input.name(), &sheet.name));
        Ok(Self { input: input.clone(), options: options.clone(), name, locator })
    }

    /// The first `count` filled rows below those that are skipped, all as wide as the widest.
    pub fn top(&self, count: usize) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.visit_rows(self.options.first_line()..u64::MAX, |row| {
            let width = row.cells.iter().map(|(place, ..)| place + 1).max().unwrap_or(0);
            let mut cells = vec![String::new(); width];
            for (place, text, _) in row.cells {
                cells[place] = text.trim().to_owned();
            }
            rows.push(Row { line: row.line, next_line: row.line + 1, cells });
            Ok(rows.len() < count)
        })?;
        let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        rows.iter_mut().for_each(|row| row.cells.resize(width, String::new()));
        Ok(rows)
    }

    pub fn visit_filled_lines(&self, visit: &mut dyn FnMut(u64)) -> Result<()> {
        self.visit_rows(1..u64::MAX, |row| {
            visit(row.line);
            Ok(true)
        })
    }

    /// Starts a pass over the rows in `lines`. The library's reader borrows its workbook, so both
    /// live on a thread of their own.
    pub fn chunks(&self, lines: Range<u64>, width: usize) -> Result<SheetChunks> {
        let (sheet, (sender, receiver)) = (self.clone(), sync_channel(1));
        let thread = std::thread::Builder::new().name("silt-import".into());
        let started = thread.spawn(move || {
            let end = sheet.send_chunks(lines, width, &sender).map(|()| None);
            // If nobody listens any more, nobody needs to know.
            sender.send(end).ok();
        });
        started.map_err(|error| Error::io("start", "a thread", error))?;
        Ok(SheetChunks(Some(receiver)))
    }

    fn send_chunks(
        &self,
        lines: Range<u64>,
        width: usize,
        sender: &SyncSender<Result<Option<Chunk>>>,
    ) -> Result<()> {
        let (mut chunk, mut cells) = (Chunk::new(width), vec![Cell::NULL; width]);
        let mut next_line = lines.start;
        self.visit_rows(lines, |row| {
            cells.fill(Cell::NULL);
            if width == 1 {
                (next_line..row.line).for_each(|blank| chunk.push(blank, &cells));
            }
            next_line = row.line + 1;
            for (place, text, kind) in row.cells {
                if self.options.null.as_deref() == Some(&*text) {
                    continue;
                }
                match cells.get_mut(place) {
                    Some(cell) => *cell = Cell::append(&mut chunk.text, &text, kind),
                    None if self.options.ignore_extra_columns => {}
                    None => {
                        let problem = format!("{} is outside the table's columns", shown(&text));
                        return Err(Error::invalid(problem).context(self.cell(row.line, place)));
                    }
                }
            }
            chunk.push(row.line, &cells);
            let is_full = chunk.is_full()
                || chunk.lines.len() >= CHUNK_ROWS
                || chunk.text.len() >= CHUNK_BYTES;
            let mut send =
                || sender.send(Ok(Some(std::mem::replace(&mut chunk, Chunk::new(width)))));
            Ok(!is_full || send().is_ok())
        })?;
        if !chunk.lines.is_empty() {
            sender.send(Ok(Some(chunk))).ok();
        }
        Ok(())
    }

    /// Visits the filled rows in `lines`, for as long as `visit` gives true.
    fn visit_rows(
        &self,
        lines: Range<u64>,
        mut visit: impl FnMut(SheetRow<'_>) -> Result<bool>,
    ) -> Result<()> {
        guarded(&self.input, || {
            let mut workbook = workbook(&self.input)?;
            let epoch = if workbook.has_1904_epoch() { Epoch::Year1904 } else { Epoch::Year1900 };
            let reader = workbook.worksheet_cells_reader(&self.name);
            let reader = reader.map_err(|error| unreadable(&self.input, error))?;
            let mut rows = SheetRows { sheet: self, reader, epoch, ahead: None, last: None };
            while let Some(row) = rows.next_row()?.filter(|row| row.line < lines.end) {
                let is_filled = row.cells.iter().any(|(_, text, _)| !text.trim().is_empty());
                if is_filled && row.line >= lines.start && !visit(row)? {
                    break;
                }
            }
            Ok(())
        })
    }

    fn cell(&self, line: u64, place: usize) -> String {
        format!("{}, column {}", self.locator.at(line), column_number_to_name(place as u16))
    }
}

/// Gathers a sheet's cells into rows.
struct SheetRows<'a> {
    sheet: &'a Sheet,
    reader: XlsxCellReader<'a, Bytes>,
    epoch: Epoch,
    /// The next row, of which the first cell has been read.
    ahead: Option<SheetRow<'a>>,
    /// The position of the cell that was read last.
    last: Option<(u32, u32)>,
}

impl<'a> SheetRows<'a> {
    fn next_row(&mut self) -> Result<Option<SheetRow<'a>>> {
        let Sheet { input, options, locator, .. } = self.sheet;
        (options.allowance.proceed)()?;
        if self.last.is_some() && self.ahead.is_none() {
            return Ok(None);
        }
        loop {
            let next = self.reader.next_cell_with_formula_metadata();
            let Some(cell) = next.map_err(|error| unreadable(input, error))? else {
                return Ok(self.ahead.take());
            };
            let (line, place) = (u64::from(cell.pos.0) + 1, cell.pos.1 as usize);
            if cell.pos.0 >= MAX_ROWS || cell.pos.1 >= MAX_COLUMNS {
                return Err(too_large().context(locator.at(line)));
            }
            if self.last.replace(cell.pos).is_some_and(|last| last >= cell.pos) {
                return Err(unreadable(input, format!("the cells of row {line} are out of order")));
            }
            if cell.formula.is_some() && cell.value == DataRef::Empty {
                options.warnings.add(format!(
                    "{}: formulas in column {} have no stored result, and are read as null; \
                     open and save the workbook in a spreadsheet first",
                    locator.name,
                    column_number_to_name(place as u16)
                ));
            }
            let spelled = spell(cell.value, self.epoch);
            if spelled.as_ref().is_some_and(|(text, _)| text.len() > MAX_CELL_BYTES) {
                let problem = "the cell is longer than Excel's limit of 32,767 characters";
                return Err(Error::limit(problem).context(self.sheet.cell(line, place)));
            }
            let ended = self.ahead.take_if(|row| row.line != line);
            let row = self.ahead.get_or_insert_with(|| SheetRow { line, cells: Vec::new() });
            row.cells.extend(spelled.map(|(text, kind)| (place, text, kind)));
            if ended.is_some() {
                return Ok(ended);
            }
        }
    }
}

fn too_large() -> Error {
    Error::limit(format!("the sheet is past Excel's {MAX_ROWS} rows or {MAX_COLUMNS} columns"))
}

/// The text and kind of a cell that has a value.
fn spell(value: DataRef<'_>, epoch: Epoch) -> Option<(Cow<'_, str>, CellKind)> {
    let exact = |text: String| (Cow::Owned(text), CellKind::Exact);
    let spelled = match value {
        DataRef::Empty => return None,
        DataRef::SharedString(text) => (text.into(), CellKind::Text),
        DataRef::String(text) | DataRef::DurationIso(text) => (text.into(), CellKind::Text),
        DataRef::Error(error) => (error.to_string().into(), CellKind::Text),
        DataRef::Bool(value) => exact(value.to_string()),
        DataRef::Int(number) => exact(number.to_string()),
        DataRef::Float(number) => spell_number(number),
        DataRef::DateTimeIso(text) => exact(text),
        DataRef::DateTime(time) if time.is_duration() => exact(dates::duration(time.as_f64())),
        DataRef::DateTime(time) => match dates::from_serial(time.as_f64(), epoch) {
            Some(value) => exact(value.to_string()),
            None => spell_number(time.as_f64()),
        },
    };
    Some(spelled).filter(|(text, _)| !text.is_empty())
}

/// A number that a person could have typed is exact. Any other is the result of a computation.
fn spell_number(number: f64) -> (Cow<'static, str>, CellKind) {
    if number != 0.0 && !(1e-15..1e18).contains(&number.abs()) {
        return (format!("{number:e}").into(), CellKind::Float);
    }
    let text = number.to_string();
    let is_typed = number.fract() == 0.0 || significant_digits(&text) <= DIGITS;
    (text.into(), if is_typed { CellKind::Exact } else { CellKind::Float })
}

fn workbook(input: &Input) -> Result<Xlsx<Bytes>> {
    Xlsx::new(BufReader::new(input.file()?)).map_err(|error| unreadable(input, error))
}

/// Does `work`, in which damage may make the library panic.
fn guarded<T>(input: &Input, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(unreadable(input, "it is damaged")))
}

fn unreadable(input: &Input, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot read {} as a workbook: {cause}", input.name()))
}

/// A pass over a sheet. Its end is a message of its own, so a reader that died is never taken for done.
pub(crate) struct SheetChunks(Option<Receiver<Result<Option<Chunk>>>>);

impl Chunks for SheetChunks {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let Some(receiver) = &self.0 else { return Ok(None) };
        let chunk = receiver.recv().map_err(|_| Error::internal("a sheet's reader vanished"))??;
        if chunk.is_none() {
            self.0 = None;
        }
        Ok(chunk)
    }
}
