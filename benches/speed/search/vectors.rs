//! The ten nearest vectors: exactly, by each index, and by Lance's indexes.
//!
//! An index trades recall for speed, so each side tries its settings from fast to thorough, and
//! is compared at the fastest that finds enough of the true neighbours.

use std::f32::consts::TAU;
use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use siltdb::arrow::array::{ArrayRef, FixedSizeListArray, Float32Array, Int64Array, RecordBatch};
use siltdb::arrow::datatypes::{DataType, Field};
use siltdb::blocking::{Connection, Database};
use siltdb::params;

use super::{CHANGED, ROWS, changed_row, show_layers};
use crate::Result;
use crate::report::{compare, time, time_each};

const DIMENSIONS: usize = 128;
const QUERIES: usize = 100;
// These three are the same in lance_peer.py.
const NEIGHBOURS: usize = 10;
const WANTED_RECALL: f64 = 0.95;
const COMMIT_ROWS: usize = 200;

type Vector = Vec<f32>;

/// Like embeddings, the vectors lie near a space of few dimensions, in clusters that overlap.
struct Clusters {
    centres: Vec<Vector>,
    /// The direction of each of the few dimensions.
    axes: Vec<Vector>,
}

fn normal(length: usize, deviation: f32, random: &mut Rng) -> Vector {
    let mut one = || (-2.0 * (1.0 - random.f32()).ln()).sqrt() * (TAU * random.f32()).cos();
    (0..length).map(|_| deviation * one()).collect()
}

impl Clusters {
    const COUNT: usize = 200;
    const AXES: usize = 24;
    /// A cluster's deviation along an axis, where that of the centres is 1.
    const SPREAD: f32 = 0.75;
    const NOISE: f32 = 0.1;

    fn new(random: &mut Rng) -> Self {
        let scale = (Self::AXES as f32).sqrt().recip();
        Self {
            centres: (0..Self::COUNT).map(|_| normal(Self::AXES, 1.0, random)).collect(),
            axes: (0..Self::AXES).map(|_| normal(DIMENSIONS, scale, random)).collect(),
        }
    }

    fn draw(&self, random: &mut Rng) -> Vector {
        let centre = &self.centres[random.usize(..Self::COUNT)];
        let offsets = normal(Self::AXES, Self::SPREAD, random);
        let mut vector = normal(DIMENSIONS, Self::NOISE, random);
        for ((axis, centre), offset) in self.axes.iter().zip(centre).zip(offsets) {
            vector.iter_mut().zip(axis).for_each(|(x, along)| *x += (centre + offset) * along);
        }
        vector
    }
}

struct Data {
    base: RecordBatch,
    changes: RecordBatch,
    queries: Vec<Vector>,
    /// Each query's true neighbours, after the changes.
    nearest: Vec<Vec<i64>>,
}

