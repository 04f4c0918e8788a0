//! Bringing rows from the schema that they were written with to the one that a reader wants.
//!
//! Fields match by id at every depth, never by name or position:
//!
//! ```text
//! stored   1:id INTEGER   2:note TEXT   3:s STRUCT(4:a)
//! wanted   1:id BIGINT                  3:t STRUCT(4:b, 6:c)   5:note TEXT DEFAULT 'x'
//!          widened        left out      renamed; c filled      filled with 'x'
//! ```
//!
//! Scans, lookups, pruning, flushes and merges all go through [`column`]. Where nothing has
//! changed it hands back the array that it was given.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::datatypes::DataType;

use crate::error::{Error, ErrorKind, Result};
use crate::value::array::{build, repeat, value_at};
use crate::value::cast::{Cast, cast_array};
use crate::value::{Field, Type, Value};

/// `rows` values of `wanted`, from the stored field with its id, if there is one.
pub(crate) fn column(
    stored: Option<(&ArrayRef, &Type)>,
    wanted: &Field,
    rows: usize,
) -> Result<ArrayRef> {
    let Some((array, from)) = stored else {
        return repeat(&wanted.ty, &wanted.initial, rows);
    };
    if *from == wanted.ty || is_same_enum(from, &wanted.ty) {
        return Ok(array.clone());
    }
    let nulls = array.nulls().cloned();
    let inside = |arrays: &[ArrayRef], rows: usize| -> Result<Vec<ArrayRef>> {
        let child = |wanted: &Field| {
            let stored = arrays.iter().zip(from.children()).find(|(_, f)| f.id == wanted.id);
            column(stored.map(|(array, field)| (array, &field.ty)), wanted, rows)
        };
        wanted.ty.children().iter().map(child).collect()
    };
    Ok(match (from, wanted.ty.to_arrow()) {
        (Type::Struct(_), DataType::Struct(fields)) => {
            let columns = inside(array.as_struct().columns(), array.len())?;
            Arc::new(StructArray::try_new(fields, columns, nulls)?)
        }
        (Type::List(_), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            let items = inside(std::slice::from_ref(list.values()), list.values().len())?.remove(0);
            Arc::new(ListArray::try_new(item, list.offsets().clone(), items, nulls)?)
        }
        (Type::Map(_), DataType::Map(entry, _)) => {
            let (map, DataType::Struct(fields)) = (array.as_map(), entry.data_type()) else {
                return Err(Error::internal("a map's entries are not a struct"));
            };
            let columns = inside(map.entries().columns(), map.entries().len())?;
            let entries = StructArray::try_new(fields.clone(), columns, None)?;
            Arc::new(MapArray::try_new(entry, map.offsets().clone(), entries, nulls, false)?)
        }
        _ if widens(from, &wanted.ty) => cast_array(array, &wanted.ty, Cast::Assignment)?,
        _ => {
            let problem = format!("\"{}\" is stored as {from}, not as {}", wanted.name, wanted.ty);
            return Err(Error::new(ErrorKind::Corrupt, problem));
        }
    })
}

/// [`column`] for one value.
pub(crate) fn value(stored: Option<(Value, &Type)>, wanted: &Field) -> Result<Value> {
    match stored {
        None => Ok(wanted.initial.clone()),
        Some((value, from)) if *from == wanted.ty || is_same_enum(from, &wanted.ty) => Ok(value),
        Some((value, from)) => {
            let array = column(Some((&build(from, [&value])?, from)), wanted, 1)?;
            Ok(value_at(&array, 0, &wanted.ty))
        }
    }
}

/// Whether both are versions of the same enum. Stored labels stay valid, because an enum never
/// loses one, and renaming one rewrites the rows.
fn is_same_enum(a: &Type, b: &Type) -> bool {
    matches!((a, b), (Type::Enum(a), Type::Enum(b)) if a.id == b.id)
}

/// Whether every value of the scalar type `from` is a value of `to`, so that no file need change.
pub(crate) fn widens(from: &Type, to: &Type) -> bool {
    match (from.digits(), to.base()) {
        _ if keeps_keys(from, to) => true,
        (Some((whole, fraction)), Type::Decimal { precision, scale }) => {
            whole <= precision - scale && fraction <= *scale
        }
        (Some((whole, _)), Type::Double) => from.is_integer() && whole <= 15,
        _ => false,
    }
}

/// Whether `from` widens to `to` with every value keeping its encoded key.
pub(crate) fn keeps_keys(from: &Type, to: &Type) -> bool {
    match (from, to) {
        _ if from.is_integer() && to.is_integer() => from.digits() <= to.digits(),
        (Type::Decimal { precision: p, scale: s }, Type::Decimal { precision, scale }) => {
            p <= precision && s == scale
        }
        (Type::Numeric, _) | (_, Type::Numeric) => keeps_keys(from.base(), to.base()),
        (Type::Varchar(before) | Type::Char(Some(before)), Type::Varchar(after))
        | (Type::Char(Some(before)), Type::Char(Some(after))) => before <= after,
        (Type::Rounded(_, before), Type::Rounded(_, after)) => {
            from.base() == to.base() && before <= after
        }
        (Type::Varchar(_), Type::Text)
        | (Type::Char(_), Type::Char(None))
        | (Type::Real, Type::Double) => true,
        _ => from == to || from.base() == to || is_same_enum(from, to),
    }
}
