//! Knowing a dump by its first two statements, and running one that is all in memory.

use crate::error::Result;
use crate::session::Session;
use crate::syntax::Dialect;
use crate::syntax::lexer::tokens;

/// The program that wrote a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DumpSource {
    /// `.dump` of `sqlite3`.
    Sqlite,
    /// `pg_dump`.
    Postgres,
}

impl DumpSource {
    /// What wrote `script`, if it starts with the two statements that all dumps of that program do.
    pub fn of(script: &str) -> Option<Self> {
        let starts_with = |words: &str| {
            let mut found = tokens(script, Dialect::Sqlite).filter(|token| !token.is_blank());
            words.split(' ').all(|word| found.next().is_some_and(|token| token.is_any(&[word])))
        };
        if starts_with("PRAGMA foreign_keys = OFF ; BEGIN TRANSACTION ;") {
            return Some(Self::Sqlite);
        }
        starts_with("SET statement_timeout = 0 ; SET lock_timeout = 0 ;").then_some(Self::Postgres)
    }

    /// The settings under which its statements must run, besides `dump_mode`.
    pub fn settings(self) -> &'static [(&'static str, &'static str)] {
        match self {
            // Keys that SQLite keeps apart, such as 1 and '1', must not replace each other here.
            Self::Sqlite => &[("dialect", "sqlite"), ("on_conflict", "error")],
            Self::Postgres => &[("dialect", "silt")],
        }
    }
}

/// Has `run` run a dump under its settings, and puts the session's back. A script has no way to give
/// warnings, so nothing is left out. If it fails, the transaction that it began is rolled back.
pub(crate) fn as_dump(
    session: &mut Session,
    source: DumpSource,
    run: impl FnOnce(&mut Session) -> Result<()>,
) -> Result<()> {
    let (was_in_transaction, had_foreign_keys) = (session.in_transaction(), session.foreign_keys);
    let saved =
        session.override_settings(&[source.settings(), &[("dump_mode", "strict")]].concat());
    let outcome = run(session);
    if outcome.is_err() && !was_in_transaction {
        session.roll_back();
    }
    session.restore_settings(saved);
    // A dump does not turn foreign keys back on by itself.
    session.foreign_keys |= had_foreign_keys && !session.in_transaction();
    outcome
}
