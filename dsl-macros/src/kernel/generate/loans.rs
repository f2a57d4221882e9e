//! Generates *loans*, which let a closure change a variable that it captures. The library's `staging::loans`
//! implements them.
//!
//! ```text
//! xs.iter().for_each(|x| n += x)
//!
//! let guard = LoanGuard::default();
//! xs.iter().for_each({
//!     let loan = AsStaged.loan(n);
//!     guard.open(loan.id(), &n);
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

use super::scope::{Alias, Kind};
use super::{Stager, kind_of};
use crate::kernel::parse::captures::{Capture, captures, is_replaced};
use crate::kernel::parse::{identity, name};
use crate::kernel::refuse;
use crate::paths::{generated, private};

/// A captured variable that a closure may change.
#[derive(Clone)]
pub struct Debt {
    /// The variable's name.
    name: Ident,
    /// The variable's position among the locals, which shows whether its name has been shadowed.
    position: usize,
    /// Whether the variable is a `&mut`, in which case the closure changes its target.
    is_reference: bool,
    /// The generated local that holds the `LoanId`.
    ticket: Ident,
}

/// What the macro knows about a local that holds a closure.
#[derive(Clone, Default)]
pub struct Closure {
    debts: Vec<Debt>,
    /// Whether this is a `move` closure that changes its own copies. Copying it would duplicate that state,
    /// so it may only be called.
    has_own_state: bool,
}

/// A loan that the current nest of calls keeps open.
pub struct Lending {
    /// The generated local that holds the `LoanGuard`.
    variable: Ident,
    debt: Debt,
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
    debts: Vec<Debt>,
}

