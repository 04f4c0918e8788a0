//! Defining sequences, on their own or for `SERIAL` and identity columns.

use std::sync::Arc;

use sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, ObjectName, SequenceOptions,
};

use super::{DropBehavior, TableEditor, unused_name};
use crate::catalog::{Catalog, ColumnDefault, DefaultSource, Edition, Object, ObjectId, Sequence};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::statements::sequences::named;
use crate::syntax::names::{at_name, qualify};
use crate::syntax::parse::{SequenceOption, at};
use crate::syntax::tree::literal;
use crate::syntax::types::sql_type;
use crate::txn::Txn;
use crate::value::{FieldId, Type, Value};

/// What `SERIAL` or `GENERATED … AS IDENTITY` asks for.
#[derive(Default)]
pub(super) struct Identity {
    /// Whether it is `GENERATED ALWAYS`, so that no statement may give the column a value.
    pub always: bool,
    pub options: Vec<SequenceOption>,
}

fn greatest_of(ty: &Type) -> Result<i64> {
    Ok(match ty {
        Type::TinyInt => i8::MAX.into(),
        Type::SmallInt => i16::MAX.into(),
        Type::Integer => i32::MAX.into(),
        Type::BigInt => i64::MAX,
        other => {
            return Err(Error::invalid(format!("a sequence counts in integers, not in {other}")));
        }
    })
}

/// An option of an identity column, as sqlparser read it. `None` if it changes nothing.
pub(super) fn option_of(option: &SequenceOptions) -> Result<Option<SequenceOption>> {
    let integer = |expr: &Expr| match literal(expr) {
        Some(Value::Integer(value)) => Ok(value),
        _ => Err(Error::invalid(format!("{expr} is not an integer"))),
    };
    Ok(Some(match option {
        SequenceOptions::IncrementBy(by, _) => SequenceOption::Increment(integer(by)?),
        SequenceOptions::StartWith(start, _) => SequenceOption::Start(integer(start)?),
        SequenceOptions::MinValue(min) => {
            SequenceOption::Min(min.as_ref().map(integer).transpose()?)
        }
        SequenceOptions::MaxValue(max) => {
            SequenceOption::Max(max.as_ref().map(integer).transpose()?)
        }
        // sqlparser's flag says whether NO came before CYCLE.
        SequenceOptions::Cache(_) | SequenceOptions::Cycle(true) => return Ok(None),
        SequenceOptions::Cycle(false) => {
            return Err(Error::unsupported("a sequence does not support CYCLE"));
        }
    }))
}

/// The sequence that `expr` draws from, if it is just `nextval('name')`. Such a default is stored
/// as the id of its sequence, and not as SQL.
pub(super) fn drawn_by(catalog: &Catalog, expr: &Expr) -> Result<Option<ObjectId>> {
    let (name, list) = match expr {
        Expr::Nested(inner) => return drawn_by(catalog, inner),
        Expr::Cast { expr, data_type, .. }
            if sql_type(data_type).is_ok_and(|ty| ty.is_integer()) =>
        {
            return drawn_by(catalog, expr);
        }
        Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) => {
            (name, list)
        }
        _ => return Ok(None),
    };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = &list.args[..] else {
        return Ok(None);
    };
    let argument = if let Expr::Cast { expr, .. } = argument { expr } else { argument };
    match literal(argument) {
        Some(Value::Text(text)) if name.to_string().eq_ignore_ascii_case("nextval") => {
            Ok(Some(named(catalog, &text)?.id))
        }
        _ => Ok(None),
    }
}

/// The column that `OWNED BY` names.
fn owner(catalog: &Catalog, path: &[ast::Ident]) -> Result<Option<(ObjectId, FieldId)>> {
    match path {
        [none] if none.value.eq_ignore_ascii_case("none") => Ok(None),
        [table @ .., column] if !table.is_empty() => {
            let name = ObjectName::from(table.to_vec());
            let table = catalog.table(qualify(&name)?).map_err(at_name(&name))?;
            let position = table.column(&column.value).map_err(at(column))?;
            Ok(Some((table.id, table.schema.fields[position].id)))
        }
        _ => Err(Error::syntax("OWNED BY takes table.column or NONE")),
    }
}

