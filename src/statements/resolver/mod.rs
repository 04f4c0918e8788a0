//! What the names in a query mean: tables, views, system tables, files and rows held in memory.
//!
//! The binder knows no catalog. It asks a [`Resolver`] for each relation that a query names, and
//! gets something to scan. A view is expanded by planning its query with a resolver of its own.
//!
//! ```text
//! let plan = Resolver::new(cx).planner().query(query)?;
//! ```

mod file_source;
mod files;

use std::cell::RefCell;
use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;
use sqlparser::ast;

pub(crate) use self::files::file_options;
use super::context::{Context, Provider};
use super::inspect::{ColumnFinder, system};
use super::stored::{editions, renames};
use crate::catalog::{Object, QualifiedName, ROW_ID, View};
use crate::error::{Error, Result};
use crate::execute::batches::scan;
use crate::plan::planner::Planner;
use crate::plan::query::BoundQuery;
use crate::plan::relations::Relations;
use crate::plan::source::TableSource;
use crate::shard::{Moment, history};
use crate::syntax::parse;
use crate::syntax::parse::refuse;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Field, Type, Value, same_name};

const MAX_VIEW_DEPTH: usize = 100;

/// What `UPDATE` and `DELETE` call the key of a table that declares none.
pub(crate) const ROW_ID_NAME: &str = "silt.rowid";

pub(crate) struct Resolver<'a> {
    pub cx: &'a Context<'a>,
    /// The view whose query this is. Its names mean what they meant when it was created.
    pub view: Option<&'a View>,
    /// How many views are being expanded, that one included.
    pub depth: usize,
    /// Whether a table without a primary key has the column [`ROW_ID_NAME`].
    pub show_row_ids: bool,
    /// Whether what is planned may be kept for later statements.
    pub is_reused: bool,
    /// Whether the query is to become a view.
    pub is_stored: bool,
    /// Whether the plan is wanted only for its columns. System tables then get no rows, since those
    /// of `information_schema.columns` come from planning every view, one that reads it included.
    pub only_columns: bool,
    /// Tables of rows in memory, which hide others of the same name.
    pub temporary: Vec<(String, Provider)>,
    /// Each name that was found in the catalog.
    pub found: RefCell<Vec<(String, Object, Provider)>>,
}

impl<'a> Resolver<'a> {
    pub fn new(cx: &'a Context<'a>) -> Self {
        Self {
            cx,
            view: None,
            depth: 0,
            show_row_ids: false,
            is_reused: false,
            is_stored: false,
            only_columns: false,
            temporary: cx.temporary.clone(),
            found: RefCell::default(),
        }
    }

