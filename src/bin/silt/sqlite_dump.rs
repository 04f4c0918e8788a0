//! Loading a dump of SQLite, which is known by its first two statements.
//!
//! Its dialect lasts until its transaction ends, so what follows it is read as it would be without.

use crate::failure::Result;
use crate::lexer::{Token, is_any, quote_text, tokens};
use crate::session::Session;

const FIRST_STATEMENTS: [&[&str]; 2] =
    [&["PRAGMA", "foreign_keys", "=", "OFF"], &["BEGIN", "TRANSACTION"]];
/// Keys that SQLite keeps apart, such as 1 and '1', must not replace each other here.
const SETTINGS: [(&str, &str); 2] = [("dialect", "sqlite"), ("on_conflict", "error")];

/// How far one script has come as a dump.
pub enum Dump {
    /// So many of its statements, which are all so far, were those of a dump.
    Starting(usize),
    /// With the statements that put the settings back.
    Loading(String),
    Loaded,
    No,
}

fn words(sql: &str) -> impl Iterator<Item = &str> {
    let words = tokens(sql).filter(|(token, _)| !matches!(token, Token::Space | Token::Comment));
    words.map(|(_, range)| &sql[range])
}

fn starts_with(sql: &str, start: &[&str]) -> bool {
    let mut words = words(sql);
    start.iter().all(|expected| words.next().is_some_and(|word| is_any(word, &[expected])))
}

impl Dump {
    /// Takes note of `sql`, a statement of the script that has just run.
    pub fn advance(&mut self, session: &mut Session, sql: &str) -> Result<()> {
        match self {
            Self::Starting(count) if !starts_with(sql, FIRST_STATEMENTS[*count]) => {
                *self = Self::No
            }
            Self::Starting(0) => *self = Self::Starting(1),
            Self::Starting(_) => {
                let mut restore = String::new();
                for (name, value) in SETTINGS {
                    let before = session.fetch(&format!("SHOW {name}"), &[])?.concat().concat();
                    restore += &format!("SET {name} = {};", quote_text(&before));
                    session.execute_batch(&format!("SET {name} = '{value}'"))?;
                }
                *self = Self::Loading(restore);
            }
            Self::Loading(restore) if !session.in_transaction() => {
                session.execute_batch(restore)?;
                *self = Self::Loaded;
            }
            _ => {}
        }
        Ok(())
    }

    /// Ends the script. A dump does not turn foreign keys back on by itself.
    pub fn finish(self, session: &mut Session) -> Result<()> {
        match self {
            Self::Loading(restore) => session.execute_batch(&restore)?,
            Self::Loaded => {}
            Self::Starting(_) | Self::No => return Ok(()),
        }
        match session.in_transaction() {
            true => Ok(()),
            false => session.execute_batch("PRAGMA foreign_keys=ON"),
        }
    }

    /// Whether the dump's rows are all there even if `sql` fails.
    pub fn can_do_without(&self, sql: &str) -> bool {
        let optional: [&[&str]; 7] = [
            &["CREATE", "VIEW"],
            &["CREATE", "INDEX"],
            &["CREATE", "UNIQUE", "INDEX"],
            &["CREATE", "TRIGGER"],
            &["CREATE", "VIRTUAL"],
            // This is how a dump creates a virtual table.
            &["INSERT", "INTO", "sqlite_schema"],
            &["INSERT", "INTO", "sqlite_master"],
        ];
        matches!(self, Self::Loading(_)) && optional.iter().any(|start| starts_with(sql, start))
    }
}
