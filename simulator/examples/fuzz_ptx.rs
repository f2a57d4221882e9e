//! Fuzzes the PTX front end, and runs whatever it accepts: `fuzz_ptx [SECONDS [SEED]]`.
//!
//! Any error is an acceptable outcome. A panic, or a case that takes too long, ends the run, and the case is
//! saved. A seed always gives the same sequence of cases.

use std::process::{ExitCode, exit};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use pitchstone_codegen::toolchain::{Arch, nvcc_for_test};
use pitchstone_simulator::{
    AddressMode, Filter, Format, Grid, Image, LaunchOptions, Memory, Module, Texture, launch,
};
use rand::prelude::*;

/// A case that takes longer than this counts as a hang.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Concatenates files of the front end, whose string literals supply the fuzzer's dictionary of PTX words.
macro_rules! sources {
    ($($name:literal)*) => { concat!($(include_str!(concat!("../src/frontend/ptx/", $name, ".rs"))),*) };
}
const LOADER: &str = sources! {
    "call" "copies" "matrix" "packed" "wmma"
    "compare" "control" "convert" "float" "form" "integer" "logic" "memory" "operand" "parse" "translate"
};

const TYPES: &str = "pred b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64 f16x2 bf16x2";
const NUMBERS: &str = "0 1 -1 2 3 4 16 31 32 33 63 64 255 65536 2147483647 -2147483648 4294967295 \
                       -9223372036854775808 0f7FC00000 0fFF800000 0f00000001 0d7FEFFFFFFFFFFFFF 1.5e3";
const MARKS: &str = "{ } [ ] ( ) , ; : | ! @ + - < > = \" /* // . _ :: é";
const OPERANDS: &str = "%r0 %r1 %r2 %r0 %r1 %r2 %rd0 %rd1 %rd2 %h0 %h1 %p0 %p1 !%p0 %r0|%p0 %p0|%p1 _ %tid.x L T tile \
                        [%rd0] [%rd1+8] [%r0] [tile] [own+4] [data] [a+4] {%r0,%r1} {%r0,%r1,%r2,%r0} {%h0,%h1} \
                        [1,{%r0}] [2,{%r0,%r1}] [1,{%r1,%r2}]";

struct Fuzzer {
    rng: StdRng,
    words: Vec<&'static str>,
    /// Whole modules that load: nvcc's kernels, one in each.
    modules: Vec<String>,
    /// Instructions that load, which the fuzzer has found.
    instructions: Vec<String>,
}

fn wrap(instructions: &str) -> String {
    format!(
        ".version 9.0 .global .align 16 .b8 data[64]; .entry k(.param .u64 a, .param .u32 b) {{
         .shared .align 16 .b8 tile[64]; .local .align 16 .b8 own[32]; T: .branchtargets L, L;
         .reg .b32 %r<3>; .reg .b64 %rd<3>; .reg .b16 %h<2>; .reg .pred %p<2>;
         ld.param.u64 %rd0, [a]; mov.u32 %r0, %tid.x; mad.wide.u32 %rd1, %r0, 16, %rd0; ld.v2.u32 {{%r1, %r2}}, [%rd1];
         ld.u64 %rd2, [%rd1+8]; mov.b32 {{%h0, %h1}}, %r1; setp.lt.s32 %p0, %r2, 0; L:\n{instructions} }}"
    )
}

impl Fuzzer {
    fn pick(&mut self, words: &'static str) -> &'static str {
        words.split_whitespace().choose(&mut self.rng).expect("the lists are not empty")
    }

    fn word(&mut self) -> &'static str {
        self.words.choose(&mut self.rng).expect("the loader knows words")
    }

