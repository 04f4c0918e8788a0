//! Taking times, and printing them.

use std::fmt::Debug;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::Result;

/// How many times Silt and a peer take turns. `SILT_BENCH_ROUNDS` sets it.
pub static ROUNDS: LazyLock<usize> = LazyLock::new(|| {
    std::env::var("SILT_BENCH_ROUNDS").ok().and_then(|rounds| rounds.parse().ok()).unwrap_or(5)
});

pub fn time(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let started = Instant::now();
    work().map(|()| started.elapsed())
}

/// The mean time of `count` calls, each given its number.
pub fn time_each(count: u64, work: impl FnMut(u64) -> Result<()>) -> Result<Duration> {
    Ok(time(|| (0..count).try_for_each(work))?.div_f64(count as f64))
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// Prints two times, and the first as a multiple of the second.
pub fn compare(work: &str, (name, time): (&str, Duration), (peer, theirs): (&str, Duration)) {
    let ratio = time.div_duration_f64(theirs);
    println!("  {work:46} {name:>9} {time:9.2?}   {peer:>9} {theirs:9.2?}   x {ratio:.3}");
}

/// Prints the median times of Silt and of a peer that took turns, with the range of their ratios.
/// Gives those medians.
pub fn compare_rounds(work: &str, peer: &str, rounds: &[[Duration; 2]]) -> [Duration; 2] {
    let [ours, theirs] = [0, 1].map(|i| median(rounds.iter().map(|round| round[i]).collect()));
    let ratios = || rounds.iter().map(|[ours, theirs]| ours.div_duration_f64(*theirs));
    let (least, most) = (ratios().fold(f64::MAX, f64::min), ratios().fold(0.0, f64::max));
    let ratio = ours.div_duration_f64(theirs);
    println!(
        "  {work:46}      Silt {ours:9.2?}   {peer:>9} {theirs:9.2?}   x {ratio:.3} ({least:.2} to {most:.2})"
    );
    [ours, theirs]
}

/// Whether `SILT_BENCH_ONLY`, if that is set, has `work` among its names.
pub fn is_chosen(work: &str) -> bool {
    std::env::var("SILT_BENCH_ONLY").map_or(true, |names| names.split(';').any(|name| name == work))
}

pub fn agree<T: PartialEq + Debug>(what: &str, ours: T, theirs: T) -> Result<()> {
    if ours == theirs {
        return Ok(());
    }
    let shorten = |answer: T| format!("{answer:?}").chars().take(500).collect::<String>();
    Err(format!("{what}: {} is not {}", shorten(ours), shorten(theirs)).into())
}

/// The path and size of each file below `folder`. One that is deleted meanwhile is left out.
pub fn files_in(folder: &Path) -> Result<Vec<(String, u64)>> {
    let paths = glob::glob(&format!("{}/**/*", folder.display()))?.flatten();
    let sized =
        paths.filter_map(|path| Some((path.metadata().ok().filter(|m| m.is_file())?.len(), path)));
    Ok(sized.map(|(bytes, path)| (path.display().to_string(), bytes)).collect())
}

pub fn megabytes_in(folder: &Path) -> Result<f64> {
    Ok(files_in(folder)?.iter().map(|file| file.1).sum::<u64>() as f64 / 1e6)
}
