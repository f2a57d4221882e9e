//! The user's locals, and which of them each construct mentions.

use std::collections::BTreeMap;

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;
use syn::Expr;

use super::peeled;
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

/// How a local stands to the place that it came from, as far as the syntax shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Unknown,
    /// Its type is written as a reference.
    Reference,
    /// A pattern copied it out of a value. In Rust it would be a reference, if that value was one.
    Copied,
}

pub struct Local {
    pub ident: Ident,
    kind: Kind,
    link: Link,
    identity: String,
}

/// The name that is all of an expression.
pub fn name(expr: &Expr) -> Option<&Ident> {
    match peeled(expr) {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}

/// Tells apart locals of one name that `macro_rules!` hygiene keeps apart. Only `Debug` shows a span's
/// hygiene.
fn identity(ident: &Ident) -> String {
    format!("{ident} {:?}", ident.span().located_at(Span::call_site()))
}

/// What a construct does with a local from outside it.
pub struct Use {
    /// The first mention, or the first that may change it.
    pub ident: Ident,
    pub kind: Kind,
    /// Whether it is assigned, borrowed mutably, called, called on or lent. Nothing else changes a run-time
    /// value.
    may_change: bool,
}

#[derive(Default)]
pub struct Scope {
    locals: Vec<Local>,
    /// For each open construct, how many locals lie outside it, and what it does with those that it mentions.
    watchers: Vec<(usize, BTreeMap<usize, Use>)>,
    /// How many locals lie outside the innermost closure.
    pub captured: usize,
}

impl Scope {
    pub fn declare(&mut self, ident: &Ident, kind: Kind) {
        self.locals.push(Local {
            ident: ident.clone(),
            kind,
            link: Link::Unknown,
            identity: identity(ident),
        });
    }

    pub fn set_link(&mut self, ident: &Ident, link: Link) {
        if let Some(position) = self.position(ident) {
            self.locals[position].link = link;
        }
    }

    pub fn link(&self, expr: &Expr) -> Link {
        name(expr)
            .and_then(|name| self.position(name))
            .map_or(Link::Unknown, |position| self.locals[position].link)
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

    /// Notes that a name is read, and says what it is if it is a local.
    pub fn mention(&mut self, ident: &Ident) -> Option<Kind> {
        self.note(ident, false)
    }

    /// Notes that an expression, if it is a local, may change here.
    pub fn may_change(&mut self, expr: &Expr) {
        if let Some(name) = name(expr) {
            self.note(name, true);
        }
    }

    fn note(&mut self, ident: &Ident, may_change: bool) -> Option<Kind> {
        let position = self.position(ident)?;
        let kind = self.locals[position].kind;
        for (_, uses) in self.watchers.iter_mut().filter(|(outside, _)| position < *outside) {
            if uses.get(&position).is_none_or(|earlier| may_change && !earlier.may_change) {
                uses.insert(position, Use { ident: ident.clone(), kind, may_change });
            }
        }
        Some(kind)
    }

    pub fn is_captured(&self, ident: &Ident) -> bool {
        self.position(ident).is_some_and(|position| position < self.captured)
    }

    /// Starts to collect what a construct mentions.
    pub fn watch(&mut self) {
        self.watchers.push((self.depth(), BTreeMap::new()));
    }

    /// The outer locals that were mentioned since the matching [`Scope::watch`].
    pub fn mentioned(&mut self) -> Mentioned {
        Mentioned(self.watchers.pop().unwrap_or_default().1.into_values().collect())
    }
}

pub struct Mentioned(pub Vec<Use>);

impl Mentioned {
    /// The locals that may change inside the construct.
    pub fn state(&self) -> TokenStream {
        let parts =
            self.0.iter().filter(|local| local.may_change).filter_map(|Use { ident, kind, .. }| {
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
        let borrows = self.0.iter().filter_map(|Use { ident, kind, may_change }| {
            let span = generated(ident.span());
            let p = private(span);
            match (kind, may_change) {
                (Kind::Mutable, true) | (Kind::Expiring, _) => None,
                (Kind::Plain, true) => Some(quote_spanned!(span=> #ident.__freeze())),
                (Kind::Mutable | Kind::Plain, false) => {
                    Some(quote_spanned!(span=> (&&&#p::probe(&#ident)).__holder().hold(&#ident)))
                }
                (Kind::Host | Kind::Untyped, _) => Some(quote_spanned!(span=> #p::AsHost.hold(&#ident))),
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
