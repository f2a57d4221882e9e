//! `&mut`s to an array's elements, as indices.
//!
//! A kernel's array lives in registers, so no `&mut` can point to an element that is chosen at run time. So
//!
//! ```text
//! for (x, y) in a.iter_mut().zip(&b) { *x += y; }
//! ```
//!
//! becomes a loop that numbers the elements of `a`, and in which `*x` is written `a[index]`. Likewise after
//! `let p = &mut a[i]`, `p.x` is written `a[i].x`.

use std::collections::VecDeque;

use proc_macro2::{Ident, Span};
use quote::{ToTokens, format_ident, quote_spanned};
use syn::spanned::Spanned;

use syn::{Expr, ExprForLoop, ExprMethodCall, Lit, Member, Pat, Stmt, UnOp, parse_quote_spanned};

use crate::kernel::parse::captures::is_replaced;
use crate::kernel::parse::format::captured_names;
use crate::kernel::parse::pattern::Pattern;
use crate::kernel::parse::place::Place;
use crate::kernel::parse::scoped::{self, Bound, Visitor};
use crate::kernel::parse::{block_of, identity, literal, name, names_in, peeled};
use crate::kernel::refuse;
use crate::kernel::types::slice_element;
use crate::paths::{generated, private};

/// The adapters whose items are those of their receiver.
const KEEPING: [&str; 8] =
    ["rev", "skip", "take", "step_by", "filter", "take_while", "skip_while", "into_iter"];

/// The methods besides `for_each` whose closure takes the item by value, as its last parameter.
const TAKING: [&str; 9] =
    ["map", "filter_map", "flat_map", "map_while", "fold", "any", "all", "find_map", "position"];

/// Where the `&mut`s are in an item.
enum Shape {
    Other,
    /// One, to an element of this array.
    Element(Expr),
    Pair(Box<[Shape; 2]>),
}

impl Shape {
    fn has_element(&self) -> bool {
        match self {
            Shape::Other => false,
            Shape::Element(_) => true,
            Shape::Pair(parts) => parts.iter().any(Shape::has_element),
        }
    }
}

struct Loops<'a> {
    /// The parameters that are `&mut`s to arrays or slices.
    exclusive: &'a [Ident],
    count: u32,
}

pub fn rewrite(body: &mut Expr, exclusive: &[Ident]) {
    if !exclusive.is_empty() || body.to_token_stream().to_string().contains("mut") {
        scoped::walk(&mut Loops { exclusive, count: 0 }, body);
    }
}

