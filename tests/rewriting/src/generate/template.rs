//! Expands templates: expressions written as text with holes, which are filled from left to right.
//!
//! For example, `$Maybe.$(or xor)($Maybe)` may become `maybe(x).xor(SOME)`. Types are named by their variants
//! in [`Type`], and `T` is the type that the template is expanded for.
//!
//! | Hole | Is filled with |
//! |---|---|
//! | `$Maybe` | an expression of that type |
//! | `$~U32` | an expression that holds small numbers |
//! | `$?U32` | an expression that may rely on type inference |
//! | `$=Point` | a place that is read, and stays borrowed |
//! | `$@Maybe` | a place on which a `&mut self` method is called |
//! | `$#T` | the name of the type |
//! | `$!` | nothing, but later holes change no variable, since a borrow may be alive |
//! | `$[U32, &Point > Bool]` | a closure with these parameter types and this result type |
//! | `$(add sub)` | one of these words |

use super::pattern::Mode;
use super::place::Usage;
use super::types::Type;
use super::{Generator, Right};

impl Generator {
    /// Expands a random one of `templates`, with `T` as `ty`. Returns `None` if it needs a place and none is
    /// in scope.
    pub(super) fn one_of(&mut self, templates: &[&str], ty: Type) -> Option<String> {
        let template = self.dice.pick(templates);
        self.fill(template, ty, false)
    }

    fn fill(&mut self, template: &str, own: Type, is_sharing: bool) -> Option<String> {
        let Some((text, hole)) = template.split_once('$') else { return Some(template.to_owned()) };
        let called = |name: &str| if name == "T" { own } else { Type::called(name) };
        let (sign, hole) = hole.split_at(usize::from(hole.starts_with(|c: char| !c.is_alphabetic())));
        let (name, rest) = match sign {
            "[" => hole.split_once(']')?,
            "(" => hole.split_once(')')?,
            "!" => ("", hole),
            _ => hole.split_at(hole.find(|c: char| !c.is_alphanumeric()).unwrap_or(hole.len())),
        };
        let finish = |this: &mut Self, filled: &str| {
            Some(format!("{text}{filled}{}", this.fill(rest, own, is_sharing)?))
        };
        let filled = match sign {
            "!" => return self.reading(|this| finish(this, "")),
            "[" if !is_sharing => {
                return self.sharing(|this| this.without_jumps(|this| this.fill(template, own, true)));
            }
            "@" | "=" => {
                let place =
                    self.place(Some(called(name)), if sign == "@" { Usage::Call } else { Usage::Read })?;
                // A kernel refuses a method on an element that returns a reference.
                self.is_risky |= place.indices > 0 && rest.contains("insert");
                return self.borrowing(place.root, place.is_called, |this| finish(this, &place.text));
            }
            "[" => {
                let (parameters, result) = name.split_once("> ")?;
                let parameters = parameters.split([',', ' ']).filter(|parameter| !parameter.is_empty());
                let parameters = |this: &mut Self| {
                    let bound = this.variables.len();
                    let patterns = parameters.map(|parameter| match parameter.strip_prefix('&') {
                        Some(name) => this.parameter(called(name), Mode::Shared, bound),
                        None => this.parameter(called(parameter), Mode::Value, bound),
                    });
                    patterns.collect::<Vec<_>>().join(", ")
                };
                self.closure(Some(called(result)), parameters, |this| this.expr(called(result)))
            }
            "(" => self.dice.pick(&name.split(' ').collect::<Vec<_>>()).to_owned(),
            "#" => called(name).name().to_owned(),
            "~" => self.small(called(name)),
            "?" => self.inferred(called(name)),
            _ => self.expr(called(name)),
        };
        // Under a `&`, a kernel may drop the borrow of an element too early.
        self.is_risky |= text.contains('&') && filled.contains("&mut ");
        finish(self, &filled)
    }

    /// Runs `f` while no variable may change.
    pub(super) fn reading<R>(&mut self, f: impl FnOnce(&mut Self) -> R) -> R {
        self.limited(&Vec::from_iter(0..self.variables.len()), Right::Read, f)
    }
}
