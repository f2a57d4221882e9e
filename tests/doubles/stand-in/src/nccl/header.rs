//! Checks the entry points, structures and constants against NVIDIA's `nccl.h`, by compiling
//! `static_assert`s.

use std::fmt::Write;
use std::mem::offset_of;

use pitchstone_codegen::toolchain::{Arch, Environment, nvcc_for_test};

use super::api::{Config, MAGIC, SIGNATURES, VERSION};
use super::batch::{REDUCTIONS, TYPES};
use super::mailbox::Id;
use crate::status;

const PRELUDE: &str = "
#include <stddef.h>
template <size_t...> struct Sizes {};
template <class R, class... P> Sizes<sizeof(P)...> sizes(R (*)(P...));
template <size_t... N> constexpr bool same(Sizes<N...>, Sizes<N...>) { return true; }
extern \"C\" __global__ void nothing() {}
";

#[test]
#[ignore = "needs NVIDIA's wheel; `cargo xtask full nccl` runs it"]
fn the_interface_is_that_of_nccl_h() {
    let Some(nvcc) = nvcc_for_test() else { return };
    let library =
        Environment::current().path("PITCHSTONE_NCCL").expect("PITCHSTONE_NCCL names the wheel's library");
    let header = library.with_file_name("../include/nccl.h");
    let mut source = std::fs::read_to_string(header).expect("the wheel has its header") + PRELUDE;
    let by_hand: [(&str, &[usize]); 5] = [
        ("ncclGroupEnd", &[]),
        ("ncclCommDestroy", &[8]),
        ("ncclCommAbort", &[8]),
        ("ncclGetErrorString", &[4]),
        ("ncclGetLastError", &[8]),
    ];
    for (name, sizes) in SIGNATURES.iter().chain(&by_hand) {
        let sizes = sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
        writeln!(source, "static_assert(same(decltype(sizes({name}))(), Sizes<{sizes}>()));").unwrap();
    }
    let constants = [
        ("NCCL_VERSION_CODE", VERSION as usize),
        ("NCCL_API_MAGIC", MAGIC as usize),
        ("ncclSystemError", status::NCCL_SYSTEM_ERROR as usize),
        ("ncclInvalidArgument", status::NCCL_INVALID_ARGUMENT as usize),
        ("ncclInvalidUsage", status::NCCL_INVALID_USAGE as usize),
        ("ncclInProgress", status::NCCL_IN_PROGRESS as usize),
        ("sizeof(ncclUniqueId)", size_of::<Id>()),
        ("offsetof(ncclConfig_t, size)", offset_of!(Config, size)),
        ("offsetof(ncclConfig_t, magic)", offset_of!(Config, magic)),
        ("offsetof(ncclConfig_t, version)", offset_of!(Config, version)),
        ("offsetof(ncclConfig_t, blocking)", offset_of!(Config, blocking)),
    ];
    let numbered = TYPES.map(|(_, name)| name).into_iter().zip(0..).chain(REDUCTIONS.into_iter().zip(0..));
    for (name, value) in constants.into_iter().chain(numbered) {
        writeln!(source, "static_assert({name} == {value});").unwrap();
    }
    if let Err(error) = nvcc.compile("interface", &source, Arch::SM_90) {
        panic!("{error}");
    }
}
