//! Parquet as other programs write it.

use std::fs::File;

use ::parquet::data_type::{
    ByteArrayType, DataType, FixedLenByteArrayType, Int32Type, Int64Type, Int96, Int96Type,
};
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::parser::parse_message_type;
use arrow::datatypes::i256;

use super::*;

/// Writes a file with no Arrow schema, whose `column` has one leaf with `values` and no nulls.
fn write<T: DataType>(folder: &Folder, column: &str, values: &[T::T]) -> String {
    let schema = parse_message_type(&format!("message m {{ {column} }}")).unwrap();
    let file = File::create(folder.path("in.parquet")).unwrap();
    let mut writer = SerializedFileWriter::new(file, schema.into(), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();
    folder.path("in.parquet")
}

fn copy_as(path: &str, ty: Type) -> Result<Vec<String>> {
    copy_path(path, &[], &[Field::new("v", ty)])
}

fn struct_of(name: &str, ty: Type) -> Type {
    Type::Struct(vec![Field::new(name, ty)])
}

#[test]
fn its_own_interval_keeps_its_months() {
    let (folder, value) = (Folder::new(), [14u32, 2, 3500].map(u32::to_le_bytes).concat());
    let column = "required fixed_len_byte_array(12) wait (INTERVAL);";
    let path = write::<FixedLenByteArrayType>(&folder, column, &[value.into()]);
    assert_eq!(infer_path(&path).unwrap(), ["wait INTERVAL", "1 year 2 mons 2 days 00:00:03.5"]);
}

#[test]
fn int96_reaches_every_year_and_no_time_turns_into_another() {
    let folder = Folder::new();
    let days = [5_373_484, 2_305_573].map(|julian_day| Int96::from(vec![1000, 0, julian_day]));
    let times = ["9999-12-31 00:00:00.000001", "1600-05-05 00:00:00.000001"];
    assert_eq!(
        infer_path(&write::<Int96Type>(&folder, "required int96 v;", &days)).unwrap()[1..],
        times
    );
    let nested = write::<Int96Type>(&folder, "required group v { required int96 at; }", &days);
    assert_says(&infer_path(&nested).unwrap()[1], &[times[0]]);
    let far = write::<Int64Type>(&folder, "required int64 v (TIMESTAMP_MICROS);", &[i64::MAX - 1]);
    assert_refused(infer_path(&far), &["column \"v\"", "out of range"]);
}

#[test]
fn enums_and_bare_strings_are_text() {
    let (folder, text) = (Folder::new(), ["Zürich".into()]);
    let path = write::<ByteArrayType>(&folder, "required binary v (ENUM);", &text);
    assert_eq!(infer_path(&path).unwrap(), ["v TEXT", "Zürich"]);
    let path = write::<ByteArrayType>(&folder, "required binary v;", &text);
    assert_eq!(copy_as(&path, Type::Text).unwrap(), ["Zürich"]);
    assert_eq!(copy_as(&path, Type::Bytes).unwrap(), [r"\x5ac3bc72696368"]);
    let path = write::<ByteArrayType>(&folder, "required group v { required binary s; }", &text);
    assert_says(&copy_as(&path, struct_of("s", Type::Text)).unwrap()[0], &["Zürich"]);
    let path = write::<ByteArrayType>(&folder, "required binary v;", &[vec![0xff].into()]);
    assert_refused(copy_as(&path, Type::Text), &["column \"v\"", "UTF"]);
}

#[test]
fn a_wide_decimal_is_read_if_its_values_fit() {
    let folder = Folder::new();
    let digits = i256::from_i128(475) * i256::from_i128(10_i128.pow(36));
    let column = "required fixed_len_byte_array(32) v (DECIMAL(76,38));";
    let values = [digits, i256::ZERO].map(|digits| digits.to_be_bytes().to_vec().into());
    let path = write::<FixedLenByteArrayType>(&folder, column, &values);
    assert_eq!(infer_path(&path).unwrap(), ["v DECIMAL(18,2)", "4.75", "0.00"]);
    assert_eq!(
        copy_as(&path, Type::Numeric).unwrap(),
        ["4.750000000000000000", "0.000000000000000000"]
    );
    assert_eq!(copy_as(&path, Type::Integer).unwrap(), ["5", "0"]);
    assert_eq!(copy_as(&path, Type::Double).unwrap(), ["4.75", "0"]);
    assert_refused(copy_as(&path, Type::Decimal { precision: 2, scale: 2 }), &["out of range"]);
}

#[test]
fn columns_and_fields_never_go_by_position() {
    let folder = Folder::new();
    let path = write::<Int32Type>(&folder, "required int32 w;", &[1]);
    assert_refused(copy_as(&path, Type::Integer), &["no column \"w\""]);
    let path = write::<Int32Type>(&folder, "required group v { required int32 w; }", &[1]);
    assert_refused(copy_as(&path, struct_of("width", Type::Integer)), &["no field \"w\""]);
    assert_eq!(copy_as(&path, struct_of("W", Type::Integer)).unwrap().len(), 1);
}

#[test]
fn the_row_groups_count_the_rows() {
    let folder = Folder::new();
    let path = write::<Int32Type>(&folder, "required int32 v;", &[1, 2]);
    let with_count = |rows: u8| {
        let mut bytes = std::fs::read(&path).unwrap();
        // In Thrift: a 64-bit field that holds 2, and then the list of one row group.
        let at = bytes.windows(4).position(|bytes| bytes == [0x16, 4, 0x19, 0x1c]).unwrap();
        bytes[at + 1] = 2 * rows;
        infer_path(&folder.put("new.parquet", bytes))
    };
    assert_eq!(with_count(0).unwrap(), ["v INTEGER", "1", "2"]);
    assert_refused(with_count(1), &["counts 1 rows", "row groups 2"]);
}
