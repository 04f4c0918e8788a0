//! What must hold for every function. Their answers are tested in `slt/`.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable, ScalarUDF, lit};

use super::arithmetic::{self, Operator};
use super::registry::REGISTRY;
use super::{library, operand};
use crate::value::{Type, samples};

/// The awkward constants of each type.
fn constants() -> Vec<(Type, Vec<Expr>)> {
    let literals = |(ty, values): (Type, Vec<_>)| {
        let metadata = Some(operand::field_of("", &ty).metadata().into());
        let literal = |value| Expr::Literal(operand::scalar(value, &ty).unwrap(), metadata.clone());
        let literals = values.iter().map(literal).collect();
        (ty, literals)
    };
    samples::extremes().into_iter().map(literals).collect()
}

/// Calls `function` with seeded picks of constants, and returns the calls that panicked.
fn panics_of(function: &ScalarUDF, pool: &[Expr]) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut panics = Vec::new();
    for count in 1..=4 {
        let mut args = vec![lit(datafusion::common::ScalarValue::Null); count];
        let fits =
            |args: &[Expr]| function.call(args.to_vec()).get_type(&DFSchema::empty()).is_ok();
        if !fits(&args) {
            continue;
        }
        // A walk that changes one argument at a time stays among the calls that have a type.
        for _ in 0..150 * count {
            let mut next = args.clone();
            next[random.usize(..count)] = pool[random.usize(..pool.len())].clone();
            if fits(&next) {
                args = next;
                if catch_unwind(AssertUnwindSafe(|| operand::call(function, args.clone()))).is_err()
                {
                    panics.push(function.call(args.clone()).to_string());
                }
            }
        }
    }
    panics
}

#[test]
fn no_function_panics_on_extreme_arguments() {
    let mut pool: Vec<_> = constants().into_iter().flat_map(|(_, literals)| literals).collect();
    pool.extend(vec![lit(datafusion::common::ScalarValue::Null); 5]);
    let panics: Vec<_> = library::FUNCTIONS.iter().flat_map(|f| panics_of(f, &pool)).collect();
    assert_eq!(panics, Vec::<String>::new());
}

/// Doubles are too coarse to check digits, but they show a wrapped or misplaced result.
#[test]
fn exact_arithmetic_is_near_that_of_doubles_or_an_error() {
    let mut numbers = constants();
    numbers.retain(|(ty, _)| ty.is_number() && !ty.is_float());
    let each = || numbers.iter().flat_map(|(ty, all)| all.iter().map(move |number| (ty, number)));
    let double = |expr: &Expr| {
        Some(operand::value_of(expr.as_literal()?).unwrap().to_string().parse::<f64>().unwrap())
    };
    let mut answers = 0;
    for ((left_type, left), (right_type, right)) in each().flat_map(|a| each().map(move |b| (a, b)))
    {
        let (a, b) = (double(left).unwrap(), double(right).unwrap());
        let cases = [
            (Operator::Add, a + b),
            (Operator::Subtract, a - b),
            (Operator::Multiply, a * b),
            (Operator::Divide, a / b),
        ];
        for (operator, expected) in cases {
            let ty = operator.result(left_type, right_type);
            if let Some(found) =
                double(&arithmetic::plan(left.clone(), operator, right.clone(), &ty))
            {
                let last_place = if ty.is_integer() { 1.0 } else { 1e-16 };
                let slack = last_place + 1e-15 * a.abs().max(b.abs()).max(expected.abs());
                assert!((found - expected).abs() <= slack, "{left} {operator} {right} = {found}");
                answers += 1;
            }
        }
    }
    assert!(answers > 500, "only {answers} operations gave an answer");
}

/// Stored views, defaults and checks may call any function, so one that DataFusion drops must be
/// written here, and one that it adds must be kept for good or left out.
#[test]
fn no_function_comes_or_goes_unnoticed() {
    let offered: BTreeSet<_> = REGISTRY.offered_names().collect();
    let listed = include_str!("../../tests/fixtures/functions.txt").split_whitespace();
    let promised = listed.chain(["date_diff", "jsonb_insert", "time_bucket"]).collect();
    let changed: Vec<_> = offered.symmetric_difference(&promised).collect();
    assert!(changed.is_empty(), "{changed:?}");
}

#[test]
fn each_function_of_our_own_is_offered_or_a_helper() {
    let names = library::FUNCTIONS.iter().flat_map(|function| {
        function.aliases().iter().map(String::as_str).chain([function.name()])
    });
    let unlisted: Vec<_> = names.filter(|name| !REGISTRY.scalar.contains_key(*name)).collect();
    assert_eq!(unlisted, Vec::<&str>::new());
}

#[test]
fn the_manual_lists_each_function() {
    let manual = concat!(
        include_str!("../../docs/functions.md"),
        include_str!("../../docs/function-reference.md")
    );
    let code = manual.split('`').skip(1).step_by(2);
    let words: BTreeSet<_> =
        code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    // A function for `JSON` is listed once, with its name for `JSONB` left to a remark.
    let is_listed =
        |name: &&str| words.contains(name) || words.contains(&*name.replace("jsonb", "json"));
    let missing: Vec<_> = REGISTRY.offered_names().filter(|name| !is_listed(name)).collect();
    assert_eq!(missing, Vec::<&str>::new());
}

/// A worker registers functions in any order, so an alias could take the place of another's name.
#[test]
fn no_two_functions_share_a_name() {
    for function in REGISTRY.scalar.values() {
        for alias in function.aliases() {
            assert!(REGISTRY.scalar.get(alias).is_none_or(|found| found == function), "{alias}");
        }
    }
}
