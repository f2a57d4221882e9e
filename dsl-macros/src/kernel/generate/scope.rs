//! Tracks the user's locals, and which of them each `if`, loop or closure uses.
//!
//! The locals that a construct may change become its state. The others are frozen by a shared borrow. The
//! library's `staging::locals` explains why:
//!
//! ```text
//! if c { n += k; }   =>   let frozen = (freeze(&k),);
//!                         .. Branch::new(c, &mut [track(&mut n)]) ..
//!                         keep(frozen);
//! ```

use std::collections::BTreeMap;

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;

use super::loans::Closure;
use crate::kernel::parse::identity;
use crate::kernel::parse::subject::Origin;
use crate::paths::{generated, private};

/// How a local was declared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LocalKind {
    /// Declared without `mut`. It may still hold a `&mut`.
    Plain,
    /// Declared `mut`.
    Mutable,
    /// A host value, which is lifted wherever it is used.
    Host,
    /// A closure's parameter without a type annotation, whose type rustc may not have inferred yet.
    Untyped,
    /// Declared `mut`, but seen from a `return`. The variable dies there, so only the target of a `&mut` in
    /// it is part of the state.
    Expiring,
}

/// What the macro knows about one local.
pub struct Local {
    identity: String,
    pub kind: LocalKind,
    /// Whether a pattern may have bound a copy where Rust would bind a reference.
    pub may_be_copy: bool,
    /// Whether the local is passed to operators without a probe for a reference: either it is declared as a
    /// number, or rustc may need the operator to infer its type.
    pub is_plain_operand: bool,
    /// Whether the local is the variable of an `#[unroll]` loop.
    pub is_counter: bool,
    pub alias: Option<Alias>,
    /// Whether the declaration shows that the local is a `&mut`.
    pub is_exclusive: bool,
    /// Whether the local is a closure's copy of a lent variable, which is stored back when the closure
    /// returns.
    pub is_written_back: bool,
    /// Whether the declaration shows that the local is a range, so that indexing with it gives a slice.
    pub is_range: bool,
    pub closure: Option<Closure>,
}

/// The generated variable that stands in for a user's name. A name in a pattern needs one, because it may be
/// a constant, which a `let` cannot bind.
#[derive(Clone)]
pub struct Alias {
    pub variable: Ident,
    /// An expression for the name's `Variable` or `Constant`.
    pub meaning: TokenStream,
}

/// How a construct uses a local that is declared outside it.
pub struct Use {
    /// The variable, with the span of the first use that may change it, or else of its first use.
    pub ident: Ident,
    pub kind: LocalKind,
    /// Whether the local is assigned, borrowed mutably, called, used as a receiver or passed on. Nothing else
    /// can change a staged value.
    may_change: bool,
    is_written_back: bool,
}

/// The locals in scope, and their uses by each open construct.
#[derive(Default)]
pub struct Scope {
    locals: Vec<Local>,
    /// For each open construct, the number of locals declared outside it, and its uses of them by position.
    watchers: Vec<(usize, BTreeMap<usize, Use>)>,
    /// The number of locals declared outside the innermost closure. The closure can change only those that it
    /// is lent.
    pub captured: usize,
}

