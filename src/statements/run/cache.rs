//! The plans that one prepared statement keeps.
//!
//! A plan is right for one catalog and time zone, and for parameters like those that it was bound
//! with. So a statement has a few *variants*: one for an integer and one for a text, say. Every so
//! often a variant is looked at again, and dropped if it did not run on rows or its tables have
//! changed size.

use std::sync::Arc;

use parking_lot::Mutex;
use sqlparser::ast;

use super::planned::{PlannedQuery, PlannedStatement};
use crate::catalog::Catalog;
use crate::catalog::row::size_of_value;
use crate::error::Result;
use crate::plan::relations::Purpose;
use crate::plan::rows::{Attempt, Declined};
use crate::plan::statement::{BoundStatement, ParameterUse};
use crate::statements::context::Context;
use crate::statements::resolver::Resolver;
use crate::value::calendar::Zone;

const MAX_VARIANTS: usize = 16;
const USES_PER_REVIEW: u32 = 32;
/// A variant that has a larger value as a constant is not kept.
const MAX_INLINED_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct PlanCache(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    catalog: Option<Arc<Catalog>>,
    zone: Option<Zone>,
    /// Oldest first.
    variants: Vec<Variant>,
}

struct Variant {
    parameters: Vec<ParameterUse>,
    /// `None` if the statement cannot be bound for rows.
    planned: Option<Arc<PlannedStatement>>,
    uses: u32,
}

impl PlanCache {
    /// `statement` as planned for rows, now or earlier. `None` if it must be bound for batches.
    pub fn get(
        &self,
        cx: &Context<'_>,
        statement: &ast::Statement,
    ) -> Result<Option<Arc<PlannedStatement>>> {
        if !cx.settings().short_path {
            return Ok(None);
        }
        let (kept, catalog) = (&mut *self.0.lock(), cx.reader.catalog());
        let zone = cx.settings().zone;
        if !kept.catalog.as_ref().is_some_and(|known| Arc::ptr_eq(known, catalog))
            || kept.zone != zone
        {
            *kept = Kept { catalog: Some(catalog.clone()), zone, variants: Vec::new() };
        }
        if let Some(position) = kept.variants.iter().position(|variant| variant.fits(cx)) {
            let variant = &mut kept.variants[position];
            variant.uses = variant.uses.wrapping_add(1);
            if !variant.uses.is_multiple_of(USES_PER_REVIEW) || variant.is_sound(cx) {
                return Ok(variant.planned.clone());
            }
            kept.variants.remove(position);
        }
        let variant = Variant::plan(cx, statement)?;
        let planned = variant.planned.clone();
        if variant.is_small() {
            if kept.variants.len() == MAX_VARIANTS {
                kept.variants.remove(0);
            }
            kept.variants.push(variant);
        }
        Ok(planned)
    }

    /// Whether the statement is known to be a quick write in `catalog`, whatever its parameters are.
    /// That is so if it has been planned as one that has no query.
    pub fn is_always_quick(&self, catalog: &Arc<Catalog>) -> bool {
        let kept = self.0.lock();
        let planned = kept.variants.first().and_then(|variant| variant.planned.as_ref());
        kept.catalog.as_ref().is_some_and(|known| Arc::ptr_eq(known, catalog))
            && planned.is_some_and(|planned| planned.queries.is_empty() && planned.is_quick())
    }

    pub fn clear(&mut self) {
        *self.0.get_mut() = Kept::default();
    }
}

impl Variant {
    fn plan(cx: &Context<'_>, statement: &ast::Statement) -> Result<Self> {
        let purposes: &[Purpose] = match cx.params {
            [] => &[Purpose::Rows],
            _ => &[Purpose::Rows, Purpose::RowsWithValues],
        };
        for &purpose in purposes {
            match Self::plan_for(cx, statement, purpose) {
                Ok(variant) => return Ok(variant),
                // A mistake in the statement is reported when it is bound for batches.
                Err(declined) => declined.into_final_error()?,
            }
        }
        Ok(Self { parameters: Vec::new(), planned: None, uses: 0 })
    }

    fn plan_for(cx: &Context<'_>, statement: &ast::Statement, purpose: Purpose) -> Attempt<Self> {
        let resolver = Resolver { purpose, ..Resolver::new(cx) };
        let BoundStatement { body, queries, parameters } =
            resolver.planner().statement(statement.clone()).map_err(Declined::Failed)?;
        let queries = queries.iter().map(|query| PlannedQuery::on_rows(cx, query));
        let planned = PlannedStatement { body, queries: queries.collect::<Attempt<_>>()? };
        Ok(Self { parameters, planned: Some(Arc::new(planned)), uses: 0 })
    }

    fn fits(&self, cx: &Context<'_>) -> bool {
        self.parameters.iter().zip(cx.params).all(|(assumed, value)| assumed.admits(value))
    }

    /// Whether planning again would most likely find nothing better.
    fn is_sound(&self, cx: &Context<'_>) -> bool {
        let is_sound = |query: &PlannedQuery| {
            query.row_plan().is_some_and(|plan| !plan.is_outdated(&cx.reader))
        };
        self.planned.as_ref().is_some_and(|planned| planned.queries.iter().all(is_sound))
    }

    fn is_small(&self) -> bool {
        self.parameters.iter().all(|parameter| match parameter {
            ParameterUse::Inlined(value) => size_of_value(value) <= MAX_INLINED_BYTES,
            _ => true,
        })
    }
}
