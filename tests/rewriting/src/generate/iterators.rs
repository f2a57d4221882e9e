//! Generates iterator chains: a source, some adapters, and then a consumer or a `for` loop.

use super::pattern::Mode;
use super::place::Usage;
use super::types::Type;
use super::{Generator, Right, Target};

#[derive(Clone, PartialEq)]
enum Item {
    /// A value, or a reference to one.
    One(Type, Mode),
    Pair(Box<Item>, Box<Item>),
}

const WORD: Item = Item::One(Type::U32, Mode::Value);

/// An iterator expression under construction, with the properties that decide which adapters it accepts.
struct Chain {
    text: String,
    item: Item,
    is_double_ended: bool,
    has_exact_size: bool,
    is_endless: bool,
    /// Whether an adapter so far has a closure. When the other iterator ends first, std's `zip` may or may
    /// not call that closure for the unpaired item, depending on its specialisations for iterators of known
    /// length. A filter rules those out, so such a chain is zipped only after a filter.
    has_closure: bool,
    is_filtered: bool,
}

impl Chain {
    fn new(text: String, item: Item) -> Chain {
        Chain {
            text,
            item,
            is_double_ended: true,
            has_exact_size: true,
            is_endless: false,
            has_closure: false,
            is_filtered: false,
        }
    }
}

impl Generator {
    /// Generates the source of a chain and passes it to `f`. Whatever the source iterates over is borrowed
    /// meanwhile.
    fn with_source<R>(&mut self, mutably: bool, f: impl FnOnce(&mut Self, Chain) -> R) -> R {
        let mode = if mutably { Mode::Exclusive } else { Mode::Shared };
        let method = if mutably { "iter_mut" } else { "iter" };
        let array = self.dice.pick(&[Type::Row, Type::Long, Type::Points, Type::Grid, Type::Maybes]);
        if mutably || self.dice.chance(50) {
            let usage = if mutably { Usage::Borrow } else { Usage::Read };
            if let Some(place) = self.place(Some(array), usage) {
                self.is_risky |= mutably && place.is_called;
                let chain =
                    Chain::new(format!("{}.{method}()", place.text), Item::One(array.parts()[0], mode));
                return self.borrowing(place.root, mutably || place.is_called, |this| f(this, chain));
            }
            // A kernel mostly refuses `iter_mut` on part of an array.
            if (!mutably || self.risk(30))
                && let Some(slice) = self.slice(mutably)
            {
                let (call, ty) = match self.dice.below(8) {
                    0 if !mutably => (format!("windows({})", 1 + self.dice.below(2)), Type::Slice),
                    1 if !mutably => (format!("chunks({})", 1 + self.dice.below(3)), Type::Slice),
                    _ => (format!("{method}()"), Type::U32),
                };
                let chain = Chain::new(format!("{}.{call}", slice.text), Item::One(ty, mode));
                return self.borrowing(slice.root, mutably || slice.is_called, |this| f(this, chain));
            }
        }
        let chain = match self.dice.below(8) {
            0 | 1 => Chain::new(
                format!("{}.into_iter()", self.expr(array)),
                Item::One(array.parts()[0], Mode::Value),
            ),
            2 => Chain::new("TABLE.iter()".into(), Item::One(Type::U32, Mode::Shared)),
            3 => {
                let text = format!("({}..)", self.small(Type::U32));
                Chain {
                    is_double_ended: false,
                    has_exact_size: false,
                    is_endless: true,
                    ..Chain::new(text, WORD)
                }
            }
            4 => {
                let text = format!("({}..={} + 1)", self.small(Type::U32), self.small(Type::U32));
                Chain { has_exact_size: false, ..Chain::new(text, WORD) }
            }
            _ => self.range(),
        };
        f(self, chain)
    }

    fn range(&mut self) -> Chain {
        let start = if self.dice.chance(50) { "0".into() } else { self.small(Type::U32) };
        Chain::new(format!("({start}..{} + 2)", self.small(Type::U32)), WORD)
    }

