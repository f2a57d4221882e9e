//! Generates closures, and tracks what each may capture while other closures are alive.

use super::types::Type;
use super::{Generator, NAMES, Right, Target};

impl Generator {
    /// Runs `f`, which generates closures that are all alive at once. Up to two variables are set aside, each
    /// for one closure to capture mutably. The other variables are read-only meanwhile.
    pub(super) fn sharing<R>(&mut self, f: impl FnOnce(&mut Self) -> R) -> R {
        let (mut free, mut aside) = (self.usable(Right::Write), Vec::new());
        free.retain(|&at| self.variables[at].ty != Type::Slice);
        while !free.is_empty() && aside.len() < 2 && self.dice.chance(65) {
            aside.push(free.remove(self.dice.below(free.len())));
        }
        let outer = std::mem::replace(&mut self.aside, aside.clone());
        let result = self.limited(&aside, Right::Nothing, |this| this.reading(f));
        self.aside = outer;
        result
    }

    /// Generates a closure, and must be called inside `sharing`. The closure may change one variable that was
    /// set aside. `parameters` declares the parameters and returns their text, and `body` returns the body.
    pub(super) fn closure(
        &mut self,
        result: Option<Type>,
        parameters: impl FnOnce(&mut Self) -> String,
        body: impl FnOnce(&mut Self) -> String,
    ) -> String {
        let own = self.aside.pop();
        let mut references = self.usable(Right::Read);
        references.retain(|&at| self.variables[at].is_reference);
        // Kernels usually refuse a `move` closure that changes its own copy of a variable.
        let moves = match own {
            Some(at) => !self.variables[at].is_reference && self.risk(1),
            None => self.dice.chance(15),
        };

        // Kernels refuse a closure that captures a `&mut` bound by a parameter's pattern.
        self.is_risky |= own.is_some_and(|at| self.variables[at].is_reference);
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
        if moves { format!("move {text}") } else { text }
    }

    /// Generates a side effect whose result reveals how often it ran, and with which values.
    fn effect(&mut self) -> String {
        match self.counter() {
            Some(counter) => format!("{counter} = {counter} * 3 + {}; ", self.leaf(Type::U32)),
            None => self.assignment(),
        }
    }

    /// Generates a closure from `u32` to `u32`, with explicit types.
    pub(super) fn word_closure(&mut self) -> String {
        let name = self.dice.pick(&NAMES);
        let parameter = |this: &mut Self| {
            this.declare(name, Type::U32, false, Right::Write);
            format!("mut {name}: u32")
        };
        let closure = self.closure(Some(Type::U32), parameter, |this| this.block(Type::U32));
        closure.replacen(": u32| ", ": u32| -> u32 ", 1)
    }

    /// Generates a `move` closure that changes no captured variable.
    pub(super) fn pure_closure(&mut self) -> String {
        let outer = std::mem::take(&mut self.aside);
        let closure = self.reading(Self::word_closure);
        self.aside = outer;
        moving(&closure)
    }

    /// Generates a block that calls an `FnMut` closure: twice in a row, in a branch, in a loop or through a
    /// helper.
    pub(super) fn changing_closure(&mut self) -> String {
        let calls = self.dice.below(8);
        let moves = calls < 3 && self.dice.chance(30);
        let block = self.sharing(|this| {
            let moves = moves && this.aside.iter().all(|&at| !this.variables[at].is_reference);
            let (closure, first) = (this.word_closure(), this.leaf(Type::U32));
            let closure = if moves { moving(&closure) } else { closure };
            let calls = match calls {
                0 => format!("call({first}) + call({})", this.leaf(Type::U32)),
                1 => format!("if {} {{ call({first}) }} else {{ 0 }}", this.without_jumps(Self::varying)),
                2 => format!("let mut got = 0; for turn in 0..{first} % 4 {{ got += call(turn); }} got"),
                3 => format!("until_odd(&mut call, {first}) ^ call(1)"),
                4 => format!("(0..{first} % 4).map(call).sum::<u32>()"),
                5 => format!("maybe({first}).map(&mut call).mix() + call(2)"),
                6 => format!("let mut again = |n: u32| call(n) + call(n + 1); again({first}) * again(1)"),
                _ => format!("until_odd(call, {first})"),
            };
            format!("let mut call = {closure}; {calls}")
        });
        format!("({{ {block} }})")
    }
}

fn moving(closure: &str) -> String {
    format!("move {}", closure.trim_start_matches("move "))
}
