//! `json_to_record` and `json_to_recordset`, whose alias gives the columns and their types.

use datafusion::logical_expr::{Expr, lit};
use sqlparser::ast::{self, CastKind, TableAlias};

use crate::error::{Error, Result};
use crate::functions::cast_to;
use crate::plan::bind::scope::{Relation, Scope};
use crate::plan::bind::{Binder, Output, OutputColumn, last_part, refuse, typing};
use crate::plan::node;
use crate::syntax::types::declared_type;
use crate::value::Type;

impl Binder<'_> {
    /// The rows of a call in `FROM`, if it is of one of these functions.
    pub(super) fn typed_by_alias(
        &mut self,
        function: &ast::ObjectName,
        args: &[ast::FunctionArg],
        with_ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Option<Relation>> {
        let name = last_part(function)?.value.to_lowercase();
        if !matches!(&*name.replacen("jsonb", "json", 1), "json_to_record" | "json_to_recordset") {
            return Ok(None);
        }
        refuse(&[(with_ordinality, "WITH ORDINALITY on records")])?;
        self.records(&name, args, alias).map(Some)
    }

    fn records(
        &mut self,
        function: &str,
        args: &[ast::FunctionArg],
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let malformed = || {
            Error::syntax(format!(
                "{function} takes a document and a list of columns, as in {function}(doc) AS r (a INTEGER)"
            ))
        };
        let (args, _) = self.scalar_in(Scope::default(), "FROM", |b| b.argument_list(args))?;
        args.require_unnamed(function)?;
        let (Ok([document]), Some(alias)) =
            (<[Expr; 1]>::try_from(args.values), alias.filter(|alias| !alias.columns.is_empty()))
        else {
            return Err(malformed());
        };
        refuse(&[(alias.at.is_some(), "AT in an alias")])?;
        let ty = if function.starts_with("jsonb") { Type::Jsonb } else { Type::Json };
        let mut document = [cast_to(document, &ty)];
        let (rows, object) = if function.ends_with("set") {
            let list = self.lists_of("json_array_elements", document.into())?;
            let rows = self.elements(list)?;
            let object = node::references(&rows).swap_remove(0);
            (rows, object)
        } else {
            let rows = self.join_subqueries(node::one_row(), &mut document)?;
            let [object] = document;
            (rows, object)
        };
        let object = typing::coerce(node::call("json_record", vec![object])?)?;
        let (mut values, mut columns) = (Vec::new(), Vec::new());
        for column in &alias.columns {
            let (name, written) =
                (&column.name.value, column.data_type.as_ref().ok_or_else(malformed)?);
            let value = self.member_as(&object, name, written)?;
            values.push(node::named(value, &self.names.column(name)));
            columns.push(OutputColumn::new(name));
        }
        let plan = node::project(rows, values)?;
        Ok(Output { plan, columns }.into_relation(Some(&alias.name.value)))
    }

    /// The member `name` of `object`. One that is missing or is JSON's null gives a null.
    fn member_as(&mut self, object: &Expr, name: &str, written: &ast::DataType) -> Result<Expr> {
        let member =
            |operator| typing::coerce(node::call(operator, vec![object.clone(), lit(name)])?);
        let (ty, _) = declared_type(self.relations.catalog(), written)?;
        let value = match ty.is_scalar() && !ty.is_json() {
            true => member("->>")?,
            false => {
                let is_given = member("->>")?.is_not_null();
                typing::only_if(is_given, member("->")?, "a record")?
            }
        };
        self.cast(value, written, &CastKind::Cast)
    }
}
