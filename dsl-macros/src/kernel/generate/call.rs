//! Generates paths, calls and struct literals.
//!
//! The macro cannot see what a path names, so it wraps the callee in a probe that rustc resolves. Numbers'
//! functions and a few functions of `std` are replaced by name:
//!
//! ```text
//! area(r)             =>   callee(&area, &r).__resolve(area)(r)
//! f32::from_bits(n)   =>   <Exp<f32>>::from_bits(n)
//! Some(x)             =>   some(x)
//! Point { x, y }      =>   { let mut s = blank_staged(|| Point { .. }); s.x = x; s.y = y; s }
//! ```

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprPath, ExprStruct, Member, Token};

use super::Stager;
use super::function::Parameters;
use super::scope::LocalKind;
use crate::kernel::parse::convention::{is_camel, is_capitalised, is_owned_by_type, is_variant};
use crate::kernel::parse::library::{clash, is_conversion, is_in_std, prelude_variant, std_function};
use crate::kernel::parse::place::{Place, Step};
use crate::kernel::parse::subject::is_host_code;
use crate::kernel::parse::{name, peeled};
use crate::paths::{generated, name_key, private};

/// The most arguments for which the library can tell a tuple struct's constructor from a function.
const MOST_ARGUMENTS: usize = 12;

/// The functions of `std::iter` that have staged versions.
const ITERATORS: &str = "empty once repeat repeat_with from_fn successors";

