//! How stored SQL follows a rename: by the ids of the fields that its names stood for.
//!
//! SQL is written against a table's fields as they were *then*. Matching those by id with the
//! fields *now* says what each name has become, whatever was renamed or swapped in between:
//!
//! ```text
//! then   1: a   2: s(3: x)      a > s.x
//! now    1: s   2: t(3: y)      s > t.y
//! ```
//!
//! A view stores its `then` beside its text, so it is never rewritten. It is planned on its tables
//! [`as_it_was`], and restated only to be shown. A check has no room for a `then`, so the rename
//! itself restates it. A default names no column, and holds its sequence by id.

use std::ops::ControlFlow;

use sqlparser::ast::{AccessExpr, Expr, Ident, Subscript};
use sqlparser::tokenizer::Span;

use crate::catalog::name::find_schema;
use crate::catalog::reconcile;
use crate::error::{Error, Result};
use crate::syntax::tree::quote;
use crate::syntax::walk::PartMut;
use crate::syntax::{parse, walk};
use crate::value::{Field, Type, same_name};

/// Those of the columns of `then` that still exist, with today's types and the names of then.
pub(crate) fn as_it_was(then: &[Field], now: &[Field]) -> Vec<Field> {
    let restore = |old: &Field| with_names_of(old, with_id_of(old, now)?);
    then.iter().filter_map(restore).collect()
}

/// `current` with the names of `old`, at every depth. A nested field that was added since keeps its
/// name, with its id after it if an older field had that name.
fn with_names_of(old: &Field, current: &Field) -> Option<Field> {
    let mut field = Field { name: old.name.clone(), ..current.clone() };
    for child in field.ty.children_mut() {
        match old.ty.children().iter().find(|old| old.id == child.id) {
            Some(old) => *child = with_names_of(old, child)?,
            None if old.ty.children().iter().any(|old| same_name(&old.name, &child.name)) => {
                child.name = format!("{}_{}", child.name, child.id.0)
            }
            None => {}
        }
    }
    field.initial = reconcile::value(Some((current.initial.clone(), &current.ty)), &field).ok()?;
    Some(field)
}

/// `ty` with names for its fields that no other type has, so that a cast matches them by position.
fn nameless(ty: &Type) -> Type {
    let mut ty = ty.clone();
    for child in ty.children_mut() {
        (child.name, child.ty) = (format!("silt.{}", child.id.0), nameless(&child.ty));
    }
    ty
}

/// Whether a field inside `old` has another name in `new`.
fn has_renamed_inside(old: &Field, new: &Field) -> bool {
    old.ty.to_string() != new.ty.to_string()
}

fn with_id_of<'a>(old: &Field, now: &'a [Field]) -> Option<&'a Field> {
    now.iter().find(|field| field.id == old.id)
}

/// What restated SQL makes of a value that it uses whole, when fields inside it were renamed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WholeValues {
    /// It is cast to its old type, because the names are part of a view's result.
    KeepOldNames,
    /// It has the new names, as a check sees the row that is being written.
    TakeNewNames,
}

/// One table's columns at two moments. Those of `then` have today's types, under their old names.
#[derive(Clone, Copy)]
pub(crate) struct Renaming<'a> {
    pub then: &'a [Field],
    pub now: &'a [Field],
}

impl Renaming<'_> {
    /// Whether the table looks the same at both moments.
    pub fn changes_nothing(&self) -> bool {
        let is_same =
            |(old, new): (&Field, &Field)| old.name == new.name && !has_renamed_inside(old, new);
        self.then.len() == self.now.len() && self.then.iter().zip(self.now).all(is_same)
    }

    /// SQL that gives the column `old`, with its old type, from the table as it is now.
    pub fn column_sql(&self, old: &Field) -> Option<String> {
        let new = with_id_of(old, self.now)?;
        let name = quote(&new.name);
        if has_renamed_inside(old, new) {
            return Some(format!("CAST(CAST({name} AS {}) AS {})", nameless(&old.ty), old.ty));
        }
        Some(name)
    }

    /// Turns `expr`, which names the columns of `then` with no qualifier, into one over `now`.
    /// It must have been parsed from text, since its names are told apart by their places in that.
    pub fn restate(&self, expr: &mut Expr, whole_values: WholeValues) -> Result<()> {
        // The walk also visits the parts of a path, which must not be taken for columns again.
        let mut seen: Vec<Span> = Vec::new();
        let mut to_cast: Vec<Span> = Vec::new();
        let walked = walk::parts_mut(expr, |part| {
            match part {
                PartMut::Expr(expr) => {
                    let mut steps = steps(expr);
                    let column = steps.first().and_then(Step::span).filter(|at| !seen.contains(at));
                    seen.extend(steps.iter().filter_map(Step::span));
                    let Some(column) = column else { return ControlFlow::Continue(()) };
                    let fields = self.fields_along(&steps);
                    let is_affected =
                        fields.last().is_some_and(|(old, new)| has_renamed_inside(old, new));
                    if is_affected && whole_values == WholeValues::KeepOldNames {
                        to_cast.push(column);
                    } else {
                        steps
                            .iter_mut()
                            .zip(fields)
                            .for_each(|(step, (old, new))| step.rename(old, new));
                    }
                }
                PartMut::AfterExpr(expr) => {
                    if let Err(error) = self.cast_column(expr, &to_cast) {
                        return ControlFlow::Break(error);
                    }
                }
                _ => {}
            }
            ControlFlow::Continue(())
        });
        walked.break_value().map_or(Ok(()), Err)
    }

    /// The field, then and now, that each of `steps` reaches, as far as they can be followed.
    fn fields_along(&self, steps: &[Step<'_>]) -> Vec<(&Field, &Field)> {
        let mut found: Vec<(&Field, &Field)> = Vec::new();
        for step in steps {
            let parent = found.last().copied();
            let (then, now) = parent
                .map_or((self.then, self.now), |(old, new)| (old.ty.children(), new.ty.children()));
            let old = match (step, parent.map(|(old, _)| &old.ty)) {
                (Step::Name(name), None | Some(Type::Struct(_))) => {
                    then.iter().find(|old| same_name(&old.name, &name.value))
                }
                (Step::Slice, _) => {
                    found.extend(parent);
                    continue;
                }
                (Step::Index, Some(Type::List(_) | Type::Map(_))) => then.last(),
                _ => None,
            };
            let Some(pair) = old.and_then(|old| Some((old, with_id_of(old, now)?))) else { break };
            found.push(pair);
        }
        found
    }

    /// If `expr` starts with a column that is at one of the `places`, casts that to its old type.
    fn cast_column(&self, expr: &mut Expr, places: &[Span]) -> Result<()> {
        let names = match &*expr {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(names) => names,
            _ => return Ok(()),
        };
        let [column, inner @ ..] = names else { return Ok(()) };
        if places.contains(&column.span) {
            let old = self.then.iter().find(|old| same_name(&old.name, &column.value));
            let cast = old.and_then(|old| self.column_sql(old));
            let cast = cast.ok_or_else(|| Error::internal("a renamed column is gone"))?;
            let inner: String = inner.iter().map(|name| format!(".{name}")).collect();
            *expr = parse::expression(&format!("({cast}){inner}"))?;
        }
        Ok(())
    }
}

