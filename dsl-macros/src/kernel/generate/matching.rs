//! Generates `match` and `let .. else`.
//!
//! A `match` copies its *subject* (the scrutinee), and then tries each arm in a host loop, which the
//! library's `control::matching` explains:
//!
//! ```text
//! match x { 0 => a, n if n > k => b, _ => c }
//!
//! let copy = view(&x);
//! let _ = || match written(&copy) { 0 => (), n if false => (), _ => () };   // exhaustiveness
//! loop {
//!     match arms.next() {
//!         0 => { if !arms.enter(equal(copy, lit(0)), state) { continue } a }
//!         1 => { if !arms.enter({ let n = copy; gt(n, k) }, state) { continue } let n = copy; b }
//!         2 => c,
//!     }
//!     ..
//! }
//! ```

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprMatch, Pat};

use super::binding::{Binder, lender, lent_or_copied};
use super::conditions::Meanings;
use super::flow::{StagedRegion, here};
use super::place::{IndexAccess, StagedPlace};
use super::scope::LocalKind;
use super::{Stager, side_of};
use crate::kernel::parse::effects::Effects;
use crate::kernel::parse::pattern::{Arm, Pattern, find_imported_variants};
use crate::kernel::parse::place::{Place, Step};
use crate::kernel::parse::{name, peeled, subject};
use crate::kernel::{last_span, refuse_all};
use crate::paths::{generated, private};

/// The scrutinee of a `match`. The patterns are tested against a copy of it, and most names are bound to
/// parts of that copy.
struct Subject<'a> {
    place: &'a Place<'a>,
    staged_place: StagedPlace<'a>,
    /// The `&` or `&mut` in front of the place, if any.
    borrow: Option<&'a syn::ExprReference>,
    /// The generated variable that holds the place's root, if the root is not a path.
    held: Option<Ident>,
    /// The generated variable that holds the copy.
    copy: Ident,
    /// An expression of the host type that the user's patterns are written for. It is never evaluated.
    written: TokenStream,
    /// Whether a guard may have changed the place since it was copied.
    stale: bool,
    has_variants: bool,
}

impl Subject<'_> {
    /// Generates a copy of the place's value, which is staged if it can be and has no reference around it.
    fn view(&self) -> TokenStream {
        let (span, place) = (generated(self.place.span), self.staged_place.emit(IndexAccess::Read));
        let p = private(span);
        quote_spanned!(span=> match &#place { __place => (&&&&&&#p::probe(__place)).__viewer().view(__place) })
    }
}

/// One pattern to try: the arm at `position`, or one of the cases that its alternatives multiply out to.
struct Case {
    position: usize,
    pattern: Pattern,
    meanings: Meanings,
}

/// The generated code for one [`Case`].
struct StagedCase {
    /// The condition under which the case is taken, unless it needs no test.
    cond: Option<TokenStream>,
    /// The bindings, and the arm's body.
    body: TokenStream,
    /// Whether every path through `body` ends in a jump.
    diverges: bool,
}

/// Splits a subject into its place and the `&` or `&mut` in front of it, if any.
fn unborrowed(expr: &Expr) -> (Place<'_>, Option<&syn::ExprReference>) {
    match peeled(expr) {
        Expr::Reference(borrow) => (Place::of(&borrow.expr), Some(borrow)),
        other => (Place::of(other), None),
    }
}

/// Returns whether a subject is a field of a temporary, such as `part(&mut p).x`. Names are then bound to
/// copies, so that the arms may use `p` again.
fn is_field_of_value(place: &Place<'_>) -> bool {
    !place.is_named() && !place.is_indexed() && matches!(place.steps.last(), Some(Step::Field(_)))
}

