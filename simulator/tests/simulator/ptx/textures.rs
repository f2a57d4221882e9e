//! Textures and surfaces, against the formulas of the CUDA guide's "Texture Fetching".

use std::sync::LazyLock;

use pitchstone_simulator::{AddressMode, FaultKind, Filter, Format, Image, Texture};

use super::*;
use crate::host::fault;

const SOURCE: &str = r#"
#define KERNEL(name) extern "C" __global__ void name(unsigned long long object, float4* io)
#define IO io[threadIdx.x]
KERNEL(line) { IO = tex1D<float4>(object, IO.x); }
KERNEL(plane) { IO = tex2D<float4>(object, IO.x, IO.y); }
KERNEL(fetch) { int2 texel = tex1Dfetch<int2>(object, IO.x); IO = make_float4(texel.x, texel.y, 0, 0); }
KERNEL(write) { surf2Dwrite(make_short2(IO.z, IO.w), object, 4 * IO.x, IO.y); }
KERNEL(read) {
    IO.z = surf2Dread<short2>(object, 4 * IO.x, IO.y, cudaBoundaryModeClamp).x;
    IO.w = surf2Dread<short2>(object, 4 * IO.x, IO.y, cudaBoundaryModeZero).y;
}
"#;

static MODULE: LazyLock<Option<Module>> = LazyLock::new(|| compile("textures", SOURCE));

fn call(
    memory: &Memory,
    module: &Module,
    name: &str,
    object: u64,
    points: &[[f32; 4]],
) -> Result<Vec<[f32; 4]>> {
    let io = upload(memory, points);
    run(
        memory,
        module,
        name,
        Grid::linear(1, points.len() as u32),
        &[object, io],
        &LaunchOptions::default(),
    )?;
    Ok(download(memory, io, points.len()))
}

fn texture(image: Image) -> Texture {
    let (address_modes, filter) = ([AddressMode::Clamp; 2], Filter::Point);
    Texture {
        image,
        address_modes,
        filter,
        normalized_coordinates: false,
        read_as_integer: false,
        border: [-1.0; 4],
    }
}

#[test]
fn address_modes_and_filters() {
    use AddressMode::*;
    let (Some(module), memory) = (&*MODULE, Memory::new()) else { return };
    let image = Image {
        address: upload(&memory, &[10f32, 20., 40., 80.]),
        format: Format::F32,
        channels: 1,
        width: 4,
        height: 0,
        pitch: 0,
    };
    // In texels. The last is 1/1024 past a centre, which is too little for an 8-bit weight.
    let xs = [-1.5, 0.0, 1.75, 3.75, 5.5, 0.5 + 1.0 / 1024.0];
    for (mode, normalized, filter, expected) in [
        (Clamp, false, Filter::Point, [10., 10., 20., 80., 80., 10.]),
        (Wrap, false, Filter::Point, [10., 10., 20., 80., 80., 10.]),
        (Wrap, true, Filter::Point, [40., 10., 20., 80., 20., 10.]),
        (Mirror, true, Filter::Point, [20., 10., 20., 80., 40., 10.]),
        (Border, false, Filter::Point, [-1., 10., 20., 80., -1., 10.]),
        (Clamp, true, Filter::Linear, [10., 10., 25., 80., 80., 10.]),
        (Wrap, true, Filter::Linear, [40., 45., 25., 62.5, 20., 10.]),
        (Border, false, Filter::Linear, [-1., 4.5, 25., 59.75, -1., 10.]),
    ] {
        let texture = Texture {
            address_modes: [mode; 2],
            normalized_coordinates: normalized,
            filter,
            ..texture(image)
        };
        let points = xs.map(|x| [if normalized { x / 4.0 } else { x }; 4]);
        let samples =
            call(&memory, module, "line", memory.create_texture(texture).unwrap(), &points).unwrap();
        assert_eq!(samples.iter().map(|texel| texel[0]).collect::<Vec<_>>(), expected, "{texture:?}");
    }
}

#[test]
fn small_integers_read_as_fractions_or_as_themselves() {
    let (Some(module), memory) = (&*MODULE, Memory::new()) else { return };
    let address = upload(&memory, &[0u8, 255, 51, 128, 9, 9, 9, 9, 102, 127, 255, 0]);
    let image = Image { address, format: Format::U8, channels: 2, width: 2, height: 2, pitch: 8 };
    let sample = |name, texture, points: &[[f32; 4]]| {
        call(&memory, module, name, memory.create_texture(texture)?, points)
    };
    let points = [[1.5, 0.5, 0., 0.], [0.5, 1.5, 0., 0.]];
    assert_eq!(
        sample("plane", texture(image), &points).unwrap(),
        [[0.2, 128. / 255., 0., 0.], [0.4, 127. / 255., 0., 0.]]
    );
    let signed = texture(Image { format: Format::I8, ..image });
    assert_eq!(
        sample("plane", signed, &points).unwrap(),
        [[51. / 127., -1., 0., 0.], [102. / 127., 1., 0., 0.]]
    );
    let centre = sample("plane", Texture { filter: Filter::Linear, ..texture(image) }, &[[1.0; 4]]).unwrap();
    assert_eq!(centre[0][..2], [0.4, 0.5]);

    let whole = Texture { read_as_integer: true, ..signed };
    assert_eq!(sample("fetch", whole, &[[1.0; 4], [2.0; 4]]).unwrap(), [[51., -128., 0., 0.], [0.0; 4]]);
    fault(sample("plane", whole, &points), FaultKind::Trap, "gives integers is read as floats");
    fault(call(&memory, module, "plane", 999, &points), FaultKind::Trap, "no texture object");
    assert!(memory.create_texture(Texture { filter: Filter::Linear, ..whole }).is_err());
    assert!(memory.create_texture(texture(Image { height: 3, ..image })).is_err());
}

#[test]
fn surfaces_trap_clamp_or_read_zeros_outside() {
    let (Some(module), memory) = (&*MODULE, Memory::new()) else { return };
    let image = Image {
        address: upload(&memory, &[0i16; 12]),
        format: Format::I16,
        channels: 2,
        width: 2,
        height: 2,
        pitch: 16,
    };
    let call = |name, points: &[[f32; 4]]| {
        call(&memory, module, name, memory.create_surface(image).unwrap(), points)
    };
    call("write", &[[1., 0., 3., 4.], [1., 1., -5., 6.]]).unwrap();
    assert_eq!(download::<i16>(&memory, image.address, 12), [0, 0, 3, 4, 0, 0, 0, 0, 0, 0, -5, 6]);
    assert_eq!(
        call("read", &[[1., 0., 0., 0.], [7., 7., 0., 0.]]).unwrap(),
        [[1., 0., 3., 4.], [7., 7., -5., 0.]]
    );
    fault(
        call("write", &[[2., 0., 0., 0.]]),
        FaultKind::StrayAccess,
        "texel (2, 0) is outside a surface of 2 x 2",
    );
    fault(call("write", &[[0.; 4], [0.; 4]]), FaultKind::Race, "");
}
