//! Rewrites `&mut` references to array elements as indices.
//!
//! A kernel's array lives in registers, so no `&mut` can point to an element that is chosen at run time. Each
//! such reference becomes an index, and each use of it becomes the indexed place:
//!
//! ```text
//! for x in a.iter_mut() { *x += 1; }   =>   for e in numbered(&a, 0) { a[e.__index] += 1; }
//! let p = &mut a[f()]; p.x = 1;        =>   let at = f(); let _ = &a[at]; a[at].x = 1;
//! ```
//!
//! `numbered` is the library's iterator over *numbered elements*, which carry their index. The rewrite is
//! syntactic, so it follows only the adapters and methods that are listed here.

use std::collections::VecDeque;

use proc_macro2::{Ident, Span};
use quote::{ToTokens, format_ident};
use syn::spanned::Spanned;

use syn::{Expr, ExprForLoop, ExprMethodCall, Pat, Stmt, UnOp, parse_quote_spanned};

use super::Exclusive;
use super::aliases::{Refusal, name_parts, substituted};

use crate::kernel::parse::pattern::Pattern;
use crate::kernel::parse::place::Place;
use crate::kernel::parse::scoped::{self, Bound, Visitor};
use crate::kernel::parse::{block_of, identity, literal, name, names_in, peeled};
use crate::kernel::refuse;
use crate::kernel::types::slice_element;
use crate::paths::{generated, private};

/// The iterator adapters that yield their receiver's items unchanged.
const SAME_ITEM_ADAPTERS: [&str; 8] =
    ["rev", "skip", "take", "step_by", "filter", "take_while", "skip_while", "into_iter"];

/// The iterator methods, other than `for_each`, whose closure takes the item by value as its last parameter.
const ITEM_CLOSURE_METHODS: [&str; 9] =
    ["map", "filter_map", "flat_map", "map_while", "fold", "any", "all", "find_map", "position"];

/// The slice methods that return an `Option<&mut T>`, each with the method of `iter_mut()` that does the
/// same.
const ELEMENT_GETTERS: [(&str, &str); 3] =
    [("get_mut", "nth"), ("first_mut", "next"), ("last_mut", "next_back")];

/// The iterator methods that return an `Option` of an item.
const ITEM_FINDERS: [&str; 8] =
    ["find", "min_by", "max_by", "min_by_key", "max_by_key", "next", "nth", "last"];

/// Where the `&mut`s to elements are within an iterator's item.
enum ItemShape {
    /// The item has none.
    Other,
    /// The item is a `&mut` to an element of this array.
    Element(Expr),
    /// The item is a `&mut` to an element of a row of this array, from `flatten`.
    Cell(Expr),
    /// The item is a pair, from `zip` or `enumerate`.
    Pair(Box<[ItemShape; 2]>),
}

impl ItemShape {
    fn has_element(&self) -> bool {
        match self {
            ItemShape::Other => false,
            ItemShape::Element(_) | ItemShape::Cell(_) => true,
            ItemShape::Pair(parts) => parts.iter().any(ItemShape::has_element),
        }
    }
}

/// The visitor that does the rewriting.
struct Rewriter<'a> {
    /// The function's parameters that are `&mut`s to arrays or slices.
    exclusive: &'a [Exclusive],
    /// The variables that hold mutable subslices, such as the chunks of `chunks_mut`, each with its position
    /// among the bound names.
    parts: Vec<(Ident, usize)>,
    /// How many fresh names have been made.
    count: u32,
}

/// Rewrites the `&mut`s to elements in `body`. `exclusive` lists the parameters that are `&mut`s to arrays or
/// slices.
pub fn rewrite(body: &mut Expr, exclusive: &[Exclusive]) {
    if !exclusive.is_empty() || body.to_token_stream().to_string().contains("mut") {
        scoped::walk(&mut Rewriter { exclusive, parts: Vec::new(), count: 0 }, body);
    }
}

