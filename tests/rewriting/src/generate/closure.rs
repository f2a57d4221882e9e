//! Closures, and what they may capture while others are alive.

use super::types::Type;
use super::{Generator, NAMES, Right, Target};

impl Generator {
    /// Runs `f`, whose closures are all alive together. They may read the values round them, and a few values are
    /// set aside for one closure each to change.
    pub(super) fn sharing<R>(&mut self, f: impl FnOnce(&mut Self) -> R) -> R {
        let (mut free, mut aside) = (self.usable(Right::Write), Vec::new());
        free.retain(|&at| !self.variables[at].is_reference);
        while !free.is_empty() && aside.len() < 2 && super::later("fnmut") && self.dice.chance(65) {
            aside.push(free.remove(self.dice.below(free.len())));
        }
        let outer = std::mem::replace(&mut self.aside, aside.clone());
        let result = self.limited(&aside, Right::Nothing, |this| this.reading(f));
        self.aside = outer;
        result
    }

    /// The body of a closure inside `sharing`, which may change a value that was set aside. `parameters` declares them.
    pub(super) fn closure(
        &mut self,
        result: Option<Type>,
        parameters: impl FnOnce(&mut Self) -> String,
        body: impl FnOnce(&mut Self) -> String,
    ) -> String {
        let own = self.aside.pop();
        let mut references = self.usable(Right::Read);
        references.retain(|&at| self.variables[at].is_reference);
        own.inspect(|&at| self.variables[at].right = Right::Write);
        let text = self.limited(&references, Right::Nothing, |this| {
            this.scoped(|this| {
                let parameters = parameters(this);
                this.jumping_to(Vec::from_iter(result.map(Target::Return)), |this| {
                    let effect = if own.is_some() { this.effect() } else { String::new() };
                    match (effect, body(this)) {
                        (effect, body) if effect.is_empty() => format!("|{parameters}| {body}"),
                        (effect, body) => format!("|{parameters}| {{ {effect}{body} }}"),
                    }
                })
            })
        });
        own.inspect(|&at| self.variables[at].right = Right::Nothing);
        text
    }

    /// A change that shows how often it ran, and with what.
    fn effect(&mut self) -> String {
        match self.counter() {
            Some(counter) => format!("{counter} = {counter} * 3 + {}; ", self.leaf(Type::U32)),
            None => self.assignment(),
        }
    }

    /// A closure from `u32` to `u32`, with its types written out.
    pub(super) fn word_closure(&mut self) -> String {
        let name = self.dice.pick(&NAMES);
        let parameter = |this: &mut Self| {
            this.declare(name, Type::U32, false, Right::Write);
            format!("mut {name}: u32")
        };
        let closure = self.closure(Some(Type::U32), parameter, |this| this.block(Type::U32));
        closure.replacen(": u32| ", ": u32| -> u32 ", 1)
    }

    /// A `move` closure that changes nothing.
    pub(super) fn pure_closure(&mut self) -> String {
        let outer = std::mem::take(&mut self.aside);
        let closure = self.reading(Self::word_closure);
        self.aside = outer;
        format!("move {closure}")
    }

    /// A block that calls a closure which changes what it captures: in turn, in a branch, in a loop or in a helper.
    pub(super) fn changing_closure(&mut self) -> String {
        let (calls, moves) = (self.dice.below(5), if self.dice.chance(15) { "move " } else { "" });
        let block = self.sharing(|this| {
            let (closure, first) = (this.word_closure(), this.leaf(Type::U32));
            let calls = match calls {
                0 => format!("call({first}) + call({})", this.leaf(Type::U32)),
                1 => format!("if {} {{ call({first}) }} else {{ 0 }}", this.without_jumps(Self::varying)),
                2 => format!("let mut got = 0; for turn in 0..{first} % 4 {{ got += call(turn); }} got"),
                3 => format!("until_odd(&mut call, {first}) ^ call(1)"),
                _ => format!("until_odd(call, {first})"),
            };
            format!("let mut call = {moves}{closure}; {calls}")
        });
        format!("({{ {block} }})")
    }
}
