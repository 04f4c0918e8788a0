//! What `GetInfo` says of the database and the driver.

use std::collections::HashSet;
use std::sync::Arc;

use adbc_core::constants::ADBC_VERSION_1_1_0;
use adbc_core::options::InfoCode;
use adbc_core::schemas::GET_INFO_SCHEMA;
use arrow::array::{
    ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray, UInt32Array, UnionArray,
    new_empty_array,
};
use arrow::datatypes::DataType;

const VERSION: &str = env!("CARGO_PKG_VERSION");

const TEXTS: [(InfoCode, &str); 5] = [
    (InfoCode::VendorName, "Silt"),
    (InfoCode::VendorVersion, VERSION),
    (InfoCode::DriverName, "ADBC Silt Driver"),
    (InfoCode::DriverVersion, VERSION),
    (InfoCode::DriverArrowVersion, arrow::ARROW_VERSION),
];
const FLAGS: [(InfoCode, bool); 2] =
    [(InfoCode::VendorSql, true), (InfoCode::VendorSubstrait, false)];
const NUMBERS: [(InfoCode, i64); 1] = [(InfoCode::DriverAdbcVersion, ADBC_VERSION_1_1_0 as i64)];

/// A row for each of `wanted` that is known, or for all.
pub fn batch(wanted: Option<&HashSet<InfoCode>>) -> siltdb::Result<RecordBatch> {
    // The values are a union, whose first three variants are these.
    let variants: [(Vec<InfoCode>, ArrayRef); 3] = [
        (
            TEXTS.map(|row| row.0).into(),
            Arc::new(StringArray::from_iter_values(TEXTS.map(|row| row.1))),
        ),
        (
            FLAGS.map(|row| row.0).into(),
            Arc::new(BooleanArray::from(FLAGS.map(|row| row.1).to_vec())),
        ),
        (
            NUMBERS.map(|row| row.0).into(),
            Arc::new(Int64Array::from_iter_values(NUMBERS.map(|row| row.1))),
        ),
    ];
    let (mut names, mut type_ids, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
    for (type_id, (codes, _)) in (0..).zip(&variants) {
        for (offset, code) in (0..).zip(codes) {
            if wanted.is_none_or(|wanted| wanted.contains(code)) {
                names.push(u32::from(code));
                type_ids.push(type_id);
                offsets.push(offset);
            }
        }
    }
    let DataType::Union(fields, _) = GET_INFO_SCHEMA.field(1).data_type() else {
        return Err(siltdb::Error::invalid_value("the values of GetInfo are not a union"));
    };
    let unused =
        fields.iter().skip(variants.len()).map(|(_, field)| new_empty_array(field.data_type()));
    let children = variants.iter().map(|(_, values)| values.clone()).chain(unused).collect();
    let values =
        UnionArray::try_new(fields.clone(), type_ids.into(), Some(offsets.into()), children)?;
    let columns: Vec<ArrayRef> = vec![Arc::new(UInt32Array::from(names)), Arc::new(values)];
    Ok(RecordBatch::try_new(GET_INFO_SCHEMA.clone(), columns)?)
}
