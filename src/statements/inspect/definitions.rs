//! The catalog written back as the SQL that would create it.

use crate::catalog::{
    Action, Catalog, DefaultSource, ForeignKey, Index, QualifiedName, Search, Sequence, Table, View,
};
use crate::error::Result;

use crate::statements::stored::{editions, view_sql};
use crate::syntax::tree::{quote, quote_qualified};
use crate::value::{Field, FieldId, Interval, Value, text};

pub(super) fn column_list(table: &Table, ids: &[FieldId]) -> Result<String> {
    Ok(table.fields(ids)?.iter().map(|field| quote(&field.name)).collect::<Vec<_>>().join(", "))
}

pub(super) fn default_of(catalog: &Catalog, table: &Table, field: &Field) -> Option<String> {
    let default = table.defaults.get(&field.id)?;
    Some(match &default.source {
        // SQL that does not parse is shown as it is, and fails where it is used.
        DefaultSource::Sql(sql) => {
            editions::expression_sql(sql, default.edition).unwrap_or_else(|_| sql.clone())
        }
        DefaultSource::Sequence(id) => {
            format!(
                "nextval({})",
                text::literal(&Value::Text(quote_qualified(catalog.get(*id)?.qualified_name())))
            )
        }
    })
}

/// `CREATE TABLE`, with those of its foreign keys that are given.
pub(super) fn table_sql(
    catalog: &Catalog,
    table: &Table,
    foreign_keys: &[ForeignKey],
) -> Result<String> {
    let column = |field: &Field| {
        let default = default_of(catalog, table, field)
            .map_or(String::new(), |sql| format!(" DEFAULT {sql}"));
        format!(
            "{} {}{}{default}",
            quote(&field.name),
            field.ty,
            if field.nullable { "" } else { " NOT NULL" }
        )
    };
    let mut lines: Vec<_> = table.columns().iter().map(column).collect();
    if !table.schema.has_row_id() {
        let name = if table.key_name == format!("{}_pkey", table.name) {
            String::new()
        } else {
            format!("CONSTRAINT {} ", quote(&table.key_name))
        };
        lines.push(format!("{name}PRIMARY KEY ({})", column_list(table, &table.schema.key_ids())?));
    }
    for index in table.indexes.iter().filter(|index| index.constraint) {
        lines.push(format!(
            "CONSTRAINT {} UNIQUE ({})",
            quote(&index.name),
            column_list(table, &index.fields)?
        ));
    }
    for check in &table.checks {
        let sql = editions::expression_sql(&check.sql, check.edition())?;
        lines.push(format!("CONSTRAINT {} CHECK ({sql})", quote(&check.name)));
    }
    for key in foreign_keys {
        lines.push(foreign_key_sql(catalog, table, key)?);
    }
    let on_conflict =
        table.replaces.map(|replaces| if replaces { "replace" } else { "error" }.into());
    let options = with_clause([("on_conflict", on_conflict), ("shard_by", shard_by(table))]);
    Ok(format!(
        "CREATE TABLE {} (\n  {}\n){options}",
        quote_qualified(table.qualified_name()),
        lines.join(",\n  ")
    ))
}

/// ` WITH (…)` of the options that have a value, if any has.
fn with_clause<const N: usize>(options: [(&str, Option<String>); N]) -> String {
    let set = options.into_iter().filter_map(|(name, value)| {
        Some(format!("{name} = {}", text::literal(&Value::Text(value?))))
    });
    let set: Vec<_> = set.collect();
    if set.is_empty() { String::new() } else { format!(" WITH ({})", set.join(", ")) }
}

