//! The line that shows how far a long statement has come.

use std::time::Duration;

use indicatif::HumanCount;
use siltdb::{Activity, Progress};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const FRAME_MILLIS: u128 = 100;
const BAR_WIDTH: usize = 16;
/// Below this share, an estimate of the time left would be wild.
const ENOUGH_TO_ESTIMATE: f64 = 0.02;

/// The line for a statement that has run for `elapsed`.
pub fn line(elapsed: Duration, progress: Option<Progress>) -> String {
    let frame = SPINNER[(elapsed.as_millis() / FRAME_MILLIS) as usize % SPINNER.len()];
    let state = progress.map_or_else(|| "(Ctrl-C cancels)".into(), state);
    format!("{frame} {:.1} s {state}", elapsed.as_secs_f64())
}

fn state(Progress { activity, rows, fraction, elapsed, .. }: Progress) -> String {
    // The last rows that were read have yet to be sorted and written.
    if activity == Activity::Reading && fraction >= 1.0 {
        return format!("writing {} rows", HumanCount(rows));
    }
    let verb = match activity {
        Activity::Examining => "finding types",
        Activity::Reading => "reading",
        Activity::Sorting => "sorting",
        Activity::Compacting => "compacting",
        Activity::Indexing => "indexing",
        _ => "working",
    };
    let filled = (fraction * BAR_WIDTH as f64) as usize;
    let bar = "█".repeat(filled) + &"░".repeat(BAR_WIDTH - filled);
    let mut state = format!("{verb} {bar} {} rows", HumanCount(rows));
    if fraction >= ENOUGH_TO_ESTIMATE {
        let left = elapsed.as_secs_f64() * (1.0 - fraction) / fraction;
        state += &format!(", {:.0} s left", left.ceil());
    }
    state
}
