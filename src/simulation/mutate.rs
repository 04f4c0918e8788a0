//! Random changes to bytes, and to protobuf messages in ways that leave them well formed.

use fastrand::Rng;
use prost::encoding::{decode_varint, encode_varint};

const EDGES: [u64; 12] =
    [0, 1, 2, 39, 255, 8193, 1 << 20, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 63, u64::MAX];

pub fn bytes(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(..=bytes.len());
    let end = (at + rng.usize(1..9)).min(bytes.len());
    match rng.u8(..7) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..end)),
        2 => drop(bytes.splice(at..at, bytes[rng.usize(..=at)..at].to_vec())),
        3 => {
            let mut number = Vec::new();
            encode_varint(EDGES[rng.usize(..EDGES.len())], &mut number);
            bytes.splice(at..end.min(at + 1), number);
        }
        4 => rng.fill(&mut bytes[at..end]),
        _ => bytes[at..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8)),
    }
}

#[derive(Clone)]
enum Field {
    Number(u64),
    Fixed(Vec<u8>),
    Delimited(Vec<u8>),
}

fn parse(mut bytes: &[u8]) -> Option<Vec<(u64, Field)>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let key = decode_varint(&mut bytes).ok().filter(|key| (8..256).contains(key))?;
        let field = match key % 8 {
            0 => Field::Number(decode_varint(&mut bytes).ok()?),
            1 => Field::Fixed(bytes.split_off(..8)?.to_vec()),
            5 => Field::Fixed(bytes.split_off(..4)?.to_vec()),
            2 => {
                let length = decode_varint(&mut bytes).ok()? as usize;
                Field::Delimited(bytes.split_off(..length)?.to_vec())
            }
            _ => return None,
        };
        fields.push((key, field));
    }
    Some(fields)
}

/// Changes, drops, repeats or adds one field at any depth.
pub fn message(message: &mut Vec<u8>, rng: &mut Rng) {
    // A random UUID may happen to parse, and then a seed would not repeat its run.
    let parsed = parse(message).filter(|fields| !fields.is_empty() && message.len() != 16);
    let Some(mut fields) = parsed else { return bytes(message, rng) };
    let weight =
        |field: &Field| if let Field::Delimited(inner) = field { 2 + inner.len() / 8 } else { 2 };
    let mut point = rng.usize(..fields.iter().map(|(_, field)| weight(field)).sum::<usize>());
    let mut is_chosen = |field| point.checked_sub(weight(field)).map(|rest| point = rest).is_none();
    let at = fields.iter().position(|(_, field)| is_chosen(field)).unwrap();
    match (rng.u8(..24), &mut fields[at].1) {
        (0, _) => drop(fields.remove(at)),
        (1, _) => fields.insert(rng.usize(..fields.len()), fields[at].clone()),
        (2, _) => fields.push((rng.u64(1..12) * 8, Field::Number(EDGES[rng.usize(..EDGES.len())]))),
        (3, _) => fields.reverse(),
        (..12, Field::Number(number)) => *number = EDGES[rng.usize(..EDGES.len())],
        (..18, Field::Number(number)) => *number = number.wrapping_add_signed(rng.i64(-2..3)),
        (_, Field::Number(number)) => *number = rng.u64(..24),
        (_, Field::Fixed(fixed)) => rng.fill(fixed),
        (_, Field::Delimited(inner)) => self::message(inner, rng),
    }
    message.clear();
    for (key, field) in fields {
        encode_varint(key, message);
        match field {
            Field::Number(number) => encode_varint(number, message),
            Field::Fixed(fixed) => message.extend(fixed),
            Field::Delimited(inner) => {
                encode_varint(inner.len() as u64, message);
                message.extend(inner);
            }
        }
    }
}
