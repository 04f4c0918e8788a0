//! The options of `COPY`, which are also the named arguments of `read_csv()` and its kin.

use chrono::format::StrftimeItems;
use encoding_rs::Encoding;

use super::Allowance;
use super::source::input::Pipes;
use super::spelling::numbers::DecimalMark;
use crate::error::{Error, Result};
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
}

impl Format {
    fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::JsonLines,
            "parquet" => Self::Parquet,
            "text" => Self::Text,
            _ => return None,
        })
    }

    fn takes(self, option: &str) -> bool {
        let csv = matches!(self, Self::Csv | Self::Tsv);
        match option {
            "format" | "compression" => true,
            "delimiter" | "null" => csv || self == Self::Text,
            "header" | "quote" | "escape" | "skip" | "escape_formulas" => csv,
            _ => self != Self::Parquet,
        }
    }
}

const BOTH_WAYS: [&str; 6] = ["format", "header", "delimiter", "quote", "null", "compression"];
const READING: [&str; 7] = [
    "escape",
    "skip",
    "encoding",
    "dateformat",
    "timestampformat",
    "decimal_separator",
    "all_text",
];
const WRITING: [&str; 1] = ["escape_formulas"];

/// What the user said about a file. The rest comes from its name and its contents.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub allowance: Allowance,
    pub pipes: Pipes,
    pub format: Option<Format>,
    pub(super) header: Option<bool>,
    pub(super) delimiter: Option<u8>,
    /// `Some(None)` turns quoting off.
    pub(super) quote: Option<Option<u8>>,
    pub(super) escape: Option<u8>,
    pub(super) null: Option<String>,
    pub(super) skip: u64,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) date_format: Option<String>,
    pub(super) timestamp_format: Option<String>,
    pub(super) decimal_mark: Option<DecimalMark>,
    pub(super) all_text: bool,
    pub(super) escape_formulas: bool,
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
        match name {
            "format" => {
                let format = Format::named(string()?);
                let expected = "csv, tsv, json, jsonl, parquet or text";
                self.format = Some(format.ok_or_else(|| wrong(expected))?);
            }
            "header" => self.header = Some(flag()?),
            "delimiter" => self.delimiter = Some(character()?),
            "quote" if value == Some("") => self.quote = Some(None),
            "quote" => self.quote = Some(Some(character()?)),
            "escape" => self.escape = Some(character()?),
            "null" => self.null = Some(string()?.to_owned()),
            "skip" => self.skip = string()?.parse().map_err(|_| wrong("a number of lines"))?,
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
            "escape_formulas" => self.escape_formulas = flag()?,
            _ => self.compression = Some(string()?.to_ascii_lowercase()),
        }
        Ok(())
    }

    pub(super) fn quote(&self) -> Option<u8> {
        self.quote.unwrap_or(Some(b'"'))
    }

    pub(super) fn has_date_pattern(&self) -> bool {
        self.date_format.is_some() || self.timestamp_format.is_some()
    }

    /// The format as given, or else as the file's name suggests. Refuses options that it lacks.
    pub(super) fn format_of(&self, path: &str) -> Result<Format> {
        let lower = path.to_ascii_lowercase();
        let extension = lower.trim_end_matches(".gz").rsplit_once('.').map(|(_, last)| last);
        let by_name = match extension {
            Some("copy") => Some(Format::Text),
            Some("text") | None => None,
            Some(other @ ("xlsx" | "xls" | "ods" | "zip" | "zst" | "bz2" | "xz"))
                if self.format.is_none() =>
            {
                return Err(Error::unsupported(format!(
                    "{path}: .{other} files are not supported; use CSV, JSON or Parquet"
                )));
            }
            Some(other) => Format::named(other),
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

    pub(super) fn check_for_reading(&self) -> Result<()> {
        self.refuse(&WRITING, "writing")?;
        match self.compression.as_deref() {
            None | Some("gzip") => Ok(()),
            Some(_) => Err(Error::invalid("leave COMPRESSION out: reading recognises it")),
        }
    }

    pub(super) fn check_for_writing(&self) -> Result<()> {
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
