//! The arguments of `#[kernel(..)]`.

use proc_macro2::{Ident, Span, TokenStream};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Item, Token};

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Where `fused` is written, if it is.
    pub fused: Option<Span>,
    /// Whether the host can call the item too.
    pub host: bool,
}

impl Options {
    /// The options for `item`. After an error it is staged without them, so that its uses compile.
    pub fn parse(arguments: TokenStream, item: &Item) -> Result<Options, Error> {
        const UNKNOWN: &str = "the arguments of `#[kernel]` are `host` and `fused`; the threads per block are given to `capture`";
        let (start, mut options) = (arguments.span(), Options::default());
        let words = Punctuated::<Ident, Token![,]>::parse_terminated.parse2(arguments);
        for word in words.map_err(|_| Error::new(start, UNKNOWN))? {
            match item {
                _ if word == "host" => options.host = true,
                Item::Fn(_) if word == "fused" => options.fused = Some(word.span()),
                _ if word == "fused" => {
                    return Err(Error::new(
                        word.span(),
                        "`fused` goes on the function that is the kernel's entry point",
                    ));
                }
                _ => return Err(Error::new(word.span(), UNKNOWN)),
            }
        }
        Ok(options)
    }
}