/// Generates code that compiles only if `path` is `core::module::function`, and not a user's function of that
/// name.
fn require_std(path: &ExprPath, module: &str, function: &Ident) -> TokenStream {
    let module = Ident::new(module, function.span());
    match is_in_std(&path.path) {
        true => TokenStream::new(),
        false => {
            quote_spanned!(generated(function.span())=> let _ = [::core::#module::#function::<u8>, #path];)
        }
    }
}

impl Stager {
    /// Stages the arguments of a call, or the elements of a tuple or an array.
    pub(super) fn arguments(&mut self, exprs: &Punctuated<Expr, Token![,]>) -> Vec<TokenStream> {
        let argument = |expr: &Expr| match peeled(expr) {
            Expr::Closure(closure) => self.closure(closure, Parameters::Known),
            _ if let Some(reborrow) = self.reborrow(expr) => reborrow,
            // The path may be a constructor that is passed as a function, as in `map(Shape::Circle)`.
            Expr::Path(path) if self.may_be_constructor(path) => {
                let (span, p, value) =
                    (generated(path.span()), private(generated(path.span())), self.expr(expr));
                quote_spanned!(span=> match #value { __callee => (&&&#p::probe(&__callee)).__callee(__callee) })
            }
            _ => self.expr(expr),
        };
        exprs.iter().map(argument).collect()
    }

    /// Generates an explicit reborrow if `argument` is a variable that holds a `&mut`. A slice parameter
    /// becomes generic when it is staged, so rustc would move the reference instead of reborrowing it.
    fn reborrow(&mut self, argument: &Expr) -> Option<TokenStream> {
        let name =
            name(argument).filter(|name| self.scope.find(name).is_some_and(|local| local.is_exclusive))?;
        self.scope.may_change(name);
        let variable = self.scope.variable(name);
        Some(quote_spanned!(generated(name.span())=> &mut *#variable))
    }

    /// Returns whether `path` is spelled like a constant, and is not a local.
    pub(super) fn is_constant(&self, path: &ExprPath) -> bool {
        let last = path.path.segments.last().map(|last| &last.ident);
        last.is_some_and(|last| is_capitalised(last) && !is_camel(last) && self.scope.find(last).is_none())
    }

    /// Returns whether `path` is spelled like a tuple struct or a variant, other than those of `Option` and
    /// `Result`.
    fn may_be_constructor(&self, path: &ExprPath) -> bool {
        let last = path.path.segments.last().map(|last| &last.ident);
        last.is_some_and(|last| is_camel(last) && self.scope.find(last).is_none())
            && prelude_variant(&path.path).is_none()
    }

    /// Generates a path to a local, a constant or a host value, without lifting it.
    pub(super) fn host_path(&self, path: &ExprPath) -> TokenStream {
        match path.path.get_ident() {
            Some(local) if path.qself.is_none() && self.scope.find(local).is_some() => {
                self.scope.variable(local).into_token_stream()
            }
            _ => self.constant_path(path),
        }
    }

    /// Generates a path to a constant or a host value, without lifting it. An associated constant is looked
    /// up on the host type or the staged type, whichever has it.
    pub(super) fn constant_path(&self, path: &ExprPath) -> TokenStream {
        let path = self.types.expr_path(path);
        let segments: Vec<_> = path.path.segments.iter().collect();
        match (&segments[..], &self.types.host_self) {
            ([first, last], Some(host))
                if first.ident == "Self" && (self.types.constants_on_host || is_variant(&path.path)) =>
            {
                quote!(<#host>::#last)
            }
            ([first, last], _) if self.types.is_value_param(&first.ident) => {
                let p = private(generated(first.span()));
                quote!(<#p::Staged<#first>>::#last)
            }
            _ => path.to_token_stream(),
        }
    }

    /// Stages a path that is used as a value, and is not a local. Only the capitalisation of its last segment
    /// tells a constant from a function.
    pub(super) fn value_path(&self, path: &ExprPath) -> TokenStream {
        match path.path.segments.last() {
            _ if let Some(closure) = self.number_function(path) => closure,
            _ if let Some(name) = prelude_variant(&path.path) => {
                let (span, function) = (generated(name.span()), self.prelude_function(path, name));
                if name == "None" { quote_spanned!(span=> #function()) } else { function }
            }
            Some(last) if !is_capitalised(&last.ident) => self.resolved(path, self.function_path(path), None),
            _ => self.host_path(path),
        }
    }

    /// Generates the path of the library's function that replaces `Some`, `None`, `Ok` or `Err`.
    fn prelude_function(&self, path: &ExprPath, name: &Ident) -> TokenStream {
        let (p, function) =
            (private(generated(name.span())), Ident::new(&name.to_string().to_lowercase(), name.span()));
        let mut arguments =
            path.path.segments.iter().map(|segment| segment.arguments.clone()).find(|each| !each.is_none());
        arguments.iter_mut().for_each(|arguments| self.types.stage_arguments(arguments, false));
        quote!(#p::#function #arguments)
    }

    /// Returns whether `path` may name a user's function, and not one of `std`, of the library or of a type
    /// parameter.
    fn may_be_users(&self, path: &ExprPath) -> bool {
        let owner = path.path.segments.iter().rev().nth(1).map(|owner| &owner.ident);
        let is_library = |owner: &Ident| {
            ["Self", "Pull", "Push", "Mutable", "Exp", "Option", "Result"].iter().any(|name| owner == name)
        };
        path.qself.is_none()
            && !is_in_std(&path.path)
            && owner.is_none_or(|owner| {
                !is_library(owner) && !self.types.is_number(owner) && !self.types.is_param(owner)
            })
    }

    /// Returns an expression that is staged if the call's first argument is, for the library to probe. A call
    /// of a host function with a staged argument then gets our own error message. Returns `None` if only
    /// evaluating the argument would tell.
    fn first_argument(&self, call: &ExprCall) -> Option<TokenStream> {
        let first = peeled(call.args.first().filter(|_| !self.may_call_host)?);
        let is_number = match first {
            Expr::Lit(literal) => {
                !matches!(literal.lit, syn::Lit::Str(_) | syn::Lit::ByteStr(_) | syn::Lit::CStr(_))
            }
            Expr::MethodCall(call) => clash(&call.method).is_some() || call.method == "len",
            Expr::Binary(_) | Expr::Cast(_) => true,
            Expr::Index(_) => !self.is_slice(first),
            _ => false,
        };
        let place = Place::of(first);
        let local = name(place.root).and_then(|root| Some((root, self.scope.find(root)?)));
        match local {
            _ if is_number => Some(quote!(())),
            Some((_, local)) if local.kind == LocalKind::Host || local.closure.is_some() => None,
            Some((_, local)) if local.kind == LocalKind::Untyped && local.is_plain_operand => None,
            Some((root, _)) if place.steps.is_empty() => Some(self.scope.variable(root).into_token_stream()),
            Some(_) if place.steps.iter().all(|step| matches!(step, Step::Field(_))) => Some(quote!(())),
            _ => None,
        }
    }

    /// Generates an expression for the function `staged`, or for its staged version if `path` names a
    /// `#[kernel(host)]` function. `first` comes from [`Stager::first_argument`].
    fn resolved(&self, path: &ExprPath, staged: TokenStream, first: Option<TokenStream>) -> TokenStream {
        let mut keys = path.path.segments.iter().rev().map(|segment| name_key(&segment.ident));
        let (Some(name), owner, true) = (keys.next(), keys.next().unwrap_or(0), self.may_be_users(path))
        else {
            return staged;
        };
        let (span, p) = (generated(path.span()), private(generated(path.span())));
        let first = first.unwrap_or_else(|| quote_spanned!(span=> #p::AsHost));
        quote_spanned!(span=> #p::function(match #staged {
            __function => (&&&&&&#p::callee::<_, _, #owner, #name>(&__function, &#first)).__resolve(__function)
        }))
    }

    /// Stages the arguments of a call that may be to a host function or method. The library's
    /// `staging::arguments` converts each to the side that its parameter needs.
    pub(super) fn arguments_for_either_side(
        &mut self,
        exprs: &Punctuated<Expr, Token![,]>,
        is_method: bool,
    ) -> Vec<TokenStream> {
        let argument = |expr: &Expr| {
            let (span, p) = (generated(expr.span()), private(generated(expr.span())));
            let is_of_host = match peeled(expr) {
                Expr::Closure(closure) => return self.closure(closure, Parameters::Known),
                _ if let Some(reborrow) = self.reborrow(expr) => return reborrow,
                Expr::Path(path) if prelude_variant(&path.path).is_some() => false,
                Expr::Path(_) => matches!(self.local_kind(expr), None | Some(LocalKind::Host)),
                Expr::Lit(literal) => is_method && matches!(literal.lit, syn::Lit::Char(_)),
                _ => false,
            };
            let pass = quote_spanned!(span=> .pass(__value, 0));
            if self.may_call_host && !is_method {
                let value = self.expr(expr);
                quote_spanned!(span=> match #value { __value => (&&&#p::probe_pair(&__mode, &__value)).__argument()#pass })
            } else if self.may_call_host {
                let value = self.expr(expr);
                quote_spanned!(span=> match #value { __value => (&&#p::probe(&__value)).__side()#pass })
            } else if is_of_host {
                let value =
                    if let Expr::Lit(_) = expr { expr.to_token_stream() } else { self.unlifted(expr) };
                quote_spanned!(span=> match #value { __value => (&&&&#p::probe(&__value)).__passer()#pass })
            } else {
                self.expr(expr)
            }
        };
        exprs.iter().map(argument).collect()
    }

    /// Stages a path to a function. The functions of a number, such as `f32::from_bits`, are looked up on its
    /// staged type.
    fn function_path(&self, written: &ExprPath) -> TokenStream {
        let (path, span) = (self.types.expr_path(written), generated(written.span()));
        let (p, segments) = (private(span), path.path.segments.iter().collect::<Vec<_>>());
        let (owner, function) = match (&written.qself, &segments[..]) {
            (None, [prefix @ .., owner, function]) if self.types.is_number(&owner.ident) => {
                // In `std::char::from_u32`, `char` is a module, which has the same functions as the type.
                let prefix = if is_in_std(&path.path) { &[] } else { prefix };
                (quote!(#p::Exp<#(#prefix::)* #owner>), function)
            }
            (None, [owner, function]) if owner.ident == "Self" => (quote!(Self), function),
            (None, [owner, function])
                if function.ident == "default" && self.types.defaults.contains(&owner.ident) =>
            {
                return quote_spanned!(span=> <#owner as ::core::default::Default>::default);
            }
            (None, [owner, function]) if owner.ident == "Option" || owner.ident == "Result" => {
                let staged_type = crate::paths::staged_name(&owner.ident);
                return quote!(#p::#staged_type::#function);
            }
            (Some(qself), [function])
                if let (syn::Type::Array(array), true) = (&*qself.ty, function.ident == "try_from") =>
            {
                let len = &array.len;
                return quote_spanned!(span=> #p::array_from::<_, { #len }>);
            }
            (None, [owner, function]) if self.types.is_value_param(&owner.ident) => {
                return quote!(<#p::Staged<#owner>>::#function);
            }
            (None, _) if let Some(function) = std_function(&path.path, "iter", ITERATORS) => {
                return quote_spanned!(span=> #p::iter::#function);
            }
            (None, _) if let Some(function) = std_function(&path.path, "cmp", "min max") => {
                let check = require_std(written, "cmp", function);
                return quote_spanned!(span=> ({ #check #p::Exp::#function }));
            }
            (Some(qself), [function]) => (self.types.stage(&qself.ty).into_token_stream(), function),
            (Some(qself), [.., function]) => {
                let mut staged = written.clone();
                staged.qself =
                    Some(syn::QSelf { ty: Box::new(self.types.stage(&qself.ty)), ..qself.clone() });
                if let Some(last) = qself.position.checked_sub(1) {
                    self.types.stage_arguments(&mut staged.path.segments[last].arguments, false);
                }
                staged.path.segments.pop();
                staged.path.segments.push((*function).clone());
                return staged.into_token_stream();
            }
            _ => return self.host_path(written),
        };
        match self.hiding_check(&function.ident, &quote_spanned!(span=> #p::nothing::<#owner>())) {
            Some(check) => quote_spanned!(span=> ({ #check; <#owner>::#function })),
            None => quote!(<#owner>::#function),
        }
    }

    /// Stages a call whose callee is any expression.
    pub(super) fn call(&mut self, call: &ExprCall) -> TokenStream {
        let at = call.paren_token.span.join();
        let func = match peeled(&call.func) {
            Expr::Path(path) if self.local_kind(&call.func).is_none() => return self.named_call(path, call),
            callee if let Some(closure) = self.closure_variable(callee, true) => closure,
            callee => {
                name(callee).into_iter().for_each(|name| self.scope.may_change(name));
                let callee = self.read(&Place::of(callee));
                if name(&call.func).is_some() { callee } else { quote!((#callee)) }
            }
        };
        let args = self.arguments(&call.args);
        quote_spanned!(at=> #func(#(#args),*))
    }

    /// Stages a call by path: of a function, or of the constructor of a tuple struct or a variant.
    fn named_call(&mut self, path: &ExprPath, call: &ExprCall) -> TokenStream {
        let (at, span) = (call.paren_token.span.join(), generated(path.span()));
        let (p, segments) = (private(span), &path.path.segments);
        let Some(last) = segments.last().map(|last| &last.ident) else { return path.to_token_stream() };
        if let Some(call) = self.number_call(path, call) {
            return call;
        }
        let is_measure = |module, names| Some(module).zip(std_function(&path.path, module, names));
        let measure = is_measure("mem", "size_of_val align_of_val").or(is_measure("any", "type_name_of_val"));
        let func = self.function_path(path);
        let func = match call.args.first() {
            _ if let Some(name) = prelude_variant(&path.path) => self.prelude_function(path, name),
            _ if last == "Self" => func,
            _ if is_variant(&path.path)
                && (segments[0].ident != "Self" || self.types.host_self.is_none()) =>
            {
                if is_host_code(&Expr::Call(call.clone()), &|name| self.scope.origin(name)) {
                    return self.comptime(&call.to_token_stream());
                }
                let fields = call.args.iter().enumerate().map(|(position, expr)| (position.into(), expr));
                return self.variant_literal(&path.path, fields.collect());
            }
            _ if is_capitalised(last) && call.args.len() > MOST_ARGUMENTS => {
                let fields = call.args.iter().enumerate().map(|(position, expr)| {
                    let member = Member::Unnamed(syn::Index { index: position as u32, span: expr.span() });
                    quote!(#member: #expr)
                });
                return self.struct_literal(&syn::parse_quote!(#path { #(#fields),* }));
            }
            _ if is_capitalised(last) => {
                let is_own_variant = segments[0].ident == "Self" && is_variant(&path.path);
                let func =
                    if is_own_variant { self.constant_path(path) } else { self.resolved(path, func, None) };
                // One more `&` reaches the candidate for `cmp::Reverse`. Other callees must skip it, since it
                // would match any generic function.
                let reverse = (last == "Reverse").then(|| quote!(&));
                quote_spanned!(span=> (match #func { __callee => (#reverse &&&#p::probe(&__callee)).__callee(__callee) }))
            }
            // The path's type may be an alias of a number.
            Some(_) if is_conversion(last) && self.types.may_be_alias(path) => {
                let func = self.resolved(path, func, None);
                quote_spanned!(span=> (match #func { __callee => (&&#p::probe(&__callee)).__conversion(__callee) }))
            }
            // `array::from_fn` runs at capture, and passes its closure host indices.
            Some(Expr::Closure(closure))
                if call.args.len() == 1 && std_function(&path.path, "array", "from_fn").is_some() =>
            {
                let closure = self.closure(closure, Parameters::OfHost);
                return quote_spanned!(at=> #func(#closure));
            }
            Some(only) if let (Some((module, function)), 1) = (measure, call.args.len()) => {
                let (check, value) = (require_std(path, module, function), self.expr(only));
                return quote_spanned!(span=> match #value {
                    __value => { #check (&&#p::probe(&__value)).__measurer().#function(__value) }
                });
            }
            _ if self.may_be_users(path) => return self.user_call(path, last, func, call),
            _ => func,
        };
        let outer_literals = self.wide_literals.len();
        if segments.len() == 2
            && segments[0].arguments.is_none()
            && ["Pull", "Mutable"].iter().any(|name| segments[0].ident == name)
        {
            call.args.iter().for_each(|argument| self.note_element_literals(argument));
        }
        let args = self.arguments(&call.args);
        self.wide_literals.truncate(outer_literals);
        quote_spanned!(at=> #func(#(#args),*))
    }

    /// Stages a call of what may be a user's function, marked or not. `last` is the last segment of `path`,
    /// and `func` is the staged path.
    fn user_call(
        &mut self,
        path: &ExprPath,
        last: &Ident,
        func: TokenStream,
        call: &ExprCall,
    ) -> TokenStream {
        let (at, span) = (call.paren_token.span.join(), generated(path.span()));
        let p = private(span);
        // A lone name may be a closure of the host, so borrow it: a call must not move it.
        let func = match path.path.segments.len() {
            1 => {
                let (key, first) = (name_key(last), self.first_argument(call));
                let first = first.unwrap_or_else(|| quote_spanned!(span=> #p::AsHost));
                quote_spanned!(span=> #p::function(match &#func {
                    __function => (&&&&&&#p::callee::<_, _, 0, #key>(__function, &#first)).__resolve(__function)
                }))
            }
            _ => self.resolved(path, func, self.first_argument(call)),
        };
        let args = self.arguments_for_either_side(&call.args, false);
        if !self.may_call_host {
            return quote_spanned!(at=> #func(#(#args),*));
        }
        let called = quote_spanned!(span=> #p::function(__called));
        let call = quote_spanned!(at=> #called(#(#args),*));
        quote_spanned!(span=> (match #func {
            __called => match (&&#p::probe(&__called)).__mode() { __mode => #call }
        }))
    }

    /// Stages a struct literal, as assignments to the fields of a blank staged struct. The macro cannot name
    /// the staged type, so rustc infers it from a copy of the literal that never runs.
    pub(super) fn struct_literal(&mut self, literal: &ExprStruct) -> TokenStream {
        if is_owned_by_type(&literal.path) {
            if literal.rest.is_some()
                || is_host_code(&Expr::Struct(literal.clone()), &|name| self.scope.origin(name))
            {
                return self.comptime(&literal.to_token_stream());
            }
            let fields = literal.fields.iter().map(|field| (field.member.clone(), &field.expr));
            return self.variant_literal(&literal.path, fields.collect());
        }
        let span = generated(literal.span());
        let (p, path) = (private(span), &literal.path);
        let members: Vec<_> = literal.fields.iter().map(|field| &field.member).collect();
        let values: Vec<_> = literal.fields.iter().map(|field| self.expr(&field.expr)).collect();
        let names: Vec<_> =
            literal.fields.iter().map(|field| self.fresh("field", field.expr.span())).collect();
        let rest = literal.rest.as_ref().map(|rest| self.expr(rest));
        if path.is_ident("Self") {
            let rest = rest.into_iter();
            return quote_spanned!(span=> (#path { #(#members: #values,)* #(..#rest)* }));
        }
        let hosts = names.iter().map(|name| quote_spanned!(name.span()=> #p::host(&#name)));
        let start = match rest {
            Some(rest) => quote_spanned! {span=>
                let __rest = #rest;
                let mut __staged = #p::blank_staged(|| #path { #(#members: #hosts,)* ..#p::host(&__rest) });
                __staged.clone_from(&__rest);
            },
            None => {
                quote_spanned!(span=> #[allow(unused_mut)] let mut __staged = #p::blank_staged(|| #path { #(#members: #hosts),* });)
            }
        };
        quote_spanned!(span=> { #(let #names = #values;)* #start #(__staged.#members = #names;)* __staged })
    }

    /// Returns whether a call may return a host value, which must then be lifted.
    pub(super) fn may_give_host_value(&mut self, call: &ExprCall) -> bool {
        match peeled(&call.func) {
            // The type of `Default::default()` is inferred from its context, so it cannot be probed.
            Expr::Path(path) if path.path.segments[0].ident == "Default" => false,
            func => matches!(self.local_kind(func), None | Some(LocalKind::Host)),
        }
    }
}
