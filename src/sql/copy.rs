//! `COPY`, and files as tables.

use super::Output;
use super::context::Context;
use super::dml::{OnKey, Writer, positions_of};
use super::parse::{Copy, CopySource};
use super::scope::Provider;
use crate::files::{self, Options};
use crate::txn::Txn;
use crate::value::Value;
use crate::{Error, Result};

fn require_file_access(cx: &Context<'_>) -> Result<()> {
    if cx.settings().file_access {
        Ok(())
    } else {
        Err(Error::unsupported("SQL cannot use files while file_access is off"))
    }
}

pub(super) fn import(cx: &Context<'_>, txn: &mut Txn, copy: &Copy) -> Result<Output> {
    require_file_access(cx)?;
    let CopySource::Table(name, columns) = &copy.source else {
        return Err(Error::syntax("COPY FROM needs a table"));
    };
    let table = cx.table(name)?;
    let wanted = if columns.is_empty() {
        table.schema.visible().collect()
    } else {
        positions_of(table, columns)?
    };
    let fields: Vec<_> = wanted.iter().map(|&i| table.schema.fields[i].clone()).collect();
    let mut import = files::read_into(&copy.path, &Options::parse(&copy.options)?, &fields)?;
    let positions: Vec<_> = import.columns.iter().map(|&i| wanted[i]).collect();
    let mut writer = Writer::new(cx, txn, table)?;
    writer.insert_batches(&positions, OnKey::usual(cx, table), &mut || {
        import.batches.next().transpose()
    })?;
    writer.finish().map(Output::changed)
}

pub(super) fn export(cx: &Context<'_>, _: &Copy) -> Result<Output> {
    require_file_access(cx)?;
    Err(Error::unsupported("COPY TO is not supported"))
}

/// The file that `FROM 'name'` reads. `is_table` says whether the catalog has that name.
pub(super) fn file_named(
    _: &Context<'_>,
    _name: &str,
    _is_table: bool,
) -> Result<Option<Provider>> {
    Ok(None)
}

/// `read_csv()` and its like.
pub(super) fn table_function(
    _: &Context<'_>,
    _: &str,
    _: Vec<(Option<String>, Value)>,
) -> Result<Option<Provider>> {
    Ok(None)
}
