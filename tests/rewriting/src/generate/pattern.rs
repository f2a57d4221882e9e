//! Patterns, and the `match`, `if let` and `let` that use them.

use super::place::Usage;
use super::types::{AGGREGATES, Form, Type};
use super::{Generator, NAMES, Right, Variable};

/// How a pattern is reached, which decides what its names hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Value,
    /// As `Value`, on a place that allows `ref mut`.
    Place,
    Shared,
    Exclusive,
}

pub struct Subject {
    pub text: String,
    pub ty: Type,
    pub mode: Mode,
    /// The variable that it is part of.
    root: Option<usize>,
}

/// What one pattern may do, and what it has bound so far.
struct Draft {
    mode: Mode,
    refutable: bool,
    binds: bool,
    bound: Vec<Variable>,
}

impl Generator {
    pub(super) fn subject(&mut self) -> Subject {
        let ty = if self.dice.chance(30) { Type::U32 } else { self.dice.pick(&AGGREGATES) };
        let (mode, usage, prefix) = match self.dice.below(10) {
            0..3 => (Mode::Exclusive, Usage::Borrow, "&mut "),
            3 => (Mode::Shared, Usage::Borrow, "&"),
            4 => (Mode::Place, Usage::Borrow, ""),
            5 | 6 => (Mode::Value, Usage::Read, ""),
            _ => return Subject { text: format!("({})", self.small(ty)), ty, mode: Mode::Value, root: None },
        };
        // A constant cannot match a reference, so a number is not borrowed.
        match self.place(None, usage).filter(|place| prefix.is_empty() || !place.ty.parts().is_empty()) {
            Some(place) => {
                let (text, ty) = (format!("{prefix}{}", place.text), place.ty);
                let is_passed_on = mode == Mode::Exclusive && !place.is_indexed && self.dice.chance(25);
                let text = if is_passed_on { format!("same::<{}>({text})", ty.name()) } else { text };
                Subject { text, ty, mode, root: Some(place.root) }
            }
            None => Subject { text: format!("({})", self.small(ty)), ty, mode: Mode::Value, root: None },
        }
    }

    /// Runs `f` while the names of a pattern may borrow from its subject.
    pub(super) fn holding<R>(&mut self, subject: &Subject, f: impl FnOnce(&mut Self) -> R) -> R {
        match (subject.root, subject.mode) {
            (None, _) | (_, Mode::Value) => self.scoped(f),
            (Some(root), mode) => self.borrowing(root, mode != Mode::Shared, |this| this.scoped(f)),
        }
    }

    /// A pattern, whose names are declared.
    pub(super) fn pattern(&mut self, ty: Type, mode: Mode, refutable: bool) -> String {
        let mut draft = Draft { mode, refutable, binds: true, bound: Vec::new() };
        let text = if refutable && ty.contains(Type::U32) && ty != Type::U32 && self.dice.chance(20) {
            let name = self.binding(Type::U32, &mut draft);
            draft.binds = false;
            let cases = [(); 2].map(|()| self.around_name(ty, &name, &mut draft));
            format!("({})", cases.join(" | "))
        } else {
            self.compound(ty, &mut draft)
        };
        self.variables.extend(draft.bound);
        text
    }

    /// A pattern that has `name` at one of its `u32`s.
    fn around_name(&mut self, ty: Type, name: &str, draft: &mut Draft) -> String {
        let holders: Vec<usize> =
            (0..ty.parts().len()).filter(|&at| ty.parts()[at].contains(Type::U32)).collect();
        let Some(holder) = self.dice.pick_any(&holders) else { return name.to_owned() };
        let part =
            |(at, &ty)| if at == holder { self.around_name(ty, name, draft) } else { self.part(ty, draft) };
        ty.assemble(&ty.parts().iter().enumerate().map(part).collect::<Vec<_>>())
    }

    fn binding(&mut self, ty: Type, draft: &mut Draft) -> String {
        let free: Vec<_> =
            NAMES.into_iter().filter(|name| draft.bound.iter().all(|bound| bound.name != *name)).collect();
        let name = self.dice.pick(&free);
        let (prefix, is_reference, right) = match (draft.mode, self.dice.below(10)) {
            (Mode::Shared, _) => ("", true, Right::Read),
            (Mode::Exclusive, _) => ("", true, Right::Write),
            (Mode::Place, 0..7) => ("ref mut ", true, Right::Write),
            (_, 7..) => ("mut ", false, Right::Write),
            _ => ("", false, Right::Read),
        };
        draft.bound.push(Variable { name: name.to_owned(), ty, is_reference, right });
        format!("{prefix}{name}")
    }

    fn part(&mut self, ty: Type, draft: &mut Draft) -> String {
        match self.dice.below(10) {
            0..4 if draft.binds => self.binding(ty, draft),
            0..6 => "_".into(),
            _ => self.compound(ty, draft),
        }
    }

