//! Functions of text and bytes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, StringViewArray};
use arrow::datatypes::Int64Type;

use super::{check_length, count, regexp, text};
use crate::error::{Error, Result};
use crate::functions::batch::Batch;
use crate::functions::overload::{Overload, Param, row};
use crate::functions::scalar::Function;
use crate::interrupt::Pace;
use crate::value::{Type, Value};

pub(super) fn functions() -> Vec<Function> {
    let byte_count = || row!([Bytes(bytes)], Type::Integer, count(bytes.len()));
    let concat = Overload::row(&[Param::Any], Type::Text, |args| text(join(args, "")));
    let concat_ws = Overload::row(&[Param::Text, Param::Any], Type::Text, |args| match args {
        [Value::Text(separator), values @ ..] => text(join(values, separator)),
        _ => Ok(Value::Null),
    });
    let format = Overload::row(&[Param::Text, Param::Any], Type::Text, |args| match args {
        [Value::Text(template), values @ ..] => format(template, values).map(Value::Text),
        _ => Ok(Value::Null),
    });
    let quote_value =
        || Overload::row(&[Param::Any], Type::Text, |args| text(quote_literal(&args[0])));
    let characters = Overload::row(&[Param::Integer], Type::Text, |codes| {
        codes.iter().map(character).collect::<Result<_>>().map(Value::Text)
    });
    let repeat = row!([Text(s), Integer(times)], Type::Text, {
        let times = usize::try_from(*times).unwrap_or(0);
        check_length(s.len().saturating_mul(times)).and_then(|()| text(s.repeat(times)))
    });
    let lpad = [
        row!([Text(s), Integer(width)], Type::Text, pad(s, *width, " ", Side::Left)),
        row!([Text(s), Integer(width), Text(fill)], Type::Text, pad(s, *width, fill, Side::Left)),
    ];
    let rpad = [
        row!([Text(s), Integer(width)], Type::Text, pad(s, *width, " ", Side::Right)),
        row!([Text(s), Integer(width), Text(fill)], Type::Text, pad(s, *width, fill, Side::Right)),
    ];
    let position = [
        Overload::batch(&[Param::Text; 2], Type::Integer, position),
        row!([Bytes(bytes), Bytes(part)], Type::Integer, {
            count(memchr::memmem::find(bytes, part).map_or(0, |i| i + 1))
        }),
    ];
    let chr = row!(
        [Integer(code)],
        Type::Text,
        match code {
            0 => Err(Error::invalid("0 is not the code of a character")),
            _ => text(character(&Value::Integer(*code))?),
        }
    );
    vec![
        Function::new("strpos", position).alias("instr").alias("position"),
        Function::new("chr", [chr]),
        Function::new(
            "length",
            [Overload::batch(&[Param::Text], Type::Integer, length), byte_count()],
        )
        .alias("char_length")
        .alias("character_length"),
        Function::new(
            "octet_length",
            [row!([Text(s)], Type::Integer, count(s.len())), byte_count()],
        ),
        Function::new("substring", substring_forms()).alias("substr"),
        Function::new("concat", [concat.variadic().taking_nulls()]),
        Function::new("concat_ws", [concat_ws.variadic().taking_nulls()]),
        Function::new("format", [format.variadic().taking_nulls()]),
        Function::new("quote_ident", [row!([Text(name)], Type::Text, text(quote_ident(name)))]),
        Function::new("quote_literal", [quote_value()]),
        Function::new("quote_nullable", [quote_value().taking_nulls()]).alias("quote"),
        Function::new("repeat", [repeat]),
        Function::new("lpad", lpad),
        Function::new("rpad", rpad),
        Function::new("char", [characters.variadic()]),
    ]
}

fn length(batch: &Batch) -> Result<ArrayRef> {
    let (texts, mut pace) = (batch.array(0)?, Pace::default());
    let mut length = |s: &str| pace.step(s.len()).map(|()| s.chars().count() as i32);
    let lengths = texts.as_string_view().iter().map(|s| s.map(&mut length).transpose());
    Ok(Arc::new(lengths.collect::<Result<Int32Array>>()?))
}

fn position(batch: &Batch) -> Result<ArrayRef> {
    let (texts, parts) = (batch.array(0)?, batch.array(1)?);
    let mut pace = Pace::default();
    let mut find = |(s, part): (&str, &str)| {
        pace.step(s.len() + part.len())?;
        Ok(s.find(part).map_or(0, |at| s[..at].chars().count() as i32 + 1))
    };
    let pairs = texts.as_string_view().iter().zip(parts.as_string_view());
    Ok(Arc::new(
        pairs
            .map(|(s, part)| s.zip(part).map(&mut find).transpose())
            .collect::<Result<Int32Array>>()?,
    ))
}

fn substring_forms() -> [Overload; 5] {
    [
        Overload::batch(&[Param::Text, Param::Integer], Type::Text, substring),
        Overload::batch(&[Param::Text, Param::Integer, Param::Integer], Type::Text, substring),
        Overload::batch(&[Param::Text, Param::Text], Type::Text, regexp::substring),
        row!([Bytes(bytes), Integer(start)], Type::Bytes, sub_bytes(bytes, *start, None)),
        row!(
            [Bytes(bytes), Integer(start), Integer(n)],
            Type::Bytes,
            sub_bytes(bytes, *start, Some(*n))
        ),
    ]
}

/// The positions from 0 that `count` items from position `start`, counted from 1, cover.
fn span(start: i64, count: Option<i64>) -> Result<Range<usize>> {
    if count.is_some_and(|count| count < 0) {
        return Err(Error::invalid("a substring cannot have a negative length"));
    }
    let end = count.map_or(i64::MAX, |count| start.saturating_add(count));
    Ok((start.max(1) - 1) as usize..(end.max(1) - 1) as usize)
}

