//! Chooses the C identifiers for a kernel's values, variables and buffers, from the user's names.
//!
//! All are in lower case and start with a letter, which keeps them apart from most of what nvcc's own headers
//! define. [`RESERVED`] lists the rest.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{BufferId, Kernel, Param, Role, Space, Temp, Var};

/// The keywords of C and C++, and the lower-case macros of the headers that nvcc always includes.
const RESERVED: &str = "\
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class \
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype \
    default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline \
    int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register \
    reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch \
    template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void \
    volatile wchar_t while xor xor_eq \
    errno far i386 linux math_errhandling near stderr stdin stdout unix";

/// The types and names that generated code itself uses.
const GENERATED: &str = "\
    u8 u16 u32 u64 i8 i16 i32 i64 int2 int4 uint2 uint4 float2 float4 double2 longlong2 ulonglong2 shared fault \
    char2 char4 uchar2 uchar4 short2 short4 ushort2 ushort4 min max";

/// The math functions that generated code calls. Each also has a form for `float`, whose name ends in `f`.
///
/// No local gets one of these names. A function that is missing here is hidden by a user's variable of the
/// same name, and the kernel then does not compile.
const MATH: &str = "\
    fabs fmin fmax fmod floor ceil trunc round rint copysign pow atan2 hypot exp exp2 expm1 log log1p log2 log10 \
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh cbrt rsqrt erf";

/// Returns whether `name` is a keyword of C or C++, or a lower-case macro that nvcc always defines.
pub fn is_reserved_in_c(name: &str) -> bool {
    RESERVED.split_whitespace().any(|word| word == name)
}

/// Turns a Rust name into lower-case ASCII words joined by `_`. `fallback` goes before one that starts with no letter.
fn identifier(name: &str, fallback: &str) -> String {
    let name = name.strip_prefix("r#").unwrap_or(name).to_ascii_lowercase();
    let words: Vec<&str> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    match words.join("_") {
        joined if joined.starts_with(|c: char| c.is_ascii_lowercase()) => joined,
        joined => fallback.to_owned() + &joined,
    }
}

/// Returns the symbol of a kernel. The suffix keeps it apart from the C library's functions.
pub(crate) fn symbol(name: &str) -> String {
    let name = identifier(name, "inline");
    if name.ends_with("_kernel") { name } else { name + "_kernel" }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Named {
    Temp(Temp),
    Var(Var),
    Buffer(BufferId),
}

pub(super) struct Names<'a> {
    kernel: &'a Kernel,
    given: FxHashMap<Named, String>,
    used: FxHashSet<String>,
    /// How many times each stem has been asked for.
    counts: FxHashMap<String, u32>,
}

impl<'a> Names<'a> {
    pub fn new(kernel: &'a Kernel) -> Names<'a> {
        let math = MATH.split_whitespace().flat_map(|name| [name.to_owned(), format!("{name}f")]);
        let used = [RESERVED, GENERATED]
            .into_iter()
            .flat_map(str::split_whitespace)
            .map(str::to_owned)
            .chain(math)
            .collect();
        let mut names = Names { kernel, given: FxHashMap::default(), used, counts: FxHashMap::default() };
        for pair in kernel.params.windows(2) {
            if let [Param::Pointer(buffer), Param::Len { temp, .. }] = *pair {
                let stem = names.buffer(buffer) + "_len";
                names.of(Named::Temp(temp), &stem);
            }
        }
        names
    }

    /// Returns an unused name that is close to `preferred`: `x`, then `x_2`, and so on.
    pub fn fresh(&mut self, preferred: &str) -> String {
        let stem = identifier(preferred, "t");
        let count = self.counts.entry(stem.clone()).or_default();
        loop {
            *count += 1;
            let name = match (*count, stem.as_str()) {
                (count, "t") => format!("t{count}"),
                (1, _) => stem.clone(),
                (count, _) => format!("{stem}_{count}"),
            };
            if self.used.insert(name.clone()) {
                return name;
            }
        }
    }

    fn of(&mut self, named: Named, preferred: &str) -> String {
        if let Some(name) = self.given.get(&named) {
            return name.clone();
        }
        let name = self.fresh(preferred);
        self.given.insert(named, name.clone());
        name
    }

    pub fn temp(&mut self, temp: Temp) -> String {
        self.temp_or(temp, "t")
    }

    pub fn temp_or(&mut self, temp: Temp, fallback: &str) -> String {
        self.of(Named::Temp(temp), self.kernel.temps[temp.id as usize].unwrap_or(fallback))
    }

    pub fn var(&mut self, var: Var) -> String {
        self.of(Named::Var(var), self.kernel.vars[var.id as usize].unwrap_or("v"))
    }

    pub fn buffer(&mut self, id: BufferId) -> String {
        let buffer = self.kernel.buffer(id);
        let fallback = match buffer.space {
            Space::Global(Role::Output { .. }) => "out",
            Space::Global(Role::Scratch(_)) => "scratch",
            Space::Global(Role::Log) => "lines",
            Space::Global(_) => "array",
            _ => "stored",
        };
        self.of(Named::Buffer(id), buffer.name.unwrap_or(fallback))
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::toolchain::nvcc_for_test;

    #[test]
    fn no_name_meets_a_macro_of_nvccs_own_headers() {
        let Some(nvcc) = nvcc_for_test() else { return };
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("empty.cu"), "").unwrap();
        let mut command = Command::new(nvcc.path().unwrap());
        let output =
            command.current_dir(&folder).args(["-E", "-Xcompiler=-dM", "empty.cu"]).output().unwrap();
        let listing = String::from_utf8(output.stdout).unwrap();
        // A macro with parameters is listed with its bracket, and leaves a variable alone.
        let macros: Vec<&str> = listing.lines().filter_map(|line| line.split(' ').nth(1)).collect();
        assert!(macros.contains(&"__CUDACC__"), "{}", String::from_utf8_lossy(&output.stderr));
        let kernel = Kernel::default();
        let mut names = Names::new(&kernel);
        let given: Vec<String> = macros.iter().map(|name| names.fresh(name)).collect();
        assert_eq!(given.iter().find(|name| macros.contains(&name.as_str())), None);
    }
}
