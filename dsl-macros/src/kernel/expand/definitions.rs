//! Finds the `macro_rules!` definitions that are in scope at an invocation, by reading its source file.
//!
//! A procedural macro sees its input before the macros in it are expanded, and stable Rust has no way to
//! expand them or to look them up. So this module inserts a marker before the invocation, tokenises the file,
//! and collects the definitions that precede the marker in the enclosing blocks:
//!
//! ```text
//! macro_rules! sq { ($x:expr) => { $x * $x } }   =>   [("sq", `($x:expr) => { $x * $x }`)]
//! #[kernel] fn f(x: f32) -> f32 { sq!(x) }
//! ```

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};

/// The identifier that is inserted before the invocation, to find it again among the file's tokens.
const MARKER: &str = "__pitchstone_invocation";

/// Returns the name and the rules of each definition in scope at `invocation`, innermost last. Returns none
/// if the source file cannot be read, or does not have the invocation where its span says.
pub fn above(invocation: &Ident) -> Vec<(String, TokenStream)> {
    let (mut found, span) = (Vec::new(), invocation.span().unwrap());
    let Some(source) = span.local_file().and_then(|path| std::fs::read_to_string(path).ok()) else {
        return found;
    };
    let mut lines: Vec<String> =
        source.trim_start_matches('\u{feff}').split('\n').map(str::to_owned).collect();
    let Some(line) = lines.get_mut(span.line().wrapping_sub(1)) else { return found };
    let Some((at, _)) = line.char_indices().nth(span.column().wrapping_sub(1)) else { return found };
    if line[at..].starts_with(&invocation.to_string()) {
        line.insert_str(at, &format!(" {MARKER} "));
        let is_there = lines.join("\n").parse().is_ok_and(|tokens| search(tokens, &mut found));
        found.retain(|_| is_there);
    }
    found
}

/// Adds to `found` the definitions that are in scope at the marker. Returns whether the marker is among
/// `tokens`.
fn search(tokens: TokenStream, found: &mut Vec<(String, TokenStream)>) -> bool {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    // The text of the attributes since the last item ended.
    let mut attributes = String::new();
    for (position, token) in tokens.iter().enumerate() {
        let group = match token {
            TokenTree::Ident(ident) if ident == MARKER => return true,
            TokenTree::Group(group) => group,
            TokenTree::Punct(end) if end.as_char() == ';' => {
                attributes.clear();
                continue;
            }
            _ => continue,
        };
        let outer = found.len();
        if search(group.stream(), found) {
            return true;
        }
        if !attributes.contains("[macro_use]") {
            found.truncate(outer);
        }
        match &tokens[..position] {
            [.., TokenTree::Punct(hash)] if hash.as_char() == '#' => {
                attributes += &format!("[{}]", group.stream())
            }
            [.., TokenTree::Ident(keyword), TokenTree::Punct(_), TokenTree::Ident(name)]
                if keyword == "macro_rules" =>
            {
                // Only rustc can evaluate a `#[cfg]`. Such a definition gets no rules, which makes its use an
                // error.
                let rules = if attributes.contains("[cfg") { TokenStream::new() } else { group.stream() };
                found.push((name.to_string(), rules));
                attributes.clear();
            }
            _ if group.delimiter() == Delimiter::Brace => attributes.clear(),
            _ => {}
        }
    }
    false
}
