//! Fuzzes the shell's statement splitter. `SILT_FUZZ_SECONDS` and `SILT_FUZZ_SEED` make a long run.

#[allow(dead_code, reason = "the splitter needs only a part of it")]
#[path = "../../../src/bin/silt/lexer.rs"]
mod lexer;
#[allow(dead_code, reason = "the shell needs more of it")]
#[path = "../../../src/bin/silt/splitter.rs"]
mod splitter;

use std::time::{Duration, Instant};

use fastrand::Rng;
use splitter::{Splitter, Statement};

use super::count;

const PIECES: &str = "' '' \" ` [ ] ; ; ; \\ . .x $ $$ $a$ $é$ $1 e E' -- /* */ / * - ( 1 1. é 😀 \u{feff} \0 \
    create or replace temp trigger function begin atomic end select";

/// `batch` says how many lines arrive at once.
fn split(script: &str, is_sqlite: bool, mut batch: impl FnMut() -> usize) -> Vec<Statement> {
    let (mut splitter, mut statements) = (Splitter::default(), Vec::new());
    let mut lines = script.split_inclusive('\n').peekable();
    while lines.peek().is_some() {
        splitter.push(lines.by_ref().take(batch()).collect());
        statements.extend(std::iter::from_fn(|| splitter.next(|| is_sqlite)));
    }
    statements.extend(splitter.finish());
    statements
}

/// Any text splits the same way however it arrives, into pieces of itself on the lines that they name.
fn check_any(script: &str, is_sqlite: bool, rng: &mut Rng) {
    let statements = split(script, is_sqlite, || usize::MAX);
    assert_eq!(statements, split(script, is_sqlite, || rng.usize(1..3)), "{script:?}");
    let mut read = 0;
    // An unclosed comment is handed on as a bare "/*".
    for statement in statements.iter().filter(|statement| statement.text != "/*") {
        let line_start: usize =
            script.split_inclusive('\n').take(statement.line as usize - 1).map(str::len).sum();
        let from = read.max(line_start);
        let gap = script[from..].find(&statement.text).unwrap_or_else(|| panic!("{script:?}"));
        assert!(!script[line_start..from + gap].contains('\n'), "{script:?}: {statement:?}");
        read = from + gap + statement.text.len();
    }
}

/// Any text, once quoted or in a comment, stays inside its statement.
fn check_quoted(text: &str, rng: &mut Rng) {
    let quoted = match rng.u8(..6) {
        0 => lexer::quote_text(text),
        1 => lexer::quote_name(text),
        2 => format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
        3 => format!("$tag${text}$tag$"),
        4 => format!("/* /* {} */ */", text.replace('*', " * ")),
        _ => format!("--{}\n", text.replace(['\n', '\r'], "")),
    };
    let statement = format!("SELECT {quoted} x");
    let found = split(&format!("{statement};\n{statement}; "), false, || rng.usize(1..3));
    assert_eq!(found.iter().map(|found| &found.text).collect::<Vec<_>>(), [&statement; 2]);
}

#[test]
fn fuzz_the_splitter() {
    let pieces: Vec<_> =
        PIECES.split(' ').chain([" ", " ", " ", "\n", "\n", "\r\n", "\r"]).collect();
    let deadline = Instant::now() + Duration::from_secs(count("SILT_FUZZ_SECONDS", 0));
    let (mut rng, mut runs) = (Rng::with_seed(count("SILT_FUZZ_SEED", 0)), 0);
    while runs < 3000 || Instant::now() < deadline {
        // A few kinds of piece at a time meet each other more often than all would.
        let kinds = rng.usize(2..16);
        let chosen = rng.choose_multiple(&pieces, kinds);
        let mut script: String =
            (0..rng.usize(..30)).map(|_| *chosen[rng.usize(..kinds)]).collect();
        script.extend((rng.u8(..8) == 0).then(|| rng.char(..)));
        if rng.u8(..8) == 0 {
            script.insert_str(0, "create trigger t begin ");
        }
        check_any(&script, rng.bool(), &mut rng);
        check_quoted(&script, &mut rng);
        runs += 1;
    }
    println!("{runs} runs");
}
