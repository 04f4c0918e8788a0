//! Mathematical functions. Outside its domain a function gives an error, where DataFusion's gives
//! NaN or an infinity. Rounding keeps a decimal exact.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::{cmp::lt, zip::zip};
use arrow::datatypes::Float64Type;

use super::{SAME, first_type};
use crate::error::{Error, Result};
use crate::functions::arithmetic;
use crate::functions::batch::Batch;
use crate::functions::overload::{Argument, Overload, Param, Returns, row};
use crate::functions::scalar::Function;
use crate::value::cast::parse_text;
use crate::value::decimal::{MAX_PRECISION, divide_rounding, power_of_ten};
use crate::value::{Decimal, Type, Value, text};

/// A function from a double to a double.
macro_rules! double {
    ($name:literal, $function:expr) => {
        Overload::batch(&[Param::Double], Type::Double, |batch| {
            map_doubles(batch, $name, $function)
        })
    };
}

/// A whole function whose only form is from a double to a double.
macro_rules! plain {
    ($($name:literal => $function:expr),* $(,)?) => {
        [$(Function::new($name, [double!($name, $function)])),*]
    };
}

pub(super) fn functions() -> Vec<Function> {
    let plain = plain! {
        "sqrt" => f64::sqrt, "cbrt" => f64::cbrt, "exp" => f64::exp, "ln" => f64::ln,
        "log10" => f64::log10, "log2" => f64::log2,
        "sin" => f64::sin, "cos" => f64::cos, "tan" => f64::tan,
        "asin" => f64::asin, "acos" => f64::acos, "atan" => f64::atan,
        "acosh" => f64::acosh, "atanh" => f64::atanh,
    };
    let log_base = row!([Double(base), Double(x)], Type::Double, log(*base, *x));
    let power = row!([Double(base), Double(exponent)], Type::Double, power(*base, *exponent));
    let bucket = row!(
        [Double(x), Double(low), Double(high), Integer(buckets)],
        Type::Integer,
        width_bucket(*x, *low, *high, *buckets)
    );
    let others = [
        Function::new("log", [double!("log", f64::log10), log_base]),
        Function::new("power", [power]).alias("pow"),
        Function::new("width_bucket", [bucket]),
    ];
    plain.into_iter().chain(others).chain(rounding()).chain(exact()).collect()
}

fn rounding() -> [Function; 5] {
    const WHOLE: Returns = Returns::Derived(|args| Ok(rounded_type(args, Some(0))));
    const PLACES: Returns = Returns::Derived(|args| {
        let places = args[1].constant.as_ref().and_then(|places| places.to_string().parse().ok());
        Ok(rounded_type(args, places))
    });
    let round = [
        double!("round", f64::round_ties_even),
        row!([Decimal(x)], WHOLE, to_places(*x, 0, divide_rounding)),
        row!([Decimal(x), Integer(places)], PLACES, to_places(*x, *places, divide_rounding)),
        row!(
            [Double(x), Integer(places)],
            Type::Double,
            double_to_places(*x, *places, divide_rounding)
        ),
        row!(
            [Integer(x), Integer(places)],
            PLACES,
            to_places((*x).into(), *places, divide_rounding)
        ),
    ];
    let trunc = [
        double!("trunc", f64::trunc),
        row!([Decimal(x)], WHOLE, to_places(*x, 0, i128::wrapping_div)),
        row!([Decimal(x), Integer(places)], PLACES, to_places(*x, *places, i128::wrapping_div)),
        row!(
            [Double(x), Integer(places)],
            Type::Double,
            double_to_places(*x, *places, i128::wrapping_div)
        ),
        row!(
            [Integer(x), Integer(places)],
            PLACES,
            to_places((*x).into(), *places, i128::wrapping_div)
        ),
    ];
    let floor = row!([Decimal(x)], WHOLE, to_places(*x, 0, i128::div_euclid));
    let ceil =
        row!([Decimal(x)], WHOLE, to_places(*x, 0, |digits, unit| -(-digits).div_euclid(unit)));
    let sign = row!([Decimal(x)], WHOLE, Ok(Value::Integer(x.digits.signum() as i64)));
    [
        Function::new("round", round),
        Function::new("trunc", trunc),
        Function::new("floor", [double!("floor", f64::floor), floor]),
        Function::new("ceil", [double!("ceil", f64::ceil), ceil]).alias("ceiling"),
        Function::new(
            "sign",
            [double!("sign", |x| f64::from(i8::from(x > 0.0) - i8::from(x < 0.0))), sign],
        ),
    ]
}

