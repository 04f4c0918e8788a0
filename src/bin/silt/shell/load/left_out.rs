//! The list of what a dump was loaded without. It has each root cause once, with what followed.

use std::fmt::Write;

/// Of the things that one cause kept out, the list names this many.
const MAX_NAMED: usize = 20;

#[derive(Default)]
pub struct LeftOut(Vec<Failed>);

struct Failed {
    /// As `view "totals"`.
    what: String,
    cause: String,
    line: Option<u64>,
}

/// The name in the description of an object, with its quotes.
fn quoted_name(what: &str) -> String {
    what.find('"').map_or(what, |start| &what[start..]).to_lowercase()
}

impl Failed {
    /// Whether it failed only for want of `other`.
    fn follows_from(&self, other: &Self) -> bool {
        let (cause, name) = (self.cause.to_lowercase(), quoted_name(&other.what));
        match other.what.split(' ').next() {
            // Nothing needs "a comment on", "a change to" or "a default for" something.
            Some("a") => false,
            // Without "the rows of" a table, foreign keys that refer to it fail.
            Some("the") => cause.contains("foreign key") && cause.contains(&name),
            Some("function" | "aggregate") if cause.contains(&format!("function {name}")) => true,
            // The name may have its schema before it.
            _ => [name.clone(), name.replacen('"', ".", 1)]
                .iter()
                .any(|name| cause.contains(&format!("{name} not found"))),
        }
    }
}

impl LeftOut {
    pub fn add(&mut self, what: String, cause: &str, line: Option<u64>) {
        let repeated = format!("cannot create {what}: ");
        let cause = cause.strip_prefix(&repeated).unwrap_or(cause).replace('\n', " ");
        self.0.push(Failed { what, cause, line });
    }

    pub fn has(&self, what: &str) -> bool {
        self.0.iter().any(|failed| failed.what == what)
    }

    /// The position of the failure that the one at `at` goes back to.
    fn root_cause(&self, at: usize) -> usize {
        let mut chain = vec![at];
        loop {
            let last = &self.0[chain[chain.len() - 1]];
            let mut causes = (0..self.0.len()).filter(|&other| last.follows_from(&self.0[other]));
            match causes.find(|cause| !chain.contains(cause)) {
                Some(cause) => chain.push(cause),
                // Views that read each other have no root cause.
                None if self.0.iter().any(|other| last.follows_from(other)) => return at,
                None => return chain[chain.len() - 1],
            }
        }
    }

    /// `None` if nothing was left out.
    pub fn report(&self) -> Option<String> {
        let causes: Vec<_> = (0..self.0.len()).map(|at| self.root_cause(at)).collect();
        let mut report = String::from("the dump was loaded without:");
        let mut listed = vec![false; self.0.len()];
        for (at, first) in self.0.iter().enumerate() {
            if causes[at] != at || listed[at] {
                continue;
            }
            let alike: Vec<_> = (at..causes.len())
                .filter(|&i| causes[i] == i && self.0[i].cause == first.cause)
                .collect();
            alike.iter().for_each(|&i| listed[i] = true);
            let line = first.line.map_or(String::new(), |line| format!(" (line {line})"));
            let _ =
                write!(report, "\n{}{line}: {}", self.names(alike.iter().copied()), first.cause);
            let cost = (0..causes.len()).filter(|&i| causes[i] != i && alike.contains(&causes[i]));
            let cost = self.names(cost.filter(|&i| !self.goes_without_saying(i)));
            if !cost.is_empty() {
                let _ = write!(report, "\n  and so without {cost}");
            }
        }
        (!self.0.is_empty()).then_some(report)
    }

    /// Whether it is the rows or a constraint of a missing table, or a comment on anything missing.
    fn goes_without_saying(&self, at: usize) -> bool {
        let what = &self.0[at].what;
        let table = what.strip_prefix("a change to").or(what.strip_prefix("the rows of"));
        what.starts_with("a comment") || table.is_some_and(|name| self.has(&format!("table{name}")))
    }

    fn names(&self, positions: impl Iterator<Item = usize>) -> String {
        let mut names: Vec<&str> = Vec::new();
        for what in positions.map(|at| self.0[at].what.as_str()) {
            if !names.contains(&what) {
                names.push(what);
            }
        }
        match names.split_at_checked(MAX_NAMED) {
            Some((named, more @ [_, ..])) => {
                format!("{} and {} more", named.join(", "), more.len())
            }
            _ => names.join(", "),
        }
    }
}
