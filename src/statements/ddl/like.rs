//! `CREATE TABLE … (LIKE other)`, which copies the columns of another table and chosen rules.

use std::collections::HashMap;

use sqlparser::ast::{Ident, ObjectName};

use super::TableEditor;
use super::indexes::IndexDefinition;
use super::sequences::Identity;
use crate::catalog::{Check, Commented, DefaultSource, Index, Object, Search, Sequence, Table};
use crate::error::{Error, Result};
use crate::statements::resolver::Resolver;
use crate::syntax::names::{at_name, qualify};
use crate::syntax::parse::SequenceOption;
use crate::value::{Field, FieldId, Value};

/// What may follow `INCLUDING` or `EXCLUDING`. The last three concern only a server.
const OPTIONS: [&str; 9] = [
    "COMMENTS",
    "CONSTRAINTS",
    "DEFAULTS",
    "GENERATED",
    "IDENTITY",
    "INDEXES",
    "COMPRESSION",
    "STATISTICS",
    "STORAGE",
];

/// The options that `words` leave included.
fn included(words: &[String]) -> Result<Vec<&'static str>> {
    let words: Vec<_> = words.iter().map(|word| word.to_uppercase()).collect();
    let mut included = Vec::new();
    for pair in words.chunks(2) {
        let is_named =
            |option: &&str| pair.get(1).is_some_and(|word| word == option || word == "ALL");
        let named: Vec<_> = OPTIONS.into_iter().filter(is_named).collect();
        match pair[0].as_str() {
            "INCLUDING" if !named.is_empty() => included.extend(named),
            "EXCLUDING" if !named.is_empty() => included.retain(|option| !named.contains(option)),
            _ => {
                return Err(Error::syntax(format!(
                    "LIKE takes INCLUDING or EXCLUDING, and then ALL or one of {}",
                    OPTIONS.join(", ")
                )));
            }
        }
    }
    Ok(included)
}

/// A table whose indexes are still to be copied, with the id that each of its columns has now.
pub(super) struct Model(Table, HashMap<FieldId, FieldId>);

impl TableEditor<'_> {
    /// Adds the columns of `name`, and those of its rules that `words` ask for, except its indexes.
    pub fn add_columns_like(
        &mut self,
        name: &ObjectName,
        words: &[String],
    ) -> Result<Option<Model>> {
        let (options, catalog) = (included(words)?, self.cx.reader.catalog());
        if let Object::View(view) =
            catalog.require("table", qualify(name)?).map_err(at_name(name))?
        {
            let plan = Resolver::new(self.cx).plan_view(view)?;
            for (name, column) in view.columns.iter().zip(plan.columns()) {
                self.add_field(&[], Field::new(name, column.ty.clone()))?;
            }
            return Ok(None);
        }
        let (model, mut ids) = (self.cx.table(name)?, HashMap::new());
        for field in model.columns() {
            let position = self.add_field(&[], Field { initial: Value::Null, ..field.clone() })?[0];
            let id = self.table.schema.fields[position].id;
            ids.insert(field.id, id);
            let sql = model.generated.get(&field.id).filter(|_| options.contains(&"GENERATED"));
            self.edit(|table| {
                if let Some(domain) = model.domains.get(&field.id) {
                    table.domains.insert(id, *domain);
                }
                if let Some(sql) = sql {
                    table.generated.insert(id, sql.clone());
                }
            })?;
            let Some(default) = model.defaults.get(&field.id) else { continue };
            // A sequence that the column owns is its identity. The copy gets one of its own.
            let owned = match default.source {
                DefaultSource::Sequence(sequence) => Some(catalog.sequence_by_id(sequence)?),
                DefaultSource::Sql(_) => None,
            };
            match owned.filter(|sequence| sequence.owner == Some((model.id, field.id))) {
                Some(sequence) if options.contains(&"IDENTITY") => {
                    let identity =
                        Identity { always: default.always, options: options_of(sequence) };
                    self.add_identity(position, &identity)?;
                }
                _ if options.contains(&"DEFAULTS") && !default.always => {
                    self.edit(|table| drop(table.defaults.insert(id, default.clone())))?;
                }
                _ => {}
            }
        }
        for check in model.checks.iter().filter(|_| options.contains(&"CONSTRAINTS")) {
            self.constraint_name(Some(&Ident::new(&check.name)), &[], "check")?;
            self.edit(|table| table.checks.push(Check { not_valid: false, ..check.clone() }))?;
        }
        for (on, text) in catalog.comments.iter().filter(|_| options.contains(&"COMMENTS")) {
            // A comment on a constraint that is not copied is dropped when the statement ends.
            let copy = match on {
                Commented::Column(of, id) if *of == model.id && ids.contains_key(id) => {
                    Commented::Column(self.table.id, ids[id])
                }
                Commented::Constraint(of, name) if *of == model.id => {
                    Commented::Constraint(self.table.id, name.clone())
                }
                _ => continue,
            };
            self.txn.catalog_mut().comments.set(copy, text);
        }
        Ok(options.contains(&"INDEXES").then(|| Model(Table::clone(model), ids)))
    }

    /// Adds the key and the indexes of `model`, under names of their own.
    pub fn add_indexes_like(&mut self, Model(model, ids): &Model) -> Result<()> {
        if !model.schema.has_row_id() {
            let name = |field: &Field| Ident::new(&field.name);
            let key: Vec<Ident> = model.schema.key_fields().map(name).collect();
            self.add_primary_key(None, key.iter().collect())?;
        }
        for index in &model.indexes {
            let Some(search) = &index.search else {
                self.add_index(IndexDefinition {
                    name: None,
                    ..IndexDefinition::of(model, index)?
                })?;
                continue;
            };
            let fields: Vec<_> =
                index.fields.iter().filter_map(|id| ids.get(id)).copied().collect();
            let name = self.constraint_name(None, &self.table.positions(&fields)?, "idx")?;
            let search = Some(Search { id: self.txn.allocate_id()?, ..search.clone() });
            self.edit(|table| {
                table.indexes.push(Index { name, fields, search, ..Index::default() })
            })?;
        }
        Ok(())
    }
}

fn options_of(sequence: &Sequence) -> Vec<SequenceOption> {
    vec![
        SequenceOption::Increment(sequence.increment),
        SequenceOption::Min(Some(sequence.min)),
        SequenceOption::Max(Some(sequence.max)),
        SequenceOption::Start(sequence.start),
    ]
}
