//! The parser and the reader of images, on handwritten input that needs no toolkit.

use pitchstone_simulator::{Error, Function};

use super::*;

/// A module whose kernel `k` has `body` from line 6 on.
fn kernel(body: &str) -> String {
    format!(
        ".version 9.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 out) {{\n\
         .reg .b32 %r<4>; .reg .b64 %rd<2>; .reg .pred %p<2>; ld.param.u64 %rd1, [out];\n{body}\n}}"
    )
}

fn result_of(module: &Module) -> u32 {
    let memory = Memory::new();
    let out = memory.allocate(4).unwrap();
    run(&memory, module, "k", Grid::linear(1, 1), &[out], &LaunchOptions::default()).unwrap();
    download(&memory, out, 1)[0]
}

#[test]
fn braces_shadow_registers_and_labels() {
    let body =
        "mov.u32 %r1, 010; L: { .reg .b32 %r1, t; mov.u32 %r1, 0x10; bra L; trap; L: add.u32 t, %r1, -1;
                mov.u32 %r2, t; } /* 8 + 15 */ add.u32 %r1, %r1, %r2; st.global .u32 [%rd1+-0], %r1;";
    assert_eq!(result_of(&Module::from_ptx(&kernel(body)).unwrap()), 23);
}

#[test]
fn unsupported_ptx_is_refused_with_its_line() {
    for (body, words) in [
        (
            "wgmma.fence.sync.aligned;",
            "`wgmma.fence.sync.aligned`: the simulator does not know this instruction",
        ),
        ("add.quickly.s32 %r1, %r1, 1;", "does not know `.quickly`"),
        ("add.b128 %r1, %r1, 1;", "`add.b128`: the simulator does not know it for this type"),
        ("add.s32 %r1, %r1;", "takes 3 operands, not 2"),
        ("add.s32 %r4, %r1, 1;", "`%r4` is no register"),
        ("mov.u32 %tid.x, 1;", "`%tid.x` is no register"),
        ("mov.u32 %r1, %pm0;", "`%pm0` is no register or variable that the simulator knows"),
        ("fma.f32 %r1, %r1, %r1, %r1;", "needs a rounding mode"),
        ("bra nowhere;", "`nowhere` is no label"),
        ("call malloc;", "`malloc` is not in the module"),
        ("ld.shared.u32 %r1, [out];", "another state space"),
        (".shared .b8 big[300000];", "more shared memory"),
        (".local .align 3 .b8 odd[4];", "impossible type or alignment"),
        ("mov.u32 %r1 1;", "expected `,` or `;`, but found `1`"),
        ("mov.u32 %r1, 99999999999999999999;", "expected a number"),
        ("mov.u32 %r1, é;", "has no place in PTX"),
        ("/* unclosed", "a comment has no end"),
        (&"{".repeat(100_000), "nest more than"),
    ] {
        match Module::from_ptx(&kernel(body)).and_then(|module| module.function("k")) {
            Err(Error::InvalidPtx { line: 6, message }) if message.contains(words) => {}
            other => panic!("{:.40} gave {other:?}", body),
        }
    }
}

#[test]
fn calls_that_cannot_be_inlined_are_refused() {
    let refusal = |functions: String| {
        Function::from_ptx(&(kernel("call f0;") + &functions), "k").unwrap_err().to_string()
    };
    assert!(refusal(".func f0 { call f0; }".into()).contains("`f0` is recursive"));
    let doubling = (0..20).map(|i| format!(".func f{i} {{ {} }}", format!("call f{};", i + 1).repeat(8)));
    assert!(refusal(doubling.collect::<String>() + ".func f20 {}").contains("with its calls inlined"));
}

#[test]
fn unsupported_ptx_fails_only_the_kernels_that_use_it() {
    let others = ".entry instruction() { wgmma.fence.sync.aligned; }
        .entry syntax(.param .b128 wide) .explicitcluster { { .reg .b128 x; } }
        .entry caller() { call helper; }
        .func helper { .reg .b128 x; }
        .global .u64 pointers[2] = {helper, 0};
        .global .texref image;
        .entry indirect() { .reg .u64 p; ld.global.u64 p, [pointers]; }
        .entry sampling() { .reg .u64 p; mov.u64 p, image; }
        .global .u32 last = 7;";
    let module =
        Module::from_ptx(&(kernel("ld.global.u32 %r1, [last]; st.u32 [%rd1], %r1;") + others)).unwrap();
    assert_eq!(result_of(&module), 7);
    for (name, words) in [
        ("instruction", "`wgmma"),
        ("syntax", "`.b128`"),
        ("caller", "line 10 "),
        ("indirect", "`pointers` starts as"),
        ("sampling", "`.texref`"),
    ] {
        let refusal = module.function(name).unwrap_err().to_string();
        assert!(refusal.starts_with("the simulator cannot") && refusal.contains(words), "{name}: {refusal}");
    }
}

