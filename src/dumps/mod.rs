//! What a dump of SQLite needs while it runs. Its spellings, and `pg_dump`'s, end in the parser.
//!
//! SQLite checks little when something is defined, so its dumps come in an order that Silt would
//! refuse ([`postponed`]). It has no booleans ([`booleans`]), and a column keeps any value,
//! whatever type it declares ([`values`]).

mod booleans;
mod postponed;
mod values;

use sqlparser::ast::{self, ObjectName, Statement as S};

pub(crate) use self::postponed::{Postponed, catch_up};

use super::session::{Prepared, Session};
use crate::error::{Error, Result};
use crate::session::execute;
use crate::statements::context::Call;
use crate::statements::output::Output;
use crate::syntax::Dialect;
use crate::syntax::parse::Statement;

/// Runs the statement if it needs more than the usual care.
pub(crate) fn intercept(
    session: &mut Session,
    prepared: &Prepared,
    call: Call<'_>,
) -> Option<Result<Output>> {
    match &prepared.parsed.statement {
        Statement::RaiseKeys { table, last } => Some(raise_keys(session, table, *last, call)),
        Statement::Standard(statement) if session.state.settings.dialect == Dialect::Sqlite => {
            adapt(session, prepared, statement, call).transpose()
        }
        _ => None,
    }
}

/// Makes the keys that `table` generates from now on greater than `last`.
fn raise_keys(
    session: &mut Session,
    table: &ObjectName,
    last: i64,
    call: Call<'_>,
) -> Result<Output> {
    session.write(call, false, &|cx, txn| {
        let table = cx.table(table)?;
        if table.schema.has_row_id() || table.schema.lone_integer_key().is_none() {
            return Err(Error::invalid(format!("\"{}\" does not generate its keys", table.name)));
        }
        txn.note_key(table.id, last);
        Ok(Output::default())
    })
}

fn adapt(
    session: &mut Session,
    prepared: &Prepared,
    statement: &S,
    call: Call<'_>,
) -> Result<Option<Output>> {
    if !matches!(
        statement,
        S::CreateTable(_) | S::CreateView(_) | S::Query(_) | S::Update(_) | S::Delete(_)
    ) {
        return Ok(None);
    }
    let catalog = session.read(call, |cx| Ok(cx.reader.catalog().clone()))?;
    let with = |statement: ast::Statement| Prepared::new(prepared.parsed.with(statement));
    let mut adapted = statement.clone();
    let changed =
        booleans::quote_truths(&mut adapted, &catalog) | values::like_any_case(&mut adapted);
    match adapted {
        S::CreateTable(mut create) => {
            values::type_untyped_columns(&mut create, &catalog);
            values::respell_clocks(&mut create)?;
            postponed::create_table(session, create, &catalog, with, call).map(Some)
        }
        S::CreateView(_) => {
            postponed::create_view(session, with(adapted), &catalog, call).map(Some)
        }
        _ if changed => execute::statement(session, &with(adapted), call).map(Some),
        _ => Ok(None),
    }
}
