//! Generates the tests, bindings and constructors of enum variants. The library's `staging::variants`
//! explains the calls.
//!
//! ```text
//! // The pattern `Shape::Circle(r)`
//! whole.is(Named(""), |s| matches!(s, Shape::Circle { .. }))
//! let r = whole.copy(Named("0"), |s| match s { Shape::Circle { 0: f, .. } => Some(f), _ => None });
//!
//! // The expression `Shape::Circle(x)`
//! AsStaged.build(Shape::Circle { 0: AsStaged.field(x, "0", &mut pending) }, pending)
//! ```

use std::mem;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Member, Path};

use super::Stager;
use super::binding::{Binder, misplaced_rest};
use super::conditions::Meanings;
use crate::kernel::parse::library::prelude_variant;
use crate::kernel::parse::pattern::{Field, Pattern};
use crate::paths::{field_name, generated, private};

/// Generates the selector that tells the library which variant is meant, and which of its fields.
fn selector(path: &Path, member: Option<&Member>) -> TokenStream {
    let (span, p) = (generated(path.span()), private(generated(path.span())));
    match prelude_variant(path) {
        Some(name) if name == "Some" || name == "Ok" => quote_spanned!(span=> #p::Success),
        Some(_) => quote_spanned!(span=> #p::Failure),
        None => {
            let name = member.map(field_name).unwrap_or_default();
            quote_spanned!(span=> #p::Named(#name))
        }
    }
}

impl Stager {
    /// Generates the two arguments that identify a field of a variant: a selector, and a closure that returns
    /// the field of a host value.
    fn field_arguments(&self, path: &Path, member: &Member) -> TokenStream {
        let (selector, path) = (selector(path, Some(member)), self.types.struct_path(path));
        quote_spanned! {generated(path.span())=>
            #selector,
            |__whole| match __whole {
                #path { #member: __field, .. } => ::core::option::Option::Some(__field),
                #[allow(unreachable_patterns)]
                _ => ::core::option::Option::None,
            }
        }
    }

    /// Generates the condition that the value at `place` is the variant `path`, and that its fields match.
    pub(super) fn variant_condition(
        &mut self,
        at: Span,
        path: &Path,
        fields: &[Field],
        place: &TokenStream,
        meanings: &Meanings,
    ) -> TokenStream {
        let (span, p, whole) = (generated(at), private(generated(at)), self.fresh("enum", at));
        let is_tested = |pattern: &Pattern| !matches!(pattern, Pattern::Wild | Pattern::Binding(_, None));
        let tests = fields.iter().filter(|(_, pattern)| is_tested(pattern)).map(|(member, pattern)| {
            let (way, part) = match member {
                Ok(member) => (self.field_arguments(path, member), self.fresh("part", at)),
                Err(dots) => return misplaced_rest(*dots),
            };
            let cond = self.condition(at, pattern, &part.to_token_stream(), meanings);
            quote_spanned!(span=> (match #whole.get(#way) {
                ::core::option::Option::Some(__field) => {
                    let #part = (&&&&&&#p::probe(__field)).__viewer().view(__field);
                    #cond
                }
                ::core::option::Option::None => #p::lit(false),
            }))
        });
        let tests: Vec<_> = tests.collect();
        let (selector, path) = (selector(path, None), self.types.struct_path(path));
        quote_spanned!(span=> ({
            let #whole = (&&&#p::probe(&#place)).__opener().inspect(&#place);
            #whole.is(#selector, |__whole| ::core::matches!(__whole, #path { .. })) #(& #tests)*
        }))
    }

    /// Generates the statements that bind the fields of the variant in the variable `whole`, which has been
    /// tested already.
    pub(super) fn bind_variant(
        &mut self,
        path: &Path,
        fields: &[Field],
        whole: &Ident,
        binder: Binder<'_>,
    ) -> TokenStream {
        let (span, p) = (generated(path.span()), private(generated(path.span())));
        let mut statements = quote_spanned!(span=> #[allow(unused_mut)] let mut #whole = (&&&#p::probe(&#whole)).__opener().open(#whole););
        for (member, pattern) in fields.iter().filter(|(_, pattern)| !pattern.names().is_empty()) {
            let way = member
                .as_ref()
                .map_or_else(|dots| misplaced_rest(*dots), |member| self.field_arguments(path, member));
            let method =
                if pattern.has_ref_mut() || self.may_lend(pattern) { quote!(take) } else { quote!(copy) };
            let (field, star) = (self.fresh("field", span), pattern.has_ref_mut().then(|| quote!(*)));
            statements.extend(quote_spanned! {span=>
                let #field = #whole.#method(#way);
                let #field = (&&&&#p::probe(&#field)).__taker().bound(#field);
            });
            let binder = Binder { may_be_copy: true, may_be_host: true, ..binder };
            statements.extend(self.bind_to(pattern, &quote_spanned!(span=> #star #field), binder));
        }
        statements
    }

    /// Runs `stage` with calls to host functions allowed or not.
    pub(super) fn allowing_host_calls<R>(&mut self, allowed: bool, stage: impl FnOnce(&mut Self) -> R) -> R {
        let outer = mem::replace(&mut self.may_call_host, allowed);
        let staged = stage(self);
        self.may_call_host = outer;
        staged
    }

    /// Stages the construction of a variant. It is built on the host, with zeros for the run-time fields, and
    /// those are filled in after lifting.
    pub(super) fn variant_literal(&mut self, path: &Path, fields: Vec<(Member, &Expr)>) -> TokenStream {
        let (span, p, pending) =
            (generated(path.span()), private(generated(path.span())), self.fresh("pending", path.span()));
        let fields = fields.into_iter().map(|(member, expr)| {
            let (name, value) =
                (field_name(&member), self.allowing_host_calls(true, |stager| stager.expr(expr)));
            quote_spanned!(generated(expr.span())=> #member: match #value {
                __value => (&&#p::probe(&__value)).__side().field(__value, #name, &mut #pending)
            })
        });
        let (fields, path): (Vec<_>, _) = (fields.collect(), self.types.struct_path(path));
        let variant = Ident::new("__variant", span);
        let build = quote_spanned!(path.span()=> .build(#variant, #pending));
        quote_spanned!(span=> ({
            #[allow(unused_mut)]
            let mut #pending = #p::Pending::default();
            #[allow(clippy::init_numbered_fields)]
            let __variant = #path { #(#fields),* };
            (&&#p::probe(&__variant)).__builder()#build
        }))
    }
}