fn sub_bytes(bytes: &[u8], start: i64, count: Option<i64>) -> Result<Value> {
    let Range { start, end } = span(start, count)?;
    Ok(Value::Bytes(bytes[start.min(bytes.len())..end.min(bytes.len())].to_vec()))
}

fn substring(batch: &Batch) -> Result<ArrayRef> {
    let (texts, starts) = (batch.array(0)?, batch.array(1)?);
    let counts = (batch.operands.len() > 2).then(|| batch.array(2)).transpose()?;
    let counts = counts.as_ref().map(|counts| counts.as_primitive::<Int64Type>());
    let offset = |s: &str, chars: usize| s.char_indices().nth(chars).map_or(s.len(), |(at, _)| at);
    let rows = texts.as_string_view().iter().zip(starts.as_primitive::<Int64Type>()).enumerate();
    let mut pace = Pace::default();
    let parts = rows.map(|(row, pair)| match pair {
        (Some(s), Some(start)) if counts.is_none_or(|counts| counts.is_valid(row)) => {
            let span = span(start, counts.map(|counts| counts.value(row)))?;
            pace.step(s.len())?;
            let rest = &s[offset(s, span.start)..];
            Ok(Some(if span.len() >= rest.len() {
                rest
            } else {
                &rest[..offset(rest, span.len())]
            }))
        }
        _ => Ok(None),
    });
    Ok(Arc::new(parts.collect::<Result<StringViewArray>>()?))
}

/// Where padding goes.
enum Side {
    Left,
    Right,
}

fn pad(s: &str, width: i64, fill: &str, side: Side) -> Result<Value> {
    let width = usize::try_from(width).unwrap_or(0);
    check_length(width)?;
    let kept: String = s.chars().take(width).collect();
    let padding: String = fill.chars().cycle().take(width - kept.chars().count()).collect();
    text(match side {
        Side::Left => padding + &kept,
        Side::Right => kept + &padding,
    })
}

fn join(values: &[Value], separator: &str) -> String {
    let texts: Vec<_> = values.iter().filter(|v| !v.is_null()).map(Value::to_string).collect();
    texts.join(separator)
}

fn character(code: &Value) -> Result<char> {
    let character = match code {
        Value::Integer(code) => u32::try_from(*code).ok().and_then(char::from_u32),
        _ => None,
    };
    character.ok_or_else(|| Error::invalid(format!("{code} is not the code of a character")))
}

fn quote_literal(value: &Value) -> String {
    match value {
        Value::Null => "NULL".into(),
        _ => format!("'{}'", value.to_string().replace('\'', "''")),
    }
}

fn quote_ident(name: &str) -> String {
    /// PostgreSQL's reserved words that sqlparser would take for an alias.
    const RESERVED: &str = "all and any array as asc asymmetric authorization between binary both \
        case cast check collate collation column concurrently constraint create current_catalog \
        current_date current_role current_schema current_time current_timestamp current_user \
        default deferrable desc distinct do else false foreign freeze grant ilike in initially \
        into is isnull leading like localtime localtimestamp not notnull null only or overlaps \
        placing primary references session_user similar some symmetric table then to trailing \
        true unique user variadic verbose when";
    use sqlparser::keywords::{ALL_KEYWORDS, ALL_KEYWORDS_INDEX, RESERVED_FOR_TABLE_ALIAS};
    let keyword =
        ALL_KEYWORDS.binary_search(&name.to_uppercase().as_str()).map(|i| ALL_KEYWORDS_INDEX[i]);
    let is_reserved = keyword.is_ok_and(|keyword| RESERVED_FOR_TABLE_ALIAS.contains(&keyword))
        || RESERVED.split_whitespace().any(|word| word == name);
    let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_');
    if is_plain && !is_reserved {
        name.into()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

/// PostgreSQL's `format`: `%[position$][-][width]` and one of `s`, `I` and `L`.
fn format(template: &str, values: &[Value]) -> Result<String> {
    let invalid = |problem: &str| Error::invalid(format!("format('{template}'): {problem}"));
    let (mut out, mut rest, mut next) = (String::new(), template, 0);
    while let Some((before, after)) = rest.split_once('%') {
        out.push_str(before);
        let end = after.find(|c: char| !c.is_ascii_digit() && c != '$' && c != '-');
        let (options, after) =
            after.split_at(end.ok_or_else(|| invalid("it ends inside a specifier"))?);
        let (kind, after) = after.split_at_checked(1).unwrap_or(("", after));
        rest = after;
        if kind == "%" && options.is_empty() {
            out.push('%');
            continue;
        }
        let (position, width) = options.split_once('$').unwrap_or(("", options));
        next = if position.is_empty() { next + 1 } else { position.parse().unwrap_or(0_usize) };
        let value = values.get(next.wrapping_sub(1)).ok_or_else(|| invalid("too few arguments"))?;
        let piece = match (kind, value) {
            ("s", Value::Null) => String::new(),
            ("s", _) => value.to_string(),
            ("L", _) => quote_literal(value),
            ("I", Value::Null) => return Err(invalid("NULL cannot be a name")),
            ("I", _) => quote_ident(&value.to_string()),
            _ => return Err(invalid("the specifiers are %s, %I, %L and %%")),
        };
        let columns: usize = width.trim_start_matches('-').parse().unwrap_or(0);
        check_length(columns)?;
        let padding = " ".repeat(columns.saturating_sub(piece.chars().count()));
        out.extend(if width.starts_with('-') { [piece, padding] } else { [padding, piece] });
    }
    Ok(out + rest)
}
