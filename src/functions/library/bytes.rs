//! Bytes, and the ways to write them as text.

use arrow::array::ArrayRef;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::text;
use crate::error::{Error, Result};
use crate::functions::batch::Batch;
use crate::functions::overload::{Overload, Param, row};
use crate::functions::scalar::Function;
use crate::value::cast::parse_text;
use crate::value::{Type, Value};

pub(super) fn functions() -> Vec<Function> {
    let hex = Overload::row(&[Param::Any], Type::Text, |args| match &args[0] {
        Value::Null => text(""),
        Value::Bytes(bytes) => text(hex::encode_upper(bytes)),
        other => text(hex::encode_upper(other.to_string())),
    });
    let get_byte = row!([Bytes(bytes), Integer(i)], Type::Integer, {
        let byte = usize::try_from(*i).ok().and_then(|i| bytes.get(i));
        let beyond = || Error::invalid(format!("there is no byte {i} among {}", bytes.len()));
        byte.map(|byte| Value::Integer((*byte).into())).ok_or_else(beyond)
    });
    let convert_to = row!([Text(s), Text(encoding)], Type::Bytes, {
        check_utf8(encoding).map(|()| Value::Bytes(s.clone().into_bytes()))
    });
    let convert_from = row!([Bytes(bytes), Text(encoding)], Type::Text, {
        check_utf8(encoding)?;
        text(str::from_utf8(bytes).map_err(|error| Error::invalid(error.to_string()))?)
    });
    let concat = row!([Bytes(a), Bytes(b)], Type::Bytes, Ok(Value::Bytes([&a[..], b].concat())));
    vec![
        Function::new("hex", [hex.taking_nulls()]),
        Function::new("to_hex", [Overload::batch(&[Param::Integer], Type::Text, to_hex)]),
        Function::new("encode", [row!([Bytes(b), Text(format)], Type::Text, encode(b, format))]),
        Function::new("decode", [row!([Text(s), Text(format)], Type::Bytes, decode(s, format))]),
        Function::new("get_byte", [get_byte]),
        Function::new("convert_to", [convert_to]),
        Function::new("convert_from", [convert_from]),
        Function::new("byteacat", [concat]),
    ]
}

/// A negative number has as many digits as its type has room for.
fn to_hex(batch: &Batch) -> Result<ArrayRef> {
    let mask = if batch.given[0] == Some(Type::BigInt) { u64::MAX } else { u32::MAX.into() };
    batch.map_rows(|args| match args {
        [Value::Integer(bits)] if *bits < 0 => text(format!("{:x}", *bits as u64 & mask)),
        [Value::Integer(bits)] => text(format!("{bits:x}")),
        _ => Ok(Value::Null),
    })
}

fn check_utf8(encoding: &str) -> Result<()> {
    if !encoding.replace('-', "").eq_ignore_ascii_case("utf8") {
        return Err(Error::unsupported(format!(
            "the encoding \"{encoding}\" is not supported; only UTF8 is"
        )));
    }
    Ok(())
}

fn encode(bytes: &[u8], format: &str) -> Result<Value> {
    let escape = |byte: &u8| match byte {
        b'\\' => "\\\\".into(),
        1..=127 => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    match format.to_ascii_lowercase().as_str() {
        "hex" => text(hex::encode(bytes)),
        // Lines of 76 characters, as in MIME.
        "base64" => {
            text(bytes.chunks(57).map(|line| BASE64.encode(line)).collect::<Vec<_>>().join("\n"))
        }
        "escape" => text(bytes.iter().map(escape).collect::<String>()),
        _ => Err(unknown_encoding(format)),
    }
}

fn decode(encoded: &str, format: &str) -> Result<Value> {
    match format.to_ascii_lowercase().as_str() {
        "hex" => parse_text(&format!("\\x{encoded}"), &Type::Bytes),
        "base64" => {
            let bytes = BASE64.decode(encoded.split_ascii_whitespace().collect::<String>());
            bytes
                .map(Value::Bytes)
                .map_err(|error| Error::invalid(format!("invalid base64: {error}")))
        }
        "escape" if encoded.starts_with("\\x") => {
            Err(Error::invalid("the encoding escape has no \\x; use hex for hexadecimal digits"))
        }
        "escape" => parse_text(encoded, &Type::Bytes),
        _ => Err(unknown_encoding(format)),
    }
}

fn unknown_encoding(format: &str) -> Error {
    Error::invalid(format!("unknown encoding \"{format}\"; use hex, base64 or escape"))
}
