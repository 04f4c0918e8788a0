//! Ordered indexes, and the hidden fields that hold their expressions and conditions.

use sqlparser::ast::{self, Expr, Ident, IndexColumn};

use super::TableEditor;
use crate::catalog::{Index, Schema, Table};
use crate::error::{Error, Result};
use crate::plan::bind::write::positions_of;
use crate::statements::context::Context;
use crate::statements::stored::indexes::{NOCASE, condition_sql, parts_sql};
use crate::statements::stored::renames::remove_qualifiers;
use crate::statements::write::Rules;
use crate::syntax::carried;
use crate::syntax::names::{last_part, name_within};
use crate::syntax::parse::{self, refuse};
use crate::syntax::tree::quote;
use crate::syntax::types::{Collation, collation};
use crate::txn::Txn;
use crate::value::array::repeat;
use crate::value::{Field, FieldId, Type};

/// The types that PostgreSQL's operator classes for `btree` are named after. Each such class sorts
/// as Silt does: the `pattern_ops` by bytes, and the others in the type's usual order.
const OPERATOR_CLASSES: &str = "bool bpchar bpchar_pattern bytea char cidr date enum float4 float8 \
    inet int2 int4 int8 interval name numeric text text_pattern time timestamp timestamptz uuid \
    varchar varchar_pattern";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IndexKind {
    Plain,
    /// From `CREATE UNIQUE INDEX`.
    Unique,
    /// From a `UNIQUE` constraint, which `DROP INDEX` cannot drop.
    Constraint,
}

/// An index as it is declared.
pub(super) struct IndexDefinition {
    pub name: Option<Ident>,
    pub kind: IndexKind,
    pub parts: Vec<Expr>,
    pub condition: Option<Expr>,
    pub included: Vec<Ident>,
    pub nulls_are_equal: bool,
}

/// A column or an expression of a new index.
enum Part {
    Column(usize),
    /// With the type of its values.
    Computed(String, Type),
}

impl IndexDefinition {
    /// An index serves both directions, so `ASC` and `DESC` make no difference to it.
    pub fn new(name: Option<&Ident>, kind: IndexKind, columns: &[IndexColumn]) -> Result<Self> {
        let (mut parts, mut included) = (Vec::new(), Vec::new());
        for column in columns {
            match (&column.column.expr, &column.operator_class) {
                (Expr::Identifier(name), _) if carried::is_included(column) => {
                    included.push(name.clone());
                }
                (_, Some(class)) if !is_usual(class) => {
                    return Err(Error::unsupported(format!(
                        "the operator class {class} is not supported"
                    )));
                }
                (part, _) => parts.push(part.clone()),
            }
        }
        let name = name.cloned();
        Ok(Self { name, kind, parts, condition: None, included, nulls_are_equal: false })
    }

    /// What would declare `index` again.
    pub fn of(table: &Table, index: &Index) -> Result<Self> {
        let parts = parts_sql(table, index.parts())?;
        let name = |field: Field| Ident::with_quote('"', field.name);
        Ok(Self {
            name: Some(Ident::with_quote('"', &index.name)),
            kind: match (index.constraint, index.unique) {
                (true, _) => IndexKind::Constraint,
                (_, true) => IndexKind::Unique,
                _ => IndexKind::Plain,
            },
            parts: parts.iter().map(|sql| parse::expression(sql)).collect::<Result<_>>()?,
            condition: condition_sql(table, index).map(|sql| parse::expression(sql)).transpose()?,
            included: table.fields(&index.included)?.into_iter().map(name).collect(),
            nulls_are_equal: index.nulls_are_equal,
        })
    }
}

fn is_usual(class: &ast::ObjectName) -> bool {
    let name = last_part(class).map(|name| name.value.to_lowercase()).unwrap_or_default();
    OPERATOR_CLASSES.split_whitespace().any(|ty| name.strip_suffix("_ops") == Some(ty))
}

pub(super) fn require_indexable(what: &str, ty: &Type) -> Result<()> {
    if ty.base().is_key() {
        return Ok(());
    }
    Err(Error::unsupported(format!("{what} is a {ty}, which cannot be in a key or an index")))
}

