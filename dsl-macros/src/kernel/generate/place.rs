//! Generates reads, borrows and method calls on places.
//!
//! Fields and dereferences stay as they are. An index becomes a method call, since it may be known only at
//! run time. A read returns a copy of the element. A write goes through a `Slot`, which holds a copy and
//! writes it back when it is dropped:
//!
//! ```text
//! p.rows[i].x        =>   p.rows.__get(i).x
//! p.rows[i].x += 1   =>   (*p.rows.__slot(i, &trail)).x += lit(1)
//! &mut a[i]          =>   &mut *a.__borrow(i)
//! &a[i..j]           =>   a.__slice(range(i, j))
//! ```

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall};

use super::Stager;
use super::scope::LocalKind;
use crate::kernel::parse::effects::Effects;
use crate::kernel::parse::library::{changes_slice, only_reads};
use crate::kernel::parse::place::{Place, Step};
use crate::kernel::parse::{name, peeled};
use crate::kernel::refuse_all;
use crate::paths::{generated, private};

/// A place whose root and indices have been staged. It can be emitted several times, for different kinds of
/// access.
#[derive(Clone)]
pub struct StagedPlace<'a> {
    steps: &'a [Step<'a>],
    span: Span,
    pub root: TokenStream,
    /// Whether the root is an expression to evaluate, and not a path.
    root_is_operand: bool,
    indices: Vec<TokenStream>,
    /// Whether each index is a range.
    ranges: Vec<bool>,
    /// Whether the root is a host value, which must be lifted before it is indexed.
    on_host: bool,
    /// Whether the root may hold a copy where Rust would have a reference.
    may_be_copy: bool,
    /// The generated variable that holds the `Trail` which the indices share, if there are several.
    trail: Option<Ident>,
}

/// Generated variables, each with the expression that initialises it.
#[derive(Default)]
pub struct Operands(pub Vec<(Ident, TokenStream)>);

