//! From a column of cells to an Arrow array of a given type.
//!
//! Each common type has a fast path for its usual spelling. Anything else is respelled as SQL
//! would have it and goes through the ordinary text cast, so both paths agree.

mod lookahead;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, NullBufferBuilder, PrimitiveArray, StringViewBuilder};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};

use self::lookahead::{Evidence, Lookahead};
use super::cell_file::{CellFile, Pass};
use super::columns::{Batch, Projection};
use super::pipeline::Jobs;
use super::spelling::dates::{self, Order, Spelling, has_date};
use super::spelling::numbers::{self, DecimalMark, Locale, Number};
use super::text::cells::{CellKind, Chunk, shown};
use crate::error::{Error, Result};
use crate::progress::Stage;
use crate::value::calendar::Zone;
use crate::value::cast::{
    Cast, cast_value, decode_imported_json, has_instants, localize, with_text_for_instants,
};
use crate::value::text::json;
use crate::value::{Field, Type, Value, array};

/// What bare `NUMERIC` means in older stored definitions. In the database that wrote a dump such a
/// column held any number, so a value with more places is refused and not rounded.
const BARE_NUMERIC: Type = Type::Decimal { precision: 38, scale: 10 };

/// A job for each chunk of the file, which converts the columns that are wanted.
pub(super) fn batches(
    file: Arc<CellFile>,
    wanted: Projection,
    pass: Pass,
    stage: &Stage,
) -> Result<Jobs<Batch>> {
    let lookahead = Lookahead::new(file.clone(), wanted.clone());
    let currencies = vec![OnceLock::new(); file.width()];
    file.clone().jobs(pass, stage, move |chunk| {
        file.check_unclaimed(&chunk)?;
        Batch::build(chunk.lines.len(), &wanted, |place, field| {
            let (file, lookahead, chunk) = (&*file, &lookahead, &chunk);
            let (currency, evidence) = (&currencies[place], OnceCell::new());
            Column { file, lookahead, chunk, place, field, currency, evidence }.to_array()
        })
    })
}

/// The cells at one place in a chunk, on their way to being values of `field`.
struct Column<'a> {
    file: &'a CellFile,
    lookahead: &'a Lookahead,
    chunk: &'a Chunk,
    place: usize,
    field: &'a Field,
    /// The currency sign of the whole column, once a cell has had one.
    currency: &'a OnceLock<char>,
    evidence: OnceCell<Result<Evidence>>,
}

