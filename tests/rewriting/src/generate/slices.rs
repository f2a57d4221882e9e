//! Generates uses of `u32` slices: range indices, slice methods, and calls of helpers that take slices.

use super::place::Usage;
use super::types::Type;
use super::{Generator, NAMES, Right};

/// A place that is an array or a slice.
pub struct Sliced {
    pub text: String,
    pub root: usize,
    has_range: bool,
    /// Whether the place goes through a call, and so borrows its root mutably even for a read.
    pub is_called: bool,
}

impl Generator {
    /// Generates an array or slice place, often with a range index. The range is rarely out of bounds.
    pub(super) fn slice(&mut self, mutably: bool) -> Option<Sliced> {
        let usage = if mutably { Usage::Borrow } else { Usage::Read };
        let mut types = [Type::Slice, Type::Long, Type::Row, Type::Cells].into_iter();
        let place =
            types.find_map(|ty| if self.dice.chance(85) { self.place(Some(ty), usage) } else { None })?;
        self.is_risky |= mutably && place.is_called;
        let len = place.ty.parts().len();
        let range = self.borrowing(place.root, true, |this| {
            let slack = usize::from(this.dice.chance(5));
            let bound = |this: &mut Self, least: usize, count: usize| match this.dice.chance(35) {
                true => (least + this.dice.below(count)).to_string(),
                false => format!("{least} + {} as usize % {}", this.expr(Type::U32), count + slack),
            };
            let middle = len / 2;
            match this.dice.below(9) {
                0 => String::new(),
                1 => "[..]".into(),
                2 => format!("[{}..]", bound(this, 0, len)),
                3 => format!("[..{}]", bound(this, 1, len)),
                4 => format!("[..={}]", bound(this, 0, len)),
                5 => format!("[{}..={}]", bound(this, 0, middle + 1), bound(this, middle, len - middle)),
                _ => format!("[{}..{}]", bound(this, 0, middle + 1), bound(this, middle, len - middle + 1)),
            }
        });
        let range = if range.is_empty() && place.ty == Type::Slice { "[..]".into() } else { range };
        Some(Sliced {
            has_range: !range.is_empty(),
            text: place.text + &range,
            root: place.root,
            is_called: place.is_called,
        })
    }

    /// Generates an expression of type `ty` that uses a slice.
    pub(super) fn of_slice(&mut self, ty: Type) -> Option<String> {
        let mutably = ty == Type::U32 && self.dice.chance(25);
        let templates: &[&str] = match ty {
            _ if mutably => &["spread(&mut SLICE, $U32)"],
            Type::U32 => &[
                "digest(&SLICE)",
                "(SLICE.len() as u32)",
                "SLICE[0]",
                "*SLICE.$(first last)().unwrap_or(&9)",
                "let (front, back) = SLICE.split_at($U32 as usize % 2); digest(front) * 3 + digest(back)",
                "SLICE.get($~Usize..).map_or(5, digest)",
            ],
            Type::Maybe => &["SLICE.get($~Usize).$(copied cloned)()", "SLICE.$(first last)().copied()"],
            _ => &["SLICE.contains(&$~U32)", "SLICE.is_empty()"],
        };
        let slice = self.slice(mutably)?;
        let text =
            self.borrowing(slice.root, mutably || slice.is_called, |this| this.one_of(templates, ty))?;
        Some(format!("({{ {} }})", text.replacen("SLICE", &slice.text, 1)))
    }

    /// Generates a block in which a variable holds a slice.
    pub(super) fn slice_variable(&mut self) -> Option<String> {
        let (mutably, name) = (self.dice.chance(60), self.dice.pick(&NAMES));
        let (slice, mark) = (self.slice(mutably)?, if mutably { "&mut " } else { "&" });

        let body = |this: &mut Self| {
            let bound = this.variables.len();
            this.declare(name, Type::Slice, true, if mutably { Right::Write } else { Right::Read });
            this.after_showing(bound, Self::statement)
        };
        let body = self.borrowing(slice.root, mutably || slice.is_called, |this| this.scoped(body));
        let is_typed = if mutably { self.risk(10) } else { self.dice.chance(50) };
        let whole = if is_typed || slice.has_range { "" } else { "[..]" };
        let ty = if is_typed { format!(": {mark}[u32]") } else { String::new() };
        Some(format!("{{ let {name}{ty} = {mark}{}{whole}; {body} }} ", slice.text))
    }
}