impl Scope {
    pub fn declare(&mut self, ident: &Ident, kind: LocalKind) -> &mut Local {
        let local = Local {
            identity: identity(ident),
            kind,
            may_be_copy: false,
            is_counter: false,
            is_plain_operand: false,
            alias: None,
            is_exclusive: false,
            is_written_back: false,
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

    /// Returns the locals that were declared since the scope had this `depth`.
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

    pub fn is(&self, ident: &Ident, kind: LocalKind) -> bool {
        self.find(ident).is_some_and(|local| local.kind == kind)
    }

    pub fn origin(&self, ident: &Ident) -> Origin {
        match self.find(ident) {
            None | Some(Local { kind: LocalKind::Host, .. }) => Origin::Host,
            Some(local) if local.is_counter => Origin::Counter,
            Some(_) => Origin::Kernel,
        }
    }

    /// Returns the variable that holds the value of `ident`: its alias, if it has one.
    pub fn variable(&self, ident: &Ident) -> Ident {
        let Some(Alias { variable, .. }) = self.find(ident).and_then(|local| local.alias.as_ref()) else {
            return ident.clone();
        };
        Ident::new(&variable.to_string(), generated(ident.span()))
    }

    /// Notes that `ident` is read, and returns its kind if it is a local.
    pub fn mention(&mut self, ident: &Ident) -> Option<LocalKind> {
        self.note(ident, false)
    }

    /// Notes that `ident` may change here, if it is a local.
    pub fn may_change(&mut self, ident: &Ident) {
        self.note(ident, true);
    }

    fn note(&mut self, ident: &Ident, may_change: bool) -> Option<LocalKind> {
        let position = self.position(ident)?;
        let (Local { kind, is_written_back, .. }, variable) = (&self.locals[position], self.variable(ident));
        let (kind, is_written_back) = (*kind, *is_written_back);
        for (_, uses) in self.watchers.iter_mut().filter(|(outside, _)| position < *outside) {
            if uses.get(&position).is_none_or(|earlier| may_change && !earlier.may_change) {
                uses.insert(position, Use { ident: variable.clone(), kind, may_change, is_written_back });
            }
        }
        Some(kind)
    }

    pub fn is_captured(&self, ident: &Ident) -> bool {
        self.position(ident).is_some_and(|position| position < self.captured)
    }

    /// Opens a construct, and starts to collect the locals that it uses.
    pub fn watch(&mut self) {
        self.watchers.push((self.depth(), BTreeMap::new()));
    }

    /// Closes the construct that [`Scope::watch`] opened, and returns its uses of outer locals.
    pub fn mentioned(&mut self) -> Mentioned {
        let uses = self.watchers.pop().unwrap_or_default().1.into_values().collect();
        Mentioned { uses, side: None }
    }
}

/// The outer locals that one construct uses.
pub struct Mentioned {
    pub uses: Vec<Use>,
    /// The generated variable that holds `AsStaged` or `AsHost`, for a `match` whose subject may be a host
    /// value.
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

    /// Generates the construct's state: a `&mut` slice of the locals that it may change.
    pub fn state(&self) -> TokenStream {
        let parts =
            self.uses.iter().filter(|local| local.may_change).filter_map(|Use { ident, kind, .. }| {
                let span = generated(ident.span());
                let side = self.side(span);
                match kind {
                    LocalKind::Mutable => Some(quote_spanned!(span=> #side.track(&mut #ident))),
                    LocalKind::Plain | LocalKind::Expiring => {
                        Some(quote_spanned!(span=> #side.track(#ident.__state())))
                    }
                    LocalKind::Host | LocalKind::Untyped => None,
                }
            });
        quote_spanned!(Span::mixed_site()=> &mut [#(#parts),*])
    }

    /// Generates `body` between statements that borrow the locals outside the state, so that they cannot
    /// change.
    pub fn frozen(&self, body: &TokenStream) -> TokenStream {
        let borrows = self.uses.iter().filter_map(|Use { ident, kind, may_change, .. }| {
            let span = generated(ident.span());
            let (p, side) = (private(span), self.side(span));
            let borrow = match (kind, may_change) {
                (LocalKind::Mutable, true) | (LocalKind::Expiring, _) => return None,
                (LocalKind::Plain, true) => quote_spanned!(span=> #ident.__freeze()),
                (LocalKind::Mutable | LocalKind::Plain, false) => {
                    quote_spanned!(span=> (&&&#p::probe(&#ident)).__holder().hold(&#ident))
                }
                (LocalKind::Host | LocalKind::Untyped, _) => quote_spanned!(span=> &#ident),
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

    /// Adapts the uses for the `Join` at the end of a function, where the function's own `mut` variables are
    /// dead.
    pub fn at_function_end(mut self) -> Mentioned {
        self.uses
            .iter_mut()
            .filter(|local| local.kind == LocalKind::Mutable && !local.is_written_back)
            .for_each(|local| local.kind = LocalKind::Expiring);
        self
    }
}
