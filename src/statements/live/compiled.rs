//! A live view's stages, ready to take changes.

use std::sync::Arc;

use crate::catalog::{Catalog, Table};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::live::{self, Grouping, HiddenTables, Stage, refusal};
use crate::plan::query::BoundQuery;
use crate::plan::relations::Purpose;
use crate::plan::rows::delta::DeltaPlan;
use crate::plan::rows::{self, Declined, RowPlan};
use crate::statements::context::Context;
use crate::statements::generated::Generator;
use crate::statements::resolver::Resolver;
use crate::value::Field;
use crate::value::calendar::Zone;

/// The stages of one view. It holds no snapshot, and serves for as long as the catalog is the same one.
pub(super) struct CompiledView {
    catalog: Arc<Catalog>,
    pub view: Arc<Table>,
    pub stages: Vec<CompiledStage>,
}

pub(super) struct CompiledStage {
    pub changes: DeltaPlan,
    pub inputs: Vec<Field>,
    /// With the plan that makes a row of `table` from a group's keys and results.
    pub grouping: Option<(Grouping, RowPlan)>,
    pub table: Arc<Table>,
    /// What computes the table's hidden fields, if it has an index on expressions.
    pub generated: Generator,
}

/// What a view's query is bound for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BindFor {
    /// It is only checked or compared, so the views that it reads need not be populated.
    Checking,
    Running,
}

/// The query of `view`, bound for rows and in the view's own time zone.
pub(super) fn bind(cx: &Context<'_>, view: &Table, bind_for: BindFor) -> Result<BoundQuery> {
    let (Some(definition), Some(live)) = (view.view(), view.live()) else {
        return Err(Error::internal("not a live view"));
    };
    let zone = Zone::of_setting(&live.zone)?.unless_utc();
    let is_stored = bind_for == BindFor::Checking;
    let resolver = Resolver { purpose: Purpose::Rows, zone, is_stored, ..Resolver::new(cx) };
    // The query is valid, so what fails now is something that a kept plan may not use.
    resolver.plan_view(&definition).map_err(|error| match error.kind() {
        ErrorKind::Unsupported | ErrorKind::NotFound => refusal(format_args!(
            "files, system tables, sequences or settings, which change without a write to a table ({error})"
        )),
        _ => error,
    })
}

/// The stages of `view`, with the hidden tables that it has.
pub(super) fn stored_stages(cx: &Context<'_>, view: &Arc<Table>) -> Result<Vec<Stage>> {
    let mut tables = view.with_hidden().skip(1);
    let mut next = |columns: Vec<Field>| {
        let fits = |table: &&Arc<Table>| has_types(table.columns(), &columns);
        tables.next().filter(fits).cloned().ok_or_else(|| {
            Error::invalid("its stored rows do not fit its query; use REFRESH MATERIALIZED VIEW")
        })
    };
    stages(cx, view, &mut next)
}

pub(super) fn stages(
    cx: &Context<'_>,
    view: &Arc<Table>,
    hidden: HiddenTables<'_>,
) -> Result<Vec<Stage>> {
    live::stages(&bind(cx, view, BindFor::Running)?, view, &cx.reader, &mut |columns| {
        hidden(columns)
    })
}

/// Whether both lists have the same types, apart from the ids of nested fields.
pub(super) fn has_types(stored: &[Field], wanted: &[Field]) -> bool {
    stored.iter().map(|field| field.ty.to_string()).eq(wanted.iter().map(|f| f.ty.to_string()))
}

fn refused(declined: Declined) -> Error {
    match declined {
        Declined::Failed(error) => error,
        _ => refusal("a query that is nested this deeply, or that compares such types"),
    }
}

impl CompiledStage {
    pub fn new(cx: &Context<'_>, stage: Stage) -> Result<Self> {
        let Stage { input, grouping, table } = stage;
        let with_plan = |(grouping, result)| {
            rows::plan(&result, &cx.reader, &[]).map(|plan| (grouping, plan)).map_err(refused)
        };
        Ok(Self {
            changes: rows::delta_plan(&input, &cx.reader).map_err(refused)?,
            inputs: input.columns().to_vec(),
            grouping: grouping.map(with_plan).transpose()?,
            generated: Generator::new(&table)?,
            table,
        })
    }

    pub fn sums_floats(&self) -> bool {
        self.grouping.as_ref().is_some_and(|(grouping, _)| grouping.sums_floats())
    }

    pub fn sources(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.changes.query.tables.iter().map(|(table, _)| table)
    }

    /// The tables that it writes, its own last.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        let groupings = self.grouping.iter().map(|(grouping, _)| grouping);
        groupings.flat_map(|own| own.values.iter().chain([&own.states])).chain([&self.table])
    }
}

impl CompiledView {
    pub fn of(cx: &Context<'_>, view: &Arc<Table>) -> Result<Arc<Self>> {
        let (cache, catalog) = (&cx.connection.compiled, cx.reader.catalog());
        let is_current = |compiled: &Arc<Self>| Arc::ptr_eq(&compiled.catalog, catalog);
        if let Some(compiled) = cache.get(catalog, view.id).filter(is_current) {
            return Ok(compiled);
        }
        let stages = stored_stages(cx, view)?.into_iter().map(|s| CompiledStage::new(cx, s));
        let stages = stages.collect::<Result<_>>()?;
        let compiled = Arc::new(Self { catalog: catalog.clone(), view: view.clone(), stages });
        cache.put(catalog, view.id, compiled.clone());
        Ok(compiled)
    }
}
