//! Expands the user's `macro_rules!` macros in a kernel's body.
//!
//! rustc would expand them only after `#[kernel]` has run, which would leave their literals and control flow
//! unstaged.
//!
//! ```text
//! macro_rules! clip { ($x:expr) => { if $x < 0 { 0 } else { $x } } }
//!
//! clip!(a + b)   =>   (if (a + b) < 0 { 0 } else { (a + b) })
//! ```

use std::collections::VecDeque;

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::visit_mut::VisitMut;
use syn::{Block, Error, Expr, Item, Macro, Pat, Result, Stmt};

use super::definitions;
use super::hygiene::{Unmark, mark, marked, plain};
use super::matcher::expansion;
use crate::kernel::parse::name;
use crate::kernel::parse::pattern::Pattern;
use crate::kernel::parse::scoped::{self, Bound, Visitor};
use crate::paths::generated;

/// The most expansions in one function.
const MOST_EXPANSIONS: usize = 20_000;
/// The deepest nesting of expansions, which is rustc's default recursion limit.
const MOST_NESTED: usize = 128;

/// The macros of `std` and of this library, which are never looked for in the source file.
const BUILT_IN: &str = "assert assert_eq assert_ne debug_assert debug_assert_eq debug_assert_ne panic unreachable todo \
    unimplemented print println matches comptime kernel_fn cfg line column file module_path stringify concat env";

struct Definition {
    name: String,
    rules: TokenStream,
    /// How many of the body's variables are in scope at the definition, or `None` if it is outside the body.
    bound: Option<usize>,
}

/// One expansion of a macro. Its position in `Expander::expansions` is the number that marks its names.
struct Expansion {
    /// The `bound` of the macro's [`Definition`].
    bound: Option<usize>,
    /// How many expansions enclose this one.
    depth: usize,
    /// The name of the outermost invocation, which is in the user's own code.
    origin: Ident,
}

#[derive(Default)]
struct Expander {
    /// The definitions inside the body that are in scope.
    definitions: Vec<Definition>,
    /// The length of `definitions` at the start of each open block.
    blocks: Vec<usize>,
    /// The definitions above the kernel in its source file, which is read on first need.
    of_file: Option<Vec<Definition>>,
    expansions: Vec<Expansion>,
    /// The marked names that patterns bind, which keep their marks.
    variables: Vec<Ident>,
    /// The macros from the source file that have been expanded.
    used: Vec<Ident>,
}

