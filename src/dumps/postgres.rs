//! What in the output of `pg_dump` only a server's catalog explains.
//!
//! Some defaults are a cast of text, which a server makes anew for each row:
//!
//! ```text
//! nextval(('ids'::text)::regclass)      nextval('public.ids'), though `ids` may come later
//! ('now'::text)::date                   CAST(now() AS DATE)
//! ```
//!
//! And a call with a schema, as `public.group_concat(a)`, means a function of the dump's. If that
//! was left out, Silt's own function of the same name must not take its place.

use std::ops::ControlFlow;

use sqlparser::ast::{self, ColumnOption, DataType, Expr, ObjectName, TableConstraint, Visit};

use super::client::Client;
use super::left_out;
use crate::catalog::{Catalog, ObjectId, QualifiedName};
use crate::error::{Error, Result};
use crate::session::Prepared;
use crate::statements::output::Output;
use crate::statements::settings::DumpMode;
use crate::syntax::names::qualify;
use crate::syntax::parse::{AlterAction, ColumnChange, SequenceOption, Statement};
use crate::syntax::types::sql_type;
use crate::syntax::{parse, tree, walk};
use crate::value::{Type, Value, same_name};

/// Silt's functions that a server gets from an extension, and so has in a schema of the user's.
const EXTENSION_FUNCTIONS: [&str; 7] = [
    "cosine_distance",
    "digest",
    "gen_random_uuid",
    "inner_product",
    "l2_distance",
    "levenshtein",
    "uuid_generate_v4",
];

/// The sequences that were created for a default, before the dump came to define them.
#[derive(Default)]
pub(super) struct EarlySequences(Vec<ObjectId>);

impl EarlySequences {
    pub fn create_table(
        &mut self,
        client: &mut Client<'_>,
        prepared: &Prepared,
        mut create: ast::CreateTable,
    ) -> Result<Output> {
        let (catalog, mut warnings) = (client.catalog()?, Vec::new());
        if client.session.state.settings.dump_mode == DumpMode::Lenient {
            warnings = take_broken_rules(&mut create, &catalog)?;
        }
        require_functions(&create, &catalog)?;
        let schema = catalog.schema_for(qualify(&create.name)?)?;
        for default in create.columns.iter_mut().flat_map(|column| &mut column.options) {
            if let ColumnOption::Default(default) = &mut default.option {
                self.respell_default(client, default, &schema)?;
            }
        }
        let mut output = client.execute(&Prepared::new(prepared.parsed.with(create.into())))?;
        output.warnings.extend(warnings);
        Ok(output)
    }

    /// `schema` is that of the default's table.
    fn respell_default(
        &mut self,
        client: &mut Client<'_>,
        default: &mut Expr,
        schema: &str,
    ) -> Result<()> {
        let mut respell = |part: &mut Expr| {
            let Expr::Cast { expr, data_type, .. } = part else { return Ok(()) };
            let Some(text) = text_in_cast(expr) else { return Ok(()) };
            if *data_type == DataType::Regclass {
                let name = self.sequence(client, &parse::name(&text)?, schema)?;
                *part = Expr::value(ast::Value::SingleQuotedString(name));
            } else if text == "now" && sql_type(data_type).is_ok_and(|ty| is_time(&ty)) {
                **expr = parse::expression("now()")?;
            }
            Ok(())
        };
        let failure = walk::expressions_mut(default, |part| match respell(part) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(error),
        });
        failure.break_value().map_or(Ok(()), Err)
    }

    /// The full name of the sequence that `written` means. One that is missing is created in `schema`.
    fn sequence(
        &mut self,
        client: &mut Client<'_>,
        written: &ObjectName,
        schema: &str,
    ) -> Result<String> {
        let (catalog, written) = (client.catalog()?, qualify(written)?);
        let name = QualifiedName::new(written.schema.unwrap_or(schema), written.name);
        if let Some(found) = catalog.find(name).or_else(|| catalog.find(written)) {
            return Ok(tree::quote_qualified(found.qualified_name()));
        }
        let sql = tree::quote_qualified(name);
        client.run(&format!("CREATE SEQUENCE {sql}"))?;
        self.0.push(client.catalog()?.sequence(name)?.id);
        Ok(sql)
    }

    /// Runs `prepared`, which creates the sequence `name`. One that came early gets its `options`.
    pub fn create_sequence(
        &mut self,
        client: &mut Client<'_>,
        prepared: &Prepared,
        name: &ObjectName,
        options: &[SequenceOption],
    ) -> Result<Output> {
        let existing = client.catalog()?.find(qualify(name)?).map(|object| object.id());
        if self.0.extract_if(.., |early| Some(*early) == existing).count() == 0 {
            return client.execute(prepared);
        }
        let options = [options, &[SequenceOption::Restart(None)]].concat();
        let alter = Statement::AlterSequence { name: name.clone(), if_exists: false, options };
        client.execute(&Prepared::new(prepared.parsed.with_any(alter)))
    }
}

