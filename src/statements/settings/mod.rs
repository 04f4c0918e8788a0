//! Settings: their names, what they accept, and which of several values counts.
//!
//! From weakest to strongest: the default, which the builder may replace; `ALTER DATABASE SET`; the
//! builder's value; `SET`. Those that size the engine belong to the whole handle, and `SET` changes
//! them for all its connections. `history` is always stored, since a writer that did not know of it
//! would delete the past.

mod cgroup;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytesize::ByteSize;

use crate::catalog::SearchPath;
use crate::catalog::name::PUBLIC;
use crate::error::{Error, Result};
use crate::shard::{Durability, Tuning};
use crate::syntax::Dialect;
use crate::table::search::Effort;
use crate::txn::Isolation;
use crate::value::calendar::Zone;
use crate::value::cast::{parse_duration, parse_text};
use crate::value::{Type, Value};

/// Values as they were written, by the setting's name.
pub(crate) type Values = BTreeMap<String, String>;

pub(crate) const NAMES: [&str; 23] = [
    "access",
    "application_name",
    "auto_compact",
    "busy_timeout",
    "dialect",
    "dump_mode",
    "durability",
    "escape_formulas",
    "file_access",
    "history",
    "hnsw_ef",
    "isolation",
    "ivf_probes",
    "ivf_refine",
    "memory_limit",
    "memtable_size",
    "on_conflict",
    "search_path",
    "short_path",
    "statement_timeout",
    "threads",
    "timezone",
    "workers",
];

const ACCESS: [(&str, Access); 3] =
    [("auto", Access::Auto), ("writer", Access::Writer), ("read_only", Access::ReadOnly)];
const DIALECT: [(&str, Dialect); 2] = [("silt", Dialect::Silt), ("sqlite", Dialect::Sqlite)];
const DURABILITY: [(&str, Durability); 2] =
    [("durable", Durability::Durable), ("buffered", Durability::Buffered)];
const ISOLATION: [(&str, Isolation); 4] = [
    ("serializable", Isolation::Serializable),
    ("snapshot", Isolation::Snapshot),
    ("read committed", Isolation::ReadCommitted),
    ("repeatable read", Isolation::Snapshot),
];
const ON_CONFLICT: [(&str, bool); 2] = [("replace", true), ("error", false)];
const DUMP_MODE: [(&str, DumpMode); 3] =
    [("off", DumpMode::Off), ("strict", DumpMode::Strict), ("lenient", DumpMode::Lenient)];

/// The lowest value of the setting `memory_limit`.
pub(crate) const MIN_MEMORY_LIMIT: u64 = 16 << 20;

/// The memory that is assumed where the system does not report it.
const UNKNOWN_MEMORY: u64 = 2 << 30;

/// The defaults of `memory_limit` and `threads`: half of the memory of the machine or of the
/// process's cgroup, and the number of cores.
static MACHINE: LazyLock<(u64, usize)> = LazyLock::new(|| {
    let memory = sysinfo::System::new().map_or(UNKNOWN_MEMORY, |mut system| {
        system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
        system.total_memory()
    });
    let memory = memory.min(cgroup::memory_limit().unwrap_or(u64::MAX));
    ((memory / 2).max(64 << 20), std::thread::available_parallelism().map_or(1, usize::from))
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Auto,
    Writer,
    ReadOnly,
}

/// Whether the connection is loading a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DumpMode {
    Off,
    Strict,
    /// `COMMIT` leaves out, with a warning, what waited for it and still cannot be created.
    Lenient,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub access: Access,
    pub tuning: Tuning,
    pub durability: Durability,
    pub history: Duration,
    pub isolation: Isolation,
    /// `on_conflict`: whether `INSERT` replaces a row that has its key.
    pub replaces: bool,
    pub dump_mode: DumpMode,
    pub short_path: bool,
    /// Zero for none.
    pub statement_timeout: Duration,
    pub dialect: Dialect,
    pub escape_formulas: bool,
    pub file_access: bool,
    pub effort: Effort,
    /// Each a host and a port.
    pub workers: Arc<[String]>,
    pub search_path: SearchPath,
    /// `None` is UTC.
    pub zone: Option<Zone>,
    pub application_name: String,
}

