//! A text file or a sheet as rows and columns of cells, whichever format it has.

use std::collections::VecDeque;
use std::sync::Arc;

use super::columns::{column_named, distinct_names, match_names};
use super::infer::delimiter;
use super::infer::last_rows::{Doubt, LastRows, is_label_of_total};
use super::infer::layout::{Layout, SAMPLE_ROWS, Top};
use super::infer::profile::{ColumnProfile, InferredColumn};
use super::infer::strays::Strays;
use super::pipeline::{self, Job, Jobs};
use super::source::input::Input;
use super::spelling::numbers::Locale;
use super::text::cells::{Chunk, Chunks, Locator, shown};
use super::text::csv::{CsvChunks, CsvDialect};
use super::text::formulas;
use super::text::json::{self, JsonChunks};
use super::text::pg_text::PgTextChunks;
use super::text::window::TextWindow;
use super::workbook::reader::Sheet;
use super::{Format, Options};
use crate::error::{Error, Result};
use crate::interrupt::begin_stage;
use crate::progress::{Activity, Stage};
use crate::value::Field;

#[derive(Clone)]
pub(super) struct CellFile {
    input: Input,
    locator: Locator,
    options: Options,
    shape: Shape,
    /// The line at which the footer starts.
    end_line: u64,
    /// Cells that go into no column of the table, and so must be empty.
    unclaimed: Vec<usize>,
    /// For each cell of a row, whether its column is text. That decides which rows are blank.
    is_text: Vec<bool>,
}

#[derive(Clone)]
enum Shape {
    Csv { dialect: CsvDialect, layout: Layout, unescaped_names: u64 },
    Sheet { sheet: Box<Sheet>, layout: Layout },
    Json { keys: Vec<String> },
    PgText { width: usize },
}

/// The first whole pass over a file warns of what it finds there.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pass {
    First,
    Later,
}

impl Shape {
    fn detect(
        input: &Input,
        format: Format,
        options: &Options,
        table: Option<&[Field]>,
    ) -> Result<Self> {
        let text = || TextWindow::open(input, options);
        Ok(match (format, table) {
            (Format::Json | Format::JsonLines, _) => {
                Self::Json { keys: json::keys(text()?, options, table)? }
            }
            (Format::Text, Some(table)) => Self::PgText { width: table.len() },
            (Format::Text, None) => {
                return Err(Error::invalid("FORMAT text names no columns; COPY it into a table"));
            }
            (Format::Xlsx, _) => {
                let sheet = Box::new(Sheet::open(input, options)?);
                let top = Top::new(sheet.top(SAMPLE_ROWS)?, options, table);
                Self::Sheet { layout: top.layout(&sheet.locator, options, table)?, sheet }
            }
            _ => {
                let (dialect, layout, unescaped_names) =
                    delimiter::detect(text()?, format, options, table)?;
                Self::Csv { dialect, layout, unescaped_names }
            }
        })
    }

    fn layout(&self) -> Option<&Layout> {
        match self {
            Self::Csv { layout, .. } | Self::Sheet { layout, .. } => Some(layout),
            Self::Json { .. } | Self::PgText { .. } => None,
        }
    }
}

impl CellFile {
    pub fn open(
        input: Input,
        format: Format,
        options: &Options,
        table: Option<&[Field]>,
    ) -> Result<Self> {
        let shape = Shape::detect(&input, format, options, table)?;
        let locator = match &shape {
            Shape::Sheet { sheet, .. } => sheet.locator.clone(),
            _ => Locator::of_text(input.name()),
        };
        let mut file = Self {
            input,
            locator,
            options: options.clone(),
            shape,
            end_line: u64::MAX,
            unclaimed: Vec::new(),
            is_text: Vec::new(),
        };
        file.is_text = vec![false; file.width()];
        if let Some(lines @ 1..) = options.footer {
            file.end_line = file.start_of_footer(lines)?;
        }
        if file.width() == 0 {
            // A first row that is broken also gives no columns, and must not pass for an empty file.
            file.chunks(&Stage::default())?.next_chunk()?;
        }
        if let Some(table) = table
            && let Some(places) = file.places(table)?
        {
            file.note_types(&places, table);
            let is_unclaimed =
                |i: &usize| !options.ignore_extra_columns && !places.contains(&Some(*i));
            file.unclaimed = (0..file.width()).filter(is_unclaimed).collect();
        }
        Ok(file)
    }

    /// The line after the last filled one that is not among the last `footer` filled ones.
    fn start_of_footer(&self, footer: u64) -> Result<u64> {
        let (mut last, mut start) = (VecDeque::new(), 0);
        let mut note = |line: u64| {
            last.push_back(line);
            if last.len() as u64 > footer {
                start = last.pop_front().map_or(0, |kept| kept + 1);
            }
        };
        match &self.shape {
            Shape::Sheet { sheet, .. } => sheet.visit_filled_lines(&mut note)?,
            Shape::Csv { dialect, .. } => {
                self.text()?.visit_lines(u64::MAX, &mut |number, line| {
                    if dialect.is_filled(line) {
                        note(number);
                    }
                })?
            }
            Shape::Json { .. } | Shape::PgText { .. } => return Ok(u64::MAX),
        }
        Ok(start)
    }

