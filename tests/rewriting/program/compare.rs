// Runs a batch's functions both ways, and prints a line for each: its seed, a verdict, and the details.

use std::panic;

use pitchstone::ErrorKind;
use pitchstone::prelude::*;

type Plain = fn(u32, u32) -> u32;
type Staged = fn(Exp<u32>, Exp<u32>) -> Exp<u32>;

fn compare_all(functions: &[(u64, Plain, Staged)]) {
    let cuda = Cuda::simulator().expect("the simulator");
    panic::set_hook(Box::new(|_| {}));
    for &(seed, plain, staged) in functions {
        let verdict = panic::catch_unwind(panic::AssertUnwindSafe(|| compare(&cuda, plain, staged)));
        let verdict = verdict.unwrap_or_else(|payload| {
            let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
            format!("different the library panicked: {}", text.unwrap_or_default())
        });
        println!("{seed} {}", verdict.replace('\n', " "));
    }
}

fn compare(cuda: &Cuda, plain: Plain, staged: Staged) -> String {
    let kernel = match cuda.capture(32, move |pairs: Pull<(u32, u32)>| pairs.map(move |(x, y)| staged(x, y)).push()) {
        Ok(kernel) => kernel,
        Err(error) => {
            let text = error.to_string();
            return format!("refused at capture: {}", text.split_once(": ").map_or(&*text, |(_, why)| why));
        }
    };
    let run = |inputs: &[(u32, u32)]| kernel.call((&cuda.copy_in(inputs)?,))?.copy_out();
    let (mut inputs, mut expected, mut panics) = (Vec::new(), Vec::new(), None);
    for (x, y) in (0..28).map(|n| (n % 7, n / 7)).chain([(255, 256), (9, u32::MAX), (1 << 31, 77), (u32::MAX, 4)]) {
        match panic::catch_unwind(|| plain(x, y)) {
            Ok(result) => {
                inputs.push((x, y));
                expected.push(result);
            }
            Err(_) => panics = Some((x, y)),
        }
    }
    // With no input there is nothing to compare, and a launch may report a check that is certain to fail.
    match (!inputs.is_empty()).then(|| run(&inputs)) {
        Some(Ok(got)) if let Some(at) = (0..got.len()).find(|&at| got[at] != expected[at]) => {
            return format!("different {:?} gives {}, and {} in plain Rust", inputs[at], got[at], expected[at]);
        }
        Some(Err(error)) => return format!("different plain Rust does not panic, but: {error}"),
        _ => {}
    }
    match panics.map(|input| (input, run(&[input]))) {
        Some((_, Err(error))) if matches!(error.kind(), ErrorKind::Panic | ErrorKind::InvalidInput) => "same".into(),
        Some((input, outcome)) => format!("different {input:?} gives {outcome:?}, and panics in plain Rust"),
        None => "same".into(),
    }
}
