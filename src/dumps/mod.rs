//! Loads SQLite's dumps, as a client of a session. Their spellings, and `pg_dump`'s, end in the parser.
//!
//! While `dialect` is `sqlite`, a [`Loader`] stands between the API and the session. It rewrites a
//! statement into one that means the same here, and has the session run that:
//!
//! - SQLite has no booleans ([`booleans`]), and spells some things differently ([`spellings`]).
//! - It checks little when something is defined, so its dumps come in an order that Silt would
//!   refuse. What names a later object waits for the `COMMIT` ([`postponed`]).

mod booleans;
mod postponed;
mod spellings;

use sqlparser::ast::Statement as S;

use self::postponed::Postponed;
use crate::error::Result;
use crate::interrupt::Interrupter;
use crate::session::{Prepared, Session};
use crate::statements::context::Call;
use crate::statements::output::Output;
use crate::syntax::Dialect;
use crate::syntax::parse::Statement;

/// The settings under which a script that is a dump runs. Keys that SQLite keeps apart, such as 1
/// and '1', must not replace each other here. A script has no way to give warnings.
const SCRIPT_SETTINGS: [(&str, &str); 3] =
    [("dialect", "sqlite"), ("on_conflict", "error"), ("on_view_error", "error")];

/// What one connection remembers of the dump that it is loading.
#[derive(Default)]
pub(crate) struct Loader {
    postponed: Postponed,
}

impl Loader {
    /// Whether the next statement of `session` must go through [`run`](Self::run).
    pub fn is_needed(&self, session: &Session) -> bool {
        session.state.settings.dialect == Dialect::Sqlite || self.postponed.waits_in(session)
    }

    /// Has `session` run what `prepared` means. It must be called inside [`Session::guarded`].
    pub fn run(
        &mut self,
        session: &mut Session,
        prepared: &Prepared,
        call: Call<'_>,
    ) -> Result<Output> {
        let Statement::Standard(statement) = &prepared.parsed.statement else {
            return session.execute(prepared, call);
        };
        match &**statement {
            S::Commit { chain: false, .. } => {
                let warnings = self.commit(session, call.interrupter)?;
                Ok(Output { warnings, ..Output::default() })
            }
            S::CreateTable(_) | S::CreateView(_) | S::Query(_) | S::Update(_) | S::Delete(_)
                if session.state.settings.dialect == Dialect::Sqlite =>
            {
                prepared
                    .parsed
                    .with_stack(|| self.run_rewritten(session, prepared, statement, call))
            }
            _ => session.execute(prepared, call),
        }
    }

    /// Creates what was postponed, and commits. Gives a warning for each view that was left out.
    /// The transaction ends, whether or not this succeeds.
    pub fn commit(
        &mut self,
        session: &mut Session,
        interrupter: &Interrupter,
    ) -> Result<Vec<String>> {
        let created = self.postponed.create_all(session, Call { params: &[], interrupter });
        let warnings = created.inspect_err(|_| session.roll_back())?;
        session.commit(interrupter)?;
        Ok(warnings)
    }

    fn run_rewritten(
        &mut self,
        session: &mut Session,
        prepared: &Prepared,
        statement: &S,
        call: Call<'_>,
    ) -> Result<Output> {
        let catalog = session.read(call, |cx| Ok(cx.reader.catalog().clone()))?;
        let prepare = |statement: S| Prepared::new(prepared.parsed.with(statement));
        let mut rewritten = statement.clone();
        let changed = booleans::quote_truths(&mut rewritten, &catalog)
            | spellings::like_any_case(&mut rewritten);
        match rewritten {
            S::CreateTable(mut create) => {
                spellings::type_untyped_columns(&mut create, &catalog);
                spellings::respell_clocks(&mut create)?;
                self.postponed.create_table(session, create, &catalog, prepare, call)
            }
            S::CreateView(_) => {
                self.postponed.create_view(session, prepare(rewritten), &catalog, call)
            }
            _ if changed => session.execute(&prepare(rewritten), call),
            // This one keeps its plan from one run to the next.
            _ => session.execute(prepared, call),
        }
    }
}

/// Has `run` run a script that is a dump, under a dump's settings, and puts the session's back.
/// If it fails, the transaction that it began is rolled back.
pub(crate) fn as_dump(
    session: &mut Session,
    run: impl FnOnce(&mut Session) -> Result<()>,
) -> Result<()> {
    let (was_in_transaction, had_foreign_keys) = (session.in_transaction(), session.foreign_keys);
    let saved = session.override_settings(&SCRIPT_SETTINGS);
    let outcome = run(session);
    if outcome.is_err() && !was_in_transaction {
        session.roll_back();
    }
    session.restore_settings(saved);
    // A dump does not turn foreign keys back on by itself.
    session.foreign_keys |= had_foreign_keys && !session.in_transaction();
    outcome
}
