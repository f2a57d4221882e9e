//! The user's locals, and which of them each construct mentions.

use std::collections::BTreeSet;

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;

use crate::paths::{generated, private};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// Declared `mut`.
    Mutable,
    /// An ordinary host value, which becomes a constant wherever it is used.
    Host,
    /// A closure's parameter, whose type rustc may not know yet.
    Untyped,
    /// Declared `mut`, and seen from the end of its function, where only what it refers to still matters.
    Expiring,
}

#[derive(Clone)]
pub struct Local {
    pub ident: Ident,
    pub kind: Kind,
    identity: String,
}

/// Tells apart locals of one name that `macro_rules!` hygiene keeps apart. Only `Debug` shows a span's hygiene.
fn identity(ident: &Ident) -> String {
    format!("{ident} {:?}", ident.span().located_at(Span::call_site()))
}

#[derive(Default)]
pub struct Scope {
    locals: Vec<Local>,
    /// For each open construct, how many locals lie outside it, and those of them that it has mentioned.
    watchers: Vec<(usize, BTreeSet<usize>)>,
    /// How many locals lie outside the innermost closure.
    pub captured: usize,
}

impl Scope {
    pub fn declare(&mut self, ident: &Ident, kind: Kind) {
        self.locals.push(Local { ident: ident.clone(), kind, identity: identity(ident) });
    }

    pub fn depth(&self) -> usize {
        self.locals.len()
    }

    pub fn truncate(&mut self, depth: usize) {
        self.locals.truncate(depth);
    }

    pub fn since(&self, depth: usize) -> &[Local] {
        &self.locals[depth..]
    }

    fn position(&self, ident: &Ident) -> Option<usize> {
        let identity = identity(ident);
        self.locals.iter().rposition(|local| local.identity == identity)
    }

    /// Notes a use of a name, and says what it is if it is a local.
    pub fn mention(&mut self, ident: &Ident) -> Option<Kind> {
        let position = self.position(ident)?;
        for (_, mentioned) in self.watchers.iter_mut().filter(|(outside, _)| position < *outside) {
            mentioned.insert(position);
        }
        Some(self.locals[position].kind)
    }

    pub fn is_captured(&self, ident: &Ident) -> bool {
        self.position(ident).is_some_and(|position| position < self.captured)
    }

    /// Starts to collect what a construct mentions.
    pub fn watch(&mut self) {
        self.watchers.push((self.depth(), BTreeSet::new()));
    }

    /// The outer locals that were mentioned since the matching [`Scope::watch`].
    pub fn mentioned(&mut self) -> Mentioned {
        let positions = self.watchers.pop().unwrap_or_default().1;
        Mentioned(positions.into_iter().map(|position| self.locals[position].clone()).collect())
    }
}

pub struct Mentioned(pub Vec<Local>);

impl Mentioned {
    /// The locals that may change inside the construct.
    pub fn state(&self) -> TokenStream {
        let parts = self.0.iter().filter_map(|Local { ident, kind, .. }| {
            let span = generated(ident.span());
            let p = private(span);
            match kind {
                Kind::Mutable => Some(quote_spanned!(span=> #p::track(&mut #ident))),
                Kind::Plain | Kind::Expiring => Some(quote_spanned!(span=> #ident.__state())),
                Kind::Host | Kind::Untyped => None,
            }
        });
        quote_spanned!(Span::mixed_site()=> &mut [#(#parts),*])
    }

    /// `body`, with the other locals borrowed so that they cannot change.
    pub fn frozen(&self, body: &TokenStream) -> TokenStream {
        let borrows = self.0.iter().filter_map(|Local { ident, kind, .. }| {
            let span = generated(ident.span());
            match kind {
                Kind::Mutable | Kind::Expiring => None,
                Kind::Plain => Some(quote_spanned!(span=> #ident.__freeze())),
                Kind::Host | Kind::Untyped => Some(quote_spanned!(span=> &#ident)),
            }
        });
        let p = private(Span::mixed_site());
        quote_spanned! {Span::mixed_site()=>
            let __frozen = (#(#borrows,)*);
            #body
            #p::keep(__frozen);
        }
    }

    /// The same, seen from the end of a function.
    pub fn outliving(mut self) -> Mentioned {
        self.0
            .iter_mut()
            .filter(|local| local.kind == Kind::Mutable)
            .for_each(|local| local.kind = Kind::Expiring);
        self
    }
}