pub(super) fn foreign_key_sql(
    catalog: &Catalog,
    table: &Table,
    key: &ForeignKey,
) -> Result<String> {
    let parent = catalog.table_by_id(key.parent)?;
    let (columns, referred) =
        (column_list(table, &key.fields)?, column_list(parent, &key.parent_fields)?);
    let mut sql = format!(
        "CONSTRAINT {} FOREIGN KEY ({columns}) REFERENCES {} ({referred})",
        quote(&key.name),
        quote_qualified(parent.qualified_name())
    );
    for (event, action) in [("DELETE", key.on_delete), ("UPDATE", key.on_update)] {
        if action != Action::None {
            sql += &format!(" ON {event} {}", action.as_str_name().replace('_', " "));
        }
    }
    Ok(sql + if key.deferred { " DEFERRABLE INITIALLY DEFERRED" } else { "" })
}

pub(super) fn view_sql(catalog: &Catalog, view: &View) -> Result<String> {
    let columns: Vec<_> = view.columns.iter().map(|name| quote(name)).collect();
    let options = view.log.as_ref().map(|log| {
        let event_time = log.event_time.map(|position| log.fields[position].name.clone());
        let retention = log
            .retention
            .map(|micros| Value::Interval(Interval { micros, ..Interval::default() }).to_string());
        (
            "MATERIALIZED ",
            with_clause([
                ("append_only", Some("true".into())),
                ("event_time", event_time),
                ("retention", retention),
            ]),
        )
    });
    let (kind, options) = options.unwrap_or_default();
    Ok(format!(
        "CREATE {kind}VIEW {} ({}){options} AS {}",
        quote_qualified(QualifiedName::new(&view.namespace, &view.name)),
        columns.join(", "),
        view_sql::query_sql(catalog, view)?
    ))
}

pub(super) fn sequence_sql(sequence: &Sequence) -> String {
    let Sequence { namespace, name, start, increment, min, max, .. } = sequence;
    let mut sql =
        format!("CREATE SEQUENCE {}", quote_qualified(QualifiedName::new(namespace, name)));
    let options = [
        ("INCREMENT BY", *increment, 1),
        ("MINVALUE", *min, 1),
        ("MAXVALUE", *max, i64::MAX),
        ("START WITH", *start, *min),
    ];
    for (option, value, _) in
        options.into_iter().filter(|(_, value, usual)| value != usual || *increment < 0)
    {
        sql += &format!(" {option} {value}");
    }
    sql
}

/// The value of the option `shard_by`, under the columns' present names.
fn shard_by(table: &Table) -> Option<String> {
    let fields = table
        .shard_fields()
        .map(|(by, position)| by.describe(&quote(&table.schema.fields[position].name)));
    table.sharding.as_ref().map(|_| fields.collect::<Vec<_>>().join(", "))
}

pub(super) fn index_sql(table: &Table, index: &Index) -> Result<String> {
    let unique = if index.unique { "UNIQUE " } else { "" };
    let (method, options) = match &index.search {
        Some(search) => (format!("USING {} ", search.method().name()), search_options_sql(search)),
        None => Default::default(),
    };
    let (name, columns) = (quote(&index.name), column_list(table, &index.fields)?);
    Ok(format!(
        "CREATE {unique}INDEX {name} ON {} {method}({columns}){options}",
        quote_qualified(table.qualified_name())
    ))
}

/// ` WITH (…)`, if the index has options.
fn search_options_sql(search: &Search) -> String {
    let option = |name: &&str| {
        let number = |number: u32| (number > 0).then(|| number.to_string());
        let value = match *name {
            "stemmer" => (!search.stemmer.is_empty()).then(|| format!("'{}'", search.stemmer)),
            "metric" => Some(format!("'{}'", search.metric().as_str_name().to_lowercase())),
            "m" => number(search.m),
            "ef_construction" => number(search.ef_construction),
            "lists" => number(search.lists),
            _ => number(search.subvectors),
        };
        Some(format!("{name} = {}", value?))
    };
    let options: Vec<_> = search.method().options().iter().filter_map(option).collect();
    if options.is_empty() { String::new() } else { format!(" WITH ({})", options.join(", ")) }
}
