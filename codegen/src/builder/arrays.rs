//! Indexes an array of values, such as a Rust `[T; N]`, with an index that may be known only at run time.
//!
//! Registers cannot be indexed. So a short array is read and written with selects, and stays in registers. A
//! longer array becomes a constant table if all its elements are constants. Otherwise the access becomes a
//! `Pick` or a `Put`, which the `arrays` pass turns into accesses to memory.

use std::sync::Arc;

use super::Builder;
use crate::ir::{Expr, Op, Scalar, TableId, Value};

/// The longest array of constants for which selects take fewer instructions than a load from a table.
const MOST_SELECTED_CONSTANTS: usize = 4;
/// The longest array of run-time values for which selects take fewer instructions than local memory.
const MOST_SELECTED_VALUES: usize = 8;

impl Builder {
    /// Emits `values[index]` for a `U64` index. If the index is out of range, the result is an arbitrary
    /// element. `values` must not be empty.
    pub fn pick(&mut self, values: Vec<Value>, index: Value) -> Value {
        let last = values.len() as u64 - 1;
        if let Some(known) = index.known() {
            return values[known.min(last) as usize];
        }
        if values.iter().all(|&value| value == values[0]) {
            return values[0];
        }
        // An output's length may depend on this element, so it must stay a launch constant. Selects keep it
        // one.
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

    /// Returns `values` with `value` at `index`. If the index is out of range, an arbitrary element or none
    /// is replaced.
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

    /// Emits `candidates[index]` as a binary tree of selects, with one test for each bit of the index.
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

    /// Emits a lookup in the constant table `entries`, which is added to the kernel unless it is there
    /// already.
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

    /// Flattens `TABLE[row][col]` into one lookup, if `values` has that form.
    ///
    /// Indexing by `row` has already made each of `values` a lookup of `row` in the table of one column, or a
    /// constant if the column's entries are all equal. This joins those tables into one.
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
