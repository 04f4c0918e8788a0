//! The prompt, driven through a pseudo-terminal.

#![cfg(unix)]

use rexpect::process::WaitStatus;
use rexpect::session::PtySession;

use crate::program::Desk;

const PATIENCE_MS: u64 = 120_000;

struct Terminal(PtySession);

impl Terminal {
    fn start(desk: &Desk, no_color: &str) -> Self {
        let mut command = desk.command(&["db"]);
        command.env("TERM", "xterm").env("NO_COLOR", no_color).env("PAGER", "tr a-z A-Z");
        let mut terminal =
            Self(rexpect::session::spawn_command(command, Some(PATIENCE_MS)).unwrap());
        terminal.sees("silt> ");
        terminal
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.0.send(keys).unwrap();
        self.0.flush().unwrap();
        self
    }

    /// Waits for `text`, and returns what came before it.
    #[track_caller]
    fn sees(&mut self, text: &str) -> String {
        self.0.exp_string(text).unwrap()
    }

    /// Enters a statement that gives one row, and returns what was printed.
    #[track_caller]
    fn asks(&mut self, keys: &str) -> String {
        let printed = self.types(keys).sees("1 row");
        self.sees("> ");
        printed
    }

    fn leaves(mut self) {
        self.types("\x04").0.exp_eof().unwrap();
        assert!(matches!(self.0.process().wait().unwrap(), WaitStatus::Exited(_, 0)));
    }
}

#[test]
fn a_statement_spans_lines_and_strings_hold_semicolons() {
    let desk = Desk::new();
    let mut terminal = Terminal::start(&desk, "1");
    assert!(terminal.asks("SELECT upper('a;\rb'),\r40 + 2;\r").contains("42"));
    terminal.types("BEGIN;\r").sees("silt*> ");
    terminal.types("SELEC;\r").sees("error: ");
    terminal.types("ROLLBACK;\r").sees("silt> ");
    terminal.leaves();
}

#[test]
fn tab_completes_keywords_tables_columns_commands_and_paths() {
    let desk = Desk::new();
    desk.csv("db", "CREATE TABLE zebras AS SELECT 61 * 61 AS \"stripe count\"");
    desk.write("herd.sql", "SELECT 71 * 71;");
    let mut terminal = Terminal::start(&desk, "1");
    assert!(terminal.asks("sele\t stri\t from zeb\t;\r").contains("3721"));
    assert!(terminal.asks(".rea\t he\t\r").contains("5041"));
    terminal.leaves();
}

#[test]
fn ctrl_c_cancels_and_keeps_the_session() {
    let desk = Desk::new();
    let mut terminal = Terminal::start(&desk, "1");
    terminal.types("SELECT 'never\x03").sees("\n");
    terminal.sees("silt> ");
    terminal.types("SELECT sum(a % 7) FROM generate_series(1, 1000000000000) g(a);\r");
    terminal.sees("Ctrl-C cancels");
    terminal.types("\x03").sees("cancelled");
    assert!(terminal.asks("SELECT 61 * 61;\r").contains("3721"));
    terminal.leaves();
}

#[test]
fn history_outlives_the_session() {
    let desk = Desk::new();
    let mut first = Terminal::start(&desk, "1");
    first.asks("SELECT 61\r* 61;\r");
    first.asks("SELECT 71 * 71;\r");
    first.leaves();
    let mut second = Terminal::start(&desk, "1");
    assert!(second.asks("\x1b[A\r").contains("5041"));
    assert!(second.asks("\x1261\r").contains("3721"));
    second.leaves();
}

#[test]
fn colour_can_be_refused_and_data_brings_none() {
    let desk = Desk::new();
    let query = "SELECT chr(27) || '[35m' AS a;\r";
    let mut plain = Terminal::start(&desk, "1");
    let printed = plain.asks(query) + &plain.types(".mode csv\r").types(query).sees("\\u001b[35m");
    assert!(!printed.contains("\x1b[0m") && !printed.contains("\x1b[35m"), "{printed:?}");
    plain.sees("silt> ");
    plain.leaves();
    let mut coloured = Terminal::start(&desk, "");
    assert!(coloured.asks(query).contains("\x1b[1;34mSELECT\x1b[0m"));
    coloured.leaves();
}

#[test]
fn a_long_result_shows_its_ends_and_a_pager_gets_all_of_it() {
    let desk = Desk::new();
    let mut terminal = Terminal::start(&desk, "1");
    let query = "SELECT 1000 + i FROM generate_series(1, 500) g(i) ORDER BY 1;\r";
    let printed = terminal.types(query).sees("500 rows, 40 shown");
    let has = |number: &str| printed.contains(number);
    assert!(has("1020") && has("1481") && !has("1021") && !has("1480"), "{printed}");
    terminal.sees("silt> ");
    terminal.types(".pager on\r").sees("silt> ");
    assert!(terminal.types(query).sees("500 ROWS").contains("1250"));
    terminal.sees("silt> ");
    terminal.leaves();
}

#[test]
fn the_habits_of_other_shells_work() {
    let desk = Desk::new();
    desk.csv("db", "CREATE TABLE zebras AS SELECT 61 * 61 AS stripes");
    let mut terminal = Terminal::start(&desk, "1");
    assert!(terminal.asks("FROM zebras WHERE stripes > 1;\r").contains("3721"));
    assert!(terminal.asks("\\d zebras\r").contains("stripes"));
    terminal.types("\\d\r").sees("zebras");
    terminal.sees("silt> ");
    terminal.types("exit\r").0.exp_eof().unwrap();
}
