//! Stages an expression. This module dispatches on its kind, and generates operators, ranges and casts.
//!
//! Arithmetic operators are overloaded for staged types, so they stay. The rest becomes calls:
//!
//! ```text
//! a * 2 + b   =>   a * lit(2) + b
//! a < b       =>   lt(a, b)
//! a && b      =>   the code for `if a { b } else { false }`
//! x as f32    =>   cast::<f32>(x)
//! 0..n        =>   range(lit(0), n)
//! ```

use std::mem;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{BinOp, Expr, ExprBinary, Lit, RangeLimits, Stmt, Type, UnOp};

use super::flow::{Head, Jump};
use super::function::Parameters;
use super::numbers::right_operand;
use super::place::Operands;
use super::scope::LocalKind;
use super::{Stager, TargetKind};
use crate::kernel::parse::convention::is_owned_by_type;
use crate::kernel::parse::effects::Effects;
use crate::kernel::parse::place::Place;
use crate::kernel::parse::{assigns, literal, literal_under_cast, name, peeled, sugar};
use crate::kernel::refuse;
use crate::kernel::types::{bare_name, is_primitive, refusal};
use crate::paths::{generated, private};

/// Generates code that lifts `value` to a constant of the kernel if it is a host element, and otherwise
/// leaves it unchanged.
pub fn lifted(at: Span, value: &TokenStream) -> TokenStream {
    let p = private(generated(at));
    // The `let` keeps rustc from reporting a type mismatch as a wrong argument to `lift`.
    quote_spanned!(generated(at)=> match #value {
        __value => { let __lifted = (&&&#p::probe(&__value)).__lifter().lift(__value); __lifted }
    })
}

impl Stager {
    /// Stages an expression, and lifts its value if that may be a host element.
    pub(super) fn expr(&mut self, expr: &Expr) -> TokenStream {
        let may_be_host = match expr {
            Expr::Path(_) => matches!(self.local_kind(expr), None | Some(LocalKind::Host)),
            Expr::Call(call) => self.may_give_host_value(call),
            // The type of `x.into()` is inferred from its context, so it cannot be probed.
            Expr::MethodCall(call) => call.method != "into",
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), .. }) => self.is_on_host(&Place::of(expr)),
            Expr::Struct(literal) => is_owned_by_type(&literal.path),
            Expr::Field(_) | Expr::Const(_) => true,
            _ => false,
        };
        let value = self.unlifted(expr);
        let at = if let Expr::MethodCall(call) = expr { call.method.span() } else { expr.span() };
        if may_be_host { lifted(at, &value) } else { value }
    }

    /// Stages an expression, without lifting a host value.
    pub(super) fn unlifted(&mut self, expr: &Expr) -> TokenStream {
        match expr {
            Expr::Call(_) | Expr::MethodCall(_) => self.with_loans(expr.span(), |stager| stager.staged(expr)),
            Expr::ForLoop(_) => {
                self.outside_calls(|stager| stager.with_loans(expr.span(), |stager| stager.staged(expr)))
            }
            Expr::Paren(_) | Expr::Group(_) | Expr::Reference(_) | Expr::Path(_) | Expr::Closure(_) => {
                self.staged(expr)
            }
            _ => self.outside_calls(|stager| stager.staged(expr)),
        }
    }

    /// Generates the code for one kind of expression. [`Stager::unlifted`] has set up the loans around it.
    fn staged(&mut self, expr: &Expr) -> TokenStream {
        let span = generated(expr.span());
        let p = private(span);
        match expr {
            _ if let Some(Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_) | Lit::Char(_)) =
                literal(expr) =>
            {
                self.constant(expr)
            }
            Expr::Lit(syn::ExprLit { lit: Lit::ByteStr(_), .. }) => quote_spanned!(span=> #p::bytes(#expr)),
            // A `Verbatim` comes only from this macro, and holds code that needs no more staging.
            Expr::Lit(_) | Expr::Verbatim(_) => expr.to_token_stream(),
            Expr::Const(_) => self.types.host_code(&expr.to_token_stream()),
            Expr::Paren(inner) => self.expr(&inner.expr),
            Expr::Group(inner) => self.expr(&inner.expr),
            _ if let Some(closure) = self.closure_variable(expr, false) => closure,
            Expr::Path(path) => match (self.local_kind(expr), name(expr)) {
                (Some(kind), Some(name)) => {
                    // The variable may hold a `&mut`, which is being passed on.
                    if kind == LocalKind::Plain {
                        self.scope.may_change(name);
                    }
                    self.host_path(path)
                }
                _ => self.value_path(path),
            },
            Expr::Field(_) | Expr::Index(_) | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), .. }) => {
                self.read(&Place::of(expr))
            }
            Expr::Tuple(tuple) => {
                let elems = self.arguments(&tuple.elems);
                quote_spanned!(span=> (#(#elems,)*))
            }
            Expr::Array(array) => {
                let elems = self.arguments(&array.elems);
                quote_spanned!(span=> [#(#elems),*])
            }
            Expr::Repeat(syn::ExprRepeat { expr, len, .. }) => {
                let (elem, len) = (self.expr(expr), self.types.host_code(&len.to_token_stream()));
                quote_spanned!(span=> [#elem; #len])
            }
            Expr::Struct(literal) => self.struct_literal(literal),
            Expr::Range(syn::ExprRange { start, end, limits, .. }) => {
                let make = match (start, end, limits) {
                    (None, None, _) => return quote_spanned!(span=> #p::RangeFull),
                    (Some(_), None, _) => quote!(range_from),
                    (Some(_), Some(_), RangeLimits::HalfOpen(_)) => quote!(range),
                    (Some(_), Some(_), RangeLimits::Closed(_)) => quote!(range_inclusive),
                    (None, Some(_), RangeLimits::HalfOpen(_)) => quote!(range_to),
                    (None, Some(_), RangeLimits::Closed(_)) => quote!(range_to_inclusive),
                };
                let ends = [start, end].into_iter().flatten().map(|end| self.expr(end));
                quote_spanned!(span=> #p::#make(#(#ends),*))
            }
            Expr::Unary(syn::ExprUnary { op, expr, .. }) => {
                let operand = self.expr(expr);
                match self.may_be_borrowed_number(expr) {
                    // The `match` keeps rustc from expecting the operand to have the result's type.
                    true => quote_spanned!(span=> (match #operand { __operand => #op __operand })),
                    false => quote_spanned!(span=> #op(#operand)),
                }
            }
            Expr::Binary(binary) => self.binary(binary),
            Expr::Cast(cast) => self.cast(span, &cast.expr, &cast.ty),
            Expr::Assign(assign) => self.assign(&assign.left, &assign.right),
            Expr::Reference(borrow)
                if let Some(closure) = self.closure_variable(dereferenced(&borrow.expr), true) =>
            {
                quote_spanned!(span=> &#closure)
            }
            Expr::Reference(borrow) if let Expr::Closure(closure) = peeled(&borrow.expr) => {
                let closure = self.closure(closure, Parameters::Inferred);
                quote_spanned!(span=> &#closure)
            }
            // A staged slice stands for the reference, so it needs no `&`.
            Expr::Reference(borrow) if self.is_slice(&borrow.expr) => match borrow.mutability {
                Some(_) => {
                    let slice = self.exclusive(&Place::of(&borrow.expr));
                    quote_spanned!(span=> &mut #slice)
                }
                None => self.read(&Place::of(&borrow.expr)),
            },
            // Indexing returns a temporary copy, but the reference must live as long as the array.
            Expr::Reference(borrow)
                if borrow.mutability.is_none() && Place::of(&borrow.expr).is_indexed() =>
            {
                let element = self.read(&Place::of(&borrow.expr));
                quote_spanned!(span=> #p::kept(#element))
            }
            Expr::Reference(borrow) => {
                let (mutability, place) = (borrow.mutability, Place::of(&borrow.expr));
                let place =
                    if mutability.is_some() { self.borrowed(expr, &place) } else { self.shared(&place) };
                quote_spanned!(span=> &#mutability #place)
            }
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => self.method_call(call),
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
            Expr::While(it) if let Some(body) = sugar::while_let(it.while_token.span, &it.cond, &it.body) => {
                self.looping(it.while_token.span, &it.attrs, it.label.as_ref(), Head::Forever, &body)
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
            Expr::Try(it) => self.try_operator(it),
            Expr::Let(it) => refuse(
                it.let_token.span,
                "in a kernel, only the condition of an `if` or a `while` may hold a `let`; use `matches!`, or move it to \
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

    /// Stages a binary operator or a compound assignment.
    fn binary(&mut self, ExprBinary { left, op, right, .. }: &ExprBinary) -> TokenStream {
        let (at, span) = (op.span(), generated(op.span()));
        let p = private(span);
        if assigns(op) {
            return self.update(left, op, right);
        }
        let mut a = self.operand(left);
        // The staged `==` borrows its operands, but Rust copies a primitive first, which lets the right
        // operand change the left one's variable. The block makes that copy.
        if matches!(op, BinOp::Eq(_) | BinOp::Ne(_)) && self.may_change_number(right, left) {
            a = quote_spanned!(span=> { #a });
        }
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
        let mut b = self.operand(right);
        let compares = matches!(
            op,
            BinOp::Eq(_) | BinOp::Ne(_) | BinOp::Lt(_) | BinOp::Le(_) | BinOp::Gt(_) | BinOp::Ge(_)
        );
        let mut operands = Operands::default();
        if !compares && self.may_be_borrowed_number(right) {
            let [first, second] = [left, right].map(|operand| self.fresh("operand", operand.span()));
            let left = first.to_token_stream();
            let right = right_operand(right.span(), &left, &second);
            operands.0.extend([(first, mem::replace(&mut a, left)), (second, mem::replace(&mut b, right))]);
        }
        let result = match op {
            BinOp::Eq(_) => equality(at, &a, &b),
            BinOp::Ne(_) => {
                let equal = equality(at, &a, &b);
                quote_spanned!(span=> (!#equal))
            }
            BinOp::Lt(_) => quote_spanned!(span=> #p::lt(#a, #b)),
            BinOp::Le(_) => quote_spanned!(span=> #p::le(#a, #b)),
            BinOp::Gt(_) => quote_spanned!(span=> #p::gt(#a, #b)),
            BinOp::Ge(_) => quote_spanned!(span=> #p::ge(#a, #b)),
            // Division can panic. As a call with the operator's span, it reports the operator's line.
            BinOp::Div(_) => quote_spanned!(at=> ::core::ops::Div::div(#a, #b)),
            BinOp::Rem(_) => quote_spanned!(at=> ::core::ops::Rem::rem(#a, #b)),
            _ => {
                let [a, b] = [(a, left), (b, right)]
                    .map(|(staged, expr)| quote_spanned!(generated(expr.span())=> (#staged)));
                quote!(#a #op #b)
            }
        };
        if operands.0.is_empty() {
            result
        } else {
            let result = operands.around(span, &result);
            quote_spanned!(span=> (#result))
        }
    }

    /// Stages an operand. If it borrows an element, a `let` ends the borrow before the next operand, as
    /// `next(&mut a[i]) + a[j]` needs.
    fn operand(&mut self, operand: &Expr) -> TokenStream {
        let staged = self.expr(operand);
        match Effects::of([operand]).borrows_element {
            true => quote_spanned!(generated(operand.span())=> { let __operand = #staged; __operand }),
            false => staged,
        }
    }

    /// Returns whether evaluating `later` may change the variable that the place `variable` is rooted in.
    fn may_change_number(&self, later: &Expr, variable: &Expr) -> bool {
        let place = Place::of(variable);
        name(place.root).is_some_and(|root| {
            let is_number = self.scope.is(root, LocalKind::Mutable)
                || self.scope.is(root, LocalKind::Plain) && place.is_dereferenced();
            is_number && Effects::of([later]).may_change(root)
        })
    }

    /// Stages `value as written`.
    fn cast(&mut self, span: Span, value: &Expr, written: &Type) -> TokenStream {
        let (p, mut ty) = (private(span), written.clone());
        self.types.as_written().visit_type_mut(&mut ty);
        if let Some(error) = refusal(&ty) {
            return error;
        }
        let native =
            bare_name(&ty).is_some_and(|name| is_primitive(name) && !name.to_string().ends_with("f16"));
        // A cast determines the type of an unsuffixed literal, as in `0xFF00_0000 as u32`.
        match (literal_under_cast(value), peeled(value)) {
            (Some(_), _) if native => quote_spanned!(span=> #p::lit(#value as #ty)),
            _ if bare_name(&ty).is_some_and(|name| name == "char") => {
                let value = self.expr(value);
                quote_spanned!(span=> #p::Exp::<#ty>::from(#value))
            }
            (Some(Lit::Int(number)), _) if number.suffix().is_empty() => {
                quote_spanned!(span=> #p::int_literal::<#ty>(#value))
            }
            (Some(Lit::Float(number)), _) if number.suffix().is_empty() => {
                quote_spanned!(span=> #p::float_literal::<#ty>(#[allow(overflowing_literals)] #value, #value))
            }
            (None, Expr::Block(block))
                if let (Some(Stmt::Expr(last, None)), None) = (block.block.stmts.last(), &block.label)
                    && literal_under_cast(last).is_some() =>
            {
                let mut block = block.block.clone();
                block.stmts.pop();
                block.stmts.push(Stmt::Expr(syn::parse_quote_spanned!(span=> (#last) as #written), None));
                self.block(&block)
            }
            // The result of an operator or a cast is a staged number. Any other operand may be an enum or a
            // host value.
            (_, operand) if !matches!(operand, Expr::Binary(_) | Expr::Cast(_)) => {
                let value = self.expr(value);
                quote_spanned!(span=> match #value {
                    __value => match (&&&&&#p::probe(&__value)).__caster().operand(__value) {
                        #p::Operand::Staged(__value) => #p::cast::<#ty>(__value),
                        #p::Operand::Host(__value) => #p::int_literal::<#ty>(__value as i128),
                    }
                })
            }
            _ => {
                let value = self.expr(value);
                quote_spanned!(span=> #p::cast::<#ty>(#value))
            }
        }
    }
}

/// Returns `expr` without its leading `*`s.
fn dereferenced(expr: &Expr) -> &Expr {
    match peeled(expr) {
        Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => dereferenced(expr),
        other => other,
    }
}

/// Generates `a == b` for operands that may be staged values or host values.
pub fn equality(at: Span, a: &TokenStream, b: &TokenStream) -> TokenStream {
    let p = private(generated(at));
    let kind = quote_spanned!(generated(at)=> (&&&&#p::probe(__left)).__comparer());
    quote_spanned!(generated(at)=> (match (&(#a), &(#b)) { (__left, __right) => #kind.equal(__left, __right) }))
}
