//! Random functions, as source text.
//!
//! The generator knows each variable's type, and roughly what is borrowed. rustc drops the few functions that it gets
//! wrong. Values are mostly small, so that patterns match, and effects stand everywhere, so that their order shows.

mod expr;
mod pattern;
mod place;
mod stmt;
mod types;

use types::{AGGREGATES, INTEGERS, Type};

use crate::dice::Dice;

/// Few, so that they shadow each other, and spelled in every way.
const NAMES: [&str; 9] = ["a", "b", "c", "p", "t", "x", "N", "TOTAL", "n_2"];

/// What the code being written may do with a variable.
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
    /// Whether it holds a reference to a `ty`.
    is_reference: bool,
    right: Right,
}

/// Where a jump may go.
#[derive(Clone)]
enum Target {
    Loop(String),
    Block(String, Type),
    Function,
}

struct Generator {
    dice: Dice,
    variables: Vec<Variable>,
    targets: Vec<Target>,
    /// How many more compound expressions and statements the function may have.
    fuel: usize,
    labels: u32,
}

/// `pub fn fSEED(x: u32, y: u32) -> u32 { .. }`, on one line.
pub fn function(seed: u64) -> String {
    let mut generator = Generator {
        dice: Dice(seed),
        variables: Vec::new(),
        targets: vec![Target::Function],
        fuel: 0,
        labels: 0,
    };
    let mut body = String::new();
    for (name, right) in [("x", Right::Write), ("y", Right::Read), ("log", Right::Write)] {
        generator.declare(name, Type::U32, false, right);
    }
    for name in ["p", "t"] {
        let ty = generator.dice.pick(&AGGREGATES);
        body += &format!("let mut {name} = {}; ", generator.leaf(ty));
        generator.declare(name, ty, false, Right::Write);
    }
    for _ in 0..2 + generator.dice.below(2) {
        generator.fuel = 3 + generator.dice.below(6);
        body += &generator.statement();
    }
    format!(
        "pub fn f{seed}(mut x: u32, y: u32) -> u32 {{ let mut log = y; {body}{} }}",
        generator.checksum(0)
    )
}

impl Generator {
    fn declare(&mut self, name: &str, ty: Type, is_reference: bool, right: Right) {
        self.variables.push(Variable { name: name.to_owned(), ty, is_reference, right });
    }

    /// The positions of the variables that are not shadowed, and allow this.
    fn usable(&self, right: Right) -> Vec<usize> {
        let is_shadowed =
            |at: usize| self.variables[at + 1..].iter().any(|later| later.name == self.variables[at].name);
        (0..self.variables.len())
            .filter(|&at| self.variables[at].right >= right && !is_shadowed(at))
            .collect()
    }

    /// A `u32` that depends on every usable variable from position `first` on.
    fn checksum(&self, first: usize) -> String {
        let variables = self.usable(Right::Read).into_iter().filter(|&at| at >= first);
        variables.fold("0u32".into(), |sum, at| format!("{}.onto({sum})", self.variables[at].name))
    }

    fn any_type(&mut self) -> Type {
        if self.dice.chance(50) { self.dice.pick(&INTEGERS) } else { self.dice.pick(&AGGREGATES) }
    }

    /// Takes one unit of fuel, if there is any.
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

    /// Runs `f` while these variables allow no more than `right`.
    fn limited<R>(&mut self, positions: &[usize], right: Right, f: impl FnOnce(&mut Self) -> R) -> R {
        let before: Vec<Right> = positions.iter().map(|&at| self.variables[at].right).collect();
        positions.iter().for_each(|&at| self.variables[at].right = self.variables[at].right.min(right));
        let result = f(self);
        positions.iter().zip(before).rev().for_each(|(&at, right)| self.variables[at].right = right);
        result
    }

    /// Runs `f` while a variable is borrowed. A kernel mostly refuses a jump there, so few are tried.
    fn borrowing<R>(&mut self, root: usize, mutably: bool, f: impl FnOnce(&mut Self) -> R) -> R {
        let targets = if self.dice.chance(3) { self.targets.clone() } else { Vec::new() };
        let right = if mutably { Right::Nothing } else { Right::Read };
        self.limited(&[root], right, |this| this.jumping_to(targets, f))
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
