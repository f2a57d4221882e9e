//! Generates host code inside a kernel: `comptime!`, and a `match` that selects its arm at capture.
//!
//! The code is left as written. Each staged local that it mentions is first shadowed by its host value:
//!
//! ```text
//! comptime!(table(i) + 1)   =>   { let i = known(&i); table(i) + 1 }
//! ```

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};

use super::Stager;
use super::scope::{Alias, LocalKind};
use crate::kernel::expand::require_variables;
use crate::kernel::parse::library::is_comptime;
use crate::kernel::parse::pattern::Arm;
use crate::kernel::parse::{identity, name, names_in, peeled};
use crate::paths::{generated, private};

/// A visitor that collects the names that are dereferenced, as `x` is in `*x`.
#[derive(Default)]
struct Dereferenced(Vec<Ident>);

impl Visit<'_> for Dereferenced {
    fn visit_expr_unary(&mut self, unary: &syn::ExprUnary) {
        self.0.extend(name(&unary.expr).filter(|_| matches!(unary.op, syn::UnOp::Deref(_))).cloned());
        visit::visit_expr_unary(self, unary);
    }
}

impl Stager {
    /// Generates host code from `tokens`. The kernel is refused at capture if the code mentions a local whose
    /// value is not known then.
    pub(super) fn comptime(&mut self, tokens: &TokenStream) -> TokenStream {
        let (span, mut seen) = (generated(tokens.span()), std::collections::BTreeSet::new());
        let (p, mut lets) = (private(span), TokenStream::new());
        let mut dereferenced = Dereferenced::default();
        syn::parse2(tokens.clone()).iter().for_each(|expr| dereferenced.visit_expr(expr));
        for ident in names_in(tokens.clone()) {
            let is_staged =
                ident != "self" && self.scope.mention(&ident).is_some_and(|kind| kind != LocalKind::Host);
            if !is_staged || !seen.insert(identity(&ident)) {
                continue;
            }
            let variable = self.scope.variable(&ident);
            let known = match dereferenced.0.contains(&ident) {
                true => quote_spanned!(ident.span()=> .known_behind_pointer(&#variable)),
                false => quote_spanned!(ident.span()=> .known(&#variable)),
            };
            let value = quote_spanned!(span=> (&&#p::probe(&#variable)).__viewed_side()#known);
            lets.extend(match self.scope.find(&ident).and_then(|local| local.alias.as_ref()) {
                Some(Alias { meaning, .. }) => quote_spanned! {span=>
                    #[allow(unused_variables, irrefutable_let_patterns, non_snake_case, non_upper_case_globals)]
                    let #ident = #meaning.on_host(#value) else { #p::never_run() };
                },
                None => quote_spanned!(span=> #[allow(unused_variables)] let #ident = #value;),
            });
        }
        let code = self.types.host_code(tokens);
        if lets.is_empty() {
            quote_spanned!(span=> (#code))
        } else {
            quote_spanned!(span=> ({ #lets #code }))
        }
    }

    /// Generates a plain `match`, whose subject and guards are host code. `body` stages the body of the arm
    /// at a given position.
    pub(super) fn host_match(
        &mut self,
        at: Span,
        subject: &Expr,
        arms: &[Arm<'_>],
        mut body: impl FnMut(&mut Self, usize) -> TokenStream,
    ) -> TokenStream {
        let subject = match peeled(subject) {
            Expr::Macro(call) if is_comptime(&call.mac) => self.comptime(&call.mac.tokens),
            other => self.comptime(&other.to_token_stream()),
        };
        let (before, mut all_diverge) = (self.diverged, true);
        let arms = arms.iter().enumerate().map(|(position, Arm { written, pattern, guard })| {
            let depth = self.scope.depth();
            self.declare_on_host(pattern);
            let checks = require_variables(pattern);
            let guard = guard.map(|guard| self.comptime(&guard.to_token_stream())).into_iter();
            self.diverged = false;
            let body = body(self, position);
            all_diverge &= self.diverged;
            self.scope.truncate(depth);
            quote!(#written #(if #guard)*)
                .into_iter()
                .chain(quote_spanned!(generated(at)=> => { #checks #body }))
                .collect()
        });
        let arms: Vec<TokenStream> = arms.collect();
        self.diverged = before || all_diverge;
        quote_spanned!(generated(at)=> match #subject { #(#arms)* })
    }
}
