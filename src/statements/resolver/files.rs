//! Files that a query names: `FROM 'a.csv'`, and `read_csv()` and its like.

use std::sync::Arc;

use super::file_source::FileSource;
use crate::error::{Error, Result};
use crate::files::{Allowance, FileTable, Format, Options};
use crate::statements::context::{Context, Provider};
use crate::value::Value;

/// Parses the options that were `given`, and adds the memory and threads that the statement may use.
/// Every use of a file starts here, so this is where `file_access` is enforced.
pub(crate) fn file_options(
    cx: &Context<'_>,
    given: &[(String, Option<String>)],
) -> Result<Options> {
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
    options.pipes = cx.connection.pipes.clone();
    options.warnings = cx.connection.warnings.clone();
    options.zone = settings.zone;
    options.escape_formulas.get_or_insert(settings.escape_formulas);
    Ok(options)
}

/// The file that `FROM 'name'` reads, where no object has that name.
///
/// A name with no dot or slash is never a file, so a mistyped table does not read one by chance.
pub(super) fn named(cx: &Context<'_>, name: &str) -> Result<Option<Provider>> {
    if !name.contains(['.', '/', '\\']) {
        return Ok(None);
    }
    open(name, &file_options(cx, &[])?).map(Some)
}

/// `read_csv()` and its like: a path, then the options of `COPY` as named arguments.
pub(super) fn table_function(
    cx: &Context<'_>,
    name: &str,
    args: Vec<(Option<String>, Value)>,
) -> Result<Option<Provider>> {
    let format = match name {
        "read_csv" | "read_csv_auto" => Format::Csv,
        "read_json" | "read_json_auto" | "read_ndjson" => Format::Json,
        "read_parquet" => Format::Parquet,
        "read_xlsx" => Format::Xlsx,
        _ => return Ok(None),
    };
    let misuse =
        || Error::syntax(format!("{name} takes a path, then options written as name => value"));
    let [(None, Value::Text(path)), rest @ ..] = &args[..] else { return Err(misuse()) };
    let given = rest.iter().map(|(option, value)| match option {
        Some(option) if !value.is_null() => Ok((option.clone(), Some(value.to_string()))),
        _ => Err(misuse()),
    });
    let mut options = file_options(cx, &given.collect::<Result<Vec<_>>>()?)?;
    options.format.get_or_insert(format);
    open(path, &options).map(Some)
}

fn open(path: &str, options: &Options) -> Result<Provider> {
    Ok(Arc::new(FileSource::new(FileTable::open(path, options)?)))
}
