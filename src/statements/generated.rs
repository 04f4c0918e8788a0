//! Computing a row's generated columns, and the hidden fields of its table's indexes.

use arrow::array::ArrayRef;

use crate::catalog::{Index, Table};
use crate::error::{Error, Result};
use crate::functions::offered::HELPER_SCHEMA;
use crate::statements::context::Context;
use crate::statements::expression::{Expression, inputs};
use crate::statements::stored::indexes::NOCASE;
use crate::syntax::parse;
use crate::value::cast::{Cast, cast_column, cast_value};
use crate::value::{FieldId, Value};

/// The position of each generated field of one table, with its expression. Hidden fields come
/// last, and so may read generated columns.
pub(super) struct Generator(Vec<(usize, Expression)>);

impl Generator {
    pub fn new(table: &Table) -> Result<Self> {
        let mut fields = Vec::new();
        for (position, field) in table.schema.fields.iter().enumerate() {
            if let Some(sql) = computing_sql(table, field.id) {
                let expression = parse::with_stack_for(&sql, || {
                    let columns = inputs(&table.name, table.columns());
                    parse::expression(&sql).map(|expr| Expression::stored(expr, &columns))
                });
                fields.push((position, expression?));
            }
        }
        Ok(Self(fields))
    }

    /// Computes them in a whole `row`.
    pub fn fill_row(&self, cx: &Context<'_>, table: &Table, row: &mut [Value]) -> Result<()> {
        for (position, expression) in &self.0 {
            let ty = &table.schema.fields[*position].ty;
            let value = expression.evaluate(cx, &row[table.schema.visible()]);
            let value = value.and_then(|value| cast_value(value, ty, Cast::Assignment));
            row[*position] = value.map_err(|error| in_field(table, *position, error))?;
        }
        Ok(())
    }

    /// Computes them in `columns`, which has one for each field.
    pub fn fill_columns(
        &self,
        cx: &Context<'_>,
        table: &Table,
        columns: &mut [ArrayRef],
    ) -> Result<()> {
        for (position, expression) in &self.0 {
            let (ty, rows) = (&table.schema.fields[*position].ty, columns[0].len());
            let values = expression.evaluate_columns(cx, &columns[table.schema.visible()], rows);
            let values =
                values.and_then(|(all, from)| cast_column(&all, &from, ty, Cast::Assignment));
            columns[*position] = values.map_err(|error| in_field(table, *position, error))?;
        }
        Ok(())
    }

    /// The positions of the generated fields that read the column at `position`.
    pub fn readers_of(
        &self,
        cx: &Context<'_>,
        table: &Table,
        position: usize,
    ) -> Result<Vec<usize>> {
        let (input, mut readers) = (position - table.schema.visible().start, Vec::new());
        for (reader, expression) in &self.0 {
            if expression.inputs_used(cx)?.contains(&input) {
                readers.push(*reader);
            }
        }
        Ok(readers)
    }
}

/// The SQL for the field `id`, if it is generated. Outside its condition, a partial index computes
/// nothing, since an expression may fail there.
fn computing_sql(table: &Table, id: FieldId) -> Option<String> {
    let sql = table.generated.get(&id)?;
    let Some(index) = index_of_hidden(table, id) else { return Some(sql.clone()) };
    let value = match sql.strip_suffix(NOCASE) {
        _ if index.condition() == Some(id) => "true".into(),
        Some(text) => format!("{HELPER_SCHEMA}.nocase({text})"),
        None => sql.clone(),
    };
    let Some(condition) = index.condition() else { return Some(value) };
    Some(format!("CASE WHEN {} THEN {value} END", table.generated.get(&condition)?))
}

/// The index that the field `id` belongs to, if that is a hidden field.
fn index_of_hidden(table: &Table, id: FieldId) -> Option<&Index> {
    let index = table.indexes.iter().find(|index| index.fields.contains(&id));
    index.filter(|_| table.schema.is_hidden(id))
}

fn in_field(table: &Table, position: usize, error: Error) -> Error {
    let field = &table.schema.fields[position];
    let place = match index_of_hidden(table, field.id) {
        Some(index) => format!("index \"{}\"", index.name),
        None => format!("column \"{}\"", field.name),
    };
    error.without_position().context(format!("{place} of \"{}\"", table.name))
}
