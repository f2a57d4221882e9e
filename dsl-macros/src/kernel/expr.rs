//! Expressions that are not control flow.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    BinOp, Expr, ExprBinary, ExprCall, ExprCast, ExprPath, ExprStruct, Lit, Member, RangeLimits, Token, UnOp,
};

use super::flow::{Head, Jump};
use super::function::Parameters;
use super::pattern::{is_capitalised, is_variant};
use super::scope::{Kind, Link};
use super::types::{NO_OPTION, bare_name, is_primitive, refusal};
use super::{Stager, TargetKind, peeled, refuse, refuse_all};
use crate::paths::{generated, private};

/// A value of any type: a constant if it is an element, else as it is.
pub fn lifted(at: Span, value: &TokenStream) -> TokenStream {
    let p = private(generated(at));
    // With the `let`, a value of the wrong type is not reported as a wrong argument of `lift`.
    quote_spanned!(generated(at)=> match #value {
        __value => { let __lifted = (&&&#p::probe(&__value)).__lifter().lift(__value); __lifted }
    })
}

/// The literal, if this is one, with or without a minus sign.
fn literal(expr: &Expr) -> Option<&Lit> {
    match peeled(expr) {
        Expr::Lit(literal) => Some(&literal.lit),
        Expr::Unary(syn::ExprUnary { op: UnOp::Neg(_), expr, .. }) => literal(expr),
        _ => None,
    }
}

/// Methods whose result has whatever type the context wants, so that it cannot be probed.
fn is_typed_by_context(name: &syn::Ident) -> bool {
    name == "into"
}

/// Whether a path names one of these functions of a module of `std`, with or without the `std::`.
fn is_from_std(path: &syn::Path, module: &str, functions: &[&str]) -> bool {
    let names: Vec<_> = path.segments.iter().map(|segment| &segment.ident).collect();
    let [roots @ .., owner, function] = &names[..] else { return false };
    roots.iter().all(|&root| root == "std" || root == "core")
        && *owner == module
        && functions.iter().any(|name| *function == name)
}

impl Stager {
    pub(super) fn expr(&mut self, expr: &Expr) -> TokenStream {
        let may_be_host = match expr {
            Expr::Path(_) => matches!(self.local_kind(expr), None | Some(Kind::Host)),
            Expr::Call(call) => match peeled(&call.func) {
                Expr::Path(path) if path.path.segments[0].ident == "Default" => false,
                func => matches!(self.local_kind(func), None | Some(Kind::Host)),
            },
            Expr::MethodCall(call) => !is_typed_by_context(&call.method),
            Expr::Field(_) | Expr::Const(_) => true,
            _ => false,
        };
        let value = self.unlifted(expr);
        let at = if let Expr::MethodCall(call) = expr { call.method.span() } else { expr.span() };
        if may_be_host { lifted(at, &value) } else { value }
    }

    fn list(&mut self, exprs: &Punctuated<Expr, Token![,]>) -> Vec<TokenStream> {
        let argument = |expr: &Expr| match peeled(expr) {
            Expr::Closure(closure) => self.closure(closure, Parameters::Known),
            _ => self.expr(expr),
        };
        exprs.iter().map(argument).collect()
    }

    /// An expression, with a host value left as it is.
    pub(super) fn unlifted(&mut self, expr: &Expr) -> TokenStream {
        let span = generated(expr.span());
        let p = private(span);
        match expr {
            _ if let Some(Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_)) = literal(expr) => {
                quote_spanned!(span=> #p::lit(#expr))
            }
            Expr::Lit(_) | Expr::Const(_) => expr.to_token_stream(),
            Expr::Paren(inner) => self.expr(&inner.expr),
            Expr::Group(inner) => self.expr(&inner.expr),
            Expr::Path(path) => {
                // It may hold a `&mut`, which is lent on.
                if self.local_kind(expr) == Some(Kind::Plain) {
                    self.scope.may_change(expr);
                }
                self.value_path(path)
            }
            Expr::Field(_) => self.base(expr),
            Expr::Index(index) => self.index(index),
            Expr::Tuple(tuple) => {
                let elems = self.list(&tuple.elems);
                quote_spanned!(span=> (#(#elems,)*))
            }
            Expr::Array(array) => {
                let elems = self.list(&array.elems);
                quote_spanned!(span=> [#(#elems),*])
            }
            Expr::Repeat(syn::ExprRepeat { expr, len, .. }) => {
                let elem = self.expr(expr);
                quote_spanned!(span=> [#elem; #len])
            }
            Expr::Struct(literal) => self.struct_literal(literal),
            Expr::Range(syn::ExprRange { start: Some(start), end: Some(end), limits, .. }) => {
                let make =
                    if let RangeLimits::Closed(_) = limits { quote!(range_inclusive) } else { quote!(range) };
                let (start, end) = (self.expr(start), self.expr(end));
                quote_spanned!(span=> #p::#make(#start, #end))
            }
            Expr::Range(_) => refuse_all(
                expr,
                "a range in a kernel needs both ends; for an endless one, use `loop` and a counter",
            ),
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. })
                if self.scope.link(expr) == Link::Copied =>
            {
                self.expr(expr)
            }
            Expr::Unary(syn::ExprUnary { op, expr, .. }) => {
                let operand = self.expr(expr);
                quote_spanned!(span=> #op(#operand))
            }
            Expr::Binary(binary) => self.binary(binary),
            Expr::Cast(cast) => self.cast(cast),
            Expr::Assign(assign) => self.assign(&assign.left, None, &assign.right),
            Expr::Reference(reference) if reference.mutability.is_some() => {
                self.borrow_mut(expr.span(), &reference.expr)
            }
            Expr::Reference(reference) => {
                let place = self.receiver(&reference.expr);
                quote_spanned!(span=> &#place)
            }
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => {
                let (receiver, args, mut turbofish) =
                    (self.method_receiver(&call.receiver), self.list(&call.args), call.turbofish.clone());
                turbofish.iter_mut().for_each(|types| {
                    self.types.as_written().visit_angle_bracketed_generic_arguments_mut(types)
                });
                let (dot, method) = (&call.dot_token, &call.method);
                quote_spanned!(call.paren_token.span.join()=> #receiver #dot #method #turbofish(#(#args),*))
            }
            Expr::Closure(closure) => self.closure(closure, Parameters::Inferred),
            Expr::Macro(call) => self.macro_call(&call.mac),
            Expr::Block(block) => match &block.label {
                Some(label) => self.join(TargetKind::Block, Some(label), expr.span(), &quote!(_), |stager| {
                    stager.block(&block.block)
                }),
                None => self.block(&block.block),
            },
            Expr::If(branch) => self.if_else(branch),
            Expr::Match(arms) => self.match_arms(arms),
            Expr::Loop(it) => {
                self.looping(it.loop_token.span, &it.attrs, it.label.as_ref(), Head::Forever, &it.body)
            }
            Expr::While(it) => self.looping(
                it.while_token.span,
                &it.attrs,
                it.label.as_ref(),
                Head::While(&it.cond),
                &it.body,
            ),
            Expr::ForLoop(it) => self.looping(
                it.for_token.span,
                &it.attrs,
                it.label.as_ref(),
                Head::For(&it.pat, &it.expr),
                &it.body,
            ),
            Expr::Return(it) => self.jump(it.return_token.span, Jump::Return(it.expr.as_deref()), None),
            Expr::Break(it) => {
                self.jump(it.break_token.span, Jump::Break(it.expr.as_deref()), it.label.as_ref())
            }
            Expr::Continue(it) => self.jump(it.continue_token.span, Jump::Continue, it.label.as_ref()),
            Expr::Try(it) => refuse(
                it.question_token.span,
                "a kernel has no `?`, since it has no `Option` or `Result`; use `assert!`, or `if` and \
                 `return`",
            ),
            Expr::Let(it) => refuse(
                it.let_token.span,
                "in a kernel, only the condition of an `if` may hold a `let`; use `matches!`, or move it to \
                 an `if`",
            ),
            Expr::Unsafe(_) => refuse(
                expr.span(),
                "a kernel has no `unsafe`; the compiler removes the bounds checks that it can prove",
            ),
            _ => refuse(
                expr.span(),
                "a kernel cannot contain this kind of expression; a host value can be computed in \
                 `comptime!(..)`",
            ),
        }
    }

    /// A path to a constant or a host value.
    pub(super) fn host_path(&self, path: &ExprPath) -> TokenStream {
        let mut path = path.clone();
        self.types.as_written().visit_expr_path_mut(&mut path);
        let segments: Vec<_> = path.path.segments.iter().collect();
        match (&segments[..], &self.types.host_self) {
            ([only], _) if ["Some", "None", "Ok", "Err"].iter().any(|name| only.ident == name) => {
                refuse(only.ident.span(), NO_OPTION)
            }
            ([first, last], Some(host))
                if first.ident == "Self" && is_capitalised(&last.ident) && self.types.constants_on_host =>
            {
                quote!(<#host>::#last)
            }
            ([first, last], _) if self.types.is_value_param(&first.ident) && is_capitalised(&last.ident) => {
                let p = private(generated(first.span()));
                quote!(<#p::Staged<#first>>::#last)
            }
            _ => path.to_token_stream(),
        }
    }

    /// A path to anything. A number's functions, such as `f32::from_bits`, are those of its twin.
    fn value_path(&self, path: &ExprPath) -> TokenStream {
        let segments: Vec<_> = path.path.segments.iter().collect();
        let p = private(generated(path.span()));
        match (&path.qself, &segments[..]) {
            (None, [.., owner, function])
                if !is_capitalised(&function.ident) && self.types.is_number(&owner.ident) =>
            {
                let prefix = &segments[..segments.len() - 2];
                quote!(<#p::Exp<#(#prefix::)* #owner>>::#function)
            }
            (None, [owner, function])
                if !is_capitalised(&function.ident) && self.types.is_value_param(&owner.ident) =>
            {
                quote!(<#p::Staged<#owner>>::#function)
            }
            (None, [_, _, function]) if is_from_std(&path.path, "cmp", &["min", "max"]) => {
                let name = &function.ident;
                quote!(#p::Exp::#name)
            }
            (Some(qself), [.., function]) if !is_capitalised(&function.ident) => {
                let mut path = path.clone();
                path.qself = Some(syn::QSelf { ty: Box::new(self.types.stage(&qself.ty)), ..qself.clone() });
                if let Some(last) = qself.position.checked_sub(1) {
                    self.types.stage_arguments(&mut path.path.segments[last].arguments, false);
                }
                path.to_token_stream()
            }
            _ => self.host_path(path),
        }
    }

    fn call(&mut self, call: &ExprCall) -> TokenStream {
        if let Expr::Path(path) = peeled(&call.func)
            && path.path.segments.last().is_some_and(|last| is_capitalised(&last.ident))
            && !["Some", "Ok", "Err"].iter().any(|name| path.path.is_ident(name))
            && self.local_kind(&call.func).is_none()
        {
            let fields = call.args.iter().enumerate().map(|(position, expr)| {
                let member = Member::Unnamed(syn::Index { index: position as u32, span: expr.span() });
                quote!(#member: #expr)
            });
            return match is_variant(&path.path) {
                true => self.comptime(&call.to_token_stream()),
                false => self.struct_literal(&syn::parse_quote!(#path { #(#fields),* })),
            };
        }
        self.scope.may_change(&call.func);
        let func = match peeled(&call.func) {
            path @ Expr::Path(_) => self.unlifted(path),
            other => self.base(other).into_token_stream(),
        };
        let func = if let Expr::Field(_) = peeled(&call.func) { quote!((#func)) } else { func };
        let args = match (peeled(&call.func), call.args.first()) {
            // It calls its closure at capture, with indices of the host.
            (Expr::Path(path), Some(Expr::Closure(closure)))
                if call.args.len() == 1 && is_from_std(&path.path, "array", &["from_fn"]) =>
            {
                vec![self.closure(closure, Parameters::OfHost)]
            }
            _ => self.list(&call.args),
        };
        quote_spanned!(call.paren_token.span.join()=> #func(#(#args),*))
    }

    /// Fills in a blank twin, whose type comes from a literal of the struct itself that is never run.
    fn struct_literal(&mut self, literal: &ExprStruct) -> TokenStream {
        if is_variant(&literal.path) {
            return self.comptime(&literal.to_token_stream());
        }
        let span = generated(literal.span());
        let (p, path) = (private(span), &literal.path);
        let members: Vec<_> = literal.fields.iter().map(|field| &field.member).collect();
        let values: Vec<_> = literal.fields.iter().map(|field| self.expr(&field.expr)).collect();
        let names: Vec<_> =
            literal.fields.iter().map(|field| self.fresh("field", field.expr.span())).collect();
        if path.is_ident("Self") {
            let rest = literal.rest.as_ref().map(|rest| self.expr(rest)).map(|rest| quote!(..#rest));
            return quote_spanned!(span=> (#path { #(#members: #values,)* #rest }));
        }
        let hosts = names.iter().map(|name| quote_spanned!(name.span()=> #p::host(&#name)));
        let start = match literal.rest.as_ref().map(|rest| self.expr(rest)) {
            Some(rest) => quote_spanned! {span=>
                let __rest = #rest;
                let mut __twin = #p::twin_of(|| #path { #(#members: #hosts,)* ..#p::host(&__rest) });
                __twin.clone_from(&__rest);
            },
            None => {
                quote_spanned!(span=> #[allow(unused_mut)] let mut __twin = #p::twin_of(|| #path { #(#members: #hosts),* });)
            }
        };
        quote_spanned!(span=> { #(let #names = #values;)* #start #(__twin.#members = #names;)* __twin })
    }

    fn binary(&mut self, ExprBinary { left, op, right, .. }: &ExprBinary) -> TokenStream {
        let (at, span) = (op.span(), generated(op.span()));
        let p = private(span);
        if op.to_token_stream().to_string().ends_with('=')
            && !matches!(op, BinOp::Eq(_) | BinOp::Ne(_) | BinOp::Le(_) | BinOp::Ge(_))
        {
            return self.assign(left, Some(op), right);
        }
        let a = self.expr(left);
        match op {
            BinOp::And(_) => {
                return self.branch(
                    at,
                    &a,
                    |stager| stager.expr(right),
                    |_| quote_spanned!(span=> #p::lit(false)),
                );
            }
            BinOp::Or(_) => {
                return self.branch(
                    at,
                    &a,
                    |_| quote_spanned!(span=> #p::lit(true)),
                    |stager| stager.expr(right),
                );
            }
            _ => {}
        }
        let b = self.expr(right);
        match op {
            BinOp::Eq(_) => equality(at, &a, &b),
            BinOp::Ne(_) => {
                let equal = equality(at, &a, &b);
                quote_spanned!(span=> (!#equal))
            }
            BinOp::Lt(_) => quote_spanned!(span=> #p::lt(#a, #b)),
            BinOp::Le(_) => quote_spanned!(span=> #p::le(#a, #b)),
            BinOp::Gt(_) => quote_spanned!(span=> #p::gt(#a, #b)),
            BinOp::Ge(_) => quote_spanned!(span=> #p::ge(#a, #b)),
            // These can panic, and a call gives that the line of its own tokens.
            BinOp::Div(_) => quote_spanned!(at=> ::core::ops::Div::div(#a, #b)),
            BinOp::Rem(_) => quote_spanned!(at=> ::core::ops::Rem::rem(#a, #b)),
            _ => {
                let [a, b] = [(a, left), (b, right)]
                    .map(|(staged, expr)| quote_spanned!(generated(expr.span())=> (#staged)));
                quote!(#a #op #b)
            }
        }
    }

    fn cast(&mut self, cast: &ExprCast) -> TokenStream {
        let (span, value, mut ty) = (generated(cast.span()), &cast.expr, (*cast.ty).clone());
        self.types.as_written().visit_type_mut(&mut ty);
        if let Some(error) = refusal(&ty) {
            return error;
        }
        let (p, native) = (
            private(span),
            bare_name(&ty).is_some_and(|name| is_primitive(name) && !name.to_string().ends_with("f16")),
        );
        match literal(value) {
            // The cast decides the literal's own type, as in `0xFF00_0000 as u32`.
            Some(_) if native => quote_spanned!(span=> #p::lit(#value as #ty)),
            Some(Lit::Int(number)) if number.suffix().is_empty() => {
                quote_spanned!(span=> #p::int_literal::<#ty>(#value))
            }
            Some(Lit::Float(number)) if number.suffix().is_empty() => {
                quote_spanned!(span=> #p::float_literal::<#ty>(#[allow(overflowing_literals)] #value, #value))
            }
            _ => {
                let value = self.expr(value);
                quote_spanned!(span=> #p::cast::<#ty>(#value))
            }
        }
    }
}

/// `a == b`, on run-time values or on host values such as enums.
pub fn equality(at: Span, a: &TokenStream, b: &TokenStream) -> TokenStream {
    let p = private(generated(at));
    quote_spanned!(generated(at)=> (match (&(#a), &(#b)) { (__left, __right) => (&&#p::probe(__left)).__equality().equal(__left, __right) }))
}
