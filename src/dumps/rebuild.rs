//! SQLite's way to change a table, which migration tools use:
//!
//! ```text
//! PRAGMA foreign_keys=OFF;
//! CREATE TABLE new_t (…);  INSERT INTO new_t SELECT … FROM t;
//! DROP TABLE t;  ALTER TABLE new_t RENAME TO t;
//! ```
//!
//! Foreign keys and views know a table by its name in SQLite, and by its id in Silt. So the `DROP`
//! *detaches* them, and they are created again once the name means a table again.

use sqlparser::ast::{self, ObjectName, TableConstraint};

use super::client::Client;
use crate::catalog::{Catalog, Object, ObjectId, QualifiedName};
use crate::error::Result;
use crate::session::Prepared;
use crate::statements::inspect::definitions::{foreign_key_sql, view_sql};
use crate::statements::output::Output;
use crate::statements::stored::dependencies::dependents;
use crate::syntax::names::{last_part, qualify};
use crate::syntax::tree::{quote, quote_qualified};
use crate::value::same_name;

/// What needed the tables that were dropped, in an order in which it can be created.
#[derive(Default)]
pub(super) struct Detached(Vec<Dependent>);

struct Dependent {
    name: String,
    /// The table that a foreign key belongs to. A view has none.
    table: Option<ObjectId>,
    /// A whole `CREATE VIEW`, or a constraint.
    sql: String,
}

impl Dependent {
    fn describe(&self) -> String {
        format!("{} \"{}\"", if self.table.is_some() { "foreign key" } else { "view" }, self.name)
    }

    /// The SQL that creates it. None if a rollback has brought it back, or its own table has gone.
    fn creation(&self, catalog: &Catalog) -> Option<String> {
        let Some(table) = self.table else {
            let exists = catalog.views().any(|view| same_name(&view.name, &self.name));
            return (!exists).then(|| self.sql.clone());
        };
        let table = catalog.table_by_id(table).ok()?;
        let exists = table.foreign_keys.iter().any(|key| key.name == self.name);
        (!exists).then(|| {
            format!("ALTER TABLE {} ADD {}", quote_qualified(table.qualified_name()), self.sql)
        })
    }
}

impl Detached {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Runs `drop`, which drops the tables called `names`, after detaching what needs them.
    pub fn drop_tables(
        &mut self,
        client: &mut Client<'_>,
        drop: &Prepared,
        names: &[ObjectName],
    ) -> Result<Output> {
        let catalog = client.catalog()?;
        let doomed = names.iter().filter_map(|name| catalog.table(qualify(name).ok()?).ok());
        let doomed: Vec<_> = doomed.map(|table| table.id).collect();
        let (mut found, mut removals) = (Vec::new(), Vec::new());
        for &id in &doomed {
            for (child, key) in catalog.references_to(id).filter(|(t, _)| !doomed.contains(&t.id)) {
                let sql = foreign_key_sql(&catalog, child, key)?;
                found.push(Dependent { name: key.name.clone(), table: Some(child.id), sql });
                let (child, key) = (quote_qualified(child.qualified_name()), quote(&key.name));
                removals.push(format!("ALTER TABLE {child} DROP CONSTRAINT {key}"));
            }
            // A view that would lose its rows or its triggers still stands in the way.
            for view in dependents(&catalog, id) {
                let Some(Object::View(view)) = catalog.get(view.id) else { continue };
                if view.log.is_some() || !view.triggers.is_empty() {
                    continue;
                }
                let name = quote_qualified(QualifiedName::new(&view.namespace, &view.name));
                let sql = view_sql(&catalog, view)?;
                found.push(Dependent { name: view.name.clone(), table: None, sql });
                removals.push(format!("DROP VIEW IF EXISTS {name}"));
            }
        }
        if found.is_empty() {
            return client.execute(drop);
        }
        let mut output = client.atomically(|client| {
            removals.iter().rev().try_for_each(|sql| client.run(sql).map(|_| ()))?;
            client.execute(drop)
        })?;
        if !client.session.in_transaction() {
            let waiting: Vec<_> = found.iter().map(Dependent::describe).collect();
            output.warnings.push(format!(
                "{} will be lost unless this connection replaces the table; a transaction is safer",
                waiting.join(", ")
            ));
        }
        self.0.extend(found);
        Ok(output)
    }

    /// If `names` is just one detached view, forgets it so that it is not created again, and says so.
    pub fn forget_view(&mut self, names: &[ObjectName]) -> bool {
        let [name] = names else { return false };
        let is_named = |view: &mut Dependent| {
            view.table.is_none() && last_part(name).is_some_and(|n| same_name(&n.value, &view.name))
        };
        self.0.extract_if(.., is_named).count() > 0
    }

    /// Creates again what can be. Within a transaction foreign keys wait for its end, and under a
    /// savepoint everything does, since a rollback to that would lose it.
    pub fn attach_ready(&mut self, client: &mut Client<'_>) -> Result<()> {
        let (mut at, in_transaction) = (0, client.session.in_transaction());
        while let Some(dependent) = self.0.get(at).filter(|_| !client.session.has_savepoints()) {
            let is_done = match dependent.creation(&*client.catalog()?) {
                None => true,
                Some(_) if in_transaction && dependent.table.is_some() => false,
                Some(sql) => match client.run(&sql) {
                    Err(error) if !Client::is_definition_error(&error) => return Err(error),
                    outcome => outcome.is_ok(),
                },
            };
            if is_done { drop(self.0.remove(at)) } else { at += 1 }
        }
        Ok(())
    }

    /// Creates all of them again, or fails for the first that cannot be.
    pub fn attach_all(&mut self, client: &mut Client<'_>) -> Result<()> {
        let mut outcome = Ok(());
        for dependent in std::mem::take(&mut self.0) {
            let Some(sql) = dependent.creation(&*client.catalog()?) else { continue };
            let context = format!("{} needed a table that was dropped", dependent.describe());
            outcome = outcome.and(client.run(&sql).map(drop).map_err(|e| e.context(context)));
        }
        outcome
    }
}

/// In SQLite two tables may each have a `UNIQUE` of one name, as a table and its replacement do.
/// Here that is the name of an index, so the second gets a name of its own.
pub(super) fn free_constraint_names(create: &mut ast::CreateTable, catalog: &Catalog) {
    let is_taken = |name: &mut ast::Ident| {
        catalog.tables().flat_map(|t| &t.indexes).any(|index| same_name(&index.name, &name.value))
    };
    for constraint in &mut create.constraints {
        if let TableConstraint::Unique(unique) = constraint {
            unique.name.take_if(is_taken);
        }
    }
    for definition in create.columns.iter_mut().flat_map(|column| &mut column.options) {
        if matches!(definition.option, ast::ColumnOption::Unique(_)) {
            definition.name.take_if(is_taken);
        }
    }
}
