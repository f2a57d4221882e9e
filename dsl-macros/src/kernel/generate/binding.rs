//! Generates the bindings of a pattern that is irrefutable, or that has been tested already.
//!
//! Staged tuples, arrays and references are still tuples, arrays and references, so their patterns are kept.
//! A struct pattern names the host type, and cannot match the staged type. It becomes one variable, whose
//! fields are read afterwards:
//!
//! ```text
//! let (Point { x, .. }, n) = pair;   =>   let (whole, n) = pair; let x = whole.x;
//! ```

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Member, Pat, Type};

use super::Stager;
use super::conditions::{is_rest, layout};
use super::loans::Closure;
use super::scope::{Alias, LocalKind};
use crate::kernel::parse::pattern::{Field, Pattern};
use crate::kernel::parse::peeled;
use crate::kernel::refuse;
use crate::kernel::types::slice_element;
use crate::paths::{generated, private};

/// The options for binding the names of one pattern.
#[derive(Clone, Copy)]
pub struct Binder<'a> {
    pub kind: LocalKind,
    /// Whether rustc knows the variables' types at this point, which it must if they are to be named in the
    /// CUDA C.
    pub typed: bool,
    /// Whether a variable may hold a copy where Rust would bind a reference.
    pub may_be_copy: bool,
    /// Whether a variable may be a field of a host enum, which must then be lifted.
    pub may_be_host: bool,
    /// The names that may be constants, each with an expression for its `Variable` or `Constant`.
    pub meanings: &'a [(Ident, TokenStream)],
}

impl Binder<'_> {
    pub const PLAIN: Binder<'static> =
        Binder { kind: LocalKind::Plain, typed: true, may_be_copy: false, may_be_host: false, meanings: &[] };
}

