//! The types of a statement's result and parameters, found without running it.

use sqlparser::ast::Statement as S;

use super::execute::{self, is_bound};
use super::{Prepared, Session};
use crate::error::Result;
use crate::interrupt::Interrupter;
use crate::plan::statement::ParameterUse;
use crate::statements::context::Call;
use crate::statements::resolver::Resolver;
use crate::syntax::parse::{ConnectionStatement, Statement};
use crate::value::{Field, Type, Value};

pub(crate) struct Description {
    pub columns: Vec<Field>,
    /// A parameter for which the statement suggests no type is a text.
    pub parameters: Vec<Type>,
}

impl Session {
    pub fn describe(&mut self, prepared: &Prepared, stop: &Interrupter) -> Result<Description> {
        let params = vec![Value::Null; prepared.parsed.parameters.len()];
        self.guarded(stop, |session, interrupter| {
            let call = Call { params: &params, interrupter };
            prepared.parsed.with_stack(|| session.describe_with(prepared, call))
        })
    }

    fn describe_with(&mut self, prepared: &Prepared, call: Call<'_>) -> Result<Description> {
        let without_binding =
            |columns| Description { columns, parameters: vec![Type::Text; call.params.len()] };
        Ok(match &prepared.parsed.statement {
            Statement::Standard(statement) => match &**statement {
                S::Explain { statement, .. } if is_bound(statement) => Description {
                    columns: vec![Field::new("plan", Type::Text)],
                    ..self.describe_bound(statement, call)?
                },
                statement if is_bound(statement) => self.describe_bound(statement, call)?,
                _ => without_binding(Vec::new()),
            },
            Statement::Connection(ConnectionStatement::Execute { name, .. })
                if let Some(named) = self.named.get(name).cloned() =>
            {
                let params = &vec![Value::Null; named.parsed.parameters.len()];
                let call = Call { params, ..call };
                without_binding(
                    named.parsed.with_stack(|| self.describe_with(&named, call))?.columns,
                )
            }
            Statement::Connection(ConnectionStatement::SetConfig { .. }) => {
                without_binding(vec![Field::new("set_config", Type::Text)])
            }
            // These only read the catalog, so running them does no harm.
            Statement::Show(_)
            | Statement::ShowTables
            | Statement::ShowCreate(_)
            | Statement::Describe(_) => {
                without_binding(execute::statement(self, prepared, call)?.columns.to_vec())
            }
            _ => without_binding(Vec::new()),
        })
    }

    fn describe_bound(&self, statement: &S, call: Call<'_>) -> Result<Description> {
        let bound =
            self.read(call, |cx| Resolver::describing(cx).planner().statement(statement.clone()))?;
        let type_of = |parameter: &ParameterUse| match parameter {
            ParameterUse::Assigned(ty) | ParameterUse::Typed(ty) => ty.clone(),
            ParameterUse::Unused | ParameterUse::Inlined(_) => Type::Text,
        };
        let parameters = bound.parameters.iter().map(type_of).collect();
        Ok(Description { columns: bound.columns().to_vec(), parameters })
    }
}
