//! Generates expressions. Each can be used as an operand without further parentheses, and its type does not
//! depend on its context.

use super::place::Usage;
use super::types::{Layout, Type};
use super::{Generator, Target, numbers};

impl Generator {
    pub(super) fn expr(&mut self, ty: Type) -> String {
        let outer = std::mem::take(&mut self.borrows_element);
        let text = self.open_expr(ty);
        // In a kernel, the borrow of an element lasts to the end of its statement or block, so usually add a
        // block.
        let is_closed = std::mem::replace(&mut self.borrows_element, outer) && !self.risk(3);
        if is_closed { format!("({{ {text} }})") } else { text }
    }

    fn open_expr(&mut self, ty: Type) -> String {
        if self.dice.chance(25) || !self.spend() {
            return self.leaf(ty);
        }
        let special = match ty {
            _ if self.dice.chance(30) => None,
            Type::U32 if self.dice.chance(75) => self.word(),
            _ if ty.is_integer() => self.arithmetic(ty),
            _ if ty.is_enum() => self.enum_value(ty),
            Type::Bool => self.condition(),
            Type::Char => self.one_of(numbers::CHAR, ty),
            Type::Flagged => self.one_of(numbers::FLAGGED, ty),
            Type::Point if self.dice.chance(60) => Some(self.point()),
            _ => Some(self.aggregate(ty.layout(), Self::expr)),
        };
        special.unwrap_or_else(|| self.of_any_type(ty))
    }

    /// Generates a leaf: an expression that is not compound, except for indices, a `?` or an operator on a
    /// reference.
    pub(super) fn leaf(&mut self, ty: Type) -> String {
        let special = match self.dice.below(10) {
            0..4 => self.question(ty),
            4..7 if ty.is_integer() => self.on_reference(ty),
            _ => None,
        };
        special.unwrap_or_else(|| self.plain_leaf(ty))
    }

    pub(super) fn plain_leaf(&mut self, ty: Type) -> String {
        let place = if self.dice.chance(75) { self.place(Some(ty), Usage::Read) } else { None };
        match (place, ty) {
            // The braces end the borrow of a place that goes through a call.
            (Some(place), _) if place.is_called => format!("({{ {} }})", place.text),
            (Some(place), _) => place.text,
            (None, Type::Bool) => self.dice.chance(50).to_string(),
            (None, Type::U32) if self.dice.chance(25) => {
                self.dice.pick(&["LIMIT", "floor", "Rgb::R", "ORIGIN.y", "TABLE[2]"]).into()
            }
            (None, Type::Maybe) if self.dice.chance(5) => "SOME".into(),
            (None, Type::Shape) if self.dice.chance(5) => "UNIT".into(),
            (None, Type::Char) if self.dice.chance(50) => {
                self.dice.pick(&["'a'", "'7'", "'Z'", "'é'"]).into()
            }
            (None, Type::Char) => format!("(({} as u8 * 16 + b'1') as char)", self.plain_leaf(Type::U32)),
            (None, Type::U128 | Type::I128) if self.dice.chance(50) => {
                format!("({} as {} * 0x7_0000_0000_F000_0001)", self.plain_leaf(Type::U32), ty.name())
            }
            (None, _) if ty.is_integer() && ty != Type::U32 && self.dice.chance(40) => {
                format!("({} as {})", self.plain_leaf(Type::U32), ty.name())
            }
            (None, _) if ty.is_integer() => format!("{}{}", self.dice.below(5), ty.name()),
            (None, _) if ty.is_enum() && self.dice.chance(70) => {
                let number = self.plain_leaf(Type::U32);
                self.chosen(ty, &number)
            }
            (None, _) if ty.is_enum() => self.variant(ty, Self::plain_leaf),
            (None, _) => self.aggregate(ty.layout(), Self::plain_leaf),
        }
    }

    /// Generates a value that holds small numbers, so that patterns often match it.
    pub(super) fn small(&mut self, ty: Type) -> String {
        match ty {
            _ if ty.is_integer() => format!("({} % 4)", self.expr(ty)),
            _ if ty.parts().is_empty() || ty == Type::Long => self.expr(ty),
            _ => self.aggregate(ty.layout(), Self::small),
        }
    }

    pub(super) fn aggregate(&mut self, layout: Layout, part: fn(&mut Self, Type) -> String) -> String {
        format!("({})", layout.assemble(&layout.1.iter().map(|&ty| part(self, ty)).collect::<Vec<_>>()))
    }

    fn point(&mut self) -> String {
        match self.dice.below(6) {
            4 => format!("({} * {})", self.expr(Type::Point), self.expr(Type::U32)),
            5 => format!("(Point {{ x: {}, ..Default::default() }})", self.expr(Type::U32)),
            0 => format!("({} + {})", self.expr(Type::Point), self.expr(Type::Point)),
            1 => format!("Point::new({}, {})", self.expr(Type::U32), self.expr(Type::U32)),
            2 => format!("(Point {{ y: {}, x: {} }})", self.expr(Type::U32), self.expr(Type::U32)),
            _ => format!("(Point {{ y: {}, ..{} }})", self.expr(Type::U32), self.expr(Type::Point)),
        }
    }

