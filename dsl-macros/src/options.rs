//! The arguments of `#[kernel(..)]`.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote_spanned;
use syn::Error;

use crate::paths::private;

/// What `arguments` make of an item that has been staged. After an error the item is still there, so that its uses compile.
pub fn apply(arguments: TokenStream, staged: TokenStream) -> TokenStream {
    let mut tokens: Vec<TokenTree> = staged.into_iter().collect();
    let is_function = tokens.iter().any(|token| matches!(token, TokenTree::Ident(word) if word == "fn"));
    let refusal = match (&arguments.into_iter().collect::<Vec<_>>()[..], tokens.last_mut()) {
        ([], _) => None,
        ([TokenTree::Ident(word)], Some(TokenTree::Group(body))) if word == "fused" && is_function => {
            let (p, rest) = (private(word.span()), body.clone());
            *body = Group::new(Delimiter::Brace, quote_spanned!(word.span()=> #p::fuse(); #rest));
            None
        }
        ([TokenTree::Ident(word)], _) if word == "fused" => {
            Some(Error::new(word.span(), "`fused` goes on the function that is the kernel's entry point"))
        }
        ([first, ..], _) => {
            let message =
                "the only argument of `#[kernel]` is `fused`; the threads per block are given to `capture`";
            Some(Error::new(first.span(), message))
        }
    };
    tokens.into_iter().chain(refusal.into_iter().flat_map(Error::into_compile_error)).collect()
}
