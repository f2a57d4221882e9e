//! The user's locals, and which of them each construct mentions.

use std::collections::BTreeMap;

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;

use super::loans::Closure;
use crate::kernel::parse::identity;
use crate::kernel::parse::subject::Origin;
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

pub struct Local {
    identity: String,
    pub kind: Kind,
    /// Whether a pattern may have bound a copy, where Rust binds a reference.
    pub may_be_copy: bool,
    /// Whether an operator takes it with no test for a reference: it is a number, or the operator may decide its type.
    pub is_taken_as_it_is: bool,
    /// Whether an `#[unroll]` loop binds it.
    pub is_counter: bool,
    pub alias: Option<Alias>,
    /// Whether its declaration shows that it is a `&mut`.
    pub is_exclusive: bool,
    /// Whether it is a closure's copy of a captured variable, which goes back when the closure ends.
    pub is_given_back: bool,
    /// Whether its declaration shows that it is a range, so that indexing with it gives a slice.
    pub is_range: bool,
    pub closure: Option<Closure>,
}

/// What holds the value of a name that may be a constant, and so cannot be a variable's name.
#[derive(Clone)]
pub struct Alias {
    pub variable: Ident,
    /// An expression for its `Variable` or `Constant`.
    pub meaning: TokenStream,
}

/// What a construct does with a local from outside it.
pub struct Use {
    /// The variable, at its first mention or at the first that may change it.
    pub ident: Ident,
    pub kind: Kind,
    /// Whether it is assigned, borrowed mutably, called, called on or lent. Nothing else changes a run-time
    /// value.
    may_change: bool,
    is_given_back: bool,
}

#[derive(Default)]
pub struct Scope {
    locals: Vec<Local>,
    /// For each open construct, how many locals lie outside it, and what it does with those that it mentions.
    watchers: Vec<(usize, BTreeMap<usize, Use>)>,
    /// How many locals lie outside the innermost closure. It cannot change those, but for the ones that it is lent.
    pub captured: usize,
}

impl Scope {
    pub fn declare(&mut self, ident: &Ident, kind: Kind) -> &mut Local {
        let local = Local {
            identity: identity(ident),
            kind,
            may_be_copy: false,
            is_counter: false,
            is_taken_as_it_is: false,
            alias: None,
            is_exclusive: false,
            is_given_back: false,
            is_range: false,
            closure: None,
        };
        self.locals.push_mut(local)
    }

    pub fn depth(&self) -> usize {
        self.locals.len()
    }

    pub fn truncate(&mut self, depth: usize) {
        self.locals.truncate(depth);
    }

    pub fn since(&mut self, depth: usize) -> &mut [Local] {
        &mut self.locals[depth..]
    }

    pub fn position(&self, ident: &Ident) -> Option<usize> {
        let identity = identity(ident);
        self.locals.iter().rposition(|local| local.identity == identity)
    }

    pub fn find(&self, ident: &Ident) -> Option<&Local> {
        self.position(ident).map(|position| &self.locals[position])
    }

    pub fn is(&self, ident: &Ident, kind: Kind) -> bool {
        self.find(ident).is_some_and(|local| local.kind == kind)
    }

    pub fn origin(&self, ident: &Ident) -> Origin {
        match self.find(ident) {
            None | Some(Local { kind: Kind::Host, .. }) => Origin::Host,
            Some(local) if local.is_counter => Origin::Counter,
            Some(_) => Origin::Kernel,
        }
    }

    /// The variable that holds a name's value.
    pub fn variable(&self, ident: &Ident) -> Ident {
        let Some(Alias { variable, .. }) = self.find(ident).and_then(|local| local.alias.as_ref()) else {
            return ident.clone();
        };
        Ident::new(&variable.to_string(), generated(ident.span()))
    }

    /// Notes that a name is read, and says what it is if it is a local.
    pub fn mention(&mut self, ident: &Ident) -> Option<Kind> {
        self.note(ident, false)
    }

    /// Notes that a name, if it is a local, may change here.
    pub fn may_change(&mut self, ident: &Ident) {
        self.note(ident, true);
    }

    fn note(&mut self, ident: &Ident, may_change: bool) -> Option<Kind> {
        let position = self.position(ident)?;
        let (Local { kind, is_given_back, .. }, variable) = (&self.locals[position], self.variable(ident));
        let (kind, is_given_back) = (*kind, *is_given_back);
        for (_, uses) in self.watchers.iter_mut().filter(|(outside, _)| position < *outside) {
            if uses.get(&position).is_none_or(|earlier| may_change && !earlier.may_change) {
                uses.insert(position, Use { ident: variable.clone(), kind, may_change, is_given_back });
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
        let uses = self.watchers.pop().unwrap_or_default().1.into_values().collect();
        Mentioned { uses, side: None }
    }
}

pub struct Mentioned {
    pub uses: Vec<Use>,
    /// For a `match` that may be on a host value, the variable that holds its `AsStaged` or `AsHost`.
    pub side: Option<Ident>,
}

impl Mentioned {
    fn side(&self, span: Span) -> TokenStream {
        let p = private(span);
        match &self.side {
            Some(side) => quote::ToTokens::into_token_stream(Ident::new(&side.to_string(), span)),
            None => quote_spanned!(span=> #p::AsStaged),
        }
    }

    /// The locals that may change inside the construct.
    pub fn state(&self) -> TokenStream {
        let parts =
            self.uses.iter().filter(|local| local.may_change).filter_map(|Use { ident, kind, .. }| {
                let span = generated(ident.span());
                let side = self.side(span);
                match kind {
                    Kind::Mutable => Some(quote_spanned!(span=> #side.track(&mut #ident))),
                    Kind::Plain | Kind::Expiring => {
                        Some(quote_spanned!(span=> #side.track(#ident.__state())))
                    }
                    Kind::Host | Kind::Untyped => None,
                }
            });
        quote_spanned!(Span::mixed_site()=> &mut [#(#parts),*])
    }

    /// `body`, with the other locals borrowed so that they cannot change.
    pub fn frozen(&self, body: &TokenStream) -> TokenStream {
        let borrows = self.uses.iter().filter_map(|Use { ident, kind, may_change, .. }| {
            let span = generated(ident.span());
            let (p, side) = (private(span), self.side(span));
            let borrow = match (kind, may_change) {
                (Kind::Mutable, true) | (Kind::Expiring, _) => return None,
                (Kind::Plain, true) => quote_spanned!(span=> #ident.__freeze()),
                (Kind::Mutable | Kind::Plain, false) => {
                    quote_spanned!(span=> (&&&#p::probe(&#ident)).__holder().hold(&#ident))
                }
                (Kind::Host | Kind::Untyped, _) => quote_spanned!(span=> &#ident),
            };
            Some(quote_spanned!(span=> #side.freeze(#borrow)))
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
        self.uses
            .iter_mut()
            .filter(|local| local.kind == Kind::Mutable && !local.is_given_back)
            .for_each(|local| local.kind = Kind::Expiring);
        self
    }
}
