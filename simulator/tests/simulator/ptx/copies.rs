//! `cp.async`: which bytes it copies, and which accesses race with a pending copy.

use pitchstone_simulator::FaultKind;

use super::*;
use crate::host::{fault, schedules};

/// Runs `body` in 64 threads, each with 16 bytes at `%from`, at `%to` in shared memory, and at `%out`.
///
/// `%other` is the `%to` of a thread in the other warp. `%to` starts as all ones, and is stored at `%out` in
/// the end.
fn copied(body: &str, options: &LaunchOptions) -> Result<Vec<[u8; 16]>> {
    let ptx = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 from, .param .u64 out) {{
        .shared .align 16 .b8 staged[1024]; .shared .align 8 .b64 ready;
        .reg .b32 %t, %to, %other, %r<4>; .reg .b64 %from, %out, %policy; .reg .pred %odd, %p;
        ld.param.u64 %from, [from]; ld.param.u64 %out, [out]; mov.u32 %t, %tid.x;
        mad.wide.u32 %from, %t, 16, %from; mad.wide.u32 %out, %t, 16, %out;
        mov.u32 %r0, staged; mad.lo.u32 %to, %t, 16, %r0; xor.b32 %other, %t, 32; mad.lo.u32 %other, %other, 16, %r0;
        and.b32 %r0, %t, 1; setp.eq.u32 %odd, %r0, 1; mov.b64 %policy, 0;
        mov.b32 %r0, -1; st.shared.v4.b32 [%to], {{%r0, %r0, %r0, %r0}};
        setp.eq.u32 %p, %t, 0; @%p mbarrier.init.shared.b64 [ready], 64; bar.sync 0;
        {body}
        ld.shared.v4.b32 {{%r0, %r1, %r2, %r3}}, [%to]; st.global.v4.b32 [%out], {{%r0, %r1, %r2, %r3}};
        }}"
    );
    let (memory, module) = (Memory::new(), Module::from_ptx(&ptx)?);
    let words = [upload(&memory, &(0..1024).map(source).collect::<Vec<u8>>()), memory.allocate(1024)?];
    run(&memory, &module, "k", Grid::linear(1, 64), &words, options)?;
    Ok(download(&memory, words[1], 64))
}

fn source(at: usize) -> u8 {
    (at % 251 + 1) as u8
}

#[test]
fn a_copy_reads_the_bytes_asked_for_and_fills_the_rest_with_zeros() {
    type Read = fn(usize) -> usize;
    let cases: [(&str, usize, Read); 7] = [
        ("cp.async.ca.shared.global [%to], [%from], 4;", 4, |_| 4),
        ("cp.async.ca.shared::cta.global.L2::128B [%to], [%from], 8, 3;", 8, |_| 3),
        ("cp.async.cg.shared.global.L2::cache_hint [%to], [%from], 16, %policy;", 16, |_| 16),
        ("rem.u32 %r0, %t, 17; cp.async.cg.shared.global [%to], [%from], 16, %r0;", 16, |t| t % 17),
        ("cp.async.cg.shared.global.L2::cache_hint [%to], [%from], 16, %odd, %policy;", 16, |t| {
            (t + 1) % 2 * 16
        }),
        ("cp.async.cg.shared.global [%to], [%from+4096], 16, 0;", 16, |_| 0),
        (
            "cp.async.ca.shared.global [%to], [%from], 8; cp.async.ca.shared.global [%to+8], [%from+8], 8;",
            16,
            |_| 16,
        ),
    ];
    for (copy, size, read) in cases {
        let byte = |t: usize, at: usize| match at {
            _ if at < read(t) => source(16 * t + at),
            _ if at < size => 0,
            _ => u8::MAX,
        };
        let expected: Vec<[u8; 16]> = (0..64).map(|t| std::array::from_fn(|at| byte(t, at))).collect();
        let got = copied(&format!("{copy} cp.async.wait_all;"), &LaunchOptions::default());
        assert_eq!(got.unwrap_or_else(|error| panic!("{error}")), expected, "{copy}");
    }
}

#[test]
fn a_copy_is_pending_until_a_wait_covers_it() {
    let (commit, all) = ("cp.async.commit_group;", "cp.async.wait_all;");
    let (peek, spoil) = ("ld.shared.b32 %r0, [%other];", "st.global.b32 [%from+4], %t;");
    let arrive = "cp.async.mbarrier.arrive.noinc.shared.b64 [ready];";
    let poll = "L: mbarrier.test_wait.parity.shared.b64 %p, [ready], 0; @!%p bra L;";
    let (target, source) = (Some("target of an asynchronous copy"), Some("source of an asynchronous copy"));
    for (steps, report) in [
        (&[][..], target),
        (&["bar.sync 0;"], target),
        (&["cp.async.wait_group 0;"], target),
        (&[commit, "cp.async.wait_group 0;"], None),
        (&[commit, "cp.async.wait_group 1;"], target),
        (&[commit, commit, "cp.async.wait_group 1;"], None),
        (&[commit, "@%odd cp.async.commit_group; cp.async.wait_group 1;"], target),
        (&["@%odd cp.async.wait_all; bar.sync 0;"], target),
        (&["st.shared.b32 [%to+12], %t;", all], target),
        (&["cp.async.ca.shared.global [%to], [%from], 4;", all], target),
        (&[spoil, all], source),
        (&["ld.global.b32 %r0, [%from];", all, spoil], None),
        (&[all, peek], Some("")),
        (&["bar.sync 0;", all, peek], Some("")),
        (&[all, "bar.sync 0;", peek], None),
        (&[arrive, "bar.sync 0;"], target),
        (&[arrive, poll, peek], None),
    ] {
        let body = format!("cp.async.cg.shared.global [%to], [%from], 16; {}", steps.join(" "));
        for outcome in schedules(2).map(|options| copied(&body, &options)) {
            match report {
                Some(words) => {
                    assert!(outcome.is_err(), "{steps:?} is not reported");
                    fault(outcome, FaultKind::Race, words);
                }
                None => assert_eq!(outcome.unwrap_or_else(|error| panic!("{steps:?}: {error}"))[1][0], 17),
            }
        }
    }
}

#[test]
fn a_copy_stays_in_bounds_and_aligned() {
    for (copy, kind) in [
        ("cp.async.cg.shared.global [%to], [%from+16], 16, 1;", FaultKind::StrayAccess),
        ("cp.async.cg.shared.global [%to+4096], [%from], 16, 0;", FaultKind::StrayAccess),
        ("cp.async.ca.shared.global [%to], [%from+4], 8;", FaultKind::Misaligned),
        ("cp.async.ca.shared.global [%to], [%from+4], 8, 2;", FaultKind::Misaligned),
        ("cp.async.ca.shared.global [%to+4], [%from], 8;", FaultKind::Misaligned),
        ("cp.async.ca.shared.global [%to], [%from], 8, %t;", FaultKind::Trap),
    ] {
        fault(copied(&format!("{copy} cp.async.wait_all;"), &LaunchOptions::default()), kind, "");
    }
}
