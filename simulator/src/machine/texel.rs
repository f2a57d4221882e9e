//! Executes texture fetches, and surface loads and stores.

use super::access::Request;
use super::{Executor, Step};
use crate::FaultKind;
use crate::lanes::{LANES, Mask, Row, each, filter_lanes, first};
use crate::program::{Inst, OutOfBounds, Reg, Sample, Space, Surface};
use crate::sanitizer::{AccessClass, Taint};
use crate::texture::Tap;

impl Executor<'_, '_> {
    /// Returns the texture or surface handle of the first of `lanes`, and all of `lanes` that use the same
    /// handle.
    fn same_handle(&self, inst: &Inst, lanes: Mask) -> (u64, Mask) {
        let handles = self.warp.row(inst.src[0]);
        let handle = handles[first(lanes)];
        (handle, filter_lanes(lanes, |lane| handles[lane] == handle))
    }

    fn check_coordinates(&mut self, pc: usize, regs: [Reg; 2], on: Mask) -> Step {
        regs.into_iter()
            .try_for_each(|reg| self.check_defined(pc, reg, on, u32::MAX.into(), "is used as a coordinate"))
    }

    /// Executes a texture fetch. Each of the four taps is a global load, for the sanitizer and the counters.
    pub fn sample(&mut self, pc: usize, inst: &Inst, sample: Sample, mut on: Mask) -> Step {
        self.check_coordinates(pc, [inst.src[1], inst.src[2]], on)?;
        while on != 0 {
            let (handle, lanes) = self.same_handle(inst, on);
            on &= !lanes;
            let refuse = |why: String| Err(self.fault(FaultKind::Trap, why, pc, first(lanes), "samples it"));
            let Some(&texture) = self.machine.global.state.textures.get(&handle) else {
                return refuse(format!("{handle} is no texture object"));
            };
            if texture.reads_floats() != sample.returns_floats {
                let [has, wanted] = [texture.reads_floats(), sample.returns_floats]
                    .map(|f| if f { "floats" } else { "integers" });
                return refuse(format!("a texture that gives {has} is read as {wanted}"));
            }
            let taps: [[Tap; 4]; LANES] = std::array::from_fn(|lane| {
                let [x, y] = [1, 2].map(|i| self.warp.row(inst.src[i])[lane] as u32);
                texture.taps([x, y], sample)
            });
            let (width, channels) = (texture.image.format.size() as usize, texture.image.channels as usize);
            // For each tap, each channel's bits.
            let mut texels = [[Row::ZERO; 4]; 4];
            let mut taints: [Option<Taint>; LANES] = [None; LANES];
            for (tap, texel) in texels.iter_mut().enumerate() {
                let inside = filter_lanes(lanes, |lane| taps[lane][tap].address.is_some());
                let addresses = Row(std::array::from_fn(|lane| taps[lane][tap].address.unwrap_or(0)));
                let mut request =
                    Request::new(pc, Space::Global, width * channels, AccessClass::Read, inside, addresses);
                self.resolve(&mut request)?;
                self.count(&request);
                (0..channels).for_each(|channel| request.gather(width, channel, &mut texel[channel]));
                for lane in each(if self.machine.sanitize { inside } else { 0 }) {
                    let unwritten = self.unwritten(&request, lane, Reg::ZERO);
                    let taint = (0..channels)
                        .find_map(|i| self.taint_of(&request, lane, unwritten, i * width, width));
                    taints[lane] = taints[lane].or(taint.map(|taint| Taint { bits: !0, ..taint }));
                }
            }
            for (channel, &reg) in inst.dst.iter().enumerate() {
                for lane in each(lanes) {
                    let bits = std::array::from_fn(|tap| texels[tap][channel][lane]);
                    self.warp.rows[reg.index()][lane] = texture.blend(&taps[lane], bits, channel).into();
                    self.warp.taints.set(reg, lane, taints[lane]);
                }
            }
        }
        Ok(())
    }

    /// Executes a surface load or store.
    pub fn surface(&mut self, pc: usize, inst: &Inst, access: Surface, mut on: Mask) -> Step {
        self.check_coordinates(pc, [inst.src[1], inst.src[6]], on)?;
        let (width, size) = (access.width as usize, access.width as usize * access.count);
        let class = if access.stores { AccessClass::Write } else { AccessClass::Read };
        while on != 0 {
            let (handle, lanes) = self.same_handle(inst, on);
            on &= !lanes;
            let Some(&image) = self.machine.global.state.surfaces.get(&handle) else {
                let why = format!("{handle} is no surface object");
                return Err(self.fault(FaultKind::Trap, why, pc, first(lanes), class.action()));
            };
            let last = [
                i64::from(image.width) * i64::from(image.texel_bytes()) - size as i64,
                i64::from(image.height.max(1)) - 1,
            ];
            let mut request = Request::new(pc, Space::Global, size, class, 0, Row::ZERO);
            for lane in each(lanes) {
                let at = [1, 6].map(|i| i64::from(self.warp.row(inst.src[i])[lane] as i32));
                let [x, y] = [0, 1].map(|axis| at[axis].min(last[axis]).max(0));
                match access.outside {
                    _ if [x, y] == at && last[0] >= 0 => {}
                    OutOfBounds::Clamp => {}
                    OutOfBounds::Zero => continue,
                    OutOfBounds::Trap => {
                        let (x, y) = (at[0].div_euclid(image.texel_bytes().into()), at[1]);
                        let why = format!(
                            "texel ({x}, {y}) is outside a surface of {} x {}",
                            image.width,
                            last[1] + 1
                        );
                        return Err(self.fault(FaultKind::StrayAccess, why, pc, lane, class.action()));
                    }
                }
                request.lanes |= 1 << lane;
                request.addresses[lane] = image.address + y as u64 * image.pitch + x as u64;
            }
            self.resolve(&mut request)?;
            self.count(&request);
            if access.stores {
                let from = &inst.src[2..][..access.count];
                (0..).zip(from).for_each(|(index, &reg)| request.scatter(width, index, self.warp.row(reg)));
                self.machine.epoch += 1;
                self.machine.global_epoch += 1;
                if self.machine.sanitize {
                    self.mark_stored(&request, Reg::ZERO, from)?;
                }
            } else {
                let to = &inst.dst[..access.count];
                for (index, &reg) in to.iter().enumerate() {
                    self.warp.write(reg, &Row::ZERO, lanes);
                    request.gather(width, index, &mut self.warp.rows[reg.index()]);
                }
                if self.machine.sanitize {
                    self.taint_loaded(&request, Reg::ZERO, to, false);
                }
            }
        }
        Ok(())
    }
}
