use std::time::{Duration, SystemTime};

use super::*;

fn entries(machine: &Machine) -> Vec<PathBuf> {
    let listing = fs::read_dir(machine.compiler().cache().folder().unwrap()).unwrap();
    listing.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_warm_hit_starts_no_process() {
    let machine = Machine::with_nvcc();
    let cold = machine.compile("source");
    let nvcc = machine.path("usr/local/cuda/bin/nvcc");
    let before = calls(&nvcc);
    let warm = machine.compile("source");
    assert_eq!((cold.cached, warm.cached, calls(&nvcc)), (false, true, before));
    assert!(before > 0);
    assert_eq!((warm.image, warm.ptx, warm.source_path), (cold.image, cold.ptx, cold.source_path));
}

#[test]
fn any_change_is_a_recompile() {
    let machine = Machine::with_nvcc();
    machine.compile("x * 2");
    assert!(machine.compile("x * 3").ptx.ends_with("x * 3"));
    assert!(!machine.compiler().compile("k", "x * 2", Arch::new(8, 0)).unwrap().cached);

    let with_option = machine.environment().with("NVCC_APPEND_FLAGS", "--use_fast_math");
    assert!(!Compiler::find(&with_option, None).unwrap().compile("k", "x * 2", Arch::SM_90).unwrap().cached);
    assert!(machine.compile("x * 2").cached);

    machine.nvcc("usr/local/cuda", "13.1.10");
    assert!(!machine.compile("x * 2").cached);
    assert_eq!(machine.compiler().version().unwrap().to_string(), "13.1.10");
    for part in ["bin/ptxas", "nvvm/bin/cicc"] {
        machine.file(&format!("usr/local/cuda/{part}"), "upgraded alone");
        assert!(!machine.compile("x * 2").cached, "{part}");
    }
}

#[test]
fn damage_only_costs_a_recompile() {
    let machine = Machine::with_nvcc();
    let good = machine.compile("source");
    let damages: [fn(&mut Vec<u8>); 5] = [
        |bytes| bytes.clear(),
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes[0] ^= 1,
        |bytes| bytes.iter_mut().skip(12).take(1).for_each(|byte| *byte ^= 1),
        |bytes| bytes.push(0),
    ];
    for damage in damages {
        for path in entries(&machine) {
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        let again = machine.compile("source");
        assert_eq!((again.cached, &again.image), (false, &good.image));
        assert_eq!(fs::read_to_string(again.source_path).unwrap(), "source");
        assert!(machine.compile("source").cached);
    }
}

#[test]
fn an_entry_under_anothers_name_is_a_miss() {
    let machine = Machine::with_nvcc();
    let entry = |name: &str| {
        machine.compiler().compile(name, name, Arch::SM_90).unwrap();
        let named = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with(name);
        entries(&machine).into_iter().filter(named).find(|path| path.extension().unwrap() == "entry").unwrap()
    };
    fs::copy(entry("first"), entry("second")).unwrap();
    assert!(machine.compiler().compile("second", "second", Arch::SM_90).unwrap().ptx.ends_with("second"));
}

#[test]
fn a_cache_that_cannot_be_written_only_costs_a_recompile() {
    let machine = Machine::with_nvcc();
    // Permissions do not stop root, but a file in the folder's place stops everyone.
    let environment = machine.environment().with("PITCHSTONE_CACHE", machine.file("a file", ""));
    for _ in 0..2 {
        let compiled =
            Compiler::find(&environment, None).unwrap().compile("k", "source", Arch::SM_90).unwrap();
        assert!(!compiled.cached && compiled.ptx.ends_with("source"));
        assert_eq!(fs::read_to_string(&compiled.source_path).unwrap(), "source");
        fs::remove_dir_all(compiled.source_path.parent().unwrap()).unwrap();
    }
}

#[test]
fn the_cache_is_bounded_and_drops_the_least_recently_used() {
    const LIMIT: u64 = 256 << 10;
    let machine = Machine::new();
    let compiler = machine.compiler();
    let compiler = compiler.clone().with_cache(compiler.cache().clone().with_limit(LIMIT));
    let foreign = machine.file("home/.cache/pitchstone/kernels/my-own.cu", "not the cache's");
    let write = |n: u64| compiler.write_source("k", &format!("{n:5000}")).unwrap();
    let (favourite, forgotten) = (write(0), write(1));
    for n in 2..200 {
        // Dates are given outright, since a file system's clock may be coarse.
        let date = SystemTime::UNIX_EPOCH + Duration::from_secs(n);
        fs::File::open(write(n)).unwrap().set_modified(date).unwrap();
        if n == 2 {
            for path in [&favourite, &forgotten] {
                fs::File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
            }
            write(0);
        }
        assert!(compiler.cache().usage().bytes <= LIMIT);
    }
    assert!(compiler.cache().usage().bytes > LIMIT / 2);
    assert!(favourite.exists() && !forgotten.exists());

    compiler.cache().clear().unwrap();
    assert_eq!(entries(&machine), [foreign]);
}

#[test]
fn compilers_share_a_cache_that_is_cleared_under_them() {
    let machine = Machine::with_nvcc();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let machine = &machine;
            scope.spawn(move || {
                for round in 0..12 {
                    let source = format!("kernel {}", round % 3);
                    assert!(machine.compile(&source).ptx.ends_with(&source));
                    if round % 4 == thread {
                        machine.compiler().cache().clear().unwrap();
                    }
                }
            });
        }
    });
}

#[test]
fn any_name_gives_a_file_inside_the_cache() {
    let machine = Machine::with_nvcc();
    let compiler = machine.compiler();
    for name in ["", "../../up", "größe", "-o x", &"long".repeat(200)] {
        let path = compiler.compile(name, "source", Arch::SM_90).unwrap().source_path;
        assert_eq!(path.parent(), compiler.cache().folder());
    }
}

#[test]
fn a_change_to_any_header_that_may_be_read_is_a_recompile() {
    let machine = Machine::with_nvcc();
    machine.file("second/outer.cuh", "#if 0\n  #  include \"deep/inner.cuh\"\n#endif");
    machine.file("second/deep/inner.cuh", "#include \"../outer.cuh\"\n#include \"beside.h\"");
    let folders = vec![machine.path("first"), machine.path("second")];
    let mut preprocessing = Preprocessing { folders, definitions: Vec::new() };
    let environment =
        machine.environment().with("NVCC_APPEND_FLAGS", format!("-I {}", machine.path("third").display()));
    let compiler = Compiler::find(&environment, None).unwrap();
    let whole = machine.path("elsewhere/whole.h");
    let source =
        format!("#include <outer.cuh>\n#include <flag.h>\n#include {whole:?}\n// we include nothing else");
    let is_hit = |source: &str, preprocessing: &Preprocessing| {
        compiler.compile_with("k", source, preprocessing, Arch::SM_90).unwrap().cached
    };
    assert!(!is_hit(&source, &preprocessing));
    for header in ["second/deep/beside.h", "first/outer.cuh", "third/flag.h", "elsewhere/whole.h"] {
        for text in ["one", "two"] {
            machine.file(header, text);
            assert!(!is_hit(&source, &preprocessing) && is_hit(&source, &preprocessing), "{header}");
        }
    }
    let computed = "#define NAME \"unread.h\"\n#include NAME";
    is_hit(computed, &preprocessing);
    machine.file("first/unread.h", "");
    assert!(is_hit(&source, &preprocessing) && !is_hit(computed, &preprocessing));
    preprocessing.definitions.push(("N".into(), "1".into()));
    assert!(!is_hit(&source, &preprocessing));
}
