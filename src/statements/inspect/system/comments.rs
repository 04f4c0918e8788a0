//! The comments of a catalog, as the rows of `silt.comments` and as SQL.

use super::{ValueRows, text};
use crate::catalog::{Catalog, Commented, Object, QualifiedName};
use crate::syntax::tree::{quote, quote_qualified};
use crate::value::Value;
use crate::value::text::literal;

/// A comment, with the present names of what it is on.
pub(super) struct NamedComment<'a> {
    pub schema: &'a str,
    /// Of the object, or of the one that has the part.
    pub object: &'a str,
    kind: &'static str,
    /// The name of a column, a constraint, an index or a trigger, or a function's signature.
    part: Option<&'a str>,
    /// As `COMMENT ON` names it, after its kind.
    target: String,
    text: &'a str,
}

impl NamedComment<'_> {
    pub fn sql(&self) -> String {
        let (kind, comment) = (self.kind.to_uppercase(), literal(&text(self.text)));
        format!("COMMENT ON {kind} {} IS {comment}", self.target)
    }
}

/// In the order of their names, which unlike their ids a dump keeps.
pub(super) fn all(catalog: &Catalog) -> impl Iterator<Item = NamedComment<'_>> {
    let mut all: Vec<_> =
        catalog.comments.iter().filter_map(|(on, text)| named(catalog, on, text)).collect();
    all.sort_by_key(|comment| (comment.schema, comment.object, comment.part, comment.kind));
    all.into_iter()
}

pub(super) fn rows(catalog: &Catalog) -> ValueRows {
    let row = |comment: NamedComment<'_>| {
        let NamedComment { schema, object, kind, part, .. } = comment;
        let part = part.map_or(Value::Null, text);
        vec![text(kind), text(schema), text(object), part, text(comment.text)]
    };
    all(catalog).map(row).collect()
}

fn named<'a>(catalog: &'a Catalog, on: &'a Commented, text: &'a str) -> Option<NamedComment<'a>> {
    let comment = |schema, object, kind, part, target| {
        Some(NamedComment { schema, object, kind, part, target, text })
    };
    let object = match on {
        Commented::Schema(name) => return comment(name, name, "schema", None, quote(name)),
        Commented::Function(signature) => {
            let function = catalog.functions.iter().find(|own| own.signature() == *signature)?;
            let types = signature.strip_prefix(&function.name)?;
            let target = quote_qualified(function.qualified_name()) + types;
            return comment(&function.namespace, &function.name, "function", Some(types), target);
        }
        _ => catalog.get(on.object()?)?,
    };
    let (schema, whole) = (object.namespace(), quote_qualified(object.qualified_name()));
    let (kind, part, target) = match on {
        Commented::Column(_, id) => {
            let (_, name) = object.column_names().into_iter().find(|(own, _)| own == id)?;
            ("column", Some(name), format!("{whole}.{}", quote(name)))
        }
        Commented::Constraint(_, name) => {
            let domain = if matches!(object, Object::Type(_)) { "DOMAIN " } else { "" };
            ("constraint", Some(&**name), format!("{} ON {domain}{whole}", quote(name)))
        }
        Commented::Index(_, name) => {
            ("index", Some(&**name), quote_qualified(QualifiedName::new(schema, name)))
        }
        Commented::Trigger(_, name) => {
            ("trigger", Some(&**name), format!("{} ON {whole}", quote(name)))
        }
        _ => (object.kind(), None, whole),
    };
    comment(schema, object.name(), kind, part, target)
}
