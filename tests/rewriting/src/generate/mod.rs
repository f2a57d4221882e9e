//! Generates random functions as source text.
//!
//! The generator tracks each variable's type, and approximates the borrow checker. The few functions that it
//! gets wrong are rejected by rustc and dropped. Values are mostly small, so that patterns match. Side
//! effects appear everywhere, so that a wrong evaluation order changes the result.
//!
//! Most methods of [`Generator`] return the text of one piece of syntax, or `None` if the variables in scope
//! do not allow it. A variable's "position" is its index in `Generator::variables`, and a "word" is a `u32`.

mod closure;
mod enums;
mod expr;
mod iterators;
mod macros;
mod numbers;
mod pattern;
mod place;
mod slices;
mod stmt;
mod template;
mod types;

use types::{AGGREGATES, ENUMS, INTEGERS, Type};

use crate::dice::Dice;

/// The names of variables. There are few, so that they often shadow each other, and some look like constants.
const NAMES: [&str; 9] = ["a", "b", "c", "p", "t", "x", "N", "TOTAL", "n_2"];

/// The most characters in a function. rustc's time grows with the length, and so does the chance of a refusal, which
/// wastes the whole function.
const LONGEST: usize = 1000;

/// The access that the code being generated has to a variable. Borrows lower it temporarily.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Right {
    Nothing,
    Read,
    Write,
}

#[derive(Clone)]
struct Variable {
    name: String,
    ty: Type,
    /// Whether the variable holds a reference to a `ty`, rather than a `ty`.
    is_reference: bool,
    /// Whether the variable holds a shared reference, which operators accept without a `*`.
    is_shared: bool,
    right: Right,
}

/// A target for `break`, `continue` or `return`.
#[derive(Clone)]
enum Target {
    Loop(String),
    Block(String, Type),
    /// The enclosing function or closure, with its return type.
    Return(Type),
}

struct Generator {
    dice: Dice,
    variables: Vec<Variable>,
    targets: Vec<Target>,
    /// How many more compound expressions and statements the function may have.
    fuel: usize,
    labels: u32,
    /// The positions of the variables set aside for closures. Each of the next closures may change one of
    /// them.
    aside: Vec<usize>,
    /// Whether the current expression has mutably borrowed an element of an array.
    borrows_element: bool,
    is_jump_risky: bool,
    is_shared: bool,
    is_risky: bool,
}

#[derive(Clone)]
pub struct Function {
    pub seed: u64,
    /// `pub fn fSEED(x: u32, y: u32) -> u32 { .. }`, on one line.
    pub text: String,
    /// Whether the function is compiled under `#[kernel(host)]`, rather than `#[kernel]`.
    pub is_shared: bool,
    /// Whether the function contains something that kernels often refuse.
    pub is_risky: bool,
}

/// Generates the function for `seed`.
pub fn function(seed: u64) -> Function {
    let mut seeds = Dice(seed);
    loop {
        let function = draft(seed, Dice(seeds.below(usize::MAX) as u64));
        if function.text.len() <= LONGEST {
            return function;
        }
    }
}

fn draft(seed: u64, mut dice: Dice) -> Function {
    let mut generator = Generator {
        is_shared: dice.chance(12),
        is_risky: false,
        dice,
        variables: Vec::new(),
        targets: vec![Target::Return(Type::U32)],
        fuel: 0,
        labels: 0,
        aside: Vec::new(),
        borrows_element: false,
        is_jump_risky: false,
    };
    let mut body = String::new();
    for (name, right) in [("x", Right::Write), ("y", Right::Read), ("log", Right::Write)] {
        generator.declare(name, Type::U32, false, right);
    }
    for name in ["p", "t"] {
        let ty = if name == "p" { generator.dice.pick(AGGREGATES) } else { generator.compound_type() };
        body += &format!("let mut {name} = {}; ", generator.leaf(ty));
        generator.declare(name, ty, false, Right::Write);
    }
    for _ in 0..2 + generator.dice.below(2) {
        generator.fuel = 3 + generator.dice.below(6);
        body += &generator.statement();
    }
    let result = generator.checksum(0);
    let text = format!("pub fn f{seed}(mut x: u32, y: u32) -> u32 {{ let mut log = y; {body}{result} }}");
    Function { seed, text, is_shared: generator.is_shared, is_risky: generator.is_risky }
}

impl Function {
    /// Returns the text to compile as plain Rust. `sum` and `product` are replaced by wrapping folds, because
    /// rustc may otherwise reuse their instances from a crate that was built with overflow checks.
    pub fn reference(&self) -> String {
        let text = self.text.replace(".sum::<u32>()", ".fold(0u32, |a, b| a + b)");
        text.replace(".product::<u32>()", ".fold(1u32, |a, b| a * b)")
    }
}

