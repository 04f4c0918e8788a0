//! Operators, and the forms such as `SUBSTRING(a FROM b)` that are calls with a syntax of their
//! own.

use datafusion::logical_expr::{Expr, Like, lit};
use sqlparser::ast::{self, BinaryOperator, CeilFloorKind, DateTimeField, TrimWhereField};

use crate::error::{Error, Result};
use crate::functions;
use crate::plan::bind::typing::{self, describe, known_type};
use crate::plan::bind::{Binder, opaque, unsupported};
use crate::plan::node::{self, Duplicates};

impl Binder<'_> {
    pub(crate) fn special_form(&mut self, form: &ast::Expr) -> Result<Expr> {
        let bound = match form {
            // `ESCAPE` has been rewritten to a call of `like_escape` by now.
            ast::Expr::Like { negated, any: false, expr, pattern, escape_char: None }
            | ast::Expr::ILike { negated, any: false, expr, pattern, escape_char: None } => {
                let (text, pattern) = (self.expr(expr)?, self.expr(pattern)?);
                let (text, pattern) =
                    opaque::operands(text, &BinaryOperator::PGLikeMatch, pattern)?;
                let types = [known_type(&text)?, known_type(&pattern)?].map(|ty| describe(&ty));
                let (text, pattern) = (Box::new(text), Box::new(pattern));
                let ignores_case = matches!(form, ast::Expr::ILike { .. });
                let like = Expr::Like(Like::new(*negated, text, pattern, None, ignores_case));
                return typing::coerce(like).map_err(|_| {
                    Error::no_overload(format!("LIKE takes text, not {}", types.join(" and ")))
                });
            }
            _ => {
                let (function, mut args) = self.as_call(form)?;
                opaque::arguments(function, &mut args, Duplicates::Keep)?;
                let zoned = functions::localize_call(function, &mut args)?;
                zoned.map_or_else(|| node::call(function, args), Ok)?
            }
        };
        typing::signed(typing::coerce(bound)?)
    }

    /// The function that `form` stands for, and its arguments.
    fn as_call(&mut self, form: &ast::Expr) -> Result<(&'static str, Vec<Expr>)> {
        use ast::Expr as E;
        const WHOLE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        Ok(match form {
            E::Extract { field, expr, .. } => {
                ("extract", vec![lit(field.to_string()), self.expr(expr)?])
            }
            E::Ceil { expr, field } if *field == WHOLE => ("ceil", vec![self.expr(expr)?]),
            E::Floor { expr, field } if *field == WHOLE => ("floor", vec![self.expr(expr)?]),
            E::Position { expr, r#in } => {
                let (part, whole) = (self.expr(expr)?, self.expr(r#in)?);
                ("strpos", vec![whole, part])
            }
            E::Substring { substring_from: None, substring_for: None, .. } => {
                return Err(Error::syntax("substring needs a start, a length or a pattern"));
            }
            E::Substring { expr, substring_from, substring_for, .. } => {
                let text = self.expr(expr)?;
                let start = self.optional(substring_from.as_deref())?.unwrap_or_else(|| lit(1_i64));
                let length = self.optional(substring_for.as_deref())?;
                ("substring", [text, start].into_iter().chain(length).collect())
            }
            E::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                let mut args =
                    vec![self.expr(expr)?, self.expr(overlay_what)?, self.expr(overlay_from)?];
                args.extend(self.optional(overlay_for.as_deref())?);
                ("overlay", args)
            }
            E::Trim { expr, trim_where, trim_what, trim_characters } => {
                let mut args = vec![self.expr(expr)?];
                args.extend(self.optional(trim_what.as_deref())?);
                args.extend(self.exprs(trim_characters.as_deref().unwrap_or_default())?);
                let function = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "btrim",
                };
                (function, args)
            }
            other => return Err(unsupported(format_args!("the expression {other}"))),
        })
    }

    fn optional(&mut self, expr: Option<&ast::Expr>) -> Result<Option<Expr>> {
        expr.map(|expr| self.expr(expr)).transpose()
    }

    /// `left op right`, for an operator that is neither a comparison nor `AND` or `OR`.
    pub(crate) fn operator(&self, left: Expr, op: &BinaryOperator, right: Expr) -> Result<Expr> {
        let (left, right) = opaque::operands(left, op, right)?;
        let types = (known_type(&left)?, known_type(&right)?);
        let missing = || {
            let (left, right) = (describe(&types.0), describe(&types.1));
            Error::no_overload(format!("there is no operator {left} {op} {right}; cast an operand"))
        };
        match functions::binary_operator(left, op, right)? {
            // DataFusion's message for an operator of its own would name Arrow's types.
            Some(bound @ Expr::BinaryExpr(_)) => typing::coerce(bound).map_err(|_| missing()),
            Some(bound) => typing::coerce(bound),
            None => Err(missing()),
        }
    }
}
