//! Stages the macros of `std` that a kernel may use, and `comptime!`. The user's own macros have been
//! expanded already. Any other macro could hide control flow, so it is an error.
//!
//! ```text
//! assert!(i < n, "bad {i}")
//!
//! if i < n {} else {   // staged as any other `if`
//!     let mut shown = Shown::default();
//!     let i = AsStaged.show(&i, &mut shown);
//!     panic_unless(lit(false), shown, "bad {i}", move |words| format!("bad {}", i(words)))
//! }
//! ```

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Lit, LitStr, Macro, Pat, Token, parse_quote_spanned};

use super::Stager;
use super::expr::{equality, lifted};
use crate::kernel::parse::format::captured_names;
use crate::kernel::parse::library::is_in_std;
use crate::kernel::parse::peeled;
use crate::kernel::parse::subject::matches_parts;
use crate::kernel::refuse;
use crate::paths::{generated, private};

/// The macros that expand to a host constant, and evaluate none of the kernel's code.
const CONSTANTS: [&str; 8] = ["cfg", "line", "column", "file", "module_path", "stringify", "concat", "env"];

fn name(call: &Macro) -> String {
    call.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default()
}

/// Returns the text that starts the message, if `name` is a macro that always panics.
fn panic_prefix(name: &str) -> Option<&'static str> {
    match name {
        "panic" => Some(""),
        "unreachable" => Some("internal error: entered unreachable code"),
        "todo" => Some("not yet implemented"),
        "unimplemented" => Some("not implemented"),
        _ => None,
    }
}

pub fn panics(call: &Macro) -> bool {
    panic_prefix(&name(call)).is_some()
}

/// The code for a message, which the host formats from the words that the device records.
#[derive(Default)]
struct Message {
    /// The statements that add the message's arguments to `__shown`.
    setup: TokenStream,
    /// The pieces of the text, as expressions that may use `__words`.
    pieces: Vec<TokenStream>,
    /// The text without its values, for a panic that has too many of them to record.
    plain: String,
}

impl Message {
    fn text(&mut self, text: &str) {
        self.pieces.push(text.to_token_stream());
        self.plain += text;
    }

