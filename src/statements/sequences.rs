//! The functions that belong to a connection: `nextval`, `currval`, `setval`, `lastval` and
//! `current_version`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result as DfResult;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};
use parking_lot::Mutex;

use crate::catalog::{Catalog, Lifetime, ObjectId, Sequence, Version};
use crate::error::{Error, ErrorKind, Result};
use crate::shard::Shard;
use crate::syntax::names::qualify;
use crate::syntax::parse;
use crate::txn::Reader;
use crate::value::array::{build, values};
use crate::value::cast::{Cast, cast_array};
use crate::value::{Type, Value};

/// Whether a statement runs in a transaction that can commit changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Read,
    Write,
}

/// What one connection has drawn from sequences.
#[derive(Clone)]
pub(crate) struct Sequences(Arc<Shared>);

struct Shared {
    shard: Arc<Shard>,
    drawn: Mutex<Drawn>,
}

#[derive(Default)]
struct Drawn {
    current: HashMap<ObjectId, i64>,
    /// The last value that a sequence gave, or the last key that was generated.
    last: Option<i64>,
    /// The sequence that gave `last`.
    last_sequence: Option<ObjectId>,
    /// The sequences that the next commit must log.
    used: Vec<ObjectId>,
}

/// The sequence that a string such as `'public."Odd name"'` names.
pub(crate) fn named<'a>(catalog: &'a Catalog, text: &str) -> Result<&'a Arc<Sequence>> {
    catalog.sequence(qualify(&parse::name(text)?)?)
}

impl Sequences {
    pub fn new(shard: &Arc<Shard>) -> Self {
        Self(Arc::new(Shared { shard: shard.clone(), drawn: Mutex::default() }))
    }

    pub fn has_used(&self) -> bool {
        !self.0.drawn.lock().used.is_empty()
    }

    pub fn take_used(&self) -> Vec<ObjectId> {
        std::mem::take(&mut self.0.drawn.lock().used)
    }

    /// Notes a value that a column's default drew, from `sequence` or as the table's next key.
    pub fn note(&self, sequence: Option<ObjectId>, value: i64) {
        let mut drawn = self.0.drawn.lock();
        if let Some(id) = sequence {
            drawn.current.insert(id, value);
        }
        (drawn.last, drawn.last_sequence) = (Some(value), sequence);
    }

    /// Runs `work`, and has `lastval` disregard what that draws.
    pub fn keeping_last<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = {
            let drawn = self.0.drawn.lock();
            (drawn.last, drawn.last_sequence)
        };
        let outcome = work();
        let drawn = &mut *self.0.drawn.lock();
        (drawn.last, drawn.last_sequence) = before;
        outcome
    }

    /// Notes a value that `setval` has made current. `lastval` stays with the sequence last drawn from.
    fn note_set(&self, sequence: ObjectId, value: i64) {
        let mut drawn = self.0.drawn.lock();
        drawn.current.insert(sequence, value);
        if drawn.last_sequence == Some(sequence) {
            drawn.last = Some(value);
        }
    }

    /// The function called `name`, bound to the statement that reads with `reader`.
    pub fn function(&self, name: &str, reader: &Reader, intent: Intent) -> Option<Arc<ScalarUDF>> {
        let (name, shapes) = match name {
            "nextval" => ("nextval", vec![TypeSignature::Any(1)]),
            "currval" => ("currval", vec![TypeSignature::Any(1)]),
            "setval" => ("setval", vec![TypeSignature::Any(2), TypeSignature::Any(3)]),
            "lastval" => ("lastval", vec![TypeSignature::Nullary]),
            "current_version" => ("current_version", vec![TypeSignature::Nullary]),
            _ => return None,
        };

        Some(Arc::new(ScalarUDF::new_from_impl(SequenceFunction {
            name,
            signature: Signature::one_of(shapes, Volatility::Volatile),
            sequences: self.clone(),
            catalog: reader.catalog().clone(),
            version: reader.snapshot.version,
            temporary: reader.temporary().map(|reader| reader.home().clone()),
            intent,
        })))
    }
}

