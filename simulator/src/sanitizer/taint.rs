//! Taint tracking: which bits of a warp's registers derive from uninitialised memory.
//!
//! Loading uninitialised memory is not a fault, since a kernel often reads a partial tile and then discards
//! the excess. So, as in Valgrind's Memcheck, the bits are tracked until they affect something:
//!
//! ```text
//! x = s[i]                  s[i] was never written: all of x is tainted
//! y = x & 0xff              bitwise: only the low 8 bits of y are tainted
//! z = select(false, y, 0)   z is clean
//! w = y + 1                 arithmetic: all of w is tainted
//! out[i] = w                reported, with the lines of both the load and the store
//! ```

use crate::lanes::{Compute, LANES, Mask, Row, each, filter_lanes};
use crate::program::{Reg, Space};

/// The instruction and thread that first brought uninitialised bits into a register.
#[derive(Clone, Copy)]
pub struct TaintSource {
    pub pc: usize,
    pub thread: u32,
    /// The address that was loaded, or `None` for a shuffle from a lane outside the member mask.
    pub place: Option<(Space, u64)>,
}

/// The uninitialised bits of one register in one lane, and where they came from.
#[derive(Clone, Copy)]
pub struct Taint {
    pub bits: u64,
    pub source: TaintSource,
}

/// The registers that an instruction reads, and their values.
pub struct Operands<'a> {
    pub regs: [Reg; 4],
    pub rows: [&'a Row; 4],
}

/// The taints of all of a warp's registers.
#[derive(Default)]
pub struct Taints {
    /// For each register, the lanes that are tainted. It is empty until the first taint, which keeps clean
    /// warps fast.
    lanes: Vec<Mask>,
    /// For each register, each lane's taint. An entry is valid only if `lanes` has its lane.
    details: Vec<Option<Box<[Taint; LANES]>>>,
}

impl Taints {
    /// Returns whether the warp has had any taint since it started.
    #[inline]
    pub fn any(&self) -> bool {
        !self.lanes.is_empty()
    }

    pub fn reset(&mut self) {
        self.lanes.clear();
    }

    #[inline]
    pub fn lanes(&self, reg: Reg) -> Mask {
        self.lanes.get(reg.index()).copied().unwrap_or(0)
    }

    #[inline]
    pub fn get(&self, reg: Reg, lane: usize) -> Option<Taint> {
        let tainted = self.lanes(reg) >> lane & 1 != 0;
        tainted.then(|| self.details[reg.index()].as_ref().map(|details| details[lane]))?
    }

    /// Returns the first of `lanes` in which any of `bits` of `reg` is tainted, with its taint.
    #[inline]
    pub fn find(&self, reg: Reg, lanes: Mask, bits: u64) -> Option<(usize, Taint)> {
        each(self.lanes(reg) & lanes)
            .find_map(|lane| Some((lane, self.get(reg, lane).filter(|taint| taint.bits & bits != 0)?)))
    }

    #[inline]
    pub fn clear(&mut self, reg: Reg, lanes: Mask) {
        if let Some(tainted) = self.lanes.get_mut(reg.index()) {
            *tainted &= !lanes;
        }
    }

    pub fn set(&mut self, reg: Reg, lane: usize, taint: Option<Taint>) {
        let Some(taint) = taint.filter(|taint| taint.bits != 0 && reg != Reg::SINK) else {
            return self.clear(reg, 1 << lane);
        };
        let len = self.lanes.len().max(reg.index() + 1);
        self.lanes.resize(len, 0);
        self.details.resize_with(len.max(self.details.len()), || None);
        self.lanes[reg.index()] |= 1 << lane;
        self.details[reg.index()].get_or_insert_with(|| Box::new([taint; LANES]))[lane] = taint;
    }

    pub fn copy(&mut self, to: Reg, from: Reg, on: Mask) {
        let tainted = self.lanes(from) & on;
        self.clear(to, on & !tainted);
        each(tainted).for_each(|lane| self.set(to, lane, self.get(from, lane)));
    }

    /// Propagates taint from the operands of `f` to its destination `to`. `result` is what `f` computed.
    #[inline]
    pub fn compute(&mut self, f: &Compute, to: Reg, from: &Operands, result: &Row, on: Mask) {
        let tainted = from.regs.iter().fold(0, |all, &reg| all | self.lanes(reg)) & on;
        self.clear(to, on & !tainted);
        if tainted != 0 {
            self.spread(f, to, from, result, tainted);
        }
    }

    /// Computes the taint of a result in the lanes that have a `tainted` operand.
    ///
    /// A bitwise function is evaluated again with other values in the tainted bits, and the result bits that
    /// change are tainted. Any other function taints its whole result.
    fn spread(&mut self, f: &Compute, to: Reg, operands: &Operands, result: &Row, tainted: Mask) {
        let Operands { regs: from, rows } = *operands;
        let mut changed = Row::splat(if f.bitwise { 0 } else { !0 });
        let mut blamed = [None; LANES];
        if f.bitwise {
            let unknown = from.map(|reg| {
                Row(std::array::from_fn(|lane| self.get(reg, lane).map_or(0, |taint| taint.bits)))
            });
            let mut differences = |alter: &dyn Fn(usize, u64, u64) -> u64| {
                let altered: [Row; 4] = std::array::from_fn(|i| {
                    Row(std::array::from_fn(|lane| alter(i, rows[i][lane], unknown[i][lane])))
                });
                let mut other = *result;
                f.apply(&mut other, &altered.each_ref(), tainted);
                each(tainted).for_each(|lane| changed[lane] |= other[lane] ^ result[lane]);
                filter_lanes(tainted, |lane| other[lane] != result[lane])
            };
            let tainted_operands = || (0..4).filter(|&i| self.lanes(from[i]) & tainted != 0);
            for flipped in tainted_operands() {
                let differ = differences(&|i, value, bits| if i == flipped { value ^ bits } else { value });
                each(differ).for_each(|lane| blamed[lane] = blamed[lane].or(Some(from[flipped])));
            }
            if tainted_operands().count() > 1 {
                differences(&|_, value, bits| value & !bits);
                differences(&|_, value, bits| value | bits);
            }
        }
        for lane in each(tainted) {
            let cause = blamed[lane].iter().chain(&from).find_map(|&reg| self.get(reg, lane));
            self.set(to, lane, cause.map(|cause| Taint { bits: changed[lane], ..cause }));
        }
    }
}
