//! Finds the `macro_rules!` that are in scope above a kernel, by reading its source file.
//!
//! A procedural macro sees its input before any macro in that is expanded, and stable Rust has no way to ask for more.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};

/// What takes the place of the macro's name in the source, to find it again among the tokens.
const MARKER: &str = "__pitchstone_invocation";

/// The rules of each definition that is in scope where `invocation` is written, the innermost last.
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

/// Collects definitions up to the marker, and says whether that is among the tokens.
fn search(tokens: TokenStream, found: &mut Vec<(String, TokenStream)>) -> bool {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    // The attributes since the last item ended.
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
                // Only rustc knows which of several conditional definitions holds, so such a one has no rules.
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
