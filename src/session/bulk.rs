//! Rows that a program hands over many at a time: as Arrow batches, or as sets of parameters.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use sqlparser::ast::Statement as S;

use super::implicit::Effect;
use super::{Footprint, Prepared, Session, Write};
use crate::catalog::QualifiedName;
use crate::error::{Error, ErrorKind, Result};
use crate::interrupt::Interrupter;
use crate::statements::context::Call;
use crate::statements::run::{QUICK_ROWS, Runnable};
use crate::statements::write::arrow_input::{self, BatchWrite};
use crate::statements::write::{insert_each, plain_insert};
use crate::syntax::names::qualify;
use crate::syntax::parse::Statement;
use crate::syntax::tree;
use crate::value::Value;

impl Session {
    /// Writes the rows of `batches` as one statement, and gives their number.
    pub fn write_batches(
        &mut self,
        table: &str,
        how: BatchWrite,
        batches: &[RecordBatch],
        stop: &Interrupter,
    ) -> Result<u64> {
        self.guarded(stop, |session, interrupter| {
            let call = Call { params: &[], interrupter };
            let table = match table.contains('.') {
                true => session.read(call, |cx| Ok(cx.reader.catalog().spelled(table)))?,
                false => QualifiedName::unqualified(table),
            };
            let rows = batches.iter().map(RecordBatch::num_rows).sum();
            session.write_rows(call, table, rows, &|cx, txn| {
                arrow_input::write(cx, txn, table, how, batches)
            })
        })
    }

    /// Runs an `INSERT` of one row for all `sets` of parameters, as one statement. It gives `None`,
    /// and has changed nothing, if the statement is of another kind or one of the rows is refused.
    pub fn insert_each(
        &mut self,
        prepared: &Prepared,
        sets: &[Vec<Value>],
        stop: &Interrupter,
    ) -> Result<Option<u64>> {
        let (Statement::Standard(statement), [first, _, ..]) = (&prepared.parsed.statement, sets)
        else {
            return Ok(None);
        };
        let fits = |params: &Vec<Value>| params.len() == prepared.parsed.parameters.len();
        let table = tree::written_table(statement).and_then(|name| qualify(name).ok());
        let (S::Insert(_), Some(table), true) = (&**statement, table, sets.iter().all(fits)) else {
            return Ok(None);
        };
        let outcome = self.guarded(stop, |session, interrupter| {
            let call = Call { params: first, interrupter };
            let is_plain = |runnable: Runnable<'_>| plain_insert(&runnable.planned.body).is_some();
            prepared.parsed.with_stack(|| {
                let plans = &prepared.plans;
                if !session.read(call, |cx| Runnable::new(cx, plans, statement).map(is_plain))? {
                    return Ok(None);
                }
                let written = session.write_rows(call, table, sets.len(), &|cx, txn| {
                    insert_each(cx, txn, &Runnable::new(cx, plans, statement)?.planned.body, sets)
                });
                written.map(Some)
            })
        });
        let is_about_a_row =
            |error: &Error| matches!(error.kind(), ErrorKind::Constraint | ErrorKind::InvalidValue);
        outcome.or_else(|error| if is_about_a_row(&error) { Ok(None) } else { Err(error) })
    }

    fn write_rows(
        &mut self,
        call: Call<'_>,
        table: QualifiedName<'_>,
        rows: usize,
        work: Write<'_>,
    ) -> Result<u64> {
        self.begin_implicitly(|| Effect::Writes)?;
        self.prepare_snapshot()?;
        let footprint = if rows <= QUICK_ROWS { Footprint::Small } else { Footprint::Large };
        let route = self.route(table, |_| footprint)?;
        Ok(self.write(call, route, work)?.changed.unwrap_or(0))
    }

    /// Lets this connection's queries read `batches` under `name`, which no object may have.
    pub fn register(
        &mut self,
        name: &str,
        schema: &Schema,
        batches: &[RecordBatch],
        stop: &Interrupter,
    ) -> Result<()> {
        self.guarded(stop, |session, interrupter| {
            session.read(Call { params: &[], interrupter }, |cx| {
                match cx.reader.catalog().find(QualifiedName::unqualified(name)) {
                    Some(object) => {
                        Err(Error::duplicate_object(format!("{object} already exists")))
                    }
                    None => Ok(()),
                }
            })?;
            session.state.frames.put(name, schema, batches)
        })
    }
}