/// Expands the user's macros in `body`, in place. Returns a `use` for each macro that was found in the source
/// file, so that rustc checks that it is really in scope.
pub fn expand(body: &mut Expr) -> TokenStream {
    if !body.to_token_stream().to_string().contains('!') {
        return TokenStream::new();
    }
    let mut expander = Expander::default();
    scoped::walk(&mut expander, body);
    if !expander.expansions.is_empty() {
        Unmark { variables: expander.variables }.visit_expr_mut(body);
    }
    let used = expander.used;
    quote!(#(#[allow(unused_imports)] use #used as _;)*)
}

impl Expander {
    /// Returns the expansion of `call`, or `None` if the macro is not one of the user's.
    fn tokens(&mut self, call: &Macro) -> Option<Result<TokenStream>> {
        let written = call.path.get_ident()?;
        let (name, outer) = (plain(written), mark(written).and_then(|number| self.expansions.get(number)));
        let (depth, origin) =
            outer.map_or((0, written.clone()), |outer| (outer.depth + 1, outer.origin.clone()));
        let is_it = |definition: &&Definition| name == definition.name;
        let definition = match self.definitions.iter().rfind(is_it) {
            Some(definition) => definition,
            None if BUILT_IN.split_whitespace().any(|known| name == known) => return None,
            None => {
                let read = |(name, rules)| Definition { name, rules, bound: None };
                let all = self
                    .of_file
                    .get_or_insert_with(|| definitions::above(&origin).into_iter().map(read).collect());
                let definition = all.iter().rfind(is_it)?;
                self.used.extend(
                    (!self.used.contains(&name)).then(|| Ident::new(&definition.name, origin.span())),
                );
                definition
            }
        };
        if depth > MOST_NESTED || self.expansions.len() > MOST_EXPANSIONS {
            let message = format!(
                "`{name}!` nests more than {MOST_NESTED} deep, or expands more than {MOST_EXPANSIONS} times"
            );
            return Some(Err(Error::new(origin.span(), message)));
        }
        let (number, bound, at) = (self.expansions.len(), definition.bound, origin.span());
        let own = |token: &TokenTree| {
            let mut token =
                if let TokenTree::Ident(name) = token { marked(name, number).into() } else { token.clone() };
            // Tokens that were read from the file have no span of their own. Their names get a hygienic one,
            // so that they cannot refer to the kernel's variables.
            if bound.is_none() {
                token.set_span(if matches!(&token, TokenTree::Ident(_)) { generated(at) } else { at });
            }
            token
        };
        let tokens = expansion(&Ident::new(&name.to_string(), at), &definition.rules, &call.tokens, &own);
        self.expansions.push(Expansion { bound, depth, origin });
        Some(tokens)
    }

    /// Resolves a name that a template uses without binding it. It must mean what it means at the macro's
    /// definition, so the result is a compile error if a later variable shadows it.
    fn free_name(&self, name: &Ident, bound: &Bound) -> Expr {
        let (name, at_definition) =
            (plain(name), mark(name).and_then(|number| self.expansions.get(number)?.bound));
        match bound.position(&name).zip(at_definition) {
            Some((position, depth)) if position >= depth => {
                let message = format!(
                    "the macro means another `{name}` than the one in scope where it is used; rename one"
                );
                refusal(&Error::new(name.span(), message))
            }
            _ => syn::parse_quote!(#name),
        }
    }
}

fn refusal(error: &Error) -> Expr {
    Expr::Verbatim(crate::kernel::refuse(error.span(), &error.to_string()))
}

impl Visitor for Expander {
    fn block_starts(&mut self) {
        self.blocks.push(self.definitions.len());
    }

    fn block_ends(&mut self) {
        self.definitions.truncate(self.blocks.pop().unwrap_or_default());
    }

    fn pat(&mut self, pat: &mut Pat) {
        self.variables.extend(
            Pattern::irrefutable(pat).names().into_iter().filter(|name| mark(name).is_some()).cloned(),
        );
    }

    fn stmt(&mut self, stmt: &mut Stmt, _: &mut VecDeque<Stmt>, bound: &Bound) -> Option<Vec<Stmt>> {
        let call = match stmt {
            Stmt::Item(Item::Macro(syn::ItemMacro { ident: Some(name), mac, .. })) => {
                let (name, rules) = (plain(name).to_string(), mac.tokens.clone());
                self.definitions.push(Definition { name, rules, bound: Some(bound.depth()) });
                return None;
            }
            Stmt::Macro(call) => call,
            _ => return None,
        };
        let mut stmts = self
            .tokens(&call.mac)?
            .and_then(|tokens| Block::parse_within.parse2(tokens))
            .unwrap_or_else(|error| vec![Stmt::Expr(refusal(&error), None)]);
        // `parse_within` returns a lone `;` as an empty expression.
        stmts.retain(|stmt| !matches!(stmt, Stmt::Expr(Expr::Verbatim(nothing), _) if nothing.is_empty()));
        if let Some(Stmt::Expr(_, end @ None) | Stmt::Macro(syn::StmtMacro { semi_token: end @ None, .. })) =
            stmts.last_mut()
        {
            *end = call.semi_token;
        }
        Some(stmts)
    }

    fn expr(&mut self, expr: &mut Expr, bound: &Bound) -> bool {
        while let Expr::Macro(call) = expr
            && let Some(tokens) = self.tokens(&call.mac)
        {
            let parse = |tokens: TokenStream| {
                syn::parse2(tokens.clone()).or_else(|_| syn::parse2(quote!({ #tokens })))
            };
            let inner: Expr = tokens.and_then(parse).unwrap_or_else(|error| refusal(&error));
            *expr = if let Expr::Macro(_) = inner {
                inner
            } else {
                Expr::Paren(syn::ExprParen {
                    attrs: Vec::new(),
                    paren_token: syn::token::Paren(generated(call.mac.bang_token.span)),
                    expr: inner.into(),
                })
            };
        }
        if let (Expr::Path(_), Some(name)) =
            (&*expr, name(expr).filter(|name| mark(name).is_some() && !bound.has(name)))
        {
            *expr = self.free_name(name, bound);
        }
        true
    }
}