    /// Generates a pattern for an item, or for a reference to it if `is_lent`. The names that it binds differ
    /// from those of the variables from position `bound` on.
    fn item_pattern(&mut self, item: &Item, is_lent: bool, bound: usize) -> String {
        match (item, is_lent) {
            (&Item::One(ty, Mode::Value), true) => self.parameter(ty, Mode::Shared, bound),
            (&Item::One(ty, mode), false) => self.parameter(ty, mode, bound),
            (_, true) => format!("&{}", self.item_pattern(item, false, bound)),
            (Item::Pair(first, second), false) => {
                format!(
                    "({}, {})",
                    self.item_pattern(first, false, bound),
                    self.item_pattern(second, false, bound)
                )
            }
        }
    }

    /// Generates a closure from an item to a `ty`. The result usually depends on the item.
    fn on_item(&mut self, item: &Item, is_lent: bool, ty: Type) -> String {
        let bound = self.variables.len();
        let body = |this: &mut Self| match (ty, this.dice.chance(65)) {
            (Type::U32, true) => format!("{} + {}", this.checksum(bound), this.expr(ty)),
            (Type::Bool, true) => format!("{} % 3 != {} % 3", this.checksum(bound), this.leaf(Type::U32)),
            (Type::Maybe, true) => format!("maybe({})", this.checksum(bound)),
            _ => this.expr(ty),
        };
        self.closure(Some(ty), |this| this.item_pattern(item, is_lent, bound), body)
    }

    fn count(&mut self) -> String {
        if self.dice.chance(40) { self.dice.below(3).to_string() } else { self.small(Type::Usize) }
    }

    fn adapt(&mut self, chain: &mut Chain) {
        let (item, is_finite) = (chain.item.clone(), !chain.is_endless);
        // A `&mut` cannot be copied out of the reference that a predicate gets.
        let can_test = is_finite && !is_exclusive(&item);
        let is_reversible = chain.is_double_ended && chain.has_exact_size;
        // Each arm returns the adapter's call, the new item type, and whether the result is double-ended and
        // of exact size.
        let (double, exact) = (chain.is_double_ended, chain.has_exact_size);
        let (call, item, double, exact) = match (self.dice.below(18), &item) {
            (0 | 1, _) if can_test => {
                chain.is_filtered = true;
                (format!("filter({})", self.on_item(&item, true, Type::Bool)), item, double, false)
            }
            (2, _) if is_finite => {
                chain.is_filtered = true;
                (format!("filter_map({})", self.on_item(&item, false, Type::Maybe)), WORD, double, false)
            }
            (3, _) if can_test => {
                chain.is_filtered = true;
                let method = self.dice.pick(&["take_while", "skip_while"]);
                (format!("{method}({})", self.on_item(&item, true, Type::Bool)), item, false, false)
            }
            (4 | 5, _) if double => ("rev()".into(), item, double, exact),
            (6, _) => {
                let pair = Item::Pair(Item::One(Type::Usize, Mode::Value).into(), item.into());
                ("enumerate()".into(), pair, is_reversible, exact)
            }
            (7, _) => {
                chain.is_endless = false;
                (format!("take({} + 1)", self.count()), item, is_reversible, exact)
            }
            (8, _) => (format!("skip({})", self.count()), item, is_reversible, exact),
            (9, _) => {
                let least = usize::from(!self.risk(5));
                (format!("step_by({} + {least})", self.count()), item, is_reversible, exact)
            }
            (10 | 11, _) if !chain.has_closure || chain.is_filtered => {
                let other = self.with_source(false, |_, other| other);
                chain.is_endless &= other.is_endless;
                let (both, pair) =
                    (exact && other.has_exact_size, Item::Pair(item.into(), other.item.into()));
                (format!("zip({})", other.text), pair, both && double, both)
            }
            (12, &WORD) => {
                let other = if self.dice.chance(50) { self.range().text } else { self.expr(Type::Cells) };
                (format!("chain({other})"), item, double, false)
            }
            (13, _) if is_finite => {
                let bound = self.variables.len();
                let inner = |this: &mut Self| match this.dice.chance(50) {
                    true => format!("0..{} % 3", this.checksum(bound)),
                    false => this.expr(Type::Cells),
                };
                let closure = self.closure(None, |this| this.item_pattern(&item, false, bound), inner);
                (format!("flat_map({closure})"), WORD, double, false)
            }
            (12..17, &Item::One(ty, Mode::Shared)) if ty != Type::Slice => {
                (self.dice.pick(&["copied()", "cloned()"]).into(), Item::One(ty, Mode::Value), double, exact)
            }
            _ if is_exclusive(&item) && self.dice.chance(80) => return,
            _ => {
                let ty = self.dice.pick(&[Type::U32, Type::U32, Type::U32, Type::Point, Type::Maybe]);
                (
                    format!("map({})", self.on_item(&item, false, ty)),
                    Item::One(ty, Mode::Value),
                    double,
                    exact,
                )
            }
        };
        let has_closure = call.contains("(|") || call.contains("(move ");
        // On `iter_mut`, kernels support only the adapters that take no closure.
        self.is_risky |= has_closure && is_exclusive(&chain.item);
        chain.has_closure |= has_closure;
        chain.text += &format!(".{call}");
        (chain.item, chain.is_double_ended, chain.has_exact_size) = (item, double, exact);
    }

