//! What a release must understand before it may use a catalog.
//!
//! A release ignores stored fields that it does not know, and drops them when it writes. It would
//! take a `CHAR` column for a `VARCHAR`, and store padded text in it. So manifests and commits list
//! the features of their catalog in `requires`, and a release refuses a name that it does not know.

use std::collections::BTreeSet;

use crate::proto::{self, Action, Edition, Narrowing};

const CHAR: &str = "char";
const NUMERIC: &str = "numeric";
const JSONB: &str = "jsonb";
const TIME_PRECISION: &str = "time-precision";
const SECOND_EDITION: &str = "sql-edition-2";
const USER_TYPES: &str = "user-types";
const INET: &str = "inet";
const TSVECTOR: &str = "tsvector";
const NOCASE: &str = "nocase";
const GENERATED_COLUMNS: &str = "generated-columns";
const CONSTRAINT_OPTIONS: &str = "constraint-options";
const SHARDED_VIEWS: &str = "sharded-views";
const COMMENTS: &str = "comments";
const SCHEMAS: &str = "schemas";
const SESSION_SETTINGS: &str = "session-settings";
const FUNCTIONS: &str = "functions";
const LIVE_VIEWS: &str = "live-views";
const REFRESHED_VIEWS: &str = "refreshed-views";
const TRIGGERS: &str = "triggers";

/// Required by a commit over several shards, and by a manifest that records one. No catalog uses it.
pub(crate) const ATOMIC_COMMITS: &str = "atomic-commits";

/// The features that this release understands.
const KNOWN_FEATURES: &[&str] = &[
    ATOMIC_COMMITS,
    CHAR,
    COMMENTS,
    CONSTRAINT_OPTIONS,
    FUNCTIONS,
    GENERATED_COLUMNS,
    INET,
    JSONB,
    LIVE_VIEWS,
    NOCASE,
    NUMERIC,
    REFRESHED_VIEWS,
    SCHEMAS,
    SECOND_EDITION,
    SESSION_SETTINGS,
    SHARDED_VIEWS,
    TIME_PRECISION,
    TRIGGERS,
    TSVECTOR,
    USER_TYPES,
];

pub(crate) fn are_known(features: &[String]) -> bool {
    features.iter().all(|feature| KNOWN_FEATURES.contains(&feature.as_str()))
}

/// The features that `catalog` uses, sorted. It may be a whole one, or the changes of a commit.
pub(crate) fn required_features(catalog: &proto::Catalog) -> Vec<String> {
    let mut features = BTreeSet::new();
    let mut editions = Vec::new();
    for table in &catalog.tables {
        add_types(table.schema.as_ref().map_or(&[], |schema| &schema.fields), &mut features);
        editions.extend(table.defaults.iter().map(proto::ColumnDefault::edition));
        editions.extend(table.checks.iter().map(proto::Check::edition));
        features.extend((!table.generated.is_empty()).then_some(GENERATED_COLUMNS));
        features.extend((!table.domains.is_empty()).then_some(USER_TYPES));
        features.extend(has_constraint_options(table).then_some(CONSTRAINT_OPTIONS));
    }
    for view in &catalog.views {
        add_types(view.log.as_ref().map_or(&[], |log| &log.fields), &mut features);
        editions.push(view.edition());
        features.extend(view.log.as_ref().and_then(|log| log.idle_timeout).map(|_| SHARDED_VIEWS));
    }
    features.extend((!catalog.types.is_empty()).then_some(USER_TYPES));
    if editions.contains(&Edition::Second) {
        features.insert(SECOND_EDITION);
    }
    add_objects(catalog, &mut features);
    features.into_iter().map(String::from).collect()
}

fn add_objects(catalog: &proto::Catalog, features: &mut BTreeSet<&str>) {
    let is_of_session = |setting: &proto::Setting| {
        matches!(setting.name.as_str(), "application_name" | "search_path" | "timezone")
    };
    let is_live =
        |table: &proto::Table| table.query.as_ref().is_some_and(|query| query.live.is_some());
    let used = [
        (COMMENTS, !catalog.comments.is_empty()),
        (SCHEMAS, !catalog.schemas.is_empty()),
        (FUNCTIONS, !catalog.functions.is_empty()),
        (REFRESHED_VIEWS, catalog.tables.iter().any(|table| table.query.is_some())),
        (LIVE_VIEWS, catalog.tables.iter().any(is_live)),
        (TRIGGERS, catalog.tables.iter().any(|table| !table.triggers.is_empty())),
        (TRIGGERS, catalog.views.iter().any(|view| !view.triggers.is_empty())),
        (SESSION_SETTINGS, catalog.settings.iter().any(is_of_session)),
    ];
    features.extend(used.into_iter().filter(|(_, is_used)| *is_used).map(|(feature, _)| feature));
}

fn has_constraint_options(table: &proto::Table) -> bool {
    let key_has_any = |key: &proto::ForeignKey| {
        let sets_default = [key.on_delete(), key.on_update()].contains(&Action::SetDefault);
        sets_default || key.deferrable || key.match_full || key.not_valid
    };
    table.foreign_keys.iter().any(key_has_any)
        || table.checks.iter().any(|check| check.not_valid)
        || table.indexes.iter().any(|index| index.nulls_are_equal || !index.included.is_empty())
}

fn add_types(fields: &[proto::Field], features: &mut BTreeSet<&str>) {
    for field in fields {
        features.extend(match field.narrowing() {
            Narrowing::Plain => field.places.map(|_| TIME_PRECISION),
            Narrowing::Char => Some(CHAR),
            Narrowing::Numeric => Some(NUMERIC),
            Narrowing::Jsonb => Some(JSONB),
            Narrowing::Enum => Some(USER_TYPES),
            Narrowing::Inet | Narrowing::Cidr => Some(INET),
            Narrowing::TsVector => Some(TSVECTOR),
            Narrowing::NoCase => Some(NOCASE),
        });
        add_types(&field.children, features);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::encode_field;
    use crate::value::{Field, Type};

    fn features_of(ty: Type, edition: Edition) -> Vec<String> {
        let fields = vec![encode_field(&Field::new("a", ty))];
        let table = proto::Table {
            schema: Some(proto::Schema { fields, ..Default::default() }),
            checks: vec![proto::Check { edition: edition.into(), ..Default::default() }],
            ..Default::default()
        };
        required_features(&proto::Catalog { tables: vec![table], ..Default::default() })
    }

    #[test]
    fn a_catalog_requires_only_what_it_uses_at_any_depth() {
        assert_eq!(features_of(Type::list(Type::Json), Edition::First), [""; 0]);
        let time = Type::Rounded(Box::new(Type::Time), 0);
        let all =
            Type::map(Type::Char(None), Type::map(time, Type::map(Type::Numeric, Type::Jsonb)));
        let expected = [CHAR, JSONB, NUMERIC, SECOND_EDITION, TIME_PRECISION];
        assert_eq!(features_of(all, Edition::Second), expected);
        let all = Type::map(Type::Cidr, Type::map(Type::TsVector, Type::NoCase(None)));
        assert_eq!(features_of(all, Edition::First), [INET, NOCASE, TSVECTOR]);
    }
}
