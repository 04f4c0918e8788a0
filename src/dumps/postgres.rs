//! Defaults that `pg_dump` writes as a cast of text, which a server makes anew for each row.
//!
//! ```text
//! nextval(('ids'::text)::regclass)      nextval('ids')
//! ('now'::text)::date                   CAST(now() AS DATE)
//! ```

use std::ops::ControlFlow;

use sqlparser::ast::{self, ColumnOption, DataType, Expr};

use crate::error::Result;
use crate::syntax::types::sql_type;
use crate::syntax::{parse, tree, walk};
use crate::value::{Type, Value};

pub(super) fn respell_defaults(create: &mut ast::CreateTable) -> Result<()> {
    let now = parse::expression("now()")?;
    for option in create.columns.iter_mut().flat_map(|column| &mut column.options) {
        let ColumnOption::Default(default) = &mut option.option else { continue };
        let _ = walk::expressions_mut(default, |part| {
            if let Expr::Cast { expr, data_type, .. } = part
                && let Some(literal) = text_literal(expr).cloned()
            {
                if *data_type == DataType::Regclass {
                    *part = literal;
                } else if tree::literal(&literal) == Some(Value::Text("now".into()))
                    && sql_type(data_type).is_ok_and(|ty| is_time(&ty))
                {
                    **expr = now.clone();
                }
            }
            ControlFlow::<()>::Continue(())
        });
    }
    Ok(())
}

fn is_time(ty: &Type) -> bool {
    matches!(ty.base(), Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz)
}

/// The literal in `('…'::text)`.
fn text_literal(expr: &Expr) -> Option<&Expr> {
    let Expr::Nested(inner) = expr else { return None };
    let Expr::Cast { expr, data_type: DataType::Text, .. } = &**inner else { return None };
    matches!(**expr, Expr::Value(_)).then_some(expr)
}
