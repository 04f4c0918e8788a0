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
mod trigger_step;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;
use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::tokenizer::Location;

pub(crate) use self::files::file_options;
pub(crate) use self::trigger_step::bind_step;
use super::context::{Context, Firing, Provider};
use super::inspect::{ColumnFinder, system};
use super::stored::{editions, renames};
use crate::catalog::name::PUBLIC;
use crate::catalog::{
    Catalog, Lifetime, Object, ObjectId, QualifiedName, ROW_ID, Schema, StorageId, Table, Trigger,
    Version, View,
};
use crate::error::{Error, Result};
use crate::execute::batches::scan;
use crate::plan::planner::Planner;
use crate::plan::query::BoundQuery;
use crate::plan::relations::{Purpose, ROW_ID_NAME, Relations};
use crate::plan::source::TableSource;
use crate::shard::{Moment, RetainedHistory, history};
use crate::syntax::names::{at_name, qualify};
use crate::syntax::parse::{self, refuse};
use crate::value::calendar::Zone;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Field, FieldId, Type, Value};

const MAX_VIEW_DEPTH: usize = 100;

/// A table or a view that a statement names, or one of a table's fields.
pub(crate) struct Reference {
    /// Where the name of a field starts, if it is in an expression.
    pub place: Option<Location>,
    pub object: ObjectId,
    pub field: Option<FieldId>,
}

/// A name in a query, and the table or view that it meant.
pub(crate) struct FoundName {
    /// The schema that was written before it. Empty if the name alone means the same object.
    pub qualifier: String,
    pub name: String,
    pub object: Object,
    pub provider: Provider,
}

pub(crate) struct Resolver<'a> {
    pub cx: &'a Context<'a>,
    /// The view whose query this is. Its names mean what they meant when it was created.
    pub view: Option<&'a View>,
    /// How many views are being expanded, that one included.
    pub depth: usize,
    pub purpose: Purpose,
    /// The time zone, unless that is UTC.
    pub zone: Option<Zone>,
    /// Whether an expression that is compiled will serve later statements too.
    pub is_reused: bool,
    /// Whether such an expression follows the connection's time zone, and not UTC.
    pub follows_zone: bool,
    /// The trigger whose statement this is.
    pub firing: Option<&'a Firing<'a>>,
    /// Whether the query is that of a view, and is planned only to be checked and stored.
    pub is_stored: bool,
    /// Set once a function is bound that belongs to the running statement.
    pub has_bound_function: Cell<bool>,
    /// Each name that was found in the catalog.
    pub found: RefCell<Vec<FoundName>>,
    /// For the description of a trigger's statement, what its names mean.
    pub references: RefCell<Vec<Reference>>,
}

impl<'a> Resolver<'a> {
    pub fn new(cx: &'a Context<'a>) -> Self {
        Self {
            cx,
            view: None,
            depth: 0,
            purpose: Purpose::Batches,
            zone: cx.settings().zone,
            is_reused: false,
            follows_zone: false,
            is_stored: false,
            has_bound_function: Cell::new(false),
            found: RefCell::default(),
            firing: cx.firing,
            references: RefCell::default(),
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

    /// For SQL that the statement brings in: that of a view or of a function.
    fn inner(&self) -> Self {
        let Self { depth, purpose, zone, is_stored, .. } = *self;
        Self { depth, purpose, zone, is_stored, firing: None, ..Self::new(self.cx) }
    }

    /// A trigger's names mean the same along any search path.
    fn fixed<'n>(&self, name: QualifiedName<'n>) -> QualifiedName<'n> {
        QualifiedName { schema: name.schema.or(self.firing.map(|_| PUBLIC)), ..name }
    }

    fn note(&self, place: Option<Location>, object: ObjectId, field: Option<FieldId>) {
        if self.firing.is_some() && self.purpose == Purpose::Description {
            self.references.borrow_mut().push(Reference { place, object, field });
        }
    }

    /// A table, or for a plain view one that has its columns and triggers, no key and no rows.
    pub fn as_table(&self, object: &Object) -> Result<Arc<Table>> {
        let view = match object {
            Object::Table(table) => return Ok(table.clone()),
            Object::View(view) if view.log.is_none() => view,
            other => return Err(Error::wrong_object_type(format!("{other} is not a table"))),
        };
        let numbered = |(id, field)| Field { id: FieldId(id), ..field };
        let fields = (1..).zip(self.view_columns(view)?).map(numbered).collect();
        let schema = Schema { fields, key: Vec::new(), ..Schema::keyless() };
        let table = Table::new(view.id, view.name.clone(), StorageId(u64::MAX), schema);
        let (namespace, triggers) = (view.namespace.clone(), view.triggers.clone());
        Ok(Arc::new(Table { namespace, triggers, ..table }))
    }