/// One part of a path such as `s.a`, `(s).a` or `l[1].a`.
enum Step<'a> {
    Name(&'a mut Ident),
    Index,
    Slice,
    /// Something that is computed, as in `f(x).a`.
    Computed,
}

impl Step<'_> {
    fn span(&self) -> Option<Span> {
        if let Self::Name(name) = self { Some(name.span) } else { None }
    }

    fn rename(&mut self, old: &Field, new: &Field) {
        if let Self::Name(name) = self
            && old.name != new.name
        {
            name.value.clone_from(&new.name);
            name.quote_style = (quote(&new.name) != new.name).then_some('"');
        }
    }
}

fn steps(expr: &mut Expr) -> Vec<Step<'_>> {
    match expr {
        Expr::Identifier(name) => vec![Step::Name(name)],
        Expr::CompoundIdentifier(names) => names.iter_mut().map(Step::Name).collect(),
        Expr::Nested(inner) => steps(inner),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let mut found = steps(root);
            for access in access_chain {
                match access {
                    AccessExpr::Dot(name) => found.extend(steps(name)),
                    AccessExpr::Subscript(Subscript::Index { .. }) => found.push(Step::Index),
                    AccessExpr::Subscript(Subscript::Slice { .. }) => found.push(Step::Slice),
                }
            }
            found
        }
        _ => vec![Step::Computed],
    }
}

/// The names in `expr`, if it is a path.
pub(crate) fn names_in_path(expr: &mut Expr) -> impl Iterator<Item = &mut Ident> {
    steps(expr)
        .into_iter()
        .filter_map(|step| if let Step::Name(name) = step { Some(name) } else { None })
}

/// The name that `expr` starts with, if it is a path.
pub(crate) fn first_name(expr: &mut Expr) -> Option<&str> {
    match steps(expr).into_iter().next()? {
        Step::Name(name) => Some(&name.value),
        _ => None,
    }
}

/// Takes the name of `table`, which may change, off each of its `columns` in `expr`.
pub(crate) fn remove_qualifiers(expr: &mut Expr, table: &str, columns: &[Field]) {
    let _ = walk::expressions_mut(expr, |expr| {
        // A path in brackets is visited by itself, and must lose its qualifier only once.
        let starts_here = match &*expr {
            Expr::CompoundFieldAccess { root, .. } => matches!(**root, Expr::Identifier(_)),
            other => matches!(other, Expr::CompoundIdentifier(_)),
        };
        if !starts_here {
            return ControlFlow::Continue(());
        }
        let names: Vec<&str> = steps(expr)
            .into_iter()
            .map_while(
                |step| if let Step::Name(name) = step { Some(name.value.as_str()) } else { None },
            )
            .collect();
        let is_qualified = |first: &str, second: &str| {
            same_name(first, table) && columns.iter().any(|field| same_name(&field.name, second))
        };
        let qualifiers = match names[..] {
            [first, second, ..] if is_qualified(first, second) => 1,
            [schema, first, second, ..]
                if is_qualified(first, second)
                    && (find_schema(schema).is_some()
                        || !columns.iter().any(|field| same_name(&field.name, schema))) =>
            {
                2
            }
            _ => 0,
        };
        (0..qualifiers).for_each(|_| remove_first_name(expr));
        ControlFlow::<()>::Continue(())
    });
}

/// `a.b` becomes `b`, and `a.b[1]` becomes `b[1]`.
fn remove_first_name(expr: &mut Expr) {
    match expr {
        Expr::CompoundIdentifier(names) => {
            names.remove(0);
            if let [only] = &names[..] {
                *expr = Expr::Identifier(only.clone());
            }
        }
        Expr::CompoundFieldAccess { root, access_chain } => {
            if let Some(AccessExpr::Dot(second)) = access_chain.first() {
                **root = second.clone();
                access_chain.remove(0);
            }
        }
        _ => {}
    }
}