impl Stager {
    /// Generates the place that is lent, and notes that it may change.
    fn lent_place(&mut self, debt: &Debt) -> TokenStream {
        self.scope.may_change(&debt.name);
        let variable = self.scope.variable(&debt.name);
        if debt.is_reference {
            quote_spanned!(generated(variable.span())=> (*#variable))
        } else {
            quote!(#variable)
        }
    }

    /// Returns the variables that must be lent to a closure, including those of the closures that it calls.
    /// `later` holds the statements after the closure's `let`, if it has one.
    fn debts(&mut self, closure: &ExprClosure, later: &[Stmt]) -> Vec<Debt> {
        let mut debts: Vec<Debt> = Vec::new();
        for (name, capture) in captures(closure) {
            let (Some(local), Some(position)) = (self.scope.find(&name), self.scope.position(&name)) else {
                continue;
            };
            // A variable that is changed without being declared `mut` must hold a `&mut`.
            let is_reference = local.is_exclusive
                || (local.kind, capture) == (Kind::Plain, Capture::Changed) && local.closure.is_none();
            let own = match (local.kind, capture) {
                _ if is_reference => true,
                // If the variable is assigned later, the closure is taken only to read it: plain Rust forbids
                // the assignment while a closure borrows the variable mutably.
                (Kind::Mutable, Capture::CalledOn) => closure.capture.is_some() || !is_replaced(&name, later),
                (Kind::Mutable, Capture::ChangedElement | Capture::Changed) => true,
                _ => false,
            };
            let own = own.then(|| Debt { ticket: name.clone(), name, position, is_reference });
            for debt in own.into_iter().chain(local.closure.iter().flat_map(|closure| closure.debts.clone()))
            {
                let is_visible = self.scope.position(&debt.name) == Some(debt.position);
                if is_visible
                    && !self.scope.is_captured(&debt.name)
                    && debts.iter().all(|it| it.position != debt.position)
                {
                    debts.push(debt);
                }
            }
        }
        debts.iter_mut().for_each(|debt| debt.ticket = self.fresh("ticket", debt.name.span()));
        debts
    }

    /// Generates the loans for a closure that is an argument. The enclosing calls keep them open.
    pub(super) fn loans_to_argument(&mut self, closure: &ExprClosure) -> Loans {
        if !self.is_in_call {
            return Loans::default();
        }
        let mut debts = self.debts(closure, &[]);
        // A `move` closure changes its own copy and not the variable, so only a `&mut` that it captures is
        // lent.
        debts.retain(|debt| closure.capture.is_none() || debt.is_reference);
        let mut loans = self.loans(debts);
        let opening = self.open(&loans.debts.clone());
        loans.before.extend(opening);
        loans
    }

    /// Generates the loans for a closure that a `let` names, which are opened wherever the name is used. Also
    /// returns what to remember about that name.
    pub(super) fn loans_to_variable(&mut self, closure: &ExprClosure, later: &[Stmt]) -> (Loans, Closure) {
        let (mut debts, mut copies) = (self.debts(closure, later), TokenStream::new());
        let (outer, changes) = (debts.clone(), captures(closure));
        let mut has_own_state = false;
        // A `move` closure changes its own copies. Each becomes a hidden variable, which is lent in place of
        // the original.
        for debt in debts.iter_mut().filter(|debt| closure.capture.is_some() && !debt.is_reference) {
            let (variable, copy) = (self.scope.variable(&debt.name), self.fresh("own", debt.name.span()));
            self.scope.mention(&debt.name);
            copies
                .extend(quote_spanned!(copy.span()=> #[allow(unused_mut)] let mut #copy = *&mut #variable;));
            has_own_state |= changes.iter().any(|(name, capture)| {
                identity(name) == identity(&debt.name) && *capture >= Capture::ChangedElement
            });
            (debt.position, debt.name) = (self.scope.depth(), copy.clone());
            self.scope.declare(&copy, Kind::Mutable);
        }
        let mut loans = self.loans(debts.clone());
        // Inside the closure, the variables keep the names that the user wrote.
        (loans.debts, loans.before) = (outer, [copies, loans.before].into_iter().collect());
        (loans, Closure { debts, has_own_state })
    }

    /// Generates the statements that create a `Loan` for each variable.
    fn loans(&mut self, debts: Vec<Debt>) -> Loans {
        let mut before = TokenStream::new();
        for debt in &debts {
            let (span, place, ticket) = (generated(debt.name.span()), self.lent_place(debt), &debt.ticket);
            let (kind, loan) = (kind_of(span, &place), loan_of(debt));
            before.extend(quote_spanned! {span=>
                let #loan = #kind.loan(#place);
                #[allow(unused_variables)]
                let #ticket = #loan.ticket();
            });
        }
        Loans { before, debts, ..Loans::default() }
    }

    /// Declares the closure's own copies of its lent variables, and adds the code that reads and stores them
    /// to `loans`. Call it inside the closure's scope.
    pub(super) fn receive(&mut self, loans: &mut Loans) {
        for debt in &loans.debts {
            let (span, loan) = (generated(debt.name.span()), loan_of(debt));
            let (p, before, copy) = (private(span), self.fresh("before", span), self.fresh("copy", span));
            let variable =
                if debt.name == "self" { self.fresh("self", span) } else { self.scope.variable(&debt.name) };
            let local =
                self.scope.declare(&debt.name, if debt.is_reference { Kind::Plain } else { Kind::Mutable });
            (local.is_exclusive, local.is_given_back) = (debt.is_reference, true);
            if variable != debt.name {
                local.alias =
                    Some(Alias { variable: variable.clone(), meaning: quote_spanned!(span=> #p::Variable) });
            }
            let (held, lend) = match debt.is_reference {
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
    fn open(&mut self, debts: &[Debt]) -> TokenStream {
        let opening = |debt: &Debt| {
            let span = generated(debt.name.span());
            let (variable, place, ticket) =
                (self.fresh("lending", span), self.lent_place(debt), &debt.ticket);
            self.lendings.push(Lending { variable: variable.clone(), debt: debt.clone() });
            quote_spanned!(span=> if #variable.of(#ticket).is_staged() { #variable.if_staged(); #variable.open(#ticket, &#place); })
        };
        debts.iter().map(opening).collect()
    }

    /// Stages a use of a local that holds a closure, which opens the closure's loans. Returns `None` for any
    /// other expression.
    pub(super) fn closure_variable(&mut self, expr: &Expr, is_called: bool) -> Option<TokenStream> {
        let name = name(expr)?;
        let Closure { debts, has_own_state } = self.scope.find(name)?.closure.clone()?;
        self.scope.mention(name);
        if let Some(hidden) = debts.iter().find(|debt| {
            self.scope.position(&debt.name).is_none_or(|position| {
                position != debt.position
                    && !self.scope.find(&debt.name).is_some_and(|local| local.is_given_back)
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
        let lent: Vec<Debt> =
            debts.into_iter().filter(|debt| self.is_in_call && !self.scope.is_captured(&debt.name)).collect();
        if lent.is_empty() {
            return Some(name.to_token_stream());
        }
        let opening = self.open(&lent);
        Some(quote_spanned!(generated(name.span())=> ({ #opening #name })))
    }

    /// Generates a call of the guard's `method`, which writes the closure's changes back, for each open loan
    /// from position `first` on.
    pub(super) fn repay(&mut self, first: usize, method: &str) -> TokenStream {
        let lendings = self.lendings.split_off(first);
        let repayment = |Lending { variable, debt }: &Lending| {
            let (span, place) = (variable.span(), self.lent_place(debt));
            let method = Ident::new(method, span);
            quote_spanned!(span=> if #variable.is_staged() { #variable.if_staged(); #variable.#method(&mut #place); })
        };
        let repayments = lendings.iter().map(repayment).collect();
        self.lendings.extend(lendings);
        repayments
    }

    /// Stages a call or a `for` with `stage`, and then writes back the loans that were opened inside it. The
    /// outermost call of a nest also declares their guards.
    pub(super) fn lending(&mut self, at: Span, stage: impl FnOnce(&mut Self) -> TokenStream) -> TokenStream {
        let (first, is_nested) = (self.lendings.len(), std::mem::replace(&mut self.is_in_call, true));
        let call = stage(self);
        self.is_in_call = is_nested;
        if self.lendings.len() == first {
            return call;
        }
        let (span, repayments) = (generated(at), self.repay(first, "repay"));
        let call = quote_spanned!(span=> match #call { __result => { #repayments __result } });
        if is_nested {
            return quote!((#call));
        }
        let (p, variables): (_, Vec<_>) =
            (private(span), self.lendings.drain(first..).map(|it| it.variable).collect());
        let news = variables.iter().map(|_| quote_spanned!(span=> #p::Lending::default()));
        quote_spanned!(span=> (match (#(#news,)*) { (#(#variables,)*) => #call }))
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
fn loan_of(debt: &Debt) -> Ident {
    Ident::new(&format!("{}_loan", debt.ticket), debt.ticket.span())
}
