//! `assert!`, `panic!` and `println!`. The device hands over the bits of their arguments, and the host formats.

use std::sync::Arc;

use pitchstone_codegen::ir::{
    self, AtomicOp, Buffer, CheckKind, LOG_WORDS, Layout, Level, Message, Op, Ordering, Param, Place, Print,
    Role, Site, Space, Type,
};

use super::tiers::{AsHost, AsStaged};
use crate::capture::recorder::{build, check_site, context, here, line, with};
use crate::control::parallel;
use crate::value::element::Element;
use crate::value::number::{Exp, lit};
use crate::value::{Parts, Value, words};

/// The run-time scalars among the arguments of one message, in order.
#[derive(Default)]
pub struct Shown {
    /// Their bits, each as a `U64`.
    words: Vec<ir::Value>,
    types: Vec<Type>,
}

impl AsStaged {
    /// Adds an argument, and gives the way back from the message's words to it.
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
        let sources: Vec<Result<u64, usize>> =
            words(value.__peeled()).into_iter().map(|word| word.known().ok_or_else(|| place(word))).collect();
        move |words| {
            let mut bits = sources.iter().map(|source| source.unwrap_or_else(|at| words[at]));
            T::__from_scalars(0, &mut |_| bits.next().unwrap_or(0))
        }
    }
}

impl AsHost {
    pub fn show<T: Clone + Send + Sync>(
        self,
        value: &T,
        _: &mut Shown,
    ) -> impl Fn(&[u64]) -> T + Send + Sync + use<T> {
        let value = value.clone();
        move |_| value.clone()
    }
}

/// Panics on the device unless `ok`. A fault carries two words, so with more the message is `plain`.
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

/// Panics on the device with exactly this text, unless `ok`.
#[track_caller]
pub(crate) fn panic_with_text(ok: Exp<bool>, text: &str) {
    here();
    if ok.known() != Some(true) {
        let site = Site { at: line(), kind: CheckKind::Assertion, message: Message::text(text) };
        check_site(ok, [ir::Value::u64(0); 2], site);
    }
}

/// Prints once.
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
