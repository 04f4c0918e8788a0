//! Parsed statements, and a connection's cache of them by their text.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use sqlparser::ast::Statement as S;

use crate::error::Result;
use crate::statements::run::PlanCache;
use crate::syntax::Dialect;
use crate::syntax::constants::{Lifting, Skeleton};
use crate::syntax::parse::{self, Parsed, Statement};
use crate::syntax::tree::{self, Locking};
use crate::value::Value;

/// A longer statement is parsed each time. A syntax tree is about a hundred times its text.
const MAX_TEXT_BYTES: usize = 8 << 10;
const CACHE_TEXT_BYTES: u64 = 128 << 10;

/// A parsed statement, with the plans that were made from it.
pub(crate) struct Prepared {
    pub parsed: Parsed,
    pub plans: PlanCache,
    /// Set if it has `FOR UPDATE` or `FOR SHARE`.
    pub locking: Option<Locking>,
}

impl Prepared {
    pub fn new(parsed: Parsed) -> Self {
        let locking = match &parsed.statement {
            Statement::Standard(statement) => parsed.with_stack(|| tree::locking(statement)),
            _ => None,
        };
        Self { parsed, plans: PlanCache::default(), locking }
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        self.parsed.with_stack(|| self.plans.clear());
    }
}

/// The statements that a connection has lately been given as text, by their skeletons.
pub(super) struct StatementCache(Cache<String, Entry, ByLength>);

struct Entry {
    prepared: Arc<Prepared>,
    lifting: Lifting,
}

#[derive(Clone)]
struct ByLength;

impl Weighter<String, Entry> for ByLength {
    fn weight(&self, key: &String, _: &Entry) -> u64 {
        key.len() as u64 + 64
    }
}

impl StatementCache {
    pub fn new() -> Self {
        Self(Cache::with_weighter(CACHE_TEXT_BYTES, ByLength))
    }

    /// A statement that means `sql`, and the values of the constants that were lifted out of it.
    pub fn prepare(&mut self, sql: &str, dialect: Dialect) -> Result<(Arc<Prepared>, Vec<Value>)> {
        let as_written = |parsed| (Arc::new(Prepared::new(parsed)), Vec::new());
        // A NUL could pose as the mark of a constant.
        if dialect != Dialect::Silt || sql.len() > MAX_TEXT_BYTES || sql.contains('\0') {
            return parse::single(sql, dialect).map(as_written);
        }
        let skeleton = Skeleton::of(sql);
        if let Some(entry) = self.0.get(&skeleton.key)
            && let Some(values) = skeleton.parameters(&entry.lifting)
        {
            return Ok((entry.prepared.clone(), values));
        }
        let parsed = parse::single(sql, dialect)?;
        let Statement::Standard(statement) = &parsed.statement else {
            return Ok(as_written(parsed));
        };
        let (parsed, lifting) = match **statement {
            S::Query(_) | S::Insert(_) | S::Update(_) | S::Delete(_) | S::Merge(_)
                if parsed.parameters.is_empty() && parsed.more_rows.is_none() =>
            {
                parsed.with_stack(|| {
                    let mut lifted = S::clone(statement);
                    let lifting = skeleton.lift(sql, &mut lifted);
                    let mut lifted = parsed.with(lifted);
                    lifted.parameters = vec![None; lifting.count()];
                    (lifted, lifting)
                })
            }
            _ => (parsed, skeleton.keep_all()),
        };
        let values = skeleton.parameters(&lifting).unwrap_or_default();
        let prepared = Arc::new(Prepared::new(parsed));
        self.0.insert(skeleton.key, Entry { prepared: prepared.clone(), lifting });
        Ok((prepared, values))
    }
}
