//! Generates *loans*, which let a closure change a variable that it captures. The library's `staging::loans`
//! implements them.
//!
//! ```text
//! xs.iter().for_each(|x| n += x)
//!
//! let guard = LoanGuard::default();
//! xs.iter().for_each({
//!     let loan = AsStaged.loan(n);
//!     guard.open(loan.loan_id(), &n);
//!     move |x| { let before = loan.get(); let mut n = before; n += x; loan.set(before, n); }
//! });
//! guard.write_back(&mut n);
//! ```
//!
//! A loan is open for the whole *nest* of calls in which the closure, or its name, is an argument: for
//! example, all of `xs.iter().map(f).sum()`. The closure's changes are written back after each call of the
//! nest, so that later arguments see them.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, ExprClosure, Stmt};

use super::scope::{Alias, LocalKind};
use super::{Stager, side_of};
use crate::kernel::parse::captures::{Capture, captures, is_replaced};
use crate::kernel::parse::{identity, name};
use crate::kernel::refuse;
use crate::paths::{generated, private};

/// A captured variable that a closure may change.
#[derive(Clone)]
pub struct LentVariable {
    /// The variable's name.
    name: Ident,
    /// The variable's position among the locals, which shows whether its name has been shadowed.
    position: usize,
    /// Whether the variable is a `&mut`, in which case the closure changes its target.
    is_reference: bool,
    /// The generated local that holds the `LoanId`.
    id: Ident,
}

/// What the macro knows about a local that holds a closure.
#[derive(Clone, Default)]
pub struct Closure {
    variables: Vec<LentVariable>,
    /// Whether this is a `move` closure that changes its own copies. Copying it would duplicate that state,
    /// so it may only be called.
    has_own_state: bool,
}

/// A loan that the current nest of calls keeps open.
pub struct OpenLoan {
    /// The generated local that holds the `LoanGuard`.
    guard: Ident,
    lent: LentVariable,
}

/// The generated code that one closure needs for its loans.
#[derive(Default)]
pub struct Loans {
    /// The statements that precede the closure.
    pub before: TokenStream,
    /// The statements that start the closure's body, which read the variables.
    pub start: TokenStream,
    /// The statements that end the closure's body, which store the variables.
    pub end: TokenStream,
    variables: Vec<LentVariable>,
}

