//! Runs each kind of statement, given a transaction and settings.

pub(crate) mod cgroup;
pub(crate) mod context;
pub(crate) mod copy;
pub(crate) mod ddl;
pub(crate) mod editions;
pub(crate) mod expression;
pub(crate) mod inspect;
pub(crate) mod instance;
pub(crate) mod output;
pub(crate) mod scope;
pub(crate) mod sequences;
pub(crate) mod settings;
pub(crate) mod short;
pub(crate) mod short_search;
pub(crate) mod upkeep;
pub(crate) mod view_logs;
pub(crate) mod views;
pub(crate) mod write;
