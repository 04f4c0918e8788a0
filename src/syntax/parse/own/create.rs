//! The parts of `CREATE TABLE` and `CREATE VIEW` that sqlparser lacks, or leaves in other forms.
//!
//! A temporary object is simply one whose name has the schema `pg_temp`.

use sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use sqlparser::ast::{self, Ident, ObjectName, SetExpr, Statement};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::{IsOptional, Parser, ParserError};

use crate::catalog::name::TEMPORARY;
use crate::syntax::dialect::SiltDialect;
use crate::syntax::names::{last_part, qualify};
use crate::syntax::parse::terms::{Parsing, take_word};

/// A statement that starts with `CREATE`, and that sqlparser knows.
pub(crate) fn statement(p: &mut Parser<'_>) -> Parsing<Statement> {
    let mut statement = match p.maybe_parse(table_of_names)? {
        Some(table) => table.query(Some(p.parse_query()?)).build().into(),
        None => p.parse_statement()?,
    };
    match &mut statement {
        Statement::CreateTable(create) => {
            if std::mem::take(&mut create.temporary) {
                create.global = None;
                create.name = temporary(&create.name)?;
            }
            if let Some(query) = &mut create.query
                && has_no_data(p)?
            {
                **query = without_rows(query)?;
            }
        }
        Statement::CreateView(create) if create.temporary => {
            create.temporary = false;
            create.name = temporary(&create.name)?;
        }
        _ => {}
    }
    Ok(statement)
}

/// `SELECT … INTO t` as `CREATE TABLE t AS SELECT …`. Any other statement stays as it is.
pub(crate) fn without_into(mut statement: Statement) -> Parsing<Statement> {
    let Statement::Query(query) = &mut statement else { return Ok(statement) };
    let mut first = &mut *query.body;
    while let SetExpr::SetOperation { left, .. } = first {
        first = left;
    }
    let SetExpr::Select(select) = first else { return Ok(statement) };
    let Some(into) = select.into.take() else { return Ok(statement) };
    let name = if into.temporary { temporary(&into.name)? } else { into.name };
    Ok(CreateTableBuilder::new(name).query(Some(query.clone())).build().into())
}

/// `name` in the schema of temporary objects.
pub(crate) fn temporary(name: &ObjectName) -> Parsing<ObjectName> {
    let schema = qualify(name).map(|name| name.schema.map(str::to_lowercase));
    match (schema.as_ref().map(Option::as_deref), last_part(name)) {
        (Ok(None | Some(TEMPORARY | "temp")), Some(own)) => {
            Ok(vec![Ident::new(TEMPORARY), own.clone()].into())
        }
        _ => Err(ParserError::ParserError(format!(
            "{name} is temporary, so it cannot be in that schema"
        ))),
    }
}

/// `CREATE TABLE t (a, b) AS`. The columns have no type, and take those of the query.
fn table_of_names(p: &mut Parser<'_>) -> Parsing<CreateTableBuilder> {
    p.advance_token();
    let is_temporary = p.parse_one_of_keywords(&[K::TEMP, K::TEMPORARY]).is_some();
    p.expect_keyword_is(K::TABLE)?;
    let if_not_exists = p.parse_keywords(&[K::IF, K::NOT, K::EXISTS]);
    let table = CreateTableBuilder::new(p.parse_object_name(false)?);
    let names = p.parse_parenthesized_column_list(IsOptional::Mandatory, false)?;
    p.expect_keyword_is(K::AS)?;
    let column =
        |name| ast::ColumnDef { name, data_type: ast::DataType::Unspecified, options: Vec::new() };
    Ok(table
        .temporary(is_temporary)
        .if_not_exists(if_not_exists)
        .columns(names.into_iter().map(column).collect()))
}

/// Takes `WITH DATA` or `WITH NO DATA`, if either comes next, and says whether it was the second.
pub(super) fn has_no_data(p: &mut Parser<'_>) -> Parsing<bool> {
    if !p.parse_keyword(K::WITH) {
        return Ok(false);
    }
    let is_empty = take_word(p, "NO");
    p.expect_keyword_is(K::DATA).map(|()| is_empty)
}

/// `(query) LIMIT 0`.
fn without_rows(query: &ast::Query) -> Parsing<ast::Query> {
    let outer = Parser::new(&SiltDialect).try_with_sql("SELECT 1 LIMIT 0")?.parse_query()?;
    Ok(ast::Query { body: Box::new(SetExpr::Query(Box::new(query.clone()))), ..*outer })
}
