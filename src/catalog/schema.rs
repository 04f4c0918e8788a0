//! A table's columns and key at one moment.

use crate::error::{Error, Result};
use crate::value::{Field, FieldId, Type, same_name};

pub(crate) const MAX_COLUMNS: usize = 2000;

/// The hidden, increasing key of a table that declares none. It is the first field.
pub(crate) const ROW_ID: FieldId = FieldId(0);

#[derive(Clone, Debug)]
pub(crate) struct Schema {
    /// Grows with each change, so that a log record can say which schema its rows have.
    pub version: u32,
    pub fields: Vec<Field>,
    /// The positions in `fields` of the key's columns, in the key's order.
    pub key: Vec<usize>,
    /// The next field id. It never goes back, or a new column would show a dropped one's values.
    pub next_field: u32,
    /// How many of the last fields are generated for indexes, and not shown.
    pub hidden: usize,
}

impl Schema {
    /// No columns yet, and the hidden row id as the key.
    pub fn keyless() -> Self {
        let row_id = Field { id: ROW_ID, nullable: false, ..Field::new("_rowid", Type::BigInt) };
        Self { version: 0, fields: vec![row_id], key: vec![0], next_field: 1, hidden: 0 }
    }

    pub fn has_row_id(&self) -> bool {
        self.fields[0].id == ROW_ID
    }

    /// The positions of the columns that users see.
    pub fn visible(&self) -> std::ops::Range<usize> {
        usize::from(self.has_row_id())..self.fields.len() - self.hidden
    }

    /// The fields that hold what indexes compute.
    pub fn hidden_fields(&self) -> &[Field] {
        &self.fields[self.visible().end..]
    }

    pub fn is_hidden(&self, id: FieldId) -> bool {
        self.hidden_fields().iter().any(|field| field.id == id)
    }

    /// The position of the visible column called `name`.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.visible().find(|&i| same_name(&self.fields[i].name, name))
    }

    pub fn position(&self, id: FieldId) -> Option<usize> {
        self.fields.iter().position(|field| field.id == id)
    }

    pub fn key_fields(&self) -> impl Iterator<Item = &Field> {
        self.key.iter().map(|&i| &self.fields[i])
    }

    pub fn key_ids(&self) -> Vec<FieldId> {
        self.key_fields().map(|field| field.id).collect()
    }

    /// The position of the key, if it is a single integer column.
    pub fn lone_integer_key(&self) -> Option<usize> {
        match self.key[..] {
            [only] if self.fields[only].ty.is_integer() => Some(only),
            _ => None,
        }
    }

    /// Gives `field`, and every field inside it, an id that the table has never used.
    pub fn assign_ids(&mut self, field: &mut Field) {
        field.id = FieldId(self.next_field);
        self.next_field += 1;
        field.ty.children_mut().iter_mut().for_each(|child| self.assign_ids(child));
    }

    /// `wanted`, with underscores before it until no visible column has the name.
    pub fn unused_name(&self, wanted: &str) -> String {
        let mut name = wanted.to_string();
        while self.find(&name).is_some() {
            name.insert(0, '_');
        }
        name
    }
}

/// Deeper types would exceed what protobuf and Parquet readers allow.
const MAX_TYPE_DEPTH: usize = 32;

/// Fails if `ty`, at `above` levels inside a column, would make that column too deep.
pub(crate) fn require_shallow(ty: &Type, above: usize) -> Result<()> {
    if above > MAX_TYPE_DEPTH {
        return Err(Error::limit(format!(
            "a column's type may be nested at most {MAX_TYPE_DEPTH} deep"
        )));
    }
    ty.children().iter().try_for_each(|child| require_shallow(&child.ty, above + 1))
}
