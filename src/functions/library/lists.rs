//! The list functions where DataFusion's differ from PostgreSQL's: in the text of elements, in the
//! length of an empty list, in what a null list joins to, and in how many elements are removed.

use arrow::array::ArrayRef;

use super::{check_items, count, text};
use crate::error::{Error, Result};
use crate::functions::arithmetic::Operator;
use crate::functions::batch::Batch;
use crate::functions::key::key;
use crate::functions::overload::{Argument, Overload, Param, Returns, row};
use crate::functions::scalar::Function;
use crate::interrupt::Pace;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Type, Value};

pub(super) fn functions() -> Vec<Function> {
    const LIST_OF_FIRST: Returns = Returns::Derived(|args| Ok(list_type(&args[..1])));
    const LIST: Returns = Returns::Derived(|args| Ok(list_type(args)));
    let lengths = [
        row!([List(items)], Type::Integer, length(items, 1)),
        row!([List(items), Integer(depth)], Type::Integer, length(items, *depth)),
    ];
    let lower = row!([List(items), Integer(depth)], Type::Integer, {
        Ok(if length(items, *depth)?.is_null() { Value::Null } else { Value::Integer(1) })
    });
    let cardinality = Overload::row(&[Param::Any], Type::Integer, |args| match &args[0] {
        Value::List(items) => count(leaves(items).len()),
        Value::Map(entries) => count(entries.len()),
        _ => Err(Error::invalid("cardinality takes a list or a map")),
    });
    let to_string = [
        row!([List(items), Text(separator)], Type::Text, join(items, separator, None)),
        Overload::row(&[Param::List, Param::Text, Param::Text], Type::Text, |args| match args {
            [Value::List(items), Value::Text(separator), Value::Text(null)] => {
                join(items, separator, Some(null))
            }
            [Value::List(items), Value::Text(separator), _] => join(items, separator, None),
            _ => Ok(Value::Null),
        })
        .taking_nulls(),
    ];
    let split = [&[Param::Text; 2][..], &[Param::Text; 3]]
        .map(|params| Overload::row(params, Type::list(Type::Text), split).taking_nulls());
    let joined = Overload::batch(&[Param::Any; 2], Returns::Derived(joined_type), concatenate);
    let test = |body: fn(&Batch) -> Result<ArrayRef>| {
        [Overload::batch(&[Param::Any; 2], Type::Boolean, body)]
    };
    let remove = Overload::batch(&[Param::List, Param::Any], LIST, replace);
    let replace = Overload::batch(&[Param::List, Param::Any, Param::Any], LIST, replace);
    let slice = [
        row!([List(items), Integer(first), Integer(last)], LIST_OF_FIRST, {
            slice(items, &[*first, *last, 1].map(Value::Integer))
        }),
        Overload::row(&[Param::List, Param::Integer], LIST_OF_FIRST, |args| match args {
            [Value::List(items), bounds @ ..] => slice(items, bounds),
            _ => Ok(Value::Null),
        })
        .variadic(),
    ];
    let dimensions = row!([List(items)], Type::Text, {
        let lengths = (1..).map_while(|depth| length(items, depth).ok().filter(|n| !n.is_null()));
        let bounds: String = lengths.map(|length| format!("[1:{length}]")).collect();
        Ok(if bounds.is_empty() { Value::Null } else { Value::Text(bounds) })
    });
    let positions = [&[Param::List, Param::Any][..], &[Param::List, Param::Any, Param::Integer]]
        .map(|params| Overload::batch(params, Type::Integer, position).taking_nulls());
    vec![
        Function::new("array_position", positions),
        Function::new("array_slice", slice),
        Function::new("array_dims", [dimensions]),
        Function::new("array_remove", [remove.taking_nulls()]),
        Function::new("array_replace", [replace.taking_nulls()]),
        Function::new("array_length", lengths).alias("array_upper"),
        Function::new("array_lower", [lower]),
        Function::new("cardinality", [cardinality]),
        Function::new("array_to_string", to_string),
        Function::new("string_to_array", split).alias("string_to_table"),
        Function::new("array_cat", [joined.taking_nulls()]).alias("array_concat"),
        Function::new("@>", test(|batch| compare(batch, Quantifier::All, Items::Leaves))),
        Function::new("&&", test(|batch| compare(batch, Quantifier::Any, Items::Leaves))),
        Function::new(
            "array_has_all",
            test(|batch| compare(batch, Quantifier::All, Items::Outermost)),
        )
        .alias("list_has_all"),
        Function::new(
            "array_has_any",
            test(|batch| compare(batch, Quantifier::Any, Items::Outermost)),
        )
        .alias("list_has_any")
        .alias("arrays_overlap"),
    ]
}

