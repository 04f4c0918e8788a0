//! Taking times, and printing them.

use std::fmt::{self, Debug, Display};
use std::path::Path;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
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

/// What [`compare`] has printed since [`repeat`] began: the work, the two names and their times.
static COMPARED: Mutex<Vec<Comparison>> = Mutex::new(Vec::new());

struct Comparison {
    work: String,
    names: [String; 2],
    times: [Duration; 2],
}

/// Prints two times, and the first as a multiple of the second.
pub fn compare(work: &str, (name, time): (&str, Duration), (peer, theirs): (&str, Duration)) {
    let ratio = time.div_duration_f64(theirs);
    println!("  {work:46} {name:>9} {time:9.2?}   {peer:>9} {theirs:9.2?}   x {ratio:.3}");
    let (names, times) = ([name, peer].map(String::from), [time, theirs]);
    compared().push(Comparison { work: work.into(), names, times });
}

fn compared() -> MutexGuard<'static, Vec<Comparison>> {
    COMPARED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` in a new folder for each round, and then sums up what it has [compared](compare).
pub fn repeat(folder: &Path, mut work: impl FnMut(&Path) -> Result<()>) -> Result<()> {
    compared().clear();
    for _ in 0..*ROUNDS {
        work(tempfile::tempdir_in(folder)?.path())?;
    }
    println!("  the medians of {} runs:", *ROUNDS);
    let all = std::mem::take(&mut *compared());
    let per_round = all.len() / *ROUNDS;
    for (line, Comparison { work, names, .. }) in all[..per_round].iter().enumerate() {
        let rounds: Vec<_> = all[line..].iter().step_by(per_round).map(|own| own.times).collect();
        print_rounds(work, [&names[0], &names[1]], &rounds);
    }
    Ok(())
}

/// The times of two engines that take turns, for each round. `round` is given its number.
pub fn rounds(round: impl FnMut(usize) -> Result<[Duration; 2]>) -> Result<Vec<[Duration; 2]>> {
    (0..*ROUNDS).map(round).collect()
}

/// Prints the median times of Silt and of a peer that took turns, and gives them.
pub fn compare_rounds(work: &str, peer: &str, rounds: &[[Duration; 2]]) -> [Duration; 2] {
    print_rounds(work, ["Silt", peer], rounds)
}

pub fn print_rounds(
    work: &str,
    [name, peer]: [&str; 2],
    rounds: &[[Duration; 2]],
) -> [Duration; 2] {
    let ([ours, theirs], ratio) = (medians(rounds), Spread::of_ratios(rounds));
    println!("  {work:46} {name:>9} {ours:9.2?}   {peer:>9} {theirs:9.2?}   x {ratio}");
    [ours, theirs]
}

pub fn medians(rounds: &[[Duration; 2]]) -> [Duration; 2] {
    [0, 1].map(|side| median(rounds.iter().map(|round| round[side]).collect()))
}

/// The median of some ratios, and their range.
#[derive(Clone, Copy)]
pub struct Spread {
    pub median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    pub fn of(mut ratios: Vec<f64>) -> Self {
        ratios.sort_by(f64::total_cmp);
        Self { median: ratios[ratios.len() / 2], least: ratios[0], most: ratios[ratios.len() - 1] }
    }

    pub fn of_ratios(rounds: &[[Duration; 2]]) -> Self {
        Self::of(rounds.iter().map(|[ours, theirs]| ours.div_duration_f64(*theirs)).collect())
    }

    /// Of each round's geometric mean over `works`, which all have the same rounds.
    pub fn of_means(works: &[Vec<[Duration; 2]>]) -> Self {
        let mean = |round: usize| {
            let ratios = works.iter().map(|work| work[round][0].div_duration_f64(work[round][1]));
            (ratios.map(f64::ln).sum::<f64>() / works.len() as f64).exp()
        };
        Self::of((0..*ROUNDS).map(mean).collect())
    }
}

impl Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.3} ({:.3} to {:.3})", self.median, self.least, self.most))
    }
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
