//! From a name as the parser read it to the [`QualifiedName`] by which the catalog finds an object.

use sqlparser::ast::{Ident, ObjectName};
use sqlparser::tokenizer::Span;

use crate::catalog::QualifiedName;
use crate::error::{Error, Result};
use crate::value::same_name;

/// The name of a user's table, view, index or sequence. A name in any other schema is an error.
pub(crate) fn qualify(written: &ObjectName) -> Result<QualifiedName<'_>> {
    let idents = written.0.iter().map(|part| part.as_ident());
    let is_plain = idents.clone().all(|ident| ident.is_some());
    let name = QualifiedName::from_parts(idents.flatten().map(|ident| ident.value.as_str()));
    QualifiedName::require_user_schema(name.filter(|_| is_plain), written)
}

/// The object's own name, without its schema.
pub(crate) fn last_part(name: &ObjectName) -> Option<&Ident> {
    name.0.last()?.as_ident()
}

/// Places an error at the last part of `name` in the statement.
pub(crate) fn at_name(name: &ObjectName) -> impl Fn(Error) -> Error + use<> {
    let start = last_part(name).map_or(Span::empty(), |ident| ident.span).start;
    move |error| error.at(start.line, start.column)
}

/// The name that is `written` for an object whose place is `schema`, and which may name no other.
pub(crate) fn name_within<'a>(schema: &str, written: &'a ObjectName) -> Result<&'a str> {
    match qualify(written)? {
        QualifiedName { schema: Some(other), name } if !same_name(other, schema) => {
            Err(at_name(written)(Error::unsupported(format!(
                "\"{name}\" belongs in the schema \"{schema}\"; leave out \"{other}\""
            ))))
        }
        QualifiedName { name, .. } => Ok(name),
    }
}
