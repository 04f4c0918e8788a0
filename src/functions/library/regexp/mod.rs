//! The functions of regular expressions, in PostgreSQL's spelling.

mod search;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use regex_automata::util::captures::Captures;
use regex_automata::util::syntax;

use self::search::Regex;
use super::{check_items, check_length, count, text};
use crate::error::{Error, Result};
use crate::functions::batch::Batch;
use crate::functions::overload::Param::{Integer, Text};
use crate::functions::overload::{Overload, Param, row};
use crate::functions::scalar::Function;
use crate::interrupt;
use crate::value::{Type, Value};

pub(super) fn functions() -> Vec<Function> {
    // The forms that have the text, the pattern, and any number of the parameters after those.
    let forms = |params: &'static [Param], returns: Type, body: fn(&Batch) -> Result<ArrayRef>| {
        (2..=params.len())
            .map(move |given| Overload::batch(&params[..given], returns.clone(), body))
    };
    let texts = || Type::list(Type::Text);
    let replace = forms(&[Text; 4], Type::Text, replace).skip(1);
    let position =
        forms(&[Text, Text, Integer, Integer, Integer, Text, Integer], Type::BigInt, position);
    // The flags may also stand in the place of the option that asks for the end.
    let start =
        forms(&[Text, Text, Integer, Integer, Text, Integer], Type::BigInt, position_of_start);
    // Only SQL that the first release stored can call `regexp_syntax`.
    let syntax = row!([Text(pattern)], Type::Text, text(format!("(?s){}", translate(pattern))));
    vec![
        Function::new("regexp_syntax", [syntax]),
        Function::new("regexp_like", forms(&[Text; 3], Type::Boolean, like)),
        Function::new("regexp_match", forms(&[Text; 3], texts(), first_match)),
        Function::new("regexp_matches", forms(&[Text; 3], Type::list(texts()), all_matches)),
        Function::new("regexp_replace", replace),
        Function::new("regexp_split_to_array", forms(&[Text; 3], texts(), split))
            .alias("regexp_split_to_table"),
        Function::new(
            "regexp_count",
            forms(&[Text, Text, Integer, Text], Type::BigInt, count_matches),
        ),
        Function::new("regexp_instr", position.chain(start.skip(3))),
        Function::new(
            "regexp_substr",
            forms(&[Text, Text, Integer, Integer, Text, Integer], Type::Text, matched_text),
        ),
    ]
}

/// Which argument has a function's flags, if it is given.
#[derive(Clone, Copy)]
enum Flags {
    At(usize),
    /// Like `At`, for a function that takes `g` to mean every match and not only the first.
    WithGlobalAt(usize),
}

/// One row's text and pattern.
struct Search<'a> {
    text: &'a str,
    regex: &'a mut Regex,
    /// How many matches the flags ask for.
    wanted: usize,
    /// The byte from which the next match is looked for, if there can be one.
    next: Option<usize>,
}

impl Search<'_> {
    /// Skips to the character at `position`, counted from 1.
    fn start_at(&mut self, position: Option<&Value>) -> Result<()> {
        let starts = self.text.char_indices().map(|(at, _)| at);
        self.next = starts.chain([self.text.len()]).nth(at_least(1, position, "start")? - 1);
        Ok(())
    }

    /// Where the next match is, and its groups. An empty match may come right after one that is
    /// not.
    fn next(&mut self) -> Result<Option<(Range<usize>, &Captures)>> {
        let Some(from) = self.next.take() else { return Ok(None) };
        let Some(groups) = self.regex.find(self.text, from)? else { return Ok(None) };
        let Some(whole) = groups.get_match() else { return Ok(None) };
        self.next = match whole.is_empty() {
            true => self.text[whole.end()..].chars().next().map(|c| whole.end() + c.len_utf8()),
            false => Some(whole.end()),
        };
        Ok(Some((whole.range(), groups)))
    }

    /// Where a group of one match is. `args` have a start and the match's number after the pattern.
    fn locate(&mut self, args: &[Value], group: Option<&Value>) -> Result<Option<Range<usize>>> {
        self.start_at(args.get(2))?;
        let (number, group) = (at_least(1, args.get(3), "match")?, at_least(0, group, "group")?);
        for _ in 1..number {
            if self.next()?.is_none() {
                return Ok(None);
            }
        }
        Ok(self.next()?.and_then(|(whole, groups)| match (group, groups.group_len()) {
            // A pattern without groups is its own first one.
            (0, _) | (1, 1) => Some(whole),
            (_, count) if group >= count => None,
            _ => groups.get_group(group).map(|span| span.range()),
        }))
    }
}

