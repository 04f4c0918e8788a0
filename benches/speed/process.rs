//! A program that runs beside the benchmark.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::Result;

/// It is killed when this is dropped.
pub struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child =
            child.map_err(|error| format!("{}: {error}", command.get_program().display()))?;
        let output = BufReader::new(child.stdout.take().ok_or("the output is not a pipe")?);
        Ok(Self { child, output })
    }

    pub fn send(&mut self, text: &str) -> Result<()> {
        let input = self.child.stdin.as_mut().ok_or("the input is not a pipe")?;
        Ok(input.write_all(text.as_bytes())?)
    }

    /// Waits for the next line that it prints.
    pub fn line(&mut self) -> Result<String> {
        Ok((&mut self.output).lines().next().ok_or("the program has ended")??)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
