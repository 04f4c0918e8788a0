//! Running the triggers of a table for one row.
//!
//! Each statement of a trigger is prepared once for a connection, and reads the database as all
//! before it have left it. A trigger that is running is not started again, as in SQLite, so one can
//! update its own table.

use std::sync::Arc;

use crate::catalog::{Catalog, Event, Table, Timing, Trigger};
use crate::error::Result;
use crate::plan::statement::Body;
use crate::statements::context::{Context, Firing};
use crate::statements::live;
use crate::statements::run::{PlanCache, Runnable};
use crate::statements::stored::triggers::{parse_step, steps_of};
use crate::syntax::parse::Parsed;
use crate::txn::Txn;
use crate::value::Value;

/// The triggers of one table, newest first, which is the order in which they fire.
pub(super) struct Triggers(Vec<(Trigger, Vec<Step>)>);

/// A statement of a trigger, or the query for its `WHEN`.
struct Step {
    parsed: Parsed,
    plans: PlanCache,
    lowercase_sql: String,
}

impl Step {
    fn new(sql: String) -> Result<Self> {
        let (parsed, lowercase_sql) = (parse_step(&sql)?, sql.to_lowercase());
        Ok(Self { parsed, plans: PlanCache::default(), lowercase_sql })
    }

    /// Whether it names a live view, or a view or a function that may read one. Keeping the views for
    /// any other step would be slow, and would show their expressions a statement that is half done.
    fn may_read_live_view(&self, catalog: &Catalog) -> bool {
        let mut live_views = catalog.live_views().map(|(view, _)| &view.name).peekable();
        let views = catalog.views().map(|view| &view.name);
        let functions = catalog.functions.iter().map(|function| &function.name);
        let is_named =
            |name: &String| self.lowercase_sql.contains(&name.to_lowercase().replace('"', "\"\""));
        live_views.peek().is_some() && live_views.chain(views).chain(functions).any(is_named)
    }
}

/// What happens to one row. Rows have a value for each field.
#[derive(Clone, Copy)]
pub(super) enum RowChange<'a> {
    Insert {
        new: &'a [Value],
    },
    /// `assigned` has the positions of the fields that the statement sets.
    Update {
        old: &'a [Value],
        new: &'a [Value],
        assigned: &'a [usize],
    },
    Delete {
        old: &'a [Value],
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Proceed,
    /// A trigger said `RAISE(IGNORE)`.
    Ignore,
}

impl RowChange<'_> {
    fn fires(self, table: &Table, trigger: &Trigger) -> bool {
        match (self, trigger.event()) {
            (Self::Insert { .. }, Event::Insert) | (Self::Delete { .. }, Event::Delete) => true,
            (Self::Update { assigned, .. }, Event::Update) => {
                let is_listed =
                    |&at: &usize| trigger.fields.contains(&table.schema.fields[at].id.0);
                trigger.fields.is_empty() || assigned.iter().any(is_listed)
            }
            _ => false,
        }
    }

    /// The old row and then the new one. Nothing reads the half that the event does not have.
    fn parameters(self) -> Vec<Value> {
        match self {
            Self::Insert { new: row } | Self::Delete { old: row } => [row, row].concat(),
            Self::Update { old, new, .. } => [old, new].concat(),
        }
    }
}

impl Triggers {
    /// `None` if `table` has none.
    pub fn of(cx: &Context<'_>, table: &Table) -> Result<Option<Arc<Self>>> {
        if table.triggers.is_empty() {
            return Ok(None);
        }
        let (cache, catalog) = (&cx.connection.compiled, cx.reader.catalog());
        let definitions = || table.triggers.iter().rev();
        let is_current = |kept: &Arc<Self>| kept.0.iter().map(|(own, _)| own).eq(definitions());
        if let Some(kept) = cache.get(catalog, table.id).filter(is_current) {
            return Ok(Some(kept));
        }
        let prepare = |trigger: &Trigger| {
            Ok((trigger.clone(), steps_of(trigger).map(Step::new).collect::<Result<_>>()?))
        };
        let triggers = Arc::new(Self(definitions().map(prepare).collect::<Result<_>>()?));
        cache.put(catalog, table.id, triggers.clone());
        Ok(Some(triggers))
    }

    /// Runs those triggers of `table` that have this `timing` and are for `change`.
    pub fn fire(
        &self,
        cx: &Context<'_>,
        txn: &mut Txn,
        table: &Table,
        (timing, change): (Timing, RowChange<'_>),
    ) -> Result<Verdict> {
        let mut params = None;
        for (trigger, steps) in &self.0 {
            let mut running = std::iter::successors(cx.firing, |firing| firing.outer);
            if trigger.timing() != timing
                || !change.fires(table, trigger)
                || running.any(|own| own.table.id == table.id && own.trigger.name == trigger.name)
            {
                continue;
            }
            let params: &Vec<Value> = params.get_or_insert_with(|| change.parameters());
            let firing = Firing { table, trigger, outer: cx.firing };
            let outcome = cx.connection.sequences.keeping_last(|| {
                for (number, step) in steps.iter().enumerate() {
                    if step.may_read_live_view(txn.catalog()) {
                        live::keep_up(cx.connection, txn, cx.interrupter)?;
                    }
                    let inner =
                        Context { params, firing: Some(&firing), ..cx.nested(txn.reader())? };
                    let has_rows = step.parsed.with_stack(|| step.run(&inner, txn))?;
                    if number == 0 && trigger.condition.is_some() && !has_rows {
                        break;
                    }
                }
                Result::<()>::Ok(())
            });
            match outcome {
                Ok(()) => {}
                Err(error) if error.is_ignored_row() => return Ok(Verdict::Ignore),
                Err(error) => return Err(error.without_position().in_trigger(&trigger.name)),
            }
        }
        Ok(Verdict::Proceed)
    }
}

impl Step {
    /// Says whether it gave any row.
    fn run(&self, cx: &Context<'_>, txn: &mut Txn) -> Result<bool> {
        cx.check()?;
        let runnable = Runnable::new(cx, &self.plans, self.parsed.standard()?)?;
        let output = match runnable.planned.body {
            Body::Query => runnable.result(cx)?,
            _ => {
                let more_rows = self.parsed.more_rows.as_deref().unwrap_or_default();
                super::run(cx, txn, &runnable, more_rows)?
            }
        };
        let mut has_rows = !output.rows.is_empty();
        for batch in output.batches.into_iter().flatten() {
            has_rows |= batch?.num_rows() > 0;
        }
        Ok(has_rows)
    }
}
