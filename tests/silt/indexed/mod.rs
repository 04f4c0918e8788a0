//! Generated statements over indexed tables must have one outcome, however they are run.
//!
//! A seed gives a script: tables, rows in all layers, and then runs of a few templates with fresh
//! constants, among transactions, flushes and changes of the schema. A database with default
//! settings runs each template as text or as a statement that it prepared once, so its cached plans
//! meet other constants, other types, nulls and other definitions. The reference runs only text.
//!
//! `SILT_STATEMENTS` makes the run longer, and `SILT_SEED` is the first script's seed. With
//! `SILT_SCRIPTS` set to a folder, each script that fails is written there as SQL.

mod conditions;
mod queries;
mod runners;
mod schema;
mod script;
mod template;
mod values;
mod writes;

use self::runners::Outcome;
use self::script::{RUNS_PER_SCRIPT, Step};
use self::template::Effect;
use crate::library::{required, setting};

#[test]
fn statements_agree_without_the_short_path() {
    compare_with("short_path=false", runners::without_short_path);
}

#[test]
#[ignore = "needs psql, and SILT_POSTGRES set to a connection string"]
fn statements_agree_with_postgres() {
    let server = required("SILT_POSTGRES");
    compare_with("PostgreSQL", |steps| runners::postgres(&server, steps));
}

fn compare_with(name: &str, reference: impl Fn(&[Step]) -> Vec<Outcome>) {
    let (first, total) = (setting("SILT_SEED", 1), setting("SILT_STATEMENTS", RUNS_PER_SCRIPT));
    let mut tally = Tally::default();
    for seed in first..first + total.div_ceil(RUNS_PER_SCRIPT) {
        let steps = script::generate(seed);
        let (found, expected) = (runners::with_defaults(&steps), reference(&steps));
        let before = tally.differences;
        for (number, step) in steps.iter().enumerate() {
            let (found, expected) = (&found[number], &expected[number]);
            if found.agrees_with(expected, step.effect) {
                tally.count(step, found);
                continue;
            }
            tally.differences += 1;
            eprintln!("seed {seed}, step {number}: {}", step.silt);
            if let Some(call) = &step.prepared {
                eprintln!("  prepared as {}\n  with {:?}", call.sql, call.parameters);
            }
            eprintln!("  Silt: {}", found.beside(expected));
            eprintln!("  {name}: {}", expected.beside(found));
            if step.effect == Effect::Writes {
                // The tables may differ now, and so would every later answer.
                break;
            }
        }
        if tally.differences > before {
            keep_script(seed, &steps);
        }
    }
    eprintln!("{tally:?}");
    assert_eq!(tally.differences, 0, "run one script with SILT_SEED=n SILT_STATEMENTS=1");
    assert!(tally.failures * 4 <= tally.runs, "too many statements fail: {tally:?}");
    assert!(tally.with_rows * 3 >= tally.runs, "too few statements meet a row: {tally:?}");
}

fn keep_script(seed: u64, steps: &[Step]) {
    if let Ok(folder) = std::env::var("SILT_SCRIPTS") {
        let lines: Vec<_> = steps.iter().map(|step| format!("{};\n", step.silt)).collect();
        std::fs::write(format!("{folder}/{seed}.sql"), lines.concat()).unwrap();
    }
}

/// What the runs of templates came to. Agreeing on nothing but errors would prove little.
#[derive(Debug, Default)]
struct Tally {
    runs: u64,
    with_rows: u64,
    failures: u64,
    differences: u64,
}

impl Tally {
    fn count(&mut self, step: &Step, outcome: &Outcome) {
        if !step.is_from_template {
            return;
        }
        self.runs += 1;
        match outcome {
            Outcome::Done { rows, changed } => {
                self.with_rows += u64::from(!rows.is_empty() || *changed > 0);
            }
            Outcome::Failed { .. } => self.failures += 1,
        }
    }
}
