//! Statements that change only the connection, beyond a plain `SET`.

use std::sync::Arc;

use super::settings::SetFor;
use super::temporary::TemporaryTables;
use super::{Prepared, Session};
use crate::error::{Error, Result};
use crate::statements::context::Call;
use crate::statements::output::Output;
use crate::statements::resolver::Resolver;
use crate::statements::run::{PlanCache, Runnable};
use crate::syntax::parse::ConnectionStatement;
use crate::value::{Field, Type, Value};

impl Session {
    pub(super) fn run_for_connection(
        &mut self,
        prepared: &Prepared,
        statement: &ConnectionStatement,
        call: Call<'_>,
    ) -> Result<Output> {
        match statement {
            ConnectionStatement::SetLocal { name, value } => {
                return self.set(name, value.as_deref(), SetFor::Transaction, call);
            }
            ConnectionStatement::SetConfig { name, value, is_local } => {
                let set_for = if *is_local { SetFor::Transaction } else { SetFor::Connection };
                self.set(name, Some(value), set_for, call)?;
                let column = Field::new("set_config", Type::Text);
                return Ok(Output::rows([column], vec![vec![Value::Text(value.clone())]]));
            }
            ConnectionStatement::SetTransaction(modes) => return self.set_modes(modes),
            ConnectionStatement::SetCharacteristics(modes) => {
                self.set_default_modes(modes, call)?
            }
            ConnectionStatement::ResetAll => self.reset_settings()?,
            ConnectionStatement::DiscardAll | ConnectionStatement::DiscardTemporary
                if self.in_transaction() =>
            {
                return Err(Error::active_transaction("DISCARD cannot run inside a transaction"));
            }
            ConnectionStatement::DiscardTemporary => self.temporary = TemporaryTables::default(),
            ConnectionStatement::DiscardAll => {
                self.temporary = TemporaryTables::default();
                self.named.clear();
                self.reset_settings()?;
            }
            ConnectionStatement::Prepare { name, parameters, statement } => {
                if self.named.contains_key(name) {
                    return Err(Error::duplicate_statement(format!(
                        "prepared statement \"{name}\" already exists"
                    )));
                }
                self.prepare_snapshot()?;
                let mut parsed = prepared.parsed.with((**statement).clone());
                parsed.parameters = vec![None; *parameters];
                let params = &vec![Value::Null; *parameters];
                self.read(Call { params, ..call }, |cx| {
                    Resolver::describing(cx).planner().statement((**statement).clone())
                })?;
                self.named.insert(name.clone(), Arc::new(Prepared::new(parsed)));
            }
            ConnectionStatement::Execute { name, arguments } => {
                let named = self.named.get(name).ok_or_else(|| not_prepared(name))?.clone();
                self.prepare_snapshot()?;
                let values = arguments.as_ref().map(|query| {
                    self.read(call, |cx| {
                        Runnable::new(cx, &PlanCache::default(), query)?.result(cx)?.collected()
                    })
                });
                let params = values
                    .transpose()?
                    .and_then(|mut output| output.rows.pop())
                    .unwrap_or_default();
                return self.execute(&named, Call { params: &params, ..call });
            }
            ConnectionStatement::Deallocate(None) => self.named.clear(),
            ConnectionStatement::Deallocate(Some(name)) => {
                self.named.remove(name).ok_or_else(|| not_prepared(name))?;
            }
        }
        Ok(Output::default())
    }
}

fn not_prepared(name: &str) -> Error {
    Error::no_such_statement(format!("prepared statement \"{name}\" not found"))
}
