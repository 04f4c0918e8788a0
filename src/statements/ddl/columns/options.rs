//! What the definition of a column says beside its name and its type.

use sqlparser::ast::{self, ColumnOption, Expr, GeneratedAs, TableConstraint};

use crate::error::{Error, Result};
use crate::statements::ddl::sequences::{self, Identity};
use crate::syntax::parse::{at, refuse};
use crate::syntax::types::{Collation, collation};

const SERIAL_TYPES: [&str; 6] =
    ["serial", "serial2", "serial4", "serial8", "smallserial", "bigserial"];

#[derive(Default)]
pub(super) struct ColumnOptions<'a> {
    pub not_null: bool,
    pub default: Option<&'a Expr>,
    pub identity: Option<Identity>,
    pub generated: Option<&'a Expr>,
    pub collation: Option<Collation>,
    /// Its constraints, written as the table's.
    pub constraints: Vec<TableConstraint>,
}

impl<'a> ColumnOptions<'a> {
    pub fn of(column: &'a ast::ColumnDef) -> Result<Self> {
        let mut options = Self::default();
        if is_one_of(&column.data_type, &SERIAL_TYPES) {
            options.identity = Some(Identity::default());
        }
        for definition in &column.options {
            options.add(column, definition)?;
        }
        let has_both = options.identity.is_some() && options.default.is_some();
        let has_value = options.identity.is_some() || options.default.is_some();
        refuse(
            "a column",
            &[
                (has_both, "both a default and a sequence"),
                (has_value && options.generated.is_some(), "both a default and an expression"),
            ],
        )?;
        Ok(options)
    }

    fn add(&mut self, column: &ast::ColumnDef, definition: &'a ast::ColumnOptionDef) -> Result<()> {
        if let Some(constraint) = as_table_constraint(column, definition) {
            self.constraints.push(constraint);
            return Ok(());
        }
        match &definition.option {
            ColumnOption::Null => {}
            ColumnOption::NotNull => self.not_null = true,
            ColumnOption::Default(expr) => self.default = Some(expr),
            ColumnOption::Generated {
                generated_as,
                sequence_options,
                generation_expr: None,
                ..
            } => {
                let mut options = Vec::new();
                for option in sequence_options.iter().flatten() {
                    options.extend(sequences::option_of(option)?);
                }
                self.identity =
                    Some(Identity { always: *generated_as == GeneratedAs::Always, options });
            }
            option @ ColumnOption::DialectSpecific(_)
                if is_one_of(option, &["autoincrement", "auto_increment"]) =>
            {
                // A primary key of one integer column generates its values without a sequence.
                let is_key = |other: &ast::ColumnOptionDef| {
                    matches!(other.option, ColumnOption::PrimaryKey(_))
                };
                if !column.options.iter().any(is_key) {
                    self.identity = Some(Identity::default());
                }
            }
            ColumnOption::Generated { generation_expr: Some(expr), .. } => {
                self.generated = Some(expr)
            }
            ColumnOption::Collation(name) => {
                self.collation = Some(collation(name).map_err(at(&column.name))?);
            }
            other => {
                let problem = format!("{other} is not supported, on column {}", column.name);
                return Err(at(&column.name)(Error::unsupported(problem)));
            }
        }
        Ok(())
    }
}

fn is_one_of(written: &impl ToString, spellings: &[&str]) -> bool {
    spellings.contains(&written.to_string().to_lowercase().as_str())
}

/// `a INTEGER UNIQUE` as `UNIQUE (a)`, and so on. `None` if the option is no constraint.
fn as_table_constraint(
    column: &ast::ColumnDef,
    definition: &ast::ColumnOptionDef,
) -> Option<TableConstraint> {
    let name = definition.name.clone();
    let columns = vec![ast::IndexColumn::from(column.name.clone())];
    Some(match &definition.option {
        ColumnOption::PrimaryKey(key) => {
            ast::PrimaryKeyConstraint { name, columns, ..key.clone() }.into()
        }
        ColumnOption::Unique(unique) => {
            ast::UniqueConstraint { name, columns, ..unique.clone() }.into()
        }
        ColumnOption::Check(check) => ast::CheckConstraint { name, ..check.clone() }.into(),
        ColumnOption::ForeignKey(key) => {
            let columns = vec![column.name.clone()];
            ast::ForeignKeyConstraint { name, columns, ..key.clone() }.into()
        }
        _ => return None,
    })
}
