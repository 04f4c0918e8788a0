//! `COPY`, and files as tables.

mod table;

use std::sync::Arc;

use sqlparser::ast::{Expr, SelectItem, WildcardAdditionalOptions};

use self::table::FileSource;
use super::context::Context;
use super::output::Output;
use super::scope::{Provider, Scope};
use super::write::{OnKey, Writer, positions_of};
use crate::error::{Error, Result};
use crate::files::{self, Allowance, Export, FileTable, Format, Options};
use crate::syntax::parse::{Copy, CopySource, object_name};
use crate::syntax::tree;
use crate::txn::Txn;
use crate::value::Value;

/// `given`, with what the statement may use. Every way to a file passes here, and so `file_access`.
fn options(cx: &Context<'_>, given: &[(String, Option<String>)]) -> Result<Options> {
    let settings = cx.settings();
    if !settings.file_access {
        return Err(Error::unsupported("SQL cannot use files while file_access is off"));
    }
    let (mut options, interrupter) = (Options::parse(given)?, cx.interrupter.clone());
    options.allowance = Allowance {
        bytes: settings.tuning.query_bytes() / 2,
        threads: settings.tuning.threads,
        proceed: Arc::new(move || interrupter.check()),
    };
    options.pipes = cx.session.pipes.clone();
    Ok(options)
}

pub(crate) fn import(cx: &Context<'_>, txn: &mut Txn, copy: &Copy) -> Result<Output> {
    let options = options(cx, &copy.options)?;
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
    let mut import = files::read_into(&copy.path, &options, &fields)?;
    let positions: Vec<_> = import.columns.iter().map(|&i| wanted[i]).collect();
    let mut writer = Writer::new(cx, txn, table)?;
    // The reader's errors name the file already. A constraint knows nothing of it.
    let mut unreadable = false;
    let inserted = writer.insert_batches(&positions, OnKey::usual(cx, table), &mut || {
        import.batches.next().transpose().inspect_err(|_| unreadable = true)
    });
    let in_file = |error: Error| if unreadable { error } else { error.context(&copy.path) };
    inserted.and_then(|()| writer.finish()).map(Output::changed).map_err(in_file)
}

pub(crate) fn export(cx: &Context<'_>, copy: &Copy) -> Result<Output> {
    let options = options(cx, &copy.options)?;
    let query = match &copy.source {
        CopySource::Query(query) => (**query).clone(),
        CopySource::Table(name, columns) => {
            let name = &object_name(name)?.value;
            let listed = columns.iter().cloned().map(Expr::Identifier).map(SelectItem::UnnamedExpr);
            let items = match columns.is_empty() {
                true => vec![SelectItem::Wildcard(WildcardAdditionalOptions::default())],
                false => listed.collect(),
            };
            tree::select(items, vec![tree::table(name, name)], None)?
        }
    };
    let plan = cx.plan(&Scope::new(cx), query)?;
    let mut export = Export::create(&copy.path, &options, plan.columns())?;
    let mut rows = 0;
    for batch in cx.start(plan)? {
        let batch = batch?;
        export.write(batch.columns())?;
        rows += batch.num_rows() as u64;
    }
    export.finish().map(|()| Output::changed(rows))
}

/// The file that `FROM 'name'` reads. `is_table` says whether the catalog has that name.
///
/// A name with no dot or slash is never a file, so a mistyped table does not read one by chance.
pub(crate) fn file_named(cx: &Context<'_>, name: &str, is_table: bool) -> Result<Option<Provider>> {
    if is_table || !name.contains(['.', '/', '\\']) {
        return Ok(None);
    }
    open(name, &options(cx, &[])?).map(Some)
}

/// `read_csv()` and its like: a path, then the options of `COPY` as named arguments.
pub(crate) fn table_function(
    cx: &Context<'_>,
    name: &str,
    args: Vec<(Option<String>, Value)>,
) -> Result<Option<Provider>> {
    let format = match name {
        "read_csv" | "read_csv_auto" => Format::Csv,
        "read_json" | "read_json_auto" | "read_ndjson" => Format::Json,
        "read_parquet" => Format::Parquet,
        _ => return Ok(None),
    };
    let misuse =
        || Error::syntax(format!("{name} takes a path, then options written as name => value"));
    let [(None, Value::Text(path)), rest @ ..] = &args[..] else { return Err(misuse()) };
    let given = rest.iter().map(|(option, value)| match option {
        Some(option) if !value.is_null() => Ok((option.clone(), Some(value.to_string()))),
        _ => Err(misuse()),
    });
    let mut options = options(cx, &given.collect::<Result<Vec<_>>>()?)?;
    options.format.get_or_insert(format);
    open(path, &options).map(Some)
}

fn open(path: &str, options: &Options) -> Result<Provider> {
    Ok(Arc::new(FileSource::new(FileTable::open(path, options)?)))
}
