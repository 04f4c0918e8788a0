//! Triggers and functions written back as the SQL that would create them.

use crate::catalog::{DeclaredVolatility, Function, Object, Parameter, Trigger};
use crate::error::Result;
use crate::statements::stored::triggers::parse_step;
use crate::syntax::parse::{self, CreateTrigger};
use crate::syntax::tree::{ident, quote, quote_qualified};
use crate::value::FieldId;

pub(super) fn trigger_sql(on: &Object, trigger: &Trigger) -> Result<String> {
    let column = |id: &u32| match on {
        Object::Table(table) => {
            Some(ident(&table.schema.fields[table.schema.position(FieldId(*id))?].name))
        }
        Object::View(view) => Some(ident(view.columns.get((*id as usize).checked_sub(1)?)?)),
        _ => None,
    };
    let longest = trigger.body.iter().chain(&trigger.condition).max_by_key(|sql| sql.len());
    parse::with_stack_for(longest.map_or("", String::as_str), || {
        let statement = |sql: &String| parse_step(sql)?.standard().cloned();
        let create = CreateTrigger {
            name: ident(&trigger.name).into(),
            or_replace: false,
            if_not_exists: false,
            timing: trigger.timing(),
            event: trigger.event(),
            columns: trigger.fields.iter().filter_map(column).collect(),
            table: parse::name(&quote_qualified(on.qualified_name()))?,
            condition: trigger.condition.as_deref().map(parse::expression).transpose()?,
            body: trigger.body.iter().map(statement).collect::<Result<_>>()?,
        };
        Ok(create.to_string())
    })
}

fn parameter_sql(Parameter { name, r#type, default }: &Parameter) -> String {
    let name = if name.is_empty() { String::new() } else { quote(name) + " " };
    let default = default.as_ref().map_or(String::new(), |sql| format!(" DEFAULT {sql}"));
    format!("{name}{type}{default}")
}

/// What follows `RETURNS`.
pub(super) fn result_sql(function: &Function) -> String {
    let ty = if let [only] = &function.columns[..] { &only.r#type } else { "record" };
    format!("{}{ty}", if function.returns_set { "SETOF " } else { "" })
}

pub(super) fn function_sql(function: &Function) -> String {
    let is_plain = matches!(&function.columns[..], [only] if only.name.is_empty());
    let columns = function.columns.iter().filter(|_| !is_plain);
    let columns = columns.map(|column| format!("OUT {}", parameter_sql(column)));
    let parameters: Vec<_> = function.parameters.iter().map(parameter_sql).chain(columns).collect();
    let volatility = match function.volatility() {
        DeclaredVolatility::Volatile => String::new(),
        other => format!(" {}", other.as_str_name()),
    };
    // A body that ends in a dollar sign would run into the closing quote.
    let (mut tag, padded) = (String::new(), format!("{}$", function.body));
    while padded.contains(&format!("${tag}$")) {
        tag.push('_');
    }
    format!(
        "CREATE FUNCTION {}({}) RETURNS {} LANGUAGE sql{volatility}{} AS ${tag}${}${tag}$",
        quote_qualified(function.qualified_name()),
        parameters.join(", "),
        result_sql(function),
        if function.strict { " STRICT" } else { "" },
        function.body
    )
}
