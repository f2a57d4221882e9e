//! Translates loads, stores, atomics, mbarriers, and texture and surface instructions.

use super::form::{Form, Refusal, require};
use super::operand::elements;
use super::real::{FloatFormat, Round, RoundedOp};
use super::syntax::{Operand, Type, TypeKind};
use super::translate::Translator;
use crate::lanes::Compute;
use crate::program::{
    Access, Op, Order, OutOfBounds, Preset, Reg, Sample, Space, Surface, Update, UpdateKind,
};

/// Cache hints, which are ignored because the simulator models no cache.
pub const HINTS: [&str; 21] = [
    "ca",
    "cg",
    "cs",
    "lu",
    "cv",
    "wb",
    "wt",
    "nc",
    "L1",
    "L2",
    "L1::evict_normal",
    "L1::evict_unchanged",
    "L1::evict_first",
    "L1::evict_last",
    "L1::no_allocate",
    "L2::evict_normal",
    "L2::evict_first",
    "L2::evict_last",
    "L2::64B",
    "L2::128B",
    "L2::256B",
];

impl Form<'_, '_> {
    /// Takes the first state space. The simulator treats a cluster as one block.
    pub fn space(&mut self) -> Option<Space> {
        self.take_if(|word| match word {
            "global" | "const" => Some(Space::Global),
            "shared" | "shared::cta" | "shared::cluster" => Some(Space::Shared),
            "local" => Some(Space::Local),
            "param" | "param::entry" | "param::func" => Some(Space::Param),
            _ => None,
        })
    }

    /// Takes the memory semantics and the scope.
    pub fn order(&mut self, default: Order) -> Order {
        let strong = |acquire, release| Order { acquire, release, ..Order::RELAXED };
        let order = self.choose(&[
            ("weak", Order::PLAIN),
            ("volatile", Order::RELAXED),
            ("relaxed", Order::RELAXED),
            ("acquire", strong(true, false)),
            ("release", strong(false, true)),
            ("acq_rel", strong(true, true)),
            ("sc", Order { total: true, ..strong(true, true) }),
        ]);
        let scopes = [("cta", true), ("cluster", true), ("gpu", false), ("gl", false), ("sys", false)];
        Order { block_only: self.choose(&scopes).unwrap_or(default.block_only), ..order.unwrap_or(default) }
    }

    /// Takes all the modifiers of a load or store: vector size, type, cache hints, state space and ordering.
    pub fn access(&mut self, default: Order) -> Refusal<(Access, Type)> {
        let (count, ty) = (self.vector(), self.ty(|ty| ty != Type::PREDICATE)?);
        self.ignore(&HINTS);
        let access = Access::new(self.space().unwrap_or(Space::Generic), ty.bits / 8, count);
        require(access.bytes() <= 16, "a vector has 16 bytes at most")?;
        Ok((Access { order: self.order(default), ..access }, ty))
    }
}

/// Builds an atomic float addition. In global memory, the `f32` form flushes subnormals.
fn float_sum(ty: Type, real: FloatFormat) -> Update {
    Update::new(UpdateKind::Arithmetic, move |old, [operand, _], space| {
        let flush = |bits: u64| {
            if real == FloatFormat::F32 && space == Space::Global { real.flush(bits) } else { bits }
        };
        let sum = |shift: u32| {
            let [a, b] = [old, operand].map(|bits| flush(bits >> shift));
            flush(match real {
                FloatFormat::F32 | FloatFormat::F64 => real.nearest(real.widen(a) + real.widen(b)),
                _ => real.apply(RoundedOp::Add, Round::NearestTiesToEven, [a, b, 0]),
            }) << shift
        };
        if matches!(ty.kind, TypeKind::Pair(_)) { sum(0) | sum(16) } else { sum(0) }
    })
}