fn batch(vectors: &[Vector], id: fn(usize) -> usize) -> Result<RecordBatch> {
    let ids = Int64Array::from_iter_values((0..vectors.len()).map(|n| id(n) as i64));
    let item = Arc::new(Field::new_list_field(DataType::Float32, true));
    let numbers = Arc::new(Float32Array::from(vectors.concat()));
    let vectors = FixedSizeListArray::try_new(item, DIMENSIONS as i32, numbers, None)?;
    let columns: [(&str, ArrayRef); 2] = [("id", Arc::new(ids)), ("v", Arc::new(vectors))];
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn nearest(query: &[f32], vectors: &[Vector]) -> Vec<i64> {
    let distance = |v: &Vector| v.iter().zip(query).map(|(a, b)| (a - b) * (a - b)).sum::<f32>();
    let mut all: Vec<(f32, i64)> = vectors.iter().map(distance).zip(0..).collect();
    all.select_nth_unstable_by(NEIGHBOURS, |a, b| a.0.total_cmp(&b.0));
    all[..NEIGHBOURS].iter().map(|&(_, id)| id).collect()
}

impl Data {
    fn generate() -> Result<Self> {
        let random = &mut Rng::with_seed(1);
        let clusters = Clusters::new(random);
        let [mut current, fresh, queries] = [ROWS, CHANGED, QUERIES]
            .map(|count| (0..count).map(|_| clusters.draw(random)).collect::<Vec<_>>());
        let (base, changes) = (batch(&current, |n| n)?, batch(&fresh, changed_row)?);
        for (n, vector) in fresh.into_iter().enumerate() {
            current[changed_row(n)] = vector;
        }
        let nearest = queries.iter().map(|query| nearest(query, &current)).collect();
        Ok(Self { base, changes, queries, nearest })
    }

    /// Writes the files that `lance_peer.py` reads.
    fn export(&self, folder: &Path) -> Result<()> {
        let queries = batch(&self.queries, |n| n)?;
        for (name, rows) in
            [("base", &self.base), ("changes", &self.changes), ("queries", &queries)]
        {
            let file = File::create(folder.join(name).with_extension("parquet"))?;
            let mut writer = ArrowWriter::try_new(file, rows.schema(), None)?;
            writer.write(rows)?;
            writer.close()?;
        }
        let line = |ids: &Vec<i64>| ids.iter().map(i64::to_string).collect::<Vec<_>>().join(" ");
        let lines: Vec<_> = self.nearest.iter().map(line).collect();
        Ok(std::fs::write(folder.join("nearest.txt"), lines.join("\n"))?)
    }
}

/// All queries at one setting.
struct Trial {
    /// Whose search it is, and in what state.
    searcher: String,
    recall: f64,
    time: Duration,
}

impl Trial {
    fn print(&self, setting: &str) {
        let Self { searcher, recall, time } = self;
        println!("  {searcher:30} {setting:36} {time:9.2?}   recall {recall:.3}");
    }
}

fn print_step(searcher: &str, step: &str, time: Duration) {
    println!("  {searcher:30} {step:36} {time:9.2?}");
}

fn search_for(vector: &str) -> String {
    format!("SELECT id FROM t ORDER BY l2_distance(v, {vector}) LIMIT {NEIGHBOURS}")
}

/// The table, indexed if there is a `kind`, and then changed.
fn filled(folder: &Path, data: &Data, kind: Option<&str>) -> Result<Connection> {
    let name = kind.unwrap_or("exact");
    let connection = Database::open(folder.join(name))?.connect();
    let run = |sql: String| time(|| Ok(connection.execute_batch(&sql)?));
    run(format!("CREATE TABLE t (id BIGINT PRIMARY KEY, v FLOAT[{DIMENSIONS}])"))?;
    connection.append("t", data.base.clone())?;
    connection.execute_batch("COMPACT")?;
    if let Some(kind) = kind {
        print_step(name, "build", run(format!("CREATE INDEX near ON t USING {kind} (v)"))?);
    }
    let changing = time(|| {
        for start in (0..CHANGED).step_by(COMMIT_ROWS) {
            connection.append("t", data.changes.slice(start, COMMIT_ROWS))?;
        }
        Ok(())
    })?;
    print_step(name, "change", changing);
    let first =
        time(|| Ok(connection.query_row(&search_for("$1"), params![data.queries[0]]).map(drop)?));
    print_step(name, "the first search after the changes", first?);
    if kind.is_some() {
        show_layers(&connection, &search_for(&format!("ARRAY{:?}", [0.5; DIMENSIONS])))?;
    }
    Ok(connection)
}

/// A setting with enough recall runs twice, and its better time counts.
fn try_setting(connection: &Connection, data: &Data, name: &str, setting: &str) -> Result<Trial> {
    for assignment in setting.split_terminator(", ") {
        connection.execute_batch(&format!("SET {assignment}"))?;
    }
    let search = connection.prepare(&search_for("$1"))?;
    let pass = || -> Result<(f64, Duration)> {
        let mut hits = 0;
        let time = time_each(QUERIES as u64, |n| {
            let mut missing = data.nearest[n as usize].clone();
            for row in search.query(params![data.queries[n as usize]])? {
                let found = row?.get::<i64>(0)?;
                missing.retain(|&id| id != found);
            }
            hits += NEIGHBOURS - missing.len();
            Ok(())
        })?;
        Ok((hits as f64 / (QUERIES * NEIGHBOURS) as f64, time))
    };
    let (recall, mut time) = pass()?;
    if recall >= WANTED_RECALL {
        time = time.min(pass()?.1);
    }
    let trial = Trial { searcher: name.to_owned(), recall, time };
    trial.print(setting);
    Ok(trial)
}

/// Tries all settings of each ladder, or those through the first with nearly full recall.
fn sweep(folder: &Path, data: &Data, kind: &str, ladders: &[Vec<String>]) -> Result<Vec<Trial>> {
    let (connection, mut trials) = (filled(folder, data, Some(kind))?, Vec::new());
    for ladder in ladders {
        for setting in ladder {
            trials.push(try_setting(&connection, data, kind, setting)?);
            if trials.last().is_some_and(|trial| trial.recall >= 0.99) {
                break;
            }
        }
    }
    Ok(trials)
}

fn lance(folder: &Path, data: &Data) -> Result<Vec<Trial>> {
    data.export(folder)?;
    let python = std::env::var("SILT_PYTHON").unwrap_or_else(|_| "python3".to_owned());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/lance_peer.py");
    let ran = Command::new(&python).arg(script).arg(folder).stderr(Stdio::inherit()).output();
    let ran = ran.map_err(|error| format!("{python}: {error}"))?;
    if !ran.status.success() {
        return Err(format!("{python}: {}; SILT_PYTHON needs pylance", ran.status).into());
    }
    let mut trials = Vec::new();
    for line in String::from_utf8(ran.stdout)?.lines() {
        let cells: Vec<_> = line.split('\t').collect();
        let [index, state, setting, recall, seconds] = cells[..] else {
            return Err(format!("Lance printed {line:?}").into());
        };
        let time = Duration::from_secs_f64(seconds.parse()?);
        if recall.is_empty() {
            print_step(&format!("Lance {index}"), state, time);
        } else {
            let searcher = format!("Lance {index}, {state}");
            let trial = Trial { searcher, recall: recall.parse()?, time };
            trial.print(setting);
            trials.push(trial);
        }
    }
    Ok(trials)
}

fn fastest(trials: &[Trial], searcher: &str) -> Result<Duration> {
    let good = trials.iter().filter(|t| t.searcher == searcher && t.recall >= WANTED_RECALL);
    let time = good.map(|trial| trial.time).min();
    Ok(time.ok_or_else(|| format!("{searcher} never reaches a recall of {WANTED_RECALL}"))?)
}

pub fn beside_lance(folder: &Path) -> Result<()> {
    let data = Data::generate()?;
    let exact = try_setting(&filled(folder, &data, None)?, &data, "exact", "")?;
    // Rounding may swap the last neighbour with the next.
    if exact.recall < 0.998 {
        return Err("exact search misses true neighbours".into());
    }
    let graph = [16, 24, 32, 48, 64, 96, 128, 256].map(|ef| format!("hnsw_ef = {ef}")).to_vec();
    let lists = [4, 10].map(|refine| {
        let setting = |probes| format!("ivf_probes = {probes}, ivf_refine = {refine}");
        [4, 8, 12, 16, 24, 32, 64].map(setting).to_vec()
    });
    let mut ours = sweep(folder, &data, "hnsw", &[graph])?;
    ours.extend(sweep(folder, &data, "ivf_pq", &lists)?);
    let pairs = [("hnsw", "IVF_HNSW_SQ"), ("ivf_pq", "IVF_PQ")];
    for (kind, _) in pairs {
        let work = format!("top 10 at a recall of {WANTED_RECALL}");
        compare(&work, (kind, fastest(&ours, kind)?), ("exact", exact.time));
    }
    let theirs = lance(folder, &data)?;
    for (kind, index) in pairs {
        for state in ["changed", "up to date"] {
            let searcher = format!("Lance {index}, {state}");
            let work = format!("the same, beside {searcher}");
            compare(&work, (kind, fastest(&ours, kind)?), ("Lance", fastest(&theirs, &searcher)?));
        }
    }
    Ok(())
}
