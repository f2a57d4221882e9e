//! Generates patterns, and the `match`, `if let` and `matches!` that use them.

use super::place::Usage;
use super::types::{Form, Layout, Type};
use super::{Generator, NAMES, Right, Variable};

/// A pattern's binding mode: whether its names bind values, shared references or mutable references.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Value,
    /// Binds by value, but the scrutinee is a mutable place, so `ref mut` is allowed.
    Place,
    Shared,
    Exclusive,
}

/// A scrutinee: the expression that a pattern is matched against.
pub struct Subject {
    pub text: String,
    pub ty: Type,
    pub mode: Mode,
    /// The position of the variable that the scrutinee is part of, or `None` for a temporary.
    pub root: Option<usize>,
}

impl Subject {
    fn is_exclusive(&self) -> bool {
        matches!(self.mode, Mode::Place | Mode::Exclusive)
    }
}

/// The state of a pattern being generated: what it may contain, and the variables that it has bound so far.
struct Draft {
    mode: Mode,
    refutable: bool,
    binds: bool,
    bound: Vec<Variable>,
    /// The pattern must not reuse the names of the variables from this position on.
    taken: usize,
}

impl Generator {
    pub(super) fn subject(&mut self) -> Subject {
        let ty = match self.dice.below(20) {
            0..4 => Type::U32,
            4 => self.dice.pick(&[Type::Char, Type::U128, Type::Flagged]),
            _ => self.compound_type(),
        };
        let (mode, usage, prefix) = match self.dice.below(10) {
            0..3 => (Mode::Exclusive, Usage::Borrow, "&mut "),
            3 => (Mode::Shared, Usage::Borrow, "&"),
            4 => (Mode::Place, Usage::Borrow, ""),
            5 | 6 => (Mode::Value, Usage::Read, ""),
            _ => return self.temporary(ty),
        };
        // A constant pattern cannot match a reference, so never borrow a scalar.
        let can_borrow = |ty: Type| ty.is_enum() || !ty.parts().is_empty();
        let place = self.place(None, usage).filter(|place| prefix.is_empty() || can_borrow(place.ty));
        match place.filter(|place| matches!(mode, Mode::Value | Mode::Shared) || self.can_bind(place)) {
            Some(place) => {
                let (text, ty) = (format!("{prefix}{}", place.text), place.ty);
                let is_passed_on = mode == Mode::Exclusive && place.indices == 0 && self.dice.chance(25);
                let text = if is_passed_on { format!("same::<{}>({text})", ty.name()) } else { text };
                Subject { text, ty, mode, root: Some(place.root) }
            }
            None => self.temporary(ty),
        }
    }

    fn temporary(&mut self, ty: Type) -> Subject {
        let value = self.small(ty);
        // Without braces the scrutinee might be a place, which a guard would not be allowed to change.
        let text = if value.ends_with(')') { format!("({value})") } else { format!("({{ {value} }})") };
        Subject { text, ty, mode: Mode::Value, root: None }
    }

    /// Generates the scrutinee of a later `let` in a let chain. It is rarely a mutable borrow, which is risky
    /// there.
    pub(super) fn later_subject(&mut self) -> Subject {
        let subject = self.subject();
        if subject.is_exclusive() && !self.risk(25) { self.later_subject() } else { subject }
    }

    /// Runs `f` in a new scope, in which a pattern's bindings may borrow from `subject`.
    pub(super) fn holding<R>(&mut self, subject: &Subject, f: impl FnOnce(&mut Self) -> R) -> R {
        match (subject.root, subject.mode) {
            (None, _) | (_, Mode::Value) => self.scoped(f),
            (Some(root), mode) => self.borrowing(root, mode != Mode::Shared, |this| this.scoped(f)),
        }
    }

