//! Emulates `macro_rules!` hygiene, which keeps a macro's own variables and labels apart from its caller's.
//!
//! Stable Rust cannot create a hygiene context. So each name in a macro's template is *marked* with the
//! number of its expansion. When all macros are expanded, the mark is removed from everything but variables
//! and labels:
//!
//! ```text
//! template   let t = f($x); t
//! marked     let t_of_macro_3 = f_of_macro_3(t); t_of_macro_3
//! finally    let t_of_macro_3 = f(t); t_of_macro_3
//! ```

use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, FieldPat, FieldValue, Label, Lifetime, Macro, PatIdent};

use crate::kernel::parse::name;
use crate::kernel::parse::pattern::Pattern;

const MARK: &str = "_of_macro_";

/// Returns `name` marked as coming from expansion `number`. A keyword, a raw identifier or a capitalised name
/// is returned unchanged.
pub fn marked(name: &Ident, number: usize) -> Ident {
    let text = name.to_string();
    let may_be_variable = !text.starts_with(char::is_uppercase)
        && !text.starts_with("r#")
        && text != "macro_rules"
        && syn::parse_str::<Ident>(&text).is_ok();
    if may_be_variable {
        Ident::new(&format!("{}{MARK}{number}", unmarked(name)), name.span())
    } else {
        name.clone()
    }
}

/// Returns the number of the expansion that `name` is marked with, if any.
pub fn mark(name: &Ident) -> Option<usize> {
    name.to_string().rsplit_once(MARK)?.1.parse().ok()
}

/// Returns the text of `name` without its mark.
pub fn unmarked(name: &Ident) -> String {
    let text = name.to_string();
    text.rsplit_once(MARK).filter(|_| mark(name).is_some()).map_or(&*text, |(plain, _)| plain).to_owned()
}

/// Returns `name` without its mark.
pub fn plain(name: &Ident) -> Ident {
    if mark(name).is_some() { Ident::new(&unmarked(name), name.span()) } else { name.clone() }
}

/// Generates statements that do not compile if a marked name in a refutable pattern is really a constant,
/// such as a lower-case `const floor`. With its mark, the name would silently bind a new variable and match
/// every value.
pub fn require_variables(pattern: &Pattern) -> TokenStream {
    let names = pattern.nodes().into_iter().filter_map(|node| match node {
        Pattern::Name(name) if mark(name).is_some() => Some(plain(name)),
        _ => None,
    });
    quote!(#({ #[allow(unused_variables, clippy::redundant_pattern)] let #names @ _ = (); })*)
}

/// A visitor that removes the marks from all names, except `variables` and the labels that are defined.
pub struct Unmark {
    pub variables: Vec<Ident>,
}

impl Unmark {
    /// Removes the marks from the unparsed arguments of a macro. A name after a single `.` is a field or a
    /// method.
    fn tokens(&self, tokens: TokenStream) -> TokenStream {
        let mut dots = 0;
        let token = |token: TokenTree| {
            let is_member = dots == 1;
            dots = if matches!(&token, TokenTree::Punct(dot) if dot.as_char() == '.') { dots + 1 } else { 0 };
            match token {
                TokenTree::Ident(name) if is_member || !self.variables.contains(&name) => plain(&name).into(),
                TokenTree::Group(group) => {
                    let mut inner = Group::new(group.delimiter(), self.tokens(group.stream()));
                    inner.set_span(group.span());
                    inner.into()
                }
                other => other,
            }
        };
        tokens.into_iter().map(token).collect()
    }
}

impl VisitMut for Unmark {
    fn visit_ident_mut(&mut self, name: &mut Ident) {
        *name = plain(name);
    }

    fn visit_label_mut(&mut self, label: &mut Label) {
        self.variables.push(label.name.ident.clone());
    }

    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if !self.variables.contains(&lifetime.ident) {
            self.visit_ident_mut(&mut lifetime.ident);
        }
    }

    fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
        if !self.variables.contains(&binding.ident) {
            self.visit_ident_mut(&mut binding.ident);
        }
        binding.subpat.iter_mut().for_each(|(_, inner)| self.visit_pat_mut(inner));
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if !(matches!(expr, Expr::Path(_)) && name(expr).is_some_and(|name| self.variables.contains(name))) {
            visit_mut::visit_expr_mut(self, expr);
        }
    }

    fn visit_field_value_mut(&mut self, field: &mut FieldValue) {
        // The shorthand `S { x }` must become `S { x: x_of_macro_3 }`.
        if matches!(&field.member, syn::Member::Named(name) if mark(name).is_some()) {
            field.colon_token.get_or_insert_default();
        }
        visit_mut::visit_field_value_mut(self, field);
    }

    fn visit_field_pat_mut(&mut self, field: &mut FieldPat) {
        if matches!(&field.member, syn::Member::Named(name) if mark(name).is_some()) {
            field.colon_token.get_or_insert_default();
        }
        visit_mut::visit_field_pat_mut(self, field);
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        self.visit_path_mut(&mut call.path);
        call.tokens = self.tokens(call.tokens.clone());
    }
}
