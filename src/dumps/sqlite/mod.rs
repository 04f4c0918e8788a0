//! SQLite's tables, rows and definitions, made into Silt's.
//!
//! A column of SQLite's takes values of any class, and its declared type says little. So the loader
//! watches the values go by. They settle the type of a column that declares none ([`columns`]), and
//! tell the translator what the views that come later will meet, such as times that were written as
//! counts of milliseconds.

mod columns;
mod definitions;
mod queries;
mod rows;
mod tables;
mod values;

use std::collections::HashMap;

use sqlparser::ast::{self, ObjectName};

use self::columns::Observed;
pub(super) use self::queries::run_other;
use super::client::Client;
use super::translate::{Column, Relation, Source, Translator};
use crate::catalog::{Object, ObjectId, Table};
use crate::error::Result;
use crate::statements::context::Context;
use crate::statements::resolver::Resolver;
use crate::syntax::names::qualify;
use crate::value::{Field, FieldId};

/// What the catalog does not say about the tables and views that the loader created.
#[derive(Default)]
pub(super) struct Schema {
    tables: HashMap<ObjectId, LoadedTable>,
    views: HashMap<ObjectId, Vec<Column>>,
}

struct LoadedTable {
    /// With Silt's types and SQLite's expressions. It is kept while a column may still change its
    /// type, which ends once any other definition may rely on the present one.
    definition: Option<ast::CreateTable>,
    columns: HashMap<FieldId, Observed>,
    /// Whether it has an `INTEGER PRIMARY KEY`, in which a null asks for a new key.
    has_row_id: bool,
}

impl Schema {
    pub fn clear(&mut self) {
        self.tables.clear();
        self.views.clear();
    }

    fn column(&self, table: &Table, field: &Field) -> Column {
        match self.tables.get(&table.id).and_then(|loaded| loaded.columns.get(&field.id)) {
            Some(observed) => observed.column(field),
            None => Observed::of_type(&field.ty).column(field),
        }
    }

    fn row_id(&self, table: &Table) -> Option<usize> {
        let has_row_id = self.tables.get(&table.id).is_none_or(|loaded| loaded.has_row_id);
        table.schema.lone_integer_key().filter(|_| has_row_id && !table.schema.has_row_id())
    }

    fn relation_of(&self, table: &Table) -> Relation {
        Relation {
            columns: table.columns().iter().map(|field| self.column(table, field)).collect(),
            table: Some(table.id),
            given: table
                .given_columns()
                .iter()
                .map(|&at| table.schema.fields[at].clone())
                .collect(),
            row_id: self.row_id(table),
        }
    }

    fn relation(&self, cx: &Context<'_>, name: &ObjectName) -> Result<Relation> {
        let Some(Object::View(view)) = cx.reader.catalog().find(qualify(name)?) else {
            return Ok(self.relation_of(cx.table(name)?));
        };
        let plan = Resolver::new(cx).plan_view(view)?;
        let named = plan.columns().iter().zip(&view.columns);
        let given: Vec<_> = named.map(|(field, name)| Field::new(name, field.ty.clone())).collect();
        let columns = self.views.get(&view.id).cloned().unwrap_or_else(|| {
            given.iter().map(|field| Observed::of_type(&field.ty).column(field)).collect()
        });
        Ok(Relation { columns, given, ..Relation::default() })
    }

    /// Gives `work` a translator of expressions over `sources` and all that the session has.
    fn translate<T>(
        &self,
        client: &Client<'_>,
        sources: Vec<Source>,
        work: impl FnOnce(&mut Translator<'_>) -> Result<T>,
    ) -> Result<T> {
        client.session.read(client.call, |cx| {
            work(&mut Translator::new(&|name| self.relation(cx, name), sources))
        })
    }

    /// Ends the time in which the columns of any table so far can change their types.
    fn settle_all(&mut self) {
        self.tables.values_mut().for_each(|table| table.definition = None);
    }
}
