//! Generates the condition under which a value matches a pattern.
//!
//! ```text
//! (0, 1..=9, x)   =>   match &value { (a, b, c) => equal(a, lit(0)) & le(lit(1), b) & le(b, lit(9)) }
//! ```
//!
//! This module also generates the code that asks rustc which of a pattern's names are constants, and the host
//! form of the pattern, which rustc checks for exhaustiveness.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Pat, RangeLimits};

use super::binding::misplaced_rest;
use super::{Stager, side_of};
use crate::kernel::expand::require_variables;
use crate::kernel::parse::pattern::Pattern;
use crate::kernel::refuse;
use crate::paths::{generated, private};

/// The names in a pattern that may be constants. Each has a *meaning*: a generated variable that holds the
/// library's `Variable` or `Constant`, according to what rustc resolved the name to.
pub type Meanings = Vec<(Ident, TokenStream)>;

impl Stager {
    /// Generates the condition that the value at `place` matches `pattern`. The tests have no side effects,
    /// so they are joined with `&`, without short-circuiting.
    pub(super) fn condition(
        &mut self,
        at: Span,
        pattern: &Pattern,
        place: &TokenStream,
        meanings: &Meanings,
    ) -> TokenStream {
        let (span, p, mut tests) = (generated(at), private(generated(at)), Vec::new());
        self.tests(at, pattern, place, meanings, &mut tests);
        quote_spanned!(span=> (#p::lit(true) #(& #tests)*))
    }

    /// Appends to `tests` the conditions that must all hold for `place` to match `pattern`.
    fn tests(
        &mut self,
        at: Span,
        pattern: &Pattern,
        place: &TokenStream,
        meanings: &Meanings,
        tests: &mut Vec<TokenStream>,
    ) {
        let (span, p) = (generated(at), private(generated(at)));
        let matches = |pat: &dyn ToTokens| {
            quote_spanned!(span=> |__part| {
                #[allow(unused_variables, non_snake_case, non_upper_case_globals)]
                let __matches = ::core::matches!(__part, [#pat]);
                __matches
            })
        };
        match pattern {
            Pattern::Wild | Pattern::Rest | Pattern::Binding(_, None) => {}
            // The tests look through references, so `&` needs no code.
            Pattern::Binding(_, Some(inner)) | Pattern::Typed(inner, _) | Pattern::Reference(_, inner) => {
                self.tests(at, inner, place, meanings, tests)
            }

            Pattern::Literal(literal) => {
                let constant = self.expr(&Expr::Lit(literal.clone()));
                tests.push(
                    quote_spanned!(generated(literal.span())=> #p::AsStaged.equal(&#p::peeled(&#place), &#constant)),
                );
            }
            Pattern::Range(range) => {
                let below = if let RangeLimits::Closed(_) = range.limits { quote!(le) } else { quote!(lt) };
                let [start, end] =
                    [&range.start, &range.end].map(|bound| bound.as_ref().map(|bound| self.expr(bound)));
                tests.extend(start.map(|start| quote_spanned!(span=> #p::le(#start, #p::peeled(&#place)))));
                tests.extend(end.map(|end| quote_spanned!(span=> #p::#below(#p::peeled(&#place), #end))));
            }
            Pattern::Constant(path) => {
                let (kind, constant) = (side_of(at, place), self.constant_path(path));
                let matches = matches(&constant);
                tests.push(quote_spanned!(span=> #p::Tests::test(#kind, &#place, #constant, #matches)));
            }
            Pattern::Name(name) => {
                let (kind, matches) = (side_of(at, place), matches(name));
                let meaning = meanings.iter().find(|(other, _)| other == name).map(|(_, meaning)| meaning);
                tests.push(quote_spanned!(span=> #meaning.test(#kind, &#place, #matches)));
            }
            Pattern::Or(cases) => {
                let cases = cases.iter().map(|case| self.condition(at, case, place, meanings));
                tests.push(quote_spanned!(span=> (#(#cases)|*)));
            }
            Pattern::Struct(_, fields) => {
                for (member, part) in fields {
                    match member {
                        Ok(member) => self.tests(at, part, &quote!(#place.#member), meanings, tests),
                        Err(dots) => tests.push(misplaced_rest(*dots)),
                    }
                }
            }
            Pattern::Variant(path, fields) => {
                tests.push(self.variant_condition(at, path, fields, place, meanings))
            }
            // A real pattern destructures these, since only rustc knows how many parts a `..` stands for.
            Pattern::Tuple(parts) | Pattern::Array(parts) => {
                let (mut names, mut inner) = (Vec::new(), Vec::new());
                for part in parts {
                    if is_rest(part) {
                        names.push(quote!(..));
                        continue;
                    }
                    let name = self.fresh("part", at);
                    self.tests(at, part, &quote_spanned!(span=> (*#name)), meanings, &mut inner);
                    names.push(name.into_token_stream());
                }
                let (shape, mut whole) = (list(pattern, &names), quote_spanned!(span=> &#place));
                if let Pattern::Array(_) = pattern {
                    let (named, rest) = layout(parts);
                    let lister = quote_spanned!(span=> (&&&#p::probe(&#place)).__lister());
                    tests.push(quote_spanned!(span=> #lister.fits(&#place, #named, #rest)));
                    whole = quote_spanned!(span=> &#lister.list::<_, #named>(#whole, #rest));
                }
                tests.push(quote_spanned!(span=> (match #whole {
                    #shape => #p::lit(true) #(& #inner)*,
                    #[allow(unreachable_patterns)]
                    _ => #p::lit(false),
                })));
            }
            Pattern::Other(pat) => {
                tests.push(refuse(pat.span(), "a kernel cannot match this pattern at run time; use `if`"))
            }
        }
    }

    /// Asks rustc which of the names in `pattern` are constants. `written` is an expression of the host type
    /// that the pattern is for. Returns the meanings, and the statements that define them.
    pub(super) fn meanings(&mut self, pattern: &Pattern, written: &TokenStream) -> (Meanings, TokenStream) {
        let (mut meanings, mut definitions) = (Meanings::new(), require_variables(pattern));
        for node in pattern.nodes() {
            let Pattern::Name(name) = node else { continue };
            let (span, meaning) = (generated(name.span()), self.fresh("meaning", name.span()));
            let (p, pat) = (private(span), self.pattern_for_name(pattern, node));
            definitions.extend(quote_spanned! {span=>
                let #meaning = #p::Name::new();
                #[allow(irrefutable_let_patterns, non_snake_case, non_upper_case_globals)]
                if false && let (#pat,) = #p::behind_reference(#written) {
                    #meaning.is(__part, move || #name);
                }
                let #meaning = (&&&#meaning).__meaning();
            });
            meanings.push((name.clone(), meaning.into_token_stream()));
        }
        (meanings, definitions)
    }

    /// Generates a host pattern that binds `__part` at the position of the name `target`, and ignores
    /// everything else.
    fn pattern_for_name(&self, pattern: &Pattern, target: &Pattern) -> TokenStream {
        match pattern {
            _ if is_rest(pattern) => quote!(..),
            _ if !pattern.any(|node| std::ptr::eq(node, target)) => quote!(_),
            Pattern::Name(name) => quote_spanned!(generated(name.span())=> __part @ #name),
            Pattern::Binding(_, Some(inner)) | Pattern::Reference(_, inner) | Pattern::Typed(inner, _) => {
                self.pattern_for_name(inner, target)
            }
            Pattern::Tuple(parts) | Pattern::Array(parts) => list(
                pattern,
                &parts.iter().map(|part| self.pattern_for_name(part, target)).collect::<Vec<_>>(),
            ),
            Pattern::Struct(path, fields) | Pattern::Variant(path, fields) => {
                let path = self.types.struct_path(path);
                let fields = fields.iter().filter_map(|(member, part)| {
                    let (member, part) = (member.as_ref().ok()?, self.pattern_for_name(part, target));
                    Some(quote!(#member: #part))
                });
                quote!(#path { #(#fields,)* .. })
            }
            _ => unreachable!("alternatives that bind have been written out, and nothing else holds a name"),
        }
    }

    /// Returns the user's pattern in a form that matches the host type. Leading `&`s are dropped, as they are
    /// from the subject.
    pub(super) fn written_pattern(&self, pat: &Pat) -> Pat {
        struct Rewrite<'a>(&'a Stager);

        impl VisitMut for Rewrite<'_> {
            fn visit_pat_mut(&mut self, pat: &mut Pat) {
                match pat {
                    Pat::Path(path) => *pat = Pat::Verbatim(self.0.constant_path(path)),
                    Pat::Struct(syn::PatStruct { path, .. })
                    | Pat::TupleStruct(syn::PatTupleStruct { path, .. }) => {
                        *path = self.0.types.struct_path(path)
                    }
                    _ => {}
                }
                visit_mut::visit_pat_mut(self, pat);
            }

            fn visit_expr_mut(&mut self, bound: &mut Expr) {
                if let Expr::Path(path) = bound {
                    *bound = Expr::Verbatim(self.0.constant_path(path));
                }
            }
        }

        fn dereference(pat: &mut Pat) {
            match pat {
                Pat::Reference(inner) => {
                    *pat = (*inner.pat).clone();
                    dereference(pat);
                }
                Pat::Paren(inner) => dereference(&mut inner.pat),
                Pat::Or(or) => or.cases.iter_mut().for_each(dereference),
                _ => {}
            }
        }

        let mut pat = pat.clone();
        dereference(&mut pat);
        Rewrite(self).visit_pat_mut(&mut pat);
        pat
    }
}

/// Returns whether `part` is `..` or `name @ ..`.
pub fn is_rest(part: &Pattern) -> bool {
    match part {
        Pattern::Binding(_, Some(inner)) => is_rest(inner),
        other => matches!(other, Pattern::Rest),
    }
}

/// Returns how many elements a slice pattern names, and an `Option` expression for the position of its `..`.
pub fn layout(parts: &[Pattern]) -> (usize, TokenStream) {
    match parts.iter().position(is_rest) {
        Some(rest) => (parts.len() - 1, quote!(::core::option::Option::Some(#rest))),
        None => (parts.len(), quote!(::core::option::Option::None)),
    }
}

/// Generates a tuple or an array of `parts`, whichever `pattern` is.
fn list(pattern: &Pattern, parts: &[TokenStream]) -> TokenStream {
    if let Pattern::Tuple(_) = pattern { quote!((#(#parts,)*)) } else { quote!([#(#parts),*]) }
}
