//! Compares the simulator's tensor-core rounding with dot products that were recorded on an A100 and an H100.
//!
//! Each line of a record file holds the `f32` bits of the vectors `a` and `b` in hexadecimal. The bits of `c`
//! and of the GPU's result `a . b + c` follow, in binary.

use pitchstone::prelude::f16;
use pitchstone_simulator::{Function, Grid, LaunchOptions, Memory, launch};

use crate::{download, read, upload};

/// A kernel that runs one `mma` in each warp. A thread has 8 words of memory, which start with two registers
/// of `a`, two of `b`, and `c`. It overwrites `c` with its first result.
const KERNEL: &str = "
.address_size 64
.visible .entry dot(.param .u64 words) {
    .reg .b32 %r<10>; .reg .b64 %at;
    ld.param.u64 %at, [words];
    mov.u32 %r8, %ctaid.x; mov.u32 %r9, %tid.x;
    mad.lo.u32 %r8, %r8, 32, %r9; mad.wide.u32 %at, %r8, 32, %at;
    ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%at]; ld.global.b32 %r4, [%at+16]; mov.b32 %r9, 0;
    mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%r4, %r5, %r6, %r7}, {%r0, %r9, %r1, %r9}, {%r2, %r3}, {%r4, %r9, %r9, %r9};
    st.global.b32 [%at+16], %r4;
}";

/// Runs the records in `file` with the kernel targeted at `target`. Returns how many match, and how many
/// there are.
fn matches(file: &str, target: &str) -> (usize, usize) {
    let (mut words, mut recorded) = (Vec::new(), Vec::new());
    for line in read(file).lines().filter(|line| !line.trim().is_empty()) {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let (factors, sums) = fields.split_last_chunk().expect("a record ends with two sums");
        let [c, d] = sums.map(|bits| u32::from_str_radix(bits, 2).unwrap());
        let mut lanes = [[0u32; 8]; 32];
        for (which, line) in factors.chunks(factors.len() / 2).enumerate() {
            for (k, bits) in line.iter().enumerate() {
                let x = f32::from_bits(u32::from_str_radix(bits, 16).unwrap());
                assert_eq!(f16::from_f32(x).to_f32(), x, "a factor is no `f16`");
                lanes[k % 8 / 2][2 * which + k / 8] |= u32::from(f16::from_f32(x).to_bits()) << (k % 2 * 16);
            }
        }
        lanes[0][4] = c;
        words.extend(lanes.as_flattened());
        recorded.push(d);
    }
    let (memory, ptx) = (Memory::new(), format!(".version 8.0\n.target {target}{KERNEL}"));
    let (function, address) = (Function::from_ptx(&ptx, "dot").unwrap(), upload::<u32>(&memory, &words));
    let grid = Grid::linear(recorded.len() as u32, 32);
    launch(&memory, &function, grid, &address.to_le_bytes(), &LaunchOptions::default()).unwrap();
    let results = download::<u32>(&memory, address, words.len());
    (results.chunks(32 * 8).zip(&recorded).filter(|(lanes, d)| lanes[4] == **d).count(), recorded.len())
}

#[test]
fn every_record_is_matched_by_its_own_generation_alone() {
    for (file, own, other) in [("A100_f16.txt", "sm_80", "sm_90"), ("H100_f16.txt", "sm_90", "sm_80")] {
        let ((right, all), (by_other, _)) = (matches(file, own), matches(file, other));
        println!("{file}: {right} of {all} match as {own}, and {by_other} as {other}");
        assert!(all > 0 && right == all && by_other < all);
    }
}
