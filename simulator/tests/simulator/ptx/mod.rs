//! Tests of the PTX front end, on CUDA C that nvcc compiles and on handwritten PTX.

mod copies;
mod floats;
mod integers;
mod kernels;
mod libraries;
mod math;
mod matrices;
mod packed;
mod text;
mod textures;

use pitchstone_codegen::toolchain::{Arch, nvcc_for_test};
use pitchstone_simulator::{Grid, LaunchOptions, Memory, Module, Profile, Result, launch};
use rand::prelude::*;

use crate::host::{download, upload};

/// Compiles CUDA C. If there is no nvcc, prints that the test is left out and returns `None`.
pub fn compile(name: &str, source: &str) -> Option<Module> {
    let compiled =
        nvcc_for_test()?.compile(name, source, Arch::SM_90).unwrap_or_else(|error| panic!("{error}"));
    Some(Module::from_image(&compiled.image).unwrap_or_else(|error| panic!("{error}")))
}

pub fn run(
    memory: &Memory,
    module: &Module,
    name: &str,
    grid: Grid,
    words: &[u64],
    options: &LaunchOptions,
) -> Result<Profile> {
    let function = module.function(name)?;
    launch(memory, &function, grid, &function.pack(words)?, options)
}

/// Whether a result is right for three operands.
type Judge = Box<dyn Fn([u64; 3], u64) -> bool>;

/// Scalar expressions of `a`, `b` and `c`, which are all compiled in one go.
#[derive(Default)]
pub struct Cases {
    source: String,
    cases: Vec<(String, &'static str, Judge)>,
}

const PRELUDE: &str = "
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef float f32; typedef double f64;
template <class T> __device__ T from(u64 x) { return (T)x; }
template <> __device__ f32 from(u64 x) { return __uint_as_float(x); }
template <> __device__ f64 from(u64 x) { return __longlong_as_double(x); }
template <class T> __device__ u64 bits(T x) { return (u64)x & ~0ull >> (64 - 8 * sizeof x); }
__device__ u64 bits(f32 x) { return __float_as_uint(x); }
__device__ u64 bits(f64 x) { return __double_as_longlong(x); }
";

/// Edge values in every combination, and then random ones of all sizes.
fn operands(ty: &str) -> Vec<[u64; 3]> {
    let mut rng = StdRng::seed_from_u64(7);
    let reals = [
        0.0,
        0.5,
        1.0,
        1.5,
        2.5,
        255.5,
        65520.0,
        3e9,
        1e19,
        1e-7,
        1e-40,
        1e-310,
        3e38,
        1e308,
        f64::INFINITY,
        f64::NAN,
    ];
    let encode = |x: f64| if ty == "f32" { (x as f32).to_bits().into() } else { x.to_bits() };
    let edges: Vec<u64> = match ty {
        "f32" | "f64" => reals.into_iter().flat_map(|x| [x, -x]).map(encode).collect(),
        _ => [0, 1, 3, 5, 6, 7, 8, 15, 16, 31, 32, 63]
            .into_iter()
            .flat_map(|n| [1 << n, (1 << n) - 1, !0 << n])
            .collect(),
    };
    let mut all: Vec<[u64; 3]> = Vec::new();
    for (&a, &b) in edges.iter().flat_map(|a| edges.iter().map(move |b| (a, b))) {
        all.push([a, b, *edges.choose(&mut rng).unwrap()]);
    }
    let mut random = || match (ty, rng.random_range(0..4)) {
        ("f32", 0) => rng.random::<u32>().into(),
        (_, 0) => rng.random(),
        ("f32" | "f64", _) => {
            encode(rng.random_range(-1.0..1.0) * 2f64.powi(rng.random_range(-3..24) / rng.random_range(1..5)))
        }
        (_, 1) => rng.random_range(0..70),
        _ => (rng.random::<i64>() >> rng.random_range(0..64)) as u64,
    };
    all.resize_with(4096, || [random(), random(), random()]);
    all
}

impl Cases {
    /// `body` is CUDA C that returns a value, given `a`, `b` and `c` of type `ty`.
    pub fn expect_report(
        &mut self,
        ty: &'static str,
        body: &str,
        expect_report: impl Fn([u64; 3], u64) -> bool + 'static,
    ) {
        self.source += &format!(
            "extern \"C\" __global__ void case{}(const u64* in, u64* out) {{
                u32 i = blockIdx.x * 128 + threadIdx.x;
                {ty} a = from<{ty}>(in[3 * i]), b = from<{ty}>(in[3 * i + 1]), c = from<{ty}>(in[3 * i + 2]);
                out[i] = bits([=] {{ {body} }}());
            }}\n",
            self.cases.len()
        );
        self.cases.push((body.into(), ty, Box::new(expect_report)));
    }

    /// An expression whose bits are those of `expected`, wherever that is defined.
    pub fn exact(
        &mut self,
        ty: &'static str,
        expression: &str,
        expected: impl Fn([u64; 3]) -> Option<u64> + 'static,
    ) {
        let expect_report = move |operands, got| expected(operands).is_none_or(|expected| expected == got);
        self.expect_report(ty, &format!("return {expression};"), expect_report);
    }

    /// An expression for one instruction, whose result `%0` has type `result`, and `%1` to `%3` type `ty`.
    pub fn asm(result: &str, ty: &str, instruction: &str) -> String {
        let letter = |ty: &str| match (&ty[..1], &ty[1..]) {
            ("f", "32") => 'f',
            ("f", _) => 'd',
            (_, "16") => 'h',
            (_, "32") => 'r',
            _ => 'l',
        };
        let (d, s) = (letter(result), letter(ty));
        format!(
            "[=] {{ {result} d; asm(\"{{ .reg .pred p, q; {instruction}; }}\" : \"={d}\"(d) \
             : \"{s}\"(a), \"{s}\"(b), \"{s}\"(c)); return d; }}()"
        )
    }

    pub fn check(self, name: &str) {
        let Some(module) = compile(name, &(PRELUDE.to_owned() + &self.source)) else { return };
        let (memory, mut wrong) = (Memory::new(), Vec::new());
        for (index, (body, ty, expect_report)) in self.cases.iter().enumerate() {
            let operands = operands(ty);
            let words = [upload(&memory, &operands), memory.allocate(8 * 4096).unwrap()];
            let result = run(
                &memory,
                &module,
                &format!("case{index}"),
                Grid::linear(32, 128),
                &words,
                &LaunchOptions::default(),
            );
            result.unwrap_or_else(|error| panic!("{body}: {error}"));
            let results = operands.into_iter().zip(download::<u64>(&memory, words[1], 4096));
            let mistake = results.into_iter().find(|&(operands, got)| !expect_report(operands, got));
            wrong.extend(
                mistake.map(|(operands, got)| format!("{ty}: {body} gave {got:x} for {operands:x?}")),
            );
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}
