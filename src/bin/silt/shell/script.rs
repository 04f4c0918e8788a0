//! Where lines of input come from: a file, standard input, or what was typed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use crate::shell::failure::{Failure, Result};
use crate::shell::output::Output;

/// Lines to run.
pub struct Script {
    /// `None` for what was typed, at the prompt or after `-c`.
    pub name: Option<String>,
    reader: BufReader<Box<dyn Read>>,
    pub lines_read: u64,
}

impl Script {
    fn new(name: Option<String>, reader: impl Read + 'static) -> Self {
        Self { name, reader: BufReader::new(Box::new(reader)), lines_read: 0 }
    }

    pub fn typed(text: String) -> Self {
        Self::new(None, Cursor::new(text))
    }

    pub fn standard_input() -> Self {
        Self::new(Some("standard input".to_owned()), io::stdin())
    }

    pub fn file(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|error| Failure::io("read", path.display(), error))?;
        Ok(Self::new(Some(path.display().to_string()), file))
    }

    /// Replaces `line` with the next one, line end included. False at the end of the script.
    pub fn read_line(&mut self, line: &mut Vec<u8>, output: &mut Output) -> Result<bool> {
        if !self.reader.buffer().contains(&b'\n') {
            // The read may wait, perhaps for someone who is waiting for our results.
            output.flush()?;
        }
        line.clear();
        let name = self.name.as_deref().unwrap_or_default();
        self.reader.read_until(b'\n', line).map_err(|error| Failure::io("read", name, error))?;
        self.lines_read += u64::from(!line.is_empty());
        Ok(!line.is_empty())
    }
}
