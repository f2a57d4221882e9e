//! Generates statements.

use super::pattern::Mode;
use super::place::Usage;
use super::types::Type;
use super::{Generator, NAMES, Right, Target};

impl Generator {
    pub(super) fn statement(&mut self) -> String {
        if !self.spend() {
            return self.assignment();
        }
        match self.dice.below(35) {
            0..3 => self.declaration(),
            3 | 4 => self.destructuring(),
            5 | 6 => format!("if {} {} else {} ", self.varying(), self.body(), self.body()),
            7..10 => format!("{}; ", self.choice(&|this| this.statement())),
            10 | 11 => self.looping(),
            12 | 13 if let Some(borrow) = self.borrow() => borrow,
            14 | 15 if let Some(jump) = self.jump() => format!("if {} {{ {jump}; }} ", self.varying()),
            16 => self.local_function(),
            17 if let Some(exchange) = self.exchange() => exchange,
            18..22 if let Some(iteration) = self.iteration() => iteration,
            22 if let Some(block) = self.slice_variable() => block,
            23 if let Some(call) = self.macro_statement() => call,
            24 if let Some(jump) = self.late_jump() => jump,
            25 => self.while_let(),
            26 | 27 if let Some(counter) = self.counter() => {
                let ty = self.dice.pick(&[Type::Maybe, Type::Maybe, Type::Parsed, Type::Order, Type::Bool]);
                format!("{counter} += {}.mix(); ", self.expr(ty))
            }
            _ => self.assignment(),
        }
    }

    /// Generates an unconditional jump inside a labelled loop or block. An earlier `break` to that label may
    /// skip the jump at run time.
    fn late_jump(&mut self) -> Option<String> {
        let (jump, label) = (self.jump()?, self.label());
        let (cond, between) =
            (self.varying(), if self.dice.chance(50) { self.assignment() } else { String::new() });
        let early = format!("if {cond} {{ break {label}; }} {between}");
        Some(match self.dice.below(4) {
            0 => format!("{label}: loop {{ {early}{jump}; }} "),
            1 => format!("{label}: for _ in 0..2 {{ {early}{jump}; }} "),
            2 => format!("{label}: {{ for _ in 0..2 {{ {early}}} {jump}; }} "),
            _ => format!("{label}: {{ {early}{jump} }} "),
        })
    }

    fn while_let(&mut self) -> String {
        let (label, left) = (self.label(), format!("left{}", self.labels));
        let start = self.small(Type::U32);
        let body = |this: &mut Self, bound| {
            this.inside(Target::Loop(label.clone()), |this| this.after_showing(bound, Self::statement))
        };
        let (conditions, body) = self.scoped(|this| {
            let (bound, name) = (this.variables.len(), this.dice.pick(&NAMES));
            this.declare(name, Type::U32, false, Right::Read);
            let first = format!("let Some({name}) = pop(&mut {left})");
            if this.dice.chance(50) {
                return (first, body(this, bound));
            }
            let subject = this.later_subject();
            let (more, body) = this.let_chain(&subject, &|this, _| body(this, bound));
            (format!("{first} && {more}"), body)
        });
        format!("let mut {left} = {start}; {label}: while {conditions} {body} ")
    }

    pub(super) fn body(&mut self) -> String {
        self.scoped(|this| {
            format!("{{ {}}}", (0..1 + this.dice.below(2)).map(|_| this.statement()).collect::<String>())
        })
    }

    fn declaration(&mut self) -> String {
        let (name, ty) = (self.dice.pick(&NAMES), self.any_type());
        let (text, right) = match self.dice.below(6) {
            0 => (format!("let {name} = {}; ", self.expr(ty)), Right::Read),
            1 => {
                // The new variable shadows any older one of the same name, and cannot be used until it is
                // assigned.
                self.declare(name, ty, false, Right::Nothing);
                let (cond, first, second) = (self.varying(), self.expr(ty), self.expr(ty));
                let text = format!(
                    "let {name}: {}; if {cond} {{ {name} = {first}; }} else {{ {name} = {second}; }} ",
                    ty.name()
                );
                (text, Right::Read)
            }
            _ => (format!("let mut {name}: {} = {}; ", ty.name(), self.inferred(ty)), Right::Write),
        };
        self.declare(name, ty, false, right);
        text
    }

    /// Generates a block that starts with a destructuring `let`, or a `let .. else`.
    fn destructuring(&mut self) -> String {
        let subject = self.subject();

        let can_jump =
            self.dice.chance(40) && (subject.root.is_none() || subject.mode == Mode::Value || self.risk(20));
        let jump = if can_jump { self.jump() } else { None };
        self.holding(&subject, |this| {
            let (bound, pattern) =
                (this.variables.len(), this.pattern(subject.ty, subject.mode, jump.is_some()));
            let otherwise = jump.map(|jump| format!(" else {{ {jump} }}")).unwrap_or_default();
            format!(
                "{{ let {pattern} = {}{otherwise}; {} }} ",
                subject.text,
                this.after_showing(bound, Self::statement)
            )
        })
    }

