//! Closures that change the variables which they capture. The library's `staging::loans` shows what they become.
//!
//! A closure is lent its variables by the nest of calls that it stands in, or that its name stands in. After each of
//! those calls the variables get what the closure has changed, so that later arguments see it.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, ExprClosure, Stmt};

use super::scope::{Alias, Kind};
use super::{Stager, kind_of};
use crate::kernel::parse::captures::{Capture, captures, is_replaced};
use crate::kernel::parse::{identity, name};
use crate::kernel::refuse;
use crate::paths::{generated, private};

/// A variable that a closure may change.
#[derive(Clone)]
pub struct Debt {
    /// The variable's name, and its position among the locals, which shows if it has been shadowed.
    name: Ident,
    position: usize,
    /// Whether it is a `&mut`, whose target is what may change.
    is_reference: bool,
    /// The local that holds the loan's `Ticket`.
    ticket: Ident,
}

/// What is known of a local that holds a closure.
#[derive(Clone, Default)]
pub struct Closure {
    debts: Vec<Debt>,
    /// Whether it changes copies of its own, which would be copied again if the closure were.
    has_own_state: bool,
}

/// A loan that the current nest of calls keeps open.
pub struct Lending {
    variable: Ident,
    debt: Debt,
}

/// What a closure's own code needs for its loans.
#[derive(Default)]
pub struct Loans {
    /// Statements that stand before the closure.
    pub before: TokenStream,
    /// Statements for the start and the end of its body.
    pub start: TokenStream,
    pub end: TokenStream,
    debts: Vec<Debt>,
}

impl Stager {
    /// The place that a debt is of.
    fn lent_place(&mut self, debt: &Debt) -> TokenStream {
        self.scope.may_change(&debt.name);
        let variable = self.scope.variable(&debt.name);
        if debt.is_reference {
            quote_spanned!(generated(variable.span())=> (*#variable))
        } else {
            quote!(#variable)
        }
    }

    /// The variables that a closure must be lent. `later` are the statements after its `let`, if it has one.
    fn debts(&mut self, closure: &ExprClosure, later: &[Stmt]) -> Vec<Debt> {
        let mut debts: Vec<Debt> = Vec::new();
        for (name, capture) in captures(closure) {
            let (Some(local), Some(position)) = (self.scope.find(&name), self.scope.position(&name)) else {
                continue;
            };
            // Only a `&mut` can be changed without being `mut`.
            let is_reference = local.is_exclusive
                || (local.kind, capture) == (Kind::Plain, Capture::Changed) && local.closure.is_none();
            let own = match (local.kind, capture) {
                _ if is_reference => true,
                // In plain Rust a closure that changed it would forbid the assignment.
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

    /// The loans of a closure that is an argument, which the calls around it keep open.
    pub(super) fn loans_to_argument(&mut self, closure: &ExprClosure) -> Loans {
        if !self.is_in_call {
            return Loans::default();
        }
        let mut debts = self.debts(closure, &[]);
        // A `move` closure would change its own copy, and go on with that if it were copied.
        debts.retain(|debt| closure.capture.is_none() || debt.is_reference);
        let mut loans = self.loans(debts);
        let opening = self.open(&loans.debts.clone());
        loans.before.extend(opening);
        loans
    }

    /// The loans of a closure that a `let` names, and what to remember of it.
    pub(super) fn loans_to_variable(&mut self, closure: &ExprClosure, later: &[Stmt]) -> (Loans, Closure) {
        let (mut debts, mut copies) = (self.debts(closure, later), TokenStream::new());
        let (outer, changes) = (debts.clone(), captures(closure));
        let mut has_own_state = false;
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
        // Inside the closure the variables have the names that the user wrote.
        (loans.debts, loans.before) = (outer, [copies, loans.before].into_iter().collect());
        (loans, Closure { debts, has_own_state })
    }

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

    /// Declares a closure's copies of the variables that it is lent, inside the closure's scope.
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

    /// Statements that open these loans until the current nest of calls ends.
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

    /// A local that holds a closure, with its loans opened. `None` for any other expression.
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

    /// Statements that give the variables of the loans from `first` on what their closures have changed.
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

    /// Stages a call or a `for`, which may be lent closures. The loans end with the outermost of a nest of calls.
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

    /// Stages code that is no direct part of the calls around it.
    pub(super) fn outside_calls<R>(&mut self, stage: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.is_in_call, false);
        let staged = stage(self);
        self.is_in_call = outer;
        staged
    }
}

/// The local that holds a debt's `Loan`, until the closure takes that.
fn loan_of(debt: &Debt) -> Ident {
    Ident::new(&format!("{}_loan", debt.ticket), debt.ticket.span())
}