/// Generates an expression that is the tag `Lends` if `holder` is a `&mut`, and otherwise `Copies`.
pub fn lender(at: Span, holder: &TokenStream) -> TokenStream {
    let p = private(generated(at));
    quote_spanned!(generated(at)=> (&&&#p::probe(&#holder)).__binder())
}

/// Generates an expression that evaluates `lent` if the [`lender`] is `Lends`, and otherwise `copied`.
pub fn lent_or_copied(
    at: Span,
    lender: &TokenStream,
    lent: &TokenStream,
    copied: &TokenStream,
) -> TokenStream {
    quote_spanned!(generated(at)=> match #lender {
        __lender if __lender.lends() => { __lender.if_lent(); __lender.lent(#lent) }
        __lender => __lender.copied(#copied),
    })
}

impl Stager {
    /// Declares the variables that `pat` binds. Returns the staged pattern, and the statements that must
    /// follow it.
    pub(super) fn bind(&mut self, pat: &Pat, binder: Binder<'_>) -> (TokenStream, TokenStream) {
        let (pattern, mut rest) = (Pattern::irrefutable(pat), TokenStream::new());
        if binder.kind == LocalKind::Host {
            self.declare_on_host(&pattern);
            return (pat.to_token_stream(), rest);
        }
        (self.staged_pattern(&pattern, binder, &mut rest), rest)
    }

    /// Binds the name of a closure, as [`Stager::bind`] does. A staged closure never changes, so a `mut` on
    /// its name is dropped.
    pub(super) fn closure_name(&mut self, pat: &Pat, closure: Closure) -> (TokenStream, TokenStream) {
        let Pat::Ident(syn::PatIdent { ident, by_ref: None, subpat: None, .. }) = pat else {
            return self.bind(pat, Binder::PLAIN);
        };
        self.scope.declare(ident, LocalKind::Plain).closure = Some(closure);
        (ident.to_token_stream(), TokenStream::new())
    }

    /// Notes whether the variable that `pat` has just bound is a `&mut`, a slice or a range, as far as its
    /// type annotation or its initialiser shows.
    pub(super) fn describe(&mut self, pat: &Pat, ty: Option<&Type>, value: Option<&Expr>) {
        let name = match pat {
            Pat::Type(typed) => return self.describe(&typed.pat, Some(&typed.ty), value),
            Pat::Ident(name) => &name.ident,
            _ => return,
        };
        let value = value.map(peeled);
        let is_slice = ty.and_then(slice_element).is_some()
            || matches!(value, Some(Expr::Reference(borrow)) if self.is_slice(&borrow.expr));
        let is_exclusive = matches!(ty, Some(Type::Reference(it)) if it.mutability.is_some())
            || matches!(value, Some(Expr::Reference(it)) if it.mutability.is_some());
        let is_range = matches!(value, Some(Expr::Range(_)))
            || matches!(ty, Some(Type::Path(path)) if path.path.segments.last().is_some_and(|last| {
                ["Range", "RangeInclusive", "RangeFrom"].iter().any(|range| last.ident == range)
            }));
        let Some(position) = self.scope.position(name) else { return };
        let local = &mut self.scope.since(position)[0];
        local.is_exclusive =
            is_exclusive && !is_slice && local.closure.is_none() && local.kind != LocalKind::Mutable;
        (local.is_range, local.may_be_copy) = (is_range, local.may_be_copy || is_slice);
    }

    pub(super) fn declare_on_host(&mut self, pattern: &Pattern) {
        pattern.names().into_iter().for_each(|name| _ = self.scope.declare(name, LocalKind::Host));
    }

    /// Generates the statements that bind `pattern` to `place`. The place is moved only if the pattern moves
    /// it.
    pub(super) fn bind_to(
        &mut self,
        pattern: &Pattern,
        place: &TokenStream,
        binder: Binder<'_>,
    ) -> TokenStream {
        let mut rest = TokenStream::new();
        let pat = self.staged_pattern(pattern, binder, &mut rest);
        quote_spanned!(generated(place.span())=> #[allow(unused_mut, irrefutable_let_patterns)] let #pat = #place; #rest)
    }

    /// Returns whether the function may write through a name that `pattern` binds, if that name is a
    /// reference.
    pub(super) fn may_lend(&self, pattern: &Pattern) -> bool {
        pattern.any(|node| match node {
            Pattern::Name(name) => self.written_names.contains(name),
            Pattern::Binding(name, _) => {
                name.mutability.is_none() && self.written_names.contains(&name.ident)
            }
            _ => false,
        })
    }

    /// Declares the variables of `pattern`, and returns its staged form. Appends to `rest` the statements
    /// that finish the binding.
    fn staged_pattern(
        &mut self,
        pattern: &Pattern,
        binder: Binder<'_>,
        rest: &mut TokenStream,
    ) -> TokenStream {
        let mut all = |stager: &mut Self, parts: &[Pattern]| -> Vec<_> {
            parts.iter().map(|part| stager.staged_pattern(part, binder, rest)).collect()
        };
        match pattern {
            Pattern::Wild | Pattern::Constant(_) | Pattern::Literal(_) | Pattern::Range(_) => quote!(_),
            Pattern::Or(_) | Pattern::Variant(..) if pattern.names().is_empty() => quote!(_),
            Pattern::Rest => quote!(..),
            Pattern::Other(pat) => pat.to_token_stream(),
            Pattern::Or(cases) => {
                let cases = all(self, cases);
                quote!((#(#cases)|*))
            }
            Pattern::Tuple(parts) => {
                let parts = all(self, parts);
                quote!((#(#parts,)*))
            }
            // In a `match`, the subject may be a slice, whose elements must be copied into an array first.
            Pattern::Array(parts)
                if binder.may_be_copy && !pattern.has_ref_mut() && !pattern.names().is_empty() =>
            {
                let (span, (named, position)) = (generated(pattern.names()[0].span()), layout(parts));
                let [list, lister, whole] = ["list", "lister", "whole"].map(|stem| self.fresh(stem, span));
                let (p, mut after) = (private(span), TokenStream::new());
                let staged: Vec<_> =
                    parts.iter().map(|part| self.staged_pattern(part, binder, &mut after)).collect();
                rest.extend(quote_spanned! {span=>
                    let #lister = (&&&#p::probe(&#list)).__lister();
                    let #whole = #lister.whole(&#list);
                    #[allow(unused_mut, irrefutable_let_patterns)]
                    let [#(#staged),*] = #lister.list::<_, #named>(#list, #position);
                });
                if let Some(at) = parts.iter().position(is_rest)
                    && let Pattern::Binding(syn::PatIdent { ident, mutability, .. }, _) = &parts[at]
                {
                    rest.extend(quote_spanned!(span=> let #mutability #ident = #lister.rest(#ident, #whole, #named, #at);));
                }
                rest.extend(after);
                list.into_token_stream()
            }
            Pattern::Array(_) if binder.may_be_copy && pattern.names().is_empty() => quote!(_),
            Pattern::Array(parts) => {
                let parts = all(self, parts);
                quote!([#(#parts),*])
            }
            Pattern::Reference(mutability, inner) => {
                let inner = self.staged_pattern(inner, binder, rest);
                quote!(& #mutability (#inner))
            }
            Pattern::Typed(inner, ty) => {
                let (ty, inner) = (self.types.stage(ty), self.staged_pattern(inner, binder, rest));
                quote!(#inner: #ty)
            }
            Pattern::Binding(name, inner) => {
                let mutable = name.mutability.is_some() && name.by_ref.is_none();
                let local =
                    self.scope.declare(&name.ident, if mutable { LocalKind::Mutable } else { binder.kind });
                local.may_be_copy = binder.may_be_copy && name.by_ref.is_none();
                if binder.may_be_host && name.by_ref.is_none() {
                    let (ident, mutability) = (&name.ident, name.mutability);
                    let constant = as_constant(ident);
                    rest.extend(
                        quote_spanned!(generated(ident.span())=> let #mutability #ident = #constant;),
                    );
                }
                rest.extend(binder.typed.then(|| named(&name.ident, &name.ident)));
                let inner = inner.as_ref().map(|inner| self.staged_pattern(inner, binder, rest)).into_iter();
                quote!(#name #(@ #inner)*)
            }
            Pattern::Name(name) => {
                let (span, variable) = (generated(name.span()), self.fresh("bound", name.span()));
                let meaning = match binder.meanings.iter().find(|(other, _)| other == name) {
                    Some((_, meaning)) => meaning.clone(),
                    None => {
                        let p = private(span);
                        quote_spanned!(span=> #p::Variable)
                    }
                };
                let named = binder.typed.then(|| named(&variable, name));
                let part =
                    if binder.may_be_host { as_constant(&variable) } else { variable.to_token_stream() };
                rest.extend(quote_spanned!(span=> let #variable = #meaning.value(#part); #named));
                let local = self.scope.declare(name, binder.kind);
                (local.may_be_copy, local.alias) =
                    (binder.may_be_copy, Some(Alias { variable: variable.clone(), meaning }));
                variable.into_token_stream()
            }
            Pattern::Variant(path, fields) => {
                let whole = self.fresh("whole", path.span());
                rest.extend(self.bind_variant(path, fields, &whole, binder));
                let by_reference = pattern.has_ref_mut().then(|| quote!(ref mut));
                quote!(#by_reference #whole)
            }
            Pattern::Struct(path, fields) => {
                let (span, whole) = (generated(path.span()), self.fresh("whole", path.span()));
                let (pat, place) = match pattern.has_ref_mut() {
                    true => (quote_spanned!(span=> ref mut #whole), quote_spanned!(span=> (*#whole))),
                    false => (whole.to_token_stream(), whole.to_token_stream()),
                };
                rest.extend(self.bind_fields(fields, &place, binder));
                pat
            }
        }
    }

    /// Generates the statements that bind the fields of the struct `whole`, which may be behind a reference.
    pub(super) fn bind_fields(
        &mut self,
        fields: &[Field],
        whole: &TokenStream,
        binder: Binder<'_>,
    ) -> TokenStream {
        // All fields are read before any is bound, since a binding may shadow the struct's name.
        let (mut reads, mut bindings) = (TokenStream::new(), TokenStream::new());
        let lends = self.fresh("lender", whole.span()).into_token_stream();
        if fields.iter().any(|(_, pattern)| self.may_lend(pattern)) {
            let lender = lender(whole.span(), whole);
            reads.extend(quote_spanned!(generated(whole.span())=> let #lends = #lender;));
        }
        for (member, pattern) in fields {
            let span = generated(member.as_ref().map_or_else(|dots| *dots, Member::span));
            let (field, copy) =
                (self.fresh("field", span), member.as_ref().map(|member| quote!(#whole.#member)));
            let (value, place) = match copy {
                Err(dots) => (misplaced_rest(*dots), field.to_token_stream()),
                Ok(_)
                    if pattern.names().is_empty()
                        && !pattern.any(|node| matches!(node, Pattern::Other(_))) =>
                {
                    continue;
                }
                Ok(copy) if pattern.has_ref_mut() => {
                    (quote_spanned!(span=> &mut #copy), quote_spanned!(span=> *#field))
                }
                Ok(copy) if self.may_lend(pattern) => (
                    lent_or_copied(span, &lends, &quote_spanned!(span=> &mut #copy), &copy),
                    field.to_token_stream(),
                ),
                Ok(copy) => (copy, field.to_token_stream()),
            };
            reads.extend(quote_spanned!(span=> let #field = #value;));
            bindings.extend(self.bind_to(pattern, &place, Binder { may_be_copy: true, ..binder }));
        }
        quote!(#reads #bindings)
    }
}

/// Generates an expression that lifts `variable` if it is a host element, and otherwise leaves it unchanged.
fn as_constant(variable: &Ident) -> TokenStream {
    let (span, p) = (generated(variable.span()), private(generated(variable.span())));
    quote_spanned!(span=> (&&&&#p::probe(&#variable)).__constant().lift(#variable))
}

/// Generates the error for a field that follows a `..` in a tuple struct's pattern.
pub fn misplaced_rest(dots: Span) -> TokenStream {
    refuse(dots, "here `..` may only end a pattern; write `_` for each part that it stands for")
}

/// Generates the statement that gives the value of `variable` the user's `name` in the CUDA C.
fn named(variable: &Ident, name: &Ident) -> TokenStream {
    let (kind, text) = (super::side_of(name.span(), &variable.to_token_stream()), name.to_string());
    quote_spanned!(generated(name.span())=> #kind.name(&#variable, #text);)
}
