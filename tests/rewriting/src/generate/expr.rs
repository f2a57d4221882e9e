//! Expressions. Each can be an operand as it is, and has its type whatever stands around it.

use super::place::Usage;
use super::types::{INTEGERS, Type};
use super::{Generator, NAMES, Right, Target};

impl Generator {
    pub(super) fn expr(&mut self, ty: Type) -> String {
        if self.dice.chance(25) || !self.spend() {
            return self.leaf(ty);
        }
        let special = match ty {
            _ if self.dice.chance(35) => None,
            Type::U32 if self.dice.chance(70) => self.word(),
            Type::U32 | Type::U8 | Type::I64 => Some(self.arithmetic(ty)),
            Type::Bool => Some(self.condition()),
            Type::Point if self.dice.chance(60) => Some(self.point()),
            _ => Some(self.aggregate(ty, Self::expr)),
        };
        special.unwrap_or_else(|| self.of_any_type(ty))
    }

    /// A value with no compound expression in it, apart from indices.
    pub(super) fn leaf(&mut self, ty: Type) -> String {
        let place = if self.dice.chance(75) { self.place(Some(ty), Usage::Read) } else { None };
        match (place, ty) {
            // The braces end the borrow of a place that goes through a call.
            (Some(place), _) if place.is_called => format!("({{ {} }})", place.text),
            (Some(place), _) => place.text,
            (None, Type::Bool) => self.dice.chance(50).to_string(),
            (None, Type::U32) if self.dice.chance(25) => {
                self.dice.pick(&["LIMIT", "floor", "Rgb::R", "ORIGIN.y", "TABLE[2]"]).into()
            }
            (None, Type::U32 | Type::U8 | Type::I64) => format!("{}{}", self.dice.below(5), ty.name()),
            (None, _) => self.aggregate(ty, Self::leaf),
        }
    }

    /// A value whose numbers are small, so that patterns often match it.
    pub(super) fn small(&mut self, ty: Type) -> String {
        match ty {
            Type::U32 | Type::U8 | Type::I64 => format!("({} % 4)", self.expr(ty)),
            Type::Bool => self.expr(ty),
            _ => self.aggregate(ty, Self::small),
        }
    }

    fn aggregate(&mut self, ty: Type, part: fn(&mut Self, Type) -> String) -> String {
        format!("({})", ty.assemble(&ty.parts().iter().map(|&ty| part(self, ty)).collect::<Vec<_>>()))
    }

    fn point(&mut self) -> String {
        match self.dice.below(4) {
            0 => format!("({} + {})", self.expr(Type::Point), self.expr(Type::Point)),
            1 => format!("Point::new({}, {})", self.expr(Type::U32), self.expr(Type::U32)),
            2 => format!("(Point {{ y: {}, x: {} }})", self.expr(Type::U32), self.expr(Type::U32)),
            _ => format!("(Point {{ y: {}, ..{} }})", self.expr(Type::U32), self.expr(Type::Point)),
        }
    }

    fn arithmetic(&mut self, ty: Type) -> String {
        let name = ty.name();
        match self.dice.below(12) {
            0 => format!("(!{})", self.expr(ty)),
            1 | 2 => {
                let from = self.dice.pick(&[Type::U32, Type::U8, Type::I64, Type::Bool]);
                format!("({} as {name})", self.expr(from))
            }
            3 => {
                let operand =
                    ["!0x7F", "{ !1 }", "Mode::DOWN", "Mode::flat", "'a'", "!0", "{ let _ = 1; !2 }"];
                format!("({} as {name})", self.dice.pick(&operand))
            }
            4 => format!("({} {} ({} | 1))", self.expr(ty), self.dice.pick(&["/", "%"]), self.expr(ty)),
            5 if self.dice.chance(20) => format!("({} / {})", self.expr(ty), self.expr(ty)),
            5 | 6 => {
                let method = self.dice.pick(&["min", "max", "wrapping_sub", "saturating_add"]);
                format!("{}.{method}({})", self.expr(ty), self.expr(ty))
            }
            _ => format!(
                "({} {} {})",
                self.expr(ty),
                self.dice.pick(&["+", "-", "*", "^", "&", "|"]),
                self.expr(ty)
            ),
        }
    }

