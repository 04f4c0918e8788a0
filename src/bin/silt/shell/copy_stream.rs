//! `COPY … FROM stdin` and `COPY … TO stdout`, which the shell serves through a temporary file.
//!
//! That file has no name, so that it cannot outlive the process. SQL reaches it by its descriptor.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::os::fd::AsRawFd;

use siltdb::script::Token;

use crate::shell::failure::{Failure, Result};
use crate::shell::script::Script;
use crate::shell::session::Session;
use crate::shell::sql::{is_any, quote_text, significant_tokens};

/// Runs any `COPY` statement. Rows for `stdin` are the next lines of `script`, up to `\.`.
pub fn run(session: &mut Session, sql: &str, script: &mut Script) -> Result<()> {
    // The statement may itself write to standard output.
    session.output.flush()?;
    let Some(stream) = stream_word(sql) else { return session.print(sql) };
    let mut file = tempfile::tempfile().map_err(spool_failed)?;
    let path = format!("/dev/fd/{}", file.as_raw_fd());
    let reads = stream.is_any(&["stdin"]);
    let options = with_default_format(&sql[stream.end()..]);
    let sql = format!("{}{}{options}", &sql[..stream.start], quote_text(&path));
    let rename = |failure: Failure| match failure {
        Failure::Error(message, _) => Failure::new(message.replace(&path, "the rows of COPY")),
        Failure::Stop => failure,
    };
    if reads {
        spool(session, script, &file)?;
        session.watch.check()?;
        return session.print(&sql).map_err(rename);
    }
    let result = session.connection().query(&sql, &[]).map_err(|error| rename(error.into()))?;
    session.watch.stop();
    session.warn(result.warnings())?;
    file.rewind().map_err(spool_failed)?;
    let mut rows = BufReader::new(file);
    let mut line = Vec::new();
    while rows.read_until(b'\n', &mut line).map_err(spool_failed)? > 0 {
        session.watch.check()?;
        session.output.bytes(&line)?;
        line.clear();
    }
    Ok(())
}

/// The word `stdin` or `stdout`, if the statement has one in the place of a file.
fn stream_word(sql: &str) -> Option<Token<'_>> {
    let (mut tokens, mut depth) = (significant_tokens(sql), 0);
    let direction = tokens.find(|token| {
        depth += i32::from(token.text == "(") - i32::from(token.text == ")");
        depth == 0 && token.is_any(&["from", "to"])
    })?;
    let expected = if direction.is_any(&["from"]) { "stdin" } else { "stdout" };
    tokens.next().filter(|token| token.is_any(&[expected]))
}

/// The options of a `COPY`, with PostgreSQL's text format unless they name another.
fn with_default_format(options: &str) -> String {
    let tokens: Vec<_> = significant_tokens(options).collect();
    let is = |token: &Token, words: &[&str]| is_any(token.text.trim_matches('"'), words);
    if tokens.iter().any(|token| is(token, &["format", "csv"])) {
        return options.into();
    }
    let (start, rest) = match &tokens[..] {
        [first, rest @ ..] if is(first, &["with"]) => (first.end(), rest),
        all => (0, all),
    };
    let (at, format) = match rest.first() {
        Some(bracket) if bracket.text == "(" => (bracket.end(), "FORMAT text, "),
        _ => (start, " FORMAT text "),
    };
    format!("{}{format}{}", &options[..at], &options[at..])
}

fn spool(session: &mut Session, script: &mut Script, file: &File) -> Result<()> {
    let mut line = Vec::new();
    let mut has_line = script.read_line(&mut line, &mut session.output)?;
    // A typed statement has no rows after it. They are on standard input, up to its end.
    let mut standard_input = (!has_line && script.name.is_none()).then(Script::standard_input);
    let must_be_ended = standard_input.is_none();
    let script = standard_input.as_mut().unwrap_or(script);
    if !must_be_ended {
        session.watch.stop();
        has_line = script.read_line(&mut line, &mut session.output)?;
    }
    let mut writer = BufWriter::new(file);
    // After a failed write the rows are still read, or they would be run as statements.
    let mut written = Ok(());
    while has_line && !matches!(&line[..], b"\\." | b"\\.\n" | b"\\.\r\n") {
        written = written.and_then(|()| writer.write_all(&line));
        has_line = script.read_line(&mut line, &mut session.output)?;
    }
    if must_be_ended && !has_line {
        return Err(Failure::new("the rows of COPY do not end with \\.; is the script cut short?"));
    }
    written.and_then(|()| writer.flush()).map_err(spool_failed)
}

fn spool_failed(error: std::io::Error) -> Failure {
    Failure::io("pass the rows of COPY through", "a temporary file", error)
}
