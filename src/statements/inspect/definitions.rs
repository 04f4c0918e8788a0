//! The catalog written back as the SQL that would create it.

use crate::catalog::{
    Action, Catalog, Check, DefaultSource, ForeignKey, Index, QualifiedName, Search, Sequence,
    Table, UserType, View,
};
use crate::error::Result;
use crate::statements::stored::indexes::{condition_sql, parts_sql};
use crate::statements::stored::{editions, view_sql};
use crate::syntax::tree::{quote, quote_qualified};
use crate::value::{Field, FieldId, Interval, Type, Value, text};

pub(super) fn column_list(table: &Table, ids: &[FieldId]) -> Result<String> {
    Ok(parts_sql(table, ids)?.join(", "))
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

/// The domain of a column, if it has one.
pub(super) fn domain_of<'a>(
    catalog: &'a Catalog,
    table: &Table,
    field: &Field,
) -> Option<&'a UserType> {
    catalog.user_type_by_id(*table.domains.get(&field.id)?).map(|domain| &**domain)
}

/// `CREATE TABLE`, with those of its foreign keys that are given, and the checks that all of its
/// rows meet.
pub(super) fn table_sql(
    catalog: &Catalog,
    table: &Table,
    foreign_keys: &[ForeignKey],
) -> Result<String> {
    let column = |field: &Field| {
        let default = default_of(catalog, table, field)
            .map_or(String::new(), |sql| format!(" DEFAULT {sql}"));
        let generated = table.generated.get(&field.id);
        let value = generated.map_or(default, |sql| format!(" GENERATED ALWAYS AS ({sql}) STORED"));
        let domain = domain_of(catalog, table, field);
        format!(
            "{} {}{}{value}",
            quote(&field.name),
            domain.map_or_else(
                || field.ty.to_string(),
                |domain| quote_qualified(domain.qualified_name())
            ),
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
        let (name, nulls) = (quote(&index.name), nulls_sql(index));
        let (columns, included) = (column_list(table, &index.fields)?, included_sql(table, index)?);
        lines.push(format!("CONSTRAINT {name} UNIQUE{nulls} ({columns}){included}"));
    }
    for check in table.checks.iter().filter(|check| !check.not_valid) {
        lines.push(check_sql(check)?);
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

pub(super) fn check_sql(check: &Check) -> Result<String> {
    let sql = editions::expression_sql(&check.sql, check.edition())?;
    Ok(format!("CONSTRAINT {} CHECK ({sql})", quote(&check.name)))
}

/// `CREATE TYPE`, or `CREATE DOMAIN` with the checks that all of its values meet.
pub(super) fn type_sql(catalog: &Catalog, ty: &UserType) -> Result<String> {
    let name = quote_qualified(ty.qualified_name());
    let Some(domain) = &ty.domain else {
        let labels = if let Type::Enum(definition) = &ty.ty { &definition.labels[..] } else { &[] };
        let labels: Vec<_> =
            labels.iter().map(|label| text::literal(&Value::Text(label.clone()))).collect();
        return Ok(format!("CREATE TYPE {name} AS ENUM ({})", labels.join(", ")));
    };
    let parent = ty.parent().and_then(|id| catalog.domains_from(id).next());
    let base = parent
        .map_or_else(|| ty.ty.to_string(), |(parent, _)| quote_qualified(parent.qualified_name()));
    let mut sql = format!("CREATE DOMAIN {name} AS {base}");
    // With no default of its own it would take that of its parent.
    let overriding = parent.and_then(|(_, rules)| rules.default.as_ref()).map(|_| "NULL");
    if let Some(default) = domain.default.as_deref().or(overriding) {
        sql += &format!(" DEFAULT {default}");
    }
    if domain.not_null {
        sql += " NOT NULL";
    }
    for check in domain.checks.iter().filter(|check| !check.not_valid) {
        sql += &format!(" {}", check_sql(check)?);
    }
    Ok(sql)
}

fn nulls_sql(index: &Index) -> &'static str {
    if index.nulls_are_equal { " NULLS NOT DISTINCT" } else { "" }
}

fn included_sql(table: &Table, index: &Index) -> Result<String> {
    let columns = column_list(table, &index.included)?;
    Ok(if columns.is_empty() { columns } else { format!(" INCLUDE ({columns})") })
}

/// ` WITH (…)` of the options that have a value, if any has.
fn with_clause<const N: usize>(options: [(&str, Option<String>); N]) -> String {
    let set = options.into_iter().filter_map(|(name, value)| {
        Some(format!("{name} = {}", text::literal(&Value::Text(value?))))
    });
    let set: Vec<_> = set.collect();
    if set.is_empty() { String::new() } else { format!(" WITH ({})", set.join(", ")) }
}

pub(crate) fn foreign_key_sql(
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
    if key.match_full {
        sql += " MATCH FULL";
    }
    for (event, action) in [("DELETE", key.on_delete), ("UPDATE", key.on_update)] {
        if action != Action::None {
            sql += &format!(" ON {event} {}", action.as_str_name().replace('_', " "));
        }
    }
    sql += if key.deferrable { " DEFERRABLE" } else { "" };
    Ok(sql + if key.deferred { " INITIALLY DEFERRED" } else { "" })
}

pub(crate) fn view_sql(catalog: &Catalog, view: &View) -> Result<String> {
    let columns: Vec<_> = view.columns.iter().map(|name| quote(name)).collect();
    let options = view.log.as_ref().map(|log| {
        let event_time = log.event_time.map(|position| log.fields[position].name.clone());
        let period =
            |micros| Value::Interval(Interval { micros, ..Interval::default() }).to_string();
        (
            "MATERIALIZED ",
            with_clause([
                ("append_only", Some("true".into())),
                ("event_time", event_time),
                ("retention", log.retention.map(period)),
                ("idle_timeout", log.idle_timeout.map(period)),
            ]),
        )
    });
    let query = catalog.table_by_id(view.id).ok().and_then(|table| table.query.as_ref());
    let live = query.and_then(|query| query.live.as_ref());
    let zone = live.map(|live| live.zone.clone());
    let of_live = with_clause([("live", live.map(|_| "true".into())), ("timezone", zone)]);
    let options = options.or(query.map(|_| ("MATERIALIZED ", of_live)));
    let (kind, options) = options.unwrap_or_default();
    let data = if query.is_some_and(|query| !query.is_populated) { " WITH NO DATA" } else { "" };
    Ok(format!(
        "CREATE {kind}VIEW {} ({}){options} AS {}{data}",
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
    let (name, columns) = (quote(&index.name), column_list(table, index.parts())?);
    let (included, nulls) = (included_sql(table, index)?, nulls_sql(index));
    let condition =
        condition_sql(table, index).map_or(String::new(), |sql| format!(" WHERE {sql}"));
    Ok(format!(
        "CREATE {unique}INDEX {name} ON {} {method}({columns}){included}{nulls}{options}{condition}",
        quote_qualified(table.qualified_name())
    ))
}

/// ` WITH (…)`, if the index has options.
fn search_options_sql(search: &Search) -> String {
    let options = search_options(search);
    if options.is_empty() { String::new() } else { format!(" WITH ({})", options.join(", ")) }
}

/// Each option that the index was given, as `name = value`.
pub(in crate::statements::inspect) fn search_options(search: &Search) -> Vec<String> {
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
    search.method().options().iter().filter_map(option).collect()
}