    /// A pattern that looks inside its value, where the type allows that.
    fn compound(&mut self, ty: Type, draft: &mut Draft) -> String {
        if ty.parts().is_empty() {
            return match self.dice.below(10) {
                0..2 if draft.binds && draft.refutable => {
                    format!("{} @ {}", self.binding(ty, draft), self.test(ty))
                }
                2.. if draft.refutable => self.test(ty),
                _ if draft.binds => self.binding(ty, draft),
                _ => "_".into(),
            };
        }
        if draft.refutable && self.dice.chance(12) {
            let binds = std::mem::replace(&mut draft.binds, false);
            let cases = [(); 2].map(|()| self.compound(ty, draft));
            draft.binds = binds;
            return format!("({})", cases.join(" | "));
        }
        if draft.refutable && ty == Type::Point && draft.mode == Mode::Value && self.dice.chance(10) {
            return "ORIGIN".into();
        }
        let count = ty.parts().len();
        let skipped = self.dice.chance(25).then(|| match ty.form() {
            Form::Array | Form::Numbered("") => self.dice.below(count),
            _ => count - 1,
        });
        let part = |(at, &ty)| if Some(at) == skipped { "..".into() } else { self.part(ty, draft) };
        let text = ty.assemble(&ty.parts().iter().enumerate().map(part).collect::<Vec<_>>());
        match (ty.form(), skipped) {
            (Form::Named(_, fields), Some(last)) => {
                format!("{} .. }}", text.strip_suffix(&format!("{}: .. }}", fields[last])).unwrap_or(&text))
            }
            _ => text,
        }
    }

    /// A pattern that some values of a scalar type match.
    fn test(&mut self, ty: Type) -> String {
        let (low, other) = (self.dice.below(4), self.dice.below(5));
        match (ty, self.dice.below(10)) {
            (Type::Bool, _) => low.is_multiple_of(2).to_string(),
            (Type::U32, 0..3) => {
                self.dice.pick(&["LIMIT", "floor", "Rgb::RED", "(floor | LIMIT)", "(floor..=LIMIT)"]).into()
            }
            (_, 3) => format!("({low}..={})", low + other),
            (_, 4) => format!("({}..)", low + 1),
            (_, 5) => format!("({low} | {other})"),
            (_, 6) => format!("(..{} | {other})", low + 1),
            _ => low.to_string(),
        }
    }

    /// A guard, which may have effects on anything but the subject and the names from position `bound` on.
    fn guard(&mut self, subject: &Subject, bound: usize) -> String {
        let frozen: Vec<usize> = subject.root.into_iter().chain(bound..self.variables.len()).collect();
        self.fuel += 1;
        self.limited(&frozen, Right::Read, |this| match this.place(Some(Type::U32), Usage::Borrow) {
            Some(counter) if this.dice.chance(50) => format!("next(&mut {}) % 2 == 0", counter.text),
            _ => this.expr(Type::Bool),
        })
    }

    /// `body`, after a statement that shows the names from position `bound` on.
    pub(super) fn after_showing(&mut self, bound: usize, body: impl FnOnce(&mut Self) -> String) -> String {
        let can_log = self.usable(Right::Write).iter().any(|&at| self.variables[at].name == "log");
        let mut shown =
            if can_log { format!("log = log * 3 + {}; ", self.checksum(bound)) } else { String::new() };
        if self.variables[bound..]
            .iter()
            .any(|variable| variable.is_reference && variable.right == Right::Write)
        {
            shown += &self.assignment();
        }
        format!("{{ {shown}{} }}", body(self))
    }

    /// A `match` or an `if let`, whose arms come from `body`.
    pub(super) fn choice(&mut self, body: &dyn Fn(&mut Self) -> String) -> String {
        let subject = self.subject();
        let arm = |this: &mut Self| {
            this.holding(&subject, |this| {
                let (bound, pattern) = (this.variables.len(), this.pattern(subject.ty, subject.mode, true));
                let guard = this.dice.chance(45).then(|| this.guard(&subject, bound));
                (pattern, guard, this.after_showing(bound, body))
            })
        };
        if self.dice.chance(30) {
            let (pattern, guard, then) = arm(self);
            let guard = guard.map(|guard| format!(" && ({guard})")).unwrap_or_default();
            let otherwise = self.holding(&subject, body);
            return format!("if let {pattern} = {}{guard} {then} else {{ {otherwise} }}", subject.text);
        }
        let mut arms = String::new();
        for _ in 0..1 + self.dice.below(2) {
            let (pattern, guard, body) = arm(self);
            arms += &format!(
                "{pattern}{} => {body}, ",
                guard.map(|guard| format!(" if {guard}")).unwrap_or_default()
            );
        }
        self.holding(&subject, |this| {
            let (bound, pattern) = (this.variables.len(), this.pattern(subject.ty, subject.mode, false));
            format!("match {} {{ {arms}{pattern} => {} }}", subject.text, this.after_showing(bound, body))
        })
    }

    pub(super) fn matches(&mut self) -> String {
        let subject = self.subject();
        self.holding(&subject, |this| {
            let (bound, pattern) = (this.variables.len(), this.pattern(subject.ty, subject.mode, true));
            let guard =
                this.dice.chance(50).then(|| this.jumping_to(Vec::new(), |this| this.guard(&subject, bound)));
            format!(
                "matches!({}, {pattern}{})",
                subject.text,
                guard.map(|guard| format!(" if {guard}")).unwrap_or_default()
            )
        })
    }
}