    /// A planner that looks up its names here.
    pub fn planner(&self) -> Planner<'_> {
        Planner::new(self, self.cx.params)
    }

    pub fn plan(&self, query: ast::Query) -> Result<BoundQuery> {
        self.planner().query(query)
    }

    /// Plans the query of `view`, in which each name means what it meant when the view was created.
    pub fn plan_view(&self, view: &View) -> Result<BoundQuery> {
        let depth = self.depth + 1;
        if depth > MAX_VIEW_DEPTH {
            return Err(Error::limit(format!("views may be nested at most {MAX_VIEW_DEPTH} deep")));
        }
        let resolver = Resolver {
            view: Some(view),
            depth,
            only_columns: self.only_columns,
            ..Resolver::new(self.cx)
        };
        let plan = parse::with_stack_for(&view.sql, || resolver.plan(editions::query(view)?))?;
        if plan.columns().len() != view.columns.len() {
            return Err(Error::invalid(format!(
                "view \"{}\" no longer has its {} columns",
                view.name,
                view.columns.len()
            )));
        }
        Ok(plan)
    }

    fn object(&self, name: QualifiedName<'_>) -> Result<Provider> {
        let catalog = self.cx.reader.catalog();
        let source = self
            .view
            .and_then(|view| view.sources.iter().find(|source| same_name(&source.name, name.name)));
        let object = match source {
            Some(source) => catalog
                .get(source.object)
                .ok_or_else(|| Error::no_such_table(format!("\"{name}\" was dropped")))?,
            None if self.view.is_none()
                && let Some(object) = catalog.find(name) =>
            {
                object
            }
            None => match files::named(self.cx, name.name)? {
                Some(file) => return Ok(file),
                None => catalog.require("table", name)?,
            },
        };
        let provider: Provider = match object {
            Object::Table(table) => {
                let mut fields = source.map_or_else(
                    || table.columns().to_vec(),
                    |source| renames::as_it_was(&source.fields, table.columns()),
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
            Object::View(view) => self.plan_view(view)?.into_view(&view.columns)?,
            Object::Sequence(_) => {
                return Err(Error::invalid(format!(
                    "{object} has no rows; use nextval() or currval()"
                )));
            }
        };
        self.found.borrow_mut().push((name.name.into(), object.clone(), provider.clone()));
        Ok(provider)
    }
}

impl Relations for Resolver<'_> {
    fn table(&self, parts: &[String]) -> Result<Provider> {
        if let [name] = parts
            && let Some((_, rows)) = self.temporary.iter().find(|(temporary, _)| temporary == name)
        {
            return Ok(rows.clone());
        }
        match QualifiedName::from_parts(parts.iter().map(String::as_str)) {
            Some(name) if name.is_in_user_schema() => self.object(name),
            Some(name) if self.only_columns => system::empty_table(name),
            Some(name) => system::table(self.cx, self, name),
            None => Err(Error::no_such_table(format!("table \"{}\" not found", parts.join(".")))),
        }
    }

    fn table_at(&self, parts: &[String], moment: &Moment) -> Result<Provider> {
        refuse("a view", &[(self.is_stored, "AT, since the past does not last")])?;
        let name = QualifiedName::from_parts(parts.iter().map(String::as_str));
        let name = name.filter(|name| name.is_in_user_schema()).ok_or_else(|| {
            Error::unsupported(format!("{} has no past for AT to read", parts.join(".")))
        })?;
        let cx = self.cx;
        let past = history::read_past(
            &cx.connection.instance.database.home,
            &cx.reader.snapshot,
            moment,
            &|| cx.check(),
        )?;
        let (version, cx) = (past.version.0, cx.at(cx.reader.at(past)));
        let object = cx.reader.catalog().require("table", name);
        if let Object::Table(table) =
            object.map_err(|error| error.context(format!("at version {version}")))?
        {
            table.require_unsharded("AT")?;
        }
        Resolver { depth: self.depth, ..Resolver::new(&cx) }.object(name)
    }

    fn table_function(
        &self,
        name: &str,
        args: Vec<(Option<String>, Value)>,
    ) -> Result<Option<Provider>> {
        if name != "changes" {
            return files::table_function(self.cx, name, args);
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
        let (shard, present) =
            (&self.cx.connection.instance.database.home, &self.cx.reader.snapshot);
        let table = present.state.catalog.table(QualifiedName::unqualified(table))?;
        scan::changes(shard, present, table, after).map(Some)
    }

    fn function(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let (cx, connection) = (self.cx, self.cx.connection);
        if let Some(clock) = connection.clock.function(name, self.is_reused) {
            return Some(clock);
        }
        let function = connection.sequences.function(name, &cx.reader, cx.intent)?;
        cx.binds_functions.set(true);
        Some(function)
    }
}

impl ColumnFinder for Resolver<'_> {
    fn view_columns(&self, view: &View) -> Result<Vec<Field>> {
        let plan = Resolver { only_columns: true, ..Resolver::new(self.cx) }.plan_view(view)?;
        let named = plan.columns().iter().zip(&view.columns);
        Ok(named.map(|(field, name)| Field::new(name, field.ty.clone())).collect())
    }

    fn file_columns(&self, path: &str) -> Result<Option<Vec<Field>>> {
        let Some(file) = files::named(self.cx, path)? else { return Ok(None) };
        let schema = file.schema();
        schema
            .fields()
            .iter()
            .map(|field| Field::from_arrow(field))
            .collect::<Result<_>>()
            .map(Some)
    }
}
