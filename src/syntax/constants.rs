//! Lifting the constants out of a statement, so that statements that differ only in them share one
//! parse and one plan.
//!
//! ```text
//! text        SELECT round(total, 2) FROM orders WHERE id = 17 AND state = 'open'
//! skeleton    SELECT round(total, #) FROM orders WHERE id = #  AND state = '
//! lifted      SELECT round(total, 2) FROM orders WHERE id = $1 AND state = $2
//! ```
//!
//! The skeleton is found by the lexer alone. Which of its constants can become parameters is decided
//! once, from the syntax tree: only those in places where a parameter means just the same. The others
//! must be the same again for the lifted statement to serve.

use std::convert::Infallible;
use std::ops::ControlFlow;

use sqlparser::ast::{self, BinaryOperator, DataType, Expr, Statement, UnaryOperator};
use sqlparser::tokenizer::Location;

use super::lexer::{Dialect, Token, TokenKind, tokens};
use super::walk::{self, PartMut};
use super::{names, tree};
use crate::value::{Value, same_name, text};

/// Functions whose constant arguments are lifted. Those of others often shape the plan.
const FUNCTIONS: [&str; 5] = ["bm25", "coalesce", "lower", "matches", "upper"];

/// A statement's text, taken apart.
pub(crate) struct Skeleton<'a> {
    /// The text with a mark in the place of each constant.
    pub key: String,
    constants: Vec<Token<'a>>,
}

/// What became of each constant of a skeleton.
pub(crate) struct Lifting(Vec<Fate>);

enum Fate {
    /// It is the next parameter, with the minus sign before it if there is one.
    Lifted {
        is_negated: bool,
    },
    Kept(Box<str>),
}

impl<'a> Skeleton<'a> {
    pub fn of(sql: &'a str) -> Self {
        let (mut key, mut constants, mut copied) =
            (String::with_capacity(sql.len()), Vec::new(), 0);
        for token in tokens(sql, Dialect::Silt) {
            let mark = match token.kind {
                TokenKind::Number if is_plain_number(token.text) => "\0#",
                TokenKind::String if is_plain_string(token.text) => "\0'",
                _ => continue,
            };
            key.push_str(&sql[copied..token.start]);
            key.push_str(mark);
            copied = token.end();
            constants.push(token);
        }
        key.push_str(&sql[copied..]);
        Self { key, constants }
    }

    /// The parameters for a statement that was lifted as `lifting` says, if that one serves.
    pub fn parameters(&self, lifting: &Lifting) -> Option<Vec<Value>> {
        let mut values = Vec::with_capacity(self.constants.len());
        for (token, fate) in self.constants.iter().zip(&lifting.0) {
            match fate {
                Fate::Kept(text) if **text == *token.text => {}
                Fate::Kept(_) => return None,
                Fate::Lifted { is_negated } => values.push(value_of(token, *is_negated)?),
            }
        }
        (self.constants.len() == lifting.0.len()).then_some(values)
    }

    /// A lifting that keeps every constant where it is.
    pub fn keep_all(&self) -> Lifting {
        Lifting(self.constants.iter().map(|token| Fate::Kept(token.text.into())).collect())
    }

    /// Puts parameters in the place of constants in `statement`, which is `sql` parsed, and has no
    /// parameters yet.
    pub fn lift(&self, sql: &str, statement: &mut Statement) -> Lifting {
        let (mut lifting, starts) = (self.keep_all(), self.locations(sql));
        if groups_by_subquery(statement) {
            return lifting;
        }
        let constant_at = |expr: &Expr| {
            let (written, is_negated) = constant(expr)?;
            let number = starts.binary_search(&written.span.start).ok()?;
            let token = &self.constants[number];
            let same = value_of(token, is_negated)? == literal_value(expr)?;
            same.then_some((number, is_negated))
        };
        // A parameter's number is known only once all of those before it are.
        liftable(statement, &mut |expr| {
            if let Some((number, is_negated)) = constant_at(expr) {
                lifting.0[number] = Fate::Lifted { is_negated };
            }
        });
        let lifted = lifting.0.iter().enumerate().filter(|(_, f)| matches!(f, Fate::Lifted { .. }));
        let lifted: Vec<usize> = lifted.map(|(number, _)| number).collect();
        liftable(statement, &mut |expr| {
            let position = constant_at(expr).and_then(|(n, _)| lifted.binary_search(&n).ok());
            let Some(position) = position else { return };
            let parameter = ast::Value::Placeholder(format!("${}", position + 1));
            match expr {
                Expr::TypedString(typed) => typed.value.value = parameter,
                other => *other = Expr::value(parameter),
            }
        });
        lifting
    }

    /// The line and the column at which each constant starts.
    fn locations(&self, sql: &str) -> Vec<Location> {
        let (mut at, mut offset) = (Location::new(1, 1), 0);
        let mut advance = |token: &Token<'_>| {
            for character in sql[offset..token.start].chars() {
                at = match character {
                    '\n' => Location::new(at.line + 1, 1),
                    _ => Location::new(at.line, at.column + 1),
                };
            }
            offset = token.start;
            at
        };
        self.constants.iter().map(&mut advance).collect()
    }
}

impl Lifting {
    /// How many constants became parameters.
    pub fn count(&self) -> usize {
        self.0.iter().filter(|fate| matches!(fate, Fate::Lifted { .. })).count()
    }
}

