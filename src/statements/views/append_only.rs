//! Defining an append-only materialized view: the columns and the options of its view log.

use std::sync::Arc;

use sqlparser::ast::CreateTableOptions;

use crate::catalog::reconcile::keeps_keys;
use crate::catalog::{Object, StorageId, View, ViewLogSpec, require_shallow};
use crate::error::{Error, Result};
use crate::plan::query::BoundQuery;
use crate::statements::settings;
use crate::syntax::parse::at;
use crate::syntax::tree;
use crate::txn::Txn;
use crate::value::cast::parse_duration;
use crate::value::{Field, FieldId, Type, same_name};

/// One minute, in microseconds.
const DEFAULT_IDLE_TIMEOUT: i64 = 60_000_000;

/// The log of `view`, whose query is `plan`.
pub(super) fn spec(
    txn: &mut Txn,
    view: &View,
    plan: &BoundQuery,
    options: &CreateTableOptions,
) -> Result<ViewLogSpec> {
    let mut fields = Vec::<Field>::new();
    for (name, column) in view.columns.iter().zip(plan.columns()) {
        if fields.iter().any(|other| same_name(&other.name, name)) {
            return Err(Error::syntax(format!(
                "view \"{}\" has column \"{name}\" twice",
                view.name
            )));
        }
        require_shallow(&column.ty, 0)?;
        fields.push(Field {
            id: FieldId(fields.len() as u32 + 1),
            ..Field::new(name, column.ty.clone())
        });
    }
    let source =
        view.sources.first().and_then(|source| txn.catalog().table_by_id(source.object).ok());
    let is_sharded = source.is_some_and(|table| table.sharding.is_some());
    let mut spec = ViewLogSpec {
        storage: StorageId(txn.allocate_id()?),
        fields,
        event_time: None,
        retention: None,
        idle_timeout: is_sharded.then_some(DEFAULT_IDLE_TIMEOUT),
    };
    let mut is_append_only = false;
    for (name, value) in tree::options("CREATE MATERIALIZED VIEW", options)? {
        let invalid = |error: Error| at(name)(error.context(format!("invalid value for {name}")));
        match name.value.to_lowercase().as_str() {
            "append_only" => is_append_only = settings::boolean(&value).map_err(invalid)?,
            "event_time" => {
                spec.event_time = Some(time_column(&spec.fields, &value).map_err(invalid)?)
            }
            "retention" => spec.retention = Some(period(&value).map_err(invalid)?),
            "idle_timeout" if is_sharded => {
                spec.idle_timeout = Some(period(&value).map_err(invalid)?)
            }
            _ => {
                let problem = format!(
                    "a materialized view has no option {name}; it has live and timezone, or append_only, event_time, retention and, on a sharded table, idle_timeout"
                );
                return Err(at(name)(Error::unsupported(problem)));
            }
        }
    }
    match spec {
        _ if !is_append_only => Err(Error::unsupported(
            "a materialized view with options needs live = true or append_only = true",
        )),
        ViewLogSpec { retention: Some(_), event_time: None, .. } => {
            Err(Error::invalid("retention needs event_time"))
        }
        spec => Ok(spec),
    }
}

fn time_column(fields: &[Field], name: &str) -> Result<usize> {
    let position =
        fields.iter().position(|field| same_name(&field.name, name)).ok_or_else(|| {
            Error::unknown_column(
                format!("the view has no column \"{name}\""),
                name,
                fields.iter().map(|f| f.name.as_str()),
            )
        })?;
    match &fields[position].ty {
        Type::Timestamp | Type::TimestampTz | Type::Date => Ok(position),
        other => Err(Error::invalid(format!("\"{name}\" is {other}, not a timestamp or a date"))),
    }
}

/// A length of time greater than zero, in microseconds.
fn period(value: &str) -> Result<i64> {
    let micros =
        i64::try_from(parse_duration(value)?.as_micros()).ok().filter(|&micros| micros > 0);
    micros.ok_or_else(|| Error::invalid(format!("'{value}' is not a time such as '7 days'")))
}

/// After a change to its table, gives the log of `view` the types that its query now has.
pub(super) fn follow_types(txn: &mut Txn, view: &View, plan: &BoundQuery) -> Result<()> {
    let Some(mut log) = view.log.clone() else { return Ok(()) };
    for (field, now) in
        log.fields.iter_mut().zip(plan.columns()).filter(|(old, now)| old.ty != now.ty)
    {
        if !keeps_keys(&field.ty, &now.ty) || field.ty == Type::Real {
            return Err(Error::invalid(format!(
                "its column \"{}\" is stored as {}, not {}",
                field.name, field.ty, now.ty
            )));
        }
        field.ty = now.ty.clone();
    }
    txn.catalog_mut().put(Object::View(Arc::new(View { log: Some(log), ..view.clone() })))
}