/// The length of the first list at a depth, which is null if it is empty.
pub(super) fn length(items: &[Value], depth: i64) -> Result<Value> {
    match (items.first(), depth) {
        (Some(_), 1) => count(items.len()),
        (Some(Value::List(inner)), 2..) => length(inner, depth - 1),
        _ => Ok(Value::Null),
    }
}

/// Cuts one dimension by each three `bounds`: the first position, the last, and the step. Bounds
/// beyond either end stop at the end. They do not count backwards.
fn slice(items: &[Value], bounds: &[Value]) -> Result<Value> {
    let [Value::Integer(first), Value::Integer(last), Value::Integer(step), deeper @ ..] = bounds
    else {
        return Err(Error::invalid("a slice takes a start, an end and a step for each dimension"));
    };
    if *step < 1 {
        return Err(Error::invalid("the step of a slice must be positive"));
    }
    let kept = items.iter().take(*last.max(&0) as usize).skip(*first.max(&1) as usize - 1);
    let kept = kept.step_by(*step as usize);
    if deeper.is_empty() {
        return Ok(Value::List(kept.cloned().collect()));
    }
    let cut = |item: &Value| match item {
        Value::List(inner) => slice(inner, deeper),
        _ => Ok(Value::Null),
    };
    let mut rows = kept.map(cut).collect::<Result<Vec<_>>>()?;
    // A slice that has no element, as of a dimension that the list lacks, is the empty list.
    if !rows.iter().any(|row| matches!(row, Value::List(inner) if !inner.is_empty())) {
        rows.clear();
    }
    Ok(Value::List(rows))
}

fn leaves(items: &[Value]) -> Vec<&Value> {
    let nested = items.iter().map(|item| match item {
        Value::List(inner) => leaves(inner),
        leaf => vec![leaf],
    });
    nested.flatten().collect()
}

fn join(items: &[Value], separator: &str, null: Option<&String>) -> Result<Value> {
    let spell = |item: &Value| if item.is_null() { null.cloned() } else { Some(item.to_string()) };
    text(leaves(items).into_iter().filter_map(spell).collect::<Vec<_>>().join(separator))
}

fn split(args: &[Value]) -> Result<Value> {
    let pieces: &mut dyn Iterator<Item = &str> = match args {
        [Value::Text(s), ..] if s.is_empty() => &mut std::iter::empty(),
        [Value::Text(s), Value::Text(separator), ..] if separator.is_empty() => {
            &mut std::iter::once(s.as_str())
        }
        [Value::Text(s), Value::Text(separator), ..] => &mut s.split(separator.as_str()),
        [Value::Text(s), ..] => &mut s.split_inclusive(|_| true),
        _ => return Ok(Value::Null),
    };
    let item = |(count, piece): (usize, &str)| {
        let piece = check_items(count).map(|()| Value::Text(piece.into()))?;
        Ok(if args.get(2) == Some(&piece) { Value::Null } else { piece })
    };
    pieces.enumerate().map(item).collect::<Result<_>>().map(Value::List)
}

fn depth(ty: &Type) -> usize {
    match ty {
        Type::List(element) => 1 + depth(&element.ty),
        Type::Vector(_) => 1,
        _ => 0,
    }
}

/// The type of list that holds the elements of both sides.
fn common_list(a: &Type, b: &Type) -> Type {
    let deepest = depth(a).max(depth(b));
    let [a, b] = [a, b].map(|ty| match ty {
        Type::List(element) if depth(ty) == deepest => element.ty.clone(),
        Type::Vector(_) if deepest == 1 => Type::Real,
        element => element.clone(),
    });
    Type::list(match (&a, &b) {
        _ if a != b && a.is_number() && b.is_number() => Operator::Add.result(&a, &b),
        // An empty `ARRAY[]` counts as a list of text.
        (Type::Text, _) => b,
        (Type::Date, Type::Timestamp | Type::TimestampTz)
        | (Type::Timestamp, Type::TimestampTz) => b,
        _ => a,
    })
}

/// The type of list that holds the first argument's elements and the other arguments.
fn list_type(args: &[Argument]) -> Type {
    let list = Param::List.target(args[0].ty.as_ref());
    let others = args[1..].iter().flat_map(|arg| &arg.ty);
    others.fold(common_list(&list, &list), |list, other| common_list(&list, other))
}

