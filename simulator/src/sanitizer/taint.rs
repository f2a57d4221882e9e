//! Which bits of a warp's registers came from memory that nobody wrote.
//!
//! Reading such memory is no fault: a partial tile does it all the time, and then selects the result away. So
//! the bits are followed until they matter.

use crate::lanes::{Compute, LANES, Mask, Row, each, those};
use crate::program::{Reg, Space};

/// Where never-written bits entered a register.
#[derive(Clone, Copy)]
pub struct Source {
    pub pc: usize,
    pub thread: u32,
    /// Absent for a shuffle from a lane that took no part.
    pub place: Option<(Space, u64)>,
}

/// One lane's never-written bits.
#[derive(Clone, Copy)]
pub struct Taint {
    pub bits: u64,
    pub source: Source,
}

/// The registers that an instruction reads, and their values.
pub struct Operands<'a> {
    pub regs: [Reg; 4],
    pub rows: [&'a Row; 4],
}

#[derive(Default)]
pub struct Taints {
    /// For each register, the lanes that have a taint. Empty until the first, which keeps clean warps fast.
    lanes: Vec<Mask>,
    details: Vec<Option<Box<[Taint; LANES]>>>,
}

impl Taints {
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

    /// The first of these lanes that has any of these bits tainted.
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

    /// Follows taints through `f`, which made `result`.
    #[inline]
    pub fn compute(&mut self, f: &Compute, to: Reg, from: &Operands, result: &Row, on: Mask) {
        let tainted = from.regs.iter().fold(0, |all, &reg| all | self.lanes(reg)) & on;
        self.clear(to, on & !tainted);
        if tainted != 0 {
            self.spread(f, to, from, result, tainted);
        }
    }

    /// A bitwise function is run again with other values in the tainted bits. The bits of its result that
    /// change are the ones that depend on them.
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
                those(tainted, |lane| other[lane] != result[lane])
            };
            let spoiled = || (0..4).filter(|&i| self.lanes(from[i]) & tainted != 0);
            for flipped in spoiled() {
                let differ = differences(&|i, value, bits| if i == flipped { value ^ bits } else { value });
                each(differ).for_each(|lane| blamed[lane] = blamed[lane].or(Some(from[flipped])));
            }
            if spoiled().count() > 1 {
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