/// Functions that keep the type of an integer or a decimal.
fn exact() -> [Function; 9] {
    const WIDER: Returns = Returns::Derived(|args| {
        let [a, b] = [&args[..1], &args[1..]].map(first_type);
        Ok(arithmetic::Operator::Add.result(&a, &b))
    });
    let negate = |params| Overload::batch(params, SAME, negate);
    let negations =
        [&[Param::Integer][..], &[Param::Decimal], &[Param::Double], &[Param::Interval]];
    let numbers = [&[Param::Integer][..], &[Param::Decimal], &[Param::Double]];
    let whole = Type::Decimal { precision: MAX_PRECISION, scale: 0 };
    let shift_left = Overload::batch(&[Param::Integer, Param::Integer], SAME, |batch| {
        shift(batch, |bits, by, spare| bits << by << spare >> spare)
    });
    let shift_right = Overload::batch(&[Param::Integer, Param::Integer], SAME, |batch| {
        shift(batch, |bits, by, _| bits >> by)
    });
    [
        Function::new(
            "gcd",
            [row!([Integer(a), Integer(b)], WIDER, Ok(whole_number(gcd(*a, *b))))],
        ),
        Function::new(
            "lcm",
            [row!([Integer(a), Integer(b)], WIDER, {
                Ok(whole_number((i128::from(*a) * i128::from(*b)).abs() / gcd(*a, *b).max(1)))
            })],
        ),
        Function::new("factorial", [row!([Integer(n)], whole.clone(), factorial(*n))]),
        Function::new("negate", negations.map(negate)),
        Function::new("abs", numbers.map(|params| Overload::batch(params, SAME, abs))),
        Function::new("bit_not", [row!([Integer(bits)], SAME, Ok(Value::Integer(!bits)))]),
        Function::new("<<", [shift_left]),
        Function::new(">>", [shift_right]),
        Function::new("div", [row!([Decimal(a), Decimal(b)], whole, whole_quotient(*a, *b))]),
    ]
}

fn whole_number(digits: i128) -> Value {
    Value::Decimal(Decimal { digits, scale: 0 })
}

fn gcd(a: i64, b: i64) -> i128 {
    if b == 0 { i128::from(a).abs() } else { gcd(b, a.wrapping_rem(b)) }
}

fn factorial(n: i64) -> Result<Value> {
    let product = (1..=i128::from(n)).try_fold(1, i128::checked_mul).filter(|_| n >= 0);
    product
        .map(whole_number)
        .ok_or_else(|| Error::out_of_range(format!("factorial({n}) is out of range")))
}

fn negate(batch: &Batch) -> Result<ArrayRef> {
    arithmetic::negate(&batch.operands[0].clone().cast(&batch.result)?)
}

fn abs(batch: &Batch) -> Result<ArrayRef> {
    let number = batch.operands[0].clone().cast(&batch.result)?;
    let negated = arithmetic::negate(&number)
        .map_err(|_| Error::out_of_range(format!("abs is out of range for type {}", number.ty)))?;
    Ok(zip(&lt(&number.array, &negated)?, &negated, &number.array)?)
}

/// `apply` gets the bits, the distance, and how many of the 64 bits the type does not use.
fn shift(batch: &Batch, apply: fn(i64, i64, i64) -> i64) -> Result<ArrayRef> {
    let width = 8 * batch.result.to_arrow().primitive_width().unwrap_or(8) as i64;
    batch.map_rows(|args| match args {
        [Value::Integer(bits), Value::Integer(by)] => {
            Ok(Value::Integer(apply(*bits, by.rem_euclid(width.max(32)), 64 - width)))
        }
        _ => Ok(Value::Null),
    })
}

fn map_doubles(batch: &Batch, name: &str, function: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    let results =
        batch.array(0)?.as_primitive::<Float64Type>().try_unary::<_, Float64Type, _>(|x| {
            match function(x) {
                y if y.is_finite() || y.is_infinite() && x.is_infinite() => Ok(y),
                _ if x.is_nan() => Ok(f64::NAN),
                _ => Err(Error::out_of_range(format!(
                    "{name}({}) is out of range",
                    Value::Double(x)
                ))),
            }
        });
    Ok(Arc::new(results?))
}

