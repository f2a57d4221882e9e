//! Patterns: bindings, and `match` as a chain of conditions.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{Arm, Expr, ExprMatch, Index, Lit, Member, Pat, PatIdent, Path, RangeLimits};

use super::flow::here;
use super::scope::{Kind, Link};
use super::{Stager, last_span, macros, peeled, refuse, sugar};
use crate::paths::{generated, private};

pub fn is_capitalised(ident: &Ident) -> bool {
    ident.to_string().starts_with(char::is_uppercase)
}

/// Whether a name is in `CamelCase`, as a type or variant is and a constant is not.
fn is_camel(ident: &Ident) -> bool {
    is_capitalised(ident) && ident.to_string().contains(char::is_lowercase)
}

/// Whether a path looks like `Enum::Variant`.
pub fn is_variant(path: &Path) -> bool {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    match (names.next(), names.next()) {
        (Some(last), Some(owner)) => {
            is_camel(owner) && (is_camel(last) || last.to_string().len() == 1 && is_capitalised(last))
        }
        _ => false,
    }
}

/// Finds what a pattern binds, and whether only a host value can match it.
#[derive(Default)]
struct Survey<'a> {
    refutable: bool,
    bindings: Vec<&'a PatIdent>,
    of_host: bool,
}

impl<'a> Visit<'a> for Survey<'a> {
    fn visit_pat(&mut self, pat: &'a Pat) {
        match pat {
            // In a `let` every name binds, whatever its case.
            Pat::Ident(name) if self.refutable && is_capitalised(&name.ident) => {
                self.of_host |= is_camel(&name.ident)
            }
            Pat::Ident(name) => self.bindings.push(name),
            Pat::Lit(literal) => self.of_host |= matches!(literal.lit, Lit::Str(_) | Lit::Char(_)),
            Pat::Path(syn::PatPath { path, .. }) | Pat::Struct(syn::PatStruct { path, .. }) => {
                self.of_host |= is_variant(path)
            }
            Pat::TupleStruct(pat) => {
                self.of_host |=
                    is_variant(&pat.path) || ["Some", "Ok", "Err"].iter().any(|name| pat.path.is_ident(name));
            }
            _ => {}
        }
        visit::visit_pat(self, pat);
    }
}

fn survey(pat: &Pat, refutable: bool) -> Survey<'_> {
    let mut survey = Survey { refutable, ..Survey::default() };
    survey.visit_pat(pat);
    survey
}

/// What a pattern binds, if it may fail to match.
pub fn bindings(pat: &Pat) -> Vec<&PatIdent> {
    let mut names = survey(pat, true).bindings;
    // Each alternative binds the same names.
    let mut seen = std::collections::BTreeSet::new();
    names.retain(|name| seen.insert(&name.ident));
    names
}

pub fn has_mut(pat: &Pat) -> bool {
    survey(pat, false).bindings.iter().any(|name| name.mutability.is_some())
}

/// The parts of a struct or tuple pattern. Those after a `..` cannot be numbered without knowing the type.
fn members(pat: &Pat) -> Result<Vec<(Member, &Pat)>, TokenStream> {
    let elems = match pat {
        Pat::Struct(pat) => {
            return Ok(pat.fields.iter().map(|field| (field.member.clone(), &*field.pat)).collect());
        }
        Pat::TupleStruct(syn::PatTupleStruct { elems, .. }) | Pat::Tuple(syn::PatTuple { elems, .. }) => {
            elems
        }
        _ => return Ok(Vec::new()),
    };
    let named: Vec<_> = elems.iter().take_while(|elem| !matches!(elem, Pat::Rest(_))).collect();
    if elems.len() > named.len() + 1 {
        let rest = elems[named.len()].span();
        return Err(refuse(
            rest,
            "here `..` may only end a pattern; write `_` for each part that it stands for",
        ));
    }
    Ok(named
        .into_iter()
        .enumerate()
        .map(|(n, elem)| (Member::Unnamed(Index { index: n as u32, span: elem.span() }), elem))
        .collect())
}

/// Replaces each struct pattern with a name, and reads its fields afterwards. That needs no name for the
/// twin.
struct Flatten<'a> {
    stager: &'a mut Stager,
    rest: TokenStream,
}