pub(super) fn create(cx: &Context<'_>, txn: &mut Txn, create: &ast::CreateIndex) -> Result<()> {
    let method = create
        .using
        .as_ref()
        .filter(|kind| !matches!(kind, ast::IndexType::BTree | ast::IndexType::Hash));
    let has_options = !((create.with.is_empty() || method.is_some())
        && create.index_options.is_empty()
        && create.alter_options.is_empty());
    refuse("CREATE INDEX", &[(has_options, "options")])?;
    let table = cx.table(&create.table_name)?;
    let given = create.name.as_ref().map(|name| name_within(&table.namespace, name)).transpose()?;
    let exists =
        given.is_some_and(|name| txn.catalog().table_with_index(table.sibling(name)).is_some());
    if create.if_not_exists && exists {
        return Ok(());
    }
    let name = create.name.as_ref().and_then(last_part);
    let mut editor = TableEditor::new(cx, txn, table.id)?;
    if let Some(method) = method {
        return editor.add_search_index(name, &method.to_string(), create);
    }
    let kind = if create.unique { IndexKind::Unique } else { IndexKind::Plain };
    editor.add_index(IndexDefinition {
        condition: create.predicate.clone(),
        included: create.include.clone(),
        nulls_are_equal: create.nulls_distinct == Some(false),
        ..IndexDefinition::new(name, kind, &create.columns)?
    })
}

