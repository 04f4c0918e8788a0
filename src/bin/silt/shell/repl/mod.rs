//! The interactive prompt.

mod complete;
mod keywords;

use std::borrow::Cow;
use std::cell::RefCell;
use std::path::PathBuf;

use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper};
use siltdb::script::{Dialect, Splitter, TokenKind, tokens};

use crate::shell::commands::for_bare_word;
use crate::shell::failure::{Failure, Result};
use crate::shell::runner::run_script;
use crate::shell::script::Script;
use crate::shell::session::Session;
use crate::shell::style::{Style, has_color};

const HISTORY_FILE: &str = ".silt_history";
const HISTORY_ENTRIES: usize = 5000;

pub fn run(session: &mut Session, location: &str) -> Result<()> {
    session.interactive = true;
    session.watch.catch_interrupts()?;
    greet(session, location)?;

    let session = RefCell::new(session);
    let config = Config::builder().completion_type(CompletionType::List).history_ignore_space(true);
    let config = config.max_history_size(HISTORY_ENTRIES)?.build();
    let mut editor = Editor::<Prompt, FileHistory>::with_config(config)?;
    editor.set_helper(Some(Prompt { session: &session, color: has_color(true) }));
    let mut history = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
    if let Some(path) = history.clone().filter(|path| path.exists()) {
        keep_history_if(editor.load_history(&path), &mut history);
    }

    loop {
        session.borrow_mut().output.flush()?;
        session.borrow().watch.reset();
        let prompt = if session.borrow().in_transaction() { "silt*> " } else { "silt> " };
        let entry = match editor.readline(prompt) {
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(ReadlineError::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                Failure::new("the line is not valid UTF-8").report(None);
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        if editor.add_history_entry(entry.trim_end())?
            && let Some(path) = history.clone()
        {
            keep_history_if(editor.append_history(&path), &mut history);
        }
        let mut session = session.borrow_mut();
        session.watch.reset();
        run_script(&mut session, Script::typed(entry))?;
    }
}

fn greet(session: &mut Session, location: &str) -> Result<()> {
    let place = if location == ":memory:" { "in memory: nothing is saved" } else { location };
    session.output.line(&format!("Silt {} ({place})", env!("CARGO_PKG_VERSION")))?;
    session.output.styled("Type .help for help, Ctrl-D to leave.", Style::Faint)?;
    session.output.text("\n")
}

/// A home that cannot be written is worth one message, not the session.
fn keep_history_if(outcome: rustyline::Result<()>, history: &mut Option<PathBuf>) {
    if let Err(error) = outcome
        && let Some(path) = history.take()
    {
        Failure::new(format!("cannot keep the history in {}: {error}", path.display()))
            .report(None);
    }
}

impl From<ReadlineError> for Failure {
    fn from(error: ReadlineError) -> Self {
        Self::new(format!("cannot use the terminal: {error}"))
    }
}

/// What the line editor asks while the user types.
struct Prompt<'a, 'b> {
    session: &'a RefCell<&'b mut Session>,
    color: bool,
}

impl Helper for Prompt<'_, '_> {}

impl Hinter for Prompt<'_, '_> {
    type Hint = String;
}

impl Validator for Prompt<'_, '_> {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let mut splitter = Splitter::default();
        splitter.push(format!("{}\n", context.input()));
        while splitter.next_part(|| self.session.borrow_mut().dialect()).is_some() {}
        Ok(match splitter.is_pending() && for_bare_word(context.input()).is_none() {
            true => ValidationResult::Incomplete,
            false => ValidationResult::Valid(None),
        })
    }
}

impl Completer for Prompt<'_, '_> {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        complete::at(line, at, &mut self.session.borrow_mut())
    }
}

impl Highlighter for Prompt<'_, '_> {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        if !self.color || line.trim_start().starts_with('.') {
            return line.into();
        }
        let painted = tokens(line, Dialect::Silt).map(|token| {
            let style = match token.kind {
                TokenKind::Word if keywords::contains(token.text) => Style::Keyword,
                TokenKind::String => Style::String,
                TokenKind::Number => Style::Number,
                TokenKind::Comment => Style::Faint,
                _ => Style::Plain,
            };
            style.paint(token.text, self.color)
        });
        Cow::Owned(painted.collect())
    }

    fn highlight_prompt<'b, 's: 'b, 'p: 'b>(&'s self, prompt: &'p str, _: bool) -> Cow<'b, str> {
        Style::Bold.paint(prompt, self.color)
    }

    /// Each key redraws the whole entry, which a long paste could not afford.
    fn highlight_char(&self, line: &str, _: usize, kind: CmdKind) -> bool {
        self.color && kind != CmdKind::MoveCursor && line.len() < 1000
    }
}
