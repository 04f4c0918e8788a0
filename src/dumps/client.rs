//! The few things that the loader asks of its session.

use std::sync::Arc;

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::session::{Prepared, Session};
use crate::statements::context::Call;
use crate::statements::output::Output;
use crate::syntax::{Dialect, parse};

/// A session, for the length of one of its user's statements.
pub(super) struct Client<'a> {
    pub session: &'a mut Session,
    pub call: Call<'a>,
}

impl Client<'_> {
    pub fn catalog(&self) -> Result<Arc<Catalog>> {
        self.session.read(self.call, |cx| Ok(cx.reader.catalog().clone()))
    }

    /// Runs the user's statement, or one that was made of it and takes its parameters.
    pub fn execute(&mut self, prepared: &Prepared) -> Result<Output> {
        self.session.execute(prepared, self.call)
    }

    /// Runs SQL that the loader wrote. The user never saw it, so an error has no position.
    pub fn run(&mut self, sql: &str) -> Result<Output> {
        let call = Call { params: &[], ..self.call };
        parse::single(sql, Dialect::Silt)
            .and_then(|parsed| self.session.execute(&Prepared::new(parsed), call))
            .map_err(Error::without_position)
    }

    /// Makes the statements that `work` runs take effect together or not at all.
    pub fn atomically<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (begin, undo, end): (_, &[_], _) = match self.session.in_transaction() {
            true => {
                ("SAVEPOINT loader", &["ROLLBACK TO loader", "RELEASE loader"], "RELEASE loader")
            }
            false => ("BEGIN", &["ROLLBACK"], "COMMIT"),
        };
        self.run(begin)?;
        let outcome = work(self);
        match outcome {
            Ok(_) => drop(self.run(end)?),
            Err(_) if !self.session.in_transaction() => {}
            Err(_) => undo.iter().try_for_each(|sql| self.run(sql).map(drop))?,
        }
        outcome
    }

    /// Whether `error` is a fault of a definition, and not of the store or of the connection.
    pub fn is_definition_error(error: &Error) -> bool {
        use crate::error::ErrorKind::{
            Constraint, InvalidValue, Limit, NotFound, Syntax, Unsupported,
        };
        matches!(error.kind(), Syntax | NotFound | InvalidValue | Constraint | Limit | Unsupported)
    }
}
