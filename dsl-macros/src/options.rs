//! Parses the arguments of `#[kernel(..)]`.
//!
//! ```text
//! #[kernel(host, fused)]   =>   Options { host: true, fused: Some(span) }
//! ```

use proc_macro2::{Ident, Span, TokenStream};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Item, Token};

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// The span of `fused`, if it is given.
    pub fused: Option<Span>,
    /// Whether the host can call the item too.
    pub host: bool,
}

impl Options {
    /// Parses the attribute's `arguments` for `item`. After an error the caller stages the item with the
    /// default options, so that its uses cause no further errors.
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