/// Takes the operation of an `atom` or `red`.
fn update(form: &mut Form, ty: Type) -> Refusal<Update> {
    if let Some(real) = ty.real() {
        form.ignore(&["noftz"]);
        return form.need(&[("add", ())]).map(|()| float_sum(ty, real));
    }
    type Rule = fn(i128, i128, i128) -> i128;
    let rules: [(&str, Rule); 8] = [
        ("add", |old, b, _| old + b),
        ("and", |old, b, _| old & b),
        ("or", |old, b, _| old | b),
        ("xor", |old, b, _| old ^ b),
        ("min", |old, b, _| old.min(b)),
        ("max", |old, b, _| old.max(b)),
        ("inc", |old, b, _| if old >= b { 0 } else { old + 1 }),
        ("dec", |old, b, _| if old == 0 || old > b { b } else { old - 1 }),
    ];
    let (kind, rule): (_, Rule) = match form.choose(&[("exch", false), ("cas", true)]) {
        Some(false) => (UpdateKind::Swap, |_, b, _| b),
        Some(true) => (UpdateKind::CompareAndSwap, |old, b, c| if old == b { c } else { old }),
        None => (UpdateKind::Arithmetic, form.need(&rules)?),
    };
    Ok(Update::new(kind, move |old, [b, c], _| rule(ty.int(old), ty.int(b), ty.int(c)) as u64))
}

/// The width of each count in an mbarrier's 64-bit word. The top bit is the phase. From bit 40 down, the
/// counts are the arrivals that a phase needs, the arrivals still pending, and the bytes in flight.
const COUNT_BITS: u32 = 20;
const COUNT: u64 = (1 << COUNT_BITS) - 1;

/// Builds the update of an mbarrier, whose operands are a number of arrivals and a number of bytes. The bytes
/// are multiplied by `sign`: 1 for `expect_tx`, and -1 for `complete_tx`. The phase flips when no arrivals or
/// bytes are pending.
pub fn mbarrier_update(sign: i64) -> Update {
    Update::new(UpdateKind::Arithmetic, move |word, [arrivals, bytes], _| {
        let needed = word >> (2 * COUNT_BITS) & COUNT;
        let missing = (word >> COUNT_BITS).wrapping_sub(arrivals) & COUNT;
        let in_flight = word.wrapping_add(bytes.wrapping_mul(sign as u64)) & COUNT;
        let (flip, missing) = if (missing, in_flight) == (0, 0) { (1 << 63, needed) } else { (0, missing) };
        (word & 1 << 63) ^ flip | needed << (2 * COUNT_BITS) | missing << COUNT_BITS | in_flight
    })
}

