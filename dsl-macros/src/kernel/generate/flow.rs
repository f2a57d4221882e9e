//! Generates blocks, `if`s, loops and jumps, as calls to the library's `control` module.
//!
//! ```text
//! loop {                      let mut target = Loop::new(false);
//!     if n > 9 { break }      while target.next(state) {
//!     n += 1;            =>       'body: {
//! }                                   let mut branch = Branch::new(gt(n, lit(9)), ..);
//!                                     if branch.then() { 'arm: { target.leave((), state); break 'arm } }
//!                                     ..
//!                                     n += lit(1);
//!                                     target.again(state);
//!                                 }
//!                             }
//!                             target.finish(state)
//! ```
//!
//! `state` is `&mut [&mut n]`, the locals that the construct may change. A jump does not leave the host's
//! loop: it records an edge, and then skips only the rest of the innermost *region*, so that the other paths
//! are still recorded.

use std::mem;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Block, Expr, ExprIf, Label, Lifetime, Local, Pat, Stmt};

use super::binding::Binder;
use super::function::Parameters;
use super::scope::{LocalKind, Mentioned};
use super::{Region, Stager, Target, TargetKind, items, macros};
use crate::kernel::parse::library::is_comptime;
use crate::kernel::parse::pattern::{Arm, Pattern};
use crate::kernel::parse::place::Place;
use crate::kernel::parse::{identity, name, peeled, sugar};
use crate::kernel::refuse;
use crate::kernel::types::slice_element;
use crate::paths::{generated, private};

/// The header of a loop.
pub enum Head<'a> {
    Forever,
    While(&'a Expr),
    For(&'a Pat, &'a Expr),
}

/// The result of staging a [`Region`].
pub struct StagedRegion {
    /// The label that a jump in `code` breaks to. The caller must put it on a block around `code`.
    pub label: Lifetime,
    code: TokenStream,
    /// The target that the region was given, which records whether anything has jumped to it.
    target: Option<Target>,
    /// Whether every path through `code` ends in a jump.
    diverges: bool,
}

/// Parses the attributes of a loop. Returns whether it has `#[unroll]` and the argument of its `#[pipeline]`,
/// or a compile error.
fn loop_attributes(attrs: &[Attribute], head: &Head<'_>) -> Result<(bool, Option<Expr>), TokenStream> {
    let unrolls = || attrs.iter().filter(|attr| attr.path().is_ident("unroll"));
    if let Some(attr) = unrolls().find(|attr| attr.meta.require_path_only().is_err()) {
        return Err(refuse(attr.path().span(), "`#[unroll]` takes no arguments: it unrolls the whole loop"));
    }
    let unroll = unrolls().next().is_some();
    let pipeline = attrs.iter().find(|attr| attr.path().is_ident("pipeline"));
    match pipeline.map(|attr| (attr.path().span(), attr.parse_args::<Expr>())) {
        Some((_, Ok(stages))) if !unroll && matches!(head, Head::For(..)) => Ok((unroll, Some(stages))),
        Some((at, _)) => {
            let message =
                "`#[pipeline(stages)]` takes a number of stages, and goes on a `for` that is not unrolled";
            Err(refuse(at, message))
        }
        None => Ok((unroll, None)),
    }
}