impl Default for Settings {
    fn default() -> Self {
        let (memory_limit, threads) = *MACHINE;
        Self {
            access: Access::Auto,
            tuning: Tuning {
                threads,
                memory_limit,
                memtable_size: 64 << 20,
                auto_compact: true,
                busy_timeout: Duration::from_secs(5),
                writers: 1,
            },
            durability: Durability::Durable,
            history: Duration::ZERO,
            isolation: Isolation::Serializable,
            replaces: true,
            dump_mode: DumpMode::Off,
            short_path: true,
            statement_timeout: Duration::ZERO,
            dialect: Dialect::Silt,
            escape_formulas: true,
            file_access: true,
            effort: Effort::default(),
            workers: Arc::default(),
            search_path: None,
            zone: None,
            application_name: String::new(),
        }
    }
}

/// Whether the setting belongs to the handle rather than to a connection.
pub(crate) fn is_shared(name: &str) -> bool {
    matches!(name, "auto_compact" | "busy_timeout" | "memory_limit" | "memtable_size" | "threads")
}

impl Settings {
    /// The defaults under `levels`, weakest first.
    pub fn resolve<'a>(levels: impl IntoIterator<Item = &'a Values>) -> Result<Self> {
        let mut settings = Self::default();
        levels.into_iter().flatten().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(settings)
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let named = |error: Error| error.context(format!("invalid value for {name}"));
        match name {
            "access" => self.access = choice(value, &ACCESS).map_err(named)?,
            "application_name" => self.application_name = value.into(),
            "search_path" => self.search_path = search_path(value),
            "timezone" => self.zone = Zone::of_setting(value).map_err(named)?.unless_utc(),
            "auto_compact" => self.tuning.auto_compact = boolean(value).map_err(named)?,
            "busy_timeout" => self.tuning.busy_timeout = parse_duration(value).map_err(named)?,
            "dialect" => self.dialect = choice(value, &DIALECT).map_err(named)?,
            "durability" => self.durability = choice(value, &DURABILITY).map_err(named)?,
            "escape_formulas" => self.escape_formulas = boolean(value).map_err(named)?,
            "file_access" => self.file_access = boolean(value).map_err(named)?,
            "history" => self.history = parse_duration(value).map_err(named)?,
            "hnsw_ef" => self.effort.hnsw_ef = count(value, 1..=65_536).map_err(named)?,
            "isolation" => self.isolation = choice(value, &ISOLATION).map_err(named)?,
            "ivf_probes" => self.effort.ivf_probes = count(value, 1..=65_536).map_err(named)?,
            "ivf_refine" => self.effort.ivf_refine = count(value, 1..=65_536).map_err(named)?,
            "workers" => self.workers = addresses(value).map_err(named)?,
            "memory_limit" => {
                self.tuning.memory_limit =
                    size(value, MIN_MEMORY_LIMIT..=u64::MAX / 2).map_err(named)?
            }
            "memtable_size" => {
                self.tuning.memtable_size = size(value, 1 << 10..=1 << 30).map_err(named)?
            }
            "on_conflict" => self.replaces = on_conflict(value)?,
            "dump_mode" => self.dump_mode = choice(value, &DUMP_MODE).map_err(named)?,
            "short_path" => self.short_path = boolean(value).map_err(named)?,
            "statement_timeout" => self.statement_timeout = parse_duration(value).map_err(named)?,
            "threads" => self.tuning.threads = count(value, 1..=1024).map_err(named)?,
            _ => return Err(unknown(name)),
        }
        Ok(())
    }

    /// The setting's value, in a form that [`set`](Self::set) accepts.
    pub fn get(&self, name: &str) -> Result<String> {
        fn label<T: PartialEq>(value: T, choices: &[(&str, T)]) -> String {
            choices
                .iter()
                .find(|(_, choice)| *choice == value)
                .map_or("", |(label, _)| label)
                .into()
        }
        let size = |bytes: u64| {
            let (shift, unit) = [(30, "GB"), (20, "MB"), (10, "KB")]
                .into_iter()
                .find(|(shift, _)| bytes.trailing_zeros() >= *shift)
                .unwrap_or((0, "B"));
            format!("{}{unit}", bytes >> shift)
        };
        let duration = |time: Duration| format!("{}ms", time.as_secs_f64() * 1000.0);
        Ok(match name {
            "access" => label(self.access, &ACCESS),
            "application_name" => self.application_name.clone(),
            "search_path" => {
                self.search_path.as_ref().map_or(PUBLIC.into(), |path| path.join(", "))
            }
            "timezone" => self.zone.map_or("UTC".into(), |zone| zone.to_string()),
            // PostgreSQL's drivers ask for these, which never change.
            "client_encoding" | "server_encoding" => "UTF8".into(),
            "datestyle" => "ISO, MDY".into(),
            "intervalstyle" => "postgres".into(),
            "standard_conforming_strings" => "on".into(),
            "auto_compact" => self.tuning.auto_compact.to_string(),
            "busy_timeout" => duration(self.tuning.busy_timeout),
            "dialect" => label(self.dialect, &DIALECT),
            "durability" => label(self.durability, &DURABILITY),
            "escape_formulas" => self.escape_formulas.to_string(),
            "file_access" => self.file_access.to_string(),
            "history" if self.history.is_zero() => "0".into(),
            "history" => duration(self.history),
            "hnsw_ef" => self.effort.hnsw_ef.to_string(),
            "isolation" => label(self.isolation, &ISOLATION),
            "ivf_probes" => self.effort.ivf_probes.to_string(),
            "ivf_refine" => self.effort.ivf_refine.to_string(),
            "workers" if self.workers.is_empty() => "none".into(),
            "workers" => self.workers.join(","),
            "memory_limit" => size(self.tuning.memory_limit),
            "memtable_size" => size(self.tuning.memtable_size),
            "on_conflict" => label(self.replaces, &ON_CONFLICT),
            "dump_mode" => label(self.dump_mode, &DUMP_MODE),
            "short_path" => self.short_path.to_string(),
            "statement_timeout" if self.statement_timeout.is_zero() => "none".into(),
            "statement_timeout" => duration(self.statement_timeout),
            "threads" => self.tuning.threads.to_string(),
            _ => return Err(unknown(name)),
        })
    }
}

