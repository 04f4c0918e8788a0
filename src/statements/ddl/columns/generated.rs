//! Generated columns, which the catalog keeps as SQL over the columns' current names.

use sqlparser::ast::{Expr, Ident};

use crate::error::{Error, Result};
use crate::statements::ddl::{DropBehavior, TableEditor};
use crate::statements::expression::{Expression, Inputs};
use crate::statements::stored::renames::remove_qualifiers;
use crate::statements::write::Rules;
use crate::syntax::parse::{self, refuse};
use crate::syntax::tree;
use crate::value::Type;
use crate::value::cast::can_cast;

impl TableEditor<'_> {
    /// The type of `expr`, which `what` computes for each row. Fails unless the row alone decides
    /// its value.
    pub fn computed_type(&self, what: &str, expr: &Expr) -> Result<Type> {
        refuse(
            what,
            &[
                (!self.cx.params.is_empty(), "parameters"),
                (tree::has_subquery(expr), "subqueries or text search"),
            ],
        )?;
        // With no name for the table, it cannot read the whole row, which changes with the columns.
        let columns: Inputs =
            self.table.columns().iter().map(|field| (None, field.clone())).collect();
        let (now, compiled) = (self.now(), Expression::stored(expr.clone(), &columns));
        if !compiled.is_steady(&now)? {
            return Err(Error::invalid(format!(
                "{what} cannot have {expr}, which may differ from one time to the next"
            )));
        }
        compiled.ty(&now)
    }

    /// Fails unless each generated column can be computed from the columns as they are now.
    pub fn check_generated(&mut self) -> Result<()> {
        let table = self.table.clone();
        for field in table.columns() {
            let Some(sql) = table.generated.get(&field.id) else { continue };
            let (what, mut expr) = (format!("column \"{}\"", field.name), parse::expression(sql)?);
            remove_qualifiers(&mut expr, &table.name, table.columns());
            let ty = self.computed_type(&what, &expr).map_err(Error::without_position)?;
            if ty.is_scalar() && field.ty.is_scalar() && !can_cast(&ty, &field.ty) {
                return Err(Error::type_mismatch(format!(
                    "{what} is a {}, but its expression is a {ty}",
                    field.ty
                )));
            }
            self.edit(|table| drop(table.generated.insert(field.id, expr.to_string())))?;
        }
        for position in table.schema.visible().filter(|&position| table.is_generated(position)) {
            if let Some(reader) = self.generated_from(position)?.first() {
                return Err(Error::invalid(format!(
                    "column \"{reader}\" cannot read \"{}\", which is generated too",
                    table.schema.fields[position].name
                )));
            }
        }
        Ok(())
    }

    /// The names of the generated columns that read the column at `position`.
    pub fn generated_from(&self, position: usize) -> Result<Vec<String>> {
        let (schema, rules) = (&self.table.schema, Rules::of(self.cx, self.txn, &self.table)?);
        let readers = rules.readers_of(&self.now(), position)?.into_iter();
        let columns = readers.filter(|reader| schema.visible().contains(reader));
        Ok(columns.map(|reader| schema.fields[reader].name.clone()).collect())
    }

    /// Drops the generated columns that read the one at `position`. Without `CASCADE`, one is an
    /// error.
    pub fn drop_generated_from(&mut self, position: usize, behavior: DropBehavior) -> Result<()> {
        for reader in self.generated_from(position)? {
            if behavior == DropBehavior::Restrict {
                return Err(Error::still_needed(format!(
                    "generated column \"{reader}\" needs it; drop that first, or use CASCADE"
                )));
            }
            self.drop_column(&[Ident::new(reader)], behavior)?;
        }
        Ok(())
    }
}
