//! The macro's model of a pattern.
//!
//! A staged `match` tests a pattern with one boolean expression, and binds its names separately. Alternatives
//! that bind names cannot share those bindings, so they are multiplied out into *cases*:
//!
//! ```text
//! (0 | 1, A(x) | B(x))   =>   (0 | 1, A(x))   and   (0 | 1, B(x))
//! ```

use proc_macro2::{Ident, Span};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, ExprLit, ExprPath, Index, Lit, Member, Pat, PatIdent, PatRange, Path, Token, Type};

use super::convention::{is_camel, is_owned_by_type};
use super::library::prelude_variant;

/// The most cases that one pattern may be multiplied out to.
const MOST_CASES: usize = 256;

/// A field of a struct pattern, and the field's own pattern. A tuple field after a `..` cannot be numbered
/// without knowing the type, which is an error at the span of the `..`.
pub type Field = (Result<Member, Span>, Pattern);

#[derive(Clone)]
pub enum Pattern {
    Wild,
    /// `..` in a tuple or an array.
    Rest,
    /// A name that certainly binds a variable, and the pattern after its `@`.
    Binding(PatIdent, Option<Box<Pattern>>),
    /// A lone name in a refutable pattern. It is a constant if one is in scope, and otherwise a new variable.
    Name(Ident),
    /// A path to a constant, or to a variant without fields.
    Constant(ExprPath),
    Literal(ExprLit),
    Range(PatRange),
    Or(Vec<Pattern>),
    Reference(Option<Token![mut]>, Box<Pattern>),
    Tuple(Vec<Pattern>),
    Array(Vec<Pattern>),
    Struct(Path, Vec<Field>),
    /// A variant with fields, or `None`. This is a guess from the spelling, so the generated code also works
    /// for a struct.
    Variant(Path, Vec<Field>),
    Typed(Box<Pattern>, Box<Type>),
    /// A pattern that the macro does not analyse, or a refutable pattern where only an irrefutable one is
    /// allowed.
    Other(Box<Pat>),
}

/// Returns whether `pat` has a `ref mut` binding.
pub fn has_ref_mut(pat: &Pat) -> bool {
    struct Finder(bool);

    impl Visit<'_> for Finder {
        fn visit_pat_ident(&mut self, name: &PatIdent) {
            self.0 |= name.by_ref.is_some() && name.mutability.is_some();
            visit::visit_pat_ident(self, name);
        }
    }

    let mut finder = Finder(false);
    finder.visit_pat(pat);
    finder.0
}

impl Pattern {
    /// Parses the pattern of a `let`, a parameter or a `for`, in which every name binds a variable.
    pub fn irrefutable(pat: &Pat) -> Pattern {
        Pattern::parse(pat, false)
    }

    /// Parses the pattern of a `match` arm, an `if let` or a `let .. else`, in which a name may be a
    /// constant.
    pub fn refutable(pat: &Pat) -> Pattern {
        Pattern::parse(pat, true)
    }

    fn parse(pat: &Pat, refutable: bool) -> Pattern {
        let part = |pat: &Pat| Pattern::parse(pat, refutable);
        let record = |path: &Path, fields| match refutable
            && (is_owned_by_type(path) || prelude_variant(path).is_some())
        {
            true => Pattern::Variant(path.clone(), fields),
            false => Pattern::Struct(path.clone(), fields),
        };
        match pat {
            Pat::Wild(_) => Pattern::Wild,
            Pat::Rest(_) => Pattern::Rest,
            Pat::Paren(inner) => part(&inner.pat),
            Pat::Ident(PatIdent { ident, by_ref: None, mutability: None, subpat: None, .. }) if refutable => {
                if ident == "None" {
                    Pattern::Variant(ident.clone().into(), Vec::new())
                } else {
                    Pattern::Name(ident.clone())
                }
            }
            Pat::Ident(name) => Pattern::Binding(
                PatIdent { subpat: None, ..name.clone() },
                name.subpat.as_ref().map(|(_, inner)| Box::new(part(inner))),
            ),
            Pat::Path(path) if refutable && prelude_variant(&path.path).is_some() => {
                Pattern::Variant(path.path.clone(), Vec::new())
            }
            Pat::Path(path) if refutable => Pattern::Constant(path.clone()),
            Pat::Lit(literal) if refutable => Pattern::Literal(literal.clone()),
            Pat::Range(range) if refutable => Pattern::Range(range.clone()),
            Pat::Or(or) => Pattern::alternatives(or.cases.iter().map(part).collect()),
            Pat::Reference(inner) => Pattern::Reference(inner.mutability, Box::new(part(&inner.pat))),
            Pat::Tuple(tuple) => Pattern::Tuple(tuple.elems.iter().map(part).collect()),
            Pat::Slice(slice) => Pattern::Array(slice.elems.iter().map(part).collect()),
            Pat::Struct(pat) => record(
                &pat.path,
                pat.fields.iter().map(|field| (Ok(field.member.clone()), part(&field.pat))).collect(),
            ),
            Pat::TupleStruct(pat) => {
                let (mut fields, mut rest) = (Vec::new(), None);
                for (index, elem) in (0..).zip(&pat.elems) {
                    match elem {
                        Pat::Rest(dots) => rest = Some(dots.span()),
                        _ => {
                            let member = Member::Unnamed(Index { index, span: elem.span() });
                            fields.push((rest.map_or(Ok(member), Err), part(elem)));
                        }
                    }
                }
                record(&pat.path, fields)
            }
            Pat::Type(typed) => Pattern::Typed(Box::new(part(&typed.pat)), typed.ty.clone()),
            other => Pattern::Other(Box::new(other.clone())),
        }
    }