/// Stores `sequence` with `options`. If it is new, the bounds and the start that are not given
/// follow from its direction. Otherwise they stay as they are.
fn define(txn: &mut Txn, mut sequence: Sequence, options: &[SequenceOption]) -> Result<()> {
    let is_new = txn.catalog().get(sequence.id).is_none();
    let (mut min, mut max, mut start) = if is_new {
        (None, None, None)
    } else {
        (Some(sequence.min), Some(sequence.max), Some(sequence.start))
    };
    let (mut greatest, mut restart) = (i64::MAX, None);
    for option in options {
        match option {
            SequenceOption::As(ty) => {
                greatest = greatest_of(&sql_type(ty)?)?;
                // Bounds that were only those of the old type follow the new one.
                let is_a_limit = |bound: i64| [i16::MAX.into(), i32::MAX.into()].contains(&bound);
                max.take_if(|max| *max == sequence.max && is_a_limit(*max));
                min.take_if(|min| *min == sequence.min && is_a_limit(!*min));
            }
            SequenceOption::Start(value) => start = Some(*value),
            SequenceOption::Restart(value) => restart = Some(*value),
            SequenceOption::Increment(by) => sequence.increment = *by,
            SequenceOption::Min(value) => min = *value,
            SequenceOption::Max(value) => max = *value,
            SequenceOption::Name(name) => sequence.name = qualify(name)?.name.into(),
            SequenceOption::OwnedBy(path) => sequence.owner = owner(txn.catalog(), path)?,
        }
    }
    let rises = sequence.increment > 0;
    sequence.min = min.unwrap_or(if rises { 1 } else { -greatest - 1 });
    sequence.max = max.unwrap_or(if rises { greatest } else { -1 }).min(greatest);
    sequence.start = start.unwrap_or(if rises { sequence.min } else { sequence.max });
    let next = restart.map(|value| value.unwrap_or(sequence.start));
    let is_in_bounds = |value: i64| (sequence.min..=sequence.max).contains(&value);
    if sequence.increment == 0 || !is_in_bounds(sequence.start) || !next.is_none_or(is_in_bounds) {
        return Err(Error::invalid(format!(
            "sequence \"{}\" must start between its bounds, with a step other than 0",
            sequence.name
        )));
    }
    if let Some(next) = next {
        txn.home
            .shard
            .update_counter(sequence.id, |_| Ok(next.saturating_sub(sequence.increment)))?;
        txn.home.note_key(sequence.id, i64::MIN);
    }
    txn.catalog_mut().put(Object::Sequence(Arc::new(sequence)))
}

fn blank(
    txn: &mut Txn,
    namespace: String,
    name: String,
    owner: Option<(ObjectId, FieldId)>,
) -> Result<Sequence> {
    Ok(Sequence {
        id: ObjectId(txn.allocate_id()?),
        namespace,
        name,
        start: 1,
        increment: 1,
        min: 1,
        max: i64::MAX,
        owner,
    })
}

pub(super) fn create(txn: &mut Txn, name: &ObjectName, options: &[SequenceOption]) -> Result<()> {
    let namespace = txn.catalog().schema_for(qualify(name)?).map_err(at_name(name))?;
    let sequence = blank(txn, namespace, qualify(name)?.name.into(), None)?;
    define(txn, sequence, options).map_err(at_name(name))
}

pub(super) fn alter(txn: &mut Txn, name: &ObjectName, options: &[SequenceOption]) -> Result<()> {
    let sequence = Sequence::clone(txn.catalog().sequence(qualify(name)?)?);
    define(txn, sequence, options)
}

