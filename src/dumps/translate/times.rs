//! SQLite's functions of dates and times, which give text or numbers.

use super::term::{Affinity, Kind, Spelling, Term, helper, refusal, string, timestamp};
use crate::error::Result;
use crate::functions::sqlite::time::check_modifier;
use crate::value::Type;

const NOW: &str = "(now() AT TIME ZONE 'UTC')";
/// The letters after a `%` that Silt's `strftime` writes as SQLite's does.
const FORMAT_LETTERS: &str = "defFGgHIjklmMpPRsSTUuVwWY%";

pub(super) fn call(name: &str, args: &[Term]) -> Result<Option<Term>> {
    let written = |format: &str, args| -> Result<String> {
        Ok(format!("strftime({}, {})", string(format), instant(args)?))
    };
    let words = |sql| Term { affinity: Affinity::NoneOfWords, ..Term::new(sql, Kind::Text) };
    Ok(Some(match (name, args) {
        ("date" | "current_date", _) => words(written("%Y-%m-%d", args)?),
        ("time" | "current_time", _) => words(written("%H:%M:%S", args)?),
        ("datetime" | "current_timestamp", _) => words(written("%Y-%m-%d %H:%M:%S", args)?),
        ("julianday", _) => Term::new(helper("julianday", &[&instant(args)?]), Kind::Real),
        ("unixepoch", _) => {
            Term::new(format!("CAST({} AS BIGINT)", written("%s", args)?), Kind::Integer)
        }
        ("strftime", [format, rest @ ..]) => {
            let known = format.text_literal().filter(|format| is_known_format(format));
            let known = known.ok_or_else(|| refusal(format_args!("strftime({})", format.sql)))?;
            let sql = written(known, rest)?;
            if known.contains("-%") { words(sql) } else { Term::new(sql, Kind::Text) }
        }
        _ => return Ok(None),
    }))
}

fn is_known_format(format: &str) -> bool {
    let mut chars = format.chars();
    while chars.any(|c| c == '%') {
        if !chars.next().is_some_and(|letter| FORMAT_LETTERS.contains(letter)) {
            return false;
        }
    }
    true
}

/// A time and its modifiers, as a `TIMESTAMP`.
fn instant(args: &[Term]) -> Result<String> {
    let Some((value, modifiers)) = args.split_first() else { return Ok(NOW.into()) };
    let mut given = vec![match &value.kind {
        _ if value.text_literal().is_some_and(|text| text.eq_ignore_ascii_case("now")) => {
            NOW.into()
        }
        Kind::Typed(_, Spelling::Count(_) | Spelling::Unknown) => value.plain()?.sql,
        Kind::Typed(ty @ (Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz), _) => {
            // The column held no counts, so this would be null for every row.
            if modifiers.first().and_then(Term::text_literal) == Some("unixepoch") {
                return Err(refusal(format_args!("'unixepoch' for {}", value.sql)));
            }
            timestamp(&value.sql, ty)
        }
        kind if kind.is_number() => value.as_real()?,
        _ => value.as_text()?,
    }];
    let modified = |given: &[String]| match given {
        [now] if now == NOW => now.clone(),
        _ => helper("time", &[&given.join(", ")]),
    };
    for modifier in modifiers {
        // The local time is that of the session, not that of the machine.
        match modifier.text_literal().map(str::to_ascii_lowercase).as_deref() {
            Some("localtime") => {
                given = vec![format!("CAST({} AT TIME ZONE 'UTC' AS TIMESTAMP)", modified(&given))];
            }
            Some("utc") => {
                given =
                    vec![format!("(CAST({} AS TIMESTAMPTZ) AT TIME ZONE 'UTC')", modified(&given))];
            }
            literal => {
                literal.map(check_modifier).transpose()?;
                given.push(modifier.as_text()?);
            }
        }
    }
    Ok(modified(&given))
}
