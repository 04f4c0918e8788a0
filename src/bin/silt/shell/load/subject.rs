//! What a statement of a dump creates or fills. Its first words say so, even if it does not parse.

use siltdb::script::{Dialect, Token, TokenKind, tokens};

/// Words after `CREATE` that only qualify the kind of object.
const MODIFIERS: [&str; 9] = [
    "or",
    "replace",
    "unique",
    "temp",
    "temporary",
    "unlogged",
    "constraint",
    "materialized",
    "recursive",
];

#[derive(Clone, PartialEq)]
pub enum Action {
    /// With the kind of object, such as `view`.
    Create(String),
    Insert,
    Copy,
    /// It adds a constraint or a default, or moves a sequence.
    Amend,
    Comment,
}

#[derive(Clone, PartialEq)]
pub struct Subject {
    pub action: Action,
    /// Only a table's has its schema before it, and only if that is not the default.
    pub name: String,
}

fn unquoted(token: &Token) -> String {
    match (token.kind, token.text.get(1..token.text.len() - 1)) {
        (TokenKind::QuotedName | TokenKind::String, Some(inside)) => {
            inside.replace(&token.text[..1].repeat(2), &token.text[..1])
        }
        _ => token.text.into(),
    }
}

/// The parts of the name that `words` start with.
fn name_parts(words: &[Token]) -> Vec<String> {
    let skipped = words.iter().take_while(|word| word.is_any(&["if", "not", "exists", "only"]));
    let words = &words[skipped.count()..];
    let dots = words.iter().skip(1).step_by(2).take_while(|word| word.text == ".").count();
    words.iter().step_by(2).take(dots + 1).map(unquoted).collect()
}

impl Subject {
    pub fn of(sql: &str) -> Option<Self> {
        let words: Vec<_> =
            tokens(sql, Dialect::Sqlite).filter(|t| !t.is_blank()).take(24).collect();
        let (verb, rest) = words.split_first()?;
        let (action, rest) = match verb.text.to_lowercase().as_str() {
            "create" => {
                let at = rest.iter().position(|word| !word.is_any(&MODIFIERS))?;
                match rest[at].text.to_lowercase() {
                    kind if kind == "virtual" => {
                        (Action::Create("virtual table".into()), rest.get(at + 2..)?)
                    }
                    kind => (Action::Create(kind), &rest[at + 1..]),
                }
            }
            // This is how SQLite's dump creates a virtual table.
            "insert" if rest.get(1)?.is_any(&["sqlite_schema", "sqlite_master"]) => {
                let at = rest.iter().position(|word| word.text == "'table'")?;
                (Action::Create("virtual table".into()), rest.get(at + 2..)?)
            }
            "insert" => {
                (Action::Insert, &rest[rest.iter().position(|w| w.is_any(&["into"]))? + 1..])
            }
            "copy" => (Action::Copy, rest),
            "alter" => (Action::Amend, rest.get(1..)?),
            "comment" => {
                (Action::Comment, rest.get(2 + usize::from(rest.get(1)?.is_any(&MODIFIERS))..)?)
            }
            "select" if rest.get(2)?.is_any(&["setval"]) => (Action::Amend, rest.get(4..)?),
            _ => return None,
        };
        let is_of_table = match &action {
            Action::Create(kind) => kind == "table",
            other => *other != Action::Comment,
        };
        let name = match &name_parts(rest)[..] {
            [schema, table] if is_of_table && !["public", "main"].contains(&&**schema) => {
                format!("{schema}.{table}")
            }
            parts => parts.last()?.clone(),
        };
        Some(Self { action, name })
    }

    /// Whether all rows of a dump are there even without it.
    pub fn is_optional(&self) -> bool {
        matches!(&self.action, Action::Create(kind) if kind != "table")
    }

    pub fn describe(&self) -> String {
        match &self.action {
            Action::Create(kind) => format!("{kind} \"{}\"", self.name),
            Action::Insert | Action::Copy => format!("the rows of \"{}\"", self.name),
            Action::Comment => format!("a comment on \"{}\"", self.name),
            Action::Amend => format!("a change to \"{}\"", self.name),
        }
    }
}
