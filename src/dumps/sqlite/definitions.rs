//! Views, triggers and indexes, whose expressions are translated for the rows that have been loaded.

use sqlparser::ast::{self, Expr};

use super::Schema;
use crate::dumps::client::Client;
use crate::dumps::translate::{Kind, Source, replace};
use crate::error::Result;
use crate::statements::output::Output;
use crate::syntax::names::qualify;
use crate::syntax::parse::{self, CreateTrigger};

impl Schema {
    pub fn create_view(
        &mut self,
        client: &mut Client<'_>,
        view: &ast::CreateView,
    ) -> Result<Output> {
        let (sql, mut columns) = self.translate(client, Vec::new(), |t| t.view(&view.query))?;
        let existed = client.catalog()?.find(qualify(&view.name)?).is_some();
        let output = parse::with_stack_for(&sql, || {
            let query = Box::new(parse::query(&sql)?);
            client.run(&ast::CreateView { query, ..view.clone() }.to_string())
        })?;
        self.settle_all();
        for (column, listed) in columns.iter_mut().zip(&view.columns) {
            column.name.clone_from(&listed.name.value);
        }
        if !(existed && view.if_not_exists) {
            self.views
                .insert(client.catalog()?.require("view", qualify(&view.name)?)?.id(), columns);
        }
        Ok(output)
    }

    pub fn create_trigger(
        &mut self,
        client: &mut Client<'_>,
        create: &CreateTrigger,
    ) -> Result<Output> {
        let on = client.session.read(client.call, |cx| self.relation(cx, &create.table))?;
        let rows = ["old", "new"].map(|name| Source::trigger_row(name, on.clone()));
        let mut create = create.clone();
        self.translate(client, rows.into(), |translator| {
            if let Some(condition) = &mut create.condition {
                let sql = translator.condition(condition);
                replace(condition, sql)?;
            }
            create.body.iter_mut().try_for_each(|statement| translator.statement(statement))
        })?;
        let output = client.run(&create.to_string())?;
        self.settle_all();
        Ok(output)
    }

    pub fn create_index(
        &mut self,
        client: &mut Client<'_>,
        create: &ast::CreateIndex,
    ) -> Result<Output> {
        let table = client.session.read(client.call, |cx| cx.table(&create.table_name).cloned())?;
        let (own, mut create) =
            (Source::own_table(&table.name, self.relation_of(&table)), create.clone());
        let is_translated = self.translate(client, vec![own], |translator| {
            let mut is_translated = create.predicate.is_some();
            if let Some(condition) = &mut create.predicate {
                *condition = parse::expression(&translator.condition(condition)?)?;
            }
            for column in &mut create.columns {
                // A collation means nothing to a column that holds no text.
                if let Expr::Collate { expr, .. } = &column.column.expr
                    && translator
                        .kind(expr)
                        .is_ok_and(|kind| !matches!(kind, Kind::Text | Kind::Mixed))
                {
                    column.column.expr = (**expr).clone();
                }
                let key = match &mut column.column.expr {
                    Expr::Collate { expr, .. } => &mut **expr,
                    key => key,
                };
                match key {
                    Expr::Identifier(name) => name.quote_style = Some('"'),
                    // Here SQLite takes a string for a name.
                    Expr::Value(ast::ValueWithSpan {
                        value: ast::Value::SingleQuotedString(name),
                        ..
                    }) => {
                        *key = Expr::Identifier(ast::Ident::with_quote('"', name.as_str()));
                    }
                    _ => {
                        *key = parse::expression(&format!("({})", translator.key(key)?))?;
                        is_translated = true;
                    }
                }
            }
            Ok(is_translated)
        })?;
        if let Some(loaded) = self.tables.get_mut(&table.id).filter(|_| is_translated) {
            loaded.definition = None;
        }
        client.run(&create.to_string())
    }
}
