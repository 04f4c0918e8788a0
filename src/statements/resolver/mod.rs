//! What the names in a query mean: tables, views, system tables and files.
//!
//! The binder knows no catalog. It asks a [`Resolver`] for each relation that a query names, and
//! gets something to scan. A view is expanded by planning its query with a resolver of its own.
//!
//! ```text
//! let plan = Resolver::new(cx).planner().query(query)?;
//! ```

mod file_source;
mod files;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;
use sqlparser::ast::{self, ObjectName};

pub(crate) use self::files::file_options;
use super::context::{Context, Provider};
use super::inspect::{ColumnFinder, system};
use super::stored::{editions, renames};
use crate::catalog::{Catalog, Lifetime, Object, QualifiedName, ROW_ID, Table, View};
use crate::error::{Error, Result};
use crate::execute::batches::scan;
use crate::plan::planner::Planner;
use crate::plan::query::BoundQuery;
use crate::plan::relations::{Purpose, Relations};
use crate::plan::source::TableSource;
use crate::shard::{Moment, history};
use crate::syntax::parse;
use crate::syntax::parse::refuse;
use crate::value::calendar::Zone;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Field, Type, Value};

const MAX_VIEW_DEPTH: usize = 100;

/// What a write calls the key of a table that declares none.
const ROW_ID_NAME: &str = "silt.rowid";

pub(crate) struct Resolver<'a> {
    pub cx: &'a Context<'a>,
    /// The view whose query this is. Its names mean what they meant when it was created.
    pub view: Option<&'a View>,
    /// How many views are being expanded, that one included.
    pub depth: usize,
    pub purpose: Purpose,
    /// Whether an expression that is compiled will serve later statements too.
    pub is_reused: bool,
    /// Whether such an expression follows the connection's time zone, and not UTC.
    pub follows_zone: bool,
    /// Whether the query is to become a view.
    pub is_stored: bool,
    /// Set once a function is bound that belongs to the running statement.
    pub has_bound_function: Cell<bool>,
    /// Each name that was found in the catalog, after its qualifier.
    pub found: RefCell<Vec<(String, String, Object, Provider)>>,
}

impl<'a> Resolver<'a> {
    pub fn new(cx: &'a Context<'a>) -> Self {
        Self {
            cx,
            view: None,
            depth: 0,
            purpose: Purpose::Batches,
            is_reused: false,
            follows_zone: false,
            is_stored: false,
            has_bound_function: Cell::new(false),
            found: RefCell::default(),
        }
    }

    /// For a statement that is bound only to learn its types, or whether it is valid.
    pub fn describing(cx: &'a Context<'a>) -> Self {
        Self { purpose: Purpose::Description, ..Self::new(cx) }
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
        let resolver =
            Resolver { view: Some(view), depth, purpose: self.purpose, ..Resolver::new(self.cx) };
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

    fn table_source(&self, table: &Arc<Table>, fields: Vec<Field>) -> Result<Provider> {
        Ok(Arc::new(TableSource::new(&self.cx.reader, table, fields, self.cx.settings().effort)?))
    }

    /// Fails if the plan is to be kept. It is called before reading what may differ the next time.
    fn require_single_use(&self) -> Result<()> {
        refuse("a plan that is kept", &[(self.purpose.is_kept(), "rows outside the tables")])
    }

    fn object(&self, name: QualifiedName<'_>) -> Result<Provider> {
        let catalog = self.cx.reader.catalog();
        let source = self.view.and_then(|view| view.source(name));
        let object = match source {
            Some(source) => catalog
                .get(source.object)
                .ok_or_else(|| Error::no_such_table(format!("\"{name}\" was dropped")))?,
            None if self.view.is_none()
                && let Some(object) = catalog.find(name) =>
            {
                object
            }
            None if self.purpose.is_kept() || name.notable_schema().is_some() => {
                catalog.require("table", name)?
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
                fields.extend_from_slice(table.schema.hidden_fields());
                self.table_source(table, fields)?
            }
            Object::View(view) if let Some(log) = &view.log => {
                scan::view_log(&self.cx.reader, &view.name, log)
            }
            Object::View(view) => self.plan_view(view)?.into_view(&view.columns)?,
            Object::Type(_) => {
                return Err(Error::wrong_object_type(format!("{object} is not a table")));
            }
            Object::Sequence(_) => {
                return Err(Error::invalid(format!(
                    "{object} has no rows; use nextval() or currval()"
                )));
            }
        };
        let is_plain = catalog
            .find(QualifiedName::unqualified(name.name))
            .is_some_and(|found| found.id() == object.id());
        let qualifier = name.schema.filter(|_| !is_plain).unwrap_or_default();
        self.found.borrow_mut().push((
            qualifier.into(),
            name.name.into(),
            object.clone(),
            provider.clone(),
        ));
        Ok(provider)
    }
}

fn require_past(cx: &Context<'_>, name: QualifiedName<'_>) -> Result<()> {
    match cx.reader.catalog().find(name) {
        Some(object) if Lifetime::of(object.id()) == Lifetime::Temporary => {
            Err(Error::unsupported(format!("{object} is temporary, so it has no past")))
        }
        _ => Ok(()),
    }
}

impl Relations for Resolver<'_> {
    fn purpose(&self) -> Purpose {
        self.purpose
    }

