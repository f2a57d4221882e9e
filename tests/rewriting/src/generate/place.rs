//! Generates place expressions: variables, fields, indices, dereferences, and calls that return references.

use super::types::{Form, Type};
use super::{Generator, Right};

pub struct Place {
    pub text: String,
    pub ty: Type,
    /// The position of the variable that the place is part of.
    pub root: usize,
    /// The number of index operations in the place.
    pub indices: usize,
    /// Whether the place goes through a call. The call borrows the root at once, before later operands are
    /// evaluated.
    pub is_called: bool,
}

/// How a place will be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Read,
    Assign,
    Borrow,
    /// As the receiver of a `&mut self` method.
    Call,
}

impl Generator {
    /// Generates a place of the type `wanted`, or of any type if that is `None`.
    pub(super) fn place(&mut self, wanted: Option<Type>, usage: Usage) -> Option<Place> {
        let mut roots = self.usable(if usage == Usage::Read { Right::Read } else { Right::Write });
        let fits = |ty: Type| wanted.is_none_or(|wanted| ty.contains(wanted));
        roots.retain(|&at| fits(self.variables[at].ty));
        // Favour the newest variable, since a pattern or a borrow has often just created it.
        let root = if self.dice.chance(35) { *roots.last()? } else { self.dice.pick_any(&roots)? };
        let variable = self.variables[root].clone();
        let mut place = Place { text: variable.name, ty: variable.ty, root, indices: 0, is_called: false };
        let mut is_reference = variable.is_reference;
        loop {
            let is_sized = place.ty != Type::Slice;
            if variable.right == Right::Write
                && is_sized
                && place.indices == 0
                && self.dice.chance(12)
                && self.spend()
            {
                self.through_call(&mut place, is_reference, fits);
                is_reference = true;
            }
            let is_done = wanted.map_or_else(
                || place.ty.parts().is_empty() || is_sized && self.dice.chance(45),
                |ty| ty == place.ty,
            );
            // Kernels refuse an explicit `*` on some slices.
            if is_reference && (is_sized || self.risk(3)) && (is_done || self.dice.chance(25)) {
                place.text = format!("(*{})", place.text);
            }
            if is_done {
                self.is_risky |= usage == Usage::Call && place.is_called && place.indices > 0;
                self.borrows_element |= place.indices > 0 && matches!(usage, Usage::Borrow | Usage::Call);
                return Some(place);
            }
            if place.ty == Type::Ring && fits(Type::U32) && self.dice.chance(75) {
                let index = self.borrowing(root, true, Self::operand);
                let text = format!("{}[{index}]", place.text);
                return Some(Place {
                    text,
                    ty: Type::U32,
                    root,
                    indices: place.indices + 1,
                    is_called: true,
                });
            }
            let parts: Vec<usize> =
                (0..place.ty.parts().len()).filter(|&at| fits(place.ty.parts()[at])).collect();
            let part = self.dice.pick(&parts);
            place.text += &match place.ty.layout().0 {
                Form::Named(_, fields) => format!(".{}", fields[part]),
                Form::Array => format!("[{}]", self.index(&place, usage)),
                _ => format!(".{part}"),
            };
            place.indices += usize::from(matches!(place.ty.layout().0, Form::Array));
            (place.ty, is_reference) = (place.ty.parts()[part], false);
        }
    }

    /// Decides whether to bind a variable to a `&mut` of `place`. Kernels refuse that if it has several
    /// indices.
    pub(super) fn can_bind(&mut self, place: &Place) -> bool {
        place.indices < 2 || self.risk(10)
    }

    /// Passes a place through a function that returns a `&mut` to it or to a part of it.
    fn through_call(&mut self, place: &mut Place, is_reference: bool, fits: impl Fn(Type) -> bool) {
        let (star, ty) = (if is_reference { "*" } else { "" }, place.ty.name());
        let counter = self.limited(&[place.root], Right::Nothing, |this| this.counter());
        (place.text, place.ty) = match (place.ty, counter) {
            (Type::Nest, _) if fits(Type::Point) && self.dice.chance(70) => {
                (format!("{}.point_mut()", place.text), Type::Point)
            }
            (Type::Point, _) if fits(Type::U32) && self.dice.chance(50) => {
                (format!("{}.y_mut()", place.text), Type::U32)
            }
            (_, Some(counter)) => {
                (format!("counted::<{ty}>(&mut {star}{}, &mut {counter})", place.text), place.ty)
            }
            _ => (format!("same::<{ty}>(&mut {star}{})", place.text), place.ty),
        };
        place.is_called = true;
    }

    /// Returns the positions of the writable `u32` variables.
    pub(super) fn counters(&self) -> Vec<usize> {
        let mut counters = self.usable(Right::Write);
        counters.retain(|&at| self.variables[at].ty == Type::U32 && !self.variables[at].is_reference);
        counters
    }

    pub(super) fn counter(&mut self) -> Option<String> {
        self.dice.pick_any(&self.counters()).map(|at| self.variables[at].name.clone())
    }

    /// Generates a `u32` for use as an index. It spends fuel, because even a leaf may contain indices and the
    /// recursion must end.
    fn operand(&mut self) -> String {
        if self.spend() { self.expr(Type::U32) } else { self.counter().unwrap_or("LIMIT".into()) }
    }

    fn index(&mut self, array: &Place, usage: Usage) -> String {
        // A slice often has only one element.
        let len = if array.ty == Type::Slice && self.dice.chance(70) { 1 } else { array.ty.parts().len() };
        if self.dice.chance(25) {
            return self.dice.below(len).to_string();
        }
        let modulus = match array.ty {
            Type::Slice if usage == Usage::Read && len == 1 => format!("{}.len()", array.text),
            _ => (len + usize::from(self.dice.chance(2))).to_string(),
        };
        let index = |this: &mut Self| format!("{} as usize % {modulus}", this.operand());
        // Kernels usually refuse an index that uses the array being borrowed.
        let is_borrowed = matches!(usage, Usage::Borrow | Usage::Call) && !self.risk(5);
        if array.is_called || is_borrowed || array.ty == Type::Slice {
            self.borrowing(array.root, true, index)
        } else {
            index(self)
        }
    }
}