impl Stager {
    /// Generates the place that is lent, and notes that it may change.
    fn lent_place(&mut self, lent: &LentVariable) -> TokenStream {
        self.scope.may_change(&lent.name);
        let variable = self.scope.variable(&lent.name);
        if lent.is_reference {
            quote_spanned!(generated(variable.span())=> (*#variable))
        } else {
            quote!(#variable)
        }
    }

    /// Returns the variables that must be lent to a closure, including those of the closures that it calls.
    /// `later` holds the statements after the closure's `let`, if it has one.
    fn lent_variables(&mut self, closure: &ExprClosure, later: &[Stmt]) -> Vec<LentVariable> {
        let mut variables: Vec<LentVariable> = Vec::new();
        for (name, capture) in captures(closure) {
            let (Some(local), Some(position)) = (self.scope.find(&name), self.scope.position(&name)) else {
                continue;
            };
            // A variable that is changed without being declared `mut` must hold a `&mut`.
            let is_reference = local.is_exclusive
                || (local.kind, capture) == (LocalKind::Plain, Capture::Changed) && local.closure.is_none();
            let own = match (local.kind, capture) {
                _ if is_reference => true,
                // If the variable is assigned later, the closure is taken only to read it: plain Rust forbids
                // the assignment while a closure borrows the variable mutably.
                (LocalKind::Mutable, Capture::CalledOn) => {
                    closure.capture.is_some() || !is_replaced(&name, later)
                }
                (LocalKind::Mutable, Capture::ChangedElement | Capture::Changed) => true,
                _ => false,
            };
            let own = own.then(|| LentVariable { id: name.clone(), name, position, is_reference });
            for lent in
                own.into_iter().chain(local.closure.iter().flat_map(|closure| closure.variables.clone()))
            {
                let is_visible = self.scope.position(&lent.name) == Some(lent.position);
                if is_visible
                    && !self.scope.is_captured(&lent.name)
                    && variables.iter().all(|it| it.position != lent.position)
                {
                    variables.push(lent);
                }
            }
        }
        variables.iter_mut().for_each(|lent| lent.id = self.fresh("loan_id", lent.name.span()));
        variables
    }

    /// Generates the loans for a closure that is an argument. The enclosing calls keep them open.
    pub(super) fn loans_to_argument(&mut self, closure: &ExprClosure) -> Loans {
        if !self.is_in_call {
            return Loans::default();
        }
        let mut variables = self.lent_variables(closure, &[]);
        // A `move` closure changes its own copy and not the variable, so only a `&mut` that it captures is
        // lent.
        variables.retain(|lent| closure.capture.is_none() || lent.is_reference);
        let mut loans = self.loans(variables);
        let opening = self.open(&loans.variables.clone());
        loans.before.extend(opening);
        loans
    }

    /// Generates the loans for a closure that a `let` names, which are opened wherever the name is used. Also
    /// returns what to remember about that name.
    pub(super) fn loans_to_variable(&mut self, closure: &ExprClosure, later: &[Stmt]) -> (Loans, Closure) {
        let (mut variables, mut copies) = (self.lent_variables(closure, later), TokenStream::new());
        let (outer, changes) = (variables.clone(), captures(closure));
        let mut has_own_state = false;
        // A `move` closure changes its own copies. Each becomes a hidden variable, which is lent in place of
        // the original.
        for lent in variables.iter_mut().filter(|lent| closure.capture.is_some() && !lent.is_reference) {
            let (variable, copy) = (self.scope.variable(&lent.name), self.fresh("own", lent.name.span()));
            self.scope.mention(&lent.name);
            copies
                .extend(quote_spanned!(copy.span()=> #[allow(unused_mut)] let mut #copy = *&mut #variable;));
            has_own_state |= changes.iter().any(|(name, capture)| {
                identity(name) == identity(&lent.name) && *capture >= Capture::ChangedElement
            });
            (lent.position, lent.name) = (self.scope.depth(), copy.clone());
            self.scope.declare(&copy, LocalKind::Mutable);
        }
        let mut loans = self.loans(variables.clone());
        // Inside the closure, the variables keep the names that the user wrote.
        (loans.variables, loans.before) = (outer, [copies, loans.before].into_iter().collect());
        (loans, Closure { variables, has_own_state })
    }

    /// Generates the statements that create a `Loan` for each variable.
    fn loans(&mut self, variables: Vec<LentVariable>) -> Loans {
        let mut before = TokenStream::new();
        for lent in &variables {
            let (span, place, id) = (generated(lent.name.span()), self.lent_place(lent), &lent.id);
            let (kind, loan) = (side_of(span, &place), loan_of(lent));
            before.extend(quote_spanned! {span=>
                let #loan = #kind.loan(#place);
                #[allow(unused_variables)]
                let #id = #loan.loan_id();
            });
        }
        Loans { before, variables, ..Loans::default() }
    }

    /// Declares the closure's own copies of its lent variables, and adds the code that reads and stores them
    /// to `loans`. Call it inside the closure's scope.
    pub(super) fn receive(&mut self, loans: &mut Loans) {
        for lent in &loans.variables {
            let (span, loan) = (generated(lent.name.span()), loan_of(lent));
            let (p, before, copy) = (private(span), self.fresh("before", span), self.fresh("copy", span));
            let variable =
                if lent.name == "self" { self.fresh("self", span) } else { self.scope.variable(&lent.name) };
            let local = self
                .scope
                .declare(&lent.name, if lent.is_reference { LocalKind::Plain } else { LocalKind::Mutable });
            (local.is_exclusive, local.is_written_back) = (lent.is_reference, true);
            if variable != lent.name {
                local.alias =
                    Some(Alias { variable: variable.clone(), meaning: quote_spanned!(span=> #p::Variable) });
            }
            let (held, lend) = match lent.is_reference {
                true => {
                    (&copy, quote_spanned!(span=> #[allow(unused_variables)] let #variable = &mut #copy;))
                }
                false => (&variable, TokenStream::new()),
            };
            loans.start.extend(quote_spanned! {span=>
                let #before = #loan.get();
                #[allow(unused_mut, unused_assignments)]
                let mut #held = #before;
                #lend
            });
            loans.end.extend(quote_spanned!(span=> #loan.set(#before, #held);));
        }
    }

    /// Generates the statements that open a loan of each variable, until the current nest of calls ends.
    fn open(&mut self, variables: &[LentVariable]) -> TokenStream {
        let opening = |lent: &LentVariable| {
            let span = generated(lent.name.span());
            let (guard, place, id) = (self.fresh("guard", span), self.lent_place(lent), &lent.id);
            self.open_loans.push(OpenLoan { guard: guard.clone(), lent: lent.clone() });
            quote_spanned!(span=> if #guard.of(#id).is_staged() { #guard.if_staged(); #guard.open(#id, &#place); })
        };
        variables.iter().map(opening).collect()
    }

    /// Stages a use of a local that holds a closure, which opens the closure's loans. Returns `None` for any
    /// other expression.
    pub(super) fn closure_variable(&mut self, expr: &Expr, is_called: bool) -> Option<TokenStream> {
        let name = name(expr)?;
        let Closure { variables, has_own_state } = self.scope.find(name)?.closure.clone()?;
        self.scope.mention(name);
        if let Some(hidden) = variables.iter().find(|lent| {
            self.scope.position(&lent.name).is_none_or(|position| {
                position != lent.position
                    && !self.scope.find(&lent.name).is_some_and(|local| local.is_written_back)
            })
        }) {
            let message = format!(
                "this closure may change `{0}`, but another `{0}` hides that here; rename one of them",
                hidden.name
            );
            return Some(refuse(name.span(), &message));
        } else if has_own_state && !is_called {
            let message = format!(
                "a kernel can only call a `move` closure that changes what it captures; write `|x| {name}(x)`, or \
                 remove the `move`"
            );
            return Some(refuse(name.span(), &message));
        }
        let to_open: Vec<LentVariable> = variables
            .into_iter()
            .filter(|lent| self.is_in_call && !self.scope.is_captured(&lent.name))
            .collect();
        if to_open.is_empty() {
            return Some(name.to_token_stream());
        }
        let opening = self.open(&to_open);
        Some(quote_spanned!(generated(name.span())=> ({ #opening #name })))
    }

    /// Generates a call of the guard's `method`, which writes the closure's changes back, for each open loan
    /// from position `first` on.
    pub(super) fn write_back(&mut self, first: usize, method: &str) -> TokenStream {
        let open_loans = self.open_loans.split_off(first);
        let write_back = |OpenLoan { guard, lent }: &OpenLoan| {
            let (span, place) = (guard.span(), self.lent_place(lent));
            let method = Ident::new(method, span);
            quote_spanned!(span=> if #guard.is_staged() { #guard.if_staged(); #guard.#method(&mut #place); })
        };
        let write_backs = open_loans.iter().map(write_back).collect();
        self.open_loans.extend(open_loans);
        write_backs
    }

    /// Stages a call or a `for` with `stage`, and then writes back the loans that were opened inside it. The
    /// outermost call of a nest also declares their guards.
    pub(super) fn with_loans(
        &mut self,
        at: Span,
        stage: impl FnOnce(&mut Self) -> TokenStream,
    ) -> TokenStream {
        let (first, is_nested) = (self.open_loans.len(), std::mem::replace(&mut self.is_in_call, true));
        let call = stage(self);
        self.is_in_call = is_nested;
        if self.open_loans.len() == first {
            return call;
        }
        let (span, write_backs) = (generated(at), self.write_back(first, "write_back"));
        let call = quote_spanned!(span=> match #call { __result => { #write_backs __result } });
        if is_nested {
            return quote!((#call));
        }
        let (p, guards): (_, Vec<_>) =
            (private(span), self.open_loans.drain(first..).map(|it| it.guard).collect());
        let news = guards.iter().map(|_| quote_spanned!(span=> #p::LoanGuard::default()));
        quote_spanned!(span=> (match (#(#news,)*) { (#(#guards,)*) => #call }))
    }

    /// Runs `stage` for code that is not directly a receiver or an argument of the enclosing calls, and so
    /// cannot join their nest.
    pub(super) fn outside_calls<R>(&mut self, stage: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.is_in_call, false);
        let staged = stage(self);
        self.is_in_call = outer;
        staged
    }
}

/// Returns the name of the generated local that holds a variable's `Loan`, until the closure captures it.
fn loan_of(lent: &LentVariable) -> Ident {
    Ident::new(&format!("{}_loan", lent.id), lent.id.span())
}