    /// Builds an or-pattern. Every alternative must bind the same variables, so a name that some alternative
    /// lacks is a constant.
    fn alternatives(mut cases: Vec<Pattern>) -> Pattern {
        let names: Vec<Vec<Ident>> =
            cases.iter().map(|case| case.names().into_iter().cloned().collect()).collect();
        for case in &mut cases {
            case.change(&mut |part| match part {
                Pattern::Name(name) if !names.iter().all(|names| names.contains(name)) => {
                    *part = constant(name)
                }
                _ => {}
            });
        }
        Pattern::Or(cases)
    }

    fn parts(&self) -> Vec<&Pattern> {
        match self {
            Pattern::Binding(_, Some(inner)) | Pattern::Reference(_, inner) | Pattern::Typed(inner, _) => {
                vec![inner]
            }
            Pattern::Or(parts) | Pattern::Tuple(parts) | Pattern::Array(parts) => parts.iter().collect(),
            Pattern::Struct(_, fields) | Pattern::Variant(_, fields) => {
                fields.iter().map(|(_, part)| part).collect()
            }
            _ => Vec::new(),
        }
    }

    fn parts_mut(&mut self) -> Vec<&mut Pattern> {
        match self {
            Pattern::Binding(_, Some(inner)) | Pattern::Reference(_, inner) | Pattern::Typed(inner, _) => {
                vec![inner]
            }
            Pattern::Or(parts) | Pattern::Tuple(parts) | Pattern::Array(parts) => parts.iter_mut().collect(),
            Pattern::Struct(_, fields) | Pattern::Variant(_, fields) => {
                fields.iter_mut().map(|(_, part)| part).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Applies `f` to this pattern and to each pattern inside it.
    fn change(&mut self, f: &mut impl FnMut(&mut Pattern)) {
        f(self);
        self.parts_mut().into_iter().for_each(|part| part.change(f));
    }

    /// Returns this pattern and all the patterns inside it, in pre-order.
    pub fn nodes(&self) -> Vec<&Pattern> {
        [self].into_iter().chain(self.parts().into_iter().flat_map(Pattern::nodes)).collect()
    }

    pub fn any(&self, test: impl Fn(&Pattern) -> bool) -> bool {
        self.nodes().into_iter().any(test)
    }

    /// Returns the names that the pattern may bind, each once.
    pub fn names(&self) -> Vec<&Ident> {
        let mut names = Vec::new();
        for node in self.nodes() {
            match node {
                Pattern::Name(ident) | Pattern::Binding(PatIdent { ident, .. }, _)
                    if !names.contains(&ident) =>
                {
                    names.push(ident)
                }
                _ => {}
            }
        }
        names
    }

    pub fn has_mut(&self) -> bool {
        self.any(|node| matches!(node, Pattern::Binding(name, _) if name.mutability.is_some()))
    }

    pub fn has_ref_mut(&self) -> bool {
        self.any(|node| {
            matches!(node, Pattern::Binding(PatIdent { by_ref: Some(_), mutability: Some(_), .. }, _))
        })
    }

    /// Returns whether the pattern matches every value, assuming that no `Struct` is really a variant and no
    /// `Name` a constant.
    fn always_matches(&self) -> bool {
        !self.any(|node| {
            matches!(
                node,
                Pattern::Constant(_) | Pattern::Literal(_) | Pattern::Range(_) | Pattern::Variant(..)
            )
        })
    }

    /// Returns the pattern without its leading `&`s.
    pub fn dereferenced(self) -> Pattern {
        match self {
            Pattern::Reference(_, inner) => inner.dereferenced(),
            Pattern::Or(cases) => Pattern::Or(cases.into_iter().map(Pattern::dereferenced).collect()),
            other => other,
        }
    }

    /// Multiplies out the pattern's alternatives, in the order in which Rust tries them. Returns `None` if
    /// there would be more than [`MOST_CASES`].
    ///
    /// An or-pattern stays whole if it binds no names. The exception is an arm whose guard has side effects
    /// (`guard_acts`), since Rust runs the guard again for each alternative that matches.
    pub fn cases(&self, guard_acts: bool) -> Option<Vec<Pattern>> {
        let cases = match self {
            Pattern::Or(cases) if !self.names().is_empty() || guard_acts && !are_exclusive(cases) => {
                cases.iter().map(|case| case.cases(guard_acts)).collect::<Option<Vec<_>>>()?.concat()
            }
            Pattern::Or(_) => vec![self.clone()],
            _ => {
                let mut cases = vec![self.clone()];
                for (position, part) in self.parts().into_iter().enumerate() {
                    let choices =
                        part.cases(guard_acts).filter(|choices| choices.len() * cases.len() <= MOST_CASES)?;
                    let with = |case: &Pattern, choice: &Pattern| {
                        let mut case = case.clone();
                        *case.parts_mut()[position] = choice.clone();
                        case
                    };
                    cases = cases
                        .iter()
                        .flat_map(|case| choices.iter().map(|choice| with(case, choice)))
                        .collect();
                }
                cases
            }
        };
        Some(cases)
    }
}

fn constant(name: &Ident) -> Pattern {
    Pattern::Constant(ExprPath { attrs: Vec::new(), qself: None, path: name.clone().into() })
}

/// Returns whether the alternatives are distinct integer literals, so that at most one can match.
fn are_exclusive(cases: &[Pattern]) -> bool {
    let mut seen = std::collections::BTreeSet::new();
    cases.iter().all(|case| match case {
        Pattern::Literal(ExprLit { lit: Lit::Int(number), .. }) => {
            number.base10_parse::<i128>().is_ok_and(|number| seen.insert(number))
        }
        _ => false,
    })
}

/// One arm of a `match`.
pub struct Arm<'a> {
    pub written: &'a Pat,
    pub pattern: Pattern,
    pub guard: Option<&'a Expr>,
}

impl<'a> Arm<'a> {
    pub fn new(written: &'a Pat, guard: Option<&'a Expr>) -> Arm<'a> {
        Arm { written, pattern: Pattern::refutable(written), guard }
    }
}

/// Reclassifies struct patterns as variants if they may have been imported, as by `use Shape::*`. `has_else`
/// says that an `else` follows the last arm.
///
/// They are reclassified if the arms use several such names, or if an arm before the last would otherwise
/// match everything or has a tuple struct. A struct that is mistaken for a variant still matches correctly.
pub fn find_imported_variants(arms: &mut [Arm<'_>], has_else: bool) {
    let mut names = std::collections::BTreeSet::new();
    for node in arms.iter().flat_map(|arm| arm.pattern.nodes()) {
        names.extend(match node {
            Pattern::Struct(path, _) => path.segments.last().map(|last| last.ident.clone()),
            Pattern::Name(name) if is_camel(name) => Some(name.clone()),
            _ => None,
        });
    }
    let followed = &arms[..arms.len().saturating_sub(usize::from(!has_else))];
    let is_tuple = |node: &Pattern| matches!(node, Pattern::Struct(_, fields) if fields.iter().all(|field| matches!(field.0, Ok(Member::Unnamed(_)))));
    let is_suspect =
        |arm: &Arm<'_>| arm.guard.is_none() && arm.pattern.always_matches() || arm.pattern.any(is_tuple);
    if names.len() > 1 || followed.iter().any(is_suspect) {
        for arm in arms.iter_mut().filter(|arm| !arm.pattern.has_ref_mut()) {
            arm.pattern.change(&mut |node| {
                if let Pattern::Struct(path, fields) = node {
                    *node = Pattern::Variant(path.clone(), std::mem::take(fields));
                }
            });
        }
    }
}
