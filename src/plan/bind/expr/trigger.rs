//! What only the statements of a trigger can say: `old.x`, `new.x` and `RAISE(…)`.
//!
//! Their parameters are the fields of the old row, and then those of the new one. So a statement is
//! planned once, and runs for each row as a prepared statement would.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use sqlparser::ast::{self, Ident};

use crate::catalog::{Event, Table, Trigger};
use crate::error::{Error, Result};
use crate::plan::bind::{Binder, access, place_name, typing, value_type};
use crate::plan::node;
use crate::plan::relations::{Purpose, ROW_ID_NAME};
use crate::plan::statement::ParameterUse;
use crate::syntax::tree;
use crate::value::{Type, array, same_name};

impl<'a> Binder<'a> {
    /// The table and the trigger whose statement is being bound. A function's body has none.
    fn trigger(&self) -> Option<(&'a Table, &'a Trigger)> {
        self.relations.trigger().filter(|_| self.calls.is_empty())
    }

    /// The value of a name that starts with `old` or `new`, if this is a trigger.
    pub(crate) fn trigger_value(&mut self, parts: &[Ident]) -> Result<Option<Expr>> {
        let (Some((table, trigger)), [row, column, inner @ ..]) = (self.trigger(), parts) else {
            return Ok(None);
        };
        let (first, lacking) = match &row.value {
            name if same_name(name, "old") => (0, Event::Insert),
            name if same_name(name, "new") => (table.schema.fields.len(), Event::Delete),
            _ => return Ok(None),
        };
        if trigger.event() == lacking {
            let problem = format!("a trigger on {} has no row {row}", lacking.as_str_name());
            return Err(place_name(Error::no_such_table(problem), row));
        }
        let position = match column.value.as_str() {
            ROW_ID_NAME if table.schema.has_row_id() => 0,
            name => table.column(name).map_err(|error| place_name(error, column))?,
        };
        let field = &table.schema.fields[position];
        self.relations.note_column(column, (table.id, field.id));
        let value = self.declared_parameter(first + position, &field.ty)?;
        inner.iter().try_fold(value, access::field).map(Some)
    }

    /// The parameter at `position`, whose value is always null or of type `ty`.
    fn declared_parameter(&mut self, position: usize, ty: &Type) -> Result<Expr> {
        if self.purpose == Purpose::Rows && ty.is_key() {
            let value = node::placeholder(&format!("${}", position + 1), ty.to_arrow());
            return if ty.is_marked() { typing::cast_as(value, ty) } else { Ok(value) };
        }
        let value = &self.params[position];
        self.parameters[position] = ParameterUse::Inlined(value.clone());
        let constant = ScalarValue::try_from_array(&array::build(ty, [value])?, 0)?;
        Ok(value_type::of_scalar(constant, ty))
    }

    /// `call` as an expression that fails where it is reached, if it is a trigger's `RAISE`.
    pub(super) fn raise(&mut self, name: &str, call: &ast::Function) -> Result<Option<Expr>> {
        if name != "raise" || self.trigger().is_none() {
            return Ok(None);
        }
        let whole = ast::Expr::Function(call.clone());
        let args = tree::plain_call(&whole).map(|(_, args)| args).unwrap_or_default();
        let action = args.first().map(|word| word.to_string().to_uppercase());
        let failure = match (action.as_deref(), &args[..]) {
            (Some("IGNORE"), [_]) => node::call("raise_ignore", Vec::new())?,
            (Some("ABORT" | "FAIL" | "ROLLBACK"), [_, message]) => {
                node::call("raise_abort", vec![typing::settle(self.expr(message)?)])?
            }
            _ => {
                return Err(Error::syntax(
                    "RAISE takes IGNORE, or else ABORT, FAIL or ROLLBACK and a message",
                ));
            }
        };
        // Like a `NULL`, it takes the type of whatever it stands beside.
        Ok(Some(node::case(vec![(failure, node::null())], None)))
    }
}