    pub(super) fn assignment(&mut self) -> String {
        let Some(place) = self.place(None, Usage::Assign) else { return String::new() };
        if place.ty.is_integer() && self.dice.chance(5) {
            let value = self.borrowing(place.root, true, |this| this.expr(place.ty));
            self.is_risky |= value.contains("&mut ");
            return format!("{} += &{{ {value} }}; ", place.text);
        }
        let (op, ty) = match (place.ty, self.dice.below(10)) {
            (Type::U32, 0) => ("+=", Type::Pair),
            (ty, 1..8) if ty.is_integer() => (self.dice.pick(&["+=", "-=", "*=", "^="]), place.ty),
            (Type::Point, 0..7) => ("+=", Type::Point),
            (Type::Pair, 0..7) => ("+=", Type::U32),
            _ => ("=", place.ty),
        };
        // An overloaded assignment operator borrows the place before its right operand is evaluated.
        let value = match op == "=" || ty == place.ty && ty != Type::Point {
            true if op == "=" => self.inferred(ty),
            true => self.expr(ty),
            false => self.borrowing(place.root, place.is_called, |this| this.expr(ty)),
        };
        format!("{} {op} {value}; ", place.text)
    }

    /// Generates a `mem::swap`, or a destructuring assignment to two places.
    fn exchange(&mut self) -> Option<String> {
        if self.dice.chance(50) {
            let (first, second) = (self.place(None, Usage::Assign)?, self.place(None, Usage::Assign)?);
            return Some(format!(
                "({}, {}) = ({}, {}); ",
                first.text,
                second.text,
                self.expr(first.ty),
                self.expr(second.ty)
            ));
        }
        let first = self.place(None, Usage::Borrow)?;
        let second = self.borrowing(first.root, true, |this| this.place(Some(first.ty), Usage::Borrow))?;
        Some(format!("mem::swap(&mut {}, &mut {}); ", first.text, second.text))
    }

    /// Generates a block in which a variable holds a reference.
    fn borrow(&mut self) -> Option<String> {
        let (place, name, mutably) =
            (self.place(None, Usage::Borrow)?, self.dice.pick(&NAMES), self.dice.chance(80));
        if mutably && !self.can_bind(&place) {
            return None;
        }
        let (mark, right) = if mutably { ("&mut ", Right::Write) } else { ("&", Right::Read) };
        let body = |this: &mut Self| {
            let bound = this.variables.len();
            this.declare(name, place.ty, true, right);
            this.after_showing(bound, Self::statement)
        };
        let body = self.borrowing(place.root, mutably || place.is_called, |this| this.scoped(body));
        Some(format!("{{ let {name} = {mark}{}; {body} }} ", place.text))
    }

    fn looping(&mut self) -> String {
        let label = self.label();
        let body = |this: &mut Self, bound| {
            this.inside(Target::Loop(label.clone()), |this| this.after_showing(bound, Self::statement))
        };
        self.scoped(|this| {
            let bound = this.variables.len();
            let (source, item) = match this.dice.below(6) {
                0 | 1 => (format!("0..{}", this.small(Type::U32)), Type::U32),
                2 => (format!("({}..={}).rev()", this.small(Type::U8), this.small(Type::U8)), Type::U8),
                3 => {
                    let array = this.dice.pick(&[Type::Row, Type::Points, Type::Grid, Type::Maybes]);
                    (this.expr(array), array.parts()[0])
                }
                _ => {
                    let (turns, cond) = (format!("turns{}", this.labels), this.without_jumps(Self::varying));
                    let body = body(this, bound);
                    return match this.dice.chance(50) {
                        true => format!("let mut {turns} = 0; {label}: while {turns} < 3 && {cond} {{ {turns} += 1; {body} }} "),
                        false => format!("let mut {turns} = 0; {label}: loop {{ {turns} += 1; if {turns} > 2 {{ break; }} {body} }} "),
                    };
                }
            };
            format!("{label}: for {} in {source} {} ", this.pattern(item, Mode::Value, false), body(this, bound))
        })
    }

    /// Generates a statement that declares a closure or a function, and calls it.
    fn local_function(&mut self) -> String {
        let Some(result) = self.place(Some(Type::U32), Usage::Assign) else { return String::new() };
        if self.dice.chance(60)
            && let Some(call) = self.inner_function(Type::U32)
        {
            return format!("{} ^= {call}; ", result.text);
        }
        // Assign in between: the `move` closure must keep the values that it captured.
        let (closure, between) = (self.pure_closure(), self.assignment());
        let operand = self.expr(Type::U32);
        format!("{{ let call = {closure}; {between}{} ^= call({operand}); }} ", result.text)
    }

    /// Generates a block that declares a function returning `result`, and calls it with a `&mut` argument.
    pub(super) fn inner_function(&mut self, result: Type) -> Option<String> {
        let argument = self.place(None, Usage::Borrow)?;
        let (name, ty) = (format!("inner{}", &self.label()[2..]), self.compound_type());
        let outer = (std::mem::take(&mut self.variables), std::mem::take(&mut self.aside));
        let first = self.pattern(argument.ty, Mode::Exclusive, false);
        self.declare("other", ty, false, Right::Read);
        let body = self.jumping_to(vec![Target::Return(result)], |this| {
            this.after_showing(0, |this| this.block(result))
        });
        (self.variables, self.aside) = outer;
        let other = self.borrowing(argument.root, true, |this| this.expr(ty));
        let [first_type, ty, result] = [argument.ty, ty, result].map(Type::name);
        Some(format!(
            "({{ fn {name}({first}: &mut {first_type}, other: {ty}) -> {result} {body} \
             let got = {name}(&mut {}, {other}); got }})",
            argument.text,
        ))
    }
}