fn unknown(name: &str) -> Error {
    Error::unknown_name(format!("setting \"{name}\" not found"), name, NAMES)
}

/// Whether `value` of the setting or table option `on_conflict` means that `INSERT` replaces.
pub(crate) fn on_conflict(value: &str) -> Result<bool> {
    choice(value, &ON_CONFLICT).map_err(|error| error.context("invalid value for on_conflict"))
}

pub(crate) fn choice<T: Copy>(value: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|(label, _)| label.eq_ignore_ascii_case(value));
    found.map(|(_, choice)| *choice).ok_or_else(|| {
        let labels: Vec<_> = choices.iter().map(|(label, _)| *label).collect();
        Error::invalid(format!("'{value}' is not one of {}", labels.join(", ")))
    })
}

pub(crate) fn count(value: &str, allowed: RangeInclusive<usize>) -> Result<usize> {
    value.parse().ok().filter(|count| allowed.contains(count)).ok_or_else(|| {
        Error::invalid(format!("'{value}' is not from {} to {}", allowed.start(), allowed.end()))
    })
}

/// Names with commas between them, which need not be those of schemas that exist.
fn search_path(value: &str) -> SearchPath {
    let names = value.split(',').map(|name| name.trim().trim_matches('"'));
    let names: Vec<_> = names.filter(|name| !name.is_empty()).map(String::from).collect();
    (names != [PUBLIC]).then(|| names.into())
}

fn addresses(value: &str) -> Result<Arc<[String]>> {
    if value.trim().is_empty() || value.eq_ignore_ascii_case("none") {
        return Ok(Arc::default());
    }
    if !cfg!(feature = "distributed") {
        return Err(Error::unsupported(
            "this Silt was built without the cargo feature `distributed`",
        ));
    }
    let address = |text: &str| match text.trim().rsplit_once(':') {
        Some((host, port))
            if !host.is_empty()
                && !host.contains(['/', '@', ' '])
                && port.parse::<u16>().is_ok() =>
        {
            Ok(text.trim().into())
        }
        _ => Err(Error::invalid(format!("'{text}' is not an address such as '127.0.0.1:7001'"))),
    };
    value.split(',').map(address).collect()
}

pub(crate) fn boolean(value: &str) -> Result<bool> {
    Ok(parse_text(value, &Type::Boolean)? == Value::Boolean(true))
}

/// As in PostgreSQL, a kilobyte is 1,024 bytes.
fn size(value: &str, allowed: RangeInclusive<u64>) -> Result<u64> {
    let binary = ["KB", "MB", "GB", "TB"]
        .iter()
        .fold(value.to_uppercase(), |text, unit| text.replace(unit, &format!("{}iB", &unit[..1])));
    let bytes = binary
        .parse::<ByteSize>()
        .map_err(|_| Error::invalid(format!("'{value}' is not a size such as '64MB'")))?
        .0;
    match bytes {
        _ if bytes < *allowed.start() => {
            Err(Error::invalid(format!("'{value}' is below {}", ByteSize(*allowed.start()))))
        }
        _ if bytes > *allowed.end() => {
            Err(Error::invalid(format!("'{value}' is above {}", ByteSize(*allowed.end()))))
        }
        _ => Ok(bytes),
    }
}
