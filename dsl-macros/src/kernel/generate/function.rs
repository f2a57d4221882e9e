//! Stages the signatures and bodies of functions and closures.
//!
//! ```text
//! fn f(x: f32, xs: &[u8], #[comptime] n: usize) -> f32 { .. }
//!
//! fn f(x: Exp<f32>, a1: impl AsSlice<Element = u8>, a2: impl Comptime<usize>) -> Exp<f32> {
//!     let frame = enter();
//!     let xs = a1.__as_slice();
//!     let n = a2.__host();
//!     ..
//! }
//! ```
//!
//! A closure becomes a `move` closure, which holds copies of the staged values that it captures.

use std::mem;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::visit_mut::VisitMut;
use syn::{Attribute, Block, Expr, ExprClosure, FnArg, Pat, ReturnType, Signature, Type, parse_quote};

use super::binding::Binder;
use super::inference::{Uninferable, mark_host_params};
use super::loans::Loans;
use super::numbers::names_half;
use super::scope::LocalKind;
use super::{Stager, TargetKind};
use crate::kernel::parse::writes::WrittenNames;
use crate::kernel::types::{Types, bare_name, is_primitive, named_element, slice_element};
use crate::kernel::{expand, refuse};
use crate::paths::{generated, private};

/// Generates an `#[allow]` for the lints that generated code and staged signatures would trigger.
pub fn allowed_lints(span: Span) -> TokenStream {
    quote_spanned!(span=> #[allow(
        unreachable_code, unused_braces, unused_labels, unused_macros, unused_parens,
        clippy::type_complexity, clippy::diverging_sub_expression, clippy::multiple_bound_locations,
        clippy::implied_bounds_in_impls, clippy::unused_unit,
    )])
}

/// Returns whether `name` occurs anywhere in `tokens`.
pub(super) fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == *name,
        TokenTree::Group(group) => mentions(group.stream(), name),
        _ => false,
    })
}

/// Returns whether a type has a reference or a lifetime in it.
fn borrows(ty: TokenStream) -> bool {
    ty.into_iter().any(|token| match token {
        TokenTree::Punct(punct) => matches!(punct.as_char(), '&' | '\''),
        TokenTree::Group(group) => borrows(group.stream()),
        _ => false,
    })
}

pub(super) fn is_comptime(attr: &Attribute) -> bool {
    attr.path().is_ident("comptime")
}

/// A visitor that finds whether a body has a `return` or a `?` outside its closures, and its first `#[cfg]`.
#[derive(Default)]
struct BodyScan {
    /// How many closures enclose the current point.
    closures: u32,
    returns: bool,
    cfg: Option<Span>,
}

impl Visit<'_> for BodyScan {
    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_attribute(&mut self, attr: &Attribute) {
        self.cfg =
            self.cfg
                .or((attr.path().is_ident("cfg") || attr.path().is_ident("cfg_attr"))
                    .then(|| attr.path().span()));
    }

    fn visit_expr(&mut self, expr: &Expr) {
        let closure = u32::from(matches!(expr, Expr::Closure(_)));
        self.returns |= self.closures == 0 && matches!(expr, Expr::Return(_) | Expr::Try(_));
        self.closures += closure;
        visit::visit_expr(self, expr);
        self.closures -= closure;
    }
}