    /// Generates a finite chain and passes it to `f`. The chain's closures are alive meanwhile.
    fn with_chain<R>(&mut self, mutably: bool, f: impl FnOnce(&mut Self, Chain) -> R) -> R {
        self.with_source(mutably, |this, mut chain| {
            let count = this.dice.below(4);
            if count == 0 && !chain.is_endless && this.dice.chance(50) {
                return this.sharing(|this| f(this, chain));
            }
            this.sharing(|this| {
                this.without_jumps(|this| (0..count.max(1)).for_each(|_| this.adapt(&mut chain)));
                if std::mem::take(&mut chain.is_endless) {
                    chain.text += ".take(4)";
                }
                f(this, chain)
            })
        })
    }

    /// Generates a finite chain that does not use one `u32` variable. Passes `f` the chain and that
    /// variable's position, so that `f` can accumulate results in it.
    fn with_chain_beside<R>(
        &mut self,
        mutably: bool,
        f: impl FnOnce(&mut Self, Chain, usize) -> R,
    ) -> Option<R> {
        let kept = self.spare_counter()?;
        Some(self.limited(&[kept], Right::Nothing, |this| {
            this.with_chain(mutably, |this, chain| f(this, chain, kept))
        }))
    }

    /// Generates a chain with a consumer that returns `ty`, which is `u32`, `bool` or `Option<u32>`.
    pub(super) fn consumed(&mut self, ty: Type) -> String {
        let mutably = self.risk(2);

        let text = self.with_chain(mutably, |this, chain| this.without_jumps(|this| this.consume(chain, ty)));
        format!("({{ {text} }})")
    }

    fn consume(&mut self, Chain { mut text, item, .. }: Chain, ty: Type) -> String {
        let call = match (ty, self.dice.below(10)) {
            (Type::Bool, _) => {
                format!("{}({})", self.dice.pick(&["any", "all"]), self.on_item(&item, false, ty))
            }
            (Type::U32, 0 | 1) => "count() as u32".into(),
            (Type::U32, 2..6) => {
                let (first, bound) = (self.expr(ty), self.variables.len());
                let parameters = |this: &mut Self| format!("sum, {}", this.item_pattern(&item, false, bound));
                let body =
                    |this: &mut Self| format!("sum * 5 + {} + {}", this.checksum(bound), this.expr(ty));
                format!("fold({first}, {})", self.closure(Some(ty), parameters, body))
            }
            (Type::Maybe, 0) => {
                format!("position({}).map(|at| at as u32)", self.on_item(&item, false, Type::Bool))
            }
            (Type::Maybe, 1) => format!("find_map({})", self.on_item(&item, false, ty)),
            _ => {
                let item = match item {
                    Item::One(Type::U32, Mode::Value | Mode::Shared) => item,
                    _ => {
                        text += &format!(".map({})", self.on_item(&item, false, Type::U32));
                        WORD
                    }
                };
                // The closure gives the iterator a unique type, so the host version cannot reuse an instance
                // of `sum` with overflow checks from another crate. See `Function::reference`.
                if self.is_shared && ty == Type::U32 {
                    text += ".map(|n| n)";
                }
                self.consume_words(&item, ty)
            }
        };
        format!("{text}.{call}")
    }

