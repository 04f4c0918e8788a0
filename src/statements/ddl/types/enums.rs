//! The labels of enums.
//!
//! Rows hold labels, so adding one changes no row, and renaming one rewrites the tables that have it.

use std::collections::HashSet;
use std::sync::Arc;

use sqlparser::ast;

use super::uses::{has_enum, holds, redefine, sql_name, uses};
use crate::catalog::{Object, Schema, UserType, View};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::statements::ddl::TableEditor;
use crate::statements::expression::{Expression, Inputs, inputs};
use crate::statements::resolver::{Resolver, bind_step};
use crate::statements::stored::texts::{Role, StoredText, texts_of};
use crate::statements::stored::triggers::condition_query;
use crate::statements::stored::{dependencies, editions};
use crate::statements::write::domain_check;
use crate::syntax::parse::{self, LabelPlace};
use crate::syntax::walk::PartMut;
use crate::txn::Txn;
use crate::value::array::{build, values};
use crate::value::cast::{Cast, cast_value};
use crate::value::{EnumType, Type, Value};

/// As in PostgreSQL.
const MAX_LABEL_BYTES: usize = 63;

pub(super) fn definition(found: &UserType) -> Result<&EnumType> {
    match (&found.ty, &found.domain) {
        (Type::Enum(definition), None) => Ok(definition),
        _ => Err(Error::wrong_object_type(format!("\"{}\" is not an enum", found.name))),
    }
}

fn with_labels(found: &UserType, labels: Vec<String>) -> Result<UserType> {
    let mut seen = HashSet::new();
    for label in &labels {
        if label.len() > MAX_LABEL_BYTES {
            return Err(Error::invalid(format!("a label may be at most {MAX_LABEL_BYTES} bytes")));
        }
        if !seen.insert(label) {
            let problem = format!("enum \"{}\" already has the label \"{label}\"", found.name);
            return Err(Error::duplicate_object(problem));
        }
    }
    let definition = EnumType { id: found.id.0, name: sql_name(found), labels };
    Ok(UserType { ty: Type::Enum(Arc::new(definition)), ..found.clone() })
}

/// Gives an enum that nothing uses yet its labels.
pub(super) fn set_labels(txn: &mut Txn, found: &UserType, labels: Vec<String>) -> Result<()> {
    txn.catalog_mut().put(Object::Type(Arc::new(with_labels(found, labels)?)))
}

fn position_of(found: &UserType, label: &str) -> Result<usize> {
    let labels = &definition(found)?.labels;
    labels.iter().position(|other| other == label).ok_or_else(|| {
        let missing = format!("enum \"{}\" has no label \"{label}\"", found.name);
        Error::unknown_name(missing, label, labels.iter().map(String::as_str))
    })
}

pub(super) fn add(
    cx: &Context<'_>,
    txn: &mut Txn,
    found: &UserType,
    label: &str,
    place: &LabelPlace,
) -> Result<()> {
    let mut labels = definition(found)?.labels.clone();
    let position = match place {
        LabelPlace::Last => labels.len(),
        LabelPlace::Before(other) => position_of(found, other)?,
        LabelPlace::After(other) => position_of(found, other)? + 1,
    };
    labels.insert(position, label.into());
    redefine(cx, txn, with_labels(found, labels)?)
}

/// `RENAME VALUE`, in the enum, in rows, and in stored SQL.
pub(super) fn relabel(
    cx: &Context<'_>,
    txn: &mut Txn,
    found: &UserType,
    old: &str,
    new: &str,
) -> Result<()> {
    let (mut labels, position) = (definition(found)?.labels.clone(), position_of(found, old)?);
    labels.push(new.into());
    with_labels(found, labels.clone())?;
    labels.swap_remove(position);
    let (before, change) = (txn.catalog().clone(), Relabeling { found, old, new });
    redefine(cx, txn, with_labels(found, labels)?)?;
    // Each comes after those whose SQL its own needs.
    let types = before.user_types().map(|ty| ty.id);
    let tables = before.tables().map(|table| table.id);
    let views = dependencies::in_order(&before).into_iter().map(|view| view.id);
    for id in types.chain(tables).chain(views) {
        let now = cx.at(txn.reader());
        let Some(object) = now.reader.catalog().get(id) else { continue };
        if matches!(object, Object::View(_)) && holds(object, &[found.id]) {
            return Err(Error::still_needed(format!(
                "{object} has rows with the label; drop it first"
            )));
        }
        // A query or a trigger may have a label for the column of another table.
        let reads_others = match object {
            Object::Table(table) => table.query.is_some() || !table.triggers.is_empty(),
            other => matches!(other, Object::View(_)),
        };
        if reads_others || uses(&before, object, &[found.id])? {
            let restated = change.in_sql(&now, object).map_err(|error| error.context(object))?;
            restated.map_or(Ok(()), |object| txn.catalog_mut().put(object))?;
        }
    }
    for table in
        before.tables().filter(|table| holds(&Object::Table(Arc::clone(table)), &[found.id]))
    {
        // Its checks may cast to the type, which must have its new label by then.
        let now = cx.at(txn.reader());
        let mut editor = TableEditor::new(&now, txn, table.id)?;
        let schema = Schema::clone(&editor.table.schema);
        editor.copy_rows(schema.clone(), &|_| {}, &mut |_, mut columns| {
            for (column, field) in columns.iter_mut().zip(&schema.fields) {
                if has_enum(&field.ty, &[found.id]) {
                    let mut all = values(column, &field.ty);
                    all.iter_mut().for_each(|value| change.in_value(value, &field.ty));
                    *column = build(&field.ty, &all)?;
                }
            }
            Ok(columns)
        })?;
        editor.run_checks()?;
    }
    Ok(())
}