impl Operands {
    /// Generates code that evaluates the operands in order, and then `body`. Their temporaries live until
    /// `body` ends.
    pub fn around(&self, span: Span, body: &TokenStream) -> TokenStream {
        let (names, values): (Vec<_>, Vec<_>) = self.0.iter().map(|(name, value)| (name, value)).unzip();
        match names.is_empty() {
            true => body.clone(),
            false => {
                quote_spanned!(span=> match (#(#values,)*) { #[allow(unused_mut)] (#(mut #names,)*) => #body })
            }
        }
    }
}

/// How a place is accessed, which selects the method that each index becomes.
#[derive(Clone, Copy)]
pub enum IndexAccess<'a> {
    Read,
    /// The place is borrowed mutably, for any length of time.
    Borrow,
    /// The place is changed within one statement.
    Update,
    /// The place ends in an index, and is assigned the value of this variable.
    Set(&'a Ident),
    /// An element that a method has changed is assigned back. The flag says whether the root may be borrowed
    /// mutably.
    PutBack(bool),
}

impl StagedPlace<'_> {
    /// Generates the place for the given access. For [`IndexAccess::Set`], generates the whole assignment.
    pub fn emit(&self, access: IndexAccess<'_>) -> TokenStream {
        let (mut place, mut indices, mut on_host) = (self.root.clone(), self.indices.iter(), self.on_host);
        let mut ranges = self.ranges.iter();
        for (position, step) in self.steps.iter().enumerate() {
            let is_last = position + 1 == self.steps.len();
            place = match *step {
                Step::Field(syn::ExprField { dot_token, member, .. }) => quote!(#place #dot_token #member),
                Step::Deref(_) if position == 0 && self.may_be_copy && !is_last => place,
                Step::Deref(at)
                    if position == 0 && self.may_be_copy && matches!(access, IndexAccess::Read) =>
                {
                    let p = private(generated(at));
                    quote_spanned!(generated(at)=> (*(&&#p::probe(&#place)).__targeter().target(&#place)))
                }
                Step::Deref(at) => quote_spanned!(generated(at)=> (*#place)),
                Step::Index(element) => {
                    let (at, index) = (element.bracket_token.span.open(), indices.next());
                    let (span, p) = (generated(at), private(generated(at)));
                    let array =
                        if std::mem::take(&mut on_host) { lifted_place(self.span, &place) } else { place };
                    let trail =
                        self.trail.as_ref().map_or(quote!(#p::Trail::default()), Ident::to_token_stream);
                    let is_range = ranges.next() == Some(&true);
                    // Indexing can panic. With the span of the user's bracket, the call reports that line.
                    let call = match access {
                        IndexAccess::Read | IndexAccess::PutBack(false) if is_range => {
                            quote_spanned!(at=> .__slice(#index))
                        }
                        _ if is_range => quote_spanned!(at=> .__slice_mut(#index)),
                        IndexAccess::PutBack(false) => quote_spanned!(at=> .__keep(#index)),
                        IndexAccess::PutBack(true) => quote_spanned!(at=> .__change(#index)),
                        IndexAccess::Read if self.trail.is_none() => quote_spanned!(at=> .__get(#index)),
                        IndexAccess::Read => quote_spanned!(at=> .__follow(#index, &#trail)),
                        IndexAccess::Borrow => quote_spanned!(at=> .__borrow(#index)),
                        IndexAccess::Set(value) if is_last => {
                            quote_spanned!(at=> .__set(#index, #value, &#trail))
                        }
                        IndexAccess::Update | IndexAccess::Set(_) => {
                            quote_spanned!(at=> .__slot(#index, &#trail))
                        }
                    };
                    match access {
                        // The `*&` makes rustc reject a change to the copy, which would be lost.
                        IndexAccess::Read => quote_spanned!(span=> (*&#array #call)),
                        IndexAccess::PutBack(false) if is_range => quote_spanned!(span=> #array #call),
                        IndexAccess::Set(_) if is_last => quote_spanned!(span=> #array #call),
                        _ => quote_spanned!(span=> (*#array #call)),
                    }
                }
            };
        }
        place
    }
}

/// Generates a read-only place that holds the lifted value of a host place if that is an element, and
/// otherwise a reference to it.
fn lifted_place(at: Span, place: &TokenStream) -> TokenStream {
    let (span, p) = (generated(at), private(generated(at)));
    quote_spanned!(span=> (*&match &#place { __place => (&&&#p::probe(__place)).__lifter().lift_place(__place) }))
}

impl Stager {
    /// Returns the kind of the local that `expr` names, if any, and notes the mention.
    pub(super) fn local_kind(&mut self, expr: &Expr) -> Option<LocalKind> {
        self.scope.mention(name(expr)?)
    }

    /// Returns whether `place` is rooted in a constant or a host variable.
    pub(super) fn is_on_host(&mut self, place: &Place<'_>) -> bool {
        place.is_named() && matches!(self.local_kind(place.root), None | Some(LocalKind::Host))
    }

    /// Stages the root and the indices of `place`.
    pub(super) fn staged_place<'a>(&mut self, place: &'a Place<'a>) -> StagedPlace<'a> {
        let (on_host, local) =
            (self.is_on_host(place), name(place.root).and_then(|name| self.scope.find(name)));
        let may_be_copy = local.is_some_and(|local| local.may_be_copy);
        let root = match place.root {
            Expr::Path(path) => self.host_path(path),
            value => {
                let staged = self.expr(value);
                quote_spanned!(generated(value.span())=> (#staged))
            }
        };
        let ranges = place.indices().map(|index| self.is_range(index)).collect();
        let index = |index: &Expr| match peeled(index) {
            // The `let` ends the index's own borrows, such as the borrow of `a` in `a[next(&mut a[i])]`.
            _ if Effects::of([index]).acts => {
                let (staged, name) = (self.expr(index), self.fresh("index", index.span()));
                quote_spanned!(generated(index.span())=> { let #name = #staged; #name })
            }
            _ => self.expr(index),
        };
        let (steps, indices, root_is_operand) =
            (&place.steps, place.indices().map(index).collect(), !place.is_named());
        StagedPlace {
            steps,
            span: place.span,
            root,
            root_is_operand,
            indices,
            ranges,
            on_host,
            may_be_copy,
            trail: None,
        }
    }

    /// Returns whether `index` is a range, as far as its syntax or its declaration shows.
    fn is_range(&self, index: &Expr) -> bool {
        match peeled(index) {
            Expr::Range(_) => true,
            Expr::MethodCall(call) if call.method == "clone" => self.is_range(&call.receiver),
            other => name(other).and_then(|name| self.scope.find(name)).is_some_and(|local| local.is_range),
        }
    }

    /// Returns whether `expr` is indexing by a range, such as `xs[a..b]`.
    pub(super) fn is_slice(&self, expr: &Expr) -> bool {
        matches!(peeled(expr), Expr::Index(element) if self.is_range(&element.index))
    }

    /// Stages a call such as `a[i].method()`, whose method may change the element. `call` generates the call
    /// from a staged receiver. Returns `None` if the receiver is not an element, or if the method only reads.
    pub(super) fn call_on_element(
        &mut self,
        ExprMethodCall { receiver, method, .. }: &ExprMethodCall,
        call: impl FnOnce(&mut Self, TokenStream) -> TokenStream,
    ) -> Option<TokenStream> {
        let place = Place::of(receiver);
        let (span, root) = (generated(place.span), name(place.root)?);
        let is_on_slice = self.is_slice(receiver);
        if !place.is_indexed()
            || self.is_on_host(&place)
            || !changes_slice(method) && (is_on_slice || only_reads(method))
        {
            return None;
        } else if is_on_slice || changes_slice(method) && method.to_string().ends_with("_mut") {
            let slice = self.exclusive(&place);
            return Some(call(self, slice));
        }
        let is_variable = self.scope.is(root, LocalKind::Mutable) && !self.is_captured_variable(&place);
        let may_change = is_variable || self.scope.find(root)?.is_exclusive;
        if may_change {
            self.scope.may_change(root);
        }
        let (p, called, mut staged_place) =
            (private(span), self.fresh("called", span), self.staged_place(&place));
        let mut operands = self.hoist(&mut staged_place);
        operands.0.push((called.clone(), quote_spanned!(span=> &mut #p::Called::new())));
        let (element, target) =
            (staged_place.emit(IndexAccess::Read), staged_place.emit(IndexAccess::PutBack(may_change)));
        let call = call(self, quote_spanned!(span=> #called.element));
        let body = quote_spanned!(span=> {
            #called.hold(#element);
            let __result = #call;
            if #called.has_changed() {
                #target = #called.element;
            }
            __result
        });
        let whole = operands.around(span, &body);
        Some(quote_spanned!(span=> (#whole)))
    }

    /// Moves the operands of `staged_place` into fresh variables, so that they are evaluated once and in
    /// order. Returns those variables.
    pub(super) fn hoist(&mut self, staged_place: &mut StagedPlace<'_>) -> Operands {
        let mut operands = Operands::default();
        let root = staged_place.root_is_operand.then_some(&mut staged_place.root);
        for operand in root.into_iter().chain(&mut staged_place.indices) {
            let name = self.fresh("operand", operand.span());
            operands.0.push((name.clone(), std::mem::replace(operand, name.into_token_stream())));
        }
        if staged_place.indices.len() > 1 {
            let (name, p) = (self.fresh("trail", staged_place.span), private(generated(staged_place.span)));
            operands.0.push((name.clone(), quote!(#p::Trail::default())));
            staged_place.trail = Some(name);
        }
        operands
    }

    /// Stages a place that is only read. It is neither moved nor lifted.
    pub(super) fn read(&mut self, place: &Place<'_>) -> TokenStream {
        let mut staged_place = self.staged_place(place);
        // A single index without side effects can stay inline. Other indices are evaluated first, or the
        // array would be read before they have run.
        if staged_place.indices.len() < 2 && !(place.is_named() && Effects::of(place.indices()).acts) {
            return staged_place.emit(IndexAccess::Read);
        }
        let (span, operands) = (generated(place.span), self.hoist(&mut staged_place));
        let indexed =
            place.steps.iter().rposition(|step| matches!(step, Step::Index(_))).map_or(0, |last| last + 1);
        let (to_element, beyond) = place.steps.split_at(indexed);
        let element = operands
            .around(span, &StagedPlace { steps: to_element, ..staged_place.clone() }.emit(IndexAccess::Read));
        let root = quote_spanned!(span=> (*&#element));
        StagedPlace { steps: beyond, root, on_host: false, may_be_copy: false, ..staged_place }
            .emit(IndexAccess::Read)
    }

    /// Stages a place that is borrowed or is a receiver. A host value is lifted, and cannot be changed.
    pub(super) fn shared(&mut self, place: &Place<'_>) -> TokenStream {
        let staged = self.read(place);
        if self.is_on_host(place) && !place.is_indexed() { lifted_place(place.span, &staged) } else { staged }
    }

    /// Stages the receiver of a method call. If the receiver must not change, wraps it so that a `&mut self`
    /// method gets an error that says why.
    pub(super) fn receiver(&mut self, expr: &Expr) -> TokenStream {
        let mut place = Place::of(expr);
        // Drop the `*` from a variable that may hold a copy. If it holds a reference, the call dereferences
        // it anyway.
        if matches!(place.steps[..], [Step::Deref(_)])
            && name(place.root).and_then(|name| self.scope.find(name)).is_some_and(|local| local.may_be_copy)
        {
            place.steps.clear();
        }
        let (span, staged) = (generated(place.span), self.shared(&place));
        let why = match () {
            () if self.is_on_host(&place) => "HostValue",
            () if self.is_captured_variable(&place) => "CapturedVariable",
            () if place.is_indexed() => "ArrayElement",
            () => {
                name(place.root).into_iter().for_each(|name| self.scope.may_change(name));
                return staged;
            }
        };
        let (p, why) = (private(span), Ident::new(why, span));
        quote_spanned!(span=> (**#p::unchanged(&#staged, #p::#why, 0)))
    }

    /// Returns whether `place` is part of a `mut` variable that the current closure has captured by copy.
    pub(super) fn is_captured_variable(&self, place: &Place<'_>) -> bool {
        !place.is_dereferenced()
            && name(place.root)
                .is_some_and(|name| self.scope.is(name, LocalKind::Mutable) && self.scope.is_captured(name))
    }

    /// Notes that `place` changes. Returns a compile error if the change would be lost, because the place is
    /// a host value or a closure's copy.
    pub(super) fn change(&mut self, place: &Place<'_>) -> Result<(), TokenStream> {
        name(place.root).into_iter().for_each(|name| self.scope.may_change(name));
        let message = if self.is_on_host(place) {
            "a kernel can only change its own variables and `Mutable`s; copy this into a `let mut` first, or pass a \
             `Mutable`"
        } else if self.is_captured_variable(place) {
            "in a kernel, a closure can change a variable that it captures only if a `let` names the closure, or if it is \
             an argument and is not `move`; return the value, use `fold`, or write to a `Mutable`"
        } else {
            return Ok(());
        };
        Err(refuse_all(place.root, message))
    }

    /// Runs `stage` for a statement whose last step is to evaluate `whole`. If `whole` is a call, the `&mut`s
    /// among its arguments end with the statement.
    pub(super) fn as_statement<R>(&mut self, whole: Option<&Expr>, stage: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.statement_arguments.len();
        if let Some(Expr::Call(ExprCall { args, .. }) | Expr::MethodCall(ExprMethodCall { args, .. })) =
            whole.map(peeled)
        {
            self.statement_arguments.extend(args.iter().map(std::ptr::from_ref));
        }
        let staged = stage(self);
        self.statement_arguments.truncate(outer);
        staged
    }

    /// Stages `place` as the operand of the `&mut` expression `borrow`. Unlike [`Stager::exclusive`], it
    /// allows an element of a `Mutable` if the borrow ends with the statement.
    pub(super) fn borrowed(&mut self, borrow: &Expr, place: &Place<'_>) -> TokenStream {
        let access = if self.statement_arguments.contains(&std::ptr::from_ref(borrow)) {
            IndexAccess::Update
        } else {
            IndexAccess::Borrow
        };
        self.change(place).map_or_else(|error| error, |()| self.staged_place(place).emit(access))
    }

    /// Stages a place that is borrowed mutably.
    ///
    /// The operands stay inline, since a block around the place would drop an element's `Slot` too early. So
    /// rustc rejects an index that uses an array which an earlier index has borrowed.
    pub(super) fn exclusive(&mut self, place: &Place<'_>) -> TokenStream {
        self.change(place).map_or_else(|error| error, |()| self.staged_place(place).emit(IndexAccess::Borrow))
    }
}
