//! A view from SQLite gives SQLite's rows, or is refused by name.
//!
//! `SILT_SEED` and `SILT_QUERIES` choose other and more generated views.

use rusqlite::types::Value as Lite;
use serde_json::Value as Json;

use super::generator::{Generator, TABLE};
use crate::library::setting;
use crate::program::Desk;

/// A column that mixes numbers and text is text here, and a column of times has its own type.
fn is_same(ours: &Json, theirs: &Lite, as_time: &dyn Fn(&Lite) -> Option<String>) -> bool {
    let is_near = |theirs: f64| {
        let ours = ours.as_f64().or(ours.as_bool().map(f64::from));
        ours.is_some_and(|ours| (ours - theirs).abs() <= theirs.abs() * 1e-12)
    };
    match (ours, theirs) {
        (Json::Null, _) | (_, Lite::Null) => ours.is_null() && *theirs == Lite::Null,
        (Json::String(ours), Lite::Text(theirs)) if ours == theirs => true,
        (Json::String(ours), Lite::Integer(theirs)) if *ours == theirs.to_string() => true,
        (Json::String(ours), Lite::Real(theirs)) => ours.parse() == Ok(*theirs),
        (Json::String(ours), Lite::Blob(theirs)) => *ours == format!("\\x{}", hex::encode(theirs)),
        (Json::String(ours), _) => as_time(theirs).is_some_and(|theirs| *ours == theirs),
        (_, Lite::Integer(theirs)) => is_near(*theirs as f64),
        (_, Lite::Real(theirs)) => is_near(*theirs),
        _ => false,
    }
}

fn rows_of(sqlite: &rusqlite::Connection, sql: &str) -> rusqlite::Result<Vec<Lite>> {
    let mut statement = sqlite.prepare(sql)?;
    let width = statement.column_count();
    let rows = statement.query_map([], |row| (0..width).map(|at| row.get(at)).collect())?;
    Ok(rows.collect::<rusqlite::Result<Vec<Vec<Lite>>>>()?.concat())
}

/// The rows of each view in `output`, where a row with the column `next view` comes before them.
fn results(output: &str) -> Vec<Vec<Vec<Json>>> {
    let mut results: Vec<Vec<Vec<Json>>> = Vec::new();
    for line in output.lines() {
        let row: serde_json::Map<String, Json> = serde_json::from_str(line).unwrap();
        match row.contains_key("next view") {
            true => results.push(Vec::new()),
            false => results.last_mut().unwrap().push(row.into_values().collect()),
        }
    }
    results
}

/// Makes a view of each query that SQLite can run, and fails if one gives other rows here. Gives
/// the share that was refused, and why.
fn compare(queries: impl IntoIterator<Item = String>) -> (f64, String) {
    let sqlite = rusqlite::Connection::open_in_memory().unwrap();
    sqlite.execute_batch(TABLE).unwrap();
    let run = |sql: String| Some((rows_of(&sqlite, &sql).ok()?, sql));
    let cases: Vec<_> = queries.into_iter().filter_map(run).collect();
    let mut dump = format!("PRAGMA foreign_keys=OFF; BEGIN TRANSACTION;{TABLE}");
    for (at, (_, sql)) in cases.iter().enumerate() {
        let names = &["a", "b", "c", "d"][..sqlite.prepare(sql).unwrap().column_count()];
        dump += &format!("CREATE VIEW v{at} ({}) AS {sql};\n", names.join(", "));
    }
    let desk = Desk::new();
    let refusals = desk.run(&["db"], dump + "COMMIT;").err;
    let views = desk.csv("db", ".tables");
    let is_made = |at: &usize| views.lines().any(|name| name == format!("v{at}"));
    let made: Vec<_> = (0..cases.len()).filter(is_made).collect();
    let reads: String =
        made.iter().map(|at| format!("SELECT 1 AS \"next view\"; TABLE v{at};\n")).collect();
    let read = desk.run(&["db", "--format", "jsonl"], reads);
    let as_time = |value: &Lite| {
        let sql = "SELECT rtrim(rtrim(strftime('%F %H:%M:%f', coalesce(datetime(?1, 'subsec'),
            datetime(?1 / 1000.0, 'unixepoch', 'subsec'))), '0'), '.')";
        sqlite.query_one(sql, [value], |row| row.get(0)).ok()
    };
    let mut wrong = String::new();
    for (&at, ours) in made.iter().zip(results(&read.out)) {
        let (ours, (theirs, sql)) = (ours.concat(), &cases[at]);
        if ours.len() != theirs.len()
            || !ours.iter().zip(theirs).all(|(a, b)| is_same(a, b, &as_time))
        {
            wrong += &format!("v{at}: {sql}\n  ours   {}\n  theirs {theirs:?}\n", Json::from(ours));
        }
    }
    assert!(wrong.is_empty() && read.status == 0, "{wrong}{}", read.err);
    (1.0 - made.len() as f64 / cases.len() as f64, refusals)
}

#[test]
fn generated_views_give_sqlites_rows_or_are_refused() {
    let mut generator = Generator(fastrand::Rng::with_seed(setting("SILT_SEED", 1)));
    let (refused, why) = compare((0..setting("SILT_QUERIES", 400)).map(|_| generator.query()));
    println!("{refused:.3} were refused: {why}");
    // Such an error would be about SQL that the translator wrote.
    assert!(refused < 0.1 && !why.contains("syntax error") && !why.contains("not found"));
}

#[test]
fn common_views_are_not_refused() {
    let queries = [
        "SELECT substr(s, -4), i / 2, n / 2, m / 2 FROM t ORDER BY id",
        "SELECT id FROM t WHERE at BETWEEN datetime('2000-01-01') AND '2024-02' ORDER BY id",
        "SELECT id FROM t WHERE iso > date('2023-03-05') AND b = 1 ORDER BY at DESC",
        "SELECT strftime('%Y', day) AS y, sum(n * i) / 8 FROM t GROUP BY y ORDER BY y",
        "SELECT datetime(ms / 1000, 'unixepoch'), ms > 1700000000000 FROM t ORDER BY id",
        "SELECT julianday(at) - julianday(day), date('now', 'localtime') > '2020' FROM t ORDER BY id",
        "SELECT id, doc ->> '$.a' FROM t WHERE json_extract(doc, '$.a') > 2 ORDER BY 2",
        "SELECT printf('$%,.2f', n), ifnull(i, 'none'), s + ' ' + s FROM t ORDER BY id",
        "SELECT length(lower(hex(randomblob(16)))), abs(random()) % 1",
        "WITH days(d) AS (SELECT min(day) FROM t UNION ALL SELECT date(d, '+9 years') FROM days
           WHERE d < '2020') SELECT * FROM days ORDER BY d",
        "SELECT t.id, o.id FROM t, t AS o LEFT JOIN t AS p ON p.id = t.i WHERE o.id = p.id ORDER BY 1",
        "SELECT * FROM (VALUES (1, 'a'), (2.5, NULL)) ORDER BY column1",
    ];
    let (refused, why) = compare(queries.map(String::from));
    assert_eq!(refused, 0.0, "{why}");
}