    fn operand(&mut self) -> &'static str {
        let list = if self.rng.random_bool(0.25) { NUMBERS } else { OPERANDS };
        self.pick(list)
    }

    /// Returns a new instruction, or a known one with a few parts changed.
    fn instruction(&mut self) -> String {
        let known = self.instructions.choose(&mut self.rng).cloned().filter(|_| self.rng.random_bool(0.5));
        let known = known.unwrap_or_else(|| format!("{}.{} %r0", self.word(), self.pick(TYPES)));
        let (opcode, operands) = known.split_once(' ').unwrap_or((&known, ""));
        let mut parts: [Vec<&str>; 2] = [opcode.split('.').collect(), operands.split(", ").collect()];
        for _ in 0..self.rng.random_range(1..5) {
            let (which, new) = match self.rng.random_range(0..4) {
                0 => (0, self.word()),
                1 => (0, self.pick(TYPES)),
                _ => (1, self.operand()),
            };
            let at = self.rng.random_range(0..=parts[which].len());
            let removed = usize::from(at < parts[which].len() && self.rng.random());
            parts[which].splice(at..at + removed, self.rng.random_bool(0.9).then_some(new));
        }
        format!("{} {}", parts[0].join("."), parts[1].join(", "))
    }

    /// Returns one of nvcc's kernels, mutated in a few places.
    fn mutant(&mut self) -> String {
        let module = self.modules.choose(&mut self.rng).expect("nvcc made kernels").clone();
        let mut pieces: Vec<&str> =
            module.split_inclusive(|c: char| !(c.is_alphanumeric() || "%_$".contains(c))).collect();
        for _ in 0..self.rng.random_range(1..4) {
            let [at, other] = [(); 2].map(|()| self.rng.random_range(0..pieces.len()));
            let (word, mark) = pieces[at]
                .split_at(pieces[at].len() - pieces[at].chars().next_back().map_or(0, char::len_utf8));
            let new = match self.rng.random_range(0..8) {
                _ if word.starts_with(|c: char| c.is_ascii_digit()) => vec![self.pick(NUMBERS), mark],
                0 => vec![word, self.pick(MARKS)],
                1 => vec![self.word(), mark],
                2 => vec![self.pick(TYPES), mark],
                3 => pieces[other..].iter().take(self.rng.random_range(0..30)).copied().collect(),
                _ => vec![
                    *pieces[other..]
                        .iter()
                        .find(|piece| piece.get(..2) == word.get(..2) && piece.ends_with(mark))
                        .unwrap_or(&mark),
                ],
            };
            pieces.splice(at..=at, new.into_iter().chain([""]));
        }
        if self.rng.random_bool(0.02) {
            pieces.truncate(self.rng.random_range(0..pieces.len()));
        }
        pieces.concat()
    }

    /// Loads an image and runs its kernels. Returns whether they all loaded.
    fn attempt(&mut self, image: &[u8]) -> bool {
        let Ok(module) = Module::from_image(image) else { return false };
        let memory = Memory::with_capacity(64 << 20);
        let address = memory.allocate(4096).expect("the memory is empty");
        let edges = [0, 1, 31, 64, 0x7f80_0000, 0x7fff_ffff, 0x8000_0000, u32::MAX, self.rng.random()];
        let data: Vec<u32> = (0..900).map(|_| edges[self.rng.random_range(0..edges.len())]).collect();
        memory.write(address, bytemuck::cast_slice(&data)).expect("it fits");
        let image = Image { address, format: Format::F32, channels: 2, width: 5, height: 3, pitch: 64 };
        let (address_modes, filter, border) =
            ([AddressMode::Mirror, AddressMode::Border], Filter::Linear, [0.0; 4]);
        let texture = Texture {
            image,
            address_modes,
            filter,
            normalized_coordinates: true,
            read_as_integer: false,
            border,
        };
        memory.create_texture(texture).and(memory.create_surface(image)).expect("the image is sound");
        for function in module.functions().flatten().take(2) {
            let mut params = [address, self.rng.random_range(0..9)].map(u64::to_le_bytes).concat();
            params.resize(function.param_bytes() as usize, 0);
            let (seed, sanitize) = (self.rng.random::<bool>().then(|| self.rng.random()), self.rng.random());
            let options =
                LaunchOptions { seed, sanitize, count: true, budget: 20_000, ..LaunchOptions::default() };
            let grid = Grid { dynamic_shared_bytes: 130, ..Grid::linear(2, self.rng.random_range(1..80)) };
            if let Err(error) = launch(&memory, &function, grid, &params, &options) {
                error.to_string();
            }
        }
        module.functions().all(|function| function.is_ok())
    }
}

/// Splits nvcc's PTX into modules of one kernel each.
fn kernels(ptx: &str) -> Vec<String> {
    let mut parts = ptx.split(".visible .entry");
    let (shared, files) = (parts.next().unwrap_or(""), ".file 1 \"a.cu\" .file 2 \"b.rs\"");
    parts
        .map(|entry| format!("{shared}.entry{}{files}", entry.split(".file").next().unwrap_or(entry)))
        .collect()
}

