//! What the names in a query mean: tables, views, system tables, files and rows held in memory.

use std::cell::RefCell;
use std::sync::Arc;

use datafusion::catalog::{MemTable, TableProvider};
use datafusion::logical_expr::ScalarUDF;

use super::context::Context;
use super::inspect::system;
use super::{copy, views};
use crate::catalog::{Object, ROW_ID, View};
use crate::error::{Error, Result};
use crate::execute::batches::scan;
use crate::execute::batches::scan::TableSource;
use crate::plan::planner::Relations;
use crate::shard::Moment;
use crate::syntax::parse::{is_default_schema, refuse};
use crate::value::array::batch_of;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Field, Type, Value, same_name};

/// What `UPDATE` and `DELETE` call the key of a table that declares none.
pub(crate) const ROW_ID_NAME: &str = "silt.rowid";

pub(crate) type Provider = Arc<dyn TableProvider>;

pub(crate) struct Scope<'a> {
    pub cx: &'a Context<'a>,
    /// The view whose query this is. Its names mean what they meant when it was created.
    pub view: Option<&'a View>,
    /// How many views enclose that one.
    pub depth: usize,
    pub show_row_ids: bool,
    /// Whether what is planned may be kept for later statements.
    pub is_reused: bool,
    /// Whether the query is to become a view.
    pub is_stored: bool,
    /// Tables of rows in memory, which hide others of the same name.
    pub temporary: Vec<(String, Provider)>,
    /// Each name that was found in the catalog.
    pub found: RefCell<Vec<(String, Object, Provider)>>,
}

impl<'a> Scope<'a> {
    pub fn new(cx: &'a Context<'a>) -> Self {
        Self {
            cx,
            view: None,
            depth: 0,
            show_row_ids: false,
            is_reused: false,
            is_stored: false,
            temporary: cx.temporary.clone(),
            found: RefCell::default(),
        }
    }

    fn object(&self, name: &str) -> Result<Provider> {
        let catalog = self.cx.reader.catalog();
        let source = self
            .view
            .and_then(|view| view.sources.iter().find(|source| same_name(&source.name, name)));
        let object = match source {
            Some(source) => catalog
                .get(source.object)
                .ok_or_else(|| Error::not_found(format!("\"{name}\" was dropped")))?,
            None => match copy::file_named(
                self.cx,
                name,
                catalog.find(name).is_some() && self.view.is_none(),
            )? {
                Some(file) => return Ok(file),
                None => catalog.require("table", name)?,
            },
        };
        let provider: Provider = match object {
            Object::Table(table) => {
                let mut fields = source.map_or_else(
                    || table.columns().to_vec(),
                    |source| views::as_it_was(&source.fields, table.columns()),
                );
                if self.show_row_ids && table.schema.has_row_id() {
                    fields.push(Field {
                        id: ROW_ID,
                        name: ROW_ID_NAME.into(),
                        ..table.schema.fields[0].clone()
                    });
                }
                Arc::new(TableSource::new(
                    &self.cx.reader,
                    table,
                    fields,
                    self.cx.settings().effort,
                )?)
            }
            Object::View(view) if let Some(log) = &view.log => {
                scan::view_log(&self.cx.reader, &view.name, log)
            }
            Object::View(view) => {
                views::plan(self.cx, view, self.depth + 1)?.into_view(&view.columns)?
            }
            Object::Sequence(_) => {
                return Err(Error::invalid(format!(
                    "{object} has no rows; use nextval() or currval()"
                )));
            }
        };
        self.found.borrow_mut().push((name.into(), object.clone(), provider.clone()));
        Ok(provider)
    }
}

impl Relations for Scope<'_> {
    fn table(&self, name: &[String]) -> Result<Provider> {
        match name {
            [name] => match self.temporary.iter().find(|(temporary, _)| temporary == name) {
                Some((_, rows)) => Ok(rows.clone()),
                None => self.object(name),
            },
            [schema, name] if is_default_schema(schema) => self.object(name),
            [schema, name] => system::table(self.cx, &schema.to_lowercase(), &name.to_lowercase()),
            _ => Err(Error::not_found(format!("table \"{}\" not found", name.join(".")))),
        }
    }

    fn table_at(&self, name: &[String], moment: &Moment) -> Result<Provider> {
        refuse("a view", &[(self.is_stored, "AT, since the past does not last")])?;
        let (cx, name) = match name {
            [name] => (self.cx, name),
            [schema, name] if is_default_schema(schema) => (self.cx, name),
            _ => {
                return Err(Error::unsupported(format!(
                    "{} has no past for AT to read",
                    name.join(".")
                )));
            }
        };
        let past = cx.session.instance.shard.past(&cx.reader.snapshot, moment, &|| cx.check())?;
        let (version, cx) = (past.version.0, cx.at(cx.reader.at(past)));
        match cx
            .reader
            .catalog()
            .require("table", name)
            .map_err(|error| error.context(format!("at version {version}")))?
        {
            Object::Table(table) => table.require_unsharded("AT")?,
            Object::View(_) | Object::Sequence(_) => {}
        }
        Scope { depth: self.depth, ..Scope::new(&cx) }.object(name)
    }

    fn table_function(
        &self,
        name: &str,
        args: Vec<(Option<String>, Value)>,
    ) -> Result<Option<Provider>> {
        if name != "changes" {
            return copy::table_function(self.cx, name, args);
        }
        refuse("a view", &[(self.is_stored, "changes(), since the past does not last")])?;
        let malformed = || {
            Error::invalid(
                "changes takes the name of a table and a version, as in changes('t', 41)",
            )
        };
        let [(None, Value::Text(table)), (None, after)] = &args[..] else {
            return Err(malformed());
        };
        let Value::Integer(after) = cast_value(after.clone(), &Type::BigInt, Cast::Assignment)?
        else {
            return Err(malformed());
        };
        let (shard, present) = (&self.cx.session.instance.shard, &self.cx.reader.snapshot);
        scan::changes(shard, present, present.state.catalog.table(table)?, after).map(Some)
    }

    fn function(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let session = self.cx.session;
        let clock = session.clock.function(name, self.is_reused);
        clock.or_else(|| session.sequences.function(self.cx, name))
    }
}

/// A table of `rows`, each with a value for each of `columns`.
pub(crate) fn table_of(columns: &[Field], rows: &[Vec<Value>]) -> Result<Provider> {
    let batch = batch_of(columns, rows)?;
    Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
}