impl TableEditor<'_> {
    pub fn add_index(&mut self, definition: IndexDefinition) -> Result<()> {
        let IndexDefinition { name, kind, parts, condition, included, nulls_are_equal } =
            definition;
        let condition = condition.map(|condition| self.index_condition(condition)).transpose()?;
        let parts = parts.into_iter().map(|part| self.index_part(part));
        let (labels, parts): (Vec<_>, Vec<_>) = parts.collect::<Result<_>>()?;
        let included = positions_of(&self.table, &included)?;
        let named_after = included.iter().map(|&i| self.table.schema.fields[i].name.clone());
        let labels: Vec<String> = labels.into_iter().chain(named_after).collect();
        let constraint = kind == IndexKind::Constraint;
        let mut index = Index {
            name: self.name_after(
                name.as_ref(),
                &labels,
                if constraint { "key" } else { "idx" },
            )?,
            unique: kind != IndexKind::Plain,
            constraint,
            partial: condition.is_some(),
            nulls_are_equal,
            included: included.iter().map(|&i| self.table.schema.fields[i].id).collect(),
            ..Index::default()
        };
        let mut schema = Schema::clone(&self.table.schema);
        for part in condition.into_iter().chain(parts) {
            let id = match part {
                Part::Column(position) => schema.fields[position].id,
                Part::Computed(sql, ty) => self.add_hidden(&mut schema, &index.name, sql, ty)?,
            };
            if index.fields.contains(&id) {
                return Err(Error::syntax(format!(
                    "a column of \"{}\" is listed twice",
                    index.name
                )));
            }
            index.fields.push(id);
        }
        let added = schema.hidden_fields()[self.table.schema.hidden..].to_vec();
        if added.is_empty() {
            self.edit(|table| table.indexes.push(index.clone()))?;
        } else {
            self.table.require_unsharded("partial indexes or indexes on expressions")?;
            self.copy_rows(
                schema,
                &|table| table.indexes.push(index.clone()),
                &mut |_, mut columns| {
                    for field in &added {
                        columns.push(repeat(&field.ty, &field.initial, columns[0].len())?);
                    }
                    Ok(columns)
                },
            )?;
        }
        self.txn.home.check_index(&self.table, &index, &|| self.cx.check())
    }

    /// Adds to `schema` a field for the index called `index`, which `sql` computes.
    fn add_hidden(
        &mut self,
        schema: &mut Schema,
        index: &str,
        sql: String,
        ty: Type,
    ) -> Result<FieldId> {
        let mut field =
            Field::new(schema.unused_name(&format!("{index}.{}", schema.next_field)), ty);
        schema.assign_ids(&mut field);
        let id = field.id;
        schema.fields.push(field);
        schema.hidden += 1;
        self.edit(|table| drop(table.generated.insert(id, sql))).map(|()| id)
    }

    fn index_condition(&self, mut condition: Expr) -> Result<Part> {
        remove_qualifiers(&mut condition, &self.table.name, self.table.columns());
        match self.computed_type("the condition of an index", &condition)? {
            Type::Boolean => Ok(Part::Computed(condition.to_string(), Type::Boolean)),
            other => Err(Error::type_mismatch(format!("WHERE needs a BOOLEAN, not {other}"))),
        }
    }

    /// What `written` stands for, and the word for it in the index's name.
    fn index_part(&self, mut written: Expr) -> Result<(String, Part)> {
        remove_qualifiers(&mut written, &self.table.name, self.table.columns());
        let mut collated = None;
        let expr = loop {
            written = match written {
                Expr::Nested(inner) => *inner,
                Expr::Collate { expr, collation: name } => {
                    collated = collated.or(Some(collation(&name)?));
                    *expr
                }
                bare => break bare,
            };
        };
        let (label, sql, ty) = match &expr {
            Expr::Identifier(name) => {
                let position = positions_of(&self.table, [name])?[0];
                let Field { name, ty, .. } = &self.table.schema.fields[position];
                require_indexable(&format!("\"{name}\""), ty)?;
                if ty.is_key() && collated != Some(Collation::NoCase) {
                    return Ok((name.clone(), Part::Column(position)));
                }
                (name.clone(), quote(name), ty.clone())
            }
            Expr::Function(call) => {
                let label = last_part(&call.name).map(|name| name.value.to_lowercase());
                let ty = self.computed_type("an index", &expr)?;
                (label.unwrap_or_default(), expr.to_string(), ty)
            }
            _ => ("expr".into(), format!("({expr})"), self.computed_type("an index", &expr)?),
        };
        require_indexable(&sql, &ty)?;
        let part = match (collated, &ty) {
            (Some(_), _) if !ty.is_text() => {
                return Err(Error::type_mismatch(format!("COLLATE needs text, not {ty}")));
            }
            (Some(Collation::Binary), Type::NoCase(_)) => {
                Part::Computed(sql + " COLLATE \"C\"", Type::Text)
            }
            (Some(Collation::NoCase), _) | (_, Type::NoCase(_)) => {
                Part::Computed(sql + NOCASE, Type::Text)
            }
            _ => Part::Computed(sql, ty),
        };
        Ok((label, part))
    }

    /// A key's bytes tell `a` from `A`. So if one of its columns has `COLLATE NOCASE`, a unique
    /// constraint keeps such rows out, and leads queries to them.
    pub fn fold_key(&mut self) -> Result<()> {
        let table = self.table.clone();
        if table.schema.key_fields().all(|field| field.ty.is_key()) {
            return Ok(());
        }
        let name = |field: &Field| Expr::Identifier(Ident::with_quote('"', &field.name));
        let parts: Vec<Expr> = table.schema.key_fields().map(name).collect();
        let folded =
            |field: &Field| quote(&field.name) + if field.ty.is_key() { "" } else { NOCASE };
        let wanted: Vec<String> = table.schema.key_fields().map(folded).collect();
        for index in table.indexes.iter().filter(|index| index.constraint) {
            if parts_sql(&table, &index.fields)? == wanted {
                return Ok(());
            }
        }
        self.add_index(IndexDefinition {
            parts,
            ..IndexDefinition::new(None, IndexKind::Constraint, &[])?
        })
    }

    /// Drops the indexes that are `doomed`, and their hidden fields.
    pub fn drop_indexes(&mut self, doomed: &dyn Fn(&Index) -> bool) -> Result<()> {
        let (old, mut schema) = (self.table.clone(), Schema::clone(&self.table.schema));
        let fields =
            old.indexes.iter().filter(|index| doomed(index)).flat_map(|index| &index.fields);
        let unused: Vec<_> = fields.filter(|id| schema.is_hidden(**id)).collect();
        self.edit(|table| {
            table.indexes.retain(|index| !doomed(index));
            table.generated.retain(|id, _| !unused.contains(&id));
        })?;
        if unused.is_empty() {
            return Ok(());
        }
        schema.fields.retain(|field| !unused.contains(&&field.id));
        schema.hidden -= unused.len();
        self.set_schema(schema)
    }

    /// Drops the indexes whose expressions or conditions read the column at `position`, and gives
    /// what would declare them again.
    pub fn drop_indexes_computed_from(&mut self, position: usize) -> Result<Vec<IndexDefinition>> {
        let table = self.table.clone();
        let readers = Rules::of(self.cx, self.txn, &table)?.readers_of(self.cx, position)?;
        let hidden = readers.iter().map(|&i| table.schema.fields[i].id);
        let hidden: Vec<_> = hidden.filter(|id| table.schema.is_hidden(*id)).collect();
        let reads = |index: &Index| index.fields.iter().any(|id| hidden.contains(id));
        self.drop_indexes(&reads)?;
        let dropped = table.indexes.iter().filter(|index| reads(index));
        dropped.map(|index| IndexDefinition::of(&table, index)).collect()
    }
}
