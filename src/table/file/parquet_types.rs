//! Where a column's Arrow type in a Parquet file differs from the one that queries see.
//!
//! In a file every field, nested ones too, carries its id, and lists follow Parquet's naming. An
//! interval is 16 plain bytes, because Parquet's own interval has neither sign nor microseconds.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, make_array};
use arrow::datatypes::{DataType, Field as ArrowField, Schema as ArrowSchema, SchemaRef};
use parquet::arrow::{ArrowSchemaConverter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::LogicalType;
use parquet::errors::Result as ParquetResult;
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType, TypePtr};

use crate::catalog::{ROW_ID, Schema};
use crate::error::Result;
use crate::value::{Field, Type};

/// The ids of what the catalog gives none. They are far above any that it does give, and below
/// those that Iceberg reserves. A vector's element has its vector's id plus `ELEMENT_IDS`.
const ELEMENT_IDS: u32 = 1_000_000_000;
const TOMBSTONE_ID: u32 = 2_000_000_001;
const BLOBS_ID: u32 = 2_000_000_002;

pub(crate) fn file_schema(schema: &Schema, extras: bool) -> SchemaRef {
    let column = |(position, field): (usize, &Field)| {
        let column = stored_field(field).with_nullable(!schema.key.contains(&position));
        if field.id == ROW_ID { column.with_name(schema.unused_name("_rowid")) } else { column }
    };
    let mut fields: Vec<_> = schema.fields.iter().enumerate().map(column).collect();
    if extras {
        let tombstone = ArrowField::new(schema.unused_name("_tombstone"), DataType::Boolean, false);
        let blobs = ArrowField::new(schema.unused_name("_blobs"), DataType::Binary, true);
        fields.extend([with_id(tombstone, TOMBSTONE_ID), with_id(blobs, BLOBS_ID)]);
    }
    Arc::new(ArrowSchema::new(fields))
}

fn stored_field(field: &Field) -> ArrowField {
    let data_type = match &field.ty {
        Type::Interval => DataType::FixedSizeBinary(16),
        Type::Vector(n) => {
            let element = ArrowField::new("element", DataType::Float32, true);
            let element = with_id(element, ELEMENT_IDS.saturating_add(field.id.0));
            DataType::FixedSizeList(Arc::new(element), *n as i32)
        }
        Type::List(element) => DataType::List(Arc::new(stored_field(element))),
        Type::Struct(fields) => DataType::Struct(fields.iter().map(stored_field).collect()),
        Type::Map(entry) => {
            let fields =
                vec![stored_field(&entry[0]).with_nullable(false), stored_field(&entry[1])];
            DataType::Map(Arc::new(ArrowField::new_struct("key_value", fields, false)), false)
        }
        scalar => scalar.to_arrow(),
    };
    with_id(ArrowField::new(&field.name, data_type, true), field.id.0)
}

/// Readers that match fields by id refuse or misread a file in which only some have one.
fn with_id(field: ArrowField, id: u32) -> ArrowField {
    field.with_metadata(HashMap::from([(PARQUET_FIELD_ID_META_KEY.into(), id.to_string())]))
}

/// Parquet's schema, with the UUIDs and JSON among `columns` marked so that other programs know them.
pub(crate) fn annotated(
    schema: &ArrowSchema,
    columns: &[Field],
) -> ParquetResult<SchemaDescriptor> {
    fn leaves(field: &Field) -> Vec<&Type> {
        match field.ty.children() {
            [] => vec![&field.ty],
            children => children.iter().flat_map(leaves).collect(),
        }
    }
    let plain = ArrowSchemaConverter::new().convert(schema)?.root_schema_ptr();
    annotate(&plain, &mut columns.iter().flat_map(leaves)).map(SchemaDescriptor::new)
}

fn annotate(stored: &TypePtr, leaves: &mut dyn Iterator<Item = &Type>) -> ParquetResult<TypePtr> {
    if let ParquetType::GroupType { basic_info, fields } = &**stored {
        let fields =
            fields.iter().map(|field| annotate(field, leaves)).collect::<ParquetResult<_>>()?;
        return Ok(Arc::new(ParquetType::GroupType { basic_info: basic_info.clone(), fields }));
    }
    let (logical, length) = match leaves.next() {
        Some(Type::Uuid) => (LogicalType::Uuid, 16),
        Some(Type::Json | Type::Jsonb) => (LogicalType::Json, -1),
        _ => return Ok(stored.clone()),
    };
    let info = stored.get_basic_info();
    ParquetType::primitive_type_builder(stored.name(), stored.get_physical_type())
        .with_repetition(info.repetition())
        .with_id(info.has_id().then(|| info.id()))
        .with_logical_type(Some(logical))
        .with_length(length)
        .build()
        .map(Arc::new)
}

/// `array` under a type that has the same layout.
pub(crate) fn relabel(array: ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array);
    }
    relabel_data(array.to_data(), to).map(make_array)
}

fn relabel_data(data: ArrayData, to: &DataType) -> Result<ArrayData> {
    if data.data_type() == to {
        return Ok(data);
    }
    let inner = match to {
        DataType::List(item) | DataType::FixedSizeList(item, _) | DataType::Map(item, _) => {
            std::slice::from_ref(item)
        }
        DataType::Struct(fields) => &fields[..],
        _ => &[],
    };
    let children = data.child_data().iter().zip(inner);
    let children = children.map(|(child, field)| relabel_data(child.clone(), field.data_type()));
    let children = children.collect::<Result<_>>()?;
    Ok(data
        .into_builder()
        .data_type(to.clone())
        .child_data(children)
        .align_buffers(true)
        .build()?)
}
