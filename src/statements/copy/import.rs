//! `COPY … FROM`, as one bulk write.

use crate::error::{Error, Result};
use crate::files;
use crate::plan::bind::write::{positions_of, require_given};
use crate::statements::context::Context;
use crate::statements::output::Output;
use crate::statements::resolver::file_options;
use crate::statements::write::{Writer, usual_on_key};
use crate::syntax::parse::{Copy, CopySource};
use crate::txn::Txn;

pub(crate) fn import(cx: &Context<'_>, txn: &mut Txn, copy: &Copy) -> Result<Output> {
    let options = file_options(cx, &copy.options)?;
    let CopySource::Table(name, columns) = &copy.source else {
        return Err(Error::syntax("COPY FROM needs a table"));
    };
    let table = cx.table(name)?;
    let wanted =
        if columns.is_empty() { table.given_columns() } else { positions_of(table, columns)? };
    wanted.iter().try_for_each(|&position| require_given(table, position))?;
    let fields: Vec<_> = wanted.iter().map(|&i| table.schema.fields[i].clone()).collect();
    let mut import = files::read_into(&copy.path, &options, &fields)?;
    let positions: Vec<_> = import.columns.iter().map(|&i| wanted[i]).collect();
    let mut writer = Writer::new(cx, txn, table)?;
    // The reader's errors name the file already. A constraint knows nothing of it.
    let mut unreadable = false;
    let inserted = writer.insert_batches(&positions, usual_on_key(cx, table), &mut || {
        import.batches.next().transpose().inspect_err(|_| unreadable = true)
    });
    let in_file = |error: Error| if unreadable { error } else { error.context(&copy.path) };
    inserted.and_then(|()| writer.finish()).map(Output::changed).map_err(in_file)
}
