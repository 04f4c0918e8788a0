//! A text file as rows and columns, whichever format it has.

use std::sync::Arc;

use super::columns::{column_named, distinct_names, match_names};
use super::infer::layout::{self, Layout};
use super::infer::profile::{ColumnProfile, InferredColumn};
use super::pipeline::{self, Job, Jobs};
use super::source::input::Input;
use super::spelling::numbers::Locale;
use super::text::cells::{Chunk, Chunks, shown};
use super::text::csv::CsvChunks;
use super::text::json::{self, JsonChunks};
use super::text::pg_text::PgTextChunks;
use super::text::window::TextWindow;
use super::{Format, Options};
use crate::error::{Error, Result};
use crate::value::Field;

#[derive(Clone)]
pub(super) struct TextFile {
    input: Input,
    options: Options,
    shape: Shape,
    /// Cells that go into no column of the table, and so must be empty.
    unclaimed: Vec<usize>,
    /// For each cell of a row, whether its column is text. That decides which rows are blank.
    is_text: Vec<bool>,
}

#[derive(Clone)]
enum Shape {
    Csv(Layout),
    Json { keys: Vec<String> },
    PgText { width: usize },
}

impl TextFile {
    pub fn open(
        input: Input,
        format: Format,
        options: &Options,
        table: Option<&[Field]>,
    ) -> Result<Self> {
        let text = TextWindow::open(&input, options)?;
        let shape = match (format, table) {
            (Format::Json | Format::JsonLines, _) => Shape::Json { keys: json::keys(text, table)? },
            (Format::Text, Some(table)) => Shape::PgText { width: table.len() },
            (Format::Text, None) => {
                return Err(Error::invalid("FORMAT text names no columns; COPY it into a table"));
            }
            _ => Shape::Csv(layout::detect(text, format, options, table)?),
        };
        let options = options.clone();
        let mut file = Self { input, options, shape, unclaimed: Vec::new(), is_text: Vec::new() };
        file.is_text = vec![false; file.width()];
        if file.width() == 0 {
            // A first row that is broken also gives no columns, and must not pass for an empty file.
            file.chunks()?.next_chunk()?;
        }
        if let Some(table) = table
            && let Some(places) = file.places(table)?
        {
            file.note_types(&places, table);
            file.unclaimed = (0..file.width()).filter(|i| !places.contains(&Some(*i))).collect();
        }
        Ok(file)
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
            Shape::Csv(layout) => layout.width,
            Shape::Json { keys } => keys.len(),
            Shape::PgText { width } => *width,
        }
    }

    pub fn locale(&self) -> Locale {
        match &self.shape {
            Shape::Csv(layout) if layout.dialect.delimiter == b';' => Locale::MaybeDecimalComma,
            _ => Locale::Unknown,
        }
    }

    /// The option that would help with a CSV cell that is no value of its column.
    pub fn advice(&self, line: u64, cell: &str) -> Option<String> {
        let Shape::Csv(layout) = &self.shape else { return None };
        if line == layout.first_line && self.options.header.is_none() {
            return Some("if this row is not data, give HEADER or SKIP".to_owned());
        }
        let is_word = cell.len() <= 12 && !cell.contains(|c: char| c.is_numeric() || c == '\'');
        is_word.then(|| format!("if it stands for no value, give NULL '{cell}'"))
    }

    pub fn cell_name(&self, line: u64, column: &str) -> String {
        format!("{}, line {line}, column \"{column}\"", self.input.name())
    }

    /// The place of each of the table's columns, or `None` if the file is empty.
    pub fn places(&self, table: &[Field]) -> Result<Option<Vec<Option<usize>>>> {
        let by_position = || (0..table.len()).map(Some).collect();
        let layout = match &self.shape {
            _ if self.width() == 0 => return Ok(None),
            Shape::Json { keys } => return match_names(keys, table).map(Some),
            Shape::PgText { .. } => return Ok(Some(by_position())),
            Shape::Csv(layout) => layout,
        };
        let names_any =
            |names: &&Vec<String>| names.iter().any(|n| column_named(n, table).is_some());
        let places = match layout.header.as_ref().filter(names_any) {
            Some(names) => match_names(names, table),
            None if layout.width >= table.len() => Ok(by_position()),
            None => Err(Error::invalid(format!(
                "the row names none of the table's {} columns, and has cells for only {}; \
                 add a header, list the columns in COPY, or give DELIMITER",
                table.len(),
                layout.width
            ))),
        };
        let line = layout.first_line;
        places.map(Some).map_err(|e| e.context(format_args!("{}, line {line}", self.input.name())))
    }

    /// Starts a pass over the data rows.
    pub fn chunks(&self) -> Result<Box<dyn Chunks>> {
        let mut text = TextWindow::open(&self.input, &self.options)?;
        Ok(match &self.shape {
            Shape::Json { keys } => Box::new(JsonChunks::new(text, keys.clone())),
            Shape::PgText { width } => Box::new(PgTextChunks::new(text, &self.options, *width)),
            Shape::Csv(layout) => {
                text.skip_to(layout.data_line)?;
                let (null, is_text) = (self.options.null.clone(), self.is_text.clone());
                Box::new(CsvChunks { text, dialect: layout.dialect, null, is_text })
            }
        })
    }

    /// A job for each chunk.
    pub fn jobs<T>(
        &self,
        work: impl Fn(Chunk) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Jobs<T>> {
        let (mut chunks, work) = (self.chunks()?, Arc::new(work));
        let chunks = std::iter::from_fn(move || chunks.next_chunk().transpose());
        Ok(Box::new(chunks.map(move |chunk| {
            let (chunk, work) = (chunk?, work.clone());
            Ok(Box::new(move || work(chunk)) as Job<T>)
        })))
    }

    /// Fails if a cell that goes into no column holds a value.
    pub fn check_unclaimed(&self, chunk: &Chunk) -> Result<()> {
        for place in &self.unclaimed {
            let mut cells = chunk.cells(*place).zip(&chunk.lines);
            if let Some(((cell, _), line)) = cells.find(|((cell, _), _)| !cell.trim().is_empty()) {
                return Err(Error::invalid(format!(
                    "{}, line {line}: the table has no column for cell {}, which holds {}",
                    self.input.name(),
                    place + 1,
                    shown(cell)
                )));
            }
        }
        Ok(())
    }

    /// The columns, and the number of rows. A column with neither a name nor a value is left out.
    pub fn infer_columns(self: &Arc<Self>) -> Result<(Vec<InferredColumn>, usize)> {
        let file = self.clone();
        let jobs = self.jobs(move |chunk| {
            let profile = |i| ColumnProfile::of(chunk.cells(i), &file.options, file.locale());
            Ok(((0..file.width()).map(profile).collect::<Vec<_>>(), chunk.lines.len()))
        })?;
        let (mut totals, mut rows) = (vec![ColumnProfile::default(); self.width()], 0);
        for outcome in pipeline::run(jobs, self.options.allowance.threads) {
            let (profiles, count) = outcome?;
            totals.iter_mut().zip(profiles).for_each(|(total, profile)| total.add(profile));
            rows += count;
        }
        let names = match &self.shape {
            Shape::Csv(Layout { header: Some(names), .. }) | Shape::Json { keys: names } => names,
            _ => &vec![String::new(); self.width()],
        };
        let columns = distinct_names(names).into_iter().zip(&totals).enumerate();
        let columns = columns.map(|(place, (name, profile))| (place, name, profile.infer()));
        let columns =
            columns.filter(|(i, _, inferred)| !(names[*i].is_empty() && inferred.is_empty()));
        Ok((columns.collect(), rows))
    }
}