    /// Generates a `u32` expression that contains some kind of call. Returns `None` if no suitable variable
    /// is in scope.
    fn word(&mut self) -> Option<String> {
        let ty = self.any_type();
        Some(match self.dice.below(36) {
            0..5 => format!("next(&mut {})", self.place(Some(Type::U32), Usage::Borrow)?.text),
            5 | 6 => {
                let point = self.place(Some(Type::Point), Usage::Call)?;
                let by = self.borrowing(point.root, point.is_called, |this| this.expr(Type::U32));
                format!("{}.bump({by})", point.text)
            }
            7 => {
                let point = self.place(Some(Type::Point), Usage::Read)?;
                let by = self.borrowing(point.root, point.is_called, |this| this.expr(Type::U32));
                format!("{}.dot({by})", point.text)
            }
            8..11 if ty == Type::Order => return None,
            8 => format!("{}.salted({})", self.expr(ty), self.expr(Type::U32)),
            // A `#[kernel(host)]` function has a different `Mix` trait on each side, so it cannot name the
            // trait.
            9 | 10 if self.is_shared => return None,
            9 => format!("<{} as Mix>::mix({})", ty.name(), self.expr(ty)),
            10 => format!("weigh({}, {})", self.expr(ty), self.expr(Type::Point)),
            11 => format!("Phi({})", self.expr(Type::U32)),
            12 => format!("TABLE[{} as usize % 3]", self.expr(Type::U32)),
            13 if self.dice.chance(50) => format!("(size_of_val(&{}) as u32)", self.expr(ty)),
            13 => format!("Word::from({})", self.expr(Type::U8)),
            14 | 15 => format!("twice({}, {})", self.pure_closure(), self.expr(Type::U32)),
            16 => self.one_of(&["$@Bag.put($U32)"], Type::U32)?,
            17..22 => self.word_of_enum()?,
            22 | 23 => self.expr(Type::Maybe) + ".mix()",
            24..29 => self.consumed(Type::U32),
            29..32 => self.of_slice(Type::U32)?,
            32 | 33 => self.changing_closure(),
            _ => self.macro_value()?,
        })
    }

    fn condition(&mut self) -> Option<String> {
        match self.dice.below(16) {
            0..3 => self.one_of(&["($Bool $(&& || & ^) $Bool)"], Type::Bool),
            3..6 => Some(self.matches()),
            6 | 7 => self.comparison(),
            8 | 9 => self.test_of_enum(),
            10 => Some(self.consumed(Type::Bool)),
            11 if let Some(test) = self.of_slice(Type::Bool) => Some(test),
            _ => self.test_of_numbers(),
        }
    }

    /// Generates a condition that is rarely a compile-time constant.
    pub(super) fn varying(&mut self) -> String {
        let condition = if self.dice.chance(50) && self.spend() { self.condition() } else { None };
        condition.unwrap_or_else(|| format!("({} % 2 == 0)", self.expr(Type::U32)))
    }

    pub(super) fn block(&mut self, ty: Type) -> String {
        self.scoped(|this| format!("{{ {}{} }}", this.statement(), this.expr(ty)))
    }

    fn of_any_type(&mut self, ty: Type) -> String {
        match self.dice.below(12) {
            0 | 1 => {
                format!("(if {} {{ {} }} else {{ {} }})", self.varying(), self.expr(ty), self.inferred(ty))
            }
            2 | 3 => format!("({})", self.choice(&|this| this.expr(ty))),
            4 => {
                format!("pick({}, {}, {})", self.varying(), self.expr(ty), self.expr(ty))
            }
            5 => {
                let label = self.label();
                format!("({label}: {})", self.inside(Target::Block(label.clone(), ty), |this| this.block(ty)))
            }
            6 if let Some(place) = self.place(Some(ty), Usage::Borrow) => {
                let value = self.borrowing(place.root, true, |this| this.expr(ty));
                format!("({{ let old = mem::replace(&mut {}, {value}); old }})", place.text)
            }
            7 if let Some(jump) = self.jump() => {
                format!("(if {} {{ {jump} }} else {{ {} }})", self.varying(), self.expr(ty))
            }
            10 if !self.targets.is_empty() => self.late_break(ty),
            8 => {
                let mode = self.dice.pick(&["Mode::Up", "Mode::DOWN", "Mode::flat"]);
                let arms = [(); 3].map(|()| self.expr(ty));
                let [up, down, other] = arms;
                format!(
                    "({{ let mode = {mode}; match mode {{ Mode::Up => {up}, Mode::DOWN => {down}, Mode::flat => {other} }} }})"
                )
            }
            // Bind the scrutinee first: if it contained a call, the macro would take these names for enum
            // variants.
            9 if self.dice.chance(50) => {
                let (subject, [red, green, other]) = (self.small(Type::U32), [(); 3].map(|()| self.expr(ty)));
                let arms = format!("Rgb::R => {red}, Rgb::Green => {green}, Rest if Rest > 1 => {other}");
                format!("({{ let part = {subject}; match part {{ {arms}, _ => {} }} }})", self.leaf(ty))
            }
            _ => format!("({})", self.block(ty)),
        }
    }

    /// Generates a labelled block that either breaks with a value, on a run-time condition, or ends in a jump
    /// to an outer target.
    fn late_break(&mut self, ty: Type) -> String {
        let (label, cond, value) = (self.label(), self.varying(), self.expr(ty));
        format!(
            "({label}: {{ if {cond} {{ break {label} ({value}); }} {} }})",
            self.jump().unwrap_or_default()
        )
    }

    pub(super) fn jump(&mut self) -> Option<String> {
        self.is_risky |= self.is_jump_risky;
        Some(match self.dice.pick_any(&self.targets)? {
            Target::Loop(label) => format!("{} {label}", self.dice.pick(&["break", "continue"])),
            Target::Block(label, ty) => format!("break {label} ({})", self.expr(ty)),
            Target::Return(Type::U32) => format!("return {}", self.checksum(0)),
            Target::Return(ty) => format!("return {}", self.without_jumps(|this| this.plain_leaf(ty))),
        })
    }
}
