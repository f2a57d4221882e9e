//! Prints each variable of [`Kernel::cursors`](crate::ir::Kernel::cursors) as a pointer.
//!
//! A cursor is an induction variable that indexes one buffer in a loop. In the IR it is an ordinary integer. Printed as
//! a pointer it costs one addition for each iteration and none for an access (strength reduction): `xs[v]` becomes
//! `v[0]`, and `v = v + n` steps the pointer. Any other use prints as `v - xs`, the distance from the buffer's start.

use super::Printer;
use super::expr::{Code, PrintExpr};
use super::inline::Inline;
use crate::ir::{Binary, BufferId, Expr, Role, Space, Temp, Value, Var};

impl Printer<'_> {
    /// Returns the C type of a pointer into this buffer.
    pub(super) fn pointer_type(&mut self, id: BufferId) -> String {
        let is_input = matches!(self.kernel.buffer(id).space, Space::Global(Role::Input(_)));
        format!("{}{}*", if is_input { "const " } else { "" }, self.element_type(id))
    }

    /// Returns the name of the pointer that stands for `index`, if that was read from a cursor into `buffer`.
    pub(super) fn pointer(&mut self, buffer: BufferId, index: Value) -> Option<String> {
        let temp = index.temp().filter(|temp| self.pointers.get(temp) == Some(&buffer))?;
        Some(match self.inlined.get(temp) {
            Some(Inline::Var(var)) => self.names.var(var),
            _ => self.names.temp(temp),
        })
    }

    /// Returns `temp` as an integer index, if it was read from a cursor and is therefore a pointer in C.
    pub(super) fn distance(&mut self, temp: Temp) -> Option<Code> {
        let buffer = *self.pointers.get(&temp)?;
        let pointer = self.pointer(buffer, temp.into())?;
        Some(Code::atom(format!("((u64)({pointer} - {}))", self.names.buffer(buffer))))
    }

    /// Prints an assignment of `index` to a cursor, as a step from another pointer where that is possible.
    pub(super) fn set_cursor(&mut self, var: Var, buffer: BufferId, index: Value) {
        let step = match index.temp().and_then(|temp| self.inlined.get(temp)) {
            Some(Inline::Expr(Expr::Binary(Binary::Add, from, by))) => {
                self.pointer(buffer, from).zip(Some(by))
            }
            _ => None,
        };
        let (from, by) = step.unwrap_or_else(|| (self.names.buffer(buffer), index));
        let line = format!("{} = {from} + (i64){};", self.names.var(var), self.value(by).operand());
        self.emit(&line);
    }
}
