//! An interpreter for `macro_rules!`: matches an invocation against each rule, and fills in the template of
//! the first rule that matches.
//!
//! ```text
//! rule        ($($x:expr),*) => { 0 $(+ $x)* }
//! input       a, b * c
//! expansion   0 + a + (b * c)
//! ```

use std::collections::BTreeMap;

use proc_macro2::{Delimiter, Group, Ident, Spacing, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Result, Token};

use super::hygiene::unmarked;

/// A piece of a rule's pattern or of its template.
enum Piece {
    Token(TokenTree),
    Group(Group, Vec<Piece>),
    /// A metavariable: `$name` in a template, or `$name:kind` in a pattern.
    Variable(Ident, Option<Ident>),
    /// A repetition `$(..) separator operator`, where the operator is `*`, `+` or `?`.
    Repeated(Vec<Piece>, Vec<TokenTree>, char),
}

/// The input that a metavariable has matched, with one level of `Repeated` for each repetition around it.
#[derive(Clone)]
enum Matched {
    Fragment(TokenStream),
    Repeated(Vec<Matched>),
}

type Bindings = BTreeMap<String, Matched>;

fn is_punct(token: Option<&TokenTree>, among: &str) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if among.contains(punct.as_char()))
}

/// Parses a rule's pattern or template.
fn pieces(tokens: TokenStream, is_pattern: bool) -> Vec<Piece> {
    let (mut tokens, mut all) = (tokens.into_iter().peekable(), Vec::new());
    while let Some(token) = tokens.next() {
        let is_dollar = is_punct(Some(&token), "$");
        all.push(match (token, tokens.next_if(|next| is_dollar && !matches!(next, TokenTree::Punct(_)))) {
            (_, Some(TokenTree::Ident(name))) if name == "crate" => Piece::Token(name.into()),
            (_, Some(TokenTree::Ident(name))) => {
                let kind = tokens
                    .next_if(|colon| is_pattern && is_punct(Some(colon), ":"))
                    .and_then(|_| tokens.next());
                Piece::Variable(name, kind.and_then(|kind| syn::parse2(kind.into()).ok()))
            }
            (_, Some(TokenTree::Group(group))) => {
                let mut after: Vec<TokenTree> = tokens.next().into_iter().collect();
                // In `$(..)+*` the `+` is the separator.
                while let Some(next) = tokens.next_if(|next| {
                    !is_punct(after.last(), "*+?") || after.len() == 1 && is_punct(Some(next), "*+")
                }) {
                    after.push(next);
                }
                let operator = after.pop().and_then(|operator| operator.to_string().chars().next());
                if let Some(TokenTree::Punct(last)) = after.last_mut() {
                    *last = proc_macro2::Punct::new(last.as_char(), Spacing::Alone);
                }
                Piece::Repeated(pieces(group.stream(), is_pattern), after, operator.unwrap_or('*'))
            }
            (TokenTree::Group(group), _) => Piece::Group(group.clone(), pieces(group.stream(), is_pattern)),
            (token, _) => Piece::Token(token),
        });
    }
    all
}

/// Returns the names of the metavariables in `pieces`, at any depth.
fn variables(pieces: &[Piece]) -> Vec<String> {
    let of_piece = |piece: &Piece| match piece {
        Piece::Token(_) => Vec::new(),
        Piece::Variable(name, _) => vec![name.to_string()],
        Piece::Group(_, inner) | Piece::Repeated(inner, ..) => variables(inner),
    };
    pieces.iter().flat_map(of_piece).collect()
}

/// Parses one token tree as `macro_rules!` counts them: `=>` and `'a` are one token each.
fn token_tree(input: ParseStream<'_>) -> Result<TokenStream> {
    const OPERATORS: &str = "== != <= >= && || += -= *= /= %= ^= &= |= << >> <<= >>= .. ..= ... :: -> => <-";
    if input.peek(syn::Lifetime) {
        return Ok(input.parse::<syn::Lifetime>()?.into_token_stream());
    }
    let mut tokens = vec![input.parse::<TokenTree>()?];
    while let (Some(TokenTree::Punct(last)), Some((next, _))) = (tokens.last(), input.cursor().punct()) {
        let longer: String = tokens.iter().map(TokenTree::to_string).chain([next.to_string()]).collect();
        if last.spacing() == Spacing::Alone || !OPERATORS.split(' ').any(|operator| operator == longer) {
            break;
        }
        tokens.push(input.parse()?);
    }
    if let Some(TokenTree::Punct(last)) = tokens.last_mut() {
        let span = last.span();
        *last = proc_macro2::Punct::new(last.as_char(), Spacing::Alone);
        last.set_span(span);
    }
    Ok(tokens.into_iter().collect())
}

