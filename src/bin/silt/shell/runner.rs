//! Running a script: each statement or dot command as soon as its last line has been read.

use std::time::Instant;

use siltdb::script::{Part, Splitter};

use crate::shell::commands::{self, Next};
use crate::shell::copy_stream;
use crate::shell::failure::{Failure, Origin, Result};
use crate::shell::load::Dump;
use crate::shell::script::Script;
use crate::shell::session::Session;
use crate::shell::sql::starts_with_any;
use crate::shell::style::Style;

/// How deep `.read` may nest. A script that reads itself stops here.
const MAX_DEPTH: usize = 32;

pub fn run_script(session: &mut Session, mut script: Script) -> Result<()> {
    if session.depth == MAX_DEPTH {
        return Err(Failure::new(format!("scripts read each other {MAX_DEPTH} deep")));
    }
    session.depth += 1;
    let mut dump = Dump::default();
    let outcome = run_lines(session, &mut script, &mut dump);
    session.depth -= 1;
    dump.finish(session, outcome)
}

fn run_lines(session: &mut Session, script: &mut Script, dump: &mut Dump) -> Result<()> {
    let mut splitter = Splitter::default();
    // The last line that was not UTF-8. A statement that touches it must not run.
    let mut garbled = 0;
    // The lines that `COPY` took as its rows, which the splitter never sees.
    let mut copied_lines = 0;
    loop {
        let mut line = Vec::new();
        let has_more = script.read_line(&mut line, &mut session.output)?;
        let mut text = String::from_utf8(line).unwrap_or_else(|error| {
            garbled = script.lines_read;
            String::from_utf8_lossy(error.as_bytes()).into_owned()
        });
        if script.lines_read == 1 && text.starts_with('\u{feff}') {
            text.remove(0);
        }
        // Only the last line lacks its line end, and a terminal would wait if it were read again.
        let is_last = !has_more || !text.ends_with('\n');
        if !splitter.is_pending() {
            dump.see_line(session, &text)?;
        }
        splitter.push(text);
        if is_last {
            splitter.finish();
        }
        while let Some(mut statement) = splitter.next_part(|| session.dialect()) {
            statement.line += copied_lines;
            session.prepare_for(&statement)?;
            let lines_before = script.lines_read;
            let (outcome, scope) =
                dump.run(session, &statement, |session| match garbled >= statement.line {
                    true => Err(Failure::new(format!("line {garbled} is not valid UTF-8"))),
                    false => run_part(session, &statement, script),
                });
            copied_lines += script.lines_read - lines_before;
            let origin = Origin { script: script.name.as_deref(), statement: &statement };
            session.settle(outcome, Some(origin), scope)?;
            if !statement.is_command() {
                dump.advance(session, &statement.text)?;
            }
            if session.watch.was_interrupted() {
                return Ok(());
            }
        }
        if is_last {
            return Ok(());
        }
    }
}

fn run_part(session: &mut Session, part: &Part, script: &mut Script) -> Result<()> {
    session.start_watching();
    if let Some(command) = commands::for_bare_word(&part.text) {
        return run_command(session, command);
    }
    if part.is_command() {
        // A position would be one in SQL that the user never saw.
        return run_command(session, &part.text).map_err(|failure| match failure {
            Failure::Error(message, _) => Failure::new(message),
            Failure::Stop => failure,
        });
    }
    let started = session.timer.then(Instant::now);
    if starts_with_any(&part.text, &["copy"]) {
        copy_stream::run(session, &part.text, script)?;
    } else {
        session.print(&part.text)?;
    }
    if let Some(started) = started {
        session.watch.stop();
        let seconds = started.elapsed().as_secs_f64();
        session.output.styled(&format!("Time: {seconds:.3} s\n"), Style::Faint)?;
    }
    Ok(())
}

fn run_command(session: &mut Session, line: &str) -> Result<()> {
    match commands::run(session, line)? {
        Next::Continue => Ok(()),
        Next::Read(script) => run_script(session, script),
    }
}
