//! `COPY … TO`, which streams a query's batches into a file.

use sqlparser::ast::{Expr, SelectItem, WildcardAdditionalOptions};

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
