//! Runs CUTLASS's and Triton's kernels on the simulator, which must get the right results and report no false
//! race.

use std::f32::consts::LOG2_E;

use pitchstone::prelude::f16;
use pitchstone_simulator::{Counters, Function, Grid, LaunchOptions, Memory, Module, Result, launch};

use crate::matrices::{Heads, Product, small_integers};
use crate::{download, is_race, read, upload, without_each};

/// A kernel from CUTLASS or Triton, with its launch parameters, its inputs and its expected output.
pub struct Witness {
    memory: Memory,
    ptx: String,
    symbol: String,
    grid: Grid,
    params: Vec<u8>,
    out: u64,
    expected: Vec<f64>,
    tolerance: f64,
}

impl Witness {
    /// Runs `ptx`, which is the kernel or a mutant of it. Returns whether the result is right, and the
    /// simulator's counts.
    fn run(&self, ptx: &str, options: LaunchOptions) -> Result<(bool, Counters)> {
        self.memory.write(self.out, &vec![0xff; 4 * self.expected.len()])?;
        let profile =
            launch(&self.memory, &Function::from_ptx(ptx, &self.symbol)?, self.grid, &self.params, &options)?;
        let got = download::<f32>(&self.memory, self.out, self.expected.len());
        let is_near = |(&got, exact): (&f32, &f64)| (f64::from(got) - exact).abs() <= self.tolerance;
        Ok((got.iter().zip(&self.expected).all(is_near), profile.total))
    }

    /// Runs the kernel and returns the simulator's counts. Panics if the result is wrong or the sanitizer
    /// reports a fault.
    pub fn counts(&self, seed: Option<u64>) -> Counters {
        let options = LaunchOptions { seed, count: true, ..LaunchOptions::default() };
        let (is_right, counts) = self.run(&self.ptx, options).unwrap_or_else(|error| panic!("{error}"));
        assert!(is_right, "`{}` is wrong", self.symbol);
        counts
    }

    /// Checks the kernel under several schedules, and then without each `cp.async.wait` in turn. A wait is
    /// needed if the result is wrong without it when copies complete as late as possible. The sanitizer must
    /// report the loss of every needed wait, and at least one must be needed.
    fn check(&self, name: &str) {
        for seed in [None, Some(1), Some(2)] {
            self.counts(seed);
        }
        let mut needed = 0;
        for (line, ptx) in without_each(&self.ptx, &["cp.async.wait"]) {
            let (is_right, _) =
                self.run(&ptx, LaunchOptions { sanitize: false, ..LaunchOptions::default() }).unwrap();
            let is_reported = is_race(self.run(&ptx, LaunchOptions::default()));
            println!("{name} without the wait on line {line}: right {is_right}, reported {is_reported}");
            assert!(is_right || is_reported);
            needed += usize::from(!is_right);
        }
        assert!(needed > 0, "no wait of {name} was needed");
    }

    /// Sets up the operands of a matrix product. Returns a `Witness` that has no kernel yet, and the kernel's
    /// arguments.
    fn of_product(m: usize, n: usize, k: usize) -> (Witness, Vec<u64>) {
        let (memory, a, b) = (Memory::new(), small_integers::<f16>(m * k), small_integers::<f16>(k * n));
        let (out, expected) = (upload(&memory, &vec![0f32; m * n]), Product::new(m, n, k).plain(&a, &b));
        let words = vec![upload(&memory, &a), upload(&memory, &b), out, m as u64, n as u64, k as u64];
        (Witness::of(memory, out, expected, 0.0), words)
    }

    fn of(memory: Memory, out: u64, expected: Vec<f64>, tolerance: f64) -> Witness {
        let (ptx, symbol, params) = Default::default();
        Witness { memory, ptx, symbol, grid: Grid::linear(1, 1), params, out, expected, tolerance }
    }

    pub fn cutlass(m: usize, n: usize, k: usize) -> Witness {
        let ((witness, words), ptx) = (Witness::of_product(m, n, k), read("cutlass_gemm.ptx"));
        let (memory, module) = (&witness.memory, Module::from_ptx(&ptx).unwrap());
        let prepare = module.function("prepare").unwrap();
        let kernel = module.functions().map(Result::unwrap).find(|it| it.name() != "prepare").unwrap();
        let (params, shared) =
            (upload(memory, &vec![0u8; kernel.param_bytes() as usize]), upload(memory, &[0u32]));
        let words = prepare.pack(&[&[params, shared][..], &words].concat()).unwrap();
        launch(memory, &prepare, Grid::linear(1, 1), &words, &LaunchOptions::default()).unwrap();
        let blocks = [m.div_ceil(128) as u32, n.div_ceil(128) as u32, 1];
        let grid =
            Grid { blocks, threads: [128, 1, 1], dynamic_shared_bytes: download(memory, shared, 1)[0] };
        let params = download(memory, params, kernel.param_bytes() as usize);
        Witness { ptx, symbol: kernel.name().to_owned(), grid, params, ..witness }
    }

    fn with_triton(
        self,
        file: &str,
        symbol: &str,
        (blocks, threads): ([usize; 2], u32),
        mut words: Vec<u64>,
    ) -> Witness {
        let (ptx, shared) = (read(&format!("{file}.ptx")), read(&format!("{file}.shared")).parse().unwrap());
        // Triton appends two hidden pointers to scratch memory, which these kernels do not use.
        words.extend([0, 0]);
        let params = Function::from_ptx(&ptx, symbol).and_then(|function| function.pack(&words)).unwrap();
        let blocks = [blocks[0] as u32, blocks[1] as u32, 1];
        let grid = Grid { blocks, threads: [threads, 1, 1], dynamic_shared_bytes: shared };
        Witness { ptx, symbol: symbol.to_owned(), grid, params, ..self }
    }

    pub fn triton_attention(shape: Heads) -> Witness {
        let (memory, inputs) = (Memory::new(), shape.inputs::<f16>());
        let (out, scale) =
            (upload(&memory, &vec![0f32; inputs[0].len()]), LOG2_E / (shape.width as f32).sqrt());
        let mut words: Vec<u64> = inputs.iter().map(|xs| upload(&memory, xs)).collect();
        words.extend([out, shape.queries as u64, shape.keys as u64, scale.to_bits().into()]);
        let (file, grid) = (
            format!("attention_{}", shape.width),
            ([shape.queries / 128, shape.heads], 2 * shape.width as u32),
        );
        Witness::of(memory, out, shape.plain(&inputs), 3e-3).with_triton(&file, "attention", grid, words)
    }
}

#[test]
fn cutlass_is_right_and_a_lost_wait_is_reported() {
    Witness::cutlass(200, 136, 264).check("CUTLASS");
}

#[test]
fn tritons_product_is_right_and_a_lost_wait_is_reported() {
    let (witness, words) = Witness::of_product(80, 48, 208);
    witness.with_triton("product", "product", ([2, 1], 128), words).check("Triton's product");
}

#[test]
fn tritons_attention_is_right_and_a_lost_wait_is_reported() {
    for width in [64, 128] {
        Witness::triton_attention(Heads::new(2, 128, 320, width))
            .check(&format!("Triton's attention of {width}"));
    }
}
