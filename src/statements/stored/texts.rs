//! Each piece of SQL that an object stores, and the enums and domains that it names.

use std::ops::ControlFlow;
use std::sync::Arc;

use sqlparser::ast::{self, ArrayElemTypeDef, DataType, Expr, ObjectName};

use super::triggers::parse_step;
use crate::catalog::{DefaultSource, Edition, Object, StoredQuery, Trigger};
use crate::error::Result;
use crate::syntax::parse;
use crate::syntax::walk::{self, PartMut};
use crate::value::FieldId;

/// What a piece of SQL is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Query,
    Default(FieldId),
    /// A check or a generated field, which reads the columns of its table.
    OfRow,
    DomainDefault,
    DomainCheck,
    /// Each with the position of its trigger among those of the object.
    TriggerCondition(usize),
    TriggerStatement(usize),
}

pub(crate) struct StoredText<'a> {
    pub sql: &'a mut String,
    pub edition: Edition,
    pub role: Role,
}

/// The SQL in `object`. Its definition is copied first, if others share it.
pub(crate) fn texts_of(object: &mut Object) -> Vec<StoredText<'_>> {
    let mut texts = Vec::new();
    let mut add = |sql, edition, role| texts.push(StoredText { sql, edition, role });
    match object {
        Object::Table(table) => {
            let table = Arc::make_mut(table);
            for (field, default) in &mut table.defaults {
                if let DefaultSource::Sql(sql) = &mut default.source {
                    add(sql, default.edition, Role::Default(*field));
                }
            }
            for check in &mut table.checks {
                let edition = check.edition();
                add(&mut check.sql, edition, Role::OfRow);
            }
            table.generated.values_mut().for_each(|sql| add(sql, Edition::Second, Role::OfRow));
            if let Some(StoredQuery { view, .. }) = &mut table.query {
                add(&mut view.sql, view.edition, Role::Query);
            }
            texts.extend(trigger_texts(&mut table.triggers));
        }
        Object::View(view) => {
            let view = Arc::make_mut(view);
            add(&mut view.sql, view.edition, Role::Query);
            texts.extend(trigger_texts(&mut view.triggers));
        }
        Object::Type(ty) => {
            if let Some(domain) = &mut Arc::make_mut(ty).domain {
                if let Some(sql) = &mut domain.default {
                    add(sql, Edition::Second, Role::DomainDefault);
                }
                for check in &mut domain.checks {
                    add(&mut check.sql, Edition::Second, Role::DomainCheck);
                }
            }
        }
        Object::Sequence(_) => {}
    }
    texts
}

fn trigger_texts(triggers: &mut [Trigger]) -> impl Iterator<Item = StoredText<'_>> {
    triggers.iter_mut().enumerate().flat_map(|(at, trigger)| {
        let condition =
            trigger.condition.iter_mut().map(move |sql| (sql, Role::TriggerCondition(at)));
        let body = trigger.body.iter_mut().map(move |sql| (sql, Role::TriggerStatement(at)));
        condition.chain(body).map(|(sql, role)| StoredText { sql, edition: Edition::Second, role })
    })
}

impl StoredText<'_> {
    /// Its SQL once `edit` has seen each of its parts.
    pub fn edited(&self, edit: &mut dyn FnMut(PartMut<'_>)) -> Result<String> {
        let visit = |part: PartMut<'_>| {
            edit(part);
            ControlFlow::<()>::Continue(())
        };
        parse::with_stack_for(self.sql, || {
            Ok(if self.role == Role::Query {
                let mut query = parse::stored_query(self.sql, self.edition)?;
                let _ = walk::parts_mut(&mut query, visit);
                query.to_string()
            } else if let Role::TriggerStatement(_) = self.role {
                let mut statement = parse_step(self.sql)?.standard()?.clone();
                let _ = walk::parts_mut(&mut statement, visit);
                statement.to_string()
            } else {
                let mut expr = parse::stored_expression(self.sql, self.edition)?;
                let _ = walk::parts_mut(&mut expr, visit);
                expr.to_string()
            })
        })
    }

    /// Whether `test` holds for the name of a type that it casts to.
    pub fn names_type(&self, test: &dyn Fn(&ObjectName) -> bool) -> Result<bool> {
        let mut found = false;
        self.edited(&mut |part| type_names(part, &mut |name| found |= test(name)))?;
        Ok(found)
    }
}

/// If `part` is a cast, calls `visit` with each name in its type that is no keyword.
pub(crate) fn type_names(part: PartMut<'_>, visit: &mut dyn FnMut(&mut ObjectName)) {
    if let PartMut::Expr(
        Expr::Cast { data_type, .. } | Expr::TypedString(ast::TypedString { data_type, .. }),
    ) = part
    {
        names_in(data_type, visit);
    }
}

pub(crate) fn names_in(written: &mut DataType, visit: &mut dyn FnMut(&mut ObjectName)) {
    match written {
        DataType::Custom(name, _) => visit(name),
        DataType::Array(
            ArrayElemTypeDef::SquareBracket(element, _) | ArrayElemTypeDef::AngleBracket(element),
        ) => names_in(element, visit),
        DataType::Map(key, value) => [key, value].into_iter().for_each(|ty| names_in(ty, visit)),
        DataType::Struct(fields, _) => {
            fields.iter_mut().for_each(|field| names_in(&mut field.field_type, visit));
        }
        _ => {}
    }
}
