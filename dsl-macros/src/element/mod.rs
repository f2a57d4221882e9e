//! `#[derive(Element)]` and `#[kernel] struct`.
//!
//! ```text
//! #[derive(Element)]                    struct PointExp { x: Exp<f32>, y: Exp<f32> }
//! struct Point { x: f32, y: f32 }  =>   impl Stage for Point { type Exp = PointExp; }
//!                                       impl Element for Point { .. }
//! ```
//!
//! [`staged`] generates the staged type, which stands for the user's type at capture. [`layout`] generates
//! the `Element` implementation. A `#[kernel] struct` may hold arrays and cannot be stored in memory, so it
//! gets only a staged type.

mod layout;
mod staged;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Error, Fields, Generics, Member, Meta, Result, Token, parse_quote};

use crate::kernel::{Types, bare_name};
use crate::paths::private;

/// A struct or an enum. A struct is treated as an enum with one unnamed variant.
struct Record<'a> {
    input: &'a DeriveInput,
    /// The type's generics, with the bounds that the generated items need.
    generics: Generics,
    variants: Vec<Variant<'a>>,
    /// The arguments of all the type's `#[repr(..)]` attributes.
    hints: Vec<Meta>,
}

struct Variant<'a> {
    name: Option<&'a Ident>,
    fields: &'a Fields,
    discriminant: Option<&'a syn::Expr>,
}

/// One field of one variant.
struct Field<'a> {
    variant: usize,
    member: Member,
    /// The field's name in the staged type, which has the fields of all variants.
    staged: Member,
    written: &'a syn::Field,
}

impl<'a> Record<'a> {
    fn new(input: &'a DeriveInput) -> Result<Record<'a>> {
        let variants = match &input.data {
            Data::Struct(data) => vec![Variant { name: None, fields: &data.fields, discriminant: None }],
            Data::Enum(data) if !data.variants.is_empty() => data
                .variants
                .iter()
                .map(|each| Variant {
                    name: Some(&each.ident),
                    fields: &each.fields,
                    discriminant: each.discriminant.as_ref().map(|(_, value)| value),
                })
                .collect(),
            _ => {
                let message = "only a struct, or an enum with at least one variant, can be an `Element`";
                return Err(Error::new(input.ident.span(), message));
            }
        };
        if let Some(lifetime) = input.generics.lifetimes().next() {
            let message =
                "a kernel's struct or enum cannot borrow; give it a copy, or a `Pull` in place of a slice";
            return Err(Error::new(lifetime.span(), message));
        }
        let (p, mut generics) = (private(Span::call_site()), input.generics.clone());
        let types = Types::default().with(&generics);
        for param in generics.type_params_mut().filter(|param| !types.is_number(&param.ident)) {
            param.bounds.push(parse_quote!(#p::Element));
        }
        Ok(Record { input, generics, variants, hints: representation(&input.attrs)? })
    }

    fn is_enum(&self) -> bool {
        matches!(self.input.data, Data::Enum(_))
    }

    /// Returns the type of an enum's tag, which holds the position of the variant. Returns `None` for a
    /// struct.
    fn tag(&self) -> Option<TokenStream> {
        self.is_enum().then(|| if self.variants.len() <= 256 { quote!(u8) } else { quote!(u32) })
    }

    /// Returns the type of an enum's discriminants: the integer in its `#[repr]`, or `isize`.
    fn discriminant_type(&self) -> TokenStream {
        const INTEGERS: [&str; 12] =
            ["u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128", "isize"];
        let mut hints = self.hints.iter().map(|hint| hint.path());
        hints
            .find(|hint| INTEGERS.iter().any(|name| hint.is_ident(name)))
            .map_or(quote!(isize), |ty| quote!(#ty))
    }

    /// Returns the fields of all variants, in order.
    fn fields(&self) -> Vec<Field<'a>> {
        let mut all = Vec::new();
        for (variant, Variant { fields, .. }) in self.variants.iter().enumerate() {
            for (member, written) in fields.members().zip(*fields) {
                let staged = match self.is_enum() {
                    true => Member::Named(format_ident!("__field{}", all.len())),
                    false => member.clone(),
                };
                all.push(Field { variant, member, staged, written });
            }
        }
        all
    }

    /// Returns the path of a variant, or of the struct, for use inside an `impl` for the host type.
    fn path(&self, variant: usize) -> TokenStream {
        let name = self.variants[variant].name.into_iter();
        quote!(Self #(::#name)*)
    }

    /// Makes the generated items assume that each field's type meets `bound`, and returns a constant that
    /// checks it.
    ///
    /// A field that lacks the bound would otherwise cause an error in every generated item. The assumptions
    /// are `where` clauses with a `for<'any>`, which stops rustc from checking them at the definition.
    fn assume(&mut self, bound: &TokenStream) -> TokenStream {
        let types = Types::default();
        let is_plain = |ty: &&syn::Type| {
            self.input.generics.params.is_empty() && !bare_name(ty).is_some_and(|name| types.is_number(name))
        };
        let assumed: Vec<_> = self.fields().iter().map(|field| &field.written.ty).filter(is_plain).collect();
        let predicates =
            assumed.iter().map(|ty| -> syn::WherePredicate { parse_quote!(for<'any> #ty: #bound) });
        self.generics.make_where_clause().predicates.extend(predicates);
        quote! {
            const _: () = {
                const fn is_element<T: #bound>() {}
                #(is_element::<#assumed>();)*
            };
        }
    }
}

/// Returns the arguments of all the `#[repr(..)]` attributes among `attrs`.
fn representation(attrs: &[Attribute]) -> Result<Vec<Meta>> {
    let mut hints = Vec::new();
    for attr in attrs.iter().filter(|attr| attr.path().is_ident("repr")) {
        hints.extend(attr.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?);
    }
    Ok(hints)
}

/// Expands `#[derive(Element)]`.
pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let (p, mut record) = (private(Span::call_site()), Record::new(input)?);
    if let Some(packed) = record.hints.iter().find(|hint| hint.path().is_ident("packed")) {
        return Err(Error::new_spanned(packed, "a GPU cannot read a misaligned field; remove `packed`"));
    }
    let check = record.assume(&quote!(#p::Element));
    Ok([check, record.staged_type(), record.conversions(), record.layout()].into_iter().collect())
}

/// Expands `#[kernel] struct`, whose fields may be arrays. It gets a staged type, but no memory layout.
pub fn of_arrays(input: &DeriveInput) -> Result<TokenStream> {
    let (p, mut record) = (private(Span::call_site()), Record::new(input)?);
    Ok([record.assume(&quote!(#p::Stage)), record.staged_type()].into_iter().collect())
}
