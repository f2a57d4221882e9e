//! Method calls.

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

/// The method that `#[kernel]` adds to a trait, beside one that a number's own may hide.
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

    fn call_on_receiver(&mut self, call: &ExprMethodCall, mut receiver: TokenStream) -> TokenStream {
        let ExprMethodCall { dot_token, method, paren_token, .. } = call;
        let (span, p) = (generated(method.span()), private(generated(method.span())));
        // An array's own `as_slice` would give a slice of the host's.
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
            // A constant's iterators are the kernel's.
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
        // A temporary can be moved. A place must stay one, so it is written a second time, where that never runs.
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

    /// Code that does not compile if a number's method of this name would hide a trait's. It never runs.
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