impl Variable {
    fn new(name: &str, ty: Type, is_reference: bool, right: Right) -> Variable {
        Variable {
            name: name.to_owned(),
            ty,
            is_reference,
            is_shared: is_reference && right == Right::Read,
            right,
        }
    }
}

impl Generator {
    fn declare(&mut self, name: &str, ty: Type, is_reference: bool, right: Right) {
        self.variables.push(Variable::new(name, ty, is_reference, right));
    }

    /// Decides, with a probability of `percent`, to generate something that kernels often refuse. If so,
    /// marks the function as risky and returns true.
    fn risk(&mut self, percent: usize) -> bool {
        let is_tried = self.dice.chance(percent);
        self.is_risky |= is_tried;
        is_tried
    }

    /// Returns the positions of the variables that are not shadowed and allow at least `right`.
    fn usable(&self, right: Right) -> Vec<usize> {
        let is_shadowed =
            |at: usize| self.variables[at + 1..].iter().any(|later| later.name == self.variables[at].name);
        (0..self.variables.len())
            .filter(|&at| self.variables[at].right >= right && !is_shadowed(at))
            .collect()
    }

    /// Generates a `u32` expression that depends on every readable variable from position `first` on, except
    /// `y`, which never changes.
    fn checksum(&self, first: usize) -> String {
        let variables = self.usable(Right::Read).into_iter().filter(|&at| at >= first);
        let variables = variables.map(|at| &self.variables[at]).filter(|variable| variable.name != "y");
        let (words, others): (Vec<_>, Vec<_>) =
            variables.partition(|each| each.ty == Type::U32 && !each.is_reference);
        // Hash `u32`s with operators: in a kernel, a method call takes rustc much longer to compile.
        let start =
            words.iter().map(|word| word.name.clone()).reduce(|sum, name| format!("({sum} * 31 + {name})"));
        let sum = others.iter().fold(start, |sum, Variable { name, ty, .. }| {
            let value = if *ty == Type::Slice { format!("digest({name})") } else { name.clone() };
            Some(sum.map_or_else(|| format!("{value}.mix()"), |sum| format!("{value}.onto({sum})")))
        });
        sum.unwrap_or_else(|| "0u32".into())
    }

    fn compound_type(&mut self) -> Type {
        let types = if self.dice.chance(55) { AGGREGATES } else { ENUMS };
        self.dice.pick(types)
    }

    fn any_type(&mut self) -> Type {
        match self.dice.below(20) {
            0 => self.dice.pick(&[Type::Char, Type::Flagged]),
            1..9 => self.dice.pick(INTEGERS),
            _ => self.compound_type(),
        }
    }

    /// Consumes one unit of fuel. Returns false if none was left.
    fn spend(&mut self) -> bool {
        self.fuel.checked_sub(1).map(|left| self.fuel = left).is_some()
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("'l{}", self.labels)
    }

    /// Runs `f`, and forgets the variables that it declares.
    fn scoped<R>(&mut self, f: impl FnOnce(&mut Self) -> R) -> R {
        let count = self.variables.len();
        let result = f(self);
        self.variables.truncate(count);
        result
    }

    /// Runs `f` with access to the variables at `positions` limited to `right`.
    fn limited<R>(&mut self, positions: &[usize], right: Right, f: impl FnOnce(&mut Self) -> R) -> R {
        let before: Vec<Right> = positions.iter().map(|&at| self.variables[at].right).collect();
        positions.iter().for_each(|&at| self.variables[at].right = self.variables[at].right.min(right));
        let result = f(self);
        positions.iter().zip(before).rev().for_each(|(&at, right)| self.variables[at].right = right);
        result
    }

    /// Runs `f` while the variable at position `root` counts as borrowed.
    fn borrowing<R>(&mut self, root: usize, mutably: bool, f: impl FnOnce(&mut Self) -> R) -> R {
        let right = if mutably { Right::Nothing } else { Right::Read };
        self.limited(&[root], right, |this| this.seldom_jumping(f))
    }

    /// Runs `f` with jumps allowed only rarely, and marked as risky. This is for places where kernels usually
    /// refuse a jump: while a borrow is alive, and in the arguments of std's macros.
    fn seldom_jumping<R>(&mut self, f: impl FnOnce(&mut Self) -> R) -> R {
        if !self.dice.chance(3) {
            return self.without_jumps(f);
        }
        let outer = std::mem::replace(&mut self.is_jump_risky, true);
        let result = f(self);
        self.is_jump_risky = outer;
        result
    }

    fn without_jumps<R>(&mut self, f: impl FnOnce(&mut Self) -> R) -> R {
        self.jumping_to(Vec::new(), f)
    }

    fn jumping_to<R>(&mut self, targets: Vec<Target>, f: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.targets, targets);
        let result = f(self);
        self.targets = outer;
        result
    }

    fn inside<R>(&mut self, target: Target, f: impl FnOnce(&mut Self) -> R) -> R {
        self.jumping_to([&self.targets[..], &[target]].concat(), f)
    }
}