impl<'u> Translator<'_, 'u> {
    pub fn memory(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        match form.name {
            "ld" | "ldu" => self.load(form),
            "st" => {
                let ((mut access, ty), [to, from]) = (form.access(Order::PLAIN)?, form.exactly()?);
                let mut src = vec![self.address(to, &mut access)?, Reg::ZERO];
                src.extend(self.sources(elements(from, access.count.into())?, ty)?);
                self.code.emit(Op::Store(access), &[], &src);
                Ok(())
            }
            "atom" | "red" => self.atomic(form),

            "mbarrier" => self.mbarrier(form),
            "tex" => self.texture(form),
            "suld" | "sust" => self.surface(form),
            _ => {
                form.ignore(&HINTS);
                let mut access = Access::new(form.space().unwrap_or(Space::Generic), 1, 1);
                self.address(&form.exactly::<1>()?[0], &mut access)?;
                self.code.emit(Op::Nothing, &[], &[]);
                Ok(())
            }
        }
    }

    fn load(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        let ((mut access, ty), [to, from]) = (form.access(Order::PLAIN)?, form.exactly()?);
        let base = self.address(from, &mut access)?;
        let to = elements(to, access.count.into())?.iter().map(|operand| self.sized_target(operand));
        let (to, widths): (Vec<Reg>, Vec<u32>) = to.collect::<Refusal<_>>()?;
        access.signed = ty.is_signed() && widths.iter().any(|&width| width > ty.bits);
        let params = self.code.program.params.last().map_or(0, |last| last.offset + last.size);
        let within = access.offset.saturating_add(access.bytes() as u64) <= params.into();
        if !(access.space == Space::Param && base == Reg::ZERO && within && !access.signed) {
            self.code.emit(Op::Load(access), &to, &[base]);
            return Ok(());
        }
        // A parameter at a constant offset is the same for the whole launch, so it becomes a preset.
        for (i, to) in (0..).zip(to) {
            let size = u32::from(access.width);
            let value = self.code.preset(Preset::Param { offset: access.offset as u32 + i * size, size });
            self.code.copy(to, value);
        }
        Ok(())
    }

    fn atomic(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        let (mut access, ty) = form.access(Order::RELAXED)?;
        let update = update(form, ty)?;
        require(access.count == 1 && ty.bits >= 16 && access.order.strong, "there is no such atomic")?;
        require(
            !matches!(access.space, Space::Local | Space::Param),
            "atomics need global or shared memory",
        )?;
        let (results, values) =
            (usize::from(form.name == "atom"), 1 + usize::from(update.kind == UpdateKind::CompareAndSwap));
        require(form.operands.len() == results + 1 + values, "it has the wrong number of operands")?;
        let to = form.operands[..results].first().map(|to| self.target(to)).transpose()?;
        let mut src = vec![self.address(&form.operands[results], &mut access)?, Reg::ZERO];
        src.extend(self.sources(&form.operands[results + 1..], ty)?);
        match (self.register("onlyByte"), to, &src[..]) {
            (Ok((byte, _)), Some(to), &[word, _, guess, next]) if ty.bits == 32 => {
                self.exchange_byte(access, to, [byte, word, guess, next])
            }
            _ => self.code.emit(Op::Atomic(access, update), to.as_slice(), &src),
        }
        Ok(())
    }

    /// Translates the 32-bit compare-and-swap with which Pitchstone's generated code emulates a one-byte
    /// atomic. That code names the byte's address in a register called `onlyByte`.
    ///
    /// Only that byte is accessed, so that the sanitizer sees no access to its neighbours, which appear to
    /// hold a fixed pattern. The swap never succeeds if it would change them, or if `word` does not contain
    /// the byte.
    fn exchange_byte(&mut self, access: Access, to: Reg, [byte, word, guess, next]: [Reg; 4]) {
        const NO_BYTE: u64 = 1 << 8;
        let in_word =
            |byte: u64, value: u64| 0xc3a5_5a3c & !(0xff << (byte % 4 * 8)) | value << (byte % 4 * 8);
        let own = |byte: u64, word: u64| word >> (byte % 4 * 8) & 0xff;
        let expected = Compute::scalar(move |[byte, word, guess, next]| {
            let is_alone = [guess, next].iter().all(|&x| x == in_word(byte, own(byte, x)));
            if is_alone && word == byte & !3 { own(byte, guess) } else { NO_BYTE }
        });
        let expected = self.code.value(expected, &[byte, word, guess, next]);
        let new = self.code.value(Compute::scalar(move |[byte, next, ..]| own(byte, next)), &[byte, next]);
        let swap = Update::new(UpdateKind::CompareAndSwap, |old, [b, c], _| if old == b { c } else { old });
        let old = self.code.register();
        self.code.emit(
            Op::Atomic(Access { width: 1, ..access }, swap),
            &[old],
            &[byte, Reg::ZERO, expected, new],
        );
        self.code.compute(Compute::scalar(move |[byte, old, ..]| in_word(byte, old)), to, &[byte, old]);
    }

    fn mbarrier(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        let (arrives, expects) = (form.take("arrive"), form.take("expect_tx"));
        let waits = form.take("try_wait") || form.take("test_wait");
        let (mut access, _) = form.access(Order { acquire: waits, release: arrives, ..Order::RELAXED })?;
        require(access.bytes() == 8 && access.count == 1, "an mbarrier is one `.b64`")?;
        access.metered = false;
        let results = usize::from(arrives || waits);
        let (to, [place, values @ ..]) = form.operands.split_at(results.min(form.operands.len())) else {
            return Err("it has too few operands".into());
        };
        let to = to.first().map_or(Ok(Reg::SINK), |to| self.target(to))?;
        let (base, one) = (self.address(place, &mut access)?, self.code.constant(1));
        let values = self.sources(values, Type::U64)?;
        let (sign, arrivals, bytes) = match (arrives, expects, &values[..]) {
            (false, false, &[phase] | &[phase, _]) if waits => {
                let (word, shift) = (self.code.register(), if form.take("parity") { 0 } else { 63 });
                self.code.emit(Op::Load(access), &[word], &[base]);
                self.code.compute(
                    Compute::scalar(move |[word, old, ..]| (word >> 63 ^ old >> shift) & 1),
                    to,
                    &[word, phase],
                );
                return Ok(());
            }
            (false, false, &[count]) if form.take("init") => {
                let word = Compute::scalar(|[count, ..]| {
                    (count & COUNT) * ((1 << COUNT_BITS) + (1 << (2 * COUNT_BITS)))
                });
                let word = self.code.value(word, &[count]);
                self.code.emit(Op::Store(access), &[], &[base, Reg::ZERO, word]);
                return Ok(());
            }
            (false, false, []) if form.take("inval") => (0, Reg::ZERO, Reg::ZERO),
            (false, false, &[bytes]) if form.take("complete_tx") => (-1, Reg::ZERO, bytes),
            (true, false, []) => (0, one, Reg::ZERO),
            (true, false, &[count]) => (0, count, Reg::ZERO),
            (_, true, &[bytes]) => (1, if arrives { one } else { Reg::ZERO }, bytes),
            _ => return Err("the simulator does not know this form".into()),
        };
        self.code.emit(Op::Atomic(access, mbarrier_update(sign)), &[to], &[base, Reg::ZERO, arrivals, bytes]);
        Ok(())
    }

    /// Translates the operand `[object, {x, y}]`. Returns the three registers, and whether there is a `y`.
    fn texel(
        &mut self,
        form: &mut Form<'u, 'u>,
        operand: &'u Operand<'u>,
        ty: Type,
    ) -> Refusal<([Reg; 3], bool)> {
        let dimensions = form.need(&[("1d", 1), ("2d", 2)])?;
        let (object, coordinates) = match operand {
            Operand::Address(parts) if let [object, coordinates] = &parts[..] => (object, coordinates),
            _ => return Err("it needs an object and coordinates in brackets".into()),
        };
        let at = self.sources(elements(coordinates, dimensions)?, ty)?;
        Ok((
            [self.source(object, Type::U64)?, at[0], at.get(1).copied().unwrap_or(Reg::ZERO)],
            dimensions == 2,
        ))
    }

    fn texture(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        form.need(&[("v4", ())])?;
        let word = |ty: Type| ty == Type::F32 || (ty.is_int() && ty.bits == 32);
        let (result, coordinate, [to, from]) = (form.ty(word)?, form.ty(word)?, form.exactly()?);
        let (src, two_dimensions) = self.texel(form, from, coordinate)?;
        let to = elements(to, 4)?.iter().map(|to| self.target(to)).collect::<Refusal<Vec<_>>>()?;
        let sample = Sample {
            two_dimensions,
            integer_coordinates: coordinate.is_int(),
            returns_floats: !result.is_int(),
        };
        self.code.emit(Op::Sample(sample), &to, &src);
        Ok(())
    }

    fn surface(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        form.need(&[("b", ())])?;
        form.ignore(&HINTS);
        let (count, ty, stores) = (form.vector(), form.int(&[8, 16, 32, 64])?, form.name == "sust");
        require(count as u32 * ty.bits <= 128, "a texel has 16 bytes at most")?;
        let outside = form.need(&[
            ("trap", OutOfBounds::Trap),
            ("clamp", OutOfBounds::Clamp),
            ("zero", OutOfBounds::Zero),
        ])?;
        let [place, values] = form.exactly().map(|[a, b]| if stores { [a, b] } else { [b, a] })?;
        let (([object, x, y], _), values) = (self.texel(form, place, Type::U32)?, elements(values, count)?);
        let (mut dst, mut src) = (Vec::new(), vec![object, x]);
        for value in values {
            if stores { src.push(self.source(value, ty)?) } else { dst.push(self.target(value)?) }
        }
        src.resize(6, Reg::ZERO);
        src.push(y);
        self.code.emit(Op::Surface(Surface { stores, width: ty.bits / 8, count, outside }), &dst, &src);
        Ok(())
    }
}