fn log(base: f64, x: f64) -> Result<Value> {
    if base <= 0.0 || x <= 0.0 || base == 1.0 {
        return Err(Error::out_of_range(format!("log({base}, {x}) is out of range")));
    }
    // The quotient of two rounded logarithms can miss a whole result: 2.9999999999999996.
    let log = x.ln() / base.ln();
    Ok(Value::Double(if base.powf(log.round()) == x { log.round() } else { log }))
}

fn power(base: f64, exponent: f64) -> Result<Value> {
    let result = base.powf(exponent);
    let is_lost = !result.is_finite() || result == 0.0 && base != 0.0;
    if is_lost && base.is_finite() && exponent.is_finite() {
        let [base, exponent] = [base, exponent].map(Value::Double);
        return Err(Error::out_of_range(format!("{base} ^ {exponent} is out of range")));
    }
    Ok(Value::Double(result))
}

fn width_bucket(x: f64, low: f64, high: f64, buckets: i64) -> Result<Value> {
    if buckets <= 0 || low == high || x.is_nan() || !(high - low).is_finite() {
        return Err(Error::invalid(
            "width_bucket needs a number, two different bounds and a count above 0",
        ));
    }
    let position = (buckets as f64 * (x - low) / (high - low)).floor();
    Ok(Value::Integer((position.clamp(-1.0, buckets as f64) as i64).saturating_add(1)))
}

/// The type of a decimal rounded to `places`. If those are not constant, its scale stays.
fn rounded_type(args: &[Argument], places: Option<i64>) -> Type {
    let ty = first_type(args);
    let (whole, scale) = match *ty.base() {
        _ if ty == Type::Numeric && places.is_none() => return ty,
        Type::Decimal { precision, scale } => (precision.saturating_sub(scale), scale),
        _ => (19, 0),
    };
    let most = MAX_PRECISION.saturating_sub(whole);
    let scale = places.map_or(scale, |places| places.clamp(0, most.into()) as u8);
    Type::Decimal { precision: (whole + 1 + scale).min(MAX_PRECISION), scale }
}

/// `x` with zeros after `places`. `divide` says how many of the last unit kept there are.
fn to_places(x: Decimal, places: i64, divide: fn(i128, i128) -> i128) -> Result<Value> {
    let dropped = i64::from(x.scale).saturating_sub(places).clamp(0, u8::MAX.into());
    let unit = power_of_ten(dropped as u8);
    let digits = divide(x.digits, unit).checked_mul(unit);
    let digits = digits.ok_or_else(|| Error::out_of_range(format!("rounding {x} overflows")))?;
    Ok(Value::Decimal(Decimal { digits, ..x }))
}

/// Rounds the digits that the double prints as, so that 1.005 goes up to 1.01.
fn double_to_places(x: f64, places: i64, divide: fn(i128, i128) -> i128) -> Result<Value> {
    let printed = format!("{x:e}");
    if let Ok(Value::Decimal(decimal)) = text::number(&printed) {
        return to_places(decimal, places, divide);
    }
    // It is beyond the range of a decimal, but its mantissa is not.
    if let Some((mantissa, exponent)) = printed.split_once('e')
        && let Ok(Value::Decimal(mantissa)) = text::number(&format!("{mantissa}e0"))
        && let Ok(shift) = exponent.parse()
        && let Value::Decimal(rounded) = to_places(mantissa, places.saturating_add(shift), divide)?
    {
        return parse_text(&format!("{rounded}e{exponent}"), &Type::Double);
    }
    Ok(Value::Double(x))
}

fn whole_quotient(a: Decimal, b: Decimal) -> Result<Value> {
    if b.digits == 0 {
        return Err(Error::division_by_zero());
    }
    let aligned = |x: Decimal| x.digits_as(MAX_PRECISION, a.scale.max(b.scale));
    let digits = aligned(a).zip(aligned(b)).map(|(a, b)| a / b);
    let digits =
        digits.ok_or_else(|| Error::out_of_range(format!("div({a}, {b}) is out of range")))?;
    Ok(Value::Decimal(Decimal { digits, scale: 0 }))
}