fn is_time(ty: &Type) -> bool {
    matches!(ty.base(), Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz)
}

/// The text in `('…'::text)`.
fn text_in_cast(expr: &Expr) -> Option<String> {
    let Expr::Nested(inner) = expr else { return None };
    let Expr::Cast { expr, data_type: DataType::Text, .. } = &**inner else { return None };
    if let Some(Value::Text(text)) = tree::literal(expr) { Some(text) } else { None }
}

/// Takes out the defaults and checks that call a function which was left out, so that they do not
/// cost the table its rows. Gives a warning for each.
fn take_broken_rules(create: &mut ast::CreateTable, catalog: &Catalog) -> Result<Vec<String>> {
    let (table, mut warnings) = (qualify(&create.name)?.name.to_owned(), Vec::new());
    let mut is_sound = |what: &str, expr: &Expr| {
        let Err(error) = require_functions(expr, catalog) else { return true };
        warnings.push(left_out(&format!("{what} of table \"{table}\""), &error));
        false
    };
    for ast::ColumnDef { name, options, .. } in &mut create.columns {
        options.retain(|definition| match &definition.option {
            ColumnOption::Default(expr) => is_sound(&format!("a default for {name}"), expr),
            _ => true,
        });
    }
    create.constraints.retain(|constraint| match constraint {
        TableConstraint::Check(check) => is_sound("a check", &check.expr),
        _ => true,
    });
    Ok(warnings)
}

/// Fails if `statement` is a definition that calls a function which was left out.
pub(super) fn require_functions_of(statement: &Statement, client: &Client<'_>) -> Result<()> {
    use ast::Statement::{CreateIndex, CreateView};
    match statement {
        Statement::Standard(create) if matches!(**create, CreateView(_) | CreateIndex(_)) => {
            require_functions(&**create, &*client.catalog()?)
        }
        Statement::AlterTable(alter) => alter.actions.iter().try_for_each(|action| match action {
            AlterAction::AddConstraint(rule) | AlterAction::AddUnchecked(rule) => {
                require_functions(&**rule, &*client.catalog()?)
            }
            AlterAction::ChangeColumn { change, .. } => match &**change {
                ColumnChange::Default(default) => require_functions(default, &*client.catalog()?),
                _ => Ok(()),
            },
            _ => Ok(()),
        }),
        _ => Ok(()),
    }
}

fn require_functions(tree: &impl Visit, catalog: &Catalog) -> Result<()> {
    let missing = walk::expressions(tree, |expr| {
        if let Expr::Function(call) = expr
            && let Ok(QualifiedName { schema: Some(schema), name }) = qualify(&call.name)
            && catalog.schema(schema).is_some()
            && !EXTENSION_FUNCTIONS.iter().any(|known| same_name(known, name))
            && catalog.functions_named(name).next().is_none()
        {
            return ControlFlow::Break(format!("function \"{name}\" not found"));
        }
        ControlFlow::Continue(())
    });
    missing.break_value().map_or(Ok(()), |problem| Err(Error::no_such_function(problem)))
}