#[test]
fn functions_pass_parameters_and_results_in_registers() {
    // Each form of argument meets each form of parameter, and the callee's changes to one stay its own.
    let functions = ".func (.reg .b32 sum) in_registers(.reg .b32 a, .reg .b32 b, .reg .b32 c) {
            mul.lo.u32 a, a, 100; mad.lo.u32 sum, b, 10, a; add.u32 sum, sum, c; ret; trap; }
        .func (.param .b32 twice) in_memory(.param .b32 x) {
            .reg .b32 t; ld.param.b32 t, [x]; add.u32 t, t, t; st.param.b32 [twice], t; }";
    let body = ".param .b32 slot; st.param.b32 [slot], 3; mov.u32 %r1, 1; setp.eq.u32 %p1, %r1, 0;
        call (%r2), in_registers, (%r1, 2, slot); @%p1 call (%r2), in_registers, (9, 9, 9);
        call (%r2), in_memory, (%r2); call (slot), in_registers, (%r2, 0, %r1);
        ld.param.b32 %r3, [slot]; st.u32 [%rd1], %r3;";
    assert_eq!(result_of(&Module::from_ptx(&(kernel(body) + functions)).unwrap()), 2 * 123 * 100 + 1);
}

#[test]
fn vector_registers_are_used_whole_and_by_element() {
    let body = ".reg .v4 .b32 v; .reg .v2 .b16 %h<2>; .local .v4 .b32 kept;
        mov.v4.b32 v, {1, 2, 3, 4}; mov.v4.b32 v, {v.y, v.x, v.a, v.b};
        st.local.v4.b32 [kept], v; ld.local.v4.b32 {%r0, %r1, %r2, %r3}, [kept];
        { .reg .b32 v; mov.b32 v, 0; } ld.local.v2.b16 %h1, [kept + 8]; mov.b16 %h1.y, 5; mov.b32 %r2, %h1;
        mad.lo.u32 %r2, %r0, 100, %r2; mad.lo.u32 %r2, v.w, 10, %r2; st.u32 [%rd1], %r2;";
    assert_eq!(result_of(&Module::from_ptx(&kernel(body)).unwrap()), (5 << 16) + 234);
}

/// A fat binary with one entry for each architecture, flags and text.
fn fat_binary(entries: &[(u32, u64, &str)]) -> Vec<u8> {
    let entry = |&(arch, flags, text): &(u32, u64, &str)| {
        let header = [1 | 64 << 32, text.len() as u64 + 1, 0, u64::from(arch) << 32, 0, flags, 0, 0];
        [bytemuck::cast_slice(&header), text.as_bytes(), &[0]].concat()
    };
    let body: Vec<u8> = entries.iter().flat_map(entry).collect();
    [bytemuck::cast_slice(&[0x0010_0001_ba55_ed50, body.len() as u64]), &body[..]].concat()
}

#[test]
fn an_image_gives_its_newest_ptx_that_the_device_can_run() {
    let [old, new, newer] = [80, 90, 100].map(|n| kernel(&format!("st.u32 [%rd1], {n};")));
    let image = fat_binary(&[(80, 0, &old), (100, 0, &newer), (90, 0, &new)]);
    assert_eq!(result_of(&Module::from_image(&image).unwrap()), 90);
    assert_eq!(result_of(&Module::from_image((old + "\0").as_bytes()).unwrap()), 80);
    assert_eq!(
        Module::from_image(&image).unwrap().function("other").unwrap_err(),
        Error::NotFound("other".into())
    );
    for (image, words) in [
        (&image[..image.len() - 1], "cut short"),
        (&fat_binary(&[(100, 0, &newer)]), "no PTX that this device can run"),
        (&fat_binary(&[(90, 0x8000, &new)]), "compressed"),
        (b"\x7fELF\x02", "cubin"),
    ] {
        assert!(
            matches!(Module::from_image(image), Err(Error::InvalidImage(why)) if why.contains(words)),
            "{words}"
        );
    }
}