impl VisitMut for Flatten<'_> {
    fn visit_pat_mut(&mut self, pat: &mut Pat) {
        match pat {
            Pat::Struct(_) | Pat::TupleStruct(_) => {
                let (span, whole) = (generated(pat.span()), self.stager.fresh("whole", pat.span()));
                survey(pat, false).bindings.into_iter().for_each(|name| self.stager.note_copy(name));
                match members(pat) {
                    Ok(members) => {
                        for (member, inner) in members {
                            let (mut inner, outer) = (inner.clone(), std::mem::take(&mut self.rest));
                            self.visit_pat_mut(&mut inner);
                            let nested = &self.rest;
                            self.rest = quote_spanned!(span=> #outer let #inner = #whole.#member; #nested);
                        }
                    }
                    Err(error) => self.rest.extend(quote!(#error;)),
                }
                *pat = Pat::Verbatim(whole.into_token_stream());
            }
            Pat::Type(typed) => {
                *typed.ty = self.stager.types.stage(&typed.ty);
                self.visit_pat_mut(&mut typed.pat);
            }
            _ => visit_mut::visit_pat_mut(self, pat),
        }
    }
}

/// What a run-time value must pass to match a pattern, and what is then bound.
#[derive(Default)]
struct Tests {
    conditions: Vec<TokenStream>,
    bindings: Vec<(PatIdent, TokenStream)>,
}

impl Tests {
    fn all(&self, span: Span) -> TokenStream {
        let (p, conditions) = (private(span), &self.conditions);
        quote_spanned!(span=> (#p::lit(true) #(& #conditions)*))
    }
}

impl Stager {
    /// Declares what a pattern that cannot fail binds. It gives the staged pattern, and statements to follow
    /// it.
    pub(super) fn bind(&mut self, pat: &Pat, kind: Kind, named: bool) -> (TokenStream, TokenStream) {
        let (depth, mut errors) = (self.scope.depth(), TokenStream::new());
        for name in survey(pat, false).bindings {
            // What is matched may be a copy, which would take the change in the place of the original.
            if let (Some(by_ref), Some(_)) = (name.by_ref, name.mutability) {
                let error = refuse(by_ref.span, "a kernel has no `ref mut`; write `let name = &mut place;`");
                errors.extend(quote!(#error;));
            }
            let mutable = name.mutability.is_some() && name.by_ref.is_none() && kind != Kind::Host;
            self.scope.declare(&name.ident, if mutable { Kind::Mutable } else { kind });
        }
        if kind == Kind::Host {
            return (pat.to_token_stream(), TokenStream::new());
        }
        let (mut pat, mut flatten) = (pat.clone(), Flatten { stager: self, rest: errors });
        flatten.visit_pat_mut(&mut pat);
        let mut rest = flatten.rest;
        for ident in self.scope.since(depth).iter().map(|local| &local.ident).filter(|_| named) {
            let (span, name) = (generated(ident.span()), ident.to_string());
            let p = private(span);
            rest.extend(quote_spanned!(span=> (&&#p::probe(&#ident)).__namer().name(&#ident, #name);));
        }
        (pat.into_token_stream(), rest)
    }

    fn note_copy(&mut self, name: &PatIdent) {
        if name.by_ref.is_none() {
            self.scope.set_link(&name.ident, Link::Copied);
        }
    }

    fn tests(&mut self, pat: &Pat, value: &TokenStream, tests: &mut Tests) {
        let span = generated(pat.span());
        let p = private(span);
        let mut equals = |stager: &mut Self, constant: Expr| {
            let constant = stager.expr(&constant);
            tests.conditions.push(quote_spanned!(span=> #p::AsStaged.equal(&#value, &#constant)));
        };
        match pat {
            Pat::Wild(_) => {}
            Pat::Lit(literal) => equals(self, Expr::Lit(literal.clone())),
            Pat::Path(path) => equals(self, Expr::Path(path.clone())),
            Pat::Ident(PatIdent { ident, .. }) if is_capitalised(ident) => {
                equals(self, syn::parse_quote!(#ident))
            }
            Pat::Ident(name) => {
                tests.bindings.push((PatIdent { subpat: None, ..name.clone() }, value.clone()));
                name.subpat.iter().for_each(|(_, inner)| self.tests(inner, value, tests));
            }
            Pat::Range(range) => {
                let below = if let RangeLimits::Closed(_) = range.limits { quote!(le) } else { quote!(lt) };
                let [start, end] =
                    [&range.start, &range.end].map(|bound| bound.as_ref().map(|bound| self.expr(bound)));
                tests.conditions.extend(start.map(|start| quote_spanned!(span=> #p::le(#start, #value))));
                tests.conditions.extend(end.map(|end| quote_spanned!(span=> #p::#below(#value, #end))));
            }
            Pat::Or(or) => {
                let cases = or.cases.iter().map(|case| {
                    let mut inner = Tests::default();
                    self.tests(case, value, &mut inner);
                    match inner.bindings.first() {
                        Some((name, _)) => refuse(
                            name.span(),
                            "in a kernel, alternatives inside a pattern cannot bind; repeat the whole \
                             pattern, or write `name @ (a | b)`",
                        ),
                        None => inner.all(span),
                    }
                });
                tests.conditions.push(quote_spanned!(span=> (#(#cases)|*)));
            }
            Pat::Paren(inner) => self.tests(&inner.pat, value, tests),
            Pat::Reference(inner) => self.tests(&inner.pat, &quote_spanned!(span=> (*#value)), tests),
            Pat::Slice(syn::PatSlice { elems, .. }) => {
                let rest = elems.iter().position(|elem| matches!(elem, Pat::Rest(_))).unwrap_or(elems.len());
                for (position, inner) in elems.iter().enumerate().filter(|&(position, _)| position != rest) {
                    let from_end = elems.len() - position;
                    let index =
                        if position < rest { quote!(#position) } else { quote!(#value.len() - #from_end) };
                    self.tests(inner, &quote_spanned!(span=> #value[#index]), tests);
                }
            }
            Pat::Rest(_) => tests.conditions.push(refuse(
                pat.span(),
                "in a kernel, only `let` can name the rest of an array; write `..` alone",
            )),
            Pat::Struct(_) | Pat::TupleStruct(_) | Pat::Tuple(_) => match members(pat) {
                Ok(members) => {
                    for (member, inner) in members {
                        self.tests(inner, &quote!(#value.#member), tests);
                    }
                }
                Err(error) => tests.conditions.push(error),
            },
            _ => tests
                .conditions
                .push(refuse(pat.span(), "a kernel cannot match this pattern at run time; use `if`")),
        }
    }

    pub(super) fn match_arms(
        &mut self,
        ExprMatch { match_token, expr, arms, .. }: &ExprMatch,
    ) -> TokenStream {
        let asked = matches!(peeled(expr), Expr::Macro(call) if macros::is_comptime(&call.mac));
        if asked || arms.iter().any(|arm| survey(&arm.pat, true).of_host) {
            return self.host_match(match_token.span, expr, arms);
        }
        let span = generated(match_token.span);
        let (p, subject) = (private(span), self.fresh("subject", span));
        let value = match peeled(expr) {
            Expr::Reference(borrow) => self.expr(&borrow.expr),
            local if self.scope.link(local) == Link::Reference => {
                self.expr(&syn::parse_quote_spanned!(span=> *#local))
            }
            _ => self.expr(expr),
        };
        let shapes = arms.iter().map(|Arm { pat, guard, body, .. }| {
            let guard = guard.as_ref().map(|_| quote_spanned!(span=> if false));
            // rustc suggests a missing arm where the last one ends.
            quote_spanned!(last_span(body)=> #pat #guard => (),)
        });
        let chain = self.chain(&subject, &sugar::arm_for_each_case(arms));
        let hosted = quote_spanned!(generated(expr.span())=> #p::host(&#subject));
        quote_spanned!(span=> {
            let #subject = #value;
            // Never called: it makes rustc check that the arms cover every value.
            #[allow(unused_variables, unused_mut)]
            let _ = || match #hosted { #(#shapes)* };
            #chain
        })
    }

    fn chain(&mut self, subject: &Ident, arms: &[Arm]) -> TokenStream {
        let p = private(subject.span());
        let Some((arm, rest)) = arms.split_first() else {
            return quote_spanned!(subject.span()=> #p::blank());
        };
        let (at, mut tests) = (arm.pat.span(), Tests::default());
        self.tests(&arm.pat, &subject.to_token_stream(), &mut tests);
        let bound = |stager: &mut Self, expr: &Expr| {
            let depth = stager.scope.depth();
            let lets: Vec<_> = (tests.bindings.iter())
                .map(|(name, value)| {
                    let (pat, rest) = stager.bind(&Pat::Ident(name.clone()), Kind::Plain, true);
                    stager.note_copy(name);
                    quote_spanned!(generated(at)=> #[allow(unused_mut)] let #pat = #value; #rest)
                })
                .collect();
            let (here, expr) = (here(expr.span()), stager.expr(expr));
            stager.scope.truncate(depth);
            quote_spanned!(generated(at)=> { #(#lets)* #here #expr })
        };
        let mut cond = tests.all(generated(at));
        match &arm.guard {
            Some((_, guard)) => {
                cond = self.branch(at, &cond, |stager| bound(stager, guard), |_| quote!(#p::lit(false)))
            }
            None if rest.is_empty() => return bound(self, &arm.body),
            None => {}
        }
        self.branch(at, &cond, |stager| bound(stager, &arm.body), |stager| stager.chain(subject, rest))
    }

    /// A `match` on a host value, which keeps one arm.
    fn host_match(&mut self, at: Span, subject: &Expr, arms: &[Arm]) -> TokenStream {
        let subject = match peeled(subject) {
            Expr::Macro(call) if macros::is_comptime(&call.mac) => self.comptime(&call.mac.tokens),
            other => self.comptime(&other.to_token_stream()),
        };
        let (before, mut all_diverge) = (self.diverged, true);
        let arms = arms.iter().map(|Arm { pat, guard, body, .. }| {
            let depth = self.scope.depth();
            survey(pat, true).bindings.iter().for_each(|name| self.scope.declare(&name.ident, Kind::Host));
            let guard = guard
                .as_ref()
                .map(|(_, guard)| self.comptime(&guard.to_token_stream()))
                .map(|guard| quote!(if #guard));
            self.diverged = false;
            let (here, body) = (here(body.span()), self.expr(body));
            all_diverge &= self.diverged;
            self.scope.truncate(depth);
            quote_spanned!(generated(at)=> #pat #guard => { #here #body })
        });
        let staged = quote_spanned!(generated(at)=> match #subject { #(#arms)* });
        self.diverged = before || all_diverge;
        staged
    }
}
