//! Finds the variables that a format string captures.
//!
//! ```text
//! "{x} of {:width$} {0} {{y}}"   =>   ["x", "width"]
//! ```

use proc_macro2::Ident;

/// Returns the names that `format` uses as `{name}` or `{:name$}`, each once.
pub fn captured_names(format: &str) -> Vec<String> {
    let (format, mut names) = (format.replace("{{", ""), Vec::new());
    for hole in format.split('{').skip(1).filter_map(|rest| rest.split('}').next()) {
        let (argument, spec) = hole.split_once(':').unwrap_or((hole, ""));
        let counts = spec
            .match_indices('$')
            .filter_map(|(end, _)| spec[..end].rsplit(|c: char| !c.is_alphanumeric() && c != '_').next());
        for name in counts.map(|name| name.trim_start_matches('0')).chain([argument.trim()]) {
            if syn::parse_str::<Ident>(name).is_ok() && !names.iter().any(|known| known == name) {
                names.push(name.to_owned());
            }
        }
    }
    names
}
