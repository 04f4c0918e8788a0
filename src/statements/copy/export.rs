//! `COPY … TO`, which streams a query's batches into a file.

use sqlparser::ast::{Expr, Ident, SelectItem, WildcardAdditionalOptions};

use crate::error::Result;
use crate::files::Export;
use crate::statements::context::Context;
use crate::statements::output::Output;
use crate::statements::resolver::{Resolver, file_options};
use crate::syntax::parse::{Copy, CopySource};
use crate::syntax::tree;

pub(crate) fn export(cx: &Context<'_>, copy: &Copy) -> Result<Output> {
    let options = file_options(cx, &copy.options)?;
    let query = match &copy.source {
        CopySource::Query(query) => (**query).clone(),
        CopySource::Table(name, columns) => {
            // As in PostgreSQL, generated columns are left out, so that the file can be read back.
            let table = cx.table(name).ok().filter(|table| !table.generated.is_empty());
            let given = table.filter(|_| columns.is_empty()).map(|table| {
                let name = |i: usize| Ident::with_quote('"', &table.schema.fields[i].name);
                Vec::from_iter(table.given_columns().into_iter().map(name))
            });
            let columns = given.as_ref().unwrap_or(columns);
            let listed = columns.iter().cloned().map(Expr::Identifier).map(SelectItem::UnnamedExpr);
            let items = match columns.is_empty() {
                true => vec![SelectItem::Wildcard(WildcardAdditionalOptions::default())],
                false => listed.collect(),
            };
            tree::select(items, vec![tree::table(name.clone())], None)?
        }
    };
    let plan = Resolver::new(cx).plan(query)?;
    let mut export = Export::create(&copy.path, &options, plan.columns())?;
    let mut rows = 0;
    for batch in cx.start(plan)? {
        let batch = batch?;
        export.write(batch.columns())?;
        rows += batch.num_rows() as u64;
    }
    export.finish().map(|()| Output::changed(rows))
}
