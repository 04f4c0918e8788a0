//! Loading a dump of SQLite, which is known by its first two statements.
//!
//! Its dialect lasts until its transaction ends, so what follows it is read as it would be without.

use crate::failure::Result;
use crate::session::{Bail, Session};
use crate::sql::{quote_text, starts_with_all};

const FIRST_STATEMENTS: [&[&str]; 2] =
    [&["PRAGMA", "foreign_keys", "=", "OFF"], &["BEGIN", "TRANSACTION"]];
/// Keys that SQLite keeps apart, such as 1 and '1', must not replace each other here.
const SETTINGS: [(&str, &str); 2] = [("dialect", "sqlite"), ("on_conflict", "error")];

/// How far one script has come as a dump.
pub enum Dump {
    /// The script's statements so far, which are this many, are those with which a dump starts.
    Starting(usize),
    /// The dump's transaction is open. The SQL restores the settings that were changed for it.
    Loading(String),
    Loaded,
    No,
}

impl Dump {
    /// Takes note of `sql`, a statement of the script that has just run.
    pub fn advance(&mut self, session: &mut Session, sql: &str) -> Result<()> {
        match self {
            Self::Starting(count) if !starts_with_all(sql, FIRST_STATEMENTS[*count]) => {
                *self = Self::No
            }
            Self::Starting(0) => *self = Self::Starting(1),
            Self::Starting(_) => {
                let mut restore = String::new();
                let on_view_error = if session.bail == Bail::Always { "error" } else { "warn" };
                for (name, value) in SETTINGS.into_iter().chain([("on_view_error", on_view_error)])
                {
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
        matches!(self, Self::Loading(_)) && optional.iter().any(|start| starts_with_all(sql, start))
    }
}