/// An integer argument, which is `least` if it is left out.
fn at_least(least: usize, argument: Option<&Value>, what: &str) -> Result<usize> {
    let Some(Value::Integer(given)) = argument else { return Ok(least) };
    usize::try_from(*given).ok().filter(|given| *given >= least).ok_or_else(|| {
        Error::invalid(format!("the number of the {what} must be at least {least}, not {given}"))
    })
}

/// Runs `body` with each row's search and arguments.
fn each_search(
    batch: &Batch,
    flags: Flags,
    body: impl Fn(Search<'_>, &[Value]) -> Result<Value>,
) -> Result<ArrayRef> {
    // Most calls have the same pattern in every row.
    let mut last: Option<(String, String, Regex)> = None;
    let (Flags::At(position) | Flags::WithGlobalAt(position)) = flags;
    batch.map_rows(|args| {
        let [Value::Text(text), Value::Text(pattern), ..] = args else { return Ok(Value::Null) };
        let given = args.get(position).map(Value::to_string).unwrap_or_default();
        let wanted = if given.contains('g') { usize::MAX } else { 1 };
        let compiled = match last.take() {
            Some(compiled) if compiled.0 == *pattern && compiled.1 == given => compiled,
            _ => (pattern.clone(), given.clone(), compile(pattern, &given, flags)?),
        };
        body(Search { text, regex: &mut last.insert(compiled).2, wanted, next: Some(0) }, args)
    })
}

fn like(batch: &Batch) -> Result<ArrayRef> {
    let no_flags = || (batch.operands.len() == 2).then(|| Value::Text(String::new()));
    let (Some(Value::Text(pattern)), Some(Value::Text(flags))) =
        (batch.constant(1), batch.constant(2).or_else(no_flags))
    else {
        return each_search(batch, Flags::At(2), |search, _| {
            search.regex.is_match(search.text).map(Value::Boolean)
        });
    };
    // A filter has one pattern, and its texts need not be copied.
    let (texts, mut regex) = (batch.array(0)?, compile(&pattern, &flags, Flags::At(2))?);
    let texts = texts.as_string_view().iter();
    let matches = texts.map(|text| text.map(|text| regex.is_match(text)).transpose());
    Ok(Arc::new(matches.collect::<Result<BooleanArray>>()?))
}

fn first_match(batch: &Batch) -> Result<ArrayRef> {
    each_search(batch, Flags::At(2), |mut search, _| {
        let text = search.text;
        Ok(search.next()?.map_or(Value::Null, |(_, groups)| Value::List(texts_of(groups, text))))
    })
}

fn all_matches(batch: &Batch) -> Result<ArrayRef> {
    each_search(batch, Flags::WithGlobalAt(2), |mut search, _| {
        let (text, mut matches) = (search.text, Vec::new());
        while matches.len() < search.wanted
            && let Some((_, groups)) = search.next()?
        {
            matches.push(Value::List(texts_of(groups, text)));
            check_items(matches.len() * groups.group_len())?;
        }
        Ok(Value::List(matches))
    })
}

/// `substring(text FROM pattern)`: the first group, or the whole match if there is none.
pub(super) fn substring(batch: &Batch) -> Result<ArrayRef> {
    each_search(batch, Flags::At(2), |mut search, _| {
        let text = search.text;
        Ok(search.next()?.map_or(Value::Null, |(_, groups)| texts_of(groups, text).swap_remove(0)))
    })
}

/// The text of each group, or of the whole match if there are no groups.
fn texts_of(groups: &Captures, text: &str) -> Vec<Value> {
    let spans = groups.iter().skip(usize::from(groups.group_len() > 1));
    spans.map(|span| span.map_or(Value::Null, |span| Value::Text(text[span].into()))).collect()
}

fn count_matches(batch: &Batch) -> Result<ArrayRef> {
    each_search(batch, Flags::At(3), |mut search, args| {
        search.start_at(args.get(2))?;
        let mut matches = 0;
        while search.next()?.is_some() {
            matches += 1;
        }
        count(matches)
    })
}

fn matched_text(batch: &Batch) -> Result<ArrayRef> {
    each_search(batch, Flags::At(4), |mut search, args| {
        search.locate(args, args.get(5))?.map_or(Ok(Value::Null), |span| text(&search.text[span]))
    })
}

fn position(batch: &Batch) -> Result<ArrayRef> {
    each_search(batch, Flags::At(5), |mut search, args| {
        let span = search.locate(args, args.get(6))?;
        let at = match args.get(4) {
            None | Some(Value::Integer(0)) => span.map(|span| span.start),
            Some(Value::Integer(1)) => span.map(|span| span.end),
            Some(other) => {
                return Err(Error::invalid(format!("the end option must be 0 or 1, not {other}")));
            }
        };
        character_number(search.text, at)
    })
}

fn position_of_start(batch: &Batch) -> Result<ArrayRef> {
    each_search(batch, Flags::At(4), |mut search, args| {
        character_number(search.text, search.locate(args, args.get(5))?.map(|span| span.start))
    })
}

/// Counts from 1, and gives 0 for no byte.
fn character_number(text: &str, byte: Option<usize>) -> Result<Value> {
    count(byte.map_or(0, |byte| text[..byte].chars().count() + 1))
}

/// An empty match splits nothing off at either end, nor just after another match.
fn split(batch: &Batch) -> Result<ArrayRef> {
    each_search(batch, Flags::At(2), |mut search, _| {
        let (text, mut pieces, mut start) = (search.text, Vec::new(), 0);
        while let Some((found, _)) = search.next()? {
            if !found.is_empty() || (found.start > start && found.start < text.len()) {
                pieces.push(Value::Text(text[start..found.start].into()));
                start = found.end;
                check_items(pieces.len())?;
            }
        }
        pieces.push(Value::Text(text[start..].into()));
        Ok(Value::List(pieces))
    })
}

fn replace(batch: &Batch) -> Result<ArrayRef> {
    each_search(batch, Flags::WithGlobalAt(3), |mut search, args| {
        let Value::Text(replacement) = &args[2] else { return Ok(Value::Null) };
        let (source, mut out, mut copied) = (search.text, String::new(), 0);
        for _ in 0..search.wanted {
            let Some((found, groups)) = search.next()? else { break };
            out.push_str(&source[copied..found.start]);
            expand(replacement, groups, source, &mut out)?;
            copied = found.end;
        }
        text(out + &source[copied..])
    })
}

/// Appends `replacement`, in which `\1` to `\9` stand for groups and `\&` for the whole match.
fn expand(mut replacement: &str, groups: &Captures, source: &str, out: &mut String) -> Result<()> {
    let group = |number: u8| groups.get_group(number.into()).map_or("", |span| &source[span]);
    while let Some((plain, rest)) = replacement.split_once('\\') {
        interrupt::check()?;
        let (meaning, length) = match rest.bytes().next() {
            Some(digit @ b'1'..=b'9') => (group(digit - b'0'), 1),
            Some(b'&') => (group(0), 1),
            Some(b'\\') => ("\\", 1),
            _ => ("\\", 0),
        };
        out.extend([plain, meaning]);
        check_length(out.len())?;
        replacement = &rest[length..];
    }
    out.push_str(replacement);
    check_length(out.len())
}

fn compile(pattern: &str, given: &str, flags: Flags) -> Result<Regex> {
    interrupt::check()?;
    let mut syntax = syntax::Config::new().dot_matches_new_line(true);
    for flag in given.chars() {
        syntax = match (flag, flags) {
            ('i' | 'c', _) => syntax.case_insensitive(flag == 'i'),
            ('n' | 'm' | 's', _) => {
                syntax.multi_line(flag != 's').dot_matches_new_line(flag == 's')
            }
            ('x', _) => syntax.ignore_whitespace(true),
            ('g', Flags::WithGlobalAt(_)) => syntax,
            ('g', Flags::At(_)) => {
                return Err(Error::invalid(
                    "only regexp_matches and regexp_replace take the flag \"g\"; leave it out",
                ));
            }
            _ => return Err(Error::invalid(format!("unknown regular expression flag \"{flag}\""))),
        };
    }
    Regex::new(translate(pattern), syntax)
}

/// The pattern as the `regex` crate spells it.
fn translate(pattern: &str) -> String {
    let (mut out, mut chars) = (String::with_capacity(pattern.len()), pattern.chars());
    while let Some(c) = chars.next() {
        match if c == '\\' { chars.next() } else { None } {
            Some('m') => out.push_str(r"\b{start}"),
            Some('M') => out.push_str(r"\b{end}"),
            Some('y') => out.push_str(r"\b"),
            Some('Y') => out.push_str(r"\B"),
            Some('Z') => out.push_str(r"\z"),
            Some(bracket @ ('<' | '>')) => out.push(bracket),
            Some(other) => out.extend(['\\', other]),
            None => out.push(c),
        }
    }
    out
}
