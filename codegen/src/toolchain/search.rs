//! Lists the folders where CUDA's programs and libraries may be installed, in the order in which they are tried.

use std::env::consts::{ARCH, EXE_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};

use super::{Environment, toolkit};

/// Returns the toolkits that the user named in environment variables.
fn named_roots(environment: &Environment) -> impl Iterator<Item = PathBuf> + '_ {
    ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(|variable| environment.path(variable))
}

/// Returns whether `folder` lies in a toolkit that the user named.
pub(super) fn is_named(environment: &Environment, folder: &Path) -> bool {
    named_roots(environment).any(|root| folder.starts_with(root))
}

/// Returns the usual folders that may hold a toolkit's `bin` and `lib`, best first. The file system is read only if
/// the caller gets as far as these.
fn usual_roots(environment: &Environment) -> impl Iterator<Item = PathBuf> + '_ {
    std::iter::once_with(|| list_usual_roots(environment)).flatten()
}

fn list_usual_roots(environment: &Environment) -> Vec<PathBuf> {
    let on_path: Vec<_> =
        environment.paths("PATH").iter().filter_map(|bin| Some(bin.parent()?.into())).collect();
    let mut roots = on_path.clone();
    roots.extend(["usr/local/cuda", "opt/cuda", "usr/lib/cuda", "usr"].map(|path| environment.system(path)));
    roots.extend(newest_first(&environment.system("usr/local"), "cuda-"));
    if let Some(programs) = environment.path("ProgramFiles") {
        roots.extend(newest_first(&programs.join("NVIDIA GPU Computing Toolkit/CUDA"), "v"));
    }
    if let Some(conda) = environment.path("CONDA_PREFIX") {
        roots.extend([conda.join("Library"), conda]);
    }

    let active =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(|variable| environment.path(variable));
    let pythons = active.chain(environment.home().map(|home| home.join(".local"))).chain(on_path);
    let mut packages = environment.paths("PYTHONPATH");
    for prefix in unique(pythons) {
        packages.push(prefix.join("Lib/site-packages"));
        for python in newest_first(&prefix.join("lib"), "python3") {
            packages.extend([python.join("site-packages"), python.join("dist-packages")]);
        }
    }
    // CUDA 13's wheels share `nvidia/cu13`; CUDA 12's have a folder each, such as `nvidia/cuda_nvrtc`.
    roots.extend(packages.iter().flat_map(|packages| newest_first(&packages.join("nvidia"), "cu")));
    roots.extend(toolkit::roots(environment));
    roots
}

/// Returns every path where the program `name` may be, best first.
pub(super) fn programs<'a>(environment: &'a Environment, name: &str) -> impl Iterator<Item = PathBuf> + 'a {
    let in_bin = |root: PathBuf| root.join("bin");
    let named = named_roots(environment);
    let folders =
        named.map(in_bin).chain(environment.paths("PATH")).chain(usual_roots(environment).map(in_bin));
    let file = format!("{name}{EXE_SUFFIX}");
    unique(folders).map(move |folder| folder.join(&file))
}

/// Returns every folder where a shared library may be, best first.
pub fn library_folders(environment: &Environment) -> impl Iterator<Item = PathBuf> + '_ {
    let inside = |root: PathBuf| {
        let folders = if cfg!(windows) {
            vec!["bin".into(), "bin/x64".into(), "bin/x86_64".into()]
        } else {
            vec!["lib64".to_owned(), "lib".into(), format!("lib/{ARCH}-linux-gnu")]
        };
        folders.into_iter().map(move |folder| root.join(folder))
    };
    let named = named_roots(environment);
    let loader = environment.paths(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" });
    unique(named.flat_map(inside).chain(loader).chain(usual_roots(environment).flat_map(inside)))
}

/// Returns the entries of `folder` whose names start with `prefix`, by falling version number: `cuda-13.0` comes
/// before `cuda-12.9`.
pub(super) fn newest_first(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let names = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = names.filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<_> = names.filter(|name| name.starts_with(prefix)).collect();
    names.sort_by_cached_key(|name| {
        let numbers = name.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
        (std::cmp::Reverse(numbers.collect::<Vec<u64>>()), name.clone())
    });
    names.into_iter().map(|name| folder.join(name)).collect()
}

fn unique(paths: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = PathBuf> {
    let mut seen = std::collections::HashSet::new();
    paths.filter(move |path| seen.insert(path.clone()))
}
