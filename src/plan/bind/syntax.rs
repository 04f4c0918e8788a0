//! Passes over a statement's syntax before it is bound.

use std::convert::Infallible;
use std::ops::ControlFlow;

use sqlparser::ast::{
    self, BinaryOperator, Expr, Ident, SelectItem, SetExpr, VisitMut, VisitorMut,
};

use crate::error::{Error, Result};
use crate::functions;
use crate::plan::stack::Height;
use crate::syntax::walk;

/// `a + b + c + ...` is flat to the parser, but as deep as it is long to everything after.
const MAX_DEPTH: usize = 10_000;

/// How large a statement's trees will grow.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shape {
    depth: usize,
    deepest: usize,
    longest_conjunction: usize,
    /// Tables and queries, each of which may become a join on top of the others.
    relations: usize,
}

impl Shape {
    pub fn height(self) -> Height {
        Height(self.deepest + self.longest_conjunction + self.relations)
    }

    pub fn check(self) -> Result<()> {
        if self.deepest > MAX_DEPTH {
            return Err(Error::limit(format!(
                "an expression chains more than {MAX_DEPTH} operators, which is the nesting limit"
            )));
        }
        Ok(())
    }
}

/// Measures `syntax`, and balances its chains of `AND` and `OR`. Safe on any stack.
pub(crate) fn measure(syntax: &mut impl VisitMut) -> Shape {
    let mut shape = Shape::default();
    let ControlFlow::Continue(()) = walk::with_visitor(syntax, &mut shape);
    shape
}

/// The height of an expression that outlives its statement, once [`measure`] has balanced it.
pub(crate) fn height_of(expr: &mut Expr) -> Height {
    measure(expr).height()
}

impl VisitorMut for Shape {
    type Break = Infallible;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if let Expr::BinaryOp { left, op: op @ (BinaryOperator::And | BinaryOperator::Or), right } =
            expr
            && is_chain(left, op)
            && !is_chain(right, op)
        {
            let op = op.clone();
            let operands = unchain(std::mem::replace(expr, Expr::value(ast::Value::Null)), &op);
            if op == BinaryOperator::And {
                // The optimizer chains conjuncts up again.
                self.longest_conjunction = self.longest_conjunction.max(operands.len());
            }
            *expr = balanced(operands, &op);
        }
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<Infallible> {
        self.relations += 2;
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Infallible> {
        let tables = select.from.iter().map(|from| 1 + from.joins.len());
        self.relations += 1 + tables.sum::<usize>();
        ControlFlow::Continue(())
    }
}

fn is_chain(expr: &Expr, of: &BinaryOperator) -> bool {
    matches!(expr, Expr::BinaryOp { op, .. } if op == of)
}

fn unchain(mut expr: Expr, of: &BinaryOperator) -> Vec<Expr> {
    let mut operands = Vec::new();
    loop {
        match expr {
            Expr::BinaryOp { left, op, right } if op == *of => {
                operands.push(*right);
                expr = *left;
            }
            first => {
                operands.push(first);
                operands.reverse();
                return operands;
            }
        }
    }
}

fn balanced(mut operands: Vec<Expr>, op: &BinaryOperator) -> Expr {
    if operands.len() == 1 {
        return operands.swap_remove(0);
    }
    let right = Box::new(balanced(operands.split_off(operands.len() / 2), op));
    Expr::BinaryOp { left: Box::new(balanced(operands, op)), op: op.clone(), right }
}

/// Names each output column after what was written, then lets `functions` rewrite that.
pub(crate) fn prepare(syntax: &mut impl VisitMut) -> Result<()> {
    walk::with_visitor(syntax, &mut Prepare).break_value().map_or(Ok(()), Err)
}

/// Gives each of `items` that has no name of its own the one that PostgreSQL would.
pub(crate) fn name_outputs(items: &mut [SelectItem]) {
    for item in items {
        if let SelectItem::UnnamedExpr(expr) = item
            && written_column(expr).is_none()
        {
            let alias = Ident::new(output_name(expr).unwrap_or_else(|| "?column?".into()));
            let expr = std::mem::replace(expr, Expr::value(ast::Value::Null));
            *item = SelectItem::ExprWithAlias { expr, alias };
        }
    }
}

struct Prepare;

impl VisitorMut for Prepare {
    type Break = Error;

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Error> {
        name_outputs(&mut select.projection);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match functions::rewrite_syntax(expr) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(super::place(error, expr)),
        }
    }
}

/// The name's last part, if `expr` is just a name.
pub(super) fn written_column(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        _ => None,
    }
}

/// The name that PostgreSQL gives a column with no alias.
pub(super) fn output_name(expr: &Expr) -> Option<String> {
    source_name(expr).or_else(|| match expr {
        Expr::Nested(inner) => output_name(inner),
        Expr::Cast { data_type, .. } => Some(type_name(data_type)),
        Expr::TypedString(typed) => Some(type_name(&typed.data_type)),
        Expr::Interval(_) => Some("interval".into()),
        Expr::Case { .. } => Some("case".into()),
        _ => None,
    })
}

/// The column or function that the value comes from. Such a name shows through a cast.
fn source_name(expr: &Expr) -> Option<String> {
    let fixed = match expr {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => &written_column(expr)?.value,
        Expr::Function(call) => return Some(call.name.0.last()?.as_ident()?.value.to_lowercase()),
        Expr::Nested(inner)
        | Expr::Cast { expr: inner, .. }
        | Expr::Collate { expr: inner, .. }
        | Expr::Case { else_result: Some(inner), .. } => return source_name(inner),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let field = access_chain.iter().rev().find_map(|access| match access {
                ast::AccessExpr::Dot(field) => Some(field),
                ast::AccessExpr::Subscript(_) => None,
            });
            return source_name(field.unwrap_or(root));
        }
        Expr::Subquery(query) => match &*query.body {
            SetExpr::Select(select) => match select.projection.first()? {
                SelectItem::UnnamedExpr(inner) => return output_name(inner),
                SelectItem::ExprWithAlias { alias, .. } => &alias.value,
                _ => return None,
            },
            _ => return None,
        },
        Expr::Exists { negated: false, .. } => "exists",
        Expr::Array(_) => "array",
        Expr::Tuple(_) => "row",
        Expr::Extract { .. } => "extract",
        Expr::Substring { shorthand: true, .. } => "substr",
        Expr::Substring { .. } => "substring",
        Expr::Position { .. } => "position",
        Expr::Overlay { .. } => "overlay",
        Expr::Ceil { .. } => "ceil",
        Expr::Floor { .. } => "floor",
        Expr::AtTimeZone { .. } => "timezone",
        Expr::Trim { trim_where: Some(ast::TrimWhereField::Leading), .. } => "ltrim",
        Expr::Trim { trim_where: Some(ast::TrimWhereField::Trailing), .. } => "rtrim",
        Expr::Trim { .. } => "btrim",
        _ => return None,
    };
    Some(fixed.to_owned())
}

fn type_name(data_type: &ast::DataType) -> String {
    use ast::DataType as D;
    let name = match data_type {
        D::SmallInt(_) => "int2",
        D::Int(_) | D::Integer(_) => "int4",
        D::BigInt(_) => "int8",
        D::Real => "float4",
        D::Float(_) | D::Double(_) | D::DoublePrecision => "float8",
        D::Decimal(_) | D::Dec(_) => "numeric",
        D::Boolean => "bool",
        other => &other.to_string(),
    };
    name.chars().take_while(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}
