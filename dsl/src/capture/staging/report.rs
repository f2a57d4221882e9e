//! `assert!`, `panic!` and `println!`. Asks rustc: is this format argument staged, or a host value?
//!
//! The device formats nothing. It records the bits of the staged arguments, and the host later rebuilds the
//! values and formats them with Rust's own `format!`. Autoref specialisation gives each argument a closure
//! that rebuilds it:
//!
//! ```text
//! // println!("{x}")
//! let mut shown = Shown::default();
//! let x = (&&probe(&x)).__viewed_side().show(&x, &mut shown);
//! print(shown, move |words| format!("{}\n", x(words)));
//! ```

use std::sync::Arc;

use pitchstone_codegen::ir::{
    self, AtomicOp, Buffer, CheckKind, LOG_WORDS, Layout, Level, Message, Op, Ordering, Param, Place, Print,
    Role, Site, Space, Type,
};

use super::sides::{AsHost, AsStaged};
use crate::capture::recorder::{build, check_site, context, here, line, with};
use crate::control::parallel;
use crate::value::element::Element;
use crate::value::number::{Exp, lit};
use crate::value::{Parts, Value, words};

/// The run-time scalars among the arguments of one message, in order. The device records these.
#[derive(Default)]
pub struct Shown {
    /// The bits of each scalar, as a `U64`.
    words: Vec<ir::Value>,
    types: Vec<Type>,
}

/// Where the host finds the bits of one scalar of an argument.
enum Bits {
    /// The scalar is a constant, with these bits.
    Constant(u64),
    /// The device records the scalar, at this position among the message's words.
    Recorded(usize),
}

impl AsStaged {
    /// Adds the run-time scalars of `value` to `shown`. Returns a closure that rebuilds the host value from
    /// the words that the device recorded.
    pub fn show<T: Element, V: Parts<Peeled: Value<Host = T>>>(
        self,
        value: &V,
        shown: &mut Shown,
    ) -> impl Fn(&[u64]) -> T + Send + Sync + use<T, V> {
        let mut place = |word: ir::Value| {
            shown.words.push(build(|builder| builder.to_bits(word, Type::U64)));
            shown.types.push(word.ty());
            shown.words.len() - 1
        };
        let source =
            |word: ir::Value| word.known().map_or_else(|| Bits::Recorded(place(word)), Bits::Constant);
        let sources: Vec<Bits> = words(value.__peeled()).into_iter().map(source).collect();
        move |words| {
            let mut bits = sources.iter().map(|source| match *source {
                Bits::Constant(bits) => bits,
                Bits::Recorded(at) => words[at],
            });
            T::__from_scalars(0, &mut |_| bits.next().unwrap_or(0))
        }
    }
}

impl AsHost {
    /// Returns a closure that returns a clone of `value`. The device records nothing for it.
    pub fn show<T: Clone + Send + Sync>(
        self,
        value: &T,
        _: &mut Shown,
    ) -> impl Fn(&[u64]) -> T + Send + Sync + use<T> {
        let value = value.clone();
        move |_| value.clone()
    }
}

/// Records a check that panics unless `ok`, with the message that `format` builds. A fault record holds only
/// two words, so a message with more run-time scalars is replaced by `plain`, which shows no values.
#[track_caller]
pub fn panic_unless(
    ok: Exp<bool>,
    shown: Shown,
    plain: &'static str,
    format: impl Fn(&[u64]) -> String + Send + Sync + 'static,
) {
    here();
    let zero = ir::Value::u64(0);
    let (details, message) = match shown.words[..] {
        [_, _, _, ..] => ([zero; 2], Message::text(plain)),
        ref words => (
            [0, 1].map(|at| words.get(at).copied().unwrap_or(zero)),
            Message::Formatted { types: shown.types.into(), format: Arc::new(format) },
        ),
    };
    check_site(ok, details, Site { at: line(), kind: CheckKind::Assertion, message });
}

/// Records a check that panics unless `ok`, with the message `text`. Braces in the text have no special
/// meaning.
#[track_caller]
pub(crate) fn panic_with_text(ok: Exp<bool>, text: &str) {
    here();
    if ok.known() != Some(true) {
        let site = Site { at: line(), kind: CheckKind::Assertion, message: Message::text(text) };
        check_site(ok, [ir::Value::u64(0); 2], site);
    }
}

/// Records a `print!`. In code for a warp, a block or the grid, only one thread prints.
#[track_caller]
pub fn print(shown: Shown, format: impl Fn(&[u64]) -> String + Send + Sync + 'static) {
    here();
    let number = build(|builder| {
        builder.kernel.prints.push(Print { words: shown.words.len(), format: Arc::new(format) });
        ir::Value::u64(builder.kernel.prints.len() as u64 - 1)
    });
    let append = || append_to_log(&[&[number], &shown.words[..]].concat());
    if context().running == Level::Thread { append() } else { parallel(Level::Thread, lit(1), |_| append()) }
}

/// Records an append of `words` to the log buffer. The buffer's first word counts the words appended so far,
/// and words that do not fit are dropped.
fn append_to_log(words: &[ir::Value]) {
    let buffer = with(|recorder| {
        *recorder.log.get_or_insert_with(|| {
            let log =
                Buffer { name: None, layout: Layout::scalar(Type::U64), space: Space::Global(Role::Log) };
            let buffer = recorder.builder.kernel.new_buffer(log);
            recorder.builder.param(Param::Pointer(buffer));
            buffer
        })
    });
    build(|builder| {
        let (start, count) = (builder.temp(Type::U64), ir::Value::u64(words.len() as u64));
        let (place, guard) = (Place { buffer, index: ir::Value::u64(0), offset: 0 }, ir::Value::TRUE);
        let (op, ordering) = (AtomicOp::Add, Ordering::Relaxed);
        builder.push(Op::Atomic { old: Some(start), op, place, operand: count, ordering, guard });
        for (position, &word) in (1..).zip(words) {
            let index = builder.add(start.into(), ir::Value::u64(position));
            let fits = builder.lt(index, ir::Value::u64(LOG_WORDS));
            builder.store(Place { index, ..place }, word, fits);
        }
    });
}
