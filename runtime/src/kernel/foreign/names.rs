//! Finding the mangled symbol of a C++ function or variable from its name in the source.

use cpp_demangle::{DemangleOptions, Symbol};

/// Demangles a symbol, with a function's parameters. Returns a symbol that is not mangled unchanged.
pub fn readable(symbol: &str) -> String {
    demangled(symbol, DemangleOptions::new()).unwrap_or_else(|| symbol.to_owned())
}

fn demangled(symbol: &str, options: DemangleOptions) -> Option<String> {
    let symbol = Symbol::new(symbol.as_bytes()).ok().filter(|_| symbol.starts_with("_Z"))?;
    symbol.demangle_with_options(&options.no_return_type()).ok()
}

/// Normalises a name for comparison. Removes spaces, and the type of an integer, so that `3u` and `(unsigned
/// int)3` both become `3`.
fn normal(name: &str) -> String {
    let (mut plain, mut is_number) = (String::new(), false);
    for c in name.chars().filter(|c| !c.is_whitespace()) {
        if (c.is_ascii_digit() || c == '-') && plain.ends_with(')') {
            plain.truncate(plain.rfind('(').unwrap_or(plain.len()));
        }
        let starts_word = !plain.ends_with(|c: char| c.is_alphanumeric() || c == '_');
        is_number = (is_number && c.is_alphanumeric()) || (starts_word && c.is_ascii_digit());
        if !(is_number && "uUlL".contains(c)) {
            plain.push(c);
        }
    }
    plain
}

/// Returns the symbols that best match `name`. The name may omit the parameters, the template arguments and
/// the namespaces; the best matches are those for which it omits least.
pub fn matching<'a>(name: &str, symbols: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let wanted = normal(name);
    let distance = |symbol: &str| {
        if symbol == name {
            return Some(0);
        }
        let bare = normal(&demangled(symbol, DemangleOptions::new().no_params())?);
        let forms = [&normal(&readable(symbol)), &bare, bare.split('<').next()?];
        let is_inner = |form: &&str| form.strip_suffix(&wanted).is_some_and(|outer| outer.ends_with("::"));
        let whole = forms.iter().position(|form| *form == wanted);
        Some(1 + whole.or_else(|| Some(forms.len() + forms.iter().position(is_inner)?))?)
    };
    let found: Vec<_> = symbols.filter_map(|symbol| Some((distance(symbol)?, symbol))).collect();
    let least = found.iter().map(|(distance, _)| *distance).min();
    let mut nearest: Vec<_> =
        found.into_iter().filter(|it| Some(it.0) == least).map(|(_, symbol)| symbol).collect();
    nearest.sort_unstable();
    nearest.dedup();
    nearest
}

/// Formats symbols, demangled and sorted, for an error message.
pub fn list<'a>(symbols: impl IntoIterator<Item = &'a str>) -> String {
    let mut names: Vec<String> = symbols.into_iter().map(readable).collect();
    names.sort();
    names.dedup();
    format!("{names:?}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_however_much_of_it_is_given() {
        // As g++ mangles them.
        let symbols = [
            "plain",
            "_Z7softmaxPf",
            "_Z7softmaxPd",
            "_Z3putILi3EEvPi",
            "_Z3putILi13EEvPi",
            "_ZN2ns1kIfLj2ELb1EEEvPT_",
            "_ZN2ns5plainEv",
            "_ZN2ns5l2ullE",
        ];
        for (name, expected) in [
            ("plain", &[0][..]),
            ("ns::plain", &[6]),
            ("softmax", &[2, 1]),
            ("softmax(float *)", &[1]),
            ("_Z7softmaxPd", &[2]),
            ("put<3>", &[3]),
            ("put", &[4, 3]),
            ("put<1>", &[]),
            ("ns::k<float, 2u, true>", &[5]),
            ("k<float,2,true>", &[5]),
            ("k", &[5]),
            ("max", &[]),
            ("l2ull", &[7]),
            ("l2", &[]),
        ] {
            let expected: Vec<_> = expected.iter().map(|&index| symbols[index]).collect();
            assert_eq!(matching(name, symbols.into_iter()), expected, "{name}");
        }
    }
}
