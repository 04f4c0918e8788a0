//! The shapes of statement that applications and their ORMs send, prepared and as text.
//!
//! `SILT_BENCH_SHAPE` names the shapes to run, with commas between. Commits are buffered, since a
//! sync would hide what a statement costs.

mod queue;
mod rates;
mod shop;
mod statements;

use std::path::Path;
use std::time::Duration;

use self::shop::Shop;
use self::statements::{SHAPES, Shape};
use super::Scale;
use super::engines::{Durability, Silt, Sqlite};
use super::measure::{Budget, Form, Pair, Times};
use crate::Result;
use crate::report::{Spread, medians};

const TIME_FOR_A_ROUND: Duration = Duration::from_millis(120);

pub fn beside_sqlite(folder: &Path) -> Result<()> {
    let (scale, chosen) = (Scale::from_environment()?, chosen_names()?);
    let shapes: Vec<_> = SHAPES.iter().filter(|shape| chosen.contains(&shape.name)).collect();
    let mut failures = Vec::new();
    if !shapes.is_empty() {
        let pair = open(&folder.join("shop"))?;
        failures = run_shapes(&pair, Shop::load(&pair, scale)?, &shapes);
    }
    if chosen.contains(&queue::NAME) {
        queue::before_and_after(&open(&folder.join("queue"))?, scale)?;
    }
    if chosen.contains(&rates::NAME) {
        rates::latest_before_each_sale(&open(&folder.join("rates"))?, scale)?;
    }
    if failures.is_empty() { Ok(()) } else { Err(format!("these failed: {failures:?}").into()) }
}

fn chosen_names() -> Result<Vec<&'static str>> {
    let all: Vec<_> =
        SHAPES.iter().map(|shape| shape.name).chain([queue::NAME, rates::NAME]).collect();
    let Ok(names) = std::env::var("SILT_BENCH_SHAPE") else { return Ok(all) };
    let find = |name: &str| {
        let known = all.iter().copied().find(|known| *known == name);
        known.ok_or_else(|| format!("no shape is called {name}; try {all:?}").into())
    };
    names.split(',').map(find).collect()
}

fn open(folder: &Path) -> Result<Pair> {
    std::fs::create_dir(folder)?;
    Ok(Pair {
        silt: Silt::open(folder, Durability::Buffered)?,
        sqlite: Sqlite::open(folder, Durability::Buffered)?,
    })
}

/// Prints a line for each shape, and gives the names of those that failed.
fn run_shapes(pair: &Pair, mut shop: Shop, shapes: &[&Shape]) -> Vec<&'static str> {
    let columns =
        |form: &str| format!("{:>15} {:>9} {:>26}", format!("{form}: Silt"), "SQLite", "ratio");
    println!("  {:22} {} {}", "µs", columns("prepared"), columns("text"));
    let (mut prepared, mut text, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for shape in shapes {
        // Writes change at most a small share of a table.
        let calls = if shape.sql.starts_with("SELECT") { 10_000 } else { shop.orders / 500 };
        let budget = Budget { time: TIME_FOR_A_ROUND, calls: calls as usize };
        let sql = shape.expanded();
        let mut measure =
            |form| pair.measure(&sql, form, budget, &mut || (shape.parameters)(&mut shop));
        match measure(Form::Prepared).and_then(|first| Ok((first, measure(Form::Text)?))) {
            Ok((first, second)) => {
                println!("  {:22} {} {}", shape.name, figures(&first), figures(&second));
                prepared.push((first, shape.name));
                text.push((second, shape.name));
            }
            Err(error) => {
                println!("  {:22} FAILED: {error}", shape.name);
                failures.push(shape.name);
            }
        }
    }
    summarize("prepared", prepared);
    summarize("as text", text);
    failures
}

fn figures(rounds: &[Times]) -> String {
    let [ours, theirs] = medians(rounds).map(|time| time.as_secs_f64() * 1e6);
    format!("{ours:15.1} {theirs:9.1} {:>26}", Spread::of_ratios(rounds))
}

fn summarize(form: &str, timed: Vec<(Vec<Times>, &str)>) {
    let ratios = timed.iter().map(|(rounds, name)| (Spread::of_ratios(rounds), *name));
    let Some((worst, name)) = ratios.max_by(|a, b| a.0.median.total_cmp(&b.0.median)) else {
        return;
    };
    let all: Vec<_> = timed.into_iter().map(|(rounds, _)| rounds).collect();
    let (count, mean) = (all.len(), Spread::of_means(&all));
    println!("  {count} shapes, {form}: geometric mean x {mean}, worst x {worst}, {name}");
}
