//! Small tables with many nulls and repeated values.

use std::collections::BTreeMap;

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Integer,
    Text,
    Boolean,
    /// Halves, which every database holds exactly, whether as decimals or as floats.
    Number,
    /// SQLite has none, so only queries for PostgreSQL read it.
    Enum,
}

pub const TABLES: [&str; 4] = ["t0", "t1", "t2", "t3"];

/// Every table's columns, with how they are declared.
pub const COLUMNS: [(&str, &str, Kind); 10] = [
    ("id", "INTEGER PRIMARY KEY", Kind::Integer),
    ("a", "INTEGER", Kind::Integer),
    ("b", "BIGINT", Kind::Integer),
    ("n", "small_int NOT NULL", Kind::Integer),
    ("s", "TEXT", Kind::Text),
    ("p", "BOOLEAN", Kind::Boolean),
    ("d", "DECIMAL(6,1)", Kind::Number),
    ("x", "DOUBLE PRECISION", Kind::Number),
    ("e", "level", Kind::Enum),
    ("g", "INTEGER GENERATED ALWAYS AS (n - coalesce(a, 1)) STORED", Kind::Integer),
];
const LABELS: [&str; 4] = ["low", "mid", "high", "top"];
/// Each table has some of these. Queries meet their conditions and expressions by chance.
const INDEXES: [&str; 5] = [
    "(a) WHERE p",
    "(n) WHERE a > 1",
    "(b) WHERE s IS NOT NULL",
    "(abs(a), e)",
    "(length(s)) WHERE n = 2",
];

pub fn literal(random: &mut Rng, kind: Kind) -> String {
    match kind {
        Kind::Integer => random.i32(-1..6).to_string(),
        Kind::Text => format!("'{}'", ["", "a", "ab", "b", "ba", "c"][random.usize(..6)]),
        Kind::Boolean => random.bool().to_string(),
        Kind::Enum => format!("CAST('{}' AS level)", LABELS[random.usize(..LABELS.len())]),
        Kind::Number => format!("{:.1}", f64::from(random.i32(-2..7)) / 2.0),
    }
}

/// Two ways to arrive at the same rows.
pub struct Scripts {
    /// For Silt. Leaves live, replaced and deleted rows in the base, a generation and the memtable.
    pub layered: Vec<String>,
    pub plain: String,
}

/// SQLite has no NaN, so the floats take that and negative zero only `for_postgres`.
pub fn scripts(random: &mut Rng, for_postgres: bool) -> Scripts {
    let (mut layered, mut plain) = (Vec::new(), String::new());
    let labels = LABELS.map(|label| format!("'{label}'")).join(", ");
    for (kind, definition) in [
        ("TYPE", format!("level AS ENUM ({labels})")),
        ("DOMAIN", "small_int AS INTEGER CHECK (VALUE < 100)".into()),
    ] {
        layered.push(format!("CREATE {kind} {definition}"));
        if for_postgres {
            plain += &format!("CREATE {kind} pg_temp.{definition};\n");
        }
    }
    let columns = COLUMNS.map(|(name, declared, _)| format!("{name} {declared}")).join(", ");
    for table in TABLES {
        let create = format!("CREATE TABLE {table} ({columns})");
        plain += &format!("{create};\n");
        layered.push(create);
        let indexes = INDEXES.iter().filter(|_| random.u8(..3) == 0);
        layered.extend(indexes.map(|index| format!("CREATE INDEX ON {table} {index}")));
        let mut live = BTreeMap::new();
        let writes = if random.u8(..20) == 0 { 0 } else { random.usize(2..8) };
        for step in [Some("COMPACT"), Some("FLUSH"), None] {
            for _ in 0..writes {
                let id = random.u8(..9);
                if random.u8(..5) == 0 {
                    live.remove(&id);
                    layered.push(format!("DELETE FROM {table} WHERE id = {id}"));
                } else {
                    let insert = format!(
                        "INSERT INTO {table} VALUES ({id}, {})",
                        values(random, for_postgres)
                    );
                    live.insert(id, insert.clone());
                    layered.push(insert);
                }
            }
            layered.extend(step.map(|step| format!("{step} {table}")));
        }
        plain.extend(live.into_values().map(|insert| insert + ";\n"));
    }
    if random.u8(..3) == 0 {
        // Only a query that may read many rows is planned for several cores.
        layered
            .push("INSERT INTO t0 (id, n) SELECT i, 0 FROM generate_series(100, 20100) i".into());
        layered.push("DELETE FROM t0 WHERE id >= 100".into());
    }
    Scripts { layered, plain }
}

fn values(random: &mut Rng, with_odd_floats: bool) -> String {
    let value = |&(_, declared, kind): &(&str, &str, Kind)| {
        let is_null = !declared.ends_with("NOT NULL") && random.u8(..4) == 0;
        match random.u8(..8) {
            _ if is_null => "NULL".to_owned(),
            0 if with_odd_floats && declared.starts_with("DOUBLE") => "'NaN'".to_owned(),
            1 if with_odd_floats && declared.starts_with("DOUBLE") => "'-0'".to_owned(),
            _ => literal(random, kind),
        }
    };
    let given = COLUMNS[1..].iter().filter(|(_, declared, _)| !declared.contains("GENERATED"));
    given.map(value).collect::<Vec<_>>().join(", ")
}
