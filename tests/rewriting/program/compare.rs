// Runs each function of a batch as plain Rust and as a kernel. It prints one line for each function: the
// verdict (`same`, `different` or `refused`), followed by details.

use std::cell::RefCell;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{env, panic, process, thread};

use pitchstone::ErrorKind;
use pitchstone::prelude::*;

type Plain = fn(u32, u32) -> u32;
type Staged = fn(Exp<u32>, Exp<u32>) -> Exp<u32>;

/// The time limit for one function. It allows for a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

thread_local! {
    /// The channel for this thread's results. It is set only on threads that run the plain functions.
    static RESULTS: RefCell<Option<Sender<Option<u32>>>> = const { RefCell::new(None) };
}

/// Compares each function, and prints the verdicts. A row holds the plain function, the host version if the
/// function is marked `#[kernel(host)]`, and the kernel version. The first command-line argument is the
/// number of rows to skip.
pub fn all(functions: &[(Plain, Option<Plain>, Staged)]) {
    let cuda = Cuda::simulator().expect("the simulator");
    // Most batches are built with `panic=abort`. To survive a panic in a plain function, the hook reports it
    // and then parks the thread for ever, so the abort is never reached.
    panic::set_hook(Box::new(|_| {
        if let Some(results) = RESULTS.take() {
            results.send(None).expect("the main thread waits");
            loop {
                thread::park();
            }
        }
    }));
    let (progress, watched) = mpsc::channel();
    thread::spawn(move || {
        if (0..).find_map(|_| watched.recv_timeout(PATIENCE).err()) == Some(RecvTimeoutError::Timeout) {
            eprintln!("the function did not end");
            process::exit(1);
        }
    });
    let skipped = env::args().nth(1).map_or(0, |count| count.parse().expect("a number"));
    for &(plain, on_host, staged) in &functions[skipped..] {
        let verdict = panic::catch_unwind(panic::AssertUnwindSafe(|| compare(&cuda, plain, on_host, staged)));
        let verdict = verdict.unwrap_or_else(|payload| {
            let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
            format!("different the library panicked: {}", text.unwrap_or_default())
        });
        println!("{}", verdict.replace('\n', " "));
        progress.send(()).expect("the watching thread waits");
    }
}

/// Returns the result of `function` for each input, or `None` where it panics.
fn results(function: Plain, inputs: &[(u32, u32)]) -> Vec<Option<u32>> {
    let mut results = Vec::new();
    while results.len() < inputs.len() {
        let ((sender, receiver), rest) = (mpsc::channel(), inputs[results.len()..].to_vec());
        thread::spawn(move || {
            RESULTS.set(Some(sender.clone()));
            rest.into_iter().try_for_each(|(x, y)| sender.send(Some(function(x, y))))
        });
        // A parked thread never drops its sender, so stop receiving at the first panic.
        for result in receiver {
            results.push(result);
            if result.is_none() {
                break;
            }
        }
    }
    results
}

fn compare(cuda: &Cuda, plain: Plain, on_host: Option<Plain>, staged: Staged) -> String {
    let large = [(255, 256), (9, u32::MAX), (1 << 31, 77), (u32::MAX, 4)];
    let inputs: Vec<_> = (0..28).map(|n| (n % 7, n / 7)).chain(large).collect();
    let expected = results(plain, &inputs);
    if on_host.is_some_and(|on_host| results(on_host, &inputs) != expected) {
        return "different on the host".into();
    }
    let (mut returning, mut wanted, mut panicking) = (Vec::new(), Vec::new(), Vec::new());
    for (&input, result) in inputs.iter().zip(expected) {
        wanted.extend(result);
        if result.is_some() { &mut returning } else { &mut panicking }.push(input);
    }

    let kernel = match cuda.capture(32, move |pairs: Pull<(u32, u32)>| pairs.map(move |(x, y)| staged(x, y)).push()) {
        Ok(kernel) => kernel,
        Err(error) => {
            let text = error.to_string();
            return format!("refused at capture: {}", text.split_once(": ").map_or(&*text, |(_, why)| why));
        }
    };
    let run = |inputs: &[(u32, u32)]| kernel.call((&cuda.copy_in(inputs)?,))?.copy_out();
    // Skip the launch if every input panics: there is nothing to compare, and even an empty launch may report
    // a check that is certain to fail.
    match (!returning.is_empty()).then(|| run(&returning)) {
        Some(Ok(got)) if let Some(at) = (0..got.len()).find(|&at| got[at] != wanted[at]) => {
            return format!("different {:?} gives {}, and {} in plain Rust", returning[at], got[at], wanted[at]);
        }
        Some(Err(error)) => return format!("different plain Rust does not panic, but: {error}"),
        _ => {}
    }
    for &input in &panicking {
        match run(&[input]) {
            Err(error) if matches!(error.kind(), ErrorKind::Panic | ErrorKind::InvalidInput) => {}
            outcome => return format!("different {input:?} gives {outcome:?}, and panics in plain Rust"),
        }
    }
    if panicking.is_empty() { "same" } else { "same panics" }.into()
}
