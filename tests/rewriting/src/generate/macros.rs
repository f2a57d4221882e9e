//! Generates macro calls: of the macros in `program/macros.rs`, of a macro defined in the function, and of
//! std's assertions.

use super::place::Usage;
use super::types::Type;
use super::{Generator, Right};

const WORD: &[&str] =
    &["squared!($U32 + $U32)", "total!($U32, $U32 ^ 1, 2,)", "larger!($U32, $U32, 1)", "hiding!($U32)"];

impl Generator {
    pub(super) fn macro_value(&mut self) -> Option<String> {
        match self.dice.below(6) {
            0 | 1 => Some(self.local_macro()),
            2 if let Some(jump) = self.jump() => {
                Some(format!("or_else!({}, {jump})", self.expr(Type::Maybe)))
            }
            _ => self.one_of(WORD, Type::U32),
        }
    }

    /// Generates a local macro, and a call of it after a variable has been shadowed. By hygiene, the macro's
    /// body must still see the variables that were in scope at its definition.
    fn local_macro(&mut self) -> String {
        let (name, body) = (format!("local{}", &self.label()[2..]), self.expr(Type::U32));
        let call = self.scoped(|this| {
            let (hidden, value) = (this.dice.pick(&["x", "log", "p"]), this.leaf(Type::U32));
            // Kernels refuse a macro whose body names a variable that is shadowed at the call.
            let is_named = body.split(|c: char| !c.is_alphanumeric()).any(|word| word == hidden);
            let hidden = if is_named && !this.risk(10) { "own" } else { hidden };
            this.declare(hidden, Type::U32, false, Right::Write);
            format!("let mut {hidden} = {value}; {name}!({}) + {hidden}", this.expr(Type::U32))
        });
        format!("({{ macro_rules! {name} {{ ($e:expr) => {{ {body} * 3 - $e }}; }} {call} }})")
    }

    pub(super) fn macro_statement(&mut self) -> Option<String> {
        Some(match self.dice.below(6) {
            0 => self.seldom_jumping(|this| format!("assert!({} || {}); ", this.varying(), this.varying())),
            1 => self.seldom_jumping(|this| {
                format!("assert_ne!({{ {} }}, {}); ", this.expr(Type::U32), this.small(Type::U32))
            }),

            2 => format!("unless!({} => {}); ", self.varying(), self.body()),
            3 => {
                let (end, bound) = (self.small(Type::U32), self.variables.len());
                let body = self.scoped(|this| {
                    this.declare("a", Type::U32, false, Right::Read);
                    this.after_showing(bound, Self::statement)
                });
                format!("each!(a < {end} => {body}); ")
            }
            _ => format!(
                "add_to!({}, {}); ",
                self.place(Some(Type::U32), Usage::Assign)?.text,
                self.expr(Type::U32)
            ),
        })
    }
}
