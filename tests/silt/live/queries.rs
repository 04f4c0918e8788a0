//! Random queries that a live view can keep. Each gives the columns `k`, `g` and `x`, as the tables do.

use fastrand::Rng;

pub const TABLES: [&str; 3] = ["a", "b", "c"];

pub fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// A query over the tables and `views`. `{}` stands before each view's number, for its prefix.
pub fn query(rng: &mut Rng, views: usize, depth: u32) -> String {
    let source = |rng: &mut Rng| match rng.u8(..6) {
        0 | 1 if depth > 0 => format!("({})", query(rng, views, depth - 1)),
        2 if views > 0 => format!("{{}}{}", rng.usize(..views)),
        _ => pick(rng, &TABLES).into(),
    };
    let (left, right) = (source(rng), source(rng));
    let (mut from, mut other) = (format!("{left} l"), "l");
    if rng.bool() {
        let equality = pick(
            rng,
            &[
                "l.k = r.k",
                "l.g = r.k",
                "l.g = r.g",
                "r.g = l.g AND r.k = l.k",
                "l.k % 3 = r.g",
                "l.g + 1 = r.k - 1",
            ],
        );
        let more = pick(rng, &["", "", " AND l.x < r.x", " AND r.x > 3", " AND l.g <> 1"]);
        let kind = pick(rng, &["JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN"]);
        (from, other) = (format!("{from} {kind} {right} r ON {equality}{more}"), "r");
        if rng.u8(..4) == 0 {
            let kind = pick(rng, &["JOIN", "LEFT JOIN"]);
            from += &format!(" {kind} {} t ON t.k = r.g", pick(rng, &TABLES));
        }
    }
    let filter = pick(
        rng,
        &["", "", "", " WHERE l.x > 2", " WHERE @.g IS NULL OR l.k % 2 = 0", " WHERE @.x <> l.g"],
    );
    let from = format!("{from}{filter}");
    let aggregate = |rng: &mut Rng| {
        let call = pick(
            rng,
            &[
                "count(*)",
                "count(@.x)",
                "sum(@.x)",
                "min(@.x)",
                "max(l.x - @.g)",
                "count(DISTINCT @.x)",
                "sum(DISTINCT l.g)",
                "avg(@.x) * 8",
                "sum(@.x * 0.25::DOUBLE) * 4",
                "count(*) FILTER (WHERE l.x > 4)",
                "max(@.x) FILTER (WHERE l.g = 1)",
                "length(max('n' || @.x * 9))",
            ],
        );
        format!("({call})::INTEGER")
    };
    let (first, second) = (aggregate(rng), aggregate(rng));
    let having = pick(rng, &["", "", " HAVING count(*) > 1", " HAVING min(l.x) < 5"]);
    let select = match rng.u8(..8) {
        0 => format!("SELECT l.k, @.g, coalesce(@.x, -1) + l.x AS x FROM {from}"),
        1 => format!("SELECT DISTINCT l.g AS k, @.g, l.x % 2 AS x FROM {from}"),
        2 => format!(
            "SELECT l.g AS k, 1 AS g, @.x FROM {from} UNION ALL SELECT k, g, x FROM {right} u"
        ),
        3 => format!("SELECT 1 AS k, {first} AS g, {second} AS x FROM {from}{having}"),
        4 => format!("SELECT l.k % 3 AS k, @.g, {first} AS x FROM {from} GROUP BY 1, 2{having}"),
        5 => format!("SELECT @.g AS k, l.g, {first} AS x FROM {from} GROUP BY ROLLUP (1, 2)"),
        _ => format!(
            "SELECT @.g AS k, {first} % 4 AS g, {second} AS x FROM {from} GROUP BY 1{having}"
        ),
    };
    select.replace('@', other)
}