    /// A `u32` from a call of some kind, if the variables allow one.
    fn word(&mut self) -> Option<String> {
        let ty = self.any_type();
        Some(match self.dice.below(16) {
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
            8 => format!("{}.salted({})", self.expr(ty), self.expr(Type::U32)),
            9 => format!("<{} as Mix>::mix({})", ty.name(), self.expr(ty)),
            10 => format!("weigh({}, {})", self.expr(ty), self.expr(Type::Point)),
            11 => format!("Phi({})", self.expr(Type::U32)),
            12 => format!("TABLE[{} as usize % 3]", self.expr(Type::U32)),
            13 if self.dice.chance(50) => format!("(size_of_val(&{}) as u32)", self.expr(ty)),
            13 => format!("Word::from({})", self.expr(Type::U8)),
            _ => format!("twice({}, {})", self.closure(true), self.expr(Type::U32)),
        })
    }

    /// A closure from `u32` to `u32`. It captures no reference, and changes nothing that it captures.
    pub(super) fn closure(&mut self, moves: bool) -> String {
        let (references, values): (Vec<usize>, Vec<usize>) =
            (0..self.variables.len()).partition(|&at| self.variables[at].is_reference);
        let name = self.dice.pick(&NAMES);
        let body = |this: &mut Self| {
            this.declare(name, Type::U32, false, Right::Write);
            this.jumping_to(vec![Target::Function], |this| this.block(Type::U32))
        };
        let body = self.limited(&references, Right::Nothing, |this| {
            this.limited(&values, Right::Read, |this| this.scoped(body))
        });
        format!("{}|mut {name}: u32| -> u32 {body}", if moves { "move " } else { "" })
    }

    fn condition(&mut self) -> String {
        match self.dice.below(10) {
            0 | 1 => format!(
                "({} {} {})",
                self.expr(Type::Bool),
                self.dice.pick(&["&&", "||", "&", "^"]),
                self.expr(Type::Bool)
            ),
            2 | 3 => self.matches(),
            4 => format!(
                "({} {} {})",
                self.small(Type::Couple),
                self.dice.pick(&["==", "<", ">="]),
                self.small(Type::Couple)
            ),
            _ => {
                let ty = self.dice.pick(&INTEGERS);
                format!(
                    "({} {} {})",
                    self.expr(ty),
                    self.dice.pick(&["==", "!=", "<", "<=", ">", ">="]),
                    self.expr(ty)
                )
            }
        }
    }

    /// A condition that is seldom a constant.
    pub(super) fn varying(&mut self) -> String {
        if self.dice.chance(50) { self.condition() } else { format!("({} % 2 == 0)", self.expr(Type::U32)) }
    }

    pub(super) fn block(&mut self, ty: Type) -> String {
        self.scoped(|this| format!("{{ {}{} }}", this.statement(), this.expr(ty)))
    }

    fn of_any_type(&mut self, ty: Type) -> String {
        match self.dice.below(12) {
            0 | 1 => format!("(if {} {{ {} }} else {{ {} }})", self.varying(), self.expr(ty), self.expr(ty)),
            2 | 3 => format!("({})", self.choice(&|this| this.expr(ty))),
            4 => format!("pick({}, {}, {})", self.varying(), self.expr(ty), self.expr(ty)),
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
            8 => {
                let mode = self.dice.pick(&["Mode::Up", "Mode::DOWN", "Mode::flat"]);
                let arms = [(); 3].map(|()| self.expr(ty));
                let [up, down, other] = arms;
                format!(
                    "({{ let mode = {mode}; match mode {{ Mode::Up => {up}, Mode::DOWN => {down}, Mode::flat => {other} }} }})"
                )
            }
            // With a call in the subject, the macro would take these names for variants.
            9 if self.dice.chance(50) => {
                let (subject, [red, green, other]) = (self.small(Type::U32), [(); 3].map(|()| self.expr(ty)));
                let arms = format!("Rgb::R => {red}, Rgb::Green => {green}, Rest if Rest > 1 => {other}");
                format!("({{ let part = {subject}; match part {{ {arms}, _ => {} }} }})", self.leaf(ty))
            }
            _ => format!("({})", self.block(ty)),
        }
    }

    pub(super) fn jump(&mut self) -> Option<String> {
        Some(match self.dice.pick_any(&self.targets)? {
            Target::Loop(label) => format!("{} {label}", self.dice.pick(&["break", "continue"])),
            Target::Block(label, ty) => format!("break {label} ({})", self.expr(ty)),
            Target::Function => format!("return {}", self.checksum(0)),
        })
    }
}
