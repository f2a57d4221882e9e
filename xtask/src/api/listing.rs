//! An API as a set of signatures, and as text.
//!
//! The text has a heading for each item, and its signatures below. A member of an `impl` block is indented under the
//! block's header:
//!
//! ```text
//! ## prelude::Arena
//! impl Arena:
//!     pub fn Arena::size(&self) -> usize
//! impl Send for Arena
//! pub struct Arena
//! ```
//!
//! A header that ends in a colon is there only for its members.

use std::collections::BTreeSet;
use std::fmt;

/// One promise to users: a declaration, a member, or an implementation of a trait.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signature {
    /// The path by which users name the item that this belongs to.
    pub item: String,
    /// The signature itself, after the header of its `impl` block if it is in one.
    pub lines: Vec<String>,
}

impl Signature {
    pub fn new(item: &str, lines: impl IntoIterator<Item = String>) -> Signature {
        Signature { item: item.to_owned(), lines: lines.into_iter().collect() }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} | {}", self.item, self.lines.join(" | "))
    }
}

pub type Api = BTreeSet<Signature>;

/// Returns the text of an API.
pub fn print(api: &Api) -> String {
    let (mut text, mut previous) = (String::new(), None::<&Signature>);
    for signature in api {
        let same_item = previous.filter(|it| it.item == signature.item);
        if same_item.is_none() {
            text += &format!("\n## {}\n", signature.item);
        }
        match &signature.lines[..] {
            [header, member] => {
                if same_item.is_none_or(|it| it.lines[0] != *header) {
                    text += &format!("{header}:\n");
                }
                text += &format!("    {member}\n");
            }
            lines => text += &format!("{}\n", lines.concat()),
        }
        previous = Some(signature);
    }
    text
}

/// Reads what [`print()`] wrote. Lines before the first heading are comments.
pub fn parse(text: &str) -> Api {
    let (mut api, mut item, mut header) = (Api::new(), None, "");
    for line in text.lines().filter(|line| !line.is_empty()) {
        match (item, line.strip_prefix("## "), line.strip_prefix("    ")) {
            (_, Some(heading), _) => item = Some(heading),
            (None, ..) => {}
            (Some(item), _, Some(member)) => {
                _ = api.insert(Signature::new(item, [header, member].map(String::from)))
            }
            (Some(item), ..) => {
                header = line.strip_suffix(':').unwrap_or(line);
                api.extend((header == line).then(|| Signature::new(item, [line.to_owned()])));
            }
        }
    }
    api
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_api_is_read_back_as_it_was_printed() {
        let lines: [(&str, &[&str]); 6] = [
            ("a::A", &["pub struct A"]),
            ("a::A", &["impl A", "pub fn A::new()"]),
            ("a::A", &["impl A", "pub fn A::old()"]),
            ("a::A", &["impl Add for A"]),
            ("a::A", &["impl Add for A", "pub type A::Output = A"]),
            ("b::A", &["impl A", "pub fn A::new()"]),
        ];
        let api: Api =
            lines.map(|(item, lines)| Signature::new(item, lines.iter().map(|&line| line.into()))).into();
        assert_eq!(parse(&format!("A comment.\n{}", print(&api))), api);
    }
}