/// Parses the input for a metavariable whose fragment specifier is `kind`.
fn fragment(kind: &Ident, input: ParseStream<'_>) -> Result<TokenStream> {
    // Parentheses keep an expression together, as in `2 * $x`.
    let whole = |tokens| TokenTree::from(Group::new(Delimiter::Parenthesis, tokens)).into();
    Ok(match &*kind.to_string() {
        "expr" | "expr_2021" => match input.parse::<syn::Expr>()? {
            simple @ (syn::Expr::Path(_) | syn::Expr::Lit(_) | syn::Expr::Paren(_)) => {
                simple.into_token_stream()
            }
            other => whole(other.into_token_stream()),
        },
        "literal" => match (input.parse::<Option<Token![-]>>()?, input.parse::<syn::Lit>()?) {
            (None, literal) => literal.into_token_stream(),
            (minus, literal) => {
                Group::new(Delimiter::None, quote::quote!(#minus #literal)).into_token_stream()
            }
        },
        "ident" if input.peek(Token![_]) => return Err(input.error("expected a name")),
        "ident" => Ident::parse_any(input)?.into_token_stream(),
        "ty" => input.parse::<syn::Type>()?.into_token_stream(),
        "pat" => syn::Pat::parse_multi_with_leading_vert(input)?.into_token_stream(),
        "pat_param" => syn::Pat::parse_single(input)?.into_token_stream(),
        "path" => input.parse::<syn::Path>()?.into_token_stream(),
        "block" => input.parse::<syn::Block>()?.into_token_stream(),
        "item" => input.parse::<syn::Item>()?.into_token_stream(),
        "meta" => input.parse::<syn::Meta>()?.into_token_stream(),
        "vis" => input.parse::<syn::Visibility>()?.into_token_stream(),
        "lifetime" => input.parse::<syn::Lifetime>()?.into_token_stream(),
        // A `stmt` fragment does not include its semicolon, but is a complete statement in the template.
        "stmt" => {
            let keyword = input.parse::<Option<Token![let]>>()?;
            let mut tokens = keyword.into_token_stream();
            if keyword.is_some() {
                tokens.extend(syn::Pat::parse_single(input)?.into_token_stream());
                if let Some(colon) = input.parse::<Option<Token![:]>>()? {
                    tokens
                        .extend([colon.into_token_stream(), input.parse::<syn::Type>()?.into_token_stream()]);
                }
                tokens.extend(input.parse::<Token![=]>()?.into_token_stream());
            }
            let value = input.parse::<syn::Expr>()?;
            quote::quote!(#tokens #value;)
        }
        _ => token_tree(input)?,
    })
}

/// Parses one token, and fails unless it equals `wanted`. Hygiene marks are ignored.
fn expect(wanted: &TokenTree, input: ParseStream<'_>) -> Result<()> {
    let text = |token: &TokenTree| {
        if let TokenTree::Ident(name) = token { unmarked(name) } else { token.to_string() }
    };
    if text(&input.parse()?) == text(wanted) {
        Ok(())
    } else {
        Err(input.error("another token was expected"))
    }
}

/// Matches `pattern` against the start of `input`, and adds its metavariables to `bindings`. Repetitions are
/// greedy, and never give back an iteration.
fn take(pattern: &[Piece], input: ParseStream<'_>, bindings: &mut Bindings) -> Result<()> {
    for piece in pattern {
        match piece {
            Piece::Token(wanted) => expect(wanted, input)?,
            Piece::Variable(name, kind) => {
                let kind = kind.as_ref().ok_or_else(|| input.error("a variable has no kind"))?;
                bindings.insert(name.to_string(), Matched::Fragment(fragment(kind, input)?));
            }
            Piece::Group(wanted, inner) => match input.parse()? {
                TokenTree::Group(group) if group.delimiter() == wanted.delimiter() => {
                    (|input: ParseStream<'_>| take(inner, input, bindings)).parse2(group.stream())?
                }
                _ => return Err(input.error("a bracket was expected")),
            },
            Piece::Repeated(inner, separator, operator) => {
                let mut rounds: Vec<Bindings> = Vec::new();
                while !input.is_empty() && (*operator != '?' || rounds.is_empty()) {
                    let (ahead, mut round) = (input.fork(), Bindings::new());
                    let separated =
                        separator.iter().filter(|_| !rounds.is_empty()).try_for_each(|it| expect(it, &ahead));
                    if separated.and_then(|()| take(inner, &ahead, &mut round)).is_err()
                        || ahead.cursor() == input.cursor()
                    {
                        break;
                    }
                    input.advance_to(&ahead);
                    rounds.push(round);
                }
                if *operator == '+' && rounds.is_empty() {
                    return Err(input.error("a repetition was expected"));
                }
                for name in variables(inner) {
                    let each = rounds.iter_mut().filter_map(|round| round.remove(&name)).collect();
                    bindings.insert(name, Matched::Repeated(each));
                }
            }
        }
    }
    Ok(())
}

/// Fills in `template`. `own` maps each token that comes from the template itself. Returns `None` if a
/// metavariable is unbound, or is used at the wrong depth of repetition.
fn fill(
    template: &[Piece],
    bindings: &Bindings,
    own: &dyn Fn(&TokenTree) -> TokenTree,
) -> Option<TokenStream> {
    let mut tokens = TokenStream::new();
    for piece in template {
        match piece {
            Piece::Token(token) => tokens.extend([own(token)]),
            Piece::Group(group, inner) => {
                let mut filled = Group::new(group.delimiter(), fill(inner, bindings, own)?);
                filled.set_span(own(&TokenTree::Group(group.clone())).span());
                tokens.extend([TokenTree::Group(filled)]);
            }
            Piece::Variable(name, _) => match bindings.get(&name.to_string())? {
                Matched::Fragment(fragment) => tokens.extend(fragment.clone()),
                Matched::Repeated(_) => return None,
            },
            Piece::Repeated(inner, separator, _) => {
                let repeats = |name| match bindings.get(&name) {
                    Some(Matched::Repeated(each)) => Some((name, each)),
                    _ => None,
                };
                let repeated: Vec<_> = variables(inner).into_iter().filter_map(repeats).collect();
                for n in 0..repeated.iter().map(|(_, each)| each.len()).max()? {
                    let mut round: Bindings = variables(inner)
                        .into_iter()
                        .filter(|name| repeated.iter().all(|it| it.0 != *name))
                        .filter_map(|name| Some((name.clone(), bindings.get(&name)?.clone())))
                        .collect();
                    for (name, each) in &repeated {
                        round.insert(name.clone(), each.get(n)?.clone());
                    }
                    tokens.extend(separator.iter().filter(|_| n > 0).map(own));
                    tokens.extend(fill(inner, &round, own)?);
                }
            }
        }
    }
    Some(tokens)
}

/// Returns the expansion of `input` by the first of `rules` that matches it. `own` maps each token that comes
/// from the template, which lets the caller apply hygiene.
pub fn expansion(
    name: &Ident,
    rules: &TokenStream,
    input: &TokenStream,
    own: &dyn Fn(&TokenTree) -> TokenTree,
) -> Result<TokenStream> {
    let groups = rules
        .clone()
        .into_iter()
        .filter_map(|token| if let TokenTree::Group(group) = token { Some(group) } else { None });
    let groups: Vec<Group> = groups.collect();
    let error = |problem| Error::new(name.span(), format!("`{}!` {problem}", unmarked(name)));
    if groups.is_empty() {
        return Err(error(
            "has a `#[cfg]`, so a kernel cannot tell which definition holds; write a `#[kernel]` function",
        ));
    }
    for [pattern, template] in groups.as_chunks().0 {
        let (pattern, mut bindings) = (pieces(pattern.stream(), true), Bindings::new());
        if (|input: ParseStream<'_>| take(&pattern, input, &mut bindings)).parse2(input.clone()).is_ok() {
            return fill(&pieces(template.stream(), false), &bindings, own).ok_or_else(|| {
                error("has a variable that its pattern does not bind at that depth; write a `#[kernel]` function")
            });
        }
    }
    Err(error("has no rule that matches these arguments"))
}