/// Generates a statement that makes the line of `span` the recorder's current line. It needs the user's own
/// span, or the line would be that of the `#[kernel]` attribute.
pub fn here(span: Span) -> TokenStream {
    let p = private(span);
    quote_spanned!(span=> #p::here();)
}

impl Stager {
    pub(super) fn block(&mut self, block: &Block) -> TokenStream {
        let depth = self.scope.depth();

        let stmts: Vec<_> = block
            .stmts
            .iter()
            .enumerate()
            .map(|(position, stmt)| {
                self.outside_calls(|stager| stager.stmt(stmt, &block.stmts[position + 1..]))
            })
            .collect();
        self.scope.truncate(depth);
        quote_spanned!(generated(block.span())=> { #(#stmts)* })
    }

    /// Stages a statement. `later` is the rest of its block.
    fn stmt(&mut self, stmt: &Stmt, later: &[Stmt]) -> TokenStream {
        let last = later.is_empty();
        let (span, semicolon) = (generated(stmt.span()), |present: bool| present.then(|| quote!(;)));
        let staged = match stmt {
            Stmt::Item(item) => return items::nested(item),
            Stmt::Local(local) => self.as_statement(local.init.as_ref().map(|init| &*init.expr), |stager| {
                stager.local(local, later)
            }),
            Stmt::Expr(expr, Some(_)) => {
                let expr = self.as_statement(Some(expr), |stager| stager.unlifted(expr));
                quote_spanned!(span=> #expr;)
            }
            Stmt::Expr(expr, None) if last => self.expr(expr),
            Stmt::Expr(expr, None) => {
                let expr = self.expr(expr);
                quote_spanned!(span=> let () = #expr;)
            }
            // A panic has whatever type its context needs. Before the end of a block, that must be pinned to
            // `()`.
            Stmt::Macro(stmt) if macros::panics(&stmt.mac) && !last => {
                let call = self.macro_call(&stmt.mac);
                quote_spanned!(span=> let () = #call;)
            }
            Stmt::Macro(stmt) => {
                let end = semicolon(!macros::panics(&stmt.mac) && (stmt.semi_token.is_some() || !last));
                let call = self.macro_call(&stmt.mac);
                quote!(#call #end)
            }
        };
        let here = here(stmt.span());
        quote!(#here #staged)
    }

    /// Stages a `let`. `later` is the rest of its block.
    fn local(&mut self, Local { attrs, pat, init, .. }: &Local, later: &[Stmt]) -> TokenStream {
        let (span, pattern) = (generated(pat.span()), Pattern::irrefutable(pat));
        let p = private(span);
        let Some(init) = init else {
            // rustc's check for definite initialisation cannot see through staged conditions, so start with a
            // blank value.
            let (pat, rest) = self.bind(&sugar::all_mutable(pat), Binder { typed: false, ..Binder::PLAIN });
            return quote_spanned!(span=> #[allow(unused_mut, unused_assignments)] let #pat = #p::blank(); #rest);
        };
        let place = Place::of(&init.expr);
        let (value, kind) = match (peeled(&init.expr), &pattern) {
            _ if let Some((token, otherwise)) = &init.diverge => {
                return self.let_else(token.span, pat, &init.expr, otherwise);
            }
            (Expr::Macro(call), _) if is_comptime(&call.mac) && !pattern.has_mut() => {
                (self.comptime(&call.mac.tokens), LocalKind::Host)
            }
            (Expr::Closure(closure), Pattern::Binding(syn::PatIdent { by_ref: None, .. }, None))
                if closure.asyncness.is_none() =>
            {
                let (loans, remembered) = self.loans_to_variable(closure, later);
                let (before, closure) = self.closure_with(closure, Parameters::Inferred, loans);
                let (name, _) = self.closure_name(pat, remembered);
                return quote_spanned!(span=> #before #(#attrs)* let #name = #closure;);
            }
            (_, Pattern::Typed(_, ty)) if matches!(slice_element(ty), Some((_, false))) => {
                let value = self.expr(&init.expr);
                (quote_spanned!(span=> #p::AsSlice::__as_slice(&#value)), LocalKind::Plain)
            }
            _ if Pattern::refutable(pat).any(|node| matches!(node, Pattern::Variant(..))) => {
                return self.let_of_match(span, &Arm::new(pat, None), &init.expr, None);
            }
            _ if pattern.has_ref_mut() => (self.exclusive(&place), LocalKind::Plain),
            // The variable may hold a `&mut`, so read its fields without moving it.
            (Expr::Path(_), Pattern::Struct(_, fields))
                if let Some(whole) = name(place.root).filter(|_| !self.is_on_host(&place)) =>
            {
                if self.may_lend(&pattern) && self.scope.is(whole, LocalKind::Plain) {
                    self.scope.may_change(whole);
                }
                let whole = self.read(&place);
                return self.bind_fields(fields, &whole, Binder::PLAIN);
            }
            _ => (self.expr(&init.expr), LocalKind::Plain),
        };
        let (staged, rest) = self.bind(pat, Binder { kind, ..Binder::PLAIN });
        self.describe(pat, None, Some(&init.expr));
        quote_spanned!(span=> #(#attrs)* let #staged = #value; #rest)
    }

    /// Stages `body` as a region, which is the destination of jumps if it has a `target`.
    pub(super) fn region(
        &mut self,
        at: Span,
        target: Option<Target>,
        body: impl FnOnce(&mut Self) -> TokenStream,
    ) -> StagedRegion {
        let label = self.fresh_label("region", at);
        self.regions.push(Region { label: label.clone(), target });
        let (outer, depth) = (mem::take(&mut self.diverged), self.scope.depth());
        let body = body(self);
        self.scope.truncate(depth);
        let target = self.regions.pop().and_then(|region| region.target);
        StagedRegion { label, code: body, target, diverges: mem::replace(&mut self.diverged, outer) }
    }

    /// Generates the value of a construct from `finish`, the call that ends it. That call returns `None` if
    /// control never gets past the construct, and the rest of the enclosing region is then skipped.
    /// `diverges` says that the syntax already shows this.
    pub(super) fn finished(&mut self, at: Span, finish: &TokenStream, diverges: bool) -> TokenStream {
        let p = private(generated(at));
        let end = match self.regions.last() {
            Some(Region { label, .. }) => quote_spanned!(generated(at)=> break #label),
            None => quote_spanned!(generated(at)=> #p::never_ends()),
        };
        self.diverged |= diverges;
        if diverges {
            return quote_spanned!(generated(at)=> let _: ::core::option::Option<()> = #finish; #end);
        }
        quote_spanned! {generated(at)=>
            match #finish {
                ::core::option::Option::Some(__value) => __value,
                ::core::option::Option::None => #end,
            }
        }
    }

    /// Generates `if cond { then } else { otherwise }`. `cond` is staged already, and the closures stage the
    /// arms.
    pub(super) fn branch(
        &mut self,
        at: Span,
        cond: &TokenStream,
        then: impl FnOnce(&mut Self) -> TokenStream,
        otherwise: impl FnOnce(&mut Self) -> TokenStream,
    ) -> TokenStream {
        self.scope.watch();
        let arms = [self.region(at, None, then), self.region(at, None, otherwise)];
        let mentioned = self.scope.mentioned();
        let (span, state, diverges) = (generated(at), mentioned.state(), arms.iter().all(|arm| arm.diverges));
        // `Branch`'s functions are called by path. As methods, each would get its own error if the arms
        // returned a host value.
        let (p, branch) = (private(span), self.fresh("branch", at));
        let [then, otherwise] = arms.map(|StagedRegion { label, code: body, diverges, .. }| match diverges {
            true => quote_spanned!(span=> #label: { #body; }),
            false => quote_spanned!(span=> #label: { let __value = #body; #p::Branch::edge(&mut #branch, __value, #state); }),
        });
        let arms = mentioned.frozen(&quote_spanned! {span=>
            let mut #branch = #p::Branch::new(__cond, #state);
            if #p::Branch::then(&mut #branch) { #then }
            if #p::Branch::otherwise(&mut #branch, #state) { #otherwise }
        });
        let value = self.finished(at, &quote_spanned!(span=> #p::Branch::finish(#branch, #state)), diverges);
        quote_spanned!(span=> { let __cond: #p::Exp<bool> = #cond; #arms #value })
    }

    pub(super) fn if_else(&mut self, branch: &ExprIf) -> TokenStream {
        let ExprIf { if_token, cond, then_branch, else_branch, .. } = branch;
        if let Some(plain) = sugar::if_let(branch, || self.fresh("chain", if_token.span)) {
            return self.expr(&plain);
        }
        let otherwise = else_branch.as_ref().map(|(_, expr)| &**expr);
        let cond = self.expr(cond);
        let otherwise = |stager: &mut Self| match otherwise {
            Some(expr) => {
                let (here, expr) = (here(expr.span()), stager.expr(expr));
                quote!({ #here #expr })
            }
            None => quote_spanned!(generated(if_token.span)=> ()),
        };
        self.branch(if_token.span, &cond, |stager| stager.block(then_branch), otherwise)
    }

    fn target(&mut self, kind: TargetKind, label: Option<&Label>, at: Span) -> Target {
        let (handle, state) = (self.fresh("target", at), self.fresh("state", at));
        Target { kind, user_label: label.map(|label| label.name.clone()), handle, state, left: false }
    }

    /// Generates `body` with its other locals frozen, preceded by the macro that lists the state of `target`.
    fn with_state(target: &Target, mentioned: &Mentioned, body: &TokenStream) -> TokenStream {
        let (name, state, body) = (&target.state, mentioned.state(), mentioned.frozen(body));
        quote_spanned!(name.span()=> macro_rules! #name { () => { #state } } #body)
    }

    /// Stages a labelled block, or the body of a function with a `return`. `result` is its staged type, or
    /// `_`.
    pub(super) fn join(
        &mut self,
        kind: TargetKind,
        label: Option<&Label>,
        at: Span,
        result: &TokenStream,
        body: impl FnOnce(&mut Self) -> TokenStream,
    ) -> TokenStream {
        let (span, target) = (generated(at), self.target(kind, label, at));
        self.scope.watch();
        let StagedRegion { label, code: body, target: Some(target), diverges } =
            self.region(at, Some(target), body)
        else {
            unreachable!("it has a target")
        };
        let mentioned = self.scope.mentioned();
        let mentioned = if kind == TargetKind::Function { mentioned.at_function_end() } else { mentioned };
        let (p, Target { handle, state, .. }) = (private(span), &target);
        let body = match diverges {
            true => quote_spanned!(span=> #body;),
            false => quote_spanned!(span=> let __value: #result = #body; #handle.leave(__value, #state!());),
        };
        let body = quote_spanned!(span=> let mut #handle = #p::Join::<#result>::new(); #label: { #body });
        let body = Self::with_state(&target, &mentioned, &body);
        let value =
            self.finished(at, &quote_spanned!(span=> #handle.finish(#state!())), diverges && !target.left);
        quote_spanned!(span=> { #body #value })
    }

    /// Stages a `loop`, a `while` or a `for`.
    pub(super) fn looping(
        &mut self,
        at: Span,
        attrs: &[Attribute],
        label: Option<&Label>,
        head: Head<'_>,
        body: &Block,
    ) -> TokenStream {
        let span = generated(at);
        let (unroll, stages) = match loop_attributes(attrs, &head) {
            Ok(attributes) => attributes,
            Err(error) => return error,
        };
        let (p, here, target) = (private(span), here(at), self.target(TargetKind::Loop, label, at));
        let (handle, state) = (target.handle.clone(), target.state.clone());
        let first_loan = self.open_loans.len();
        let items = self.fresh("items", if let Head::For(_, source) = head { source.span() } else { at });
        let mut held = None;
        let start = match head {
            Head::Forever => quote_spanned!(span=> #here let mut #handle = #p::Loop::new(#unroll);),
            Head::While(_) => quote_spanned!(span=> #here let mut #handle = #p::Loop::<()>::new(#unroll);),
            Head::For(_, source) => {
                held = Some(self.expr(source));
                let stages = stages.map(|stages| self.expr(&stages)).into_iter();
                let looping =
                    quote_spanned!(items.span()=> #p::For::new(#items, #unroll)#(.pipelined(#stages))*);
                quote_spanned!(span=> #here let mut #handle = #looping;)
            }
        };
        self.scope.watch();
        let StagedRegion { label, code: body, target: Some(target), diverges } =
            self.region(at, Some(target), |stager| {
                let first = match head {
                    Head::Forever => TokenStream::new(),
                    Head::While(cond) => {
                        let cond = stager.expr(cond);
                        let test = stager.branch(
                            at,
                            &cond,
                            |_| quote!(()),
                            |stager| stager.jump(at, Jump::Break(None), None),
                        );
                        quote!(#test;)
                    }
                    Head::For(pat, _) => {
                        let (depth, changes) =
                            (stager.scope.depth(), stager.write_back(first_loan, "copy_changes"));
                        let (pat, rest) = stager.bind(pat, Binder::PLAIN);
                        stager.scope.since(depth).iter_mut().for_each(|local| local.is_counter = unroll);
                        quote_spanned!(items.span()=> #changes let #pat = #handle.item(); #rest)
                    }
                };
                let body = stager.block(body);
                quote_spanned!(span=> #first let () = #body;)
            })
        else {
            unreachable!("it has a target")
        };
        let mentioned = self.scope.mentioned();
        let again = (!diverges).then(|| quote_spanned!(span=> #handle.again(#state!());));
        let rounds = quote_spanned!(span=> while #handle.next(#state!()) { #label: { #body #again } });
        let rounds = Self::with_state(&target, &mentioned, &rounds);
        let endless = matches!(head, Head::Forever) && !target.left;
        let value = self.finished(at, &quote_spanned!(span=> #handle.finish(#state!())), endless);
        match held {
            // The `match` keeps the temporaries of the iterator expression alive for the whole loop, as Rust
            // does.
            Some(source) => quote_spanned!(span=> (match #source { #items => { #start #rounds #value } })),
            None => quote_spanned!(span=> { #start #rounds #value }),
        }
    }

    /// Stages `value?`, for an `Option` or a `Result`.
    pub(super) fn try_operator(
        &mut self,
        syn::ExprTry { expr, question_token, .. }: &syn::ExprTry,
    ) -> TokenStream {
        let (at, span, value) = (question_token.span, generated(question_token.span), self.expr(expr));
        let name = self.fresh("tried", at);
        let failure = Expr::Verbatim(quote_spanned!(span=> #name.__failure()));
        let leave = |stager: &mut Self| stager.jump(at, Jump::Return(Some(&failure)), None);
        let test = self.branch(at, &quote_spanned!(span=> #name.__fails()), leave, |_| quote!(()));
        quote_spanned!(span=> (match #value { #name => { #test; #name.__success() } }))
    }

    /// Stages a `return`, a `break` or a `continue`: records an edge to its target, and leaves the innermost
    /// region.
    pub(super) fn jump(&mut self, at: Span, jump: Jump<'_>, label: Option<&Lifetime>) -> TokenStream {
        let (span, kind) =
            (generated(at), if let Jump::Return(_) = jump { TargetKind::Function } else { TargetKind::Loop });
        let value = match jump {
            Jump::Return(Some(value)) | Jump::Break(Some(value)) => self.expr(value),
            _ => quote_spanned!(span=> ()),
        };
        let innermost = self.regions.last().map(|region| region.label.clone());
        let mut targets = self.regions.iter_mut().rev().filter_map(|region| region.target.as_mut());
        let found = targets.find(|target| {
            label.map_or(target.kind == kind, |label| {
                target.user_label.as_ref().is_some_and(|own| identity(&own.ident) == identity(&label.ident))
            })
        });
        self.diverged = true;
        match (found, jump) {
            (Some(Target { kind: TargetKind::Loop, handle, state, .. }), Jump::Continue) => {
                quote_spanned!(span=> { #handle.again(#state!()); break #innermost; })
            }
            (Some(Target { handle, state, left, .. }), Jump::Break(_) | Jump::Return(_)) => {
                *left = true;
                quote_spanned!(span=> { let __value = #value; #handle.leave(__value, #state!()); break #innermost; })
            }
            (_, Jump::Return(_)) => {
                refuse(at, "`return` cannot stand inside a macro's arguments; move it out")
            }
            _ => {
                refuse(at, "there is no loop here for this to leave; a closure cannot leave a loop around it")
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum Jump<'a> {
    Return(Option<&'a Expr>),
    Break(Option<&'a Expr>),
    Continue,
}
