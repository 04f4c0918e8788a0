//! The rows of many groups, kept in columns until each group's result is wanted.
//!
//! A [`Collector`] for each group would hold values one by one, in several times their size, and
//! in more memory than it can report.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, UInt32Array, make_array, new_empty_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, concat, filter, take};
use arrow::datatypes::FieldRef;
use datafusion::common::Result;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::collect::Collector;
use crate::error::Error;
use crate::table::data_bytes;

pub(super) struct GroupedRows {
    /// Computes the result of one group after another.
    collector: Collector,
    /// The items of the state's lists: the arguments, then the sort keys.
    items: Vec<FieldRef>,
    /// Batches of rows, and the group of each row.
    batches: Vec<Vec<ArrayRef>>,
    groups: Vec<u32>,
    group_count: usize,
    /// Set while results are being taken, which may be a few at a time.
    arranged: Option<Arranged>,
    bytes: usize,
}

struct Arranged {
    columns: Vec<ArrayRef>,
    /// The rows, group by group.
    order: UInt32Array,
    /// The end of `order`, and then where in it each remaining group begins, the last group first.
    starts: Vec<usize>,
}

impl GroupedRows {
    pub fn new(collector: Collector) -> Result<Self> {
        Ok(Self {
            items: collector.state_items()?,
            collector,
            batches: Vec::new(),
            groups: Vec::new(),
            group_count: 0,
            arranged: None,
            bytes: 0,
        })
    }

    fn typed(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let columns = columns.iter().zip(&self.items);
        columns.map(|(column, item)| Ok(cast(column, item.data_type())?)).collect()
    }

    fn add(&mut self, columns: &[ArrayRef], groups: impl Iterator<Item = usize>) -> Result<()> {
        if let Some(arranged) = &self.arranged {
            let (rows, lengths) = self.take_groups(arranged.starts.len() - 1)?;
            self.group_count = lengths.len();
            let groups =
                lengths.into_iter().enumerate().flat_map(|(g, n)| std::iter::repeat_n(g, n));
            self.append(&rows, groups)?;
        }
        self.append(columns, groups)
    }

    fn append(&mut self, columns: &[ArrayRef], groups: impl Iterator<Item = usize>) -> Result<()> {
        let columns = Vec::from_iter(self.typed(columns)?.iter().map(with_own_text));
        self.groups.extend(groups.map(|group| group as u32));
        self.bytes +=
            columns.iter().map(|column| data_bytes(column)).sum::<Result<usize, Error>>()?;
        self.batches.push(columns);
        Ok(())
    }

    /// Sorts the rows by group, keeping their order within each.
    fn arrange(&mut self) -> Result<Arranged> {
        let (batches, groups) =
            (std::mem::take(&mut self.batches), std::mem::take(&mut self.groups));
        let mut starts = vec![0; self.group_count + 1];
        groups.iter().for_each(|&group| starts[group as usize + 1] += 1);
        (1..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        let (mut next, mut order) = (starts.clone(), vec![0; groups.len()]);
        for (row, group) in (0..).zip(groups) {
            order[next[group as usize]] = row;
            next[group as usize] += 1;
        }
        starts.reverse();
        let column = |(i, item): (usize, &FieldRef)| match batches.is_empty() {
            true => Ok(new_empty_array(item.data_type())),
            false => concat(&Vec::from_iter(batches.iter().map(|batch| &*batch[i]))),
        };
        let columns = self.items.iter().enumerate().map(column).collect::<Result<_, _>>()?;
        Ok(Arranged { columns, order: order.into(), starts })
    }

    /// Removes the first `count` groups, and gives their rows in turn, and the length of each.
    fn take_groups(&mut self, count: usize) -> Result<(Vec<ArrayRef>, Vec<usize>)> {
        let mut arranged = self.arranged.take().map_or_else(|| self.arrange(), Ok)?;
        let left = arranged.starts.len() - 1 - count;
        let bounds = &arranged.starts[left..];
        let lengths = bounds.windows(2).rev().map(|pair| pair[0] - pair[1]).collect();
        let rows = arranged.order.slice(bounds[count], bounds[0] - bounds[count]);
        let columns = arranged.columns.iter().map(|column| take(column, &rows, None));
        let columns = columns.collect::<Result<_, _>>()?;
        arranged.starts.truncate(left + 1);
        self.group_count = left;
        if left > 0 {
            self.arranged = Some(arranged);
        } else {
            self.bytes = 0;
        }
        Ok((columns, lengths))
    }

    fn count_of(&self, emit_to: EmitTo) -> usize {
        if let EmitTo::First(count) = emit_to { count } else { self.group_count }
    }

    fn lists(&self, columns: &[ArrayRef], lengths: Vec<usize>) -> Result<Vec<ArrayRef>> {
        let offsets = OffsetBuffer::from_lengths(lengths);
        let list = |(column, item): (&ArrayRef, &FieldRef)| {
            let items = with_own_text(column);
            Ok(Arc::new(ListArray::try_new(item.clone(), offsets.clone(), items, None)?) as _)
        };
        columns.iter().zip(&self.items).map(list).collect()
    }
}

/// `column` with its text copied, so that it does not keep the buffers of its input alive.
fn with_own_text(column: &ArrayRef) -> ArrayRef {
    column.as_string_view_opt().map_or(column.clone(), |texts| make_array(texts.gc().into_data()))
}

/// The rows of `columns` that pass the filter, and for each input row whether it does.
fn passing(
    columns: &[ArrayRef],
    passes: Option<&BooleanArray>,
) -> Result<(Vec<ArrayRef>, Vec<bool>)> {
    let Some(passes) = passes else { return Ok((columns.to_vec(), vec![true; columns[0].len()])) };
    let columns = columns.iter().map(|column| filter(column, passes)).collect::<Result<_, _>>()?;
    Ok((columns, passes.iter().map(|passes| passes == Some(true)).collect()))
}

impl GroupsAccumulator for GroupedRows {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        passes: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        let (columns, passes) = passing(values, passes)?;
        self.add(&columns, groups.iter().zip(passes).filter(|row| row.1).map(|row| *row.0))?;
        self.group_count = group_count;
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        let items = |lists: &ArrayRef| {
            let (lists, offsets) = (lists.as_list::<i32>(), lists.as_list::<i32>().offsets());
            lists.values().slice(offsets[0] as usize, (offsets[lists.len()] - offsets[0]) as usize)
        };
        let lengths = states[0].as_list::<i32>().offsets().lengths();
        let groups = groups.iter().zip(lengths).flat_map(|(&g, n)| std::iter::repeat_n(g, n));
        self.add(&Vec::from_iter(states.iter().map(items)), groups)?;
        self.group_count = group_count;
        Ok(())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        passes: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let (columns, passes) = passing(values, passes)?;
        self.lists(&self.typed(&columns)?, passes.into_iter().map(usize::from).collect())
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let (columns, lengths) = self.take_groups(self.count_of(emit_to))?;
        self.lists(&columns, lengths)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let (columns, lengths) = self.take_groups(self.count_of(emit_to))?;
        let (mut results, mut start) = (Vec::with_capacity(lengths.len()), 0);
        for length in lengths {
            self.collector.clear();
            let rows: Vec<_> = columns.iter().map(|column| column.slice(start, length)).collect();
            self.collector.update_batch(&rows)?;
            results.push(self.collector.result()?);
            start += length;
        }
        Ok(self.collector.array_of(&results)?)
    }

    /// Giving the state or the results copies the rows, and a spill sorts that copy.
    fn size(&self) -> usize {
        3 * self.bytes + 2 * size_of_val(&self.groups[..])
    }
}