    /// Plans the query of `view`, in which each name means what it meant when the view was created.
    pub fn plan_view(&self, view: &View) -> Result<BoundQuery> {
        let depth = self.depth + 1;
        if depth > MAX_VIEW_DEPTH {
            return Err(Error::limit(format!("views may be nested at most {MAX_VIEW_DEPTH} deep")));
        }
        let resolver = Resolver { view: Some(view), depth, ..self.inner() };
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
            None if let Some(frame) = self.cx.connection.frames.get(name.name) => {
                refuse("a view", &[(self.is_stored, "a registered frame, which does not last")])?;
                return Ok(frame);
            }
            None => match files::named(self.cx, name.name)? {
                Some(file) => return Ok(file),
                None => catalog.require("table", name)?,
            },
        };
        self.note(None, object.id(), None);
        let will_run = !self.is_stored && self.purpose != Purpose::Description;
        let provider: Provider = match object {
            Object::Table(table)
                if will_run && table.query.as_ref().is_some_and(|q| !q.is_populated) =>
            {
                return Err(Error::invalid(format!(
                    "{object} has not been populated; use REFRESH MATERIALIZED VIEW"
                )));
            }
            Object::Table(table) => {
                let mut fields = source.map_or_else(
                    || table.columns().to_vec(),
                    |source| renames::as_it_was(&source.fields, table.columns()),
                );
                fields.extend_from_slice(table.schema.hidden_fields());
                self.table_source(table, fields)?
            }
            Object::View(view) if let Some(log) = &view.log => {
                scan::view_log(&self.cx.reader, &view.name, log)?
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
        self.found.borrow_mut().push(FoundName {
            qualifier: qualifier.into(),
            name: name.name.into(),
            object: object.clone(),
            provider: provider.clone(),
        });
        Ok(provider)
    }
}

/// Fails if `name` is a temporary object, for which no history is kept.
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
        self.zone.filter(|_| !self.is_reused || self.follows_zone)
    }

    fn setting(&self, name: &str) -> Result<String> {
        self.require_single_use()?;
        refuse("a stored expression", &[(self.is_reused, "current_setting")])?;
        self.cx.settings().get(name)
    }

    fn target(&self, name: &ObjectName) -> Result<Arc<Table>> {
        let (catalog, fixed) = (self.catalog(), self.fixed(qualify(name)?));
        match catalog.find(fixed) {
            Some(view @ Object::View(_)) if !view.triggers().is_empty() => self.as_table(view),
            _ => catalog.table(fixed).cloned().map_err(at_name(name)),
        }
    }

    fn trigger(&self) -> Option<(&Table, &Trigger)> {
        self.firing.filter(|_| !self.is_reused).map(|firing| (firing.table, firing.trigger))
    }

    fn note_column(&self, name: &Ident, (object, field): (ObjectId, FieldId)) {
        self.note(Some(name.span.start), object, Some(field));
    }

    fn rows_of(&self, table: &Arc<Table>) -> Result<Provider> {
        if let Some(Object::View(view)) = self.catalog().get(table.id) {
            return self.plan_view(view)?.into_view(&view.columns);
        }
        let mut fields = table.schema.fields.clone();
        if let Some(row_id) = fields.iter_mut().find(|field| field.id == ROW_ID) {
            row_id.name = ROW_ID_NAME.into();
        }
        self.table_source(table, fields)
    }

    fn table(&self, parts: &[String]) -> Result<Provider> {
        match QualifiedName::from_parts(parts.iter().map(String::as_str)) {
            Some(name) if name.is_in_user_schema() => self.object(self.fixed(name)),
            // The rows of `information_schema.columns` come from describing every view, and one of
            // those may read it.
            Some(name) if self.purpose == Purpose::Description => system::empty_table(name),
            Some(name) => {
                self.require_single_use().and_then(|()| system::table(self.cx, self, name))
            }
            None => Err(Error::no_such_table(format!("table \"{}\" not found", parts.join(".")))),
        }
    }

    fn table_in_function(&self, parts: &[String]) -> Result<Provider> {
        self.inner().table(parts)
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
        let named = match moment {
            Moment::NamedSnapshot(name) => {
                let newest = RetainedHistory::pin(cx.reader.home(), Version(0))?.manifest;
                Some(newest.named_snapshot(name)?.clone())
            }
            _ => None,
        };
        let (version, cx) = (past.version.0, cx.at(cx.reader.at(past, named)));
        let object = cx.reader.catalog().require("table", name);
        object.map_err(|error| error.context(format!("at version {version}")))?;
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
        let present = &self.cx.reader.snapshot;
        let catalog = self.cx.reader.catalog();
        let name = catalog.spelled(table);
        require_past(self.cx, name)?;
        let table =
            present.state.catalog.table(catalog.find(name).map_or(name, Object::qualified_name))?;
        if let Some(reads) = &self.cx.reader.reads {
            reads.note_table(table.storage);
        }
        if table.sharding.is_some() {
            let (after, shards) =
                (after.to_string().parse()?, self.cx.reader.shard_snapshots(table)?);
            return scan::changes_in_shards(shards, table, after).map(Some);
        }
        match cast_value(after.clone(), &Type::BigInt, Cast::Assignment)? {
            Value::Integer(after) => {
                scan::changes(self.cx.reader.home(), present, table, after).map(Some)
            }
            _ => Err(malformed()),
        }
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
