//! Generates method calls.
//!
//! Most stay as they are, since the staged type has a method of the same name. Some receivers are converted
//! first, and a method of `Exp` that could hide a trait's gets a check:
//!
//! ```text
//! x.mul_add(2.0, y)   =>   (if false { /* hiding check */ }, x.mul_add(lit(2.0), y)).1
//! a.into_iter()       =>   (&&probe(&a)).__iterator().receiver(a).into_iter()
//! ```

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote_spanned};
use syn::{Expr, ExprMethodCall};

use super::Stager;
use crate::kernel::parse::convention::is_capitalised;
use crate::kernel::parse::library::{clash, takes_slice};
use crate::kernel::parse::place::Place;
use crate::kernel::parse::subject::{Origin, chain_root};
use crate::kernel::parse::{name, peeled};
use crate::paths::{generated, private};

/// Returns the name of the *witness* for `method`: a second method that `#[kernel]` adds to a trait, and that
/// no inherent method of `Exp` hides.
pub fn witness(method: &Ident) -> Ident {
    format_ident!("__own_{method}", span = generated(method.span()))
}

impl Stager {
    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> TokenStream {
        self.call_on_element(call, |stager, receiver| stager.call_on_receiver(call, receiver)).unwrap_or_else(
            || {
                let receiver = self.receiver(&call.receiver);
                self.call_on_receiver(call, receiver)
            },
        )
    }

    /// Generates a method call, given its staged receiver.
    fn call_on_receiver(&mut self, call: &ExprMethodCall, mut receiver: TokenStream) -> TokenStream {
        let ExprMethodCall { dot_token, method, paren_token, .. } = call;
        let (span, p) = (generated(method.span()), private(generated(method.span())));
        // An array's own `as_slice` would return a host slice.
        let is_of_kernel =
            name(chain_root(&call.receiver)).is_some_and(|root| self.scope.origin(root) != Origin::Host);
        if method == "as_slice" && is_of_kernel {
            return quote_spanned!(span=> #p::AsSlice::__as_slice(&#receiver));
        } else if takes_slice(method)
            && matches!(peeled(&call.receiver), Expr::Path(path) if self.is_constant(path))
        {
            let constant = self.expr(&call.receiver);
            receiver = quote_spanned!(span=> (match #constant {
                __receiver => (&&#p::probe(&__receiver)).__table().receiver(__receiver)
            }));
        } else if method == "into_iter" {
            receiver = quote_spanned!(span=> (match #receiver {
                __receiver => (&&#p::probe(&__receiver)).__iterator().receiver(__receiver)
            }));
        }
        let may_be_host = name(chain_root(&call.receiver)).is_some_and(|root| {
            // The iterators of a constant are staged, so only a method directly on the constant may be a host
            // method.
            self.scope.origin(root) == Origin::Host
                && (!is_capitalised(root) || name(&call.receiver).is_some())
        });
        let args = if may_be_host {
            self.arguments_for_either_side(&call.args, true)
        } else {
            self.arguments(&call.args)
        };
        let turbofish = self.types.turbofish(call.turbofish.as_ref());
        let place = Place::of(&call.receiver);
        // The check needs the receiver's type. A temporary can be moved into a variable for that. A place
        // must stay a place, so it is repeated inside the check, which never runs.
        let mut check = None;
        if place.is_named() || !place.steps.is_empty() {
            check = self.hiding_check(method, &receiver);
        } else if let Some(check) = self.hiding_check(method, &quote_spanned!(span=> __receiver)) {
            receiver = quote_spanned!(span=> (match #receiver { __receiver => { #check; __receiver } }));
        }
        let receiver = self.delegate(call, receiver);
        let call =
            quote_spanned!(paren_token.span.join()=> #receiver #dot_token #method #turbofish(#(#args),*));
        match check {
            Some(check) => quote_spanned!(span=> (#check, #call).1),
            None => call,
        }
    }

    /// Generates code that never runs, and that does not compile if the inherent `method` of `Exp` would hide
    /// a trait's. Returns `None` if no check is needed. See the library's `staging::clashes`.
    pub(super) fn hiding_check(&self, method: &Ident, receiver: &TokenStream) -> Option<TokenStream> {
        let clash =
            clash(method).filter(|clash| !clash.only_if_generic || self.types.has_generic_number())?;
        let (span, witness) = (generated(method.span()), witness(method));
        let (p, group) = (private(span), Ident::new(clash.group, Span::mixed_site()));
        Some(quote_spanned!(span=> if false {
            trait __NoTrait {
                fn #witness(&self) -> #p::InNoTrait { #p::InNoTrait }
            }
            impl<T> __NoTrait for &T {}
            #p::never_run();
            let __number = (&&#p::probe_pair(&#receiver, &#p::group::#group)).__number();
            (&__number).#witness().allow(__number, #p::group::#group);
        }))
    }
}
