//! Fuzzes the statement splitter. `SILT_FUZZ_SECONDS` and `SILT_FUZZ_SEED` make a long run.

use std::time::{Duration, Instant};

use fastrand::Rng;
use siltdb::script::{Dialect, Part, Splitter, tokens};

use crate::library::setting;

const PIECES: &str = "' '' \" ` [ ] ; ; ; \\ . .x $ $$ $a$ $é$ $1 e E' -- /* */ / * - ( 1 1. é 😀 \u{feff} \0 \
    create or replace temp trigger function begin atomic end select";

/// `batch` says how many characters arrive at once.
fn split(script: &str, dialect: Dialect, mut batch: impl FnMut() -> usize) -> Vec<Part> {
    let (mut splitter, mut statements) = (Splitter::default(), Vec::new());
    let mut characters = script.chars().peekable();
    while characters.peek().is_some() {
        splitter.push(characters.by_ref().take(batch()).collect::<String>());
        statements.extend(std::iter::from_fn(|| splitter.next_part(|| dialect)));
    }
    splitter.finish();
    statements.extend(std::iter::from_fn(|| splitter.next_part(|| dialect)));
    statements
}

/// Any text splits the same way however it arrives, into pieces of itself on the lines that they name.
fn check_any(script: &str, dialect: Dialect, rng: &mut Rng) {
    let statements = split(script, dialect, || usize::MAX);
    assert_eq!(statements, split(script, dialect, || rng.usize(1..9)), "{script:?}");
    assert_eq!(tokens(script, dialect).map(|token| token.text).collect::<String>(), script);
    if dialect == Dialect::Silt {
        let texts = statements.iter().map(|statement| statement.text.trim_ascii_end());
        assert!(siltdb::split(script).eq(texts), "{script:?}");
    }
    let mut read = 0;
    for statement in &statements {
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
        0 => format!("'{}'", text.replace('\'', "''")),
        1 => format!("\"{}\"", text.replace('"', "\"\"")),
        2 => format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
        3 => format!("$tag${text}$tag$"),
        4 => format!("/* /* {} */ */", text.replace('*', " * ")),
        _ => format!("--{}\n", text.replace(['\n', '\r'], "")),
    };
    let statement = format!("SELECT {quoted} x");
    let found = split(&format!("{statement};\n{statement}; "), Dialect::Silt, || rng.usize(1..9));
    assert_eq!(found.iter().map(|found| &found.text).collect::<Vec<_>>(), [&statement; 2]);
}

#[test]
fn fuzz_the_splitter() {
    let pieces: Vec<_> =
        PIECES.split(' ').chain([" ", " ", " ", "\n", "\n", "\r\n", "\r"]).collect();
    let deadline = Instant::now() + Duration::from_secs(setting("SILT_FUZZ_SECONDS", 0));
    let (mut rng, mut runs) = (Rng::with_seed(setting("SILT_FUZZ_SEED", 0)), 0);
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
        check_any(&script, if rng.bool() { Dialect::Sqlite } else { Dialect::Silt }, &mut rng);
        check_quoted(&script, &mut rng);
        runs += 1;
    }
    println!("{runs} runs");
}
