//! Lowering the nodes of a logical plan.

use datafusion::logical_expr::{self as df, Expr, JoinType, LogicalPlan};

use super::{Lowered, Lowering, MAX_DEPTH};
use crate::functions::aggregates::sum;
use crate::plan::node;
use crate::plan::rows::declined::{Attempt, Declined};
use crate::plan::rows::operator::{
    AggregateCall, AggregateFunction, JoinKind, Operator, Scan, SortKey, Step,
};
use crate::plan::rows::row_plan::cost;
use crate::plan::rows::scalar::{Scalar, Slot};
use crate::plan::source::TableSource;
use crate::plan::source::generated::GeneratedTable;
use crate::plan::source::supplied::Supplied;
use crate::table::Direction;
use crate::value::array::value_at;
use crate::value::cast::{Cast, cast_array};
use crate::value::{Field, Value};

impl Lowering<'_> {
    pub(super) fn relation(&mut self, node: &LogicalPlan) -> Attempt<Lowered> {
        if self.depth >= MAX_DEPTH {
            return Err(Declined::Unsupported);
        }
        let first = self.slot_names.len();
        self.depth += 1;
        let (step, columns) = self.step(node)?;
        self.depth -= 1;
        let operator = Operator { slots: first..self.slot_names.len(), step };
        Ok(Lowered { operator, columns })
    }

    fn step(&mut self, node: &LogicalPlan) -> Attempt<(Step, Vec<Slot>)> {
        match node {
            LogicalPlan::EmptyRelation(_) if node::is_one_row(node) => {
                Ok((Step::Values(vec![Vec::new()]), Vec::new()))
            }
            LogicalPlan::Values(values) => {
                let columns = self.slots_for(node);
                let mut row = |row: &Vec<Expr>| row.iter().map(|cell| self.scalar(cell)).collect();
                Ok((
                    Step::Values(values.values.iter().map(&mut row).collect::<Attempt<_>>()?),
                    columns,
                ))
            }
            LogicalPlan::TableScan(_) => self.scan(node),
            LogicalPlan::Filter(filter) => {
                let Lowered { operator, columns } = self.relation(&filter.input)?;
                let conditions = self
                    .seeing(&filter.input, &columns, |this| this.conditions(&filter.predicate))?;
                Ok((Step::Filter(operator.into(), conditions), columns))
            }
            LogicalPlan::Projection(projection) => self.projection(projection),
            LogicalPlan::Join(join) => self.repeating(|this| this.join(join)),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Sort(sort) => self.sort(sort),
            LogicalPlan::Limit(limit) => {
                let (skip, fetch) = (self.count(&limit.skip)?, self.count(&limit.fetch)?);
                let Lowered { operator, columns } = self.relation(&limit.input)?;
                Ok((Step::Limit { input: operator.into(), skip, fetch }, columns))
            }
            LogicalPlan::Union(union) => self.repeating(|this| this.union(node, union)),
            _ => Err(Declined::Unsupported),
        }
    }

    /// A new slot for each of the node's columns.
    fn slots_for(&mut self, node: &LogicalPlan) -> Vec<Slot> {
        node.schema().columns().iter().map(|column| self.new_slot(column.flat_name())).collect()
    }

    fn scan(&mut self, node: &LogicalPlan) -> Attempt<(Step, Vec<Slot>)> {
        let provider = node::provider(node).ok_or(Declined::Unsupported)?;
        let slots = self.slots_for(node);
        let step = if let Some(source) = provider.downcast_ref::<TableSource>() {
            let slot_of = |key: &Field| source.fields.iter().position(|field| field.id == key.id);
            let key = source.table.schema.key_fields().map(|key| Some(slots[slot_of(key)?]));
            if let Some(key) = key.collect::<Option<Vec<_>>>() {
                self.keys.push((slots[0]..slots[0] + slots.len(), key));
            }
            Step::Scan(Box::new(Scan {
                table: self.chooser.table_number(&source.table),
                columns: source.fields.to_vec(),
                slots: slots.clone(),
                key_slot: None,
                paths: Vec::new(),
                narrower: Vec::new(),
                is_mostly_discarded: false,
                direction: Direction::Forward,
                shard: Vec::new(),
            }))
        } else if provider.is::<Supplied>() {
            Step::Supplied
        } else if let Some(batch) = provider.downcast_ref().and_then(GeneratedTable::listed_rows) {
            if batch.num_rows() > cost::MAX_BATCH_SCAN as usize {
                return Err(Declined::TooLarge);
            }
            let mut rows = vec![Vec::new(); batch.num_rows()];
            for (array, field) in batch.columns().iter().zip(batch.schema().fields()) {
                let ty = Field::from_arrow(field)?.ty;
                let array = cast_array(array, &ty, Cast::Explicit)?;
                for (position, row) in rows.iter_mut().enumerate() {
                    row.push(Scalar::Constant(value_at(&array, position, &ty)));
                }
            }
            Step::Values(rows)
        } else {
            return Err(Declined::Unsupported);
        };
        Ok((step, slots))
    }

    /// A column of the input keeps its slot under its new name.
    fn projection(&mut self, projection: &df::Projection) -> Attempt<(Step, Vec<Slot>)> {
        let Lowered { operator, columns } = self.relation(&projection.input)?;
        let (mut outputs, mut computed) = (Vec::new(), Vec::new());
        self.seeing(&projection.input, &columns, |this| {
            for (expr, field) in projection.expr.iter().zip(projection.schema.fields()) {
                outputs.push(match this.scalar(expr)? {
                    Scalar::Slot(slot) if operator.slots.contains(&slot) => slot,
                    value => {
                        let slot = this.new_slot(field.name().clone());
                        computed.push((slot, value));
                        slot
                    }
                });
            }
            Ok(())
        })?;
        match computed.is_empty() {
            true => Ok((operator.step, outputs)),
            false => Ok((Step::Compute(operator.into(), computed), outputs)),
        }
    }

    fn join(&mut self, join: &df::Join) -> Attempt<(Step, Vec<Slot>)> {
        let kind = match join.join_type {
            JoinType::Inner => JoinKind::Inner,
            JoinType::Left => JoinKind::Left,
            JoinType::LeftSemi => JoinKind::Semi,
            JoinType::LeftAnti => JoinKind::Anti,
            _ => return Err(Declined::Unsupported),
        };
        let Lowered { operator: outer, mut columns } = self.relation(&join.left)?;
        let inner = self.seeing(&join.left, &columns, |this| {
            let Lowered { operator, columns } = this.relation(&join.right)?;
            let conditions = this.seeing(&join.right, &columns, |this| match &join.filter {
                Some(condition) => this.conditions(condition),
                None => Ok(Vec::new()),
            })?;
            Ok(Lowered { operator: operator.filtered(conditions), columns })
        })?;
        if matches!(kind, JoinKind::Inner | JoinKind::Left) {
            columns.extend(inner.columns);
        }
        Ok((Step::Join(kind, outer.into(), inner.operator.into()), columns))
    }

    fn aggregate(&mut self, aggregate: &df::Aggregate) -> Attempt<(Step, Vec<Slot>)> {
        let Lowered { operator, columns } = self.relation(&aggregate.input)?;
        self.seeing(&aggregate.input, &columns, |this| {
            let keys = this.group_keys(&aggregate.group_expr)?;
            let mut calls = Vec::new();
            for (call, field) in
                aggregate.aggr_expr.iter().zip(&aggregate.schema.fields()[keys.len()..])
            {
                calls.push(
                    this.repeating(|this| this.aggregate_call(call, Field::from_arrow(field)?))?,
                );
            }
            let outputs = keys.iter().copied().chain(calls.iter().map(|c| c.result)).collect();
            Ok((Step::Aggregate(operator.into(), keys, calls), outputs))
        })
    }

    /// A column of any type can be grouped by if its table's key is too, since that alone decides.
    fn group_keys(&self, columns: &[Expr]) -> Attempt<Vec<Slot>> {
        let compared: Vec<_> = columns.iter().filter_map(|c| self.ordered_column(c).ok()).collect();
        let is_determined = |slot: &Slot| {
            let mut tables = self.keys.iter().filter(|(columns, _)| columns.contains(slot));
            tables.any(|(_, key)| key.iter().all(|part| compared.contains(part)))
        };
        let slot = |column: &Expr| {
            let (_, slot) = self.find(node::as_column(column)?).ok()?;
            Some(slot).filter(|slot| compared.contains(slot) || is_determined(slot))
        };
        columns.iter().map(slot).collect::<Option<_>>().ok_or(Declined::Unsupported)
    }

    fn aggregate_call(&mut self, call: &Expr, result: Field) -> Attempt<AggregateCall> {
        let Expr::AggregateFunction(call) = call.clone().unalias() else {
            return Err(Declined::Unsupported);
        };
        let ([argument], []) = (&call.params.args[..], &call.params.order_by[..]) else {
            return Err(Declined::Unsupported);
        };
        let argument = self.with_references(argument)?;
        let (ty, is_distinct) = (super::type_of(&argument)?, call.params.distinct);
        let function = match call.func.name() {
            "count" if ty.is_key() || !is_distinct => AggregateFunction::Count,
            "min" if ty.is_key() => AggregateFunction::Min,
            "max" if ty.is_key() => AggregateFunction::Max,
            sum::SUM if ty.is_number() => AggregateFunction::Sum,
            sum::AVG if ty.is_number() => AggregateFunction::Avg,
            _ => return Err(Declined::Unsupported),
        };
        Ok(AggregateCall {
            function,
            argument: self.scalar(&argument)?,
            is_distinct,
            filter: call.params.filter.as_deref().map(|test| self.scalar(test)).transpose()?,
            result: self.new_slot(result.name),
            ty: result.ty,
        })
    }

    fn sort(&mut self, sort: &df::Sort) -> Attempt<(Step, Vec<Slot>)> {
        let Lowered { operator, columns } = self.relation(&sort.input)?;
        let keys = self.seeing(&sort.input, &columns, |this| {
            let key = |key: &df::SortExpr| {
                let slot = this.ordered_column(&key.expr)?;
                Ok(SortKey { slot, is_descending: !key.asc, nulls_first: key.nulls_first })
            };
            sort.expr.iter().map(key).collect()
        })?;
        let carried = operator.slots.clone().collect();
        Ok((Step::Sort { input: operator.into(), keys, carried }, columns))
    }

    /// The slot of `expr`, if it is a column whose values the row executor can compare.
    fn ordered_column(&self, expr: &Expr) -> Attempt<Slot> {
        let Expr::Column(column) = expr else { return Err(Declined::Unsupported) };
        let (field, slot) = self.find(column)?;
        if Field::from_arrow(field)?.ty.is_key() { Ok(slot) } else { Err(Declined::Unsupported) }
    }

    /// The count of a `LIMIT` or an `OFFSET`. The executor itself checks that it is not negative.
    fn count(&mut self, count: &Option<Box<Expr>>) -> Attempt<Scalar> {
        match count.as_deref() {
            None => Ok(Scalar::Constant(Value::Null)),
            Some(Expr::ScalarFunction(check)) if check.name() == "row_count" => {
                self.repeating(|this| this.scalar(&check.args[0]))
            }
            Some(count) => self.repeating(|this| this.scalar(count)),
        }
    }

    fn union(&mut self, node: &LogicalPlan, union: &df::Union) -> Attempt<(Step, Vec<Slot>)> {
        let types = |node: &LogicalPlan| {
            let fields = node.schema().fields().iter();
            fields.map(|field| Ok(Field::from_arrow(field)?.ty)).collect::<Attempt<Vec<_>>>()
        };
        let (outputs, mut inputs) = (self.slots_for(node), Vec::new());
        for input in &union.inputs {
            if types(input)? != types(node)? {
                return Err(Declined::Unsupported);
            }
            let Lowered { operator, columns } = self.relation(input)?;
            let copies = outputs.iter().copied().zip(columns.into_iter().map(Scalar::Slot));
            let slots = operator.slots.clone();
            inputs.push(Operator { slots, step: Step::Compute(operator.into(), copies.collect()) });
        }
        Ok((Step::Union(inputs), outputs))
    }
}
