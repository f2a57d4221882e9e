//! The builder through which both front ends emit a [`Program`].

use std::collections::HashMap;

use super::{Buffer, Collective, Inst, Op, Origin, Preset, Program, Reg, Space, regalloc};
use crate::lanes::Compute;
use crate::{Param, device};

/// A branch target. It may be used before [`Builder::place`] gives it a position.
#[derive(Clone, Copy, Debug)]
pub struct Label(pub u32);

/// Appends instructions to a [`Program`], and allocates its registers and labels.
pub struct Builder {
    pub program: Program,
    /// The predicate of every instruction emitted while this is set. See [`Inst::guard`].
    pub guard: Option<(Reg, bool)>,
    /// The value of [`Inst::counted`] for the next instruction. Emitting one resets it to false.
    pub counted: bool,
    /// The value of [`Inst::divides`] for the next instruction. Emitting one resets it to false.
    pub divides: bool,
    /// The source position of the instructions being emitted.
    pub origin: Origin,
    presets: HashMap<Preset, Reg>,
    /// The instruction index of each [`Label`].
    labels: Vec<u32>,
}

impl Builder {
    pub fn new(name: &str, from_ir: bool) -> Builder {
        let (base, bytes) = (Preset::Constant(0), u64::MAX);
        let program = Program {
            name: name.into(),
            code: Vec::new(),
            origins: Vec::new(),
            registers: 2,
            presets: Vec::new(),
            tags: Vec::new(),
            buffers: vec![Buffer::new("memory".into(), Space::Generic, base, bytes)],
            params: Vec::new(),
            shared_bytes: 0,
            reserved_shared: 0..0,
            dynamic_shared_alignment: 16,
            local_bytes: 0,
            max_threads: device::MAX_THREADS_PER_BLOCK,
            required_threads: None,
            from_ir,
        };
        let presets = HashMap::from([(base, Reg::ZERO)]);
        Builder {
            program,
            guard: None,
            counted: false,
            divides: false,
            origin: Origin::default(),
            presets,
            labels: Vec::new(),
        }
    }

    /// Allocates a fresh virtual register.
    pub fn register(&mut self) -> Reg {
        self.program.registers += 1;
        Reg(self.program.registers as u32 - 1)
    }

    /// Returns the register that holds `preset`, allocating it on first use. The register must not be
    /// written.
    pub fn preset(&mut self, preset: Preset) -> Reg {
        if let Some(&reg) = self.presets.get(&preset) {
            return reg;
        }
        let reg = self.register();
        self.presets.insert(preset, reg);
        self.program.presets.push((reg, preset));
        reg
    }

    pub fn constant(&mut self, value: u64) -> Reg {
        self.preset(Preset::Constant(value))
    }

    /// Appends a parameter, or returns `None` if that would exceed the device's limit on parameter bytes.
    pub fn param(&mut self, size: u32, alignment: u32) -> Option<Param> {
        let end = self.program.params.last().map_or(0, |last| last.offset + last.size);
        let param = Param { offset: end.checked_next_multiple_of(alignment)?, size };
        (param.offset.checked_add(size)? <= device::MAX_PARAM_BYTES).then(|| {
            self.program.params.push(param);
            param
        })
    }

    /// Adds a buffer, and returns its index for [`Access::buffer`](super::Access::buffer).
    pub fn buffer(&mut self, buffer: Buffer) -> u32 {
        self.program.buffers.push(buffer);
        self.program.buffers.len() as u32 - 1
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() as u32 - 1)
    }

    /// Binds `label` to the next instruction.
    pub fn place(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.program.code.len() as u32;
    }

    pub fn emit(&mut self, op: Op, dst: &[Reg], src: &[Reg]) {
        let (counted, divides) = (std::mem::take(&mut self.counted), std::mem::take(&mut self.divides));
        let mut inst =
            Inst { op, guard: self.guard, counted, divides, dst: [Reg::SINK; _], src: [Reg::ZERO; _] };
        inst.dst[..dst.len()].copy_from_slice(dst);
        inst.src[..src.len()].copy_from_slice(src);
        self.program.code.push(inst);
        self.program.origins.push(self.origin.clone());
    }

    pub fn compute(&mut self, f: Compute, to: Reg, from: &[Reg]) {
        self.emit(Op::Compute(f), &[to], from);
    }

    /// Emits `f` with a fresh register as its destination, and returns that register.
    pub fn value(&mut self, f: Compute, from: &[Reg]) -> Reg {
        let to = self.register();
        self.compute(f, to, from);
        to
    }

    pub fn copy(&mut self, to: Reg, from: Reg) {
        self.emit(Op::Move, &[to], &[from]);
    }

    /// Makes all lanes of the warp reconverge before the next instruction. The counters do not see this.
    pub fn converge(&mut self) {
        let (everyone, counted) = (self.constant(u32::MAX.into()), std::mem::take(&mut self.counted));
        self.emit(Op::Collective(Collective::Converge), &[], &[everyone]);
        self.counted = counted;
    }

    pub fn branch(&mut self, to: Label) {
        self.emit(Op::Branch(to.0), &[], &[]);
    }

    /// Predicates the instructions that `emit` adds on `guard`, and then clears the guard.
    pub fn guarded(&mut self, guard: Option<(Reg, bool)>, emit: impl FnOnce(&mut Builder)) {
        self.guard = guard;
        emit(self);
        self.guard = None;
    }

    /// Appends the final exit, resolves labels to instruction indices, and allocates registers to rows.
    pub fn finish(mut self) -> Program {
        self.guarded(None, |code| code.emit(Op::Exit, &[], &[]));
        for inst in &mut self.program.code {
            let targets = match &mut inst.op {
                Op::Branch(target) => std::slice::from_mut(target),
                Op::Switch(targets) => targets,
                _ => continue,
            };
            targets.iter_mut().for_each(|target| *target = self.labels[*target as usize]);
        }
        regalloc::allocate_rows(&mut self.program);
        self.program
    }
}