    /// Generates a consumer call for a chain of `u32`s, or of references to them.
    fn consume_words(&mut self, item: &Item, ty: Type) -> String {
        let extreme = self.dice.pick(&["min", "max"]);
        let call = match self.dice.below(9) {
            _ if ty == Type::U32 => {
                return format!("{}::<u32>()", self.dice.pick(&["sum", "sum", "product"]));
            }
            0 => format!("{extreme}()"),
            1 => format!("{extreme}_by_key({})", self.on_item(item, true, Type::Bool)),
            2 => format!("{extreme}_by(|a, b| (*a % 3).cmp(&(*b % 3)))"),
            3 => "last()".into(),
            4 => format!("nth({})", self.count()),
            5 => "next()".into(),
            6 if *item == WORD => "reduce(|a, b| a * 3 + b)".into(),
            _ => format!("find({})", self.on_item(item, true, Type::Bool)),
        };
        if *item == WORD { call } else { call + ".copied()" }
    }

    /// Generates statements that store an iterator in a variable and then consume it. Kernels refuse this if
    /// the iterator's closures change what they capture.
    fn stored_iterator(&mut self) -> Option<String> {
        let (counter, mut others) = (self.spare_counter()?, Vec::from_iter(0..self.variables.len()));
        others.retain(|&at| at != counter);
        let right = if self.risk(5) { Right::Write } else { Right::Read };
        let words = |this: &mut Self, Chain { text, item, .. }, _| {
            format!("{text}.map({})", this.on_item(&item, false, Type::U32))
        };
        let items = self.limited(&others, right, |this| this.with_chain_beside(false, words))?;
        // Kernels can consume these adapters only all at once, not through `next`.
        self.is_risky |= items.contains(".chain(") || items.contains(".flat_map(");
        let uses = self.dice.pick(&[
            "while let Some(item) = items.next() { SUM = SUM * 3 + item; }",
            "if SUM % 2 == 0 { items.next(); } SUM += items.sum::<u32>();",
            "SUM += items.find(|item| item % 2 == 1).mix() * 3 + items.next().mix();",
        ]);
        Some(format!("let mut items = {items}; {} ", uses.replace("SUM", &self.variables[counter].name)))
    }

    /// Returns the position of a writable `u32` variable to accumulate results in, preferably `log`.
    fn spare_counter(&self) -> Option<usize> {
        let mut counters = self.counters().into_iter();
        counters.clone().find(|&at| self.variables[at].name == "log").or(counters.next())
    }

    /// Generates a `for` loop, a `for_each`, or a stored iterator.
    pub(super) fn iteration(&mut self) -> Option<String> {
        let (mutably, label) = (self.dice.chance(40), self.label());

        let for_loop = |this: &mut Self, source: &str, item: &Item| {
            this.scoped(|this| {
                let bound = this.variables.len();
                let pattern = this.item_pattern(item, false, bound);
                let body = this
                    .inside(Target::Loop(label.clone()), |this| this.after_showing(bound, Self::statement));
                format!("{label}: for {pattern} in {source} {body} ")
            })
        };
        let text = match self.dice.below(10) {
            0..3 => self.with_source(mutably, |this, mut chain| {
                let text = match (chain.text.strip_suffix(".iter()"), chain.text.strip_suffix(".iter_mut()"))
                {
                    (Some(place), _) => format!("&{place}"),
                    (_, Some(place)) => format!("&mut {place}"),
                    _ if chain.is_endless => std::mem::take(&mut chain.text) + ".take(3)",
                    _ => chain.text.clone(),
                };
                for_loop(this, &text, &chain.item)
            }),
            3..7 => self.with_chain_beside(mutably, |this, chain, kept| {
                this.variables[kept].right = Right::Write;
                this.seldom_jumping(|this| for_loop(this, &chain.text, &chain.item))
            })?,
            7 | 8 => self.with_chain_beside(mutably, |this, Chain { text, item, .. }, kept| {
                let bound = this.variables.len();
                let body = |this: &mut Self| this.after_showing(bound, Self::statement);
                this.aside.push(kept);
                format!(
                    "{text}.for_each({}); ",
                    this.closure(None, |this| this.item_pattern(&item, false, bound), body)
                )
            })?,
            _ => self.stored_iterator()?,
        };
        Some(format!("{{ {text}}} "))
    }
}

fn is_exclusive(item: &Item) -> bool {
    match item {
        Item::One(_, mode) => *mode == Mode::Exclusive,
        Item::Pair(first, second) => is_exclusive(first) || is_exclusive(second),
    }
}
