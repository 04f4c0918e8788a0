//! Walking a syntax tree.
//!
//! sqlparser compiles its whole walk again for each type of visitor and for each closure, which
//! would be a third of this crate's code. Here all walks share two visitors: one reads, one edits.

use std::ops::ControlFlow::{self, Break, Continue};

use sqlparser::ast::{
    Expr, ObjectName, Query, Select, TableFactor, ValueWithSpan, Visit, VisitMut, Visitor,
    VisitorMut,
};

pub(crate) enum Part<'a> {
    Expr(&'a Expr),
    Query(&'a Query),
    Relation(&'a ObjectName),
}

pub(crate) enum PartMut<'a> {
    /// Before the expressions inside it.
    Expr(&'a mut Expr),
    AfterExpr(&'a mut Expr),
    Query(&'a mut Query),
    Select(&'a mut Select),
    Relation(&'a mut ObjectName),
    Table(&'a mut TableFactor),
    Value(&'a mut ValueWithSpan),
}

/// Calls `visit` with each part of `tree`, until it breaks.
pub(crate) fn parts<B>(
    tree: &impl Visit,
    mut visit: impl FnMut(Part<'_>) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let mut found = None;
    let _ = tree.visit(&mut Reader(&mut |part| visit(part).map_break(|b| found = Some(b))));
    found.map_or(Continue(()), Break)
}

pub(crate) fn parts_mut<B>(
    tree: &mut impl VisitMut,
    mut visit: impl FnMut(PartMut<'_>) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let mut found = None;
    let _ = tree.visit(&mut Editor(&mut |part| visit(part).map_break(|b| found = Some(b))));
    found.map_or(Continue(()), Break)
}

/// Calls those of the hooks of `visitor` that [`PartMut`] has a variant for.
pub(crate) fn with_visitor<V: VisitorMut>(
    tree: &mut impl VisitMut,
    visitor: &mut V,
) -> ControlFlow<V::Break> {
    parts_mut(tree, |part| match part {
        PartMut::Expr(expr) => visitor.pre_visit_expr(expr),
        PartMut::AfterExpr(expr) => visitor.post_visit_expr(expr),
        PartMut::Query(query) => visitor.pre_visit_query(query),
        PartMut::Select(select) => visitor.pre_visit_select(select),
        PartMut::Relation(name) => visitor.pre_visit_relation(name),
        PartMut::Table(table) => visitor.pre_visit_table_factor(table),
        PartMut::Value(value) => visitor.pre_visit_value(value),
    })
}

/// Each expression, before those inside it.
pub(crate) fn expressions<B>(
    tree: &impl Visit,
    mut visit: impl FnMut(&Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    parts(tree, |part| if let Part::Expr(expr) = part { visit(expr) } else { Continue(()) })
}

/// Each expression, after those inside it.
pub(crate) fn expressions_mut<B>(
    tree: &mut impl VisitMut,
    mut visit: impl FnMut(&mut Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    parts_mut(tree, |part| if let PartMut::AfterExpr(e) = part { visit(e) } else { Continue(()) })
}

pub(crate) fn relations<B>(
    tree: &impl Visit,
    mut visit: impl FnMut(&ObjectName) -> ControlFlow<B>,
) -> ControlFlow<B> {
    parts(tree, |part| if let Part::Relation(name) = part { visit(name) } else { Continue(()) })
}

struct Reader<'a>(&'a mut dyn FnMut(Part<'_>) -> ControlFlow<()>);

impl Visitor for Reader<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.0(Part::Expr(expr))
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.0(Part::Query(query))
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
        self.0(Part::Relation(name))
    }
}

struct Editor<'a>(&'a mut dyn FnMut(PartMut<'_>) -> ControlFlow<()>);

impl VisitorMut for Editor<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.0(PartMut::Expr(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.0(PartMut::AfterExpr(expr))
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.0(PartMut::Query(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        self.0(PartMut::Select(select))
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<()> {
        self.0(PartMut::Relation(name))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        self.0(PartMut::Table(table))
    }

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<()> {
        self.0(PartMut::Value(value))
    }
}