    /// Generates a pattern, and declares the variables that it binds.
    pub(super) fn pattern(&mut self, ty: Type, mode: Mode, refutable: bool) -> String {
        let mut draft =
            Draft { mode, refutable, binds: true, bound: Vec::new(), taken: self.variables.len() };
        let text = if refutable && ty.holds_word() && ty != Type::U32 && self.dice.chance(20) {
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

    /// Generates the pattern of a closure's parameter or a loop's item, which is a reference unless `mode` is
    /// `Value`. The names that it binds differ from those of the variables from position `taken` on.
    pub(super) fn parameter(&mut self, ty: Type, mode: Mode, taken: usize) -> String {
        let is_peeled = mode == Mode::Shared && ty != Type::Slice && self.dice.chance(50);
        let mode = if is_peeled { Mode::Value } else { mode };
        let mut draft = Draft { mode, refutable: false, binds: true, bound: Vec::new(), taken };
        let is_whole = ty == Type::Slice || self.dice.chance(60);
        // Kernels usually refuse to destructure an item of `iter_mut`.
        self.is_risky |= mode == Mode::Exclusive && !is_whole;
        let text = if is_whole { self.binding(ty, &mut draft) } else { self.compound(ty, &mut draft) };
        self.variables.extend(draft.bound);
        if is_peeled { format!("&({text})") } else { text }
    }

    /// Generates a pattern that binds `name` to one of the `u32`s inside a `ty`.
    fn around_name(&mut self, ty: Type, name: &str, draft: &mut Draft) -> String {
        let variants: Vec<Layout> = ty.variants().iter().copied().filter(|each| each.holds_word()).collect();
        let layout = self.dice.pick_any(&variants).unwrap_or(ty.layout());
        let holders: Vec<usize> = (0..layout.1.len()).filter(|&at| layout.1[at].holds_word()).collect();
        let Some(holder) = self.dice.pick_any(&holders) else { return name.to_owned() };
        let part =
            |(at, &ty)| if at == holder { self.around_name(ty, name, draft) } else { self.part(ty, draft) };
        layout.assemble(&layout.1.iter().enumerate().map(part).collect::<Vec<_>>())
    }

    fn binding(&mut self, ty: Type, draft: &mut Draft) -> String {
        let taken = || draft.bound.iter().chain(&self.variables[draft.taken..]);
        let free: Vec<_> =
            NAMES.into_iter().filter(|name| taken().all(|bound| bound.name != *name)).collect();
        let Some(name) = self.dice.pick_any(&free) else { return "_".into() };
        let (prefix, is_reference, right) = match (draft.mode, self.dice.below(10)) {
            (Mode::Shared, _) => ("", true, Right::Read),
            (Mode::Exclusive, _) => ("", true, Right::Write),
            (Mode::Place, 0..7) => ("ref mut ", true, Right::Write),
            (_, 7..) => ("mut ", false, Right::Write),
            _ => ("", false, Right::Read),
        };
        draft.bound.push(Variable::new(name, ty, is_reference, right));
        format!("{prefix}{name}")
    }

    fn part(&mut self, ty: Type, draft: &mut Draft) -> String {
        match self.dice.below(10) {
            0..4 if draft.binds => self.binding(ty, draft),
            0..6 => "_".into(),
            _ => self.compound(ty, draft),
        }
    }

    /// Generates a pattern that destructures or tests its value, if the type allows that.
    fn compound(&mut self, ty: Type, draft: &mut Draft) -> String {
        if ty.parts().is_empty() && !(ty.is_enum() && draft.refutable) {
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
        if draft.refutable && draft.mode == Mode::Value && self.dice.chance(10) {
            match ty {
                Type::Point => return "ORIGIN".into(),
                Type::Maybe => return "SOME".into(),
                Type::Shape => return "UNIT".into(),
                _ => {}
            }
        }

        let layout = self.dice.pick_any(ty.variants()).unwrap_or(ty.layout());
        self.fields(layout, draft)
    }

    fn fields(&mut self, layout: Layout, draft: &mut Draft) -> String {
        let count = layout.1.len();
        let skipped = (count > 0 && self.dice.chance(25)).then(|| match layout.0 {
            Form::Array | Form::Numbered("") => self.dice.below(count),
            _ => count - 1,
        });
        let part = |(at, &ty)| if Some(at) == skipped { "..".into() } else { self.part(ty, draft) };
        layout.assemble(&layout.1.iter().enumerate().map(part).collect::<Vec<_>>())
    }

    /// Generates a refutable pattern for a scalar type: a literal, a constant, a range or alternatives.
    fn test(&mut self, ty: Type) -> String {
        let (low, other) = (self.dice.below(4), self.dice.below(5));
        match (ty, self.dice.below(10)) {
            (Type::Bool, _) => low.is_multiple_of(2).to_string(),

            (Type::Char, _) => self.dice.pick(&["'a'", "('a'..='z')", "('0'..='9' | 'A')", "('Q'..)"]).into(),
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

    /// Generates a match guard. It may change any variable but the scrutinee and those from position `bound`
    /// on.
    fn guard(&mut self, subject: &Subject, bound: usize) -> String {
        let frozen: Vec<usize> = subject.root.into_iter().chain(bound..self.variables.len()).collect();
        self.fuel += 1;
        self.limited(&frozen, Right::Read, |this| match this.place(Some(Type::U32), Usage::Borrow) {
            Some(counter) if this.dice.chance(50) => format!("next(&mut {}) % 2 == 0", counter.text),
            _ => this.expr(Type::Bool),
        })
    }

    /// Generates a block that first hashes the variables from position `bound` on into `log`, so that they
    /// affect the result, and then runs `body`.
    pub(super) fn after_showing(&mut self, bound: usize, body: impl FnOnce(&mut Self) -> String) -> String {
        let can_log = self.usable(Right::Write).iter().any(|&at| self.variables[at].name == "log");
        let mut shown = match (can_log, self.variables.len() > bound) {
            (true, true) => format!("log = log * 3 + {}; ", self.checksum(bound)),
            (true, false) => "log += 5; ".into(),
            (false, _) => String::new(),
        };
        if self.variables[bound..]
            .iter()
            .any(|variable| variable.is_reference && variable.right == Right::Write)
        {
            shown += &self.assignment();
        }
        format!("{{ {shown}{} }}", body(self))
    }

    /// Generates a `match` or an `if let`. `body` generates each arm.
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
            let (conditions, then) = self.let_chain(&subject, &|this, bound| this.after_showing(bound, body));
            return format!("if {conditions} {then} else {{ {} }}", self.holding(&subject, body));
        }
        let mut arms = String::new();
        let is_by_variant = subject.ty.is_enum() && self.dice.chance(50);
        for _ in 0..usize::from(!is_by_variant) + self.dice.below(2) {
            let (pattern, guard, body) = arm(self);
            arms += &format!(
                "{pattern}{} => {body}, ",
                guard.map(|guard| format!(" if {guard}")).unwrap_or_default()
            );
        }
        if is_by_variant {
            for &variant in subject.ty.variants() {
                arms += &self.holding(&subject, |this| {
                    let taken = this.variables.len();
                    let mut draft =
                        Draft { mode: subject.mode, refutable: false, binds: true, bound: Vec::new(), taken };
                    let pattern = this.fields(variant, &mut draft);
                    this.variables.extend(draft.bound);
                    format!("{pattern} => {}, ", this.after_showing(taken, body))
                });
            }
            return format!("match {} {{ {arms}}}", subject.text);
        }
        self.holding(&subject, |this| {
            let (bound, pattern) = (this.variables.len(), this.pattern(subject.ty, subject.mode, false));
            format!("match {} {{ {arms}{pattern} => {} }}", subject.text, this.after_showing(bound, body))
        })
    }

    /// Generates the let chain of an `if let` or a `while let`, and returns the conditions and the body.
    /// `body` receives the position of the first variable bound.
    pub(super) fn let_chain(
        &mut self,
        subject: &Subject,
        body: &dyn Fn(&mut Self, usize) -> String,
    ) -> (String, String) {
        self.holding(subject, |this| {
            let (bound, pattern) = (this.variables.len(), this.pattern(subject.ty, subject.mode, true));
            let mut conditions = format!("let {pattern} = {}", subject.text);
            // A kernel exits a let chain with a jump, which it usually refuses while a `&mut` is alive.
            let can_go_on = !subject.is_exclusive() || this.risk(25);
            if can_go_on && this.dice.chance(45) {
                conditions += &format!(" && ({})", this.guard(subject, bound));
            }
            if !(can_go_on && this.dice.chance(30) && this.spend()) {
                return (conditions, body(this, bound));
            }
            let next = this.later_subject();
            let (more, body) = this.let_chain(&next, &|this, _| body(this, bound));
            (format!("{conditions} && {more}"), body)
        })
    }

    pub(super) fn matches(&mut self) -> String {
        let subject = self.seldom_jumping(Self::subject);
        self.holding(&subject, |this| {
            let (bound, pattern) = (this.variables.len(), this.pattern(subject.ty, subject.mode, true));
            let guard = this.dice.chance(50).then(|| this.without_jumps(|this| this.guard(&subject, bound)));
            format!(
                "matches!({}, {pattern}{})",
                subject.text,
                guard.map(|guard| format!(" if {guard}")).unwrap_or_default()
            )
        })
    }
}
