//! Finds holes: elements of a scattered output that no thread wrote.

use crate::machine::{Machine, Page, Step};
use crate::{FaultKind, Region, RegionRole};

impl Machine<'_> {
    /// Fails if the launch left an element of a scattered output unwritten.
    pub fn find_holes(&self) -> Step {
        for region in self.options.regions.iter().filter(|r| self.sanitize && r.role == RegionRole::Scatter) {
            let mut page = None;
            let mut written = |address: u64| {
                page = page.filter(|page: &&Page| page.holds(address));
                page = page.or_else(|| Some(&self.global.pages[self.global.touched(address)?]));
                page.is_some_and(|page| page.shadow.writer((address - page.start) as usize).is_some())
            };
            let size = u64::from(region.layout.size);
            let mut holes = (0..if size == 0 { 0 } else { region.len }).filter(|index| {
                let element = region.address + index * size;
                !region.layout.fields.iter().all(|field| written(element + u64::from(field.offset)))
            });
            if let Some(index) = holes.next() {
                let (count, Region { name, len, .. }) = (1 + holes.count(), region);
                let message =
                    format!("nothing writes element {index} of {name}; {count} of its {len} are left out");
                // No thread caused the hole, but the line that wrote the other elements is the one to look
                // at.
                let writer = (0..*len).find_map(|index| {
                    let address = region.address + index * size + u64::from(region.layout.fields[0].offset);
                    let page = &self.global.pages[self.global.touched(address)?];
                    Some((index, page.shadow.writer((address - page.start) as usize)?))
                });
                let side = writer.map(|(index, stamp)| {
                    let block = self.block_sequence.block(stamp.serial.into());
                    self.side(block, stamp.thread(), stamp.pc(), &format!("writes element {index}"))
                });
                return Err(self.fault(FaultKind::Hole, message, side.into_iter().collect()));
            }
        }
        Ok(())
    }
}