struct SequenceFunction {
    name: &'static str,
    signature: Signature,
    sequences: Sequences,
    catalog: Arc<Catalog>,
    version: Version,
    /// The shard that holds the counters of temporary sequences.
    temporary: Option<Arc<Shard>>,
    intent: Intent,
}

impl SequenceFunction {
    fn call(&self, args: &[&Value]) -> Result<Option<i64>> {
        let Shared { shard, drawn } = &*self.sequences.0;
        let (sequence, rest) = match args {
            [] if self.name == "lastval" => return Ok(drawn.lock().last),
            [] => return Ok(Some(self.version.0 as i64)),
            [Value::Text(name), rest @ ..] if !rest.iter().any(|value| value.is_null()) => {
                (named(&self.catalog, name)?, rest)
            }
            _ => return Ok(None),
        };
        let name = &sequence.name;
        let temporary =
            self.temporary.as_ref().filter(|_| Lifetime::of(sequence.id) == Lifetime::Temporary);
        let shard = temporary.unwrap_or(shard);
        if self.name == "currval" {
            let unset = || {
                Error::invalid(format!(
                    "this connection has not yet drawn from sequence \"{name}\""
                ))
            };
            return drawn.lock().current.get(&sequence.id).copied().ok_or_else(unset).map(Some);
        }
        if self.intent == Intent::Read {
            return Err(Error::new(
                ErrorKind::ReadOnly,
                format!("{}() cannot be called by a statement that only reads", self.name),
            ));
        }
        let value = match rest {
            [Value::Integer(value), ..] if !(sequence.min..=sequence.max).contains(value) => {
                return Err(Error::out_of_range(format!(
                    "{value} is outside the range of sequence \"{name}\""
                )));
            }
            [Value::Integer(value), Value::Boolean(false)] => shard
                .update_counter(sequence.id, |_| Ok(value.saturating_sub(sequence.increment)))
                .map(|_| *value)?,
            [Value::Integer(value), ..] => shard.update_counter(sequence.id, |_| Ok(*value))?,
            _ => shard.update_counter(sequence.id, |last| sequence.after(last))?,
        };
        match rest {
            [] => self.sequences.note(Some(sequence.id), value),
            [_, Value::Boolean(false)] => {}
            _ => self.sequences.note_set(sequence.id, value),
        }
        let used = &mut drawn.lock().used;
        if temporary.is_none() && !used.contains(&sequence.id) {
            used.push(sequence.id);
        }
        Ok(Some(value))
    }

    fn call_for_each(&self, args: &ScalarFunctionArgs) -> Result<ColumnarValue> {
        let column = |(arg, ty): (&ColumnarValue, &Type)| {
            Ok(values(&cast_array(&arg.to_array(args.number_rows)?, ty, Cast::Assignment)?, ty))
        };
        let columns = args
            .args
            .iter()
            .zip(&[Type::Text, Type::BigInt, Type::Boolean])
            .map(column)
            .collect::<Result<Vec<_>>>()?;
        let result =
            |row: usize| self.call(&columns.iter().map(|column| &column[row]).collect::<Vec<_>>());
        let results =
            (0..args.number_rows).map(|row| Ok(result(row)?.map_or(Value::Null, Value::Integer)));
        build(&Type::BigInt, &results.collect::<Result<Vec<_>>>()?).map(ColumnarValue::Array)
    }
}

impl ScalarUDFImpl for SequenceFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> DfResult<DataType> {
        Ok(DataType::Int64)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        Ok(self.call_for_each(&args)?)
    }
}

impl std::fmt::Debug for SequenceFunction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for SequenceFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for SequenceFunction {}

impl std::hash::Hash for SequenceFunction {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