impl Column<'_> {
    fn to_array(&self) -> Result<ArrayRef> {
        let integer = |cell: &str| numbers::simple(cell).filter(|n| n.1.is_none()).map(|n| n.0);
        // What the fast path reads is never rounded, so it suits a `NUMERIC` too.
        let ty = if self.field.ty == Type::Numeric { self.field.ty.base() } else { &self.field.ty };
        match *ty {
            Type::Text => self.text(|_| true),
            Type::Varchar(limit) => self.text(|cell| cell.len() <= limit as usize),
            Type::Char(Some(limit)) => {
                self.text(|cell| cell.len() <= limit as usize && !cell.ends_with(' '))
            }
            Type::BigInt => self.primitive::<Int64Type>(integer, |value| match value {
                Value::Integer(number) => Some(number),
                _ => None,
            }),
            Type::Integer => self.primitive::<Int32Type>(
                |cell| integer(cell)?.try_into().ok(),
                |value| match value {
                    Value::Integer(number) => number.try_into().ok(),
                    _ => None,
                },
            ),
            Type::Double => self.primitive::<Float64Type>(
                |cell| {
                    let number = cell
                        .parse()
                        .ok()
                        .filter(|n: &f64| n.is_normal() || numbers::simple(cell).is_some())?;
                    (!cell.contains('.') || self.has_points()).then_some(number)
                },
                |value| match value {
                    Value::Double(number) => Some(number),
                    _ => None,
                },
            ),
            Type::Decimal { precision, scale } => {
                let limit = 10u128.pow(precision.into());
                let fast = |cell: &str| {
                    let (digits, places) = numbers::simple(cell)?;
                    let missing = u32::from(scale).checked_sub(places.unwrap_or(0))?;
                    let digits = i128::from(digits) * i128::from(10i64.checked_pow(missing)?);
                    let fits = digits.unsigned_abs() < limit;
                    (fits && (places.is_none() || self.has_points())).then_some(digits)
                };
                self.primitive::<Decimal128Type>(fast, |value| match value {
                    Value::Decimal(number) => Some(number.digits),
                    _ => None,
                })
            }
            Type::Date if self.file.options().date_format.is_none() => self
                .primitive::<Date32Type>(dates::simple, |value| match value {
                    Value::Date(days) => Some(days),
                    _ => None,
                }),
            Type::Timestamp | Type::TimestampTz if !self.file.options().has_date_pattern() => {
                let needs_no_zone = self.zone().is_none();
                self.primitive::<TimestampMicrosecondType>(
                    |cell| {
                        let (micros, is_utc) = dates::simple_time(cell)?;
                        (is_utc || needs_no_zone).then_some(micros)
                    },
                    |value| match value {
                        Value::Timestamp(micros) | Value::TimestampTz(micros) => Some(micros),
                        _ => None,
                    },
                )
            }
            _ => {
                let cells = self.chunk.cells(self.place).enumerate();
                let values = cells.map(|(row, (cell, kind))| self.value(row, cell, kind));
                array::build(&self.field.ty, &values.collect::<Result<Vec<_>>>()?)
            }
        }
    }

    /// `fits` says whether a cell can be stored as it is.
    fn text(&self, fits: impl Fn(&str) -> bool) -> Result<ArrayRef> {
        let cells = self.chunk.cells(self.place);
        let mut builder = StringViewBuilder::with_capacity(cells.len());
        for (row, (cell, kind)) in cells.enumerate() {
            if kind != CellKind::Null && fits(cell) {
                builder.append_value(cell);
            } else if let Value::Text(text) = self.value(row, cell, kind)? {
                builder.append_value(text);
            } else {
                builder.append_null();
            }
        }
        Ok(Arc::new(builder.finish()))
    }

    /// `fast` reads a cell in its usual spelling. For any other, `payload` takes the native value
    /// out of a `Value` of the column's type.
    fn primitive<T: ArrowPrimitiveType>(
        &self,
        fast: impl Fn(&str) -> Option<T::Native>,
        payload: impl Fn(Value) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let cells = self.chunk.cells(self.place);
        let mut values = Vec::with_capacity(cells.len());
        let mut nulls = NullBufferBuilder::new(cells.len());
        for (row, (cell, kind)) in cells.enumerate() {
            let value = match fast(cell) {
                None => payload(self.value(row, cell, kind)?),
                value => value,
            };
            nulls.append(value.is_some());
            values.push(value.unwrap_or_default());
        }
        let array = PrimitiveArray::<T>::new(values.into(), nulls.finish());
        Ok(Arc::new(array.with_data_type(self.field.ty.to_arrow())))
    }

    /// Whether a point in this column is sure to be a decimal mark.
    fn has_points(&self) -> bool {
        if let Some(mark) = self.file.options().decimal_mark {
            return mark == DecimalMark::Point;
        }
        match self.evidence.get() {
            Some(Ok(Evidence { mark: Some((mark, _)), .. })) => *mark == DecimalMark::Point,
            Some(Ok(_)) => self.file.locale() == Locale::Unknown,
            _ => false,
        }
    }

    /// The zone of the times that state none, if this column has instants and it is not UTC.
    fn zone(&self) -> Option<Zone> {
        self.file.options().zone.filter(|_| has_instants(&self.field.ty))
    }

    fn cast(&self, value: Value) -> Result<Value> {
        cast_value(localize(value, &self.field.ty, self.zone())?, &self.field.ty, Cast::Assignment)
    }

    fn evidence(&self) -> Result<Evidence> {
        self.evidence.get_or_init(|| self.lookahead.evidence(self.place)).clone()
    }

    fn value(&self, row: usize, cell: &str, kind: CellKind) -> Result<Value> {
        let advise = |error: Error| match self.file.advice(self.chunk.lines[row], cell) {
            Some(advice) => error.advice(advice),
            None => error,
        };
        let value = self.read(cell, kind).map_err(advise).and_then(|value| match value {
            Value::Null if !self.field.nullable => {
                Err(Error::not_null_violation("the cell is empty, but the column is NOT NULL"))
            }
            value => Ok(value),
        });
        value.map_err(|error| match self.evidence.get() {
            // The lookahead's error has its own place, further down the file.
            Some(Err(further_down)) => further_down.clone(),
            _ => error.context(self.file.cell_name(self.chunk.lines[row], &self.field.name)),
        })
    }

    fn read(&self, cell: &str, kind: CellKind) -> Result<Value> {
        let ty = &self.field.ty;
        let spelled = match kind {
            CellKind::Null => return Ok(Value::Null),
            CellKind::Free | CellKind::Exact
                if *ty == Type::Boolean && matches!(cell, "true" | "false") =>
            {
                return Ok(Value::Boolean(cell == "true"));
            }
            CellKind::Nested if self.zone().is_some() => {
                return self.cast(decode_imported_json(cell, &with_text_for_instants(ty))?);
            }
            CellKind::Nested => return decode_imported_json(cell, ty),
            CellKind::String if ty.is_json() => Cow::Owned(json::quote(cell)),
            CellKind::Exact | CellKind::Float if ty.is_integer() => whole_number(cell.into()),
            CellKind::Exact if *ty == BARE_NUMERIC && has_more_places(cell, 10) => {
                return Err(Error::invalid(format!(
                    "{} has more than the 10 places of {ty}; declare a type that holds it",
                    shown(cell)
                )));
            }
            CellKind::Exact | CellKind::Float => cell.into(),
            _ if ty.is_text() || (kind == CellKind::String && *ty == Type::Bytes) => cell.into(),
            _ if cell.trim().is_empty() => return Ok(Value::Null),
            _ if ty.is_integer() => whole_number(self.number(cell.trim())?),
            _ if ty.is_number() => self.number(cell.trim())?,
            _ if has_date(ty) => self.date(cell.trim())?,
            _ => cell.into(),
        };
        let respelled = spelled != cell.trim() && spelled != cell;
        self.cast(Value::Text(spelled.into_owned())).map_err(|error| {
            let names_value = !respelled && error.to_string().contains(cell.trim());
            if names_value { error } else { error.context(shown(cell)) }
        })
    }

    /// `cell` as SQL spells numbers, without its currency sign.
    fn number<'c>(&self, cell: &'c str) -> Result<Cow<'c, str>> {
        let (amount, Some(sign)) = numbers::without_currency(cell) else {
            return self.plain_number(cell, self.file.locale());
        };
        let usual = *self.currency.get_or_init(|| sign);
        if sign != usual {
            let cell = shown(cell);
            return Err(Error::invalid(format!(
                "{cell} is in {sign}, but other cells are in {usual}"
            )));
        }
        // Few currencies have thousandths, so the point in `1.234 €` may well group thousands.
        Ok(self.plain_number(&amount, Locale::MaybeDecimalComma)?.into_owned().into())
    }

    /// What is no number is left for the cast to refuse.
    fn plain_number<'c>(&self, cell: &'c str, locale: Locale) -> Result<Cow<'c, str>> {
        let read = |mark| Number::read(cell, mark).map(|number| Cow::Owned(number.plain()));
        if !numbers::has_mark(cell)
            || read(DecimalMark::Point).or_else(|| read(DecimalMark::Comma)).is_none()
        {
            return Ok(read(DecimalMark::Point).unwrap_or(cell.into()));
        }
        let (mark, line) = match self.file.options().decimal_mark {
            Some(mark) => (Some(mark), None),
            None => self.evidence()?.mark.unzip(),
        };
        let Some(mark) = mark.or(numbers::presumed_mark(cell, locale)) else {
            return Err(Error::invalid(format!(
                "{} could have thousands or a fraction, and no other value in the column says \
                 which; give DECIMAL_SEPARATOR '.' or ','",
                shown(cell)
            )));
        };
        read(mark).ok_or_else(|| {
            let source = line.map_or("DECIMAL_SEPARATOR".into(), |line| format!("line {line}"));
            let (cell, mark) = (shown(cell), mark.symbol());
            Error::invalid(format!("{cell} does not fit the decimal mark '{mark}' of {source}"))
        })
    }

    /// `cell` with its date in ISO's order.
    fn date<'c>(&self, cell: &'c str) -> Result<Cow<'c, str>> {
        let options = self.file.options();
        let for_timestamps =
            options.timestamp_format.iter().filter(|_| self.field.ty != Type::Date);
        let patterns = || for_timestamps.clone().chain(&options.date_format);
        if let Some(respelled) = patterns().find_map(|pattern| dates::by_pattern(cell, pattern)) {
            return Ok(respelled.into());
        }
        let contradicts_iso = patterns().any(|pattern| pattern.starts_with("%Y-%d"));
        if !contradicts_iso && cell.get(..10).and_then(dates::simple).is_some() {
            return Ok(cell.into());
        }
        let refuse = |problem: &str| Error::invalid(format!("{} {problem}", shown(cell)));
        if let Some(pattern) = patterns().next() {
            return Err(refuse(&format!("does not follow the format '{pattern}'")));
        }
        let (date, rest) = match Spelling::read(cell) {
            None => return Ok(cell.into()),
            Some((Spelling::Clear(date), rest)) => (date, rest),
            Some((Spelling::ShortYear, _)) => {
                let mark = cell.chars().find(|c| !c.is_ascii_digit()).unwrap_or('/');
                return Err(refuse(&format!(
                    "has no whole year; give a DATEFORMAT such as '%d{mark}%m{mark}%y'"
                )));
            }
            Some((Spelling::Ordered { day_first, month_first }, rest)) => {
                let contrary = |first: &str, line: u64| {
                    refuse(&format!("is not a date with the {first} first, as on line {line}"))
                };
                let date = if day_first == month_first {
                    day_first.ok_or_else(|| refuse("is not a date"))
                } else {
                    match self.evidence()?.order {
                        Some((Order::DayFirst, at)) => day_first.ok_or_else(|| contrary("day", at)),
                        Some((_, at)) => month_first.ok_or_else(|| contrary("month", at)),
                        None => Err(refuse(
                            "could have the day or the month first, and no other value in the \
                             column says which; give DATEFORMAT '%d/%m/%Y' or '%m/%d/%Y'",
                        )),
                    }
                };
                (date?, rest)
            }
        };
        Ok(format!("{date}{rest}").into())
    }
}

fn has_more_places(cell: &str, places: usize) -> bool {
    Number::read(cell, DecimalMark::Point)
        .is_some_and(|n| n.fraction.trim_end_matches('0').len() > places)
}

/// Spreadsheets and data frames write whole numbers as `12.0` or `1.2E+01`.
fn whole_number(plain: Cow<'_, str>) -> Cow<'_, str> {
    let Some(number) = Number::read(&plain, DecimalMark::Point).filter(|n| n.grouping.is_none())
    else {
        return plain;
    };
    let power = number.exponent.get(1..).map_or(Some(0), |power| power.parse::<u8>().ok());
    let fraction = number.fraction.trim_end_matches('0');
    match power.map(usize::from).filter(|power| *power >= fraction.len()) {
        Some(power) => {
            let whole = Number { fraction: "", exponent: "", ..number }.plain();
            format!("{whole}{fraction:0<power$}").into()
        }
        None => plain,
    }
}