    /// Generates the whole message. `call` is given the `Shown` and the formatting closure, and generates the
    /// call that takes them.
    fn send(self, at: Span, call: impl FnOnce(TokenStream, TokenStream) -> TokenStream) -> TokenStream {
        let (span, Message { setup, pieces, .. }) = (generated(at), self);
        let p = private(span);
        let format = quote_spanned!(span=> move |__words: &[u64]| [#(&*#pieces),*].concat::<str>());
        let call = call(quote_spanned!(span=> __shown), format);
        quote_spanned!(span=> { #[allow(unused_mut)] let mut __shown = #p::Shown::default(); #setup #call })
    }

    fn panic(self, at: Span) -> TokenStream {
        let (p, plain) = (private(at), self.plain.clone());
        self.send(
            at,
            |shown, format| quote_spanned!(at=> #p::panic_unless(#p::lit(false), #shown, #plain, #format)),
        )
    }
}

impl Stager {
    /// Adds a staged `value` to a message. Returns the expression for its host value inside the formatting
    /// closure.
    fn show(&mut self, at: Span, value: &TokenStream, message: &mut Message) -> TokenStream {
        let (span, name) = (generated(at), self.fresh("argument", at));
        let p = private(span);
        message.setup.extend(quote_spanned! {span=>
            let #name = match &(#value) { __value => (&&#p::probe(__value)).__viewed_side().show(__value, &mut __shown) };
        });
        quote_spanned!(span=> #name(__words))
    }

    /// Adds a format string and its arguments to a message.
    fn format(&mut self, arguments: &[Expr], message: &mut Message) {
        let Some((first, rest)) = arguments.split_first() else { return };
        let Expr::Lit(syn::ExprLit { lit: Lit::Str(format), .. }) = peeled(first) else {
            return message
                .pieces
                .push(refuse(first.span(), "in a kernel, the format must be a string literal"));
        };
        let (mut implicit, mut staged) = (captured_names(&format.value()), Vec::new());
        for argument in rest {
            let (name, value) = match argument {
                Expr::Assign(named) => (Some(named.left.to_token_stream()), &*named.right),
                positional => (None, positional),
            };
            implicit.retain(|other| name.as_ref().is_none_or(|name| name.to_string() != *other));
            let (name, operand) = (name.iter(), self.expr(value));
            let shown = self.show(value.span(), &operand, message);
            staged.push(quote!(#(#name =)* #shown));
        }
        for name in implicit.iter().map(|name| Ident::new(name, format.span())) {
            let operand = self.expr(&syn::parse_quote!(#name));
            let shown = self.show(format.span(), &operand, message);
            staged.push(quote!(#name = #shown));
        }
        message.plain += &LitStr::value(format);
        message.pieces.push(quote_spanned!(generated(format.span())=> ::std::format!(#format #(, #staged)*)));
    }

    /// Generates a panic unless `cond` holds. The message's arguments are evaluated only on failure, as in
    /// Rust.
    fn assert(
        &mut self,
        at: Span,
        cond: &TokenStream,
        message: impl FnOnce(&mut Self, &mut Message),
    ) -> TokenStream {
        let fail = |stager: &mut Self| {
            let mut text = Message::default();
            message(stager, &mut text);
            text.panic(at)
        };
        self.branch(at, cond, |_| quote!(()), fail)
    }

    /// Stages `assert_eq!` if `equal`, and otherwise `assert_ne!`. `rest` is the optional message.
    fn assert_comparison(
        &mut self,
        at: Span,
        equal: bool,
        [left, right]: [&Expr; 2],
        rest: &[Expr],
    ) -> TokenStream {
        let (span, values) = (generated(at), [left, right].map(|operand| self.expr(operand)));
        let names = [left, right].map(|operand| self.fresh("operand", operand.span()).into_token_stream());
        let test = equality(at, &names[0], &names[1]);
        let cond = if equal { test } else { quote_spanned!(span=> !#test) };
        let assertion = self.assert(at, &cond, |stager, message| {
            let (operator, colon) =
                (if equal { "==" } else { "!=" }, if rest.is_empty() { "" } else { ": " });
            message.text(&format!("assertion `left {operator} right` failed{colon}"));
            stager.format(rest, message);
            let [left, right] = names.each_ref().map(|name| stager.show(at, name, message));
            message
                .pieces
                .push(quote_spanned!(span=> ::std::format!("\n  left: {:?}\n right: {:?}", #left, #right)));
        });
        quote_spanned!(span=> { #(let #names = #values;)* #assertion })
    }

    pub(super) fn macro_call(&mut self, call: &Macro) -> TokenStream {
        let (name, at) = (name(call), call.path.span());
        let (p, span) = (private(at), generated(at));
        match &*name {
            // The type of `None` is inferred from its context, so it cannot be probed.
            "comptime" if call.tokens.to_string() == "None" => return call.tokens.clone(),
            "compile_error" => return call.to_token_stream(),
            "comptime" => return lifted(at, &self.comptime(&call.tokens)),
            _ if name != "kernel_fn" && call.path.segments.len() > 1 && !is_in_std(&call.path) => {
                return refuse(
                    at,
                    "a kernel can use only the macros of `std`, and those of its own file by their names alone; write a \
                     `#[kernel]` function instead",
                );
            }
            _ if let Some(parts) = matches_parts(call) => return self.matches(at, parts),
            name if CONSTANTS.contains(&name) => return lifted(at, &call.to_token_stream()),
            // A kernel behaves as a release build does, so debug assertions are only type-checked.
            "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => {
                let (plain, tokens) = (Ident::new(&name["debug_".len()..], at), &call.tokens);
                return self.expr(&parse_quote_spanned!(at=> if false { #plain!(#tokens); }));
            }
            _ => {}
        }
        let known = panic_prefix(&name).is_some()
            || ["assert", "assert_eq", "assert_ne", "print", "println", "kernel_fn"].contains(&&*name);
        let arguments: Vec<Expr> = match call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
        {
            Ok(arguments) if known => arguments.into_iter().collect(),
            Err(error) if known => return refuse(error.span(), &error.to_string()),
            _ => {
                let message = format!(
                    "a kernel cannot use `{name}!`; it has `assert!`, `assert_eq!`, `assert_ne!`, `panic!`, `println!`, \
                     `matches!`, `comptime!`, and any `macro_rules!` that is defined above it in the same file. Write a \
                     `#[kernel]` function instead, or for a host value `comptime!({name}!(..))`"
                );
                return refuse(at, &message);
            }
        };
        let mut message = Message::default();
        match (&*name, &arguments[..]) {
            ("kernel_fn", [closure]) => self.expr(closure),
            ("print" | "println", arguments) => {
                self.format(arguments, &mut message);
                message.text(if name == "println" { "\n" } else { "" });
                message.send(at, |shown, format| quote_spanned!(at=> #p::print(#shown, #format)))
            }
            ("assert", [cond, rest @ ..]) => {
                let staged = self.expr(cond);
                self.assert(at, &staged, |stager, message| match rest {
                    [] => {
                        message.plain = format!("assertion failed: {}", cond.to_token_stream());
                        message
                            .pieces
                            .push(quote!(::core::concat!("assertion failed: ", ::core::stringify!(#cond))));
                    }
                    _ => stager.format(rest, message),
                })
            }
            ("assert_eq" | "assert_ne", [left, right, rest @ ..]) => {
                self.assert_comparison(at, name == "assert_eq", [left, right], rest)
            }
            (_, arguments) if let Some(prefix) = panic_prefix(&name) => {
                match (prefix, arguments) {
                    ("", []) => message.text("explicit panic"),
                    ("", _) | (_, []) => message.text(prefix),
                    _ => message.text(&format!("{prefix}: ")),
                }
                self.format(arguments, &mut message);
                let panic = message.panic(at);
                quote_spanned!(span=> { #panic; #p::blank() })
            }
            _ => refuse(at, &format!("`{name}!` needs more arguments")),
        }
    }

    fn matches(&mut self, at: Span, parts: syn::Result<(Expr, Pat, Option<Expr>)>) -> TokenStream {
        match parts {
            Ok((subject, pat, guard)) => {
                let guard = guard.into_iter();
                self.match_arms(&parse_quote_spanned!(generated(at)=> match (#subject) { #pat #(if #guard)* => true, _ => false }))
            }
            Err(error) => refuse(error.span(), &error.to_string()),
        }
    }
}
