//! Estimates for choosing a join order. None is exact, since files count their dead rows.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};

use crate::catalog::Table;
use crate::table::{Layer, LayerStack};
use crate::value::{Field, Type};

/// Smaller tables are not worth opening files for.
const MIN_ROWS_FOR_BOUNDS: usize = 1000;

pub(super) fn of_table(table: &Table, fields: &[Field], shards: &[&LayerStack]) -> Statistics {
    let rows = shards.iter().flat_map(|stack| &stack.layers).map(Layer::rows).sum::<u64>() as usize;
    let lone_key =
        |field: &Field| table.schema.key.len() == 1 && table.key_starts_with(&[field.id]);
    let column = |field: &Field| {
        let mut column = ColumnStatistics::new_unknown();
        if !field.nullable {
            column.null_count = Precision::Inexact(0);
        }
        if let Some((min, max)) =
            (rows >= MIN_ROWS_FOR_BOUNDS).then(|| bounds(shards, field)).flatten()
        {
            column.distinct_count =
                Precision::Inexact(rows.min((max.abs_diff(min) as usize).saturating_add(1)));
            let scalar =
                |value| scalar(value, &field.ty).map_or(Precision::Absent, Precision::Inexact);
            (column.min_value, column.max_value) = (scalar(min), scalar(max));
        }
        if lone_key(field)
            || table.indexes.iter().any(|index| index.unique && index.fields == [field.id])
        {
            column.distinct_count = Precision::Inexact(rows);
        }
        column
    };
    let column_statistics = fields.iter().map(column).collect();
    Statistics {
        num_rows: Precision::Inexact(rows),
        total_byte_size: Precision::Absent,
        column_statistics,
    }
}

/// The least and greatest value in the files, for types that are counted in whole steps.
/// A file that cannot be read gives no estimate here, and its error when it is scanned.
fn bounds(shards: &[&LayerStack], field: &Field) -> Option<(i64, i64)> {
    scalar(0, &field.ty)?;
    let steps = |array: &dyn Array| match array.data_type() {
        DataType::Decimal128(..) => Some(
            array
                .as_primitive::<arrow::datatypes::Decimal128Type>()
                .unary_opt(|v| v.try_into().ok()),
        ),
        _ => Some(
            arrow::compute::cast(array, &DataType::Int64).ok()?.as_primitive::<Int64Type>().clone(),
        ),
    };
    let runs = shards
        .iter()
        .flat_map(|stack| &stack.layers)
        .filter_map(|layer| if let Layer::Run(run) = layer { Some(run) } else { None });
    let of_files = runs.flat_map(|run| &run.files).filter_map(|file| {
        let bounds = file.bounds(field).ok()??;
        arrow::compute::min(&steps(&bounds.min)?).zip(arrow::compute::max(&steps(&bounds.max)?))
    });
    of_files.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

fn scalar(steps: i64, ty: &Type) -> Option<ScalarValue> {
    let ty = ty.base();
    match ty {
        Type::Decimal { precision, scale } => {
            Some(ScalarValue::Decimal128(Some(steps.into()), *precision, *scale as i8))
        }
        Type::Date => Some(ScalarValue::Date32(steps.try_into().ok())),
        _ if ty.is_integer() || matches!(ty, Type::Timestamp | Type::TimestampTz) => {
            ScalarValue::Int64(Some(steps)).cast_to(&ty.to_arrow()).ok()
        }
        _ => None,
    }
}