impl Visitor for Loops<'_> {
    fn stmt(&mut self, stmt: &mut Stmt, later: &mut VecDeque<Stmt>, _: &Bound) -> Option<Vec<Stmt>> {
        let Stmt::Local(syn::Local { pat, init: Some(syn::LocalInit { expr, diverge, .. }), .. }) = stmt
        else {
            return None;
        };
        if diverge.is_some() {
            *later = self.bind_found(pat, expr, later.make_contiguous())?.into();
            return None;
        }
        unwrap_found(expr);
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
        // The indices are checked here, as in Rust.
        before.push(parse_quote_spanned!(generated(pat.span())=> let _ = &#place;));
        name_parts(&Pattern::irrefutable(pat), place, &mut aliases)?;
        *later = substituted(&syn::parse_quote!(_), later.make_contiguous(), aliases).ok()?.into();
        Some(before)
    }

    fn expr(&mut self, expr: &mut Expr, bound: &Bound) -> bool {
        match expr {
            Expr::If(branch) => {
                if let Expr::Let(test) = &mut *branch.cond
                    && let Some(stmts) =
                        self.bind_found(&mut test.pat, &mut test.expr, &branch.then_branch.stmts)
                {
                    branch.then_branch.stmts = stmts;
                }
            }
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr: inner, .. })
                if let Some(place) = unwrapped(inner) =>
            {
                *expr = place
            }
            Expr::Field(syn::ExprField { base: inner, .. })
            | Expr::Index(syn::ExprIndex { expr: inner, .. })
            | Expr::MethodCall(ExprMethodCall { receiver: inner, .. })
                if let Some(place) = unwrapped(inner) =>
            {
                **inner = place
            }
            Expr::MethodCall(call) if self.may_lend(&call.receiver) => {
                self.bind_closure(call, bound).into_iter().for_each(|rewritten| *call = rewritten);
                unwrap_found(expr);
            }
            _ => unwrap_found(expr),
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

/// `items.for_each(|pattern| body)` as a `for`. A `return` in the closure ends one iteration.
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

impl Loops<'_> {
    /// A quick test, which spares most loops a copy of their bodies.
    fn may_lend(&self, items: &Expr) -> bool {
        let tokens = items.to_token_stream();
        tokens.to_string().contains("mut")
            || names_in(tokens).iter().any(|name| self.exclusive.contains(name))
    }

    fn fresh(&mut self, stem: &str, at: Span) -> Ident {
        self.count += 1;
        format_ident!("__{stem}_{}", self.count, span = generated(at))
    }

    /// Makes each source of `&mut`s in an iterator give numbered elements. `before` gets the statements that evaluate the
    /// sources' indices.
    fn shape(&mut self, items: &mut Expr, bound: &Bound, before: &mut Vec<Stmt>) -> Shape {
        let is_exclusive =
            |name: &Ident| !bound.has(name) && self.exclusive.iter().any(|it| identity(it) == identity(name));
        let mut array = match items {
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
                return self.shape(expr, bound, before);
            }
            Expr::MethodCall(call) if call.method == "iter_mut" => (*call.receiver).clone(),
            Expr::MethodCall(call) if KEEPING.iter().any(|name| call.method == name) => {
                return self.shape(&mut call.receiver, bound, before);
            }
            Expr::MethodCall(call) if call.method == "enumerate" => {
                return Shape::Pair(Box::new([Shape::Other, self.shape(&mut call.receiver, bound, before)]));
            }
            Expr::MethodCall(call) if call.method == "zip" && call.args.len() == 1 => {
                let first = self.shape(&mut call.receiver, bound, before);
                return Shape::Pair(Box::new([first, self.shape(&mut call.args[0], bound, before)]));
            }
            Expr::Reference(borrow) if borrow.mutability.is_some() => (*borrow.expr).clone(),
            Expr::Path(_) if name(items).is_some_and(is_exclusive) => items.clone(),
            _ => return Shape::Other,
        };
        self.hoist(&mut array, before);
        (*items, array) = numbered(array);
        Shape::Element(array)
    }

    /// For such as `a.iter_mut().map(|x| ..)`, whose closure then changes `a`.
    fn bind_closure(&mut self, call: &ExprMethodCall, bound: &Bound) -> Option<ExprMethodCall> {
        TAKING.iter().find(|name| call.method == name)?;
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

    /// For `Some(x) = a.get_mut(i)`: rewrites both sides, and gives the statements in which `x` is in scope.
    fn bind_found(&mut self, pat: &mut Pat, value: &mut Expr, stmts: &[Stmt]) -> Option<Vec<Stmt>> {
        let ((found, array), mut aliases) = (found(value)?, Vec::new());
        let Pat::TupleStruct(mut some) = pat.clone() else { return None };
        self.bind(some.elems.first_mut()?, &Shape::Element(array), &mut aliases).ok()?;
        let stmts = substituted(&syn::parse_quote!(_), stmts, aliases).ok()?;
        (*pat, *value) = (some.into(), found);
        Some(stmts)
    }

    /// Moves the operands of a place into variables.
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
            // A call, which gives a `&mut` or a `Mutable`.
            root => vec![root],
        };
        for index in indices.into_iter().filter(|index| literal(index).is_none()) {
            let held = self.fresh("at", index.span());
            before.push(parse_quote_spanned!(held.span()=> let #held = #index;));
            *index = syn::parse_quote!(#held);
        }
    }

    /// Makes a pattern bind numbered elements. `aliases` gets the names that it had for `&mut`s, each with its place.
    fn bind(
        &mut self,
        pat: &mut Pat,
        shape: &Shape,
        aliases: &mut Vec<(Ident, Expr)>,
    ) -> Result<(), Refusal> {
        match (&mut *pat, shape) {
            (Pat::Wild(_), _) => Ok(()),
            _ if !shape.has_element() => Ok(()),
            (Pat::Paren(inner), _) => self.bind(&mut inner.pat, shape, aliases),
            (Pat::Tuple(tuple), Shape::Pair(parts)) if tuple.elems.len() == 2 => tuple
                .elems
                .iter_mut()
                .zip(&**parts)
                .try_for_each(|(pat, shape)| self.bind(pat, shape, aliases)),
            (_, Shape::Element(array)) => {
                let item = self.fresh("element", pat.span());
                let place = parse_quote_spanned!(pat.span()=> (#array)[#item.__index]);
                name_parts(&Pattern::irrefutable(pat), place, aliases).ok_or_else(|| unnamed(pat))?;
                *pat = syn::parse_quote!(#item);
                Ok(())
            }
            _ => Err(unnamed(pat)),
        }
    }
}

/// The numbered elements of an array or of a range of one, and the array that the numbers index.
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

/// For `a.get_mut(i)`, `a.first_mut()` or `a.last_mut()`: an `Option` of the numbered element, and the array.
fn found(expr: &Expr) -> Option<(Expr, Expr)> {
    let Expr::MethodCall(ExprMethodCall { receiver, method, args, .. }) = peeled(expr) else { return None };
    let take = [("get_mut", "nth"), ("first_mut", "next"), ("last_mut", "next_back")]
        .into_iter()
        .find(|it| method == it.0)?;
    // The array is named again wherever the element is used, so its own indices must be constants.
    let place = Place::of(receiver);
    let is_fixed = |index: &Expr| match index {
        Expr::Range(range) => range.start.as_deref().is_none_or(|start| literal(start).is_some()),
        other => literal(other).is_some(),
    };
    (place.is_named() && place.indices().all(is_fixed)).then_some(())?;
    let (take, (items, array)) = (Ident::new(take.1, method.span()), numbered((**receiver).clone()));
    Some((parse_quote_spanned!(method.span()=> #items.#take(#args)), array))
}

/// The element that such as `a.get_mut(i)?` or `a.last_mut().unwrap()` points to.
fn unwrapped(expr: &Expr) -> Option<Expr> {
    let mut taken = peeled(expr).clone();
    let option = match &mut taken {
        Expr::Try(tried) => &mut tried.expr,
        Expr::MethodCall(call) if call.method == "unwrap" || call.method == "expect" => &mut call.receiver,
        _ => return None,
    };
    let array;
    (**option, array) = found(option)?;
    Some(parse_quote_spanned!(expr.span()=> (#array)[#taken.__index]))
}

fn unwrap_found(expr: &mut Expr) {
    if let Some(place) = unwrapped(expr) {
        *expr = parse_quote_spanned!(generated(expr.span())=> &mut #place);
    }
}

type Refusal = (Span, String);

fn unnamed(pat: &Pat) -> Refusal {
    (
        pat.span(),
        "in a kernel, each `&mut` of this loop's item needs a plain name of its own, as in `(i, x)`".into(),
    )
}

/// The place that each name of a pattern on a `&mut` refers to.
fn name_parts(pattern: &Pattern, place: Expr, aliases: &mut Vec<(Ident, Expr)>) -> Option<()> {
    let mut field = |member: Member, part| name_parts(part, syn::parse_quote!(#place.#member), aliases);
    match pattern {
        Pattern::Wild => Some(()),
        Pattern::Tuple(parts) => parts.iter().enumerate().try_for_each(|(n, part)| field(n.into(), part)),
        Pattern::Struct(_, fields) => {
            fields.iter().try_for_each(|(member, part)| field(member.clone().ok()?, part))
        }
        Pattern::Array(parts) => parts
            .iter()
            .enumerate()
            .try_for_each(|(n, part)| name_parts(part, syn::parse_quote!(#place[#n]), aliases)),
        Pattern::Binding(syn::PatIdent { ident, by_ref: None, mutability: None, .. }, None) => {
            aliases.push((ident.clone(), place));
            Some(())
        }
        _ => None,
    }
}

/// Some statements, with each alias's place written where they name it. `pat` binds names round them.
fn substituted(pat: &Pat, stmts: &[Stmt], aliases: Vec<(Ident, Expr)>) -> Result<Vec<Stmt>, Refusal> {
    let last_use = stmts.iter().rposition(|stmt| {
        names_in(stmt.to_token_stream()).iter().any(|name| aliases.iter().any(|alias| alias.0 == *name))
    });
    let meanwhile = &stmts[..last_use.map_or(0, |last| last + 1)];
    let is_moving = aliases
        .iter()
        .filter_map(|alias| name(Place::of(&alias.1).root))
        .any(|root| is_replaced(root, meanwhile));
    let mut substitute = Substitute { aliases, is_moving, refusal: None };
    let mut whole = syn::parse_quote!(|#pat| {});
    let Expr::Closure(closure) = &mut whole else { unreachable!("it was written as one") };
    *closure.body = block_of(stmts);
    scoped::walk(&mut substitute, &mut whole);
    match (substitute.refusal, &whole) {
        (Some(refusal), _) => Err(refusal),
        (None, Expr::Closure(closure)) => {
            let body = syn::parse2::<syn::Block>(closure.body.to_token_stream());
            body.map(|body| body.stmts).map_err(|error| (error.span(), error.to_string()))
        }
        _ => unreachable!("only names are replaced"),
    }
}

struct Substitute {
    aliases: Vec<(Ident, Expr)>,
    /// Whether the variable that holds an array, which may be a reference, is assigned while an alias is in use.
    is_moving: bool,
    refusal: Option<Refusal>,
}

impl Substitute {
    /// The place that an expression points to, if it is an alias.
    fn place(&mut self, expr: &Expr, bound: &Bound) -> Option<Expr> {
        let used = name(expr).filter(|name| !bound.has(name))?;
        let (_, place) = self.aliases.iter().find(|(alias, _)| identity(alias) == identity(used))?;
        if let Some(array) = name(Place::of(place).root).filter(|array| bound.has(array) || self.is_moving) {
            let message = format!(
                "`{used}` is an element of `{array}`, but `{array}` may mean another array here; rename one"
            );
            self.refusal.get_or_insert((used.span(), message));
        }
        // As tokens, it is not searched for aliases again: it may name an array that has the name of one.
        Some(Expr::Verbatim(place.to_token_stream()))
    }

    /// Gives a macro's format string the aliases that it names.
    fn show(&mut self, call: &mut syn::Macro, bound: &Bound) {
        type Arguments = syn::punctuated::Punctuated<Expr, syn::Token![,]>;
        let Ok(mut arguments) = call.parse_body_with(Arguments::parse_terminated) else { return };
        let format = arguments.iter().find_map(|argument| match argument {
            Expr::Lit(syn::ExprLit { lit: Lit::Str(format), .. }) => Some(format.clone()),
            _ => None,
        });
        if let Some(format) = format {
            for shown in captured_names(&format.value()).iter().map(|name| Ident::new(name, format.span())) {
                if self.place(&syn::parse_quote!(#shown), bound).is_some() {
                    let label = Ident::new(&shown.to_string(), generated(format.span()));
                    arguments.push(syn::parse_quote!(#label = *#shown));
                    call.tokens = arguments.to_token_stream();
                }
            }
        }
    }
}

impl Visitor for Substitute {
    fn stmt(&mut self, stmt: &mut Stmt, _: &mut VecDeque<Stmt>, bound: &Bound) -> Option<Vec<Stmt>> {
        if let Stmt::Macro(stmt) = stmt {
            self.show(&mut stmt.mac, bound);
        }
        None
    }

    fn expr(&mut self, expr: &mut Expr, bound: &Bound) -> bool {
        let span = generated(expr.span());
        match expr {
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr: inner, .. }) => {
                if let Some(place) = self.place(inner, bound) {
                    *expr = place;
                    return false;
                }
            }
            // These dereference by themselves.
            Expr::Field(syn::ExprField { base: inner, .. })
            | Expr::Index(syn::ExprIndex { expr: inner, .. })
            | Expr::MethodCall(ExprMethodCall { receiver: inner, .. }) => {
                self.place(inner, bound).into_iter().for_each(|place| **inner = place);
            }
            Expr::Macro(call) => self.show(&mut call.mac, bound),
            _ => {
                if let Some(place) = self.place(expr, bound) {
                    *expr = Expr::Verbatim(quote_spanned!(span=> (&mut #place)));
                    return false;
                }
            }
        }
        true
    }
}
