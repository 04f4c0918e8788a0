//! Files and dumps as they really come, each against the result that a table states for it.
//!
//! `SILT_FILE_CASES` names a folder with the files and a `README.md`, whose table has rows such as:
//!
//! ```text
//! | `a.csv` | What is odd about it | `SELECT n FROM 'a.csv'` | `1` / `2`, or a message with `SKIP` |
//! ```

use crate::library::required;
use crate::program::{Desk, Ran, run};

struct Case {
    file: String,
    /// The option with which a dump is loaded, if it has to stop at the first error.
    bail: Option<&'static str>,
    statement: String,
    /// Any one of these is right.
    outcomes: Vec<Outcome>,
}

enum Outcome {
    Rows(Vec<String>),
    /// Rows in which zeros at the end of a fraction do not count.
    RowsOfAnyScale(Vec<String>),
    /// Rows after a load that left out views, named each of them, and failed.
    RowsWithoutViews(Vec<String>),
    /// An error or a warning that has this text.
    Message(String),
    Error,
}

/// The parts of `text` that are between backticks.
fn code_spans(text: &str) -> Vec<String> {
    text.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}

impl Outcome {
    /// Panics on wording that it does not know, so that no case passes unread.
    fn parse(text: &str) -> Self {
        let spans = code_spans(text);
        let words: String = text.split('`').step_by(2).collect();
        match words.replace(" / ", "").to_lowercase().trim() {
            "" | "in utc" => Self::Rows(spans),
            ", with any scale" => Self::RowsOfAnyScale(spans),
            "; the load names both views and exits with 1" => Self::RowsWithoutViews(spans),
            "a message with" => Self::Message(spans.concat()),
            "an error" | "an error, not" => Self::Error,
            _ => panic!("unknown wording of a result: {text}"),
        }
    }

    fn holds(&self, dump: &str, load: &Ran, ran: &Ran) -> bool {
        let succeeded = load.status == 0 && ran.status == 0;
        let messages = format!("{}{}", load.err, ran.err);
        match self {
            Self::Rows(rows) => succeeded && ran.out.lines().eq(rows),
            Self::RowsOfAnyScale(rows) => {
                succeeded && ran.out.lines().map(without_scale).eq(rows.iter().cloned())
            }
            Self::RowsWithoutViews(rows) => {
                let views = dump.split("CREATE VIEW ").skip(1);
                let mut names = views.filter_map(|rest| rest.split_whitespace().next());
                (load.status, ran.status) == (1, 0)
                    && ran.out.lines().eq(rows)
                    && names.all(|name| load.err.contains(name))
            }
            Self::Message(part) => messages.contains(part),
            Self::Error => (load.status == 1 || ran.status == 1) && messages.contains("error: "),
        }
    }
}

fn without_scale(row: &str) -> String {
    let cells = row.split(',').map(|cell| match cell.contains('.') {
        true => cell.trim_end_matches('0').trim_end_matches('.'),
        false => cell,
    });
    cells.collect::<Vec<_>>().join(",")
}

impl Case {
    fn parse(row: &str) -> Self {
        let cells: Vec<_> = row.trim_matches('|').split(" | ").collect();
        let [file, form, statement, result] = cells[..] else { panic!("not four cells: {row}") };
        Self {
            file: code_spans(file).concat(),
            bail: (!form.contains("without `--bail`")).then_some("--bail"),
            statement: code_spans(statement).concat(),
            outcomes: result.split(", or ").map(Outcome::parse).collect(),
        }
    }

    fn is_dump(&self) -> bool {
        self.file.ends_with(".sql")
    }

    /// What happened, if it was wrong.
    fn fault(&self, folder: &str) -> Option<String> {
        let desk = Desk::new();
        let database = desk.path("db").display().to_string();
        let silt = |options: &[&str], input: &str| {
            let mut command = desk.command(&[&[&*database], options].concat());
            command.current_dir(folder);
            run(command, input.as_bytes())
        };
        let dump = match self.is_dump() {
            true => std::fs::read_to_string(format!("{folder}/{}", self.file)).unwrap(),
            false => String::new(),
        };
        let load = silt(self.bail.as_slice(), &dump);
        let options = ["--bail", "--format", "csv", "-c", ".headers off", "-f", "-"];
        let ran = silt(&options, &self.statement);
        let has_crashed = [&load, &ran].iter().any(|ran| ran.err.contains("panicked"));
        let is_right = self.outcomes.iter().any(|outcome| outcome.holds(&dump, &load, &ran));
        (has_crashed || !is_right)
            .then(|| format!("{}:\n{}{}{}", self.file, load.err, ran.out, ran.err))
    }
}

fn check(wanted: impl Fn(&Case) -> bool) {
    let folder = required("SILT_FILE_CASES");
    let page = std::fs::read_to_string(format!("{folder}/README.md")).unwrap();
    let rows = page.lines().filter(|line| line.starts_with("| `"));
    let cases: Vec<_> = rows.map(Case::parse).filter(wanted).collect();
    assert!(!cases.is_empty(), "{folder}/README.md lists no such cases");
    let faults: Vec<_> = cases.iter().filter_map(|case| case.fault(&folder)).collect();
    assert!(
        faults.is_empty(),
        "{} of {} are wrong\n{}",
        faults.len(),
        cases.len(),
        faults.join("\n")
    );
}

#[test]
#[ignore = "needs SILT_FILE_CASES"]
fn the_listed_files_have_their_stated_results() {
    check(|case| !case.is_dump());
}

#[test]
#[ignore = "needs SILT_FILE_CASES"]
fn the_listed_dumps_have_their_stated_results() {
    check(Case::is_dump);
}
