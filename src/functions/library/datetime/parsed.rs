//! The fields that a template found in a text, and the moment that they mean together.
//!
//! A field that is missing takes its first value. A date that does not exist is an error, and so
//! are fields that name two different dates or times. As in PostgreSQL, a weekday or a quarter
//! beside a whole date is not compared with it.

use chrono::{Datelike, NaiveDate, Weekday};

use super::fields::JULIAN_EPOCH;
use crate::error::{Error, Result};
use crate::value::calendar::{self, MINUTE, SECOND};

/// How a field counts days. An ISO year is made of whole weeks, so it may start in December.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Calendar {
    Gregorian,
    Iso,
}

impl Calendar {
    pub fn of(pattern: &str) -> Option<Self> {
        match pattern {
            "IYYY" | "IYY" | "IY" | "I" | "IW" | "ID" | "IDDD" => Some(Self::Iso),
            "Y,YYY" | "YYYY" | "YYY" | "YY" | "Y" | "MM" | "MON" | "MONTH" | "RM" | "WW" | "W"
            | "DDD" | "DD" | "D" => Some(Self::Gregorian),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(super) struct ParsedFields {
    calendar: Option<Calendar>,
    pub century: Option<i64>,
    pub year: Option<i64>,
    /// Whether only the year's last two digits were given, which a century then completes.
    pub has_short_year: bool,
    /// 1 for BC, and 0 for AD.
    pub before_christ: Option<i64>,
    pub quarter: Option<i64>,
    pub month: Option<i64>,
    pub week: Option<i64>,
    pub week_of_month: Option<i64>,
    pub day: Option<i64>,
    pub day_of_year: Option<i64>,
    /// Monday is 1.
    pub weekday: Option<i64>,
    pub julian: Option<i64>,
    pub hour: Option<i64>,
    pub has_twelve_hours: bool,
    /// 1 for PM, and 0 for AM.
    pub afternoon: Option<i64>,
    pub minute: Option<i64>,
    pub second: Option<i64>,
    pub second_of_day: Option<i64>,
    /// This and the next two are in microseconds.
    pub millis: Option<i64>,
    pub micros: Option<i64>,
    pub offset: Option<i64>,
    pub offset_minutes: Option<i64>,
    pub is_west: bool,
}

impl ParsedFields {
    pub fn count_by(&mut self, calendar: Option<Calendar>) -> Result<()> {
        match calendar {
            Some(calendar) if *self.calendar.get_or_insert(calendar) != calendar => {
                Err(Error::invalid(
                    "the template mixes ISO week fields with those of the usual calendar",
                ))
            }
            _ => Ok(()),
        }
    }

    /// What a clock in the text's zone showed.
    pub fn local(&self) -> Result<i64> {
        if self.day_of_year.is_some() && self.year.or(self.century).is_none() {
            return Err(Error::invalid("a day of the year needs a year"));
        }
        let date = self.date().ok_or_else(out_of_range)?;
        let seconds = self.seconds()?;
        if !self.agrees_with(date) {
            return Err(contradiction());
        }
        let midnight = calendar::midnight(date.to_epoch_days()).ok_or_else(out_of_range)?;
        Ok(midnight + seconds * SECOND + self.millis.unwrap_or(0) + self.micros.unwrap_or(0))
    }

    /// How far that zone is ahead of UTC.
    pub fn offset(&self) -> Result<i64> {
        let minutes = below(self.offset_minutes, 60)?;
        let size = self.offset.unwrap_or(0) + minutes * MINUTE;
        Ok(if self.is_west { -size } else { size })
    }

    /// As astronomers count: 1 BC is 0.
    fn astronomical_year(&self) -> i64 {
        let era = if self.before_christ == Some(1) { -1 } else { 1 };
        let year = match (self.year, self.century) {
            (Some(year), Some(century)) if self.has_short_year => {
                century.signum() * ((century.abs() - 1) * 100 + (year + 99) % 100 + 1)
            }
            (Some(year), _) => year,
            (None, Some(century)) if era * century < 0 => century * 100,
            (None, Some(century)) => century.signum() * (century.abs() * 100 - 99),
            (None, None) => 0,
        };
        era * year + i64::from(era * year < 0)
    }

    fn date(&self) -> Option<NaiveDate> {
        if let Some(julian) = self.julian {
            return NaiveDate::from_epoch_days((julian - JULIAN_EPOCH).try_into().ok()?);
        }
        let year = i32::try_from(self.astronomical_year()).ok()?;
        let positive = |number: i64| u32::try_from(number).ok().filter(|number| *number > 0);
        let first_day = |week: i64| week * 7 - 6;
        if self.calendar == Some(Calendar::Iso) {
            let (week, weekday) = match (self.day_of_year, self.week) {
                (Some(day), _) => ((day + 6) / 7, (day + 6) % 7 + 1),
                (None, Some(week)) => (week, self.weekday.unwrap_or(1)),
                (None, None) => return NaiveDate::from_ymd_opt(year, 1, 1),
            };
            let weekday = Weekday::try_from(u8::try_from(weekday - 1).ok()?).ok()?;
            return NaiveDate::from_isoywd_opt(year, positive(week)?, weekday);
        }
        let day = self.day.or(self.week_of_month.map(first_day));
        let in_week = self.week.filter(|_| self.month.is_none() || day.is_none()).map(first_day);
        match self.day_of_year.or(in_week) {
            Some(day) => NaiveDate::from_yo_opt(year, positive(day)?),
            None => {
                let (month, day) = (self.month.unwrap_or(1), day.unwrap_or(1));
                NaiveDate::from_ymd_opt(year, positive(month)?, positive(day)?)
            }
        }
    }

    /// Whether the fields that did not decide `date` fit it too.
    fn agrees_with(&self, date: NaiveDate) -> bool {
        let fits =
            |given: Option<i64>, actual: u32| given.is_none_or(|given| given == i64::from(actual));
        let (year, week, day_of_year) = match self.calendar {
            Some(Calendar::Iso) => {
                let week = date.iso_week();
                (week.year(), week.week(), week.week0() * 7 + date.weekday().number_from_monday())
            }
            _ => (date.year(), date.ordinal0() / 7 + 1, date.ordinal()),
        };
        // A week alone means its first day, which may lie in the month before.
        let is_whole_week = self.day.or(self.day_of_year).or(self.julian).is_none();
        let has_other_year = self.year.is_some() && self.astronomical_year() != i64::from(year);
        !(self.julian.is_some() && has_other_year)
            && (is_whole_week || fits(self.month, date.month()))
            && fits(self.week, week)
            && fits(self.day, date.day())
            && fits(self.day_of_year, day_of_year)
    }

    /// The whole seconds since midnight.
    fn seconds(&self) -> Result<i64> {
        let hour = match self.hour {
            Some(hour @ 1..=12) if self.has_twelve_hours => {
                Some(hour % 12 + 12 * self.afternoon.unwrap_or(0))
            }
            Some(hour) if self.has_twelve_hours => {
                return Err(Error::invalid(format!(
                    "hour {hour} is out of range for a 12-hour clock"
                )));
            }
            hour => hour,
        };
        let Some(total) = self.second_of_day else {
            let hour = hour.or(self.afternoon.map(|afternoon| 12 * afternoon));
            return Ok(below(hour, 24)? * 3600
                + below(self.minute, 60)? * 60
                + below(self.second, 60)?);
        };
        let parts =
            [(hour, total / 3600), (self.minute, total / 60 % 60), (self.second, total % 60)];
        if parts.iter().any(|(given, actual)| given.is_some_and(|given| given != *actual)) {
            return Err(contradiction());
        }
        below(Some(total), 24 * 3600)
    }
}

fn below(field: Option<i64>, limit: i64) -> Result<i64> {
    Some(field.unwrap_or(0)).filter(|value| *value < limit).ok_or_else(out_of_range)
}

fn out_of_range() -> Error {
    Error::datetime_overflow("a date or time field is out of range")
}

fn contradiction() -> Error {
    Error::invalid("its fields contradict each other")
}
