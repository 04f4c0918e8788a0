//! `DROP TYPE` and `DROP DOMAIN`. With `CASCADE`, an object that uses the type loses only the parts
//! that need it, such as a column or a check.

use sqlparser::ast::Ident;

use super::uses::{has_enum, holds, is_among, redefine, uses};
use crate::catalog::{Catalog, DefaultSource, Edition, Object, ObjectId, Table, UserType};
use crate::error::{Error, Result};
use crate::statements::context::Context;
use crate::statements::ddl::{self, DropBehavior, TableEditor};
use crate::statements::stored::texts::{Role, StoredText};
use crate::statements::views::{self, BrokenViews};
use crate::txn::Txn;
use crate::value::FieldId;

pub(in crate::statements::ddl) fn types(
    cx: &Context<'_>,
    txn: &mut Txn,
    ids: &[ObjectId],
    behavior: DropBehavior,
) -> Result<()> {
    let (catalog, mut doomed) = (txn.catalog().clone(), ids.to_vec());
    if behavior == DropBehavior::Restrict {
        return require_unused(&catalog, ids).map(|()| remove(txn, ids));
    }
    // A domain comes after the type that it is made from, so one pass finds them all.
    for ty in catalog.objects().filter(|object| matches!(object, Object::Type(_))) {
        if holds(ty, &doomed) {
            doomed.push(ty.id());
        }
    }
    let casts = |sql: &str, edition: Edition| {
        let text = StoredText { sql: &mut sql.into(), edition, role: Role::OfRow };
        text.names_type(&|name| is_among(&catalog, name, &doomed)).is_ok_and(|found| found)
    };
    for object in catalog.objects().filter(|object| !doomed.contains(&object.id())) {
        if txn.catalog().get(object.id()).is_none() || !uses(&catalog, object, &doomed)? {
            continue;
        }
        match object {
            Object::Table(table) if table.query.is_none() => {
                strip_table(cx, txn, table, &doomed, &casts)?
            }
            Object::Type(ty) => {
                let mut ty = UserType::clone(ty);
                if let Some(domain) = &mut ty.domain {
                    domain.default.take_if(|sql| casts(sql, Edition::Second));
                    domain.checks.retain(|check| !casts(&check.sql, Edition::Second));
                }
                redefine(cx, txn, ty)?;
            }
            _ => ddl::drop::remove(txn, std::slice::from_ref(object), behavior)?,
        }
    }
    remove(txn, &doomed);
    Ok(())
}

fn remove(txn: &mut Txn, ids: &[ObjectId]) {
    ids.iter().for_each(|id| txn.catalog_mut().remove(*id));
}

fn require_unused(catalog: &Catalog, ids: &[ObjectId]) -> Result<()> {
    for ty in ids.iter().filter_map(|id| catalog.get(*id)) {
        for user in catalog.objects().filter(|object| !ids.contains(&object.id())) {
            if uses(catalog, user, &[ty.id()])? {
                return Err(Error::still_needed(format!(
                    "cannot drop {ty}: {user} needs it; drop that first, or use CASCADE"
                )));
            }
        }
    }
    Ok(())
}

/// Drops the columns, defaults, checks and indexes of `table` that need the `doomed` types. `casts`
/// says whether some SQL does.
pub(crate) fn strip_table(
    cx: &Context<'_>,
    txn: &mut Txn,
    table: &Table,
    doomed: &[ObjectId],
    casts: &dyn Fn(&str, Edition) -> bool,
) -> Result<()> {
    let computes =
        |id: &FieldId| table.generated.get(id).is_some_and(|sql| casts(sql, Edition::Second));
    let mut editor = TableEditor::new(cx, txn, table.id)?;
    editor.drop_indexes(&|index| {
        index.fields.iter().any(|id| table.schema.is_hidden(*id) && computes(id))
    })?;
    editor.edit(|table| {
        table.checks.retain(|check| !casts(&check.sql, check.edition()));
        table.defaults.retain(|_, default| {
            !matches!(&default.source, DefaultSource::Sql(sql) if casts(sql, default.edition))
        });
    })?;
    for field in table.columns() {
        let is_of_domain = table.domains.get(&field.id).is_some_and(|id| doomed.contains(id));
        let needs = is_of_domain || has_enum(&field.ty, doomed) || computes(&field.id);
        if needs && editor.table.schema.position(field.id).is_some() {
            editor.drop_column(&[Ident::new(&field.name)], DropBehavior::Cascade)?;
        }
    }
    views::revalidate(cx, txn, table.id, BrokenViews::Drop)
}
