//! The 22 queries with the specification's validation parameters, and comparing their answers.

use tpchgen::q_and_a::{answers_sf1, queries};

use crate::Result;

/// For each query, its parameters and how many rows it asks for.
const PARAMETERS: [(&str, Option<u32>); 22] = [
    ("90", None),
    ("15,BRASS,EUROPE", Some(100)),
    ("BUILDING,1995-03-15", Some(10)),
    ("1993-07-01", None),
    ("ASIA,1994-01-01", None),
    ("1994-01-01,0.06,24", None),
    ("FRANCE,GERMANY", None),
    ("BRAZIL,AMERICA,ECONOMY ANODIZED STEEL", None),
    ("green", None),
    ("1993-10-01", Some(20)),
    ("GERMANY,0.0001", None),
    ("MAIL,SHIP,1994-01-01", None),
    ("special,requests", None),
    ("1995-09-01", None),
    ("1996-01-01", None),
    ("Brand#45,MEDIUM POLISHED,49,14,23,45,19,3,36,9", None),
    ("Brand#23,MED BOX", None),
    ("300", Some(100)),
    ("Brand#12,Brand#23,Brand#34,1,10,20", None),
    ("forest,1994-01-01,CANADA", None),
    ("SAUDI ARABIA", Some(100)),
    ("13,31,23,29,30,18,17", None),
];
const END: &str = "=end=";

/// For each query its rows, and for each row its cells.
pub type Answers = Vec<Vec<Vec<String>>>;

/// All queries, with a line after each that [`answers`] looks for.
pub fn script() -> Result<String> {
    script_of("")
}

/// The same, with `prefix` before each query.
pub fn script_of(prefix: &str) -> Result<String> {
    let mut script = String::new();
    for (number, (values, limit)) in (1..).zip(PARAMETERS) {
        let text = queries::query(number).ok_or("a query is missing")?;
        let mut text = text.replace(":s", "").replace("day (3)", "day");
        for (i, value) in values.split(',').collect::<Vec<_>>().iter().enumerate().rev() {
            text = text.replace(&format!(":{}", i + 1), value);
        }
        let limit = limit.map_or(String::new(), |rows| format!(" limit {rows}"));
        // Q15 has a statement before its query, and one after.
        for statement in text.split(';').map(str::trim).filter(|text| !text.is_empty()) {
            let prefix = if statement.starts_with("select") { prefix } else { "" };
            script += &format!("{prefix}{statement}{limit};\n");
        }
        script += &format!(".print {END}\n");
    }
    Ok(script)
}

fn cells(lines: std::str::Lines<'_>, separator: char) -> Vec<Vec<String>> {
    let row = |line: &str| line.split(separator).map(|cell| cell.trim().to_owned()).collect();
    lines.filter(|line| !line.trim().is_empty()).map(row).collect()
}

pub fn answers(output: &str) -> Answers {
    output.trim_end().split_terminator(END).map(|rows| cells(rows.lines(), '\t')).collect()
}

/// The published answers are rounded to cents.
pub fn compare_with_published(mut ours: Answers) -> Result<()> {
    let first_pass = ours[..PARAMETERS.len()].to_vec();
    ours.chunks(PARAMETERS.len())
        .try_for_each(|pass| compare(&pass.to_vec(), &first_pass, |_| 1e-6))?;
    ours = first_pass;
    // In the generator's copy, the keys of Q11 have lost their last two digits.
    for row in &mut ours[10] {
        row[0] = row[0][..row[0].len().saturating_sub(2)].to_owned();
    }
    let texts = (1..=22).filter_map(answers_sf1::answer);
    let published = texts.map(|text| cells(text.lines(), '|').split_off(1)).collect();
    // It has 348406.02 for Q17, whose exact answer is 348406.054.
    compare(&ours, &published, |number| if number == 17 { 0.04 } else { 0.0051 })
}

/// Numbers may differ by the query's `tolerance`. Rows must be in the same order.
pub fn compare(ours: &Answers, theirs: &Answers, tolerance: fn(u32) -> f64) -> Result<()> {
    crate::report::agree("the number of answers", ours.len(), theirs.len())?;
    let same = |number, a: &String, b: &String| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(a), Ok(b)) => (a - b).abs() <= tolerance(number),
        _ => a == b,
    };
    for (number, (ours, theirs)) in (1..=22).cycle().zip(ours.iter().zip(theirs)) {
        crate::report::agree(&format!("the rows of Q{number}"), ours.len(), theirs.len())?;
        for (ours, theirs) in ours.iter().zip(theirs) {
            if ours.len() != theirs.len()
                || !ours.iter().zip(theirs).all(|(a, b)| same(number, a, b))
            {
                return Err(format!("Q{number}: {ours:?} is not {theirs:?}").into());
            }
        }
    }
    Ok(())
}