/// Whether a key of `GROUP BY` holds a subquery. The select list finds such a key by its syntax,
/// constants included, so those must stay in place.
fn groups_by_subquery(statement: &mut Statement) -> bool {
    let found = walk::parts_mut(statement, |part| match part {
        PartMut::Select(ast::Select {
            group_by: ast::GroupByExpr::Expressions(keys, _), ..
        }) if keys.iter().any(tree::has_subquery) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

fn is_plain_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}

/// Whether `text` is in plain quotes, and those are closed.
fn is_plain_string(text: &str) -> bool {
    let quotes = text.bytes().filter(|byte| *byte == b'\'').count();
    text.starts_with('\'') && text.ends_with('\'') && quotes % 2 == 0 && !text.contains('\0')
}

fn value_of(token: &Token<'_>, is_negated: bool) -> Option<Value> {
    match token.kind {
        TokenKind::Number if is_negated => text::number(&format!("-{}", token.text)).ok(),
        TokenKind::Number => text::number(token.text).ok(),
        _ => Some(Value::Text(token.text[1..token.text.len() - 1].replace("''", "'"))),
    }
}

/// The number or the string that `expr` is, and whether it has a minus sign before it.
fn constant(expr: &Expr) -> Option<(&ast::ValueWithSpan, bool)> {
    match expr {
        Expr::Value(value) => Some((value, false)),
        Expr::TypedString(typed) if is_date_or_timestamp(&typed.data_type) => {
            Some((&typed.value, false))
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match &**expr {
            Expr::Value(value) if matches!(value.value, ast::Value::Number(..)) => {
                Some((value, true))
            }
            _ => None,
        },
        _ => None,
    }
}

fn literal_value(expr: &Expr) -> Option<Value> {
    match expr {
        Expr::TypedString(typed) => tree::literal(&Expr::Value(typed.value.clone())),
        other => tree::literal(other),
    }
}

fn is_date_or_timestamp(ty: &DataType) -> bool {
    matches!(ty, DataType::Date | DataType::Timestamp(..))
}

/// Calls `visit` with each expression that stands where a constant can be lifted.
fn liftable(statement: &mut Statement, visit: &mut dyn FnMut(&mut Expr)) {
    written_values(statement, visit);
    let ControlFlow::<Infallible>::Continue(()) = walk::parts_mut(statement, |part| {
        match part {
            PartMut::Expr(expr) => operands(expr, visit),
            PartMut::Query(query) => {
                if let Some(ast::LimitClause::LimitOffset { limit, offset, .. }) =
                    &mut query.limit_clause
                {
                    if let Some(limit) = limit {
                        visit(limit);
                    }
                    if let Some(offset) = offset {
                        visit(&mut offset.value);
                    }
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
}

/// The values that a write gives to columns.
fn written_values(statement: &mut Statement, visit: &mut dyn FnMut(&mut Expr)) {
    let assignments = match statement {
        Statement::Update(update) => &mut update.assignments,
        Statement::Insert(insert) => {
            if let Some(query) = &mut insert.source
                && let ast::SetExpr::Values(values) = &mut *query.body
            {
                values.rows.iter_mut().flat_map(|row| &mut row.content).for_each(&mut *visit);
            }
            match &mut insert.on {
                Some(ast::OnInsert::OnConflict(ast::OnConflict {
                    action: ast::OnConflictAction::DoUpdate(update),
                    ..
                })) => &mut update.assignments,
                _ => return,
            }
        }
        _ => return,
    };
    assignments.iter_mut().for_each(|assignment| visit(&mut assignment.value));
}

fn operands(expr: &mut Expr, visit: &mut dyn FnMut(&mut Expr)) {
    use BinaryOperator::*;
    let mut value_or_row = |operand: &mut Expr| match operand {
        Expr::Tuple(fields) => fields.iter_mut().for_each(&mut *visit),
        value => visit(value),
    };
    match expr {
        Expr::BinaryOp { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }
        | Expr::BinaryOp { left, op: Plus | Minus | Multiply | StringConcat, right } => {
            value_or_row(left);
            value_or_row(right);
        }
        Expr::Between { low, high, .. } => {
            value_or_row(low);
            value_or_row(high);
        }
        Expr::Case { conditions, else_result, .. } => {
            let results = conditions.iter_mut().map(|branch| &mut branch.result);
            results.chain(else_result.as_deref_mut()).for_each(value_or_row);
        }
        Expr::InList { list, .. } => list.iter_mut().for_each(value_or_row),
        Expr::Like { pattern, .. } | Expr::ILike { pattern, .. } => value_or_row(pattern),
        Expr::Cast { expr, data_type, .. }
            if is_date_or_timestamp(data_type) || *data_type == DataType::Uuid =>
        {
            value_or_row(expr);
        }
        Expr::Function(call) => {
            let name = names::last_part(&call.name);
            if name.is_some_and(|name| FUNCTIONS.iter().any(|f| same_name(f, &name.value)))
                && let ast::FunctionArguments::List(list) = &mut call.args
            {
                for arg in &mut list.args {
                    if let ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(value)) = arg {
                        value_or_row(value);
                    }
                }
            }
        }
        _ => {}
    }
}
