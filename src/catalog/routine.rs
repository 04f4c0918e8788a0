//! Triggers and functions, which are stored SQL that other statements run.
//!
//! A trigger is part of its table or view. Functions have names of their own, apart from those of
//! objects. Several may share one, if they are in one schema and differ in their parameters.

use std::sync::Arc;

use super::{Catalog, Object, QualifiedName};
pub(crate) use crate::proto::function::{Parameter, Volatility as DeclaredVolatility};
pub(crate) use crate::proto::trigger::{Event, Timing};
pub(crate) use crate::proto::{Function, Trigger};
use crate::value::same_name;

impl Object {
    /// Oldest first.
    pub fn triggers(&self) -> &[Trigger] {
        match self {
            Self::Table(table) => &table.triggers,
            Self::View(view) => &view.triggers,
            _ => &[],
        }
    }

    /// The same table or view with other triggers.
    pub fn with_triggers(&self, triggers: Vec<Trigger>) -> Self {
        let mut object = self.clone();
        match &mut object {
            Self::Table(table) => Arc::make_mut(table).triggers = triggers,
            Self::View(view) => Arc::make_mut(view).triggers = triggers,
            _ => {}
        }
        object
    }
}

impl Catalog {
    /// Each trigger, with the table or view that it is on.
    pub fn triggers(&self) -> impl Iterator<Item = (&Object, &Trigger)> {
        self.objects().flat_map(|on| on.triggers().iter().map(move |trigger| (on, trigger)))
    }

    /// The table or view that has the trigger called `name`.
    pub fn with_trigger(&self, name: QualifiedName<'_>) -> Option<&Object> {
        let named = self.triggers().filter(|(_, trigger)| same_name(&trigger.name, name.name));
        let ranked = named
            .filter_map(|(on, _)| Some((self.rank(name, &self.search_path, on.namespace())?, on)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, on)| on)
    }

    pub fn functions_named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Function> {
        self.functions.iter().filter(move |function| same_name(&function.name, name))
    }
}

impl Function {
    pub fn qualified_name(&self) -> QualifiedName<'_> {
        QualifiedName::new(&self.namespace, &self.name)
    }

    /// Its name and its parameters' types, which tell it from all other functions.
    pub fn signature(&self) -> String {
        let types: Vec<_> = self.parameters.iter().map(|own| own.r#type.as_str()).collect();
        format!("{}({})", self.name, types.join(", "))
    }
}
