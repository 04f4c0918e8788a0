//! A file as a window of decoded text that knows its line number.

use std::io::Read;

use encoding_rs::{Decoder, DecoderResult, UTF_8};

use super::cells::Locator;
use crate::error::{Error, Result};
use crate::files::source::input::Input;
use crate::files::{Allowance, Options};

/// The first window is small, because often only a file's start is wanted.
const FIRST_READ: usize = 64 << 10;
const USUAL_READ: usize = 1 << 20;
/// A dozen windows may be in flight, and cells and values take several times their text.
const WINDOWS_IN_ALLOWANCE: usize = 64;
/// The longest row. It also keeps offsets into a window within 32 bits.
const MAX_WINDOW: usize = 256 << 20;
/// A window this long gets room for the longest row at once, since growing it again would copy it.
const LONG_WINDOW: usize = 32 << 20;

pub(crate) struct TextWindow {
    pub locator: Locator,
    bytes: Box<dyn Read + Send>,
    decoder: Decoder,
    raw: Vec<u8>,
    allowance: Allowance,
    /// Text that has been decoded and not yet taken.
    pub window: String,
    /// The line on which the window starts.
    pub line: u64,
    /// Whether the window reaches the end of the file.
    pub at_end: bool,
    /// Whether a full chunk left rows in the window, which come before any more is read.
    pub has_rows_left: bool,
}

impl TextWindow {
    pub fn open(input: &Input, options: &Options) -> Result<Self> {
        Ok(Self {
            locator: Locator::of_text(input.name()),
            bytes: input.reader()?,
            decoder: options.encoding.unwrap_or(UTF_8).new_decoder(),
            raw: Vec::new(),
            allowance: options.allowance.clone(),
            window: String::new(),
            line: 1,
            at_end: false,
            has_rows_left: false,
        })
    }

    /// Makes a U+FEFF at the start part of the text, and not a byte-order mark.
    pub fn without_bom_handling(self) -> Self {
        Self { decoder: self.decoder.encoding().new_decoder_without_bom_handling(), ..self }
    }

    /// Extends the window, at least doubling it, so that a long row is not scanned many times.
    pub fn read_more(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_rows_left) || self.at_end {
            return Ok(());
        }
        if self.window.len() > MAX_WINDOW {
            let problem = "the row is longer than the limit of 256 MB; is a quote left open?";
            return Err(self.error_at(self.line, Error::limit(problem)));
        }
        let doubled = (2 * self.window.len()).min(MAX_WINDOW + 1);
        if doubled > LONG_WINDOW {
            self.window.reserve_exact(MAX_WINDOW + 4 * USUAL_READ - self.window.len());
        }
        self.read_piece()?;
        while self.window.len() < doubled && !self.at_end {
            self.read_piece()?;
        }
        Ok(())
    }

    fn read_piece(&mut self) -> Result<()> {
        (self.allowance.proceed)()?;
        let usual = USUAL_READ.min(self.allowance.bytes / WINDOWS_IN_ALLOWANCE);
        let wanted = if self.raw.is_empty() { FIRST_READ } else { usual.max(FIRST_READ) };
        self.raw.clear();
        self.raw.reserve(wanted);
        let read = self.bytes.by_ref().take(wanted as u64).read_to_end(&mut self.raw);
        self.at_end = read.map_err(|error| Error::io("read", &self.locator.name, error))? < wanted;

        let mut raw = &self.raw[..];
        loop {
            self.window.reserve(raw.len() + 16);
            let (result, used) = self.decoder.decode_to_string_without_replacement(
                raw,
                &mut self.window,
                self.at_end,
            );
            raw = &raw[used..];
            match result {
                DecoderResult::InputEmpty => return Ok(()),
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => {
                    let problem = format!(
                        "the text is not valid {}; name its encoding, as in ENCODING 'windows-1252'",
                        self.decoder.encoding().name()
                    );
                    let line = self.line + line_breaks(&self.window);
                    return Err(self.error_at(line, Error::invalid(problem)));
                }
            }
        }
    }

    /// The length of the window's whole lines. A last CR may be half of a CRLF, so it waits.
    pub fn whole_lines(&self) -> usize {
        let bytes = self.window.as_bytes();
        if self.at_end {
            return bytes.len();
        }
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        memchr::memrchr2(b'\n', b'\r', bytes).map_or(0, |last| last + 1)
    }

    /// Hands over the window's first `len` bytes, after which comes `line`.
    pub fn take(&mut self, len: usize, line: u64) -> String {
        self.line = line;
        if len == 0 {
            // The start of a long row stays where it is, and is not copied.
            return String::new();
        }
        let rest = self.window.split_off(len);
        std::mem::replace(&mut self.window, rest)
    }

    /// Drops everything before `line`.
    pub fn skip_to(&mut self, line: u64) -> Result<()> {
        self.visit_lines(line, &mut |_, _| {})
    }

    /// Visits and drops each line before `end`, with its number.
    pub fn visit_lines(&mut self, end: u64, visit: &mut dyn FnMut(u64, &str)) -> Result<()> {
        while self.line < end && !(self.at_end && self.window.is_empty()) {
            self.read_more()?;
            let bytes = &self.window.as_bytes()[..self.whole_lines()];
            let (mut at, mut reached) = (0, self.line);
            while reached < end && at < bytes.len() {
                let len = memchr::memchr2(b'\n', b'\r', &bytes[at..]).unwrap_or(bytes.len() - at);
                visit(reached, &self.window[at..at + len]);
                at = after_line_end(bytes, at + len);
                reached += 1;
            }
            self.take(at, reached);
        }
        Ok(())
    }

    /// Puts the file and `line` before the error's message.
    pub fn error_at(&self, line: u64, error: Error) -> Error {
        error.context(self.locator.at(line))
    }
}

/// The position after the LF, CR or CRLF at `at`.
pub(crate) fn after_line_end(bytes: &[u8], at: usize) -> usize {
    if bytes[at..].starts_with(b"\r\n") { at + 2 } else { (at + 1).min(bytes.len()) }
}

/// How many lines end in `text`, as an editor counts.
pub(crate) fn line_breaks(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes);
    ends.filter(|at| !bytes[*at..].starts_with(b"\r\n")).count() as u64
}