/// Generates a never-evaluated expression with the host type of `place`. `shape` is the subject's expression.
/// If that is a tuple, each element is mapped separately, since some may be staged and others host values.
fn written(at: Span, shape: Option<&Expr>, place: &TokenStream) -> TokenStream {
    let (span, p) = (generated(at), private(generated(at)));
    let Some(Expr::Tuple(tuple)) = shape.map(peeled) else {
        let kind = side_of(at, place);
        return quote_spanned!(span=> #p::written(#kind, &#place));
    };
    let parts = tuple.elems.iter().enumerate().map(|(index, elem)| {
        let index = syn::Index::from(index);
        written(at, Some(elem), &quote!(#place.#index))
    });
    quote_spanned!(span=> (#(#parts,)*))
}

impl Stager {
    fn is_host_match(&self, subject: &Expr, arms: &[Arm<'_>]) -> bool {
        subject::is_on_host(subject, arms, &|name| self.scope.origin(name))
    }

    /// Returns the subject of a `match`, and the statements that evaluate its operands and copy it.
    fn subject<'a>(
        &mut self,
        place: &'a Place<'a>,
        borrow: Option<&'a syn::ExprReference>,
        arms: &[Arm<'_>],
    ) -> (Subject<'a>, TokenStream) {
        let span = generated(place.span);
        let mut staged_place =
            self.allowing_host_calls(subject::has_variants(arms), |stager| stager.staged_place(place));
        let operands = self.hoist(&mut staged_place).0;
        let held = operands.first().filter(|_| !place.is_named()).map(|(name, _)| name.clone());
        if let Some(held) = &held {
            let is_borrowed = borrow.is_some() || arms.iter().any(|arm| arm.pattern.has_ref_mut());
            self.scope.declare(
                held,
                if is_borrowed && place.steps.is_empty() { LocalKind::Mutable } else { LocalKind::Plain },
            );
        }
        let copy = self.fresh("subject", span);
        let written =
            written(span, Some(place.root).filter(|_| place.steps.is_empty()), &copy.to_token_stream());
        let subject = Subject {
            place,
            staged_place,
            borrow,
            held,
            copy,
            written,
            stale: false,
            has_variants: subject::has_variants(arms),
        };
        let (names, values): (Vec<_>, Vec<_>) = operands.into_iter().unzip();
        let (copy, view) = (&subject.copy, subject.view());
        let mut setup =
            quote_spanned!(span=> #(#[allow(unused_mut)] let mut #names = #values;)* let #copy = #view;);
        if is_field_of_value(place) && borrow.is_none() && arms.iter().any(|arm| self.may_lend(&arm.pattern))
        {
            let lender = lender(span, &subject.staged_place.emit(IndexAccess::Read));
            setup.extend(quote_spanned!(span=> #lender.require_copies();));
        }
        (subject, setup)
    }

    /// Returns the cases to try, and the statements that find out which of their names are constants. Fails
    /// if an arm has too many cases.
    fn cases(
        &mut self,
        subject: &Subject<'_>,
        arms: &[Arm<'_>],
    ) -> Result<(Vec<Case>, TokenStream), TokenStream> {
        let (mut cases, mut definitions) = (Vec::new(), TokenStream::new());
        for (position, arm) in arms.iter().enumerate() {
            let Some(patterns) = arm.pattern.clone().dereferenced().cases(Effects::of(arm.guard).acts) else {
                let message =
                    "this pattern has too many combinations of alternatives; test some of them in the guard";
                return Err(refuse_all(arm.written, message));
            };
            for pattern in patterns {
                let (meanings, statements) = self.meanings(&pattern, &subject.written);
                definitions.extend(statements);
                cases.push(Case { position, pattern, meanings });
            }
        }
        Ok((cases, definitions))
    }

    /// Generates the statements that bind the names of a case. They can be `&mut`s into the subject only if
    /// `may_write`, which is false for a guard.
    fn bind_case(
        &mut self,
        subject: &Subject<'_>,
        arm: &Arm<'_>,
        case: &Case,
        may_write: bool,
    ) -> TokenStream {
        let (span, Subject { place, staged_place, borrow, held, .. }) =
            (generated(subject.place.span), subject);
        let copy = if subject.stale { subject.view() } else { subject.copy.to_token_stream() };
        let lends =
            may_write && self.may_lend(&case.pattern) && !matches!(arm.pattern, Pattern::Reference(..));
        let original = |stager: &mut Self| {
            held.iter().for_each(|held| stager.scope.may_change(held));
            stager.change(place).map_or_else(|error| error, |()| staged_place.emit(IndexAccess::Borrow))
        };
        let source = match borrow {
            _ if case.pattern.names().is_empty() => return TokenStream::new(),
            _ if case.pattern.has_ref_mut() && !may_write => quote_spanned!(span=> *&mut { #copy }),
            _ if case.pattern.has_ref_mut()
                && matches!(arm.pattern, Pattern::Reference(..))
                && borrow.is_none() =>
            {
                let original = original(self);
                quote_spanned!(span=> *#original)
            }
            _ if case.pattern.has_ref_mut() => original(self),
            Some(borrow) if lends && borrow.mutability.is_some() => {
                let original = original(self);
                quote_spanned!(span=> &mut #original)
            }
            None if lends && self.may_be_reference(place) => {
                name(place.root).or(held.as_ref()).into_iter().for_each(|root| self.scope.may_change(root));
                let holder = staged_place.emit(IndexAccess::Read);
                lent_or_copied(span, &lender(span, &holder), &holder, &copy)
            }
            _ => copy,
        };
        self.bind_to(
            &case.pattern,
            &source,
            Binder { may_be_copy: true, meanings: &case.meanings, ..Binder::PLAIN },
        )
    }

    /// Returns whether `place` may hold a `&mut` that a pattern can reborrow. An element of an array never
    /// does.
    fn may_be_reference(&mut self, place: &Place<'_>) -> bool {
        match place.root {
            _ if place.is_indexed() || matches!(place.steps.last(), Some(Step::Deref(_))) => false,
            _ if is_field_of_value(place) => false,
            Expr::Path(_) => !self.is_on_host(place) && !self.is_captured_variable(place),
            root => matches!(root, Expr::Call(_) | Expr::MethodCall(_) | Expr::Block(_) | Expr::Reference(_)),
        }
    }

    /// Stages a `match`.
    pub(super) fn match_arms(&mut self, choice: &ExprMatch) -> TokenStream {
        let (at, bodies) =
            (choice.match_token.span, choice.arms.iter().map(|arm| &*arm.body).collect::<Vec<_>>());
        let mut arms: Vec<_> = choice
            .arms
            .iter()
            .map(|arm| Arm::new(&arm.pat, arm.guard.as_ref().map(|(_, guard)| &**guard)))
            .collect();
        find_imported_variants(&mut arms, false);
        if self.is_host_match(&choice.expr, &arms) {
            return self
                .host_match(at, &choice.expr, &arms, |stager, position| stager.arm_body(bodies[position]));
        }
        let (span, depth, (place, borrow)) = (generated(at), self.scope.depth(), unborrowed(&choice.expr));
        let (mut subject, setup) = self.subject(&place, borrow, &arms);
        let shapes = arms.iter().zip(&bodies).map(|(arm, body)| {
            let (pat, guard) =
                (self.written_pattern(arm.written), arm.guard.map(|_| quote_spanned!(span=> if false)));
            // With this span, rustc suggests a missing arm where the user's last arm ends.
            quote_spanned!(last_span(body)=> #pat #guard => (),)
        });
        let (shapes, written): (TokenStream, _) = (shapes.collect(), subject.written.clone());
        let case_loop = self.cases(&subject, &arms).map_or_else(
            |error| error,
            |(cases, definitions)| {
                let case_loop = self.case_loop(at, &mut subject, &arms, &cases, &bodies);
                quote!(#definitions #case_loop)
            },
        );
        self.scope.truncate(depth);
        quote_spanned!(span=> {
            #setup
            // This closure is never called. It makes rustc check that the patterns are exhaustive.
            #[allow(unused_variables, unused_mut)]
            let _ = || match #written { #shapes };
            #case_loop
        })
    }

    fn arm_body(&mut self, body: &Expr) -> TokenStream {
        let (here, body) = (here(body.span()), self.expr(body));
        quote!(#here #body)
    }

    /// Generates the host loop that tries each case in order, followed by the value of the `match`.
    fn case_loop(
        &mut self,
        at: Span,
        subject: &mut Subject<'_>,
        arms: &[Arm<'_>],
        cases: &[Case],
        bodies: &[&Expr],
    ) -> TokenStream {
        let (span, p) = (generated(at), private(generated(at)));
        let (handle, side, again) =
            (self.fresh("arms", at), self.fresh("side", at), self.fresh_label("next_case", at));
        // rustc checks that the arms are exhaustive, so the last case without a guard needs no test.
        let last = cases.iter().rposition(|case| arms[case.position].guard.is_none());
        let mut staged = Vec::new();
        self.scope.watch();
        let StagedRegion { label, .. } = self.region(at, None, |stager| {
            for (number, case) in cases.iter().enumerate() {
                let (arm, depth) = (&arms[case.position], stager.scope.depth());
                stager.diverged = false;
                let cond = (Some(number) != last).then(|| stager.guarded_condition(subject, arm, case));
                let (bindings, body) =
                    (stager.bind_case(subject, arm, case, true), stager.arm_body(bodies[case.position]));
                stager.scope.truncate(depth);
                let body = quote_spanned!(span=> { #bindings #body });
                staged.push(StagedCase { cond, body, diverges: stager.diverged });
            }
            TokenStream::new()
        });
        let mut mentioned = self.scope.mentioned();
        let names_something =
            |node: &Pattern| matches!(node, Pattern::Name(_) | Pattern::Constant(_) | Pattern::Variant(..));
        let kind = match cases.iter().any(|case| case.pattern.any(names_something)) {
            true => side_of(at, &subject.copy.to_token_stream()),
            false => quote_spanned!(span=> #p::AsStaged),
        };
        mentioned.side = Some(side.clone());
        let (state, diverges) = (mentioned.state(), staged.iter().all(|case| case.diverges));
        let cases = staged.into_iter().enumerate().map(|(number, StagedCase { cond, body, diverges })| {
            let enter = cond.map(|cond| {
                quote_spanned!(span=> let __cond = #cond; if !#handle.enter(__cond, #state) { continue #again; })
            });
            let body = if diverges { quote_spanned!(span=> #body; break #label;) } else { body };
            quote_spanned!(span=> #number => { #enter #body })
        });
        let case_loop = mentioned.frozen(&quote_spanned! {span=>
            #again: loop {
                #label: {
                    let __value = match #handle.next() { #(#cases)* _ => #p::never_run() };
                    #handle.give(__value);
                }
                if #handle.is_on_host() { break; }
                #handle.if_staged();
                if #handle.end(#state) { break; }
            }
        });
        let value = self.finished(at, &quote_spanned!(span=> #handle.finish()), diverges);
        quote_spanned!(span=> let #side = #kind; let mut #handle = #side.arms(); #case_loop #value)
    }

    /// Generates the condition that a case matches and that its arm's guard then holds.
    fn guarded_condition(&mut self, subject: &mut Subject<'_>, arm: &Arm<'_>, case: &Case) -> TokenStream {
        let (at, copy) = (arm.written.span(), subject.copy.to_token_stream());
        let (p, cond) = (private(generated(at)), self.condition(at, &case.pattern, &copy, &case.meanings));
        let Some(guard) = arm.guard else { return cond };
        let evaluate = |stager: &mut Self| {
            let (bindings, is_enum) = (stager.bind_case(subject, arm, case, false), subject.has_variants);
            let guard = stager.allowing_host_calls(is_enum, |stager| stager.arm_body(guard));
            quote_spanned!(generated(at)=> { #bindings #guard })
        };
        let cond = self.branch(at, &cond, evaluate, |_| quote!(#p::lit(false)));
        // A guard may change parts of the subject, so later cases must bind from a new copy. An element of a
        // `Mutable` is the exception: it is loaded only once.
        subject.stale |= name(subject.place.root).is_some_and(|root| {
            Effects::of([guard]).may_change(root)
                && (self.scope.is(root, LocalKind::Mutable) || !subject.place.is_indexed())
        });
        cond
    }

    /// Stages `let pat = value else { otherwise };`.
    pub(super) fn let_else(&mut self, at: Span, pat: &Pat, value: &Expr, otherwise: &Expr) -> TokenStream {
        let span = generated(at);
        if let Pat::Type(syn::PatType { pat, ty, .. }) = pat {
            let typed = syn::parse_quote_spanned!(span=> { let __typed: #ty = #value; __typed });
            return self.let_else(at, pat, &typed, otherwise);
        }
        let mut arms = [Arm::new(pat, None)];
        find_imported_variants(&mut arms, true);
        if self.is_host_match(value, &arms)
            || arms[0].pattern.cases(false).is_none_or(|cases| cases.len() > 1)
        {
            return self.let_of_match(at, &arms[0], value, Some(otherwise));
        }
        let (place, borrow) = unborrowed(value);
        let (subject, setup) = self.subject(&place, borrow, &arms);
        let (written, shape, pattern) =
            (&subject.written, self.written_pattern(pat), arms[0].pattern.clone().dereferenced());
        let (meanings, definitions) = self.meanings(&pattern, written);
        let cond = self.condition(at, &pattern, &subject.copy.to_token_stream(), &meanings);
        // The `else` must diverge. Requiring the type `[(); 0]` checks that, since in practice only a jump or
        // a panic has it.
        let leave = |stager: &mut Self| {
            let otherwise = stager.expr(otherwise);
            quote_spanned!(span=> { let _: [(); 0] = #otherwise; })
        };
        let test = self.branch(at, &cond, |_| quote!(()), leave);
        let bindings = self.bind_case(&subject, &arms[0], &Case { position: 0, pattern, meanings }, true);
        quote_spanned! {span=>
            #setup
            #[allow(unused_variables, unused_mut)]
            let _ = || match #written { #shape => (), #[allow(unreachable_patterns)] _ => () };
            #definitions #test; #bindings
        }
    }

    /// Stages a `let` whose pattern has alternatives or variants, by rewriting it as `let (a, b) = match
    /// value { pattern => (a, b), _ => otherwise }`.
    pub(super) fn let_of_match(
        &mut self,
        at: Span,
        arm: &Arm<'_>,
        value: &Expr,
        otherwise: Option<&Expr>,
    ) -> TokenStream {
        let (span, pat, names, otherwise) =
            (generated(at), arm.written, arm.pattern.names(), otherwise.into_iter());
        let values = self.match_arms(
            &syn::parse_quote_spanned!(span=> match (#value) { #pat => (#(#names,)*), #(_ => #otherwise)* }),
        );
        let binding = |name: &Ident| {
            arm.pattern.nodes().into_iter().find_map(|node| match node {
                Pattern::Binding(found, _) if found.ident == *name => {
                    let mutability = found.mutability.filter(|_| found.by_ref.is_none());
                    Some(Pattern::Binding(syn::PatIdent { by_ref: None, mutability, ..found.clone() }, None))
                }
                _ => None,
            })
        };
        let parts = names.iter().map(|&name| binding(name).unwrap_or_else(|| Pattern::Name(name.clone())));
        self.bind_to(&Pattern::Tuple(parts.collect()), &values, Binder { may_be_copy: true, ..Binder::PLAIN })
    }
}