fn joined_type(args: &[Argument]) -> Result<Type> {
    let mut types = args.iter().filter_map(|arg| arg.ty.as_ref());
    match (types.next(), types.next()) {
        (Some(a), b) if depth(a) + b.map_or(0, depth) > 0 => Ok(common_list(a, b.unwrap_or(a))),
        _ => Err(Error::invalid("array_cat takes lists")),
    }
}

/// Joins two lists, or a list and an element. Text in braces is read as a list.
fn concatenate(batch: &Batch) -> Result<ArrayRef> {
    batch.map_rows(|args| {
        let mut joined: Option<Vec<Value>> = None;
        for (value, operand) in args.iter().zip(&batch.operands) {
            let is_list = depth(&operand.ty) == depth(&batch.result)
                || operand.constant
                    && operand.ty == Type::Text
                    && (value.is_null() || value.to_string().starts_with('{'));
            if !is_list {
                joined.get_or_insert_default().push(value.clone());
            } else if let Value::List(items) =
                cast_value(value.clone(), &batch.result, Cast::Explicit)?
            {
                joined.get_or_insert_default().extend(items);
            }
        }
        Ok(joined.map_or(Value::Null, Value::List))
    })
}

/// Replaces every element that is not distinct from a value, or removes it if there is no third
/// argument.
fn replace(batch: &Batch) -> Result<ArrayRef> {
    let element =
        |value: &Value| cast_value(value.clone(), &batch.result.children()[0].ty, Cast::Explicit);
    batch.map_rows(|args| {
        let Value::List(items) = &args[0] else { return Ok(Value::Null) };
        let (unwanted, mut kept) = (key(&element(&args[1])?)?, Vec::new());
        for item in items {
            kept.extend(
                if same(&key(&element(item)?)?, &unwanted) { args.get(2) } else { Some(item) }
                    .cloned(),
            );
        }
        Ok(Value::List(kept))
    })
}

/// Where a value first stands, from a given position on.
fn position(batch: &Batch) -> Result<ArrayRef> {
    let args: Vec<_> =
        batch.given.iter().map(|ty| Argument { ty: ty.clone(), constant: None }).collect();
    let list = list_type(&args[..2]);
    let keyed =
        |value: &Value| key(&cast_value(value.clone(), &list.children()[0].ty, Cast::Explicit)?);
    batch.map_rows(|args| {
        let (Value::List(items), Value::Integer(start)) =
            (&args[0], args.get(2).unwrap_or(&Value::Integer(1)))
        else {
            return Ok(Value::Null);
        };
        let wanted = keyed(&args[1])?;
        for (position, item) in (1..).zip(items) {
            if position >= *start && same(&keyed(item)?, &wanted) {
                return Ok(Value::Integer(position));
            }
        }
        Ok(Value::Null)
    })
}

/// Whether two keys of one type are equal. `==` alone would tell NaN from itself.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Real(a), Value::Real(b)) => a.to_bits() == b.to_bits(),
        (Value::Double(a), Value::Double(b)) => a.to_bits() == b.to_bits(),
        _ => a == b,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Quantifier {
    All,
    Any,
}

/// Which items of two lists are compared.
#[derive(Clone, Copy, PartialEq)]
enum Items {
    /// The elements at any depth. A null equals nothing.
    Leaves,
    /// The lists' own items. A null equals a null.
    Outermost,
}

/// Whether the first list holds all or any of the second's items.
fn compare(batch: &Batch, needs: Quantifier, items: Items) -> Result<ArrayRef> {
    let ty = match (&batch.operands[0].ty, &batch.operands[1].ty) {
        (a, b) if depth(a) + depth(b) > 0 => common_list(a, b),
        (a, b) => return Err(Error::invalid(format!("cannot compare {a} with {b} as lists"))),
    };
    let mut pace = Pace::default();
    batch.map_rows(|args| {
        let keyed = |value: &Value| key(&cast_value(value.clone(), &ty, Cast::Explicit)?);
        let (Value::List(held), Value::List(wanted)) = (keyed(&args[0])?, keyed(&args[1])?) else {
            return Ok(Value::Null);
        };
        let [held, wanted] = [&held, &wanted].map(|list| match items {
            Items::Leaves => leaves(list),
            Items::Outermost => list.iter().collect(),
        });
        for item in wanted {
            pace.step(held.len())?;
            let can_match = items == Items::Outermost || !item.is_null();
            let is_held = can_match && held.iter().any(|other| same(other, item));
            if is_held == (needs == Quantifier::Any) {
                return Ok(Value::Boolean(is_held));
            }
        }
        Ok(Value::Boolean(needs == Quantifier::All))
    })
}
