//! A workbook's dates, which are *serial numbers*: days since an epoch, with the time as a fraction.
//!
//! Day 1 is 1 January 1900, or in a workbook from an old Mac 2 January 1904. The first count includes
//! a 29 February 1900, which never was.

use crate::value::Value;

const DAY_MILLIS: i64 = 86_400_000;
/// The serial number of 1970-01-01 in each count.
const UNIX_DAY_1900: i64 = 25_569;
const UNIX_DAY_1904: i64 = 24_107;
const FALSE_LEAP_DAY: i64 = 60;
/// The day after 9999-12-31, counted from 1970.
const END_DAY: i64 = 2_932_897;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Epoch {
    Year1900,
    Year1904,
}

fn millis(serial: f64) -> i64 {
    (serial * DAY_MILLIS as f64).round() as i64
}

/// The time, date or timestamp that `serial` stands for, if any.
pub(super) fn from_serial(serial: f64, epoch: Epoch) -> Option<Value> {
    let millis = Some(millis(serial)).filter(|millis| serial.is_finite() && *millis >= 0)?;
    let (serial_day, micros) = (millis / DAY_MILLIS, millis % DAY_MILLIS * 1000);
    let day = match (epoch, serial_day) {
        (_, 0) => return Some(Value::Time(micros)),
        (Epoch::Year1904, _) => serial_day - UNIX_DAY_1904,
        (_, ..FALSE_LEAP_DAY) => serial_day + 1 - UNIX_DAY_1900,
        (_, FALSE_LEAP_DAY) => return None,
        _ => serial_day - UNIX_DAY_1900,
    };
    (day < END_DAY).then(|| match micros {
        0 => Value::Date(day as i32),
        _ => Value::Timestamp(day * DAY_MILLIS * 1000 + micros),
    })
}

/// A length of time as hours, minutes and seconds, such as `36:00:00.000`.
pub(super) fn duration(serial: f64) -> String {
    let (sign, millis) = (if serial < 0.0 { "-" } else { "" }, millis(serial).unsigned_abs());
    let (hours, minutes, seconds) = (millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60);
    let fraction =
        if millis % 1000 == 0 { String::new() } else { format!(".{:03}", millis % 1000) };
    format!("{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}")
}

/// The serial number, counted from 1900, that every spreadsheet reads as exactly `value`.
pub(super) fn to_serial(value: &Value) -> Option<f64> {
    let whole_millis = |micros: i64| (micros % 1000 == 0).then_some(micros / 1000);
    let millis = match *value {
        Value::Time(micros) => {
            let millis = whole_millis(micros).filter(|millis| *millis < DAY_MILLIS)?;
            return Some(millis as f64 / DAY_MILLIS as f64);
        }
        Value::Date(day) => i64::from(day) * DAY_MILLIS,
        Value::Timestamp(micros) => whole_millis(micros)?,
        _ => return None,
    };
    let days = FALSE_LEAP_DAY + 1 - UNIX_DAY_1900..END_DAY;
    let serial = (millis + UNIX_DAY_1900 * DAY_MILLIS) as f64 / DAY_MILLIS as f64;
    days.contains(&millis.div_euclid(DAY_MILLIS)).then_some(serial)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_epochs_give_one_date_different_numbers() {
        let read = |serial, epoch| from_serial(serial, epoch).map(|value| value.to_string());
        assert_eq!(read(45_355.0, Epoch::Year1900).unwrap(), "2024-03-04");
        assert_eq!(read(43_893.0, Epoch::Year1904).unwrap(), "2024-03-04");
        assert_eq!(read(60.0, Epoch::Year1904).unwrap(), "1904-03-01");
        for serial in [-1.0, 2_958_466.0, 1e300, f64::NAN] {
            assert_eq!(read(serial, Epoch::Year1900), None);
        }
    }
}
