//! `launch!` and `exec!`, which write a launch with Obsidian's operators.
//!
//! ```text
//! launch!(out <== k <> a <> xs)     =>   k.launch((&a, &xs), &mut out)
//! exec!((blocks, k) <:> m <> xs)    =>   k.with_blocks(blocks).exec((&mut m, &xs))
//! ```

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Expr, Result};

use crate::paths::{generated, private};

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    /// `<==`, after the output.
    Assign,
    /// `<>`, before an argument that is read.
    Read,
    /// `<:>`, before a `Mutable`.
    Write,
}

const OPERATORS: [(&str, Operator); 3] =
    [("<==", Operator::Assign), ("<>", Operator::Read), ("<:>", Operator::Write)];

/// An operator, its span, and the expression after it.
struct Operand {
    operator: Operator,
    at: Span,
    expr: Expr,
}

/// Returns the operator that `tokens` start with, if any. No operator can occur in a Rust expression, so the
/// spacing between its characters is ignored.
fn operator(tokens: &[TokenTree]) -> Option<(&'static str, Operator)> {
    let is =
        |token: &TokenTree, wanted| matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted);
    OPERATORS.into_iter().find(|(text, _)| {
        text.len() <= tokens.len() && tokens.iter().zip(text.chars()).all(|(token, wanted)| is(token, wanted))
    })
}

/// Parses the expression before the next operator, and advances `rest` to that operator. If there is no
/// expression, fails with the message `missing`.
fn expression(rest: &mut &[TokenTree], at: Span, missing: &str) -> Result<Expr> {
    let end = (0..rest.len()).find(|&at| operator(&rest[at..]).is_some()).unwrap_or(rest.len());
    let (tokens, after) = rest.split_at(end);
    *rest = after;
    if tokens.is_empty() {
        return Err(Error::new(at, missing));
    }
    syn::parse2(tokens.iter().cloned().collect()).map_err(|error| {
        Error::new(
            error.span(),
            format!("{error}; put `<>` before each argument, or `<:>` before a `Mutable`"),
        )
    })
}

/// Splits a macro's input into its first expression and the operands that follow.
fn split(input: TokenStream, usage: &str) -> Result<(Expr, Vec<Operand>)> {
    let tokens: Vec<TokenTree> = input.into_iter().collect();
    let (mut rest, mut operands) = (&tokens[..], Vec::new());
    let first = expression(&mut rest, Span::call_site(), usage)?;
    while let Some((text, operator)) = operator(rest) {
        let at = rest[0].span();
        rest = &rest[text.len()..];
        let expr = expression(&mut rest, at, &format!("expected an expression after `{text}`"))?;
        operands.push(Operand { operator, at, expr });
    }
    Ok((first, operands))
}

/// Returns the elements of `expr` if it is a tuple. It looks through the invisible group in which
/// `macro_rules!` passes an expression.
fn tuple(expr: &Expr) -> Option<Vec<&Expr>> {
    match expr {
        Expr::Group(group) => tuple(&group.expr),
        Expr::Tuple(tuple) => Some(tuple.elems.iter().collect()),
        _ => None,
    }
}

/// Generates a mutable borrow of `expr`. A method call both borrows a `mut` variable and reborrows a `&mut`,
/// whereas `&mut x` would do only the first.
fn borrow_mut(expr: &Expr) -> TokenStream {
    quote_spanned!(generated(expr.span())=> (#expr).__reborrow())
}

/// Generates the call of `method` on `target`, which is `kernel` or `(blocks, kernel)`.
fn call(
    target: &Expr,
    method: TokenStream,
    operands: &[Operand],
    outputs: TokenStream,
) -> Result<TokenStream> {
    let target = match tuple(target).as_deref() {
        None => quote!((#target)),
        Some([blocks, kernel]) => quote_spanned!(generated(target.span())=> (#kernel).with_blocks(#blocks)),
        Some(_) => return Err(Error::new_spanned(target, "expected `kernel` or `(blocks, kernel)`")),
    };
    let argument = |Operand { operator, at, expr }: &Operand| match operator {
        Operator::Read => Ok(quote_spanned!(generated(expr.span())=> &(#expr))),
        Operator::Write => Ok(borrow_mut(expr)),
        Operator::Assign => Err(Error::new(*at, "`<==` comes once, after the outputs: `(a, b) <== kernel`")),
    };
    let arguments = operands.iter().map(argument).collect::<Result<Vec<_>>>()?;
    let private = private(Span::mixed_site());
    Ok(quote!({
        #[allow(unused_imports)]
        use #private::Reborrow as _;
        #target.#method((#(#arguments,)*), #outputs)
    }))
}

pub fn launch(input: TokenStream) -> Result<TokenStream> {
    const USAGE: &str =
        "expected `launch!(out <== kernel <> argument)`; a kernel without an output takes `exec!`";
    let (outputs, operands) = split(input, USAGE)?;
    let [Operand { operator: Operator::Assign, expr: target, .. }, arguments @ ..] = &operands[..] else {
        return Err(Error::new_spanned(outputs, USAGE));
    };
    let outputs = match tuple(&outputs) {
        Some(several) => {
            let several = several.into_iter().map(borrow_mut);
            quote_spanned!(generated(outputs.span())=> (#(#several,)*))
        }
        None => borrow_mut(&outputs),
    };
    call(target, quote!(launch), arguments, outputs)
}

pub fn exec(input: TokenStream) -> Result<TokenStream> {
    let (target, arguments) = split(input, "expected `exec!(kernel <:> mutable <> argument)`")?;
    if let Some(operand) = arguments.iter().find(|operand| operand.operator == Operator::Assign) {
        return Err(Error::new(
            operand.at,
            "`exec!` has no output; a kernel that returns a `Push` takes `launch!`",
        ));
    }
    call(&target, quote!(exec), &arguments, TokenStream::new())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misuse_says_what_to_write() {
        for (outcome, words) in [
            (launch(quote!()), "launch!(out <== kernel <> argument)"),
            (launch(quote!(k <> xs)), "takes `exec!`"),
            (launch(quote!(out <==)), "an expression after `<==`"),
            (launch(quote!(out <== k <> <> xs)), "an expression after `<>`"),
            (launch(quote!(out <== k <> a, xs)), "put `<>` before each argument"),
            (launch(quote!(a <== b <== k)), "`(a, b) <== kernel`"),
            (launch(quote!(out <== (1, 2, k))), "`(blocks, kernel)`"),
            (exec(quote!(out <== k)), "takes `launch!`"),
        ] {
            let message = outcome.expect_err(words).to_string();
            assert!(message.contains(words), "{message}");
        }
    }

    #[test]
    fn comparisons_and_generics_are_not_operators() {
        let input = quote!(k <> a < b <> c <= d <> Vec::<Vec<u8>>::new().len() <> f(x <> y));
        assert!(split(input, "").is_err(), "an operator in brackets is left to the expression");
        let (_, operands) = split(quote!(k <> a < b <> c <= d <:> Vec::<Vec<u8>>::new() <> -1), "").unwrap();
        let writes: Vec<bool> = operands.iter().map(|operand| operand.operator == Operator::Write).collect();
        assert_eq!(writes, [false, false, true, false]);
    }
}
