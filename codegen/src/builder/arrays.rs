//! Reading and writing an array of values at an index that may be known only at run time.
//!
//! A short array stays in registers, and selects choose among them. A longer one becomes a constant table if all its
//! elements are known, and otherwise a `Pick` or a `Put`, which the pass `arrays` turns into accesses to memory.

use std::sync::Arc;

use super::Builder;
use crate::ir::{Expr, Op, Scalar, TableId, Value};

/// Up to these lengths, selects take fewer instructions than a load from a table, or than local memory.
const MOST_SELECTED_CONSTANTS: usize = 4;
const MOST_SELECTED_VALUES: usize = 8;

impl Builder {
    /// `values[index]`, or some element if the `U64` index is out of range. There is at least one value.
    pub fn pick(&mut self, values: Vec<Value>, index: Value) -> Value {
        let last = values.len() as u64 - 1;
        if let Some(known) = index.known() {
            return values[known.min(last) as usize];
        }
        if values.iter().all(|&value| value == values[0]) {
            return values[0];
        }
        // The host must be able to compute an output's length from such an element.
        let on_host = self.is_launch_constant(index) && values.iter().all(|&x| self.is_launch_constant(x));
        let constant = |value: &Value| if let Value::Const(scalar) = *value { Some(scalar) } else { None };
        let constants: Option<Arc<[Scalar]>> = values.iter().map(constant).collect();
        let most = if constants.is_some() { MOST_SELECTED_CONSTANTS } else { MOST_SELECTED_VALUES };
        if let Some(entry) = self.nested_lookup(&values, index) {
            return entry;
        } else if values.len() <= most || on_host {
            return self.select_by_bits(values, index);
        }
        let index = self.clamped(index, last);
        if let Some(constants) = constants {
            return self.lookup(constants, index);
        }
        let to = self.temp(values[0].ty());
        self.push(Op::Pick { to, index, values });
        to.into()
    }

    /// `values` with `value` at `index`. If that is out of range, some element or none is replaced.
    pub fn put(&mut self, mut values: Vec<Value>, index: Value, value: Value) -> Vec<Value> {
        if let Some(known) = index.known() {
            values.get_mut(known as usize).into_iter().for_each(|element| *element = value);
            return values;
        }
        if values.len() <= MOST_SELECTED_VALUES || self.is_launch_constant(index) {
            for (at, element) in (0..).zip(&mut values) {
                let here = self.eq(index, Value::u64(at));
                *element = self.select(here, value, *element);
            }
            return values;
        }
        let index = self.clamped(index, values.len() as u64 - 1);
        let to: Vec<_> = values.iter().map(|_| self.temp(value.ty())).collect();
        self.push(Op::Put { to: to.clone(), index, value, values });
        to.into_iter().map(Value::from).collect()
    }

    fn clamped(&mut self, index: Value, last: u64) -> Value {
        self.min(index, Value::u64(last))
    }

    /// Chooses by the bits of the index, which takes one test for each bit.
    fn select_by_bits(&mut self, mut candidates: Vec<Value>, index: Value) -> Value {
        let mut bit = 1;
        while candidates.len() > 1 {
            let masked = self.and(index, Value::u64(bit));
            let clear = self.eq(masked, Value::u64(0));
            candidates =
                candidates.chunks(2).map(|pair| self.select(clear, pair[0], pair[pair.len() - 1])).collect();
            bit *= 2;
        }
        candidates[0]
    }

    fn lookup(&mut self, entries: Arc<[Scalar]>, index: Value) -> Value {
        let (ty, tables) = (entries[0].ty(), &mut self.kernel.tables);
        let table = match self.tables.get(&entries) {
            Some(&known) => known,
            None => {
                tables.push(entries.clone());
                *self.tables.entry(entries).or_insert(TableId(tables.len() as u32 - 1))
            }
        };
        self.expr(Expr::Lookup(table, ty, index))
    }

    /// `T[row][col]` picks among lookups of `row`, one in the table of each column. This makes it one lookup. A column
    /// whose entries are all equal has become a constant.
    fn nested_lookup(&mut self, values: &[Value], col: Value) -> Option<Value> {
        let lookup = |value| {
            if let Expr::Lookup(table, _, row) = self.def(value)? { Some((table, row)) } else { None }
        };
        let (first, row) = values.iter().find_map(|&value| lookup(value))?;
        let rows = self.kernel.tables[first.0 as usize].len();
        let mut entries = Vec::with_capacity(rows * values.len());
        for &value in values {
            match value {
                Value::Const(scalar) => entries.extend(std::iter::repeat_n(scalar, rows)),
                _ => {
                    let (table, _) = lookup(value).filter(|found| found.1 == row)?;
                    entries
                        .extend(Some(&*self.kernel.tables[table.0 as usize]).filter(|it| it.len() == rows)?);
                }
            }
        }
        let col = self.clamped(col, values.len() as u64 - 1);
        let start = self.mul(col, Value::u64(rows as u64));
        let index = self.add(start, row);
        Some(self.lookup(entries.into(), index))
    }
}