    fn text(&self) -> Result<TextWindow> {
        TextWindow::open(&self.input, &self.options)
    }

    /// Takes note of the column that each cell goes into. `places` has one entry for each field.
    pub fn note_types(&mut self, places: &[Option<usize>], fields: &[Field]) {
        for (place, field) in places.iter().zip(fields) {
            if let Some(place) = place {
                self.is_text[*place] = field.ty.is_text();
            }
        }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn width(&self) -> usize {
        match &self.shape {
            Shape::Csv { layout, .. } | Shape::Sheet { layout, .. } => layout.width,
            Shape::Json { keys } => keys.len(),
            Shape::PgText { width } => *width,
        }
    }

    pub fn locale(&self) -> Locale {
        match &self.shape {
            Shape::Csv { dialect, .. } if dialect.delimiter == b';' => Locale::MaybeDecimalComma,
            _ => Locale::Unknown,
        }
    }

    /// The option that would help with a cell that is no value of its column.
    pub fn advice(&self, line: u64, cell: &str) -> Option<String> {
        let layout = self.shape.layout()?;
        if line == layout.first_line && self.options.header.is_none() {
            return Some("if this row is not data, give HEADER or SKIP".to_owned());
        }
        if is_label_of_total(cell) {
            return Some("to drop a last row of totals, give FOOTER 1".to_owned());
        }
        let is_word = cell.len() <= 12 && !cell.contains(|c: char| c.is_numeric() || c == '\'');
        is_word.then(|| format!("if it stands for no value, give NULL '{cell}'"))
    }

    pub fn cell_name(&self, line: u64, column: &str) -> String {
        format!("{}, column \"{column}\"", self.locator.at(line))
    }

    /// The place of each of the table's columns, or `None` if the file is empty.
    pub fn places(&self, table: &[Field]) -> Result<Option<Vec<Option<usize>>>> {
        let by_position = || (0..table.len()).map(Some).collect();
        let layout = match &self.shape {
            _ if self.width() == 0 => return Ok(None),
            Shape::Json { keys } => {
                let places = match_names(keys, table, &self.options);
                return places.map(Some).map_err(|error| error.context(&self.locator.name));
            }
            Shape::PgText { .. } => return Ok(Some(by_position())),
            Shape::Csv { layout, .. } | Shape::Sheet { layout, .. } => layout,
        };
        let names_any =
            |names: &&Vec<String>| names.iter().any(|n| column_named(n, table).is_some());
        let places = match layout.header.as_ref().filter(names_any) {
            Some(names) => match_names(names, table, &self.options),
            None if layout.width >= table.len() => Ok(by_position()),
            None => Err(Error::invalid(format!(
                "the row names none of the table's {} columns, and has cells for only {}; \
                 add a header, list the columns in COPY, or give DELIMITER",
                table.len(),
                layout.width
            ))),
        };
        places.map(Some).map_err(|error| error.context(self.locator.at(layout.first_line)))
    }

    pub fn size(&self) -> u64 {
        self.input.size()
    }

    /// Starts a pass over the data rows, which advances `stage` by the bytes that it reads.
    pub fn chunks(&self, stage: &Stage) -> Result<Box<dyn Chunks>> {
        let options = &self.options;
        let text = || TextWindow::open(&self.input.metered(stage), options);
        Ok(match &self.shape {
            Shape::Json { keys } => Box::new(JsonChunks::new(text()?, keys.clone(), options)),
            Shape::PgText { width } => Box::new(PgTextChunks::new(text()?, options, *width)),
            Shape::Sheet { sheet, layout } => {
                Box::new(sheet.chunks(layout.data_line..self.end_line, layout.width)?)
            }
            Shape::Csv { dialect, layout, .. } => {
                let mut text = text()?;
                text.skip_to(layout.data_line)?;
                Box::new(CsvChunks {
                    text,
                    dialect: *dialect,
                    null: options.null.clone(),
                    is_text: self.is_text.clone(),
                    end_line: self.end_line,
                    unescapes_formulas: options.escapes_formulas(),
                })
            }
        })
    }

    /// A job for each chunk.
    pub fn jobs<T>(
        self: Arc<Self>,
        pass: Pass,
        stage: &Stage,
        work: impl Fn(Chunk) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Jobs<T>> {
        let (mut chunks, work) = (self.chunks(stage)?, Arc::new(work));
        if pass == Pass::First && self.shape.layout().is_some() {
            chunks = Box::new(WatchedChunks::new(self, chunks));
        }
        let chunks = std::iter::from_fn(move || chunks.next_chunk().transpose());
        Ok(Box::new(chunks.map(move |chunk| {
            let (chunk, work) = (chunk?, work.clone());
            Ok(Box::new(move || work(chunk)) as Job<T>)
        })))
    }

    /// The line in `chunk` that repeats the header. In one column that may as well be a value.
    fn line_of_header(&self, chunk: &Chunk) -> Option<u64> {
        chunk.line_of(self.shape.layout()?.header.as_ref().filter(|names| names.len() > 1)?)
    }

    /// Fails if a cell that goes into no column holds a value.
    pub fn check_unclaimed(&self, chunk: &Chunk) -> Result<()> {
        for place in &self.unclaimed {
            let mut cells = chunk.cells(*place).zip(&chunk.lines);
            if let Some(((cell, _), line)) = cells.find(|((cell, _), _)| !cell.trim().is_empty()) {
                return Err(Error::invalid(format!(
                    "{}: the table has no column for cell {}, which holds {}; \
                     IGNORE_EXTRA_COLUMNS leaves it out",
                    self.locator.at(*line),
                    place + 1,
                    shown(cell)
                )));
            }
        }
        Ok(())
    }

    /// The columns, and the number of rows. A column with neither a name nor a value is left out.
    pub fn infer_columns(self: &Arc<Self>) -> Result<(Vec<InferredColumn>, usize)> {
        let (file, stage) = (self.clone(), begin_stage(Activity::Examining, self.size()));
        let jobs = self.clone().jobs(Pass::First, &stage, move |chunk| {
            let examine = |place| {
                let profile = ColumnProfile::of(chunk.cells(place), &file.options, file.locale());
                let strays = match profile.has_text() && !file.options.all_text {
                    true => Strays::among(chunk.cells(place), &chunk.lines, &file.options),
                    false => Strays::none(chunk.cells(place)),
                };
                (profile, strays)
            };
            Ok(((0..file.width()).map(examine).collect::<Vec<_>>(), chunk.lines.len()))
        })?;
        let mut totals = vec![(ColumnProfile::default(), Strays::default()); self.width()];
        let mut rows = 0;
        for outcome in pipeline::run(jobs, self.options.allowance.threads) {
            let (columns, count) = outcome?;
            for (total, (profile, strays)) in totals.iter_mut().zip(columns) {
                total.0.add(profile);
                total.1.add(strays);
            }
            rows += count;
            stage.advance(0, count as u64);
        }
        let names = match &self.shape {
            Shape::Json { keys } => Some(keys.iter().map(|key| key.trim().to_owned()).collect()),
            shape => shape.layout().and_then(|layout| layout.header.clone()),
        };
        let names = names.unwrap_or_else(|| vec![String::new(); self.width()]);
        let mut columns = Vec::new();
        for (place, name) in distinct_names(&names).into_iter().enumerate() {
            let (profile, strays) = &totals[place];
            self.warn_of_text(&name, profile, strays);
            if !(names[place].is_empty() && profile.infer().is_empty()) {
                columns.push((place, name, profile.infer()));
            }
        }
        Ok((columns, rows))
    }

    /// Says why a column is text, if its user would expect another type.
    fn warn_of_text(&self, column: &str, profile: &ColumnProfile, strays: &Strays) {
        let Options { warnings, .. } = &self.options;
        if let Some(reason) = profile.ambiguity() {
            warnings
                .add(format!("{}: column \"{column}\" is TEXT, since {reason}", self.locator.name));
        } else if let Some((line, doubt)) =
            strays.doubt().filter(|_| profile.infer().ty().is_text())
        {
            warnings.add(format!("{}: {doubt}", self.cell_name(line, column)));
        }
    }
}

/// A pass that ends with warnings of what it has seen.
struct WatchedChunks {
    file: Arc<CellFile>,
    chunks: Box<dyn Chunks>,
    last_rows: LastRows,
    unescaped: u64,
    /// The first line that has the header again, as files do that were joined end to end.
    repeated_header: Option<u64>,
}

impl WatchedChunks {
    fn new(file: Arc<CellFile>, chunks: Box<dyn Chunks>) -> Self {
        let unescaped = match file.shape {
            Shape::Csv { unescaped_names, .. } => unescaped_names,
            _ => 0,
        };
        Self { file, chunks, last_rows: LastRows::default(), unescaped, repeated_header: None }
    }
}

impl Chunks for WatchedChunks {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        if let Some(chunk) = self.chunks.next_chunk()? {
            self.last_rows.add(&chunk);
            self.unescaped += chunk.unescaped;
            self.repeated_header =
                self.repeated_header.or_else(|| self.file.line_of_header(&chunk));
            return Ok(Some(chunk));
        }
        let CellFile { locator, options, .. } = &*self.file;
        if self.unescaped > 0 {
            options.warnings.add(formulas::warning(
                &locator.name,
                self.unescaped,
                "lost a leading '",
            ));
        }
        if let Some(line) = self.repeated_header {
            let place = locator.at(line);
            options.warnings.add(format!("{place}: this is read as data, but repeats the header"));
        }
        if let Some(Doubt { line, looks_like, lines }) = self.last_rows.doubt()
            && options.footer != Some(0)
        {
            options.warnings.add(format!(
                "{}: this is read as data, but looks like {looks_like}; \
                 give FOOTER {} to drop all from here on, or FOOTER 0 if all rows are data",
                locator.at(line),
                options.footer.unwrap_or(0).saturating_add(lines)
            ));
        }
        Ok(None)
    }
}