/// Makes the keys that `table` generates from now on greater than `last`.
pub(super) fn raise_keys(
    cx: &Context<'_>,
    txn: &mut Txn,
    table: &ObjectName,
    last: i64,
) -> Result<()> {
    let table = cx.table(table)?;
    if table.schema.has_row_id() || table.schema.lone_integer_key().is_none() {
        return Err(Error::invalid(format!("\"{}\" does not generate its keys", table.name)));
    }
    txn.home.note_key(table.id, last);
    Ok(())
}

impl TableEditor<'_> {
    /// Gives the column at `position` a sequence of its own as its default. The column's type, not
    /// the sequence, bounds the values, so that widening the column is enough.
    pub fn add_identity(&mut self, position: usize, identity: &Identity) -> Result<()> {
        let (always, options) = (identity.always, &identity.options[..]);
        let field = self.table.schema.fields[position].clone();
        greatest_of(&field.ty)?;
        // A dump creates the sequence first, so that the rows can be loaded before the column is ALWAYS.
        if let ([SequenceOption::Name(name)], Some(default)) =
            (options, self.table.defaults.get(&field.id))
            && self
                .txn
                .catalog()
                .sequence(qualify(name)?)
                .is_ok_and(|own| default.source == DefaultSource::Sequence(own.id))
        {
            return self.edit(|table| {
                table.defaults.entry(field.id).and_modify(|default| default.always = always);
            });
        }
        let name = unused_name(format!("{}_{}_seq", self.table.name, field.name), |name| {
            self.txn.catalog().find(self.table.sibling(name)).is_some()
        });
        let sequence =
            blank(self.txn, self.table.namespace.clone(), name, Some((self.table.id, field.id)))?;
        let source = DefaultSource::Sequence(sequence.id);
        define(self.txn, sequence, options)?;
        let default = ColumnDefault { source, always, edition: Edition::First };
        self.edit(|table| drop(table.defaults.insert(field.id, default)))
    }

    /// The sequence that belongs to the column at `position` and gives its default.
    pub fn identity_of(&self, position: usize) -> Result<Arc<Sequence>> {
        let field = &self.table.schema.fields[position];
        let default = self.table.defaults.get(&field.id).map(|default| &default.source);
        let found = self.txn.catalog().sequences().find(|sequence| {
            sequence.owner == Some((self.table.id, field.id))
                && default == Some(&DefaultSource::Sequence(sequence.id))
        });
        found.cloned().ok_or_else(|| {
            Error::invalid(format!(
                "column \"{}\" of \"{}\" is not an identity column",
                field.name, self.table.name
            ))
        })
    }

    pub fn alter_identity(
        &mut self,
        position: usize,
        always: Option<bool>,
        options: &[SequenceOption],
    ) -> Result<()> {
        let (sequence, field) =
            (self.identity_of(position)?, self.table.schema.fields[position].id);
        define(self.txn, Sequence::clone(&sequence), options)?;
        self.edit(|table| {
            table
                .defaults
                .entry(field)
                .and_modify(|default| default.always = always.unwrap_or(default.always));
        })
    }

    pub fn drop_identity(&mut self, position: usize) -> Result<()> {
        self.identity_of(position)?;
        let field = self.table.schema.fields[position].id;
        self.edit(|table| drop(table.defaults.remove(&field)))?;
        self.drop_owned_sequence(field, DropBehavior::Restrict)
    }

    pub fn drop_owned_sequence(&mut self, field: FieldId, behavior: DropBehavior) -> Result<()> {
        let owned = self
            .txn
            .catalog()
            .sequences()
            .filter(|sequence| sequence.owner == Some((self.table.id, field)));
        let owned: Vec<_> = owned.cloned().map(Object::Sequence).collect();
        super::drop::remove(self.txn, &owned, behavior)?;
        self.table = self.txn.catalog().table_by_id(self.table.id)?.clone();
        Ok(())
    }
}
