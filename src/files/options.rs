//! The options of `COPY`, which are also the named arguments of `read_csv()` and its kin.

use chrono::format::StrftimeItems;
use encoding_rs::Encoding;

use super::source::input::Pipes;
use super::spelling::numbers::DecimalMark;
use super::{Allowance, Warnings};
use crate::error::{Error, Result};
use crate::value::calendar::Zone;
use crate::value::cast::parse_text;
use crate::value::{Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Csv,
    /// CSV with tabs, unless `DELIMITER` says otherwise.
    Tsv,
    /// Written as one array. Read as an array or as a sequence of objects.
    Json,
    JsonLines,
    Parquet,
    /// PostgreSQL's `COPY` text, as in `pg_dump` output.
    Text,
    Xlsx,
}

/// The endings of formats that Silt neither reads nor writes.
const OTHER_ENDINGS: &str = "7z arrow arrows avro bson bz2 db dbf doc docx dta duckdb feather geojson \
    h5 hdf5 htm html ipc lance lz4 md msgpack npy npz numbers ods orc parq pdf pickle pkl pq rar rds \
    sas7bdat sav sql sqlite sqlite3 tar tgz toml xls xlsb xlsm xml xz yaml yml zip zst zstd";

impl Format {
    fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::JsonLines,
            "parquet" => Self::Parquet,
            "text" => Self::Text,
            "xlsx" => Self::Xlsx,
            _ => return None,
        })
    }

    fn takes(self, option: &str) -> bool {
        let csv = matches!(self, Self::Csv | Self::Tsv);
        match option {
            "format" => true,
            "compression" => self != Self::Xlsx,
            "delimiter" => csv || self == Self::Text,
            "null" => csv || matches!(self, Self::Text | Self::Xlsx),
            "header" | "skip" | "footer" => csv || self == Self::Xlsx,
            "quote" | "escape" | "escape_formulas" | "bom" => csv,
            "sheet" => self == Self::Xlsx,
            "ignore_extra_columns" => self != Self::Text,
            "dateformat" | "timestampformat" | "decimal_separator" if self == Self::Text => false,
            "encoding" => !self.is_binary(),
            _ => self != Self::Parquet,
        }
    }

    fn is_binary(self) -> bool {
        matches!(self, Self::Parquet | Self::Xlsx)
    }
}

const BOTH_WAYS: [&str; 9] = [
    "format",
    "header",
    "delimiter",
    "quote",
    "null",
    "compression",
    "decimal_separator",
    "escape_formulas",
    "sheet",
];
const READING: [&str; 8] = [
    "escape",
    "skip",
    "footer",
    "encoding",
    "dateformat",
    "timestampformat",
    "all_text",
    "ignore_extra_columns",
];
const WRITING: [&str; 1] = ["bom"];

/// What the user said about a file. The rest comes from its name and its contents.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub allowance: Allowance,
    pub pipes: Pipes,
    pub warnings: Warnings,
    /// The connection's time zone, for times that state none. `None` is UTC.
    pub zone: Option<Zone>,
    pub format: Option<Format>,
    pub escape_formulas: Option<bool>,
    pub(super) header: Option<bool>,
    pub(super) delimiter: Option<u8>,
    /// `Some(None)` turns quoting off.
    pub(super) quote: Option<Option<u8>>,
    pub(super) escape: Option<u8>,
    pub(super) null: Option<String>,
    pub(super) skip: Option<u64>,
    pub(super) footer: Option<u64>,
    pub(super) sheet: Option<String>,
    pub(super) ignore_extra_columns: bool,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) date_format: Option<String>,
    pub(super) timestamp_format: Option<String>,
    pub(super) decimal_mark: Option<DecimalMark>,
    pub(super) all_text: bool,
    pub(super) bom: bool,
    pub(super) compression: Option<String>,
    given: Vec<&'static str>,
}

impl Options {
    /// Reads names, in any case, with their values. A name alone means true.
    pub fn parse(options: &[(String, Option<String>)]) -> Result<Self> {
        let mut parsed = Self::default();
        for (typed, value) in options {
            let name = canonical_name(typed)?;
            if parsed.given.contains(&name) {
                return Err(Error::syntax(format!("option {} is given twice", upper(name))));
            }
            parsed.given.push(name);
            let context = |error: Error| error.context(format_args!("option {}", upper(name)));
            parsed.set(name, value.as_deref()).map_err(context)?;
        }
        if parsed.delimiter.is_some() && parsed.delimiter == parsed.quote() {
            return Err(Error::invalid("DELIMITER and QUOTE must differ"));
        }
        Ok(parsed)
    }

    fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let flag = || match value {
            Some(value) => Ok(parse_text(value, &Type::Boolean)? == Value::Boolean(true)),
            None => Ok::<_, Error>(true),
        };
        let string = || value.ok_or_else(|| Error::syntax("a value must follow"));
        let wrong = |expected: &str| {
            Error::invalid(format!("expected {expected}, found \"{}\"", value.unwrap_or_default()))
        };
        let character = || match string()?.as_bytes() {
            br"\t" => Ok(b'\t'),
            [byte] if !matches!(byte, b'\r' | b'\n') => Ok(*byte),
            _ => Err(wrong("one ASCII character")),
        };
        let pattern = || match StrftimeItems::new(string()?).parse() {
            Ok(_) => Ok(string()?.to_owned()),
            Err(_) => Err(wrong("a pattern such as '%d/%m/%Y'")),
        };
        let lines = || string()?.parse().map_err(|_| wrong("a number of lines"));
        match name {
            "format" => {
                let format = Format::named(string()?);
                let expected = "csv, tsv, json, jsonl, parquet, xlsx or text";
                self.format = Some(format.ok_or_else(|| wrong(expected))?);
            }
            "header" => self.header = Some(flag()?),
            "delimiter" => self.delimiter = Some(character()?),
            "quote" if value == Some("") => self.quote = Some(None),
            "quote" => self.quote = Some(Some(character()?)),
            "escape" => self.escape = Some(character()?),
            "null" => self.null = Some(string()?.to_owned()),
            "skip" => self.skip = Some(lines()?),
            "footer" => self.footer = Some(lines()?),
            "sheet" => self.sheet = Some(string()?.to_owned()),
            "ignore_extra_columns" => self.ignore_extra_columns = flag()?,
            "bom" => self.bom = flag()?,
            "encoding" => {
                let encoding = Encoding::for_label_no_replacement(string()?.as_bytes());
                self.encoding = Some(encoding.ok_or_else(|| wrong("a name like 'windows-1252'"))?);
            }
            "dateformat" => self.date_format = Some(pattern()?),
            "timestampformat" => self.timestamp_format = Some(pattern()?),
            "decimal_separator" => {
                self.decimal_mark = Some(match string()? {
                    "." => DecimalMark::Point,
                    "," => DecimalMark::Comma,
                    _ => return Err(wrong("'.' or ','")),
                });
            }
            "all_text" => self.all_text = flag()?,
            "escape_formulas" => self.escape_formulas = Some(flag()?),
            _ => self.compression = Some(string()?.to_ascii_lowercase()),
        }
        Ok(())
    }

    pub(super) fn quote(&self) -> Option<u8> {
        self.quote.unwrap_or(Some(b'"'))
    }

    /// The first line that is not skipped.
    pub(super) fn first_line(&self) -> u64 {
        self.skip.unwrap_or(0).saturating_add(1)
    }

    pub(super) fn escapes_formulas(&self) -> bool {
        self.escape_formulas != Some(false)
    }

    pub(super) fn has_date_pattern(&self) -> bool {
        self.date_format.is_some() || self.timestamp_format.is_some()
    }

    /// The format as given, or else as the file's name suggests. Refuses options that it lacks.
    pub(super) fn format_of(&self, path: &str) -> Result<Format> {
        let by_name = match &*ending(path) {
            "copy" => Some(Format::Text),
            "text" => None,
            other => Format::named(other),
        };
        let format = self.format.or(by_name).unwrap_or(Format::Csv);
        match self.given.iter().find(|option| !format.takes(option)) {
            Some(option) => Err(Error::invalid(format!(
                "option {} does not apply to the format of {path}",
                upper(option)
            ))),
            None => Ok(format),
        }
    }

    /// What is wrong, if `path` is named as a format that Silt lacks and no `FORMAT` is given.
    pub(super) fn foreign_ending(&self, path: &str) -> Option<String> {
        let ending = ending(path);
        let is_foreign = self.format.is_none() && OTHER_ENDINGS.split(' ').any(|e| e == ending);
        is_foreign.then(|| format!("{path}: .{ending} files are not supported"))
    }

    pub(super) fn check_for_reading(&self) -> Result<()> {
        self.refuse(&WRITING, "writing")?;
        match self.compression.as_deref() {
            None | Some("gzip") => Ok(()),
            Some(_) => Err(Error::invalid("leave COMPRESSION out: reading recognises it")),
        }
    }

    pub(super) fn check_for_writing(&self, path: &str, format: Format) -> Result<()> {
        if let Some(problem) = self.foreign_ending(path) {
            return Err(Error::unsupported(problem).advice("write CSV, JSON, Parquet or .xlsx"));
        }
        if format.is_binary() && path.to_ascii_lowercase().ends_with(".gz") {
            return Err(Error::unsupported(format!("{path}: only text formats can be gzipped")));
        }
        if !matches!(format, Format::Csv | Format::Tsv) {
            self.refuse(&["decimal_separator"], "reading, and for writing CSV")?;
        }
        if format == Format::Xlsx {
            self.refuse(&["null"], "reading a workbook")?;
        }
        self.refuse(&READING, "reading")
    }

    fn refuse(&self, options: &[&str], purpose: &str) -> Result<()> {
        match self.given.iter().find(|option| options.contains(option)) {
            Some(option) => {
                Err(Error::invalid(format!("option {} is only for {purpose}", upper(option))))
            }
            None => Ok(()),
        }
    }
}

/// What follows the last dot of `path`, in lower case. A `.gz` does not count.
fn ending(path: &str) -> String {
    let lower = path.to_ascii_lowercase();
    lower.trim_end_matches(".gz").rsplit_once('.').map_or("", |(_, last)| last).to_owned()
}

fn canonical_name(typed: &str) -> Result<&'static str> {
    let lower = typed.to_ascii_lowercase();
    let name = match lower.as_str() {
        "delim" | "sep" => "delimiter",
        "nullstr" => "null",
        "date_format" => "dateformat",
        "timestamp_format" => "timestampformat",
        "all_varchar" => "all_text",
        other => other,
    };
    let known = || BOTH_WAYS.into_iter().chain(READING).chain(WRITING);
    known()
        .find(|option| *option == name)
        .ok_or_else(|| Error::unknown_name(format!("unknown option {typed}"), name, known()))
}

fn upper(name: &str) -> String {
    name.to_ascii_uppercase()
}