    fn catalog(&self) -> &Catalog {
        self.cx.reader.catalog()
    }

    fn zone(&self) -> Option<Zone> {
        self.cx.settings().zone.filter(|_| !self.is_reused || self.follows_zone)
    }

    fn setting(&self, name: &str) -> Result<String> {
        self.require_single_use()?;
        refuse("a stored expression", &[(self.is_reused, "current_setting")])?;
        self.cx.settings().get(name)
    }

    fn target(&self, name: &ObjectName) -> Result<Arc<Table>> {
        self.cx.table(name).cloned()
    }

    fn rows_of(&self, table: &Arc<Table>) -> Result<Provider> {
        let mut fields = table.schema.fields.clone();
        if let Some(row_id) = fields.iter_mut().find(|field| field.id == ROW_ID) {
            row_id.name = ROW_ID_NAME.into();
        }
        self.table_source(table, fields)
    }

    fn table(&self, parts: &[String]) -> Result<Provider> {
        match QualifiedName::from_parts(parts.iter().map(String::as_str)) {
            Some(name) if name.is_in_user_schema() => self.object(name),
            // The rows of `information_schema.columns` come from describing every view, and one of
            // those may read it.
            Some(name) if self.purpose == Purpose::Description => system::empty_table(name),
            Some(name) => {
                self.require_single_use().and_then(|()| system::table(self.cx, self, name))
            }
            None => Err(Error::no_such_table(format!("table \"{}\" not found", parts.join(".")))),
        }
    }

    fn table_at(&self, parts: &[String], moment: &Moment) -> Result<Provider> {
        self.require_single_use()?;
        refuse("a view", &[(self.is_stored, "AT, since the past does not last")])?;
        let name = QualifiedName::from_parts(parts.iter().map(String::as_str));
        let name = name.filter(|name| name.is_in_user_schema()).ok_or_else(|| {
            Error::unsupported(format!("{} has no past for AT to read", parts.join(".")))
        })?;
        let cx = self.cx;
        require_past(cx, name)?;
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
        self.require_single_use()?;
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
        let catalog = self.cx.reader.catalog();
        let name = catalog.spelled(table);
        require_past(self.cx, name)?;
        let table =
            present.state.catalog.table(catalog.find(name).map_or(name, Object::qualified_name))?;
        self.cx.reader.reads.iter().for_each(|reads| reads.note_table(table.storage));
        scan::changes(shard, present, table, after).map(Some)
    }

    fn function(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let (cx, connection) = (self.cx, self.cx.connection);
        let is_kept = self.purpose.is_kept();
        if let Some(clock) = connection.clock.function(name, self.is_reused || is_kept, self.zone())
        {
            return Some(clock);
        }
        if is_kept {
            return None;
        }
        let function = connection.sequences.function(name, &cx.reader, cx.intent)?;
        self.has_bound_function.set(true);
        if matches!(name, "nextval" | "setval") {
            cx.changes_sequence.set(true);
        }
        Some(function)
    }
}

impl ColumnFinder for Resolver<'_> {
    fn view_columns(&self, view: &View) -> Result<Vec<Field>> {
        let plan = Resolver::describing(self.cx).plan_view(view)?;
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