/// The watchdog. If the next case does not come in time, or the fuzzer panics, it saves the current case and
/// exits.
fn watch(cases: mpsc::Receiver<Option<Vec<u8>>>) {
    let mut current = Vec::new();
    loop {
        match cases.recv_timeout(TIMEOUT) {
            Ok(Some(case)) => current = case,
            Ok(None) => return,
            Err(why) => {
                let path = env::temp_dir().join("pitchstone-fuzz.ptx");
                let saved =
                    fs::write(&path, &current).map_or_else(|error| error.to_string(), |()| "saved".into());
                let what = if why == mpsc::RecvTimeoutError::Timeout { "hung" } else { "panicked" };
                eprintln!("a case {what}; {}: {saved}", path.display());
                exit(1);
            }
        }
    }
}

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = env::args().skip(1).map(|word| word.parse()).collect();
    let (seconds, seed) = match numbers.as_deref() {
        Ok([]) => (600, rand::random()),
        Ok(&[seconds]) => (seconds, rand::random()),
        Ok(&[seconds, seed]) => (seconds, seed),
        _ => {
            eprintln!("Usage: fuzz_ptx [SECONDS [SEED]]");
            return ExitCode::from(2);
        }
    };
    let Some(nvcc) = nvcc_for_test() else { return ExitCode::FAILURE };
    let compiled = nvcc.compile("kernels", include_str!("../tests/simulator/ptx/kernels.cu"), Arch::SM_90);
    let compiled = compiled.unwrap_or_else(|error| panic!("{error}"));
    println!("fuzzing for {seconds} s with seed {seed}");

    let is_word = |word: &&str| {
        !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric() || b"_:%.".contains(&b))
    };
    let words = LOADER.split('"').filter(is_word).collect();
    let seeds = include_str!("fuzz_ptx.txt").lines().map(String::from).collect();
    let mut fuzzer = Fuzzer {
        rng: StdRng::seed_from_u64(seed),
        words,
        modules: kernels(&compiled.ptx),
        instructions: seeds,
    };
    for text in
        fuzzer.instructions.iter().map(|known| wrap(&format!("{known};"))).chain(fuzzer.modules.clone())
    {
        Module::from_ptx(&text)
            .and_then(|module| module.functions().try_for_each(|function| function.map(drop)))
            .unwrap_or_else(|error| panic!("a starting point does not load: {error}\n{text}"));
    }
    let (announce, cases) = mpsc::sync_channel(64);
    let worker = thread::spawn(move || {
        let (start, mut tried, mut loaded) = (Instant::now(), 0u64, 0u64);
        let seeds = fuzzer.instructions.len();
        while start.elapsed().as_secs() < seconds {
            let mut found = None;
            let case = match tried % 16 {
                0 => {
                    let mut image = compiled.image[..fuzzer.rng.random_range(0..200)].to_vec();
                    (0..3).for_each(|_| {
                        image
                            .choose_mut(&mut fuzzer.rng)
                            .into_iter()
                            .for_each(|byte| *byte = fuzzer.rng.random_range(0..200))
                    });
                    image
                }
                1..4 => fuzzer.mutant().into_bytes(),
                4 => {
                    let several: Vec<String> =
                        fuzzer.instructions.sample(&mut fuzzer.rng, 6).cloned().collect();
                    let guarded = several.iter().map(|known| {
                        format!("{} {known};\n", ["", "", "@%p0", "@!%p1"][fuzzer.rng.random_range(0..4)])
                    });
                    wrap(&guarded.collect::<String>()).into_bytes()
                }
                _ => wrap(&format!("{};", found.insert(fuzzer.instruction()))).into_bytes(),
            };
            _ = announce.send(Some(case.clone()));
            if fuzzer.attempt(&case) {
                loaded += 1;
                // The pool stays small, so that the seed instructions are still chosen often.
                fuzzer.instructions.extend(found);
                if fuzzer.instructions.len() > 8 * seeds {
                    fuzzer.instructions.swap_remove(fuzzer.rng.random_range(seeds..8 * seeds));
                }
            }
            tried += 1;
        }
        _ = announce.send(None);
        println!("no panic and no hang in {tried} cases, of which {loaded} loaded and ran");
    });
    watch(cases);
    if worker.join().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
