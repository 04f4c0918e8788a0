//! `AT (…)` after the name of a table.

use sqlparser::ast::{self, FunctionArguments, TableVersion};

use crate::error::{Error, Result};
use crate::plan::bind::scope::Scope;
use crate::plan::bind::{Binder, literal};
use crate::shard::Moment;
use crate::value::cast::{Cast, cast_value, localize};
use crate::value::{Type, Value};

fn malformed() -> Error {
    Error::syntax("write AT (VERSION => n), AT (TIMESTAMP => '…') or AT (SNAPSHOT => 'name')")
}

impl Binder<'_> {
    pub(crate) fn moment(&mut self, version: &TableVersion) -> Result<Moment> {
        let TableVersion::Function(ast::Expr::Function(call)) = version else {
            return Err(malformed());
        };
        let list = match &call.args {
            FunctionArguments::List(list) if call.name.to_string().eq_ignore_ascii_case("at") => {
                list
            }
            _ => return Err(malformed()),
        };
        let (mut args, _) =
            self.scalar_in(Scope::default(), "AT", |b| b.argument_list(&list.args))?;
        let has_clauses = call.over.is_some() || call.filter.is_some() || !list.clauses.is_empty();
        let ([Some(name)], Some(value), false) = (&args.names[..], args.values.pop(), has_clauses)
        else {
            return Err(malformed());
        };
        let value = literal::constant_value(value, "the argument of AT")?;
        let cast = |ty| {
            cast_value(localize(value.clone(), ty, self.relations.zone())?, ty, Cast::Assignment)
        };
        match (name.as_str(), &value) {
            ("snapshot", Value::Text(name)) => Ok(Moment::NamedSnapshot(name.clone())),
            ("version", Value::Integer(version)) => Ok(Moment::Version(*version)),
            ("version", Value::Text(_)) if let Value::Integer(version) = cast(&Type::BigInt)? => {
                Ok(Moment::Version(version))
            }
            ("timestamp", _) if let Value::TimestampTz(time) = cast(&Type::TimestampTz)? => {
                Ok(Moment::Time(time))
            }
            _ => Err(malformed()),
        }
    }
}