impl Visitor for Rewriter<'_> {
    fn stmt(&mut self, stmt: &mut Stmt, later: &mut VecDeque<Stmt>, bound: &Bound) -> Option<Vec<Stmt>> {
        self.parts.retain(|&(_, position)| position < bound.depth());
        let Stmt::Local(syn::Local { pat, init: Some(syn::LocalInit { expr, diverge, .. }), .. }) = stmt
        else {
            return None;
        };
        self.note_parts(pat, expr, bound);
        if diverge.is_some() {
            *later = self.bind_found(pat, expr, later.make_contiguous(), bound)?.into();
            return None;
        }
        if let Some((before, rest)) = self.bind_halves(pat, expr, later.make_contiguous()) {
            *later = rest.into();
            return Some(before);
        }
        self.unwrap_found(expr, bound);
        let Expr::Reference(syn::ExprReference { mutability: Some(_), expr: place, .. }) = peeled(expr)
        else {
            return None;
        };
        let (mut place, mut before, mut aliases) = (peeled(place).clone(), Vec::new(), Vec::new());
        let mut pat = &*pat;
        if let Pat::Type(typed) = pat {
            pat = &typed.pat;
            if slice_element(&typed.ty).is_some() {
                place = parse_quote_spanned!(place.span()=> (#place)[..]);
            }
        }
        name(Place::of(&place).root).filter(|_| Place::of(&place).is_indexed())?;
        self.hoist(&mut place, &mut before);
        // Rust checks the bounds where the reference is taken, even if it is never used.
        before.push(parse_quote_spanned!(generated(pat.span())=> let _ = &#place;));
        name_parts(&Pattern::irrefutable(pat), place, &mut aliases)?;
        *later = substituted(&syn::parse_quote!(_), later.make_contiguous(), aliases).ok()?.into();
        Some(before)
    }

    fn expr(&mut self, expr: &mut Expr, bound: &Bound) -> bool {
        match expr {
            Expr::ForLoop(looping) => self.note_parts(&looping.pat, &looping.expr, bound),
            Expr::If(branch) => {
                if let Expr::Let(test) = &mut *branch.cond
                    && let Some(stmts) =
                        self.bind_found(&mut test.pat, &mut test.expr, &branch.then_branch.stmts, bound)
                {
                    branch.then_branch.stmts = stmts;
                }
            }
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr: inner, .. })
                if let Some(place) = self.unwrapped(inner, bound) =>
            {
                *expr = place
            }
            Expr::Field(syn::ExprField { base: inner, .. })
            | Expr::Index(syn::ExprIndex { expr: inner, .. })
            | Expr::MethodCall(ExprMethodCall { receiver: inner, .. })
                if let Some(place) = self.unwrapped(inner, bound) =>
            {
                **inner = place
            }
            Expr::MethodCall(call) if self.may_lend(&call.receiver) => {
                self.bind_closure(call, bound).into_iter().for_each(|rewritten| *call = rewritten);
                self.unwrap_found(expr, bound);
            }
            _ => self.unwrap_found(expr, bound),
        }
        let looping = match &*expr {
            Expr::ForLoop(looping) if self.may_lend(&looping.expr) => Some(looping.clone()),
            Expr::MethodCall(call) if call.method == "for_each" && self.may_lend(&call.receiver) => {
                as_loop(call)
            }
            _ => None,
        };
        let Some(mut looping) = looping else { return true };
        let (span, mut before) = (generated(looping.for_token.span), Vec::new());
        let shape = self.shape(&mut looping.expr, bound, &mut before);
        if shape.has_element() {
            let mut aliases = Vec::new();
            *expr = match self
                .bind(&mut looping.pat, &shape, &mut aliases)
                .and_then(|()| substituted(&looping.pat, &looping.body.stmts, aliases))
            {
                Ok(stmts) => {
                    looping.body.stmts = stmts;
                    parse_quote_spanned!(span=> { #(#before)* #looping })
                }
                Err((at, message)) => Expr::Verbatim(refuse(at, &message)),
            };
        }
        true
    }
}

/// Rewrites `items.for_each(|pattern| body)` as a `for` loop. A `return` in the closure becomes a `break` out
/// of one iteration.
fn as_loop(call: &ExprMethodCall) -> Option<ExprForLoop> {
    struct Returns(syn::Lifetime, bool);
    impl Visitor for Returns {
        fn expr(&mut self, expr: &mut Expr, _: &Bound) -> bool {
            if let Expr::Return(syn::ExprReturn { expr: value, .. }) = expr {
                let label = &self.0;
                (*expr, self.1) = (syn::parse_quote!(break #label #value), true);
            }
            !matches!(expr, Expr::Closure(_))
        }
    }

    let Some(Expr::Closure(closure)) = call.args.first() else { return None };
    let (span, items, pat) = (generated(call.method.span()), &call.receiver, closure.inputs.first()?);
    let pat = if let Pat::Type(typed) = pat { &typed.pat } else { pat };
    let (mut body, mut returns) =
        ((*closure.body).clone(), Returns(syn::Lifetime::new("'__item", span), false));
    scoped::walk(&mut returns, &mut body);
    let label = returns.1.then_some(returns.0).into_iter();
    Some(parse_quote_spanned!(span=> for #pat in (#items) { #(#label:)* { #body }; }))
}

impl Rewriter<'_> {
    /// Remembers the names that `pat` binds as mutable subslices, if `value` comes from `split_at_mut` or
    /// `chunks_mut`.
    fn note_parts(&mut self, pat: &Pat, value: &Expr, bound: &Bound) {
        let (pattern, mut value) = (Pattern::irrefutable(pat), peeled(value));
        while let Expr::MethodCall(call) = value {
            if ["split_at_mut", "chunks_mut", "chunks_exact_mut"].iter().any(|name| call.method == name) {
                return self.parts.extend(pattern.names().into_iter().cloned().zip(bound.depth()..));
            } else if call.method != "enumerate" && !SAME_ITEM_ADAPTERS.iter().any(|name| call.method == name)
            {
                return;
            }
            value = peeled(&call.receiver);
        }
    }

    /// Returns whether `name` is a `&mut` to an array or a slice, as far as its declaration shows.
    fn is_exclusive(&self, name: &Ident, bound: &Bound) -> bool {
        match bound.position(name) {
            Some(position) => {
                self.parts.iter().any(|(part, at)| *at == position && identity(part) == identity(name))
            }
            None => self.exclusive.iter().any(|parameter| identity(&parameter.name) == identity(name)),
        }
    }

    /// Returns whether the iterator `items` may yield `&mut`s. This quick test spares most loops a clone of
    /// their bodies.
    fn may_lend(&self, items: &Expr) -> bool {
        let tokens = items.to_token_stream();
        tokens.to_string().contains("mut")
            || names_in(tokens).iter().any(|name| {
                self.exclusive.iter().any(|it| it.name == *name)
                    || self.parts.iter().any(|(part, _)| part == name)
            })
    }

    fn fresh(&mut self, stem: &str, at: Span) -> Ident {
        self.count += 1;
        format_ident!("__{stem}_{}", self.count, span = generated(at))
    }

    /// Replaces each source of `&mut`s in the iterator `items` with numbered elements, and returns where they
    /// are in its item. Adds to `before` the statements that evaluate the indices in those sources.
    fn shape(&mut self, items: &mut Expr, bound: &Bound, before: &mut Vec<Stmt>) -> ItemShape {
        let mut array = match items {
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
                return self.shape(expr, bound, before);
            }
            Expr::MethodCall(call) if call.method == "iter_mut" => (*call.receiver).clone(),
            Expr::MethodCall(call) if SAME_ITEM_ADAPTERS.iter().any(|name| call.method == name) => {
                return self.shape(&mut call.receiver, bound, before);
            }
            Expr::MethodCall(call) if call.method == "flatten" => {
                let mut rows = (*call.receiver).clone();
                let ItemShape::Element(array) = self.shape(&mut rows, bound, before) else {
                    return ItemShape::Other;
                };
                let p = private(generated(call.method.span()));
                *items = parse_quote_spanned!(generated(call.method.span())=> #p::iter::cells(#rows));
                return ItemShape::Cell(array);
            }
            Expr::MethodCall(call) if call.method == "enumerate" => {
                return ItemShape::Pair(Box::new([
                    ItemShape::Other,
                    self.shape(&mut call.receiver, bound, before),
                ]));
            }
            Expr::MethodCall(call) if call.method == "zip" && call.args.len() == 1 => {
                let first = self.shape(&mut call.receiver, bound, before);
                return ItemShape::Pair(Box::new([first, self.shape(&mut call.args[0], bound, before)]));
            }
            Expr::Reference(borrow) if borrow.mutability.is_some() => (*borrow.expr).clone(),
            Expr::Path(_) if name(items).is_some_and(|name| self.is_exclusive(name, bound)) => items.clone(),
            _ => return ItemShape::Other,
        };
        self.hoist(&mut array, before);
        (*items, array) = numbered(array);
        ItemShape::Element(array)
    }

    /// Rewrites a call such as `a.iter_mut().map(|x| ..)`, so that its closure indexes `a`. Returns `None`
    /// for other calls.
    fn bind_closure(&mut self, call: &ExprMethodCall, bound: &Bound) -> Option<ExprMethodCall> {
        ITEM_CLOSURE_METHODS.iter().find(|name| call.method == name)?;
        let (mut call, mut before, mut aliases) = (call.clone(), Vec::new(), Vec::new());
        let shape = self.shape(&mut call.receiver, bound, &mut before);
        let Some(Expr::Closure(closure)) =
            call.args.last_mut().filter(|_| shape.has_element() && before.is_empty())
        else {
            return None;
        };
        self.bind(closure.inputs.last_mut()?, &shape, &mut aliases).ok()?;
        let inputs = closure.inputs.iter();
        let body = substituted(
            &syn::parse_quote!((#(#inputs,)*)),
            &[Stmt::Expr((*closure.body).clone(), None)],
            aliases,
        );
        *closure.body = block_of(&body.ok()?);
        Some(call)
    }

    /// Rewrites `let (front, back) = a.split_at_mut(mid)`, making the names aliases of `a[..mid]` and
    /// `a[mid..]`. Returns the statements that replace the `let`, and the rewritten `later` statements.
    fn bind_halves(&mut self, pat: &Pat, value: &Expr, later: &[Stmt]) -> Option<(Vec<Stmt>, Vec<Stmt>)> {
        let (Pat::Tuple(halves), Expr::MethodCall(call)) = (pat, peeled(value)) else { return None };
        let (array, mid, span) = (&call.receiver, call.args.first()?, generated(call.method.span()));
        // The halves of a slice need no rewriting: they are staged values, which can both be borrowed at
        // once.
        (call.method == "split_at_mut" && name(array).is_none_or(|name| !self.is_slice(name)))
            .then_some(())?;
        let (mut back, mut before, mut aliases) =
            (parse_quote_spanned!(span=> (#array)[#mid..]), Vec::new(), Vec::new());
        self.hoist(&mut back, &mut before);
        before.push(parse_quote_spanned!(span=> let _ = &#back;));
        let mut front = back.clone();
        if let Expr::Index(part) = &mut front
            && let Expr::Range(range) = &mut *part.index
        {
            range.end = range.start.take();
        }
        for (half, place) in halves.elems.iter().zip([front, back]) {
            name_parts(&Pattern::irrefutable(half), place, &mut aliases)?;
        }
        Some((before, substituted(&syn::parse_quote!(_), later, aliases).ok()?))
    }

    fn is_slice(&self, name: &Ident) -> bool {
        self.exclusive.iter().any(|it| it.name == *name && it.is_slice)
            || self.parts.iter().any(|(part, _)| part == name)
    }

    /// Rewrites a call such as `a.get_mut(i)` or `a.iter_mut().find(..)` to return an `Option` of a numbered
    /// element. Returns the new call and the shape of its payload, or `None` for other expressions.
    fn found(&mut self, expr: &Expr, bound: &Bound) -> Option<(Expr, ItemShape)> {
        let Expr::MethodCall(call) = peeled(expr) else { return None };
        let take = ELEMENT_GETTERS.into_iter().find(|(written, _)| call.method == written);
        (take.is_some()
            || ITEM_FINDERS.iter().any(|name| call.method == name) && self.may_lend(&call.receiver))
        .then_some(())?;
        let (mut call, mut before) = (call.clone(), Vec::new());
        if let Some((_, method)) = take {
            let array = &call.receiver;
            *call.receiver = parse_quote_spanned!(call.method.span()=> (#array).iter_mut());
            call.method = Ident::new(method, call.method.span());
        }
        let shape = self.shape(&mut call.receiver, bound, &mut before);
        // The array's expression is repeated at each use of the element, so any indices in it must be
        // literals.
        (shape.has_element() && before.is_empty()).then(|| (call.into(), shape))
    }

    /// Returns the indexed place that an expression such as `a.get_mut(i)?` or `a.last_mut().unwrap()` points
    /// to.
    fn unwrapped(&mut self, expr: &Expr, bound: &Bound) -> Option<Expr> {
        let option = match peeled(expr) {
            Expr::Try(tried) => &tried.expr,
            Expr::MethodCall(call) if call.method == "unwrap" || call.method == "expect" => &call.receiver,
            _ => return None,
        };
        let ((found, ItemShape::Element(array)), mut taken) =
            (self.found(option, bound)?, peeled(expr).clone())
        else {
            return None;
        };
        if let Expr::Try(syn::ExprTry { expr: option, .. })
        | Expr::MethodCall(ExprMethodCall { receiver: option, .. }) = &mut taken
        {
            **option = found;
        }
        Some(parse_quote_spanned!(expr.span()=> (#array)[#taken.__index]))
    }

    /// Replaces an expression such as `a.last_mut().unwrap()` with a `&mut` to the indexed place.
    fn unwrap_found(&mut self, expr: &mut Expr, bound: &Bound) {
        if let Some(place) = self.unwrapped(expr, bound) {
            *expr = parse_quote_spanned!(generated(expr.span())=> &mut #place);
        }
    }

    /// Rewrites both sides of a test such as `Some(x) = a.get_mut(i)`, in place. Returns `stmts`, in which
    /// `x` is in scope, with `x` replaced.
    fn bind_found(
        &mut self,
        pat: &mut Pat,
        value: &mut Expr,
        stmts: &[Stmt],
        bound: &Bound,
    ) -> Option<Vec<Stmt>> {
        let ((found, shape), mut aliases) = (self.found(value, bound)?, Vec::new());
        let Pat::TupleStruct(mut some) = pat.clone() else { return None };
        self.bind(some.elems.first_mut()?, &shape, &mut aliases).ok()?;
        let stmts = substituted(&syn::parse_quote!(_), stmts, aliases).ok()?;
        (*pat, *value) = (some.into(), found);
        Some(stmts)
    }

    /// Moves the operands of `place` into variables, whose `let`s are added to `before`, so that repeating
    /// the place does not evaluate them again.
    fn hoist(&mut self, place: &mut Expr, before: &mut Vec<Stmt>) {
        let indices: Vec<&mut Expr> = match place {
            Expr::Paren(syn::ExprParen { expr, .. })
            | Expr::Group(syn::ExprGroup { expr, .. })
            | Expr::Unary(syn::ExprUnary { expr, .. })
            | Expr::Field(syn::ExprField { base: expr, .. }) => return self.hoist(expr, before),
            Expr::Index(element) => {
                self.hoist(&mut element.expr, before);
                match &mut *element.index {
                    Expr::Range(range) => {
                        range.start.iter_mut().chain(&mut range.end).map(|end| &mut **end).collect()
                    }
                    index => vec![index],
                }
            }
            Expr::Path(_) => return,
            // The root is a call, which returns a `&mut` or a `Mutable`.
            root => vec![root],
        };
        for index in indices.into_iter().filter(|index| literal(index).is_none()) {
            let held = self.fresh("at", index.span());
            before.push(parse_quote_spanned!(held.span()=> let #held = #index;));
            *index = syn::parse_quote!(#held);
        }
    }

    /// Rewrites `pat` to bind numbered elements in place of `&mut`s. Adds to `aliases` the names that it had
    /// for those `&mut`s, each with its place.
    fn bind(
        &mut self,
        pat: &mut Pat,
        shape: &ItemShape,
        aliases: &mut Vec<(Ident, Expr)>,
    ) -> Result<(), Refusal> {
        match (&mut *pat, shape) {
            (Pat::Wild(_), _) => Ok(()),
            _ if !shape.has_element() => Ok(()),
            (Pat::Paren(inner), _) => self.bind(&mut inner.pat, shape, aliases),
            (Pat::Tuple(tuple), ItemShape::Pair(parts)) if tuple.elems.len() == 2 => tuple
                .elems
                .iter_mut()
                .zip(&**parts)
                .try_for_each(|(pat, shape)| self.bind(pat, shape, aliases)),
            (_, ItemShape::Element(array) | ItemShape::Cell(array)) => {
                let item = self.fresh("element", pat.span());
                let row = matches!(shape, ItemShape::Cell(_)).then_some(&item).into_iter();
                let place = parse_quote_spanned!(pat.span()=> (#array) #([#row.__row])* [#item.__index]);
                name_parts(&Pattern::irrefutable(pat), place, aliases).ok_or_else(|| unnamed(pat))?;
                *pat = syn::parse_quote!(#item);
                Ok(())
            }
            _ => Err(unnamed(pat)),
        }
    }
}

/// Returns an iterator over the numbered elements of `array`, which may be a range such as `a[2..]`, and the
/// array that their indices refer to.
fn numbered(mut array: Expr) -> (Expr, Expr) {
    let (span, whole, mut first) = (generated(array.span()), array.clone(), Vec::new());
    while let Expr::Index(part) = peeled(&array).clone()
        && let Expr::Range(range) = peeled(&part.index)
    {
        first.extend(range.start.clone());
        array = *part.expr;
    }
    let p = private(span);
    (parse_quote_spanned!(span=> #p::iter::numbered(&#whole, 0usize #(+ (#first))*)), array)
}

fn unnamed(pat: &Pat) -> Refusal {
    (
        pat.span(),
        "in a kernel, each `&mut` of this loop's item needs a plain name of its own, as in `(i, x)`".into(),
    )
}
