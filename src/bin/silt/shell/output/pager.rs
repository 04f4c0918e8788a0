//! Showing a result in the user's pager.

use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};

use super::Output;
use crate::shell::failure::{Failure, Result};

/// It scrolls sideways, keeps colours, and leaves at once if the result fits the screen.
const DEFAULT_PAGER: &str = "less -SRFX";

/// Sends all that `print` writes to the pager, and waits until the user has left that.
pub fn show(output: &mut Output, print: impl FnOnce(&mut Output) -> Result<()>) -> Result<()> {
    output.flush()?;
    let chosen = std::env::var("PAGER").ok().filter(|command| !command.trim().is_empty());
    let command = chosen.as_deref().unwrap_or(DEFAULT_PAGER);
    let failed = |error| Failure::io("run", command, error);
    let mut pager =
        Command::new("sh").args(["-c", command]).stdin(Stdio::piped()).spawn().map_err(failed)?;
    let input = pager.stdin.take().ok_or_else(|| Failure::new("the pager takes no input"))?;

    let input = BufWriter::new(Box::new(input) as Box<dyn Write>);
    let (screen, color) = (std::mem::replace(&mut output.writer, input), output.color);
    // Another pager may print the codes of colours as text.
    (output.in_pager, output.color) = (true, color && chosen.is_none());
    let printed = print(output).and_then(|()| output.flush());
    (output.writer, output.in_pager, output.color) = (screen, false, color);

    let status = pager.wait().map_err(failed)?;
    match printed {
        Err(Failure::Error(..)) => printed,
        _ if status.code().is_some_and(|code| code != 0) => Err(Failure::new(format!(
            "the pager \"{command}\" failed; set PAGER, or use .pager off"
        ))),
        // The pipe breaks if the user leaves the pager early.
        Ok(()) | Err(Failure::Stop) => Ok(()),
    }
}