struct Relabeling<'a> {
    found: &'a UserType,
    old: &'a str,
    new: &'a str,
}

impl Relabeling<'_> {
    fn in_value(&self, value: &mut Value, ty: &Type) {
        match (value, ty.children()) {
            (Value::Text(label), _) if label == self.old && has_enum(ty, &[self.found.id]) => {
                *label = self.new.into();
            }
            (Value::List(items), [item]) => {
                items.iter_mut().for_each(|value| self.in_value(value, &item.ty));
            }
            (Value::Map(entries), [key, item]) => {
                for (own_key, value) in entries {
                    self.in_value(own_key, &key.ty);
                    self.in_value(value, &item.ty);
                }
            }
            (Value::Struct(values), fields) => {
                for ((_, value), field) in values.iter_mut().zip(fields) {
                    self.in_value(value, &field.ty);
                }
            }
            _ => {}
        }
    }

    /// `object` with the new label in its SQL, if that had the old one.
    fn in_sql(&self, cx: &Context<'_>, object: &Object) -> Result<Option<Object>> {
        let (mut restated, mut has_changed) = (object.clone(), false);
        for text in texts_of(&mut restated) {
            let bind = |sql: &str| bind(cx, object, &text, sql);
            if !text.sql.contains(self.old.split('\'').next().unwrap_or_default())
                || bind(text.sql).is_ok()
            {
                continue;
            }
            // Only the binder knows which literals are labels: those that it refuses if they stay.
            let (mut kept, (mut sql, count)) = (Vec::new(), self.replaced(&text, &[])?);
            for number in (0..count).chain(0..count) {
                let (tried, _) = self.replaced(&text, &[&kept[..], &[number]].concat())?;
                if bind(&tried).is_ok() {
                    kept.push(number);
                    sql = tried;
                }
            }
            bind(&sql).map_err(Error::without_position)?;
            (*text.sql, has_changed) = (sql, true);
        }
        Ok(has_changed.then_some(restated))
    }

    /// What `literal` becomes, if it is the old label or an array that has it.
    fn in_literal(&self, literal: String) -> Option<String> {
        if literal == self.old {
            return Some(self.new.into());
        }
        let old = Value::Text(self.old.into());
        match cast_value(Value::Text(literal), &Type::list(Type::Text), Cast::Explicit) {
            Ok(Value::List(items)) if items.contains(&old) => {
                let renamed = |item| if item == old { Value::Text(self.new.into()) } else { item };
                Some(Value::List(items.into_iter().map(renamed).collect()).to_string())
            }
            _ => None,
        }
    }

    /// `text` with the new label for each literal that spells the old one, except those whose
    /// numbers are `kept`. Also gives how many there are.
    fn replaced(&self, text: &StoredText<'_>, kept: &[usize]) -> Result<(String, usize)> {
        let mut count = 0;
        let sql = text.edited(&mut |part| {
            let PartMut::Value(literal) = part else { return };
            let Some(new) =
                literal.value.clone().into_string().and_then(|old| self.in_literal(old))
            else {
                return;
            };
            if !kept.contains(&count) {
                literal.value = match new.contains('\'') {
                    true => ast::Value::EscapedStringLiteral(new),
                    false => ast::Value::SingleQuotedString(new),
                };
            }
            count += 1;
        })?;
        Ok((sql, count))
    }
}

/// Fails unless `sql` would be valid in the place of `text`, which is of `object`.
fn bind(cx: &Context<'_>, object: &Object, text: &StoredText<'_>, sql: &str) -> Result<()> {
    let compile = |sql: &str, inputs: &Inputs| {
        parse::with_stack_for(sql, || {
            Expression::stored(editions::expression(sql, text.edition)?, inputs).ty(cx).map(drop)
        })
    };
    let as_value_of = |ty: &Type| match ty.contains(&Type::is_opaque) {
        true => compile(&format!("CAST({sql} AS {ty})"), &Inputs::default()),
        false => compile(sql, &Inputs::default()),
    };
    match (object, text.role) {
        (_, Role::TriggerCondition(at) | Role::TriggerStatement(at)) => {
            let is_condition = text.role == Role::TriggerCondition(at);
            let step = if is_condition { condition_query(sql) } else { sql.into() };
            let table = Resolver::new(cx).as_table(object)?;
            bind_step(cx, &table, &object.triggers()[at], &step).map(drop)
        }
        (Object::Table(table), _)
            if let Some(view) = table.view().filter(|_| text.role == Role::Query) =>
        {
            Resolver::describing(cx).plan_view(&View { sql: sql.into(), ..view }).map(drop)
        }
        (Object::View(view), _) => {
            Resolver::new(cx).plan_view(&View { sql: sql.into(), ..View::clone(view) }).map(drop)
        }
        (Object::Table(table), Role::Default(id)) => as_value_of(&table.fields(&[id])?[0].ty),
        (Object::Table(table), _) => compile(sql, &inputs(&table.name, table.columns())),
        (Object::Type(domain), Role::DomainDefault) => as_value_of(&domain.ty),
        (Object::Type(domain), _) => domain_check(sql, &domain.ty)?.ty(cx).map(drop),
        (Object::Sequence(_), _) => Ok(()),
    }
}