/// Adds `T: Element` for each type parameter whose `T::default()` the body calls. That call runs the host's
/// `default`, and its result is lifted.
fn bound_default_params(types: &mut Types, sig: &mut Signature, body: Option<&Block>) {
    let code = body.to_token_stream().to_string().replace(' ', "");
    for name in sig.generics.type_params().map(|param| param.ident.clone()).collect::<Vec<_>>() {
        if types.is_value_param(&name)
            && !types.has_own_trait(&name)
            && code.contains(&format!("{name}::default("))
        {
            let p = private(generated(name.span()));
            sig.generics.make_where_clause().predicates.push(parse_quote!(#name: #p::Element));
            types.defaults.push(name);
        }
    }
}

/// Stages a signature in place. Returns the staged body, or a semicolon if there is no body.
///
/// `of_impl` lists the type parameters of the enclosing `impl` that a call must infer from its arguments, as
/// it does the function's own.
pub fn stage(outer: &Types, of_impl: &[Ident], sig: &mut Signature, body: Option<&Block>) -> TokenStream {
    let mut types = outer.with(&sig.generics);
    // A staged function is never `const`. With `#[kernel(host)]`, the host's version still is.
    sig.constness = None;
    mark_host_params(&mut types, sig);
    let uninferable = Uninferable::find(&types, sig, of_impl);
    bound_default_params(&mut types, sig, body);
    types.stage_generics(&mut sig.generics);
    body.into_iter().for_each(|body| types.bound_measured_params(body, &mut sig.generics));
    types.stage_output(&mut sig.output);

    let exclusive: Vec<_> = sig.inputs.iter().filter_map(expand::exclusive_parameter).collect();
    let block =
        body.map(|body| Expr::Block(syn::ExprBlock { attrs: Vec::new(), label: None, block: body.clone() }));
    let (block, uses) = block.map(|block| expand::body(block, &exclusive)).unzip();
    let mut stager = Stager::new(types, block.as_ref().map(WrittenNames::in_body).unwrap_or_default());
    let host_self = &stager.types.host_self;
    (stager.names_half, stager.function) =
        (names_half(quote!(#host_self #sig #block)), Some(sig.ident.clone()));
    let mut prologue = TokenStream::new();
    for input in &mut sig.inputs {
        match input {
            FnArg::Typed(input) => stager.typed_parameter(input, &uninferable, &mut prologue),
            FnArg::Receiver(receiver) => stager.declare_receiver(receiver),
        }
    }

    let Some(block) = block else { return quote!(;) };
    let unsupported = [sig.asyncness.map(|token| token.span), sig.unsafety.map(|token| token.span)];
    if let Some(span) = unsupported.into_iter().flatten().next() {
        let error = refuse(span, "a kernel function cannot be `async` or `unsafe`; remove this");
        return quote!({ #error });
    }
    // rustc treats a type that is a `compile_error!` as `()`, and would report every use of it, so drop the
    // body.
    if mentions(sig.to_token_stream(), &Ident::new("compile_error", Span::call_site())) {
        return quote!(
            {
                #![allow(unused_variables)]
                ::core::unreachable!()
            }
        );
    }
    let (p, body) =
        (private(Span::mixed_site()), stager.body(sig.ident.span(), &prologue, &block, &sig.output));
    quote_spanned!(generated(sig.ident.span())=> {
        #[allow(unused_imports)]
        use #p::methods::*;
        #uses
        #body
    })
}

/// What the context of a closure implies about its parameters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parameters {
    /// rustc knows their types when it reaches the body, as for a closure that is an argument.
    Known,
    /// rustc may infer their types only later, from a call.
    Inferred,
    /// The parameters are host values.
    OfHost,
}

impl Stager {
    /// Declares `self` as a local.
    fn declare_receiver(&mut self, receiver: &syn::Receiver) {
        let owned_and_mutable = receiver.reference.is_none() && receiver.mutability.is_some();
        let kind = if owned_and_mutable { LocalKind::Mutable } else { LocalKind::Plain };
        let name = Ident::new("self", receiver.self_token.span);
        self.scope.declare(&name, kind).is_exclusive =
            matches!(&*receiver.ty, Type::Reference(it) if it.mutability.is_some());
    }

    /// Stages a function's parameter in place, and declares its names. Appends to `prologue` the statements
    /// that convert the argument and bind those names.
    fn typed_parameter(
        &mut self,
        input: &mut syn::PatType,
        uninferable: &Uninferable,
        prologue: &mut TokenStream,
    ) {
        let (span, written) = (generated(input.pat.span()), (*input.ty).clone());
        let (p, argument) = (private(span), self.fresh("argument", span));
        let comptime = input.attrs.extract_if(.., |attr| is_comptime(attr)).count() > 0;
        let converted = if comptime && borrows(written.to_token_stream()) {
            // A borrowed value is never lifted, so it needs no conversion. `impl Trait` could not elide its
            // lifetime anyway.
            argument.to_token_stream()
        } else if comptime {
            *input.ty = parse_quote!(impl #p::Comptime<#written>);
            quote_spanned!(span=> <_ as #p::Comptime<#written>>::__host(#argument))
        } else if let Some((element, is_mutable)) = slice_element(&written) {
            let mut element = element.clone();
            self.types.as_written().visit_type_mut(&mut element);
            if is_mutable {
                *input.ty = parse_quote!(impl #p::AsMutSlice<Element = #element>);
                prologue.extend(quote_spanned!(span=> let #argument = #p::AsMutSlice::__lend(#argument);));
                quote_spanned!(span=> *#argument)
            } else {
                *input.ty = parse_quote!(impl #p::AsSlice<Element = #element>);
                quote_spanned!(span=> #p::AsSlice::__as_slice(&#argument))
            }
        } else if uninferable.are_inferred_from(&self.types, &written) {
            *input.ty = parse_quote!(#p::Argument<#written, impl #p::StandsFor<#written>>);
            quote_spanned!(span=> #p::staged(#argument))
        } else if let Type::Reference(syn::TypeReference { lifetime, mutability, elem, .. }) = &written
            && uninferable.are_inferred_from(&self.types, elem)
        {
            *input.ty = parse_quote!(&#lifetime #mutability #p::Argument<#elem, impl #p::StandsFor<#elem>>);
            let convert = if mutability.is_some() { quote!(staged_mut) } else { quote!(staged_ref) };
            quote_spanned!(span=> #p::#convert(#argument))
        } else {
            *input.ty = self.types.stage(&written);
            // Report a missing `derive(Element)` here. It would otherwise show only as an array without
            // methods.
            if let Some(element) =
                named_element(&input.ty).filter(|name| !self.types.is_param(name) && !is_primitive(name))
            {
                let p = private(element.span());
                prologue.extend(quote_spanned!(element.span()=> let _: #p::Staged<#element>;));
            }
            let depth = self.scope.depth();
            let (pat, rest) = match self.types.is_closure(&written) {
                true => self.closure_name(&input.pat, Default::default()),
                false => self.parameter(&input.pat, LocalKind::Plain),
            };
            self.describe(&input.pat, Some(&written), None);
            let is_number = bare_name(&written).is_some_and(|name| self.types.is_number(name));
            self.scope.since(depth).iter_mut().for_each(|local| local.is_plain_operand = is_number);
            *input.pat = Pat::Verbatim(pat);
            prologue.extend(rest);
            return;
        };
        let (pat, rest) =
            self.parameter(&input.pat, if comptime { LocalKind::Host } else { LocalKind::Plain });
        if !comptime {
            self.describe(&input.pat, Some(&written), None);
        }
        prologue.extend(quote_spanned!(span=> let #pat = #converted; #rest));
        *input.pat = parse_quote!(#argument);
    }

    fn parameter(&mut self, pat: &Pat, kind: LocalKind) -> (TokenStream, TokenStream) {
        self.bind(pat, Binder { kind, ..Binder::PLAIN })
    }

    /// Generates the statements of a function or a closure: the call of `enter` at `start`, then `prologue`,
    /// and then the staged `body`.
    fn body(&mut self, start: Span, prologue: &TokenStream, body: &Expr, output: &ReturnType) -> TokenStream {
        let mut scan = BodyScan::default();
        scan.visit_expr(body);
        if let Some(span) = scan.cfg {
            return refuse(
                span,
                "`#[cfg]` cannot stand inside a kernel; put it on the whole function, or write `if cfg!(..)`",
            );
        }
        let outer = (mem::take(&mut self.regions), mem::take(&mut self.diverged));
        let value = if scan.returns {
            let named = |ty: &Type| !mentions(ty.to_token_stream(), &Ident::new("impl", Span::call_site()));
            let result = match output {
                ReturnType::Type(_, ty) if named(ty) => ty.to_token_stream(),
                _ => quote!(_),
            };
            self.join(TargetKind::Function, None, start, &result, |stager| stager.expr(body))
        } else {
            self.as_statement(Some(body), |stager| stager.expr(body))
        };
        (self.regions, self.diverged) = outer;
        let p = private(start);
        let enter = quote_spanned!(start=> #p::enter());
        quote_spanned!(generated(start)=> let __frame = #enter; #prologue #value)
    }

    /// Stages a closure that no `let` names.
    pub(super) fn closure(&mut self, closure: &ExprClosure, parameters: Parameters) -> TokenStream {
        let loans = self.loans_to_argument(closure);
        let (before, staged) = self.closure_with(closure, parameters, loans);
        if before.is_empty() {
            staged
        } else {
            quote_spanned!(generated(closure.or1_token.span)=> { #before #staged })
        }
    }

    /// Stages a closure with the given loans. Returns the statements that must precede it, and the closure.
    pub(super) fn closure_with(
        &mut self,
        closure: &ExprClosure,
        parameters: Parameters,
        mut loans: Loans,
    ) -> (TokenStream, TokenStream) {
        let start = closure.or1_token.span;
        if closure.asyncness.is_some() {
            return (loans.before, refuse(closure.span(), "a kernel has no `async`"));
        }
        let depth = self.scope.depth();
        let outer = mem::replace(&mut self.scope.captured, depth);
        self.scope.watch();
        self.receive(&mut loans);
        let (mut params, mut prologue) = (Vec::new(), TokenStream::new());
        for input in &closure.inputs {
            let typed = matches!(input, Pat::Type(_));
            let kind = match parameters {
                Parameters::OfHost => LocalKind::Host,
                _ if typed => LocalKind::Plain,
                _ => LocalKind::Untyped,
            };
            let first = self.scope.depth();
            let (pat, rest) = self.bind(
                input,
                Binder { kind, typed: typed || parameters == Parameters::Known, ..Binder::PLAIN },
            );
            let is_inferred = !typed && parameters == Parameters::Inferred;
            self.scope.since(first).iter_mut().for_each(|local| local.is_plain_operand = is_inferred);
            self.describe(input, None, None);
            params.push(pat);
            prologue.extend(rest);
        }
        let (mut output, outer_literals) = (closure.output.clone(), self.wide_literals.len());
        if let ReturnType::Default = output {
            self.note_element_literals(&closure.body);
        }
        self.types.stage_output(&mut output);
        let mut body = self.outside_calls(|stager| {
            stager.allowing_host_calls(false, |stager| stager.body(start, &prologue, &closure.body, &output))
        });
        let Loans { before, start: first, end, .. } = loans;
        if !first.is_empty() {
            body = quote_spanned!(generated(start)=> #first let __result = { #body }; #end __result);
        }
        self.scope.truncate(depth);
        self.scope.captured = outer;
        self.wide_literals.truncate(outer_literals);

        let staged = quote_spanned!(generated(start)=> move |#(#params),*| #output { #body });
        // The closure holds copies, so a change to one would be lost. Rebinding them without `mut` makes
        // rustc reject it.
        let captured =
            self.scope.mentioned().uses.into_iter().filter(|local| local.kind == LocalKind::Mutable);
        let staged =
            match captured.map(|local| local.ident).filter(|ident| ident != "self").collect::<Vec<_>>()[..] {
                [] => staged,
                ref copies => quote_spanned!(generated(start)=> { #(let #copies = #copies;)* #staged }),
            };
        (before, staged)
    }
}
